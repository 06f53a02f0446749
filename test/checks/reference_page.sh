#!/usr/bin/env bash
# The SQL reference in the manual is the catalog's. With --write, this makes it so.
set -euo pipefail

# Overloads that differ only in how they take a model are shown once. Left out are the functions
# behind types, operators, casts, aggregates and triggers.
"$(dirname "$0")/generated-page" docs/reference.md "$@" <<-'SQL'
	CREATE TEMP VIEW members AS
	SELECT classid, objid FROM pg_depend
	WHERE deptype = 'e' AND refobjid = (SELECT oid FROM pg_extension WHERE extname = 'tgraph');

	CREATE TEMP VIEW routines AS
	SELECT p.oid, prokind, regexp_replace(p.oid::regproc::text, '^public\.', '') AS name,
		regexp_replace(pg_get_function_arguments(p.oid), '::[a-z.]+( precision)?(\[\])?', '', 'g') AS arguments,
		pg_get_function_result(p.oid) AS result, obj_description(p.oid, 'pg_proc') AS description
	FROM members JOIN pg_proc p ON classid = 'pg_proc'::regclass AND objid = p.oid
	WHERE NOT (prorettype || proargtypes::oid[]) && '{internal, cstring, trigger, event_trigger}'::regtype[]::oid[]
		AND prosrc NOT LIKE 'tg_tensor_function%'
		AND NOT EXISTS (SELECT FROM pg_depend d WHERE d.refobjid = p.oid AND d.refclassid = 'pg_proc'::regclass
			AND (d.classid <> 'pg_proc'::regclass OR d.objid IN (SELECT aggfnoid FROM pg_aggregate)));

	SELECT format(E'\n## %s\n\n| Call | Returns | Purpose |\n| --- | --- | --- |\n%s', kind,
		string_agg(format('| `%s(%s)` | %s | %s |', name, arguments, '`' || result || '`', description), E'\n'
			ORDER BY name COLLATE "C", arguments COLLATE "C"))
	FROM (SELECT DISTINCT ON (1, 2, 3) CASE prokind WHEN 'a' THEN 'Aggregates' ELSE 'Functions and procedures' END AS kind,
			name, regexp_replace(arguments, '^(model )?(text|tgraph\.model)(?=,|$)', 'MODEL') AS arguments, result, description
		FROM routines ORDER BY 1, 2, 3, length(description)) calls
	GROUP BY kind ORDER BY kind DESC;

	SELECT format(E'\n## Ops on tensors\n\n%s\n\n| Function | Returns |\n| --- | --- |\n%s',
		'Each is in the schema `tgraph`, and `\df tgraph.NAME` shows its arguments. Pairs of elements are formed by broadcasting.',
		string_agg(format('| %s | %s |', names, description), E'\n' ORDER BY first))
	FROM (SELECT obj_description(oid, 'pg_proc') AS description, min(oid) AS first,
			string_agg(DISTINCT '`' || proname || '`', ', ') AS names
		FROM pg_proc WHERE prosrc LIKE 'tg_tensor_function%' AND proname <> 'pow_' GROUP BY 1) ops;

	SELECT format(E'\n## Views\n\n| View | Columns | Purpose |\n| --- | --- | --- |\n%s',
		string_agg(format('| `%s` | %s | %s |', c.oid::regclass,
			(SELECT string_agg('`' || attname || '`', ', ' ORDER BY attnum) FROM pg_attribute WHERE attrelid = c.oid),
			obj_description(c.oid, 'pg_class')), E'\n' ORDER BY relname))
	FROM members JOIN pg_class c ON classid = 'pg_class'::regclass AND objid = c.oid WHERE relkind = 'v';

	LOAD 'tgraph';
	SELECT format(E'\n## Settings\n\n| Setting | Default | Purpose |\n| --- | --- | --- |\n%s',
		string_agg(format('| `%s` | `%s` | %s |', name, current_setting(name), short_desc), E'\n' ORDER BY name COLLATE "C"))
	FROM pg_settings WHERE name LIKE 'tgraph.%';
SQL
