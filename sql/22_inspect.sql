-- Looking into a model, and into the engine.

CREATE FUNCTION tgraph.export(model text)
	RETURNS bytea
	AS 'MODULE_PATHNAME', 'tg_export' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.export(text) IS 'one self-contained ONNX file';

CREATE FUNCTION tgraph.export(model tgraph.model)
	RETURNS bytea
	AS 'MODULE_PATHNAME', 'tg_export' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.export(tgraph.model) IS 'one self-contained ONNX file';

CREATE FUNCTION tgraph.signature(model text)
	RETURNS TABLE (direction text, name text, dtype text, shape int[])
	AS 'MODULE_PATHNAME', 'tg_signature' LANGUAGE c STABLE STRICT PARALLEL SAFE ROWS 3;
COMMENT ON FUNCTION tgraph.signature(text) IS 'the inputs and outputs';

CREATE FUNCTION tgraph.signature(model tgraph.model)
	RETURNS TABLE (direction text, name text, dtype text, shape int[])
	AS 'MODULE_PATHNAME', 'tg_signature' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 3;
COMMENT ON FUNCTION tgraph.signature(tgraph.model) IS 'the inputs and outputs';

CREATE FUNCTION tgraph.nodes(model text)
	RETURNS TABLE (name text, op text, device text, inputs text[], outputs text[],
		attributes jsonb, shapes text[])
	AS 'MODULE_PATHNAME', 'tg_nodes' LANGUAGE c STABLE STRICT PARALLEL SAFE ROWS 100;
COMMENT ON FUNCTION tgraph.nodes(text) IS 'the nodes of the graph';

CREATE FUNCTION tgraph.nodes(model tgraph.model)
	RETURNS TABLE (name text, op text, device text, inputs text[], outputs text[],
		attributes jsonb, shapes text[])
	AS 'MODULE_PATHNAME', 'tg_nodes' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 100;
COMMENT ON FUNCTION tgraph.nodes(tgraph.model) IS 'the nodes of the graph';

CREATE FUNCTION tgraph.weights(model text)
	RETURNS TABLE (name text, value tensor, trainable bool)
	AS 'MODULE_PATHNAME', 'tg_weights' LANGUAGE c STABLE STRICT PARALLEL SAFE ROWS 20;
COMMENT ON FUNCTION tgraph.weights(text) IS 'the constants of the graph';

CREATE FUNCTION tgraph.weights(model tgraph.model)
	RETURNS TABLE (name text, value tensor, trainable bool)
	AS 'MODULE_PATHNAME', 'tg_weights' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 20;
COMMENT ON FUNCTION tgraph.weights(tgraph.model) IS 'the constants of the graph';

CREATE FUNCTION tgraph.plan(model text)
	RETURNS TABLE (step int, name text, op text, kernel text, shapes text[])
	AS 'MODULE_PATHNAME', 'tg_plan' LANGUAGE c STABLE STRICT PARALLEL SAFE ROWS 20;
COMMENT ON FUNCTION tgraph.plan(text) IS 'the compiled steps for one row';

CREATE FUNCTION tgraph.plan(model tgraph.model)
	RETURNS TABLE (step int, name text, op text, kernel text, shapes text[])
	AS 'MODULE_PATHNAME', 'tg_plan' LANGUAGE c STABLE STRICT PARALLEL SAFE ROWS 20;
COMMENT ON FUNCTION tgraph.plan(tgraph.model) IS 'the compiled steps for one row';

CREATE FUNCTION tgraph.list_sessions()
	RETURNS TABLE (model text, bytes bigint, calls bigint, rows bigint, shared_bytes bigint,
		kernels text, hash text)
	AS 'MODULE_PATHNAME', 'tg_list_sessions' LANGUAGE c VOLATILE PARALLEL RESTRICTED ROWS 10;
COMMENT ON FUNCTION tgraph.list_sessions() IS 'the rows of tgraph.sessions';

CREATE VIEW tgraph.sessions AS SELECT * FROM tgraph.list_sessions();
GRANT SELECT ON tgraph.sessions TO PUBLIC;
COMMENT ON VIEW tgraph.sessions IS 'the models that this connection has loaded';

CREATE FUNCTION tgraph.list_ops()
	RETURNS TABLE (name text, domain text, min_inputs int, max_inputs int, attributes text[],
		composite bool, gradient bool)
	AS 'MODULE_PATHNAME', 'tg_list_ops' LANGUAGE c STABLE PARALLEL SAFE ROWS 200;
COMMENT ON FUNCTION tgraph.list_ops() IS 'the rows of tgraph.ops';

CREATE VIEW tgraph.ops AS SELECT * FROM tgraph.list_ops();
GRANT SELECT ON tgraph.ops TO PUBLIC;
COMMENT ON VIEW tgraph.ops IS 'the ops that a graph may use';

CREATE FUNCTION tgraph.describe_engine()
	RETURNS TABLE (version text, cpu_features text[], kernels text, blas text)
	AS 'MODULE_PATHNAME', 'tg_describe_engine' LANGUAGE c STABLE PARALLEL SAFE ROWS 1;
COMMENT ON FUNCTION tgraph.describe_engine() IS 'the row of tgraph.engine';

CREATE VIEW tgraph.engine AS SELECT * FROM tgraph.describe_engine();
GRANT SELECT ON tgraph.engine TO PUBLIC;
COMMENT ON VIEW tgraph.engine IS 'the version, the processor and the libraries in use';

