/*
 * trees.c
 *	  What the plain arrays of decision trees must satisfy, and what they mean.
 */
#include "kernels/trees.h"

static bool
within(int64_t index, int64_t count)
{
	return index >= 0 && index < count;
}

/*
 * A split that is a root or a child only once cannot lie on a cycle that a root leads to, so no
 * traversal is needed.
 */
const char *
tg_trees_check(const TgTrees *trees, bool *seen, int64_t *where)
{
	for (*where = 0; *where < trees->ntrees; ++*where)
	{
		int64_t root = trees->roots[*where];

		if (!within(root, trees->nsplits))
			return "the root is out of range in tree";
		if (seen[root])
			return "the root is that of an earlier tree in tree";
		seen[root] = true;
	}
	for (*where = 0; *where < trees->nsplits; ++*where)
	{
		if (!within(trees->features[*where], trees->nfeatures))
			return "the feature is not a column of the input in split";
		if (trees->tests[*where] > TG_TREE_MEMBER)
			return "the mode is unknown in split";
		for (int side = 0; side < 2; side++)
		{
			int64_t child = trees->children[side][*where];
			bool is_leaf = trees->child_is_leaf[side][*where] != 0;

			if (!within(child, is_leaf ? trees->nleaves : trees->nsplits))
				return "a branch is out of range in split";
			if (is_leaf)
				continue;
			if (seen[child])
				return "a branch makes a cycle or shares a subtree in split";
			seen[child] = true;
		}
	}
	for (*where = 0; *where < trees->nleaves; ++*where)
		if (!within(trees->targets[*where], trees->ntargets))
			return "the target is out of range in leaf";
	return NULL;
}

void
tg_trees_locate_sets(const TgTrees *trees, int64_t *starts)
{
	int64_t at = 0;

	for (int64_t split = 0; split < trees->nsplits; split++)
	{
		if (trees->tests[split] != TG_TREE_MEMBER)
			continue;
		starts[split] = at;
		while (at < trees->nmembers && !isnan(tg_trees_number(trees, trees->members, at)))
			at++;
		at++;
	}
}

bool
tg_trees_decide(const TgTrees *trees, const int64_t *starts, int64_t split, double x)
{
	double threshold = tg_trees_number(trees, trees->thresholds, split);

	if (isnan(x) && trees->missing_yes != NULL && trees->missing_yes[split] != 0)
		return true;
	switch ((TgTreeTest) trees->tests[split])
	{
		case TG_TREE_LEQ:
			return x <= threshold;
		case TG_TREE_LT:
			return x < threshold;
		case TG_TREE_GTE:
			return x >= threshold;
		case TG_TREE_GT:
			return x > threshold;
		case TG_TREE_EQ:
			return x == threshold;
		case TG_TREE_NEQ:
			return x != threshold;
		case TG_TREE_MEMBER:
			break;
	}
	for (int64_t at = starts[split]; at < trees->nmembers; at++)
	{
		double member = tg_trees_number(trees, trees->members, at);

		if (isnan(member) || member == x)
			return member == x;
	}
	return false;
}
