-- Normalisations, recurrent layers and attention, against the same in SQL.
CREATE FUNCTION near(found tensor, expected float8[]) RETURNS bool LANGUAGE sql
RETURN (SELECT bool_and(coalesce(abs(f - e) < 1e-4, false)) FROM unnest(found::float8[], expected) AS u (f, e));

-- A mean far from zero, lengths around a vector's, and one longer than a block of sums.
SELECT length,
	near(tgraph.apply('LayerNormalization', '{}', x, '[2]', '[1]'), layer) AS layer,
	near(tgraph.apply('RMSNormalization', '{}', x, tgraph.ones(ARRAY[length])), rms) AS rms,
	near(tgraph.apply('LpNormalization', '{}', x), l2) AS l2
FROM unnest('{1,15,16,17,2500}'::int[]) length,
	LATERAL (SELECT tgraph.random(ARRAY[length], 1) + 100 AS x) r,
	LATERAL (SELECT avg(v) mean, var_pop(v) variance, avg(v * v) square FROM unnest(x::float8[]) v) m,
	LATERAL (SELECT array_agg((v - mean) / sqrt(variance + 1e-5) * 2 + 1) layer,
				array_agg(v / sqrt(square + 1e-5)) rms, array_agg(v / sqrt(square * length)) l2
			FROM unnest(x::float8[]) v) e;

SELECT tgraph.apply('BatchNormalization', '{"epsilon": 0}', '[[1,10],[3,30]]', '[2,1]', '[0,5]', '[1,20]', '[4,16]');
SELECT tgraph.apply('InstanceNormalization', '{"epsilon": 0}', '[[[1,3],[8,0]]]', '[1,2]', '[0,10]');
SELECT tgraph.apply('GroupNormalization', '{"epsilon": 0, "num_groups": 1}', 'float64:[[1,3]]', 'float64:[1,2]', 'float64:[0,10]');
SELECT tgraph.apply('LRN', '{"size": 2, "alpha": 2, "beta": 1, "bias": 0}', '[[1,1,0,2]]');
SELECT tgraph.apply('LpNormalization', '{"p": 1}', '[[0,0],[-1,3]]');

-- With a weight of 1 on each side and Relu, an RNN is a running sum. The second sequence is shorter.
SELECT unnest(tgraph.apply_all('RNN', '{"direction": "bidirectional", "activations": ["Relu", "Relu"], "layout": 1}', 2,
	'[[[1],[2],[4]],[[10],[20],[40]]]', '[[[1]],[[1]]]', '[[[1]],[[1]]]', NULL, 'int32:[3,2]'));

-- Masked keys count for nothing, and equal scores give the mean of the values.
SELECT tgraph.apply('Attention', '{"is_causal": 1}', tgraph.zeros('{1,1,2,1}'), tgraph.zeros('{1,1,2,1}'), '[[[[2],[6]]]]');
SELECT tgraph.apply('Attention', '{"q_num_heads": 2, "kv_num_heads": 1}', '[[[0,100]]]', '[[[1],[0],[5]]]',
	'[[[2],[6],[50]]]', 'bool:[true,true,false]');

-- A query that may attend to nothing gives zeros, and has no weights. NaN in another stays NaN.
SELECT tgraph.apply_all('Attention', '{"qk_matmul_output_mode": 3}', 4, '[[[[0],[0],[NaN]]]]', '[[[[1],[1]]]]',
	'[[[[2],[6]]]]', 'bool:[[false,false],[true,true],[true,true]]')::text;

-- A mask with one key is broadcast in opset 23, and padded from 24 on.
\set ECHO none
\i test/fixtures/onnx.sql
\set ECHO all
SELECT opset, value
FROM generate_series(23, 24) opset,
	tgraph.run(tgraph.import(pg_temp.onnx('q:1:4 k:1:4 v:1:4 mask:9:2', 'y', pg_temp.node('Attention', 'q k v mask', 'y')) ||
		pg_temp.message(8, pg_temp.number(2, opset))),
		ARRAY['[[[[0]]]]', '[[[[1],[1]]]]', '[[[[2],[6]]]]', 'bool:[[true]]']::tensor[]);

SELECT tgraph.apply('RotaryEmbedding', jsonb_build_object('interleaved', interleaved), '[[[[1,2,3,4]]]]', '[[[0,1]]]', '[[[1,0]]]')
FROM generate_series(0, 1) interleaved;

SELECT tgraph.apply('LayerNormalization', '{}', '[1,2]', '[1,2,3]');
SELECT tgraph.apply('GroupNormalization', '{"num_groups": 2}', '[[1,2,3]]', '[1,1,1]', '[0,0,0]');
SELECT tgraph.apply('RNN', '{}', '[[[1]]]', '[[[1]]]', '[[[1]]]', NULL, 'int32:[2]');
SELECT tgraph.apply('RNN', '{"activations": ["Affine"]}', '[[[1]]]', '[[[1]]]', '[[[1]]]');
SELECT tgraph.apply('LSTM', '{}', '[[[1]]]', '[[[1]]]', '[[[1]]]');
SELECT tgraph.apply('Attention', '{}', '[[[1]]]', '[[[1]]]', '[[[1]]]');

DROP FUNCTION near;
