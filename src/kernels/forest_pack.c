/*
 * forest_pack.c
 *	  Packing decision trees in the form that forest.h describes.
 *
 * A connection's first prediction waits for this, so all of it takes linear time.
 */
#include "kernels/forest.h"

/* Estimates that choose between walking and sweeping. */
#define WALK_CYCLES 2.5
#define SET_WALK_CYCLES 4.0
#define LEAF_CYCLES 0.5
#define KEY_CYCLES 2.0
#define SEARCH_CYCLES 1.0

/* What the keys of a block's rows, and its planes, may take up. */
#define KEYS_BYTES (512 * 1024)
#define MAX_PLANES 16384

#define SET_BYTES (TG_FOREST_PLANE_CODES / 8)
#define POLL_INTERVAL 65536

/* A threshold or a member, on its way to a rank. */
typedef struct Bound
{
	uint64_t key;
	uint32_t probe;
	uint32_t slot; /* in ranks */
} Bound;

/* A node that a traversal has yet to visit. */
typedef struct Visit
{
	int64_t index;
	bool is_leaf;
	uint32_t depth;
	uint32_t word;
	uint32_t first_step; /* of the parent, if this is its right child */
	uint32_t nsteps;
} Visit;

typedef struct Packing
{
	const TgTrees *source;
	const TgForestHost *host;
	const TgForestKernels *kernels;
	TgPackedForest head;
	TgPackedForest *block;

	TgForestTree *trees; /* in the source's order */
	double *walk_cycles; /* by tree */
	double *sweep_cycles;
	uint32_t *tree_of; /* by split: one more than its tree, or 0 if no root leads to it */
	bool *on_top;	   /* by split: whether it lies above top_depth */
	int64_t *set_starts;
	uint32_t *ranks;	/* among their probe's bounds: by split, and then by member */
	uint32_t *probe_of; /* by 2 * feature + coded */
	TgForestProbe *probes;
	Bound *bounds;
	size_t nbounds;
	Visit *stack;
	size_t stack_size;

	/* How much of each part is filled. */
	uint32_t nwords;
	uint32_t nsteps;
	uint32_t nvalues;
	size_t set_bytes;
} Packing;

#define TEMPORARY(packing, Type, count)                                                            \
	((Type *) (packing)->host->temporary((packing)->host->context, sizeof(Type) * (size_t) (count)))

static void
poll_at(const Packing *packing, size_t count)
{
	if (count % POLL_INTERVAL == 0)
		packing->host->poll(packing->host->context);
}

static size_t
divide_up(size_t count, size_t unit)
{
	return (count + unit - 1) / unit;
}

static uint32_t
bit_length(uint64_t count)
{
	return count == 0 ? 0 : 64 - __builtin_clzll(count);
}

static bool
is_coded(const TgTrees *source, int64_t split)
{
	return source->tests[split] >= TG_TREE_EQ;
}

/* Whether the yes branch is the right one: that of greater keys, or of members. */
static bool
yes_is_right(const TgTrees *source, int64_t split)
{
	TgTreeTest test = source->tests[split];

	return test != TG_TREE_LEQ && test != TG_TREE_LT && test != TG_TREE_NEQ;
}

static bool
missing_goes_right(const TgTrees *source, int64_t split)
{
	bool yes = source->tests[split] == TG_TREE_NEQ ||
			   (source->missing_yes != NULL && source->missing_yes[split] != 0);

	return yes == yes_is_right(source, split);
}

static Visit
child_of(const TgTrees *source, const Visit *parent, bool right)
{
	int side = right == yes_is_right(source, parent->index);

	return (Visit){.index = source->children[side][parent->index],
				   .is_leaf = source->child_is_leaf[side][parent->index] != 0,
				   .depth = parent->depth + 1};
}

static uint64_t
key_of(const TgTrees *source, double x)
{
	return source->wide ? tg_forest_wide_key(x) : tg_forest_narrow_key((float) x);
}

/* The greatest key that goes left. No number passes a comparison with NaN. */
static uint64_t
bound_of(const TgTrees *source, int64_t split)
{
	double threshold = tg_trees_number(source, source->thresholds, split);
	TgTreeTest test = source->tests[split];

	if (isnan(threshold))
		return yes_is_right(source, split) ? key_of(source, INFINITY)
										   : key_of(source, -INFINITY) - 1;
	return key_of(source, threshold) - (test == TG_TREE_LT || test == TG_TREE_GTE);
}

/* The slots in ranks of a coded split's members. */
static uint32_t
member_slots(const Packing *packing, int64_t split, uint32_t *first)
{
	const TgTrees *source = packing->source;
	int64_t start;
	int64_t end;

	*first = (uint32_t) split;
	if (source->tests[split] != TG_TREE_MEMBER)
		return !isnan(tg_trees_number(source, source->thresholds, split));
	start = end = packing->set_starts[split];
	while (end < source->nmembers && !isnan(tg_trees_number(source, source->members, end)))
		end++;
	*first = (uint32_t) (source->nsplits + start);
	return (uint32_t) (end - start);
}

static TgForestProbe *
probe_for(const Packing *packing, int64_t split)
{
	const TgTrees *source = packing->source;

	return &packing
				->probes[packing->probe_of[2 * source->features[split] + is_coded(source, split)]];
}

/* Whether a split that some root leads to is a step of a sweep. */
static bool
is_swept(const Packing *packing, int64_t split)
{
	const TgForestTree *tree = &packing->trees[packing->tree_of[split] - 1];

	return tree->swept && (!tree->walked || packing->on_top[split]);
}

/* Makes room for two more visits. Returns where top has moved to. */
static Visit *
grow_stack(Packing *packing, Visit *top)
{
	const Visit *old = packing->stack;
	size_t used = (size_t) (top - old);

	if (used + 2 <= packing->stack_size)
		return top;
	packing->stack_size *= 2;
	packing->stack = TEMPORARY(packing, Visit, packing->stack_size);
	memcpy(packing->stack, old, sizeof(Visit) * used);
	return packing->stack + used;
}

/* Finds a tree's size, depth and target, and what walking it would cost. */
static void
measure_tree(Packing *packing, uint32_t number)
{
	const TgTrees *source = packing->source;
	TgForestTree *tree = &packing->trees[number];
	Visit *top = packing->stack;
	uint64_t total_depth = 0;
	uint32_t max_depth = 0;
	uint32_t balanced_depth;
	double level_cycles;

	*top++ = (Visit){.index = source->roots[number]};
	while (top > packing->stack)
	{
		Visit node = *--top;

		if (node.is_leaf)
		{
			if (tree->nleaves++ == 0)
				tree->target = (uint32_t) source->targets[node.index];
			packing->head.numbered |= tree->target != source->targets[node.index];
			total_depth += node.depth;
			max_depth = node.depth > max_depth ? node.depth : max_depth;
			continue;
		}
		poll_at(packing, (size_t) node.index);
		packing->tree_of[node.index] = number + 1;
		packing->on_top[node.index] = node.depth < packing->head.top_depth;
		tree->has_sets |= is_coded(source, node.index);
		top = grow_stack(packing, top);
		*top++ = child_of(source, &node, true);
		*top++ = child_of(source, &node, false);
	}

	/* In a lopsided tree most rows may arrive well before the mean leaf. */
	balanced_depth = bit_length(tree->nleaves);
	tree->sure_depth = (uint32_t) divide_up(total_depth, tree->nleaves);
	if (tree->sure_depth > 2 * balanced_depth)
		tree->sure_depth = 2 * balanced_depth;
	if (tree->sure_depth + 1 >= max_depth)
		tree->sure_depth = max_depth;
	tree->deeper = tree->sure_depth < max_depth;

	packing->head.compact &= 2 * tree->nleaves <= UINT16_MAX;

	level_cycles = tree->has_sets ? SET_WALK_CYCLES : WALK_CYCLES;
	packing->walk_cycles[number] = level_cycles * (tree->sure_depth + 1 + 2 * tree->deeper);
	packing->head.worst_cycles += level_cycles * (max_depth + 1);
	tree->swept = true;
	tree->walked = tree->nleaves > TG_FOREST_SWEEP_LEAVES ||
				   tree->nleaves * packing->kernels->step_cycles > packing->walk_cycles[number];
	if (tree->walked)
		packing->sweep_cycles[number] =
			packing->walk_cycles[number] - level_cycles * packing->head.top_depth;
}

/* Gives each feature a probe for each way in which it is tested, in the order of the features. */
static void
list_probes(Packing *packing)
{
	const TgTrees *source = packing->source;
	size_t nways = 0;

	for (int64_t split = 0; split < source->nsplits; split++)
		if (2 * (size_t) source->features[split] + 2 > nways)
			nways = 2 * (size_t) source->features[split] + 2;
	packing->probe_of = TEMPORARY(packing, uint32_t, nways);
	for (int64_t split = 0; split < source->nsplits; split++)
	{
		uint32_t *used = &packing->probe_of[2 * source->features[split] + is_coded(source, split)];

		if (packing->tree_of[split] != 0 && !*used)
		{
			*used = true;
			packing->head.nprobes++;
		}
	}
	packing->probes = TEMPORARY(packing, TgForestProbe, packing->head.nprobes);
	for (size_t way = 0, count = 0; way < nways; way++)
	{
		if (!packing->probe_of[way])
			continue;
		packing->probes[count] = (TgForestProbe){.feature = (uint32_t) (way / 2), .coded = way % 2};
		packing->probe_of[way] = (uint32_t) count++;
	}
}

static uint8_t
digit_of(const Bound *bound, int place)
{
	return (uint8_t) (place < 8 ? bound->key >> 8 * place : bound->probe >> 8 * (place - 8));
}

/* A radix sort by probe and key. */
static void
sort_bounds(Packing *packing)
{
	Bound *spare = TEMPORARY(packing, Bound, packing->nbounds);
	Bound differing = {0};

	for (size_t i = 1; i < packing->nbounds; i++)
	{
		differing.key |= packing->bounds[i].key ^ packing->bounds[0].key;
		differing.probe |= packing->bounds[i].probe ^ packing->bounds[0].probe;
	}
	for (int place = 0; place < 12; place++)
	{
		Bound *from = packing->bounds;
		size_t starts[257] = {0};

		if (digit_of(&differing, place) == 0)
			continue;
		for (size_t i = 0; i < packing->nbounds; i++)
			starts[digit_of(&from[i], place) + 1]++;
		for (int digit = 0; digit < 256; digit++)
			starts[digit + 1] += starts[digit];
		for (size_t i = 0; i < packing->nbounds; i++)
		{
			poll_at(packing, i);
			spare[starts[digit_of(&from[i], place)]++] = from[i];
		}
		packing->bounds = spare;
		spare = from;
	}
}

/* Lists all members, and the thresholds of the trees that may be swept. Without room, counts. */
static void
gather_bounds(Packing *packing, Bound *room)
{
	const TgTrees *source = packing->source;

	packing->bounds = room;
	packing->nbounds = 0;
	for (int64_t split = 0; split < source->nsplits; split++)
	{
		uint32_t first = (uint32_t) split;
		uint32_t count;

		poll_at(packing, (size_t) split);
		if (packing->tree_of[split] == 0)
			continue;
		count = is_coded(source, split) ? member_slots(packing, split, &first)
										: is_swept(packing, split);
		for (uint32_t slot = first; room != NULL && slot < first + count; slot++)
		{
			Bound *bound = &room[packing->nbounds + slot - first];

			bound->probe = (uint32_t) (probe_for(packing, split) - packing->probes);
			bound->slot = slot;
			bound->key = slot < source->nsplits
							 ? bound_of(source, split)
							 : key_of(source, tg_trees_number(source, source->members,
															  slot - source->nsplits));
		}
		packing->nbounds += count;
	}
}

/* Leaves each bound once, and gives every threshold and member its rank. */
static void
rank_bounds(Packing *packing)
{
	size_t kept = 0;

	gather_bounds(packing, NULL);
	gather_bounds(packing, TEMPORARY(packing, Bound, packing->nbounds));
	sort_bounds(packing);
	for (size_t i = 0; i < packing->nbounds; i++)
	{
		Bound bound = packing->bounds[i];
		TgForestProbe *probe = &packing->probes[bound.probe];

		poll_at(packing, i);
		if (probe->nbounds == 0 || packing->bounds[kept - 1].key != bound.key)
		{
			packing->bounds[kept++] = bound;
			probe->nbounds++;
		}
		packing->ranks[bound.slot] = probe->nbounds - 1;
	}
	packing->nbounds = kept;
	for (uint32_t i = 0; i < packing->head.nprobes; i++)
	{
		TgForestProbe *probe = &packing->probes[i];

		probe->levels = bit_length(probe->nbounds);
		probe->nslices =
			(uint32_t) (probe->coded ? divide_up(probe->nbounds + 2, TG_FOREST_PLANE_CODES)
									 : divide_up(probe->nbounds, TG_FOREST_PLANE_BOUNDS));
	}
}

/* Keeps the sweeps that save more than ranking the features costs. */
static void
choose_sweeps(Packing *packing)
{
	const TgTrees *source = packing->source;
	TgPackedForest *head = &packing->head;
	double keying = KEY_CYCLES * head->nprobes;
	double search_cycles = head->wide ? SEARCH_CYCLES : packing->kernels->search_cycles;
	double ranking = 0;
	double walking = 0;
	double saved = 0;
	size_t nplanes = 0;

	for (int64_t split = 0; split < source->nsplits; split++)
		if (packing->tree_of[split] != 0 && is_swept(packing, split))
			packing->sweep_cycles[packing->tree_of[split] - 1] +=
				is_coded(source, split)
					? packing->kernels->set_step_cycles * probe_for(packing, split)->nslices
					: packing->kernels->step_cycles;
	for (uint32_t i = 0; i < head->ntrees; i++)
	{
		double saving = packing->walk_cycles[i] - packing->sweep_cycles[i] - LEAF_CYCLES;

		packing->trees[i].swept &= saving > 0;
		packing->trees[i].walked |= !packing->trees[i].swept;
		head->nswept += packing->trees[i].swept;
		head->nwalked += packing->trees[i].walked;
		saved += packing->trees[i].swept ? saving : 0;
		walking += packing->walk_cycles[i];
	}
	for (uint32_t i = 0; i < head->nprobes; i++)
	{
		const TgForestProbe *probe = &packing->probes[i];

		nplanes += 2 * (size_t) probe->nslices;
		ranking += probe->nslices == 0 ? 0 : KEY_CYCLES + search_cycles * probe->levels;
		keying += probe->coded ? SEARCH_CYCLES * probe->levels : 0;
	}
	saved += (head->nwalked == 0 ? keying : 0) - ranking;
	if (saved <= 0 || nplanes > MAX_PLANES)
	{
		for (uint32_t i = 0; i < head->ntrees; i++)
		{
			packing->trees[i].swept = false;
			packing->trees[i].walked = true;
		}
		head->nswept = 0;
		head->nwalked = head->ntrees;
		saved = 0;
	}
	head->cycles = keying + walking - saved + head->ntargets;
	head->worst_cycles += keying + ranking + head->ntargets;
}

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

	head->wide = trees->wide;
	head->compact = !trees->wide;
	head->numbered = numbered;

	/* Each level has twice the steps of the one above, and saves one step of a walk. */
	head->top_depth = bit_length((uint64_t) (WALK_CYCLES / packing.kernels->step_cycles));
	if (1U << head->top_depth > TG_FOREST_SWEEP_LEAVES)
		head->top_depth = bit_length(TG_FOREST_SWEEP_LEAVES) - 1;
	head->nfeatures = (uint32_t) trees->nfeatures;
	head->ntrees = (uint32_t) trees->ntrees;
	packing.trees = TEMPORARY(&packing, TgForestTree, trees->ntrees);
	packing.walk_cycles = TEMPORARY(&packing, double, trees->ntrees);
	packing.sweep_cycles = TEMPORARY(&packing, double, trees->ntrees);
	packing.tree_of = TEMPORARY(&packing, uint32_t, trees->nsplits);
	packing.on_top = TEMPORARY(&packing, bool, trees->nsplits);
	packing.ranks = TEMPORARY(&packing, uint32_t, trees->nsplits + trees->nmembers);
	packing.set_starts = TEMPORARY(&packing, int64_t, trees->nsplits);
	packing.stack_size = 64;
	packing.stack = TEMPORARY(&packing, Visit, packing.stack_size);
	tg_trees_locate_sets(trees, packing.set_starts);

	for (uint32_t i = 0; i < head->ntrees; i++)
		measure_tree(&packing, i);
	head->ntargets = head->numbered ? head->ntrees : (uint32_t) trees->ntargets;
	list_probes(&packing);
	head->compact &= (2 * (size_t) head->nprobes + 1) * TG_FOREST_COLUMN_UNIT <= UINT16_MAX;
	rank_bounds(&packing);
	choose_sweeps(&packing);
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
