-- Long operations on hundreds of megabytes, and the longest stretch of each without a check for interrupts.
CREATE EXTENSION tgraph;
CREATE FUNCTION probe(statement text, OUT total int, OUT longest int, OUT place text)
    AS :'probe' LANGUAGE c STRICT;
\i test/fixtures/onnx.sql
SET tgraph.work_mem = '4GB';
SET jit = off;

CREATE FUNCTION big(VARIADIC shape int[]) RETURNS tensor LANGUAGE plpgsql
    AS 'BEGIN RETURN tgraph.random(shape, 1); END';

-- Runs statements of define on an input x, and keeps the result small.
CREATE FUNCTION on_input(statements text, VARIADIC shape int[]) RETURNS text
RETURN format('(SELECT value FROM tgraph.run(tgraph.define(%L), ARRAY[%L::tensor]))',
    format(E'input s: float32[1]\nx = expand(s, shape = %s)\n%s\noutput z = reduce_max(cast(y, to = float32))',
           to_json(shape), replace(statements, '; ', E'\n')), '[1]');

CREATE FUNCTION wide() RETURNS tgraph.model LANGUAGE plpgsql AS $$
BEGIN
    RETURN tgraph.define(E'input x: float32[n, 5000]\noutput y = dense(x, units = 5000)');
END $$;

CREATE VIEW many AS
SELECT sin(i) AS a, cos(i * 7) AS b, (i * 31 % 5003)::text AS c, sin(i * 3) AS d, sin(i) > cos(i * 7) AS y
FROM generate_series(1, 1000000) i;

CREATE TABLE cases (id serial, name text, expression text, source text);
INSERT INTO cases (name, expression) VALUES
    ('zeros', $$tgraph.zeros('{50000000}')$$),
    ('fill', $$tgraph.fill('{50000000}', 2)$$),
    ('random', 'big(50000000)'),
    ('print', 'big(5000000)::text'),
    ('parse', $$('[' || repeat('1.5,', 5000000) || '1]')::tensor$$),
    ('parse strings', $$('string:[' || repeat('"a",', 5000000) || '"b"]')::tensor::text$$),
    ('send', 'tgraph.tensor_send(big(50000000))'),
    ('npy', 'tgraph.from_npy(tgraph.to_npy(big(50000000)))'),
    ('arrays', 'big(20000000)::float8[]::tensor'),
    ('jsonb', 'big(1000000)::jsonb::tensor'),
    ('equal and hash', 'big(50000000) = big(50000000), tgraph.tensor_hash(big(50000000))'),
    ('power', 'big(50000000) ^ 1.7'),
    ('transpose', 'tgraph.transpose(big(7000, 7000))'),
    ('matmul', 'tgraph.matmul(big(4000, 4000), big(4000, 4000))'),
    ('integer matmul', $$tgraph.matmul(tgraph.ones('{900,900}', 'int64'), tgraph.ones('{900,900}', 'int64'))$$),
    ('sort', $$tgraph.apply_all('TopK', '{"k": [3000000]}', 2, big(3000000))$$),
    ('unique', $$tgraph.apply('Unique', '{}', big(3000000))$$),
    ('det', $$tgraph.apply('Det', '{}', big(2500, 2500))$$),
    ('dft', $$tgraph.apply('DFT', '{}', big(1, 1000003, 2))$$),
    ('element-wise', on_input('y = erf(sin(x) * tan(x)) + pow(x, x)', 50000000)),
    ('cast to text', on_input('y = cast(x, to = string)', 5000000)),
    ('reduce', on_input('y = reduce_log_sum_exp(x) + reduce_prod(x) + reduce_sum(x)', 200000000)),
    ('reduce columns', on_input('y = reduce_log_sum_exp(x, axes = [0])', 50000000, 3)),
    ('argmax', on_input('y = arg_max(x)', 200000000)),
    ('softmax', on_input('y = softmax(x) + log_softmax(x)', 100000000)),
    ('cumsum', on_input('y = cum_sum(x, axis = 0)', 100000000)),
    ('concat', on_input('y = concat(x, x, axis = 1)', 50000000, 1)),
    ('tile', on_input('y = tile(x, repeats = [100000000])', 2)),
    ('pad', on_input('y = pad(x, pads = [50000000, 50000000], mode = wrap)', 10)),
    ('gather', on_input('y = gather(s, cast(x - 1, to = int64))', 50000000)),
    ('gather elements', on_input('y = gather_elements(x, cast(x, to = int64))', 50000000)),
    ('scatter', on_input('y = scatter_elements(x, cast(x, to = int64), x, reduction = add)', 30000000)),
    ('nonzero', on_input('y = non_zero(x)', 5000, 5000)),
    ('trilu', on_input('y = trilu(x)', 12000, 12000)),
    ('einsum', on_input('y = einsum(x, x, equation = "ij,kj->ik")', 4000, 4000)),
    ('layer norm', on_input('y = layer_normalization(x, x)', 100, 1000000)),
    ('conv', on_input('y = conv2d(x, filters = 128, kernel = 3)', 1, 128, 600, 600)),
    ('wide conv', on_input('y = conv2d(x, filters = 1, kernel = 100)', 1, 1, 700, 700)),
    ('pool', on_input('y = max_pool(x, kernel_shape = [60, 60])', 1, 1, 500, 500)),
    ('resize', on_input('y = resize(x, sizes = [1, 1, 6000, 6000], mode = cubic)', 1, 1, 100, 100)),
    ('attention', on_input('y = attention(x, x, x)', 1, 1, 12000, 64)),
    ('lstm', on_input('param w: float32[1, 1024, 8] = ones; param r: float32[1, 1024, 256] = zeros; '
                      'y = lstm(x, w, r, hidden_size = 256)', 10000, 1, 8)),
    ('model', 'predict_tensor(wide(), big(5000))'),
    ('model text', 'tgraph.model_in(tgraph.model_out(wide()))'),
    ('export and import', 'tgraph.import(tgraph.export(wide()))'),
    ('define many nodes', $$tgraph.define(E'input v0: float32[n]\n' || (
        SELECT string_agg(format('v%s = sin(v%s) * v0', i, i - 1), E'\n') FROM generate_series(1, 50000) i
        ) || E'\noutput y = v50000')$$),
    ('import many nodes', 'tgraph.dot(tgraph.import(pg_temp.chain(100000)))'),
    ('import JSON', $$tgraph.import(convert_to(
        '{"learner":{"a": [' || repeat('1.5,', 5000000) || '1], ' || substr(file, 13), 'UTF8'))$$);
\set booster `cat test/fixtures/trees/xgboost_linear.json`
UPDATE cases SET source = format('(VALUES (%L)) v(file)', :'booster') WHERE name = 'import JSON';

INSERT INTO cases (name, expression, source)
SELECT 'train ' || algorithm, format('train(m, %L, %L)', target, options || jsonb_build_object('algorithm', algorithm)), 'many m'
FROM (VALUES ('boosted_trees', 'y', '{"trees": 5}'::jsonb), ('random_forest', 'y', '{"trees": 2}'),
             ('logistic', 'y', '{}'), ('linear', 'd', '{}'), ('mlp', 'y', '{"epochs": 1, "exclude": ["c"]}'),
             ('kmeans', NULL, '{"k": 3, "exclude": ["c"]}'), ('pca', NULL, '{"exclude": ["c"]}')) v(algorithm, target, options);
INSERT INTO cases (name, expression, source) VALUES
    ('many components', $$train(t, NULL, '{"algorithm": "pca", "k": 599}')$$,
     '(SELECT ARRAY(SELECT sin(i * j * j) FROM generate_series(1, 600) j) AS x FROM generate_series(1, 50) i) t'),
    ('auc', 'tgraph.auc(sin(i), i % 3 = 0)', 'generate_series(1, 5000000) i'),
    ('sum and stack', 'sum(t), tgraph.stack(t)', '(SELECT big(10000000) FROM generate_series(1, 2)) v(t)');

CREATE TABLE results (name text, late bool);
CREATE FUNCTION measure(name text, statement text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    run record;
BEGIN
    SELECT * INTO run FROM probe(statement);
    INSERT INTO results VALUES (name, run.longest > 100);
    RETURN format('%-22s %5s ms of %6s  %s', name, run.longest, run.total,
                  CASE WHEN run.longest > 100 THEN 'LATE in ' || run.place END);
END $$;

\unset ON_ERROR_STOP
SELECT format('SELECT measure(%L, %L)', name,
              format('SELECT num_nulls(%s)', expression) || coalesce(' FROM ' || source, ''))
FROM cases WHERE name ~ :'chosen' ORDER BY id \gexec
\set ON_ERROR_STOP on
SELECT count(*) FILTER (WHERE NOT late) AS passed, count(*) FILTER (WHERE late IS NOT false) AS failed
FROM cases LEFT JOIN results USING (name) WHERE name ~ :'chosen' \gset
\echo :passed passed, :failed failed
SELECT :failed > 0 AS late \gset
\if :late
    DO 'BEGIN RAISE ''a case failed, or would leave a cancel waiting''; END';
\endif
