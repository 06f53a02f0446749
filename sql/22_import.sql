
-- Importing models

CREATE FUNCTION tgraph.import(bytes bytea, options jsonb DEFAULT '{}') RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_sql_import' LANGUAGE c STABLE STRICT PARALLEL SAFE COST 100000;
COMMENT ON FUNCTION tgraph.import(bytea, jsonb)
	IS 'reads a model from the content of an ONNX, XGBoost, LightGBM or TensorFlow file';

CREATE FUNCTION tgraph.import_files(paths text[], contents bytea[], options jsonb DEFAULT '{}')
	RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_sql_import_files' LANGUAGE c STABLE STRICT PARALLEL SAFE COST 100000;
COMMENT ON FUNCTION tgraph.import_files(text[], bytea[], jsonb)
	IS 'reads a model from the contents of several files';

CREATE FUNCTION tgraph.import_path(path text, options jsonb DEFAULT '{}') RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_sql_import_path' LANGUAGE c VOLATILE STRICT PARALLEL SAFE COST 100000;
COMMENT ON FUNCTION tgraph.import_path(text, jsonb)
	IS 'reads a model from a file or folder on the server; needs pg_read_server_files';
