/*
 * explain.c
 *	  What each feature adds to a row's margin.
 *
 * The model's own session computes the columns that the core sees, so they are exactly those of a
 * prediction.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/json.h"

#include "frontend/import.h"
#include "tensor/text.h"
#include "train/explain/explain.h"
#include "train/explain/shap.h"

struct TgExplainer
{
	const TgAnatomy *anatomy;
	MemoryContextCallback on_reset;
	TgBinding *binding;
	int ninputs;
	TgRunner *runner;
	TgShap *shap; /* NULL for a linear model */

	/* The targets that are shown. Each shown margin is sign * margin + shift. */
	int first_target;
	int ntargets;
	double sign;
	double shift;
};

/* Of two classes, the one whose probability predict gives is explained. */
static void
choose_targets(TgExplainer *explainer, const TgLoadedModel *model)
{
	const TgMeta *meta = model->meta;
	bool first;

	explainer->ntargets = explainer->anatomy->ntargets;
	explainer->sign = 1;
	if (meta->task != TG_TASK_CLASSIFICATION || list_length(meta->classes) != 2)
		return;
	first = meta->positive != NULL && strcmp(meta->positive, linitial(meta->classes)) == 0;
	if (explainer->ntargets == 1 && first != explainer->anatomy->for_first_class)
	{
		explainer->sign = -1;
		explainer->shift = explainer->anatomy->is_probability ? 1 : 0;
	}
	else if (explainer->ntargets == 2 &&
			 tg_import_op_in(explainer->anatomy->core, "LinearClassifier"))
	{
		explainer->first_target = !first;
		explainer->ntargets = 1;
	}
}

static TgRunner *
create_runner(TgLoadedModel *model, const TgValue *columns)
{
	const TgSignature *signature = tg_signature_of(model);
	TgType *types = palloc(sizeof(TgType) * signature->ninputs);
	TgRequest request = {TG_PURPOSE_ROWS, model->graph->inputs, types,
						 list_make1(tg_import_find_value(model->graph, "outputs", columns->name))};

	for (int i = 0; i < signature->ninputs; i++)
		types[i] = signature->inputs[i].type;
	return tg_runner_create(tg_session_plan(model->session, &request), 1);
}

static void
unpin(void *model)
{
	tg_cache_unpin(model);
}

TgExplainer *
tg_explainer_create(TgLoadedModel *model, const TgColumns *columns)
{
	TgExplainer *explainer = palloc0(sizeof(TgExplainer));
	const TgAnatomy *anatomy = tg_anatomy_of(model);

	explainer->on_reset = (MemoryContextCallback){.func = unpin, .arg = model};
	MemoryContextRegisterResetCallback(CurrentMemoryContext, &explainer->on_reset);
	tg_cache_pin(model);
	if (!anatomy->has_margins)
		tg_anatomy_refuse(
			"Its features also act outside its trees or weights, as in linear trees.");
	explainer->anatomy = anatomy;
	if (anatomy->weights == NULL)
		explainer->shap = tg_shap_create(anatomy);
	choose_targets(explainer, model);
	explainer->binding = tg_binding_create(model, columns);
	explainer->ninputs = list_length(model->graph->inputs);
	explainer->runner = create_runner(model, anatomy->core->inputs[0]);
	return explainer;
}

/* The core's input for a row, or NULL. Trees have their own rules for what is missing. */
static const double *
compute_columns(TgExplainer *explainer, const Datum *values, const bool *nulls)
{
	TgTensor *inputs = palloc(sizeof(TgTensor) * explainer->ninputs);
	TgRowState state = tg_binding_read(explainer->binding, values, nulls, inputs);
	bool missing = state == TG_ROW_MISSING && explainer->shap == NULL;
	double *columns = palloc(sizeof(double) * explainer->anatomy->ncolumns);
	TgTensor output;

	if (state == TG_ROW_VOID)
		return NULL;
	for (int i = 0; i < explainer->ninputs; i++)
		tg_runner_borrow(explainer->runner, i, inputs[i].data);
	tg_runner_run(explainer->runner, 1, &missing);
	if (missing)
		return NULL;
	output = tg_runner_output(explainer->runner, 0, 0);
	for (int i = 0; i < explainer->anatomy->ncolumns; i++)
		columns[i] = tg_tensor_get_double(&output, i);
	return columns;
}

static void
add_linear_terms(const TgAnatomy *anatomy, const double *columns, double *bases, double *terms)
{
	const double *weight = anatomy->weights;

	for (int target = 0; target < anatomy->ntargets; target++)
	{
		CHECK_FOR_INTERRUPTS();
		for (int i = 0; i < anatomy->ncolumns; i++)
		{
			int feature = anatomy->origins[i];

			*(feature == TG_ORIGIN_NONE ? &bases[target] : &terms[feature]) +=
				*weight++ * columns[i];
		}
		terms += list_length(anatomy->features);
	}
}

/* Writes a number, or an array of one for each target. Those of the sums lie stride apart. */
static void
print_part(StringInfo json, const TgExplainer *explainer, const double *sums, size_t stride,
		   bool is_base)
{
	const TgAnatomy *anatomy = explainer->anatomy;
	TgTensor *part =
		tg_tensor_create(explainer->ntargets > 1 ? TG_TYPE(TG_FLOAT64, explainer->ntargets)
												 : TG_SCALAR_TYPE(TG_FLOAT64));

	for (int i = 0; i < explainer->ntargets; i++)
	{
		int target = explainer->first_target + i;
		double margin = anatomy->scales[target] * sums[target * stride] +
						(is_base ? anatomy->offsets[target] : 0);

		((double *) part->data)[i] = explainer->sign * margin + (is_base ? explainer->shift : 0);
	}
	tg_tensor_print_json(json, part);
}

Jsonb *
tg_explain_row(TgExplainer *explainer, const Datum *values, const bool *nulls)
{
	const TgAnatomy *anatomy = explainer->anatomy;
	int nfeatures = list_length(anatomy->features);
	const double *columns = compute_columns(explainer, values, nulls);
	double *bases = palloc0(sizeof(double) * anatomy->ntargets);
	double *terms = tg_tensor_create(TG_TYPE(TG_FLOAT64, anatomy->ntargets, nfeatures))->data;
	StringInfoData json;
	ListCell *cell;

	if (columns == NULL)
		return NULL;
	if (explainer->shap != NULL)
	{
		memcpy(bases, tg_shap_means(explainer->shap), sizeof(double) * anatomy->ntargets);
		tg_shap_explain(explainer->shap, columns, terms);
	}
	else
		add_linear_terms(anatomy, columns, bases, terms);

	initStringInfo(&json);
	appendStringInfoString(&json, "{\"base\":");
	print_part(&json, explainer, bases, 1, true);
	appendStringInfoString(&json, ",\"contributions\":{");
	foreach(cell, anatomy->features)
	{
		if (foreach_current_index(cell) > 0)
			appendStringInfoChar(&json, ',');
		escape_json(&json, lfirst(cell));
		appendStringInfoChar(&json, ':');
		print_part(&json, explainer, terms + foreach_current_index(cell), nfeatures, false);
	}
	appendStringInfoString(&json, "}}");
	return DatumGetJsonbP(DirectFunctionCall1(jsonb_in, CStringGetDatum(json.data)));
}
