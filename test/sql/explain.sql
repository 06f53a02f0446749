\set ECHO none
\i test/fixtures/trees/load.sql
\set ECHO all

-- A number or an array of them, as an array.
CREATE FUNCTION pg_temp.numbers(jsonb) RETURNS float8[]
	RETURN ARRAY(SELECT jsonb_path_query($1, '$[*]')::float8);

-- XGBoost's and LightGBM's own values.
SELECT file, count(*), bool_and(pg_temp.agree(
	pg_temp.numbers(coalesce(e -> 'contributions' -> key, e -> key)), pg_temp.numbers(value), 2e-5))
FROM (SELECT file, parts, tgraph.explain(model, features) AS e
	  FROM answers JOIN models USING (file) WHERE parts IS NOT NULL OFFSET 0) s, jsonb_each(parts)
GROUP BY file ORDER BY file;

-- Trained models: by column, through imputing, scaling and encoding.
CREATE TEMP TABLE people AS
SELECT *, 2 * coalesce(age, 40) + 30 * (city = 'Oslo')::int + marks[2] AS spend,
	   CASE WHEN coalesce(age, 40) + 20 * (city = 'Oslo')::int + marks[1] > 50 THEN 'left'
			ELSE 'stayed' END AS fate,
	   (ARRAY['a', 'b', 'c'])[1 + (city = 'Oslo')::int + (marks[1] > 6)::int] AS kind
FROM (SELECT CASE WHEN i % 11 > 0 THEN 20 + i % 41 END AS age,
			 (ARRAY['Oslo', 'Rome', 'Lima'])[1 + i % 3] AS city,
			 ARRAY[i % 13, i % 5]::float8[] AS marks, 1 AS "same ""always"""
	  FROM generate_series(1, 300) i) s;
CREATE TEMP TABLE trained AS
SELECT algorithm, target, positive,
	   train(p, target, jsonb_strip_nulls(jsonb_build_object(
		   'algorithm', algorithm, 'positive', positive,
		   'features', ARRAY['age', 'city', 'marks', 'same "always"']))) AS model
FROM people p, (VALUES
	('boosted_trees', 'spend', NULL), ('random_forest', 'spend', NULL), ('linear', 'spend', NULL),
	('boosted_trees', 'fate', 'left'), ('random_forest', 'fate', 'left'), ('logistic', 'fate', 'left'),
	('boosted_trees', 'fate', 'stayed'), ('random_forest', 'fate', 'stayed'),
	('boosted_trees', 'kind', NULL), ('random_forest', 'kind', NULL), ('logistic', 'kind', NULL)
) m(algorithm, target, positive)
GROUP BY 1, 2, 3;

-- The base and the contributions add up to the margins of the prediction.
CREATE FUNCTION pg_temp.margins(e jsonb) RETURNS float8[]
	RETURN ARRAY(SELECT sum(part)
				 FROM jsonb_each(e -> 'contributions' || jsonb_build_object('', e -> 'base')),
					  unnest(pg_temp.numbers(value)) WITH ORDINALITY u(part, target)
				 GROUP BY target ORDER BY target);
CREATE FUNCTION pg_temp.softmax(float8[]) RETURNS float8[]
	RETURN ARRAY(SELECT exp(m) / sum(exp(m)) OVER () FROM unnest($1) m);
SELECT algorithm, target, positive,
	   bool_and(pg_temp.agree(
		   CASE WHEN target = 'spend' OR algorithm = 'random_forest' THEN margins
				WHEN target = 'fate' THEN pg_temp.softmax(0::float8 || margins)
				ELSE pg_temp.softmax(margins) END,
		   CASE WHEN target = 'kind' THEN predict_proba(model, p) ELSE ARRAY[predict(model, p)] END,
		   1e-4))
FROM trained, (SELECT * FROM people LIMIT 25) p, pg_temp.margins(tgraph.explain(model, p)) margins
GROUP BY 1, 2, 3 ORDER BY 1, 2, 3;

-- Where an imported model's first class is the positive one, its margin is the negative.
SELECT bool_and(pg_temp.agree(pg_temp.softmax(0::float8 || pg_temp.margins(tgraph.explain(model, features))),
							  ARRAY[1 - answer[1]], 2e-5))
FROM answers, tgraph.import(pg_temp.file('xgboost_text.json'), '{"positive": 0}') model
WHERE file = 'xgboost_text.json';

-- Least squares finds the terms that made the target.
SELECT key, round(a.value::numeric - b.value::numeric) AS difference
FROM trained,
	 jsonb_each(tgraph.explain(model, 50, 'Oslo'::text, '{1,4}'::float8[], 1) -> 'contributions') a
	 JOIN jsonb_each(tgraph.explain(model, 30, 'Rome'::text, '{9,1}'::float8[], 1) -> 'contributions') b
	 USING (key)
WHERE algorithm = 'linear' ORDER BY key;

SELECT algorithm, measure, string_agg(feature, ', ' ORDER BY place), round(sum(importance)::numeric, 6)
FROM trained, tgraph.importance(model) WITH ORDINALITY i(feature, importance, measure, place)
WHERE target = 'spend' GROUP BY 1, 2 ORDER BY 1;

-- Gains are those in the file.
WITH gains AS (
	SELECT f.value::int AS feature, sum(g.value::float8) AS gain
	FROM jsonb_path_query(convert_from(pg_temp.file('iris.json'), 'UTF8')::jsonb, '$.**.trees[*]') tree,
		 jsonb_array_elements_text(tree -> 'split_indices') WITH ORDINALITY f
		 JOIN jsonb_array_elements_text(tree -> 'loss_changes') WITH ORDINALITY g USING (ordinality)
	GROUP BY 1 HAVING sum(g.value::float8) > 0)
SELECT pg_temp.agree(
	ARRAY(SELECT importance FROM tgraph.importance(tgraph.import(pg_temp.file('iris.json')))
		  WHERE importance > 0),
	ARRAY(SELECT gain / sum(gain) OVER () FROM gains ORDER BY gain DESC), 1e-6);
SELECT DISTINCT measure FROM tgraph.importance(pg_temp.model('forest_classes.onnx'));

-- A linear graph of one's own, by name; it has no rule for missing values.
SELECT tgraph.save('line', tgraph.define($$
	input x: float32[n, 2]
	const w = [[2], [-3]]
	output y = ((x - 1) @ w + 4) * 10
$$));
SELECT tgraph.explain('line', 3, 2), predict('line', 3, 2);
SELECT tgraph.explain('line', '[3, 2]'), tgraph.explain('line', 3, NULL::int) IS NULL AS missing;
SELECT * FROM tgraph.importance('line');
SELECT tgraph.drop_model('line');

-- The margin of x = (3, 2) is 4 - (2 * 3 - 5 * 2), however its sign is turned and its sigmoid spelled.
SELECT DISTINCT tgraph.explain(tgraph.define(E'input x: float32[n, 2]\nh = x @ [[2], [-5]]\noutput y = ' || formula), 3, 2)
FROM unnest(ARRAY['4 - h', '5 - (h + 1)', '-(h - 4)', 'sigmoid(-(h - 4))', '1 / (1 + exp(-(4 - h)))']) formula;

-- An export keeps what explanations need.
SELECT bool_and(tgraph.explain(tgraph.import(tgraph.export(model)), features) =
				tgraph.explain(model, features))
FROM answers JOIN models USING (file) WHERE file = 'lightgbm_text.txt';

-- What cannot be explained.
SELECT tgraph.explain(pg_temp.model('forest_binary.onnx'), 1, 2, 3, 4, 5);
SELECT tgraph.explain(pg_temp.model('lightgbm_linear.txt'), 1, 2, 3, 4, 5);
SELECT tgraph.explain(tgraph.define($$
	input x: float32[n, 2]
	output y = dense(relu(dense(x, units = 3)), units = 1)
$$), 1, 2);
SELECT tgraph.explain(tgraph.define($$
	input x: float32[n, 2]
	output y = dense(softmax(x), units = 1)
$$), 1, 2);
SELECT tgraph.importance(tgraph.define($$
	input x: float32[n, 2]
	input target: float32[n, 1]
	output y = dense(x, units = 1)
	output loss = y - target
$$));
