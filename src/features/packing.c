/*
 * packing.c
 *	  Copying features straight from stored bytes, where they lie at fixed places.
 *
 * Features of one type that lie side by side, in the model's order, are converted four at a time.
 * The others are picked up one by one, in one loop for each type.
 */
#include "postgres.h"

#include <math.h>

#include "features/packing.h"

#define LANES 4
#define UNALIGNED __attribute__((aligned(1), may_alias))

typedef float Floats __attribute__((vector_size(LANES * sizeof(float))));
typedef int32 Mask __attribute__((vector_size(LANES * sizeof(int32))));

/* Like a TgCopyFn, for features that lie anywhere. */
typedef bool (*PickFn)(char *const *inputs, const char *data, const TgPacked *features, int count);

typedef struct Conversion
{
	TgCopyFn copy; /* may be NULL */
	PickFn pick;
	int size; /* of a source */
} Conversion;

/* A copy of count features that lie side by side, or a pick of count that do not. */
typedef struct Move
{
	TgCopyFn copy;
	PickFn pick;
	const TgPacked *features;
	int count;
	int to; /* for a copy, in bytes */
} Move;

struct TgPacking
{
	int nmoves;
	Move moves[FLEXIBLE_ARRAY_MEMBER];
};

/*
 * A value is stored as a slot, in whose low bits it lies. The last vector overlaps the one before,
 * so that there is no tail.
 */
#define DEFINE_COPY_FROM(name, slot, bits, source, target)                                         \
	static bool name(char *to, const char *from, int count)                                        \
	{                                                                                              \
		typedef slot Slot UNALIGNED;                                                               \
		typedef slot Slots __attribute__((vector_size(LANES * sizeof(slot)))) UNALIGNED;           \
		typedef bits Bits __attribute__((vector_size(LANES * sizeof(bits))));                      \
		typedef source Sources __attribute__((vector_size(LANES * sizeof(source))));               \
		typedef target Targets __attribute__((vector_size(LANES * sizeof(target)))) UNALIGNED;     \
		Mask nan = {0};                                                                            \
		bool found = false;                                                                        \
                                                                                                   \
		for (int i = 0; count < LANES && i < count; i++)                                           \
		{                                                                                          \
			Bits stored = {(bits) ((const Slot *) from)[i]};                                       \
                                                                                                   \
			((target *) to)[i] = (target) ((Sources) stored)[0];                                   \
			found |= isnan(((target *) to)[i]) != 0;                                               \
		}                                                                                          \
		for (int64 next = 0; count >= LANES && next < count; next += LANES)                        \
		{                                                                                          \
			int64 i = Min(next, count - LANES);                                                    \
			Bits stored =                                                                          \
				__builtin_convertvector(*(const Slots *) (from + i * sizeof(slot)), Bits);         \
			Targets values = __builtin_convertvector((Sources) stored, Targets);                   \
			Floats narrow = __builtin_convertvector(values, Floats);                               \
                                                                                                   \
			*(Targets *) (to + i * sizeof(target)) = values;                                       \
			nan |= narrow != narrow;                                                               \
		}                                                                                          \
		return found || (nan[0] | nan[1] | nan[2] | nan[3]) != 0;                                  \
	}

#define DEFINE_COPY(source, target)                                                                \
	DEFINE_COPY_FROM(copy_##source##_to_##target, source, source, source, target)

#define DEFINE_DATUM_COPY(source, target)                                                          \
	DEFINE_COPY_FROM(copy_##source##_datums_to_##target, Datum, int32, source, target)
DEFINE_DATUM_COPY(float4, float)
DEFINE_DATUM_COPY(float4, double)
DEFINE_DATUM_COPY(int32, float)
DEFINE_DATUM_COPY(int32, double)

#define DEFINE_PICK(source, target)                                                                \
	static bool pick_##source##_to_##target(char *const *inputs, const char *data,                 \
											const TgPacked *features, int count)                   \
	{                                                                                              \
		bool found = false;                                                                        \
                                                                                                   \
		for (const TgPacked *next = features; next < features + count; next++)                     \
		{                                                                                          \
			target value = (target) (double) *(const source *) (data + next->offset);              \
                                                                                                   \
			((target *) inputs[next->input])[next->element] = value;                               \
			found |= isnan(value) != 0;                                                            \
		}                                                                                          \
		return found;                                                                              \
	}

#define DEFINE_ALL(source)                                                                         \
	DEFINE_COPY(source, float)                                                                     \
	DEFINE_COPY(source, double) DEFINE_PICK(source, float) DEFINE_PICK(source, double)
DEFINE_ALL(float4)
DEFINE_ALL(float8)
DEFINE_ALL(uint8)
DEFINE_ALL(int16)
DEFINE_ALL(int32)

/* A bigint goes by way of float8, as it does wherever it is read. */
DEFINE_PICK(int64, float)
DEFINE_PICK(int64, double)

#define DEFINE_INTEGER_PICK(source)                                                                \
	static bool pick_##source##_to_int64(char *const *inputs, const char *data,                    \
										 const TgPacked *features, int count)                      \
	{                                                                                              \
		for (const TgPacked *next = features; next < features + count; next++)                     \
			((int64 *) inputs[next->input])[next->element] =                                       \
				*(const source *) (data + next->offset);                                           \
		return false;                                                                              \
	}
DEFINE_INTEGER_PICK(int16)
DEFINE_INTEGER_PICK(int32)
DEFINE_INTEGER_PICK(int64)

/* For each source: to float32, to float64 and to int64. */
/* clang-format off */
#define TO_FLOAT(source, target) \
	{copy_##source##_to_##target, pick_##source##_to_##target, sizeof(source)}
#define PICKED(source, target) {NULL, pick_##source##_to_##target, sizeof(source)}
static const Conversion conversions[TG_ELEMENT_ANY + 1][3] = {
	[TG_ELEMENT_FLOAT4] = {TO_FLOAT(float4, float), TO_FLOAT(float4, double)},
	[TG_ELEMENT_FLOAT8] = {TO_FLOAT(float8, float), TO_FLOAT(float8, double)},
	[TG_ELEMENT_BOOL] = {TO_FLOAT(uint8, float), TO_FLOAT(uint8, double)},
	[TG_ELEMENT_INT2] = {TO_FLOAT(int16, float), TO_FLOAT(int16, double), PICKED(int16, int64)},
	[TG_ELEMENT_INT4] = {TO_FLOAT(int32, float), TO_FLOAT(int32, double), PICKED(int32, int64)},
	[TG_ELEMENT_INT8] = {PICKED(int64, float), PICKED(int64, double), PICKED(int64, int64)},
};
/* clang-format on */

static const Conversion *
conversion_of(TgElement source, TgDtype dtype)
{
	return &conversions[source][dtype == TG_INT64 ? 2 : dtype == TG_FLOAT64];
}

TgCopyFn
tg_copy_of_datums(TgElement source, TgDtype dtype, int count)
{
	bool wide = dtype == TG_FLOAT64;

	if (count < 2 * LANES)
		return NULL;
	if (source == TG_ELEMENT_FLOAT4)
		return wide ? copy_float4_datums_to_double : copy_float4_datums_to_float;
	if (source == TG_ELEMENT_INT4)
		return wide ? copy_int32_datums_to_double : copy_int32_datums_to_float;
	return source == TG_ELEMENT_FLOAT8 && FLOAT8PASSBYVAL ? conversion_of(source, dtype)->copy
														  : NULL;
}

/* How many features lie side by side, in both the tuple and the input, from the first on. */
static int
run_length(const TgPacked *first, int most)
{
	int size = conversion_of(first->source, first->dtype)->size;
	int count = 1;

	while (count < most && first[count].source == first->source &&
		   first[count].input == first->input && first[count].element == first->element + count &&
		   first[count].offset == first->offset + count * size)
		count++;
	return count;
}

static int
compare_conversions(const void *a, const void *b)
{
	const TgPacked *left = a;
	const TgPacked *right = b;

	return (int) (conversion_of(left->source, left->dtype) -
				  conversion_of(right->source, right->dtype));
}

const TgPacking *
tg_packing_create(const TgPacked *features, int count)
{
	TgPacking *packing = palloc0(offsetof(TgPacking, moves) + sizeof(Move) * count);
	TgPacked *singles = palloc(sizeof(TgPacked) * count);
	int nsingles = 0;

	for (const TgPacked *next = features; next < features + count;)
	{
		const Conversion *conversion = conversion_of(next->source, next->dtype);
		int length = conversion->copy ? run_length(next, (int) (features + count - next)) : 1;

		if (conversion->pick == NULL || next->offset < 0)
			return NULL;
		if (length < LANES)
			singles[nsingles++] = *next++;
		else
		{
			packing->moves[packing->nmoves++] =
				(Move){conversion->copy, NULL, next, length,
					   next->element * (int) tg_dtype_size(next->dtype)};
			next += length;
		}
	}

	qsort(singles, nsingles, sizeof(TgPacked), compare_conversions);
	for (int i = 0; i < nsingles; i++)
	{
		if (i == 0 || compare_conversions(&singles[i - 1], &singles[i]) != 0)
			packing->moves[packing->nmoves++] =
				(Move){NULL, conversion_of(singles[i].source, singles[i].dtype)->pick, &singles[i]};
		packing->moves[packing->nmoves - 1].count++;
	}
	return packing;
}

TgRowState
tg_packing_write(const TgPacking *packing, const char *data, char *const *inputs)
{
	bool missing = false;

	for (const Move *move = packing->moves; move < packing->moves + packing->nmoves; move++)
	{
		const TgPacked *first = move->features;

		missing |= move->copy ? move->copy(inputs[first->input] + move->to, data + first->offset,
										   move->count)
							  : move->pick(inputs, data, first, move->count);
	}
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
	mould->copy = conversion_of(source, dtype)->copy;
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
