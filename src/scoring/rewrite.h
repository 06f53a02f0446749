/*
 * rewrite.h
 *	  Putting batch nodes into a statement's plan as it starts to run.
 */
#ifndef TG_SCORING_REWRITE_H
#define TG_SCORING_REWRITE_H

/* Installs the executor's hooks. Planning a call of predict loads the library in time for them. */
extern void tg_rewrite_init(void);

#endif /* TG_SCORING_REWRITE_H */
