-- The type tgraph.model: input and output, sealing, and the functions that look inside.
\pset format unaligned
\pset null NULL

CREATE TABLE kept AS SELECT tgraph.define($$
    input x: float32[n, 4]
    const shift = [0.5, 0.5, 0.5, 0.5]
    param w: float32[4, 300] = glorot
    h = x - shift
    g = h @ w
    output y = softmax(g, axis = 1)
$$) AS m;

-- Text round-trips, and is the binary form in base64.
SELECT m::text::tgraph.model::text = m::text AS text_form,
    decode(m::text, 'base64') = tgraph.model_send(m) AS binary_form,
    pg_column_compression(m) IS NULL AS uncompressed
FROM kept;

-- The hash is the SHA-256 of what follows it.
SELECT substr(b, 5, 32) = sha256(substr(b, 37)) AS hashed FROM kept, tgraph.model_send(m) b;

CREATE FUNCTION from_bytes(b bytea) RETURNS tgraph.model LANGUAGE sql
    RETURN replace(encode(b, 'base64'), E'\n', '')::tgraph.model;
CREATE FUNCTION rehash(b bytea) RETURNS bytea LANGUAGE sql
    RETURN overlay(b PLACING sha256(substr(b, 37)) FROM 5);
CREATE FUNCTION swap(b bytea, old text, new text) RETURNS bytea LANGUAGE sql
    RETURN overlay(b PLACING new::bytea FROM position(old::bytea IN b));
CREATE VIEW bytes AS SELECT tgraph.model_send(m) AS b FROM kept;

\set VERBOSITY terse
SELECT 'churn'::tgraph.model;
SELECT ''::tgraph.model;
SELECT from_bytes(tgraph.export(m)) FROM kept;
SELECT from_bytes(set_byte(b, 3, 2)) FROM bytes;
SELECT from_bytes(substr(b, 1, 100)) FROM bytes;
SELECT from_bytes(set_byte(b, length(b) - 1, get_byte(b, length(b) - 1) # 1)) FROM bytes;

-- A right hash does not excuse the content.
SELECT from_bytes(rehash(swap(b, 'classification', 'classificatiox'))) FROM bytes;
SELECT from_bytes(rehash(swap(b, 'main_output', 'main_outpux'))) FROM bytes;
SELECT from_bytes(rehash(swap(b, E'\n299\n', E'\n298\n'))) FROM bytes;
SELECT from_bytes(rehash(swap(b, 'Sub', 'Abs'))) FROM bytes;

-- An op that this server lacks must not stop a restore. It stops a run.
SELECT from_bytes(rehash(swap(b, 'Sub', 'Sup'))) IS NOT NULL AS restored FROM bytes;
SELECT predict_label(from_bytes(rehash(swap(b, 'Sub', 'Sup'))), 1, 2, 3, 4) FROM bytes;
\set VERBOSITY default

-- Any byte of the graph may be wrong under a right hash: an error or an answer, never a crash.
DO $$
DECLARE
    original bytea := tgraph.model_send(tgraph.define(
        E'input x: float32[n, 2]\noutput y = sigmoid(dense(x, units = 1))'));
    refused int := 0;
BEGIN
    FOR place IN 36 .. length(original) - 1 LOOP
        BEGIN
            PERFORM predict(m, 1, 2), (SELECT count(*) FROM tgraph.nodes(m)), tgraph.export(m)
            FROM from_bytes(rehash(set_byte(original, place, (get_byte(original, place) + 1) % 256))) m;
        EXCEPTION WHEN OTHERS THEN
            ASSERT SQLSTATE NOT LIKE 'XX%', SQLERRM;
            refused := refused + 1;
        END;
    END LOOP;
    ASSERT refused > 100;
END $$;

-- A column that someone made compress its values still works.
CREATE TABLE squeezed (m tgraph.model);
ALTER TABLE squeezed ALTER m SET STORAGE extended;
INSERT INTO squeezed VALUES (tgraph.define($$
    input x: float32[n, 1]
    param w: float32[1, 500000] = ones
    output y = reduce_sum(x @ w)
$$));
SELECT pg_column_compression(m) IS NOT NULL AS compressed, predict(m, 2) FROM squeezed;

SELECT s.* FROM kept, tgraph.signature(m) s;
SELECT n.* FROM kept, tgraph.nodes(m) n;
SELECT name, tgraph.shape(value), trainable FROM kept, tgraph.weights(m) ORDER BY 1;
SELECT count(*) > 0 AS has_steps, (array_agg(shapes[1] ORDER BY step DESC))[1] AS last
FROM kept, tgraph.plan(m);
SELECT predict_proba(tgraph.import(tgraph.export(m)), 1, 2, 3, 4) = predict_proba(m, 1, 2, 3, 4)
    AS exported
FROM kept;

-- Unknown lengths: which axes of an output follow them, also where a length of 1 cannot run.
SELECT s.* FROM tgraph.signature(tgraph.define($$
    input image: float32[n, 3, h, w]
    output maps = conv2d(image, filters = 2, kernel = 5, stride = 8)
    output means = global_average_pool(maps)
$$)) s;
SELECT s.* FROM tgraph.signature(tgraph.define($$
    input x: float32[n, 3]
    output places = non_zero(x)
$$)) s;

-- Metadata that is worked out, and metadata that is checked.
CREATE FUNCTION imported(head text, options jsonb) RETURNS tgraph.model LANGUAGE sql
    RETURN tgraph.import(
        tgraph.export(tgraph.define(E'input x: float32[n, 2]\noutput y = ' || head)), options);
SELECT count(tgraph.save(name, imported(head, options::jsonb))) FROM (VALUES
    ('number', 'dense(x, units = 1)', '{}'),
    ('numbers', 'dense(x, units = 3)', '{}'),
    ('two', 'sigmoid(dense(x, units = 1))', '{}'),
    ('three', 'softmax(dense(x, units = 3))', '{}'),
    ('named', 'dense(x, units = 2)',
        '{"features": ["a\nb", "c\\"], "classes": ["no", "yes"], "positive": "yes"}')
) v (name, head, options);
SELECT name, task, to_json(features) AS features, classes, positive FROM tgraph.models ORDER BY 1;
SELECT count(tgraph.drop_model(name)) FROM tgraph.models;
\set VERBOSITY terse
SELECT imported('x', '{"features": ["a"]}');
SELECT imported('x', '{"features": ["a", "a"]}');
SELECT imported('x', '{"classes": ["a", "b", "c"]}');
SELECT imported('x', '{"classes": ["a", "b"], "positive": "c"}');
SELECT imported('x', '["features"]');
SELECT imported('x', '{"features": [["a"]]}');

SELECT name, domain, min_inputs, max_inputs, attributes FROM tgraph.ops
WHERE name IN ('Concat', 'Relu', 'Scaler', 'Dense') ORDER BY 1;
SET tgraph.kernels = generic;
SELECT version = (SELECT extversion FROM pg_extension WHERE extname = 'tgraph') AS version, kernels
FROM tgraph.engine;

DROP VIEW bytes;
DROP TABLE kept, squeezed;
DROP FUNCTION from_bytes, rehash, swap, imported;
