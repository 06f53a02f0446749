/*
 * grower.c
 *	  Growing one tree of a boosted model.
 *
 * Nodes are split in batches, depth first. With the examples in memory a batch is one node, whose
 * rows stay partitioned from its parent. Otherwise each batch costs a pass over the chunks, so
 * it is as large as its histograms allow, and each chunk is partitioned again from the root.
 * Histograms are exact, so the tree is the same either way.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/memutils.h"

#include "train/grower.h"
#include "train/split_search.h"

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
	TgMargins *margins;
	int batch_size;
	MemoryContext context;
	List *idle_histograms;
	int nhistograms;

	/* The tree that is being grown. */
	MemoryContext tree_context;
	Branch *root;
	int nnodes;
};

static size_t
histogram_bytes(const TgGrower *grower)
{
	return grower->margins->row_width * TG_HISTOGRAM_STRIDE * sizeof(TgPair);
}

TgGrower *
tg_grower_create(TgMargins *margins, TgGrowth growth)
{
	TgGrower *grower = palloc0(sizeof(TgGrower));

	grower->growth = growth;
	grower->margins = margins;
	grower->training = margins->training;
	grower->binning = margins->binning;
	grower->context = CurrentMemoryContext;
	grower->tree_context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph tree", ALLOCSET_DEFAULT_SIZES);

	/* A batch and its siblings wait at each depth. */
	grower->batch_size = 1;
	if (margins->chunks[TG_PART_TRAINING]->nchunks > 1)
		grower->batch_size +=
			tg_work_mem * UINT64CONST(256) / (growth.max_depth * histogram_bytes(grower));
	return grower;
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

	for (size_t feature = 0; feature < grower->margins->row_width; feature++)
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
	const TgChunks *chunks = grower->margins->chunks[TG_PART_TRAINING];
	int64 step = POLL_UPDATES / grower->margins->row_width + 1;

	if (node->histograms == NULL)
		node->histograms = take_histograms(grower);
	for (int64 begin = node->begin; begin < node->end; begin += step)
	{
		CHECK_FOR_INTERRUPTS();
		grower->binning->kernels->accumulate(tg_margins_bins(grower->margins, chunks),
											 grower->margins->row_width, grower->margins->pairs,
											 chunks->rows + begin, Min(step, node->end - begin),
											 node->histograms);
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
	TgSplitSearch search = {
		.histograms = node->histograms,
		.sum = node->sum,
		.count = node->count,
		.l2 = grower->growth.l2 * grower->margins->scales[1],
		.least_second = LEAST_SECOND * grower->margins->scales[1],
		.min_leaf = grower->growth.min_leaf,
		.max_features = grower->growth.max_features,
		.random = tg_random_stream(grower->training->seed,
								   (uint64) grower->margins->number << 32 | node->path)};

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
	TgChunks *chunks = grower->margins->chunks[TG_PART_TRAINING];

	for (int64 index = 0; index < chunks->nchunks; index++)
	{
		if (chunks->nchunks > 1)
		{
			load_and_route(grower, chunks, index);
			tg_margins_make_pairs(grower->margins);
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
	TgChunks *chunks = grower->margins->chunks[TG_PART_TRAINING];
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
	double gradient = tg_pair_gradient(node->sum) / (double) grower->margins->scales[0];
	double second = tg_pair_second(node->sum) / (double) grower->margins->scales[1];

	/* The trees of all classes step at once, and a softmax has one degree of freedom fewer. */
	if (noutputs > 1)
		gradient *= (noutputs - 1.0) / noutputs;
	return -grower->growth.learning_rate * gradient / Max(second + grower->growth.l2, LEAST_SECOND);
}

static void
add_leaves(const TgGrower *grower, TgPart part, Branch *node)
{
	const TgChunks *chunks = grower->margins->chunks[part];

	if (part == TG_PART_TRAINING)
		node->cover += node->end - node->begin;
	if (node->yes != NULL)
	{
		add_leaves(grower, part, node->yes);
		add_leaves(grower, part, node->no);
	}
	else
		grower->binning->kernels->add(leaf_value(grower, node), chunks->rows + node->begin,
									  node->end - node->begin,
									  tg_margins_of(chunks, grower->margins->output));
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
		described->gain = Max(node->best.gain, 0) * grower->margins->scales[1] /
						  grower->margins->scales[0] / grower->margins->scales[0];
		described->yes = describe(grower, node->yes, tree);
		described->no = describe(grower, node->no, tree);
	}
	return place;
}

static void
plant_root(TgGrower *grower)
{
	TgChunks *chunks = grower->margins->chunks[TG_PART_TRAINING];

	grower->nnodes = 0;
	grower->root = make_node(grower, 1, 0);
	grower->root->count = chunks->total;
	for (int64 index = 0; index < chunks->nchunks; index++)
	{
		load_and_route(grower, chunks, index);
		tg_margins_make_pairs(grower->margins);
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
	tg_margins_begin_tree(grower->margins, output);
	plant_root(grower);
	grow_below(grower, (Branch *[]){grower->root}, 1);

	for (int part = 0; part < TG_NPARTS; part++)
	{
		TgChunks *chunks = grower->margins->chunks[part];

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
