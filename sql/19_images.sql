CREATE FUNCTION tgraph.decode_image(file bytea) RETURNS tensor
	AS 'MODULE_PATHNAME', 'tg_decode_image' LANGUAGE c IMMUTABLE STRICT PARALLEL SAFE COST 100000;
COMMENT ON FUNCTION tgraph.decode_image IS 'a JPEG or PNG file as uint8[height, width, 3]';

