-- Bad indexes, shapes, types and attributes are refused, saying what was expected and what was found.
CREATE FUNCTION pg_temp.problem(op text, attributes jsonb, inputs text, results int) RETURNS text
LANGUAGE plpgsql AS $$
BEGIN
	RETURN 'accepted: ' || tgraph.apply_all(op, attributes, results,
		VARIADIC ARRAY(SELECT nullif(trim(t), '-')::tensor FROM string_to_table(inputs, ';') t))::text;
EXCEPTION WHEN OTHERS THEN
	RETURN SQLSTATE || ' ' || SQLERRM;
END $$;

\pset format unaligned
\pset tuples_only on
SELECT pg_temp.problem(op, attributes::jsonb, inputs, CASE op WHEN 'Split' THEN 2 ELSE 1 END)
FROM (VALUES
	('Add', '{}', '[1,2]; [1,2,3]'),
	('Add', '{}', 'float64:[1]; int64:[1]'),
	('Sqrt', '{}', 'string:"4"'),
	('And', '{}', 'int8:1; int8:1'),
	('Where', '{}', '1; 2; 3'),
	('Div', '{}', 'int32:[1,2]; int32:[1,0]'),
	('Mod', '{}', 'uint8:1; uint8:0'),
	('Gelu', '{"approximate": "roughly"}', '1'),
	('Cast', '{}', '1'),
	('Cast', '{"to": 10}', '1'),
	('Cast', '{"to": "float32"}', 'string:"12 apples"'),
	('BitCast', '{"to": "bool"}', 'uint8:7'),
	('Reshape', '{}', '[1,2,3]; int64:[2,-1]'),
	('Reshape', '{}', '[1,2]; int64:[-1,-1]'),
	('Reshape', '{}', '[1]; int64:[4294967296,4294967296]'),
	('Squeeze', '{}', '[1,2]; int64:[0]'),
	('Unsqueeze', '{}', '[1]; int64:[0,-3]'),
	('Unsqueeze', '{}', '[1]; int64:[0,1,2,3,4,5,6,7]'),
	('Dropout', '{}', '[1]; 0.5; bool:true'),
	('ConstantOfShape', '{}', 'int64:[-1]'),
	('ConstantOfShape', '{}', 'int64:[100000,1000000]'),
	('Range', '{}', 'int64:0; int64:5; int64:0'),
	('Range', '{}', '0; Infinity; 1'),
	('Transpose', '{"perm": [0, 0]}', '[[1]]'),
	('Transpose', '{"perm": [0]}', '[[1]]'),
	('Slice', '{}', '[1]; int64:[0]; int64:[1,1]'),
	('Slice', '{}', '[1]; int64:[0,0]; int64:[1,1]'),
	('Slice', '{}', '[1]; int64:[0]; int64:[1]; int64:[0]; int64:[0]'),
	('Expand', '{}', '[1,2]; int64:[3]'),
	('Tile', '{}', '[1,2]; int64:[9223372036854775807]'),
	('DepthToSpace', '{"blocksize": 2}', '[[[[1]]]]'),
	('Concat', '{"axis": 0}', '[[1,2]]; [[1,2,3]]'),
	('Split', '{}', '[1,2,3]; int64:[4,-1]'),
	('Pad', '{}', '[1,2]; int64:[-2,-1]'),
	('Pad', '{"mode": "edge"}', 'float32(0):[]; int64:[1,0]'),
	('Gather', '{}', '[1,2]; int64:[2]'),
	('Gather', '{}', '[1,2]; int32:-3'),
	('Gather', '{"axis": 1}', '[1,2]; int64:0'),
	('GatherElements', '{}', '[[1,2]]; int64:[[0,0,0]]'),
	('GatherND', '{}', '[[1,2]]; int64:[[0,2]]'),
	('GatherND', '{}', '[1,2]; int64:[[0,0]]'),
	('ScatterElements', '{}', '[1,2]; int64:[-9223372036854775808]; [1]'),
	('ScatterND', '{}', '[[1,2]]; int64:[[0]]; [[1]]'),
	('ReverseSequence', '{}', '[[1],[2]]; int64:[3]'),
	('OneHot', '{}', 'int64:0; int64:0; [0,1]'),
	('Compress', '{}', '[1]; bool:[false,true]'),
	('TopK', '{}', '[1,2]; int64:[3]'),
	('ReduceSum', '{}', '[1]; int64:[1]'),
	('ReduceMean', '{}', 'int32(0):[]'),
	('ArgMax', '{}', 'float32(0):[]'),
	('Softmax', '{}', 'int32:[1]'),
	('Einsum', '{"equation": "ij,jk"}', '[[1,2]]; [[1],[2],[3]]'),
	('Einsum', '{"equation": "i->j"}', '[1]'),
	('Einsum', '{"equation": "i,i"}', '[1]'),
	('Det', '{}', '[[1,2]]'),
	('SoftmaxCrossEntropyLoss', '{}', '[[1,2]]; int64:[2]'),
	('DequantizeLinear', '{}', 'int8:[[1,2,3]]; [1,2]'),
	('DFT', '{}', '[[1]]; int64:0'),
	('MaxUnpool', '{"kernel_shape": [2]}', '[[[1]]]; int64:[[[2]]]'),
	('Tokenizer', '{"tokenexp": "\\w+|\\S+"}', 'string:["don''t"]'),
	('Tokenizer', '{"tokenexp": "x(a?b|c*[b-d])"}', 'string:["xb"]'),
	('Tokenizer', '{"tokenexp": "\\w+|[^\\w\\s]+(?:!|-{1,2})?"}', 'string:["don''t"]'),
	('Tokenizer', jsonb_build_object('tokenexp', repeat('\b', 99))::text, 'string:["a"]'),
	('RegexFullMatch', '{"pattern": "(a)\\1"}', 'string:"aa"')
) cases (op, attributes, inputs);
