\set ECHO none
\i test/fixtures/trees/load.sql
\set ECHO all

-- Each tool's own answers, on and beside thresholds, with NULLs and unseen categories.
CREATE TEMP VIEW scored AS
SELECT file, features, answer, predict_tensor(model, features)::float8[] AS found
FROM answers JOIN models USING (file);
SELECT file, count(*),
	   bool_and(pg_temp.agree(found, answer, CASE WHEN file ~ 'lightgbm' THEN 1e-10 ELSE 2e-5 END))
FROM scored GROUP BY file ORDER BY file;

-- The same through an export, and with the plainest kernels.
SET tgraph.kernels = generic;
WITH exported AS MATERIALIZED (SELECT file, tgraph.import(tgraph.export(model)) AS model FROM models)
SELECT bool_and(pg_temp.agree(predict_tensor(model, features)::float8[], answer, 2e-5))
FROM answers JOIN exported USING (file);
RESET tgraph.kernels;

-- A batch gives the bits of its rows alone.
SELECT tgraph.save('trees', pg_temp.model('lightgbm_text.txt'));
CREATE TEMP TABLE many AS
SELECT i, sin(i) AS normal, (ARRAY['plus', '', 'Kraków', 'unseen', NULL])[i % 5 + 1] AS word,
	   nullif(i % 7, 3) - 2.5 AS heavy_tail, i % 3 - 1 AS count, 7 - 4 * (i % 2) AS zip,
	   i % 2 = 0 AS flag, i % 4 AS code
FROM generate_series(1, 1500) i;
CREATE TEMP TABLE batched AS SELECT i, predict('trees', m) AS score FROM many m;
SET tgraph.batch_size = 1;
SELECT count(DISTINCT score) > 8 AS varied, bool_and(predict('trees', m) = score) AS same
FROM many m JOIN batched USING (i);
RESET tgraph.batch_size;
SELECT task, features, classes, positive, source FROM tgraph.models WHERE name = 'trees';
SELECT * FROM tgraph.signature('trees');
SELECT tgraph.drop_model('trees');

-- Leaves with many values, or with linear terms, are summed without being copied out.
SELECT op FROM tgraph.plan(pg_temp.model('xgboost_vector.json')) WHERE op ~ 'Tree|Gather|Reduce';
SELECT count(*) FROM tgraph.plan(pg_temp.model('lightgbm_linear.txt')) WHERE op = 'GatherDot';

-- Classes may be named, even by other integers.
SELECT predict_label(tgraph.import(pg_temp.file('iris.json'), options), 6.1, 2.8, 4.7, 1.2)
FROM unnest(ARRAY['{}', '{"classes": ["a", "b", "c"]}', '{"classes": [5, 7, 9]}']::jsonb[]) options;

-- Files as other programs save them are the same model.
CREATE FUNCTION pg_temp.edited(file text, pattern text, replacement text, flags text DEFAULT '')
	RETURNS bytea
	RETURN convert_to(regexp_replace(convert_from(pg_temp.file(file), 'UTF8'), pattern, replacement,
									 flags), 'UTF8');
SELECT form, tgraph.export(tgraph.import(bytes, (SELECT options FROM answers a WHERE a.file = forms.file LIMIT 1))) = tgraph.export(pg_temp.model(file)) AS same
FROM (VALUES
	('LF', 'lightgbm_text.txt', pg_temp.edited('lightgbm_text.txt', '\r?\n', E'\n', 'g')),
	('CRLF', 'lightgbm_text.txt', pg_temp.edited('lightgbm_text.txt', '\r?\n', E' \r\n', 'g')),
	('BOM', 'lightgbm_text.txt', '\xefbbbf' || pg_temp.file('lightgbm_text.txt')),
	('BOM', 'xgboost_text.json', '\xefbbbf' || pg_temp.file('xgboost_text.json')),
	('NaN', 'xgboost_text.json', pg_temp.edited('xgboost_text.json', '1E-45', 'NaN', 'g')),
	('escapes', 'xgboost_text.json', pg_temp.edited('xgboost_text.json', '"flag"', '"\\u0066lag"')),
	('pretty', 'xgboost_text.json',
	 convert_to(jsonb_pretty(convert_from(pg_temp.file('xgboost_text.json'), 'UTF8')::jsonb), 'UTF8'))
) forms(form, file, bytes);

-- What is refused.
SELECT tgraph.import(pg_temp.edited('xgboost_text.json', 'binary:logistic', 'reg:mine'));
SELECT tgraph.import(pg_temp.edited('xgboost_text.json', '"left_children":\[1', '"left_children":[0'));
SELECT tgraph.import(pg_temp.edited('xgboost_text.json', '"split_indices":\[\d', '"split_indices":[7'));
SELECT tgraph.import(pg_temp.edited('xgboost_text.json', '"tree_info":\[0,', '"tree_info":['));
SELECT tgraph.import(pg_temp.edited('xgboost_text.json', '"values":\[112,108', '"values":[-61,-87'));
SELECT tgraph.import(pg_temp.edited('xgboost_text.json', '"attributes":', '"attributes"'));
SELECT tgraph.import(substr(pg_temp.file('xgboost_text.json'), 1, 3000));
SELECT tgraph.import(substr(pg_temp.file('xgboost_dart.ubj'), 1, 3000));
SELECT tgraph.import(convert_to('{"learner":' || repeat('[', 1000), 'UTF8'));
SELECT tgraph.import('{"learner": {"learner_train_param": {}}}');
SELECT tgraph.import(pg_temp.edited('lightgbm_text.txt', 'objective=binary', 'objective=mine'));
SELECT tgraph.import(pg_temp.edited('lightgbm_text.txt', 'leaf_value=\S+ ', 'leaf_value='), '{"categorical": ["word", "zip"]}');
SELECT tgraph.import(pg_temp.edited('lightgbm_text.txt', 'left_child=\S+', 'left_child=0'), '{"categorical": ["word", "zip"]}');
SELECT tgraph.import(substr(pg_temp.file('lightgbm_text.txt'), 1, 3000));
SELECT tgraph.import(pg_temp.file('lightgbm_ordered.txt'), '{"categorical": ["word"]}');
SELECT tgraph.import(pg_temp.file('lightgbm_ordered.txt'), '{"categorical": ["word", "zap"]}');

-- An ordered column and two that were declared could each have had the two lists of categories.
SELECT tgraph.import(pg_temp.file('lightgbm_ordered.txt'));

-- Nor is it certain that the numbers were zip's: had flag been ordered, zip would hold plain codes.
SELECT tgraph.import(pg_temp.file('lightgbm_text.txt'));
SELECT tgraph.import(pg_temp.edited('lightgbm_text.txt', '\[7, 10115.*\]\]', '["a", "b", "c", "d", "e"]]')) IS NOT NULL;

-- A file with a byte changed is read or refused, but never with an internal error.
CREATE FUNCTION pg_temp.survives(bytes bytea, options jsonb, features jsonb) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
	PERFORM predict_tensor(tgraph.import(bytes, options), features);
	RETURN true;
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE <> 'XX000';
END $$;
SELECT count(*), bool_and(pg_temp.survives(
	set_byte(bytes, i * 7919 % length(bytes), ascii(substr('-09 ,[.e', i % 8 + 1))), options, features))
FROM files JOIN (SELECT DISTINCT ON (file) * FROM answers) a USING (file), generate_series(1, 60) i;

-- The op itself: each mode and aggregate, with leaves of different targets in one tree.
\set ensembles `cat test/fixtures/trees/ensembles.json`
CREATE TEMP TABLE ensembles AS
SELECT decode(file, 'hex') AS bytes, y, fault
FROM jsonb_to_recordset(:'ensembles') AS (file text, y float8[], fault text);
SELECT pg_temp.agree(ARRAY(SELECT unnest(value::float8[])), ARRAY(SELECT unnest(y)), 1e-5)
FROM (SELECT * FROM ensembles WHERE fault IS NULL OFFSET 0) e,
	 tgraph.run(tgraph.import(bytes), ARRAY[(
		SELECT array_agg(ARRAY[a, b] ORDER BY i, j)::tensor
		FROM unnest('{NaN,0,1,2,3}'::real[]) WITH ORDINALITY x(a, i),
			 unnest('{NaN,0,2,3}'::real[]) WITH ORDINALITY y(b, j))]);
SELECT tgraph.import(bytes) FROM ensembles WHERE fault = 'cycle';
SELECT tgraph.import(bytes) FROM ensembles WHERE fault = 'shared';
SELECT tgraph.import(bytes) FROM ensembles WHERE fault = 'feature';
SELECT tgraph.import(bytes) FROM ensembles WHERE fault = 'length';
