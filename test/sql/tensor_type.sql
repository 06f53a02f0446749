\pset format unaligned
\pset tuples_only on
-- One line for each statement: its value, or its error.
CREATE FUNCTION pg_temp.try(expression text) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
	result text;
	hint text;
BEGIN
	EXECUTE format('SELECT (%s)::text', expression) INTO result;
	RETURN result;
EXCEPTION WHEN OTHERS THEN
	GET STACKED DIAGNOSTICS hint = PG_EXCEPTION_HINT;
	RETURN rtrim(format('%s %s  %s', SQLSTATE, SQLERRM, hint));
END
$$;

-- The text form, and other tools' forms of it.
SELECT given, pg_temp.try(format('%L::tensor', given)) FROM (VALUES
	('[[1,2],[3,4]]'), ('3.5'), ('int64:[1,2]'), ('string:["a","b"]'), ('float32(0,3):[]'),
	('[NaN,Infinity,-Infinity,-0]'), ('[0.1,1e-45,3.4028235e38,16777217]'), ('float64:[0.1,5e-324]'),
	('{{1,2},{3,NULL}}'), ('[[1. 2.] [ 3.5  -inf]]'), (E' INT8 : [ 1 ,\t2. ] '), ('[True, False]'),
	('{t,f}'), ('[''a'' ''b'']'), ('string:{a,"b c"}'), ('["\u00e9\ud83d\ude00\n\"",""]'),
	('[]'), ('[[],[]]'), ('int32(2,2):[1,2,3,4]'), ('int64:[-9223372036854775808,1e3]'),
	('uint64:18446744073709551615'), ('[[[[[[[[1]]]]]]]]'),
	-- Just above a tie between two float32, which a double would hide.
	('1.00000005960464478'),
	(''), ('[1,2'), ('[1,,2]'), ('[1,]'), ('[1,2}'), ('[1] 2'), ('[a]'), ('[[1,2],[3]]'), ('[[1],2]'),
	('[1,[2]]'), ('[[],1]'), ('[1 2 ... 9]'), ('[[1] ... [9]]'), ('[[[[[[[[[1]]]]]]]]]'),
	('int8:[128]'), ('uint8:[-1]'), ('int64:[9223372036854775808]'),
	('uint64:[18446744073709551616]'), ('int32:[1.5]'), ('int32:[NaN]'), ('int32:{NULL}'), ('[1e39]'),
	('bool:[2]'), ('float16:[1]'), ('["a]'), ('["a\'), ('float32(2,3):[1]'), ('float32(0,9999999999):[]')
) cases (given);

-- Type modifiers. A literal means what was written, whatever the column's element type.
CREATE TABLE typed (a tensor(float32, 2), b tensor(float64), c tensor(int64));
SELECT format_type(atttypid, atttypmod) FROM pg_attribute WHERE attrelid = 'typed'::regclass AND attnum > 0;
INSERT INTO typed VALUES ('[1,2]', '[[0.1]]', '[1e11]');
INSERT INTO typed VALUES ('float64:[0.1,2]', ARRAY[0.123456789012], ARRAY[9007199254740993]);
COPY typed FROM stdin;
{1,2}	0.123456789012	9007199254740993
\.
SELECT * FROM typed;

-- A column of float32 keeps no memory of the digits that its literals lost.
UPDATE typed SET a = '[0.123456789012,1]';
SELECT DISTINCT a::tensor(float64) FROM typed;
DROP TABLE typed;
SELECT given, pg_temp.try(given) FROM (VALUES
	($$'[1,2,3]'::tensor(float32, 2)$$), ($$'[[1,2]]'::tensor(float32, 2)$$),
	($$'[0.123456789012]'::tensor(float64)$$), ($$'[16777217]'::tensor(int32)$$),
	($$'[1.00000001]'::tensor(int32)$$), ($$'[1.5]'::tensor(int32)$$), ($$'["a"]'::tensor(float32)$$),
	($$'[]'::tensor(string)$$), ($$'1'::tensor(real)$$), ($$'1'::tensor(float32, 2, 2)$$),
	-- Casts.
	($$ARRAY[[1,2],[3,4]]::tensor$$), ($$ARRAY[1.5,NULL]::tensor$$), ($$'{}'::float8[]::tensor$$),
	($$ARRAY[1,NULL]::tensor$$), ($$ARRAY[1,NULL]::tensor(float32)$$), ($$ARRAY[1.0,NULL]::tensor(int8)$$),
	($$'{a,b}'::varchar(3)[]::tensor$$),
	($$ARRAY[300]::tensor(uint8)$$), ($$ARRAY[1e300::float8]::tensor(float32)$$),
	($$(array_fill('Infinity'::float8, '{5000}') || -1e39::float8)::tensor(float32)$$),
	($$'[1.5]'::tensor::int[]$$), ($$'int64:[3000000000]'::tensor::int[]$$), ($$'3'::tensor::real[]$$),
	($$'[0.1]'::tensor::numeric[]$$), ($$'[[[[[[[1]]]]]]]'::tensor::real[]$$),
	($$'int8:[[7]]'::tensor::float8$$), ($$'[1,2]'::tensor::float8$$), ($$'"a"'::tensor::float8$$),
	($$'[1,NaN,-Infinity]'::tensor::jsonb$$), ($$'["NaN",null,1]'::jsonb::tensor$$),
	($$'{"a":1}'::jsonb::tensor$$), ($$'[{}]'::jsonb::tensor$$), ($$'[[1],[2,3]]'::jsonb::tensor$$),
	($$to_jsonb(ROW('int64:[[1]]'::tensor))$$),
	($$tgraph.shape('[[1,2,3]]')$$), ($$tgraph.shape('1')$$), ($$tgraph.dtype('uint16:[]')$$),
	-- Whatever is stored can be printed.
	($$tgraph.zeros('{70000000}')$$), ($$tgraph.zeros('{40000000,1,1,1,1,1,1,1}')$$),
	($$tgraph.zeros('{2147483647,2147483647}')$$), ($$tgraph.zeros('{-1}')$$)
) cases (given);

-- Random tensors of every element type and rank, over each type's whole range, survive each form.
SELECT setseed(0.25);
CREATE FUNCTION pg_temp.element(dtype text) RETURNS text LANGUAGE sql AS $$
	SELECT CASE
		WHEN dtype = 'bool' THEN (random() < 0.5)::text
		WHEN dtype = 'string' THEN to_json(substr(E'"a\\ é\n😀,]\'', (random() * 9)::int, (random() * 5)::int))::text
		WHEN dtype LIKE 'float%' AND random() < 0.1 THEN ('{NaN,Infinity,-Infinity}'::text[])[1 + floor(random() * 3)]
		WHEN dtype = 'float32' THEN (random() - 0.5)::numeric || 'e' || (random() * 70 - 35)::int
		WHEN dtype = 'float64' THEN (random() - 0.5)::numeric || 'e' || (random() * 600 - 300)::int
		ELSE floor((random()::numeric - CASE WHEN dtype LIKE 'u%' THEN 0 ELSE 0.5 END)
			* 2::numeric ^ substring(dtype FROM '\d+')::int)::text
	END
$$;
CREATE TABLE samples AS
SELECT dtype, shape, elements,
	format('%s(%s):[%s]', dtype, array_to_string(shape, ','), array_to_string(elements, ','))::tensor AS t
FROM unnest('{float32,float64,int8,int16,int32,int64,uint8,uint16,uint32,uint64,bool,string}'::text[]) dtype,
	generate_series(1, 27) trial,
	LATERAL (SELECT ARRAY(SELECT CASE WHEN random() < 0.03 THEN 0 ELSE 1 + floor(random() ^ 2 * 3)::int END
		FROM generate_series(1, trial % 9) WHERE dtype <> '') AS shape) s,
	LATERAL (SELECT ARRAY(SELECT pg_temp.element(dtype) FROM generate_series(1,
		(SELECT coalesce(round(exp(sum(ln(greatest(n, 1))))) * sign(min(n)), 1)::int FROM unnest(shape) n))) AS elements) e;
SELECT count(*), bool_or(0 = ANY (shape)), bool_and(tgraph.shape(t) = shape AND tgraph.dtype(t) = dtype) FROM samples;
SELECT 'text', bool_and(t::text::tensor = t) FROM samples;
SELECT 'npy', bool_and(tgraph.from_npy(tgraph.to_npy(t)) = t) FROM samples;
SELECT 'json', bool_and(pg_temp.try(format('%L::jsonb::tensor(%s)', t::jsonb, dtype)) = t::text)
FROM samples WHERE 0 <> ALL (shape);
SELECT 'array', bool_and(pg_temp.try(format('%L::tensor::%s[]::tensor(%s)', t, element, dtype)) = t::text)
FROM samples, LATERAL (SELECT CASE dtype WHEN 'string' THEN 'text' WHEN 'bool' THEN 'bool' WHEN 'float32' THEN 'real'
	WHEN 'float64' THEN 'float8' WHEN 'uint64' THEN 'numeric' ELSE 'bigint' END AS element) e
WHERE 0 <> ALL (shape) AND cardinality(shape) BETWEEN 1 AND 6;

-- Floats are read as SQL reads them.
SELECT bool_and(tgraph.reshape(t, '{-1}')::float8[] = CASE dtype WHEN 'float32' THEN elements::real[]::float8[] ELSE elements::float8[] END)
FROM samples WHERE dtype LIKE 'float%' AND 0 <> ALL (shape);

-- So are those of up to 20 digits, and those at and around a tie between two floats.
CREATE TEMP VIEW numerals AS
SELECT floor(random()::numeric * 1e10) || substr(floor(random()::numeric * 1e10)::text, i % 11) || 'e' || i % 47 - 30 AS word
FROM generate_series(1, 20000) i
UNION ALL
SELECT trim_scale(tie + nudge)::text
FROM unnest('{9007199254740993,9007199254740995,4503599627370496.5,1125899906842624.125,16777217,8388608.5}'::numeric[]) tie,
	unnest('{0,1e-3,-1e-3,1e-9,-1e-9,1e-12,-1e-12}'::numeric[]) nudge
UNION ALL
VALUES ('-0'), ('0x1p3'), ('.5'), ('5.'), ('1e0000000000001'), ('3.4028235677973366e38'), ('0e99999');
SELECT count(*), array_agg(word) FILTER (WHERE float8send(('float64:' || word)::tensor::float8) <> float8send(word::float8)
	OR float8send(word::tensor::float8) <> float8send(word::real)) FROM numerals;

-- The binary form.
SELECT tgraph.tensor_send('int16:[[1,-2]]'), tgraph.tensor_send('["é"]');
CREATE TABLE copied (LIKE samples);
\copy samples TO 'results/tensor_type.copy' (FORMAT binary)
\copy copied FROM 'results/tensor_type.copy' (FORMAT binary)
SELECT count(*) FROM (TABLE samples EXCEPT ALL TABLE copied) lost;

-- Damaged binary input, each as the one field of a binary COPY.
\set VERBOSITY terse
\set ECHO none
\set bytes '\\x0101000000023f800000'
\i test/fixtures/tensors/receive.sql
\set bytes '\\x0a00'
\i test/fixtures/tensors/receive.sql
\set bytes '\\x0109'
\i test/fixtures/tensors/receive.sql
\set bytes '\\x0101ffffffff'
\i test/fixtures/tensors/receive.sql
\set bytes '\\x08017fffffff'
\i test/fixtures/tensors/receive.sql
\set bytes '\\x0800ffffffff'
\i test/fixtures/tensors/receive.sql
\set bytes '\\x080000000001ff'
\i test/fixtures/tensors/receive.sql
\set ECHO all

-- NumPy's own files; and any that is cut short or changed is refused or read, never worse.
CREATE TABLE saved (plain bool, t tensor, hex text);
\copy saved FROM 'test/fixtures/tensors/npy.tsv'
SELECT count(*), bool_and(tgraph.from_npy(decode(hex, 'hex')) = t),
	bool_and(tgraph.to_npy(t) = decode(hex, 'hex')) FILTER (WHERE plain) FROM saved;
SELECT DISTINCT pg_temp.try(format('tgraph.from_npy(%L)', substr(file, 1, length)))
FROM saved, decode(hex, 'hex') file, generate_series(0, length(file) - 1) length WHERE t = 'float64:2.5';
SELECT count(*) FROM saved, decode(hex, 'hex') file, generate_series(0, 79) place, unnest('{0,57,255}'::int[]) byte
WHERE tgraph.dtype(t) = 'string' AND pg_temp.try(format('tgraph.from_npy(%L)', set_byte(file, place, byte))) LIKE 'XX%';
SELECT tgraph.from_npy(overlay(tgraph.to_npy('1') PLACING '<f2' FROM 22));
SELECT pg_temp.try($$tgraph.from_npy('PK..............')$$);

-- Equality, sorting and hashing agree.
SELECT '[0,NaN]'::tensor = '[-0,-NaN]', '[1]'::tensor = 'float64:[1]', '[1]'::tensor = '[[1]]', '[2]'::tensor < '[NaN]';
SELECT tgraph.tensor_hash('[0,NaN]') = tgraph.tensor_hash('[-0,-NaN]');
SELECT tgraph.pad(zeros, '{0,1}', 1) > tgraph.pad(-zeros, '{0,1}', 0), zeros = -zeros FROM tgraph.zeros('{600}') zeros;
INSERT INTO samples SELECT * FROM samples;
ANALYZE samples;
SELECT n_distinct <> 0 FROM pg_stats WHERE tablename = 'samples' AND attname = 't';
SET enable_sort = off;
SELECT count(*) = (SELECT count(DISTINCT t::text) FROM samples) FROM (SELECT FROM samples GROUP BY t) hashed;
RESET enable_sort;
SELECT count(DISTINCT t) = count(DISTINCT t::text) FROM samples;

-- An embedding stays in its row.
CREATE TABLE embeddings AS SELECT tgraph.random('{1536}', seed) FROM generate_series(1, 5) seed;
SELECT pg_relation_size(reltoastrelid) FROM pg_class WHERE oid = 'embeddings'::regclass;
DROP TABLE samples, copied, saved, embeddings;
