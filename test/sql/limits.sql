-- Limits just under and just over, small inputs that ask for much, and work that a timeout must end.
\set ECHO none
\i test/fixtures/onnx.sql
\set ECHO all
SET tgraph.work_mem = '16MB';
CREATE FUNCTION pg_temp.try(expression text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE format('SELECT count(*) FROM (SELECT %s OFFSET 0) s WHERE s IS NOT NULL', expression);
    RETURN 'ok';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE || ' ' || left(SQLERRM, 90);
END $$;

-- Rank 8, by every way in.
SELECT way, rank, pg_temp.try(format(expression, rank))
FROM (VALUES ('text', $$(repeat('[', %1$s) || 1 || repeat(']', %1$s))::tensor$$),
             ('jsonb', $$(repeat('[', %1$s) || 1 || repeat(']', %1$s))::jsonb::tensor$$),
             ('zeros', 'tgraph.zeros(array_fill(1, ARRAY[%s]))'),
             ('reshape', $$tgraph.reshape('1', array_fill(1, ARRAY[%s]))$$),
             ('stack', '(SELECT tgraph.stack(tgraph.zeros(array_fill(1, ARRAY[%s - 1]))))'),
             ('define', $$tgraph.define('input x: float32[1' || repeat(',1', %s - 1) || E']\noutput y = -x')$$),
             ('onnx', $$tgraph.import(pg_temp.onnx('x:1:%s', 'y', pg_temp.node('Neg', 'x', 'y')))$$)) v(way, expression),
     generate_series(8, 9) rank
ORDER BY way, rank;

-- Nesting 32, of subgraphs and of functions.
CREATE FUNCTION pg_temp.nested_ifs(depth int) RETURNS bytea LANGUAGE plpgsql AS $$
DECLARE
    node bytea := pg_temp.node('Not', 'c', 'v0');
BEGIN
    FOR level IN 1..depth LOOP
        node := pg_temp.node('If', 'c', 'v' || level,
            pg_temp.subgraph('then_branch', pg_temp.graph('', 'v' || level - 1, node)) ||
            pg_temp.subgraph('else_branch', pg_temp.graph('', 'e', pg_temp.node('Identity', 'c', 'e'))));
    END LOOP;
    RETURN pg_temp.onnx('c:9:0', 'v' || depth, node);
END $$;
SELECT value FROM tgraph.run(tgraph.import(pg_temp.nested_ifs(32))::text::tgraph.model, '{bool:true}');
SELECT depth, pg_temp.try(format('tgraph.import(pg_temp.nested_ifs(%s))', depth)) FROM unnest('{33,300}'::int[]) depth;

-- Each function calls the next, once or twice.
CREATE FUNCTION pg_temp.nested_calls(depth int, twice bool) RETURNS bytea LANGUAGE sql AS $$
    SELECT pg_temp.onnx('x:1:1', 'y', pg_temp.node('own.f1', 'x', 'y'), string_agg(CASE
        WHEN i = depth THEN pg_temp.function('f' || i, pg_temp.node('Neg', 'x', 'y'))
        WHEN twice THEN pg_temp.function('f' || i, pg_temp.node('own.f' || i + 1, 'x', 't'), pg_temp.node('own.f' || i + 1, 't', 'y'))
        ELSE pg_temp.function('f' || i, pg_temp.node('own.f' || i + 1, 'x', 'y')) END, ''))
    FROM generate_series(1, depth) i
$$;
SELECT depth, twice, pg_temp.try(format('tgraph.import(pg_temp.nested_calls(%s, %L))', depth, twice))
FROM (VALUES (32, false), (33, false), (8, true), (21, true), (32, true)) v(depth, twice);

SELECT way, pg_temp.try(expression) <> 'ok' AS refused FROM (VALUES
    ('tensor', $$repeat('[', 1000000)::tensor$$),
    ('parentheses', $$tgraph.define('output y = ' || repeat('(', 1000000))$$),
    ('signs', $$tgraph.define('output y = ' || repeat('-', 1000000) || '1')$$),
    ('JSON', $$tgraph.import(convert_to('{"learner": ' || repeat('[', 1000000), 'UTF8'))$$),
    ('UBJSON', $$tgraph.import(convert_to(E'{i\7learner' || repeat('[', 1000000), 'UTF8'))$$)) v(way, expression);

-- tgraph.work_mem. A tensor without elements takes no room, in its text form either.
SELECT more, pg_temp.try(format('predict(tgraph.define(%L), 1)', format(
    E'input x: uint8[1]\noutput y = reduce_max(expand(x, shape = [%s]))', 16 * 1024 * 1024 + more)))
FROM unnest('{-1024,1}'::int[]) more;
SELECT length(t::text) < 100 AS short, t::text::tensor = t AS reads_back FROM tgraph.zeros('{2000000000,0}') t;

-- A few bytes that ask for terabytes.
SELECT way, pg_temp.try(expression) FROM (VALUES
    ('text', $$'float32(1000000,1000000):[]'::tensor$$),
    ('npy', $$tgraph.from_npy('\x934e554d505901004a00'::bytea ||
              rpad('{"descr": "<f4", "fortran_order": False, "shape": (1000000, 1000000)}', 74)::bytea)$$),
    ('zeros', $$tgraph.zeros('{1000000,1000000}')$$),
    ('broadcast', $$tgraph.zeros('{1000000,1}') + tgraph.zeros('{1000000}')$$),
    ('range', $$tgraph.apply('Range', '{}', 'int64:0', 'int64:1000000000000', 'int64:1')$$),
    ('tile', $$tgraph.apply('Tile', '{"repeats": [4611686018427387904]}', '[1,2,3,4]')$$),
    ('pad', $$tgraph.apply('Pad', '{"pads": [9223372036854775807, 9223372036854775807]}', '[1,2,3]')$$),
    ('param', $$tgraph.define(E'param w: float32[1000000, 1000000] = glorot\noutput y = -w')$$),
    ('constant', $$tgraph.import(pg_temp.onnx('', 'y', pg_temp.node('Constant', '', 's', pg_temp.list('value_ints', 1000000, 1000000)) ||
                                              pg_temp.node('ConstantOfShape', 's', 'y')))$$),
    ('input', $$predict(tgraph.define(E'input x: int64[2]\noutput y = reduce_sum(constant_of_shape(x))'), 1000000, 1000000)$$))
    v(way, expression);

-- Indexes come from the data.
SELECT op, index, pg_temp.try(format('tgraph.apply(%L, %L, %L, %L)', op, '{}', '[1,2,3]', 'int64:[' || index || ']'))
FROM unnest('{Gather,GatherElements,GatherND}'::text[]) op, unnest('{2,3,-3,-4,-9223372036854775808}'::int8[]) index
ORDER BY op, index;

-- A Loop without end, which stacks its state or does not.
CREATE TEMP TABLE endless AS
SELECT outputs = 'y stack' AS stacks, tgraph.import(pg_temp.onnx('x:1:1', outputs, pg_temp.node('Loop', '- - x', outputs,
    pg_temp.subgraph('body', pg_temp.graph('i going v', 'going ' || results,
        pg_temp.node('Neg', 'v', 'w') || pg_temp.node('Abs', 'v', 'copy')))))) AS model
FROM (VALUES ('y', 'w'), ('y stack', 'w copy')) v(outputs, results);
SELECT pg_temp.try($$(SELECT count(*) FROM endless, tgraph.run(model, ARRAY[tgraph.ones('{10000}')]) WHERE stacks)$$);

-- Each of these would take minutes or more.
RESET tgraph.work_mem;
SET statement_timeout = '100ms';
\set VERBOSITY sqlstate
SELECT predict(model, 1) FROM endless WHERE NOT stacks;
SELECT tgraph.matmul(t, t) IS NULL FROM tgraph.ones('{6000,6000}', 'int32') t;
SELECT tgraph.apply('MaxPool', '{"kernel_shape": [700, 700]}', tgraph.ones('{1,1,1500,1500}')) IS NULL;
SELECT tgraph.apply('Conv', '{}', tgraph.ones('{1,1,3000,3000}'), tgraph.ones('{1,1,1500,1500}')) IS NULL;
SELECT tgraph.apply('Attention', '{}', t, t, t) IS NULL FROM tgraph.ones('{1,1,1000000,8}') t;
SELECT tgraph.fit(tgraph.define(E'input x: float32[n, 1]\noutput y = dense(x, units = 1)'), i, i, '{"epochs": 1000000}') IS NULL
FROM generate_series(1, 10000) i;
