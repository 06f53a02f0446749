-- Matrix products. Small whole numbers keep every sum exact, so results must be equal.
SET jit = off;
CREATE FUNCTION whole(seed int, dtype text, VARIADIC shape int[]) RETURNS tensor LANGUAGE sql
RETURN tgraph.apply('Cast', jsonb_build_object('to', dtype), tgraph.floor(tgraph.random(shape, seed) * 7));

CREATE FUNCTION plain_product(a tensor, b tensor) RETURNS float8[] LANGUAGE sql
BEGIN ATOMIC
	WITH m AS MATERIALIZED (SELECT a::float8[] AS x, b::float8[] AS y)
	SELECT array_agg(line ORDER BY i)
	FROM m, generate_subscripts(x, 1) i,
		LATERAL (SELECT array_agg((SELECT sum(x[i][k] * y[k][j]) FROM generate_subscripts(y, 1) k) ORDER BY j)
				FROM generate_subscripts(y, 2) j) AS l (line);
END;

SELECT dtype, count(*) AS products,
	count(*) FILTER (WHERE tgraph.apply('Gemm', jsonb_build_object('transA', ta, 'transB', tb),
			CASE ta WHEN 1 THEN tgraph.transpose(a) ELSE a END,
			CASE tb WHEN 1 THEN tgraph.transpose(b) ELSE b END)::float8[] = expected) AS right
FROM unnest('{float32,float64,int16,int64,uint32}'::text[]) dtype,
	(VALUES (1, 1, 1), (1, 20, 1), (7, 20, 1), (7, 1, 9), (1, 5, 17), (13, 19, 18), (3, 260, 2)) AS s (m, k, n),
	whole(1, dtype, m, k) a, whole(2, dtype, k, n) b, plain_product(a, b) expected,
	generate_series(0, 1) ta, generate_series(0, 1) tb
GROUP BY dtype ORDER BY dtype;

-- Large ones are cut into blocks for OpenBLAS. A sum along the depth checks them: (a b) 1 = a (b 1).
SELECT dtype, ta, tgraph.matmul(tgraph.apply('Gemm', jsonb_build_object('transA', ta), a, b), ones) =
		tgraph.apply('Gemm', jsonb_build_object('transA', ta), a, tgraph.matmul(b, ones)) AS right
FROM unnest('{float32,float64}'::text[]) dtype, generate_series(0, 1) ta,
	whole(1, dtype, 1030, 1030) a, tgraph.sign(whole(2, dtype, 1030, 520)) b, tgraph.ones('{520,1}', dtype) ones
ORDER BY 1, 2;

-- Leading axes broadcast, a vector is a row or a column, and no depth gives zeros.
SELECT tgraph.matmul('[[[[1,2]]],[[[3,4]]]]', '[[[1],[0]],[[0],[1]],[[1],[1]]]');
SELECT tgraph.matmul('[1,2]', '[[1,2,3],[4,5,6]]'), tgraph.matmul('[[1,2],[3,4]]', '[1,1]'),
	tgraph.matmul('[1,2]', '[3,4]');
SELECT tgraph.matmul('float32(2,0):[]', 'float32(0,3):[]'), tgraph.matmul('int32(1,0):[]', 'int32(0,2):[]');
SELECT tgraph.apply('Gemm', '{"alpha": 2, "beta": 10}', '[[1],[2]]', '[[1,2]]', c)
FROM unnest('{1,"[1,2]","[[1],[2]]","[[1,2],[3,4]]"}'::tensor[]) c;

SELECT tgraph.matmul('[[1,2]]', '[[1,2]]');
SELECT tgraph.matmul(tgraph.ones('{2,1,1}'), tgraph.ones('{3,1,1}'));
SELECT tgraph.matmul('2', '[1]');
SELECT tgraph.apply('Gemm', '{}', '[[1]]', '[[1]]', '[1,2]');
SELECT tgraph.apply('Gemm', '{"alpha": 0.5}', 'int32:[[1]]', 'int32:[[1]]');

-- Transposes, the bias, a residual and the activation all go into the product.
SELECT tgraph.save('layer', tgraph.define($$
	input x: float32[n, 2, 2]
	const bias = [1, -20]
	output y = relu(transpose(x, perm = [0, 2, 1]) @ x + bias + x)
$$));
SELECT op FROM tgraph.plan('layer');
SELECT predict_tensor('layer', '[[1,2],[3,4]]');

-- Scored rows never take OpenBLAS, and their weights are packed.
CREATE FUNCTION scored(kernels text, dtype text, tb int, a tensor, b tensor) RETURNS float8[]
LANGUAGE plpgsql AS $$
BEGIN
	PERFORM set_config('tgraph.kernels', kernels, true);
	RETURN predict_tensor(tgraph.define(format(
		E'input x: %s[1, %s]\nconst w = %s\noutput y = unsqueeze(gemm(squeeze(x, [0]), w, transB = %s), [0])',
		dtype, array_to_string(tgraph.shape(a), ', '), CASE tb WHEN 1 THEN tgraph.transpose(b) ELSE b END, tb)), a);
END $$;
SELECT kernels, dtype, bool_and(scored(kernels, dtype, tb, a, b) = plain_product(a, b)) AS right
FROM unnest('{generic,auto}'::text[]) kernels, unnest('{float32,float64,int32}'::text[]) dtype,
	(VALUES (1, 300, 1), (5, 3, 2), (4, 20, 16), (6, 7, 27)) AS s (m, k, n),
	whole(1, dtype, m, k) a, whole(2, dtype, k, n) b, generate_series(0, 1) tb
GROUP BY 1, 2 ORDER BY 1, 2;

SELECT tgraph.drop_model('layer');
DROP FUNCTION whole, plain_product, scored;
