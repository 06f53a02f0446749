-- Generated queries give the same bits, or the same error, one row a call, in batches of several
-- sizes, and with workers.
\set VERBOSITY terse
CREATE SCHEMA batch_queries;
SET search_path = batch_queries, public;
SELECT setseed(0.25) \gset

SELECT tgraph.save('batch_queries.net', tgraph.define($$
    input a: float32[n, 1]
    input b: float32[n, 1]
    input c: float32[n, 1]
    output y = sigmoid(dense(relu(dense(concat(a, b, c, axis = 1), units = 19)), units = 1))
$$)) AS net, tgraph.save('batch_queries.other', tgraph.define($$
    seed 5
    input a: float64[n, 1]
    input b: float64[n, 1]
    input c: float64[n, 1]
    output y = sigmoid(a * 0.3 - b + c * a)
$$)) AS other, tgraph.save('batch_queries.table', tgraph.define($$
    input i: int64[n]
    output y = gather([0.1, 0.3, 0.5, 0.7, 0.9, 0.2, 0.4, 0.6, 0.8, 1.0], i)
$$)) AS "table", tgraph.save('batch_queries.mean', tgraph.define($$
    input v: float32[n, m]
    output y = reduce_mean(tanh(v), axes = [1])
$$)) AS mean;

CREATE TABLE t (id int PRIMARY KEY, gone int, g int, a float4, b float8, c int, k int8, v float4[],
                note text, model text);
INSERT INTO t
SELECT id, 0, id % 7, CASE WHEN random() > 0.05 THEN random() * 4 - 2 END,
       CASE WHEN random() > 0.02 THEN random() - 0.5 ELSE 'NaN' END, random() * 6 - 3, id % 11,
       (SELECT array_agg(sin(id + j)) FROM generate_series(1, 1 + id % 5) j),
       CASE WHEN id % 100 = 0 THEN (SELECT string_agg(md5(id || '.' || j), '') FROM generate_series(1, 200) j)
            ELSE 'note ' || id END,
       (ARRAY['batch_queries.net', 'batch_queries.other'])[1 + id / 3 % 3]
FROM generate_series(1, 400) id;
ALTER TABLE t DROP COLUMN gone;
CREATE INDEX ON t (g);

CREATE TABLE p (LIKE t) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (1) TO (150);
CREATE TABLE p2 (model text, note text, c int, v float4[], k int8, b float8, a float4, g int, id int NOT NULL);
ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (150) TO (MAXVALUE);
INSERT INTO p SELECT * FROM t;
CREATE VIEW w AS SELECT * FROM t WHERE id % 3 > 0;
CREATE TABLE u AS SELECT g, g * 0.25::float8 AS shift FROM generate_series(0, 11) g WHERE g <> 3;
CREATE TABLE nothing (LIKE u);
ANALYZE t, p, u;

CREATE FUNCTION pick(VARIADIC choices text[]) RETURNS text LANGUAGE sql
    AS $$ SELECT choices[1 + floor(random() * cardinality(choices))::int] $$;

-- The model "table" raises an error where k is 10.
CREATE FUNCTION any_call() RETURNS text LANGUAGE sql AS $body$
    SELECT CASE WHEN random() < 0.7 THEN format(
        pick('predict(%s, %s)', 'predict(%s, %s)', '(predict_proba(%s, %s))[1]',
             'predict_label(%s, %s)::float8', 'predict_tensor(%s, %s)::float8'),
        pick($$'batch_queries.net'$$, $$'batch_queries.net'$$, $$'batch_queries.other'$$, 'r.model',
             $$(SELECT tgraph.load('batch_queries.net'))$$),
        pick('r', 'r', 'r.a, r.b, r.c', 'r.a, r.b, r.c', 'r.c, 0.5, r.a * 2', 'ROW(r.b, r.a, r.g)',
             'ARRAY[r.a, r.b, r.c]', 'to_jsonb(r)', 'r.a::numeric, r.k, r.g > 2',
             $$r.a, predict('batch_queries.other', r), r.c$$,
             'r.a, (SELECT max(shift) FROM u WHERE u.g < r.g), r.c'))
    ELSE pick($$predict('batch_queries.table', r.k)$$, $$predict('batch_queries.table', r.g)$$,
              $$predict('batch_queries.mean', r.v)$$) END
$body$;

CREATE FUNCTION any_query() RETURNS text LANGUAGE sql AS $body$
    SELECT format(pick(
        'SELECT r.id, %1$s, r.note, %2$s FROM %3$s WHERE %4$s',
        'SELECT r.id, %1$s + 1, %1$s FROM %3$s WHERE %4$s AND %1$s > 0.5',
        'SELECT r.id, %2$s FROM %3$s WHERE %4$s AND %1$s BETWEEN 0.3 AND 0.7',
        'SELECT r.id FROM %3$s WHERE %1$s > 0.4 AND %4$s AND %2$s < 0.8',
        'SELECT r.id FROM %3$s WHERE r.k = 10 OR %1$s > 0.5',
        'SELECT CASE WHEN %1$s > 0.5 THEN %2$s END, coalesce(r.a, %2$s) FROM %3$s WHERE %4$s',
        'SELECT max(%1$s), count(%2$s), min(r.note) FROM %3$s WHERE %4$s',
        'SELECT r.g, max(%1$s), min(%2$s) FILTER (WHERE r.k < 10) FROM %3$s GROUP BY r.g HAVING min(%1$s) < 0.9',
        'SELECT r.g, r.c, max(%1$s), grouping(r.g) FROM %3$s WHERE %4$s GROUP BY ROLLUP (r.g, r.c)',
        'SELECT count(DISTINCT %1$s), array_agg(%2$s ORDER BY r.id) FROM %3$s WHERE %4$s',
        'SELECT predict(''batch_queries.net'', max(r.a), min(%1$s), count(*)) FROM %3$s GROUP BY r.id %% 40',
        'SELECT r.id, %1$s FROM %3$s WHERE %4$s ORDER BY 2, 1 LIMIT 9',
        'SELECT DISTINCT %1$s FROM %3$s WHERE %4$s',
        'SELECT r.id, rank() OVER (ORDER BY %1$s), %2$s FROM %3$s WHERE %4$s',
        'SELECT r.id, u.shift, %1$s FROM %3$s JOIN u USING (g) WHERE %4$s',
        'SELECT r.id, u.g FROM %3$s JOIN u ON u.g = r.g AND %1$s > u.shift',
        'SELECT u.g, r.id, %1$s FROM u LEFT JOIN %3$s ON r.g = u.g AND %4$s',
        'SELECT u.g, r.id FROM u LEFT JOIN %3$s ON r.g = u.g AND %1$s > u.shift',
        'SELECT u.g, max(%1$s) FROM u JOIN %3$s ON r.g = u.g GROUP BY u.g',
        'SELECT u.g, s.* FROM u, LATERAL (SELECT max(%1$s + u.shift) FROM %3$s WHERE r.g = u.g) s',
        'SELECT u.g, (SELECT max(predict(''batch_queries.net'', r.a, u.shift, r.c)) FROM %3$s) FROM u',
        'SELECT u.g FROM u WHERE EXISTS (SELECT FROM %3$s WHERE r.g = u.g AND r.k < 10 AND %1$s > 0.6)',
        'WITH s AS MATERIALIZED (SELECT r.id, %1$s AS y FROM %3$s WHERE %4$s) SELECT * FROM s JOIN s s2 USING (id)',
        'SELECT %1$s FROM %3$s WHERE %4$s UNION ALL SELECT %2$s FROM %3$s',
        'SELECT r.id, unnest(ARRAY[%1$s, 1]), %2$s FROM %3$s WHERE %4$s'),
        any_call(), any_call(), pick('t r', 't r', 'p r', 'w r', '(SELECT * FROM t OFFSET 0) r'),
        pick('true', 'r.k < 10', 'r.k < 10', 'r.g = 2 AND r.k <> 10', 'r.id BETWEEN 50 AND 350', 'r.id < 0'))
$body$;

-- Floats print in a form that tells any two apart.
CREATE FUNCTION outcome(query text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('CREATE TEMP TABLE outcome AS SELECT md5(string_agg(q::text, '';'' ORDER BY q::text)) FROM (%s OFFSET 0) q', query);
    RAISE USING ERRCODE = 'TG000', MESSAGE = coalesce((SELECT md5 FROM outcome), 'no rows');
EXCEPTION
    WHEN SQLSTATE 'TG000' THEN RETURN SQLERRM;
    WHEN OTHERS THEN RETURN 'error ' || SQLSTATE;
END $$;

CREATE FUNCTION plan_of(query text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    plan text;
BEGIN
    EXECUTE 'EXPLAIN (VERBOSE, FORMAT json) ' || query INTO plan;
    RETURN plan;
END $$;

CREATE FUNCTION compare(query text, plans text, OUT expected text, OUT same bool, OUT plan text)
LANGUAGE plpgsql AS $$
DECLARE
    setting text;
BEGIN
    FOREACH setting IN ARRAY '{hashjoin,mergejoin,hashagg,seqscan}'::text[] LOOP
        PERFORM set_config('enable_' || setting, (plans NOT LIKE '%' || setting || '%')::text, true);
    END LOOP;
    SET LOCAL tgraph.batch_size = 1;
    expected := outcome(query);
    SET LOCAL tgraph.batch_size = 7;
    same := outcome(query) = expected;
    RESET tgraph.batch_size;
    same := same AND outcome(query) = expected;
    plan := plan_of(query);
END $$;

CREATE TABLE queries AS
SELECT n, any_query() AS query,
       pick('', '', 'hashjoin', 'hashjoin mergejoin', 'hashagg', 'seqscan') AS plans
FROM generate_series(1, 250) n;

SET jit = off;
SET max_parallel_workers_per_gather = 0;
CREATE TABLE serial AS SELECT * FROM queries, compare(query, plans);
SELECT query, plans FROM serial WHERE NOT same;
SELECT count(*) FILTER (WHERE plan LIKE '%"Predict"%') > 180 AS most_are_batched,
       count(*) FILTER (WHERE expected LIKE 'error%') BETWEEN 5 AND 60 AS some_raise,
       array_agg(DISTINCT expected) FILTER (WHERE expected LIKE 'error%') AS errors
FROM serial;

SET max_parallel_workers_per_gather = 2;
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET min_parallel_index_scan_size = 0;
SET parallel_leader_participation = off;
CREATE TABLE parallel AS
SELECT query, expected, outcome(query) AS found, plan_of(query) AS plan FROM serial WHERE n <= 60;
SELECT query FROM parallel WHERE found <> expected;
SELECT count(*) FILTER (WHERE plan LIKE '%"Gather%"Predict"%') > 20 AS workers_batch FROM parallel;

SET client_min_messages = warning;
DROP SCHEMA batch_queries CASCADE;
