-- Convolutions, pools and Resize.
SET jit = off;
CREATE FUNCTION whole(seed int, shape int[]) RETURNS tensor LANGUAGE sql
RETURN tgraph.floor(tgraph.random(shape, seed) * 5) - 2;
CREATE FUNCTION wide(x tensor) RETURNS tensor LANGUAGE sql
RETURN tgraph.apply('Cast', '{"to": "float64"}', x);
CREATE FUNCTION inner_product(a tensor, b tensor) RETURNS float8 LANGUAGE sql
RETURN (SELECT sum(p * q) FROM unnest(a::float8[], b::float8[]) AS e (p, q));

SELECT tgraph.apply('Conv', '{"pads": [1, 1]}', '[[[1,2,3,4]]]', '[[[1,10,100]]]', '[0.5]');
SELECT tgraph.apply('Conv', '{"auto_pad": "SAME_LOWER", "strides": [2]}', '[[[1,2,3,4,5]]]', '[[[1,10]]]');
SELECT tgraph.apply('ConvTranspose', '{"strides": [2], "output_padding": [1]}', '[[[1,2]]]', '[[[1,10,100]]]');

-- Random windows in one to three dimensions. The first few images fill more than one product.
SELECT setseed(0.25);
CREATE TABLE windows AS
SELECT seed, groups, ARRAY[CASE WHEN seed <= 6 THEN 70 ELSE 2 END, groups * inputs] || lengths AS x_shape,
	ARRAY[groups * outputs, inputs] || kernel AS w_shape, extra,
	jsonb_build_object('kernel_shape', kernel, 'strides', strides, 'dilations', dilations,
		'pads', before || after) AS attributes
FROM generate_series(1, 90) seed,
	LATERAL (VALUES (('{1,1,1,3,17}'::int[])[1 + seed % 5], ('{1,2,1,17}'::int[])[1 + seed % 4],
		('{1,1,3,1,2,18,5}'::int[])[1 + seed % 7])) AS c (groups, inputs, outputs),
	LATERAL (SELECT array_agg(n) lengths, array_agg(k) kernel, array_agg(s) strides, array_agg(d) dilations,
				array_agg(p) AS before, array_agg(q) AS after, array_agg((n + p + q - (k - 1) * d - 1) % s) extra
			FROM (SELECT 5 + (random() * 8 / (1 + seed % 3) ^ 2)::int n, 1 + (random() * 2)::int k,
						1 + (random() * 1.7)::int s, 1 + random()::int d, (random() * 2)::int p, random()::int q
					FROM generate_series(0, seed % 3)) axis) axes;

-- float32 takes the fast methods and float64 a plain loop. Whole numbers keep both exact.
-- Each gradient is the adjoint of the convolution: <conv(x, w), dy> = <x, dx> = <w, dw>.
CREATE VIEW convolutions AS
SELECT count(*) AS windows,
	count(*) FILTER (WHERE wide(y) = tgraph.apply('Conv', a, wide(x), wide(w))) AS conv,
	count(*) FILTER (WHERE wide(dx) = tgraph.apply('ConvTranspose', back, wide(dy), wide(w))
		AND inner_product(x, dx) = inner_product(y, dy)) AS transposed,
	count(*) FILTER (WHERE wide(dw) = tgraph.apply('ConvWeightGradient', a, wide(x), wide(dy))
		AND inner_product(w, dw) = inner_product(y, dy)) AS weights
FROM windows, jsonb_concat(attributes, jsonb_build_object('group', groups)) a,
	jsonb_concat(a, jsonb_build_object('output_padding', extra)) back,
	whole(seed, x_shape) x, whole(-seed, w_shape) w, tgraph.apply('Conv', a, x, w) y,
	whole(seed + 100, tgraph.shape(y)) dy, tgraph.apply('ConvTranspose', back, dy, w) dx,
	tgraph.apply('ConvWeightGradient', a, x, dy) dw;

-- A padded mean is a convolution of each channel with ones, and the pools' gradients are adjoints too.
CREATE VIEW pools AS
SELECT count(*) FILTER (WHERE tgraph.round(taps * tgraph.apply('AveragePool', padded, x)) =
		tgraph.apply('Conv', attributes || jsonb_build_object('group', x_shape[2]), x,
			tgraph.ones(ARRAY[x_shape[2], 1] || w_shape[3:]))) AS mean,
	count(*) FILTER (WHERE abs(inner_product(x, tgraph.apply('AveragePoolGradient', attributes, x, dy)) -
		inner_product(tgraph.apply('AveragePool', attributes, x), dy)) < 1e-3) AS mean_gradient,
	count(*) FILTER (WHERE inner_product(x, tgraph.apply('MaxPoolGradient', attributes, x, dy)) =
		inner_product(tgraph.apply('Where', '{}', tgraph.apply('IsInf', '{}', y), '0', y), dy)) AS max_gradient
FROM windows, jsonb_concat(attributes, '{"count_include_pad": 1}') padded, whole(seed, x_shape) x,
	tgraph.apply('MaxPool', attributes, x) y, whole(-seed, tgraph.shape(y)) dy,
	float8(w_shape[3] * coalesce(w_shape[4], 1) * coalesce(w_shape[5], 1)) taps;

SELECT * FROM convolutions, pools;
SET tgraph.kernels = generic;
SELECT * FROM convolutions, pools;
RESET tgraph.kernels;

-- Zeros around an image become the convolution's own padding.
SELECT tgraph.save('padded', tgraph.define($$
	input x: float32[n, 1, 3]
	const w = [[[1, 10, 100]]]
	output y = conv(pad(relu(conv(x, w, pads = [1, 1])), [0, 0, 2, 0, 0, 0]), w, strides = [2])
$$));
SELECT op FROM tgraph.plan('padded');
SELECT predict_tensor('padded', '[[1,2,3]]');
SELECT tgraph.drop_model('padded');

-- The first of equal maxima is the one; NaN wins; rounding up starts no window outside the image.
SELECT unnest(tgraph.apply_all('MaxPool', '{"kernel_shape": [2], "strides": [2], "ceil_mode": 1}', 2,
	'[[[5,5,1,NaN,7]]]'));
SELECT tgraph.apply('MaxPoolGradient', '{"kernel_shape": [2]}', '[[[5,5,6,1]]]', '[[[1,10,100]]]');
SELECT tgraph.apply('AveragePool', '{"kernel_shape": [2], "strides": [2], "pads": [1, 1], "ceil_mode": 1}',
	'[[[2,4,6]]]');
SELECT tgraph.apply('MaxPool', '{"kernel_shape": [2]}', 'int8:[[[-128,-5,127]]]');
SELECT tgraph.apply('LpPool', '{"kernel_shape": [2], "p": 1}', '[[[3,-4,0]]]');

-- More taps than are held at once, and padding that would not fit in memory.
SELECT tgraph.apply('MaxPool', '{"kernel_shape": [8, 8]}', x) = tgraph.apply('GlobalMaxPool', '{}', x) AS right
FROM tgraph.random('{2,19,8,8}', 1) x;
SELECT tgraph.apply('Conv', '{"pads": [2000000, 2000000, 0, 0], "strides": [2000000, 2000000]}',
	'[[[[2]],[[3]]]]', '[[[[1]],[[10]]]]');
SELECT tgraph.apply('Conv', '{}', 'float32(1,0,2):[]', 'float32(1,0,1):[]', '[7]');

SELECT mode, tgraph.apply('Resize', jsonb_build_object('mode', mode), '[0,8]', NULL, NULL, 'int64:[4]')
FROM unnest('{nearest,linear,cubic}'::text[]) mode;
SELECT tgraph.apply('Resize', '{"mode": "linear", "antialias": 1}', 'uint8:[0,0,200,200]', NULL, '[0.5]');

SELECT tgraph.apply('Conv', '{}', tgraph.ones('{1,3,4}'), tgraph.ones('{1,2,2}'));
SELECT tgraph.apply('Conv', '{}', tgraph.ones('{1,1,2}'), tgraph.ones('{1,1,3}'));
SELECT tgraph.apply('Conv', '{"group": 2}', tgraph.ones('{1,3,4}'), tgraph.ones('{2,1,2}'));
SELECT tgraph.apply('Conv', '{"strides": [0]}', '[[[1]]]', '[[[1]]]');
SELECT tgraph.apply('Conv', '{"pads": [1]}', '[[[1]]]', '[[[1]]]');
SELECT tgraph.apply('Conv', '{}', '[[[1]]]', '[[[1]]]', '[1,2]');
SELECT tgraph.apply('ConvTranspose', '{"pads": [1, 1]}', '[[[1]]]', '[[[1]]]');
SELECT tgraph.apply('MaxPool', '{}', '[[[1]]]');
SELECT tgraph.apply('MaxPoolGradient', '{"kernel_shape": [1]}', '[[[1]]]', '[[[1,2]]]');
SELECT tgraph.apply('Resize', '{}', '[1,2]');
SELECT tgraph.apply('Resize', '{}', '[1,2]', NULL, '[NaN]');
SELECT tgraph.apply('Resize', '{"coordinate_transformation_mode": "align_corners"}', '[1,2,3]', NULL, '[0.5]');

DROP VIEW convolutions, pools;
DROP FUNCTION whole, wide, inner_product;
DROP TABLE windows;
