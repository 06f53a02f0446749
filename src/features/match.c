/*
 * match.c
 *	  Deciding which column feeds which part of a model's inputs, by name or by position.
 *
 * A wrong guess here would be a silent wrong answer, so whatever could be read in two ways is
 * refused.
 */
#include "postgres.h"

#include "catalog/pg_collation.h"
#include "common/string.h"
#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/formatting.h"

#include "features/match.h"

#define NO_COLUMN (-1)

/* How many names a message lists. */
#define MAX_LISTED 12

typedef struct Entry
{
	const char *key;
	int column;
} Entry;

typedef struct Matcher
{
	const TgColumns *columns;
	int nentries;
	Entry *exact;			 /* sorted by name */
	Entry *loose;			 /* sorted by loose_key; made on first use */
	const char **claimed_by; /* for each column, the name that it feeds */
} Matcher;

static char *
loose_key(const char *name)
{
	char *key =
		pg_is_ascii(name) ? pstrdup(name) : str_tolower(name, strlen(name), DEFAULT_COLLATION_OID);
	char *end = key;

	for (const char *next = key; *next != '\0'; next++)
		if (IS_HIGHBIT_SET(*next) || isalnum((unsigned char) *next))
			*end++ = pg_ascii_tolower(*next);
	*end = '\0';
	return key;
}

static int
compare_entries(const void *a, const void *b)
{
	return strcmp(((const Entry *) a)->key, ((const Entry *) b)->key);
}

static Entry *
index_columns(Matcher *matcher, bool loose)
{
	const TgColumns *columns = matcher->columns;
	Entry *entries = palloc(sizeof(Entry) * columns->count);

	matcher->nentries = 0;
	for (int i = 0; i < columns->count; i++)
		if (OidIsValid(columns->types[i]))
			entries[matcher->nentries++] =
				(Entry){loose ? loose_key(columns->names[i]) : columns->names[i], i};
	qsort(entries, matcher->nentries, sizeof(Entry), compare_entries);
	return entries;
}

static int
search(const Matcher *matcher, const Entry *entries, const char *key, const char *name)
{
	Entry wanted = {key, 0};
	const Entry *found =
		bsearch(&wanted, entries, matcher->nentries, sizeof(Entry), compare_entries);

	if (found == NULL)
		return NO_COLUMN;
	while (found > entries && compare_entries(found - 1, found) == 0)
		found--;
	if (found + 1 < entries + matcher->nentries && compare_entries(found, found + 1) == 0)
	{
		const char **names = matcher->columns->names;

		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("feature \"%s\" is ambiguous", name),
				errdetail("Both \"%s\" and \"%s\" match it.",
						  names[Min(found[0].column, found[1].column)],
						  names[Max(found[0].column, found[1].column)]),
				errhint("Give one column exactly that name."));
	}
	return found->column;
}

static int
find_column(Matcher *matcher, const char *name)
{
	int length = strlen(name);
	int column = search(matcher, matcher->exact, name, name);
	char *key;

	/* A column that was given a longer name has only its start. */
	if (column == NO_COLUMN && length >= NAMEDATALEN)
		column = search(matcher, matcher->exact,
						pnstrdup(name, pg_mbcliplen(name, length, NAMEDATALEN - 1)), name);
	if (column != NO_COLUMN)
		return column;
	if (matcher->loose == NULL)
		matcher->loose = index_columns(matcher, true);
	key = loose_key(name);
	return *key == '\0' ? NO_COLUMN : search(matcher, matcher->loose, key, name);
}

static void
claim(Matcher *matcher, int column, const char *name)
{
	const char *other = matcher->claimed_by[column];

	if (other != NULL && strcmp(other, name) != 0)
		ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("features \"%s\" and \"%s\" both match column \"%s\"", other, name,
					   matcher->columns->names[column]),
				errhint("Give each feature a column of exactly its name."));
	matcher->claimed_by[column] = name;
}

static void
list_name(StringInfo list, int *listed, const char *name)
{
	if (*listed < MAX_LISTED)
		appendStringInfo(list, "%s\"%s\"", *listed > 0 ? ", " : "", name);
	else if (*listed == MAX_LISTED)
		appendStringInfoString(list, " and more");
	++*listed;
}

static char *
list_columns(const TgColumns *columns)
{
	StringInfoData list;
	int listed = 0;

	initStringInfo(&list);
	for (int i = 0; i < columns->count; i++)
		if (OidIsValid(columns->types[i]))
			list_name(&list, &listed, columns->names[i]);
	return listed > 0 ? list.data : "nothing";
}

static TG_NORETURN void
report_absent(const TgSignature *signature, const TgColumns *columns, const TgInput *input,
			  const char *name)
{
	if (input->features == NULL && signature->ninputs == 1 && input->count != 1)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("the model has no feature names to match"),
				errdetail("Its input \"%s\" has shape %s, and no column has that name.",
						  input->name, tg_input_shape_text(input)),
				errhint("Name them with the option \"features\" when you import or attach the "
						"model, or pass the values separately, in the model's order."));
	ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN), errmsg("feature \"%s\" is absent", name),
			errdetail("Found %s.", list_columns(columns)),
			errhint("Add it under that name; NULL stands for a missing value."));
}

/* Returns the name of a feature that has no column, or NULL. */
static const char *
match_features(Matcher *matcher, const TgInput *input, int index, TgMatch *matches)
{
	for (int i = 0; i < input->count; i++)
	{
		CHECK_FOR_INTERRUPTS();
		matches[i] = (TgMatch){find_column(matcher, input->features[i]), index, i};
		if (matches[i].column == NO_COLUMN)
			return input->features[i];
	}
	for (int i = 0; i < input->count; i++)
		claim(matcher, matches[i].column, input->features[i]);
	return NULL;
}

static TgMatch *
match_by_name(const TgSignature *signature, const TgColumns *columns, const bool *single,
			  int *count)
{
	Matcher matcher = {.columns = columns, .claimed_by = palloc0(sizeof(char *) * columns->count)};
	int64 most = signature->ninputs;
	TgMatch *matches;

	for (int i = 0; i < signature->ninputs; i++)
		most += signature->inputs[i].features ? signature->inputs[i].count : 0;
	matches = palloc(sizeof(TgMatch) * most);
	matcher.exact = index_columns(&matcher, false);
	*count = 0;
	for (int i = 0; i < signature->ninputs; i++)
	{
		const TgInput *input = &signature->inputs[i];
		const char *absent =
			input->features ? match_features(&matcher, input, i, matches + *count) : input->name;
		int column;

		if (absent == NULL)
		{
			*count += input->count;
			continue;
		}

		/* A column that only happens to have the input's name does not stand in for features. */
		column = find_column(&matcher, input->name);
		if (column == NO_COLUMN || (input->features != NULL && single[column]))
			report_absent(signature, columns, input, absent);
		claim(&matcher, column, input->name);
		matches[(*count)++] = (TgMatch){column, i, TG_WHOLE_INPUT};
	}
	return matches;
}

void
tg_match_wrong_count(const TgSignature *signature, int64 found)
{
	long long expected = signature->count < 0 ? signature->ninputs : signature->count;
	StringInfoData list;
	int listed = 0;

	initStringInfo(&list);
	for (int i = 0; i < signature->ninputs && listed <= MAX_LISTED; i++)
	{
		const TgInput *input = &signature->inputs[i];

		for (int j = 0; input->features != NULL && j < input->count; j++)
			list_name(&list, &listed, input->features[j]);
		if (input->features == NULL)
			list_name(&list, &listed, input->name);
		if (input->features == NULL && input->count != 1 && listed <= MAX_LISTED)
			appendStringInfo(&list, " of shape %s", tg_input_shape_text(input));
	}
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg_plural("expected %lld feature, found %lld", "expected %lld features, found %lld",
						  expected, expected, (long long) found),
			errdetail("The model takes %s.", listed > 0 ? list.data : "no input"));
}

void
tg_match_shape(const TgSignature *signature, const TgInput *input, const TgType *given,
			   TgType *type)
{
	if (tg_input_fit(input, given, type))
		return;
	if (given->rank == 1 && input->count >= 0 && signature->ninputs == 1)
		tg_match_wrong_count(signature, given->dims[0]);
	ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("input \"%s\" takes shape %s, found %s", input->name, tg_input_shape_text(input),
				   tg_shape_text(given)),
			errhint("Pass one example, without the batch axis."));
}

static TgMatch *
match_by_position(const TgSignature *signature, int ncolumns, const bool *single, int *count)
{
	TgMatch *matches = palloc(sizeof(TgMatch) * ncolumns);
	int column = 0;

	*count = ncolumns;
	if (ncolumns == 1 && !single[0] && signature->ninputs > 1 && signature->count >= 0)
	{
		matches[0] = (TgMatch){0, TG_ALL_INPUTS, TG_WHOLE_INPUT};
		return matches;
	}

	/* With one column for each feature, none is a tensor, whatever it might be read as. */
	for (int i = 0; i < signature->ninputs; i++)
	{
		const TgInput *input = &signature->inputs[i];
		bool separate = signature->ninputs == 1 ? ncolumns > 1 : ncolumns == signature->count;
		int64 taken = 0;

		if (column == ncolumns)
			tg_match_wrong_count(signature, ncolumns);
		if (separate || (single[column] && (input->count >= 0 || signature->ninputs == 1)))
			taken = input->count >= 0 ? input->count : ncolumns;
		if (taken > ncolumns - column)
			tg_match_wrong_count(signature, ncolumns);
		for (int element = 0; element < Max(taken, 1); element++, column++)
			matches[column] = (TgMatch){column, i, taken > 0 ? element : TG_WHOLE_INPUT};
	}
	if (column < ncolumns)
		tg_match_wrong_count(signature, ncolumns);
	return matches;
}

static bool
may_be_anonymous(const TgColumns *columns)
{
	char made_up[1 + MAXINT8LEN + 1] = {'f'};

	if (columns->holder != TG_HOLDER_RECORD)
		return false;
	for (int i = 0; i < columns->count; i++)
	{
		pg_ltoa(i + 1, made_up + 1);
		if (strcmp(columns->names[i], made_up) != 0)
			return false;
	}
	return true;
}

/* The columns (int) that the model's names would lead to. NIL if one leads to none. */
static List *
follow_names(const TgSignature *signature, const TgColumns *columns)
{
	Matcher matcher = {.columns = columns};
	List *found = NIL;

	matcher.exact = index_columns(&matcher, false);
	for (const TgInput *input = signature->inputs; input < signature->inputs + signature->ninputs;
		 input++)
		for (int i = 0; i < (input->features != NULL ? input->count : 1); i++)
		{
			found = lappend_int(
				found,
				find_column(&matcher, input->features != NULL ? input->features[i] : input->name));
			if (llast_int(found) == NO_COLUMN)
				return NIL;
		}
	return found;
}

/* ROW(a, b) cannot be told from a subquery whose columns are called f1 and f2. */
static bool
goes_by_name(const TgSignature *signature, const TgColumns *columns)
{
	List *found;
	ListCell *cell;

	if (columns->names == NULL || !may_be_anonymous(columns))
		return columns->names != NULL;
	found = follow_names(signature, columns);
	if (found != NIL && signature->count >= 0 && columns->count != signature->count &&
		columns->count != signature->ninputs)
		return true;
	foreach(cell, found)
		if (lfirst_int(cell) != foreach_current_index(cell))
			ereport(
				ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
				errmsg("the row could be matched by name or by position"),
				errdetail(
					"Its columns have the names that ROW(...) gives, and the model takes those in another order."),
				errhint("Pass the values separately, or add a column of another name to the row."));
	return false;
}

TgMatch *
tg_match_columns(const TgSignature *signature, const TgColumns *columns, const bool *single,
				 int *count)
{
	/* An array is shared out among several inputs only if their lengths are known. */
	if (columns->holder == TG_HOLDER_ARRAY && signature->ninputs > 1 && signature->count < 0)
		tg_match_wrong_count(signature, 1);
	return goes_by_name(signature, columns)
			   ? match_by_name(signature, columns, single, count)
			   : match_by_position(signature, columns->count, single, count);
}
