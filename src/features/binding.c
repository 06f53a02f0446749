/*
 * binding.c
 *	  The forms of FEATURES.
 *
 * A flat list of values has one layout. A lone row, JSON value or literal is unpacked into such a
 * list first. What it holds is known only from the value and can change from row to row, so its
 * layout is kept for as long as the values look alike.
 */
#include "postgres.h"

#include "access/htup_details.h"
#include "utils/builtins.h"
#include "utils/lsyscache.h"
#include "utils/memutils.h"
#include "utils/typcache.h"

#include "features/binding.h"
#include "features/json.h"
#include "features/layout.h"
#include "features/reader.h"

typedef enum Form
{
	FORM_FLAT,
	FORM_TENSOR, /* flat, but a NULL is no example at all */
	FORM_ROW,
	FORM_JSON,
	FORM_TEXT /* holds JSON or a tensor */
} Form;

/* What the layout of an unpacked value was made for. */
typedef enum Content
{
	CONTENT_NONE,
	CONTENT_ROW,
	CONTENT_OBJECT,
	CONTENT_LIST,
	CONTENT_LITERAL
} Content;

struct TgBinding
{
	const TgSignature *signature;
	Form form;
	TgLayout *layout;
	List *columns;
	Oid lone_type;

	/* The rest is for the forms that are unpacked. */
	MemoryContext context; /* of the layout and what follows */
	Content content;
	int count;
	Datum *values;
	bool *nulls;
	uint64 row_type; /* the type cache's identifier */
	TupleDesc row;
	JsonbValue *keys;
	JsonbValue *members;
};

static bool
takes_one_string(const TgSignature *signature)
{
	return signature->ninputs == 1 && signature->inputs[0].declared == TG_STRING &&
		   (signature->count == 1 || signature->count < 0);
}

static Form
choose_form(TgBinding *binding, const TgColumns *columns)
{
	TgReader reader;
	bool readable;

	if (columns->count != 1 || columns->names != NULL)
		return FORM_FLAT;
	readable = tg_reader_init(&reader, columns->types[0]);
	binding->lone_type = getBaseType(columns->types[0]);
	if (readable && reader.container != TG_CONTAINER_NONE)
		return FORM_TENSOR;
	if (binding->lone_type == UNKNOWNOID || (readable && reader.element == TG_ELEMENT_TEXT))
		return takes_one_string(binding->signature) ? FORM_FLAT : FORM_TEXT;
	if (binding->lone_type == JSONBOID || binding->lone_type == JSONOID)
		return FORM_JSON;
	return type_is_rowtype(binding->lone_type) ? FORM_ROW : FORM_FLAT;
}

TgBinding *
tg_binding_create(TgLoadedModel *model, const TgColumns *columns)
{
	TgBinding *binding = palloc0(sizeof(TgBinding));

	binding->signature = tg_signature_of(model);
	binding->form = choose_form(binding, columns);
	if (binding->form <= FORM_TENSOR)
	{
		bool *listed = palloc0(columns->count);
		ListCell *cell;

		binding->layout = tg_layout_create(binding->signature, columns);
		foreach(cell, tg_layout_columns(binding->layout))
		{
			if (!listed[lfirst_int(cell)])
				binding->columns = lappend_int(binding->columns, lfirst_int(cell));
			listed[lfirst_int(cell)] = true;
		}
		return binding;
	}
	binding->columns = list_make1_int(0);
	binding->context =
		AllocSetContextCreate(CurrentMemoryContext, "tgraph layout", ALLOCSET_SMALL_SIZES);
	return binding;
}

const List *
tg_binding_columns(const TgBinding *binding)
{
	return binding->columns;
}

const TgPacking *
tg_binding_packing(const TgBinding *binding, const int *offsets)
{
	return binding->form == FORM_FLAT ? tg_layout_packing(binding->layout, offsets) : NULL;
}

const TgMould *
tg_binding_mould(const TgBinding *binding)
{
	return binding->form <= FORM_TENSOR ? tg_layout_mould(binding->layout) : NULL;
}

/* Forgets the layout, makes room for count values, and switches to the memory of the next one. */
static MemoryContext
begin_layout(TgBinding *binding, int count)
{
	MemoryContext previous = MemoryContextSwitchTo(binding->context);

	binding->content = CONTENT_NONE;
	MemoryContextReset(binding->context);
	binding->count = count;
	binding->values = palloc(sizeof(Datum) * count);
	binding->nulls = palloc0(count);
	return previous;
}

static void
end_layout(TgBinding *binding, Content content, const TgColumns *columns, MemoryContext previous)
{
	binding->layout = tg_layout_create(binding->signature, columns);
	binding->content = content;
	MemoryContextSwitchTo(previous);
}

static void
unpack_row(TgBinding *binding, Datum value)
{
	HeapTupleHeader header = DatumGetHeapTupleHeader(value);
	HeapTupleData tuple = {.t_len = HeapTupleHeaderGetDatumLength(header), .t_data = header};
	Oid type = HeapTupleHeaderGetTypeId(header);
	int32 typmod = HeapTupleHeaderGetTypMod(header);
	uint64 row_type = assign_record_type_identifier(type, typmod);

	if (binding->content != CONTENT_ROW || binding->row_type != row_type)
	{
		TupleDesc row = lookup_rowtype_tupdesc(type, typmod);
		MemoryContext previous = begin_layout(binding, row->natts);
		TgColumns columns;

		binding->row_type = row_type;
		binding->row = CreateTupleDescCopyConstr(row);
		ReleaseTupleDesc(row);
		columns = tg_columns_of_row(binding->row);
		end_layout(binding, CONTENT_ROW, &columns, previous);
	}
	heap_deform_tuple(&tuple, binding->row, binding->values, binding->nulls);
}

/* begin_layout for JSON values. */
static MemoryContext
begin_members(TgBinding *binding, int count, TgColumns *columns)
{
	MemoryContext previous = begin_layout(binding, count);

	*columns = (TgColumns){.count = count, .types = palloc(sizeof(Oid) * count)};
	binding->members = palloc(sizeof(JsonbValue) * count);
	for (int i = 0; i < count; i++)
	{
		columns->types[i] = TG_JSON_VALUE_TYPE;
		binding->values[i] = PointerGetDatum(&binding->members[i]);
	}
	return previous;
}

static void
learn_keys(TgBinding *binding, JsonbContainer *object)
{
	JsonbIterator *iterator = JsonbIteratorInit(object);
	TgColumns columns;
	MemoryContext previous = begin_members(binding, JsonContainerSize(object), &columns);
	JsonbValue *key = binding->keys = palloc(sizeof(JsonbValue) * columns.count);
	JsonbValue ignored;

	columns.names = palloc(sizeof(char *) * columns.count);
	JsonbIteratorNext(&iterator, &ignored, true);
	for (int i = 0; i < columns.count; i++, key++)
	{
		JsonbIteratorNext(&iterator, key, true);
		JsonbIteratorNext(&iterator, &ignored, true);
		columns.names[i] = key->val.string.val = pnstrdup(key->val.string.val, key->val.string.len);
	}
	end_layout(binding, CONTENT_OBJECT, &columns, previous);
}

/* False if the keys are not those of the layout. */
static bool
read_members(TgBinding *binding, JsonbContainer *object)
{
	JsonbIterator *iterator;
	JsonbValue key;

	if (binding->content != CONTENT_OBJECT || binding->count != (int) JsonContainerSize(object))
		return false;
	iterator = JsonbIteratorInit(object);
	JsonbIteratorNext(&iterator, &key, true);
	for (int i = 0; i < binding->count; i++)
	{
		const JsonbValue *known = &binding->keys[i];

		JsonbIteratorNext(&iterator, &key, true);
		if (key.val.string.len != known->val.string.len ||
			memcmp(key.val.string.val, known->val.string.val, key.val.string.len) != 0)
			return false;
		JsonbIteratorNext(&iterator, &binding->members[i], true);
	}
	return true;
}

/* Lays out this many JSON values by position. */
static void
expect_list(TgBinding *binding, int count)
{
	TgColumns columns;
	MemoryContext previous;

	if (binding->content == CONTENT_LIST && binding->count == count)
		return;
	previous = begin_members(binding, count, &columns);
	end_layout(binding, CONTENT_LIST, &columns, previous);
}

/* An array is one tensor for a model with one input; for any other it lists separate values. */
static bool
unpack_json(TgBinding *binding, JsonbValue json)
{
	JsonbContainer *container = json.type == jbvBinary ? json.val.binary.data : NULL;

	if (container != NULL && JsonContainerIsObject(container))
	{
		while (!read_members(binding, container))
			learn_keys(binding, container);
	}
	else if (container != NULL && binding->signature->ninputs > 1)
	{
		expect_list(binding, JsonContainerSize(container));
		for (int i = 0; i < binding->count; i++)
			binding->members[i] = *getIthJsonbValueFromContainer(container, i);
	}
	else
	{
		expect_list(binding, 1);
		binding->members[0] = json;
	}
	return json.type != jbvNull;
}

static bool
unpack_text(TgBinding *binding, Datum value)
{
	char *literal =
		binding->lone_type == UNKNOWNOID ? DatumGetCString(value) : TextDatumGetCString(value);

	if (tg_literal_is_object(literal) ||
		(binding->signature->ninputs > 1 && literal[0] == '[' && strchr(literal, '"') != NULL))
		return unpack_json(binding, tg_json_from_datum(CStringGetDatum(literal), CSTRINGOID));
	if (binding->content != CONTENT_LITERAL)
	{
		Oid type = UNKNOWNOID;

		end_layout(binding, CONTENT_LITERAL, &(TgColumns){.count = 1, .types = &type},
				   begin_layout(binding, 1));
	}
	binding->values[0] = CStringGetDatum(literal);
	return true;
}

const TgType *
tg_binding_begin(TgBinding *binding, const Datum *values, const bool *nulls)
{
	bool present = true;

	if (binding->form != FORM_FLAT && nulls[0])
		return NULL;
	switch (binding->form)
	{
		case FORM_FLAT:
		case FORM_TENSOR:
			return tg_layout_begin(binding->layout, values, nulls);
		case FORM_ROW:
			unpack_row(binding, values[0]);
			break;
		case FORM_JSON:
			present = unpack_json(binding, tg_json_from_datum(values[0], binding->lone_type));
			break;
		case FORM_TEXT:
			present = unpack_text(binding, values[0]);
			break;
	}
	return present ? tg_layout_begin(binding->layout, binding->values, binding->nulls) : NULL;
}

TgRowState
tg_binding_write(TgBinding *binding, char *const *inputs)
{
	return tg_layout_write(binding->layout, inputs);
}

TgRowState
tg_binding_read(TgBinding *binding, const Datum *values, const bool *nulls, TgTensor *inputs)
{
	const TgType *types = tg_binding_begin(binding, values, nulls);
	char **elements = palloc(sizeof(char *) * binding->signature->ninputs);

	if (types == NULL)
		return TG_ROW_VOID;
	for (int i = 0; i < binding->signature->ninputs; i++)
	{
		inputs[i] = *tg_tensor_create(types[i]);
		elements[i] = inputs[i].data;
	}
	return tg_binding_write(binding, elements);
}
