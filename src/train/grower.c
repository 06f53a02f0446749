/*
 * grower.c
 *	  Growing one tree of a boosted model.
 *
 * Nodes are split in batches, depth first. With the examples in memory a batch is one node, whose
 * rows stay partitioned from its parent. Otherwise each batch costs a pass over the chunks, so it
 *is as large as its histograms allow, and each chunk is partitioned again from the root. Histograms
 * are exact, so the tree is the same either way.
 *
 * A chunk's extra space holds the margins, the softmax's normalizers, and the bins once more, row
 * by row: histograms read whole rows, while partitioning reads one column.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/memutils.h"

#include "train/grower.h"
#include "train/split_search.h"

/* Pairs are scaled so that their sums stay below 2^30. Rounding may add 1 for each row. */
#define SUM_BITS 30
#define MAX_ROWS (1 << 30)

/* Chunks that are read from a file are kept small enough to stay in cache. */
#define MAX_CHUNK_ROWS 32768

/* Additions to histograms between checks for interrupts. */
#define POLL_UPDATES (1 << 22)

/* A side with a smaller second derivative than this would get an unreliable value. */
#define LEAST_SECOND 1e-3

typedef struct Branch
{
	int depth;
	uint32 path; /* 1, and then a bit for each branch from the root */
	TgPair sum;
	int64 count; /* known if the node can be split */
	int64 cover; /* counted when the tree is added */
	int64 begin; /* its rows in the loaded chunk */
	int64 end;
	TgPair *histograms; /* while it may yet be split */

	TgBestSplit best;
	struct Branch *yes; /* NULL for a leaf */
	struct Branch *no;
	struct Branch *summed; /* the child whose histograms are added up, and not subtracted */
} Branch;

struct TgGrower
{
	TgGrowth growth;
	const TgTraining *training;
	const TgBinning *binning;
	const TgObjectiveKernels *objective;
	TgChunks *chunks[TG_NPARTS];
	size_t row_width;
	TgPair *pairs; /* of the loaded training chunk */
	int batch_size;
	MemoryContext context;
	List *idle_histograms;
	int nhistograms;

	/* The tree that is being grown. */
	MemoryContext tree_context;
	uint32 number;
	int output;
	float scales[2];
	Branch *root;
	int nnodes;
};

static float *
margins_of(const TgChunks *chunks, int output)
{
	return (float *) chunks->extra + output * chunks->capacity;
}

static uint8 *
bin_rows_of(const TgGrower *grower, const TgChunks *chunks)
{
	return (uint8 *) margins_of(chunks, grower->training->noutputs + 1);
}

static TgObjective
objective_of(const TgGrower *grower, const TgChunks *chunks)
{
	const TgTraining *training = grower->training;

	return (TgObjective){.classes = training->task == TG_TASK_CLASSIFICATION,
						 .noutputs = training->noutputs,
						 .stride = chunks->capacity,
						 .margins = margins_of(chunks, 0),
						 .targets = chunks->targets,
						 .weights = chunks->weights,
						 .normalizers = margins_of(chunks, training->noutputs)};
}

static size_t
histogram_bytes(const TgGrower *grower)
{
	return grower->row_width * TG_HISTOGRAM_STRIDE * sizeof(TgPair);
}

static void
fill_extra(const TgGrower *grower, TgChunks *chunks, const double *base, bool bin_rows)
{
	uint8 *rows = bin_rows_of(grower, chunks);

	for (int64 first = 0; first < chunks->count; first += TG_OBJECTIVE_BLOCK)
	{
		int64 end = first + TG_OBJECTIVE_BLOCK;

		CHECK_FOR_INTERRUPTS();
		for (int output = 0; output < grower->training->noutputs; output++)
			for (int64 row = first; row < end; row++)
				margins_of(chunks, output)[row] = (float) base[output];
		for (int feature = 0; bin_rows && feature < grower->binning->width; feature++)
		{
			const uint8 *column = chunks->columns + feature * chunks->capacity;

			for (int64 row = first, width = grower->row_width; row < end; row++)
				rows[row * width + feature] = column[row];
		}
	}
}

TgGrower *
tg_grower_create(TgTraining *training, TgGrowth growth, const double *base)
{
	TgGrower *grower = palloc0(sizeof(TgGrower));
	TgChunks *chunks;

	if (training->counts[TG_PART_TRAINING] >= MAX_ROWS)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("boosted trees cannot be trained on %d rows or more", MAX_ROWS),
				errhint("Train on a sample."));

	grower->growth = growth;
	grower->training = training;
	grower->binning = tg_binning_learn(training);
	grower->objective = tg_objective_kernels(tg_isa);
	grower->row_width = TYPEALIGN(TG_BIN_ROW_UNIT, training->width);
	grower->context = CurrentMemoryContext;
	grower->tree_context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph tree", ALLOCSET_DEFAULT_SIZES);

	for (int part = 0; part < TG_NPARTS; part++)
	{
		bool bin_rows = part == TG_PART_TRAINING;
		TgChunkNeeds needs = {(training->noutputs + 1) * sizeof(float) +
								  bin_rows * grower->row_width,
							  sizeof(TgPair), MAX_CHUNK_ROWS};

		grower->chunks[part] = chunks = tg_chunks_create(training, part, grower->binning, needs);
		for (int64 index = 0; index < chunks->nchunks; index++)
		{
			tg_chunks_load(chunks, index);
			fill_extra(grower, chunks, base, bin_rows);
			tg_chunks_save(chunks);
		}
	}

	/* A batch and its siblings wait at each depth. */
	chunks = grower->chunks[TG_PART_TRAINING];
	grower->pairs = tg_memory_allocate(chunks->capacity * sizeof(TgPair));
	grower->batch_size = 1;
	if (chunks->nchunks > 1)
		grower->batch_size +=
			tg_work_mem * UINT64CONST(256) / (growth.max_depth * histogram_bytes(grower));
	return grower;
}

void
tg_grower_measure(TgGrower *grower, TgScore *scores)
{
	for (int part = 0; part < TG_NPARTS; part++)
	{
		TgChunks *chunks = grower->chunks[part];
		TgObjective objective = objective_of(grower, chunks);

		scores[part] = (TgScore){0};
		for (int64 index = 0; index < chunks->nchunks; index++)
		{
			tg_chunks_load(chunks, index);
			grower->objective->measure(&objective, chunks->count, &scores[part]);
			if (objective.noutputs > 1)
				tg_chunks_save(chunks);
		}
	}
}

/* Adds the loaded chunk's derivatives to sums, or if that is NULL, makes its pairs. */
static void
derive_chunk(TgGrower *grower, double *sums)
{
	const TgChunks *chunks = grower->chunks[TG_PART_TRAINING];
	const TgHistogramKernels *kernels = grower->binning->kernels;
	TgObjective objective = objective_of(grower, chunks);
	uint32 phase = murmurhash32(grower->number) + chunks->index * chunks->capacity;

	for (int64 first = 0; first < chunks->count; first += TG_OBJECTIVE_BLOCK)
	{
		int64 count = Min(TG_OBJECTIVE_BLOCK, chunks->count - first);
		float gradients[TG_OBJECTIVE_BLOCK];
		float second[TG_OBJECTIVE_BLOCK];

		grower->objective->derive(&objective, grower->output, first, count, gradients, second);
		if (sums != NULL)
			kernels->magnitudes(gradients, second, count, sums);
		else
			kernels->quantize(gradients, second, count, grower->scales, phase + first,
							  grower->pairs + first);
	}
}

static void
choose_scales(TgGrower *grower)
{
	TgChunks *chunks = grower->chunks[TG_PART_TRAINING];
	double sums[2] = {0};

	for (int64 index = 0; index < chunks->nchunks; index++)
	{
		tg_chunks_load(chunks, index);
		derive_chunk(grower, sums);
	}
	for (int i = 0; i < 2; i++)
	{
		int exponent;

		if (!isfinite(sums[i]))
			ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE), errmsg("boosting diverged"),
					errhint("Lower the option \"learning_rate\", or raise \"l2\"."));
		frexp(Max(sums[i] * 1.001, 1e-9), &exponent);
		grower->scales[i] = ldexpf(1, SUM_BITS - exponent);
	}
}

static TgPair *
take_histograms(TgGrower *grower)
{
	TgPair *histograms;

	if (grower->idle_histograms != NIL)
	{
		histograms = llast(grower->idle_histograms);
		grower->idle_histograms = list_delete_last(grower->idle_histograms);
	}
	else
	{
		tg_memory_check((double) ++grower->nhistograms * histogram_bytes(grower));
		histograms = MemoryContextAllocHuge(grower->context, histogram_bytes(grower));
	}

	for (size_t feature = 0; feature < grower->row_width; feature++)
		memset(histograms + feature * TG_HISTOGRAM_STRIDE, 0,
			   (feature < (size_t) grower->binning->width ? grower->binning->nbins[feature] : 1) *
				   sizeof(TgPair));
	return histograms;
}

static void
release_histograms(TgGrower *grower, Branch *node)
{
	MemoryContext caller = MemoryContextSwitchTo(grower->context);

	grower->idle_histograms = lappend(grower->idle_histograms, node->histograms);
	node->histograms = NULL;
	MemoryContextSwitchTo(caller);
}

static void
accumulate(TgGrower *grower, Branch *node)
{
	const TgChunks *chunks = grower->chunks[TG_PART_TRAINING];
	int64 step = POLL_UPDATES / grower->row_width + 1;

	if (node->histograms == NULL)
		node->histograms = take_histograms(grower);
	for (int64 begin = node->begin; begin < node->end; begin += step)
	{
		CHECK_FOR_INTERRUPTS();
		grower->binning->kernels->accumulate(bin_rows_of(grower, chunks), grower->row_width,
											 grower->pairs, chunks->rows + begin,
											 Min(step, node->end - begin), node->histograms);
	}
}

/* The child that was not summed inherits what is left of its parent's histograms. */
static void
subtract(const TgGrower *grower, Branch *node)
{
	Branch *other = node->summed == node->yes ? node->no : node->yes;

	for (size_t feature = 0; feature < (size_t) grower->binning->width; feature++)
		grower->binning->kernels->subtract(node->histograms + feature * TG_HISTOGRAM_STRIDE,
										   node->summed->histograms + feature * TG_HISTOGRAM_STRIDE,
										   grower->binning->nbins[feature]);
	other->histograms = node->histograms;
	node->histograms = NULL;
}

/* Returns whether the node is worth splitting. Each node has its own random numbers. */
static bool
find_split(const TgGrower *grower, Branch *node)
{
	TgSplitSearch search = {.histograms = node->histograms,
							.sum = node->sum,
							.count = node->count,
							.l2 = grower->growth.l2 * grower->scales[1],
							.least_second = LEAST_SECOND * grower->scales[1],
							.min_leaf = grower->growth.min_leaf,
							.max_features = grower->growth.max_features,
							.random = tg_random_stream(grower->training->seed,
													   (uint64) grower->number << 32 | node->path)};

	return tg_split_search(grower->binning, &search, &node->best);
}

static Branch *
make_node(TgGrower *grower, uint32 path, TgPair sum)
{
	Branch *node = palloc0(sizeof(Branch));

	node->depth = pg_leftmost_one_pos32(path);
	node->path = path;
	node->sum = sum;
	tg_memory_check((double) ++grower->nnodes * sizeof(Branch));
	return node;
}

/* Hands a node's rows on to its children, and so on down to the leaves. */
static void
route(const TgGrower *grower, TgChunks *chunks, Branch *node)
{
	if (node->yes == NULL)
		return;
	node->yes->begin = node->begin;
	node->yes->end = node->no->begin =
		tg_split_partition(grower->binning, &node->best.split, chunks, node->begin, node->end);
	node->no->end = node->end;
	route(grower, chunks, node->yes);
	route(grower, chunks, node->no);
}

static void
load_and_route(TgGrower *grower, TgChunks *chunks, int64 index)
{
	tg_chunks_load(chunks, index);
	for (uint32 row = 0, count = chunks->count, *rows = chunks->rows; row < count; row++)
		rows[row] = row;
	grower->root->begin = 0;
	grower->root->end = chunks->count;
	route(grower, chunks, grower->root);
}

/* Counts the rows of a batch's children, and sums the smaller of each two. */
static void
sum_children(TgGrower *grower, Branch **batch, int size)
{
	TgChunks *chunks = grower->chunks[TG_PART_TRAINING];

	for (int64 index = 0; index < chunks->nchunks; index++)
	{
		if (chunks->nchunks > 1)
		{
			load_and_route(grower, chunks, index);
			derive_chunk(grower, NULL);
		}
		for (int i = 0; i < size; i++)
		{
			Branch *node = batch[i];

			node->yes->count += node->yes->end - node->yes->begin;
			node->no->count += node->no->end - node->no->begin;
			if (index == 0)
				node->summed = node->yes->count < node->no->count ? node->yes : node->no;
			accumulate(grower, node->summed);
		}
	}
}

/* Takes nodes of one depth that have their histograms, and grows all that lies below them. */
static void
grow_below(TgGrower *grower, Branch **nodes, int count)
{
	TgChunks *chunks = grower->chunks[TG_PART_TRAINING];
	bool last_level = nodes[0]->depth + 1 == grower->growth.max_depth;
	int nsplit = 0;

	for (int i = 0; i < count; i++)
	{
		Branch *node = nodes[i];

		CHECK_FOR_INTERRUPTS();
		if (find_split(grower, node))
		{
			node->yes = make_node(grower, 2 * node->path, node->best.yes_sum);
			node->no = make_node(grower, 2 * node->path + 1, node->sum - node->best.yes_sum);
			if (chunks->nchunks == 1)
				route(grower, chunks, node);
		}
		if (node->yes != NULL && !last_level)
			nodes[nsplit++] = node;
		else
			release_histograms(grower, node);
	}

	for (int first = 0; first < nsplit; first += grower->batch_size)
	{
		int size = Min(grower->batch_size, nsplit - first);
		Branch **children = palloc(2 * size * sizeof(Branch *));

		sum_children(grower, nodes + first, size);
		for (int i = 0; i < size; i++)
		{
			subtract(grower, nodes[first + i]);
			children[2 * i] = nodes[first + i]->yes;
			children[2 * i + 1] = nodes[first + i]->no;
		}
		grow_below(grower, children, 2 * size);
	}
}

static float
leaf_value(const TgGrower *grower, const Branch *node)
{
	int noutputs = grower->training->noutputs;
	double gradient = tg_pair_gradient(node->sum) / (double) grower->scales[0];
	double second = tg_pair_second(node->sum) / (double) grower->scales[1];

	/* The trees of all classes step at once, and a softmax has one degree of freedom fewer. */
	if (noutputs > 1)
		gradient *= (noutputs - 1.0) / noutputs;
	return -grower->growth.learning_rate * gradient / Max(second + grower->growth.l2, LEAST_SECOND);
}

static void
add_leaves(const TgGrower *grower, TgPart part, Branch *node)
{
	const TgChunks *chunks = grower->chunks[part];

	if (part == TG_PART_TRAINING)
		node->cover += node->end - node->begin;
	if (node->yes != NULL)
	{
		add_leaves(grower, part, node->yes);
		add_leaves(grower, part, node->no);
	}
	else
		grower->binning->kernels->add(leaf_value(grower, node), chunks->rows + node->begin,
									  node->end - node->begin, margins_of(chunks, grower->output));
}

/* Returns the node's place in the tree. */
static int
describe(const TgGrower *grower, const Branch *node, TgTree *tree)
{
	int place = tree->count++;
	TgTreeNode *described = &tree->nodes[place];

	*described = (TgTreeNode){.feature = TG_TREE_LEAF, .cover = node->cover};
	if (node->yes == NULL)
		described->value = leaf_value(grower, node) * grower->training->target_scale;
	else
	{
		tg_split_describe(grower->binning, &node->best.split, described);
		described->gain =
			Max(node->best.gain, 0) * grower->scales[1] / grower->scales[0] / grower->scales[0];
		described->yes = describe(grower, node->yes, tree);
		described->no = describe(grower, node->no, tree);
	}
	return place;
}

static void
plant_root(TgGrower *grower)
{
	TgChunks *chunks = grower->chunks[TG_PART_TRAINING];

	grower->nnodes = 0;
	grower->root = make_node(grower, 1, 0);
	grower->root->count = chunks->total;
	for (int64 index = 0; index < chunks->nchunks; index++)
	{
		load_and_route(grower, chunks, index);
		derive_chunk(grower, NULL);
		accumulate(grower, grower->root);
	}
	for (int bin = 0; bin < grower->binning->nbins[0]; bin++)
		grower->root->sum += grower->root->histograms[bin];
}

TgTree
tg_grower_grow(TgGrower *grower, int output)
{
	MemoryContext caller;
	TgTree tree = {0};

	MemoryContextReset(grower->tree_context);
	caller = MemoryContextSwitchTo(grower->tree_context);
	grower->number++;
	grower->output = output;
	choose_scales(grower);
	plant_root(grower);
	grow_below(grower, (Branch *[]){grower->root}, 1);

	for (int part = 0; part < TG_NPARTS; part++)
	{
		TgChunks *chunks = grower->chunks[part];

		for (int64 index = 0; index < chunks->nchunks; index++)
		{
			if (part != TG_PART_TRAINING || chunks->nchunks > 1)
				load_and_route(grower, chunks, index);
			add_leaves(grower, part, grower->root);
			tg_chunks_save(chunks);
		}
	}

	tree.nodes = palloc(grower->nnodes * sizeof(TgTreeNode));
	describe(grower, grower->root, &tree);
	MemoryContextSwitchTo(caller);
	return tree;
}
