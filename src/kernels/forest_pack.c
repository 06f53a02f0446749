/*
 * forest_pack.c
 *	  Writing decision trees in the form that forest.h describes.
 */
#include "kernels/forest_packing.h"

/* What the keys of a block's rows may take up. */
#define KEYS_BYTES (512 * 1024)

#define SET_BYTES (TG_FOREST_PLANE_CODES / 8)

static uint32_t
words_per_pair(const TgPackedForest *head)
{
	return head->compact ? 2 : 2 * TG_FOREST_LINK;
}

static size_t
reserve(size_t *size, size_t bytes)
{
	size_t offset = divide_up(*size, TG_FOREST_LINE) * TG_FOREST_LINE;

	*size = offset + bytes;
	return offset;
}

/* Allocates the block. */
static bool
lay_out(Packing *packing)
{
	const TgTrees *source = packing->source;
	TgPackedForest *head = &packing->head;
	size_t size = sizeof(TgPackedForest);
	size_t nsteps = 0;
	size_t nvalues = head->nswept;
	size_t nsets = 1;
	uint32_t nbounds = 0;
	uint32_t nplanes = 0;
	size_t number_size = head->wide ? sizeof(double) : sizeof(float);

	for (int64_t split = 0; split < source->nsplits; split++)
	{
		size_t nslices;

		if (packing->tree_of[split] == 0)
			continue;
		nslices = is_coded(source, split) ? probe_for(packing, split)->nslices : 0;
		nsets += nslices;
		if (is_swept(packing, split))
		{
			nsteps += nslices > 0 ? nslices : 1;
			nvalues++;
		}
	}
	if (nsets >= TG_FOREST_SET_KEY / TG_FOREST_PLANE_CODES)
		return false;
	for (uint32_t i = 0; i < head->nprobes; i++)
	{
		packing->probes[i].first_bound = nbounds;
		packing->probes[i].first_plane = nplanes;
		nbounds += 1U << packing->probes[i].levels;
		nplanes += 2 * packing->probes[i].nslices;
	}

	/* Bounds and values are loaded up to two lines at a time. */
	head->trees = reserve(&size, sizeof(TgForestTree) * head->ntrees);
	head->probes = reserve(&size, sizeof(TgForestProbe) * head->nprobes);
	head->words = reserve(&size, words_per_pair(head) * sizeof(TgForestWord) *
									 (source->nsplits + head->ntrees));
	head->bounds = reserve(&size, number_size * nbounds + 2 * TG_FOREST_LINE);
	head->planes = reserve(&size, sizeof(uint32_t) * nplanes);
	head->steps = reserve(&size, sizeof(TgForestStep) * nsteps);

	head->values = reserve(&size, number_size * nvalues + 2 * TG_FOREST_LINE);
	head->sets = reserve(&size, SET_BYTES * nsets);
	packing->block = packing->host->result(packing->host->context, size);
	*packing->block = *head;

	/* Nodes that are not sets read the first bit, which stays clear. */
	packing->set_bytes = SET_BYTES;
	return true;
}

/* Each search tree is padded with keys that no other exceeds or equals. */
static void
fill_bounds(Packing *packing)
{
	const Bound *sorted = packing->bounds;

	for (uint32_t i = 0; i < packing->head.nprobes; i++)
	{
		const TgForestProbe *probe = &packing->probes[i];
		uint32_t size = 1U << probe->levels;

		for (uint32_t place = 1; place < size; place++)
		{
			uint64_t key = place <= probe->nbounds ? sorted++->key : UINT64_MAX;
			size_t node = probe->first_bound + ((size + place) >> (__builtin_ctz(place) + 1));

			if (packing->head.wide)
				TG_FOREST_PART(packing->block, uint64_t, bounds)[node] = key;
			else
				TG_FOREST_PART(packing->block, uint32_t, bounds)[node] = (uint32_t) key;
		}
	}
}

/* Where a plane starts. It is given a place on first use, after plane 0, which is not read. */
static uint32_t
use_plane(Packing *packing, const TgForestProbe *probe, uint32_t slice, int which)
{
	uint32_t *plane =
		TG_FOREST_PART(packing->block, uint32_t, planes) + probe->first_plane + 2 * slice + which;

	if (*plane == 0)
		*plane = ++packing->head.nplanes;
	return *plane * TG_FOREST_BLOCK;
}

static uint32_t
repeated(uint32_t byte)
{
	return byte * 0x01010101U;
}

static void
add_step(Packing *packing, const TgForestTree *tree, uint32_t plane, uint32_t bound)
{
	TG_FOREST_PART(packing->block, TgForestStep, steps)
	[packing->nsteps++] = (TgForestStep){plane, bound, repeated(tree->nleaves), 0};
}

/* Returns the split's key. A sweep gets a step for each slice that has members. */
static uint64_t
fill_set(Packing *packing, const TgForestTree *tree, int64_t split)
{
	static const uint8_t empty[SET_BYTES];
	const TgForestProbe *probe = probe_for(packing, split);
	size_t start = packing->set_bytes;
	uint8_t *set = TG_FOREST_PART(packing->block, uint8_t, sets) + start;
	uint32_t first;
	uint32_t count = member_slots(packing, split, &first);

	for (uint32_t i = 0; i < count + missing_goes_right(packing->source, split); i++)
	{
		uint32_t code = 1 + (i < count ? packing->ranks[first + i] : probe->nbounds);

		set[code / 8] |= (uint8_t) (1U << code % 8);
	}
	for (uint32_t slice = 0; is_swept(packing, split) && slice < probe->nslices; slice++)
	{
		uint32_t plane;

		if (memcmp(set + slice * SET_BYTES, empty, SET_BYTES) == 0)
			continue;
		plane = use_plane(packing, probe, slice, 0);
		use_plane(packing, probe, slice, 1);
		add_step(packing, tree, plane | TG_FOREST_SET_FLAG, (uint32_t) start + slice * SET_BYTES);
	}
	packing->set_bytes += (size_t) probe->nslices * SET_BYTES;
	return TG_FOREST_SET_KEY + 8 * start;
}

static void
fill_split(Packing *packing, const TgForestTree *tree, const Visit *node, TgForestWord *word)
{
	int64_t split = node->index;
	TgForestProbe *probe = probe_for(packing, split);
	bool high = !probe->coded && missing_goes_right(packing->source, split);
	uint64_t key = probe->coded ? fill_set(packing, tree, split) : bound_of(packing->source, split);
	uint32_t skip = packing->nwords - node->word;
	uint32_t column;

	if (probe->columns[high] == 0)
		probe->columns[high] = ++packing->head.ncolumns;
	column = TG_FOREST_COLUMN_UNIT * probe->columns[high] + (probe->coded ? TG_FOREST_SET_FLAG : 0);
	if (packing->head.compact)
		*word = (TgForestWord){.compact = {(uint32_t) key, (uint16_t) column, (uint16_t) skip}};
	else
	{
		word->key = key;
		word[TG_FOREST_LINK] = (TgForestWord){.link = {column, skip}};
	}
	if (is_swept(packing, split) && !probe->coded)
	{
		uint32_t rank = packing->ranks[split];

		add_step(packing, tree, use_plane(packing, probe, rank / TG_FOREST_PLANE_BOUNDS, high),
				 repeated(rank % TG_FOREST_PLANE_BOUNDS ^ 0x80));
	}
}

static void
fill_leaf(const Packing *packing, const Visit *node, TgForestWord *word)
{
	const TgTrees *source = packing->source;
	double value = packing->head.numbered ? (double) node->index
										  : tg_trees_number(source, source->values, node->index);

	if (source->wide)
		word->wide_value = value;
	else
		word->narrow_value = (float) value;
}

/* Notes the value, or the node, that the rows have reached for which a sweep ends here. */
static void
add_sweep_leaf(Packing *packing, TgForestTree *tree, const Visit *node, const TgForestWord *word)
{
	size_t size = packing->head.wide ? sizeof(double) : sizeof(float);
	char *value = TG_FOREST_PART(packing->block, char, values) + size * packing->nvalues++;

	if (tree->walked)
		memcpy(value, &node->word, sizeof(node->word));
	else
		memcpy(value, word, size);
	tree->nleaves++;
}

static void
fill_tree(Packing *packing, TgForestTree *tree, int64_t root)
{
	TgForestWord *words = TG_FOREST_PART(packing->block, TgForestWord, words);
	TgForestStep *steps = TG_FOREST_PART(packing->block, TgForestStep, steps);
	uint32_t last_depth = tree->walked ? packing->head.top_depth : UINT32_MAX;
	Visit *top = packing->stack;

	tree->root = packing->nwords;
	tree->first_step = packing->nsteps;
	tree->first_value = packing->nvalues;
	tree->nleaves = 0;
	packing->nwords += words_per_pair(&packing->head);
	*top++ = (Visit){.index = root, .word = tree->root};
	while (top > packing->stack)
	{
		Visit node = *--top;
		uint32_t first_step = packing->nsteps;

		for (uint32_t i = 0; i < node.nsteps; i++)
			steps[node.first_step + i].to = repeated(tree->nleaves);
		if (node.is_leaf)
			fill_leaf(packing, &node, &words[node.word]);
		if (tree->swept && (node.is_leaf ? node.depth <= last_depth : node.depth == last_depth))
			add_sweep_leaf(packing, tree, &node, &words[node.word]);
		if (node.is_leaf)
			continue;
		poll_at(packing, (size_t) node.index);
		fill_split(packing, tree, &node, &words[node.word]);
		top[0] = child_of(packing->source, &node, true);
		top[0].word = packing->nwords + 1;
		top[0].first_step = first_step;
		top[0].nsteps = packing->nsteps - first_step;
		top[1] = child_of(packing->source, &node, false);
		top[1].word = packing->nwords;
		top += 2;
		packing->nwords += words_per_pair(&packing->head);
	}
	tree->nwords = packing->nwords - tree->root;
	tree->nsteps = packing->nsteps - tree->first_step;
}

/* Fills in the trees by target, and those of one target in their own order. */
static void
fill_trees(Packing *packing)
{
	const TgPackedForest *head = &packing->head;
	TgForestTree *trees = TG_FOREST_PART(packing->block, TgForestTree, trees);
	uint32_t *starts = TEMPORARY(packing, uint32_t, head->ntargets + 1);
	uint32_t *order = TEMPORARY(packing, uint32_t, head->ntrees);

	for (uint32_t i = 0; i < head->ntrees; i++)
	{
		if (head->numbered)
			packing->trees[i].target = i;
		starts[packing->trees[i].target + 1]++;
	}
	for (uint32_t target = 0; target < head->ntargets; target++)
		starts[target + 1] += starts[target];
	for (uint32_t i = 0; i < head->ntrees; i++)
		order[starts[packing->trees[i].target]++] = i;
	for (uint32_t i = 0; i < head->ntrees; i++)
	{
		trees[i] = packing->trees[order[i]];
		fill_tree(packing, &trees[i], packing->source->roots[order[i]]);
	}
}

/* Scratch is a block's sums, its planes, and its keys. Column 0 and plane 0 count from here on. */
static void
size_scratch(TgPackedForest *head)
{
	size_t lanes = TG_FOREST_COLUMN / (head->wide ? sizeof(double) : sizeof(float));
	size_t most_rows = head->nwalked == 0 ? TG_FOREST_MIN_SWEEP : TG_FOREST_BLOCK;
	size_t group_bytes = (size_t) ++head->ncolumns * TG_FOREST_COLUMN;
	size_t groups = divide_up(KEYS_BYTES, group_bytes);

	if (groups > divide_up(most_rows, lanes))
		groups = divide_up(most_rows, lanes);
	head->walk_rows = (uint32_t) (groups * lanes);
	head->scratch_bytes =
		TG_FOREST_BLOCK * (sizeof(double) + (size_t) ++head->nplanes) + groups * group_bytes;
}

const TgPackedForest *
tg_forest_pack(const TgTrees *trees, bool numbered, TgIsa isa, const TgForestHost *host)
{
	Packing packing = {.source = trees, .host = host, .kernels = tg_forest_kernels(isa)};
	TgPackedForest *head = &packing.head;

	head->numbered = numbered;
	tg_forest_plan(&packing);
	if (!lay_out(&packing))
		return NULL;
	fill_bounds(&packing);
	fill_trees(&packing);
	size_scratch(head);
	*packing.block = *head;
	memcpy(TG_FOREST_PART(packing.block, TgForestProbe, probes), packing.probes,
		   sizeof(TgForestProbe) * head->nprobes);
	return packing.block;
}
