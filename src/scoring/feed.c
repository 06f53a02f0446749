/*
 * feed.c
 *	  One model and its features in a batch node: from the child's rows to answers.
 *
 * Features that are columns of the child's table are read from its scan tuple, and only those that
 * the model takes. Where they all lie at fixed places, or there is only one, the tuple is not even
 * deformed.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "catalog/pg_type.h"
#include "executor/executor.h"
#include "nodes/nodeFuncs.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "features/tuple.h"
#include "scoring/feed.h"
#include "scoring/simplify.h"
#include "scoring/site.h"

typedef enum Origin
{
	FROM_CHILD, /* the row that it returns */
	FROM_TABLE, /* the row that it scanned */
	FROM_CONSTANT
} Origin;

typedef struct Source
{
	Origin origin;
	int attribute; /* counting from 0 */
} Source;

/* Neighbouring values that come from neighbouring attributes. */
typedef struct Stretch
{
	Source source;
	int value;
	int count;
} Stretch;

typedef struct Row
{
	TgScorer *scorer; /* NULL if the model is */
	int number;
} Row;

struct TgFeed
{
	PlanState *child;
	TgSite *site;
	bool fixed_model; /* the same until the next rescan */

	/* The features, and then the model. */
	TgColumns columns;
	Source *sources;
	Datum *values;
	bool *nulls;

	/* How the values that are needed are read. */
	MemoryContext context; /* of the packings */
	TgScorer *scorer;	   /* of a fixed model, once it is known */
	int nstretches;
	Stretch *stretches;
	int attributes[FROM_CONSTANT]; /* how many of each slot's are needed */
	int lone;	 /* the only value, if it is the span and has no fixed width; else -1 */
	bool packed; /* a tuple that has all of the span need not be deformed */
	TgSpan span;
	const TgPacking *packings[TG_SPAN_PHASES]; /* made on first use */

	Row *rows;
	NullableDatum *numbers; /* of the rows, if has_numbers */
	bool has_numbers;
};

const Var *
tg_feed_whole_row(const Expr *feature)
{
	const Var *var = (const Var *) feature;

	if (IsA(feature, ConvertRowtypeExpr))
		var = (const Var *) ((const ConvertRowtypeExpr *) feature)->arg;
	return IsA(var, Var) && var->varattno == 0 && var->vartype != RECORDOID ? var : NULL;
}

/* A view's ROW(...) can outlive a change to its type. The executor has the error for that. */
static bool
row_fits_type(const RowExpr *row)
{
	TupleDesc type;
	bool fits;

	if (row->row_typeid == RECORDOID)
		return true;
	type = lookup_rowtype_tupdesc(row->row_typeid, -1);
	fits = list_length(row->args) <= type->natts;
	for (int i = 0; fits && i < list_length(row->args); i++)
		fits = TupleDescAttr(type, i)->attisdropped
				   ? IsA(list_nth(row->args, i), Const)
				   : TupleDescAttr(type, i)->atttypid == exprType(list_nth(row->args, i));
	ReleaseTupleDesc(type);
	return fits;
}

List *
tg_feed_members(const Expr *feature)
{
	const ArrayExpr *array = (const ArrayExpr *) feature;
	List *members = NIL;

	if (IsA(feature, RowExpr) && row_fits_type((const RowExpr *) feature))
		members = ((const RowExpr *) feature)->args;
	else if (IsA(feature, ArrayExpr) && !array->multidims &&
			 (array->element_typeid == FLOAT4OID || array->element_typeid == FLOAT8OID ||
			  array->element_typeid == INT2OID || array->element_typeid == INT4OID))
		members = array->elements;

	/* One value alone would be looked into. */
	return list_length(members) > 1 ? members : NIL;
}

static TupleDesc
table_row(const TgFeed *feed)
{
	return ((ScanState *) feed->child)->ss_ScanTupleSlot->tts_tupleDescriptor;
}

static TgColumns
columns_of_type(Oid type)
{
	TupleDesc row = lookup_rowtype_tupdesc_copy(type, -1);

	return tg_columns_of_row(row);
}

static TgColumns
columns_of_values(const List *values)
{
	TgColumns columns = {.count = list_length(values)};

	columns.types = palloc(sizeof(Oid) * columns.count);
	for (int i = 0; i < columns.count; i++)
		columns.types[i] = exprType(list_nth(values, i));
	return columns;
}

static TgColumns
columns_of_row_expression(const RowExpr *row)
{
	TupleDesc descriptor;

	if (row->row_typeid != RECORDOID)
		return columns_of_type(row->row_typeid);
	descriptor = ExecTypeFromExprList(row->args);
	ExecTypeSetColNames(descriptor, row->colnames);
	return tg_columns_of_row(descriptor);
}

static void
set_source(TgFeed *feed, int value, const Expr *expression)
{
	const Var *var = (const Var *) expression;

	if (IsA(expression, Const))
	{
		feed->values[value] = ((const Const *) expression)->constvalue;
		feed->nulls[value] = ((const Const *) expression)->constisnull;
	}
	else
		feed->sources[value] =
			(Source){var->varno == OUTER_VAR ? FROM_CHILD : FROM_TABLE, var->varattno - 1};
}

/* A partition has its parent's columns, but maybe in another order. */
static void
set_table_sources(TgFeed *feed)
{
	TupleDesc row = table_row(feed);
	int attribute = 0;

	for (int i = 0; i < feed->columns.count; i++)
	{
		if (!OidIsValid(feed->columns.types[i]))
			continue;
		for (int tried = 0;
			 TupleDescAttr(row, attribute)->attisdropped ||
			 strcmp(NameStr(TupleDescAttr(row, attribute)->attname), feed->columns.names[i]) != 0;
			 attribute = (attribute + 1) % row->natts)
			if (++tried == row->natts)
				elog(ERROR, "scanned table has no column \"%s\"", feed->columns.names[i]);
		feed->sources[i] = (Source){FROM_TABLE, attribute};
	}
}

static void
describe_features(TgFeed *feed, const List *features)
{
	const Expr *lone = list_length(features) == 1 ? linitial(features) : NULL;
	bool whole_row = lone != NULL && tg_feed_whole_row(lone) != NULL;
	int count;

	if (lone != NULL && tg_feed_members(lone) != NIL)
		features = tg_feed_members(lone);
	if (whole_row)
		feed->columns = columns_of_type(exprType((const Node *) lone));
	else if (lone != NULL && IsA(lone, RowExpr))
		feed->columns = columns_of_row_expression((const RowExpr *) lone);
	else
		feed->columns = columns_of_values(features);
	if (lone != NULL && IsA(lone, ArrayExpr))
		feed->columns.holder = TG_HOLDER_ARRAY;

	count = feed->columns.count + 1;
	feed->sources = palloc(sizeof(Source) * count);
	feed->values = palloc0(sizeof(Datum) * count);
	feed->nulls = memset(palloc(count), true, count);
	feed->stretches = palloc(sizeof(Stretch) * count);
	for (int i = 0; i < count; i++)
		feed->sources[i] = (Source){FROM_CONSTANT, 0};
	if (whole_row)
		set_table_sources(feed);
	for (int i = 0; !whole_row && i < Min(list_length(features), feed->columns.count); i++)
		set_source(feed, i, list_nth(features, i));
}

static void
plan_read(TgFeed *feed, int value)
{
	Source source = feed->sources[value];
	Stretch *last = feed->nstretches > 0 ? &feed->stretches[feed->nstretches - 1] : NULL;

	if (source.origin == FROM_CONSTANT)
		return;
	feed->attributes[source.origin] = Max(feed->attributes[source.origin], source.attribute + 1);
	if (last != NULL && last->source.origin == source.origin &&
		last->value + last->count == value &&
		last->source.attribute + last->count == source.attribute)
		last->count++;
	else
		feed->stretches[feed->nstretches++] = (Stretch){source, value, 1};
}

static void
forget_reads(TgFeed *feed)
{
	feed->nstretches = 0;
	feed->attributes[FROM_CHILD] = feed->attributes[FROM_TABLE] = 0;
	feed->lone = -1;
	feed->packed = false;
	memset(feed->packings, 0, sizeof(feed->packings));
	MemoryContextReset(feed->context);
}

static void
plan_all_reads(TgFeed *feed)
{
	feed->scorer = NULL;
	forget_reads(feed);
	for (int value = 0; value <= feed->columns.count; value++)
		plan_read(feed, value);
}

/* NULL if the scorer's features cannot be copied from a tuple. */
static pg_noinline const TgPacking *
make_packing(TgFeed *feed, int phase)
{
	MemoryContext previous = MemoryContextSwitchTo(feed->context);
	const int *of_attribute = tg_span_offsets(&feed->span, phase);
	int *offsets = palloc(sizeof(int) * feed->columns.count);
	ListCell *cell;

	foreach(cell, tg_scorer_columns(feed->scorer))
	{
		Source source = feed->sources[lfirst_int(cell)];

		offsets[lfirst_int(cell)] =
			source.origin == FROM_TABLE ? of_attribute[source.attribute] : -1;
	}
	feed->packings[phase] = tg_scorer_packing(feed->scorer, offsets);
	MemoryContextSwitchTo(previous);
	return feed->packings[phase];
}

static void
plan_model_reads(TgFeed *feed, TgScorer *scorer)
{
	int first = MaxTupleAttributeNumber;
	ListCell *cell;

	forget_reads(feed);
	feed->scorer = scorer;
	foreach(cell, tg_scorer_columns(scorer))
	{
		plan_read(feed, lfirst_int(cell));
		first = Min(first, feed->sources[lfirst_int(cell)].attribute);
	}
	if (feed->attributes[FROM_TABLE] == 0)
		return;
	if (tg_span_init(&feed->span, table_row(feed), first, feed->attributes[FROM_TABLE]))
		feed->packed = make_packing(feed, 0) != NULL;
	else if (list_length(tg_scorer_columns(scorer)) == 1)
		feed->lone = linitial_int(tg_scorer_columns(scorer));
}

bool
tg_feed_model_is_fixed(const List *arguments, const PlanState *child)
{
	const Expr *model = linitial(arguments);

	if (IsA(model, Var) && ((const Var *) model)->varno == OUTER_VAR)
		model =
			list_nth_node(TargetEntry, child->plan->targetlist, ((const Var *) model)->varattno - 1)
				->expr;
	return IsA(model, Const) ||
		   (IsA(model, Param) && ((const Param *) model)->paramkind == PARAM_EXTERN);
}

TgFeed *
tg_feed_create(const List *arguments, PlanState *child, int answers, int batch_size, int max_rows)
{
	TgFeed *feed = palloc0(sizeof(TgFeed));
	const Expr *model = linitial(arguments);

	feed->child = child;
	describe_features(feed, list_copy_tail(arguments, 1));
	if (list_length(arguments) > 2)
		tg_simplify_name_columns(arguments, &feed->columns);
	set_source(feed, feed->columns.count, model);
	feed->site = tg_site_create(exprType((const Node *) model), feed->columns, answers, batch_size);
	feed->fixed_model = tg_feed_model_is_fixed(arguments, child);
	feed->context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph feed", ALLOCSET_SMALL_SIZES);
	feed->rows = palloc(sizeof(Row) * max_rows);
	feed->numbers = palloc(sizeof(NullableDatum) * max_rows);
	plan_all_reads(feed);
	return feed;
}

static void
read_values(TgFeed *feed, TgChildRow row)
{
	if (feed->attributes[FROM_CHILD] > 0)
		slot_getsomeattrs(row.returned, feed->attributes[FROM_CHILD]);
	if (feed->attributes[FROM_TABLE] > 0)
		slot_getsomeattrs(row.scanned, feed->attributes[FROM_TABLE]);
	for (const Stretch *stretch = feed->stretches; stretch < feed->stretches + feed->nstretches;
		 stretch++)
	{
		const TupleTableSlot *slot =
			stretch->source.origin == FROM_TABLE ? row.scanned : row.returned;
		const Datum *values = slot->tts_values + stretch->source.attribute;
		const bool *nulls = slot->tts_isnull + stretch->source.attribute;

		if (stretch->count == 1)
		{
			feed->values[stretch->value] = *values;
			feed->nulls[stretch->value] = *nulls;
			continue;
		}
		memcpy(feed->values + stretch->value, values, sizeof(Datum) * stretch->count);
		memcpy(feed->nulls + stretch->value, nulls, stretch->count);
	}
}

static pg_noinline bool
add_values(TgFeed *feed, TgChildRow from, Row *row)
{
	int model = feed->columns.count;

	read_values(feed, from);
	row->scorer = feed->scorer;
	if (row->scorer == NULL)
	{
		if (feed->nulls[model])
			return true;
		row->scorer = tg_site_scorer(feed->site, feed->values[model]);
		if (feed->fixed_model)
			plan_model_reads(feed, row->scorer);
	}
	row->number = tg_scorer_add(row->scorer, feed->values, feed->nulls);
	return !tg_scorer_is_full(row->scorer) && (feed->fixed_model || !tg_site_is_full(feed->site));
}

static inline bool
add_packed(TgFeed *feed, HeapTupleHeader tuple, int start, Row *row)
{
	int phase = start % TG_SPAN_PHASES;
	const TgPacking *packing =
		feed->packings[phase] ? feed->packings[phase] : make_packing(feed, phase);

	row->scorer = feed->scorer;
	row->number = tg_scorer_add_packed(feed->scorer, packing,
									   (const char *) tuple + tuple->t_hoff + start - phase);
	return !tg_scorer_is_full(feed->scorer);
}

static inline bool
add_lone(TgFeed *feed, HeapTupleHeader tuple, int start, Row *row)
{
	feed->values[feed->lone] = tg_span_value(&feed->span, tuple, start);
	feed->nulls[feed->lone] = false;
	row->scorer = feed->scorer;
	row->number = tg_scorer_add(feed->scorer, feed->values, feed->nulls);
	return !tg_scorer_is_full(feed->scorer);
}

bool
tg_feed_add(TgFeed *feed, TgChildRow from, int row)
{
	const BufferHeapTupleTableSlot *heap = (const BufferHeapTupleTableSlot *) from.scanned;

	if (feed->attributes[FROM_TABLE] > 0 && TTS_IS_BUFFERTUPLE(from.scanned) &&
		heap->base.tuple != NULL)
	{
		HeapTupleHeader tuple = heap->base.tuple->t_data;
		int start = feed->packed || feed->lone >= 0 ? tg_span_start(&feed->span, tuple) : -1;

		tg_prefetch_later_tuple(heap);
		if (start >= 0)
			return feed->packed ? add_packed(feed, tuple, start, &feed->rows[row])
								: add_lone(feed, tuple, start, &feed->rows[row]);
	}
	return add_values(feed, from, &feed->rows[row]);
}

void
tg_feed_run(TgFeed *feed)
{
	tg_site_run(feed->site);
	feed->has_numbers = feed->scorer != NULL && tg_scorer_numbers(feed->scorer, feed->numbers);
}

Datum
tg_feed_answer(TgFeed *feed, int row, TgAnswerKind kind, bool *isnull)
{
	const Row *found = &feed->rows[row];

	if (kind == TG_ANSWER_NUMBER && feed->has_numbers)
	{
		*isnull = feed->numbers[row].isnull;
		return feed->numbers[row].value;
	}
	*isnull = found->scorer == NULL;
	return *isnull ? (Datum) 0 : tg_scorer_answer(found->scorer, found->number, kind, isnull);
}

void
tg_feed_clear(TgFeed *feed)
{
	tg_site_clear(feed->site);
}

void
tg_feed_rest(TgFeed *feed)
{
	tg_site_release(feed->site);
	if (feed->scorer != NULL)
		plan_all_reads(feed);
}
