-- The metric aggregates, against their definitions in plain SQL.
SELECT setseed(0.5);
CREATE TABLE scored WITH (parallel_workers = 2) AS
SELECT p, random() < p AS y, floor(random() * 4)::int AS guess, floor(random() * 3)::int AS class
FROM (SELECT round(0.01 + 0.98 * random()::numeric, 2)::float8 AS p FROM generate_series(1, 600)) s;

CREATE TABLE expected AS SELECT ARRAY[
	(SELECT avg((sign(a.p - b.p) + 1) / 2) FROM scored a, scored b WHERE a.y AND NOT b.y),
	(SELECT avg((SELECT avg(b.y::int) FROM scored b WHERE b.p >= a.p)) FROM scored a WHERE y),
	avg(-ln(CASE WHEN y THEN p ELSE 1 - p END)),
	sqrt(avg((p - class) ^ 2)),
	avg(abs(p - y::int)),
	1 - avg((p - class) ^ 2) / var_pop(class),
	avg((guess = class)::int),
	2.0 * count(*) FILTER (WHERE y AND p > 0.5) / sum(y::int + (p > 0.5)::int),
	2.0 * count(*) FILTER (WHERE guess = 2 AND class = 2) / sum((guess = 2)::int + (class = 2)::int),
	(SELECT avg(f) FROM (
		SELECT 2.0 * count(*) FILTER (WHERE guess = c AND class = c) / sum((guess = c)::int + (class = c)::int) AS f
		FROM scored, generate_series(0, 3) c GROUP BY c) each)
]::float8[] AS value FROM scored;

-- Rows with a missing side are left out.
INSERT INTO scored VALUES (NULL, true, NULL, 1), (0.5, NULL, 1, NULL);
CREATE VIEW found AS SELECT ARRAY[
	tgraph.auc(p, y), tgraph.average_precision(p, y::int), tgraph.log_loss(p, y), tgraph.rmse(p, class),
	tgraph.mae(p, y), tgraph.r2(p, class), tgraph.accuracy(guess::text, class), tgraph.f1(p > 0.5, y),
	tgraph.f1(guess, class::numeric, '2'), tgraph.f1('c' || guess, 'c' || class)
] AS value FROM scored;
CREATE VIEW wrong AS
SELECT n, a, b FROM unnest((TABLE found), (TABLE expected)) WITH ORDINALITY u(a, b, n)
WHERE (abs(a - b) < 1e-12) IS NOT TRUE;
TABLE wrong;

SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
EXPLAIN (COSTS OFF) TABLE found;
TABLE wrong;

-- Scores that spill, and that travel from the workers in files. Of the pairs of an odd and an even
-- number up to 2n, the even one is larger in (n + 1) / 2n.
CREATE TABLE numbers WITH (parallel_workers = 2) AS SELECT generate_series(1, 200000) AS i;
SET tgraph.work_mem = '1MB';
SELECT tgraph.auc(i, i % 2 = 0) FROM numbers;
RESET ALL;

-- Edge cases.
SELECT tgraph.auc(p, y), tgraph.log_loss(p, y), tgraph.r2(p, y), tgraph.accuracy(y, y), tgraph.f1(y, y)
FROM scored WHERE false;
SELECT tgraph.auc(0.3, false), tgraph.average_precision(0.3, false), tgraph.r2(1, 2), tgraph.f1(0, 0),
	round(tgraph.log_loss(0, true)::numeric, 6) AS clipped, tgraph.rmse('NaN', 1);
SELECT tgraph.auc(p, y), tgraph.r2(5, 5) AS constant_hit, tgraph.r2(4, 5) AS constant_missed
FROM (VALUES ('-Infinity'::float8, -1), (0, -1), ('-0', 1), ('Infinity', 1)) t(p, y);
SELECT tgraph.accuracy('true'::text, true) AS word, tgraph.accuracy('1'::text, true) AS digit,
	tgraph.accuracy('2'::text, 2.0) AS number, tgraph.accuracy('0.1'::text, 0.1::real) AS real,
	tgraph.accuracy('a'::char(3), 'a'::text) AS padded,
	tgraph.accuracy(9007199254740993, 9007199254740992) AS neighbours;
SELECT tgraph.mae(x, 0) OVER (ORDER BY x), tgraph.f1(x > 1, true) OVER (ORDER BY x) FROM generate_series(1, 3) x;

SELECT tgraph.auc(y::int, p) FROM scored WHERE p = 0.5;
SELECT tgraph.log_loss(1.5, true);
SELECT tgraph.accuracy(0.7, true);
SELECT tgraph.accuracy('maybe'::text, true);
SELECT tgraph.f1(point(1, 1), true);
SELECT tgraph.mean_final('{1}');

DROP VIEW wrong, found;
DROP TABLE scored, expected, numbers;
