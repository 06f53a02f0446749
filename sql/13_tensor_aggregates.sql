-- The aggregates sum, avg and stack.

CREATE FUNCTION tgraph.tensor_sum_add(internal, tensor) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_tensor_sum_add' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tgraph.tensor_sum_add IS 'aggregate transition function';

CREATE FUNCTION tgraph.tensor_avg_add(internal, tensor) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_tensor_avg_add' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tgraph.tensor_avg_add IS 'aggregate transition function';

CREATE FUNCTION tgraph.tensor_stack_add(internal, tensor) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_tensor_stack_add' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tgraph.tensor_stack_add IS 'aggregate transition function';

CREATE FUNCTION tgraph.tensor_sum_combine(internal, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_tensor_sum_combine' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_sum_combine IS 'aggregate combine function';

CREATE FUNCTION tgraph.tensor_stack_combine(internal, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_tensor_stack_combine' LANGUAGE c IMMUTABLE PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_stack_combine IS 'aggregate combine function';

CREATE FUNCTION tgraph.tensor_state_send(internal) RETURNS bytea
	AS 'MODULE_PATHNAME', 'tg_tensor_state_send' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_state_send IS 'aggregate serial function';

CREATE FUNCTION tgraph.tensor_sum_receive(bytea, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_tensor_sum_receive' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_sum_receive IS 'aggregate deserial function';

CREATE FUNCTION tgraph.tensor_stack_receive(bytea, internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_tensor_stack_receive' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_stack_receive IS 'aggregate deserial function';

CREATE FUNCTION tgraph.tensor_sum_final(internal) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_sum_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_sum_final IS 'aggregate final function';

CREATE FUNCTION tgraph.tensor_avg_final(internal) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_avg_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_avg_final IS 'aggregate final function';

CREATE FUNCTION tgraph.tensor_stack_final(internal) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_stack_final' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_stack_final IS 'aggregate final function';

CREATE AGGREGATE sum(tensor) (
	STYPE = internal, SFUNC = tgraph.tensor_sum_add, FINALFUNC = tgraph.tensor_sum_final,
	COMBINEFUNC = tgraph.tensor_sum_combine, SERIALFUNC = tgraph.tensor_state_send,
	DESERIALFUNC = tgraph.tensor_sum_receive, PARALLEL = SAFE
);
COMMENT ON AGGREGATE sum(tensor) IS 'element-wise sum of tensors';

CREATE AGGREGATE avg(tensor) (
	STYPE = internal, SFUNC = tgraph.tensor_avg_add, FINALFUNC = tgraph.tensor_avg_final,
	COMBINEFUNC = tgraph.tensor_sum_combine, SERIALFUNC = tgraph.tensor_state_send,
	DESERIALFUNC = tgraph.tensor_sum_receive, PARALLEL = SAFE
);
COMMENT ON AGGREGATE avg(tensor) IS 'element-wise mean of tensors';

CREATE AGGREGATE tgraph.stack(tensor) (
	STYPE = internal, SFUNC = tgraph.tensor_stack_add, FINALFUNC = tgraph.tensor_stack_final,
	COMBINEFUNC = tgraph.tensor_stack_combine, SERIALFUNC = tgraph.tensor_state_send,
	DESERIALFUNC = tgraph.tensor_stack_receive, PARALLEL = SAFE
);
COMMENT ON AGGREGATE tgraph.stack(tensor) IS 'tensors joined along a new first axis';

