-- Every gradient rule against central differences, on seeded random inputs.
--
-- A case is an expression in a and b. Its graph has an unknown batch length, and runs with 3 rows.
CREATE FUNCTION shaped(elements float8[], dtype text, shape int[]) RETURNS tensor
RETURN tgraph.reshape(tgraph.apply('Cast', jsonb_build_object('to', dtype), elements::tensor), shape);

CREATE FUNCTION random_tensor(dtype text, shape int[], low float8, high float8) RETURNS tensor
RETURN (SELECT shaped(array_agg(low + (high - low) * random()), dtype, shape)
        FROM generate_series(1, (SELECT round(exp(coalesce(sum(ln(n)), 0)))::int FROM unnest(shape) n)));

CREATE TEMP TABLE cases (expression text, a text DEFAULT 'n,4', b text DEFAULT '4',
                         low float8 DEFAULT -2, high float8 DEFAULT 2, dtype text DEFAULT 'float64');

CREATE FUNCTION gradient_error(c cases) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    model tgraph.model := tgraph.gradient(tgraph.define(format(
        E'input a: %1$s[%2$s]\ninput b: %1$s[%3$s]\noutput loss = reduce_sum(sin(%4$s), keepdims = 0)',
        c.dtype, c.a, c.b, c.expression)), 'loss', '{a,b}');
    inputs tensor[] := ARRAY(SELECT random_tensor(c.dtype, ('{' || replace(shape, 'n', '3') || '}')::int[], c.low, c.high)
                             FROM unnest(ARRAY[c.a, c.b]) shape);
    step float8 := CASE c.dtype WHEN 'float64' THEN 1e-6 ELSE 1e-2 END;
    worst float8 := 0;
    gradient tensor;
    slopes float8[];
    moved tensor[];
    elements float8[];
    measured float8;
BEGIN
    FOR i IN 1..2 LOOP
        gradient := (SELECT value FROM tgraph.run(model, inputs, '{a,b}', ARRAY['grad_' || chr(96 + i)]));
        ASSERT tgraph.shape(gradient) = tgraph.shape(inputs[i]), 'wrong shape for ' || c.expression;
        slopes := tgraph.reshape(gradient, '{-1}')::float8[];
        FOR j IN 1..cardinality(slopes) LOOP
            measured := 0;
            FOR side IN -1..1 BY 2 LOOP
                elements := tgraph.reshape(inputs[i], '{-1}')::float8[];
                elements[j] := elements[j] + side * step;
                moved := inputs;
                moved[i] := shaped(elements, c.dtype, tgraph.shape(gradient));
                measured := measured + side / (2 * step)
                    * (SELECT value::float8 FROM tgraph.run(model, moved, '{a,b}', '{loss}'));
            END LOOP;
            worst := greatest(worst, abs(measured - slopes[j]) / greatest(abs(measured), 1));
        END LOOP;
    END LOOP;
    RETURN worst;
END $$;

INSERT INTO cases (expression)
SELECT op || '(a * b)' FROM unnest('{abs, neg, sign, floor, ceil, round, square, exp, expm1, erf, sin, cos, atan,
    sinh, cosh, tanh, asinh, radians, relu, leaky_relu, thresholded_relu, elu, selu, celu, gelu, sigmoid,
    hard_sigmoid, swish, hard_swish, softplus, softsign, mish, shrink, identity, softmax, log_softmax,
    flatten, transpose, lp_normalization}'::text[]) op;
INSERT INTO cases (expression, low, high)
SELECT op || '(a * b)', 0.4, 0.9 FROM unnest('{sqrt, rsqrt, reciprocal, log, log2, log10, log1p, tan, asin, acos,
    atanh, degrees, reduce_log_sum}'::text[]) op;
INSERT INTO cases (expression, a, b)
SELECT format('reduce_%s(a * b%s)', op, axes), 'n,2,3', '2,1'
FROM unnest('{sum, mean, prod, min, max, l1, l2, sum_square, log_sum_exp}'::text[]) op,
     unnest(ARRAY['', ', axes = [1]', ', axes = [0,-1], keepdims = 0']) axes;
INSERT INTO cases (expression, a, b, low, high)
SELECT expression, a, b, 0.5, 2
FROM unnest(ARRAY['a + b', 'a - b', 'a * b', 'a / b', 'pow(a, b)', 'mod(a, b, fmod = 1)', 'min(a, b)', 'max(a, b, 1)',
                  'prelu(a - 1 + 0 * b, b)', 'where(less(a, b), a * a, b)', 'sum(a, b, a)', 'mean(a, b)',
                  'acosh(a + b + 1)', 'a * a * b + a']) expression,
     (VALUES ('n,4', 'n,4'), ('n,4', '4'), ('n,1', '1,4'), ('2,n,1', '')) shapes (a, b);
INSERT INTO cases (expression, a, b) VALUES
    ('clip(a, b * b * -0.2, 0.7)', 'n,4', ''), ('gelu(a, approximate = "tanh") * b', 'n,4', '4'),
    ('pow(a, 2) + pow(b, 3)', 'n,4', '4'), ('softmax(a * b, axis = 0)', 'n,4', '4'),
    ('reduce_prod(relu(a) * b, axes = [1])', 'n,2', '2'), ('dropout(a, 0.5) * b', 'n,4', '4'),
    ('a @ b', 'n,4', '4,2'), ('a @ b', '4', '4,2'), ('a @ b', 'n,4', '4'), ('a @ b', '4', '4'),
    ('a @ b', 'n,2,4', '4,2'), ('a @ b', '2,4', 'n,4,2'), ('a @ b', 'n,1,2,2', '2,2,3'), ('a @ b', '4', 'n,4,2'),
    ('gemm(a, b, reduce_sum(b, axes = [0]), alpha = 0.5, beta = 2)', 'n,4', '4,2'),
    ('gemm(a, b, transB = 1)', 'n,4', '2,4'), ('gemm(a, b, transA = 1)', 'n,4', 'n,2'),
    ('gemm(a, b, transA = 1, transB = 1)', '4,n', '2,4'),
    ('einsum(a, b, equation = "ijk,kl->lj")', 'n,2,3', '3,2'),
    ('reshape(a, [-1,2]) * b', 'n,4', '2'), ('transpose(a, perm = [1,2,0]) * b', 'n,2,4', '4,1'),
    ('squeeze(unsqueeze(a, [1]), [1]) * b', 'n,4', '4'), ('concat(a, b, a, axis = -1) * [1,2,3,4,5]', 'n,2', 'n,1'),
    ('concat(a, b, axis = 0)', 'n,2', '2,2'), ('slice(a, [3], [0], [1], [-2]) * b', 'n,4', '2'),
    ('gather(a, [0,0,-1]) * b', 'n,4', '4'), ('gather(a, [[0,3],[3,2]], axis = 1) * b', 'n,4', '2'),
    ('gather_elements(a, [[1,1,0]], axis = 1) * b', 'n,4', '3'), ('gather_nd(a, [[0,1],[0,3],[0,1]]) * b', 'n,4', '3'),
    ('scatter_nd(a, [[0]], b)', 'n,4', '1,4'),
    ('scatter_elements(a, [[1,1]], b, axis = 1, reduction = "add")', 'n,4', '1,2'),
    ('expand(a, [2,1,4]) * b', 'n,1', '4'), ('tile(a, [2,2]) * b', 'n,2', '4'), ('trilu(a) * b', 'n,4', '4'),
    ('pad(a, [1,0,0,2], b)', 'n,4', ''), ('pad(a, [0,2,0,1], mode = "reflect") * b', 'n,3', '6'),
    ('cum_sum(a * b, 1, exclusive = 1)', 'n,4', '4'), ('top_k(a * b, [2])', 'n,4', '4'),
    ('depth_to_space(a, blocksize = 2) * b', 'n,4,1,1', '2,2'),
    ('conv(a, b, reduce_sum(b, axes = [1,2,3], keepdims = 0))', 'n,2,4,3', '2,2,2,2'),
    ('conv(a, b, strides = [2,2], auto_pad = "SAME_UPPER")', 'n,1,4,5', '2,1,3,3'),
    ('conv(a, b, strides = [3], pads = [1,0], dilations = [2], group = 2)', 'n,2,7', '4,1,2'),
    ('conv(a, b, strides = [2,1,2])', '1,1,3,2,5', '1,1,2,2,2'),
    ('conv_transpose(a, b, strides = [2,2], pads = [1,0,0,1], output_padding = [1,0])', 'n,2,2,2', '2,1,3,2'),
    ('conv_transpose(a, b, group = 2)', 'n,2,3', '2,2,2'),
    ('conv_transpose(a, b, dilations = [2], output_padding = [1])', 'n,1,3', '1,1,2'),
    ('conv_transpose(a, b, strides = [1,2], output_shape = [2,9])', 'n,1,2,3', '1,1,1,2'),
    ('conv(a, b, auto_pad = "SAME_UPPER")', '1,1,4', '1,1,n'), ('conv(a, [[[1,2]]], pads = [1,0]) * b', 'n,1,n', ''),
    ('slice(a, [1], [100], [0]) * b', 'n,4', '1,4'), ('squeeze(slice(a, [1], [100], [0])) * b', 'n,4', '4'),
    ('max_pool(a * b, 2)', 'n,2,4,4', '4'), ('avg_pool(a * b, 2, stride = 1, padding = same)', 'n,1,3,3', '3'),
    ('sum_pool(a * b, 2)', 'n,2,2,4', '4'), ('lp_pool(a * b, kernel_shape = [2])', 'n,2,4', '4'),
    ('global_average_pool(a * b)', 'n,2,2,2', '2'), ('global_max_pool(a * b)', 'n,2,2,2', '2'),
    ('lrn(a * b, size = 3, alpha = 0.5)', 'n,4,2,1', '2,1'),
    ('resize(a * b, sizes = [3,5], axes = [2,3], mode = "linear")', 'n,1,2,3', '3'),
    ('resize(a * b, sizes = [4,6], axes = [2,3])', 'n,1,2,3', '3'),
    ('layer_normalization(a, b, b * b)', 'n,2,4', '4'), ('rms_normalization(a, b)', 'n,4', '4'),
    ('group_normalization(a, b, b, num_groups = 2)', 'n,4,2', '4'), ('instance_normalization(a, b, b)', 'n,2,3', '2'),
    ('batch_normalization(a, b, b, b, b * b + 1)', 'n,2,3', '2'),
    ('batch_normalization(a, b, b, b, b * b + 1, training_mode = 1)', 'n,2,3', '2'),
    ('attention(a, b, b * b, q_num_heads = 2, kv_num_heads = 1, is_causal = 1)', 'n,3,4', 'n,3,2'),
    ('attention(a, b, b * b, bool:[[false,false],[true,false],[true,true]])', 'n,1,3,2', 'n,1,2,2'),
    ('softmax_cross_entropy_loss(a * b, int64:[1,0,3])', '3,4', '4');

-- The recurrent layers are float32 only.
INSERT INTO cases
SELECT *, -1, 1, 'float32' FROM (VALUES
    ('rnn(a, b, b * 0.5, direction = "bidirectional")', '3,n,2', '2,2,2'),
    ('rnn(a, b, b * 0.5, activations = ["softsign"])', '3,n,2', '1,2,2'),
    ('gru(a, b, b * 0.5, reshape(b, [1,12]))', '3,n,2', '1,6,2'),
    ('gru(a, b, b * 0.5, reshape(b, [1,12]), linear_before_reset = 1, direction = "reverse")', '3,n,2', '1,6,2'),
    ('lstm(a, b, b * 0.5, reshape(b, [1,16]), layout = 1)', 'n,4,2', '1,8,2')) recurrent;

SELECT setseed(0.25);
SELECT count(*) AS cases FROM cases;
SELECT * FROM cases c WHERE NOT gradient_error(c) < CASE dtype WHEN 'float64' THEN 1e-6 ELSE 2e-3 END;

-- Gradients are ordinary nodes, so they have gradients: x^3 at 3 has the slope 27, and that 18.
SELECT name, value FROM tgraph.run(tgraph.gradient(tgraph.define($$
    output slope = identity(grad_x)
$$, tgraph.gradient(tgraph.define(E'input x: float64[]\nh = x + 0\noutput y = h * h * h'), 'y', '{x}')), 'slope', '{h}'),
    ARRAY['float64:3'::tensor]);

-- With respect to a parameter, an intermediate value, and something that does not matter.
SELECT name, value FROM tgraph.run(tgraph.gradient(tgraph.define($$
    input x: float32[n, 2]
    param w = [3, 4]
    param unused = [1]
    h = x * w
    output y = h * h
$$), 'y', '{w,h,unused}'), ARRAY['[[1,2]]'::tensor]);

-- What is broadcast may be known only when the graph runs: b's one row meets three, and a's is squeezed out.
SELECT name, value FROM tgraph.run(tgraph.gradient(tgraph.define($$
    input a: float32[n, 2]
    input b: float32[m, 2]
    output y = a * b
$$), 'y', '{b}'), ARRAY['[[1,2],[3,4],[5,6]]'::tensor, '[[1,1]]'], output_names => '{grad_b}');
SELECT name, value FROM tgraph.run(tgraph.gradient(tgraph.define($$
    input a: float32[n, 2]
    param b = [3, 4]
    output y = squeeze(a) * b
$$), 'y', '{b}'), ARRAY['[[1,2]]'::tensor], output_names => '{grad_b}');

-- Refusals.
SELECT tgraph.gradient(tgraph.define(E'input x: float32[2,2]\noutput y = det(x)'), 'y', '{x}');
SELECT tgraph.gradient(tgraph.define(E'input x: int32[2]\noutput y = x + x'), 'y', '{x}');
SELECT tgraph.gradient(tgraph.define(E'input x: float32[2]\noutput y = x + x'), 'y', '{z}');

DROP FUNCTION gradient_error, random_tensor, shaped;
