/*
 * tuple.c
 *	  Finding fixed-width columns in a heap tuple without deforming it.
 */
#include "postgres.h"

#include "features/tuple.h"

bool
tg_span_init(TgSpan *span, TupleDesc row, int first, int end)
{
	*span = (TgSpan){row, first, end, 0};
	for (int i = 0; i < end; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(row, i);

		if (i >= first && attribute->attlen < 0)
			return false;
		if (i >= first || span->start < 0)
			continue;
		span->start =
			attribute->attlen < 0
				? -1
				: (int) att_align_nominal(span->start, attribute->attalign) + attribute->attlen;
	}
	return true;
}

int *
tg_span_offsets(const TgSpan *span, int phase)
{
	int *offsets = palloc(sizeof(int) * span->end);
	int next = phase;

	for (int i = span->first; i < span->end; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(span->row, i);

		offsets[i] = (int) att_align_nominal(next, attribute->attalign);
		next = offsets[i] + attribute->attlen;
	}
	return offsets;
}

int
tg_span_find(const TgSpan *span, HeapTupleHeader tuple)
{
	const char *data = (const char *) tuple + tuple->t_hoff;
	bool has_nulls = (tuple->t_infomask & HEAP_HASNULL) != 0;
	uintptr_t start = 0;

	if (HeapTupleHeaderGetNatts(tuple) < span->end)
		return -1;
	for (int i = span->first; has_nulls && i < span->end; i++)
	{
		if (i % BITS_PER_BYTE == 0 && tuple->t_bits[i / BITS_PER_BYTE] == 0xFF)
			i += BITS_PER_BYTE - 1;
		else if (att_isnull(i, tuple->t_bits))
			return -1;
	}
	for (int i = 0; i < span->first; i++)
	{
		Form_pg_attribute attribute = TupleDescAttr(span->row, i);

		if (has_nulls && att_isnull(i, tuple->t_bits))
			continue;
		start = att_align_pointer(start, attribute->attalign, attribute->attlen, data + start);
		start = att_addlength_pointer(start, attribute->attlen, data + start);
	}
	return (int) start;
}
