\set VERBOSITY terse
\pset format unaligned
\pset tuples_only on
CREATE EXTENSION tgraph_example CASCADE;

-- A new op, in SQL and in a graph. A quarter of a great circle is pi / 2 times the radius.
SELECT round(tgraph.apply('Haversine', '{}', '[0,0,0,90]')::float8) = round(6371 * pi() / 2);
SELECT abs(tgraph.apply('haversine', '{"radius": 1}', '[0,0,90,0]')::float8 - pi() / 2) < 1e-6;
SELECT tgraph.apply('Haversine', '{}', '[1,2,3]');
SELECT tgraph.save('trip', tgraph.define($$
	input places: float32[n, 4]
	output km = round(haversine(places))
$$));
SELECT predict('trip', 0, 0, 0, east) FROM generate_series(0, 180, 90) east;
SELECT count(*) FROM tgraph.plan('trip') WHERE kernel = 'plug-in';
SELECT value FROM tgraph.run(tgraph.import(tgraph.export('trip')), '{"[[0,0,0,90]]"}');

-- A replaced kernel reaches sessions that were compiled before, also where it had been fused.
SELECT tgraph.save('layer', tgraph.define($$
	input x: float32[n, 1]
	output y = relu(dense(x, 1, init = 2))
$$));
SELECT predict('layer', 5), tgraph.relu('[-1,5,10]');
SELECT cap_relu(true);
SELECT predict('layer', 5), tgraph.relu('[-1,5,10]'), tgraph.relu('float64:[-1,10]');
SELECT predict('layer', x) FROM unnest(ARRAY[-1, 2, 4, NULL]) x;
SELECT tgraph.relu('string:["a"]');
SELECT value FROM tgraph.run(tgraph.gradient('layer', 'y', '{x}'), '{[[1]]}', output_names => '{grad_x}');
SELECT predict('trip', 0, 0, 0, NULL::int) IS NULL;
SELECT tgraph.gradient(tgraph.define(E'input x: float32[4]\ny = haversine(x)'), 'y', '{x}');
SELECT cap_relu(false);
SELECT predict('layer', 5), tgraph.relu('[-1,5,10]');

-- And calls that were prepared earlier in the same statement.
SELECT tgraph.relu(t), cap_relu(cap)
FROM (VALUES ('[10]'::tensor, true), ('[10]', false), ('[10]', false)) steps (t, cap);

-- A new connection has not loaded the plug-in. The model can still be dumped and restored.
\connect
SELECT predict('trip', 0, 0, 0, 90);
SELECT tgraph.apply('Haversine', '{}', '[0,0,0,90]');
SELECT tgraph.export(tgraph.load('trip')::text::tgraph.model) = tgraph.export('trip');
LOAD 'tgraph_example';
SELECT predict('trip', 0, 0, 0, 90);

-- Parallel workers load what the leader has loaded.
CREATE TABLE trips WITH (parallel_workers = 2) AS SELECT 90 AS east FROM generate_series(1, 1000);
SET parallel_setup_cost = 0;
SET parallel_leader_participation = off;
SELECT sum(predict('trip', 0, 0, 0, east)) FROM trips;
