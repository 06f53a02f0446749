/*
 * progress.c
 *	  Reports on a long training. They are notices because the pg_stat_progress views are closed to
 *	  extensions.
 */
#include "postgres.h"

#include <math.h>

#include "miscadmin.h"
#include "utils/timestamp.h"

#include "train/progress.h"

int tg_progress_interval = 10000;

TgProgress
tg_progress_begin(const char *unit, int total)
{
	return (TgProgress){unit, total, GetCurrentTimestamp()};
}

void
tg_progress_report(TgProgress *progress, int step, double loss, double validation_loss)
{
	TimestampTz now = GetCurrentTimestamp();

	CHECK_FOR_INTERRUPTS();
	if (tg_progress_interval < 0 ||
		!TimestampDifferenceExceeds(progress->reported, now, tg_progress_interval))
		return;

	progress->reported = now;
	ereport(NOTICE, errmsg("training: %s %d of %d", progress->unit, step, progress->total),
			isnan(loss) ? 0
			: isnan(validation_loss)
				? errdetail("The loss is %.4g.", loss)
				: errdetail("The loss is %.4g, and %.4g in validation.", loss, validation_loss));
}
