/*
 * owner_query.h
 *	  Running a statement that joins a table to a list of rows, with its owner's privileges.
 */
#ifndef TG_SCORING_OWNER_QUERY_H
#define TG_SCORING_OWNER_QUERY_H

#include "utils/tuplestore.h"

#include "scoring/attachment.h"

/* What the statement calls the list. */
#define TG_GIVEN_ROWS "given"

typedef struct TgGivenRows
{
	Tuplestorestate *store;
	TupleDesc descriptor;
	double estimate; /* how many the planner is to expect */
} TgGivenRows;

/* The table's name as SQL. */
extern const char *tg_owner_query_table(Oid relid);

/*
 * The table must be the first that the statement names. A SELECT's rows are added to result; an
 * UPDATE must set only the attachment's columns, to what is right. It runs in a new snapshot, and
 * returns the number of rows.
 */
extern uint64 tg_owner_query_run(Relation table, const TgAttachment *attachment, const char *sql,
								 const TgGivenRows *given, Tuplestorestate *result);

#endif /* TG_SCORING_OWNER_QUERY_H */
