-- The type tgraph.model.

CREATE TYPE tgraph.model;

CREATE FUNCTION tgraph.model_in(cstring) RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_model_in' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.model_in(cstring) IS 'I/O';

CREATE FUNCTION tgraph.model_out(tgraph.model) RETURNS cstring
	AS 'MODULE_PATHNAME', 'tg_model_out' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.model_out(tgraph.model) IS 'I/O';

CREATE FUNCTION tgraph.model_recv(internal) RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_model_recv' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.model_recv(internal) IS 'I/O';

CREATE FUNCTION tgraph.model_send(tgraph.model) RETURNS bytea
	AS 'MODULE_PATHNAME', 'tg_model_send' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.model_send(tgraph.model) IS 'I/O';

-- Weights hardly compress, and the header of an uncompressed value can be read alone.
CREATE TYPE tgraph.model (
	INPUT = tgraph.model_in, OUTPUT = tgraph.model_out,
	RECEIVE = tgraph.model_recv, SEND = tgraph.model_send,
	ALIGNMENT = double, STORAGE = external
);
COMMENT ON TYPE tgraph.model IS 'a compute graph with its weights and metadata';

