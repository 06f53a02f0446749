/*
 * booster.h
 *	  What the XGBoost and LightGBM importers share: the graph before the trees, and after them.
 *
 * Everything is allocated in the current memory context, which is the graph's.
 */
#ifndef TG_FRONTEND_BOOSTER_H
#define TG_FRONTEND_BOOSTER_H

#include "frontend/importer.h"
#include "frontend/json.h"
#include "ops/ml/forest.h"

/* LightGBM takes what is no further than this from 0 for 0. */
#define TG_BOOSTER_ZERO ((double) 1e-35F)

/* How a split may see a feature, besides as it is. */
typedef enum TgView
{
	TG_VIEW_FLOOR,
	TG_VIEW_TRUNCATED,
	TG_VIEW_ZERO_MISSING,
	TG_NVIEWS
} TgView;

#define TG_BOOSTER_MAX_FEATURES (TG_TREES_LIMIT / (TG_NVIEWS + 1))
#define TG_BOOSTER_MAX_TARGETS 100000

/* From margins to answers. */
typedef enum TgLink
{
	TG_LINK_IDENTITY,
	TG_LINK_EXP,
	TG_LINK_SIGMOID,
	TG_LINK_SOFTMAX,
	TG_LINK_SOFTPLUS,
	TG_LINK_SIGNED_SQUARE,
	TG_LINK_STEP,	   /* 1 if positive, else 0 */
	TG_LINK_SORTED,	   /* the targets in ascending order */
	TG_LINK_INCREASING /* each target but the first is a softplus more than the one before */
} TgLink;

/* The least gap that TG_LINK_INCREASING leaves. */
#define TG_LINK_MIN_GAP 1e-6F

typedef struct TgBooster
{
	TgImport *import;
	TgDtype dtype;
	int nfeatures;
	int ntargets;
	TgForest *forest;

	/*
	 * By feature: NULL, or the strings or float64 values that it is given as. Each becomes its
	 * place in that list, and anything else is missing.
	 */
	const TgTensor **categories;

	/* By view and feature: its column of the trees' input, or 0. Those follow the features. */
	int *columns[TG_NVIEWS];
	int ncolumns;
} TgBooster;

/* The forest has nsums targets. */
extern TgBooster *tg_booster_create(TgImport *import, TgDtype dtype, int nfeatures, int ntargets,
									int nsums);

/* Categories from a JSON array of strings, or of numbers. */
extern const TgTensor *tg_booster_read_categories(const TgJson *array, const char *what);

/* The column that a split reads to see a feature in this way. */
extern int tg_booster_column(TgBooster *booster, int feature, TgView view);

/* Makes the graph's inputs, and returns the matrix [N, nfeatures]. */
extern TgValue *tg_booster_emit_features(TgBooster *booster);

/* The forest's sums for that matrix. */
extern TgValue *tg_booster_emit_trees(TgBooster *booster, TgValue *features);

/* A constant of the booster's type. */
extern TgValue *tg_booster_constant(const TgBooster *booster, const double *values, TgType shape);

/*
 * Makes the graph's outputs from the margins [N, ntargets], and describes them. A classifier with
 * one target has two classes.
 */
extern void tg_booster_emit_outputs(TgBooster *booster, TgValue *margins, TgLink link,
									bool classifier);

extern const TgImporter tg_xgboost_importer;
extern const TgImporter tg_lightgbm_importer;

#endif /* TG_FRONTEND_BOOSTER_H */
