-- What train learns from tidy and from messy tables.
SELECT setseed(0.25);
CREATE TABLE source AS
SELECT id, id > 1500 AS held, random() AS a, random()::real AS b,
	(ARRAY['red', 'green', 'blue'])[1 + floor(random() * 3)] AS colour
FROM generate_series(1, 2000) id;
ALTER TABLE source ADD amount float8, ADD yes bool, ADD grade text;
UPDATE source SET amount = 4 * a - 2 * b + (colour = 'red')::int;
UPDATE source SET yes = amount > 1.3,
	grade = CASE WHEN amount < 0.6 THEN 'low' WHEN amount < 2 THEN 'middle' ELSE 'high' END;

-- The algorithms whose held-out accuracy or R squared on a view of source is below a bar.
CREATE FUNCTION failures(features text, bar float8, arrangement text DEFAULT '')
RETURNS text[] LANGUAGE plpgsql AS $$
DECLARE
	job record;
	score float8;
	failed text[] = '{}';
BEGIN
	FOR job IN
		SELECT 'amount' AS target, unnest('{boosted_trees,random_forest,linear}'::text[]) AS algorithm
		UNION ALL
		SELECT * FROM unnest('{yes,grade}'::text[]), unnest('{boosted_trees,random_forest,logistic}'::text[]) a
	LOOP
		EXECUTE format($q$
			WITH t AS MATERIALIZED (SELECT held, %1$I, %2$s FROM source %3$s),
				m AS MATERIALIZED (SELECT train(t, %1$L, $1) FROM t WHERE NOT held)
			SELECT tgraph.%4$s((TABLE m), t), %1$I) FROM t WHERE held$q$,
			job.target, features, arrangement,
			CASE job.target WHEN 'amount' THEN 'r2(predict' ELSE 'accuracy(predict_label' END)
		INTO score USING jsonb_build_object('algorithm', job.algorithm, 'exclude', 'held');
		IF (score >= bar) IS NOT TRUE THEN
			failed = failed || format('%s by %s: %s', job.target, job.algorithm, score);
		END IF;
	END LOOP;
	RETURN failed;
END $$;

SELECT failures('a, b, colour', 0.93) AS plain;
SELECT failures('a, b, colour', 0.93, 'ORDER BY grade, yes') AS sorted_by_class;
SELECT failures('a, b, colour, 7 AS constant, a AS again, NULL::float8 AS nothing,
	NULL::text AS no_text, NULL::real[] AS no_array', 0.93) AS useless_columns;
SELECT failures('a * 100000 + 1e9 AS a, b / 1000 AS b, colour', 0.93) AS scales;
SELECT failures('a * 1e300 AS a, b * 1e-300::float8 AS b, colour', 0.93) AS extreme_scales;
SELECT failures('CASE WHEN id % 20 > 0 THEN a END AS a, CASE WHEN id % 23 > 0 THEN b ELSE ''NaN'' END AS b,
	nullif(colour, ''red'') AS colour', 0.87) AS nulls;
SELECT failures('a, b, colour, md5(id::text) AS token, repeat(colour, 500) AS prose', 0.93) AS unique_text;
SELECT failures('CASE WHEN id > 3 THEN ARRAY[a, b] END AS pair, colour::char(8) AS colour', 0.93) AS an_array;
SELECT failures('ARRAY[[a], [b]]::tensor AS pair, colour = ''red'' AS red', 0.93) AS a_tensor;
SELECT failures('date ''2020-01-01'' + (a * 1000)::int AS day, (colour = ''red'')::int::int2 AS red,
	timestamptz ''2024-01-01'' + b * interval ''1 minute'' AS moment', 0.93) AS dates;
SELECT failures('a::numeric AS label, (b * 1e6)::bigint AS prediction, colour AS probabilities', 0.93)
	AS names_of_outputs;

-- Least squares is exact, with collinear columns too, and agrees with PostgreSQL's own.
SELECT tgraph.save('m', train(t, 'amount', '{"algorithm": "linear"}'))
FROM (SELECT amount, a, b, colour, 3 * a - b AS mixed FROM source) t;
SELECT max(abs(predict('m', t) - amount)) < 1e-10 AS exact
FROM (SELECT *, 3 * a - b AS mixed FROM source) t;
SELECT abs(predict(train(s, 'amount', '{"algorithm": "linear", "features": "a"}'), 2)
	- regr_intercept(amount, a) - 2 * regr_slope(amount, a)) < 1e-10 AS like_regr
FROM source s;

-- Two categories that depend on each other, with weights: the fit is exact, and for classes each category's residuals add up to 0.
CREATE TABLE crossed AS
SELECT (i % 4)::text AS c, (i % 6)::text AS d, sin(i) AS x, 1 + i % 5 AS w, (i % 4) ^ 2 - 3 * (i % 6) + sin(i) AS y,
	i % 7 < 1 + i % 4 AS yes
FROM generate_series(1, 300) i;
SELECT max(abs(predict(m, t) - y)) < 1e-9 AS exact
FROM crossed t, (SELECT train(t, 'y', '{"algorithm": "linear", "weight": "w", "exclude": "yes"}') AS m FROM crossed t) trained;
SELECT max(abs(residual)) < 1e-3 AS balanced FROM (
	SELECT sum(w * (predict(m, t) - yes::int)) / sum(w) AS residual
	FROM crossed t, (SELECT train(t, 'yes', '{"algorithm": "logistic", "l2": 0, "weight": "w", "exclude": "y"}') AS m FROM crossed t) trained
	GROUP BY GROUPING SETS (c, d)) categories;
DROP TABLE crossed;

-- Plain numbers are summed as they come, but with a weight the rows are kept. Both give one model.
CREATE TABLE awkward AS
SELECT amount + 1e6 + random() AS y, CASE WHEN id % 7 > 0 THEN 1e9 + a END AS offset_a,
	CASE WHEN id % 5 > 0 THEN -b END AS b, a * b * 1e-100 AS tiny, a * a * 1e100 AS huge, 0.1::float8 AS constant,
	NULL::int AS nothing, colour = 'red' AS red, exp(id / 20.0) AS growing, 1 AS w
FROM source;
SELECT options, (SELECT max(abs(predict_tensor(summed, t)::float8 - predict_tensor(kept, t)::float8)) FROM awkward t) < 1e-5 AS same
FROM (SELECT options, train(t, target, options || '{"exclude": "w"}') AS summed, train(t, target, options || '{"weight": "w"}') AS kept
	FROM awkward t, (VALUES ('y', '{"algorithm": "linear"}'::jsonb), ('y', '{"algorithm": "linear", "l2": 100}'),
		(NULL, '{"algorithm": "pca", "k": 1}')) j(target, options)
	GROUP BY 1) m
ORDER BY options::text COLLATE "C";
SELECT tgraph.save('summed', train(t, 'y', '{"algorithm": "linear"}')) FROM awkward t;
SELECT abs(training - (SELECT tgraph.rmse(predict('summed', t), y) FROM awkward t)) < 1e-8 AS history_from_sums
FROM tgraph.history('summed') WHERE metric = 'rmse';

-- Ridge, on a column of variance 1, shrinks the slope by n / (n + l2).
SELECT round(predict(train(t, 'y', '{"algorithm": "linear", "l2": 4}'), 1)::numeric, 9) AS halved
FROM (VALUES (-1, -3), (1, 3), (-1, -3), (1, 3)) t(x, y);

-- Weights: with nothing else to go by, a model gives the weighted mean.
SELECT algorithm, round(predict(train(t, 'y', jsonb_build_object('algorithm', algorithm,
	'weight', 'w', 'features', 'x')), 1)::numeric, 1)
FROM (SELECT 1 AS x, i % 2 AS y, (ARRAY[1, 4, 0, NULL])[1 + i % 4] AS w FROM generate_series(1, 2000) i) t,
	unnest('{boosted_trees,random_forest,linear,logistic}'::text[]) algorithm
GROUP BY 1 ORDER BY 1;

-- Trees learn from the very absence of a value, and from sets of categories.
CREATE TABLE hints AS
SELECT CASE WHEN i % 5 > 0 THEN random() END AS x, 'c' || i % 41 AS code,
	i % 5 = 0 AS absent, i % 41 % 3 = 0 AS listed
FROM generate_series(1, 1000) i;
SELECT algorithm, target, tgraph.accuracy(predict_label(m, h), CASE target WHEN 'absent' THEN absent ELSE listed END)
FROM (SELECT algorithm, target, train(h, target, jsonb_build_object('algorithm', algorithm, 'max_depth', 1,
		'trees', 30, 'max_features', 2, 'features', '["x", "code"]'::jsonb)) AS m
	FROM hints h, unnest('{boosted_trees,random_forest}'::text[]) algorithm, unnest('{absent,listed}'::text[]) target
	GROUP BY 1, 2) models, hints h
GROUP BY 1, 2 ORDER BY 1, 2;

-- One positive row in a hundred.
CREATE TABLE rare AS
SELECT x, random() AS noise, random() < CASE WHEN x > 0.98 THEN 0.45 ELSE 0.001 END AS y, i % 2 = 0 AS held
FROM (SELECT i, random() AS x FROM generate_series(1, 12000) i) s;
SELECT algorithm, tgraph.auc(predict(m, r), y) > 0.85 AS ranks, avg(predict(m, r)) BETWEEN 0.006 AND 0.014 AS calibrated
FROM (SELECT algorithm, train(r, 'y', jsonb_build_object('algorithm', algorithm, 'exclude', 'held')) AS m
	FROM rare r, unnest('{boosted_trees,random_forest,logistic}'::text[]) algorithm
	WHERE NOT held GROUP BY 1) models, rare r
WHERE held GROUP BY 1 ORDER BY 1;

-- Three rows, one row, and none.
SELECT algorithm, predict(m, 1) < predict(m, 3) AS rises, predict(m, NULL::int) IS NOT NULL AS imputes
FROM (SELECT algorithm, train(t, 'y', jsonb_build_object('algorithm', algorithm)) AS m
	FROM (VALUES (1, 0), (2, 1), (3, 1)) t(x, y), unnest('{boosted_trees,random_forest,linear,logistic}'::text[]) algorithm
	GROUP BY 1) models ORDER BY 1;
SELECT algorithm, predict_tensor(train(t, target, jsonb_build_object('algorithm', algorithm, 'features', 'x')), 1)::float8
FROM (VALUES (1, 5)) t(x, y), (VALUES ('boosted_trees', 'y'), ('random_forest', 'y'), ('linear', 'y'), ('kmeans', NULL), ('pca', NULL)) j(algorithm, target)
GROUP BY 1 ORDER BY 1;
SELECT train(s, 'yes') IS NULL AS no_rows FROM source s WHERE false;
SELECT train(t, 'y') IS NULL AS no_targets FROM (VALUES (1, NULL), (2, 'NaN'::float8)) t(x, y);
SELECT train(NULL::source, 'yes') IS NULL AS null_row;

-- A group with one class gives a constant model, on which predict still works.
SELECT yes, predict(m, 0.5), predict_label(m, 0.5)
FROM (SELECT yes, train(s, 'yes', '{"features": "a"}') AS m FROM source s GROUP BY 1) t ORDER BY 1;
SELECT grade, predict(m, 0.5), predict_label(m, 0.5)
FROM (SELECT grade, train(s, 'grade', '{"features": "a", "positive": "high", "algorithm": "logistic"}') AS m
	FROM source s GROUP BY 1) t ORDER BY 1;
SELECT predict_label(m, 0.5), predict_proba(m, 0.5)
FROM (SELECT train(s, 'grade', '{"features": "a"}') AS m FROM source s WHERE grade = 'low') t;

-- The task and the classes follow the target.
CREATE TYPE answer AS ENUM ('stay', 'leave');
CREATE TABLE targets AS
SELECT a, a > 0.5 AS flag, (a > 0.5)::int::numeric(3, 1) AS bit, 5 + 5 * floor(a * 3)::int AS steps,
	CASE WHEN a > 0.5 THEN 'leave' ELSE 'stay' END::answer
FROM source;
SELECT tgraph.save(name, train(t, target, options || '{"features": "a", "trees": 40}'))
FROM targets t, (VALUES ('t_flag', 'flag', '{}'::jsonb), ('t_bit', 'bit', '{}'), ('t_steps', 'steps', '{}'),
	('t_classes', 'steps', '{"task": "classification"}'), ('t_share', 'flag', '{"task": "regression"}'),
	('t_answer', 'answer', '{"positive": "leave"}')) j(name, target, options)
GROUP BY name;
SELECT name, task, classes, positive, source FROM tgraph.models WHERE name LIKE 't\_%' ORDER BY 1;
SELECT predict('t_answer', 0.9) > 0.9 AS likely, predict_label('t_answer', 0.9),
	(predict_proba('t_answer', 0.9))[1] > 0.9 AS in_class_order, predict_label('t_classes', 0.9);

-- The primary key and attached scores are not features, unless they are named.
CREATE TABLE keyed (id int, part int, gone int, a float8, risk float8, version int, y bool, PRIMARY KEY (id, part));
ALTER TABLE keyed DROP gone;
SELECT tgraph.attach('keyed', 'risk', 't_flag', '{"version_column": "version"}');
INSERT INTO keyed (id, part, a, y) SELECT id, 1, a, yes FROM source LIMIT 100;
SELECT direction, name, dtype, shape FROM tgraph.signature((SELECT train(k, 'y') FROM keyed k));
SELECT name FROM tgraph.signature((SELECT train(k, 'y', '{"features": ["risk", "id"]}') FROM keyed k))
WHERE direction = 'input';

-- The history is of the model that is returned. Validation rows are not learnt from.
CREATE FUNCTION history_is_true(options jsonb, target text) RETURNS bool LANGUAGE sql AS $$
	WITH m AS MATERIALIZED (SELECT train(s, target, options || '{"features": ["a", "colour"], "validation_column": "held"}') FROM source s),
		losses AS (SELECT held, CASE target WHEN 'yes' THEN tgraph.log_loss(least(abs(p), 1), yes) ELSE tgraph.rmse(p, amount) ^ 2 END AS loss
			FROM source s, predict((TABLE m), s) p GROUP BY 1)
	SELECT bool_and(abs(loss - CASE WHEN held THEN validation ELSE training END) < 1e-3 * loss)
	FROM losses, (SELECT * FROM tgraph.history((TABLE m)) WHERE metric = 'loss' ORDER BY step DESC LIMIT 1) h
$$;
SELECT target, algorithm, history_is_true(jsonb_build_object('algorithm', algorithm), target)
FROM (VALUES ('yes', 'boosted_trees'), ('yes', 'logistic'), ('yes', 'random_forest'),
	('amount', 'boosted_trees'), ('amount', 'linear'), ('amount', 'random_forest')) j(target, algorithm);
SELECT step, metric, training IS NOT NULL AS training, validation
FROM tgraph.history((SELECT train(t, 'flag', '{"trees": 2}') FROM targets t));

-- The split is stratified: 10 and 90 rows give 2 and 18, of which a constant gets the 18 right.
SELECT DISTINCT training, validation
FROM generate_series(1, 5) seed, tgraph.history((
	SELECT train(t, 'y', jsonb_build_object('validation', 0.2, 'trees', 1, 'seed', seed))
	FROM (SELECT 1 AS x, i <= 10 AS y FROM generate_series(1, 100) i) t))
WHERE metric = 'accuracy';

-- Early stopping returns the best round.
SELECT tgraph.save('m', train(s, 'yes', '{"features": "a", "validation_column": "held", "patience": 5,
	"trees": 1000, "learning_rate": 0.5}')) FROM source s;
SELECT max(step) - (array_agg(step ORDER BY validation))[1] AS rounds_after_best,
	abs(min(validation) - (SELECT tgraph.log_loss(predict('m', s), yes) FROM source s WHERE held)) < 1e-5 AS is_best
FROM tgraph.history('m') WHERE metric = 'loss';

-- k-means finds separate blobs, and makes no more clusters than there are distinct rows.
CREATE TABLE blobs AS
SELECT i % 4 AS blob, i % 2 * 1e6 + random() * 1e5 AS x, i % 4 / 2 + random() / 10 AS y FROM generate_series(1, 400) i;
SELECT tgraph.save('m', train(b, NULL, '{"algorithm": "kmeans", "k": 4, "exclude": "blob"}')) FROM blobs b;
SELECT count(DISTINCT (blob, predict_label('m', b))) AS pairs, count(DISTINCT predict_label('m', b)) AS clusters FROM blobs b;
SELECT tgraph.shape(predict_tensor(train(b, NULL, '{"algorithm": "kmeans", "features": "blob"}'), 1)) FROM blobs b;

-- Two standardised columns have components of variance 1 + |r| and 1 - |r|, uncorrelated.
SELECT tgraph.save('m', train(s, NULL, '{"algorithm": "pca", "features": ["a", "amount"]}')) FROM source s;
SELECT abs(var_pop(p[1]) - 1 - corr(a, amount)) < 1e-5 AS first, abs(var_pop(p[2]) - 1 + corr(a, amount)) < 1e-5 AS second,
	abs(corr(p[1], p[2])) < 1e-5 AS uncorrelated
FROM (SELECT a, amount, predict_tensor('m', s)::float8[] AS p FROM source s) t;
SELECT abs(predict_tensor(train(s, NULL, '{"algorithm": "pca", "features": "a", "standardize": false}'), 3)::float8
	- 3 + avg(a)) < 1e-5 AS only_centred
FROM source s;

-- All components together are a rotation, also where eigenvalues are equal, are 0, or would overflow.
SELECT name, abs(var_pop(p[1]) - first) < 1e-5 AS first_variance,
	max(abs((SELECT sum(c * c) FROM unnest(p) c) - 8)) < 1e-4 AS keeps_lengths
FROM (VALUES ('equal', 1), ('rank one', 8)) v(name, first),
	LATERAL (SELECT array_agg(x) AS xs, train(t, NULL, '{"algorithm": "pca", "k": 8}') AS m FROM generate_series(0, 15) i,
		LATERAL (SELECT array_agg(CASE name WHEN 'equal' THEN (i % 8 = j)::int * (1 - i / 8 * 2) ELSE i % 2 END) AS x
			FROM generate_series(0, 7) j) t) trained,
	LATERAL (SELECT predict_tensor(m, xs[i:i])::float8[] AS p FROM generate_series(1, 16) i) projected
GROUP BY name, first ORDER BY name;
SELECT abs(predict_tensor(train(t, NULL, '{"algorithm": "pca", "standardize": false, "k": 1}'), array_fill(1, '{49}'))::float8 - 7) < 1e-5 AS huge
FROM (SELECT array_fill(sign * 9e153::float8, '{49}') AS x FROM (VALUES (1), (-1)) v(sign)) t;

-- An array or tensor of several axes is its elements, in scoring as in training.
CREATE TABLE squares AS
SELECT ARRAY[[i % 2, i % 3], [i % 5, i % 7]] AS cells, tgraph.random('{2,3}', i) AS noise, i % 3 + 2 * (i % 5) AS y
FROM generate_series(1, 100) i;
SELECT tgraph.save('m', train(s, 'y', '{"algorithm": "linear"}')) > 0 AS saved FROM squares s;
SELECT max(abs(predict('m', s) - y)) < 1e-6 AS by_row,
	max(abs(predict(tgraph.import(tgraph.export('m')), to_jsonb(s)) - y)) < 1e-6 AS exported
FROM squares s;

-- A lone column is a feature by name too.
SELECT tgraph.save('m', train(s, 'y', '{"algorithm": "linear", "features": "cells"}')) > 0 AS saved FROM squares s;
SELECT max(abs(predict('m', s) - y)) < 1e-6 AS by_row, max(abs(predict('m', cells) - y)) < 1e-6 AS alone FROM squares s;
SELECT tgraph.save('m', train(s, 'y')) > 0 AS saved FROM (SELECT cells[1][2] AS cell, y FROM squares) s;
SELECT features FROM tgraph.models WHERE name = 'm' AND live;
DROP TABLE squares;

-- Rows of fixed-width columns are read in place. Text in front of them forces the general way.
CREATE TABLE packed AS
SELECT (i % 3)::int2 AS small, (i % 7 * CASE WHEN i % 2 = 0 THEN -1 ELSE 1 END::real)::real AS a, sqrt(i)::real AS b, 0 AS gone,
	CASE WHEN i % 11 = 0 THEN 'NaN' ELSE ln(i) END::real AS c, exp(i / 99.0)::float8 AS d, nullif(i % 13, 0)::float8 AS e,
	i * interval '1 s' AS span, sin(i)::real AS y
FROM generate_series(1, 200) i;
ALTER TABLE packed DROP gone;
SELECT tgraph.export(train(p, 'y', '{"weight": "d", "features": ["a", "b", "small", "c", "e", "d", "span"]}')) = (
	SELECT tgraph.export(train(s, 'y', '{"weight": "d", "features": ["a", "b", "small", "c", "e", "d", "span"]}'))
	FROM (SELECT '' AS note, * FROM packed) s) AS same
FROM packed p;

-- A table's tuples are copied as they are, but for those older than a column and those with toasted values.
ALTER TABLE packed ADD later float8 DEFAULT 7, ADD note text, ALTER note SET STORAGE EXTERNAL;
UPDATE packed SET later = y WHERE a > 3;
UPDATE packed SET note = repeat('long', 1000 * (y > 0)::int) WHERE a < -3;
SET enable_sort = off;
SELECT count(*) AS equal_groups FROM
	(SELECT small, tgraph.export(train(p, 'y', '{"trees": 3}')) FROM packed p WHERE b > 2 GROUP BY 1) copied NATURAL JOIN
	(SELECT small, tgraph.export(train(s, 'y', '{"trees": 3}')) FROM (TABLE packed OFFSET 0) s WHERE b > 2 GROUP BY 1) formed;
RESET enable_sort;
DROP TABLE packed;

-- Progress.
SET tgraph.progress_interval = 0;
SELECT train(t, 'y', '{"trees": 2, "learning_rate": 0.5, "l2": 0}') IS NOT NULL AS trained FROM (VALUES (1, 2), (2, 6)) t(x, y);
RESET tgraph.progress_interval;

DROP TABLE source, hints, rare, targets, keyed, blobs, awkward;
SELECT count(tgraph.drop_model(name)) FROM (SELECT DISTINCT name FROM tgraph.models WHERE name ~ '^(m$|summed|t_)') m;
DROP FUNCTION failures, history_is_true;
DROP TYPE answer;
