-- What a distributed planner asks of an extension.

-- Every aggregate's partial states can be sent and merged.
SELECT count(*) > 20 AS found, array_agg(aggfnoid::regprocedure) FILTER (WHERE aggcombinefn = 0
	OR aggtranstype = 'internal'::regtype AND 0 IN (aggserialfn, aggdeserialfn)) AS unmergeable
FROM pg_aggregate JOIN pg_depend ON (classid, objid, deptype) = ('pg_proc'::regclass, aggfnoid, 'e')
WHERE refobjid = (SELECT oid FROM pg_extension WHERE extname = 'tgraph');

-- A model's table has a key, and no sequence, trigger or OID that is one server's own.
BEGIN;
SELECT tgraph.save('m', tgraph.define(E'input x: float32[n, 1]\noutput y = x'));
SELECT EXISTS (SELECT FROM pg_index WHERE indrelid = t AND indisprimary) AS key,
	EXISTS (SELECT FROM pg_depend JOIN pg_sequence ON seqrelid = objid WHERE refobjid = t) AS sequence,
	EXISTS (SELECT FROM pg_trigger WHERE tgrelid = t) AS trigger,
	EXISTS (SELECT FROM pg_attribute WHERE attrelid = t AND attnum > 0
		AND atttypid::regtype::text ~ '^(oid|reg)') AS oid
FROM CAST('tgraph_models.m' AS regclass) t;
ROLLBACK;
