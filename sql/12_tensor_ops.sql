-- Functions and operators that are one op each. src/api/tensor_function.c reads all that it needs
-- from a declaration: the name is the op's, arguments without a name are its operands, and those
-- with one are its attributes. A reduction may go without its prefix. So a new function is one
-- name, or one row, here.
--
-- Operands are promoted to a common element type; for _float that is a float, and for _total it
-- has 64 bits unless it is a float.
DO $$
DECLARE
	pairs CONSTANT text[] := ARRAY[
		'tensor, tensor', 'tensor, float8', 'tensor, int', 'tensor, bigint',
		'float8, tensor', 'int, tensor', 'bigint, tensor'
	];
	over_axes CONSTANT text[] := ARRAY[
		'tensor, axes int[] DEFAULT NULL, keepdims bool DEFAULT false',
		'tensor, axis int, keepdims bool DEFAULT false',
		'tensor, axes text, keepdims bool DEFAULT false' -- settles an untyped '{0,1}'
	];
	names text;
	promotion text;
	signatures text[];
	name text;
	arguments text;
	symbol text;
BEGIN
	FOR names, promotion, signatures IN VALUES
		('abs neg sign floor ceil round square relu', '', ARRAY['tensor']),
		('sqrt rsqrt reciprocal exp expm1 log log2 log10 log1p erf', '_float', ARRAY['tensor']),
		('sin cos tan asin acos atan degrees radians', '_float', ARRAY['tensor']),
		('sinh cosh tanh asinh acosh atanh', '_float', ARRAY['tensor']),
		('sigmoid softplus softsign selu is_nan is_inf', '_float', ARRAY['tensor']),
		('leaky_relu thresholded_relu elu', '_float', ARRAY['tensor, alpha float8 DEFAULT NULL']),
		('gelu', '_float', ARRAY['tensor, approximate text DEFAULT NULL']),
		('prelu', '_float', ARRAY['tensor, tensor', 'tensor, float8']),
		('clip', '', ARRAY['tensor, min float8 DEFAULT NULL, max float8 DEFAULT NULL']),
		('cast', '', ARRAY['tensor, "to" text']),

		('add sub mul div pow min max', '', pairs),
		('equal less less_or_equal greater greater_or_equal', '', pairs),
		('mod', '', ARRAY(SELECT pair || ', fmod bool DEFAULT true' FROM unnest(pairs) pair)),
		('and or xor', '', ARRAY['tensor, tensor']),
		('not', '', ARRAY['tensor']),
		('where', '', ARRAY['tensor, tensor, tensor']),

		('reduce_sum reduce_prod sum prod', '_total', over_axes),
		('reduce_min reduce_max', '', over_axes),
		-- max(t, 1) is element-wise, so these take their axes by name.
		('min max', '', ARRAY['tensor, keepdims bool DEFAULT false, axis int DEFAULT NULL, axes int[] DEFAULT NULL']),
		('mean reduce_mean reduce_l2 reduce_log_sum_exp', '_float', over_axes),
		('argmin argmax', '', ARRAY['tensor, axis int DEFAULT NULL, keepdims bool DEFAULT false']),
		('softmax log_softmax', '_float', ARRAY['tensor, axis int DEFAULT -1']),

		('matmul', '', ARRAY['tensor, tensor']),
		('reshape', '', ARRAY['tensor, shape int[], allowzero bool DEFAULT true']),
		('expand', '', ARRAY['tensor, shape int[]']),
		('squeeze', '', ARRAY['tensor, axes int[] DEFAULT NULL']),
		('unsqueeze', '', ARRAY['tensor, axes int[]']),
		('slice', '', ARRAY['tensor, starts int[], ends int[], axes int[] DEFAULT NULL, steps int[] DEFAULT NULL']),
		('flatten', '', ARRAY['tensor, axis int DEFAULT 1']),
		('transpose', '', ARRAY['tensor, perm int[] DEFAULT NULL']),
		('concat', '', ARRAY['tensor, tensor, axis int DEFAULT 0', 'tensor[], axis int DEFAULT 0']),
		('gather', '', ARRAY['tensor, indices int[], axis int DEFAULT 0']),
		('pad', '', ARRAY['tensor, pads int[], value float8 DEFAULT NULL, mode text DEFAULT NULL'])
	LOOP
		FOREACH name IN ARRAY string_to_array(names, ' ') LOOP
			FOREACH arguments IN ARRAY signatures LOOP
				EXECUTE format(
					'CREATE FUNCTION tgraph.%1$I(%2$s) RETURNS tensor
						AS %4$L, %5$L LANGUAGE c IMMUTABLE PARALLEL SAFE COST 5;
					COMMENT ON FUNCTION tgraph.%1$I(%3$s) IS ''the op %1$s on tensors''',
					name, arguments, regexp_replace(arguments, ' DEFAULT [^,]*', '', 'g'),
					'MODULE_PATHNAME', 'tg_tensor_function' || promotion);
			END LOOP;
		END LOOP;
	END LOOP;

	FOR symbol, name IN VALUES ('+', 'add'), ('-', 'sub'), ('*', 'mul'), ('/', 'div') LOOP
		FOREACH arguments IN ARRAY pairs LOOP
			EXECUTE format(
				'CREATE OPERATOR %1$s (LEFTARG = %3$s, RIGHTARG = %4$s, FUNCTION = tgraph.%2$s);
				COMMENT ON OPERATOR %1$s (%3$s, %4$s) IS ''%2$s, with broadcasting''',
				symbol, name, split_part(arguments, ', ', 1), split_part(arguments, ', ', 2));
		END LOOP;
	END LOOP;
END
$$;

CREATE OPERATOR - (RIGHTARG = tensor, FUNCTION = tgraph.neg);
COMMENT ON OPERATOR - (NONE, tensor) IS 'negate';


CREATE FUNCTION tgraph.concat(VARIADIC tensor[]) RETURNS tensor
	LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN tgraph.concat($1, axis => 0);
COMMENT ON FUNCTION tgraph.concat(tensor[]) IS 'tensors joined along their first axis';

-- pg_upgrade cannot restore a body that uses an unnamed parameter beside named ones.
CREATE FUNCTION tgraph.split(whole tensor, parts int, axis int DEFAULT 0) RETURNS tensor[]
	LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
	RETURN tgraph.apply_all('Split', jsonb_build_object('axis', axis), parts, whole);
COMMENT ON FUNCTION tgraph.split IS 'a tensor cut into parts of one length, but for the last';

-- PostgreSQL can resolve $1 ^ $2 and '2' ^ '3' only while every ^ takes types of the numeric
-- category. Clients would read a tensor of that category as a number, so ^ takes a twin of the type.
-- Its plain number is a domain, which unlike float8 is not preferred for the literal in t ^ '[1,2]'.
CREATE TYPE tgraph.tensor_operand;

CREATE FUNCTION tgraph.tensor_operand_in(cstring, oid, int) RETURNS tgraph.tensor_operand
	AS 'MODULE_PATHNAME', 'tg_tensor_in' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_operand_in IS 'I/O';

CREATE FUNCTION tgraph.tensor_operand_out(tgraph.tensor_operand) RETURNS cstring
	AS 'MODULE_PATHNAME', 'tg_tensor_out' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE;
COMMENT ON FUNCTION tgraph.tensor_operand_out IS 'I/O';

CREATE TYPE tgraph.tensor_operand (
	INPUT = tgraph.tensor_operand_in, OUTPUT = tgraph.tensor_operand_out, LIKE = tensor, CATEGORY = 'N'
);
COMMENT ON TYPE tgraph.tensor_operand IS 'a tensor beside the ^ operator';

CREATE CAST (tensor AS tgraph.tensor_operand) WITHOUT FUNCTION AS IMPLICIT;
COMMENT ON CAST (tensor AS tgraph.tensor_operand) IS 'convert tensor to an operand of ^';

CREATE DOMAIN tgraph.number_operand AS float8;
COMMENT ON DOMAIN tgraph.number_operand IS 'a number beside a tensor and the ^ operator';

DO $$
DECLARE
	a text;
	b text;
BEGIN
	FOR a, b IN VALUES ('tensor', 'tensor'), ('tensor', 'number'), ('number', 'tensor') LOOP
		EXECUTE format(
			'CREATE FUNCTION tgraph.pow_(%1$s, %2$s) RETURNS tensor
				AS %3$L, ''tg_tensor_function'' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 5;
			COMMENT ON FUNCTION tgraph.pow_(%1$s, %2$s) IS ''implementation of ^ operator'';
			CREATE OPERATOR ^ (LEFTARG = %1$s, RIGHTARG = %2$s, FUNCTION = tgraph.pow_);
			COMMENT ON OPERATOR ^ (%1$s, %2$s) IS ''pow, with broadcasting''',
			format('tgraph.%s_operand', a), format('tgraph.%s_operand', b), 'MODULE_PATHNAME');
	END LOOP;
END
$$;
