/*
 * attach.c
 *	  Creating and dropping the triggers of an attachment, and refusing what they cannot keep right.
 *
 * Memory is SPI's, or the caller's for a check on its own.
 */
#include "postgres.h"

#include "access/relation.h"
#include "access/sysattr.h"
#include "access/table.h"
#include "access/xact.h"
#include "catalog/dependency.h"
#include "catalog/partition.h"
#include "catalog/pg_constraint.h"
#include "catalog/pg_inherits.h"
#include "catalog/pg_trigger.h"
#include "catalog/pg_type.h"
#include "executor/spi.h"
#include "miscadmin.h"
#include "parser/parse_type.h"
#include "storage/lmgr.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/guc.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"
#include "utils/syscache.h"

#include "catalog/table.h"
#include "model/options.h"
#include "scoring/attach.h"
#include "scoring/column.h"
#include "scoring/owner_query.h"

/* Triggers fire in the order of their names: ours after all others, and in the order attached. */
#define TRIGGER_PREFIX "~tgraph_"

Relation
tg_attach_open_table(Oid relid, LOCKMODE lock)
{
	Relation table;

	if (!tg_table_ownercheck(relid, GetUserId()))
		aclcheck_error(ACLCHECK_NOT_OWNER, OBJECT_TABLE, get_rel_name(relid));
	table = relation_open(relid, lock);
	if (table->rd_rel->relkind != RELKIND_RELATION &&
		table->rd_rel->relkind != RELKIND_PARTITIONED_TABLE)
		ereport(ERROR, errcode(ERRCODE_WRONG_OBJECT_TYPE),
				errmsg("\"%s\" is not an ordinary or partitioned table",
					   RelationGetRelationName(table)));
	return table;
}

static AttrNumber
find_column(Relation table, const char *name)
{
	int number = SPI_fnumber(RelationGetDescr(table), name);

	if (number <= 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\" of table \"%s\" does not exist", name,
					   RelationGetRelationName(table)));
	return number;
}

static TgAttachment
read_options(Relation table, const char *column, const char *model, const Jsonb *options)
{
	static const char *const keys[] = {"features", "mode", "version_column", NULL};
	TgAttachment attachment = {.relid = RelationGetRelid(table)};
	List *features;
	ListCell *cell;

	tg_options_check(options, keys);
	attachment.model = tg_model_name_parse(model);
	attachment.mode = tg_option_choice(options, "mode", tg_mode_names);
	attachment.score = find_column(table, column);
	if (tg_option_given(options, "version_column"))
		attachment.version = find_column(table, tg_option_string(options, "version_column", NULL));
	features = tg_option_strings(options, "features");
	foreach(cell, features)
	{
		AttrNumber feature = find_column(table, lfirst(cell));

		if (feature == attachment.score || feature == attachment.version ||
			list_member_int(attachment.features, feature))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" is named twice", (char *) lfirst(cell)));
		attachment.features = lappend_int(attachment.features, feature);
	}
	if (attachment.version == attachment.score)
		ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
				errmsg("column \"%s\" is named twice", column));
	return attachment;
}

static TG_NORETURN void
refuse(Relation table, const char *detail, const char *hint)
{
	ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
			errmsg("cannot keep the scores of table \"%s\" right", RelationGetRelationName(table)),
			errdetail_internal("%s", detail), hint != NULL ? errhint("%s", hint) : 0);
}

List *
tg_attach_key(Relation table)
{
	Oid constraint;
	Bitmapset *members = get_primary_key_attnos(RelationGetRelid(table), true, &constraint);
	List *key = NIL;

	for (int member = -1; (member = bms_next_member(members, member)) >= 0;)
		key = lappend_int(key, member + FirstLowInvalidHeapAttributeNumber);
	if (key == NIL)
		ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
				errmsg("mode \"statement\" needs a primary key, and table \"%s\" has none",
					   RelationGetRelationName(table)),
				errhint("Add one, or use mode \"row\"."));
	return key;
}

static void
check_table(Relation table, TgMode mode, const List *family)
{
	if (table->rd_rel->relkind == RELKIND_RELATION && list_length(family) > 1)
		refuse(table, "Its triggers do not fire for rows of the tables that inherit from it.",
			   "Use declarative partitions.");
	if (mode == TG_MODE_ROW)
		return;
	if (table->rd_rel->relkind == RELKIND_PARTITIONED_TABLE ||
		has_superclass(RelationGetRelid(table)))
		refuse(table,
			   "Mode \"statement\" sees only statements that name the table, and its rows can be "
			   "written through a parent or a partition.",
			   "Use mode \"row\".");
	tg_attach_key(table);
}

static bool
type_is_not_null(Oid type)
{
	Type tuple = typeidType(type);
	bool not_null = ((Form_pg_type) GETSTRUCT(tuple))->typnotnull;
	Oid base = ((Form_pg_type) GETSTRUCT(tuple))->typbasetype;

	ReleaseSysCache(tuple);
	return not_null || (OidIsValid(base) && type_is_not_null(base));
}

/* For the score and the version column, in the table and in each partition. */
static void
check_written_column(Relation table, const char *name, TgMode mode)
{
	AttrNumber number = find_column(table, name);
	Form_pg_attribute column = TupleDescAttr(RelationGetDescr(table), number - 1);
	List *others = tg_attachment_list(RelationGetRelid(table));
	ListCell *cell;

	if (column->attgenerated != '\0' || column->attidentity != '\0')
		refuse(table, psprintf("Column \"%s\" is generated.", name), NULL);
	if (mode == TG_MODE_STATEMENT && (column->attnotnull || type_is_not_null(column->atttypid)))
		refuse(table,
			   psprintf("Column \"%s\" is NOT NULL, and mode \"statement\" fills it after the row "
						"is written.",
						name),
			   "Allow NULL, or use mode \"row\".");
	if (has_partition_attrs(table, bms_make_singleton(number - FirstLowInvalidHeapAttributeNumber),
							&(bool){false}))
		refuse(table, psprintf("Column \"%s\" is part of the partition key.", name), NULL);
	foreach(cell, others)
	{
		const TgAttachment *other = lfirst(cell);

		if (other->score == number || other->version == number)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("column \"%s\" of table \"%s\" is already attached to model \"%s\"",
						   name, RelationGetRelationName(table), tg_model_name_text(&other->model)),
					errhint("Use tgraph.detach first."));
		if (list_member_int(other->features, number))
			refuse(table,
				   psprintf("Column \"%s\" is a feature of column \"%s\", which is scored first.",
							name, get_attname(other->relid, other->score, false)),
				   "Detach that column, and attach it again after this one.");
	}
}

void
tg_attach_check_fires_last(Relation table)
{
	for (int i = 0; table->trigdesc != NULL && i < table->trigdesc->numtriggers; i++)
	{
		const Trigger *trigger = &table->trigdesc->triggers[i];

		if (TRIGGER_FOR_ROW(trigger->tgtype) && TRIGGER_FOR_BEFORE(trigger->tgtype) &&
			(TRIGGER_FOR_INSERT(trigger->tgtype) || TRIGGER_FOR_UPDATE(trigger->tgtype)) &&
			strncmp(trigger->tgname, TRIGGER_PREFIX, strlen(TRIGGER_PREFIX)) > 0)
			refuse(table,
				   psprintf("Trigger \"%s\" would fire later, and could change a feature.",
							trigger->tgname),
				   "Rename it to sort before \"" TRIGGER_PREFIX "\", or use mode \"statement\".");
	}
}

/* Checks the table and its partitions, and gives the attachment a number that none of them has. */
static void
check_family(Relation table, TgAttachment *attachment)
{
	List *family = find_all_inheritors(attachment->relid, ShareRowExclusiveLock, NULL);
	ListCell *cell;
	ListCell *other;

	check_table(table, attachment->mode, family);
	attachment->number = 1;
	foreach(cell, family)
	{
		Relation member = table_open(lfirst_oid(cell), NoLock);
		List *triggers = tg_attachment_triggers(lfirst_oid(cell));

		if (member->rd_rel->relkind == RELKIND_FOREIGN_TABLE)
			refuse(
				table,
				psprintf("Partition \"%s\" is a foreign table.", RelationGetRelationName(member)),
				"Attach the model on the server that has the rows.");
		check_written_column(member, get_attname(attachment->relid, attachment->score, false),
							 attachment->mode);
		if (attachment->version != InvalidAttrNumber)
			check_written_column(member, get_attname(attachment->relid, attachment->version, false),
								 attachment->mode);
		if (attachment->mode == TG_MODE_ROW)
			tg_attach_check_fires_last(member);
		foreach(other, triggers)
			attachment->number =
				Max(attachment->number, ((TgAttachedTrigger *) lfirst(other))->number + 1);
		table_close(member, NoLock);
	}
}

/* A later version may read other columns than those that the attachment has recorded. */
static void
check_order(Relation table, const TgAttachment *attachment, const List *features)
{
	List *others = tg_attachment_list(RelationGetRelid(table));
	ListCell *cell;

	foreach(cell, others)
	{
		const TgAttachment *other = lfirst(cell);

		if (other->number > attachment->number && list_member_int(features, other->score))
			refuse(table,
				   psprintf("The model reads column \"%s\", which is scored later.",
							get_attname(other->relid, other->score, false)),
				   "Detach the column that follows the model, and attach it again after that one.");
	}
}

/*
 * Checks the model, as it now is, against the columns, and returns those that it reads.
 *
 * The code of a column's type must not run as whoever happens to deploy. Nor may a stranger become
 * the table's owner: their search_path, or a policy on their model, would choose what then runs.
 * So a stranger's check is bare.
 */
static List *
check_model(Relation table, const TgAttachment *attachment)
{
	int settings = NewGUCNestLevel();
	bool bare = !tg_table_ownercheck(RelationGetRelid(table), GetUserId());
	TgColumnScope scope;
	List *features;
	int security;
	Oid user;

	GetUserIdAndSecContext(&user, &security);
	if (!bare)
		SetUserIdAndSecContext(table->rd_rel->relowner, security | SECURITY_RESTRICTED_OPERATION);
	PushActiveSnapshot(GetLatestSnapshot());
	tg_column_enter(&scope, table, attachment);
	features = tg_column_check(table, attachment, bare);
	check_order(table, attachment, features);
	tg_column_leave(&scope);
	PopActiveSnapshot();
	AtEOXact_GUC(false, settings);
	SetUserIdAndSecContext(user, security);
	return features;
}

static void
explain_check(void *argument)
{
	errcontext(
		"checking that the version to deploy fits the columns that the model is attached to");
}

void
tg_attach_check_live(const TgModelName *model)
{
	List *users = tg_attachment_users(model, tg_table_find(model));
	ErrorContextCallback context = {error_context_stack, explain_check};
	ListCell *cell;

	CommandCounterIncrement();
	error_context_stack = &context;
	foreach(cell, users)
	{
		const TgAttachment *listed = lfirst(cell);
		const TgAttachment *attachment;
		Relation table;

		if (listed->model.version != TG_LIVE_VERSION || listed->inherited ||
			(table = try_relation_open(listed->relid, AccessShareLock)) == NULL)
			continue;

		/* It may have been detached while we waited for the lock. */
		attachment = tg_attachment_by_number(table, listed->number);
		if (attachment != NULL &&
			strcmp(tg_model_name_text(&attachment->model), tg_model_name_base(model)) == 0)
			check_model(table, attachment);
		relation_close(table, AccessShareLock);
	}
	error_context_stack = context.previous;
}

/* A deploy or a drop must see the triggers, or else be done before they are checked. */
static void
hold_model(const TgModelName *model)
{
	Oid relid = tg_table_find(model);

	if (OidIsValid(relid))
		LockRelationOid(relid, RowExclusiveLock);
}

static void
execute(const char *sql)
{
	if (SPI_execute(sql, false, 0) != SPI_OK_UTILITY)
		elog(ERROR, "could not run \"%s\"", sql);
}

static ObjectAddress
create_trigger(const TgAttachment *attachment, const char *suffix, const char *events,
			   const char *clauses, const char *call)
{
	const char *name = psprintf(TRIGGER_PREFIX "%04d_%s", attachment->number, suffix);

	execute(psprintf("CREATE TRIGGER %s %s ON %s %s EXECUTE FUNCTION tgraph.%s",
					 quote_identifier(name), events, tg_owner_query_table(attachment->relid),
					 clauses, call));
	return (ObjectAddress){TriggerRelationId, get_trigger_oid(attachment->relid, name, false)};
}

static void
create_worker(const TgAttachment *attachment, const ObjectAddress *holder, const char *suffix,
			  const char *events, const char *clauses)
{
	ObjectAddress worker = create_trigger(attachment, suffix, events, clauses,
										  psprintf(TG_SCORE_FUNCTION "(%d)", attachment->number));

	recordDependencyOn(&worker, holder, DEPENDENCY_AUTO);
}

static void
create_triggers(const TgAttachment *attachment)
{
	ObjectAddress holder =
		create_trigger(attachment, "columns",
					   psprintf("BEFORE UPDATE OF %s", tg_attachment_columns_sql(attachment)),
					   psprintf("FOR EACH %s", tg_mode_names[attachment->mode]),
					   psprintf(TG_HOLD_FUNCTION "(%s)", tg_attachment_arguments_sql(attachment)));

	if (attachment->mode == TG_MODE_ROW)
	{
		create_worker(attachment, &holder, "score", "BEFORE INSERT OR UPDATE", "FOR EACH ROW");
		return;
	}
	create_worker(attachment, &holder, "start", "BEFORE INSERT OR UPDATE", "");
	create_worker(attachment, &holder, "insert", "AFTER INSERT", "REFERENCING NEW TABLE new_rows");
	create_worker(attachment, &holder, "update", "AFTER UPDATE",
				  "REFERENCING OLD TABLE old_rows NEW TABLE new_rows");

	/* PostgreSQL lets no table with such a trigger become a partition or a child. */
	create_worker(attachment, &holder, "no_parent", "AFTER INSERT",
				  "REFERENCING NEW TABLE new_rows FOR EACH ROW WHEN (false)");
}

void
tg_attach_column(Oid relid, const char *column, const char *model, const Jsonb *options)
{
	Relation table = tg_attach_open_table(relid, ShareRowExclusiveLock);
	TgAttachment attachment;
	List *features;
	ListCell *cell;

	SPI_connect();
	attachment = read_options(table, column, model, options);
	check_family(table, &attachment);
	hold_model(&attachment.model);
	features = check_model(table, &attachment);
	if (attachment.features == NIL)
		foreach(cell, features)
		{
			attachment.features = lappend_int(attachment.features, lfirst_int(cell));
			attachment.names =
				lappend(attachment.names, get_attname(relid, lfirst_int(cell), false));
		}
	relation_close(table, NoLock);
	create_triggers(&attachment);
	SPI_finish();
}

void
tg_detach_column(Oid relid, const char *column)
{
	const TgAttachment *attachment;
	List *triggers;
	ListCell *cell;

	relation_close(tg_attach_open_table(relid, AccessExclusiveLock), NoLock);
	SPI_connect();
	attachment = tg_attachment_of_column(relid, column);
	if (attachment->inherited)
		ereport(ERROR, errcode(ERRCODE_DEPENDENT_OBJECTS_STILL_EXIST),
				errmsg("column \"%s\" of partition \"%s\" is attached through its parent", column,
					   get_rel_name(relid)),
				errhint("Detach it there."));

	/* One that depends on another may have gone with it. */
	triggers = tg_attachment_triggers(relid);
	foreach(cell, triggers)
	{
		const TgAttachedTrigger *trigger = lfirst(cell);

		if (trigger->number == attachment->number &&
			OidIsValid(get_trigger_oid(relid, trigger->name, true)))
			execute(psprintf("DROP TRIGGER %s ON %s", quote_identifier(trigger->name),
							 tg_owner_query_table(relid)));
	}
	SPI_finish();
}
