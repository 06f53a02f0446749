-- The predict functions: every form of FEATURES, missing values, the four answers, and errors.
CREATE SCHEMA predict;
SET search_path = predict, public;
\pset null NULL

-- A graph with feature names, as an import gives them.
CREATE FUNCTION named(source text, options jsonb) RETURNS tgraph.model LANGUAGE sql
    AS $$ SELECT tgraph.import(tgraph.export(tgraph.define(source)), options) $$;

-- Each feature makes a digit of its own.
\set digits 'input x: float64[n, 3]\noutput y = x @ float64:[[100], [10], [1]]'
SELECT tgraph.save('predict.digits', named(:'digits', '{"features": ["Length (cm)", "b", "c"]}')),
       tgraph.save('predict.unnamed', tgraph.define(:'digits'));

-- By position.
CREATE DOMAIN amount AS numeric CHECK (VALUE >= 0);
SELECT predict('predict.digits', 1, 2, 3) AS integers,
       predict('predict.digits', 1::int2, 2::int8, 3::float4) AS widths,
       predict('predict.digits', 1.0, 2::amount, true) AS others,
       predict('predict.digits', '1', '2', '3') AS untyped,
       predict('predict.digits', ROW(1, 2.0, '3')) AS "row",
       predict(tgraph.load('predict.digits'), 1, 2, 3) AS by_value;

-- One example.
SELECT predict('predict.digits', ARRAY[1, 2, 3]) AS integers,
       predict('predict.digits', ARRAY[1.0, 2, 3]) AS numerics,
       predict('predict.digits', '{{1,2,3}}'::float4[]) AS with_batch,
       predict('predict.digits', VARIADIC ARRAY[1, 2, 3]) AS "variadic",
       predict('predict.digits', 'int8:[1,2,3]'::tensor) AS tensor,
       predict('predict.digits', '[1,2,3]') AS literal,
       predict('predict.digits', '{1,2,3}') AS braces,
       predict('predict.digits', '[1,2,3]'::jsonb) AS jsonb;

-- By name.
CREATE TABLE t (c int, gone int, note text, b float4, length_cm numeric, place point);
INSERT INTO t VALUES (3, 0, 'x', 2, 1, '(0,0)');
ALTER TABLE t DROP COLUMN gone;
SELECT predict('predict.digits', t) AS "row", predict('predict.digits', to_jsonb(t)) AS jsonb,
       predict('predict.digits', to_json(t)) AS json,
       predict('predict.digits', '{"c": "3", "B": 2, "LENGTH cm": true, "more": {}}') AS literal
FROM t;
SELECT predict('predict.digits', s) AS exact_wins
FROM (SELECT 1 AS "Length (cm)", 9 AS length_cm, 2 AS b, 9 AS "B", 3 AS c) s;
SELECT predict('predict.unnamed', s) AS by_input FROM (SELECT 7 AS id, ARRAY[1, 2, 3] AS x) s;
SELECT predict('predict.digits', j) AS keys_change
FROM (VALUES ('{"b":2,"c":3,"lengthcm":1}'::jsonb), ('{"b":5,"C":6,"lengthcm":4}'), ('[7,8,9]'),
             ('{"a":0,"b":1,"c":1,"lengthcm":1}'), ('null'), (NULL)) v (j);

-- ROW(...) calls its columns f1, f2 and so on, and so may a subquery and a model.
SELECT predict(named(:'digits', '{"features": ["f4", "f1", "f2"]}'), s) AS by_name,
       predict(named(:'digits', '{"features": ["f1", "f2", "f3"]}'), ROW(f3, f2, f1)) AS by_position
FROM (SELECT 1 AS f1, 2 AS f2, 3 AS f3, 4 AS f4) s;
SELECT predict(named(:'digits', '{"features": ["f3", "f1", "f2"]}'), s) FROM (SELECT 1 AS f1, 2 AS f2, 3 AS f3) s;

PREPARE one_parameter AS SELECT predict('predict.digits', $1);
EXECUTE one_parameter('{"b": 2, "c": 3, "length_cm": 1}');
EXECUTE one_parameter('[4, 5, 6]');

-- A name is a name whatever its type, never the bytes of a model.
CREATE FUNCTION latest(varchar, text) RETURNS varchar LANGUAGE sql RETURN $2;
CREATE AGGREGATE of_latest(text) (SFUNC = latest, STYPE = varchar, FINALFUNC = predict, FINALFUNC_EXTRA);
SELECT of_latest('predict.digits');

-- Another extension's type is no tensor for having that name.
BEGIN;
SET LOCAL client_min_messages = warning;
CREATE TYPE predict.tensor;
CREATE FUNCTION other_in(cstring) RETURNS predict.tensor LANGUAGE internal STRICT IMMUTABLE AS 'textin';
CREATE FUNCTION other_out(predict.tensor) RETURNS cstring LANGUAGE internal STRICT IMMUTABLE AS 'textout';
CREATE TYPE predict.tensor (INPUT = other_in, OUTPUT = other_out, LIKE = text);
SELECT predict('predict.digits', 1, 2, 'some other bytes'::predict.tensor);
ROLLBACK;

-- A renamed column is noticed.
ALTER TABLE t RENAME b TO swap;
ALTER TABLE t RENAME c TO b;
ALTER TABLE t RENAME swap TO c;
SELECT predict('predict.digits', t) FROM t;

-- Features that do not fit.
SELECT predict('predict.digits', 1, 2);
SELECT predict('predict.digits', ARRAY[1, 2, 3, 4]);
SELECT predict('predict.digits', '[[1,2,3],[4,5,6]]');
SELECT predict('predict.digits', 1, 'two'::text, 3);
SELECT predict('predict.digits', 1, 'two', 3);
SELECT predict('predict.digits', 1, point(1, 2), 3);
SELECT predict('predict.digits', 1, ARRAY[2, 2], 3);
SELECT predict('predict.digits', '{"b": 2, "c": 3}');
SELECT predict('predict.digits', '{"b": {}, "c": 3, "length_cm": 1}');
SELECT predict('predict.digits', s) FROM (SELECT 1 AS length_cm, 1 AS "length-cm", 2 AS b, 3 AS c) s;
SELECT predict(named(:'digits', '{"features": ["a<1", "a>1", "c"]}'), '{"a1": 1, "c": 3}');
SELECT predict('predict.unnamed', t) FROM t;

-- Dates and times are what extract(epoch) gives, and numerics what the cast to float8 gives.
SELECT tgraph.save('predict.same', tgraph.define(E'input x: float64[n]\noutput y = identity(x)'));
SET timezone = 'Asia/Tokyo';
SELECT predict('predict.same', d) = extract(epoch FROM d) AS date,
       predict('predict.same', ts) = extract(epoch FROM ts) AS "timestamp",
       predict('predict.same', tz) = extract(epoch FROM tz) AS zoned,
       predict('predict.same', ts::time) = extract(epoch FROM ts::time) AS "time",
       predict('predict.same', ts - d) = extract(epoch FROM ts - d) AS "interval",
       predict('predict.same', jsonb_build_object('x', d)) = extract(epoch FROM d) AS json_date,
       predict('predict.same', jsonb_build_object('x', ts)) = extract(epoch FROM ts) AS json_timestamp,
       predict('predict.same', jsonb_build_object('x', tz)) = extract(epoch FROM tz) AS json_zoned,
       predict('predict.same', '-infinity'::date) AS infinite
FROM (SELECT date '1961-04-12', timestamp '2024-02-29 01:02:03.5', timestamptz '2024-02-29 01:02:03+02') v (d, ts, tz);
RESET timezone;

SELECT setseed(0.5) \gset
SELECT count(*) FILTER (WHERE float8send(predict('predict.same', n)) <> float8send(n::float8)) AS differing
FROM (SELECT (CASE WHEN i % 2 = 0 THEN '-' ELSE '' END ||
              left(replace(random()::numeric::text || random()::numeric::text, '0.', ''), 1 + i % 29) ||
              'e' || floor(random() * 60 - 45))::numeric
      FROM generate_series(1, 30000) i
      UNION ALL
      VALUES (0), (0.000), (9007199254740993), (9007199254740992.5), (4503599627370496.5),
             (4503599627370497.5), (1e300), (1e-300), ('Infinity'::numeric)) v (n);

-- Missing values: NULL unless the model has a rule for them.
SELECT tgraph.save('predict.imputing', tgraph.define($$
    input a: float32[n, 1]
    input b: int64[n, 1]
    input c: float32[n, 1]
    f = cast(b, to = 1)
    output y = where(is_nan(a), 7, a) * 100 + where(is_nan(f), 8, f) * 10 + where(c > 0, 1.0, 0.0)
$$));
SELECT a, b, c, predict('predict.imputing', v), predict('predict.imputing', to_jsonb(v)) AS jsonb,
       predict('predict.imputing', ARRAY[a, b, c]) AS "array", predict('predict.digits', a, b, c) AS no_rule
FROM (VALUES (1::float8, 2, 3), (NULL, 2, 3), ('NaN', 2, 3), (1, NULL, 3), (1, 2, NULL)) v (a, b, c);
SELECT predict(NULL::text, 1, 2, 3) AS no_model, predict('predict.imputing', NULL) AS no_features,
       predict('predict.imputing', NULL::float8[]) AS no_array,
       predict_label('predict.digits'::text || NULL, 1) AS label;
SELECT predict('predict.imputing', v) AS no_row
FROM (SELECT) one LEFT JOIN (SELECT 1 AS a, 2 AS b, 3 AS c OFFSET 0) v ON false;

-- A missing value is not made into an index or a divisor that the model would refuse.
SELECT tgraph.save('predict.fussy', tgraph.define($$
    input x: float32[n]
    i = cast(x, to = int64)
    output y = gather([10.0, 20, 30], i + 5) + cast(int64:[12] / i, to = float32)
$$));
SELECT predict('predict.fussy', NULL::int) AS alone, array_agg(predict('predict.fussy', x)) AS batch
FROM unnest('{NULL,-4,NULL,-3,NaN,-4,-3,NULL,NULL}'::float8[]) x;

-- Integers that are joined and then scaled, as in an exported pipeline, can be missing too.
SELECT predict_tensor(tgraph.define($$
    input a: int64[n, 1]
    input b: int64[n, 1]
    scaled = scaler(concat(a, b, axis = 1), scale = [0.5])
    output y = imputer(scaled, imputed_value_floats = [7.0], replaced_value_float = NaN)
$$), NULL::int, 3.0);

-- An imputer of integers gets the one that it takes for missing.
SELECT predict_tensor(model, NULL::int, 3) AS separate, predict_tensor(model, ARRAY[NULL, 3]) AS "array",
       predict_tensor(model, NULL::numeric, 3) AS "numeric"
FROM tgraph.define(E'input x: int64[n, 2]\noutput y = imputer(x, imputed_value_int64s = [7], replaced_value_int64 = -1)') model;

-- An integer input takes integers only, and all their digits.
SELECT tgraph.save('predict.integer', tgraph.define(E'input i: int64[n]\noutput y = i + 1')),
       tgraph.save('predict.byte', tgraph.define(E'input i: uint8[n, 2]\noutput y = identity(i)'));
SELECT predict_tensor('predict.integer', 9007199254740993) AS "bigint",
       predict_tensor('predict.integer', 9007199254740993.00) AS "numeric",
       predict_tensor('predict.integer', '{"i": 9007199254740993}') AS json,
       predict_tensor('predict.integer', 2::float4) AS "float",
       predict_tensor('predict.integer', NULL::int) AS missing,
       predict_tensor('predict.byte', ARRAY[1, NULL]) AS missing_element;
SELECT predict_tensor('predict.integer', 2.5);
SELECT predict_tensor('predict.integer', 2.0000000000000000000001);
SELECT predict_tensor('predict.integer', '{"i": [2.0000000000000000000001]}');
SELECT predict_tensor('predict.integer', ARRAY[9007199254740993.0]);
SELECT predict('predict.imputing', 1, 2.5, 3);
SELECT predict_tensor('predict.byte', 1, 256);

-- Text.
CREATE TYPE mood AS ENUM ('good', 'bad');
SELECT tgraph.save('predict.echo', tgraph.define(E'input s: string[n]\noutput y = identity(s)'));
SELECT predict_tensor('predict.echo', '{"s": 1}') AS literal, predict_tensor('predict.echo', 'é'::varchar) AS "varchar",
       predict_tensor('predict.echo', 'a'::char(4)) AS padded, predict_tensor('predict.echo', 'a'::name) AS name,
       predict_tensor('predict.echo', 'bad'::mood) AS enum, predict_tensor('predict.echo', 'raw'::bytea) AS bytea,
       predict_tensor('predict.echo', '{"s": "x"}'::jsonb) AS jsonb, predict_tensor('predict.echo', NULL::text) AS "null",
       predict_tensor('predict.echo', NULL::bytea) AS no_bytes;
SELECT predict_tensor(pair, ARRAY['a', NULL]) AS "array", predict_tensor(pair, '["a", null]'::jsonb) AS jsonb
FROM tgraph.define(E'input s: string[n, 2]\noutput y = identity(s)') pair;
SELECT predict_tensor('predict.echo', 1);

-- Inputs of several elements beside single ones, and lengths that each row decides.
SELECT tgraph.save('predict.mixed', tgraph.define($$
    input image: float32[n, 2, 3]
    input scale: float32[n, 1, 1]
    output y = image * scale
$$)), tgraph.save('predict.open', tgraph.define(E'input x: float32[n, m, 2]\noutput y = x + 1'));
SELECT predict_tensor('predict.mixed', s) AS "row", predict_tensor('predict.mixed', image, scale) AS by_input,
       predict_tensor('predict.mixed', 1, 2, 3, 4, 5, 6, 2) AS by_feature,
       predict_tensor('predict.mixed', to_jsonb(s)) AS jsonb
FROM (SELECT 2 AS scale, ARRAY[[1, 2, 3], [4, 5, 6]] AS image) s;
SELECT predict_tensor('predict.mixed', '[[1,2],[3,4],[5,6]]'::tensor, 2);
SELECT predict_tensor('predict.open', x::tensor) FROM (VALUES ('[[1,2]]'), ('[[1,2],[3,4]]'), ('[1,2,3,4,5,6]'), (NULL)) v (x);
SELECT predict_tensor('predict.open', 1, 2, 3, 4);
SELECT predict_tensor('predict.open', ARRAY[1, 2, 3]);

-- An input that only a loss needs is not asked for.
SELECT predict(tgraph.define(E'input x: float32[n, 1]\ninput truth: float32[n, 1]\noutput y = x * 2\noutput loss = y - truth'), 4);

-- Classifiers.
\set two 'input x: float64[n, 1]\noutput p = sigmoid(x)'
\set three 'input x: float64[n, 3]\noutput p = softmax(x)'
SELECT title, predict(model, ln(3))::float4, predict_label(model, ln(3)), predict_proba(model, ln(3))::float4[]
FROM (VALUES ('numbered', tgraph.define(:'two')),
             ('positive first', named(:'two', '{"classes": ["a", "b"], "positive": "a"}')),
             ('named', named(:'two', '{"classes": ["stays", "leaves"], "positive": "leaves"}'))) v (title, model);
SELECT predict_label(model, 0, ln(2), 0), predict_proba(model, 0, ln(2), 0)::float4[],
       tgraph.shape(predict_tensor(model, 0, 1, 0)), predict_label(model, 0, NULL, 0) AS missing
FROM named(:'three', '{"classes": ["a", "b", "c"]}') model;
SELECT predict_label(tgraph.define(E'input x: float32[n, 3]\noutput logits = x * 2'), 1, 2, 5) AS largest;

-- Answers that a model does not have.
SELECT predict(train(v, 'y', '{"algorithm": "logistic"}'), 1) FROM (VALUES (1, 'stays'), (2, 'leaves')) v (x, y);
SELECT predict(tgraph.define(:'three'), 1, 2, 3);
SELECT predict('predict.mixed', 1, 2, 3, 4, 5, 6, 2);
SELECT predict('predict.echo', 'a');
SELECT predict_label('predict.digits', 1, 2, 3);
SELECT predict_proba('predict.digits', 1, 2, 3);

SET client_min_messages = warning;
DROP SCHEMA predict CASCADE;
