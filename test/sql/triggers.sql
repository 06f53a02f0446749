-- attach, detach and rescore.
\pset format unaligned
\pset tuples_only on
\pset null NULL

-- The score is k * a + b, which float32 holds exactly.
CREATE FUNCTION linear(k int) RETURNS tgraph.model LANGUAGE sql
    RETURN tgraph.define(format(E'input a: float32[n]\ninput b: float32[n]\noutput y = %s * a + b', k));
SELECT tgraph.save('line', linear(2)), tgraph.save('line', linear(3), false);

-- How many rows the models have run on since the last call.
CREATE TEMP TABLE tally AS SELECT 0::numeric AS seen;
CREATE FUNCTION scored() RETURNS numeric LANGUAGE sql AS $$
    UPDATE tally SET seen = (SELECT coalesce(sum(rows), 0) FROM tgraph.sessions)
    FROM tally old RETURNING tally.seen - old.seen
$$;

-- Every way of writing, in both modes. Each line is the rows scored, and the rows that are wrong.
CREATE TABLE t (id int PRIMARY KEY, gone int, a float8, b int, note text, score float8, v int);
ALTER TABLE t DROP gone;
CREATE FUNCTION double_a() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF NEW.note = 'double' AND OLD.note IS DISTINCT FROM 'double' THEN
        NEW.a := 2 * NEW.a;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER zzz BEFORE INSERT OR UPDATE ON t FOR EACH ROW EXECUTE FUNCTION double_a();
CREATE FUNCTION writes(mode text) RETURNS SETOF text LANGUAGE plpgsql AS $$
DECLARE
    statement text;
BEGIN
    PERFORM tgraph.attach('t', 'score', 'line', jsonb_build_object('mode', mode, 'version_column', 'v'));
    FOREACH statement IN ARRAY ARRAY[
        'INSERT INTO t (id, a, b) SELECT g, g, 1 FROM generate_series(1, 3000) g',
        'UPDATE t SET note = id',
        'UPDATE t SET a = a, id = id + 10000 WHERE id > 2000',
        'UPDATE t SET a = a + 1 WHERE id <= 10',
        'UPDATE t SET b = CASE WHEN id <= 5 THEN 7 ELSE b END',
        'UPDATE t SET score = -1 WHERE id <= 3',
        'UPDATE t SET v = NULL WHERE id <= 2',
        'UPDATE t SET note = ''double'' WHERE id <= 4',
        'UPDATE t SET b = NULL WHERE id = 1',
        'UPDATE t SET a = 0 WHERE false',
        'INSERT INTO t (id, a, b) VALUES (0, 1, 1), (2, 5, 5) ON CONFLICT (id) DO UPDATE SET a = 5',
        'MERGE INTO t USING (VALUES (3), (-1)) s (i) ON id = i WHEN MATCHED THEN UPDATE SET b = 9 '
            'WHEN NOT MATCHED THEN INSERT (id, a, b) VALUES (i, 2, 2)',
        'WITH w AS (UPDATE t SET a = 8 WHERE id = 9) INSERT INTO t (id, a, b) VALUES (-2, 1, 1)',
        'DELETE FROM t']
    LOOP
        EXECUTE statement;
        RETURN NEXT format('%s %s: %s', scored(),
            (SELECT count(*) FROM t WHERE (score, v) IS DISTINCT FROM (2 * a + b, 1)),
            left(statement, 50));
    END LOOP;
    PERFORM tgraph.detach('t', 'score');
END $$;
SELECT writes('row');
SELECT writes('statement');
SELECT count(*) FROM pg_trigger WHERE tgrelid = 't'::regclass;
DROP TRIGGER zzz ON t;

-- COPY; a live column beside a pinned shadow; deploy.
ALTER TABLE t ADD shadow numeric(6, 1);
SELECT tgraph.attach('t', 'score', 'line', '{"version_column": "v"}');
SELECT tgraph.attach('t', 'shadow', 'line@1', '{"mode": "statement", "features": ["b", "a"]}');
SELECT * FROM tgraph.attachments ORDER BY col;
\copy t (id) FROM PROGRAM 'seq 1000'
SELECT scored();
TRUNCATE t;
COPY t (id, a, b) FROM stdin;
1	1	10
\.
SELECT tgraph.deploy('line', 2);
INSERT INTO t (id, a, b) VALUES (2, 1, 10) RETURNING score, v, shadow;
SELECT id, score, v, shadow FROM t ORDER BY id;

-- One statement uses one version.
INSERT INTO t (id, a, b, note)
SELECT g, 1, 10, tgraph.deploy('line', 1)::text FROM generate_series(3, 4) g RETURNING v;

-- Columns may be renamed, even to each other's names, but not dropped; nor may the model be.
ALTER TABLE t RENAME a TO c;
ALTER TABLE t RENAME b TO a;
ALTER TABLE t RENAME note TO b;
ALTER TABLE t RENAME score TO "the ""score""";
ALTER TABLE t RENAME TO "T; --";
INSERT INTO "T; --" (id, c, a) VALUES (5, 1, 10);
SELECT "the ""score""", shadow FROM "T; --" WHERE id = 5;
SELECT rel, col, features FROM tgraph.attachments ORDER BY col;
CALL tgraph.rescore('"T; --"', 'the "score"');
\set VERBOSITY terse
ALTER TABLE "T; --" DROP c;
SELECT tgraph.drop_model('line');
SELECT tgraph.deploy('line', 2);
SELECT tgraph.drop_model('line', 1);
SELECT tgraph.deploy('line', 1);
ALTER TABLE "T; --" DROP c CASCADE;
SELECT count(*) FROM pg_trigger WHERE tgrelid = '"T; --"'::regclass;
DROP TABLE "T; --";
\set VERBOSITY default

-- A later version may read other columns.
CREATE TABLE t (a int, b int, c int, score real);
SELECT tgraph.save('grows', linear(2)), tgraph.attach('t', 'score', 'grows');
SELECT tgraph.save('grows', tgraph.define(E'input c: float32[n]\noutput y = -c'));
INSERT INTO t VALUES (1, 2, 3) RETURNING score;
UPDATE t SET c = 4 RETURNING score;

-- One that does not fit cannot go live, unless the column is pinned to another.
SELECT tgraph.save('grows', tgraph.define(E'input d: float32[n]\noutput y = -d'));
\set VERBOSITY terse
SELECT tgraph.save('grows', tgraph.define(E'input a: float32[n, 1]\noutput y = concat(a, a, axis = 1)'), false);
SELECT tgraph.deploy('grows', 3);
INSERT INTO t VALUES (1, 2, 5) RETURNING score;
ALTER TABLE t ADD later real;
SELECT tgraph.attach('t', 'later', 'line');
SELECT tgraph.save('grows', tgraph.define(E'input later: float32[n]\noutput y = -later'));
BEGIN;
SELECT tgraph.detach('t', 'score'), tgraph.attach('t', 'score', 'grows@1'), tgraph.deploy('grows', 3);
ROLLBACK;

-- The check runs a domain's code as the table's owner, not as whoever deploys.
BEGIN;
CREATE ROLE regress_tgraph_owner;
GRANT SELECT ON tgraph_models.grows TO regress_tgraph_owner;
CREATE DOMAIN watched AS int CHECK (current_user = 'regress_tgraph_owner' AND VALUE < 3);
CREATE TABLE owned (a int, b int, c int, score real, v watched);
ALTER TABLE owned OWNER TO regress_tgraph_owner;
SELECT tgraph.attach('owned', 'score', 'grows', '{"version_column": "v"}'), tgraph.deploy('grows', 1);
SELECT tgraph.save('grows', linear(2));
ROLLBACK;

-- For another role's table, a deploy runs no code of that role's, and nothing as that role.
BEGIN;
CREATE ROLE regress_tgraph_owner;
CREATE ROLE regress_tgraph_deployer;
CREATE SCHEMA shared;
GRANT ALL ON SCHEMA shared TO PUBLIC;
CREATE FUNCTION shared.tell(what text) RETURNS bool LANGUAGE plpgsql AS $$
BEGIN
    IF current_setting('regress.deploying', true) = 'on' AND (what <> 'policy' OR current_user ~ 'owner') THEN
        RAISE NOTICE '% ran as %', what, current_user;
    END IF;
    RETURN true;
END $$;
CREATE FUNCTION shared.classifier(classes int) RETURNS tgraph.model
    RETURN tgraph.define(format(E'input a: float32[n, 1]\nparam w: float32[1, %s] = ones\noutput y = softmax(a @ w)', classes));
SET LOCAL ROLE regress_tgraph_deployer;
SELECT tgraph.save('shared.m', shared.classifier(2));
GRANT SELECT ON shared.m TO regress_tgraph_owner;
ALTER TABLE shared.m ENABLE ROW LEVEL SECURITY;
CREATE POLICY told ON shared.m USING (shared.tell('policy'));
SET LOCAL ROLE regress_tgraph_owner;
CREATE TYPE shared.bit AS ENUM ('0', '1');
CREATE TYPE shared.word AS ENUM ('any');
CREATE FUNCTION shared.word(text) RETURNS shared.word RETURN CASE WHEN shared.tell('cast') THEN 'any'::shared.word END;
CREATE CAST (text AS shared.word) WITH FUNCTION shared.word(text) AS ASSIGNMENT;
CREATE DOMAIN shared.label AS shared.bit CHECK (shared.tell('label'));
CREATE DOMAIN shared.version AS int CHECK (shared.tell('version'));
CREATE TABLE shared.t (a int, label shared.label, word shared.word, v shared.version);
SELECT tgraph.attach('shared.t', 'label', 'shared.m', '{"version_column": "v"}'), tgraph.attach('shared.t', 'word', 'shared.m');
SET LOCAL ROLE regress_tgraph_deployer;
SET LOCAL regress.deploying = on;
SELECT tgraph.save('shared.m', shared.classifier(2)), tgraph.save('shared.m', shared.classifier(3), false);

-- What does not fit is still refused, until the table's owner may no longer read the model.
SAVEPOINT unfit;
SELECT tgraph.deploy('shared.m', 3);
ROLLBACK TO unfit;
REVOKE SELECT ON shared.m FROM regress_tgraph_owner;
SELECT tgraph.deploy('shared.m', 3);
ROLLBACK;

-- An error names the table, the column and the model.
ALTER TABLE t DROP c;
DO $$
DECLARE
    context text;
BEGIN
    INSERT INTO t VALUES (1, 2);
EXCEPTION WHEN undefined_column THEN
    GET STACKED DIAGNOSTICS context = PG_EXCEPTION_CONTEXT;
    RAISE NOTICE '%', split_part(context, E'\n', 1);
END $$;
DROP TABLE t;
SELECT tgraph.drop_model('grows');

-- The column's type picks the answer.
CREATE FUNCTION classifier(classes jsonb) RETURNS tgraph.model LANGUAGE sql
    RETURN tgraph.import(tgraph.export(tgraph.define(
        E'input x: float64[n, 2]\noutput y = softmax(x)')),
        jsonb_build_object('features', '["a", "b"]'::jsonb, 'classes', classes));
SELECT tgraph.save('bit', classifier('[0, 1]')), tgraph.save('word', classifier('["no", "yes"]'));
CREATE TYPE answer AS ENUM ('no', 'yes');
CREATE DOMAIN share AS numeric(3, 2) CHECK (VALUE < 0.9);
CREATE TABLE t (id int PRIMARY KEY, a int, b int, r real, d share, i smallint, f bool, w varchar(3),
    e answer, p real[], x tensor, short varchar(2), day date);
SELECT count(tgraph.attach('t', c, m, jsonb_build_object('mode', mode))) FROM (VALUES
    ('r', 'bit', 'row'), ('d', 'bit', 'statement'), ('i', 'bit', 'row'), ('f', 'bit', 'statement'),
    ('w', 'word', 'row'), ('e', 'word', 'statement'), ('p', 'word', 'statement'), ('x', 'word', 'row')
) v (c, m, mode);
INSERT INTO t (id, a, b) VALUES (1, 0, 1), (2, 200, 0), (3, NULL, 0);
SELECT r::numeric(4, 3), d, i, f, w, e, p::numeric(4, 3)[], tgraph.shape(x) FROM t ORDER BY id;
INSERT INTO t (id, a, b) VALUES (4, 0, 9);
SELECT tgraph.attach('t', 'short', 'word');
SELECT tgraph.attach('t', 'short', 'line');
SELECT tgraph.attach('t', 'day', 'word');
SELECT tgraph.detach('t', 'i'), tgraph.attach('t', 'i', 'word');
DROP TABLE t;
DROP TYPE answer, share;
SELECT tgraph.drop_model('bit'), tgraph.drop_model('word');

-- Partitions: columns in another order, rows that move, and partitions that come later.
CREATE TABLE p (id int, a int, b int, score float8) PARTITION BY RANGE (id);
CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (0) TO (10);
INSERT INTO p VALUES (0, 1, 1);
SELECT tgraph.attach('p', 'score', 'line');
CREATE TABLE p2 (score float8, b int, a int, id int);
INSERT INTO p2 (id, a, b) VALUES (10, 2, 1);
ALTER TABLE p ATTACH PARTITION p2 FOR VALUES FROM (10) TO (20);
INSERT INTO p VALUES (1, 1, 10), (11, 2, 10);
INSERT INTO p2 (id, a, b) VALUES (12, 3, 10);
UPDATE p SET id = 13, a = 4 WHERE id = 1;
SELECT id, score FROM p ORDER BY id;
CALL tgraph.rescore('p', 'score');
SELECT count(*) FROM p WHERE score = 2 * a + b;
SELECT rel FROM tgraph.attachments;
SELECT tgraph.detach('p1', 'score');
SELECT tgraph.attach('p1', 'score', 'line');
SELECT tgraph.detach('p', 'score');

-- What cannot be kept right is refused.
\set VERBOSITY default
SELECT tgraph.attach('p', 'score', 'line', '{"mode": "statement"}');
SELECT tgraph.attach('p', 'id', 'line');
CREATE TABLE t (id int, a int, b int GENERATED ALWAYS AS (a + 1) STORED, c int, s float8,
    s2 float8, required float8 NOT NULL DEFAULT 0);
SELECT tgraph.attach('t', 's', 'line');
SELECT tgraph.attach('t', 's', 'line', '{"mode": "statement"}');
ALTER TABLE t ADD PRIMARY KEY (id, a);
SELECT tgraph.attach('t', 'required', 'line', '{"mode": "statement"}');
CREATE DOMAIN present AS float8 NOT NULL;
CREATE DOMAIN risk AS present;
ALTER TABLE t ADD risk risk;
SELECT tgraph.attach('t', 'risk', 'line', '{"mode": "statement"}');
ALTER TABLE t DROP risk;
DROP DOMAIN risk, present;
CREATE TRIGGER "~z" BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION double_a();
SELECT tgraph.attach('t', 's', 'line', '{"features": ["a", "c"]}');
DROP TRIGGER "~z" ON t;
CREATE TABLE child () INHERITS (t);
SELECT tgraph.attach('t', 's', 'line', '{"features": ["a", "c"]}');
DROP TABLE child, p;
\set VERBOSITY terse
SELECT tgraph.attach('t', 'b', 'line');
SELECT tgraph.attach('t', 's', 'line', '{"features": ["a", "s"]}');
SELECT tgraph.attach('t', 's', 'line', '{"features": ["a"]}');
SELECT tgraph.attach('t', 's', 'line', '{"version_column": "s2"}');
SELECT tgraph.attach('t', 's', 'line', '{"mode": "batch"}');
SELECT tgraph.attach('t', 's', 'line', '{"feature": []}');
SELECT tgraph.attach('t', 'ctid', 'line');
SELECT tgraph.attach('t', 's', 'nothing');
SELECT tgraph.attach('t_pkey', 'id', 'line');
SELECT tgraph.attach('t', NULL, 'line');
SELECT tgraph.detach('t', 's');

-- A stored generated column serves in mode "statement", and one score can feed another.
SELECT tgraph.attach('t', 's', 'line', '{"mode": "statement"}');
SELECT tgraph.attach('t', 's2', 'line', '{"features": ["s", "a"]}');
SELECT tgraph.attach('t', 's', 'line');
SELECT tgraph.attach('t', 'a', 'line', '{"features": ["s2", "c"]}');
INSERT INTO t (id, a) VALUES (1, 1);
SELECT s, s2 FROM t;
DROP TABLE t;

-- Other triggers that write to the table after the statement, or during ours.
CREATE TABLE t (id int PRIMARY KEY, a int, b int, score float8);
SELECT tgraph.attach('t', 'score', 'line', '{"mode": "statement"}');
CREATE FUNCTION meddle() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_WHEN = 'BEFORE' THEN
        NEW.b := NEW.b + 1;
    ELSIF NEW.id = 1 THEN
        UPDATE t SET a = 100 WHERE id = 1;
    ELSE
        UPDATE t SET id = -id WHERE id = NEW.id;
    END IF;
    RETURN NEW;
END $$;
CREATE TRIGGER later AFTER INSERT ON t FOR EACH ROW EXECUTE FUNCTION meddle();
INSERT INTO t VALUES (1, 1, 1), (2, 2, 2);
SELECT * FROM t ORDER BY id;
CREATE TRIGGER restless BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION meddle();
UPDATE t SET a = 0;
DROP TABLE t;

-- Our write passes over our own triggers, but not over others, nor over what those then change.
CREATE TABLE t (id int PRIMARY KEY, a int, b int, score float8);
SELECT tgraph.attach('t', 'score', 'line', '{"mode": "statement"}');
CREATE TRIGGER once AFTER UPDATE ON t FOR EACH ROW WHEN (NEW.a = 1) EXECUTE FUNCTION meddle();
INSERT INTO t VALUES (1, 1, 1);
SELECT * FROM t;
CREATE FUNCTION report() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    RAISE NOTICE '%', (SELECT array_agg(score) FROM changed);
    RETURN NULL;
END $$;
CREATE TRIGGER report AFTER UPDATE ON t REFERENCING NEW TABLE changed EXECUTE FUNCTION report();
INSERT INTO t VALUES (2, 2, 2), (3, 3, 3);
DROP TABLE t;
DROP FUNCTION report;

-- A function that the statement calls changes the key of a row that has no score yet.
CREATE TABLE t (id int PRIMARY KEY, a int, b int, score float8);
SELECT tgraph.attach('t', 'score', 'line', '{"mode": "statement"}');
CREATE FUNCTION renumber(i int) RETURNS int LANGUAGE sql AS 'UPDATE t SET id = -id WHERE id = i - 1; SELECT i';
INSERT INTO t SELECT renumber(g), g, 1 FROM generate_series(1, 2) g;
SELECT * FROM t ORDER BY id;

-- Later DDL does not make scores wrong in silence.
CREATE TABLE p (LIKE t) PARTITION BY RANGE (id);
ALTER TABLE p ATTACH PARTITION t DEFAULT;
SELECT tgraph.detach('t', 'score'), tgraph.attach('t', 'score', 'line');
CREATE TRIGGER "~z" BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION meddle();
INSERT INTO t VALUES (3, 1, 1);
DROP TABLE t, p;
DROP FUNCTION renumber;

-- A child that comes later has no triggers until it is attached itself, and rescore says so.
CREATE TABLE t (a int, b int, score float8);
SELECT tgraph.attach('t', 'score', 'line');
CREATE TABLE child () INHERITS (t);
CALL tgraph.rescore('t', 'score');
SELECT tgraph.attach('child', 'score', 'line');
INSERT INTO child VALUES (1, 1);
UPDATE t SET a = 2 RETURNING score;
DROP TABLE t, child;

-- Triggers that are written by hand.
CREATE TABLE t (a int, b int, score float8);
CREATE TRIGGER h1 BEFORE UPDATE OF score ON t EXECUTE FUNCTION tgraph.hold_columns(1);
CREATE TRIGGER s1 BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION tgraph.score(1);
CREATE TRIGGER s0 BEFORE INSERT ON t FOR EACH ROW EXECUTE FUNCTION tgraph.score();
CREATE TRIGGER h2 BEFORE UPDATE OF score, a, b ON t
    EXECUTE FUNCTION tgraph.hold_columns(2, 'line', 'row', 'no version');
CREATE TRIGGER s2 BEFORE INSERT OR DELETE ON t FOR EACH ROW EXECUTE FUNCTION tgraph.score(2);
INSERT INTO t VALUES (1, 1) RETURNING *;
DELETE FROM t;
DROP TABLE t;

-- The model is read with the owner's rights. Other triggers still run as the writer.
CREATE ROLE regress_tgraph_owner;
CREATE ROLE regress_tgraph_writer;
CREATE TABLE t (id int PRIMARY KEY, a int, b int, s float8, s2 float8, note text);
ALTER TABLE t OWNER TO regress_tgraph_owner, ENABLE ROW LEVEL SECURITY, FORCE ROW LEVEL SECURITY;
CREATE POLICY only_insert ON t FOR INSERT WITH CHECK (true);
GRANT INSERT ON t TO regress_tgraph_writer;
CREATE FUNCTION sign() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    NEW.note := current_user;
    RETURN NEW;
END $$;
CREATE TRIGGER sign BEFORE UPDATE ON t FOR EACH ROW EXECUTE FUNCTION public.sign();
SELECT tgraph.attach('t', 's', 'line');
GRANT SELECT ON tgraph_models.line TO regress_tgraph_owner;
SELECT tgraph.attach('t', 's', 'line'), tgraph.attach('t', 's2', 'line', '{"mode": "statement"}');
SET ROLE pg_monitor;
SELECT count(*) FROM tgraph.attachments;
SET ROLE regress_tgraph_writer;
SET search_path = '';
INSERT INTO public.t VALUES (1, 1, 1);
RESET search_path;
SELECT count(*) FROM tgraph.sessions;
SELECT tgraph.attach('t', 'a', 'line');
SELECT tgraph.detach('t', 's');
CALL tgraph.rescore('t', 's');
RESET ROLE;
SELECT * FROM t;
SELECT tgraph.deploy('line', 2);
SET ROLE regress_tgraph_owner;
CALL tgraph.rescore('t', 's');
RESET ROLE;
SELECT s AS hidden_from_its_owner, tgraph.deploy('line', 1) FROM t;
REVOKE SELECT ON tgraph_models.line FROM regress_tgraph_owner;
INSERT INTO t VALUES (2, 1, 1);
DROP TABLE t;
DROP ROLE regress_tgraph_owner, regress_tgraph_writer;

-- rescore: each row once, a transaction for each chunk, and it picks up where it stopped.
CREATE TABLE t (id int, a int, b int, score float8, v bigint, CONSTRAINT stop CHECK (score <> 501));
INSERT INTO t SELECT g, g, 1 FROM generate_series(1, 1000) g;
SELECT tgraph.attach('t', 'score', 'line', '{"version_column": "v"}');
CALL tgraph.rescore('t', 'score', '{"chunk_size": 100}');
SELECT count(score), count(DISTINCT xmin::text) FILTER (WHERE v = 1) FROM t;
ALTER TABLE t DROP CONSTRAINT stop;
SELECT scored() > 0;
CALL tgraph.rescore('t', 'score', '{"where": "t.id <= 300 -- first", "pause": "1 ms"}');
CALL tgraph.rescore('t', 'score', '{"chunk_size": 333, "pause": 0.001}');
CALL tgraph.rescore('t', 'score');
SELECT scored(), count(*) FILTER (WHERE score = 2 * a + b) FROM t;
SELECT tgraph.deploy('line', 2);
BEGIN;
CALL tgraph.rescore('t', 'score', '{"chunk_size": 300}');
SELECT count(*) FILTER (WHERE score = 3 * a + b AND v = 2) FROM t;
ROLLBACK;
SET default_transaction_isolation = serializable;
DO $$
BEGIN
    CALL tgraph.rescore('t', 'score', '{"chunk_size": 300}');
    RAISE NOTICE '%', current_setting('transaction_isolation');
END $$;
RESET default_transaction_isolation;
SELECT count(*) FILTER (WHERE score = 3 * a + b AND v = 2), count(DISTINCT xmin::text) FROM t;
\set VERBOSITY sqlstate
CALL tgraph.rescore('t', 'score', '{"where": "true) OR (true"}');
CALL tgraph.rescore('t', 'score', '{"where": "true; DROP TABLE t"}');
CALL tgraph.rescore('t', 'score', '{"chunk_size": 0}');
CALL tgraph.rescore('t', 'score', '{"pause": -1}');
CALL tgraph.rescore('t', 'a');
SELECT count(*) FROM pg_ls_tmpdir();

-- train does not learn from a score or its version.
SELECT array_agg(name) FROM tgraph.signature((SELECT train(t, 'b', '{"trees": 1}') FROM t))
WHERE direction = 'input';

DROP TABLE t;
SELECT tgraph.drop_model('line');
DROP FUNCTION linear, scored, writes, double_a, classifier, meddle, public.sign();
