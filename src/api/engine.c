/*
 * engine.c
 *	  The views tgraph.sessions, tgraph.ops and tgraph.engine.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "utils/acl.h"

#include "api/result.h"
#include "kernels/blas.h"
#include "model/cache.h"

PG_FUNCTION_INFO_V1(tg_list_sessions);
Datum
tg_list_sessions(PG_FUNCTION_ARGS)
{
	TgResult *result = tg_result_begin(fcinfo);
	List *models = tg_cache_list();
	ListCell *cell;

	foreach(cell, models)
	{
		TgLoadedModel *model = lfirst(cell);

		/* A connection may serve many roles in turn. */
		if (!has_privs_of_role(GetUserId(), model->role))
			continue;
		tg_result_text(result, model->name);
		tg_result_value(result, Int64GetDatum(tg_cache_bytes(model)));
		tg_result_value(result, Int64GetDatum(model->calls));
		tg_result_value(result, Int64GetDatum(model->rows));
		tg_result_value(result, Int64GetDatum(tg_cache_shared_bytes(model)));
		tg_result_text(result, tg_isa_name(model->isa));
		tg_result_text(result, tg_model_hash_text(&model->hash));
	}
	return (Datum) 0;
}

static List *
split_words(const char *words)
{
	List *list = NIL;
	char *rest;

	for (char *word = strtok_r(pstrdup(words ? words : ""), " ", &rest); word != NULL;
		 word = strtok_r(NULL, " ", &rest))
		list = lappend(list, word);
	return list;
}

PG_FUNCTION_INFO_V1(tg_list_ops);
Datum
tg_list_ops(PG_FUNCTION_ARGS)
{
	TgResult *result = tg_result_begin(fcinfo);
	List *ops = tg_registry_list();
	ListCell *cell;

	foreach(cell, ops)
	{
		const TgOp *op = lfirst(cell);

		if (op->flags & TG_OP_INTERNAL)
			continue;
		tg_result_name(result, op->name);
		tg_result_name(result, op->domain && op->domain[0] ? op->domain : "ai.onnx");
		tg_result_value(result, Int32GetDatum(op->min_inputs));
		tg_result_nullable(result, Int32GetDatum(op->max_inputs), op->max_inputs == TG_VARIADIC);
		tg_result_names(result, split_words(op->attributes));
		tg_result_value(result, BoolGetDatum(op->infer == NULL));
		tg_result_value(result, BoolGetDatum(op->gradient != NULL));
	}
	return (Datum) 0;
}

/* Those that a kernel can use. */
static List *
cpu_features(void)
{
	List *features = NIL;

#if defined(__x86_64__)
#define NOTE(feature) (__builtin_cpu_supports(feature) ? lappend(features, feature) : features)
	features = NOTE("sse2");
	features = NOTE("avx2");
	features = NOTE("fma");
	features = NOTE("avx512f");
	features = NOTE("avx512bw");
	features = NOTE("avx512dq");
	features = NOTE("avx512vl");
	features = NOTE("avx512vbmi");
	features = NOTE("avx512bf16");
#undef NOTE
#elif defined(__aarch64__)
	features = lappend(features, "neon");
#endif
	return features;
}

PG_FUNCTION_INFO_V1(tg_describe_engine);
Datum
tg_describe_engine(PG_FUNCTION_ARGS)
{
	TgResult *result = tg_result_begin(fcinfo);
	const char *problem;
	const TgBlas *blas = tg_blas_load(&problem);

	tg_result_text(result, TG_VERSION);
	tg_result_names(result, cpu_features());
	tg_result_text(result, tg_isa_name(tg_isa));
	tg_result_text(result, blas != NULL ? blas->config() : NULL);
	return (Datum) 0;
}
