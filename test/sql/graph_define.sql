\pset format unaligned
\pset tuples_only on
-- What a definition without inputs gives, or its error.
CREATE FUNCTION pg_temp.try(source text, feeds tensor[] DEFAULT '{}', fed text[] DEFAULT NULL, fetched text[] DEFAULT NULL)
RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	hint text;
BEGIN
	RETURN (SELECT string_agg(name || ' = ' || value::text, '; ')
		FROM tgraph.run(tgraph.define(replace(source, '; ', E'\n')), feeds, fed, fetched));
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
	RETURN rtrim(format('%s %s  %s', SQLSTATE, SQLERRM, hint));
END
$$;

-- The manual's examples.
SELECT value::text[] = ARRAY['Hello 🌍🎉'] FROM tgraph.run(tgraph.define($$
	const greeting = "Hello 🌍🎉"
	output greeting
$$));
SELECT value = 'float64:[[4.5,0.5],[12.5,0.5]]' FROM tgraph.run(tgraph.define($$
	input a: float64[2, 2]
	input b: float64[2, 2]
	input c: float64
	output y = relu(a) @ relu(b) + c
$$), ARRAY['float64:[[1,-2],[3,4]]', 'float64:[[4,-1],[-2,0]]', 'float64:0.5']::tensor[]);

CREATE TEMP TABLE layers (place int, units int, activation text);
INSERT INTO layers VALUES (1, 16, 'relu'), (2, 8, 'tanh'), (3, 3, 'softmax');
SELECT tgraph.save('stacked', tgraph.define(
	E'input h0: float32[n, 4]\n'
	|| string_agg(format('h%s = %s(dense(h%s, units = %s))', place, activation, place - 1, units), E'\n' ORDER BY place)
	|| format(E'\noutput h%s', max(place))))
FROM layers;
SELECT name, tgraph.shape(value), trainable FROM tgraph.weights('stacked');
WITH w AS (SELECT array_agg(value) AS w FROM tgraph.weights('stacked'))
SELECT tgraph.reduce_max(tgraph.abs(value - tgraph.softmax(
	tgraph.matmul(tgraph.tanh(tgraph.matmul(tgraph.relu(tgraph.matmul(x, w[1]) + w[2]), w[3]) + w[4]), w[5]) + w[6])))::float8 < 1e-6
FROM w, tgraph.random('{5,4}', 1) x, tgraph.run('stacked', ARRAY[x]);

SELECT tgraph.save('cnn', tgraph.define($$
	description "A small CNN"
	input image: float32[n, 1, 28, 28]
	c = conv2d(image, filters = 8, kernel = 3, padding = same, activation = relu)
	p = max_pool(c, size = 2)
	output y = softmax(dense(p, units = 10))
$$));
SELECT name, tgraph.shape(value) FROM tgraph.run('cnn', ARRAY[tgraph.random('{3,1,28,28}', 1)], output_names => '{c,p,y}');
SELECT abs(sum(p) - 1) < 1e-6 FROM unnest(predict_proba('cnn', tgraph.random('{1,28,28}', 1))) p;
SELECT tgraph.dot('cnn');
SELECT line FROM string_to_table(tgraph.dot(tgraph.define($$`a"\&` = relu([1])$$)), E'\n') line WHERE line LIKE '%Relu%';

-- The language.
SELECT source, pg_temp.try(source) FROM (VALUES
	('y = 2 + 3 * 4 ** 2 / 8 - -1'), ('y = -2 ** 2'), ('y = 2 ** 3 ** 2'), ('y = 2 ** -1'), ('y = 1e-1 + 1E+1-1'),
	('y = int32:[7,-7] // 2'), ('y = int32:[7,-7] % -2'), ('y = int32:[7,-7] / 2'), ('y = float64:[7.5,-7.5] % 2'),
	('y = float64:[7.5,-7.5] // 2'), ('y = float64:3 * (1/3)'), ('y = float64:1 * 0.1'), ('y = 1 + int64:9007199254740992'),
	('y = not 1 > 2 and 3 != 4 or false'), ('y = int8:6 & 3 | int8:8 ^ 1'), ('const c: float64 = [0.1]; output c'), ('y = ~[true] | ([1] <= 1)'),
	('y = [[1,2],[3,4]] @ [[0,0],[1,0]].T'), ('const m = [[[1,2]]]; y = m.mT'),
	('y = where([true,false], 1, int8:[5,6])'), ('y = sum([1], [2], 3)'), ('y = cast([1.5], to = int32)'),
	('y = Reduce_Sum([[1,2]], axes = 1, keepdims = false)'), ('y = reshape([1,2], [-1,1])'),
	('y = clip([1,5], None, 2)'), ('y = slice([1,2,3], starts = 1, ends = 3)'), ('y = leaky_relu([-1], alpha = 1/4)'),
	('y = pad([1,2], [1,0], mode = edge)'), ('output a, b = split([1,2,3,4])'), ('_, i = top_k([1,9,5], k = 2)'),
	('output y, x; y = x + 1; x = later * 2; const later = 3'), ('const c: int8[2] = 7; output y = c; output c'),
	('input = [1]; output = input; seed = output'), ('`a b/c` = float32(0,2):[]'), ('y: float64[2] = [0.1, 2]'),
	('param a: float32[2] = ones; param b: float64[1] = constant(0.1); param c: float32[1]; output a, b, c'),
	('y = Dropout([1,2], 0.5) + dropout([1,2], rate = 0.9)'),
	-- Errors.
	(''), ('y = '), ('y = (1'), ('y = [1'), ('y = 1 2'), ('y = "a'), ('y = 1 < 2 < 3'), ('y = f(a = 1, 2)'), ('y = é $'),
	('input x'), ('input x: flaot32[2]'), ('input x: float32[2;]'), ('const c = [[1],[2,3]]'),
	('const value = 1; y = valeu'), ('y = rleu([1])'), ('y = dens([1])'), ('output y'),
	('x = 1; x = 2'), ('x = 1; output x; output x'), ('a = b + 1; b = c; c = a'), ('a = a'),
	('input x: float32[n, 4]; y = x @ [[1],[2]]'), ('input x: float32[n, 2]; y = x + [[1,2],[3,4]]'),
	('y = float32:1 + int32:1'), ('y = int32:4 * 0.5'), ('y = 2 ^ 3'), ('y = int32:4 / 0'), ('y: float32[3] = [1,2]'),
	('y = relu([1], alpha = 1)'), ('y = relu()'), ('a, b = relu([1])'), ('a, b = 1'), ('y = clip([1], 0, min = 0)'),
	('param w = glorot'), ('param w: float32[2] = glorit'), ('param w: float32[n] = zeros'), ('param w: int8[2] = zeros'),
	('param w: float32[2] = [1,2,3]'), ('param w: float32[2] = normal(std = -1)'), ('param w: float32[99999,99999]'),
	('y = dense([[1]])'), ('y = dense([[1]], unit = 1)'), ('y = dense([[1]], 0)'), ('y = dense(int8:[[1]], 1)'),
	('input x: float32[n, m]; y = dense(x, 3)'), ('input x: float32[n, 1, h, w]; y = dense(max_pool(x), 3)'),
	('y = conv2d([[1]], 1, 1)'), ('y = conv2d([[[[1]]]], 2, 1, groups = 2)'), ('y = conv2d([[[[1]]]], 1, 1, padding = full)'),
	('y = dropout([1], 1)'), ('description 5'), ('y = dense([[1]], 1, name = a) + dense([[1]], 1, name = a)')
) cases (source);
SELECT pg_temp.try(E'\uFEFF# Windows\r\nconst a = [1, # one\r\n 2]\r\n\r\ny = concat(a,\r\n\ta, axis = 0,)  # end');
SELECT pg_temp.try(E'a = 1\r\n\r\nb = "é" + c');
SELECT left(pg_temp.try('y = ' || repeat('(', 1000000)), 5), left(pg_temp.try('y = 1' || repeat('+1', 200000)), 5);

-- No definition that is cut short, or lacks a character, does worse than an error.
SELECT count(*) FROM (VALUES ($$seed 1; description 'a'; input x: float32[n,?]; param w: float64[2] = uniform(-1, high=1e0); const `c` = int8(1):[1]; output y, z = split(dense([[1,2]].T, 2, init=he) ** -2, axis=1)$$)) whole (source),
	generate_series(1, length(source)) place,
	unnest(ARRAY[left(source, place), overlay(source PLACING '' FROM place FOR 1)]) damaged
WHERE pg_temp.try(damaged) LIKE 'XX%';

-- Layers, on weights that make the answer plain.
\set image 'const x = [[[[1,2,3],[4,5,6],[7,8,9]]]]; y = '
SELECT layer, pg_temp.try(:'image' || layer) FROM (VALUES
	('dense(x, 2, init = 1, bias_init = [0, 1])'), ('dense(x, 1, init = 1, flatten = false, bias = false)'),
	('conv2d(x, 1, 2, init = ones)'), ('conv2d(x, 1, 2, padding = same, init = ones)'),
	('conv2d(x, 1, 3, stride = 2, padding = same, init = ones)'), ('conv2d(x, 1, [1,2], dilation = 2, init = ones)'),
	('conv2d(x, 1, 2, dilation = 2, padding = same, init = ones)'), ('conv2d(x, 1, 3, stride = 3, padding = 1, init = ones)'),
	('conv2d(x, 3, [1,2], groups = 3, channels = last, init = ones)'),
	('max_pool(x)'), ('max_pool(x, 2, padding = same)'), ('avg_pool(x, 2, stride = 1)'), ('average_pool(x, 2, padding = same)'),
	('sum_pool(x, 3, stride = 2, padding = same)'), ('max_pool(x, [1,3], channels = last)'), ('MaxPool(x, kernel_shape = [2,2])'),
	('batch_norm(x, epsilon = 0, channels = last)'), ('embedding([[2,0]], 3, 2, init = [[1,2],[3,4],[5,6]])')
) cases (layer);
SELECT name, trainable FROM tgraph.weights(tgraph.define($$
	input x: float64[n, 3]
	y = dense(batch_norm(dense(x, 2, name = first)), 1, bias = false)
$$));

-- A graph holds for any value of its unknown lengths.
SELECT tgraph.shape(value)
FROM (VALUES ('{1,2,5,5}'::int[]), ('{3,2,8,11}')) shapes (shape), tgraph.run(tgraph.define($$
	input x: float32[n, 2, h, w]
	c = sum_pool(batch_norm(conv2d(x, 4, 3, stride = 2, padding = same)), 2, padding = same)
	output c
	output y = dense(global_average_pool(c), 3)
$$), ARRAY[tgraph.ones(shape)]);

-- Initialisers have the right spread, and depend on the seed and the name alone.
SELECT name, round(tgraph.reduce_mean(value)::float8::numeric, 1),
	round(sqrt(tgraph.reduce_mean((value - tgraph.reduce_mean(value)) ^ 2)::float8)::numeric, 2)
FROM tgraph.weights(tgraph.define($$
	param n: float32[200, 200] = normal(3, 0.5)
	param u: float32[200, 200] = uniform(low = -2, high = -1)  # 1 / sqrt(12)
	param g: float32[50, 150] = glorot                         # sqrt(2 / 200)
	param h: float32[400, 2, 2, 2] = he                        # sqrt(2 / 8)
	output n, u, g, h
$$));
SELECT w = pg_temp.try('param v: float32[2,2]; param w: float32[2,2]; output w'),
	w <> pg_temp.try('param w: float32[2,2]; output w; seed 1')
FROM pg_temp.try('param w: float32[2,2]; output w') w;

-- Feeds and fetches. Only what is needed runs.
\set graph 'input a: int32[n]; input b: int32[n]; input s: string; const k = int32:2; h = a * k; output y = h / b; output t = s'
SELECT feeds, fed, fetched, pg_temp.try(:'graph', feeds, fed, fetched) FROM (VALUES
	('{int32:[6],int32:[4],string:é}'::tensor[], NULL::text[], NULL::text[]), ('{int32:[6]}', NULL, '{h,k,a,h}'),
	('{int32:[6],int32:[0]}', NULL, '{h}'), ('{int32:[2],int32:[8]}', '{b,h}', '{y}'), ('{int32:[6],int32:5}', '{a,k}', '{h}'),
	('{int32:[]}', NULL, '{h}'), ('{}', NULL, '{}'),
	('{int32:[6],int32:[0]}', NULL, '{y}'), ('{int32:[6]}', NULL, '{y}'), ('{NULL}', NULL, '{h}'), ('{[6]}', NULL, '{h}'),
	('{int32:6}', NULL, '{h}'), ('{int32:[6],"int32:[1,2]"}', NULL, '{y}'), ('{int32:[6],int32:[6]}', '{a,a}', '{h}'),
	('{int32:[6]}', '{a,b}', '{h}'), ('{1,2,3,4}', NULL, NULL), ('{}', NULL, '{yy}'), ('{}', NULL, '{NULL}')
) cases (feeds, fed, fetched);

-- Adding to a model, and changing its weights.
\set VERBOSITY terse
SELECT tgraph.save('line', tgraph.define(E'input x: float32[n, 2]\noutput y = dense(x, 1, init = [[1],[2]])'));
SELECT * FROM tgraph.run(tgraph.define('output z = dense(y, 1, init = 10) + x @ y.weight', tgraph.import(tgraph.export('line'))), '{"[[1,1]]"}');
SELECT predict(tgraph.define('output z = y * 2', tgraph.load('line')), 1, 1);
SELECT tgraph.define('y = x', tgraph.load('line'));
SELECT predict(m, 1, 1), predict('line', 1, 1), (SELECT bool_and(trainable) FROM tgraph.weights(m))
FROM tgraph.set_weights('line', '{y.bias,y.weight}', '{[100],"[[3],[4]]"}') m;
SELECT tgraph.set_weights('line', '{y.bias}', '{"[1,2]"}');
SELECT tgraph.set_weights('line', '{y.bias}', '{int8:[1]}');
SELECT tgraph.set_weights('line', '{y.bias,y.bias}', '{[1],[1]}');
SELECT tgraph.set_weights('line', '{x}', '{[1]}');
SELECT tgraph.drop_model(name) FROM unnest('{stacked,cnn,line}'::text[]) name;
