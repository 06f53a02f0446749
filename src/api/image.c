/*
 * image.c
 *	  tgraph.decode_image: the op DecodeImage on a bytea.
 */
#include "postgres.h"

#include "fmgr.h"

#include "ops/formula.h"
#include "tensor/datum.h"

static TgValue *
decode(TgBuilder *builder, int ninputs, TgValue **inputs, void *argument)
{
	return tg_emit(builder, "DecodeImage", inputs[0]);
}

PG_FUNCTION_INFO_V1(tg_decode_image);
Datum
tg_decode_image(PG_FUNCTION_ARGS)
{
	bytea *file = PG_GETARG_BYTEA_PP(0);
	TgTensor bytes = {TG_TYPE(TG_UINT8, VARSIZE_ANY_EXHDR(file)), VARDATA_ANY(file)};
	TgTensor image = tg_recipe_evaluate(decode, NULL, 1, &bytes);

	return tg_tensor_to_datum(&image);
}
