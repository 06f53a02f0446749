/*
 * metrics.c
 *	  Areas under the ROC and precision-recall curves, the comparison of labels, and F1.
 */
#include "postgres.h"

#include <math.h>

#include "catalog/pg_type.h"
#include "libpq/pqformat.h"
#include "miscadmin.h"
#include "utils/builtins.h"
#include "utils/float.h"
#include "utils/tuplesort.h"
#include "utils/typcache.h"

#include "compat.h"
#include "tensor/text.h"
#include "train/metrics.h"

/* Scores in descending order. next is NaN after the last. */
typedef struct Descent
{
	Tuplesortstate *sort;
	double next;
} Descent;

static void
advance(Descent *descent)
{
	Datum score;
	bool isnull;

	CHECK_FOR_INTERRUPTS();
	descent->next = tg_tuplesort_copy_datum(descent->sort, &score, &isnull) ? DatumGetFloat8(score)
																			: get_float8_nan();
}

static Descent
begin_descent(TgRows *scores)
{
	Descent descent = {
		tuplesort_begin_datum(FLOAT8OID, lookup_type_cache(FLOAT8OID, TYPECACHE_GT_OPR)->gt_opr,
							  InvalidOid, false, tg_work_mem / 4, NULL, TUPLESORT_NONE)};

	for (TgScan scan = tg_scan_begin(scores, 0); tg_scan_next(&scan);)
		for (int i = 0; i < scan.count; i++)
			tuplesort_putdatum(descent.sort, Float8GetDatum(((const double *) scan.block)[i]),
							   false);
	tuplesort_performsort(descent.sort);
	advance(&descent);
	return descent;
}

static double
count_at(Descent *descent, double threshold)
{
	double count = 0;

	for (; descent->next == threshold; advance(descent))
		count++;
	return count;
}

void
tg_ranking_measure(const TgRanking *ranking, double *roc_area, double *average_precision)
{
	Descent negative = begin_descent(ranking->scores[false]);
	Descent positive = begin_descent(ranking->scores[true]);
	double negatives = 0;
	double positives = 0;
	double area = 0;
	double precisions = 0;

	while (!isnan(negative.next) || !isnan(positive.next))
	{
		double threshold = fmax(negative.next, positive.next);
		double new_negatives = count_at(&negative, threshold);
		double new_positives = count_at(&positive, threshold);

		area += new_negatives * (positives + new_positives / 2);
		negatives += new_negatives;
		positives += new_positives;
		precisions += new_positives * positives / (positives + negatives);
	}
	tuplesort_end(negative.sort);
	tuplesort_end(positive.sort);

	*roc_area = negatives * positives > 0 ? area / (negatives * positives) : get_float8_nan();
	*average_precision = positives > 0 ? precisions / positives : 0;
}

TgLabelReader
tg_labels_prepare(Oid predicted_type, Oid true_type)
{
	Oid types[2] = {predicted_type, true_type};
	TgLabelReader labels = {0};

	for (int i = 0; i < 2; i++)
	{
		TgReader *reader = &labels.readers[i];

		if (!tg_reader_init(reader, types[i]) || reader->container != TG_CONTAINER_NONE)
			ereport(ERROR, errcode(ERRCODE_DATATYPE_MISMATCH),
					errmsg("a value of type %s cannot be a label", format_type_be(types[i])),
					errhint("Cast it to text or a number."));
		labels.numbers |= tg_reader_is_number(reader);
		labels.single_precision |= reader->element == TG_ELEMENT_FLOAT4;
		labels.whole |= reader->element >= TG_ELEMENT_INT2 && reader->element <= TG_ELEMENT_BOOL;
	}
	return labels;
}

/* A number that cannot be a label is most likely a probability, which would never match. */
static uint64
key_of_label(const TgLabelReader *reader, double number)
{
	if (reader->whole && number != rint(number))
		ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
				errmsg("%g is compared with integer or boolean labels", number),
				errhint("Use predict_label, or compare the probability with a threshold."));
	return tg_key_of_number((reader->single_precision ? (float) number : number) + 0.0);
}

uint64
tg_labels_parse(const TgLabelReader *reader, TgString label)
{
	static const struct
	{
		const char *label;
		double number;
	} binary[] = {{"0", 0}, {"1", 1}, {"-1", -1}, {"false", 0}, {"true", 1}};
	char *text;
	char *end;
	double number;
	bool boolean;

	for (size_t i = 0; i < lengthof(binary); i++)
		if (tg_string_equal(label, tg_string(binary[i].label)))
			return tg_key_of_number(binary[i].number);
	if (!reader->numbers)
		return hash_bytes_extended((const unsigned char *) label.bytes, label.length, 0);

	text = pnstrdup(label.bytes, label.length);
	number = strtod(text, &end);
	if (end > text && *end == '\0' && !isnan(number))
		return key_of_label(reader, number);
	if (!parse_bool(text, &boolean))
		ereport(
			ERROR, errcode(ERRCODE_INVALID_TEXT_REPRESENTATION),
			errmsg("label \"%s\" is compared with numbers or booleans", tg_string_to_server(label)),
			errhint("Give the predicted and the true labels the same type."));
	return tg_key_of_number(boolean);
}

bool
tg_labels_read(const TgLabelReader *reader, Datum predicted, Datum truth, uint64 keys[2])
{
	Datum values[2] = {predicted, truth};

	for (int i = 0; i < 2; i++)
	{
		double number;

		if (tg_reader_is_text(&reader->readers[i]))
		{
			keys[i] = tg_labels_parse(reader, tg_read_text(&reader->readers[i], values[i]));
			continue;
		}
		number = tg_read_number(&reader->readers[i], values[i]);
		if (isnan(number))
			return false;

		/* Past 2^53 a float8 would confuse neighbouring integers. */
		keys[i] = fabs(number) >= 0x1p53 && reader->readers[0].element == TG_ELEMENT_INT8 &&
						  reader->readers[1].element == TG_ELEMENT_INT8
					  ? (uint64) DatumGetInt64(values[i])
					  : key_of_label(reader, number);
	}
	return true;
}

TgConfusion *
tg_confusion_create(MemoryContext context)
{
	TgConfusion *confusion = MemoryContextAlloc(context, sizeof(TgConfusion));

	for (int kind = 0; kind < TG_NCOUNTS; kind++)
		confusion->counts[kind] = tg_key_map_create(context, 4, NULL);
	return confusion;
}

static void
add_count(TgKeyMap *counts, uint64 key, int64 count)
{
	bool found;
	TgKeyEntry *entry = tg_key_map_insert(counts, key, &found);

	entry->value = found ? entry->value + count : count;
	if (!found)
		tg_memory_check((double) counts->size * TG_NCOUNTS * sizeof(TgKeyEntry));
}

void
tg_confusion_add(TgConfusion *confusion, const uint64 keys[2], const uint64 *positive)
{
	uint64 predicted = positive ? tg_key_of_number(keys[0] == *positive) : keys[0];
	uint64 truth = positive ? tg_key_of_number(keys[1] == *positive) : keys[1];

	add_count(confusion->counts[TG_COUNT_PREDICTED], predicted, 1);
	add_count(confusion->counts[TG_COUNT_TRUE], truth, 1);

	/* So this table lists every label. */
	add_count(confusion->counts[TG_COUNT_BOTH], predicted, predicted == truth);
	add_count(confusion->counts[TG_COUNT_BOTH], truth, 0);
}

void
tg_confusion_send(const TgConfusion *confusion, StringInfo message)
{
	for (int kind = 0; kind < TG_NCOUNTS; kind++)
	{
		tg_key_map_iterator iterator;
		TgKeyEntry *entry;

		pq_sendint32(message, confusion->counts[kind]->members);
		tg_key_map_start_iterate(confusion->counts[kind], &iterator);
		while ((entry = tg_key_map_iterate(confusion->counts[kind], &iterator)) != NULL)
		{
			pq_sendint64(message, entry->key);
			pq_sendint64(message, entry->value);
		}
	}
}

void
tg_confusion_receive(TgConfusion *confusion, StringInfo message)
{
	for (int kind = 0; kind < TG_NCOUNTS; kind++)
		for (uint32 left = pq_getmsgint(message, 4); left > 0; left--)
		{
			uint64 key = pq_getmsgint64(message);

			CHECK_FOR_INTERRUPTS();
			add_count(confusion->counts[kind], key, pq_getmsgint64(message));
		}
}

static double
count_of(const TgConfusion *confusion, TgLabelCount kind, uint64 key)
{
	const TgKeyEntry *entry = tg_key_map_lookup(confusion->counts[kind], key);

	return entry ? entry->value : 0;
}

static double
f1_of(const TgConfusion *confusion, uint64 key)
{
	return 2 * count_of(confusion, TG_COUNT_BOTH, key) /
		   Max(count_of(confusion, TG_COUNT_PREDICTED, key) +
				   count_of(confusion, TG_COUNT_TRUE, key),
			   1);
}

double
tg_confusion_f1(const TgConfusion *confusion)
{
	TgKeyMap *labels = confusion->counts[TG_COUNT_BOTH];
	uint32 others = labels->members - (tg_key_map_lookup(labels, tg_key_of_number(1)) != NULL);
	tg_key_map_iterator iterator;
	TgKeyEntry *entry;
	double sum = 0;

	if (others == 0 || (others == 1 && (tg_key_map_lookup(labels, tg_key_of_number(0)) ||
										tg_key_map_lookup(labels, tg_key_of_number(-1)))))
		return f1_of(confusion, tg_key_of_number(1));

	tg_key_map_start_iterate(labels, &iterator);
	while ((entry = tg_key_map_iterate(labels, &iterator)) != NULL)
		sum += f1_of(confusion, entry->key);
	return sum / labels->members;
}
