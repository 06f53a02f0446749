/*
 * node.h
 *	  The batch node: a Custom Scan that scores blocks of its child's rows.
 *
 * Its custom_scan_tlist is all that describes it. First come the child's columns that are passed
 * on, then the calls that its qual needs, then the other calls. A call's model is a Const or a
 * column of the child. Each of its features is one of those, or a column of the table that the
 * child scans; a lone feature may also be that table's whole row, or a ROW or ARRAY of the above.
 */
#ifndef TG_SCORING_NODE_H
#define TG_SCORING_NODE_H

#include "nodes/execnodes.h"
#include "nodes/extensible.h"

/*
 * How many of a plan node's rows will be asked for. Reading ahead of that could raise an error from
 * a row that nobody wanted.
 */
typedef struct TgDemand
{
	bool all;		/* once the first has been, but for the following */
	bool streaming; /* not if the executor is asked for only some of the statement's rows */
	List
		*hash_joins; /* nor before these (by plan_node_id) have found their inner sides not empty */
} TgDemand;

extern void tg_batch_node_register(void);

/* Makes an empty node. The first qual_calls calls are the qual's. */
extern CustomScan *tg_batch_node_create(const TgDemand *demand, int qual_calls);

/*
 * Tells the nodes of a running plan whether all its rows are wanted. Until then none reads ahead.
 */
extern void tg_batch_nodes_start(PlanState *top, bool all_rows);

#endif /* TG_SCORING_NODE_H */
