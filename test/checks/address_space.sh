#!/usr/bin/env bash
# With no room for OpenBLAS's work space, a query fails instead of hanging; once it has that, it needs no more.
set -uo pipefail

command -v prlimit >/dev/null || { echo "1..0 # SKIP needs prlimit" && exit; }
trap 'dropdb --force --maintenance-db=postgres address_space' EXIT
createdb address_space

output=$(timeout 60 psql -XqAt -v VERBOSITY=sqlstate address_space 2>&1 <<'SQL'
CREATE EXTENSION tgraph;
CREATE PROCEDURE leave_room(megabytes bigint) LANGUAGE plpgsql AS $$
BEGIN
	EXECUTE format('COPY (SELECT WHERE false) TO PROGRAM ''prlimit --pid %s --as=%s:''', pg_backend_pid(),
		1024 * (substring(pg_read_file('/proc/self/status') FROM 'VmSize:\s*(\d+)')::bigint + 1024 * megabytes));
END $$;
CREATE VIEW slope AS SELECT round(predict(train(t, 'y', '{"algorithm": "linear"}'), 1))
FROM (SELECT x, 3 * x AS y FROM generate_series(1, 9) x) t;
SELECT blas IS NOT NULL FROM tgraph.engine;
CALL leave_room(64);
TABLE slope;
CALL leave_room(160);
TABLE slope;
CALL leave_room(16);
TABLE slope;
SQL
)
echo "1..1"
if [ "$output" = $'t\nERROR:  53200\n3\n3' ]; then
	echo "ok - OpenBLAS's work space"
else
	echo "not ok - OpenBLAS's work space" && echo "$output" >&2
fi
