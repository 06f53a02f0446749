/*
 * cost.c
 *	  Telling the planner what a model costs.
 *
 * With that it filters before it scores, and sees when workers pay. But it considers workers only
 * for a table of many pages, and a few thousand sentences fill few; so a hook offers it a parallel
 * scan with as many workers as the scoring is worth.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "nodes/nodeFuncs.h"
#include "optimizer/cost.h"
#include "optimizer/optimizer.h"
#include "optimizer/pathnode.h"
#include "optimizer/paths.h"
#include "utils/memutils.h"

#include "catalog/lookup.h"
#include "features/answer.h"
#include "scoring/calls.h"
#include "scoring/cost.h"

/* About what the planner's cpu_operator_cost stands for. */
#define OPERATOR_NANOSECONDS 10.0

/* Getting a row to the model and its answer back, in operators. */
#define CALL_OPERATORS 10.0

/* For a model whose work depends on its input: each weight is taken to be used this fast. */
#define NANOSECONDS_PER_BYTE 0.05

static set_rel_pathlist_hook_type next_pathlist_hook;

static double
row_nanoseconds(TgLoadedModel *model, TgAnswerKind kind)
{
	const TgSignature *signature = tg_signature_of(model);
	TgValue *source = tg_answer_source(model, kind);
	TgType *types = palloc(sizeof(TgType) * signature->ninputs);
	TgRequest request = {TG_PURPOSE_ROWS, signature->values, types, list_make1(source)};
	double by_size = NANOSECONDS_PER_BYTE * tg_cache_bytes(model);
	TgPlan *plan;

	if (source == NULL)
		return 0;
	if (signature->count < 0)
		return by_size;
	for (int i = 0; i < signature->ninputs; i++)
		types[i] = signature->inputs[i].type;
	plan = tg_session_plan(model->session, &request);
	return tg_plan_output_type(plan, 0)->dtype == TG_UNTYPED ? Max(tg_plan_cost(plan), by_size)
															 : tg_plan_cost(plan);
}

bool
tg_cost_of_call(const FuncExpr *call, Cost *cost)
{
	const Const *argument = linitial(call->args);
	TgAnswerKind kind;
	MemoryContext context;
	MemoryContext previous;
	TgModelRef *ref;
	TgLoadedModel *model;

	if (!IsA(argument, Const) || argument->constisnull || !tg_call_kind(call->funcid, &kind))
		return false;
	context = AllocSetContextCreate(CurrentMemoryContext, "tgraph cost", ALLOCSET_SMALL_SIZES);
	previous = MemoryContextSwitchTo(context);
	ref = tg_model_ref_create(context);
	model = argument->consttype == TEXTOID
				? tg_model_peek(ref, DatumGetTextPP(argument->constvalue))
				: tg_model_by_value(ref, argument->constvalue);
	if (model != NULL)
		*cost = cpu_operator_cost *
				(CALL_OPERATORS + row_nanoseconds(model, kind) / OPERATOR_NANOSECONDS);
	MemoryContextSwitchTo(previous);
	MemoryContextDelete(context);
	return model != NULL;
}

typedef struct Scoring
{
	PlannerInfo *root;
	const RelOptInfo *rel;
	Cost per_row;
} Scoring;

static bool
add_up_calls(Node *node, void *context)
{
	Scoring *scoring = context;
	TgAnswerKind kind;
	Cost cost;

	if (node == NULL)
		return false;
	if (IsA(node, FuncExpr) && tg_call_kind(((FuncExpr *) node)->funcid, &kind) &&
		bms_overlap(pull_varnos(scoring->root, node), scoring->rel->relids) &&
		tg_cost_of_call((FuncExpr *) node, &cost))
		scoring->per_row += cost;
	return expression_tree_walker(node, add_up_calls, context);
}

static Cost
scoring_cost(PlannerInfo *root, const RelOptInfo *rel)
{
	Scoring selected = {root, rel, 0};
	Scoring filtered = {root, rel, 0};
	ListCell *cell;

	add_up_calls((Node *) root->processed_tlist, &selected);
	foreach(cell, rel->baserestrictinfo)
		add_up_calls((Node *) lfirst_node(RestrictInfo, cell)->clause, &filtered);
	return selected.per_row * rel->rows + filtered.per_row * rel->tuples;
}

/* Counts the scoring as so many more pages, where it is worth more than starting workers. */
static void
offer_parallel_scan(PlannerInfo *root, RelOptInfo *rel, Index index, RangeTblEntry *entry)
{
	Cost cost;
	int workers;

	if (next_pathlist_hook != NULL)
		next_pathlist_hook(root, rel, index, entry);
	if (!rel->consider_parallel || rel->reloptkind != RELOPT_BASEREL || rel->pages < 2 ||
		entry->rtekind != RTE_RELATION || entry->inh || entry->tablesample != NULL ||
		rel->fdwroutine != NULL || rel->lateral_relids != NULL || IS_DUMMY_REL(rel) ||
		seq_page_cost <= 0)
		return;
	cost = scoring_cost(root, rel);
	if (cost <= parallel_setup_cost)
		return;
	workers = compute_parallel_worker(rel, Min(rel->pages + cost / seq_page_cost, MaxBlockNumber),
									  -1, Min(max_parallel_workers_per_gather, rel->pages - 1));
	if (workers > 0)
		add_partial_path(rel, create_seqscan_path(root, rel, NULL, workers));
}

void
tg_cost_init(void)
{
	next_pathlist_hook = set_rel_pathlist_hook;
	set_rel_pathlist_hook = offer_parallel_scan;
}
