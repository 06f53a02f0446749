-- The fuzzer's targets: each function of the schema "target" takes one input.
-- Any error is a fine answer but an internal one, which is also how a broken promise is reported.
CREATE EXTENSION tgraph;
CREATE SCHEMA fuzz;
CREATE SCHEMA target;

CREATE FUNCTION fuzz.run(target regproc, log text, flags text[]) RETURNS int
    AS '$libdir/tgraph', 'fuzz_run' LANGUAGE c STRICT;
CREATE FUNCTION fuzz.write_file(path text, content bytea) RETURNS void
    AS '$libdir/tgraph', 'fuzz_write_file' LANGUAGE c STRICT;
CREATE FUNCTION fuzz.exercise(tgraph.model) RETURNS tensor
    AS '$libdir/tgraph', 'fuzz_exercise' LANGUAGE c STRICT;
CREATE FUNCTION fuzz.random_graph(bytea) RETURNS tgraph.model
    AS '$libdir/tgraph', 'fuzz_random_graph' LANGUAGE c STRICT;
CREATE FUNCTION fuzz.receive_tensor(bytea) RETURNS tensor
    AS '$libdir/tgraph', 'fuzz_receive_tensor' LANGUAGE c STRICT;
CREATE FUNCTION fuzz.receive_model(bytea) RETURNS tgraph.model
    AS '$libdir/tgraph', 'fuzz_receive_model' LANGUAGE c STRICT;

CREATE FUNCTION fuzz.sign_index(bytea) RETURNS bytea
    AS '$libdir/tgraph', 'fuzz_sign_index' LANGUAGE c STRICT;

-- The table "file" holds the project's fixtures, tests and manual.
CREATE FUNCTION fuzz.fixture(name text) RETURNS bytea
RETURN (SELECT content FROM file WHERE path = 'test/fixtures/' || name);

CREATE FUNCTION fuzz.use_tensor(t tensor) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    printed text := t;
BEGIN
    BEGIN
        ASSERT printed::tensor = t AND fuzz.receive_tensor(tgraph.tensor_send(t)) = t;
    EXCEPTION WHEN assert_failure OR OTHERS THEN
        RAISE internal_error USING MESSAGE = 'a tensor does not read back: ' || SQLERRM;
    END;
    CASE abs(hashtext(printed) % 6)
        WHEN 0 THEN PERFORM t::jsonb::tensor;
        WHEN 1 THEN PERFORM tgraph.from_npy(tgraph.to_npy(t));
        WHEN 2 THEN PERFORM t::float8[];
        WHEN 3 THEN PERFORM tgraph.transpose(t), t[1], t[2:][:1];
        WHEN 4 THEN PERFORM t * t + t, tgraph.matmul(t, tgraph.transpose(t));
        WHEN 5 THEN PERFORM tgraph.stack(x), sum(x) FROM (VALUES (t), (t)) v(x);
    END CASE;
END $$;

-- Runs the model, and then one of the other things that can be done with it.
CREATE FUNCTION fuzz.use_model(m tgraph.model) RETURNS void LANGUAGE plpgsql AS $$
DECLARE
    example tensor := fuzz.exercise(m);
    features jsonb;
BEGIN
    CASE get_byte(tgraph.model_send(m), 10) % 12
        WHEN 0 THEN
            BEGIN
                PERFORM m::text::tgraph.model;
            EXCEPTION WHEN OTHERS THEN
                RAISE internal_error USING MESSAGE = 'a model does not read back: ' || SQLERRM;
            END;
        WHEN 1 THEN PERFORM tgraph.import(tgraph.export(m));
        WHEN 2 THEN PERFORM tgraph.signature(m), tgraph.nodes(m), tgraph.weights(m);
        WHEN 3 THEN PERFORM tgraph.dot(m), tgraph.plan(m), tgraph.history(m);
        WHEN 4 THEN PERFORM tgraph.importance(m);
        WHEN 5 THEN PERFORM tgraph.explain(m, example);
        WHEN 6 THEN PERFORM predict_tensor(m, x) FROM unnest(array_fill(example, '{40}')) x;
        WHEN 7 THEN PERFORM predict_label(m, example), predict_proba(m, example), predict(m, example);
        WHEN 8 THEN PERFORM predict_label(m, '{}'::jsonb);
        WHEN 9 THEN PERFORM tgraph.fit(m, example, predict_tensor(m, example), '{"epochs": 1}');
        ELSE
            PERFORM fuzz.exercise(tgraph.gradient(
                m, max(name) FILTER (WHERE direction = 'output'),
                array_agg(name) FILTER (WHERE direction = 'input' AND dtype LIKE 'float%')))
            FROM tgraph.signature(m);
    END CASE;
END $$;

-- Several files make one input: each is a line "==> path <==" and its content.
CREATE FUNCTION fuzz.join_file(path text, content bytea) RETURNS bytea
RETURN convert_to(E'\n==> ' || path || E' <==\n', 'UTF8') || content;

CREATE FUNCTION fuzz.import_files(input bytea, options jsonb DEFAULT '{}') RETURNS tgraph.model
LANGUAGE plpgsql AS $$
DECLARE
    paths text[];
    contents bytea[];
    stop int;
BEGIN
    WHILE substr(input, 1, 5) = E'\n==> ' LOOP
        stop := position(E' <==\n' IN input);
        paths := paths || convert_from(substr(input, 6, stop - 6), 'UTF8');
        input := substr(input, stop + 5);
        stop := coalesce(nullif(position(E'\n==> ' IN input), 0), length(input) + 1);
        contents := contents || substr(input, 1, stop - 1);
        input := substr(input, stop);
    END LOOP;
    RETURN CASE WHEN paths IS NULL THEN tgraph.import(input, options)
                ELSE tgraph.import_files(paths, contents, options) END;
END $$;

-- A model whose answer is the ids of a text's tokens.
CREATE FUNCTION fuzz.tokenizer(file bytea) RETURNS tgraph.model
RETURN tgraph.import_files('{model.onnx,tokenizer.json}', ARRAY[tgraph.export(tgraph.define(
    E'input input_ids: int64[n, tokens]\noutput ids = identity(input_ids)')), file]);

CREATE FUNCTION fuzz.use_tokenizer(m tgraph.model) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM fuzz.exercise(m), predict_tensor(m, E'The café''s 2 [CLS] <s>unbelievable\t中文 🙂!\n'::text);
END $$;

CREATE TABLE fuzz.text_model AS
SELECT fuzz.tokenizer(content) AS model FROM file WHERE path ~ '/text/.*json$';

CREATE FUNCTION fuzz.use_text(given text) RETURNS void LANGUAGE plpgsql AS $$
BEGIN
    PERFORM predict_tensor(model, given) FROM fuzz.text_model;
END $$;

CREATE FUNCTION fuzz.use_variables(index bytea) RETURNS void
RETURN fuzz.use_model(tgraph.import_files(
    '{saved_model.pb,variables/variables.index,variables/variables.data-00000-of-00001}',
    ARRAY[fuzz.fixture('import/saved_model/saved_model.pb'), fuzz.sign_index(index),
          fuzz.fixture('import/saved_model/variables/variables.data-00000-of-00001')]));

DO $do$
DECLARE
    name text;
    body text;
BEGIN
    FOR name, body IN VALUES
        ('tensor_text', $$fuzz.use_tensor(convert_from($1, 'UTF8')::tensor)$$),
        ('tensor_binary', 'fuzz.use_tensor(fuzz.receive_tensor($1))'),
        ('npy', 'fuzz.use_tensor(tgraph.from_npy($1))'),
        ('model', 'fuzz.use_model(fuzz.receive_model($1))'),
        ('define', $$fuzz.use_model(tgraph.define(convert_from($1, 'UTF8')))$$),
        ('graphs', 'fuzz.use_model(fuzz.random_graph($1))'),
        ('onnx', 'fuzz.use_model(fuzz.import_files($1))'),
        ('xgboost', 'fuzz.use_model(tgraph.import($1))'),
        ('lightgbm', $$fuzz.use_model(tgraph.import($1, CASE WHEN position('zip' IN $1) > 0
            THEN '{"categorical": ["word", "zip"]}'::jsonb ELSE '{}' END))$$),
        ('tensorflow', 'fuzz.use_model(fuzz.import_files($1))'),
        ('variables', 'fuzz.use_variables($1)'),
        ('tokenizer', 'fuzz.use_tokenizer(fuzz.tokenizer($1))'),
        ('text', $$fuzz.use_text(convert_from($1, 'UTF8'))$$)
    LOOP
        EXECUTE format('CREATE FUNCTION target.%I(bytea) RETURNS void LANGUAGE plpgsql AS %L',
                       name, format('BEGIN PERFORM %s; END', body));
    END LOOP;
END $do$;
