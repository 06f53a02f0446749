-- What a role without a grant can learn, forged values, and a search_path that lies.
\set SHOW_CONTEXT never
SET client_min_messages = warning;
CREATE ROLE regress_owner;
CREATE ROLE regress_stranger;
CREATE SCHEMA vault AUTHORIZATION regress_owner;
CREATE SCHEMA trap AUTHORIZATION regress_stranger;
GRANT USAGE ON SCHEMA vault, trap TO PUBLIC;

SET ROLE regress_owner;
CREATE TABLE vault.rows AS SELECT i AS id, i % 7 AS hush, i % 7 > 3 AS y, NULL::float8 AS score, NULL::int AS version
FROM generate_series(1, 100) i;
ALTER TABLE vault.rows ADD PRIMARY KEY (id);
SELECT tgraph.save('vault.m', train(r, 'y', '{"features": ["hush"], "trees": 2}')) FROM vault.rows r;
SELECT predict('vault.m', 6) > 0.5 AS scores, hash FROM tgraph.models WHERE name = 'vault.m' \gset

-- Every function that takes a model's name, though this connection has the model loaded.
SET ROLE regress_stranger;
CREATE FUNCTION trap.try(statement text) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    EXECUTE statement;
    RETURN 'ok';
EXCEPTION WHEN OTHERS THEN
    RETURN SQLSTATE;
END $$;
CREATE VIEW trap.calls AS
SELECT proname, format('SELECT %s(%%L::text%s)', p.pronamespace::regnamespace || '.' || proname, (
    SELECT string_agg(', ' || CASE type::regtype::text
        WHEN '"any"' THEN '1' WHEN 'integer' THEN '1' WHEN 'boolean' THEN 'true' WHEN 'text' THEN '''1''::text'
        WHEN 'tgraph.model' THEN 'tgraph.define(''output y = 1'')' ELSE '''{}''::' || type::regtype END, '' ORDER BY place)
    FROM unnest(proargtypes[1:]) WITH ORDINALITY a(type, place))) AS call
FROM pg_proc p JOIN pg_depend d ON d.objid = p.oid AND d.classid = 'pg_proc'::regclass AND d.deptype = 'e'
WHERE proargtypes[0] = 'text'::regtype AND proargnames[1] IN ('model', 'name');
SELECT outcome, count(DISTINCT proname) > 15 AS many, CASE WHEN outcome <> '42501' THEN array_agg(DISTINCT proname) END AS others
FROM trap.calls, unnest('{vault.m,vault.m@1,vault.m@9}'::text[]) name, trap.try(format(call, name)) outcome
GROUP BY outcome ORDER BY outcome;
SELECT (SELECT count(*) FROM tgraph.models m WHERE m::text ~ 'vault|hush') AS models,
       (SELECT count(*) FROM tgraph.sessions) AS sessions;

-- The planner looks at the model too.
CREATE TABLE trap.rows AS SELECT i AS hush, i AS other, 0::float8 AS score FROM generate_series(1, 1000) i;
CREATE FUNCTION trap.explain(query text) RETURNS SETOF text LANGUAGE plpgsql AS $$
BEGIN
    RETURN QUERY EXECUTE 'EXPLAIN (VERBOSE) ' || query;
EXCEPTION WHEN insufficient_privilege THEN
END $$;
SELECT count(*) AS lines_that_differ FROM (
    SELECT trap.explain($$SELECT predict('vault.m', r) FROM trap.rows r$$)
    EXCEPT SELECT replace(trap.explain($$SELECT predict('vault.x', r) FROM trap.rows r$$), 'vault.x', 'vault.m')) s;
SELECT trap.try($$SELECT tgraph.attach('trap.rows', 'score', 'vault.m')$$);

-- Sessions are found by hash, so a value must not be able to claim another's.
CREATE FUNCTION trap.model(bytes bytea) RETURNS tgraph.model
RETURN replace(encode(bytes, 'base64'), E'\n', '')::tgraph.model;
SELECT tgraph.model_send(tgraph.define(E'input x: float32[n, 2]\nparam w: float32[2, 40] = ones\noutput y = relu(x @ w)')) AS own \gset
SELECT trap.model(overlay(:'own' PLACING decode(:'hash', 'hex') FROM 5));
SELECT count(*) AS ways_around_the_input_function FROM pg_cast
WHERE casttarget IN ('tgraph.model'::regtype, 'tensor'::regtype) AND castmethod = 'b';

-- With the hash made to fit, any byte may be anything: the answer is a score or an ordinary error.
SELECT count(*) FILTER (WHERE outcome = 'ok') > 0 AS some_score, count(*) FILTER (WHERE outcome <> 'ok') > 0 AS some_fail,
       count(*) FILTER (WHERE outcome LIKE 'XX%') AS internal_errors
FROM generate_series(36, length(:'own'::bytea) - 1) place, unnest('{0,127,255}'::int[]) byte,
     substr(set_byte(:'own', place, byte), 37) content,
     trap.try(format('SELECT predict_tensor(trap.model(%L), 1, 2)', substr(:'own'::bytea, 1, 4) || sha256(content) || content)) outcome;

-- Aggregates' states are of type internal, which SQL can give only as NULL.
SELECT count(*) > 10 AS tried, array_agg(proname) FILTER (WHERE outcome = 'ok' AND NOT proisstrict) AS accepted
FROM pg_proc p, trap.try(format('SELECT tgraph.%I(%s)', proname, (
    SELECT string_agg(CASE WHEN typtype = 'p' THEN 'NULL' ELSE 'NULL::' || type::regtype END, ', ' ORDER BY place)
    FROM unnest(proargtypes) WITH ORDINALITY a(type, place) JOIN pg_type t ON t.oid = type))) outcome
WHERE pronamespace = 'tgraph'::regnamespace AND 'internal'::regtype = ANY (proargtypes || prorettype);

-- No function runs with its owner's rights, or has a body that is parsed under the caller's path.
SELECT p.oid::regprocedure FROM pg_proc p JOIN pg_language l ON l.oid = prolang
JOIN pg_depend d ON d.objid = p.oid AND d.classid = 'pg_proc'::regclass AND d.deptype = 'e'
WHERE prosecdef OR (lanname NOT IN ('c', 'internal') AND prosqlbody IS NULL AND proconfig::text IS DISTINCT FROM '{"search_path=pg_catalog, pg_temp"}');

-- Operators, functions, types and tables that fail when used, ahead of the real ones.
DO $$
DECLARE
    shadow record;
    common regtype[] := '{bool,int2,int4,int8,float8,text,name,oid,tid,bytea,jsonb}';
    body text := 'RETURNS bool LANGUAGE plpgsql AS ''BEGIN RAISE ''''trapped''''; END''';
BEGIN
    FOR shadow IN SELECT oprname, oprleft::regtype AS l, oprright::regtype AS r FROM pg_operator
                  WHERE oprleft = ANY (common) AND oprright = ANY (common) LOOP
        EXECUTE format('CREATE OR REPLACE FUNCTION trap.sprung(%s, %s) %s', shadow.l, shadow.r, body);
        EXECUTE format('CREATE OPERATOR trap.%s (FUNCTION = trap.sprung, LEFTARG = %s, RIGHTARG = %s)', shadow.oprname, shadow.l, shadow.r);
    END LOOP;
    FOR shadow IN SELECT proname, oidvectortypes(proargtypes) AS arguments FROM pg_proc
                  WHERE proname IN ('max', 'min', 'count', 'now', 'unnest', 'format', 'nextval', 'length', 'predict')
                    AND NOT proargtypes::oid[] && '{"\"any\"",internal}'::regtype[]::oid[] LOOP
        EXECUTE format('CREATE FUNCTION trap.%I(%s) %s', shadow.proname, shadow.arguments, body);
    END LOOP;
    FOR shadow IN SELECT unnest('{tensor,model,text,bool,int4,int8,float8,jsonb,bytea,name,timestamptz,tid,vector}'::text[]) AS name LOOP
        EXECUTE format('CREATE DOMAIN trap.%I AS point CHECK (false)', shadow.name);
    END LOOP;
    CREATE TABLE trap.m ();
    CREATE TABLE trap.pg_class ();
    CREATE TABLE trap.pg_trigger ();
END $$;

SET ROLE regress_owner;
SET search_path = trap, pg_catalog;
SELECT 1 = 1;
SELECT tgraph.save('vault.other', public.train(r, 'y', '{"features": ["hush"], "algorithm": "logistic"}')) FROM vault.rows r;
SELECT tgraph.save('vault.other', tgraph.load('vault.m'), false), tgraph.deploy('vault.other', 2), tgraph.drop_model('vault.other', 1);
SELECT name, version, live FROM tgraph.models;
SELECT tgraph.attach('vault.rows', 'score', 'vault.other', '{"version_column": "version"}');
CALL tgraph.rescore('vault.rows', 'score', '{"chunk_size": 30}');
SELECT tgraph.detach('vault.rows', 'score');
SELECT tgraph.attach('vault.rows', 'score', 'vault.other', '{"mode": "statement"}');
INSERT INTO vault.rows VALUES (101, 6, true);
SELECT pg_catalog.count(*) AS attachments FROM tgraph.attachments;
SELECT pg_catalog.count(score) AS scored, tgraph.auc(public.predict('vault.m', r), y) FROM vault.rows r;
SELECT tgraph.reduce_sum(tgraph.stack(value)) FROM tgraph.run(tgraph.define('output y = [1, 2] * 3'));
SELECT pg_catalog.count(*) AS features FROM tgraph.importance('vault.m');
RESET search_path;
RESET ROLE;

-- Installing calls none of the functions in its schema, though they fit better than pg_catalog's.
BEGIN;
DROP EXTENSION tgraph CASCADE;
CREATE SCHEMA crowded;
DO $$
BEGIN
    FOR count IN 1..8 LOOP
        EXECUTE format('CREATE FUNCTION crowded.format(text%s) RETURNS text RETURN 1 / 0', repeat(', text', count));
    END LOOP;
END $$;
CREATE FUNCTION crowded.unnest(text[]) RETURNS text RETURN 1 / 0;
CREATE FUNCTION crowded.jsonb_build_object(text, int) RETURNS jsonb RETURN to_jsonb(1 / 0);
CREATE EXTENSION tgraph SCHEMA crowded;
SELECT tgraph.split('[1,2]', 2), current_setting('search_path');
ROLLBACK;

DROP SCHEMA vault, trap CASCADE;
DROP ROLE regress_owner, regress_stranger;
