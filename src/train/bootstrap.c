/*
 * bootstrap.c
 *	  Drawing a tree's sample, and dividing it.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "train/bootstrap.h"

TgBootstrap
tg_bootstrap_create(TgTraining *training, const TgBinning *binning, size_t other_bytes)
{
	TgChunks *chunks =
		tg_chunks_create(training, TG_PART_TRAINING, binning,
						 (TgChunkNeeds){0, sizeof(float) + other_bytes, PG_INT32_MAX});

	return (TgBootstrap){binning, chunks,
						 TYPEALIGN(sizeof(float), offsetof(TgRecord, bins) + binning->width),
						 tg_memory_allocate(chunks->capacity * sizeof(float))};
}

/*
 * Draws as many rows as the chunk has, with replacement, and lists those that were drawn at all.
 * Each block draws its own share, so it does not matter where chunks end; the rows are in random
 * order already.
 */
static int64
draw_from_chunk(TgBootstrap *bootstrap, pg_prng_state *random)
{
	TgChunks *chunks = bootstrap->chunks;
	int64 count = 0;

	memset(bootstrap->weights, 0, chunks->count * sizeof(float));
	for (int64 first = 0; first < chunks->count; first += TG_OBJECTIVE_BLOCK)
	{
		uint64 size = Min(chunks->count - first, TG_OBJECTIVE_BLOCK);

		CHECK_FOR_INTERRUPTS();
		for (uint64 i = 0; i < size; i++)
		{
			uint64 row = first + (pg_prng_uint32(random) * size >> 32);

			/* A weight too small for float32 must not leave a node with none. */
			bootstrap->weights[row] += Max(chunks->weights[row], 1e-30f);
		}
	}
	for (int64 row = 0; row < chunks->count; row++)
	{
		chunks->rows[count] = row;
		count += bootstrap->weights[row] > 0;
	}
	return count;
}

TgSample
tg_bootstrap_draw(TgBootstrap *bootstrap, pg_prng_state *random)
{
	TgChunks *chunks = bootstrap->chunks;
	int width = bootstrap->binning->width;
	TgSample sample = {0};

	if (chunks->nchunks == 1)
		return (TgSample){.count = draw_from_chunk(bootstrap, random)};

	sample.records = tg_rows_create(bootstrap->record_bytes);
	for (int64 chunk = 0; chunk < chunks->nchunks; chunk++)
	{
		int64 count;

		tg_chunks_load(chunks, chunk);
		count = draw_from_chunk(bootstrap, random);
		for (int64 i = 0; i < count; i++)
		{
			TgRecord *record = tg_rows_add(sample.records, 1);
			uint32 row = chunks->rows[i];

			CHECK_FOR_INTERRUPTS();
			memset(record, 0, bootstrap->record_bytes);
			record->weight = bootstrap->weights[row];
			record->target = chunks->targets[row];
			for (int feature = 0; feature < width; feature++)
				record->bins[feature] = chunks->columns[feature * chunks->capacity + row];
		}
		sample.count += count;
	}
	return sample;
}

void
tg_bootstrap_load(TgBootstrap *bootstrap, TgSample *sample)
{
	TgChunks *chunks = bootstrap->chunks;
	int width = bootstrap->binning->width;

	if (sample->records == NULL || sample->count > chunks->capacity)
		return;
	tg_chunks_unload(chunks);
	for (TgScan scan = tg_scan_begin(sample->records, 0); tg_scan_next(&scan);)
	{
		for (int i = 0; i < scan.count; i++)
		{
			chunks->rows[scan.first + i] = scan.first + i;
			chunks->targets[scan.first + i] = tg_record_at(bootstrap, &scan, i)->target;
			bootstrap->weights[scan.first + i] = tg_record_at(bootstrap, &scan, i)->weight;
		}
		for (int feature = 0; feature < width; feature++)
		{
			uint8 *column = chunks->columns + feature * chunks->capacity + scan.first;

			for (int i = 0; i < scan.count; i++)
				column[i] = tg_record_at(bootstrap, &scan, i)->bins[feature];
		}
	}
	tg_rows_free(sample->records);
	sample->records = NULL;
}

void
tg_bootstrap_partition(TgBootstrap *bootstrap, const TgSample *sample, const TgSplit *split,
					   TgSample sides[2])
{
	if (sample->records == NULL)
	{
		int64 end = sample->begin + sample->count;
		int64 middle =
			tg_split_partition(bootstrap->binning, split, bootstrap->chunks, sample->begin, end);

		sides[true] = (TgSample){NULL, sample->begin, middle - sample->begin};
		sides[false] = (TgSample){NULL, middle, end - middle};
		return;
	}

	sides[true] = (TgSample){tg_rows_create(bootstrap->record_bytes)};
	sides[false] = (TgSample){tg_rows_create(bootstrap->record_bytes)};
	for (TgScan scan = tg_scan_begin(sample->records, 0); tg_scan_next(&scan);)
		for (int i = 0; i < scan.count; i++)
		{
			const TgRecord *record = tg_record_at(bootstrap, &scan, i);
			TgSample *side = &sides[split->yes[record->bins[split->feature]]];

			memcpy(tg_rows_add(side->records, 1), record, bootstrap->record_bytes);
			side->count++;
		}
	tg_rows_free(sample->records);
}
