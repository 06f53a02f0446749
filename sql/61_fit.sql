-- Backpropagation: gradients of a graph, and training its parameters.

CREATE FUNCTION tgraph.gradient(model tgraph.model, "of" text, wrt text[]) RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_graph_gradient' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10000;
COMMENT ON FUNCTION tgraph.gradient(tgraph.model, text, text[])
	IS 'add the gradients of a value to a model''s outputs';

CREATE FUNCTION tgraph.gradient(model text, "of" text, wrt text[]) RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_graph_gradient' LANGUAGE c STABLE STRICT PARALLEL SAFE COST 10000;
COMMENT ON FUNCTION tgraph.gradient(text, text, text[])
	IS 'add the gradients of a value to a saved model''s outputs';

CREATE FUNCTION tgraph.fit_combine(internal, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_fit_combine' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.fit_combine(internal, internal) IS 'aggregate combine function';

CREATE FUNCTION tgraph.fit_serialize(internal) RETURNS bytea
	AS 'MODULE_PATHNAME', 'tg_fit_serialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.fit_serialize(internal) IS 'aggregate serial function';

CREATE FUNCTION tgraph.fit_final(internal) RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_fit_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.fit_final(internal) IS 'aggregate final function';

CREATE FUNCTION tgraph.fit_step(internal, tgraph.model, "any", "any") RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_fit_step' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.fit_step(internal, tgraph.model, "any", "any")
	IS 'aggregate transition function';
CREATE AGGREGATE tgraph.fit(model tgraph.model, x "any", y "any") (
	SFUNC = tgraph.fit_step, STYPE = internal, SSPACE = 262144,
	FINALFUNC = tgraph.fit_final, FINALFUNC_MODIFY = READ_WRITE, COMBINEFUNC = tgraph.fit_combine,
	SERIALFUNC = tgraph.fit_serialize, DESERIALFUNC = tgraph.pass_state, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.fit(tgraph.model, "any", "any")
	IS 'train a model''s parameters by backpropagation';

CREATE FUNCTION tgraph.fit_step(internal, tgraph.model, "any", "any", jsonb) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_fit_step' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.fit_step(internal, tgraph.model, "any", "any", jsonb)
	IS 'aggregate transition function';
CREATE AGGREGATE tgraph.fit(model tgraph.model, x "any", y "any", options jsonb) (
	SFUNC = tgraph.fit_step, STYPE = internal, SSPACE = 262144,
	FINALFUNC = tgraph.fit_final, FINALFUNC_MODIFY = READ_WRITE, COMBINEFUNC = tgraph.fit_combine,
	SERIALFUNC = tgraph.fit_serialize, DESERIALFUNC = tgraph.pass_state, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.fit(tgraph.model, "any", "any", jsonb)
	IS 'train a model''s parameters by backpropagation';

CREATE FUNCTION tgraph.fit_step(internal, text, "any", "any") RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_fit_step' LANGUAGE c STABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.fit_step(internal, text, "any", "any")
	IS 'aggregate transition function';
CREATE AGGREGATE tgraph.fit(model text, x "any", y "any") (
	SFUNC = tgraph.fit_step, STYPE = internal, SSPACE = 262144,
	FINALFUNC = tgraph.fit_final, FINALFUNC_MODIFY = READ_WRITE, COMBINEFUNC = tgraph.fit_combine,
	SERIALFUNC = tgraph.fit_serialize, DESERIALFUNC = tgraph.pass_state, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.fit(text, "any", "any")
	IS 'train a saved model''s parameters by backpropagation';

CREATE FUNCTION tgraph.fit_step(internal, text, "any", "any", jsonb) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_fit_step' LANGUAGE c STABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.fit_step(internal, text, "any", "any", jsonb)
	IS 'aggregate transition function';
CREATE AGGREGATE tgraph.fit(model text, x "any", y "any", options jsonb) (
	SFUNC = tgraph.fit_step, STYPE = internal, SSPACE = 262144,
	FINALFUNC = tgraph.fit_final, FINALFUNC_MODIFY = READ_WRITE, COMBINEFUNC = tgraph.fit_combine,
	SERIALFUNC = tgraph.fit_serialize, DESERIALFUNC = tgraph.pass_state, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.fit(text, "any", "any", jsonb)
	IS 'train a saved model''s parameters by backpropagation';

