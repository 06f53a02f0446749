/*
 * fields.c
 *	  Which columns train reads, and where each lies in a buffered row.
 */
#include "postgres.h"

#include "utils/builtins.h"

#include "model/options.h"
#include "train/dataset.h"

static const char *const role_names[TG_NROLES] = {
	[TG_ROLE_FEATURE] = "a feature",
	[TG_ROLE_TARGET] = "the target",
	[TG_ROLE_WEIGHT] = "the weight",
	[TG_ROLE_VALIDATION] = "the validation column",
};

/* Enough to spot a misspelling by, without printing a very wide row type. */
#define MAX_COLUMNS_LISTED 30

static char *
list_columns(TupleDesc type)
{
	StringInfoData text;
	int listed = 0;

	initStringInfo(&text);
	for (int place = 0; place < type->natts; place++)
	{
		Form_pg_attribute column = TupleDescAttr(type, place);

		if (column->attisdropped)
			continue;
		if (listed++ == MAX_COLUMNS_LISTED)
			return psprintf("%s and more", text.data);
		appendStringInfo(&text, "%s\"%s\"", listed > 1 ? ", " : "", NameStr(column->attname));
	}
	return text.data;
}

static int
find_column(TupleDesc type, const char *name, const char *named_as)
{
	int found = -1;

	for (int place = 0; place < type->natts; place++)
	{
		Form_pg_attribute column = TupleDescAttr(type, place);

		if (column->attisdropped || strcmp(NameStr(column->attname), name) != 0)
			continue;
		if (found >= 0)
			ereport(ERROR, errcode(ERRCODE_AMBIGUOUS_COLUMN),
					errmsg("the row has more than one column \"%s\"", name),
					errhint("Give them different names in a subquery."));
		found = place;
	}
	if (found < 0)
		ereport(ERROR, errcode(ERRCODE_UNDEFINED_COLUMN),
				errmsg("column \"%s\", named as %s, does not exist", name, named_as),
				errdetail("The row's columns are %s.", list_columns(type)));
	return found;
}

static bool
suits_role(const TgReader *reader, TgRole role)
{
	if (tg_reader_is_text(reader))
		return reader->element != TG_ELEMENT_BYTES && role <= TG_ROLE_TARGET;
	if (tg_reader_is_number(reader))
		return true;
	return role == TG_ROLE_FEATURE &&
		   (reader->element < TG_ELEMENT_TEXT || reader->element == TG_ELEMENT_ANY);
}

static TgCell
cell_for(const TgReader *reader, TgRole role)
{
	if (tg_reader_is_text(reader))
		return TG_CELL_KEY;
	if (role == TG_ROLE_FEATURE &&
		(reader->element == TG_ELEMENT_FLOAT4 || reader->element == TG_ELEMENT_INT2 ||
		 reader->element == TG_ELEMENT_BOOL || reader->element == TG_ELEMENT_ANY))
		return TG_CELL_FLOAT32;
	return TG_CELL_FLOAT64;
}

static TgDataField
make_field(TupleDesc type, const char *name, TgRole role)
{
	int place = find_column(type, name, role_names[role]);
	Oid column_type = TupleDescAttr(type, place)->atttypid;
	TgDataField field = {.place = place, .role = role};

	if (!tg_reader_init(&field.reader, column_type) || !suits_role(&field.reader, role))
		ereport(
			ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
			errmsg("column \"%s\" of type %s cannot be %s", name, format_type_be(column_type),
				   role_names[role]),
			role == TG_ROLE_FEATURE
				? errhint(
					  "Leave it out with the option \"exclude\", or cast it to a number, text or an array of numbers.")
			: role == TG_ROLE_TARGET ? errhint("Cast it to a number or text.")
									 : errhint("Cast it to a number or boolean."));
	namestrcpy(&field.name, name);
	field.cell = cell_for(&field.reader, role);
	field.count = field.reader.container == TG_CONTAINER_NONE;
	return field;
}

/* The names of the features: those that the options give, or else all that have no other use. */
static List *
feature_names(TupleDesc type, const Jsonb *options, const char *const *with_role,
			  const Bitmapset *unwanted)
{
	bool given = tg_option_given(options, "features");
	List *candidates = tg_option_strings(options, "features");
	List *names = NIL;
	Bitmapset *excluded = NULL;
	ListCell *cell;

	foreach(cell, tg_option_strings(options, "exclude"))
		excluded = bms_add_member(excluded, find_column(type, lfirst(cell), "one to exclude"));
	for (int role = TG_ROLE_TARGET; !given && role < TG_NROLES; role++)
		if (with_role[role] != NULL)
			excluded =
				bms_add_member(excluded, find_column(type, with_role[role], role_names[role]));
	for (int place = 0; !given && place < type->natts; place++)
		if (!TupleDescAttr(type, place)->attisdropped && !bms_is_member(place + 1, unwanted))
			candidates = lappend(candidates, NameStr(TupleDescAttr(type, place)->attname));

	foreach(cell, candidates)
		if (!bms_is_member(find_column(type, lfirst(cell), role_names[TG_ROLE_FEATURE]), excluded))
			names = lappend(names, lfirst(cell));
	if (names == NIL)
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("no column is left to be a feature"),
				errdetail("The target, the primary key and attached score columns are left out."),
				errhint("Name columns with the option \"features\"."));
	return names;
}

/* A weight may also be a feature, but the target may be nothing else. */
static void
check_uses(const TgDataField *fields, int nfields)
{
	Bitmapset *used[TG_NROLES] = {0};

	for (const TgDataField *field = fields; field < fields + nfields; field++)
	{
		if (bms_is_member(field->place, used[field->role]))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" is named twice as a feature", NameStr(field->name)));
		if (field->role == TG_ROLE_TARGET && bms_is_member(field->place, used[TG_ROLE_FEATURE]))
			ereport(ERROR, errcode(ERRCODE_DUPLICATE_COLUMN),
					errmsg("column \"%s\" cannot be both the target and a feature",
						   NameStr(field->name)));
		used[field->role] = bms_add_member(used[field->role], field->place);
	}
}

TgRowLayout
tg_fields_choose(TupleDesc type, const char *target, const Jsonb *options,
				 const Bitmapset *unwanted)
{
	const char *with_role[TG_NROLES] = {
		[TG_ROLE_TARGET] = target,
		[TG_ROLE_WEIGHT] = tg_option_string(options, "weight", NULL),
		[TG_ROLE_VALIDATION] = tg_option_string(options, "validation_column", NULL),
	};
	List *features = feature_names(type, options, with_role, unwanted);
	TgDataField *fields = palloc((list_length(features) + TG_NROLES) * sizeof(TgDataField));
	int nfields = 0;
	ListCell *cell;

	foreach(cell, features)
		fields[nfields++] = make_field(type, lfirst(cell), TG_ROLE_FEATURE);
	for (int role = TG_ROLE_TARGET; role < TG_NROLES; role++)
		if (with_role[role] != NULL)
			fields[nfields++] = make_field(type, with_role[role], role);
	check_uses(fields, nfields);
	return tg_fields_arrange(fields, nfields);
}

static void
place_features(TgRowLayout *layout, TgCell cell, size_t size)
{
	layout->offsets[cell] = layout->width;
	for (TgDataField *field = layout->fields; field < layout->fields + layout->nfeatures; field++)
	{
		if (field->cell != cell)
			continue;
		if (field->count > TG_MAX_FEATURES - layout->cells[cell])
			ereport(ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
					errmsg("column \"%s\" makes more than %d features", NameStr(field->name),
						   TG_MAX_FEATURES));
		layout->has_containers |= field->reader.container != TG_CONTAINER_NONE;
		field->offset = layout->width;
		layout->cells[cell] += field->count;
		layout->width += field->count * size;
	}
}

TgRowLayout
tg_fields_arrange(const TgDataField *fields, int nfields)
{
	TgRowLayout layout = {.nfields = nfields};

	layout.fields =
		memcpy(palloc(nfields * sizeof(TgDataField)), fields, nfields * sizeof(TgDataField));
	while (layout.nfeatures < nfields && fields[layout.nfeatures].role == TG_ROLE_FEATURE)
		layout.nfeatures++;

	place_features(&layout, TG_CELL_FLOAT64, sizeof(double));
	place_features(&layout, TG_CELL_KEY, sizeof(uint64));
	for (TgDataField *field = layout.fields + layout.nfeatures; field < layout.fields + nfields;
		 field++)
	{
		layout.with_role[field->role] = field;
		field->offset = layout.width;
		layout.width += sizeof(uint64);
	}
	place_features(&layout, TG_CELL_FLOAT32, sizeof(float));
	layout.width = TYPEALIGN(sizeof(uint64), Max(layout.width, 1));
	return layout;
}

void
tg_fields_read_numbers(const TgRowLayout *layout, const char *row, double *numbers)
{
	int ndoubles = layout->cells[TG_CELL_FLOAT64];
	int nfloats = layout->cells[TG_CELL_FLOAT32];

	if (ndoubles > 0)
		memcpy(numbers, row + layout->offsets[TG_CELL_FLOAT64], ndoubles * sizeof(double));
	if (nfloats > 0)
		tg_scaling_kernels(tg_isa)->widen((const float *) (row + layout->offsets[TG_CELL_FLOAT32]),
										  nfloats, numbers + ndoubles);
}
