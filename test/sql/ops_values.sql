-- Each op on a small case that can be worked out by hand from ONNX's definition.
CREATE TEMP TABLE cases (op text, attributes jsonb, inputs tensor[], expected tensor[]);

-- Tensors are separated by semicolons, and "-" leaves an input out.
CREATE FUNCTION pg_temp.tensors(text) RETURNS tensor[] LANGUAGE sql
RETURN ARRAY(SELECT nullif(trim(t), '-')::tensor FROM string_to_table($1, ';') t);

INSERT INTO cases SELECT op, attributes::jsonb, pg_temp.tensors(inputs), pg_temp.tensors(expected)
FROM (VALUES
	-- integers wrap around and never trap
	('Add', '{}', 'uint8:[250,1]; uint8:10', 'uint8:[4,11]'),
	('Div', '{}', 'int32:[-2147483648,-7]; int32:[-1,2]', 'int32:[-2147483648,-3]'),
	('Mod', '{}', 'int64:[-9223372036854775808,-7,7]; int64:[-1,3,-3]', 'int64:[0,2,-2]'),
	('Mod', '{"fmod": 1}', '[-7,7.5]; [3,-2]', '[-1,1.5]'),
	('Abs', '{}', 'int8:[-128,-5]', 'int8:[-128,5]'),
	('Pow', '{}', 'int64:[3,2]; int64:[39,-1]', 'int64:[4052555153018976267,0]'),
	('Pow', '{}', '[2,-3]; int64:3', '[8,-27]'),
	('Pow', '{}', 'int32:[9,10]; 0.5', 'int32:[3,3]'),
	('BitShift', '{"direction": "LEFT"}', 'uint8:[1,1]; uint8:[7,8]', 'uint8:[128,0]'),
	('BitwiseXor', '{}', 'int16:12; int16:[10]', 'int16:[6]'),
	('Floor', '{}', 'int32:[3]', 'int32:[3]'),
	('Round', '{}', '[0.5,1.5,2.5,-2.5]', '[0,2,2,-2]'),

	-- NaN is passed on
	('Max', '{}', '[1,NaN,3]; [NaN,2,1]; 2', '[NaN,NaN,3]'),
	('Relu', '{}', '[-1,NaN,2]', '[0,NaN,2]'),
	('Clip', '{}', '[-5,NaN,5]; -1; 1', '[-1,NaN,1]'),
	('Clip', '{}', 'int8:[-5,5]; -; int8:1', 'int8:[-5,1]'),
	('ReduceMax', '{"keepdims": 0}', '[[1,NaN],[2,3]]; int64:[1]', '[NaN,3]'),
	('IsInf', '{"detect_negative": 0}', '[Infinity,-Infinity,NaN]', 'bool:[true,false,false]'),

	('Mean', '{}', '[1,2]; [2,4]; 3', '[2,3]'),
	('Equal', '{}', 'string:["a","ab",""]; string:"a"', 'bool:[true,false,false]'),
	('Xor', '{}', 'bool:[true,false]; bool:true', 'bool:[false,true]'),
	('Not', '{}', 'bool:[true,false]', 'bool:[false,true]'),
	('Where', '{}', 'bool:[[true],[false]]; string:["a","b"]; string:"c"', 'string:[["a","b"],["c","c"]]'),

	('Cast', '{"to": "int32"}', '[NaN,1e20,-1e20,-2.9]', 'int32:[0,2147483647,-2147483648,-2]'),
	('Cast', '{"to": "uint8"}', 'int32:[257,-1]', 'uint8:[1,255]'),
	('Cast', '{"to": "string"}', '[1.5,-Infinity,NaN]', 'string:["1.5","-INF","NaN"]'),
	('Cast', '{"to": "int64"}', 'string:["9007199254740993"," -2.5 ","1e2"]', 'int64:[9007199254740993,-2,100]'),
	('CastLike', '{}', 'string:["0.25","INF"]; float64:0', 'float64:[0.25,Infinity]'),
	('BitCast', '{"to": "int32"}', '1', 'int32:1065353216'),

	('Reshape', '{}', '[[1,2],[3,4]]; int64:[0,1,-1]', '[[[1,2]],[[3,4]]]'),
	('Flatten', '{"axis": 0}', '[[1,2],[3,4]]', '[[1,2,3,4]]'),
	('Squeeze', '{}', '[[[1],[2]]]', '[1,2]'),
	('Unsqueeze', '{}', '[1,2]; int64:[-1,0]', '[[[1],[2]]]'),
	('Shape', '{"start": -2}', 'float32(4,0,3):[]', 'int64:[0,3]'),
	('Size', '{}', '[[1,2,3]]', 'int64:3'),
	('Dropout', '{}', '[1,2]; 0.5', '[1,2]; bool:[true,true]'),
	('ConstantOfShape', '{}', 'int64:[1,2]', '[[0,0]]'),
	('Range', '{}', 'int64:10; int64:3; int64:-3', 'int64:[10,7,4]'),
	('Range', '{}', 'int64:-9223372036854775808; int64:9223372036854775807; int64:9223372036854775807',
		'int64:[-9223372036854775808,-1,9223372036854775806]'),
	('EyeLike', '{"k": 1}', 'int8:[[5,5,5],[5,5,5]]', 'int8:[[0,1,0],[0,0,1]]'),
	('Trilu', '{"upper": 0}', '[[1,NaN],[3,4]]', '[[1,0],[3,4]]'),

	('Transpose', '{}', 'string:[["a","b"]]', 'string:[["a"],["b"]]'),
	('Slice', '{}', '[1,2,3,4]; int64:[-1]; int64:[-9223372036854775808]; int64:[0]; int64:[-2]', '[4,2]'),
	('Slice', '{}', '[1,2,3]; int64:[1]; int64:[9]; -; int64:[9223372036854775807]', '[2]'),
	('Slice', '{}', '[1,2,3]; int64:[5]; int64:[9]', 'float32(0):[]'),
	('Expand', '{}', '[[1],[2]]; int64:[3]', '[[1,1,1],[2,2,2]]'),
	('Tile', '{}', '[[1,2]]; int64:[2,2]', '[[1,2,1,2],[1,2,1,2]]'),
	('DepthToSpace', '{"blocksize": 2}', '[[[[1]],[[2]],[[3]],[[4]]]]', '[[[[1,2],[3,4]]]]'),
	('SpaceToDepth', '{"blocksize": 2}', '[[[[1,2],[3,4]]]]', '[[[[1]],[[2]],[[3]],[[4]]]]'),
	('Concat', '{"axis": 1}', '[[1],[2]]; float32(2,0):[]; [[3,4],[5,6]]', '[[1,3,4],[2,5,6]]'),
	('Split', '{"axis": 1}', '[[1,2,3],[4,5,6]]', '[[1,2],[4,5]]; [[3],[6]]'),
	('Pad', '{}', '[[1,2,3]]; int64:[1,-1,0,1]; 9', '[[9,9,9],[2,3,9]]'),
	('Pad', '{"mode": "reflect"}', '[1,2,3]; int64:[4,1]', '[1,2,3,2,1,2,3,2]'),
	('CenterCropPad', '{}', '[[1,2,3,4]]; int64:[2,1]', '[[2],[0]]'),

	('Gather', '{"axis": 1}', '[[1,2,3],[4,5,6]]; int32:[-1,0]', '[[3,1],[6,4]]'),
	('GatherElements', '{"axis": 1}', '[[1,2],[3,4]]; int64:[[1],[0]]', '[[2],[3]]'),
	('GatherND', '{"batch_dims": 1}', '[[[1,2],[3,4]],[[5,6],[7,8]]]; int64:[[1],[0]]', '[[3,4],[5,6]]'),
	('ScatterElements', '{"reduction": "add"}', '[1,2,3]; int64:[0,0,-1]; [10,20,30]', '[31,2,33]'),
	('ScatterND', '{}', '[[1,2],[3,4]]; int64:[[1]]; [[8,9]]', '[[1,2],[8,9]]'),
	('TensorScatter', '{"mode": "circular"}', '[[[1],[2],[3]]]; [[[8],[9]]]; int64:[2]', '[[[9],[2],[8]]]'),
	('ReverseSequence', '{}', '[[1,2],[3,4],[5,6]]; int64:[3,2]', '[[5,4],[3,2],[1,6]]'),
	('OneHot', '{"axis": 0}', '[1,-1,7]; int64:3; int8:[5,9]', 'int8:[[5,5,5],[9,5,5],[5,9,5]]'),
	('NonZero', '{}', '[[0,3],[NaN,0]]', 'int64:[[0,1],[1,0]]'),
	('Compress', '{}', '[[1,2],[3,4]]; bool:[false,true,true]', '[2,3]'),
	('TopK', '{}', '[1,5,NaN,5,-0]; int64:[3]', '[NaN,5,5]; int64:[2,1,3]'),
	('TopK', '{"largest": 0}', 'int8:[3,-1,-1]; int64:[1]', 'int8:[-1]; int64:[1]'),
	('Unique', '{"sorted": 0}', 'string:["b","a","b",""]',
		'string:["b","a",""]; int64:[0,1,3]; int64:[0,1,0,2]; int64:[2,1,1]'),
	('Unique', '{"axis": 1}', '[[2,1,2],[0,9,0]]', '[[1,2],[9,0]]; int64:[1,0]'),
	('NonMaxSuppression', '{}', '[[[0,0,2,2],[0,0,2,3],[5,5,6,6]]]; [[[0.5,0.9,0.1]]]; int64:9; 0.5',
		'int64:[[0,0,1],[0,0,2]]'),

	('ReduceSum', '{}', '[[[1,2],[3,4]],[[5,6],[7,8]]]; int64:[0,2]', '[[[14],[22]]]'),
	('ReduceSum', '{"noop_with_empty_axes": 1}', '[1,2]', '[1,2]'),
	('ReduceMin', '{"keepdims": 0}', 'float32(0):[]', 'Infinity'),
	('ReduceProd', '{"keepdims": 0}', 'float32(1000000000,2,0,500):[]; int64:[0,2,3]', '[1,1]'),
	('ReduceMin', '{"keepdims": 0}', 'bool:[[true,false],[true,true]]; int64:[1]', 'bool:[false,true]'),
	('ReduceProd', '{"keepdims": 0}', 'int64:[[2,3],[4,5]]; int64:[0]', 'int64:[8,15]'),
	('ReduceMean', '{"keepdims": 0}', 'uint8:[200,201]', 'uint8:200'),
	('ReduceL1', '{}', '[-3,4]', '[7]'),
	('ReduceL2', '{}', 'int32:[-3,4]', 'int32:[5]'),
	('ReduceLogSumExp', '{"keepdims": 0}', '[[1000,-Infinity],[-Infinity,-Infinity]]; int64:[1]', '[1000,-Infinity]'),
	('ArgMax', '{"select_last_index": 1}', '[3,1,3]', 'int64:[2]'),
	('ArgMin', '{"axis": 1, "keepdims": 0}', 'uint64:[[2,1,1],[0,5,0]]', 'int64:[1,0]'),
	('Softmax', '{"axis": 0}', '[[1000,0],[1000,-Infinity]]', '[[0.5,1],[0.5,0]]'),
	('Hardmax', '{}', '[[1,3,3]]', '[[0,1,0]]'),
	('CumSum', '{"exclusive": 1, "reverse": 1}', '[1,2,3]; int32:0', '[5,3,0]'),
	('CumProd', '{}', 'int32:[[1,2],[3,4]]; int64:0', 'int32:[[1,2],[3,8]]'),

	('Einsum', '{"equation": "ij,kj"}', '[[1,2],[3,4]]; [[0,0],[1,0]]', '[[0,1],[0,3]]'),
	('Einsum', '{"equation": "...ii -> ..."}', 'int64:[[[1,2],[3,4]]]', 'int64:[5]'),
	('Det', '{}', '[[[0,2],[4,1]],[[1,2],[2,4]]]', '[-8,0]'),
	('NegativeLogLikelihoodLoss', '{"ignore_index": -9}', '[[-1,-2],[-3,-4],[-5,-6]]; int64:[1,-9,0]; [1,3]', '2.75'),
	('DFT', '{"onesided": 1}', '[[1],[2],[3],[4]]', '[[10,0],[-2,2],[-2,0]]'),
	('STFT', '{}', '[[[1],[2],[4]]]; int64:1; [1,2]', '[[[[5,0],[-3,0]],[[10,0],[-6,0]]]]'),
	('HannWindow', '{}', 'int64:4', '[0,0.5,1,0.5]'),
	('QuantizeLinear', '{}', '[-900,1,3,900]; 2; int8:1', 'int8:[-128,1,3,127]'),
	('DequantizeLinear', '{"axis": 0}', 'uint8:[[1,2],[3,4]]; [2,0.5]; uint8:[1,4]', '[[0,2],[-0.5,0]]'),
	('DynamicQuantizeLinear', '{}', '[-10,500]', 'uint8:[0,255]; 2; uint8:5'),
	('MatMulInteger', '{}', 'uint8:[[255,3]]; int8:[[-128],[2]]; uint8:1', 'int32:[[-32508]]'),
	('Col2Im', '{}', '[[[1,2],[10,20]]]; int64:[3]; int64:[2]', '[[[1,12,20]]]'),
	('MaxUnpool', '{"kernel_shape": [2], "strides": [2]}', '[[[7,8]]]; int64:[[[1,2]]]', '[[[0,7,8,0]]]'),
	('AffineGrid', '{}', '[[[2,0,1],[0,1,3]]]; int64:[1,1,1,2]', '[[[[0,3],[2,3]]]]'),
	('CausalConvWithState', '{}', '[[[1,2]]]; [[[10,1]]]; -; [[[5]]]', '[[[51,12]]]; [[[2]]]'),
	('LinearAttention', '{"q_num_heads": 1, "kv_num_heads": 1, "update_rule": "linear"}',
		'[[[1],[2]]]; [[[3],[4]]]; [[[5],[6]]]', '[[[15],[78]]]; [[[[39]]]]'),

	('StringConcat', '{}', 'string:["a",""]; string:"é"', 'string:["aé","é"]'),
	('StringSplit', '{}', 'string:[" a  b ",""]', 'string:[["a","b"],["",""]]; int64:[2,0]'),
	('StringSplit', '{"delimiter": "--", "maxsplit": 2}', 'string:"a----b--c"', 'string:["a","","b--c"]; int64:3'),
	('RegexFullMatch', '{"pattern": "\\pC"}', 'string:["\u000b","\u0378"]', 'bool:[true,false]'),
	('RegexFullMatch', '{"pattern": "a|[0-9]*"}', 'string:["a","a1","","12"]', 'bool:[true,false,true,true]')
) given (op, attributes, inputs, expected);

SELECT count(*) AS cases FROM cases;

SELECT op, expected, found
FROM cases, tgraph.apply_all(op, attributes, cardinality(expected), VARIADIC inputs) found
WHERE found IS DISTINCT FROM expected;

-- Functions of one number, against PostgreSQL's own.
SELECT dtype, count(*) AS cases,
	array_agg(DISTINCT op) FILTER (WHERE NOT abs(found - expected) <= tolerance * abs(expected)) AS wrong
FROM (VALUES ('float32', 2e-6), ('float64', 1e-13)) types (dtype, tolerance),
	unnest('{0.0625,0.375,0.875}'::float8[]) size, unnest('{1,-1}'::int[]) sign,
	LATERAL (SELECT size * sign) number (x),
	LATERAL (VALUES
		('Sin', x, sin(x)), ('Cos', x, cos(x)), ('Tan', x, tan(x)), ('Asin', x, asin(x)),
		('Acos', x, acos(x)), ('Atan', x, atan(x)), ('Sinh', x, sinh(x)), ('Cosh', x, cosh(x)),
		('Tanh', x, tanh(x)), ('Asinh', x, asinh(x)), ('Acosh', x + 2, acosh(x + 2)),
		('Atanh', x, atanh(x)), ('Degrees', x, degrees(x)), ('Radians', x, radians(x)),
		('Neg', x, -x), ('Sign', x, sign(x)), ('Ceil', x, ceil(x)), ('Square', x, x * x),
		('Sqrt', size, sqrt(size)), ('Rsqrt', size, 1 / sqrt(size)), ('Reciprocal', x, 1 / x),
		('Exp', x, exp(x)), ('Expm1', x, exp(x) - 1), ('Log', size, ln(size)),
		('Log1p', x, ln(1 + x)), ('Log2', size, ln(size) / ln(2)), ('Log10', size, log(size)),
		('Sigmoid', 20 * x, 1 / (1 + exp(-20 * x))), ('Softplus', x, ln(1 + exp(x))),
		('Softsign', x, x / (1 + size)), ('Elu', x, CASE WHEN x > 0 THEN x ELSE exp(x) - 1 END),
		('Swish', x, x / (1 + exp(-x))), ('Mish', x, x * tanh(ln(1 + exp(x))))
	) functions (op, input, expected),
	LATERAL (SELECT tgraph.apply(op, '{}', (dtype || ':' || input)::tensor)::float8) result (found)
GROUP BY dtype ORDER BY dtype;

-- Axes so long that they are taken in pieces. The numbers are 0, 1, 2 and so on.
CREATE FUNCTION pg_temp.counting(n int8) RETURNS tensor LANGUAGE plpgsql
	AS $$BEGIN RETURN tgraph.apply('Range', '{}', 'int64:0', ('int64:' || n)::tensor, 'int64:1'); END$$;

SELECT exclusive, reverse,
	tgraph.apply('CumSum', jsonb_build_object('exclusive', exclusive, 'reverse', reverse),
		pg_temp.counting(n), 'int64:0')::int8[] =
	ARRAY(SELECT CASE reverse WHEN 0 THEN i * (i + 1) / 2 ELSE (n * (n - 1) - i * (i - 1)) / 2 END -
		exclusive * i FROM generate_series(0, n - 1) i) AS same
FROM (VALUES (270000::int8)) size (n), generate_series(0, 1) exclusive, generate_series(0, 1) reverse;

-- With r = 4200000 rows of two, a column sums to r (r - 1), plus r if it is the odd one.
SELECT tgraph.reduce_sum(x, 0) = 'int64:[17639995800000,17640000000000]' AS sums,
	tgraph.reduce_max(x) = 'int64:8399999' AS largest,
	tgraph.reduce_min(x, 0) = 'int64:[0,1]' AS smallest
FROM tgraph.reshape(pg_temp.counting(8400000), '{-1,2}') x;

SELECT abs(tgraph.reduce_max(tgraph.softmax(x))::float8 * 8400000 - 1) < 1e-6 AS softmax,
	abs(tgraph.reduce_min(tgraph.log_softmax(x))::float8 + ln(8400000)) < 1e-5 AS log_softmax
FROM (SELECT tgraph.fill('{8400000}', 200 + 0 * random()) OFFSET 0) large (x);
