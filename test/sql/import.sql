-- Imported models give their own tools' answers, and so do their exports.
\set ECHO none
\i test/fixtures/import/load.sql
\set ECHO all
CREATE TEMP TABLE answers (name text, function text, features text, answer jsonb);
\copy answers FROM 'test/fixtures/import/answers.tsv'
CREATE TEMP TABLE models AS SELECT name, pg_temp.model(name) AS model FROM answers GROUP BY name;

CREATE FUNCTION pg_temp.answer(model tgraph.model, function text, features text) RETURNS jsonb
LANGUAGE plpgsql AS $$
BEGIN
	RETURN CASE function
		WHEN 'predict' THEN to_jsonb(predict(model, features))
		WHEN 'predict_label' THEN to_jsonb(predict_label(model, features))
		WHEN 'predict_proba' THEN to_jsonb(predict_proba(model, features))
		ELSE predict_tensor(model, features)::jsonb END;
END $$;

SELECT name, count(*),
	count(*) FILTER (WHERE pg_temp.agrees(pg_temp.answer(model, function, features), answer)) AS agree,
	count(*) FILTER (WHERE pg_temp.answer(model, function, features) =
		pg_temp.answer(tgraph.import(tgraph.export(model)), function, features)) AS after_export
FROM answers JOIN models USING (name) GROUP BY name ORDER BY name;

-- What each is for is worked out from its graph. An export keeps that, and is stable.
BEGIN;
SELECT count(tgraph.save(name, tgraph.import(tgraph.export(model)))) FROM models;
SELECT name, task, classes, positive, source FROM tgraph.models ORDER BY name;
SELECT bool_and(tgraph.export(tgraph.import(tgraph.export(name))) = tgraph.export(name)) FROM models;
SELECT * FROM tgraph.signature('pipeline');
SELECT predict_proba('margins', 1, 2, 3);
ROLLBACK;

-- Older opsets, functions, ways to store tensors, and the ops of ai.onnx.ml, against ONNX Runtime;
-- and single ops of TensorFlow's, against it.
CREATE TEMP TABLE graphs (name text, file text, inputs jsonb, outputs jsonb);
\copy graphs FROM 'test/fixtures/import/graphs.tsv'
CREATE FUNCTION pg_temp.gives(model tgraph.model, inputs jsonb, outputs jsonb) RETURNS bool
LANGUAGE sql AS $$
	SELECT bool_and(tgraph.dtype(value) = tgraph.dtype((outputs ->> n::int - 1)::tensor)
		AND pg_temp.agrees(value::jsonb, (outputs ->> n::int - 1)::tensor::jsonb))
	FROM tgraph.run(model, ARRAY(SELECT jsonb_array_elements_text(inputs))::tensor[])
		WITH ORDINALITY r(name, value, n)
$$;
SELECT count(*), array_agg(name) FILTER (WHERE NOT pg_temp.gives(model, inputs, outputs)
	OR NOT pg_temp.gives(tgraph.import(tgraph.export(model)), inputs, outputs)) AS wrong
FROM graphs, tgraph.import(decode(file, 'base64')) model;

-- TensorFlow does not count an index from the end.
SELECT * FROM graphs, tgraph.run(tgraph.import(decode(file, 'base64')), '{"int64:[0,-1]"}')
WHERE graphs.name = 'gather';

-- A label is known by its op where no shape tells.
SELECT predict_label(tgraph.import(decode(file, 'base64')), 1, 2, 3, 4)
FROM graphs WHERE name = 'classifier of any width';

-- A missing number is imputed where the pipeline does so, and otherwise gives NULL.
SELECT predict_label(pg_temp.model('pipeline'), NULL::real, NULL::text, NULL::text) IS NOT NULL,
	predict_label(pg_temp.model('svc'), 1, NULL::real, 3) IS NULL;

-- Of several labels, none is the largest.
SELECT predict_label(pg_temp.model('tags'), 1, 2, 3);

-- Options.
SELECT predict(pg_temp.model('network', '{"features": ["a", "b", "c"]}'), '{"c": 3, "a": 1, "b": 2}')
	= predict(pg_temp.model('network'), 1, 2, 3);
SELECT predict_label(pg_temp.model('svc'), 2, 2, 0) AS own,
	predict_label(pg_temp.model('svc', '{"classes": ["H", "L", "M"]}'), 2, 2, 0) AS renamed;
SELECT abs(predict(pg_temp.model('pipeline', '{"positive": "no"}'), 1, 'Oslo'::text, 'late'::text)
	+ predict(pg_temp.model('pipeline', '{"positive": "yes"}'), 1, 'Oslo'::text, 'late'::text) - 1) < 1e-6;
SELECT predict(m, 1, 2, 3) = (predict_proba(m, 1, 2, 3))[1] AS true_is_positive
FROM tgraph.import(tgraph.export(pg_temp.model('network')), '{"classes": ["true", "false"]}') m;
SELECT * FROM tgraph.signature(pg_temp.model('network',
	'{"inputs": ["/0/Gemm_output_0"], "outputs": ["/2/Gemm"]}'));
SELECT name, trainable FROM tgraph.weights(pg_temp.model('network')) ORDER BY name;

-- TensorFlow's nodes keep their names and devices, and can be fed and fetched.
SELECT name, op, device FROM tgraph.nodes(tgraph.import(tgraph.export(pg_temp.model('frozen'))))
WHERE device IS NOT NULL;
SELECT * FROM tgraph.run(pg_temp.model('frozen'), ARRAY['[[1,2,3]]', 'string:["Oslo"]']::tensor[],
	'{hidden,city}', '{Sum,y}');
SELECT * FROM tgraph.run(pg_temp.model('frozen'), ARRAY['[[1,2,3]]'::tensor], '{hidden:0}', '{Sum:0}');
SELECT * FROM tgraph.signature(pg_temp.model('frozen', '{"inputs": ["hidden:0"], "outputs": ["Sum:0"]}'));
SELECT * FROM tgraph.signature(pg_temp.model('saved_model', '{"tags": ["serve"], "signature": "serve"}'));
SELECT name FROM tgraph.weights(pg_temp.model('saved_model')) WHERE trainable ORDER BY name;

-- An index of variables may be compressed.
UPDATE files SET content = pg_temp.file('snappy.index') WHERE path LIKE '%variables.index';
SELECT tgraph.export(pg_temp.model('saved_model')) = tgraph.export(model)
FROM models WHERE name = 'saved_model';
