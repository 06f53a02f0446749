/*
 * buffers.c
 *	  Placing a plan's intermediate values in one work region.
 *
 * Offsets and sizes are for one row; a runner scales them by its row count. A value's space is
 * reused once its last reader has run. A view shares its input's space, and so does the output of
 * an op that may work in place on an input that nothing reads afterwards.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "session/plan.h"

/* Past this many gaps, further ones are not tracked, which keeps placing linear in time. */
#define MAX_GAPS 64

typedef struct Gap
{
	size_t start;
	size_t end;
} Gap;

typedef struct Placer
{
	TgPlan *plan;
	int *owner;	  /* by value id: the value whose space it shares, or itself */
	int *readers; /* by owner's id: reads still to come */
	int ngaps;
	Gap gaps[MAX_GAPS];
} Placer;

static size_t
space_for(const TgValue *value)
{
	return TYPEALIGN(TG_ALIGNMENT, tg_type_bytes(&value->known.type));
}

/* The smallest gap that fits; else the end of the region, from the gap there if there is one. */
static size_t
take_space(Placer *placer, size_t bytes)
{
	size_t *top = &placer->plan->row_bytes;
	Gap *best = NULL;
	Gap *last = NULL;
	size_t start;

	for (Gap *gap = placer->gaps; gap < placer->gaps + placer->ngaps; gap++)
	{
		if (gap->end - gap->start >= bytes &&
			(best == NULL || gap->end - gap->start < best->end - best->start))
			best = gap;
		if (gap->end == *top)
			last = gap;
	}
	if (best == NULL)
		best = last;
	start = best ? best->start : *top;
	*top = Max(*top, start + bytes);
	tg_memory_check((double) *top);
	if (best != NULL && (best->start += bytes) >= best->end)
		*best = placer->gaps[--placer->ngaps];
	return start;
}

static void
release_space(Placer *placer, const TgValue *value)
{
	const TgPlace *place = &placer->plan->places[value->id];
	Gap freed = {place->index, place->index + space_for(value)};

	if (place->region != TG_REGION_WORK || freed.start == freed.end)
		return;
	for (int i = placer->ngaps - 1; i >= 0; i--)
	{
		Gap *gap = &placer->gaps[i];

		if (gap->end != freed.start && gap->start != freed.end)
			continue;
		freed = (Gap){Min(gap->start, freed.start), Max(gap->end, freed.end)};
		*gap = placer->gaps[--placer->ngaps];
	}
	if (placer->ngaps < MAX_GAPS)
		placer->gaps[placer->ngaps++] = freed;
}

/* Makes value take over the space of other, and adds its readers to those of that space. */
static void
share_space(Placer *placer, const TgValue *value, const TgValue *other)
{
	placer->plan->places[value->id] = placer->plan->places[other->id];
	placer->owner[value->id] = placer->owner[other->id];
	placer->readers[placer->owner[other->id]] += value->uses;
}

/* An input whose space this node alone still reads, and that its first output fits exactly. */
static const TgValue *
input_to_overwrite(const Placer *placer, const TgNode *node)
{
	const TgType *output = &node->outputs[0]->known.type;

	for (int i = 0; (node->op->flags & TG_OP_IN_PLACE) && i < node->ninputs; i++)
	{
		const TgValue *input = node->inputs[i];

		if (input != NULL && placer->plan->places[input->id].region == TG_REGION_WORK &&
			placer->readers[placer->owner[input->id]] == 1 &&
			tg_shape_equal(&input->known.type, output) &&
			tg_dtype_size(input->known.type.dtype) == tg_dtype_size(output->dtype))
			return input;
	}
	return NULL;
}

static void
place_node(Placer *placer, const TgNode *node)
{
	const TgValue *shared =
		(node->op->flags & TG_OP_VIEW) ? node->inputs[0] : input_to_overwrite(placer, node);

	if (shared != NULL)
		share_space(placer, node->outputs[0], shared);
	for (int i = shared ? 1 : 0; i < node->noutputs; i++)
		placer->plan->places[node->outputs[i]->id] =
			(TgPlace){TG_REGION_WORK, take_space(placer, space_for(node->outputs[i]))};

	for (int i = 0; i < node->ninputs; i++)
		if (node->inputs[i] != NULL && --placer->readers[placer->owner[node->inputs[i]->id]] == 0)
			release_space(placer, node->inputs[i]);
	for (int i = shared ? 1 : 0; i < node->noutputs; i++)
		if (node->outputs[i]->uses == 0)
			release_space(placer, node->outputs[i]);
}

/* Fetches and the later parts of the plan count among a value's uses, so what they read stays. */
void
tg_plan_place_buffers(TgPlan *plan)
{
	int nvalues = list_length(plan->graph->values);
	Placer placer = {plan, palloc(sizeof(int) * nvalues), palloc(sizeof(int) * nvalues)};
	ListCell *cell;

	foreach(cell, plan->graph->values)
	{
		const TgValue *value = lfirst(cell);

		placer.owner[value->id] = value->id;
		placer.readers[value->id] = value->uses;
	}
	foreach(cell, plan->graph->nodes)
	{
		const TgNode *node = lfirst(cell);

		CHECK_FOR_INTERRUPTS();
		if (tg_value_is_typed(node->outputs[0]))
			place_node(&placer, node);
	}
	pfree(placer.owner);
	pfree(placer.readers);
}
