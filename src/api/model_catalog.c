/*
 * model_catalog.c
 *	  SQL functions on the tables of models, and the view tgraph.models.
 */
#include "postgres.h"

#include "access/detoast.h"
#include "funcapi.h"
#include "utils/builtins.h"

#include "api/result.h"
#include "catalog/lookup.h"
#include "catalog/table.h"
#include "catalog/versions.h"
#include "scoring/attach.h"
#include "scoring/attachment.h"

static void
require_argument(FunctionCallInfo fcinfo, int argument, const char *name)
{
	if (PG_ARGISNULL(argument))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("argument \"%s\" must not be NULL", name));
}

static TgModelName
name_argument(FunctionCallInfo fcinfo, bool may_have_version)
{
	TgModelName name;

	require_argument(fcinfo, 0, "name");
	name = tg_model_name_parse(text_to_cstring(PG_GETARG_TEXT_PP(0)));
	if (name.version != TG_LIVE_VERSION && !may_have_version)
		ereport(ERROR, errcode(ERRCODE_INVALID_NAME),
				errmsg("expected a model's name without a version, found \"%s\"",
					   tg_model_name_text(&name)));
	return name;
}

static int32
version_argument(FunctionCallInfo fcinfo)
{
	require_argument(fcinfo, 1, "version");
	if (PG_GETARG_INT32(1) < 1)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("a version is a positive integer, found %d", PG_GETARG_INT32(1)));
	return PG_GETARG_INT32(1);
}

PG_FUNCTION_INFO_V1(tg_create_model);
Datum
tg_create_model(PG_FUNCTION_ARGS)
{
	TgModelName name = name_argument(fcinfo, false);

	tg_versions_create(&name);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(tg_save);
Datum
tg_save(PG_FUNCTION_ARGS)
{
	TgModelName name = name_argument(fcinfo, false);
	int32 version;

	if (PG_ARGISNULL(1))
		ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
				errmsg("cannot save NULL as model \"%s\"", tg_model_name_base(&name)),
				errhint("Training gives NULL when it has no rows with a target."));
	require_argument(fcinfo, 2, "deploy");
	version = tg_versions_save(&name, PG_GETARG_DATUM(1), PG_GETARG_BOOL(2));
	if (PG_GETARG_BOOL(2))
		tg_attach_check_live(&name);
	PG_RETURN_INT32(version);
}

PG_FUNCTION_INFO_V1(tg_deploy);
Datum
tg_deploy(PG_FUNCTION_ARGS)
{
	TgModelName name = name_argument(fcinfo, false);

	name.version = version_argument(fcinfo);
	tg_versions_deploy(&name);
	tg_attach_check_live(&name);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(tg_drop_model);
Datum
tg_drop_model(PG_FUNCTION_ARGS)
{
	TgModelName name = name_argument(fcinfo, PG_ARGISNULL(1));

	if (!PG_ARGISNULL(1))
		name.version = version_argument(fcinfo);
	tg_versions_drop(&name, tg_attachment_check_unused);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(tg_load);
Datum
tg_load(PG_FUNCTION_ARGS)
{
	return tg_model_argument_value(fcinfo, 0);
}

static void
list_versions(TgModelTable *table, void *result)
{
	List *versions = tg_table_versions(table);
	ListCell *cell;

	foreach(cell, versions)
	{
		HeapTuple row = lfirst(cell);
		bool isnull;
		Datum model = tg_table_get(table, row, TG_COLUMN_MODEL, &isnull);
		List *inputs;
		TgMeta *meta = tg_model_meta(model, &inputs);
		TgModelHash hash = tg_model_hash(model);

		tg_result_text(result, tg_model_name_base(&table->name));
		tg_result_value(result, Int32GetDatum(tg_table_version(table, row)));
		tg_result_value(result, BoolGetDatum(tg_table_is_live(table, row)));
		tg_result_text(result, tg_task_name(meta->task));
		tg_result_names(result,
						meta->features == NIL && list_length(inputs) > 1 ? inputs : meta->features);
		tg_result_names(result, meta->classes);
		tg_result_name(result, meta->positive);
		tg_result_name(result, meta->source);
		tg_result_value(result, Int64GetDatum(toast_raw_datum_size(model) - VARHDRSZ));
		for (int column = TG_COLUMN_CREATED_AT; column <= TG_COLUMN_CREATED_BY; column++)
		{
			Datum value = tg_table_get(table, row, column, &isnull);

			tg_result_nullable(result, value, isnull);
		}
		tg_result_text(result, tg_model_hash_text(&hash));
	}
}

PG_FUNCTION_INFO_V1(tg_list_models);
Datum
tg_list_models(PG_FUNCTION_ARGS)
{
	tg_table_visit_all(list_versions, tg_result_begin(fcinfo));
	return (Datum) 0;
}
