/*
 * normalizer.c
 *	  StringNormalizer: drops stop words and changes case, in the same way under every locale.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "ops/call.h"
#include "ops/keys.h"
#include "ops/text/unicode.h"

typedef enum CaseChange
{
	CASE_NONE,
	CASE_LOWER,
	CASE_UPPER
} CaseChange;

typedef struct Normalizer
{
	CaseChange change;
	bool case_sensitive;
	const TgKeyTable *stop_words; /* NULL if there are none */
} Normalizer;

static bool
is_stop_word(const Normalizer *normalizer, TgString word)
{
	int32 place;

	CHECK_FOR_INTERRUPTS();
	if (normalizer->stop_words == NULL)
		return false;
	if (!normalizer->case_sensitive)
		word = tg_unicode_change_case(word, false);
	tg_keys_find(normalizer->stop_words, TG_STRING, &word, 1, &place);
	return place != TG_NO_KEY;
}

static Normalizer *
read_normalizer(const TgCall *call)
{
	static const char *const changes[] = {"NONE", "LOWER", "UPPER", NULL};
	Normalizer *normalizer = palloc0(sizeof(Normalizer));
	int64 count;
	const TgString *words = tg_node_strings(call->node, "stopwords", &count);
	TgTensor *keys = tg_tensor_create(TG_TYPE(TG_STRING, count));

	normalizer->change = tg_node_choice(call->node, "case_change_action", changes);
	normalizer->case_sensitive = tg_node_int(call->node, "is_case_sensitive", 0) != 0;
	for (int64 i = 0; i < count; i++)
		((TgString *) keys->data)[i] =
			normalizer->case_sensitive ? words[i] : tg_unicode_change_case(words[i], false);
	if (count > 0)
		normalizer->stop_words = tg_call_key_places(call, keys);
	return normalizer;
}

/* If no string is left, the output is one empty one; so a single string always gives one. */
static bool
infer_normalizer(TgCall *call)
{
	const TgTensor *x = call->in[0];
	int64 count = tg_type_count(&x->type);
	int64 kept = count;
	Normalizer *normalizer;

	tg_unicode_require(call->node);
	tg_expect_dtype(call->node, 0, TG_DTYPE_BIT(TG_STRING));
	tg_expect_rank(call->node, 0, 1, 2);
	if (x->type.rank == 2)
		tg_expect_type(call->node, 0, TG_TYPE(TG_STRING, 1, x->type.dims[1]));
	call->params = normalizer = read_normalizer(call);
	if (normalizer->stop_words != NULL && count > 1)
	{
		if (x->data == NULL)
			return false;
		for (int64 i = 0; i < count; i++)
			kept -= is_stop_word(normalizer, ((const TgString *) x->data)[i]);
	}
	call->out[0] = x->type;
	call->out[0].dims[x->type.rank - 1] = Max(kept, 1);
	return true;
}

static void
run_normalizer(const TgRun *run)
{
	const Normalizer *normalizer = run->params;
	int64 count = tg_type_count(run->in[0].type);

	for (int64 row = 0; row < run->rows; row++)
	{
		const TgString *in = tg_operand_row(&run->in[0], row);
		TgString *out = tg_operand_row(&run->out[0], row);

		*out = tg_string("");
		for (int64 i = 0; i < count; i++)
			if (!is_stop_word(normalizer, in[i]))
				*out++ = normalizer->change == CASE_NONE
							 ? in[i]
							 : tg_unicode_change_case(in[i], normalizer->change == CASE_UPPER);
	}
}

static const TgOp normalizer_ops[] = {
	{.name = "StringNormalizer",
	 .min_inputs = 1,
	 .max_inputs = 1,
	 .attributes = "case_change_action is_case_sensitive locale stopwords",
	 .flags = TG_OP_MANY_ROWS,
	 .infer = infer_normalizer,
	 .run = run_normalizer},
};

TG_REGISTER_OPS(normalizer_ops);
