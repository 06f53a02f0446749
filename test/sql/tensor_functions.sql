\pset format unaligned
\pset tuples_only on
-- One line for each statement: its value, or its error.
CREATE FUNCTION pg_temp.try(expression text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
	hint text;
BEGIN
	EXECUTE format('SELECT (%s)::text', expression) INTO result;
	RETURN result;
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
	RETURN rtrim(format('%s %s  %s', SQLSTATE, SQLERRM, hint));
END
$$;

-- The manual's examples.
SELECT tgraph.matmul('[[1,2],[3,4]]', tgraph.transpose('[[0,0],[1,0]]')) = '[[0,1],[0,3]]';
SELECT 'int32:5'::tensor * 'int32:3' = 'int32:15', 'int32:5'::tensor * 3 = 'int32:15';
SELECT '[[1,2,3,4,5],[6,7,8,9,10]]'::tensor + '[[10,20,30,40,50]]' = '[[11,22,33,44,55],[16,27,38,49,60]]';

CREATE TEMP VIEW operand AS SELECT '[[1,2,3],[4,5,6]]'::tensor AS t;
SELECT given, pg_temp.try(format('SELECT %s FROM operand', given)) FROM (VALUES
	('10 - t'), ('t / 2'), ('t ^ 2'), ('2 ^ t'), ('-t'), ('t * 0.5::real + 1::smallint'), ('t + NULL'),
	($$t + '[1,2]'$$), ($$t + '["a"]'$$), ($$'[1]'::tensor / 0$$), ($$'int32:[7,-7]'::tensor / 2$$),
	($$'int32:[1]'::tensor / 0$$), ($$'int32:[3]'::tensor * 0.5$$), ($$'int8:[1]'::tensor + 200$$),
	($$'int64:[1]'::tensor + 9007199254740992$$), ($$'bool:[true]'::tensor + 1$$), ($$'2' ^ 3$$),
	('t[2]'), ('t[2][3]'), ('t[1:2][3]'), ('t[2][2:]'), ('t[:][:2]'), ('t[0]'), ('t[3]'), ('t[NULL]'),
	('t[2:9]'), ('t[2:1]'), ('t[1][1][1]'), ('t[true]'), ($$('["a","b"]'::tensor)[2]$$),
	('tgraph.reduce_sum(t)'), ('tgraph.reduce_sum(t, 1)'), ($$tgraph.reduce_prod(t, '{0}', true)$$),
	('tgraph.reduce_mean(t, axis => -1)'), ('tgraph.reduce_min(t, ARRAY[0,1])'), ('tgraph.reduce_max(t, 2)'),
	($$tgraph.reduce_sum('int8:[100,100]')$$), ($$tgraph.reduce_mean('int32:[1,2]')$$),
	($$tgraph.reduce_sum('[]')$$), ($$tgraph.reduce_l2('[3,4]')$$),
	('tgraph.argmax(t)'), ('tgraph.argmin(t, 0)'), ($$tgraph.softmax('[[7,7],[0,0]]')$$),
	($$tgraph.reshape(t, '{3,-1}')$$), ($$tgraph.reshape(t, '{4}')$$), ('tgraph.reshape(t, NULL)'),
	('tgraph.transpose(t)'), ($$tgraph.transpose(t, '{0,0}')$$), ('tgraph.flatten(t, 0)'),
	('tgraph.concat(t, t, 1)'), ($$tgraph.concat(ARRAY['[1]'::tensor, 'float64:[2]', '[]'])$$),
	($$tgraph.concat('{}'::tensor[])$$), ($$tgraph.expand('[1,2]', '{2,2}')$$),
	($$tgraph.gather(t, '{2,0}', 1)$$), ($$tgraph.pad('[1]', '{1,2}', 9)$$), ('tgraph.matmul(t, t)'),
	('tgraph.clip(t, 2, 5)'), ('tgraph.clip(t, max => 2)'), ($$tgraph.mod('int32:[-7]'::tensor, 2)$$),
	($$tgraph.where(tgraph.less(t, 3), t, '0')$$), ($$tgraph.cast('[1.9]', 'int8')$$),
	($$tgraph.sqrt('int32:[4]')$$), ($$tgraph.leaky_relu('[-2]', 0.5)$$),
	($$tgraph.zeros('{1,2}', 'string')$$), ($$tgraph.ones('{}', 'bool')$$), ($$tgraph.fill('{2}', 2.5)$$),
	($$tgraph.fill('{2}', 2.5, 'int8')$$), ($$tgraph.random('{1}', dtype => 'int8')$$),
	($$tgraph.apply('reduce_sum', '{"axes": 1, "keepdims": false}', t)$$),
	($$tgraph.apply('Reshape', '{}', t, 'int64:[-1]')$$), ($$tgraph.apply('Clip', '{}', t, NULL, '2')$$),
	($$tgraph.apply('Add', '{}', t, NULL)$$), ($$tgraph.apply('Add', '{}', t, 'int8:1')$$),
	($$tgraph.apply('Gemm', '{"trans_a": 1, "alpha": 2}', t, '[[1],[0]]')$$),
	($$tgraph.apply('ConstantOfShape', '{"value": "int8:[7]"}', 'int64:[2]')$$),
	($$tgraph.apply_all('Split', '{"axis": 1}', 3, t)$$), ($$tgraph.apply('Sofmax', '{}', t)$$),
	($$tgraph.apply('Relu', '{"alpha": 1}', t)$$), ($$tgraph.apply('Relu', '[]', t)$$),
	('ARRAY(SELECT tgraph.unstack(t))'), ('ARRAY(SELECT tgraph.unstack(t, -1))'),
	($$ARRAY(SELECT tgraph.unstack('1'))$$)
) cases (given);

SELECT tgraph.fill('{1}', 9007199254740993, 'int64'), tgraph.fill('{1}', 7), tgraph.fill('{1}', '0.5'), tgraph.ones('{1}', 'bool');

SELECT tgraph.fill('{3,4099}', 7, 'int16')::int2[] = array_fill(7::int2, '{3,4099}'), tgraph.ones('{2,0}');

-- A list of lengths or axes may have any lower bound.
SELECT tgraph.reshape(t, '[0:1]={3,2}') FROM operand;

-- NumPy's names.
SELECT given, pg_temp.try(format('SELECT %s FROM operand', given)) FROM (VALUES
	('tgraph.sum(t)'), ('tgraph.prod(t, 0)'), ($$tgraph.mean(t, '{1}', true)$$), ('tgraph.max(t)'),
	('tgraph.min(t, axis => 1)'), ($$tgraph.max(t, axes => '{0}', keepdims => true)$$),
	('tgraph.max(t, 3)'), ($$tgraph.min(t, '[5,0,5]')$$), ($$tgraph.slice(t, '{2}', '{0}', '{1}', '{-1}')$$),
	('tgraph.split(t, 2, 1)'), ('tgraph.concat(t[1], t[2], t[1])'), ('tgraph.concat(ARRAY[t, t], 1)'),
	($$tgraph.unsqueeze(t[1], '{1}')$$), ('tgraph.squeeze(t[1:1])')) cases (given);

-- The operators leave the meaning of untyped literals and parameters as it was.
PREPARE untyped AS SELECT $1 ^ $2, '2' ^ '3', '2' ^ 2.0, '2' * 3;
SELECT parameter_types FROM pg_prepared_statements WHERE name = 'untyped';
EXECUTE untyped(2, 4);
SELECT t ^ '[0,1,2]', '[2,1,0]' ^ t, t ^ t[1], t ^ t[1][2]::float8, t ^ 2.0, t ^ NULL FROM operand;

-- Promotion is NumPy's.
SELECT a, string_agg(tgraph.dtype(tgraph.ones('{}', a) + tgraph.ones('{}', b)), ' ' ORDER BY place)
FROM unnest('{int8,uint8,int32,uint32,uint64,float32}'::text[]) WITH ORDINALITY l (a, line),
	unnest('{bool,int8,uint16,int64,float32}'::text[]) WITH ORDINALITY r (b, place)
GROUP BY a, line ORDER BY line;

-- Every function that is declared names an op that runs.
SELECT count(*) > 50, count(*) FILTER (WHERE pg_temp.try(format('tgraph.%I(%L::tensor)', proname,
	CASE proname WHEN 'not' THEN '[true]' ELSE '[[0.5]]' END)) ~ '^[0-9A-Z]{5} ')
FROM pg_proc WHERE prosrc LIKE 'tg_tensor_function%' AND pronargs - pronargdefaults = 1 AND proargtypes[0] = 'tensor'::regtype;

-- Each element-wise function is SQL's own.
SELECT name FROM (VALUES ('sin', 'sin'), ('cos', 'cos'), ('tan', 'tan'), ('asin', 'asin'), ('acos', 'acos'),
	('atan', 'atan'), ('sinh', 'sinh'), ('cosh', 'cosh'), ('tanh', 'tanh'), ('asinh', 'asinh'), ('atanh', 'atanh'),
	('degrees', 'degrees'), ('radians', 'radians'), ('sqrt', 'sqrt'), ('exp', 'exp'), ('log', 'ln'),
	('log10', 'log10'), ('floor', 'floor'), ('ceil', 'ceil'), ('sign', 'sign')) functions (name, own)
WHERE NOT pg_temp.try(format($$abs(tgraph.%s('float64:0.3')::float8 - %s(0.3::float8)) < 1e-14$$, name, own))::bool;

-- A view's subscripts mean the same when it is restored.
CREATE TEMP VIEW parts AS SELECT t[2][2:] AS a, t[1:2][3] AS b, t[:1] AS c FROM operand;
SELECT pg_temp.try('SELECT p FROM (' || rtrim(pg_get_viewdef('parts'), ';') || ') p') = p::text FROM parts p;

-- Slices are those of arrays, however the tensor is stored.
CREATE TEMP TABLE stored (a int[], plain tensor, compressed tensor, external tensor, strings tensor);
ALTER TABLE stored ALTER compressed SET STORAGE extended, ALTER external SET STORAGE external;
INSERT INTO stored SELECT a, a, a, a, a::text[] FROM (SELECT n, array_agg(ARRAY[i % 7, i % 5, i % 3]) AS a
	FROM unnest('{4,600,9000}'::int[]) n, generate_series(1, n) i GROUP BY n) made;
SELECT count(*), bool_and(t[i:j]::text[] = a[i:j]::text[] AND t[i:j][2:]::text[] = a[i:j][2:]::text[]
	AND t[i][2:j]::text[] = ARRAY(SELECT unnest(a[i:i][2:j]))::text[] AND t[i][3]::text[] = ARRAY[a[i][3]::text])
FROM stored, LATERAL (VALUES (plain), (compressed), (external), (strings)) forms (t),
	LATERAL (VALUES (1, 1), (2, 3), (4, 2), (3, 9999), (array_length(a, 1), 9999)) bounds (i, j);

-- Broadcasting against a plain reference. One call site sees shapes, types and numbers change.
SELECT setseed(0.5);
CREATE FUNCTION pg_temp.size(shape int[]) RETURNS int LANGUAGE sql
	RETURN (SELECT coalesce(round(exp(sum(ln(n)))), 1)::int FROM unnest(shape) n);

-- Where an operand has the element at a place of the result, both counted from 0.
CREATE FUNCTION pg_temp.source(place int, result int[], shape int[]) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
	found int := 0;
	step int := 1;
BEGIN
	FOR back IN 0..cardinality(shape) - 1 LOOP
		found := found + step * (place % result[cardinality(result) - back] % shape[cardinality(shape) - back]);
		step := step * shape[cardinality(shape) - back];
		place := place / result[cardinality(result) - back];
	END LOOP;
	RETURN found;
END
$$;
CREATE TEMP TABLE trials AS
SELECT trial, ('{float32,float64,int32,int64}'::text[])[1 + trial / 3 % 4] AS dtype,
	ARRAY(SELECT 1 + floor(random() ^ 3 * CASE WHEN axis = 1 THEN 40 ELSE 5 END)::int
		FROM generate_series(trial % 5, 1, -1) axis) AS result
FROM generate_series(1, 150) trial;
CREATE TEMP TABLE operands AS
SELECT trial, side, shape, elements, format('%s(%s):%s', dtype, array_to_string(shape, ','), elements)::tensor AS t
FROM trials, generate_series(0, 1) side,
	LATERAL (SELECT ARRAY(SELECT CASE WHEN (hashint4(trial * 8 + axis::int) & 3) = side THEN 1 ELSE n END
		FROM unnest(result) WITH ORDINALITY u (n, axis)
		WHERE axis > 1 OR (hashint4(trial * 8 + 1) & 3) <> side ORDER BY axis) AS shape) s,
	LATERAL (SELECT ARRAY(SELECT (random() * 200 - 100)::int FROM generate_series(1, pg_temp.size(shape))) AS elements) e;
SELECT count(*), count(*) FILTER (WHERE a.shape <> b.shape) > 50, bool_and(tgraph.shape(got) = result),
	bool_and(tgraph.reshape(got, '{-1}')::int[] = ARRAY(
		SELECT (x - y) * x + trial FROM generate_series(0, pg_temp.size(result) - 1) place,
			LATERAL (SELECT a.elements[1 + pg_temp.source(place, result, a.shape)] AS x,
				b.elements[1 + pg_temp.source(place, result, b.shape)] AS y) pair ORDER BY place))
FROM trials JOIN operands a USING (trial) JOIN operands b USING (trial),
	LATERAL (SELECT (a.t - b.t) * a.t + trial AS got) g
WHERE a.side = 0 AND b.side = 1;
SELECT tgraph.reduce_sum(t, axis), t[axis + 1] FROM operand, unnest('{0,1,1,NULL,0}'::int[]) axis;

-- Random numbers have the right spread, and follow their seed or setseed.
SELECT abs(tgraph.reduce_mean(u)::float8 - 0.5) < 0.01, tgraph.reduce_min(u)::float8 >= 0, tgraph.reduce_max(u)::float8 < 1,
	abs(tgraph.reduce_mean(n)::float8) < 0.02, abs(tgraph.reduce_mean(n ^ 2)::float8 - 1) < 0.03
FROM tgraph.random('{50001}', 1) u, tgraph.random('{50001}', 1, 'normal') n;
SELECT tgraph.random('{3}', 7) = tgraph.random('{3}', 7), tgraph.random('{3}') <> tgraph.random('{3}');
SELECT count(DISTINCT drawn) FROM (SELECT setseed(0.1), tgraph.random('{3}') AS drawn FROM generate_series(1, 2)) twice;

-- Aggregates.
SELECT sum(t) IS NULL, avg(t) IS NULL, tgraph.stack(t) IS NULL FROM operand WHERE false;
SELECT sum(t) IS NULL, avg(t) IS NULL, tgraph.stack(t) IS NULL FROM unnest('{NULL}'::tensor[]) t;
SELECT sum(t), avg(t), tgraph.stack(t ORDER BY t DESC) FROM unnest('{NULL,"int8:[100,1]","int8:[100,2]"}'::tensor[]) t;
SELECT sum(t) OVER w, avg(t) OVER w, tgraph.stack(t) OVER w FROM unnest('{1,2,6}'::tensor[]) t WINDOW w AS (ORDER BY t);
SELECT sum(t) FROM unnest('{16777216,1,1}'::tensor[]) t;
SELECT pg_temp.try(format('SELECT %s(t) FROM unnest(%L::tensor[]) t', name, tensors)) FROM (VALUES
	('sum', '{[1],1}'), ('avg', '{1,int8:1}'), ('sum', '{string:a}'), ('tgraph.stack', '{[1],[[1]]}'),
	('tgraph.stack', '{[[[[[[[[1]]]]]]]]}'), ('tgraph.stack', '{[],[]}')) cases (name, tensors);

CREATE TABLE many WITH (parallel_workers = 2) AS
SELECT i, ARRAY[i, -1]::tensor(float32) AS t, ARRAY['s' || i]::tensor AS s FROM generate_series(1, 3000) i;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET parallel_leader_participation = off;
EXPLAIN (COSTS OFF) SELECT sum(t), avg(t), tgraph.stack(t) FROM many;
SELECT sum(t), avg(t), sum(t::tensor(int16)), avg(t::tensor(int16)), tgraph.reduce_sum(tgraph.stack(t), 0) FROM many;
SELECT count(DISTINCT part), min(part::text) FROM (SELECT tgraph.stack(s) FROM many) whole (s), tgraph.unstack(s) part;
SELECT sum(t) IS NULL, avg(t) IS NULL, tgraph.stack(t) IS NULL FROM many WHERE i < 0;
SELECT i % 2, sum(t) FROM many GROUP BY 1 ORDER BY 1;
DROP TABLE many;
