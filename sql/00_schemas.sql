\echo Use "CREATE EXTENSION tgraph" to load this file. \quit

-- This script runs as a superuser, with a schema on its path that others may have filled. A function
-- there whose argument types fit better wins over pg_catalog's. So expressions name their functions'
-- schemas, and a DO block composes its statements with only pg_catalog on the path.

CREATE SCHEMA tgraph;
GRANT USAGE ON SCHEMA tgraph TO PUBLIC;
COMMENT ON SCHEMA tgraph IS 'tgraph''s functions and views';

