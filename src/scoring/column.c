/*
 * column.c
 *	  Binding an attachment to its model, and scoring the rows of its table.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/rel.h"

#include "catalog/lookup.h"
#include "scoring/column.h"

static Form_pg_attribute
attribute_of(Relation table, AttrNumber number)
{
	return TupleDescAttr(RelationGetDescr(table), number - 1);
}

static void
hide_column(TgColumns *columns, AttrNumber number)
{
	if (number == InvalidAttrNumber)
		return;
	columns->types[number - 1] = InvalidOid;
	columns->names[number - 1] = "";
}

/*
 * The whole row, since a later version of the model may read more of it. Features that have been
 * renamed go by their old names, even if another column has taken one since.
 */
static TgColumns
columns_by_name(Relation table, const TgAttachment *attachment)
{
	TgColumns columns = tg_columns_of_row(RelationGetDescr(table));
	ListCell *feature;
	ListCell *name;

	forboth(feature, attachment->features, name, attachment->names)
	{
		int place = lfirst_int(feature) - 1;

		if (strcmp(columns.names[place], lfirst(name)) == 0)
			continue;
		for (int i = 0; i < columns.count; i++)
			if (strcmp(columns.names[i], lfirst(name)) == 0 &&
				!list_member_int(attachment->features, i + 1))
				hide_column(&columns, i + 1);
		columns.names[place] = lfirst(name);
	}
	hide_column(&columns, attachment->score);
	hide_column(&columns, attachment->version);
	return columns;
}

static TgColumns
columns_by_position(Relation table, const TgAttachment *attachment)
{
	TgColumns columns = {.count = list_length(attachment->features)};

	columns.types = palloc(sizeof(Oid) * columns.count);
	for (int i = 0; i < columns.count; i++)
		columns.types[i] = attribute_of(table, list_nth_int(attachment->features, i))->atttypid;
	return columns;
}

/* A generated column would be read as NULL, and so as missing. */
static void
check_readable(Form_pg_attribute feature, TgMode mode)
{
	if (feature->attgenerated == '\0' ||
		(feature->attgenerated == ATTRIBUTE_GENERATED_STORED && mode == TG_MODE_STATEMENT))
		return;
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("generated column \"%s\" cannot be a feature in mode \"%s\"",
				   NameStr(feature->attname), tg_mode_names[mode]),
			errdetail("It has no value when the trigger runs."),
			errhint("Use mode \"statement\" and a stored column."));
}

static TgScoredColumn *
bind_column(Relation table, const TgAttachment *attachment, int max_rows, bool bare)
{
	TgScoredColumn *column = palloc0(sizeof(TgScoredColumn));
	bool by_name = attachment->names != NIL || attachment->features == NIL;
	TgColumns columns =
		by_name ? columns_by_name(table, attachment) : columns_by_position(table, attachment);
	TgLoadedModel *model;
	ListCell *cell;

	column->attachment = attachment;
	column->score_cast = tg_score_cast_create(attribute_of(table, attachment->score), bare);
	if (attachment->version != InvalidAttrNumber)
		column->version_cast =
			tg_score_cast_for_version(attribute_of(table, attachment->version), bare);
	model = tg_model_by_name(tg_model_ref_create(CurrentMemoryContext),
							 cstring_to_text(tg_model_name_text(&attachment->model)),
							 bare ? GetUserId() : table->rd_rel->relowner, &column->version);
	column->scorer = tg_scorer_acquire(
		model, &columns, TG_ANSWER_BIT(tg_score_cast_kind(column->score_cast)), max_rows);

	if (by_name)
		foreach(cell, tg_scorer_columns(column->scorer))
			column->features = lappend_int(column->features, lfirst_int(cell) + 1);
	else
	{
		column->features = attachment->features;
		column->values = palloc(sizeof(Datum) * columns.count);
		column->nulls = palloc(sizeof(bool) * columns.count);
	}
	foreach(cell, column->features)
		check_readable(attribute_of(table, lfirst_int(cell)), attachment->mode);
	return column;
}

TgScoredColumn *
tg_column_bind(Relation table, const TgAttachment *attachment, int max_rows)
{
	return bind_column(table, attachment, max_rows, false);
}

List *
tg_column_check(Relation table, const TgAttachment *attachment, bool bare)
{
	TgScoredColumn *column = bind_column(table, attachment, 1, bare);

	tg_score_cast_check(column->score_cast, tg_scorer_model(column->scorer));
	if (column->version_cast != NULL)
		tg_column_version(column);
	return column->features;
}

int
tg_column_add(TgScoredColumn *column, TupleTableSlot *row)
{
	ListCell *cell;

	slot_getallattrs(row);
	if (column->values == NULL)
		return tg_scorer_add(column->scorer, row->tts_values, row->tts_isnull);
	foreach(cell, column->features)
	{
		column->values[foreach_current_index(cell)] = row->tts_values[lfirst_int(cell) - 1];
		column->nulls[foreach_current_index(cell)] = row->tts_isnull[lfirst_int(cell) - 1];
	}
	return tg_scorer_add(column->scorer, column->values, column->nulls);
}

Datum
tg_column_score(TgScoredColumn *column, int row, bool *isnull)
{
	Datum answer =
		tg_scorer_answer(column->scorer, row, tg_score_cast_kind(column->score_cast), isnull);

	return tg_score_cast_apply(column->score_cast, answer, isnull);
}

Datum
tg_column_version(TgScoredColumn *column)
{
	return tg_score_cast_apply(column->version_cast, Int32GetDatum(column->version),
							   &(bool){false});
}

bool
tg_column_differs(TupleTableSlot *a, TupleTableSlot *b, AttrNumber attribute)
{
	Form_pg_attribute form = TupleDescAttr(a->tts_tupleDescriptor, attribute - 1);
	bool a_is_null;
	bool b_is_null;
	Datum from_a = slot_getattr(a, attribute, &a_is_null);
	Datum from_b = slot_getattr(b, attribute, &b_is_null);

	if (a_is_null || b_is_null)
		return a_is_null != b_is_null;

	if (form->attbyval && from_a == from_b)
		return false;

	/* The first test saves fetching a toasted value that was left alone. */
	return !datumIsEqual(from_a, from_b, form->attbyval, form->attlen) &&
		   !datum_image_eq(from_a, from_b, form->attbyval, form->attlen);
}

bool
tg_column_any_differs(TupleTableSlot *a, TupleTableSlot *b, const List *attributes)
{
	ListCell *cell;

	slot_getallattrs(a);
	slot_getallattrs(b);
	foreach(cell, attributes)
		if (tg_column_differs(a, b, lfirst_int(cell)))
			return true;
	return false;
}

static void
name_the_column(void *argument)
{
	const TgColumnScope *scope = argument;

	errcontext("scoring column \"%s\" of table \"%s\" with model \"%s\"",
			   NameStr(attribute_of(scope->table, scope->attachment->score)->attname),
			   RelationGetRelationName(scope->table),
			   tg_model_name_text(&scope->attachment->model));
}

void
tg_column_enter(TgColumnScope *scope, Relation table, const TgAttachment *attachment)
{
	*scope = (TgColumnScope){{error_context_stack, name_the_column, scope}, table, attachment};
	error_context_stack = &scope->callback;
}

void
tg_column_leave(TgColumnScope *scope)
{
	error_context_stack = scope->callback.previous;
}
