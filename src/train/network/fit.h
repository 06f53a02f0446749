/*
 * fit.h
 *	  The state of the aggregate tgraph.fit: a model, and the rows to train it on.
 *
 * It lives in the aggregate's memory context, which must be current in all but tg_fit_add and
 * tg_fit_finish.
 */
#ifndef TG_TRAIN_NETWORK_FIT_H
#define TG_TRAIN_NETWORK_FIT_H

#include "features/binding.h"
#include "features/reader.h"
#include "train/network/network.h"
#include "train/spellings.h"

typedef struct TgFit
{
	const struct varlena *model;
	const Jsonb *options; /* may be NULL */
	TgReader y;
	TgNetwork network; /* has no rows until the first has shown its inputs' shapes */
	int nfeatures;	   /* the inputs that x feeds; y feeds one more if the graph has the loss */
	bool takes_missing;
	TgBinding *binding; /* NULL in a state that only receives rows */

	/* A row holds each input, and then the target unless that is an input: elements, or a label's
	 * key. */
	size_t *offsets;
	TgType target;
	bool labelled;
	TgSpellings labels;
	TgKeyMap *classes; /* from a label's key to its index, once all rows are in */
} TgFit;

/* fcinfo is that of the aggregate's function. Copies the model and the options. */
extern TgFit *tg_fit_create(FunctionCallInfo fcinfo, Datum model, const Jsonb *options, Oid y_type);
extern void tg_fit_bind(TgFit *fit, Oid x_type);
extern void tg_fit_add(FunctionCallInfo fcinfo, TgFit *fit, NullableDatum x, NullableDatum y);

/* For parallel plans. Receiving into NULL makes a new state. */
extern void tg_fit_send(TgFit *fit, StringInfo message);
extern TgFit *tg_fit_receive(FunctionCallInfo fcinfo, TgFit *fit, StringInfo message);

/* The trained model. The state must have rows, and is of no use afterwards. */
extern Datum tg_fit_finish(TgFit *fit);

/* The rest is for fit.c. */

/* Decides how targets are kept, given the prediction's type for one row. */
extern size_t tg_fit_target_arrange(TgFit *fit, TgType prediction);

/* False if y is missing. */
extern bool tg_fit_target_read(TgFit *fit, Datum y, char *to);

/* Matches the rows' labels to classes, and names the model's classes after them if it can. */
extern void tg_fit_target_learn(TgFit *fit);

/* The class that a row's label stands for. */
extern int64 tg_fit_target_class(const TgFit *fit, const char *from);

#endif /* TG_TRAIN_NETWORK_FIT_H */
