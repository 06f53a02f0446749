-- The tables of models, look-up by name, privileges and the session cache.
\pset format unaligned
\pset tuples_only on
\pset null NULL

-- A model that answers k for 0. A wide one is toasted, and a narrow one stays in its row.
CREATE FUNCTION plus(k int, width int DEFAULT 2000) RETURNS tgraph.model LANGUAGE sql
    RETURN tgraph.define(format(
        E'input x: float32[n, 1]\nparam w: float32[1, %s] = ones\noutput y = reduce_max(x @ w) + %s',
        width, k));

-- Versions.
SELECT tgraph.save('m', plus(1)), tgraph.save('m', plus(2)), tgraph.save('m', plus(3, 1), false);
SELECT name, version, live, task, source, size > 0, created_by = current_user FROM tgraph.models;
SELECT predict('m', 0), predict('m@1', 0), predict('M@3', 0), predict('tgraph_models."m"', 0);
SELECT tgraph.deploy('m', 3);
SELECT predict('m', 0), tgraph.load('m@2')::text = plus(2)::text;
SELECT tgraph.drop_model('m', 3);
SELECT tgraph.deploy('m', 1);
SELECT tgraph.drop_model('m', 3), tgraph.drop_model('m@2');
SELECT version FROM tgraph.models;
SELECT predict('m@3', 0);
SELECT tgraph.deploy('m', 3);
SELECT tgraph.save('m', plus(4));
SELECT version, live FROM tgraph_models.m ORDER BY 1;
SELECT tgraph.create_model('empty'), tgraph.create_model('empty');
SELECT predict('empty', 0);
SELECT tgraph.save('empty', plus(1), false), tgraph.drop_model('empty', 1);
SELECT tgraph.save('empty', plus(2));
SELECT tgraph.drop_model('empty');
SELECT predict('empty', 0);
SELECT tgraph.save('m', NULL);

-- Names.
CREATE SCHEMA "Ac me";
SELECT tgraph.save(name, plus(k::int)) FROM unnest(ARRAY[
    '"Ac me"."a""; DROP TABLE x; --@1"', 'm_pkey', 'm_live_idx', 'user', 'ünï',
    repeat('x', 62) || 'a', repeat('x', 62) || 'b']) WITH ORDINALITY n (name, k);
SELECT name, predict(name || '@1', 0) FROM tgraph.models WHERE name <> 'm' ORDER BY 2;
SELECT count(tgraph.drop_model(name)) FROM tgraph.models WHERE name <> 'm';
DROP SCHEMA "Ac me";
SELECT tgraph.save('pg_temp.t', plus(1));
SELECT predict('my-model', 0);
\set VERBOSITY sqlstate
SELECT predict('', 0);
SELECT predict('a.b.c', 0);
SELECT predict('"m', 0);
SELECT predict('m@0', 0);
SELECT predict('m@99999999999', 0);
SELECT tgraph.save(repeat('x', 64), plus(1));
SELECT tgraph.save('m@9', plus(1));
\set VERBOSITY terse
SELECT predict('nowhere.m', 0);
SELECT tgraph.drop_model('pg_catalog.pg_description');

-- Rollbacks reuse version numbers; each answer must be that of the model saved last.
BEGIN;
SELECT tgraph.save('m', plus(10));
SELECT predict('m', 0);
SAVEPOINT s;
SELECT tgraph.save('m', plus(11));
SELECT predict('m', 0);
ROLLBACK TO s;
SELECT predict('m', 0);
SELECT tgraph.save('m', plus(12));
SELECT predict('m', 0);
ROLLBACK;
SELECT predict('m', 0);

-- PL/pgSQL keeps one call site for the whole transaction.
CREATE FUNCTION ask() RETURNS float8 LANGUAGE plpgsql AS $$ BEGIN RETURN predict('m', 0); END $$;
DO $$
BEGIN
    FOR k IN 20 .. 22 LOOP
        PERFORM tgraph.save('m', plus(k));
        ASSERT ask() = k;
        BEGIN
            PERFORM tgraph.deploy('m', 1);
            ASSERT ask() = 1;
            RAISE division_by_zero;
        EXCEPTION WHEN division_by_zero THEN
            ASSERT ask() = k;
        END;
        COMMIT;
    END LOOP;
END $$;

-- A statement and a cursor keep to their own snapshot.
SELECT predict('m', g), tgraph.deploy('m', 1) FROM generate_series(0, 2) g;
BEGIN;
DECLARE c CURSOR FOR SELECT predict('m', g) FROM generate_series(0, 1) g;
FETCH c;
SELECT tgraph.deploy('m', 4);
SELECT predict('m', 0);
FETCH c;
COMMIT;

-- Privileges hold while the session is cached.
CREATE ROLE regress_tgraph_app;
BEGIN;
SELECT ask();
SET LOCAL ROLE regress_tgraph_app;
SELECT (SELECT count(*) FROM tgraph.models), (SELECT count(*) FROM tgraph.sessions);
SELECT ask();
ROLLBACK;
SET ROLE regress_tgraph_app;
SELECT tgraph.load('m');
SELECT tgraph.export('m');
SELECT * FROM tgraph.weights('m');
SELECT * FROM tgraph.signature('m');
SELECT tgraph.save('mine', plus(1));
RESET ROLE;
GRANT SELECT ON tgraph_models.m TO regress_tgraph_app;
SET ROLE regress_tgraph_app;
SELECT ask(), (SELECT count(*) FROM tgraph.models);
SELECT model FROM tgraph.sessions;
SELECT tgraph.save('m', plus(1));
SELECT tgraph.deploy('m', 1);
SELECT tgraph.drop_model('m', 1);
SELECT tgraph.drop_model('m');
RESET ROLE;
BEGIN;
SET LOCAL ROLE regress_tgraph_app;
SELECT ask();
RESET ROLE;
REVOKE SELECT ON tgraph_models.m FROM regress_tgraph_app;
SET LOCAL ROLE regress_tgraph_app;
SELECT ask();
ROLLBACK;

-- Row security, with a policy that changes under one snapshot.
ALTER TABLE tgraph_models.m ENABLE ROW LEVEL SECURITY;
CREATE POLICY up_to ON tgraph_models.m USING (version <= current_setting('app.newest')::int);
BEGIN;
SET LOCAL ROLE regress_tgraph_app;
SET LOCAL app.newest = 4;
SELECT ask();
SET LOCAL app.newest = 1;
SELECT predict('m@1', 0), (SELECT array_agg(version) FROM tgraph.models);
SELECT ask();
ROLLBACK;
SELECT ask();

-- Tables that were edited by hand.
UPDATE tgraph_models.m SET model = plus(30) WHERE live;
SELECT ask();
VACUUM FULL tgraph_models.m;
ALTER TABLE tgraph_models.m ADD note text, DROP created_by, ADD created_by name DEFAULT 'someone';
SELECT ask(), (SELECT min(created_by::text) FROM tgraph.models);
BEGIN;
DROP INDEX tgraph_models."m_@live";
UPDATE tgraph_models.m SET live = true;
SELECT ask();
ROLLBACK;
BEGIN;
UPDATE tgraph_models.m SET model = NULL;
SELECT ask();
ROLLBACK;
BEGIN;
TRUNCATE tgraph_models.m;
SELECT ask();
ROLLBACK;
BEGIN;
ALTER TABLE tgraph_models.m ALTER model TYPE bytea USING tgraph.model_send(model);
SELECT count(*) FROM tgraph.models;
SELECT ask();
ROLLBACK;
CREATE VIEW tgraph_models.v AS SELECT * FROM tgraph_models.m;
SELECT predict('v', 0);
DROP VIEW tgraph_models.v;

-- Models as values, and names that change from row to row.
CREATE TABLE stores AS SELECT k, plus(k, CASE WHEN k % 2 = 0 THEN 1 ELSE 2000 END) AS m
FROM generate_series(1, 60) k;
SELECT count(*), count(*) FILTER (WHERE predict(m, g) = k + g) FROM generate_series(1, 5) g, stores;
SELECT predict('m@' || v, 0) FROM unnest('{1,5,1,1,6}'::int[]) v;

-- The cache keeps to its bound, and drops the least recently used.
SET tgraph.cache_size = '1MB';
SELECT count(*) FILTER (WHERE predict(m, 0) = k) FROM stores;
SELECT predict('m@1', 0);
SELECT count(*) BETWEEN 2 AND 59, sum(bytes) <= 1024 * 1024, bool_or(model = 'm')
FROM tgraph.sessions;

-- An error gives back its pins; a cursor keeps its own.
SELECT 1 / (predict('m@1', g) - 3) FROM generate_series(1, 3) g;
BEGIN;
SET tgraph.cache_size = 0;
DECLARE c CURSOR FOR SELECT predict('m@1', g) FROM generate_series(0, 1) g;
FETCH c;
SELECT count(*) FILTER (WHERE predict(m, 0) = k) FROM stores;
FETCH c;
COMMIT;
SELECT count(*) FROM tgraph.sessions;
RESET tgraph.cache_size;

-- A session is for one set of kernels.
BEGIN;
SELECT ask();
SET LOCAL tgraph.kernels = generic;
SELECT ask();
SELECT count(*) FROM tgraph.sessions WHERE kernels = 'generic';
COMMIT;

SELECT tgraph.drop_model('m');
DROP TABLE stores;
DROP FUNCTION plus, ask;
DROP ROLE regress_tgraph_app;
