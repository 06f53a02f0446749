/*
 * attachment.c
 *	  Attachments to and from the definitions of their triggers.
 *
 * Anyone may write such a trigger by hand, so one that makes no sense is no attachment. What is
 * returned is allocated in the current memory context.
 */
#include "postgres.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_proc.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "compat.h"
#include "scoring/attachment.h"

enum
{
	ARG_NUMBER,
	ARG_MODEL,
	ARG_MODE,
	ARG_VERSION, /* whether the second column is the version */
	ARG_NAMES	 /* none, or one for each feature */
};

#define WITH_VERSION "version"
#define WITHOUT_VERSION "no version"
#define MAX_NUMBER_DIGITS 9

const char *const tg_mode_names[] = {"row", "statement", NULL};

static Oid
function_oid(const char *name)
{
	oidvector *no_arguments = buildoidvector(NULL, 0);

	return GetSysCacheOid3(PROCNAMEARGSNSP, Anum_pg_proc_oid, CStringGetDatum(name),
						   PointerGetDatum(no_arguments),
						   ObjectIdGetDatum(get_namespace_oid("tgraph", false)));
}

int
tg_attachment_number(int nargs, char *const *args)
{
	size_t digits = nargs > ARG_NUMBER ? strspn(args[ARG_NUMBER], "0123456789") : 0;

	return digits > 0 && digits <= MAX_NUMBER_DIGITS ? atoi(args[ARG_NUMBER]) : 0;
}

static TgAttachment *
read_attachment(Oid relid, const Trigger *trigger)
{
	TgAttachment *attachment = palloc0(sizeof(TgAttachment));
	int nnames = trigger->tgnargs - ARG_NAMES;
	int first_feature;

	if (nnames < 0 || tg_model_name_read(trigger->tgargs[ARG_MODEL], &attachment->model) != NULL)
		return NULL;
	first_feature = strcmp(trigger->tgargs[ARG_VERSION], WITH_VERSION) == 0 ? 2 : 1;
	if (trigger->tgnattr < first_feature ||
		(nnames > 0 && nnames != trigger->tgnattr - first_feature))
		return NULL;

	attachment->relid = relid;
	attachment->number = tg_attachment_number(trigger->tgnargs, trigger->tgargs);
	attachment->mode = strcmp(trigger->tgargs[ARG_MODE], tg_mode_names[TG_MODE_STATEMENT]) == 0
						   ? TG_MODE_STATEMENT
						   : TG_MODE_ROW;
	attachment->score = trigger->tgattr[0];
	attachment->version = first_feature > 1 ? trigger->tgattr[1] : InvalidAttrNumber;
	attachment->inherited = trigger->tgisclone;
	for (int i = first_feature; i < trigger->tgnattr; i++)
		attachment->features = lappend_int(attachment->features, trigger->tgattr[i]);
	for (int i = 0; i < nnames; i++)
		attachment->names = lappend(attachment->names, pstrdup(trigger->tgargs[ARG_NAMES + i]));
	return attachment;
}

static void
append_column(StringInfo sql, Oid relid, AttrNumber column)
{
	if (column != InvalidAttrNumber)
		appendStringInfo(sql, "%s%s", sql->len > 0 ? ", " : "",
						 quote_identifier(get_attname(relid, column, false)));
}

char *
tg_attachment_columns_sql(const TgAttachment *attachment)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	append_column(&sql, attachment->relid, attachment->score);
	append_column(&sql, attachment->relid, attachment->version);
	foreach(cell, attachment->features)
		append_column(&sql, attachment->relid, lfirst_int(cell));
	return sql.data;
}

char *
tg_attachment_arguments_sql(const TgAttachment *attachment)
{
	StringInfoData sql;
	ListCell *cell;

	initStringInfo(&sql);
	appendStringInfo(&sql, "%d, %s, '%s', '%s'", attachment->number,
					 quote_literal_cstr(tg_model_name_text(&attachment->model)),
					 tg_mode_names[attachment->mode],
					 attachment->version != InvalidAttrNumber ? WITH_VERSION : WITHOUT_VERSION);
	foreach(cell, attachment->names)
		appendStringInfo(&sql, ", %s", quote_literal_cstr(lfirst(cell)));
	return sql.data;
}

bool
tg_attachment_owns(const TgAttachment *attachment, const Trigger *trigger)
{
	return tg_attachment_number(trigger->tgnargs, trigger->tgargs) == attachment->number &&
		   (trigger->tgfoid == function_oid(TG_SCORE_FUNCTION) ||
			trigger->tgfoid == function_oid(TG_HOLD_FUNCTION));
}

TgAttachment *
tg_attachment_by_number(Relation table, int number)
{
	Oid hold = function_oid(TG_HOLD_FUNCTION);

	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if (trigger->tgfoid == hold &&
			tg_attachment_number(trigger->tgnargs, trigger->tgargs) == number)
			return read_attachment(RelationGetRelid(table), trigger);
	}
	return NULL;
}

static TgAttachedTrigger *
read_trigger(HeapTuple tuple, TupleDesc descriptor, bool holds)
{
	Form_pg_trigger form = (Form_pg_trigger) GETSTRUCT(tuple);
	TgAttachedTrigger *found = palloc(sizeof(TgAttachedTrigger));
	Trigger trigger = {.tgisclone = OidIsValid(form->tgparentid),
					   .tgnargs = form->tgnargs,
					   .tgargs = palloc(sizeof(char *) * form->tgnargs),
					   .tgnattr = form->tgattr.dim1,
					   .tgattr = form->tgattr.values};
	bool isnull;
	bytea *args = DatumGetByteaPP(heap_getattr(tuple, Anum_pg_trigger_tgargs, descriptor, &isnull));
	char *next = VARDATA_ANY(args);

	for (int i = 0; i < trigger.tgnargs; i++, next += strlen(next) + 1)
		trigger.tgargs[i] = next;
	*found = (TgAttachedTrigger){pstrdup(NameStr(form->tgname)),
								 tg_attachment_number(trigger.tgnargs, trigger.tgargs),
								 form->tgenabled != TRIGGER_DISABLED,
								 holds ? read_attachment(form->tgrelid, &trigger) : NULL};
	return found;
}

List *
tg_attachment_triggers(Oid relid)
{
	Relation catalog = table_open(TriggerRelationId, AccessShareLock);
	Oid hold = function_oid(TG_HOLD_FUNCTION);
	Oid score = function_oid(TG_SCORE_FUNCTION);
	List *triggers = NIL;
	ScanKeyData key;
	SysScanDesc scan;
	HeapTuple tuple;

	ScanKeyInit(&key, Anum_pg_trigger_tgrelid, BTEqualStrategyNumber, F_OIDEQ,
				ObjectIdGetDatum(relid));
	scan =
		systable_beginscan(catalog, TriggerRelidNameIndexId, true, NULL, OidIsValid(relid), &key);
	while ((tuple = systable_getnext(scan)) != NULL)
	{
		Oid function = ((Form_pg_trigger) GETSTRUCT(tuple))->tgfoid;

		if (function == hold || function == score)
			triggers =
				lappend(triggers, read_trigger(tuple, RelationGetDescr(catalog), function == hold));
	}
	systable_endscan(scan);
	table_close(catalog, AccessShareLock);
	return triggers;
}

List *
tg_attachment_list(Oid relid)
{
	List *triggers = tg_attachment_triggers(relid);
	List *attachments = NIL;
	ListCell *cell;

	foreach(cell, triggers)
		if (((TgAttachedTrigger *) lfirst(cell))->attachment != NULL)
			attachments = lappend(attachments, ((TgAttachedTrigger *) lfirst(cell))->attachment);
	return attachments;
}

TgAttachment *
tg_attachment_of_column(Oid relid, const char *column)
{
	List *attachments = tg_attachment_list(relid);
	AttrNumber number = get_attnum(relid, column);
	ListCell *cell;

	foreach(cell, attachments)
		if (((TgAttachment *) lfirst(cell))->score == number)
			return lfirst(cell);
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
			errmsg("column \"%s\" of table \"%s\" is not attached to a model", column,
				   get_rel_name(relid)),
			errhint("The view tgraph.attachments lists those that are."));
}

bool
tg_attachment_is_enabled(const TgAttachment *attachment)
{
	List *triggers = tg_attachment_triggers(attachment->relid);
	int count = 0;
	ListCell *cell;

	foreach(cell, triggers)
	{
		const TgAttachedTrigger *trigger = lfirst(cell);

		count += trigger->number == attachment->number && trigger->attachment == NULL &&
				 trigger->enabled;
	}
	return count == (attachment->mode == TG_MODE_ROW ? 1 : 4);
}

Bitmapset *
tg_attachment_written_columns(Oid relid)
{
	List *attachments = OidIsValid(relid) ? tg_attachment_list(relid) : NIL;
	Bitmapset *columns = NULL;
	ListCell *cell;

	foreach(cell, attachments)
	{
		const TgAttachment *attachment = lfirst(cell);

		columns = bms_add_member(columns, attachment->score);
		if (attachment->version != InvalidAttrNumber)
			columns = bms_add_member(columns, attachment->version);
	}
	return columns;
}

/* A role that may not read a model must not be able to keep it from being dropped or deployed. */
static bool
owner_may_read(Oid relid, Oid model_table)
{
	HeapTuple tuple = SearchSysCache1(RELOID, ObjectIdGetDatum(relid));
	Oid owner;

	if (!HeapTupleIsValid(tuple))
		return false;
	owner = ((Form_pg_class) GETSTRUCT(tuple))->relowner;
	ReleaseSysCache(tuple);
	return pg_class_aclcheck(model_table, owner, ACL_SELECT) == ACLCHECK_OK;
}

List *
tg_attachment_users(const TgModelName *model, Oid table)
{
	List *attachments = tg_attachment_list(InvalidOid);
	List *users = NIL;
	ListCell *cell;

	foreach(cell, attachments)
	{
		TgAttachment *attachment = lfirst(cell);

		if (strcmp(attachment->model.schema, model->schema) == 0 &&
			strcmp(attachment->model.table, model->table) == 0 &&
			owner_may_read(attachment->relid, table))
			users = lappend(users, attachment);
	}
	return users;
}

void
tg_attachment_check_unused(const TgModelName *model, Oid table)
{
	List *users = tg_attachment_users(model, table);
	ListCell *cell;

	foreach(cell, users)
	{
		const TgAttachment *attachment = lfirst(cell);

		if (model->version == TG_LIVE_VERSION || model->version == attachment->model.version)
			ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
					errmsg("cannot drop model \"%s\" because a trigger uses it",
						   tg_model_name_text(model)),
					errdetail("It is attached to column \"%s\" of table \"%s\".",
							  get_attname(attachment->relid, attachment->score, false),
							  get_rel_name(attachment->relid)),
					errhint("Use tgraph.detach first."));
	}
}
