\echo Use "CREATE EXTENSION tgraph" to load this file. \quit

CREATE SCHEMA tgraph;
GRANT USAGE ON SCHEMA tgraph TO PUBLIC;
COMMENT ON SCHEMA tgraph IS 'tgraph''s functions and views';

