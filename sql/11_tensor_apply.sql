-- Any op of the registry on tensors.

CREATE FUNCTION tgraph.apply(op text, attributes jsonb, VARIADIC inputs tensor[]) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_apply' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tgraph.apply IS 'run an op and return its first result';

CREATE FUNCTION tgraph.apply_all(op text, attributes jsonb, results int, VARIADIC inputs tensor[])
	RETURNS tensor[]
	AS 'MODULE_PATHNAME', 'tg_tensor_apply_all' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tgraph.apply_all IS 'run an op and return several results';

