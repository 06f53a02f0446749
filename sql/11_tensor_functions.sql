-- Functions that make tensors, take them apart, and run any op on them.

CREATE FUNCTION tgraph.apply(op text, attributes jsonb, VARIADIC inputs tensor[]) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_apply' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tgraph.apply IS 'run an op and return its first result';

CREATE FUNCTION tgraph.apply_all(op text, attributes jsonb, results int, VARIADIC inputs tensor[])
	RETURNS tensor[]
	AS 'MODULE_PATHNAME', 'tg_tensor_apply_all' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 10;
COMMENT ON FUNCTION tgraph.apply_all IS 'run an op and return several results';

CREATE FUNCTION tgraph.zeros(shape int[], dtype text DEFAULT 'float32') RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_zeros' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.zeros IS 'a tensor of zeros';

CREATE FUNCTION tgraph.ones(shape int[], dtype text DEFAULT 'float32') RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_ones' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.ones IS 'a tensor of ones';

CREATE FUNCTION tgraph.fill(shape int[], value float8, dtype text DEFAULT 'float32') RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_fill' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.fill(int[], float8, text) IS 'a tensor of one number';

CREATE FUNCTION tgraph.fill(shape int[], value bigint, dtype text DEFAULT 'float32') RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_fill_integer' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.fill(int[], bigint, text) IS 'a tensor of one integer';

-- Like random(), whose state it draws on, it runs only in the leader of a parallel plan.
CREATE FUNCTION tgraph.random(
	shape int[], seed bigint DEFAULT NULL, distribution text DEFAULT 'uniform',
	dtype text DEFAULT 'float32'
) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_random' LANGUAGE c VOLATILE PARALLEL RESTRICTED COST 10;
COMMENT ON FUNCTION tgraph.random IS 'a tensor of random numbers, uniform from 0 to 1 or normal';

CREATE FUNCTION tgraph.from_npy(file bytea) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_from_npy' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.from_npy IS 'read a file that numpy.save wrote';

CREATE FUNCTION tgraph.to_npy(tensor) RETURNS bytea
	AS 'MODULE_PATHNAME', 'tg_tensor_to_npy' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.to_npy IS 'write a file that numpy.load reads';

CREATE FUNCTION tgraph.unstack(tensor, axis int DEFAULT 0) RETURNS SETOF tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_unstack' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE ROWS 100;
COMMENT ON FUNCTION tgraph.unstack IS 'one row for each place along an axis';

