-- Seeded shapes against plain SQL. The lengths lie around those at which the ops change method.
SELECT setseed(0.25) \g /dev/null

CREATE FUNCTION pg_temp.length() RETURNS int LANGUAGE sql
RETURN ('{1,1,2,2,3,3,5,16,17,40,130,300}'::int[])[1 + floor(random() * 12)];

CREATE FUNCTION pg_temp.or_one(length int) RETURNS int LANGUAGE sql
RETURN CASE WHEN random() < 0.35 THEN 1 ELSE length END;

CREATE FUNCTION pg_temp.numbers(count int) RETURNS float8[] LANGUAGE sql
RETURN ARRAY(SELECT floor(random() * 100) FROM generate_series(1, count));

CREATE FUNCTION pg_temp.tensor_of(elements float8[], shape int[], dtype text) RETURNS tensor LANGUAGE sql
RETURN tgraph.apply('Cast', jsonb_build_object('to', dtype),
	tgraph.apply('Reshape', '{}', elements::tensor, shape::tensor));

CREATE FUNCTION pg_temp.elements(t tensor) RETURNS float8[] LANGUAGE sql
RETURN tgraph.apply('Reshape', '{}', tgraph.apply('Cast', '{"to": "float64"}', t), 'int64:[-1]')::float8[];

-- The element at a place, which an axis of length 1 ignores.
CREATE FUNCTION pg_temp.at(elements float8[], s int[], i int, j int, k int) RETURNS float8 LANGUAGE sql
RETURN elements[1 + (i % s[1] * s[2] + j % s[2]) * s[3] + k % s[3]];

CREATE TEMP TABLE pairs AS
WITH shapes AS MATERIALIZED (
	SELECT id, pg_temp.length() p, pg_temp.length() q, pg_temp.length() r FROM generate_series(1, 200) id
), parts AS MATERIALIZED (
	SELECT id, ('{float32,float64,int16,int64}'::text[])[1 + id % 4] AS dtype,
		ARRAY[pg_temp.or_one(p), pg_temp.or_one(q), pg_temp.or_one(r)] AS sa,
		ARRAY[pg_temp.or_one(p), pg_temp.or_one(q), pg_temp.or_one(r)] AS sb
	FROM shapes WHERE p * q * r <= 3000
)
SELECT *, pg_temp.numbers(sa[1] * sa[2] * sa[3]) AS a, pg_temp.numbers(sb[1] * sb[2] * sb[3]) AS b
FROM parts;

-- OFFSET 0 and the concatenation take each array out of storage once, and not for every element.
CREATE TEMP VIEW places AS
SELECT id, i, j, k, pg_temp.at(a, sa, i, j, k) AS x, pg_temp.at(b, sb, i, j, k) AS y,
	i < sa[1] AND j < sa[2] AND k < sa[3] AS in_a
FROM (SELECT id, sa, sb, a || 0::float8 AS a, b || 0::float8 AS b FROM pairs OFFSET 0) pair,
	generate_series(0, greatest(sa[1], sb[1]) - 1) i, generate_series(0, greatest(sa[2], sb[2]) - 1) j,
	generate_series(0, greatest(sa[3], sb[3]) - 1) k;

SET jit = off;
CREATE TEMP TABLE answers AS
SELECT * FROM (
	SELECT id, array_agg(x - y ORDER BY i, j, k) AS difference,
		array_agg((x < y)::int::float8 ORDER BY i, j, k) AS less,
		array_agg(least(x, y) ORDER BY i, j, k) AS least,
		array_agg(x ORDER BY k, i, j) FILTER (WHERE in_a) AS transposed,
		array_agg(x ORDER BY i, j DESC, k) FILTER (WHERE in_a AND k % 2 = 0) AS sliced
	FROM places GROUP BY id
) whole JOIN (
	SELECT id, array_agg(most ORDER BY j) AS most
	FROM (SELECT id, j, max(x) AS most FROM places WHERE in_a GROUP BY id, j) lines GROUP BY id
) reduced USING (id);

SELECT op, count(*) > 100 AS enough, count(*) FILTER (WHERE pg_temp.elements(found) <> expected) AS wrong
FROM pairs JOIN answers USING (id), pg_temp.tensor_of(a, sa, dtype) ta, pg_temp.tensor_of(b, sb, dtype) tb,
	LATERAL (VALUES
		('Sub', tgraph.apply('Sub', '{}', ta, tb), difference),
		('Less', tgraph.apply('Less', '{}', ta, tb), less),
		('Where', tgraph.apply('Where', '{}', tgraph.apply('Less', '{}', ta, tb), ta, tb), answers.least),
		('Transpose', tgraph.apply('Transpose', '{"perm": [2, 0, 1]}', ta), transposed),
		('Slice', tgraph.apply('Slice', '{}', ta, 'int64:[-1,0]', 'int64:[-999,999]', 'int64:[1,2]', 'int64:[-1,2]'), sliced),
		('ReduceMax', tgraph.apply('ReduceMax', '{}', ta, 'int64:[0,2]'), most)
	) results (op, found, expected)
GROUP BY op ORDER BY op;

-- A row gets the same bits in a batch as it does from a run on it alone.
CREATE TEMP TABLE models AS
SELECT expression, width, tgraph.define(format(E'input x: float32[1, 2, %s]\nconst c = %s\noutput y = %s',
	width, to_json(pg_temp.numbers(width)), expression)) AS model
FROM unnest('{1,3,10,37,150}'::int[]) width, unnest(ARRAY[
	'tanh(x * c - c)', 'x / reduce_sum(x, int64:[2])', 'x - reduce_mean(x)', 'c - reduce_max(x, int64:[1])',
	'where(less(x, 0.5), c, x)', 'softmax(x)', 'log_softmax(x, axis = 1)', 'argmax(x, axis = 2)',
	'transpose(x, perm = [0,2,1])', 'expand(reduce_sum(x, int64:[1]), int64:[3,1])', 'slice(x, int64:[1], int64:[2], int64:[1])',
	'concat(x, expand(c, int64:[1,2,1]), x, axis = 2)', 'concat(x, reshape(c, int64:[1,1,-1]), axis = 1)',
	'gather(x, int64:[-1,0], axis = 2)', 'gather(c, argmin(x, axis = 2))', 'gather(x, argmin(x, axis = 1), axis = 1)',
	'gather_elements(x, argmax(x, axis = 2), axis = 2)', 'pad(x, int64:[0,1,2,0,0,1])',
	'scatter_elements(expand(c, int64:[1,2,1]), argmax(x, axis = 1), reduce_min(x, int64:[1]), axis = 1)',
	'one_hot(argmax(x, axis = 1), int64:2, [2,3])', 'top_k(x, int64:[1])', 'cum_sum(x, int64:2)'
]) expression;

CREATE FUNCTION pg_temp.rows_that_differ(model tgraph.model, width int) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
	query text := format($query$
		WITH batch AS MATERIALIZED (SELECT x, predict_tensor(%L::tgraph.model, x) AS y FROM samples WHERE width = $2)
		SELECT count(*) FROM batch, tgraph.run($1, ARRAY[pg_temp.tensor_of(x, ARRAY[1, 2, $2], 'float32')])
		WHERE pg_temp.elements(y) <> pg_temp.elements(value)$query$, model);
	plan text;
	wrong bigint;
BEGIN
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan USING model, width;
	ASSERT plan LIKE '%"Predict"%', 'the rows were not scored in batches';
	EXECUTE query INTO wrong USING model, width;
	RETURN wrong;
END $$;

CREATE TEMP TABLE samples AS
SELECT width, ARRAY(SELECT random() + 0 * row FROM generate_series(1, 2 * width)) AS x
FROM unnest('{1,3,10,37,150}'::int[]) width, generate_series(1, 40) row;
ANALYZE samples;

SELECT count(*) AS models, array_agg(expression) FILTER (WHERE pg_temp.rows_that_differ(model, width) > 0) AS wrong
FROM models;
