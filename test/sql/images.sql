-- Decoding images, against Pillow. JPEG libraries may round a level differently.
CREATE TEMP TABLE encoded (name text, file text, pixels text);
\copy encoded FROM 'test/fixtures/images/images.csv' (FORMAT csv)
CREATE TEMP TABLE images AS SELECT name, decode(file, 'base64') AS file, pixels::tensor FROM encoded;
SELECT name, tgraph.shape(image), tgraph.dtype(image), tgraph.shape(image) = tgraph.shape(pixels)
       AND tgraph.reduce_max(tgraph.abs(tgraph.cast(image, 'float32') - pixels))::float8 <= (name LIKE 'jpeg%')::int AS agrees
FROM images, tgraph.decode_image(file) image;

-- ONNX's own op leaves an image unturned, and has a choice of channels.
CREATE FUNCTION pg_temp.decoder(file bytea, format text) RETURNS float8[]
RETURN tgraph.apply('ImageDecoder', jsonb_build_object('pixel_format', format),
                    tgraph.cast(ARRAY(SELECT get_byte(file, i) FROM generate_series(0, length(file) - 1) i)::tensor, 'uint8'))::float8[];
SELECT rgb = pixels::float8[] AS rgb, bgr[2][3][1] = rgb[2][3][3] AND bgr[2][3][3] = rgb[2][3][1] AS bgr,
       grey[2][3][1] = round(0.299 * rgb[2][3][1] + 0.587 * rgb[2][3][2] + 0.114 * rgb[2][3][3]) AS grey, array_dims(grey)
FROM images, pg_temp.decoder(file, 'RGB') rgb, pg_temp.decoder(file, 'BGR') bgr, pg_temp.decoder(file, 'Grayscale') grey
WHERE name = 'png RGB';
SELECT array_dims(pg_temp.decoder(file, 'RGB')), tgraph.shape(pixels) FROM images WHERE name = 'jpeg turned 6';

-- A classifier of 2 by 2 images that names the brightest channel, with decoding put in front of it.
SELECT tgraph.save('tint', tgraph.define($$
    input photo: string
    small = resize(cast(decode_image(photo), to = float32), sizes = [2, 2], axes = [0, 1])
    pixels = unsqueeze(transpose(small / 255, perm = [2, 0, 1]), [0])
$$, tgraph.import(tgraph.export(tgraph.define($$
    input pixels: float32[n, 3, 2, 2]
    output tint = softmax(reduce_mean(pixels, axes = [2, 3], keepdims = 0))
$$)), '{"classes": ["red", "green", "blue"]}')));
SELECT * FROM tgraph.signature('tint');
SELECT name, predict_label('tint', file) = (
           SELECT (ARRAY['red', 'green', 'blue'])[c] FROM generate_series(1, 3) c, LATERAL (SELECT pixels::float8[] AS p) p
           ORDER BY p[1][2][c] + p[1][4][c] + p[3][2][c] + p[3][4][c] DESC LIMIT 1) AS agrees
FROM images WHERE name IN ('png RGB', 'png palette', 'jpeg RGB', 'jpeg progressive');
SELECT predict_label('tint', NULL::bytea) AS of_null, tgraph.shape(predict_tensor('tint', file)) FROM images WHERE name = 'png L';
SELECT tgraph.define(E'input x: float32[n, 5]\npixels = x + 1', tgraph.define(E'input pixels: float32[n, 4]\noutput y = -pixels'));
SELECT tgraph.define('pixels = y + 1', tgraph.define(E'input pixels: float32[n, 4]\noutput y = -pixels'));

-- Every cut and every changed byte gives an image or a clear error; a cut within the pixels, an error.
CREATE FUNCTION outcome(file bytea) RETURNS text LANGUAGE plpgsql AS $$
BEGIN
    PERFORM tgraph.decode_image(file);
    RETURN 'image';
EXCEPTION WHEN invalid_binary_representation OR program_limit_exceeded THEN
    RETURN 'refused';
END $$;
SELECT DISTINCT outcome(substr(file, 1, cut)) FROM images, generate_series(0, length(file) - 3) cut
WHERE name IN ('png RGB', 'jpeg RGB', 'jpeg progressive');
SELECT DISTINCT outcome(set_byte(file, place, get_byte(file, place) # 16)) FROM images, generate_series(0, length(file) - 1) place
WHERE name IN ('png turned', 'jpeg turned 6') ORDER BY 1;
SELECT tgraph.decode_image('GIF89a');
SELECT tgraph.decode_image(substr(file, 1, 60)) FROM images WHERE name = 'png RGB';
SELECT tgraph.decode_image(overlay(file PLACING '\x20012000' FROM position('\xffc0' IN file) + 5)) FROM images WHERE name = 'jpeg RGB';

SELECT tgraph.drop_model('tint');
DROP FUNCTION outcome;
