/*
 * triggers.c
 *	  SQL entry points for attachments: attach, detach, rescore, the view and the trigger functions.
 */
#include "postgres.h"

#include "catalog/pg_type.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/array.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"

#include "api/result.h"
#include "compat.h"
#include "scoring/attach.h"
#include "scoring/attachment.h"
#include "scoring/trigger.h"

/* Doing nothing for a NULL, as a strict function would, could pass for success. */
static const Jsonb *
check_arguments(FunctionCallInfo fcinfo, int required)
{
	for (int i = 0; i < required; i++)
		if (PG_ARGISNULL(i))
			ereport(ERROR, errcode(ERRCODE_NULL_VALUE_NOT_ALLOWED),
					errmsg("argument %d must not be NULL", i + 1));
	return PG_NARGS() > required && !PG_ARGISNULL(required) ? PG_GETARG_JSONB_P(required) : NULL;
}

PG_FUNCTION_INFO_V1(tg_attach);
Datum
tg_attach(PG_FUNCTION_ARGS)
{
	const Jsonb *options = check_arguments(fcinfo, 3);

	tg_attach_column(PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(1)),
					 text_to_cstring(PG_GETARG_TEXT_PP(2)), options);
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(tg_detach);
Datum
tg_detach(PG_FUNCTION_ARGS)
{
	check_arguments(fcinfo, 2);
	tg_detach_column(PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(1)));
	PG_RETURN_VOID();
}

PG_FUNCTION_INFO_V1(tg_rescore);
Datum
tg_rescore(PG_FUNCTION_ARGS)
{
	const Jsonb *options = check_arguments(fcinfo, 2);
	bool may_commit = fcinfo->context != NULL && IsA(fcinfo->context, CallContext) &&
					  !castNode(CallContext, fcinfo->context)->atomic;

	tg_rescore_column(PG_GETARG_OID(0), NameStr(*PG_GETARG_NAME(1)), options, !may_commit);
	PG_RETURN_VOID();
}

static TriggerData *
event_of(FunctionCallInfo fcinfo)
{
	if (!CALLED_AS_TRIGGER(fcinfo))
		ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
				errmsg("this function can only be called as a trigger"));
	return (TriggerData *) fcinfo->context;
}

PG_FUNCTION_INFO_V1(tg_score_trigger);
Datum
tg_score_trigger(PG_FUNCTION_ARGS)
{
	return PointerGetDatum(tg_trigger_fire(event_of(fcinfo), fcinfo->flinfo));
}

PG_FUNCTION_INFO_V1(tg_hold_columns);
Datum
tg_hold_columns(PG_FUNCTION_ARGS)
{
	return PointerGetDatum(tg_trigger_unchanged(event_of(fcinfo)));
}

/* NULL for no column, or for one that has gone meanwhile. */
static void
put_column(TgResult *result, Oid relid, AttrNumber number)
{
	const char *name = get_attname(relid, number, true);

	tg_result_nullable(result, name ? DirectFunctionCall1(namein, CStringGetDatum(name)) : 0,
					   name == NULL);
}

static void
put_features(TgResult *result, const TgAttachment *attachment)
{
	ArrayBuildState *array = initArrayResult(TEXTOID, CurrentMemoryContext, false);
	ListCell *cell;

	foreach(cell, attachment->features)
	{
		const char *name = get_attname(attachment->relid, lfirst_int(cell), true);

		accumArrayResult(array, name ? CStringGetTextDatum(name) : 0, name == NULL, TEXTOID,
						 CurrentMemoryContext);
	}
	tg_result_value(result, makeArrayResult(array, CurrentMemoryContext));
}

static bool
concerns_user(Oid relid)
{
	return pg_class_aclcheck_ext(relid, GetUserId(), ACL_SELECT | ACL_INSERT | ACL_UPDATE,
								 &(bool){false}) == ACLCHECK_OK;
}

PG_FUNCTION_INFO_V1(tg_list_attachments);
Datum
tg_list_attachments(PG_FUNCTION_ARGS)
{
	TgResult *result = tg_result_begin(fcinfo);
	List *attachments = tg_attachment_list(InvalidOid);
	ListCell *cell;

	foreach(cell, attachments)
	{
		const TgAttachment *attachment = lfirst(cell);

		if (attachment->inherited || !concerns_user(attachment->relid))
			continue;
		tg_result_value(result, ObjectIdGetDatum(attachment->relid));
		put_column(result, attachment->relid, attachment->score);
		tg_result_text(result, tg_model_name_text(&attachment->model));
		tg_result_text(result, tg_mode_names[attachment->mode]);
		put_features(result, attachment);
		put_column(result, attachment->relid, attachment->version);
		tg_result_value(result, BoolGetDatum(tg_attachment_is_enabled(attachment)));
	}
	return (Datum) 0;
}
