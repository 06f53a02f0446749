/*
 * statements.c
 *	  Building a definition's statements.
 *
 * Statements are built in order, except that one whose name is needed is built then. So their order
 * is free, and a name that is needed while it is being built is a cycle.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/define/internal.h"
#include "graph/spelling.h"
#include "model/meta.h"
#include "tensor/text.h"

#define IGNORED_RESULT "_"

typedef struct Target
{
	const TgExpr *name;
	TgStatement *statement;
} Target;

static void build_statement(TgDefiner *definer, TgStatement *statement);
static void attach_base(TgDefiner *definer);

static const char *
first_name(const TgStatement *statement)
{
	return ((const TgExpr *) linitial(statement->targets))->text;
}

static bool
gives_names(const TgStatement *statement)
{
	return statement->kind != TG_STATEMENT_OUTPUT || statement->value != NULL;
}

static int
compare_names(const ListCell *a, const ListCell *b)
{
	return strcmp(((const Target *) lfirst(a))->name->text,
				  ((const Target *) lfirst(b))->name->text);
}

static bool
in_base(const TgDefiner *definer, const char *name)
{
	return definer->base != NULL && tg_graph_find(definer->base, name) != NULL;
}

static void
collect_targets(TgDefiner *definer, const List *statements)
{
	ListCell *cell;
	ListCell *name;

	foreach(cell, statements)
	{
		foreach(name, ((TgStatement *) lfirst(cell))->targets)
		{
			Target *target = palloc(sizeof(Target));

			*target = (Target){lfirst(name), lfirst(cell)};
			if (!gives_names(target->statement) || strcmp(target->name->text, IGNORED_RESULT) == 0)
				continue;
			definer->at = target->name->at;
			if (in_base(definer, target->name->text) &&
				!list_member_ptr(definer->base->inputs,
								 tg_graph_find(definer->base, target->name->text)))
				ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
						errmsg("duplicate name \"%s\"", tg_name_text(target->name->text)),
						errdetail("The base model has a value of this name."));
			definer->targets = lappend(definer->targets, target);
		}
	}

	list_sort(definer->targets, compare_names);
	for (int i = 1; i < list_length(definer->targets); i++)
	{
		const TgExpr *a = ((Target *) list_nth(definer->targets, i - 1))->name;
		const TgExpr *b = ((Target *) list_nth(definer->targets, i))->name;
		const char *line_start;

		if (strcmp(a->text, b->text) != 0)
			continue;
		definer->at = Max(a->at, b->at);
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
				errmsg("duplicate name \"%s\"", tg_name_text(a->text)),
				errdetail("Line %d has already given this name.",
						  tg_define_line(definer->source, Min(a->at, b->at), &line_start)));
	}
}

static TgStatement *
find_statement(const TgDefiner *definer, const char *name)
{
	TgExpr expression = {.text = name};
	Target target = {&expression};
	ListCell key = {.ptr_value = &target};
	const ListCell *found =
		definer->targets == NIL
			? NULL
			: bsearch(&key, list_head(definer->targets), list_length(definer->targets),
					  sizeof(ListCell), (int (*)(const void *, const void *)) compare_names);

	return found ? ((Target *) lfirst(found))->statement : NULL;
}

static TG_NORETURN void
report_cycle(const TgDefiner *definer, const TgStatement *start, const char *name)
{
	StringInfoData path;
	ListCell *cell;

	initStringInfo(&path);
	foreach(cell, definer->building)
		if (lfirst(cell) == start || path.len > 0)
			appendStringInfo(&path, "%s -> ", tg_name_text(first_name(lfirst(cell))));
	ereport(ERROR, errcode(ERRCODE_INVALID_RECURSION),
			errmsg("cycle: \"%s\" depends on itself", tg_name_text(name)),
			errdetail("The path is %s%s.", path.data, tg_name_text(name)));
}

TgValue *
tg_define_resolve(TgDefiner *definer, const TgExpr *name)
{
	TgGraph *graph = definer->builder->graph;
	TgStatement *statement;
	List *candidates = NIL;
	ListCell *cell;

	definer->at = name->at;
	if (tg_graph_find(graph, name->text) != NULL)
		return tg_graph_find(graph, name->text);
	statement = find_statement(definer, name->text);
	if (statement != NULL && statement->progress == TG_PROGRESS_BUILDING)
		report_cycle(definer, statement, name->text);

	if (statement == NULL && in_base(definer, name->text))
		attach_base(definer);

	/* The statement of h makes h.weight. */
	if (statement == NULL)
		statement = find_statement(definer, pnstrdup(name->text, strcspn(name->text, ".")));
	if (statement != NULL)
		build_statement(definer, statement);
	definer->at = name->at;
	if (tg_graph_find(graph, name->text) != NULL)
		return tg_graph_find(graph, name->text);

	foreach(cell, definer->targets)
		if (((Target *) lfirst(cell))->statement->progress == TG_PROGRESS_WAITING)
			candidates =
				lappend(candidates, unconstify(char *, ((Target *) lfirst(cell))->name->text));
	tg_graph_unknown_name(graph, name->text, candidates);
}

static void
build_weight(TgDefiner *definer, const TgStatement *statement)
{
	TgWeight weight = {first_name(statement), TG_SCALAR_TYPE(TG_UNTYPED), 1, 1, definer->seed};
	const TgType *type = &weight.type;
	TgValue *value;

	if (statement->declared != NULL)
	{
		weight.type = statement->declared->type;
		for (int axis = 0; axis < type->rank; axis++)
			if (type->dims[axis] == TG_UNKNOWN_DIM)
				ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
						errmsg("only an input can have unknown lengths"));
		tg_type_check(type);
	}

	/* A matrix is used as in x @ w, and anything larger as a convolution's filters. */
	if (type->rank > 2)
	{
		weight.fan_in = (double) tg_type_span(type, 1, type->rank);
		weight.fan_out = (double) type->dims[0] * (double) tg_type_span(type, 2, type->rank);
	}
	else if (type->rank > 0)
	{
		weight.fan_in = (double) type->dims[0];
		weight.fan_out = (double) type->dims[type->rank - 1];
	}
	value =
		tg_define_weight(definer, &weight, statement->value, type->rank >= 2 ? "glorot" : "zeros");
	value->trainable = statement->kind == TG_STATEMENT_PARAM;
	if (value->trainable && !tg_dtype_is_float(value->known.type.dtype))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("wrong type for a parameter: expected float32 or float64, found %s",
					   tg_dtype_name(value->known.type.dtype)),
				errhint("Make it a const."));
}

static void
check_declared(const TgValue *value, const TgDeclared *declared)
{
	const TgType *found = &value->known.type;
	bool fits = found->rank == declared->type.rank;

	for (int axis = 0; axis < found->rank && fits; axis++)
		fits = declared->type.dims[axis] == TG_UNKNOWN_DIM ||
			   declared->type.dims[axis] == found->dims[axis];
	if (tg_value_is_typed(value) && (!fits || found->dtype != declared->type.dtype))
		ereport(ERROR, errcode(fits ? ERRCODE_DATATYPE_MISMATCH : ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%s for \"%s\": expected %s, found %s",
					   fits ? "wrong type" : "shape mismatch", tg_name_text(value->name),
					   tg_type_text(&declared->type), tg_type_text(found)));
}

/* Copies the base in, once the statements that feed its inputs are built. */
static void
attach_base(TgDefiner *definer)
{
	const TgGraph *base = definer->base;
	TgValue **map = palloc0(sizeof(TgValue *) * list_length(base->values));
	ListCell *cell;

	foreach(cell, base->inputs)
	{
		const TgValue *input = lfirst(cell);
		const TgStatement *statement = find_statement(definer, input->name);

		if (statement == NULL)
			continue;
		map[input->id] =
			tg_define_resolve(definer, &(TgExpr){.text = input->name, .at = statement->at});
		if (input->declared->type.rank != TG_UNKNOWN_RANK)
			check_declared(map[input->id], input->declared);
	}
	definer->at = NULL;
	definer->base = NULL;
	tg_builder_copy_graph(definer->builder, base, map);
}

static bool
feeds_base(const TgDefiner *definer, const TgGraph *base)
{
	ListCell *cell;

	foreach(cell, base->inputs)
		if (find_statement(definer, ((TgValue *) lfirst(cell))->name) != NULL)
			return true;
	return false;
}

static void
build_assignment(TgDefiner *definer, const TgStatement *statement)
{
	TgBuilder *builder = definer->builder;
	int count = list_length(statement->targets);
	TgDtype dtype = statement->declared ? statement->declared->type.dtype : TG_UNTYPED;
	TgValue *value = count == 1 ? tg_define_value(definer, statement->value, dtype) : NULL;
	TgValue **results = count == 1 ? &value : tg_define_results(definer, statement->value, count);

	for (int i = 0; i < count; i++)
	{
		const TgExpr *target = list_nth(statement->targets, i);

		definer->at = target->at;
		if (strcmp(target->text, IGNORED_RESULT) == 0)
			continue;
		if (results[i]->name != NULL)
			results[i] = tg_emit(builder, "Identity", results[i]);
		tg_graph_set_name(builder->graph, results[i], target->text);
		if (statement->declared != NULL)
			check_declared(results[i], statement->declared);
	}
}

/* The steps towards y are y/1, y/2 and so on, so that an error in a run leads to its statement. */
static void
name_steps(TgGraph *graph, const TgStatement *statement, int first_value)
{
	int number = 0;
	ListCell *cell;

	for_each_from(cell, graph->values, first_value)
	{
		TgValue *value = lfirst(cell);

		while (value->name == NULL)
		{
			const char *name = psprintf("%s/%d", first_name(statement), ++number);

			CHECK_FOR_INTERRUPTS();
			if (tg_graph_find(graph, name) == NULL)
				tg_graph_set_name(graph, value, name);
		}
	}
}

static void
build_statement(TgDefiner *definer, TgStatement *statement)
{
	TgGraph *graph = definer->builder->graph;
	int first_value = list_length(graph->values);

	if (statement->progress != TG_PROGRESS_WAITING || !gives_names(statement))
		return;
	check_stack_depth();
	statement->progress = TG_PROGRESS_BUILDING;
	definer->building = lappend(definer->building, statement);
	definer->at = statement->at;
	switch (statement->kind)
	{
		case TG_STATEMENT_INPUT:
			tg_builder_input(definer->builder, first_name(statement), statement->declared);
			break;
		case TG_STATEMENT_CONST:
		case TG_STATEMENT_PARAM:
			build_weight(definer, statement);
			break;
		case TG_STATEMENT_ASSIGN:
		case TG_STATEMENT_OUTPUT:
			build_assignment(definer, statement);
			name_steps(graph, statement, first_value);
			break;
		case TG_STATEMENT_DESCRIPTION:
		case TG_STATEMENT_SEED:
		{
			bool is_seed = statement->kind == TG_STATEMENT_SEED;
			TgTensor value = tg_define_constant(definer, statement->value, TG_INT64);
			const TgString *string = value.data;

			if (!tg_type_equal(&value.type, &TG_SCALAR_TYPE(is_seed ? TG_INT64 : TG_STRING)))
				ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
						errmsg("expected %s, found %s", is_seed ? "an integer" : "a string",
							   tg_type_text(&value.type)));
			if (is_seed)
				definer->seed = (uint64) tg_tensor_get_int(&value, 0);
			else
				graph->description = pnstrdup(string->bytes, string->length);
			break;
		}
	}
	definer->building = list_delete_last(definer->building);
	statement->progress = TG_PROGRESS_BUILT;
}

/* The values that the statements make outputs; failing those, what the last assignment gives. */
static List *
declared_outputs(TgDefiner *definer, const List *statements, bool needs_one)
{
	const TgStatement *last = NULL;
	List *names = NIL;
	List *outputs = NIL;
	bool *listed = palloc0(list_length(definer->builder->graph->values));
	ListCell *cell;

	foreach(cell, statements)
	{
		const TgStatement *statement = lfirst(cell);

		if (statement->kind == TG_STATEMENT_OUTPUT)
			names = list_concat(names, statement->targets);
		if (statement->kind == TG_STATEMENT_ASSIGN)
			last = statement;
		if (!gives_names(statement) && statement->declared != NULL)
			check_declared(tg_define_resolve(definer, linitial(statement->targets)),
						   statement->declared);
	}
	foreach(cell, names == NIL && last != NULL && needs_one ? last->targets : names)
	{
		const TgExpr *name = lfirst(cell);
		TgValue *value;

		if (strcmp(name->text, IGNORED_RESULT) == 0)
			continue;
		value = tg_define_resolve(definer, name);
		if (listed[value->id])
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("duplicate output \"%s\"", tg_name_text(name->text)));
		listed[value->id] = true;
		outputs = lappend(outputs, value);
	}
	if (outputs == NIL && needs_one)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("the graph has no output"),
				errhint("Add a line such as \"output y = relu(x)\"."));
	return outputs;
}

/* New outputs follow the base's, but the first of them is what the model now predicts. */
static void
finish_graph(const TgDefiner *definer, const TgGraph *base, const List *outputs)
{
	TgGraph *graph = definer->builder->graph;
	TgMeta *meta = tg_meta_read(graph);
	List *inherited = list_copy(graph->outputs);
	ListCell *cell;

	foreach(cell, outputs)
	{
		CHECK_FOR_INTERRUPTS();
		if (!list_member_ptr(inherited, lfirst(cell)))
			graph->outputs = lappend(graph->outputs, lfirst(cell));
	}
	if (outputs != NIL)
		*meta = (TgMeta){.features = meta->features,
						 .main_output = ((TgValue *) linitial(outputs))->name};
	if (base != NULL &&
		(list_length(graph->inputs) != list_length(base->inputs) || feeds_base(definer, base)))
		meta->features = NIL;
	meta->source = "define";
	tg_meta_write(graph, meta);
}

void
tg_define_build(TgDefiner *definer, TgGraph *base)
{
	List *statements = tg_define_parse(definer->source, &definer->at);
	ListCell *cell;

	definer->at = NULL;
	definer->base = base;
	definer->builder = tg_builder_create();
	definer->builder->stand_in = tg_define_stand_in(base);
	collect_targets(definer, statements);
	if (base != NULL && !feeds_base(definer, base))
		attach_base(definer);

	/* Inputs keep their order, and the seed holds wherever it stands. */
	foreach(cell, statements)
	{
		TgStatement *statement = lfirst(cell);

		if (statement->kind == TG_STATEMENT_INPUT || statement->kind == TG_STATEMENT_SEED)
			build_statement(definer, statement);
	}
	foreach(cell, statements)
		build_statement(definer, lfirst(cell));
	if (definer->base != NULL)
		attach_base(definer);
	definer->at = NULL;
	finish_graph(definer, base, declared_outputs(definer, statements, base == NULL));
}
