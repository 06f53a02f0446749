/*
 * categories.c
 *	  Which features of a LightGBM model were categorical columns of a data frame.
 *
 * The Python package saves each such column's categories, in column order, but not which columns
 * they were. Usually they are the features that LightGBM itself took as categorical. But it takes
 * an ordered column's codes as numbers, and may be told that plain integers are categories. So the
 * lists are matched to the features whose training values could have been their codes, and a file
 * that allows two matchings is refused until the option "categorical" settles it. Only lists of
 * text get the benefit of the doubt, since text that is given for a number is an error.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "frontend/import.h"
#include "frontend/lightgbm/text.h"

typedef struct Feature
{
	bool declared;	  /* as categorical */
	bool named;		  /* by the option */
	double min_codes; /* how many categories its values would need; infinite if they are no codes */
} Feature;

typedef enum Candidates
{
	NAMED,
	DECLARED,
	ALL
} Candidates;

typedef struct Matching
{
	const TgJson *lists;
	int nfeatures;
	Feature *features;
} Matching;

/* An info is "none" for a constant, "[min:max]" for numbers, and "-1:2:0:1" for categories. */
static Feature
read_feature(const char *info)
{
	Feature feature = {.declared = info[0] != '[' && strcmp(info, "none") != 0};

	for (const char *next = info + (info[0] == '['); strcmp(info, "none") != 0; next++)
	{
		char *end;
		double value = strtod(next, &end);
		bool is_code = value == floor(value) && (value >= 0 || feature.declared);

		feature.min_codes = is_code ? Max(feature.min_codes, value + 1) : INFINITY;
		next = end;
		if (*next != ':')
			break;
	}
	return feature;
}

/* The parameter also lists the categorical features that turned out to be constant. */
static void
read_declared(const TgLightgbmText *text, Matching *matching)
{
	const char *next = tg_lightgbm_line(&text->trailer, "[categorical_feature: ");

	while (next != NULL && isdigit((unsigned char) *next))
	{
		char *end;
		long feature = strtol(next, &end, 10);

		if (feature < matching->nfeatures)
			matching->features[feature].declared = true;
		next = end + (*end == ',');
	}
}

static void
mark_named(Matching *matching, const List *names, const List *wanted)
{
	ListCell *cell;

	foreach(cell, wanted)
	{
		char *name = pstrdup(lfirst(cell));
		int feature = 0;

		/* As LightGBM does to the names it saves. */
		for (char *space = name; (space = strchr(space, ' ')) != NULL;)
			*space = '_';
		while (feature < matching->nfeatures && strcmp(list_nth(names, feature), name) != 0)
			feature++;
		CHECK_FOR_INTERRUPTS();
		if (feature == matching->nfeatures)
			ereport(
				ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("option \"categorical\" names \"%s\", which is not a feature of the file",
					   tg_name_text(lfirst(cell))));
		matching->features[feature].named = true;
	}
}

/* Gives each list the earliest feature that fits, or the latest. NULL if some list gets none. */
static int *
match(const Matching *matching, Candidates candidates, bool backwards)
{
	int nlists = matching->lists->count;
	int *places = palloc(sizeof(int) * nlists);
	int matched = 0;

	for (int i = 0; i < matching->nfeatures && matched < nlists; i++)
	{
		int place = backwards ? matching->nfeatures - 1 - i : i;
		int list = backwards ? nlists - 1 - matched : matched;
		const Feature *feature = &matching->features[place];

		if ((candidates == NAMED ? feature->named : candidates == ALL || feature->declared) &&
			feature->min_codes <= matching->lists->items[list].count)
		{
			places[list] = place;
			matched++;
		}
	}
	return matched == nlists ? places : NULL;
}

/*
 * Whether a list has more categories than its feature was seen to use, while a feature that was not
 * declared uses exactly that many. An ordered column would look so.
 */
static bool
has_rival(const Matching *matching, const int *places)
{
	for (int list = 0; list < matching->lists->count; list++)
	{
		int count = matching->lists->items[list].count;

		CHECK_FOR_INTERRUPTS();
		if (matching->features[places[list]].min_codes == count)
			continue;
		for (int i = 0; i < matching->nfeatures; i++)
			if (!matching->features[i].declared && matching->features[i].min_codes == count)
				return true;
	}
	return false;
}

/* Whether a list of numbers would also fit another feature between its neighbours. */
static bool
numbers_could_move(const Matching *matching, const int *places)
{
	int nlists = matching->lists->count;

	for (int list = 0; list < nlists; list++)
	{
		const TgJson *categories = &matching->lists->items[list];
		int end = list + 1 < nlists ? places[list + 1] : matching->nfeatures;

		if (categories->count > 0 && categories->items[0].kind == TG_JSON_STRING)
			continue;
		for (int i = list > 0 ? places[list - 1] + 1 : 0; i < end; i++)
			if (i != places[list] && matching->features[i].min_codes <= categories->count)
				return true;
	}
	return false;
}

/* Each list's feature, or NULL if there is not exactly one way. */
static int *
match_uniquely(const Matching *matching, bool named)
{
	Candidates candidates = named ? NAMED : match(matching, DECLARED, false) ? DECLARED : ALL;
	int *earliest = match(matching, candidates, false);

	if (earliest == NULL || memcmp(earliest, match(matching, candidates, true),
								   sizeof(int) * matching->lists->count) != 0)
		return NULL;
	if (candidates == DECLARED &&
		(has_rival(matching, earliest) || numbers_could_move(matching, earliest)))
		return NULL;
	return earliest;
}

static TG_NORETURN void
refuse_doubt(const Matching *matching, const List *names)
{
	List *declared = NIL;

	for (int i = 0; i < matching->nfeatures; i++)
		if (matching->features[i].declared)
			declared = lappend(declared, list_nth(names, i));
	ereport(
		ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
		errmsg("cannot tell which features of the LightGBM model had categories"),
		errdetail(
			"The file has categories for %d columns of a data frame, but not their names. LightGBM took these as categorical: %s.",
			matching->lists->count, declared ? tg_import_join_names(declared) : "none"),
		errhint("List the columns whose type was category in the option \"categorical\"."));
}

void
tg_lightgbm_read_categories(const TgLightgbmText *text, TgBooster *booster)
{
	static const char key[] = "pandas_categorical";
	const char *saved = tg_lightgbm_line(&text->trailer, "pandas_categorical:");
	List *named = tg_import_names(booster->import, "categorical");
	Matching matching = {.nfeatures = booster->nfeatures};
	List *names;
	ListCell *cell;
	int *places;

	if (saved == NULL || strcmp(saved, "null") == 0)
		saved = "[]";
	matching.lists = tg_json_expect(tg_json_parse(saved, strlen(saved)), key, TG_JSON_ARRAY);
	if (named != NIL && list_length(named) != matching.lists->count)
		ereport(
			ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("option \"categorical\" names %d features, but the file has categories for %d",
				   list_length(named), matching.lists->count));
	if (matching.lists->count == 0)
		return;

	for (int i = 0; i < matching.lists->count; i++)
		tg_json_expect(&matching.lists->items[i], key, TG_JSON_ARRAY);
	matching.features = palloc(sizeof(Feature) * booster->nfeatures);
	foreach(cell, tg_lightgbm_words(&text->header, "feature_infos", booster->nfeatures))
		matching.features[foreach_current_index(cell)] = read_feature(lfirst(cell));
	read_declared(text, &matching);
	names = tg_lightgbm_words(&text->header, "feature_names", booster->nfeatures);
	mark_named(&matching, names, named);
	places = match_uniquely(&matching, named != NIL);
	if (places == NULL)
		refuse_doubt(&matching, names);
	for (int i = 0; i < matching.lists->count; i++)
		booster->categories[places[i]] = tg_booster_read_categories(&matching.lists->items[i], key);
}
