-- The same rows give the same model: in any order, with any workers, and in any amount of memory.
SELECT setseed(0.75);
CREATE TABLE many AS
SELECT i % 3 AS store, random() AS a, CASE WHEN i % 9 > 0 THEN random()::real END AS b,
	'c' || floor(random() ^ 3 * 2000) AS code, exp(i / 200.0 - 50 + random()) AS growing,
	CASE WHEN i > 19990 THEN ARRAY[random(), 1] END AS late
FROM generate_series(1, 20000) i;
ALTER TABLE many ADD amount float8, ADD grade text;
UPDATE many SET amount = a + coalesce(b, 2) * store + length(code) + random();
UPDATE many SET grade = chr(97 + amount::int % 3);
INSERT INTO many SELECT m.* FROM (TABLE many LIMIT 2) m, generate_series(1, 500);
CREATE TABLE reversed AS SELECT * FROM many ORDER BY growing DESC;
ALTER TABLE many SET (parallel_workers = 3);
ANALYZE many, reversed;

CREATE TABLE jobs (name text, target text, options jsonb);
INSERT INTO jobs VALUES
	('boosted regression', 'amount', '{"trees": 4, "exclude": "grade", "validation": 0.3}'),
	('boosted classes', 'grade', '{"trees": 2, "weight": "a", "validation": 0.1}'),
	('forest', 'grade', '{"algorithm": "random_forest", "trees": 2, "min_leaf": 3}'),
	('forest regression', 'amount', '{"algorithm": "random_forest", "trees": 2, "max_depth": 2, "weight": "a"}'),
	('linear', 'amount', '{"algorithm": "linear", "exclude": "code"}'),
	('linear from sums', 'amount', '{"algorithm": "linear", "features": ["a", "b", "growing"]}'),
	('pca from sums', NULL, '{"algorithm": "pca", "features": ["a", "b", "growing"]}'),
	('logistic', 'grade', '{"algorithm": "logistic", "epochs": 3}'),
	('mlp', 'amount', '{"algorithm": "mlp", "hidden": 4, "epochs": 2, "exclude": "code", "validation": 0.1}'),
	('kmeans', NULL, '{"algorithm": "kmeans", "k": 3, "epochs": 2, "exclude": "code"}'),
	('pca', NULL, '{"algorithm": "pca", "exclude": "code"}');

-- EXECUTE, unlike a subquery that depends on the job, can have a parallel plan.
CREATE FUNCTION digest(job jobs, source text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
BEGIN
	EXECUTE format('SELECT md5(tgraph.export(train(t, %L, %L))) FROM %s t', job.target, job.options, source) INTO result;
	RETURN result;
END $$;

SET max_parallel_workers_per_gather = 0;
CREATE TABLE expected AS SELECT j AS job, digest(j, 'many') FROM jobs j;
CREATE VIEW changed AS SELECT (job).name FROM expected WHERE digest IS DISTINCT FROM digest(job, 'many');

SELECT (job).name AS changed_by_order FROM expected WHERE digest IS DISTINCT FROM digest(job, 'reversed');
SELECT name AS unchanged_by_seed FROM expected, jobs
WHERE job = jobs AND name ~ 'boosted|forest' AND digest = digest((name, target, options || '{"seed": 1}'), 'many');

-- Nothing changes when the rows spill.
SET tgraph.work_mem = '2MB';
TABLE changed;
SELECT tgraph.save('spilled', train(m, 'amount', '{"algorithm": "random_forest", "exclude": "grade"}')) FROM many m;
SET temp_file_limit = 0;
SELECT train(m, 'amount', '{"algorithm": "linear", "features": ["a", "b"]}') IS NOT NULL AS needs_no_file
FROM many m, generate_series(1, 10);
\set VERBOSITY sqlstate
SELECT train(m, 'amount') FROM many m;
\set VERBOSITY default
RESET temp_file_limit;
RESET tgraph.work_mem;
SELECT tgraph.r2(predict('spilled', m), amount) > 0.8 AS sound FROM many m;

-- Rows that are sorted in a file: too many copies of one to fit in memory, and rows longer than its blocks.
CREATE TABLE copies AS SELECT (i % 50 = 0)::int * i AS a, i % 3 AS y FROM generate_series(1, 40000) i;
CREATE TABLE long AS SELECT array_fill((i % 17)::float8, '{5000}') AS a, i % 17 AS y FROM generate_series(1, 24) i;
CREATE VIEW sorted AS SELECT digest(('', 'y', '{"trees": 2, "validation": 0.5}'), 'copies') AS copies,
	digest(('', 'y', '{"algorithm": "mlp", "hidden": 1, "epochs": 1, "batch_size": 1}'), 'long') AS long;
CREATE TABLE sorted_in_memory AS TABLE sorted;
SET tgraph.work_mem = '1MB';
SELECT count(*) AS same FROM sorted NATURAL JOIN sorted_in_memory;
RESET tgraph.work_mem;
DROP VIEW sorted;
DROP TABLE copies, long, sorted_in_memory;

SET max_parallel_workers_per_gather = 3;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) SELECT train(m, 'amount') FROM many m;
TABLE changed;
SET parallel_leader_participation = off;
SET tgraph.work_mem = '2MB';
TABLE changed;
RESET tgraph.work_mem;

-- Most workers see no row here.
CREATE TABLE few WITH (parallel_workers = 3) AS TABLE many LIMIT 20;
SELECT name AS changed_by_idle_workers FROM jobs j
WHERE digest(j, 'few') IS DISTINCT FROM digest(j, '(TABLE few OFFSET 0)');

-- Each group's model is the one that its rows give alone.
CREATE TABLE alone AS
SELECT s AS store, digest(j, format('(SELECT * FROM many WHERE store = %s OFFSET 0)', s))
FROM jobs j, generate_series(0, 2) s WHERE name = 'boosted regression';
PREPARE grouped AS
SELECT count(*) AS equal FROM alone NATURAL JOIN (
	SELECT store, md5(tgraph.export(train(m, 'amount', '{"trees": 4, "exclude": "grade", "validation": 0.3}'))) AS digest
	FROM many m GROUP BY 1) g;
SET tgraph.work_mem = '2MB';
SET enable_sort = off;
EXECUTE grouped;
RESET enable_sort;
SET enable_hashagg = off;
DISCARD PLANS;
EXECUTE grouped;
RESET enable_hashagg;

-- A hash table that is scanned again, for each k, gives the same models again.
SET enable_sort = off;
SELECT count(*) AS scans, count(DISTINCT digests) AS results, min(cardinality(digests)) AS models
FROM (SELECT ARRAY(
	SELECT md5(tgraph.export(trained) || tgraph.export(fitted)) FROM (
		SELECT store, train(m, 'amount', '{"trees": 1}') AS trained,
			tgraph.fit(tgraph.define(E'input x: float32[n, 1]\noutput y = dense(dense(x, 9000), 1)'), a, amount, '{"epochs": 1}') AS fitted
		FROM few m GROUP BY 1 OFFSET 0) g
	WHERE store < k) AS digests FROM generate_series(3, 5) k) s;
RESET enable_sort;

-- No file is left by groups that are never finished, nor by an error or a cancel.
SELECT train(m, 'amount', '{"trees": 1}') IS NOT NULL AS trained FROM many m GROUP BY store LIMIT 1;
\set VERBOSITY terse
SELECT train(m, 'amount', '{"trees": 0}') FROM many m GROUP BY store;
SET tgraph.progress_interval = -1;
SET statement_timeout = '200ms';
SELECT train(m, 'amount', '{"trees": 100000}') FROM many m;
SELECT train(m, 'amount', '{"trees": 100000, "algorithm": "random_forest"}') FROM many m;
SELECT train(m, NULL, '{"k": 4000, "algorithm": "kmeans", "exclude": "code"}') FROM many m;
RESET statement_timeout;
\set VERBOSITY default
SELECT f AS left_behind FROM pg_ls_dir('base/pgsql_tmp', true, false) f;

RESET ALL;
DEALLOCATE grouped;
SELECT tgraph.drop_model('spilled');
DROP VIEW changed;
DROP FUNCTION digest;
DROP TABLE many, reversed, few, alone, expected, jobs;
