/*
 * fit.c
 *	  Collecting the rows of tgraph.fit, and training on them at the end.
 */
#include "postgres.h"

#include <math.h>

#include "libpq/pqformat.h"
#include "utils/builtins.h"
#include "utils/datum.h"

#include "train/network/fit.h"
#include "train/network/loss.h"
#include "train/network/settings.h"

static const char *const fit_options[] = {TG_SCHEDULE_OPTIONS, "freeze", "loss",	   "patience",
										  "positive",		   "seed",	 "validation", NULL};

static const TgSchedule fit_defaults = {.epochs = 10, .batch_size = 32, .learning_rate = 0.001};

static double
validation_fraction(const Jsonb *options)
{
	return tg_option_double(options, "validation", 0, 0, 0.99);
}

/* The inputs that the prediction needs. With a loss of the graph's own, the last is the target. */
static void
choose_inputs(TgFit *fit)
{
	TgNetwork *network = &fit->network;
	const bool *needed = tg_graph_needed(network->graph, list_make1(network->prediction), NIL);
	bool by_name = tg_meta_read(network->graph)->features != NIL;
	ListCell *cell;

	network->batched = true;
	foreach(cell, network->graph->inputs)
	{
		TgValue *input = lfirst(cell);
		const TgType *type = &input->declared->type;

		if (!needed[input->id] && !by_name)
			continue;
		if (type->dtype == TG_STRING)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("cannot fit a model whose input \"%s\" takes text",
						   tg_name_text(input->name)));
		network->inputs = lappend(network->inputs, input);
		network->batched &=
			type->rank == TG_UNKNOWN_RANK || (type->rank > 0 && type->dims[0] == TG_UNKNOWN_DIM);
	}
	fit->nfeatures = list_length(network->inputs);
	if (network->loss == TG_LOSS_OF_GRAPH && fit->nfeatures > 1)
		fit->nfeatures--;
	foreach(cell, network->graph->nodes)
		fit->takes_missing |= strcmp(((TgNode *) lfirst(cell))->op_type, "Imputer") == 0 ||
							  strcmp(((TgNode *) lfirst(cell))->op_type, "IsNaN") == 0;
}

TgFit *
tg_fit_create(FunctionCallInfo fcinfo, Datum model, const Jsonb *options, Oid y_type)
{
	TgFit *fit = palloc0(sizeof(TgFit));

	tg_options_check(options, fit_options);
	validation_fraction(options);
	if (!tg_reader_init(&fit->y, y_type))
		ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
				errmsg("the target cannot be of type %s", format_type_be(y_type)),
				errhint("Give a number, a label, an array or a tensor."));
	fit->model = PG_DETOAST_DATUM_COPY(model);
	fit->options = options ? (Jsonb *) PG_DETOAST_DATUM_COPY(PointerGetDatum(options)) : NULL;
	fit->labels = tg_spellings_create(fcinfo);
	fit->network.graph = tg_builder_from(tg_model_open(PointerGetDatum(fit->model)), 0)->graph;
	fit->network.schedule = tg_schedule_read(options, fit_defaults);
	tg_network_choose_loss(&fit->network, fit->options,
						   tg_reader_is_text(&fit->y) || fit->y.element == TG_ELEMENT_BOOL);
	tg_network_choose_parameters(&fit->network, options);
	choose_inputs(fit);
	return fit;
}

/* x is read as predict would read it for a model that had only the inputs that x feeds. */
void
tg_fit_bind(TgFit *fit, Oid x_type)
{
	TgLoadedModel *model = palloc0(sizeof(TgLoadedModel));

	model->context = CurrentMemoryContext;
	model->meta = tg_meta_read(fit->network.graph);
	model->graph = palloc(sizeof(TgGraph));
	*model->graph = *fit->network.graph;
	model->graph->inputs = list_truncate(list_copy(fit->network.inputs), fit->nfeatures);
	fit->binding = tg_binding_create(model, &(TgColumns){1, &x_type, NULL});
}

/* The type of one row of an input that takes the target: a batch of one, as wide as declared. */
static TgType
target_input_type(const TgValue *input)
{
	TgType type = input->declared->type;

	if (type.rank > 0 && type.dims[0] == TG_UNKNOWN_DIM)
		type.dims[0] = 1;
	for (int axis = 0; axis < Max(type.rank, 1); axis++)
		if (type.rank == TG_UNKNOWN_RANK || type.dims[axis] == TG_UNKNOWN_DIM)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("the target's input \"%s\" must have a known shape, found %s",
						   tg_name_text(input->name), tg_shape_text(&input->declared->type)));
	return type;
}

static TgType
prediction_type(const TgNetwork *network)
{
	TgBuilder *builder = tg_builder_create();
	TgValue **map = palloc0(sizeof(TgValue *) * list_length(network->graph->values));
	const TgType *type;
	ListCell *cell;

	foreach(cell, network->inputs)
		map[((TgValue *) lfirst(cell))->id] = tg_builder_input(
			builder, NULL, &(TgDeclared){network->types[foreach_current_index(cell)]});
	tg_builder_replay(builder, network->graph, list_make1(network->prediction), map, true);
	type = &map[network->prediction->id]->known.type;
	if (!tg_dtype_is_float(type->dtype))
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot take a loss of \"%s\": expected floats of a known shape, found %s",
					   tg_name_text(network->prediction->name), tg_dtype_name(type->dtype)));
	return *type;
}

/* Lays rows out, given the types that the first has for the inputs that x feeds. */
static void
arrange(FunctionCallInfo fcinfo, TgFit *fit, const TgType *types)
{
	TgNetwork *network = &fit->network;
	int ninputs = list_length(network->inputs);
	size_t width;
	TgType prediction;

	network->types =
		memcpy(palloc(sizeof(TgType) * ninputs), types, sizeof(TgType) * fit->nfeatures);
	if (fit->nfeatures < ninputs)
		network->types[ninputs - 1] = target_input_type(llast(network->inputs));
	prediction = prediction_type(network);
	fit->offsets = palloc0(sizeof(size_t) * (ninputs + 1));
	for (int i = 0; i < ninputs; i++)
		fit->offsets[i + 1] = fit->offsets[i] + DOUBLEALIGN(tg_type_bytes(&network->types[i]));

	width = fit->offsets[ninputs];
	if (network->loss != TG_LOSS_OF_GRAPH)
		width += DOUBLEALIGN(tg_fit_target_arrange(fit, prediction));
	else if (fit->nfeatures < ninputs)
		tg_fit_target_arrange(fit, network->types[ninputs - 1]);
	network->rows = tg_rows_create_for_aggregate(Max(width, sizeof(double)), fcinfo);
}

static void
check_types(const TgFit *fit, const TgType *types)
{
	for (int i = 0; i < fit->nfeatures; i++)
		if (!tg_type_equal(&types[i], &fit->network.types[i]))
			ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
					errmsg("shape mismatch for \"%s\": expected %s as in other rows, found %s",
						   tg_name_text(((TgValue *) list_nth(fit->network.inputs, i))->name),
						   tg_shape_text(&fit->network.types[i]), tg_shape_text(&types[i])),
					errhint("Pad the rows to one shape."));
}

static void
check_finite(const TgValue *input, const TgType *type, const void *elements)
{
	int64 count = tg_type_count(type);
	bool infinite = false;

	for (int64 i = 0; type->dtype == TG_FLOAT32 && i < count; i++)
		infinite |= fabsf(((const float *) elements)[i]) == HUGE_VALF;
	for (int64 i = 0; type->dtype == TG_FLOAT64 && i < count; i++)
		infinite |= fabs(((const double *) elements)[i]) == HUGE_VAL;
	if (infinite)
		ereport(ERROR, errcode(ERRCODE_NUMERIC_VALUE_OUT_OF_RANGE),
				errmsg("input \"%s\" has an infinite value", tg_name_text(input->name)));
}

void
tg_fit_add(FunctionCallInfo fcinfo, TgFit *fit, NullableDatum x, NullableDatum y)
{
	TgNetwork *network = &fit->network;
	bool takes_target =
		network->loss != TG_LOSS_OF_GRAPH || fit->nfeatures < list_length(network->inputs);
	const TgType *types =
		takes_target && y.isnull ? NULL : tg_binding_begin(fit->binding, &x.value, &x.isnull);
	TgRowState state;
	char **inputs;
	char *row;

	if (types == NULL)
		return;
	if (network->rows == NULL)
	{
		MemoryContext previous = MemoryContextSwitchTo(network->graph->context);

		arrange(fcinfo, fit, types);
		MemoryContextSwitchTo(previous);
	}
	check_types(fit, types);

	row = palloc0(tg_rows_width(network->rows));
	inputs = palloc(sizeof(char *) * fit->nfeatures);
	for (int i = 0; i < fit->nfeatures; i++)
		inputs[i] = row + fit->offsets[i];
	state = tg_binding_write(fit->binding, inputs);
	if (state == TG_ROW_VOID || (state == TG_ROW_MISSING && !fit->takes_missing))
		return;
	for (int i = 0; i < fit->nfeatures; i++)
		check_finite(list_nth(network->inputs, i), &types[i], inputs[i]);
	if (!takes_target || tg_fit_target_read(fit, y.value, row + fit->offsets[fit->nfeatures]))
		memcpy(tg_rows_add(network->rows, 1), row, tg_rows_width(network->rows));
}

static void
send_varlena(StringInfo message, const void *value)
{
	pq_sendint32(message, value ? VARSIZE(value) : 0);
	if (value != NULL)
		pq_sendbytes(message, value, (int) VARSIZE(value));
}

/* A copy, so that it is aligned. */
static void *
receive_varlena(StringInfo message)
{
	int size = (int) pq_getmsgint(message, 4);
	const char *bytes = pq_getmsgbytes(message, size);
	void *value = size >= VARHDRSZ ? memcpy(palloc(size), bytes, size) : NULL;

	if (value != NULL)
		SET_VARSIZE(value, size);
	return value;
}

void
tg_fit_send(TgFit *fit, StringInfo message)
{
	pq_sendbyte(message, fit != NULL && fit->network.rows != NULL);
	if (fit == NULL || fit->network.rows == NULL)
		return;
	send_varlena(message, fit->model);
	send_varlena(message, fit->options);
	pq_sendint32(message, fit->y.type);
	pq_sendbytes(message, (const char *) fit->network.types, (int) sizeof(TgType) * fit->nfeatures);
	tg_rows_send(fit->labels.log, message);
	tg_rows_send(fit->network.rows, message);
}

TgFit *
tg_fit_receive(FunctionCallInfo fcinfo, TgFit *fit, StringInfo message)
{
	struct varlena *model;
	Jsonb *options;
	Oid y_type;
	TgType *types;

	if (!pq_getmsgbyte(message))
		return fit;
	model = receive_varlena(message);
	options = receive_varlena(message);
	y_type = pq_getmsgint(message, 4);
	if (model == NULL || (fit != NULL && !datumIsEqual(PointerGetDatum(model),
													   PointerGetDatum(fit->model), false, -1)))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("the model must be the same for all rows of a group"));
	if (fit == NULL)
		fit = tg_fit_create(fcinfo, PointerGetDatum(model), options, y_type);
	pfree(model);

	types = palloc(sizeof(TgType) * fit->nfeatures);
	pq_copymsgbytes(message, (char *) types, (int) sizeof(TgType) * fit->nfeatures);
	for (int i = 0; i < fit->nfeatures; i++)
		tg_type_check(&types[i]);
	if (fit->network.rows == NULL)
		arrange(fcinfo, fit, types);
	check_types(fit, types);
	tg_rows_receive(fit->labels.log, message);
	tg_rows_receive(fit->network.rows, message);
	pq_getmsgend(message);
	return fit;
}

static void
unpack_field(const TgBatch *batch, size_t width, size_t offset, void *to, size_t bytes)
{
	for (int row = 0; row < batch->count; row++)
		memcpy((char *) to + row * bytes, batch->rows + row * width + offset, bytes);
}

static void
unpack(const TgBatch *batch, const void *argument)
{
	const TgFit *fit = argument;
	const TgNetwork *network = &fit->network;
	int ninputs = list_length(network->inputs);
	size_t width = tg_rows_width(network->rows);
	TgTensor target = batch->target;
	int64 count = tg_type_count(&fit->target);

	for (int i = 0; i < ninputs; i++)
		unpack_field(batch, width, fit->offsets[i], batch->inputs[i],
					 tg_type_bytes(&network->types[i]));
	if (network->loss == TG_LOSS_OF_GRAPH)
		return;

	if (tg_type_count(&target.type) != count * batch->count ||
		target.type.dtype != fit->target.dtype)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("shape mismatch for \"%s\": expected %lld values for each of %d rows, found %s",
				   tg_name_text(network->prediction->name), (long long) count, batch->count,
				   tg_shape_text(&target.type)));
	if (!fit->labelled)
	{
		unpack_field(batch, width, fit->offsets[ninputs], target.data, tg_type_bytes(&fit->target));
		return;
	}
	memset(target.data, 0, tg_type_bytes(&target.type));
	for (int row = 0; row < batch->count; row++)
	{
		int64 class = tg_fit_target_class(fit, batch->rows + row * width + fit->offsets[ninputs]);

		if (count == 1)
			tg_tensor_set_double(&target, row, (double) class);
		else
			tg_tensor_set_double(&target, row * count + class, 1);
	}
}

static uint64
stratum(const void *row, void *argument)
{
	const TgFit *fit = argument;

	return tg_fit_target_class(fit, (const char *) row + fit->offsets[fit->nfeatures]);
}

Datum
tg_fit_finish(TgFit *fit)
{
	TgNetwork *network = &fit->network;
	double fraction = validation_fraction(fit->options);
	MemoryContext caller = MemoryContextSwitchTo(network->graph->context);

	tg_rows_order(network->rows, network->schedule.seed);
	if (fit->labelled)
		tg_fit_target_learn(fit);
	if (fraction > 0)
		network->validation =
			tg_rows_split(network->rows, fraction, fit->labelled ? stratum : NULL, fit);
	network->unpack = unpack;
	network->argument = fit;
	tg_network_train(network);

	tg_rows_free(network->rows);
	if (network->validation != NULL)
		tg_rows_free(network->validation);
	MemoryContextSwitchTo(caller);
	return tg_model_seal(network->graph);
}
