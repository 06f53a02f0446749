/*
 * owner_query.c
 *	  Running a statement that joins a table to a list of rows, with its owner's privileges.
 *
 * Whoever may write a row must get it scored, even without a right to read or update the table.
 * Becoming the owner would run the table's other triggers as the owner, under the writer's
 * search_path. So the current user stays, and only the checks are the owner's, as through a view.
 * SPI has no way to ask for that.
 */
#include "postgres.h"

#include "access/xact.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "executor/executor.h"
#include "executor/tstoreReceiver.h"
#include "miscadmin.h"
#include "parser/analyze.h"
#include "tcop/tcopprot.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/queryenvironment.h"
#include "utils/rel.h"
#include "utils/snapmgr.h"

#include "compat.h"
#include "scoring/owner_query.h"

const char *
tg_owner_query_table(Oid relid)
{
	return quote_qualified_identifier(get_namespace_name_or_temp(get_rel_namespace(relid)),
									  get_rel_name(relid));
}

static QueryEnvironment *
environment_of(const TgGivenRows *given)
{
	QueryEnvironment *environment = create_queryEnv();
	EphemeralNamedRelation rows = palloc0(sizeof(EphemeralNamedRelationData));

	rows->md.name = TG_GIVEN_ROWS;
	rows->md.tupdesc = given->descriptor;
	rows->md.enrtype = ENR_NAMED_TUPLESTORE;
	rows->md.enrtuples = given->estimate;
	rows->reldata = given->store;
	register_ENR(environment, rows);
	return environment;
}

/* The owner is needed here to find the table in its schema, and to be exempt from its policies. */
static Query *
analyze_as_owner(Relation table, const char *sql, QueryEnvironment *environment)
{
	Oid owner = table->rd_rel->relowner;
	Query *query;
	List *rewritten;
	int security;
	Oid user;

	GetUserIdAndSecContext(&user, &security);
	SetUserIdAndSecContext(owner, security | SECURITY_LOCAL_USERID_CHANGE | SECURITY_NOFORCE_RLS);
	query = parse_analyze_fixedparams(linitial(pg_parse_query(sql)), sql, NULL, 0, environment);
	if (linitial_node(RangeTblEntry, query->rtable)->relid != RelationGetRelid(table))
		ereport(ERROR, errcode(ERRCODE_T_R_SERIALIZATION_FAILURE),
				errmsg("the schema of table \"%s\" was renamed", RelationGetRelationName(table)));
	tg_query_first_permissions(query)->checkAsUser = owner;
	rewritten = pg_rewrite_query(query);
	SetUserIdAndSecContext(user, security);
	if (list_length(rewritten) != 1 || linitial(rewritten) != query)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot write scores to table \"%s\" because it has a rule on UPDATE",
					   RelationGetRelationName(table)));
	return query;
}

/*
 * Where nothing else can change a feature, the attachment's triggers would lock, copy and compare
 * each row only to find that none has. The descriptor that says what fires is the statement's own.
 */
static void
spare_triggers(ModifyTableState *update, const TgAttachment *attachment)
{
	const TupleConstr *constraints =
		RelationGetDescr(update->resultRelInfo->ri_RelationDesc)->constr;
	TriggerDesc *triggers = update->resultRelInfo->ri_TrigDesc;
	Trigger *end;

	if (triggers == NULL || (constraints != NULL && constraints->has_generated_stored))
		return;
	end = triggers->triggers + triggers->numtriggers;
	for (const Trigger *other = triggers->triggers; other < end; other++)
		if (TRIGGER_FOR_UPDATE(other->tgtype) && !tg_attachment_owns(attachment, other) &&
			((TRIGGER_FOR_BEFORE(other->tgtype) && TRIGGER_FOR_ROW(other->tgtype)) ||
			 other->tgoldtable != NULL || other->tgnewtable != NULL))
			return;

	for (Trigger *own = triggers->triggers; own < end; own++)
		if (tg_attachment_owns(attachment, own))
			own->tgenabled = TRIGGER_DISABLED;
	triggers->trig_update_before_row = false;
	update->mt_transition_capture = NULL;
}

uint64
tg_owner_query_run(Relation table, const TgAttachment *attachment, const char *sql,
				   const TgGivenRows *given, Tuplestorestate *result)
{
	MemoryContext work =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph query", ALLOCSET_DEFAULT_SIZES);
	MemoryContext caller = MemoryContextSwitchTo(work);
	QueryEnvironment *environment = environment_of(given);
	DestReceiver *receiver = CreateDestReceiver(result != NULL ? DestTuplestore : DestNone);
	QueryDesc *query;
	uint64 count;

	if (result != NULL)
		SetTuplestoreDestReceiverParams(receiver, result, caller, false, NULL, NULL);
	CommandCounterIncrement();
	PushCopiedSnapshot(GetTransactionSnapshot());
	UpdateActiveSnapshotCommandId();
	query =
		CreateQueryDesc(pg_plan_query(analyze_as_owner(table, sql, environment), sql, 0, NULL), sql,
						GetActiveSnapshot(), InvalidSnapshot, receiver, NULL, environment, 0);
	ExecutorStart(query, 0);
	if (query->operation == CMD_UPDATE)
		spare_triggers(castNode(ModifyTableState, query->planstate), attachment);
	tg_executor_run_all(query);
	count = query->estate->es_processed;
	ExecutorFinish(query);
	ExecutorEnd(query);
	FreeQueryDesc(query);
	PopActiveSnapshot();
	CommandCounterIncrement();
	MemoryContextSwitchTo(caller);
	MemoryContextDelete(work);
	return count;
}
