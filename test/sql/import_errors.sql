-- What cannot run is refused at import, saying why.
\set ECHO none
\i test/fixtures/import/load.sql
\set ECHO all
\set SHOW_CONTEXT never
CREATE TEMP TABLE refused (name text, file text);
\copy refused FROM 'test/fixtures/import/refused.tsv'

CREATE FUNCTION pg_temp.refusal(paths text[], contents bytea[], OUT state text, OUT message text)
LANGUAGE plpgsql AS $$
DECLARE
	detail text;
BEGIN
	PERFORM tgraph.import_files(paths, contents);
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS detail = PG_EXCEPTION_DETAIL;
	state := SQLSTATE;
	message := concat_ws(' / ', SQLERRM, nullif(detail, ''));
END $$;

\pset format unaligned
SELECT name, r.* FROM refused, pg_temp.refusal('{""}', ARRAY[decode(file, 'base64')]) r;

-- Files that are taken for models.
SELECT message FROM unnest(ARRAY['', 'PK\003\004archive/data.pkl', 'PK\003\004model.weights.h5',
	'PK\003\004', '\211HDF', '\x789c00', '\x1f8b08', 'CBM1', '\000\000\000\000TFL3', 'model.onnx',
	'12345678{"w": {"data_offsets"', 'version https://git-lfs.example/spec', '<!doctype html><html>',
	'node { name', 'hello']::bytea[]) file, pg_temp.refusal('{""}', ARRAY[file]);
\pset format aligned
SELECT tgraph.import('\x80049500');

-- CatBoost exports a regression with several targets as a classifier.
SELECT pg_temp.model('targets');

-- The outputs that can run may be imported alone.
SELECT value FROM refused,
	tgraph.run(tgraph.import(decode(file, 'base64'), '{"outputs": ["fine"]}'), ARRAY['[1,2]'::tensor])
WHERE refused.name = 'unsupported ops';

-- Sets of files.
SELECT tgraph.import(pg_temp.file('network.onnx'));
SELECT tgraph.import_files('{m.onnx,network.onnx.data}', ARRAY[pg_temp.file('network.onnx'), 'abc']);
SELECT tgraph.import_files('{m.onnx,network.onnx.data}',
	ARRAY[pg_temp.file('network.onnx'), 'version https://git-lfs']);
SELECT tgraph.import_files('{a,b}', '{a}');
SELECT tgraph.import_files('{a,./a}', '{a,a}');
SELECT tgraph.import_files('{a,NULL}', '{a,a}');
SELECT tgraph.import_files('{../a}', '{a}');
SELECT tgraph.import_files('{a,b}', '{a,a}');
SELECT tgraph.import_files('{}', '{}');
SELECT tgraph.import_files('{a.onnx,b.onnx}', ARRAY[pg_temp.file('svc.onnx'), pg_temp.file('svc.onnx')]);
SELECT tgraph.import(pg_temp.file('saved_model/saved_model.pb'));

-- Options.
SELECT pg_temp.model('svc', '{"features": ["a", "b"]}');
SELECT pg_temp.model('pipeline', '{"features": ["city", "age", "note"]}');
SELECT pg_temp.model('svc', '{"classes": ["a", "b"]}');
SELECT pg_temp.model('svc', '{"classes": ["low", "middle", "high"]}');
SELECT pg_temp.model('outliers', '{"classes": ["a", "b"]}');
SELECT pg_temp.model('pipeline', '{"positive": "maybe"}');
SELECT pg_temp.model('svc', '{"outputs": ["nothing"]}');
SELECT pg_temp.model('svc', '{"signature": "serve"}');
SELECT pg_temp.model('frozen', '{"tags": ["serve"]}');
SELECT pg_temp.model('frozen', '{"inputs": ["x"]}');
SELECT pg_temp.model('saved_model', '{"tags": ["serve", "gpu"]}');
SELECT pg_temp.model('saved_model', '{"signature": "classify"}');

-- Imports a model with one of its files replaced.
CREATE FUNCTION pg_temp.state_with(changed text, bytes bytea) RETURNS text LANGUAGE sql AS $$
	SELECT (pg_temp.refusal(array_agg(path),
		array_agg(CASE path WHEN changed THEN bytes ELSE content END))).state
	FROM files WHERE starts_with(path, substring(changed FROM '^\w+'))
$$;

-- A file that is cut short is refused, unless it is a GraphDef that ends just between two nodes.
-- Damage never gives an internal error.
SELECT setseed(0.5);
SELECT path,
	count(*) FILTER (WHERE cut IS NULL) AS cut_but_accepted,
	count(*) FILTER (WHERE 'XX000' IN (cut, damaged)) AS internal_errors,
	bool_or(damaged IS NOT NULL) AS damage_noticed
FROM (
	SELECT path,
		pg_temp.state_with(path, substr(content, 1, length(content) * i / 101)) AS cut,
		pg_temp.state_with(path, set_byte(content, floor(random() * length(content))::int,
			floor(random() * 256)::int)) AS damaged
	FROM files, generate_series(1, 100) i
	WHERE path ~ '^(pipeline|svc|network|frozen|saved_model/(saved|variables/.*index))'
		AND path !~ 'data$'
	OFFSET 0) trials
GROUP BY path ORDER BY path COLLATE "C";

-- Variables have checksums.
UPDATE files SET content = set_byte(content, 0, 255 - get_byte(content, 0)) WHERE path ~ 'data-00000';
SELECT pg_temp.model('saved_model');
