-- The type tensor: input and output, order, and casts.

CREATE TYPE tensor;

CREATE FUNCTION tgraph.tensor_in(cstring, oid, int) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_in' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_in(cstring, oid, int) IS 'I/O';

CREATE FUNCTION tgraph.tensor_out(tensor) RETURNS cstring
	AS 'MODULE_PATHNAME', 'tg_tensor_out' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_out(tensor) IS 'I/O';

CREATE FUNCTION tgraph.tensor_recv(internal, oid, int) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_tensor_recv' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_recv(internal, oid, int) IS 'I/O';

CREATE FUNCTION tgraph.tensor_send(tensor) RETURNS bytea
	AS 'MODULE_PATHNAME', 'tg_tensor_send' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_send(tensor) IS 'I/O';

CREATE FUNCTION tgraph.tensor_typmod_in(cstring[]) RETURNS int
	AS 'MODULE_PATHNAME', 'tg_tensor_typmod_in' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_typmod_in(cstring[]) IS 'I/O of the type modifier';

CREATE FUNCTION tgraph.tensor_typmod_out(int) RETURNS cstring
	AS 'MODULE_PATHNAME', 'tg_tensor_typmod_out' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_typmod_out(int) IS 'I/O of the type modifier';

CREATE FUNCTION tgraph.tensor_subscript(internal) RETURNS internal
	AS 'MODULE_PATHNAME', 'tg_tensor_subscript' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_subscript(internal) IS 'subscripting support';

-- Storage main keeps a tensor in its row for as long as the row fits in a page.
CREATE TYPE tensor (
	INPUT = tgraph.tensor_in, OUTPUT = tgraph.tensor_out,
	RECEIVE = tgraph.tensor_recv, SEND = tgraph.tensor_send,
	TYPMOD_IN = tgraph.tensor_typmod_in, TYPMOD_OUT = tgraph.tensor_typmod_out,
	SUBSCRIPT = tgraph.tensor_subscript, ALIGNMENT = double, STORAGE = main
);
COMMENT ON TYPE tensor IS 'an array of numbers, booleans or strings with up to 8 axes';

CREATE FUNCTION tgraph.shape(tensor) RETURNS int[]
	AS 'MODULE_PATHNAME', 'tg_tensor_shape' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.shape(tensor) IS 'the length of each axis';

CREATE FUNCTION tgraph.dtype(tensor) RETURNS text
	AS 'MODULE_PATHNAME', 'tg_tensor_dtype' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.dtype(tensor) IS 'the name of the element type';

-- Order.

CREATE FUNCTION tgraph.tensor_eq(tensor, tensor) RETURNS bool
	AS 'MODULE_PATHNAME', 'tg_tensor_eq' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_eq(tensor, tensor) IS 'implementation of = operator';
CREATE OPERATOR = (
	LEFTARG = tensor, RIGHTARG = tensor, FUNCTION = tgraph.tensor_eq, COMMUTATOR = =, NEGATOR = <>,
	RESTRICT = eqsel, JOIN = eqjoinsel, HASHES, MERGES
);
COMMENT ON OPERATOR = (tensor, tensor) IS 'equal in element type, shape and elements';

CREATE FUNCTION tgraph.tensor_ne(tensor, tensor) RETURNS bool
	AS 'MODULE_PATHNAME', 'tg_tensor_ne' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_ne(tensor, tensor) IS 'implementation of <> operator';
CREATE OPERATOR <> (
	LEFTARG = tensor, RIGHTARG = tensor, FUNCTION = tgraph.tensor_ne, COMMUTATOR = <>, NEGATOR = =,
	RESTRICT = neqsel, JOIN = neqjoinsel
);
COMMENT ON OPERATOR <> (tensor, tensor) IS 'not equal';

CREATE FUNCTION tgraph.tensor_lt(tensor, tensor) RETURNS bool
	AS 'MODULE_PATHNAME', 'tg_tensor_lt' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_lt(tensor, tensor) IS 'implementation of < operator';
CREATE OPERATOR < (
	LEFTARG = tensor, RIGHTARG = tensor, FUNCTION = tgraph.tensor_lt, COMMUTATOR = >, NEGATOR = >=,
	RESTRICT = scalarltsel, JOIN = scalarltjoinsel
);
COMMENT ON OPERATOR < (tensor, tensor) IS 'sorts before';

CREATE FUNCTION tgraph.tensor_le(tensor, tensor) RETURNS bool
	AS 'MODULE_PATHNAME', 'tg_tensor_le' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_le(tensor, tensor) IS 'implementation of <= operator';
CREATE OPERATOR <= (
	LEFTARG = tensor, RIGHTARG = tensor, FUNCTION = tgraph.tensor_le, COMMUTATOR = >=, NEGATOR = >,
	RESTRICT = scalarlesel, JOIN = scalarlejoinsel
);
COMMENT ON OPERATOR <= (tensor, tensor) IS 'sorts before or equal';

CREATE FUNCTION tgraph.tensor_gt(tensor, tensor) RETURNS bool
	AS 'MODULE_PATHNAME', 'tg_tensor_gt' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_gt(tensor, tensor) IS 'implementation of > operator';
CREATE OPERATOR > (
	LEFTARG = tensor, RIGHTARG = tensor, FUNCTION = tgraph.tensor_gt, COMMUTATOR = <, NEGATOR = <=,
	RESTRICT = scalargtsel, JOIN = scalargtjoinsel
);
COMMENT ON OPERATOR > (tensor, tensor) IS 'sorts after';

CREATE FUNCTION tgraph.tensor_ge(tensor, tensor) RETURNS bool
	AS 'MODULE_PATHNAME', 'tg_tensor_ge' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_ge(tensor, tensor) IS 'implementation of >= operator';
CREATE OPERATOR >= (
	LEFTARG = tensor, RIGHTARG = tensor, FUNCTION = tgraph.tensor_ge, COMMUTATOR = <=, NEGATOR = <,
	RESTRICT = scalargesel, JOIN = scalargejoinsel
);
COMMENT ON OPERATOR >= (tensor, tensor) IS 'sorts after or equal';

CREATE FUNCTION tgraph.tensor_cmp(tensor, tensor) RETURNS int
	AS 'MODULE_PATHNAME', 'tg_tensor_cmp' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_cmp(tensor, tensor) IS 'less-equal-greater';

CREATE FUNCTION tgraph.tensor_hash(tensor) RETURNS int
	AS 'MODULE_PATHNAME', 'tg_tensor_hash' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_hash(tensor) IS 'hash';

CREATE FUNCTION tgraph.tensor_hash_extended(tensor, bigint) RETURNS bigint
	AS 'MODULE_PATHNAME', 'tg_tensor_hash_extended' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_hash_extended(tensor, bigint) IS 'hash';

CREATE OPERATOR CLASS tgraph.tensor_ops DEFAULT FOR TYPE tensor USING btree AS
	OPERATOR 1 <, OPERATOR 2 <=, OPERATOR 3 =, OPERATOR 4 >=, OPERATOR 5 >,
	FUNCTION 1 tgraph.tensor_cmp(tensor, tensor);
COMMENT ON OPERATOR CLASS tgraph.tensor_ops USING btree IS 'by element type, shape and elements';
COMMENT ON OPERATOR FAMILY tgraph.tensor_ops USING btree IS 'by element type, shape and elements';
CREATE OPERATOR CLASS tgraph.tensor_ops DEFAULT FOR TYPE tensor USING hash AS
	OPERATOR 1 =,
	FUNCTION 1 tgraph.tensor_hash(tensor), FUNCTION 2 tgraph.tensor_hash_extended(tensor, bigint);
COMMENT ON OPERATOR CLASS tgraph.tensor_ops USING hash IS 'by element type, shape and elements';
COMMENT ON OPERATOR FAMILY tgraph.tensor_ops USING hash IS 'by element type, shape and elements';

-- Casts. Those to tensor see the type modifier, so they convert straight to its element type.
SET LOCAL search_path = pg_catalog, pg_temp;
DO $$
DECLARE
	source text;
	target text;
	symbol text;
	context text;
	signature text;
	script text := '';
BEGIN
	FOR source, target, symbol, context IN
		WITH arrays (name) AS (
			VALUES ('float4[]'), ('float8[]'), ('int2[]'), ('int4[]'), ('int8[]'), ('numeric[]'),
				('bool[]'), ('text[]')
		)
		SELECT name, 'tensor', 'tg_tensor_cast_from_array', 'ASSIGNMENT' FROM arrays
		UNION ALL
		SELECT 'tensor', name, 'tg_tensor_cast_to_array', 'ASSIGNMENT' FROM arrays
		UNION ALL
		VALUES ('tensor', 'tensor', 'tg_tensor_modify', 'IMPLICIT'),
			('varchar[]', 'tensor', 'tg_tensor_cast_from_array', 'ASSIGNMENT'),
			('jsonb', 'tensor', 'tg_tensor_cast_from_jsonb', 'ASSIGNMENT'),
			('tensor', 'jsonb', 'tg_tensor_cast_to_jsonb', 'ASSIGNMENT'),
			('tensor', 'json', 'tg_tensor_cast_to_json', 'ASSIGNMENT'),
			('tensor', 'float8', 'tg_tensor_cast_to_float8', 'ASSIGNMENT')
	LOOP
		signature := CASE target
			WHEN 'tensor' THEN format('tgraph.to_tensor(%s, int)', source)
			ELSE format('tgraph.tensor_to_%s(tensor)', replace(target, '[]', '_array'))
		END;
		script := script || format(
			'CREATE FUNCTION %1$s RETURNS %3$s AS %4$L, %5$L LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
			COMMENT ON FUNCTION %1$s IS ''convert %2$s to %3$s'';
			CREATE CAST (%2$s AS %3$s) WITH FUNCTION %1$s AS %6$s;
			COMMENT ON CAST (%2$s AS %3$s) IS ''convert %2$s to %3$s'';',
			signature, source, target, 'MODULE_PATHNAME', symbol, context);
	END LOOP;
	SET LOCAL search_path = @extschema@, pg_temp;
	EXECUTE script;
END
$$;

