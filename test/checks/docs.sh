#!/usr/bin/env bash
# Runs the sql blocks of each page of the manual, in order, in a database of the page's own.
# Blocks marked sql-pgvector are run too where that extension is installed.
set -euo pipefail

optional=$(psql -XAt -c "SELECT '\`\`\`sql-pgvector' FROM pg_available_extensions WHERE name = 'vector'")
pages=(README.md docs/*.md)
echo "1..${#pages[@]}"
for page in "${pages[@]}"; do
	script=$(awk -v optional="$optional" '/^ *```/ { inside = ($1 == "```sql" || $1 == optional); next } inside' "$page")
	grep -q '^CREATE EXTENSION tgraph;' <<<"$script" || script="CREATE EXTENSION tgraph; $script"
	createdb manual
	if output=$(psql -Xq -v ON_ERROR_STOP=1 -o /dev/null manual <<<"$script" 2>&1); then
		echo "ok - $page"
	else
		echo "not ok - $page" && echo "$output" >&2
	fi
	dropdb manual
done
