/*
 * forest_plan.c
 *	  Measuring decision trees, ranking their thresholds, and choosing how each is to be scored.
 */
#include "kernels/forest_packing.h"

/* Estimates that choose between walking and sweeping. */
#define WALK_CYCLES 2.5
#define SET_WALK_CYCLES 4.0
#define LEAF_CYCLES 0.5
#define KEY_CYCLES 2.0
#define SEARCH_CYCLES 1.0

/* The most planes that a block's rows may take up. */
#define MAX_PLANES 16384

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

void
tg_forest_plan(Packing *packing)
{
	const TgTrees *trees = packing->source;
	TgPackedForest *head = &packing->head;

	head->wide = trees->wide;
	head->compact = !trees->wide;

	/* Each level has twice the steps of the one above, and saves one step of a walk. */
	head->top_depth = bit_length((uint64_t) (WALK_CYCLES / packing->kernels->step_cycles));
	if (1U << head->top_depth > TG_FOREST_SWEEP_LEAVES)
		head->top_depth = bit_length(TG_FOREST_SWEEP_LEAVES) - 1;
	head->nfeatures = (uint32_t) trees->nfeatures;
	head->ntrees = (uint32_t) trees->ntrees;
	packing->trees = TEMPORARY(packing, TgForestTree, trees->ntrees);
	packing->walk_cycles = TEMPORARY(packing, double, trees->ntrees);
	packing->sweep_cycles = TEMPORARY(packing, double, trees->ntrees);
	packing->tree_of = TEMPORARY(packing, uint32_t, trees->nsplits);
	packing->on_top = TEMPORARY(packing, bool, trees->nsplits);
	packing->ranks = TEMPORARY(packing, uint32_t, trees->nsplits + trees->nmembers);
	packing->set_starts = TEMPORARY(packing, int64_t, trees->nsplits);
	packing->stack_size = 64;
	packing->stack = TEMPORARY(packing, Visit, packing->stack_size);
	tg_trees_locate_sets(trees, packing->set_starts);

	for (uint32_t i = 0; i < head->ntrees; i++)
		measure_tree(packing, i);
	head->ntargets = head->numbered ? head->ntrees : (uint32_t) trees->ntargets;
	list_probes(packing);
	head->compact &= (2 * (size_t) head->nprobes + 1) * TG_FOREST_COLUMN_UNIT <= UINT16_MAX;
	rank_bounds(packing);
	choose_sweeps(packing);
}
