/*
 * integers.h
 *	  How a missing value can be fed to an integer input, which has no NaN.
 */
#ifndef TG_FEATURES_INTEGERS_H
#define TG_FEATURES_INTEGERS_H

#include "features/signature.h"

/* Gives each integer input a float type, or a marker, where the graph allows one. */
extern void tg_integers_allow_missing(TgSignature *signature, const TgGraph *graph);

#endif /* TG_FEATURES_INTEGERS_H */
