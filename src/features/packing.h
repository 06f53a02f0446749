/*
 * packing.h
 *	  Copying features straight from the bytes of a tuple, where they lie at fixed places.
 */
#ifndef TG_FEATURES_PACKING_H
#define TG_FEATURES_PACKING_H

#include "features/binding.h"
#include "features/reader.h"

/* Makes room in the current memory context for this many features. */
extern TgPacking *tg_packing_create(int count);

/* Adds a feature for an element of a float input. False if its type cannot be read this way. */
extern bool tg_packing_add(TgPacking *packing, int offset, TgElement source, int input, int element,
						   TgDtype dtype);

/* Writes what tg_binding_write would have. */
extern TgRowState tg_packing_write(const TgPacking *packing, const char *data, char *const *inputs);

#endif /* TG_FEATURES_PACKING_H */
