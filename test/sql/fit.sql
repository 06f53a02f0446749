-- tgraph.fit. With one weight and whole batches, each method can be followed in plain SQL.
CREATE TEMP TABLE line AS SELECT x::float8, 3 * x - 1 + sin(x * 7) AS y FROM generate_series(-1, 2, 0.25) x;
SELECT tgraph.save('slope', tgraph.define($$
    input x: float64[n, 1]
    param w = float64:[[0.5]]
    output y = x @ w
$$));
CREATE FUNCTION weight(model tgraph.model, wanted text DEFAULT 'w') RETURNS tensor
RETURN (SELECT value FROM tgraph.weights(model) WHERE name = wanted);

CREATE FUNCTION by_hand(o jsonb) RETURNS float8 LANGUAGE plpgsql AS $$
DECLARE
    w float8 := 0.5; m float8 := 0; v float8 := 0; g float8; rate float8;
    momentum float8 := coalesce((o->'momentum')::float8, 0);
    decay float8 := coalesce((o->'weight_decay')::float8, 0);
    k float8 := (o->'decay_rate')::float8;
BEGIN
    FOR epoch IN 0..5 LOOP
        g := (SELECT avg(x * CASE o->>'loss' WHEN 'mae' THEN sign(e) WHEN 'huber' THEN greatest(least(e, 1), -1)
                                 WHEN 'binary_cross_entropy' THEN 1 / (1 + exp(-x * w)) - (y > 0)::int ELSE 2 * e END)
              FROM line, LATERAL (SELECT x * w - y AS e) error);
        rate := 0.1 * CASE o->>'decay' WHEN 'step' THEN k ^ (epoch / 2) WHEN 'exponential' THEN k ^ epoch
                          WHEN 'inverse' THEN 1 / (1 + k * epoch) WHEN 'cosine' THEN (1 + cos(pi() * epoch / 6)) / 2 ELSE 1 END;
        IF o->>'optimizer' = 'adamw' THEN w := w * (1 - rate * decay); ELSE g := g + decay * w; END IF;
        IF o->>'optimizer' = 'sgd' THEN
            m := momentum * m + g;
            w := w - rate * CASE WHEN o ? 'nesterov' THEN g + momentum * m ELSE m END;
        ELSE
            m := 0.9 * m + 0.1 * g;
            v := 0.999 * v + 0.001 * g * g;
            w := w - rate * m / (1 - 0.9 ^ (epoch + 1)) / (sqrt(v / (1 - 0.999 ^ (epoch + 1))) + 1e-8);
        END IF;
    END LOOP;
    RETURN w;
END $$;

SELECT o, abs(by_hand(o) - (
    SELECT weight(tgraph.fit('slope', x, CASE WHEN o->>'loss' LIKE 'binary%' THEN (y > 0)::int ELSE y END,
                             o || '{"epochs": 6, "learning_rate": 0.1}'))::float8 FROM line)) < 1e-12 AS agrees
FROM unnest(ARRAY['{}', '{"optimizer": "adamw", "weight_decay": 0.3}', '{"weight_decay": 0.3}', '{"optimizer": "sgd"}',
    '{"optimizer": "sgd", "momentum": 0.5}', '{"optimizer": "sgd", "momentum": 0.5, "nesterov": true}',
    '{"optimizer": "sgd", "loss": "mae"}', '{"optimizer": "sgd", "loss": "huber"}',
    '{"optimizer": "sgd", "loss": "binary_cross_entropy"}', '{"decay": "step", "decay_rate": 0.5, "decay_epochs": 2}',
    '{"decay": "exponential", "decay_rate": 0.8}', '{"decay": "inverse", "decay_rate": 2}', '{"decay": "cosine"}']::jsonb[]) o;

-- The history starts with the untrained loss; a second fit goes on from the first's weights and epochs.
CREATE TEMP TABLE fitted AS
SELECT tgraph.fit('slope', x, y, o) AS half, tgraph.fit('slope', x, y, o || '{"epochs": 4}') AS whole, o
FROM line, (SELECT '{"optimizer": "sgd", "decay": "exponential", "epochs": 2, "batch_size": 4}'::jsonb AS o) o GROUP BY o;
SELECT weight(again) = weight(whole) AS same_weights,
       (SELECT array_agg(h) FROM tgraph.history(again) h) = (SELECT array_agg(h) FROM tgraph.history(whole) h) AS same_history
FROM fitted, LATERAL (SELECT tgraph.fit(half, x, y, o) AS again FROM line) again;
SELECT step, metric, abs(training - (SELECT avg((x * 0.5 - y) ^ 2) ^ CASE metric WHEN 'rmse' THEN 0.5 ELSE 1 END FROM line)) < 1e-12,
       validation
FROM tgraph.history((SELECT tgraph.fit('slope', x, y, '{"epochs": 1}') FROM line));

-- A graph that takes one row at a time, and one with a loss of its own, learn the same.
SELECT abs(weight(tgraph.fit(tgraph.define(source), x, y, o || '{"epochs": 6, "learning_rate": 0.1, "optimizer": "sgd"}'))::float8
           - by_hand('{"optimizer": "sgd"}')) < 1e-12 AS agrees
FROM line, (VALUES
    (E'input x: float64[1, 1]\nparam w = float64:[[0.5]]\noutput y = x @ w', '{}'::jsonb),
    (E'input x: float64[n, 1]\ninput t: float64[n, 1]\nparam w = float64:[[0.5]]\noutput y = x @ w\ncost = square(y - t)',
     '{"loss": "cost"}')) graphs (source, o)
GROUP BY source, o;

-- Three rings, sorted by class, with text labels and rows that cannot be used.
SELECT setseed(0.5);
CREATE TABLE rings AS
SELECT ARRAY[r * cos(angle), r * sin(angle)]::real[] AS x, (ARRAY['inner', 'middle', 'outer'])[ring] AS label
FROM (SELECT ring, ring + random() * 0.4 AS r, random() * 2 * pi() AS angle
      FROM generate_series(1, 3) ring, generate_series(1, 200)) points;
INSERT INTO rings VALUES (NULL, 'inner'), ('{1,1}', NULL), ('{NULL,1}', 'outer');
SELECT tgraph.save('rings', tgraph.define($$
    input x: float32[n, 2]
    first = dense(x, 32)
    norm = batch_norm(first)
    kept = dropout(relu(norm), 0.1)
    second = dense(kept, 32, activation = relu)
    last = dense(second, 3)
    output y = softmax(last)
$$));
\set options '''{"epochs": 30, "learning_rate": 0.01, "decay": "cosine", "validation": 0.2}'''
SELECT tgraph.save('rings', tgraph.fit('rings@1', x, label, :options)) FROM rings;
SELECT classes FROM tgraph.models WHERE name = 'rings' AND live;
SELECT avg((predict_label('rings', x) = label)::int) > 0.97 AS learnt FROM rings;
SELECT metric, CASE metric WHEN 'loss' THEN validation < 0.2 ELSE validation > 0.95 END AS good
FROM tgraph.history('rings') WHERE step = 30;

-- The running mean follows the layer before it.
SELECT max(abs(kept - seen)) < 0.1 AS follows
FROM unnest(weight(tgraph.load('rings'), 'norm.mean')::float8[],
            (SELECT tgraph.reshape(avg(value), '{-1}')::float8[]
             FROM rings, tgraph.run('rings', ARRAY[tgraph.reshape(x::tensor, '{1,2}')], output_names => '{first}')
             WHERE x[1] IS NOT NULL)) means (kept, seen);

-- Neither the order of the rows nor workers matter; the seed does.
SELECT tgraph.export(tgraph.fit('rings@1', x, label, :options ORDER BY random())) = tgraph.export('rings') AS any_order,
       tgraph.export(tgraph.fit('rings@1', x, label, :options::jsonb || '{"seed": 1}')) <> tgraph.export('rings') AS seeded
FROM rings;
BEGIN;
SET LOCAL parallel_setup_cost = 0; SET LOCAL parallel_tuple_cost = 0; SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL parallel_leader_participation = off;
EXPLAIN (COSTS OFF) SELECT tgraph.fit('rings@1', x, label, :options) FROM rings;
SELECT tgraph.export(tgraph.fit('rings@1', x, label, :options)) = tgraph.export('rings') AS any_workers FROM rings;
COMMIT;

-- freeze takes a layer, or a value and all behind it.
SELECT frozen, ARRAY(SELECT name FROM tgraph.weights(tuned) EXCEPT
                     SELECT name FROM tgraph.weights(tuned) new JOIN tgraph.weights('rings') old USING (name, value) ORDER BY 1) AS changed
FROM unnest(ARRAY['["first", "second.weight", "la*"]', '["kept"]']::jsonb[]) frozen,
     LATERAL (SELECT tgraph.fit('rings', x, label, jsonb_build_object('epochs', 1, 'freeze', frozen)) AS tuned FROM rings) tuned;

-- Steps that overshoot more each time: patience stops them, and gives back the first epoch's weight.
SELECT (SELECT max(step) FROM tgraph.history(stopped)) AS epochs, weight(stopped) = weight(first) AS best
FROM (SELECT tgraph.fit('slope', x, y, o || '{"epochs": 50, "patience": 3}') AS stopped,
             tgraph.fit('slope', x, y, o || '{"epochs": 1}') AS first
      FROM line, (SELECT '{"optimizer": "sgd", "learning_rate": 1.5, "validation": 0.3}'::jsonb AS o) o) models;

-- Dropout drops in training only, and keeps the mean: w settles at 1/2 where half of the inputs are doubled.
SELECT abs(predict(tgraph.fit(tgraph.define(E'input x: float32[n, 1]\nparam w = [[0]]\noutput y = dropout(x, 0.5) @ w'),
                              1, 1, '{"epochs": 20, "learning_rate": 0.01, "decay": "cosine"}'), 1) - 0.5) < 0.02 AS halved
FROM generate_series(1, 1000);

-- Booleans, and numbers that are not indexes, as labels.
SELECT predict(m, 2) > 0.9 AND predict(m, -1) < 0.1 AS learnt, predict_label(m, 2) AS label
FROM (SELECT tgraph.fit(tgraph.define(E'input x: float32[n, 1]\noutput y = sigmoid(dense(x, 1))'), x, x > 0.5,
                        '{"epochs": 200, "learning_rate": 0.1}') AS m FROM line) fitted;
SELECT predict_label(m, 2), predict_label(m, -1)
FROM (SELECT tgraph.fit(tgraph.define(E'input x: float32[n, 1]\noutput y = dense(x, 2)'), x, CASE WHEN x > 0.5 THEN 10 ELSE 9 END,
                        '{"epochs": 200, "learning_rate": 0.1, "loss": "cross_entropy"}') AS m FROM line) fitted;

-- The algorithm mlp uses the same engine.
SELECT tgraph.save('rings', train(r, 'label', '{"algorithm": "mlp", "hidden": [32, 16]}')) FROM rings r;
SELECT avg((predict_label('rings', r) = label)::int) > 0.97 AS learnt FROM rings r;

-- The least memory gives the same model, with the rows in a file and short last batches.
CREATE VIEW spilling AS
SELECT md5(tgraph.export(tgraph.fit(tgraph.define(E'input x: float32[n, 64]\noutput y = dense(x, 1)'),
	tgraph.random('{64}', i), i / 4000.0, '{"epochs": 1, "validation": 0.1}')))
FROM generate_series(1, 4001) i;
SELECT md5 AS in_memory FROM spilling \gset
SET tgraph.work_mem = '1MB';
SELECT md5 = :'in_memory' AS same FROM spilling;
RESET tgraph.work_mem;
DROP VIEW spilling;

-- An integer for several logits is a class.
SELECT predict_label(m, 2), predict_label(m, -1)
FROM (SELECT tgraph.fit(tgraph.define(E'input x: float32[n, 1]\noutput y = dense(x, 3)'), x, 2 * (x > 0.5)::int,
                        '{"epochs": 200, "learning_rate": 0.1}') AS m FROM line) fitted;

-- Groups of one label each.
SELECT label, predict_label(m, 0.5), round(predict(m, 0.5)) AS high
FROM (SELECT label, tgraph.fit(tgraph.define(E'input x: float32[n, 1]\noutput y = sigmoid(dense(x, 1))'), x, label,
                               '{"epochs": 100, "learning_rate": 0.1, "positive": "high"}') AS m
      FROM line, unnest('{low,high}'::text[]) label GROUP BY label) fitted
ORDER BY label;

-- A new network becomes a constant, however little it is trained. One that was fitted keeps its weights.
CREATE TABLE lone AS
SELECT ending, label, tgraph.fit(tgraph.define(E'input x: float32[n, 1]\noutput y = ' || ending), x, label, '{"epochs": 1}') AS m
FROM line, generate_series(0, 1) label, unnest(ARRAY['sigmoid(dense(x, 1))', 'softmax(dense(dense(x, 4), 2))']) ending
GROUP BY 1, 2;
SELECT ending, label, count(DISTINCT predict(m, x)) AS answers, max(abs(predict(m, x) - label)) < 1e-8 AS certain
FROM lone, unnest('{-100,0,100}'::real[]) x GROUP BY 1, 2 ORDER BY 1, 2;
SELECT predict(m, 1) > predict(m, 0) AS still_rising
FROM (SELECT tgraph.fit((SELECT tgraph.fit(tgraph.define(E'input x: float32[n, 1]\noutput y = sigmoid(dense(x, 1))'),
                                           x, x > 0.5, '{"epochs": 30, "learning_rate": 0.1}') FROM line),
                        x, true, '{"epochs": 1}') AS m FROM line) refitted;
DROP TABLE lone;

-- A loss that is not an output: its target is no feature. This one is least at the ninth decile.
SELECT abs(predict(tgraph.fit(tgraph.define($$
    input x: float32[n, 1]
    input truth: float32[n, 1]
    output y = dense(x, 1)
    pinball = max(0.9 * (truth - y), 0.1 * (y - truth))
$$), 0, i / 100.0, '{"loss": "pinball", "epochs": 200, "learning_rate": 0.02, "decay": "cosine"}'), 0) - 0.905) < 0.02 AS decile
FROM generate_series(1, 100) i;

-- A two-class model ends in both probabilities, not in a link. They must not be taken for logits.
SELECT positive, abs((SELECT training FROM tgraph.history(tuned) WHERE metric = 'loss' ORDER BY step DESC LIMIT 1)
	- (SELECT tgraph.log_loss(predict(model, x), (x > 0.5)::text = positive) FROM line)) < 1e-5 AS is_log_loss
FROM unnest('{true,false}'::text[]) positive,
	LATERAL (SELECT train(l, 'high', jsonb_build_object('algorithm', 'mlp', 'epochs', 5, 'positive', positive)) AS model
		FROM (SELECT x, (x > 0.5)::text AS high FROM line) l) trained,
	LATERAL (SELECT tgraph.fit(model, x, (x > 0.5)::text, '{"epochs": 1}') AS tuned FROM line) fitted;

-- Imported networks learn to answer a little more, and a frozen weight stays as it is. The first
-- epoch is one batch, so its loss is the square of that gap if training computes what PyTorch did.
-- That cannot hold for images, whose batch normalisation now uses the batch's statistics.
CREATE TABLE examples (name text, id int, x tensor, answer float8[]);
\copy examples FROM 'test/fixtures/networks/answers.csv' CSV HEADER
\set images `base64 -w0 test/fixtures/networks/images.onnx`
\set sequences `base64 -w0 test/fixtures/networks/sequences.onnx`
\set encoder `base64 -w0 test/fixtures/networks/encoder_dynamo.onnx`
CREATE TABLE imported AS
SELECT name, model, (SELECT min(w.name COLLATE "C") FROM tgraph.weights(model) w WHERE trainable) AS frozen
FROM (VALUES ('images', :'images'), ('sequences', :'sequences'), ('encoder_dynamo', :'encoder')) f (name, file),
	tgraph.import(decode(file, 'base64')) model;
SELECT name,
	(SELECT abs(training - 0.25) < 1e-4 FROM tgraph.history(tuned) WHERE metric = 'loss' AND step = 1) AS starts_right,
	(SELECT training < 0.22 FROM tgraph.history(tuned) WHERE metric = 'loss' AND step = 10) AS learns,
	(SELECT array_agg(a.name) FROM tgraph.weights(model) a JOIN tgraph.weights(tuned) b USING (name, value)
		WHERE a.trainable) = ARRAY[frozen] AS only_frozen_stays
FROM imported JOIN (
	SELECT name, tgraph.fit(model, x, answer::tensor + 0.5,
		jsonb_build_object('loss', 'mse', 'learning_rate', 0.003, 'freeze', frozen)) AS tuned
	FROM imported JOIN examples USING (name) GROUP BY name) fitted USING (name)
ORDER BY name;
DROP TABLE examples, imported;

SELECT tgraph.fit('slope', x, y) OVER () FROM line;
SELECT tgraph.fit('slope', x, y) IS NULL AS no_rows FROM line WHERE x > 9;
SELECT tgraph.fit('slope', x, y, '{"optimizer": "sgd", "learning_rate": 1000}') FROM line;
SELECT tgraph.fit('slope', 'Infinity'::float8, y) FROM line;
SELECT tgraph.fit('slope', x, ARRAY[y, y]) FROM line;
SELECT tgraph.fit('slope', x, y::text, '{"loss": "mse"}') FROM line;
SELECT tgraph.fit('slope', x, y, '{"loss": "binary_cross_entropy"}') FROM line WHERE x = 0;
SELECT tgraph.fit('slope', x, y, '{"loss": "hinge"}') FROM line;
SELECT tgraph.fit('slope', x, y, '{"freeze": "w"}') FROM line;
SELECT tgraph.fit('slope', x, y, '{"epoch": 1}') FROM line;
SELECT tgraph.fit('slope', x, y, jsonb_build_object('seed', (x * 4)::int)) FROM line;
SELECT tgraph.fit('rings@1', x, x[1]::text) FROM rings;
SELECT tgraph.fit('rings@2', x, 'centre'::text) FROM rings;

SELECT tgraph.drop_model('slope'), tgraph.drop_model('rings');
DROP TABLE rings;
DROP FUNCTION weight, by_hand;
