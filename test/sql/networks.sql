-- Whole networks: PyTorch's answers, fused and batched, with every kernel set.
SET jit = off;
CREATE TABLE examples (name text, id int, x tensor, answer float8[]);
\copy examples FROM 'test/fixtures/networks/answers.csv' CSV HEADER
\set images `base64 -w0 test/fixtures/networks/images.onnx`
\set decoder `base64 -w0 test/fixtures/networks/decoder.onnx`
\set sequences `base64 -w0 test/fixtures/networks/sequences.onnx`
\set encoder_opset11 `base64 -w0 test/fixtures/networks/encoder_opset11.onnx`
\set encoder_guarded `base64 -w0 test/fixtures/networks/encoder_guarded.onnx`
\set encoder_dynamo `base64 -w0 test/fixtures/networks/encoder_dynamo.onnx`
CREATE TABLE networks AS
SELECT name, tgraph.save(name, tgraph.import(decode(file, 'base64'))) AS version
FROM (VALUES ('images', :'images'), ('decoder', :'decoder'), ('sequences', :'sequences'),
		('encoder_opset11', :'encoder_opset11'), ('encoder_guarded', :'encoder_guarded'),
		('encoder_dynamo', :'encoder_dynamo')) AS f (name, file);

-- What is left after the passes.
SELECT op, regexp_replace(kernel, '^\w+ ', '') AS kernel FROM tgraph.plan('images');
SELECT name, string_agg(op, ' ' ORDER BY step) AS steps
FROM (SELECT n.name, p.step, replace(p.op, 'ChannelsLast', '') AS op
		FROM networks n, tgraph.plan(n.name) p WHERE n.name ~ 'coder') s
GROUP BY name ORDER BY name \g (format=unaligned)

CREATE FUNCTION largest_error(found tensor, answer float8[]) RETURNS float8 LANGUAGE sql
RETURN (SELECT max(coalesce(abs(f - a), 'Infinity')) FROM unnest(found::float8[], answer) AS e (f, a));

-- Each example many times over, so that it lies at many places in a batch.
CREATE TABLE copies AS SELECT e.* FROM generate_series(1, 23), examples e;
ANALYZE copies;

CREATE FUNCTION scores(name text, batch_size int) RETURNS TABLE (id int, y tensor)
LANGUAGE plpgsql AS $$
DECLARE
	query text := format('SELECT id, predict_tensor(%L, x) FROM copies WHERE name = %1$L', name);
	plan jsonb;
BEGIN
	PERFORM set_config('tgraph.batch_size', batch_size::text, true);
	EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
	ASSERT (plan::text ~ 'Custom Scan') = (batch_size > 1);
	RETURN QUERY EXECUTE query;
END $$;

-- Sets that this processor lacks are passed over.
CREATE TABLE results (kernels text, name text, id int, y tensor);
DO $$
DECLARE
	sets text[] := '{generic,avx2,avx512}';
	kernels text;
BEGIN
	FOREACH kernels IN ARRAY sets[:array_position(sets, (SELECT e.kernels FROM tgraph.engine e))] LOOP
		PERFORM set_config('tgraph.kernels', kernels, true);
		INSERT INTO results
		SELECT kernels, n.name, s.* FROM networks n, unnest('{1,7,1000}'::int[]) size, scores(n.name, size) s;
	END LOOP;
END $$;

SELECT name, bool_and(scored = 69) AS all_scored, bool_and(variants = 1) AS same_bits,
	max(error) < 1e-5 AS right
FROM (SELECT name, count(*) AS scored, count(DISTINCT y::text) AS variants,
			max(largest_error(y, answer)) AS error
		FROM results JOIN examples USING (name, id) GROUP BY kernels, name, id) r
GROUP BY name ORDER BY name;

-- Whole tensors take other methods than scored rows.
SELECT name, max(largest_error(value, answer)) < 1e-5 AS right
FROM examples e,
	LATERAL (SELECT value FROM tgraph.run(e.name, ARRAY[tgraph.apply('Unsqueeze', '{"axes": [0]}', x)])) r
GROUP BY name ORDER BY name;

-- bfloat16 is close, and is used just where the processor has it.
SELECT tgraph.save('rounded',
	tgraph.import(decode(:'encoder_dynamo', 'base64'), '{"precision": "bfloat16"}'));
SELECT max(error) < 1e-2 AS close,
	(max(error) > 1e-5) = (SELECT bool_or(kernel ~ 'bfloat16') FROM tgraph.plan('rounded')) AS as_planned
FROM (SELECT largest_error(predict_tensor('rounded', x), answer) AS error
		FROM examples WHERE name = 'encoder_dynamo') e;
SELECT tgraph.import(decode(:'encoder_dynamo', 'base64'), '{"precision": "float16"}');

SELECT count(tgraph.drop_model(name)) FROM (SELECT name FROM networks UNION SELECT 'rounded') n;
DROP FUNCTION largest_error, scores;
DROP TABLE examples, networks, copies, results;
