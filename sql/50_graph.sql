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

CREATE FUNCTION tgraph.set_weights(model tgraph.model, names text[], tensors tensor[])
	RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_graph_set_weights' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10000;
COMMENT ON FUNCTION tgraph.set_weights(tgraph.model, text[], tensor[])
	IS 'a copy of a model with other weights';

CREATE FUNCTION tgraph.set_weights(model text, names text[], tensors tensor[])
	RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_graph_set_weights' LANGUAGE c STABLE STRICT PARALLEL SAFE COST 10000;
COMMENT ON FUNCTION tgraph.set_weights(text, text[], tensor[])
	IS 'a copy of a model with other weights';

CREATE FUNCTION tgraph.dot(model tgraph.model) RETURNS text
	AS 'MODULE_PATHNAME', 'tg_graph_dot' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION tgraph.dot(tgraph.model) IS 'a picture of the graph, for Graphviz';

CREATE FUNCTION tgraph.dot(model text) RETURNS text
	AS 'MODULE_PATHNAME', 'tg_graph_dot' LANGUAGE c STABLE STRICT PARALLEL SAFE COST 1000;
COMMENT ON FUNCTION tgraph.dot(text) IS 'a picture of the graph, for Graphviz';

