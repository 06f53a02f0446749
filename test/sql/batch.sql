-- The batch node: where it goes, where it must not, and what it shares.
CREATE SCHEMA batch;
SET search_path = batch, public;
SET max_parallel_workers_per_gather = 0;
SET jit = off;

SELECT tgraph.save('batch.m', tgraph.define(E'input a: float64[n, 1]\ninput b: float64[n, 1]\noutput p = sigmoid(a - b)')),
       tgraph.save('batch.sum', tgraph.define(E'input a: float64[n, 1]\ninput b: float64[n, 1]\noutput y = a + b')),
       tgraph.save('batch.digit', tgraph.define(E'input i: int64[n]\noutput y = gather([0.0, 1, 2, 3, 4, 5, 6, 7, 8, 9], i)'));
CREATE TABLE t (id int PRIMARY KEY, a float8, b int, score float8);
INSERT INTO t SELECT i, i % 10, i % 7 FROM generate_series(0, 999) i;
CREATE TABLE few AS SELECT i AS id FROM generate_series(0, 9) i;
CREATE TABLE copied (score float8);
ANALYZE t, few;

-- The plan's batch nodes, which read the same in every version of PostgreSQL.
CREATE FUNCTION nodes(query text)
RETURNS TABLE (model jsonb, size jsonb, "rows" jsonb, batches jsonb, filter text, child text)
LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
BEGIN
    EXECUTE 'EXPLAIN (ANALYZE, FORMAT json) ' || query INTO plan;
    RETURN QUERY
    SELECT n -> 'Model', n -> 'Batch Size', n -> 'Rows Scored', n -> 'Batches', n ->> 'Filter',
           concat_ws(' ', n #>> '{Plans,-1,Node Type}', n #>> '{Plans,-1,Filter}')
    FROM jsonb_path_query(plan, 'strict $.** ? (@."Custom Plan Provider" == "Predict")') n;
END $$;

-- A connection's first query is batched.
\c
EXPLAIN (COSTS OFF) SELECT id, predict('batch.m', t) FROM batch.t;
SET search_path = batch, public;
SET max_parallel_workers_per_gather = 0;
SET jit = off;
SET tgraph.batch_size = 100;

-- Cheap quals come first, however they are written.
EXPLAIN (COSTS OFF, VERBOSE)
SELECT id, predict_label('batch.m', a, b + 1) FROM t WHERE predict('batch.m', a, b + 1) > 0.5 AND id < b * 100;

SELECT title, n.model, n.rows, n.batches, n.child
FROM (VALUES
    ('target list', $$SELECT predict('batch.m', t) FROM t$$),
    ('aggregate', $$SELECT b, avg(predict('batch.m', t)) FROM t GROUP BY b$$),
    ('sort and limit', $$SELECT id FROM t ORDER BY predict('batch.m', t) LIMIT 3$$),
    ('join', $$SELECT predict('batch.m', t.a, few.id) FROM t JOIN few ON few.id = t.b$$),
    ('unnest', $$SELECT id, unnest(predict_proba('batch.m', t)) FROM t$$),
    ('first condition', $$SELECT CASE WHEN predict('batch.m', t) > 0.5 THEN 1 END FROM t$$),
    ('two models', $$SELECT predict('batch.m', t), predict('batch.sum', t) FROM t$$),
    ('guarded', $$SELECT predict('batch.sum', t) FROM t WHERE predict('batch.m', t) > 0.5$$),
    ('nested', $$SELECT predict('batch.m', predict('batch.sum', t), b) FROM t$$),
    ('by value', $$SELECT predict((SELECT tgraph.load('batch.m')), t) FROM t$$),
    ('array', $$SELECT ARRAY(SELECT predict('batch.m', t) FROM t)$$),
    ('volatile above', $$SELECT random(), predict('batch.m', t) FROM t$$),
    ('with', $$WITH s AS MATERIALIZED (SELECT predict('batch.m', t) FROM t) SELECT * FROM s$$),
    ('insert', $$INSERT INTO copied SELECT predict('batch.sum', t) FROM t WHERE id % 10 = 0 RETURNING 1$$),
    ('update', $$UPDATE t SET score = predict('batch.sum', t)$$),
    ('delete', $$DELETE FROM t WHERE predict('batch.m', t) > 2$$)) q (title, query),
    LATERAL (SELECT regexp_replace(model::text, '.*(\$0|InitPlan).*', 'a parameter') AS model, "rows", batches,
                    split_part(child, ' (', 1) AS child FROM nodes(query)) n;
SELECT count(*) AS wrong FROM t WHERE score IS DISTINCT FROM a + b;

-- None of these may read ahead. The model "digit" raises an error from the eleventh row on.
SELECT title, (SELECT count(*) FROM nodes(query)) AS nodes
FROM (VALUES
    ('limit', $$SELECT predict('batch.digit', id) FROM (SELECT generate_series(0, 99) AS id) s LIMIT 5$$),
    ('case', $$SELECT CASE WHEN id < 10 THEN predict('batch.digit', id) END FROM t$$),
    ('or', $$SELECT id FROM t WHERE id > 9 OR predict('batch.digit', id) > 3$$),
    ('coalesce', $$SELECT coalesce(a, predict('batch.digit', id)) FROM t$$),
    ('filter', $$SELECT sum(predict('batch.digit', id)) FILTER (WHERE id < 10) FROM t$$),
    ('exists', $$SELECT EXISTS (SELECT FROM generate_series(0, 99) id WHERE predict('batch.digit', id) > 3)$$),
    ('with and limit', $$WITH s AS MATERIALIZED (SELECT predict('batch.digit', id) FROM generate_series(0, 99) id) SELECT * FROM s LIMIT 5$$),
    ('volatile feature', $$SELECT predict('batch.m', random(), b) FROM t$$),
    ('volatile below', $$SELECT predict('batch.m', t) FROM t WHERE random() < 2$$),
    ('locks below', $$SELECT predict('batch.m', s) FROM (SELECT * FROM t FOR UPDATE) s$$),
    ('writes below', $$WITH s AS (UPDATE t SET b = b RETURNING *) SELECT predict('batch.m', s) FROM s$$),
    ('several columns', $$UPDATE t SET (a, b) = (SELECT t.a, t.b), score = predict('batch.sum', t)$$),
    ('one row', $$SELECT predict('batch.m', t) FROM t WHERE id = 3$$)) q (title, query);

-- A hash join with nothing to match stops after one outer row.
CREATE TABLE numbers AS SELECT generate_series(0, 999) AS id;
ANALYZE numbers;
SET enable_nestloop = off;
SET enable_mergejoin = off;
SELECT "rows", batches FROM nodes($$SELECT FROM numbers JOIN few USING (id)
    WHERE predict('batch.digit', numbers.id) >= 0 AND few.id * 2 < 0$$);
SELECT "rows", batches FROM nodes($$SELECT FROM numbers JOIN few USING (id)
    WHERE predict('batch.m', numbers.id, 0) >= 0$$);
RESET enable_nestloop;
RESET enable_mergejoin;

-- So does a caller that takes only the first rows.
CREATE FUNCTION first_digit() RETURNS float8 LANGUAGE sql STABLE
    AS $$ SELECT predict('batch.digit', id) FROM numbers $$;
SELECT first_digit();
DO $$
DECLARE
    digit float8;
BEGIN
    SELECT predict('batch.digit', id) INTO digit FROM numbers;
END $$;

BEGIN;
DECLARE forward NO SCROLL CURSOR FOR SELECT id, predict('batch.digit', id) FROM numbers;
FETCH 2 FROM forward;
DELETE FROM numbers WHERE CURRENT OF forward RETURNING id;
DECLARE both_ways SCROLL CURSOR FOR SELECT id, predict('batch.digit', id) FROM numbers;
MOVE 4 FROM both_ways;
FETCH BACKWARD 2 FROM both_ways;
ROLLBACK;

-- An answer that the model lacks is an error only for a row that needs it.
SELECT predict_proba('batch.sum', t) FROM t WHERE predict('batch.sum', t) < 0;

-- Calls on the same model and features run it once.
CREATE FUNCTION runs(query text, OUT calls bigint, OUT "rows" bigint) LANGUAGE plpgsql AS $$
BEGIN
    SELECT -sum(s.calls), -sum(s.rows) INTO calls, "rows" FROM tgraph.sessions s;
    EXECUTE query;
    SELECT runs.calls + sum(s.calls), runs.rows + sum(s.rows) INTO calls, "rows" FROM tgraph.sessions s;
END $$;
SELECT * FROM runs($$SELECT predict('batch.m', t), predict_label('batch.m', t), predict_proba('batch.m', t)
                     FROM t WHERE predict('batch.m', t) BETWEEN 0.1 AND 0.9$$);

-- Sharing a run does not spread a missing feature: the label needs only a, and the scores only b.
-- Without our metadata the file reads as a converter's, which has such a pair of outputs.
SELECT tgraph.save('batch.apart', tgraph.import(decode(replace(encode(tgraph.export(tgraph.define($$
    input a: float32[n, 1]
    input b: float32[n, 1]
    output label = arg_max(concat(a, -a, axis = 1), axis = 1, keepdims = 0)
    output scores = softmax(concat(b, -b, axis = 1))
$$)), 'escape'), 'tgraph.', 'others.'), 'escape')));
SELECT * FROM (SELECT a, b, predict_label('batch.apart', a, b) AS label, predict('batch.apart', a, b) AS p
               FROM (SELECT nullif(id % 3, 0) * 2 - 3 AS a, nullif(id % 2, 1) AS b FROM numbers) s OFFSET 0) s
GROUP BY 1, 2, 3, 4 ORDER BY 1, 2;

-- Rows that differ in their model, or in their shape, are batched with their like.
SELECT * FROM runs($$SELECT predict((ARRAY['batch.m', 'batch.sum'])[1 + id % 2], id, id) FROM numbers$$);
SELECT tgraph.save('batch.total', tgraph.define(E'input x: float32[n, m]\noutput y = reduce_sum(x, axes = [1])'));
SELECT * FROM runs($$SELECT predict('batch.total', array_fill(1, ARRAY[1 + id % 4])) FROM numbers$$);
SELECT count(*) AS wrong FROM numbers WHERE predict('batch.total', array_fill(1, ARRAY[1 + id % 150])) <> 1 + id % 150;
CREATE TABLE stores AS
SELECT id AS store, tgraph.define(format(E'input x: float64[n]\noutput y = x + %s', id)) AS model FROM numbers WHERE id < 80;
SELECT count(*) AS wrong FROM numbers JOIN stores ON store = id % 80 WHERE predict(model, id) <> id + store;

-- A whole row reads only the model's columns: the others' toast table is not touched.
CREATE TABLE documents AS
SELECT a, b, (SELECT string_agg(md5(id || '.' || i), '') FROM generate_series(1, 200) i) AS body FROM t WHERE id < 50;
CREATE FUNCTION toast_reads() RETURNS bigint LANGUAGE sql
    AS $$ SELECT pg_stat_get_xact_blocks_fetched(reltoastrelid) FROM pg_class WHERE oid = 'documents'::regclass $$;
BEGIN;
SELECT toast_reads() AS before \gset
SELECT sum(predict('batch.sum', d)) = sum(a + b) AS right FROM documents d;
SELECT sum(predict('batch.sum', d)) = sum(a + b) AS right FROM documents d JOIN few ON few.id = d.b;
SELECT sum(predict('batch.sum', d)) = sum(a + b) AS right FROM documents d LEFT JOIN few ON few.id = d.b;
SELECT sum(CASE WHEN b >= 0 THEN predict('batch.sum', d) END) = sum(a + b) AS right FROM documents d;
SELECT predict('batch.sum', d) = a + b AS right FROM documents d WHERE b = 3 LIMIT 1;
SELECT toast_reads() - :before AS toast_reads;
COMMIT;

-- For that the planner spells the row out. Values that only look like it are not believed.
EXPLAIN (COSTS OFF, VERBOSE) SELECT predict('batch.sum', d) FROM documents d LIMIT 1;
SELECT predict('batch.sum', NULL::documents, a, a, body) FROM documents;

-- A call that an index holds stays as it is.
BEGIN;
CREATE TABLE own_models AS SELECT tgraph.load('batch.sum') AS model, * FROM documents WHERE b = 3;
CREATE INDEX own_scores ON own_models (predict(model, own_models));
SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
EXPLAIN (COSTS OFF) SELECT a FROM own_models WHERE predict(model, own_models) = 3;
ROLLBACK;

-- A row of more columns than a call can have is still taken apart, in a partition and above a join.
SELECT string_agg('0 AS c' || i, ', ') AS filler FROM generate_series(1, 100) i \gset
CREATE TABLE wide_part AS SELECT b, a, :filler FROM documents;
CREATE TABLE wide_shape AS SELECT :filler, a, b FROM documents WITH NO DATA;
CREATE TABLE wide (LIKE wide_shape) PARTITION BY LIST (b);
ALTER TABLE wide ATTACH PARTITION wide_part DEFAULT;
SELECT sum(predict('batch.m', w)) = sum(predict('batch.m', a, b)) AS right FROM wide w;
SELECT sum(predict('batch.sum', w)) = sum(a + b) AS right FROM wide w JOIN few ON few.id = w.b;

-- A row that an outer join makes up is NULL, not a row of missing values.
SELECT tgraph.save('batch.imputing', tgraph.define(E'input a: float64[n]\noutput y = where(is_nan(a), 7, a)'));
SELECT count(*), count(predict('batch.imputing', d)) AS scored FROM few LEFT JOIN documents d ON d.b = few.id;
SELECT count(*), count(predict('batch.imputing', d)) AS scored FROM documents d RIGHT JOIN few ON d.b = few.id;
SELECT count(*), count(predict('batch.imputing', d)) AS scored FROM documents d FULL JOIN few ON d.b = few.id;

-- Columns at fixed places are copied from the tuple; old rows, NULLs and NaN are not fooled.
CREATE TABLE packed (note text, small int2, flag bool, c0 int2, c1 int2, c2 int2, c3 int2, c4 int2, big int8, r0 real, r1 real,
                     r2 real, r3 real, r4 real, d0 float8, d1 float8, d2 float8, d3 float8, other int);
INSERT INTO packed
SELECT CASE WHEN i % 13 > 0 THEN repeat('x', i) END, nullif(i % 4, 0), i % 2 = 0, i, -i, 2, 3, 4, i * 12345678901234567, i / 7.0, 1, 2, nullif(i % 5, 0), CASE i % 11 WHEN 0 THEN 'NaN' ELSE 4.5 END,
       i / 3.0, 1e300, 2, 3, nullif(i % 3, 0)
FROM generate_series(1, 300) i;
ALTER TABLE packed ADD late int DEFAULT 5;
INSERT INTO packed SELECT * FROM packed;
SELECT dtype, count(*) FILTER (WHERE found IS DISTINCT FROM (SELECT predict_tensor(model, flag, c0, c1, c2, c3, c4, big, r0, r1, r2, r3, r4, d0, d1, d2, d3, late))) AS wrong,
       count(found) AS complete
FROM (SELECT 'float32' AS dtype, tgraph.define(E'input x: float32[n, 17]\noutput y = identity(x)') AS model, p.*,
             predict_tensor(tgraph.define(E'input x: float32[n, 17]\noutput y = identity(x)'),
                            flag, c0, c1, c2, c3, c4, big, r0, r1, r2, r3, r4, d0, d1, d2, d3, late) AS found FROM packed p
      UNION ALL
      SELECT 'float64', tgraph.define(E'input x: float64[n, 17]\noutput y = identity(x)'), p.*,
             predict_tensor(tgraph.define(E'input x: float64[n, 17]\noutput y = identity(x)'),
                            flag, c0, c1, c2, c3, c4, big, r0, r1, r2, r3, r4, d0, d1, d2, d3, late) FROM packed p
      OFFSET 0) s
GROUP BY dtype ORDER BY dtype;

-- So is a lone array, however it is stored.
CREATE TABLE arrays (note text, n int);
INSERT INTO arrays VALUES ('before the column', 2);
ALTER TABLE arrays ADD x float8[] DEFAULT '{1,1}', ALTER x SET STORAGE EXTERNAL;
INSERT INTO arrays SELECT nullif(repeat('x', i % 9), ''), n, array_fill(1, ARRAY[n]) FROM generate_series(1, 30) i, unnest('{2,50,2000}'::int[]) n;
INSERT INTO arrays VALUES ('none', NULL, NULL);
SELECT count(*), count(*) FILTER (WHERE y IS DISTINCT FROM n) AS wrong
FROM (SELECT n, predict('batch.total', x) AS y FROM arrays OFFSET 0) s;

-- Long stretches of expressions of one type are converted together.
CREATE FUNCTION stretch_errors(type text, dtype text, OUT wrong bigint) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT count(*) FROM numbers WHERE predict_tensor($1, %1$s)::float8[] IS DISTINCT FROM
                    CASE WHEN id > 10 THEN ARRAY[%1$s]::float8[] END',
        (SELECT string_agg(format('(CASE WHEN id <> %s THEN %1$s - id ELSE %s END)::%s', i,
                                  CASE WHEN type = 'int' OR i % 2 = 1 THEN 'NULL' ELSE quote_literal('NaN') || '::real' END, type), ', ')
         FROM generate_series(0, 10) i))
    INTO wrong USING tgraph.define(format(E'input x: %s[n, 11]\noutput y = identity(x)', dtype));
END $$;
SELECT sum(stretch_errors(type, dtype)) AS wrong FROM unnest('{int,real,float8}'::text[]) type, unnest('{float32,float64}'::text[]) dtype;

-- A cached plan follows a deploy, to a model with other features, and the batch size.
SET plan_cache_mode = force_generic_plan;
PREPARE total(text) AS SELECT sum(predict($1, t)) FROM t;
EXECUTE total('batch.sum');
SELECT tgraph.save('batch.sum', tgraph.define(E'input id: float64[n, 1]\noutput y = id * 2'));
EXECUTE total('batch.sum');
SELECT size, "rows" FROM nodes($$EXECUTE total('batch.sum')$$);
SET tgraph.batch_size = 1;
SELECT size, "rows" FROM nodes($$EXECUTE total('batch.sum')$$);
RESET tgraph.batch_size;
RESET plan_cache_mode;

-- Row security's qual comes first, and privileges are checked.
CREATE ROLE regress_batch;
GRANT USAGE ON SCHEMA batch TO regress_batch;
GRANT SELECT ON numbers, batch.digit TO regress_batch;
ALTER TABLE numbers ENABLE ROW LEVEL SECURITY;
CREATE POLICY digits ON numbers USING (id < 10);
SET ROLE regress_batch;
SELECT "rows", child FROM nodes($$SELECT id FROM numbers WHERE predict('batch.digit', id) > 6$$);
SELECT predict('batch.m', id, id) FROM numbers;
SELECT predict('batch.m', id, id) FROM numbers WHERE id < 0;
RESET ROLE;
BEGIN;
REVOKE EXECUTE ON FUNCTION predict(text, VARIADIC "any") FROM PUBLIC;
SET ROLE regress_batch;
SELECT predict('batch.digit', id) FROM numbers;
ROLLBACK;

-- A costly model gets workers even for a small table, and a cheap one does not.
RESET max_parallel_workers_per_gather;
SELECT tgraph.save('batch.heavy', tgraph.define($$
    input x: float32[n, 1]
    output y = reduce_sum(tanh(conv2d(reshape(dense(x, units = 32768), [-1, 32, 32, 32]), 64, 3)), axes = [1, 2, 3])
$$));
EXPLAIN (COSTS OFF) SELECT sum(predict('batch.heavy', id)) FROM numbers;
EXPLAIN (COSTS OFF) SELECT sum(predict('batch.m', id, id)) FROM numbers;
SET max_parallel_workers_per_gather = 0;

-- An ARRAY that the node takes apart is still one feature.
SELECT tgraph.save('batch.open', tgraph.define(E'input x: float32[n, m]\ninput w: float32[n, 1]\noutput y = x * w'));
SELECT predict_tensor('batch.open', ARRAY[a, b]) FROM t;

-- A ROW is not taken apart once its type has changed under it.
CREATE TYPE pair AS (a float8, b int);
CREATE VIEW stale AS SELECT predict('batch.m', ROW(a, b)::pair) FROM t;
ALTER TYPE pair ALTER ATTRIBUTE b TYPE numeric;
SELECT * FROM stale;

-- An aggregate's direct argument is evaluated even where there is no row to take it from.
SELECT percentile_cont(predict('batch.m', 0, 0)) WITHIN GROUP (ORDER BY predict('batch.m', 0, 0)) IS NULL AS empty
FROM t WHERE b + 1 < 0;

-- Memory does not grow with the rows, nor with the statements that a function runs.
CREATE FUNCTION memory(anything float8) RETURNS numeric LANGUAGE sql
    AS $$ SELECT sum(total_bytes) FROM pg_backend_memory_contexts $$;
CREATE FUNCTION growth(query text) RETURNS bool LANGUAGE plpgsql AS $$
DECLARE
    grown numeric;
BEGIN
    EXECUTE format('SELECT max(bytes) - min(bytes) FROM (SELECT CASE WHEN i %% 20000 = 0 THEN memory(y) END AS bytes
                    FROM (SELECT i, %s AS y FROM (SELECT generate_series(1, 60000) AS i) s OFFSET 0) s) s', query) INTO grown;
    RETURN grown > 200000;
END $$;
CREATE FUNCTION few_total(shift int) RETURNS float8 LANGUAGE sql STABLE
    AS $$ SELECT sum(predict('batch.m', id, shift)) FROM few $$;
SELECT query, growth(query)
FROM (VALUES ($$predict('batch.m', i, i::numeric)$$),
             ($$predict('batch.m', jsonb_build_object('a', i, 'b', 1, i % 3, 0))$$),
             ($$predict((ARRAY['batch.m', 'batch.m@1'])[1 + i % 2], i, i)$$),
             ($$CASE WHEN i > 0 THEN length(predict_label('batch.m', format('[%s, 1]', i))) END$$),
             ($$few_total(i)$$)) q (query);

SET client_min_messages = warning;
DROP SCHEMA batch CASCADE;
DROP ROLE regress_batch;
