-- What train refuses, and how it says so.
CREATE TABLE t AS
SELECT i AS x, i % 2 = 0 AS y, chr(97 + i % 3) AS letter FROM generate_series(1, 30) i;

-- Columns.
SELECT train(t, 'Y') FROM t;
SELECT train(t, 'y', '{"features": ["x", "z"]}') FROM t;
SELECT train(t, 'y', '{"exclude": "z"}') FROM t;
SELECT train(t, 'y', '{"features": ["x", "x"]}') FROM t;
SELECT train(t, 'y', '{"features": ["x", "y"]}') FROM t;
SELECT train(t, 'y', '{"exclude": ["x", "letter"]}') FROM t;
SELECT train(t, 'y', '{"weight": "letter"}') FROM t;
SELECT train(s, 'y') FROM (SELECT x, x, y FROM t) s;
SELECT train(s, 'y') FROM (SELECT y, point(1, 2) AS place FROM t) s;
SELECT train(s, 'y') FROM (SELECT y, ARRAY[letter] AS letters FROM t) s;
SELECT train(s, 'y') FROM (SELECT y, 'string:["a"]'::tensor AS words FROM t) s;
SELECT train(s, 'y') FROM (SELECT x, ARRAY[1] AS y FROM t) s;

-- Values.
SELECT train(s, 'y') FROM (SELECT y, 'Infinity'::real AS speed FROM t) s;
SELECT train(s, 'y') FROM (SELECT y, '-Infinity'::date AS day FROM t) s;
SELECT train(s, 'y') FROM (SELECT y, ARRAY[1, 'Infinity'::float8] AS pair FROM t) s;
SELECT train(s, 'y') FROM (SELECT x, 'Infinity'::float8 AS y FROM t) s;
SELECT train(s, 'y', '{"algorithm": "logistic"}') FROM (SELECT y, 1e308::float8 * (x % 3 - 1) AS vast FROM t) s;
SELECT train(s, 'y') FROM (SELECT y, array_fill(1, ARRAY[x]) AS ragged FROM t) s;
SELECT train(s, 'y') FROM (SELECT y, '{}'::int[] AS hollow FROM t) s;
SELECT train(s, 'y') FROM (SELECT y, NULL::int[] AS nothing FROM t) s;
SELECT train(s, 'y', '{"weight": "w"}') FROM (SELECT *, 5 - x AS w FROM t) s;
SELECT train(s, 'y') FROM (SELECT x, x::text AS y FROM generate_series(1, 1001) x) s;
SELECT train(s, 'y') FROM (SELECT x, repeat(letter, 2000) AS y FROM t) s;

-- Options.
SELECT train(t, 'y', '{"algorithm": "svm"}') FROM t;
SELECT train(t, 'y', '{"depth": 3}') FROM t;
SELECT train(t, 'y', '{"algorithm": "logistic", "trees": 3}') FROM t;
SELECT train(t, 'y', '{"trees": 0}') FROM t;
SELECT train(t, 'y', '{"patience": 3}') FROM t;
SELECT train(t, 'y', '{"validation": 0.2, "validation_column": "x"}') FROM t;
SELECT train(t, 'y', '{"validation_column": "x"}') FROM t;
SELECT train(t, NULL) FROM t;
SELECT train(t, 'y', '{"algorithm": "pca"}') FROM t;
SELECT train(t, NULL, '{"algorithm": "pca", "features": "x", "k": 2}') FROM t;
SELECT train(t, 'letter', '{"algorithm": "linear"}') FROM t;
SELECT train(t, 'x', '{"algorithm": "logistic", "task": "regression"}') FROM t;
SELECT train(t, 'letter', '{"positive": "a"}') FROM t;
SELECT train(t, 'letter', '{"positive": "c"}') FROM t WHERE letter < 'c';
SELECT train(t, 'x', '{"task": "regression", "positive": 1}') FROM t;

-- Arguments that change within a group.
SELECT train(t, CASE WHEN x < 9 THEN 'y' ELSE 'x' END) FROM t;
SELECT train(t, 'y', jsonb_build_object('seed', x)) FROM t;
SELECT train(CASE WHEN x < 9 THEN ROW(x, x) ELSE ROW(letter, x) END, 'f2') FROM t;

-- A model needs a square matrix for these.
SET tgraph.work_mem = '1MB';
SELECT train(s, NULL, '{"algorithm": "pca"}') FROM (SELECT array_fill(x, '{1000}') AS wide FROM t) s;
RESET tgraph.work_mem;

DROP TABLE t;
