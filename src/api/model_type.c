/*
 * model_type.c
 *	  Input and output of the type tgraph.model.
 *
 * The text form is the binary form in base64, which leaves the largest model well inside the 1 GB
 * that a line of COPY may have.
 */
#include "postgres.h"

#include "common/base64.h"
#include "fmgr.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"

#include "model/model.h"

/* Groups of three bytes, or four characters, between checks for interrupts. */
#define STEP_GROUPS (256 * 1024)

PG_FUNCTION_INFO_V1(tg_model_in);
Datum
tg_model_in(PG_FUNCTION_ARGS)
{
	const char *text = PG_GETARG_CSTRING(0);
	size_t length = strlen(text);
	size_t room = length / 4 * 3 + 3;
	bytea *model = palloc(VARHDRSZ + room);
	size_t size = 0;

	for (size_t done = 0; done < length; done += 4 * STEP_GROUPS)
	{
		int count = pg_b64_decode(text + done, Min(4 * STEP_GROUPS, length - done),
								  (void *) (VARDATA(model) + size), room - size);

		CHECK_FOR_INTERRUPTS();
		if (count < 0)
			ereport(ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
					errmsg("invalid input syntax for type tgraph.model"),
					errdetail("Expected base64, as a model prints."),
					errhint("Use tgraph.load for a model's name, and tgraph.import for a file."));
		size += count;
	}
	SET_VARSIZE(model, VARHDRSZ + size);
	tg_model_verify(model);
	PG_RETURN_POINTER(model);
}

PG_FUNCTION_INFO_V1(tg_model_out);
Datum
tg_model_out(PG_FUNCTION_ARGS)
{
	const bytea *model = PG_GETARG_BYTEA_PP(0);
	size_t size = VARSIZE_ANY_EXHDR(model);
	size_t room = (size + 2) / 3 * 4;
	char *text = palloc(room + 1);
	size_t length = 0;

	for (size_t done = 0; done < size; done += 3 * STEP_GROUPS)
	{
		CHECK_FOR_INTERRUPTS();
		length += pg_b64_encode((const void *) (VARDATA_ANY(model) + done),
								Min(3 * STEP_GROUPS, size - done), text + length, room - length);
	}
	text[length] = '\0';
	PG_RETURN_CSTRING(text);
}

PG_FUNCTION_INFO_V1(tg_model_recv);
Datum
tg_model_recv(PG_FUNCTION_ARGS)
{
	StringInfo message = (StringInfo) PG_GETARG_POINTER(0);
	int size = message->len - message->cursor;
	bytea *model = palloc(VARHDRSZ + size);

	SET_VARSIZE(model, VARHDRSZ + size);
	pq_copymsgbytes(message, VARDATA(model), size);
	tg_model_verify(model);
	PG_RETURN_POINTER(model);
}

PG_FUNCTION_INFO_V1(tg_model_send);
Datum
tg_model_send(PG_FUNCTION_ARGS)
{
	PG_RETURN_BYTEA_P(PG_GETARG_BYTEA_P_COPY(0));
}
