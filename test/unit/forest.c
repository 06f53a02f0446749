/*
 * forest.c
 *	  Every set's tree kernels against a plain walk, bit for bit, on seeded random forests.
 */
#include <stdlib.h>

#include "check.h"
#include "kernels/forest.h"

#define MAX_SPLITS 60000
#define MAX_MEMBERS 400000
#define MAX_ROWS 1100

typedef struct Recipe
{
	const char *name;
	int ntrees;
	int min_splits;
	int max_splits;
	int nfeatures;
	int ntargets;
	int ngrid;		 /* how many different thresholds there are */
	int set_percent; /* of the splits, that test for equality or membership */
	int lopsided;	 /* the percentage of splits that give one side everything */
	bool numbered;
} Recipe;

static const Recipe recipes[] = {
	{"one stump", 1, 1, 1, 1, 1, 3, 0, 0, false},
	{"small trees", 70, 1, 31, 5, 1, 40, 0, 0, false},
	{"trees of up to 256 leaves", 60, 32, 255, 3, 1, 200, 0, 0, false},
	{"trees of 256 and 257 leaves", 20, 255, 256, 2, 1, 100, 0, 0, false},
	{"many thresholds", 150, 60, 63, 2, 1, 1500, 0, 0, false},
	{"large and small trees", 30, 10, 700, 4, 2, 100, 0, 10, false},
	{"deep lopsided trees", 12, 500, 1500, 40, 1, 3000, 0, 70, false},
	{"chains", 9, 100, 255, 6, 1, 30, 0, 100, false},
	{"categories", 90, 5, 40, 4, 1, 20, 40, 0, false},
	{"many categories", 90, 5, 20, 2, 1, 300, 50, 0, false},
	{"large trees with categories", 10, 300, 900, 4, 1, 500, 30, 30, false},
	{"many targets", 101, 3, 20, 7, 37, 50, 5, 0, false},
	{"many features", 200, 30, 63, 1000, 1, 50, 0, 0, false},
	{"too many columns for compact nodes", 100, 30, 63, 1500, 1, 50, 10, 0, false},
	{"a tree too large for compact nodes", 1, 40000, 40000, 9, 1, 50, 0, 5, false},
	{"leaf numbers", 33, 1, 100, 5, 3, 50, 10, 10, true},
};

static const size_t row_counts[] = {1,	 2,	  5,   6,	7,	 8,	  9,   15,	16,	 17,
									31,	 32,  33,  47,	48,	 49,  63,  65,	127, 129,
									255, 256, 257, 511, 512, 513, 560, 1100};

static int64_t roots[256], features[MAX_SPLITS], missing_yes[MAX_SPLITS], starts[MAX_SPLITS];
static int64_t children[2][MAX_SPLITS], child_is_leaf[2][MAX_SPLITS], targets[2 * MAX_SPLITS];
static uint8_t tests[MAX_SPLITS];
static double thresholds[MAX_SPLITS], values[2 * MAX_SPLITS], members[MAX_MEMBERS];
static TgTrees trees;

static void *allocations[64];
static int nallocations;

static void *
allocate(void *context, size_t bytes)
{
	void *memory;

	if (posix_memalign(&memory, TG_FOREST_LINE, bytes + 1) != 0)
		abort();
	return allocations[nallocations++] = memset(memory, 0, bytes);
}

static void
ignore(void *context)
{
}

static void
set_number(void *array, size_t index, double value)
{
	if (trees.wide)
		((double *) array)[index] = value;
	else
		((float *) array)[index] = (float) value;
}

static double
grid_point(const Recipe *recipe)
{
	static const double special[] = {0.0, -0.0, INFINITY, -INFINITY, 1e-45, -1e-45};

	if (random_bits() % 40 == 0)
		return special[random_bits() % 6];
	return ((int) (random_bits() % recipe->ngrid) - (recipe->ngrid >> 1)) * 0.1;
}

/* On the grid, one ulp beside it, or missing. */
static double
feature_value(const Recipe *recipe)
{
	double x = grid_point(recipe);
	double towards = random_bits() % 2 ? INFINITY : -INFINITY;

	if (random_bits() % 10 == 0)
		return random_bits() % 2 ? NAN : -NAN;
	if (random_bits() % 3 > 0)
		return x;
	return trees.wide ? nextafter(x, towards) : nextafterf((float) x, (float) towards);
}

/* Makes a subtree of count splits, and returns its root. */
static int64_t
grow(const Recipe *recipe, int count, int target)
{
	int64_t split = trees.nsplits;
	int share;

	if (count == 0)
	{
		targets[trees.nleaves] = target;
		set_number(values, trees.nleaves, random_between(-1, 1) / 3.0);
		return trees.nleaves++;
	}
	trees.nsplits++;
	features[split] = random_bits() % recipe->nfeatures;
	missing_yes[split] = random_bits() % 2;
	tests[split] = (int) (random_bits() % 100) < recipe->set_percent
					   ? TG_TREE_EQ + random_bits() % 3
					   : random_bits() % TG_TREE_EQ;
	set_number(thresholds, split, random_bits() % 200 == 0 ? NAN : grid_point(recipe));
	if (tests[split] == TG_TREE_MEMBER)
	{
		for (int left = random_bits() % (recipe->ngrid / 2); left > 0; left--)
			set_number(members, trees.nmembers++, grid_point(recipe));
		set_number(members, trees.nmembers++, NAN);
	}
	share = (int) (random_bits() % 100) < recipe->lopsided ? (count - 1) * (int) (random_bits() % 2)
														   : (count - 1) / 2;
	for (int side = 0; side < 2; side++, share = count - 1 - share)
	{
		child_is_leaf[side][split] = share == 0;
		children[side][split] = grow(recipe, share, target);
	}
	return split;
}

static void
make_trees(const Recipe *recipe, bool wide)
{
	trees = (TgTrees){.wide = wide,
					  .nfeatures = recipe->nfeatures,
					  .ntargets = recipe->ntargets,
					  .ntrees = recipe->ntrees,
					  .roots = roots,
					  .features = features,
					  .tests = tests,
					  .thresholds = thresholds,
					  .missing_yes = missing_yes,
					  .children = {children[0], children[1]},
					  .child_is_leaf = {child_is_leaf[0], child_is_leaf[1]},
					  .members = members,
					  .targets = targets,
					  .values = values};
	for (int i = 0; i < recipe->ntrees; i++)
	{
		int count =
			recipe->min_splits + random_bits() % (recipe->max_splits - recipe->min_splits + 1);

		roots[i] = grow(recipe, count, random_bits() % recipe->ntargets);
	}
	tg_trees_locate_sets(&trees, starts);
}

static void
walk_plainly(const Recipe *recipe, const void *input, void *output, size_t width)
{
	for (size_t row = 0; row < MAX_ROWS; row++)
		for (int tree = 0; tree < trees.ntrees; tree++)
		{
			int64_t node = roots[tree];
			size_t cell;

			for (bool is_leaf = false; !is_leaf;)
			{
				double x = tg_trees_number(&trees, input, row * trees.nfeatures + features[node]);
				bool yes = tg_trees_decide(&trees, starts, node, x);

				is_leaf = child_is_leaf[yes][node];
				node = children[yes][node];
			}
			cell = row * width + (recipe->numbered ? tree : targets[node]);
			set_number(output, cell,
					   tg_trees_number(&trees, output, cell) +
						   (recipe->numbered ? node : tg_trees_number(&trees, values, node)));
		}
}

/* Returns how many of the trees were swept. */
static int
check_forest(const Recipe *recipe, TgIsa isa)
{
	static const TgForestHost host = {allocate, allocate, ignore, NULL};
	const TgPackedForest *packed = tg_forest_pack(&trees, recipe->numbered, isa, &host);
	size_t size = trees.wide ? sizeof(double) : sizeof(float);
	size_t row_bytes = size * packed->ntargets;
	char *input = allocate(NULL, MAX_ROWS * size * trees.nfeatures);
	char *expected = allocate(NULL, MAX_ROWS * row_bytes);
	char *found = allocate(NULL, MAX_ROWS * row_bytes);
	void *scratch = allocate(NULL, packed->scratch_bytes);
	int nswept = packed->nswept;
	int wrong = 0;

	for (size_t i = 0; i < MAX_ROWS * trees.nfeatures; i++)
		set_number(input, i, feature_value(recipe));
	walk_plainly(recipe, input, expected, packed->ntargets);

	/* The last rows, so that a sanitizer sees any access past them. */
	for (size_t i = 0; i < sizeof(row_counts) / sizeof(row_counts[0]); i++)
	{
		size_t first = MAX_ROWS - row_counts[i];

		memset(found, 0x55, MAX_ROWS * row_bytes);
		memset(scratch, 0xAA, packed->scratch_bytes);
		tg_forest_kernels(isa)->score(packed, input + first * size * trees.nfeatures, row_counts[i],
									  found + first * row_bytes, scratch);
		wrong += memcmp(found + first * row_bytes, expected + first * row_bytes,
						row_counts[i] * row_bytes) != 0;
	}
	for (size_t row = 0; row < 200; row++)
	{
		tg_forest_kernels(isa)->score(packed, input + row * size * trees.nfeatures, 1, found,
									  scratch);
		wrong += memcmp(found, expected + row * row_bytes, row_bytes) != 0;
	}
	check(wrong == 0, "%s, %s, %s: %d of %d swept", recipe->name, trees.wide ? "double" : "float",
		  tg_isa_name(isa), nswept, recipe->ntrees);
	while (nallocations > 0)
		free(allocations[--nallocations]);
	return nswept;
}

/* Whether the check refuses the trees once *field is value. */
static bool
refuses(int64_t *field, int64_t value)
{
	static bool seen[MAX_SPLITS];
	int64_t saved = *field;
	int64_t where;
	const char *problem;

	*field = value;
	memset(seen, 0, sizeof(seen));
	problem = tg_trees_check(&trees, seen, &where);
	*field = saved;
	return problem != NULL;
}

static void
check_refusals(void)
{
	make_trees(&(Recipe){"", 2, 7, 7, 3, 2, 10, 0, 0, false}, false);
	check(!refuses(&roots[0], roots[0]), "sound trees are accepted");
	check(refuses(&roots[1], trees.nsplits), "a root out of range is refused");
	check(refuses(&roots[1], roots[0]), "a shared root is refused");
	check(refuses(&children[0][0], 0), "a cycle is refused");
	check(refuses(&children[0][0], children[1][0]), "a shared subtree is refused");
	check(refuses(&children[1][2], -1), "a leaf out of range is refused");
	check(refuses(&features[3], 3), "a feature out of range is refused");
	check(refuses(&targets[0], 2), "a target out of range is refused");
}

int
main(void)
{
	for (TgIsa isa = TG_ISA_GENERIC; isa <= tg_isa_best(); isa++)
	{
		int nswept = 0;

		for (size_t i = 0; i < sizeof(recipes) / sizeof(recipes[0]); i++)
			for (int wide = 0; wide < 2; wide++)
			{
				make_trees(&recipes[i], wide);
				nswept += check_forest(&recipes[i], isa);
			}
		check(nswept > 0, "%s sweeps", tg_isa_name(isa));
	}
	check_refusals();
	return checks_done();
}
