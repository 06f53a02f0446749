-- If, Loop and Scan, against the same computations in SQL.
\set ECHO none
\i test/fixtures/onnx.sql
\set ECHO all
CREATE FUNCTION pg_temp.run(model tgraph.model, VARIADIC inputs tensor[]) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    RETURN (SELECT string_agg(value::text, '  ') FROM tgraph.run(model, inputs));
EXCEPTION WHEN OTHERS THEN
    RETURN SQLERRM;
END $$;
CREATE TEMP TABLE models (name text, model tgraph.model);
CREATE FUNCTION pg_temp.model(text) RETURNS tgraph.model
LANGUAGE sql STABLE AS 'SELECT model FROM models WHERE name = $1';

-- The branches read values of the outer graph, and give different shapes.
INSERT INTO models SELECT 'if', tgraph.import(pg_temp.onnx('c:9:1 x:1:1', 'y', pg_temp.node('If', 'c', 'y',
    pg_temp.subgraph('then_branch', pg_temp.graph('', 'a', pg_temp.node('Neg', 'x', 'a'))) ||
    pg_temp.subgraph('else_branch', pg_temp.graph('', 'b', pg_temp.node('Concat', 'x x', 'b', pg_temp.attribute('axis', 0)))))));
SELECT c, pg_temp.run(pg_temp.model('if'), c, '[1,2]') FROM unnest('{"bool:[true]","bool:[false]","bool:[true,true]"}'::tensor[]) c;

-- Only the branch that is taken runs: the other would gather out of range.
INSERT INTO models SELECT 'guard', tgraph.import(pg_temp.onnx('i:7:1', 'y',
    pg_temp.node('Constant', '', 'table', pg_temp.list('value_ints', 10, 20, 30)) ||
    pg_temp.node('Size', 'table', 'size') || pg_temp.node('Less', 'i size', 'c') || pg_temp.node('If', 'c', 'y',
        pg_temp.subgraph('then_branch', pg_temp.graph('', 'a', pg_temp.node('Gather', 'table i', 'a'))) ||
        pg_temp.subgraph('else_branch', pg_temp.graph('', 'b', pg_temp.node('Neg', 'i', 'b'))))));
SELECT array_agg(predict(pg_temp.model('guard'), i)) FROM generate_series(0, 5) i;

-- Doubles x up to n times while it is below a bound, and stacks the iterations' numbers.
SELECT pg_temp.subgraph('body', pg_temp.graph('i going v', 'more w number',
    pg_temp.node('Add', 'v v', 'w') || pg_temp.node('Less', 'w bound', 'more') || pg_temp.node('Identity', 'i', 'number')))
    AS doubling \gset
INSERT INTO models
SELECT name, tgraph.import(pg_temp.onnx('n:7:0 c:9:0 x:1:0 bound:1:0', 'y numbers', pg_temp.node('Loop', inputs, 'y numbers', :'doubling')))
FROM (VALUES ('both', 'n c x'), ('for', 'n - x'), ('while', '- c x')) v(name, inputs);
SELECT name, n, c, pg_temp.run(model, n, c, '3', '20')
FROM models, (VALUES ('int64:2'::tensor, 'bool:true'::tensor), ('int64:5', 'bool:true'), ('int64:0', 'bool:true'),
                     ('int64:-1', 'bool:true'), ('int64:2', 'bool:false')) v(n, c)
WHERE name IN ('both', 'for', 'while') ORDER BY name, c DESC, n;

-- Rows of one batch take different numbers of turns.
SELECT count(*) AS rows, count(*) FILTER (WHERE found = x * 2 ^ least(n, ceil(log(2, 1000.0 / x)))) AS right
FROM (SELECT n, x, predict_tensor(pg_temp.model('both'), n, true, x, 1000)::float8 AS found
      FROM generate_series(0, 12) n, generate_series(1, 99, 7) x) scored;

-- A constant count is unrolled if it is small, and gives the same answer if it is not.
SELECT n, pg_temp.run(model, '[0.5]'), EXISTS (SELECT FROM tgraph.plan(model) WHERE op = 'Loop') AS loops
FROM unnest('{3,16000}'::int[]) n, tgraph.import(pg_temp.onnx('x:1:1', 'y',
    pg_temp.node('Constant', '', 'n', pg_temp.attribute('value_int', n)) || pg_temp.node('Loop', 'n - x', 'y',
        pg_temp.subgraph('body', pg_temp.graph('i going v', 'going w', pg_temp.node('Add', 'v x', 'w')))))) model;

-- A state may grow, but what is stacked may not.
SELECT pg_temp.run(tgraph.import(pg_temp.onnx('n:7:0 x:8:1', outputs, pg_temp.node('Loop', 'n - x', outputs,
    pg_temp.subgraph('body', pg_temp.graph('i going v', 'going ' || results,
        pg_temp.node('Concat', 'v x', 'w', pg_temp.attribute('axis', 0)) || pg_temp.node('Identity', 'w', 'copy')))))),
    'int64:2', 'string:["a"]')
FROM (VALUES ('y', 'w'), ('y stack', 'w copy')) v(outputs, results);

-- A Loop in a Loop, whose count is the outer one's number: 0 + 1 + ... + (n - 1) additions.
SELECT n, pg_temp.run(tgraph.import(pg_temp.onnx('n:7:0 x:1:0', 'y', pg_temp.node('Loop', 'n - x', 'y',
    pg_temp.subgraph('body', pg_temp.graph('i going v', 'going w', pg_temp.node('Loop', 'i - v', 'w',
        pg_temp.subgraph('body', pg_temp.graph('j still u', 'still t', pg_temp.node('Add', 'u x', 't'))))))))), n, '1')
FROM unnest('{int64:1,int64:5}'::tensor[]) n;

-- Running sums, along each axis and in each direction.
SELECT label, pg_temp.run(tgraph.import(pg_temp.onnx('start:1:1 x:1:2', 'y sums', pg_temp.node('Scan', 'start x', 'y sums',
    pg_temp.attribute('num_scan_inputs', 1) || attributes || pg_temp.subgraph('body', pg_temp.graph('v next', 'w copy:1:1',
        pg_temp.node('Add', 'v next', 'w') || pg_temp.node('Identity', 'w', 'copy')))))), '[0,0]', x)
FROM (VALUES ('plain', ''::bytea, '[[1,2],[10,20]]'::tensor),
             ('no rows', '', 'float32(0,2):[]'),
             ('by columns', pg_temp.list('scan_input_axes', -1), '[[1,2],[10,20]]'),
             ('from the end', pg_temp.list('scan_input_directions', 1), '[[1,2],[10,20]]'),
             ('to the front', pg_temp.list('scan_output_directions', 1), '[[1,2],[10,20]]'),
             ('into columns', pg_temp.list('scan_output_axes', 1), '[[1,2],[10,20]]')) v(label, attributes, x);

-- Bodies that do not fit their node are refused at import.
SELECT tgraph.import(pg_temp.onnx('n:7:0 x:1:0', 'y', pg_temp.node('Loop', 'n - x', 'y',
    pg_temp.subgraph('body', pg_temp.graph('i going', 'going i', '')))));
SELECT tgraph.import(pg_temp.onnx('c:9:0', 'y', pg_temp.node('If', 'c', 'y',
    pg_temp.subgraph('then_branch', pg_temp.graph('', 'a', pg_temp.node('Not', 'c', 'a'))))));
SELECT tgraph.import(pg_temp.onnx('x:1:1', 'y', pg_temp.node('Scan', 'x', 'y', pg_temp.attribute('num_scan_inputs', 2) ||
    pg_temp.subgraph('body', pg_temp.graph('v', 'w', pg_temp.node('Neg', 'v', 'w'))))));

-- An export holds the same subgraphs.
SELECT pg_temp.run(tgraph.import(tgraph.export(pg_temp.model('both'))), 'int64:5', 'bool:true', '3', '20');
