-- The aggregate train, and the history of a training.

CREATE FUNCTION tgraph.pass_state(bytea, internal)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_pass_state' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.pass_state(bytea, internal) IS 'aggregate deserial function';

CREATE FUNCTION tgraph.train_step(internal, record, text)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_train_step' LANGUAGE c STABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.train_step(internal, record, text) IS 'aggregate transition function';

CREATE FUNCTION tgraph.train_step(internal, record, text, jsonb)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_train_step' LANGUAGE c STABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.train_step(internal, record, text, jsonb) IS 'aggregate transition function';

CREATE FUNCTION tgraph.train_combine(internal, internal)
	RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_train_combine' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.train_combine(internal, internal) IS 'aggregate combine function';

CREATE FUNCTION tgraph.train_serialize(internal)
	RETURNS bytea
	AS 'MODULE_PATHNAME', 'tg_train_serialize' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.train_serialize(internal) IS 'aggregate serial function';

CREATE FUNCTION tgraph.train_final(internal)
	RETURNS tgraph.model
	AS 'MODULE_PATHNAME', 'tg_train_final' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.train_final(internal) IS 'aggregate final function';

-- A state holds all of its group's rows, which SSPACE warns the planner of.
CREATE AGGREGATE train(example record, target text) (
	SFUNC = tgraph.train_step, STYPE = internal, SSPACE = 262144,
	FINALFUNC = tgraph.train_final, FINALFUNC_MODIFY = READ_WRITE,
	COMBINEFUNC = tgraph.train_combine,
	SERIALFUNC = tgraph.train_serialize, DESERIALFUNC = tgraph.pass_state,
	PARALLEL = SAFE
);
COMMENT ON AGGREGATE train(record, text) IS 'learns a model from rows';

CREATE AGGREGATE train(example record, target text, options jsonb) (
	SFUNC = tgraph.train_step, STYPE = internal, SSPACE = 262144,
	FINALFUNC = tgraph.train_final, FINALFUNC_MODIFY = READ_WRITE,
	COMBINEFUNC = tgraph.train_combine,
	SERIALFUNC = tgraph.train_serialize, DESERIALFUNC = tgraph.pass_state,
	PARALLEL = SAFE
);
COMMENT ON AGGREGATE train(record, text, jsonb) IS 'learns a model from rows';

CREATE FUNCTION tgraph.history(model text)
	RETURNS TABLE (step int, metric text, training float8, validation float8)
	AS 'MODULE_PATHNAME', 'tg_history' LANGUAGE c STABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.history(text) IS 'what training measured at each epoch or round';

CREATE FUNCTION tgraph.history(model tgraph.model)
	RETURNS TABLE (step int, metric text, training float8, validation float8)
	AS 'MODULE_PATHNAME', 'tg_history' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.history(tgraph.model) IS 'what training measured at each epoch or round';
