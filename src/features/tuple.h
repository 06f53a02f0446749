/*
 * tuple.h
 *	  Finding fixed-width columns in a heap tuple without deforming it.
 *
 * A span is the attributes from the first that is wanted to the last. If all of them have a fixed
 * width and none is NULL, their places depend only on where the span starts: and since alignment is
 * to at most MAXIMUM_ALIGNOF bytes, only on that start's remainder, its phase.
 */
#ifndef TG_FEATURES_TUPLE_H
#define TG_FEATURES_TUPLE_H

#include "access/htup_details.h"
#include "executor/tuptable.h"
#include "storage/bufmgr.h"

#include "compat.h"

#define TG_SPAN_PHASES MAXIMUM_ALIGNOF

typedef struct TgSpan
{
	TupleDesc row;
	int first; /* counting from 0 */
	int end;
	int start; /* in a tuple with no NULL; -1 if that varies */
} TgSpan;

/* False if an attribute in the span has no fixed width. Its start can still be found. */
extern bool tg_span_init(TgSpan *span, TupleDesc row, int first, int end);

/* An attribute's offset from the span's start less its phase, for each attribute in the span. */
extern int *tg_span_offsets(const TgSpan *span, int phase);

/* Where the span starts in the tuple's data; -1 if one of its attributes is NULL or not there. */
extern int tg_span_find(const TgSpan *span, HeapTupleHeader tuple);

static inline int
tg_span_start(const TgSpan *span, HeapTupleHeader tuple)
{
	if (span->start >= 0 && !(tuple->t_infomask & HEAP_HASNULL) &&
		HeapTupleHeaderGetNatts(tuple) >= span->end)
		return span->start;
	return tg_span_find(span, tuple);
}

/* The span's first attribute, where that has no fixed width. */
static inline Datum
tg_span_value(const TgSpan *span, HeapTupleHeader tuple, int start)
{
	const FormData_pg_attribute *attribute = TupleDescAttr(span->row, span->first);
	const char *data = (const char *) tuple + tuple->t_hoff;

	return PointerGetDatum(
		data + att_align_pointer(start, attribute->attalign, attribute->attlen, data + start));
}

#define TG_PREFETCH_DISTANCE 2048
#define TG_CACHE_LINE 64

/*
 * A page's tuples lie from its end toward its start, against the way that processors prefetch. So
 * ask for the one that is some way on; past the start, the next buffer is the likeliest next page.
 * GCC drops calls of a function that only prefetches, unless it is inlined first.
 */
static pg_attribute_always_inline void
tg_prefetch_later_tuple(const BufferHeapTupleTableSlot *slot)
{
	ptrdiff_t length = slot->base.tuple->t_len;
	const char *later = (const char *) slot->base.tuple->t_data - Max(length, TG_PREFETCH_DISTANCE);
	const char *page;

	if (BufferIsInvalid(slot->buffer) || BufferIsLocal(slot->buffer))
		return;
	page = BufferGetBlock(slot->buffer);
	if (later < page)
		later = Min(later, page - length) + (ptrdiff_t) 2 * BLCKSZ;
	for (ptrdiff_t offset = 0; offset < length; offset += TG_CACHE_LINE)
		__builtin_prefetch(later + offset);
}

#endif /* TG_FEATURES_TUPLE_H */
