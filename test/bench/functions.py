"""Casts, small operators, metrics, explanations, images and importers, beside what else does them.

Arguments choose tables, by the names in TABLES.
"""

import io
import json
import pickle
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench import harness, tensors
from bench.harness import Connection
from bench.tensors import Array, Row, value

# isort: split
import lightgbm
import numpy as np
import onnxruntime
import xgboost
from PIL import Image
from sklearn import metrics

# Numbers a row, and rows.
SIZES = ((8, 20_000), (384, 500), (50_000, 3))

# How a row's numbers are stored, made from the real[] a. An expression reads one of these.
COLUMNS = {
    "a": "a",
    "t": "a::tensor",
    "v": "a::vector",
    "d": "a::float8[]",
    "n": "a::numeric[]",
    "k": "tgraph.round(a::tensor * 1000)::int[]",
    "j": "to_jsonb(a)",
}
VECTOR_LIMIT = 16_000

# Fetches a stored file, and does no more. A peer is charged this, as it starts from memory.
READ = "get_byte(file, 0)"

# Ours, and then other ways to the same numbers. The fastest that can take the width is the peer.
EXPRESSIONS = [
    ("a::tensor", "a::vector"),
    ("d::tensor(float32)", "d::vector", "d::real[]"),
    ("k::tensor(float32)", "k::vector", "k::real[]"),
    ("n::tensor", "n::vector", "n::real[]"),
    ("j::tensor", "j::text::vector", "translate(j::text, '[]', '{}')::real[]"),
    ("t::real[]", "v::real[]"),
    ("t::float8[]", "a::float8[]"),
    ("tgraph.cast(t, 'float64')", "a::float8[]"),
    ("t::tensor(float64)", "a::text::float8[]"),
    ("t::numeric[]", "a::numeric[]"),
    ("t::jsonb", "to_jsonb(a)"),
    ("t::json", "to_json(a)"),
    ("tgraph.shape(t)", "vector_dims(v)", "cardinality(a)"),
    ("t[3]::float8", "a[3]"),
    ("t[i % 8 + 1]::float8", "a[i % 8 + 1]"),
    ("t[2:5]", "a[2:5]"),
    ("(t = t)::int", "(v = v)::int", "(a = a)::int"),
    ("tgraph.concat(t, t)", "a || a"),
    ("t + t", "v + v"),
    ("tgraph.apply('Add', '{}', t, t)", "v + v"),
    ("t * i", "ARRAY(SELECT x * i FROM unnest(a) x)"),
    ("tgraph.matmul(t, t)", "inner_product(v, v)"),
    ("tgraph.reduce_l2(t)", "vector_norm(v)"),
    ("tgraph.max(t)", "(SELECT max(x) FROM unnest(a) x)"),
    ("tgraph.fill(tgraph.shape(t), i)", "array_fill(i::real, ARRAY[cardinality(a)])"),
    ("tgraph.unstack(t)", "unnest(a)"),
]
AGGREGATES = [
    ("tgraph.stack(t)", "array_agg(a)"),
    ("count(DISTINCT t)", "count(DISTINCT v)", "count(DISTINCT a)"),
    ("count(tgraph.tensor_hash(t))", "count(hash_array(a))"),
    ("count(tgraph.tensor_send(t))", "count(vector_send(v))", "count(array_send(a))"),
]

# SQL over the score p, the truth y and the labels guess and label, and scikit-learn's equal.
METRICS: list[tuple[str, Callable[..., float]]] = [
    ("auc(p, y)", metrics.roc_auc_score),
    ("average_precision(p, y)", metrics.average_precision_score),
    ("log_loss(p, y)", metrics.log_loss),
    ("rmse(p, y)", metrics.root_mean_squared_error),
    ("mae(p, y)", metrics.mean_absolute_error),
    ("r2(p, y)", metrics.r2_score),
    ("accuracy(guess, label)", metrics.accuracy_score),
    ("f1(guess, label)", partial(metrics.f1_score, average="macro")),
]


def seconds(connection: Connection, query: str) -> float:
    return harness.best_time(lambda: connection.execute(query.encode()), 3)


def compared(*cells: object, ours: float, theirs: float, unit: float = 1e3) -> Row:
    return *cells, ours * unit, theirs * unit, theirs / ours


def numbers(connection: Connection, query: str) -> Array:
    text = value(connection, f"SELECT left(x::text, 500) FROM ({query} LIMIT 1) q (x)")
    return np.array(re.findall(r"-?[\d.]+(?:e[-+]?\d+)?", text.split(":")[-1])[:8], dtype=float)


def source(expression: str) -> str:
    """The table with the column that an expression reads."""
    return next(f"rows_{word}" for word in re.findall(r"\w+", expression) if word in COLUMNS)


def binary_input(connection: Connection, column: str) -> float:
    with connection.cursor().copy(f"COPY rows_{column} TO STDOUT (FORMAT binary)".encode()) as copy:
        file = b"".join(bytes(piece) for piece in copy)

    def read() -> None:
        statement = f"COPY rows_{column} FROM STDIN (FORMAT binary) WHERE {column} IS NULL"
        with connection.cursor().copy(statement.encode()) as copy:
            copy.write(file)

    return harness.best_time(read, 3)


def at_width(connection: Connection, width: int, rows: int, has_vector: bool) -> Iterator[Row]:
    columns = [name for name in COLUMNS if name != "v" or (has_vector and width <= VECTOR_LIMIT)]
    for name in columns:
        connection.execute(
            f"""
            CREATE UNLOGGED TABLE rows_{name} AS SELECT 0 AS i, {COLUMNS[name]} AS {name}
            FROM (SELECT NULL::real[] AS a) empty WITH NO DATA;
            ALTER TABLE rows_{name} ALTER {name} SET STORAGE external;
            INSERT INTO rows_{name} SELECT i, {COLUMNS[name]} FROM
                (SELECT i, tgraph.random('{{{width}}}', i)::real[] AS a
                FROM generate_series(1, {rows}) i) made""".encode()
        )
    for case in EXPRESSIONS + AGGREGATES:
        times = {}
        answers = []
        for expression in case:
            if "v" in columns or not re.search(r"\bv\b|vector", expression):
                query = f"SELECT {expression} FROM {source(expression)}"
                answers.append(numbers(connection, query))
                np.testing.assert_allclose(answers[-1], answers[0], rtol=1e-4, err_msg=expression)
                times[expression] = seconds(connection, f"SELECT count(x) FROM ({query}) q (x)")
        ours = times.pop(case[0])
        if times:
            peer = min(times, key=times.__getitem__)
            names = (f"`{text}`".replace("|", r"\|") for text in (case[0], peer))
            yield compared(*names, width, ours=ours, theirs=times[peer], unit=1e6 / rows)
    peer = "v" if "v" in columns else "a"
    ours, theirs = binary_input(connection, "t"), binary_input(connection, peer)
    yield compared(
        "Binary `COPY` of `t`", f"`{peer}`", width, ours=ours, theirs=theirs, unit=1e6 / rows
    )
    connection.execute(f"DROP TABLE {', '.join(f'rows_{name}' for name in columns)}".encode())


def rows_table(connection: Connection) -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder, connection.transaction(force_rollback=True):
        has_vector = tensors.load_pgvector(connection, Path(folder)) is not None
        for width, rows in SIZES:
            yield from at_width(connection, width, rows, has_vector)


def numpy_table(connection: Connection) -> Iterator[Row]:
    def reloaded(a: Array) -> Any:
        return np.load(io.BytesIO(tensors.to_npy(a)))

    cases: list[tuple[str, Callable[[Array], Any]]] = [
        ("tgraph.from_npy(tgraph.to_npy(a))", reloaded),
        ("tgraph.reshape(a, '{-1}')", lambda a: a.flatten()),
        ("tgraph.concat(a, a, 1)", lambda a: np.concatenate((a, a), 1)),
        ("a[2:][2:]", lambda a: a[1:, 1:].copy()),
        ("a[:][7]", lambda a: a[:, 6].copy()),
    ]
    a = np.random.default_rng(0).random((1001, 997), dtype=np.float32)
    for sql, peer in cases:
        ours, result = tensors.time_in_server(connection, sql, a, a)
        np.testing.assert_array_equal(result, peer(a))
        yield compared(f"`{sql}`", ours=ours, theirs=harness.best_time(partial(peer, a), 10))


def metrics_table(connection: Connection) -> Iterator[Row]:
    for rows in (1_000, 300_000):
        connection.execute(
            f"""
            CREATE UNLOGGED TABLE scores AS
            SELECT p, random() < p AS y, (p * 20)::int AS guess, (p * 19 + random())::int AS label
            FROM (SELECT random() AS p FROM generate_series(1, {rows})) drawn""".encode()
        )
        for sql, peer in METRICS:
            prediction, truth = re.findall(r"\w+", sql)[1:]
            columns = [
                np.array(value(connection, f"SELECT array_agg({name}) FROM scores"))
                for name in (truth, prediction)
            ]
            query = f"SELECT tgraph.{sql} FROM scores"
            np.testing.assert_allclose(value(connection, query), peer(*columns), rtol=1e-9)
            scan = seconds(connection, f"SELECT sum(num_nulls({prediction}, {truth})) FROM scores")
            theirs = scan + harness.best_time(partial(peer, *columns), 2)
            yield compared(f"`{sql}`", rows, ours=seconds(connection, query), theirs=theirs)
        connection.execute("DROP TABLE scores")


def examples() -> tuple[Array, Array]:
    random = np.random.default_rng(0)
    x = random.normal(size=(4000, 21)).astype(np.float32)
    return x, np.sin(2 * x) @ random.normal(size=21) + random.normal(size=4000)


def make_files() -> dict[str, bytes]:
    """Regression models of the examples, by the tool that loads them and a description."""
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestRegressor
    from sklearn.neural_network import MLPRegressor

    x, y = examples()
    files = {}
    for trees in (3, 300):
        booster = xgboost.train({"eta": 0.05}, xgboost.DMatrix(x, y), trees)
        files[f"XGBoost, JSON, {trees} trees"] = bytes(booster.save_raw("json"))
        files[f"XGBoost, UBJSON, {trees} trees"] = bytes(booster.save_raw("ubj"))
        light = lightgbm.train({"verbose": -1, "num_leaves": 63}, lightgbm.Dataset(x, y), trees)
        files[f"LightGBM, {trees} trees"] = light.model_to_string().encode()
    for name, model in (
        ("network 21-16-1", MLPRegressor(hidden_layer_sizes=(16,), max_iter=1)),
        ("network 21-1500-1500-1", MLPRegressor(hidden_layer_sizes=(1500, 1500), max_iter=1)),
        ("forest of 30 trees", RandomForestRegressor(30, max_features=4)),
    ):
        rows = 4000 if "forest" in name else 100
        files[f"ONNX, {name}"] = to_onnx(model.fit(x[:rows], y[:rows]), x[:1]).SerializeToString()
    return files


def model_files() -> dict[str, bytes]:
    saved = harness.CACHE / "functions.pickle"
    if not saved.exists():
        saved.write_bytes(pickle.dumps(make_files()))
    return dict(pickle.loads(saved.read_bytes()))


def load(name: str, file: bytes) -> Callable[..., Any]:
    """The prediction of the file's own tool."""
    if name.startswith("XGBoost"):
        booster = xgboost.Booster(model_file=bytearray(file))
        return lambda x, **options: booster.predict(xgboost.DMatrix(x), **options)
    if name.startswith("LightGBM"):
        return lightgbm.Booster(model_str=file.decode()).predict
    settings = onnxruntime.SessionOptions()
    settings.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(file, settings)
    return lambda x: session.run(None, {"X": x})[0]


def on_file(connection: Connection, call: str, file: bytes) -> float:
    """The time of a call on the bytea file, which is read from a table."""
    connection.execute("CREATE UNLOGGED TABLE files (file bytea)")
    connection.execute("ALTER TABLE files ALTER file SET STORAGE external")
    connection.execute("INSERT INTO files VALUES (%b)", (file,))
    best = seconds(connection, f"SELECT {call} IS NULL FROM files")
    connection.execute("DROP TABLE files")
    return best


def importers_table(connection: Connection) -> Iterator[Row]:
    def first_prediction(name: str, file: bytes) -> Any:
        return load(name, file)(x)

    x = examples()[0][:1]
    call = f"predict(tgraph.import(file), '{x[0].tolist()}'::tensor)"
    connection.execute("SET tgraph.cache_size = 0")
    for name, file in model_files().items():
        answer = value(connection, f"SELECT {call} FROM (SELECT %b::bytea) q (file)", file)
        np.testing.assert_allclose(answer, first_prediction(name, file), rtol=1e-4, atol=1e-5)
        read = on_file(connection, READ, file)
        theirs = read + harness.best_time(partial(first_prediction, name, file), 3)
        yield compared(name, len(file) // 1000, ours=on_file(connection, call, file), theirs=theirs)
    connection.execute("RESET tgraph.cache_size")


def models_table(connection: Connection) -> Iterator[Row]:
    files = model_files()
    x = examples()[0][:200]
    connection.execute("CREATE UNLOGGED TABLE examples (i serial, x tensor)")
    connection.execute(
        "INSERT INTO examples (x) SELECT tgraph.unstack(tgraph.from_npy(%b))", (tensors.to_npy(x),)
    )
    shares = "tgraph.explain('functions', x)"
    run = "tgraph.run('functions', ARRAY[tgraph.unsqueeze(x, '{0}')])"
    for name, call, options in (
        ("XGBoost, UBJSON, 3 trees", shares, {"pred_contribs": True}),
        ("XGBoost, UBJSON, 300 trees", shares, {"pred_contribs": True}),
        ("LightGBM, 300 trees", shares, {"pred_contrib": True}),
        ("ONNX, network 21-16-1", run, None),
    ):
        connection.execute("SELECT tgraph.save('functions', tgraph.import(%b))", (files[name],))
        predict = load(name, files[name])
        if options is None:
            answer = value(connection, f"SELECT value::float8 FROM examples, {call} WHERE i = 1")
            expected = predict(x[:1]).item()
            theirs = harness.best_time(lambda: [predict(row[None]) for row in x])  # noqa: B023
        else:
            found = json.loads(value(connection, f"SELECT {call}::text FROM examples WHERE i = 1"))
            answer = sorted([found["base"], *found["contributions"].values()])
            expected = sorted(predict(x[:1], **options)[0])
            theirs = harness.best_time(partial(predict, x, **options), 2)
        np.testing.assert_allclose(answer, expected, atol=1e-4)
        ours = seconds(connection, f"SELECT count(y) FROM (SELECT {call} FROM examples) q (y)")
        yield compared(f"`{call.split('(')[0]}`", name, ours=ours, theirs=theirs, unit=1e6 / len(x))
    connection.execute("DROP TABLE examples; SELECT tgraph.drop_model('functions')")


def images_table(connection: Connection) -> Iterator[Row]:
    def decode(file: bytes) -> Array:
        return np.asarray(Image.open(io.BytesIO(file)))

    noise = Image.fromarray(
        np.random.default_rng(0).integers(256, size=(90, 120, 3), dtype=np.uint8)
    )
    for kind in ("JPEG", "PNG"):
        for size in ((61, 47), (1601, 1203)):
            noise.resize(size).save(saved := io.BytesIO(), kind)
            file = saved.getvalue()
            pixels = value(connection, "SELECT tgraph.to_npy(tgraph.decode_image(%b))", file)
            np.testing.assert_allclose(
                np.load(io.BytesIO(pixels)).astype(int), decode(file), atol=2
            )
            ours = on_file(connection, "tgraph.decode_image(file)", file)
            theirs = on_file(connection, READ, file) + harness.best_time(partial(decode, file))
            yield compared(f"{kind}, {size[0]}x{size[1]}", ours=ours, theirs=theirs)


# The rows, the title, and the headings ahead of the speed-up.
TABLES = {
    "rows": (
        rows_table,
        "The tensor t against the array a, pgvector's v and others",
        ["Expression", "Peer", "Width", "tgraph, µs a row", "Peer, µs a row"],
    ),
    "numpy": (
        numpy_table,
        "Moving the elements of a 1001x997 tensor",
        ["Expression", "tgraph, ms", "NumPy, ms"],
    ),
    "metrics": (
        metrics_table,
        "Metrics against the scan plus scikit-learn",
        ["Aggregate", "Rows", "tgraph, ms", "Peer, ms"],
    ),
    "importers": (
        importers_table,
        "From a file to a first prediction, against the read plus the tool",
        ["File", "kB", "tgraph, ms", "Tool, ms"],
    ),
    "models": (
        models_table,
        "Explaining against the tool's batch, and running against ONNX Runtime's single calls",
        ["Function", "Model", "tgraph, µs a row", "Tool, µs a row"],
    ),
    "images": (
        images_table,
        "Decoding against the read plus Pillow",
        ["Image", "tgraph, ms", "Peer, ms"],
    ),
}


def main() -> None:
    connection = harness.connect()
    for name in sys.argv[1:] or TABLES:
        rows, title, headings = TABLES[name]
        harness.print_table(title, [*headings, "Speed-up"], rows(connection))


if __name__ == "__main__":
    main()
