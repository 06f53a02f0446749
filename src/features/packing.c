/*
 * packing.c
 *	  Copying features straight from stored bytes, where they lie at fixed places.
 *
 * Features of one type that lie side by side, in the model's order, are converted four at a time.
 */
#include "postgres.h"

#include <math.h>

#include "features/packing.h"

#define LANES 4
#define UNALIGNED __attribute__((aligned(1), may_alias))

typedef float Floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32 Mask __attribute__((vector_size(LANES * sizeof(int32))));

typedef struct Copy
{
	TgCopyFn function;
	int from; /* in bytes, as to is */
	int input;
	int to;
	int count;
} Copy;

struct TgPacking
{
	int ncopies;
	Copy copies[FLEXIBLE_ARRAY_MEMBER];
};

/* X(element, C type) */
#define SOURCES(X)                                                                                 \
	X(TG_ELEMENT_FLOAT4, float4)                                                                   \
	X(TG_ELEMENT_FLOAT8, float8)                                                                   \
	X(TG_ELEMENT_INT2, int16) X(TG_ELEMENT_INT4, int32) X(TG_ELEMENT_BOOL, uint8)

/* The last vector overlaps the one before, so that there is no tail. */
#define DEFINE_COPY(source, target)                                                                \
	static bool copy_##source##_to_##target(char *to, const char *from, int count)                 \
	{                                                                                              \
		typedef source Source UNALIGNED;                                                           \
		typedef source Sources __attribute__((vector_size(LANES * sizeof(source)))) UNALIGNED;     \
		typedef target Targets __attribute__((vector_size(LANES * sizeof(target)))) UNALIGNED;     \
		Mask nan = {0};                                                                            \
		bool found = false;                                                                        \
                                                                                                   \
		if (count < LANES)                                                                         \
		{                                                                                          \
			for (int i = 0; i < count; i++)                                                        \
				found |= isnan(((target *) to)[i] = (target) ((const Source *) from)[i]) != 0;     \
			return found;                                                                          \
		}                                                                                          \
		for (int64 next = 0; next < count; next += LANES)                                          \
		{                                                                                          \
			int64 i = Min(next, count - LANES);                                                    \
			Targets values =                                                                       \
				__builtin_convertvector(*(const Sources *) (from + i * sizeof(source)), Targets);  \
			Floats narrow = __builtin_convertvector(values, Floats);                               \
                                                                                                   \
			*(Targets *) (to + i * sizeof(target)) = values;                                       \
			nan |= narrow != narrow;                                                               \
		}                                                                                          \
		return (nan[0] | nan[1] | nan[2] | nan[3]) != 0;                                           \
	}
#define DEFINE_COPIES(element, source) DEFINE_COPY(source, float) DEFINE_COPY(source, double)
SOURCES(DEFINE_COPIES)

/* By way of float8, as any other reading of a bigint goes. */
#define DEFINE_BIGINT_COPY(target)                                                                 \
	static bool copy_int64_to_##target(char *to, const char *from, int count)                      \
	{                                                                                              \
		for (int i = 0; i < count; i++)                                                            \
			((target *) to)[i] = (target) (double) ((const int64 *) from)[i];                      \
		return false;                                                                              \
	}
DEFINE_BIGINT_COPY(float)
DEFINE_BIGINT_COPY(double)

static const struct
{
	TgCopyFn to_float32;
	TgCopyFn to_float64;
	int size;
} sources[TG_ELEMENT_ANY + 1] = {
#define ENTRY(element, source)                                                                     \
	[element] = {copy_##source##_to_float, copy_##source##_to_double, sizeof(source)},
	SOURCES(ENTRY) ENTRY(TG_ELEMENT_INT8, int64)
#undef ENTRY
};

static TgCopyFn
find_copy(TgElement source, TgDtype dtype)
{
	return dtype == TG_FLOAT32 ? sources[source].to_float32 : sources[source].to_float64;
}

TgPacking *
tg_packing_create(int count)
{
	return palloc0(offsetof(TgPacking, copies) + sizeof(Copy) * count);
}

bool
tg_packing_add(TgPacking *packing, int offset, TgElement source, int input, int element,
			   TgDtype dtype)
{
	int size = tg_dtype_size(dtype);
	Copy copy = {find_copy(source, dtype), offset, input, element * size, 1};
	Copy *last = packing->ncopies > 0 ? &packing->copies[packing->ncopies - 1] : NULL;

	if (last != NULL && last->function == copy.function && last->input == input &&
		last->from + last->count * sources[source].size == copy.from &&
		last->to + last->count * size == copy.to)
		last->count++;
	else
		packing->copies[packing->ncopies++] = copy;
	return copy.function != NULL && offset >= 0;
}

TgRowState
tg_packing_write(const TgPacking *packing, const char *data, char *const *inputs)
{
	bool missing = false;

	for (const Copy *copy = packing->copies; copy < packing->copies + packing->ncopies; copy++)
		missing |= copy->function(inputs[copy->input] + copy->to, data + copy->from, copy->count);
	return missing ? TG_ROW_MISSING : TG_ROW_COMPLETE;
}

void
tg_mould_take(TgMould *mould, const struct varlena *value, const TgTensor *tensor, TgDtype dtype)
{
	const char *header = VARDATA(value);
	TgElement source;

	mould->copy = NULL;
	if (tensor->type.dtype == TG_FLOAT32)
		source = TG_ELEMENT_FLOAT4;
	else if (tensor->type.dtype == TG_FLOAT64)
		source = TG_ELEMENT_FLOAT8;
	else if (tensor->type.dtype == TG_INT32)
		source = TG_ELEMENT_INT4;
	else
		return;

	/* The elements must be the value's own last bytes, not a conversion of them. */
	mould->size = VARSIZE(value) - VARHDRSZ;
	mould->header_size = (uintptr_t) tensor->data - (uintptr_t) header;
	if (mould->header_size > sizeof(mould->header) ||
		mould->header_size + tg_type_bytes(&tensor->type) != mould->size)
		return;
	memcpy(mould->header, header, mould->header_size);
	mould->count = (int) tg_type_count(&tensor->type);
	mould->copy = find_copy(source, dtype);
}

bool
tg_mould_write(const TgMould *mould, Datum value, char *input, TgRowState *state)
{
	const struct varlena *stored = (const struct varlena *) DatumGetPointer(value);

	if (mould->copy == NULL || VARATT_IS_COMPRESSED(stored) || VARATT_IS_EXTERNAL(stored) ||
		VARSIZE_ANY_EXHDR(stored) != mould->size ||
		memcmp(VARDATA_ANY(stored), mould->header, mould->header_size) != 0)
		return false;
	*state = mould->copy(input, VARDATA_ANY(stored) + mould->header_size, mould->count)
				 ? TG_ROW_MISSING
				 : TG_ROW_COMPLETE;
	return true;
}
