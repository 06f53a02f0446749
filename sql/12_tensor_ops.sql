-- Functions and operators that are one op each. src/api/tensor_function.c reads all that it needs
-- from a declaration: the name is the op's, arguments without a name are its operands, and those
-- with one are its attributes. A reduction may go without its prefix. So a new function is one
-- row here.
--
-- Operands are promoted to a common element type; for _float that is a float, and for _total it
-- has 64 bits unless it is a float.
SET LOCAL search_path = pg_catalog, pg_temp;
DO $$
DECLARE
	one CONSTANT text[] := ARRAY['tensor'];
	two CONSTANT text[] := ARRAY['tensor, tensor'];
	with_alpha CONSTANT text[] := ARRAY['tensor, alpha float8 DEFAULT NULL'];
	pairs CONSTANT text[] := ARRAY[
		'tensor, tensor', 'tensor, float8', 'tensor, int', 'tensor, bigint',
		'float8, tensor', 'int, tensor', 'bigint, tensor'
	];
	over_axes CONSTANT text[] := ARRAY[
		'tensor, axes int[] DEFAULT NULL, keepdims bool DEFAULT false',
		'tensor, axis int, keepdims bool DEFAULT false',
		'tensor, axes text, keepdims bool DEFAULT false' -- settles an untyped '{0,1}'
	];
	-- max(t, 1) is element-wise, so that reduction takes its axes by name.
	named_axes CONSTANT text[] :=
		ARRAY['tensor, keepdims bool DEFAULT false, axis int DEFAULT NULL, axes int[] DEFAULT NULL'];
	along_axis CONSTANT text[] := ARRAY['tensor, axis int DEFAULT NULL, keepdims bool DEFAULT false'];
	names text;
	promotion text;
	signatures text[];
	purpose text;
	name text;
	arguments text;
	symbol text;
	script text := '';
BEGIN
	FOR names, promotion, signatures, purpose IN VALUES
		('abs', '', one, 'the absolute value of each element'),
		('neg', '', one, 'each element negated'),
		('sign', '', one, '-1, 0 or 1 for the sign of each element'),
		('floor', '', one, 'each element rounded down'),
		('ceil', '', one, 'each element rounded up'),
		('round', '', one, 'each element rounded to the nearest integer, halves to even'),
		('square', '', one, 'the square of each element'),
		('sqrt', '_float', one, 'the square root of each element'),
		('rsqrt', '_float', one, '1 / sqrt(x) for each element'),
		('reciprocal', '_float', one, '1 / x for each element'),
		('exp', '_float', one, 'e to the power of each element'),
		('expm1', '_float', one, 'exp(x) - 1 for each element, accurate near 0'),
		('log', '_float', one, 'the natural logarithm of each element'),
		('log2', '_float', one, 'the logarithm to base 2 of each element'),
		('log10', '_float', one, 'the logarithm to base 10 of each element'),
		('log1p', '_float', one, 'log(1 + x) for each element, accurate near 0'),
		('erf', '_float', one, 'the error function of each element'),
		('sin', '_float', one, 'the sine of each element, in radians'),
		('cos', '_float', one, 'the cosine of each element, in radians'),
		('tan', '_float', one, 'the tangent of each element, in radians'),
		('asin', '_float', one, 'the inverse sine of each element'),
		('acos', '_float', one, 'the inverse cosine of each element'),
		('atan', '_float', one, 'the inverse tangent of each element'),
		('sinh', '_float', one, 'the hyperbolic sine of each element'),
		('cosh', '_float', one, 'the hyperbolic cosine of each element'),
		('tanh', '_float', one, 'the hyperbolic tangent of each element'),
		('asinh', '_float', one, 'the inverse hyperbolic sine of each element'),
		('acosh', '_float', one, 'the inverse hyperbolic cosine of each element'),
		('atanh', '_float', one, 'the inverse hyperbolic tangent of each element'),
		('degrees', '_float', one, 'each element from radians to degrees'),
		('radians', '_float', one, 'each element from degrees to radians'),
		('is_nan', '_float', one, 'whether each element is NaN'),
		('is_inf', '_float', one, 'whether each element is infinite'),
		('clip', '', ARRAY['tensor, min float8 DEFAULT NULL, max float8 DEFAULT NULL'],
			'each element held between min and max'),
		('cast', '', ARRAY['tensor, "to" text'],
			'each element converted to the element type named, fractions truncated'),

		('relu', '', one, 'max(x, 0) for each element'),
		('sigmoid', '_float', one, '1 / (1 + exp(-x)) for each element'),
		('softplus', '_float', one, 'log(1 + exp(x)) for each element'),
		('softsign', '_float', one, 'x / (1 + abs(x)) for each element'),
		('selu', '_float', one, '1.0507 * elu(x, 1.6733) for each element'),
		('elu', '_float', with_alpha,
			'x where it is positive, else alpha * (exp(x) - 1); alpha defaults to 1'),
		('leaky_relu', '_float', with_alpha,
			'x where it is positive, else alpha * x; alpha defaults to 0.01'),
		('thresholded_relu', '_float', with_alpha,
			'x where it is above alpha, else 0; alpha defaults to 1'),
		('prelu', '_float', ARRAY['tensor, tensor', 'tensor, float8'],
			'x where it is positive, else x times the second argument'),
		('gelu', '_float', ARRAY['tensor, approximate text DEFAULT NULL'],
			'x times the normal distribution function of x; approximate is none or tanh'),

		('add', '', pairs, 'a + b for each pair of elements'),
		('sub', '', pairs, 'a - b for each pair of elements'),
		('mul', '', pairs, 'a * b for each pair of elements'),
		('div', '', pairs, 'a / b for each pair of elements; integers are truncated'),
		('pow', '', pairs, 'a to the power of b for each pair of elements'),
		('mod', '', ARRAY(SELECT pair || ', fmod bool DEFAULT true' FROM unnest(pairs) pair),
			'the remainder of a / b for each pair of elements, with the sign of a, or of b if fmod is false'),
		('min', '', pairs, 'the smaller of each pair of elements'),
		('max', '', pairs, 'the larger of each pair of elements'),
		('equal', '', pairs, 'whether a = b for each pair of elements'),
		('less', '', pairs, 'whether a < b for each pair of elements'),
		('less_or_equal', '', pairs, 'whether a <= b for each pair of elements'),
		('greater', '', pairs, 'whether a > b for each pair of elements'),
		('greater_or_equal', '', pairs, 'whether a >= b for each pair of elements'),
		('and', '', two, 'whether both of each pair of booleans are true'),
		('or', '', two, 'whether either of each pair of booleans is true'),
		('xor', '', two, 'whether each pair of booleans differs'),
		('not', '', one, 'each boolean negated'),
		('where', '', ARRAY['tensor, tensor, tensor'],
			'elements of the second tensor where the first is true, else of the third'),

		('reduce_sum sum', '_total', over_axes, 'the sum over some axes, or all'),
		('reduce_prod prod', '_total', over_axes, 'the product over some axes, or all'),
		('reduce_mean mean', '_float', over_axes, 'the mean over some axes, or all'),
		('reduce_min', '', over_axes, 'the smallest element over some axes, or all'),
		('reduce_max', '', over_axes, 'the largest element over some axes, or all'),
		('min', '', named_axes, 'the smallest element over the axes given by name, or all'),
		('max', '', named_axes, 'the largest element over the axes given by name, or all'),
		('reduce_l2', '_float', over_axes, 'the Euclidean norm over some axes, or all'),
		('reduce_log_sum_exp', '_float', over_axes, 'log(sum(exp(x))) over some axes, or all'),
		('argmin', '', along_axis, 'the place, from 0, of the smallest element along an axis, or of all'),
		('argmax', '', along_axis, 'the place, from 0, of the largest element along an axis, or of all'),
		('softmax', '_float', ARRAY['tensor, axis int DEFAULT -1'],
			'exp(x) scaled to a sum of 1 along an axis'),
		('log_softmax', '_float', ARRAY['tensor, axis int DEFAULT -1'],
			'the logarithm of softmax along an axis'),

		('matmul', '', two, 'the matrix product, also of vectors and of stacks of matrices'),
		('reshape', '', ARRAY['tensor, shape int[], allowzero bool DEFAULT true'],
			'the same elements in another shape; one length may be -1'),
		('expand', '', ARRAY['tensor, shape int[]'], 'a tensor repeated by broadcasting it with a shape'),
		('squeeze', '', ARRAY['tensor, axes int[] DEFAULT NULL'],
			'a tensor without some axes of length 1, or without all'),
		('unsqueeze', '', ARRAY['tensor, axes int[]'], 'a tensor with new axes of length 1'),
		('slice', '', ARRAY['tensor, starts int[], ends int[], axes int[] DEFAULT NULL, steps int[] DEFAULT NULL'],
			'the part from starts up to but not including ends, counted from 0'),
		('flatten', '', ARRAY['tensor, axis int DEFAULT 1'],
			'a matrix whose rows span the axes from axis on'),
		('transpose', '', ARRAY['tensor, perm int[] DEFAULT NULL'],
			'a tensor with its axes in the order of perm, or reversed'),
		('concat', '', ARRAY['tensor, tensor, axis int DEFAULT 0', 'tensor[], axis int DEFAULT 0'],
			'tensors joined along an axis'),
		('gather', '', ARRAY['tensor, indices int[], axis int DEFAULT 0'],
			'the parts at some places along an axis, counted from 0'),
		('pad', '', ARRAY['tensor, pads int[], value float8 DEFAULT NULL, mode text DEFAULT NULL'],
			'a tensor with a border; pads is its widths before each axis, and then after each')
	LOOP
		FOREACH name IN ARRAY string_to_array(names, ' ') LOOP
			FOREACH arguments IN ARRAY signatures LOOP
				script := script || format(
					'CREATE FUNCTION tgraph.%1$I(%2$s) RETURNS tensor
						AS %4$L, %5$L LANGUAGE c IMMUTABLE PARALLEL SAFE COST 5;
					COMMENT ON FUNCTION tgraph.%1$I(%3$s) IS %6$L;',
					name, arguments, regexp_replace(arguments, ' DEFAULT [^,]*', '', 'g'),
					'MODULE_PATHNAME', 'tg_tensor_function' || promotion, purpose);
			END LOOP;
		END LOOP;
	END LOOP;

	FOR symbol, name, purpose IN VALUES
		('+', 'add', 'add'), ('-', 'sub', 'subtract'), ('*', 'mul', 'multiply'), ('/', 'div', 'divide')
	LOOP
		FOREACH arguments IN ARRAY pairs LOOP
			script := script || format(
				'CREATE OPERATOR %1$s (LEFTARG = %3$s, RIGHTARG = %4$s, FUNCTION = tgraph.%2$s);
				COMMENT ON OPERATOR %1$s (%3$s, %4$s) IS ''%5$s each pair of elements, with broadcasting'';',
				symbol, name, split_part(arguments, ', ', 1), split_part(arguments, ', ', 2), purpose);
		END LOOP;
	END LOOP;
	SET LOCAL search_path = @extschema@, pg_temp;
	EXECUTE script;
END
$$;

CREATE OPERATOR - (RIGHTARG = tensor, FUNCTION = tgraph.neg);
COMMENT ON OPERATOR - (NONE, tensor) IS 'negate each element';

CREATE FUNCTION tgraph.concat(VARIADIC tensor[]) RETURNS tensor
	LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE RETURN tgraph.concat($1, axis => 0);
COMMENT ON FUNCTION tgraph.concat(tensor[]) IS 'tensors joined along their first axis';

-- pg_upgrade cannot restore a body that uses an unnamed parameter beside named ones.
CREATE FUNCTION tgraph.split(whole tensor, parts int, axis int DEFAULT 0) RETURNS tensor[]
	LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
	RETURN tgraph.apply_all('Split', pg_catalog.jsonb_build_object('axis', axis), parts, whole);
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

SET LOCAL search_path = pg_catalog, pg_temp;
DO $$
DECLARE
	a text;
	b text;
	script text := '';
BEGIN
	FOR a, b IN VALUES ('tensor', 'tensor'), ('tensor', 'number'), ('number', 'tensor') LOOP
		script := script || format(
			'CREATE FUNCTION tgraph.pow_(%1$s, %2$s) RETURNS tensor
				AS %3$L, ''tg_tensor_function'' LANGUAGE c IMMUTABLE PARALLEL SAFE COST 5;
			COMMENT ON FUNCTION tgraph.pow_(%1$s, %2$s) IS ''implementation of ^ operator'';
			CREATE OPERATOR ^ (LEFTARG = %1$s, RIGHTARG = %2$s, FUNCTION = tgraph.pow_);
			COMMENT ON OPERATOR ^ (%1$s, %2$s) IS ''raise each element to a power, with broadcasting'';',
			format('tgraph.%s_operand', a), format('tgraph.%s_operand', b), 'MODULE_PATHNAME');
	END LOOP;
	SET LOCAL search_path = @extschema@, pg_temp;
	EXECUTE script;
END
$$;
