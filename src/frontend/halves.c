/*
 * halves.c
 *	  Casts to float16 and bfloat16, in standard ops on float32.
 *
 * Veltkamp's splitting rounds a normal number to fewer bits, with ties to even.
 */
#include "postgres.h"

#include "frontend/importer.h"
#include "graph/onnx.h"

#define NUMBER(number) tg_builder_scalar(builder, TG_FLOAT32, number)

static TgValue *
emit_rounding(TgBuilder *builder, TgValue *x, int dropped_bits)
{
	TgValue *scaled = tg_emit(builder, "Mul", x, NUMBER((1 << dropped_bits) + 1));

	return tg_emit(builder, "Add", tg_emit(builder, "Sub", x, scaled), scaled);
}

static TgValue *
emit_by_size(TgBuilder *builder, TgValue *size, double limit, TgValue *below, TgValue *above)
{
	return tg_emit(builder, "Where", tg_emit(builder, "Less", size, NUMBER(limit)), below, above);
}

TgValue *
tg_import_emit_cast(TgBuilder *builder, TgValue *value, int code)
{
	TgValue *x = tg_emit_cast(builder, value, tg_onnx_dtype(code));
	TgValue *size;
	TgValue *subnormal;
	TgValue *infinite;

	if (code != TG_ONNX_FLOAT16 && code != TG_ONNX_BFLOAT16)
		return x;
	size = tg_emit(builder, "Abs", x);

	/* Beyond this the splitting would overflow. */
	if (code == TG_ONNX_BFLOAT16)
		return emit_by_size(builder, size, 0x1p110, emit_rounding(builder, x, 16), x);

	/* The last place of 0.75 is the smallest float16. */
	subnormal = tg_emit(builder, "Sub", tg_emit(builder, "Add", x, NUMBER(0.75)), NUMBER(0.75));
	infinite = tg_emit(builder, "Mul", x, NUMBER(0x1p127));
	x = emit_by_size(builder, size, 0x1p-14, subnormal, emit_rounding(builder, x, 13));
	return emit_by_size(builder, size, 65520, x, infinite);
}
