-- Writes each target's first inputs to :work/seeds, from the project's fixtures, tests and manual.
CREATE TABLE seed (target text, input bytea);

CREATE VIEW script AS
SELECT convert_from(content, 'UTF8') AS sql FROM file WHERE path ~ '^(test/sql|docs)/.*\.(sql|md)$';

CREATE FUNCTION pg_temp.try(expression text, input bytea, OUT result bytea) LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE 'SELECT ' || expression INTO result USING input;
EXCEPTION WHEN OTHERS THEN
END $$;

INSERT INTO seed
SELECT DISTINCT 'tensor_text', convert_to(m[1], 'UTF8')
FROM script, regexp_matches(sql, $$'((?:\w+(?:\([0-9,]*\))?:|[[{][^"'])[^']*)'$$, 'g') m;

INSERT INTO seed
SELECT 'tensor_binary', pg_temp.try($$tgraph.tensor_send(convert_from($1, 'UTF8')::tensor)$$, input)
FROM seed WHERE target = 'tensor_text';

INSERT INTO seed
SELECT 'npy', decode(m[1], 'hex')
FROM file, regexp_matches(encode(content, 'escape'), '\t(934e[0-9a-f]+)', 'g') m
WHERE path LIKE '%/npy.tsv';

INSERT INTO seed
SELECT DISTINCT 'define', convert_to(replace(part, '\n', E'\n'), 'UTF8')
FROM script, regexp_split_to_table(sql, $x$\$\$|'$x$) part
WHERE part ~ '(^|\n|\\n)\s*output \w+ =';

INSERT INTO seed
SELECT 'graphs', substr(sha256(int4send(n)), 1, 4 * (1 + n % 3 / 2)) FROM generate_series(1, 1500) n;

INSERT INTO seed
SELECT CASE WHEN path ~ '\.onnx$' THEN 'onnx'
            WHEN path ~ '/xgboost[^/]*$' THEN 'xgboost'
            WHEN path ~ '/lightgbm[^/]*$' THEN 'lightgbm'
            WHEN path ~ '\.pb$' AND path !~ 'saved_model\.pb$' THEN 'tensorflow'
            WHEN path ~ '\.index$' THEN 'variables'
            WHEN path ~ '/text/.*json$' THEN 'tokenizer' END, content
FROM file;

INSERT INTO seed
SELECT CASE WHEN m[1] ~ 'TensorFlow' THEN 'tensorflow' ELSE 'onnx' END, decode(m[2], 'base64')
FROM file, regexp_matches(encode(content, 'escape'), '^([^\t\n]*)\t([\w+/=]+)', 'gn') m
WHERE path ~ '/import/(graphs|refused)\.tsv$';

INSERT INTO seed
SELECT 'onnx', string_agg(fuzz.join_file(substring(path, '[^/]*$'), content), '')
FROM file WHERE path ~ '/import/network\.onnx';

INSERT INTO seed
SELECT 'text', convert_to(left(line, 200), 'UTF8')
FROM string_to_table(convert_from(fuzz.fixture('text/answers.csv'), 'UTF8'), E'\n') line
UNION ALL
SELECT 'text', convert_to(E'Éß ǅ e\u0301 中文 한국 🙂\u200d\u00a0\ufeff [CLS] <s> it''s 12\r\n', 'UTF8');

INSERT INTO seed
SELECT 'tensorflow', string_agg(fuzz.join_file(substr(f.path, length(folder) + 1), f.content), '')
FROM (SELECT substring(path, '(.*/)saved_model\.pb$') FROM file) m(folder)
JOIN file f ON starts_with(f.path, folder)
GROUP BY folder;

-- Models are slow to make under the sanitizers, so only for the targets that need them.
INSERT INTO seed
SELECT 'model', pg_temp.try(format('tgraph.model_send(%s)', CASE target
        WHEN 'define' THEN $$tgraph.define(convert_from($1, 'UTF8'))$$
        ELSE 'fuzz.import_files($1)' END), input)
FROM seed
WHERE target IN ('define', 'onnx', 'xgboost', 'lightgbm') AND length(input) < 16000
  AND :'targets' ~ 'model|onnx';

INSERT INTO seed
SELECT 'onnx', pg_temp.try('tgraph.export(fuzz.receive_model($1))', input)
FROM seed WHERE target = 'model' AND length(input) < 4000;

SELECT count(fuzz.write_file(format('%s/seeds/%s/%s', :'work', target, md5(input)), input))
FROM seed WHERE target = ANY (string_to_array(:'targets', ' ')) AND length(input) <= 65536 \gset
