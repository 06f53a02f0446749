/*
 * attr.c
 *	  Making attributes.
 */
#include "postgres.h"

#include "graph/attr.h"
#include "tensor/bulk.h"

static TgAttr *
make_attr(const char *name, TgAttrKind kind, TgType type, const void *elements)
{
	TgAttr *attr = palloc0(sizeof(TgAttr));
	size_t bytes = tg_type_bytes(&type);

	attr->name = name;
	attr->kind = kind;
	attr->value.type = type;
	attr->value.data = palloc(bytes);
	tg_bulk_copy(attr->value.data, elements, bytes);
	return attr;
}

TgAttr *
tg_attr_int(const char *name, int64 value)
{
	return make_attr(name, TG_ATTR_INT, TG_SCALAR_TYPE(TG_INT64), &value);
}

TgAttr *
tg_attr_float(const char *name, float value)
{
	return make_attr(name, TG_ATTR_FLOAT, TG_SCALAR_TYPE(TG_FLOAT32), &value);
}

TgAttr *
tg_attr_string(const char *name, const char *value)
{
	TgString string = tg_string(value);

	return make_attr(name, TG_ATTR_STRING, TG_SCALAR_TYPE(TG_STRING), &string);
}

TgAttr *
tg_attr_ints(const char *name, int64 count, const int64 *values)
{
	return make_attr(name, TG_ATTR_INTS, TG_TYPE(TG_INT64, count), values);
}

TgAttr *
tg_attr_floats(const char *name, int64 count, const float *values)
{
	return make_attr(name, TG_ATTR_FLOATS, TG_TYPE(TG_FLOAT32, count), values);
}

TgAttr *
tg_attr_strings(const char *name, int64 count, const TgString *values)
{
	return make_attr(name, TG_ATTR_STRINGS, TG_TYPE(TG_STRING, count), values);
}

TgAttr *
tg_attr_tensor(const char *name, const TgTensor *value)
{
	TgAttr *attr = palloc(sizeof(TgAttr));

	*attr = (TgAttr){.name = name, .kind = TG_ATTR_TENSOR, .value = *value};
	return attr;
}

TgAttr *
tg_attr_graph(const char *name, struct TgGraph *graph)
{
	TgAttr *attr = palloc(sizeof(TgAttr));

	*attr = (TgAttr){.name = name, .kind = TG_ATTR_GRAPH, .graph = graph};
	return attr;
}

TgAttr *
tg_attr_find(const List *attrs, const char *name)
{
	ListCell *cell;

	foreach(cell, attrs)
	{
		TgAttr *attr = lfirst(cell);

		if (strcmp(attr->name, name) == 0)
			return attr;
	}
	return NULL;
}
