/*
 * binning.c
 *	  Cutting features into bins of about equal shares, and turning choices among bins back into
 *	  tests on the features.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"

#include "model/model.h"
#include "train/binning.h"

/* The examples that edges are learnt from: some 80 for each bin. */
#define SAMPLE_ROWS 20000

#define MAX_EDGES (TG_BINS - 2)

/* What a model takes for a node of a tree, roughly. */
#define NODE_BYTES 40

#define ST_SORT sort_numbers
#define ST_ELEMENT_TYPE double
#define ST_COMPARE(a, b) ((*(a) > *(b)) - (*(a) < *(b)))
#define ST_SCOPE static
#define ST_DEFINE
#include "lib/sort_template.h"

/* Returns the number of edges. A few distinct values get a bin each, and so does a frequent one. */
static int
find_edges(double *values, int count, double *edges)
{
	int distinct = count > 0;
	int nedges = 0;
	int bin_start = 0;

	sort_numbers(values, count);
	for (int i = 1; i < count; i++)
		distinct += values[i] != values[i - 1];

	for (int i = 1; i < count && nedges < MAX_EDGES; i++)
	{
		int edges_left = MAX_EDGES - nedges;
		int share;
		double middle;

		if (values[i] == values[i - 1])
			continue;
		share = (count - bin_start) / (edges_left + 1);
		if (--distinct > edges_left && i - bin_start < share &&
			values[i] != values[Min(i + share, count - 1)])
			continue;
		middle = values[i - 1] / 2 + values[i] / 2;
		edges[nedges++] = middle >= values[i - 1] && middle < values[i] ? middle : values[i - 1];
		bin_start = i;
	}

	for (int i = nedges; i < TG_BINS - 1; i++)
		edges[i] = INFINITY;
	return nedges;
}

TgBinning *
tg_binning_learn(const TgTraining *training)
{
	TgBinning *binning = palloc(sizeof(TgBinning));
	int width = training->width;
	int64 sample = Min(training->counts[TG_PART_TRAINING], SAMPLE_ROWS);

	/* As many features are sampled at a time as memory allows. */
	int group =
		Max(Min(width, tg_work_mem * INT64CONST(256) / (int64) (sample * sizeof(double))), 1);
	double *values = palloc_extended(group * sample * sizeof(double), MCXT_ALLOC_HUGE);
	int *counts = palloc(group * sizeof(int));

	*binning = (TgBinning){tg_histogram_kernels(tg_isa), width, training->ncodes,
						   palloc(width * sizeof(int)),
						   tg_memory_allocate(width * sizeof(*binning->edges))};
	for (int first = 0; first < width; first += group)
	{
		int size = Min(group, width - first);

		memset(counts, 0, size * sizeof(int));
		for (TgExamples block = tg_examples_begin(training, TG_PART_TRAINING, sample);
			 tg_examples_next(&block);)
			for (int j = 0; j < size; j++)
				for (int64 i = 0; i < block.count; i++)
					if (!isnan(block.features[i * width + first + j]))
						values[j * sample + counts[j]++] = block.features[i * width + first + j];

		for (int j = 0, feature = first; j < size; j++, feature++)
		{
			CHECK_FOR_INTERRUPTS();
			binning->nbins[feature] =
				binning->ncodes[feature] > 0
					? binning->ncodes[feature]
					: find_edges(values + j * sample, counts[j], binning->edges[feature]) + 2;
		}
	}
	pfree(values);
	return binning;
}

/* Bins count examples of a block, from first on, onto the end of the loaded chunk. */
static void
append_examples(TgChunks *chunks, const TgBinning *binning, const TgExamples *block, int64 first,
				int64 count)
{
	for (int feature = 0; feature < binning->width; feature++)
	{
		const double *values = block->features + first * binning->width + feature;
		uint8 *bins = chunks->columns + feature * chunks->capacity + chunks->count;

		if (binning->ncodes[feature] == 0)
			binning->kernels->assign(binning->edges[feature], values, binning->width, count, bins);
		else
			for (int64 i = 0; i < count; i++)
				bins[i] = (uint8) values[i * binning->width];
	}
	for (int64 i = 0; i < count; i++)
	{
		chunks->targets[chunks->count + i] = (float) block->targets[first + i];
		chunks->weights[chunks->count + i] = (float) block->weights[first + i];
	}
	chunks->count += count;
}

/* Chunks are made about equally full. */
static int64
choose_capacity(int64 total, size_t row_bytes, int64 max_capacity)
{
	int64 capacity = Min(tg_work_mem * INT64CONST(256) / (int64) row_bytes, PG_INT32_MAX);

	if (total > capacity)
	{
		int64 nchunks = total / Max(Min(capacity, max_capacity), 1) + 1;

		total = total / nchunks + 1;
	}
	return TYPEALIGN(TG_OBJECTIVE_BLOCK, Max(total, 1));
}

TgChunks *
tg_chunks_create(TgTraining *training, TgPart part, const TgBinning *binning, TgChunkNeeds needs)
{
	TgChunks *chunks = palloc0(sizeof(TgChunks));
	size_t row_bytes = 2 * sizeof(float) + binning->width + needs.extra_bytes;
	size_t bytes;

	chunks->total = training->counts[part];
	chunks->capacity = choose_capacity(
		chunks->total, row_bytes + needs.other_bytes + 2 * sizeof(uint32), needs.max_capacity);
	chunks->nchunks = (chunks->total + chunks->capacity - 1) / chunks->capacity;
	bytes = chunks->capacity * row_bytes;
	chunks->targets = memset(tg_memory_allocate(bytes), 0, bytes);
	chunks->weights = chunks->targets + chunks->capacity;
	chunks->columns = (uint8 *) (chunks->weights + chunks->capacity);
	chunks->extra = chunks->columns + chunks->capacity * binning->width;
	chunks->rows = tg_memory_allocate(2 * chunks->capacity * sizeof(uint32));
	chunks->spare = chunks->rows + chunks->capacity;
	if (chunks->nchunks > 1)
		chunks->store = tg_training_buffer(training, bytes);

	for (TgExamples block = tg_examples_begin(training, part, TG_ALL); tg_examples_next(&block);)
		for (int64 first = 0, count; first < block.count; first += count)
		{
			if (chunks->count == chunks->capacity)
			{
				memcpy(tg_rows_add(chunks->store, 1), chunks->targets, bytes);
				chunks->index++;
				chunks->count = 0;
			}
			count = Min(block.count - first, chunks->capacity - chunks->count);
			append_examples(chunks, binning, &block, first, count);
		}
	if (chunks->store != NULL)
		memcpy(tg_rows_add(chunks->store, 1), chunks->targets, bytes);
	return chunks;
}

void
tg_chunks_load(TgChunks *chunks, int64 index)
{
	const void *stored;

	CHECK_FOR_INTERRUPTS();
	if (index == chunks->index)
		return;
	stored = tg_rows_read(chunks->store, index, 1, chunks->targets);
	if (stored != chunks->targets)
		memcpy(chunks->targets, stored, tg_rows_width(chunks->store));
	chunks->index = index;
	chunks->count = Min(chunks->capacity, chunks->total - index * chunks->capacity);
}

void
tg_chunks_save(TgChunks *chunks)
{
	if (chunks->store != NULL)
		tg_rows_write(chunks->store, chunks->index, 1, chunks->targets);
}

static int
compare_bins(const void *left, const void *right, void *keys)
{
	uint8 a = *(const uint8 *) left;
	uint8 b = *(const uint8 *) right;
	const double *key = keys;

	return key[a] < key[b] ? -1 : key[a] > key[b] ? 1 : a - b;
}

void
tg_cut_sort(TgCut *cut, const double *keys)
{
	qsort_arg(cut->bins, cut->nbins, 1, compare_bins, unconstify(double *, keys));
}

/* Categories that the node has not seen go with the heavier side, which is the no branch. */
static void
split_categories(const TgCut *cut, TgSplit *split)
{
	for (int i = 0; i < cut->nbins; i++)
		split->yes[cut->bins[i]] = (i < cut->nfirst) != cut->first_heavier;
}

/*
 * The threshold halves the gap between the sides. If none was missing, that goes with the heavier.
 */
static void
split_numbers(const TgCut *cut, TgSplit *split)
{
	int last = cut->bins[cut->nfirst - 1];
	int next = cut->bins[cut->nfirst];

	if (last == 0)
	{
		memset(split->yes + 1, 1, TG_BINS - 1);
		return;
	}
	memset(split->yes + 1, 1, next == 0 ? TG_BINS - 1 : (last + next - 1) / 2);
	split->yes[0] = cut->bins[0] == 0 || (cut->bins[cut->nbins - 1] != 0 && cut->first_heavier);
}

void
tg_split_from_cut(const TgBinning *binning, const TgCut *cut, TgSplit *split)
{
	Assert(cut->nfirst > 0 && cut->nfirst < cut->nbins);
	*split = (TgSplit){cut->feature};
	if (binning->ncodes[cut->feature] > 0)
		split_categories(cut, split);
	else
		split_numbers(cut, split);
}

int64
tg_split_partition(const TgBinning *binning, const TgSplit *split, TgChunks *chunks, int64 begin,
				   int64 end)
{
	CHECK_FOR_INTERRUPTS();
	return begin + binning->kernels->partition(chunks->columns + split->feature * chunks->capacity,
											   split->yes, chunks->rows + begin, end - begin,
											   chunks->spare);
}

void
tg_split_describe(const TgBinning *binning, const TgSplit *split, TgTreeNode *node)
{
	int ncodes = binning->ncodes[split->feature];
	double *members;
	int last = 1;

	node->feature = split->feature;
	if (ncodes == 0)
	{
		while (last < TG_BINS - 1 && split->yes[last + 1])
			last++;
		node->test = TG_TREE_LEQ;
		node->threshold = binning->edges[split->feature][last - 1];
		node->missing_yes = split->yes[0];
		return;
	}

	node->test = TG_TREE_MEMBER;
	node->members = members = palloc(ncodes * sizeof(double));
	for (int code = 0; code < ncodes; code++)
		if (split->yes[code])
			members[node->nmembers++] = code;
}

TgForest *
tg_training_forest(const TgTraining *training)
{
	/* A target may have more digits than float32 has. */
	return tg_forest_create(
		training->task == TG_TASK_REGRESSION ? TG_FLOAT64 : training->features->known.type.dtype,
		training->width, training->noutputs);
}

void
tg_forest_check_size(double *bytes, int nnodes, int values_per_leaf)
{
	*bytes += nnodes * (NODE_BYTES + values_per_leaf * sizeof(float) / 2.0);
	if (*bytes > TG_MAX_MODEL_BYTES)
		ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
				errmsg("the trees would make a model of more than %d MB", TG_MAX_MODEL_BYTES >> 20),
				errhint("Lower the option \"trees\" or \"max_depth\", or raise \"min_leaf\"."));
}
