/*
 * dataset.h
 *	  The state of the train aggregate: which columns it reads, and their values so far.
 *
 * A dataset lives in the aggregate's memory context.
 */
#ifndef TG_TRAIN_DATASET_H
#define TG_TRAIN_DATASET_H

#include "access/htup.h"
#include "access/tupdesc.h"
#include "nodes/bitmapset.h"
#include "utils/jsonb.h"

#include "features/reader.h"
#include "train/spellings.h"
#include "train/summary.h"

/* The most numbers in one row, and the most features after encoding. */
#define TG_MAX_FEATURES (1 << 20)

/* How a value is kept. A missing number is NaN, and a missing string is the empty one. */
typedef enum TgCell
{
	TG_CELL_FLOAT64,
	TG_CELL_FLOAT32,
	TG_CELL_KEY
} TgCell;

#define TG_NCELLS (TG_CELL_KEY + 1)

typedef enum TgRole
{
	TG_ROLE_FEATURE,
	TG_ROLE_TARGET,
	TG_ROLE_WEIGHT,
	TG_ROLE_VALIDATION
} TgRole;

#define TG_NROLES (TG_ROLE_VALIDATION + 1)

/* A column that is read. */
typedef struct TgDataField
{
	NameData name;
	int place; /* in the row type */
	TgRole role;
	TgReader reader;
	TgCell cell;
	int count;	/* of cells; for an array or tensor, 0 until one has been seen */
	int offset; /* in bytes */
} TgDataField;

/*
 * A row holds the features' cells of each kind together, and after those of 8 bytes the other
 * fields, which have 8 bytes too.
 */
typedef struct TgRowLayout
{
	int nfields;
	TgDataField *fields; /* the features come first */
	int nfeatures;
	const TgDataField *with_role[TG_NROLES]; /* or NULL; not used for features */
	int cells[TG_NCELLS];					 /* of features */
	int offsets[TG_NCELLS];
	size_t width;
	bool has_containers;
} TgRowLayout;

typedef struct TgFloatRuns TgFloatRuns;

typedef struct TgDataset
{
	Jsonb *options; /* may be NULL */
	TgRowLayout layout;
	TgRows *rows;
	TgSpellings spellings;

	/*
	 * If the algorithm needs no more, rows wait only until there are enough to be worth moving into
	 * a summary of the features and then the target. That is NULL until the first move.
	 */
	bool summarized;
	TgSummary *summary;

	TgRows *model; /* its bytes, where the aggregate may be asked for it again */

	/* For reading rows; a dataset that only receives them has none of these. */
	TupleDesc type;
	Datum *values;
	bool *nulls;
	TgFloatRuns *runs; /* NULL if tuples cannot be read in place */
} TgDataset;

/*
 * Chooses the columns. target may be NULL. Those whose attribute numbers are in unwanted are
 * features only if the options name them.
 */
extern TgRowLayout tg_fields_choose(TupleDesc type, const char *target, const Jsonb *options,
									const Bitmapset *unwanted);

/* Works out everything else from the fields' roles, cells and counts. It copies them. */
extern TgRowLayout tg_fields_arrange(const TgDataField *fields, int nfields);

/* A row's features that are numbers: those of float64, and then those of float32. */
extern void tg_fields_read_numbers(const TgRowLayout *layout, const char *row, double *numbers);

/* fcinfo is that of the aggregate's function. type and options may be NULL. */
extern TgDataset *tg_dataset_create(FunctionCallInfo fcinfo, TupleDesc type,
									const TgRowLayout *layout, const Jsonb *options);
extern void tg_dataset_add(FunctionCallInfo fcinfo, TgDataset *dataset, HeapTupleHeader row);

/* Has a new dataset keep a summary instead of its rows, if its columns allow that. */
extern void tg_dataset_try_summary(TgDataset *dataset);

/* Brings the summary, if there is to be one, up to date. Returns the number of rows. */
extern int64 tg_dataset_finish(FunctionCallInfo fcinfo, TgDataset *dataset);

/* Raises an error unless a row has the arguments that the dataset's first row had. */
extern void tg_dataset_check_arguments(const TgDataset *dataset, const char *target, size_t length,
									   const Jsonb *options);

/* For parallel plans. Receiving into NULL makes a new dataset. */
extern void tg_dataset_send(TgDataset *dataset, StringInfo message);
extern TgDataset *tg_dataset_receive(FunctionCallInfo fcinfo, TgDataset *dataset,
									 StringInfo message);

static inline double
tg_cell_number(const char *row, const TgDataField *field)
{
	return *(const double *) (row + field->offset);
}

/* Of a string or a number. */
static inline uint64
tg_cell_key(const char *row, const TgDataField *field)
{
	uint64 key;

	memcpy(&key, row + field->offset, sizeof(key));
	return key;
}

#endif /* TG_TRAIN_DATASET_H */
