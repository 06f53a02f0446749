/*
 * importer.c
 *	  Importing an ONNX file: its external data, its classes and its metadata.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/onnx/convert.h"

/* A ModelProto opens with its IR version. A SavedModel opens with the same field, set to 1. */
static bool
recognise(const TgFile *file)
{
	TgWire wire = tg_wire_open(file->bytes, file->size);
	TgField field;

	return tg_wire_peek(&wire, &field) && field.number == 1 && field.type == TG_WIRE_VARINT &&
		   field.bits >= 2 && field.bits < 100;
}

static TgString
external_data(void *import, const char *location)
{
	const TgFile *file = tg_import_sibling(import, location);

	if (file == NULL)
		ereport(
			ERROR, errcode(ERRCODE_UNDEFINED_FILE),
			errmsg("the model's weights are in \"%s\", which is missing", tg_name_text(location)),
			errhint(
				"Give both files to tgraph.import_files, or export one file: torch.onnx.export(..., external_data=False)."));
	return (TgString){file->bytes, (int64) file->size};
}

static List *
labels_of(const TgTensor *tensor)
{
	List *labels = NIL;

	if (tensor == NULL || tensor->type.rank != 1 || tg_dtype_is_float(tensor->type.dtype))
		return NIL;
	for (int64 i = 0; i < tensor->type.dims[0]; i++)
	{
		const TgString *strings = tensor->data;

		labels = lappend(labels, tensor->type.dtype == TG_STRING
									 ? pnstrdup(strings[i].bytes, strings[i].length)
									 : psprintf(INT64_FORMAT, tg_tensor_get_int(tensor, i)));
	}
	return labels;
}

/* The labels that a node chooses from, or attaches to scores. */
static List *
classes_of(const TgNode *node)
{
	static const char *const attributes[] = {"classlabels_strings", "classlabels_int64s",
											 "classlabels_ints"};
	List *classes = NIL;

	if (tg_import_op_in(node, "ZipMap LinearClassifier SVMClassifier TreeEnsembleClassifier"))
		for (int i = 0; i < lengthof(attributes) && classes == NIL; i++)
			classes = labels_of(tg_node_tensor(node, attributes[i]));
	else if (tg_import_picks_class(node))
		classes = labels_of(&node->inputs[0]->known);
	return classes;
}

/* Only the nodes at the very end count: the members of an ensemble have classes of their own. */
static List *
find_classes(const TgGraph *old)
{
	List *classes = NIL;

	for (int i = 0; i < Min(list_length(old->outputs), 2) && classes == NIL; i++)
		classes = classes_of(tg_import_origin(list_nth(old->outputs, i))->producer);
	return classes;
}

/* Outputs are chosen before ops are judged, so that one can do without those that cannot run. */
static void
choose_outputs(TgImport *import, TgGraph *old)
{
	List *names = tg_import_names(import, "outputs");
	ListCell *cell;

	if (names != NIL)
		old->outputs = NIL;
	foreach(cell, names)
		old->outputs = lappend(old->outputs, tg_import_find_value(old, "outputs", lfirst(cell)));
	if (old->outputs == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("model has no outputs"));
}

/* What a value was before it was scaled, which leaves a NaN as it is. */
static const TgValue *
unscaled(const TgValue *value)
{
	value = tg_import_origin(value);
	while (tg_import_op_in(value->producer, "Scaler Add Sub Mul Div") &&
		   value->producer->ninputs > 0 && value->producer->inputs[0] != NULL)
		value = tg_import_origin(value->producer->inputs[0]);
	return value;
}

/* Whether an input is the value, or a run of its columns. */
static bool
is_part_of(const TgValue *input, const TgValue *value)
{
	const TgNode *join = unscaled(value)->producer;

	for (int i = 0; tg_import_op_in(join, "Concat") && i < join->ninputs; i++)
		if (join->inputs[i] != NULL && unscaled(join->inputs[i]) == input)
			return true;
	return unscaled(value) == input;
}

/*
 * skl2onnx spells a KNNImputer as functions of ordinary ops, in which a NaN would be taken for a
 * mistake. So missing values are not followed at all, which is right only if it gets them all.
 */
static void
note_imputer(TgGraph *old)
{
	ListCell *node_cell;
	ListCell *cell;

	foreach(node_cell, old->nodes)
	{
		const TgNode *node = lfirst(node_cell);

		if (!tg_import_op_in(node, "dict_idx_map") || node->ninputs == 0 || node->inputs[0] == NULL)
			continue;
		foreach(cell, old->inputs)
		{
			const TgValue *input = lfirst(cell);

			CHECK_FOR_INTERRUPTS();
			if (input->declared->type.dtype != TG_STRING && !is_part_of(input, node->inputs[0]))
				ereport(
					ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
					errmsg("a KNNImputer that does not take all of input \"%s\" is not supported",
						   tg_name_text(input->name)),
					errhint(
						"Give it all numeric columns, with only scaling before it, or use a SimpleImputer."));
		}
		tg_graph_set_property(old, TG_PROPERTY_IMPUTES, "true");
		return;
	}
}

static void
read_model(TgImport *import)
{
	TgOnnxModel *model =
		tg_onnx_read(import->file->bytes, import->file->size, external_data, import);
	TgMeta *own = tg_meta_read(model->graph);

	tg_onnx_mend_catboost(model);
	choose_outputs(import, model->graph);
	tg_onnx_judge(model);
	note_imputer(model->graph);
	import->builder->stand_in = tg_import_stand_in(import, model->graph->inputs);
	tg_onnx_convert(model, import->builder);
	import->builder->graph->description = model->graph->description;
	import->builder->graph->properties = model->graph->properties;

	/* Only our own exports name a source. */
	if (own->source != NULL)
		import->meta = own;
	else
	{
		import->meta->classes = find_classes(model->graph);
		tg_import_mark_weights(import->builder->graph);
	}
}

const TgImporter tg_onnx_importer = {"onnx", recognise, read_model};
