-- Models that take text, against the answers of tokenizers and PyTorch.
\set encoder `base64 test/fixtures/text/encoder.onnx`
\set classifier `base64 test/fixtures/text/classifier.onnx`
\set word_pieces `cat test/fixtures/text/word_pieces.json`
\set byte_pairs `cat test/fixtures/text/byte_pairs.json`
CREATE TEMP TABLE answers (given jsonb, word_pieces jsonb, byte_pairs jsonb, mean jsonb, cls jsonb, proba jsonb);
\copy answers FROM 'test/fixtures/text/answers.csv' (FORMAT csv)
CREATE TEMP VIEW cases AS SELECT *, ARRAY(SELECT jsonb_array_elements_text(given)) AS texts FROM answers;
CREATE TEMP TABLE parts AS
SELECT decode(:'encoder', 'base64') AS encoder, decode(:'classifier', 'base64') AS classifier,
       :'word_pieces'::jsonb AS word_pieces, :'byte_pairs'::jsonb AS byte_pairs,
       tgraph.export(tgraph.define($$
           input input_ids: int64[n, tokens]
           input token_type_ids: int32[n, tokens]
           output both = concat(input_ids, cast(token_type_ids, to = int64), axis = 1)
       $$)) AS echo;

-- A folder with the model in a folder of its own, and JSON files by their paths.
CREATE FUNCTION folder(model bytea, files jsonb, options jsonb DEFAULT '{}') RETURNS tgraph.model
RETURN (SELECT tgraph.import_files('onnx/model.onnx'::text || array_agg(key),
                                   model || array_agg(convert_to(value::text, 'UTF8')), options) FROM jsonb_each(files));
CREATE FUNCTION with_tokenizer(model bytea, tokenizer jsonb, options jsonb DEFAULT '{}') RETURNS tgraph.model
RETURN folder(model, jsonb_build_object('tokenizer.json', tokenizer), options);
CREATE FUNCTION near(found float8[], expected jsonb) RETURNS bool
RETURN (SELECT bool_and(coalesce(abs(f - e::float8) < 1e-5, false))
        FROM unnest(found, ARRAY(SELECT jsonb_array_elements_text(expected))) both_ (f, e));

SELECT tgraph.save('word_pieces', with_tokenizer(echo, word_pieces)), tgraph.save('byte_pairs', with_tokenizer(echo, byte_pairs)),
       tgraph.save('mean', with_tokenizer(encoder, word_pieces, '{"pooling": "mean", "normalize": true}')),
       tgraph.save('mood', folder(classifier, jsonb_build_object('tokenizer.json', word_pieces,
                       'config.json', '{"id2label": {"1": "glad", "0": "sad"}}'::jsonb), '{"positive": "glad"}'))
FROM parts;
SELECT count(*) AS texts,
       count(*) FILTER (WHERE word_piece_ids = word_pieces) AS word_pieces,
       count(*) FILTER (WHERE byte_pair_ids = byte_pairs) AS byte_pairs,
       count(*) FILTER (WHERE near(embedding, mean)) AS embeddings,
       count(*) FILTER (WHERE near(ARRAY[1 - glad, glad], proba) AND (label = 'glad') = (glad > 0.5)) AS classes
FROM (SELECT *, predict_tensor('word_pieces', texts)::jsonb AS word_piece_ids, predict_tensor('byte_pairs', texts)::jsonb AS byte_pair_ids,
             predict_tensor('mean', texts)::float8[] AS embedding, predict('mood', texts) AS glad, predict_label('mood', texts) AS label
      FROM cases OFFSET 0) scored;
SELECT * FROM tgraph.signature('mean');
SELECT * FROM tgraph.signature('mood');

-- One text or two, as literals, columns or a row; alone or in a batch of mixed lengths.
SELECT predict_tensor('mean', 'the fox') = predict_tensor('mean', ARRAY['the fox']) AS literal,
       predict('mood', 'the fox'::text, 'a lazy dog'::varchar) = predict('mood', ARRAY['the fox', 'a lazy dog']) AS pair,
       predict_tensor('mean', t) = predict_tensor('mean', text) AS whole_row, predict_tensor('mean', NULL::text) AS of_null
FROM (SELECT 1 AS id, 'the fox'::text AS text) t;
CREATE TEMP TABLE notes AS SELECT i, repeat('the lazy fox ', i % 7) || i AS body FROM generate_series(1, 200) i;
ANALYZE notes;
CREATE TEMP TABLE batched AS SELECT i, predict_tensor('mean', body) AS embedding FROM notes;
SET tgraph.batch_size = 1;
SELECT bool_and(predict_tensor('mean', body) = embedding) AS same_bits FROM notes JOIN batched USING (i);
RESET tgraph.batch_size;

-- The folder's settings are the defaults, and options override them.
CREATE TEMP VIEW sentence_folder AS
SELECT encoder, echo, jsonb_build_object('tokenizer.json', word_pieces) || '{
    "modules.json": [{"path": "", "type": "models.Transformer"}, {"path": "pool", "type": "models.Pooling"},
                     {"path": "norm", "type": "models.Normalize"}],
    "pool/config.json": {"pooling_mode_cls_token": true, "pooling_mode_mean_tokens": false}}' AS files FROM parts;
SELECT bool_and(near(predict_tensor(cls_model, texts)::float8[], cls)) AS cls, bool_and(near(predict_tensor(mean_model, texts)::float8[], mean)) AS mean
FROM cases, (SELECT folder(encoder, files, '{"normalize": false}') AS cls_model, folder(encoder, files, '{"pooling": "mean"}') AS mean_model
             FROM sentence_folder OFFSET 0) models;
SELECT (tgraph.shape(predict_tensor(folder(echo, files || more, options), repeat('the ', 99))))[1] / 2 AS tokens
FROM sentence_folder, (VALUES
    ('{}'::jsonb, '{}'::jsonb), ('{"tokenizer_config.json": {"model_max_length": 30}}', '{}'),
    ('{"tokenizer_config.json": {"model_max_length": 1e30}, "config.json": {"model_type": "roberta", "max_position_embeddings": 18}}', '{}'),
    ('{"tokenizer_config.json": {"model_max_length": 30}, "sentence_bert_config.json": {"max_seq_length": 9}}', '{}'),
    ('{"sentence_bert_config.json": {"max_seq_length": 9}}', '{"max_tokens": 5}')) settings (more, options);

SELECT predict_tensor(folder(echo, files || '{"tokenizer_config.json": {"truncation_side": "left"}}', '{"max_tokens": 3}'), 'the lazy dog')
       = predict_tensor('word_pieces', 'dog') AS cut_from_left,
       predict_tensor(folder(encoder, files || '{"config_sentence_transformers.json": {"truncate_dim": 3}}'), 'the fox')
       = (predict_tensor(folder(encoder, files), 'the fox'))[1:3] AS cut_embedding
FROM sentence_folder;

-- Scores for each token are not pooled, whatever their name, and have no one label.
CREATE TEMP VIEW tagger AS
SELECT folder(tgraph.export(tgraph.define(E'input input_ids: int64[n, t]\noutput tags = embedding(input_ids, 999, 3)')),
              jsonb_build_object('tokenizer.json', word_pieces, 'config.json', '{"id2label": {"0": "O", "1": "B", "2": "I"}}'::jsonb)) AS model
FROM parts;
SELECT tgraph.shape(predict_tensor(model, 'the lazy dog')) FROM tagger;
SELECT predict_label(model, 'the lazy dog') FROM tagger;
SELECT * FROM tgraph.signature('word_pieces');

-- Several regression targets are no classes, and a model without token ids has no use for a tokenizer.
SELECT predict_proba(folder(classifier, jsonb_build_object('tokenizer.json', word_pieces,
           'config.json', '{"id2label": {"0": "a", "1": "b"}, "problem_type": "regression"}'::jsonb)), 'the fox') FROM parts;
SELECT predict(with_tokenizer(tgraph.export(tgraph.define(E'input x: float32[n, 1]\noutput y = -x')), word_pieces), 2) FROM parts;

-- A NULL in an array is no more an empty text than a NULL alone is.
SELECT predict_tensor('word_pieces', ARRAY['']) IS NULL AS empty, predict_tensor('word_pieces', ARRAY[NULL::text]) IS NULL AS missing;

-- Without special tokens, as in GPT-2, the empty text has no token, and so no answer.
CREATE TEMP TABLE bare AS
SELECT with_tokenizer(encoder, jsonb_set(word_pieces, '{post_processor}', 'null'), '{"pooling": "cls"}') AS encoder,
       with_tokenizer(echo, jsonb_set(byte_pairs, '{post_processor}', '{"type": "ByteLevel"}')) AS echo FROM parts;
SELECT body, tgraph.shape(predict_tensor((SELECT encoder FROM bare), body)) AS word_pieces,
       tgraph.shape(predict_tensor((SELECT echo FROM bare), body)) AS byte_pairs
FROM unnest('{the,""," ",dog}'::text[]) body;

-- Refusals.
SELECT predict('mood', 'a'::text, 'b'::text, 'c'::text);
SELECT with_tokenizer(echo, jsonb_set(word_pieces, '{model,type}', '"Unigram"')) FROM parts;
SELECT with_tokenizer(echo, jsonb_set(word_pieces, '{normalizer}', '{"type": "NFKC"}')) FROM parts;
SELECT with_tokenizer(echo, jsonb_set(byte_pairs, '{pre_tokenizer}', '{"type": "Metaspace"}')) FROM parts;
SELECT with_tokenizer(echo, jsonb_set(byte_pairs, '{model,merges,0}', '["no", "such"]')) FROM parts;
SELECT with_tokenizer(echo, word_pieces #- '{model,vocab}') FROM parts;
SELECT with_tokenizer(echo, word_pieces, '{"pooling": "mean"}') FROM parts;
SELECT with_tokenizer(tgraph.export(tgraph.define(E'input input_ids: int64[n, 8]\noutput y = input_ids + 1')), word_pieces) FROM parts;
SELECT folder(encoder, files || '{"tokenizer_config.json": {"do_lower_case": false}}') FROM sentence_folder;
SELECT tgraph.import(encoder, '{"pooling": "mean"}') FROM parts;
SELECT folder(encoder, jsonb_set(files, '{modules.json,2,type}', '"models.Dense"')) FROM sentence_folder;
SELECT folder(encoder, jsonb_set(files, '{pool/config.json}', '{"pooling_mode": "max"}')) FROM sentence_folder;

-- The database's encoding makes no difference.
SELECT current_database() AS home, predict_tensor('word_pieces', 'CAFÉ naïve') AS expected,
       tgraph.load('word_pieces') AS model \gset
CREATE DATABASE tgraph_latin1 ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0;
\connect tgraph_latin1
\encoding UTF8
CREATE EXTENSION tgraph;
SELECT predict_tensor(:'model'::tgraph.model, 'CAFÉ naïve') = :'expected' AS same_ids;
\connect :home
DROP DATABASE tgraph_latin1;

SELECT count(tgraph.drop_model(name)) FROM unnest('{word_pieces, byte_pairs, mean, mood}'::text[]) name;
DROP FUNCTION with_tokenizer, folder, near;
