\echo Use "CREATE EXTENSION tgraph_example" to load this file. \quit

CREATE FUNCTION cap_relu(enabled bool) RETURNS void AS 'MODULE_PATHNAME' LANGUAGE c STRICT;
COMMENT ON FUNCTION cap_relu IS 'make Relu stop at 6 in this connection, or undo that';
