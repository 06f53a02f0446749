/*
 * catboost.c
 *	  Putting right the links that CatBoost's exporter gets wrong.
 *
 * It writes no link for a regression, and a softmax for every loss with several outputs. The loss
 * itself is among the file's properties.
 */
#include "postgres.h"

#include "frontend/json.h"
#include "frontend/onnx/convert.h"

/* NULL if the file does not say. */
static const char *
loss_of(const TgGraph *graph)
{
	const char *params = tg_graph_property(graph, "params");
	const TgJson *loss =
		params ? tg_json_find(tg_json_parse(params, strlen(params)), "loss_function") : NULL;
	const TgJson *type = loss ? tg_json_find(loss, "type") : NULL;

	return type ? tg_json_cstring(type, "the loss function") : NULL;
}

static void
append_exp(TgGraph *graph)
{
	TgValue *margin = linitial(graph->outputs);
	TgValue *value =
		tg_graph_add_node(graph, TG_DOMAIN_ONNX, "Exp", NIL, 1, &margin, 1)->outputs[0];
	const char *name = margin->name;

	tg_graph_set_name(graph, margin, psprintf("%s_margin", name));
	tg_graph_set_name(graph, value, name);
	linitial(graph->outputs) = value;
}

void
tg_onnx_mend_catboost(TgOnnxModel *model)
{
	TgGraph *graph = model->graph;
	const char *loss = strcmp(model->producer, "CatBoost") == 0 ? loss_of(graph) : NULL;
	TgNode *trees;

	if (loss == NULL || graph->nodes == NIL || graph->outputs == NIL)
		return;
	trees = linitial(graph->nodes);
	if (strcmp(loss, "Poisson") == 0 || strcmp(loss, "Tweedie") == 0)
	{
		/* A file that someone has added to may have its link already. */
		if (list_length(graph->nodes) == 1)
			append_exp(graph);
		model->opsets.onnx = model->opsets.onnx ? model->opsets.onnx : TG_ONNX_OPSET;
	}
	else if (strcmp(tg_node_string(trees, "post_transform", ""), "SOFTMAX") != 0)
		return;
	else if (strcmp(loss, "MultiClassOneVsAll") == 0)
		*tg_attr_find(trees->attrs, "post_transform") =
			*tg_attr_string("post_transform", "LOGISTIC");
	else if (strcmp(loss, "MultiClass") != 0)
		ereport(
			ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("CatBoost's loss function %s is not supported", tg_name_text(loss)),
			errdetail("CatBoost exports such a model as a classifier, which gives other answers."),
			errhint("Train one model for each target."));
}
