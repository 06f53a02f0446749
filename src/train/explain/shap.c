/*
 * shap.c
 *	  Path-dependent SHAP values of decision trees.
 *
 * On the path to a leaf, let feature j have
 *
 *		share	the fraction of the training rows that its splits let through
 *		taken	1 if its splits let the row at hand through, else 0
 *		f_j(t)	share * (1 - t) + taken * t
 *
 * Shapley's weights are beta integrals, so the leaf adds to feature i
 *
 *		the integral over [0, 1] of  value * product(f_j) * (taken_i - share_i) / f_i.
 *
 * That is a polynomial of a degree below the depth, which Gauss-Legendre quadrature integrates
 * exactly from half as many points. Going down, one pass carries the product at these points;
 * coming back, its sum over the leaves. Each branch then credits its feature with that sum times
 * the change that it made to the last factor, and the changes along a path add up to the leaf's.
 * So a tree takes time in proportion to its size times its depth, and no subtraction grows errors.
 */
#include "postgres.h"

#include "miscadmin.h"

#include "train/explain/shap.h"

/* Exact for 64 features on a path, and within rounding for several hundred. */
#define MAX_POINTS 32

typedef struct Factor
{
	double share;
	bool taken;
} Factor;

struct TgShap
{
	const TgAnatomy *anatomy;
	const TgTrees *trees;
	const void *yes_shares;
	int64_t *set_starts;
	int *targets; /* by tree, unless there is a table */
	double *means;
	int depth;

	int npoints;
	double points[MAX_POINTS];
	double weights[MAX_POINTS];

	/* Of the pass that is under way. */
	Factor *factors; /* by feature, and one for columns without a feature */
	const double *columns;
	int target;
	double *values;
};

static double
branch_share(const TgShap *shap, int64 split, bool yes)
{
	double share = tg_trees_number(shap->trees, shap->yes_shares, split);

	return yes ? share : 1 - share;
}

static double
leaf_value(const TgShap *shap, int64 leaf, int target)
{
	double value = tg_trees_number(shap->trees, shap->trees->values, leaf);
	const TgTensor *table = shap->anatomy->table;

	return table ? tg_tensor_get_double(table, (int64) value * shap->anatomy->ntargets + target)
				 : value;
}

static void
survey_leaf(TgShap *shap, int64 tree, int64 leaf, double share)
{
	const TgTensor *table = shap->anatomy->table;
	double value = tg_trees_number(shap->trees, shap->trees->values, leaf);
	int target = (int) shap->trees->targets[leaf];

	if (table != NULL ? target != tree || !(value >= 0 && value < table->type.dims[0])
					  : shap->targets[tree] >= 0 && shap->targets[tree] != target)
		tg_anatomy_refuse("The leaves of one of its trees have different targets.");
	shap->targets[tree] = target;
	for (int i = 0; table != NULL && i < shap->anatomy->ntargets; i++)
		shap->means[i] += share * leaf_value(shap, leaf, i);
	if (table == NULL)
		shap->means[target] += share * value;
}

/* Checks a subtree, and adds it to the means and the depth. */
static void
survey(TgShap *shap, int64 tree, int64 split, double share, int depth)
{
	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	shap->depth = Max(shap->depth, depth);
	for (int yes = 0; yes < 2; yes++)
	{
		double part = branch_share(shap, split, yes);
		int64 child = shap->trees->children[yes][split];

		if (!(part >= 0))
			tg_anatomy_refuse("Its counts of training rows are damaged.");
		if (shap->trees->child_is_leaf[yes][split])
			survey_leaf(shap, tree, child, share * part);
		else
			survey(shap, tree, child, share * part, depth + 1);
	}
}

/* The roots of a Legendre polynomial by Newton's method, moved to [0, 1]. */
static void
choose_points(TgShap *shap, int count)
{
	shap->npoints = count;
	for (int i = 0; i < count; i++)
	{
		double x = cos(M_PI * (i + 0.75) / (count + 0.5));
		double slope = 1;

		for (int step = 0; step < 8; step++)
		{
			double before = 1;
			double value = x;

			for (int n = 2; n <= count; n++)
			{
				double next = ((2 * n - 1) * x * value - (n - 1) * before) / n;

				before = value;
				value = next;
			}
			slope = count * (x * value - before) / (x * x - 1);
			x -= value / slope;
		}
		shap->points[i] = (x + 1) / 2;
		shap->weights[i] = 1 / ((1 - x * x) * slope * slope);
	}
}

TgShap *
tg_shap_create(const TgAnatomy *anatomy)
{
	const TgTrees *trees = &anatomy->trees;
	const TgTensor *shares = tg_node_tensor(anatomy->core, TG_ATTR_TREE_SHARES);
	int nfactors = list_length(anatomy->features) + 1;
	TgShap *shap = palloc0(sizeof(TgShap));
	bool constant = true;

	for (int64 split = 0; split < trees->nsplits; split++)
		constant &= tg_forest_is_stump(trees, split);
	if (constant)
		shares = tg_tensor_create(TG_TYPE(trees->wide ? TG_FLOAT64 : TG_FLOAT32, trees->nsplits));
	else if (shares == NULL ||
			 !tg_type_equal(&shares->type, &tg_node_tensor(anatomy->core, "nodes_splits")->type) ||
			 tg_node_int(anatomy->core, "aggregate_function", 1) != 1 ||
			 tg_node_int(anatomy->core, "post_transform", 0) != 0)
		ereport(ERROR, errcode(ERRCODE_FEATURE_NOT_SUPPORTED),
				errmsg("cannot explain trees without their counts of training rows"),
				errdetail("ONNX files do not have them."),
				errhint("Import XGBoost's or LightGBM's own file, or use train."));

	shap->anatomy = anatomy;
	shap->trees = trees;
	shap->yes_shares = shares->data;
	shap->set_starts = palloc(sizeof(int64_t) * trees->nsplits);
	shap->targets = palloc(sizeof(int) * trees->ntrees);
	shap->means = palloc0(sizeof(double) * anatomy->ntargets);
	shap->factors = palloc(sizeof(Factor) * nfactors);
	tg_trees_locate_sets(trees, shap->set_starts);
	for (int64 tree = 0; tree < trees->ntrees; tree++)
	{
		shap->targets[tree] = -1;
		survey(shap, tree, trees->roots[tree], 1, 1);
	}
	choose_points(shap, Min((Min(shap->depth, nfactors) + 1) / 2, MAX_POINTS));
	return shap;
}

const double *
tg_shap_means(const TgShap *shap)
{
	return shap->means;
}

/* Given the product down to a split, sets sums to that of value * product over its leaves. */
static void
explain_split(TgShap *shap, int64 split, const double *product, double *sums)
{
	const TgTrees *trees = shap->trees;
	int64 column = trees->features[split];
	int feature = shap->anatomy->origins[column];
	Factor *factor = &shap->factors[feature - TG_ORIGIN_NONE];
	Factor before = *factor;
	bool decision =
		before.taken && tg_trees_decide(trees, shap->set_starts, split, shap->columns[column]);
	int npoints = shap->npoints;
	double inverses[MAX_POINTS];
	double credit = 0;

	check_stack_depth();
	CHECK_FOR_INTERRUPTS();
	for (int i = 0; i < npoints; i++)
	{
		sums[i] = 0;
		inverses[i] = 1 / (before.share * (1 - shap->points[i]) + before.taken * shap->points[i]);
	}
	for (int yes = 0; yes < 2; yes++)
	{
		int64 child = trees->children[yes][split];
		Factor after = {before.share * branch_share(shap, split, yes),
						before.taken && yes == decision};
		double factors[MAX_POINTS];
		double below[MAX_POINTS];
		double child_sums[MAX_POINTS];

		/* A column without a feature is always known. */
		if (feature == TG_ORIGIN_NONE)
			after.share = after.taken;
		if (!after.taken && after.share < 1e-200)
			continue;
		for (int i = 0; i < npoints; i++)
		{
			factors[i] = after.share * (1 - shap->points[i]) + after.taken * shap->points[i];
			below[i] = product[i] * factors[i] * inverses[i];
		}
		*factor = after;
		if (trees->child_is_leaf[yes][split])
		{
			double value = leaf_value(shap, child, shap->target);

			for (int i = 0; i < npoints; i++)
				child_sums[i] = value * below[i];
		}
		else
			explain_split(shap, child, below, child_sums);
		for (int i = 0; i < npoints; i++)
		{
			sums[i] += child_sums[i];
			credit += shap->weights[i] * child_sums[i] *
					  ((after.taken - after.share) / factors[i] -
					   (before.taken - before.share) * inverses[i]);
		}
	}
	*factor = before;
	if (feature != TG_ORIGIN_NONE)
		shap->values[feature] += credit;
}

void
tg_shap_explain(TgShap *shap, const double *columns, double *values)
{
	int nfeatures = list_length(shap->anatomy->features);
	bool all_targets = shap->anatomy->table != NULL;
	double ones[MAX_POINTS];
	double sums[MAX_POINTS];

	for (int i = 0; i < MAX_POINTS; i++)
		ones[i] = 1;
	for (int i = 0; i <= nfeatures; i++)
		shap->factors[i] = (Factor){1, true};
	shap->columns = columns;
	for (int64 tree = 0; tree < shap->trees->ntrees; tree++)
	{
		int end = all_targets ? shap->anatomy->ntargets : shap->targets[tree] + 1;

		for (shap->target = all_targets ? 0 : end - 1; shap->target < end; shap->target++)
		{
			shap->values = values + (size_t) shap->target * nfeatures;
			explain_split(shap, shap->trees->roots[tree], ones, sums);
		}
	}
}
