/*
 * importance.c
 *	  How much each feature matters to a model as a whole.
 */
#include "postgres.h"

#include "frontend/json.h"
#include "train/explain/anatomy.h"
#include "train/explain/explain.h"

/* Fills in an amount for each column, by the best measure that the model allows, and names it. */
static const char *
measure_columns(const TgAnatomy *anatomy, const TgGraph *graph, double *amounts)
{
	const char *saved = tg_graph_property(graph, TG_PROPERTY_TREE_GAINS);

	if (anatomy->weights != NULL)
	{
		for (int64 i = 0; i < (int64) anatomy->ntargets * anatomy->ncolumns; i++)
			amounts[i % anatomy->ncolumns] += fabs(anatomy->weights[i]);
		return "weight";
	}
	if (saved != NULL)
	{
		const TgJson *gains = tg_json_expect(tg_json_parse(saved, strlen(saved)),
											 TG_PROPERTY_TREE_GAINS, TG_JSON_ARRAY);

		for (int i = 0; i < gains->count && i < anatomy->ncolumns; i++)
			amounts[i] = tg_json_double(&gains->items[i], TG_PROPERTY_TREE_GAINS);
		return "gain";
	}
	for (int64 split = 0; split < anatomy->trees.nsplits; split++)
		amounts[anatomy->trees.features[split]] += !tg_forest_is_stump(&anatomy->trees, split);
	return "splits";
}

/* Equal shares stay in the features' order, which is that of their addresses. */
static int
compare_shares(const ListCell *left, const ListCell *right)
{
	const TgImportance *a = lfirst(left);
	const TgImportance *b = lfirst(right);

	if (a->share > b->share || a->share < b->share)
		return a->share > b->share ? -1 : 1;
	return (a > b) - (a < b);
}

List *
tg_importance_of(TgLoadedModel *model)
{
	const TgAnatomy *anatomy = tg_anatomy_of(model);
	double *amounts = palloc0(sizeof(double) * anatomy->ncolumns);
	const char *measure = measure_columns(anatomy, model->graph, amounts);
	TgImportance *features = palloc0(sizeof(TgImportance) * list_length(anatomy->features));
	List *result = NIL;
	double total = 0;
	ListCell *cell;

	for (int i = 0; i < anatomy->ncolumns; i++)
		if (anatomy->origins[i] != TG_ORIGIN_NONE)
		{
			features[anatomy->origins[i]].share += amounts[i];
			total += amounts[i];
		}
	foreach(cell, anatomy->features)
	{
		TgImportance *feature = &features[foreach_current_index(cell)];

		*feature = (TgImportance){lfirst(cell), total > 0 ? feature->share / total : 0, measure};
		result = lappend(result, feature);
	}
	list_sort(result, compare_shares);
	return result;
}
