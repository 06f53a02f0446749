/*
 * arguments.c
 *	  Matching a call's arguments to the parameters of a layer or an initialiser, and reading them.
 */
#include "postgres.h"

#include "frontend/define/internal.h"
#include "graph/spelling.h"
#include "tensor/text.h"

static int
find_name(const char *const *lists, const char *name)
{
	for (int i = 0; lists[i] != NULL; i++)
		if (tg_spelling_find(lists[i], name) != NULL)
			return i;
	return -1;
}

static char *
own_name(const char *names)
{
	return pnstrdup(names, strcspn(names, " "));
}

static char *
list_names(const char *const *lists)
{
	StringInfoData text;

	initStringInfo(&text);
	for (int i = 0; lists[i] != NULL; i++)
		appendStringInfo(&text, "%s%s", i > 0 ? ", " : "", own_name(lists[i]));
	return text.len > 0 ? text.data : pstrdup("none");
}

TgArguments
tg_arguments_bind(TgDefiner *definer, const TgExpr *call, const char *const *parameters)
{
	TgArguments arguments = {definer, call, parameters};
	List *names = NIL;
	ListCell *cell;

	for (int i = 0; parameters[i] != NULL; i++)
		names = lappend(names, own_name(parameters[i]));
	Assert(list_length(names) <= TG_MAX_PARAMETERS);

	foreach(cell, call->operands)
	{
		const TgExpr *argument = lfirst(cell);
		const char *keyword = argument->keyword;
		int place = keyword ? find_name(parameters, keyword) : foreach_current_index(cell);

		definer->at = keyword ? argument->keyword_at : argument->at;
		if (place < 0 || place >= list_length(names))
			ereport(ERROR, errcode(ERRCODE_UNDEFINED_PARAMETER),
					keyword ? errmsg("%s has no argument \"%s\"", tg_name_text(call->text),
									 tg_name_text(keyword))
							: errmsg("too many arguments for %s", tg_name_text(call->text)),
					errdetail("It takes %s.", list_names(parameters)),
					keyword ? tg_spelling_errhint(keyword, names, NULL) : 0);
		if (arguments.given[place] != NULL)
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_OBJECT),
					errmsg("argument \"%s\" is given twice", (char *) list_nth(names, place)));
		arguments.given[place] = argument;
	}
	definer->at = call->at;
	return arguments;
}

const TgExpr *
tg_argument_optional(const TgArguments *arguments, const char *name)
{
	int place = find_name(arguments->parameters, name);
	const TgExpr *argument = place >= 0 ? arguments->given[place] : NULL;

	arguments->definer->at = argument ? argument->at : arguments->call->at;
	return argument;
}

const TgExpr *
tg_argument_required(const TgArguments *arguments, const char *name)
{
	const TgExpr *argument = tg_argument_optional(arguments, name);

	if (argument == NULL)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_PARAMETER),
				errmsg("%s needs the argument \"%s\"", tg_name_text(arguments->call->text), name));
	return argument;
}

void
tg_argument_refuse(const TgArguments *arguments, const char *name, const char *expected)
{
	tg_argument_optional(arguments, name);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("argument \"%s\" of %s must be %s", name, tg_name_text(arguments->call->text),
				   expected));
}

double
tg_argument_number(const TgArguments *arguments, const char *name, double fallback, double min,
				   double max)
{
	const TgExpr *argument = tg_argument_optional(arguments, name);
	TgTensor value;
	double number;

	if (argument == NULL)
		return fallback;
	value = tg_define_constant(arguments->definer, argument, TG_FLOAT64);
	if (value.type.rank != 0 || value.type.dtype == TG_STRING)
		tg_argument_refuse(arguments, name, "a number");
	number = tg_tensor_get_double(&value, 0);
	if (!(number >= min && number <= max))
		tg_argument_refuse(arguments, name, psprintf("between %g and %g", min, max));
	return number;
}

int64 *
tg_argument_lengths(const TgArguments *arguments, const char *name, int count, int64 fallback,
					int64 min)
{
	const TgExpr *argument = fallback < min ? tg_argument_required(arguments, name)
											: tg_argument_optional(arguments, name);
	TgTensor value = {TG_SCALAR_TYPE(TG_INT64), &fallback};
	int64 *lengths = palloc(count * sizeof(int64));

	if (argument != NULL)
		value = tg_define_constant(arguments->definer, argument, TG_INT64);
	if (!tg_dtype_is_integer(value.type.dtype) ||
		(value.type.rank != 0 && !tg_shape_equal(&value.type, &TG_TYPE(TG_INT64, count))))
		tg_argument_refuse(arguments, name,
						   count == 1 ? "an integer"
									  : psprintf("an integer or a list of %d", count));
	for (int i = 0; i < count; i++)
	{
		lengths[i] = tg_tensor_get_int(&value, value.type.rank == 0 ? 0 : i);
		if (lengths[i] < min || lengths[i] > PG_INT32_MAX)
			tg_argument_refuse(arguments, name,
							   psprintf("between %lld and %d", (long long) min, PG_INT32_MAX));
	}
	return lengths;
}

const char *
tg_argument_word(const TgExpr *expression)
{
	const TgString *string;

	if (expression->kind == TG_EXPR_NAME)
		return expression->text;
	if (expression->kind != TG_EXPR_LITERAL ||
		(*expression->text != '"' && *expression->text != '\''))
		return NULL;
	string = tg_tensor_parse(expression->text, TG_STRING)->data;
	return pnstrdup(string->bytes, string->length);
}

int
tg_argument_choice(const TgArguments *arguments, const char *name, const char *const *choices)
{
	const TgExpr *argument = tg_argument_optional(arguments, name);
	const char *word = argument ? tg_argument_word(argument) : own_name(choices[0]);
	int place = word ? find_name(choices, word) : -1;

	if (place < 0)
		tg_argument_refuse(arguments, name, psprintf("one of %s", list_names(choices)));
	return place;
}
