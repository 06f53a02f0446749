#!/usr/bin/env bash
# The list of ops in the manual is the registry's. With --write, this makes it so.
set -euo pipefail

"$(dirname "$0")/generated-page" docs/ops.md "$@" <<-'SQL'
	SELECT format(E'\n### %s\n\n| Op | Inputs | Attributes |\n| --- | --- | --- |\n%s', domain,
		string_agg(format('| %s | %s | %s |', name, inputs, names), E'\n' ORDER BY name COLLATE "C"))
	FROM tgraph.ops,
		concat(min_inputs, CASE WHEN max_inputs IS NULL THEN ' or more'
			WHEN max_inputs > min_inputs THEN ' to ' || max_inputs END) inputs,
		array_to_string(ARRAY(SELECT '`' || a || '`' FROM unnest(attributes) a ORDER BY a COLLATE "C"), ', ') names
	GROUP BY domain ORDER BY domain COLLATE "C";
SQL
