/*
 * booster.c
 *	  What the XGBoost and LightGBM importers share: the graph before the trees, and after them.
 *
 * Only standard ops are emitted, so that an export runs anywhere. NaN meets no comparison outside
 * the trees: there it would make the prediction NULL.
 */
#include "postgres.h"

#include "frontend/booster.h"

#define NUMBER(value) tg_builder_scalar(builder, booster->dtype, value)
#define AXIS(axis) list_make1(tg_attr_int("axis", axis))

TgBooster *
tg_booster_create(TgImport *import, TgDtype dtype, int nfeatures, int ntargets, int nsums)
{
	TgBooster *booster = palloc0(sizeof(TgBooster));

	Assert(nfeatures <= TG_BOOSTER_MAX_FEATURES);
	booster->import = import;
	booster->dtype = dtype;
	booster->nfeatures = booster->ncolumns = nfeatures;
	booster->ntargets = ntargets;
	booster->forest = tg_forest_create(dtype, nfeatures * (TG_NVIEWS + 1), nsums);
	booster->categories = palloc0(sizeof(TgTensor *) * nfeatures);
	for (TgView view = 0; view < TG_NVIEWS; view++)
		booster->columns[view] = palloc0(sizeof(int) * nfeatures);
	return booster;
}

const TgTensor *
tg_booster_read_categories(const TgJson *array, const char *what)
{
	int count = tg_json_expect(array, what, TG_JSON_ARRAY)->count;
	bool text = count == 0 || array->items[0].kind == TG_JSON_STRING;
	TgTensor *categories = tg_tensor_create(TG_TYPE(text ? TG_STRING : TG_FLOAT64, count));

	for (int i = 0; i < count; i++)
	{
		double number = text ? 0 : tg_json_double(&array->items[i], what);

		if (fabs(number) >= 0x1p53)
			ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("category %g is too large to be told from its neighbours", number),
					errhint("Train with such categories as text."));
		if (text)
			((TgString *) categories->data)[i] = tg_json_string(&array->items[i], what);
		else
			((double *) categories->data)[i] = number;
	}
	return categories;
}

int
tg_booster_column(TgBooster *booster, int feature, TgView view)
{
	int *column = &booster->columns[view][feature];

	/* A category's place is a whole number already. */
	if (view != TG_VIEW_ZERO_MISSING && booster->categories[feature] != NULL)
		return feature;
	if (*column == 0)
		*column = booster->ncolumns++;
	return *column;
}

TgValue *
tg_booster_constant(const TgBooster *booster, const double *values, TgType shape)
{
	TgTensor *tensor;

	shape.dtype = booster->dtype;
	tensor = tg_tensor_create(shape);
	for (int64 i = 0, count = tg_type_count(&shape); i < count; i++)
		tg_tensor_set_double(tensor, i, values[i]);
	return tg_builder_constant(booster->import->builder, tensor);
}

static TgValue *
emit_concat(TgBuilder *builder, List *parts)
{
	TgValue **inputs = palloc(sizeof(TgValue *) * list_length(parts));

	for (int i = 0; i < list_length(parts); i++)
		inputs[i] = list_nth(parts, i);
	if (list_length(parts) == 1)
		return inputs[0];
	return tg_builder_node(builder, "Concat", AXIS(1), list_length(parts), inputs, 1)[0];
}

/* NULL usually reaches a graph as '', which will not do where '' is a category. */
static void
keep_null_apart(const TgBooster *booster, const TgTensor *categories)
{
	for (int64 i = 0; categories->type.dtype == TG_STRING && i < categories->type.dims[0]; i++)
		if (((TgString *) categories->data)[i].length == 0)
			tg_graph_set_property(booster->import->builder->graph, TG_PROPERTY_DISTINCT_NULL,
								  "true");
}

static TgValue *
emit_codes(const TgBooster *booster, TgValue *input, const TgTensor *categories)
{
	TgBuilder *builder = booster->import->builder;
	bool text = categories->type.dtype == TG_STRING;
	TgDtype dtype = text ? booster->dtype : TG_FLOAT64;
	int64 count = Max(categories->type.dims[0], 1);
	TgTensor *codes = tg_tensor_create(TG_TYPE(dtype, count));
	TgTensor *missing = tg_tensor_create(TG_TYPE(dtype, 1));
	List *attrs;

	tg_tensor_set_double(missing, 0, NAN);
	for (int64 i = 0; i < count; i++)
		tg_tensor_set_double(codes, i, i < categories->type.dims[0] ? (double) i : NAN);
	keep_null_apart(booster, categories);

	/* An encoder needs a key. */
	if (categories->type.dims[0] == 0)
		categories = tg_tensor_create(TG_TYPE(categories->type.dtype, 1));
	if (!text)
		input = tg_emit(builder, "Where", tg_emit(builder, "IsNaN", input),
						tg_builder_scalar(builder, TG_FLOAT64, INFINITY), input);
	attrs = list_make3(tg_attr_tensor("keys_tensor", categories),
					   tg_attr_tensor("values_tensor", codes),
					   tg_attr_tensor("default_tensor", missing));
	return tg_emit_cast(builder, tg_emit_with(builder, "LabelEncoder", attrs, input),
						booster->dtype);
}

/* Each run of plain numbers is one input, and so is each feature that has categories. */
TgValue *
tg_booster_emit_features(TgBooster *booster)
{
	TgBuilder *builder = booster->import->builder;
	List *parts = NIL;

	for (int first = 0, end; first < booster->nfeatures; first = end)
	{
		const TgTensor *categories = booster->categories[first];
		TgDeclared *declared = palloc0(sizeof(TgDeclared));
		TgValue *input;

		end = first + 1;
		while (categories == NULL && end < booster->nfeatures && booster->categories[end] == NULL)
			end++;
		declared->type = TG_TYPE(categories ? categories->type.dtype : booster->dtype,
								 TG_UNKNOWN_DIM, end - first);
		input = tg_builder_input(
			builder, end - first == booster->nfeatures ? "input" : psprintf("input_%d", first),
			declared);
		parts = lappend(parts, categories ? emit_codes(booster, input, categories) : input);
	}
	return emit_concat(builder, parts);
}

static TgValue *
emit_view(const TgBooster *booster, TgValue *x, TgView view)
{
	TgBuilder *builder = booster->import->builder;

	if (view == TG_VIEW_FLOOR)
		return tg_emit(builder, "Floor", x);
	if (view == TG_VIEW_TRUNCATED)
		return tg_emit(builder, "Mul", tg_emit(builder, "Floor", tg_emit(builder, "Abs", x)),
					   tg_emit(builder, "Sign", x));
	x = tg_emit(builder, "Where", tg_emit(builder, "IsNaN", x), NUMBER(0), x);
	return tg_emit(builder, "Where",
				   tg_emit(builder, "Greater", tg_emit(builder, "Abs", x), NUMBER(TG_BOOSTER_ZERO)),
				   x, NUMBER(NAN));
}

TgValue *
tg_booster_emit_trees(TgBooster *booster, TgValue *features)
{
	TgBuilder *builder = booster->import->builder;
	List *parts = list_make1(features);
	int *places = palloc(sizeof(int) * booster->ncolumns);
	int64 *viewed = palloc(sizeof(int64) * booster->nfeatures);
	int ncolumns = booster->nfeatures;

	/* Columns were numbered as splits asked for them; in the matrix, each view's lie together. */
	for (int feature = 0; feature < booster->nfeatures; feature++)
		places[feature] = feature;
	for (TgView view = 0; view < TG_NVIEWS; view++)
	{
		TgValue *chosen = features;
		int count = 0;

		for (int feature = 0; feature < booster->nfeatures; feature++)
			if (booster->columns[view][feature] != 0)
			{
				places[booster->columns[view][feature]] = ncolumns++;
				viewed[count++] = feature;
			}
		if (count == 0)
			continue;
		if (count < booster->nfeatures)
			chosen = tg_emit_with(builder, "Gather", AXIS(1), features,
								  tg_builder_ints(builder, count, viewed));
		parts = lappend(parts, emit_view(booster, chosen, view));
	}
	tg_forest_renumber(booster->forest, places, ncolumns);
	return tg_forest_emit(builder, booster->forest, emit_concat(builder, parts));
}

/*
 * ONNX Runtime has no Softplus for float64. The last term makes up for the rounding of 1 + small,
 * which would lose the tail.
 */
static TgValue *
emit_softplus(const TgBooster *booster, TgValue *x)
{
	TgBuilder *builder = booster->import->builder;
	TgValue *small = tg_emit(builder, "Exp", tg_emit(builder, "Neg", tg_emit(builder, "Abs", x)));
	TgValue *sum = tg_emit(builder, "Add", small, NUMBER(1));
	TgValue *lost = tg_emit(builder, "Sub", small, tg_emit(builder, "Sub", sum, NUMBER(1)));
	TgValue *rough = tg_emit(builder, "Add", tg_emit(builder, "Max", x, NUMBER(0)),
							 tg_emit(builder, "Log", sum));

	return tg_emit(builder, "Add", rough, tg_emit(builder, "Div", lost, sum));
}

static TgValue *
emit_increasing(const TgBooster *booster, TgValue *margins)
{
	TgBuilder *builder = booster->import->builder;
	TgValue *one = TG_INTS(builder, 1);
	TgValue *first = tg_emit(builder, "Slice", margins, TG_INTS(builder, 0), one, one);
	TgValue *gaps =
		tg_emit(builder, "Slice", margins, one, TG_INTS(builder, booster->ntargets), one);

	gaps = tg_emit(builder, "Add", emit_softplus(booster, gaps), NUMBER(TG_LINK_MIN_GAP));
	return tg_emit(builder, "CumSum", emit_concat(builder, list_make2(first, gaps)),
				   tg_builder_scalar(builder, TG_INT64, 1));
}

static TgValue *
emit_link(const TgBooster *booster, TgValue *margins, TgLink link)
{
	TgBuilder *builder = booster->import->builder;

	switch (link)
	{
		case TG_LINK_IDENTITY:
			break;
		case TG_LINK_EXP:
			return tg_emit(builder, "Exp", margins);
		case TG_LINK_SIGMOID:
			return tg_emit(builder, "Sigmoid", margins);
		case TG_LINK_SOFTMAX:
			return tg_emit(builder, "Softmax", margins);
		case TG_LINK_SOFTPLUS:
			return emit_softplus(booster, margins);
		case TG_LINK_SIGNED_SQUARE:
			return tg_emit(builder, "Mul", margins, tg_emit(builder, "Abs", margins));
		case TG_LINK_STEP:
			return tg_emit_cast(builder, tg_emit(builder, "Greater", margins, NUMBER(0)),
								booster->dtype);
		case TG_LINK_SORTED:
			if (booster->ntargets == 1)
				break;
			return tg_builder_node(builder, "TopK", list_make1(tg_attr_int("largest", 0)), 2,
								   (TgValue *[]){margins, TG_INTS(builder, booster->ntargets)},
								   2)[0];
		case TG_LINK_INCREASING:
			if (booster->ntargets == 1)
				break;
			return emit_increasing(booster, margins);
	}
	return margins;
}

void
tg_booster_emit_outputs(TgBooster *booster, TgValue *margins, TgLink link, bool classifier)
{
	TgBuilder *builder = booster->import->builder;
	TgMeta *meta = booster->import->meta;

	if (!classifier)
	{
		meta->task = booster->ntargets == 1 ? TG_TASK_REGRESSION : TG_TASK_TENSOR;
		meta->main_output = "output";
		tg_builder_output(builder, emit_link(booster, margins, link), meta->main_output);
		return;
	}
	if (booster->ntargets == 1)
		margins = emit_concat(builder, list_make2(tg_emit(builder, "Neg", margins), margins));
	meta->task = TG_TASK_CLASSIFICATION;
	for (int i = 0; i < Max(booster->ntargets, 2); i++)
		meta->classes = lappend(meta->classes, psprintf("%d", i));
	meta->main_output = meta->proba_output = "probabilities";
	tg_builder_output(builder, emit_link(booster, margins, link), meta->proba_output);
}
