/*
 * graphs.c
 *	  Making a graph of random ops from a few bytes.
 *
 * Each four bytes choose an op of the registry and seed its inputs and attributes. Most such nodes
 * are refused, so whatever the error speaks of is drawn again until the builder accepts the node.
 * That reaches the inside of every op without a description of any.
 */
#include "postgres.h"

#include "fmgr.h"

#include "fuzz.h"
#include "model/model.h"
#include "ops/builder.h"
#include "ops/registry.h"

#define MAX_NODES 6
#define MAX_OPERANDS 12
#define MAX_ATTRS 32
#define MAX_TRIES 60

/* An earlier value, or else a new constant or input. One with no type is left out. */
typedef struct Operand
{
	TgValue *earlier;
	TgTensor tensor;
	bool fed;
} Operand;

typedef struct Draft
{
	TgBuilder *builder;
	List *results; /* of earlier nodes */
	pg_prng_state random;
	const char *error; /* of the last try */

	/* What most of the node's operands have in common. */
	TgType usual;
	int odds; /* against an extreme number */

	const TgOp *op;
	int ninputs;
	int noutputs;
	Operand inputs[MAX_OPERANDS];
	int nattrs;
	char *names[MAX_ATTRS];
	TgAttr *attrs[MAX_ATTRS]; /* NULL where absent */
	TgValue **outputs;
} Draft;

#define BELOW(limit) fuzz_below(&draft->random, limit)
#define ONE_IN(count) fuzz_one_in(&draft->random, count)

static TgDtype
draw_dtype(Draft *draft)
{
	int code = ONE_IN(2) ? TG_FLOAT32 : ONE_IN(3) ? TG_INT64 : BELOW(TG_DTYPE_LIMIT);

	return tg_dtype_is_valid(code) ? (TgDtype) code : TG_FLOAT64;
}

static int64
draw_length(Draft *draft)
{
	return ONE_IN(14) ? 0 : ONE_IN(10) ? 1 + BELOW(70) : 1 + BELOW(4);
}

/* Lengths that fit are most likely the first input's, or a count of its axes. */
static int64
draw_related_length(Draft *draft)
{
	int rank = draft->usual.rank;
	int counts[] = {rank, rank, 2 * rank, Max(rank - 2, 1), 2 * Max(rank - 2, 1), 1};

	if (rank > 0 && ONE_IN(2))
		return draft->usual.dims[BELOW(rank)];
	return ONE_IN(4) ? draw_length(draft) : counts[BELOW(lengthof(counts))];
}

/* A place in the last error after these words, or NULL. */
static const char *
error_after(const Draft *draft, const char *words)
{
	const char *at = strstr(draft->error, words);

	return at ? at + strlen(words) : NULL;
}

/* Changes the type into what the last error expected, if it says. */
static bool
follow_error(Draft *draft, TgType *type)
{
	const char *at;

	if ((at = error_after(draft, "expected rank ")) != NULL)
	{
		for (int rank = Min(atoi(at) + BELOW(2), TG_MAX_RANK); type->rank != rank;)
			if (type->rank > rank)
				type->rank--;
			else
				type->dims[type->rank++] = draw_related_length(draft);
		return true;
	}
	if ((at = error_after(draft, "expected one ")) != NULL &&
		tg_dtype_from_name(at, strcspn(at, " ,")) != TG_UNTYPED)
	{
		*type = TG_SCALAR_TYPE(tg_dtype_from_name(at, strcspn(at, " ,")));
		return true;
	}
	if ((at = error_after(draft, "expected [")) != NULL)
	{
		for (type->rank = 0; type->rank < TG_MAX_RANK && isdigit(*at); at += *at == ',')
			type->dims[type->rank++] = strtol(at, unconstify(char **, &at), 10);
		return true;
	}
	if ((at = error_after(draft, "expected ")) == NULL ||
		tg_dtype_from_name(at, strcspn(at, " ,")) == TG_UNTYPED)
		return false;
	type->dtype = ONE_IN(3) ? draw_dtype(draft) : tg_dtype_from_name(at, strcspn(at, " ,"));
	return true;
}

static TgType
draw_type(Draft *draft, bool first)
{
	TgType type = draft->usual;

	if (first || ONE_IN(4))
		return type;
	if (ONE_IN(3))
		type.dtype = ONE_IN(3) ? draw_dtype(draft) : TG_INT64;
	type.rank = ONE_IN(3) ? type.rank : BELOW(3);
	for (int axis = 0; axis < type.rank; axis++)
		if (type.rank != draft->usual.rank || ONE_IN(2))
			type.dims[axis] = draw_related_length(draft);
	return type;
}

static TgTensor *
draw_tensor(Draft *draft, TgType type)
{
	double count = 1;

	for (int axis = 0; axis < type.rank; axis++)
		if ((count *= (double) Max(type.dims[axis], 1)) > 5000)
			type.dims[axis] = 1;
	return fuzz_tensor(&draft->random, type, draft->odds);
}

static void
draw_operand(Draft *draft, int index)
{
	Operand *operand = &draft->inputs[index];
	TgType type = operand->tensor.type;

	if (type.dtype == TG_UNTYPED || !follow_error(draft, &type))
		type = draw_type(draft, index == 0 && (draft->error[0] == '\0' || ONE_IN(2)));
	*operand = (Operand){0};
	if (index >= draft->op->min_inputs && ONE_IN(4))
		return;
	operand->tensor = *draw_tensor(draft, type);
	operand->fed = index == 0 ? !ONE_IN(8) : ONE_IN(type.dtype == TG_INT64 ? 6 : 3);

	/* No elements need no memory, however long the other axes are. */
	if (type.rank > 1 && ONE_IN(8 * draft->odds))
	{
		operand->tensor.type.dims[BELOW(type.rank)] = INT64CONST(1) << (28 + BELOW(9));
		operand->tensor.type.dims[BELOW(type.rank)] = 0;
	}
	if (draft->results != NIL && draft->error[0] == '\0' && (index == 0 || ONE_IN(3)))
		operand->earlier = list_nth(draft->results, BELOW(list_length(draft->results)));
	if (index == 0)
		draft->usual = operand->earlier && tg_value_is_typed(operand->earlier)
						   ? operand->earlier->known.type
						   : operand->tensor.type;
}

/* A body for If, Loop or Scan, which passes its inputs on, changed or not. */
static TgGraph *
draw_subgraph(Draft *draft)
{
	static const char *const ops[] = {"Add", "Concat", "Less", "Max"};
	TgBuilder *body = tg_builder_create();
	bool is_loop = strcmp(draft->op->name, "Loop") == 0;
	int ninputs = draft->op->max_inputs == 1 ? 0 : Max(draft->ninputs, 2 * is_loop);

	for (int i = 0; i < ninputs; i++)
		tg_builder_input(body, NULL, NULL);
	for (int i = is_loop; i < draft->noutputs + 2 * is_loop; i++)
	{
		TgValue *value = i < ninputs && !ONE_IN(8)
							 ? list_nth(body->graph->inputs, i)
							 : tg_builder_constant(body, draw_tensor(draft, draw_type(draft, 0)));
		int op = BELOW(4 * lengthof(ops));

		if (op < lengthof(ops) && !tg_value_is_typed(value))
			value = tg_emit_with(body, ops[op], op == 1 ? list_make1(tg_attr_int("axis", 0)) : NIL,
								 value, value);
		tg_builder_output(body, tg_emit(body, "Identity", value), NULL);
	}
	return body->graph;
}

/* Errors list the words that an attribute may be. */
static const char *
draw_word(Draft *draft)
{
	static const char *const words[] = {"",		"ij,jk->ik", "ii",	 "...i,...i", "ij->",
										"a*b?", " ",		 "Tanh", "Relu",	  "en_US"};
	const char *from = error_after(draft, "one of");
	const char *at;

	if (from == NULL || ONE_IN(4))
		return words[BELOW(lengthof(words))];
	at = from + BELOW(strlen(from) + 1);
	at += strcspn(at, " ");
	at += strspn(at, " \"");
	return pnstrdup(at, strcspn(at, " \",;"));
}

static void
draw_attr(Draft *draft, int index)
{
	const char *name = draft->names[index];
	bool plural = name[strlen(name) - 1] == 's' || strstr(name, "shape") != NULL;
	TgAttr *attr = draft->attrs[index] =
		tg_attr_int(name, fuzz_integer(&draft->random, draft->odds));
	TgType list = TG_TYPE(TG_INT64, draw_related_length(draft));

	if (strcmp(name, "body") == 0 || strstr(name, "_branch") != NULL)
		draft->attrs[index] = tg_attr_graph(name, draw_subgraph(draft));
	else if (strcmp(name, "to") == 0)
		draft->attrs[index] = tg_attr_int(name, draw_dtype(draft));
	else if (ONE_IN(6))
		draft->attrs[index] = tg_attr_float(name, (float) fuzz_real(&draft->random, draft->odds));
	else if (ONE_IN(error_after(draft, "string") || error_after(draft, "one of") ? 2 : 10))
		draft->attrs[index] = tg_attr_string(name, draw_word(draft));
	else if (ONE_IN(error_after(draft, "tensor") ? 2 : 20))
		draft->attrs[index] = tg_attr_tensor(name, draw_tensor(draft, draw_type(draft, false)));
	else if (plural ? !ONE_IN(4) : ONE_IN(6))
	{
		list.dtype = ONE_IN(5) ? TG_FLOAT32 : ONE_IN(8) ? TG_STRING : TG_INT64;
		attr->kind = list.dtype == TG_INT64	   ? TG_ATTR_INTS
					 : list.dtype == TG_STRING ? TG_ATTR_STRINGS
											   : TG_ATTR_FLOATS;
		attr->value = *draw_tensor(draft, list);
	}
}

static void
draw_node(Draft *draft)
{
	const TgOp *op = draft->op;
	int min_outputs = Max(op->min_outputs, 1);

	draft->error = "";
	draft->usual.dtype = draw_dtype(draft);
	draft->usual.rank = ONE_IN(10) ? BELOW(TG_MAX_RANK + 1) : 1 + BELOW(4);
	for (int axis = 0; axis < draft->usual.rank; axis++)
		draft->usual.dims[axis] = draw_length(draft);
	draft->ninputs =
		op->min_inputs +
		BELOW((op->max_inputs == TG_VARIADIC ? 3 : op->max_inputs - op->min_inputs) + 1);
	draft->ninputs = Min(draft->ninputs, MAX_OPERANDS);
	draft->noutputs = min_outputs + BELOW(Min(Max(op->max_outputs - min_outputs, 0), 3) + 1);
	memset(draft->inputs, 0, sizeof(draft->inputs));
	for (int i = 0; i < draft->ninputs; i++)
		draw_operand(draft, i);
	for (int i = 0; i < draft->nattrs; i++)
		if (ONE_IN(3))
			draw_attr(draft, i);
		else
			draft->attrs[i] = NULL;
}

static void
redraw(Draft *draft)
{
	const char *input = error_after(draft, "input ");
	int first = BELOW(draft->nattrs + 1);

	if (input != NULL && atoi(input) >= 1 && atoi(input) <= draft->ninputs && !ONE_IN(10))
	{
		draw_operand(draft, atoi(input) - 1);
		return;
	}
	for (int n = 0; n < draft->nattrs; n++)
	{
		int i = (first + n) % draft->nattrs;

		if (error_after(draft, draft->names[i]) == NULL || ONE_IN(10))
			continue;
		if (draft->attrs[i] != NULL && ONE_IN(6))
			draft->attrs[i] = NULL;
		else
			draw_attr(draft, i);
		return;
	}
	if (ONE_IN(error_after(draft, "expected one ") ? 20 : 5) || draft->ninputs == 0)
		draw_node(draft);
	else if (first == draft->nattrs || ONE_IN(2))
		draw_operand(draft, BELOW(draft->ninputs));
	else if (draft->attrs[first] != NULL)
		draft->attrs[first] = NULL;
	else
		draw_attr(draft, first);
}

static void
add_node(void *argument)
{
	Draft *draft = argument;
	TgValue *inputs[MAX_OPERANDS];
	List *attrs = NIL;

	for (int i = 0; i < draft->ninputs; i++)
	{
		const Operand *operand = &draft->inputs[i];
		TgDeclared declared = {operand->tensor.type};

		if (operand->earlier != NULL || declared.type.dtype == TG_UNTYPED)
			inputs[i] = operand->earlier;
		else if (operand->fed || (tg_type_count(&declared.type) > 5000))
			inputs[i] = tg_builder_input(draft->builder, NULL, &declared);
		else
			inputs[i] = tg_builder_constant(draft->builder, &operand->tensor);
	}
	for (int i = 0; i < draft->nattrs; i++)
		if (draft->attrs[i] != NULL)
			attrs = lappend(attrs, draft->attrs[i]);
	draft->outputs = tg_builder_node(draft->builder, draft->op->name, attrs, draft->ninputs, inputs,
									 draft->noutputs);
}

static bool
settle_node(Draft *draft)
{
	TgGraph *graph = draft->builder->graph;
	int nvalues = list_length(graph->values);
	int nnodes = list_length(graph->nodes);
	int ninputs = list_length(graph->inputs);

	draw_node(draft);
	for (int tries = 0; tries < MAX_TRIES; tries++)
	{
		if ((draft->error = fuzz_attempt(add_node, draft)) == NULL)
			return true;
		graph->values = list_truncate(graph->values, nvalues);
		graph->nodes = list_truncate(graph->nodes, nnodes);
		graph->inputs = list_truncate(graph->inputs, ninputs);
		redraw(draft);
	}
	return false;
}

PG_FUNCTION_INFO_V1(fuzz_random_graph);
Datum
fuzz_random_graph(PG_FUNCTION_ARGS)
{
	const bytea *input = PG_GETARG_BYTEA_PP(0);
	const uint8 *bytes = (const uint8 *) VARDATA_ANY(input);
	List *ops = tg_registry_list();
	TgBuilder *builder = tg_builder_create();
	List *results = NIL;

	for (int n = 0; n < Min(VARSIZE_ANY_EXHDR(input) / 4, MAX_NODES); n++, bytes += 4)
	{
		Draft draft = {builder, results, .odds = bytes[1] & 1 ? 5 : 200};
		char *names;

		draft.op = list_nth(ops, (bytes[0] | (bytes[1] & 2) << 7) % ops->length);
		if (draft.op->flags & TG_OP_INTERNAL)
			continue;
		pg_prng_seed(&draft.random, bytes[1] << 16 | bytes[2] << 8 | bytes[3]);
		names = pstrdup(draft.op->attributes ? draft.op->attributes : "");
		for (char *name; draft.nattrs < MAX_ATTRS && (name = strtok_r(NULL, " ", &names));)
			draft.names[draft.nattrs++] = name;
		if (!settle_node(&draft))
			continue;

		/* A value that is not an output may be fused away or overwritten. */
		if (bytes[1] & 4)
			builder->graph->outputs = NIL;
		for (int i = 0; i < draft.noutputs; i++)
			results = lappend(results, tg_builder_output(builder, draft.outputs[i], NULL));
	}
	return tg_model_seal(builder->graph);
}
