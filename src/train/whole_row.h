/*
 * whole_row.h
 *	  A shorter way from a table's tuple to an aggregate's whole-row argument.
 */
#ifndef TG_TRAIN_WHOLE_ROW_H
#define TG_TRAIN_WHOLE_ROW_H

#include "fmgr.h"

/*
 * For a transition function to call at the start of a group. If the aggregate reads whole rows
 * straight from the scan of a table, that scan copies its tuples from then on. Calling it again, or
 * under any other plan, does nothing.
 */
extern void tg_whole_row_speed_up(FunctionCallInfo fcinfo);

#endif /* TG_TRAIN_WHOLE_ROW_H */
