\set ON_ERROR_STOP on
\pset footer off
\set file `base64 test/demo/iris.onnx`
\set ECHO all
CREATE EXTENSION tgraph;

-- Import a scikit-learn pipeline that was trained on R. A. Fisher's iris data (1936).
SELECT tgraph.save('iris', tgraph.import(decode(:'file', 'base64'),
    '{"features": ["sepal_length", "sepal_width", "petal_length", "petal_width"]}'));

-- Score a table. Columns are matched to features by name.
CREATE TABLE flowers (id int, sepal_length real, sepal_width real, petal_length real, petal_width real);
INSERT INTO flowers VALUES (1, 5.0, 3.4, 1.5, 0.2), (2, 5.9, 2.8, 4.3, 1.3), (3, 6.8, 3.0, 5.6, 2.1);
SELECT id, predict_label('iris', f), predict_proba('iris', f)::numeric(4, 3)[] FROM flowers f;

-- Train a model on a table of made-up subscribers, and judge it on rows that it has not seen.
CREATE TABLE customers AS
SELECT id, plan, months, calls, random() < 1 / (1 + exp(months / 8.0 - calls + (plan = 'yearly')::int * 2)) AS churned
FROM (SELECT id, (ARRAY['monthly', 'yearly'])[1 + id % 2] AS plan,
             (random() * 48)::int AS months, (random() * 5)::int AS calls
      FROM generate_series(1, 20000) id) AS made_up;
ALTER TABLE customers ADD PRIMARY KEY (id);
SELECT tgraph.save('churn', train(c, 'churned')) FROM customers c WHERE id % 5 <> 0;
SELECT round(tgraph.auc(predict('churn', c), churned)::numeric, 3) AS auc FROM customers c WHERE id % 5 = 0;

-- Keep a column scored from now on.
ALTER TABLE customers ADD risk real;
SELECT tgraph.attach('customers', 'risk', 'churn');
INSERT INTO customers VALUES (20001, 'monthly', 2, 5), (20002, 'yearly', 40, 0) RETURNING id, plan, months, calls, risk;

SELECT name, version, live, task, features, source FROM tgraph.models;
