-- Writing graphs, running them and looking at them.

CREATE FUNCTION tgraph.define(source text, base tgraph.model DEFAULT NULL) RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_graph_define' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10000;
COMMENT ON FUNCTION tgraph.define IS 'build a model from its definition, or add to another';

CREATE FUNCTION tgraph.run(
	model tgraph.model, inputs tensor[] DEFAULT '{}', input_names text[] DEFAULT NULL,
	output_names text[] DEFAULT NULL
) RETURNS TABLE (name text, value tensor)
	AS 'MODULE_PATHNAME', 'tg_graph_run' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 1000 ROWS 1;
COMMENT ON FUNCTION tgraph.run(tgraph.model, tensor[], text[], text[])
	IS 'feed values of a graph and fetch others';

CREATE FUNCTION tgraph.run(
	model text, inputs tensor[] DEFAULT '{}', input_names text[] DEFAULT NULL,
	output_names text[] DEFAULT NULL
) RETURNS TABLE (name text, value tensor)
	AS 'MODULE_PATHNAME', 'tg_graph_run' LANGUAGE c STABLE PARALLEL SAFE COST 1000 ROWS 1;
COMMENT ON FUNCTION tgraph.run(text, tensor[], text[], text[])
	IS 'feed values of a saved graph and fetch others';

