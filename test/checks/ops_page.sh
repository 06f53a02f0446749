#!/usr/bin/env bash
# The list of ops in the manual is the registry's. With --write, this makes it so.
set -euo pipefail

page=docs/ops.md
fresh=$(
	sed '/^<!-- The rest of this page is generated/q' $page
	psql -XqAt -v ON_ERROR_STOP=1 <<-'SQL'
		BEGIN;
		SET client_min_messages = warning;
		CREATE EXTENSION IF NOT EXISTS tgraph;
		SELECT format(E'\n### %s\n\n| Op | Inputs | Attributes |\n| --- | --- | --- |\n%s', domain,
			string_agg(format('| %s | %s | %s |', name, inputs, names), E'\n' ORDER BY name COLLATE "C"))
		FROM tgraph.ops,
			concat(min_inputs, CASE WHEN max_inputs IS NULL THEN ' or more'
				WHEN max_inputs > min_inputs THEN ' to ' || max_inputs END) inputs,
			array_to_string(ARRAY(SELECT '`' || a || '`' FROM unnest(attributes) a ORDER BY a COLLATE "C"), ', ') names
		GROUP BY domain ORDER BY domain COLLATE "C";
		ROLLBACK;
	SQL
)

if [ "${1:-}" = --write ]; then
	echo "$fresh" >$page
	exit
fi
echo 1..1
if diff $page - <<<"$fresh" >&2; then
	echo "ok - $page is up to date"
else
	echo "not ok - $page is stale"
	echo "Run: test/with-postgres $0 --write" >&2
fi
