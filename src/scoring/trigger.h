/*
 * trigger.h
 *	  What the triggers of an attachment do.
 */
#ifndef TG_SCORING_TRIGGER_H
#define TG_SCORING_TRIGGER_H

#include "commands/trigger.h"

/* Returns the row to write, if there is one. What lasts for the statement is kept in function. */
extern HeapTuple tg_trigger_fire(TriggerData *event, FmgrInfo *function);

/* The row that a trigger which changes nothing returns. */
extern HeapTuple tg_trigger_unchanged(const TriggerData *event);

#endif /* TG_SCORING_TRIGGER_H */
