-- Small tables of every shape. The loss that training saw must be the loss that predict gives, which
-- holds only if the bins, the encoding and the graph all agree.
SELECT setseed(0.125);

-- One value of a column, in one of several styles.
CREATE FUNCTION cell(style int) RETURNS float8 LANGUAGE sql AS $$
	SELECT CASE style
		WHEN 0 THEN random()
		WHEN 1 THEN floor(random() * 3)
		WHEN 2 THEN CASE WHEN random() < 0.5 THEN random() END
		WHEN 3 THEN CASE WHEN random() < 0.5 THEN 1 END
		WHEN 4 THEN 1 + floor(random() * 4) * 2 ^ (-23)::float8
		WHEN 5 THEN CASE WHEN random() < 0.9 THEN 0 ELSE -exp(random() * 30) END
		WHEN 6 THEN 1 + floor(random() * 4) * 2 ^ (-52)::float8
	END
$$;

CREATE TABLE trials AS
SELECT trial, (2 ^ (random() * 10))::int AS size, floor(random() * 8)::int AS a, floor(random() * 8)::int AS b,
	(2 ^ (random() * 9))::int AS codes
FROM generate_series(1, 60) trial;
CREATE TABLE examples AS
SELECT trial, cell(a) AS a, cell(b)::real AS b, nullif(floor(random() ^ 2 * codes), 1)::text AS code,
	CASE WHEN trial % 2 = 0 THEN 1 ELSE exp(random() * 6) END AS weight,
	random() AS amount, floor(random() * (2 + trial % 3))::int AS class
FROM trials, generate_series(1, size);
CREATE INDEX ON examples (trial);

CREATE TABLE models AS
SELECT trial, job, target, train(e, target, options || jsonb_build_object('features', features, 'weight', 'weight',
	'task', CASE target WHEN 'class' THEN 'classification' ELSE 'regression' END)) AS model
FROM examples e, (VALUES
	(1, 'amount', '{"trees": 5, "min_leaf": 1, "learning_rate": 1, "l2": 0}'::jsonb),
	(2, 'class', '{"trees": 5, "min_leaf": 2, "max_depth": 9}'),
	(3, 'amount', '{"algorithm": "linear", "l2": 0.01}'),
	(4, 'class', '{"algorithm": "logistic"}')) jobs(job, target, options),
	LATERAL (SELECT CASE WHEN trial % 3 = 0 THEN '["b", "code"]' ELSE '["a", "b", "code"]' END::jsonb) f(features)
GROUP BY 1, 2, 3;

SELECT count(*) AS models, count(*) FILTER (WHERE (abs(training - loss) < 1e-4) IS NOT TRUE) AS disagreements
FROM models m,
	LATERAL (SELECT training FROM tgraph.history(model) WHERE metric = 'loss' ORDER BY step DESC LIMIT 1) h,
	LATERAL (SELECT array_agg(DISTINCT class) AS seen FROM examples e WHERE e.trial = m.trial) c,
	LATERAL (SELECT CASE WHEN seen <@ '{0,1}' THEN '{0,1}' ELSE seen END) k(classes),
	LATERAL (
		SELECT sum(weight * CASE target WHEN 'amount' THEN (predict(model, e) - amount) ^ 2
			ELSE -ln((predict_proba(model, e))[array_position(classes, class)]) END) / sum(weight) AS loss
		FROM examples e WHERE e.trial = m.trial) p;

DROP TABLE trials, examples, models;
DROP FUNCTION cell;
