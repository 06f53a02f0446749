"""Times predict on inputs that it was not tuned to, against the scan plus ONNX Runtime.

The scan is the least that SQL needs to hand the features over: it reads the columns, and casts
numerics and looks up JSON keys. Arguments, or the words of BENCH_ONLY, choose rows by their titles.
"""

import itertools
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bench import harness, scoring  # isort: skip

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from bench.scoring import COLUMNS, FEATURES, Array

ROWS = 50_000
CHECKED = 300


@dataclass
class Probe:
    title: str
    model: bytes
    table: str  # the query that fills it, from the table "source"
    features: str = "t"
    scan: str = COLUMNS
    width: int = 28
    rows: int = ROWS
    call: str = "predict('probe', {})"
    options: dict[str, Any] = field(default_factory=lambda: {"features": FEATURES})
    change: Callable[[Array], Array] = lambda x: x  # what the table's query does to the numbers
    kernels: str = "auto"


def each(template: str, names: Sequence[str] = FEATURES) -> str:
    return ", ".join(template.format(name) for name in names)


def probes() -> Iterator[Probe]:
    small, _ = scoring.make_dense(28, 128, 64, 1)
    xgboost = scoring.CASES[4]
    xgboost.estimator()
    trees = xgboost.path.read_bytes()
    typed = "SELECT id, {} FROM source".format
    plain = typed(COLUMNS)
    yield Probe("float8 columns", small, typed(each("{0}::float8 AS {0}")))
    yield Probe("integer columns", small, typed(each("ceil({0})::int AS {0}")), change=np.ceil)
    numerics = typed(each("{0}::float8::numeric(9, 7) AS {0}"))
    yield Probe("numeric columns", small, numerics, scan=each("{}::float8"), rows=20_000)
    yield Probe("columns after a text column", small, typed(f"md5(id::text), {COLUMNS}"))
    yield Probe("columns in another order", small, typed(each("{}", FEATURES[::-1])))
    kinds = itertools.cycle(("int", "float8", "int8", "real", "int2"))
    mixed = ", ".join(f"ceil({name})::{next(kinds)} AS {name}" for name in FEATURES)
    yield Probe("columns of five types", small, typed(mixed), change=np.ceil)
    yield Probe("expressions", small, plain, each("{} * 1"), each("{} * 1"))
    yield Probe("ARRAY[...] of columns", small, plain, f"ARRAY[{COLUMNS}]")
    for kind in ("real[]", "float8[]", "tensor"):
        yield Probe(f"a {kind} column", small, typed(f"ARRAY[{COLUMNS}]::{kind} AS x"), "x", "x")
    keys = each("(x -> '{}')::float8")
    yield Probe("a jsonb column", small, typed("to_jsonb(source) AS x"), "x", keys, rows=10_000)
    sparse = typed(each("CASE WHEN {0} < 0 THEN {0} END AS {0}"))
    yield Probe("half NULL, trees", trees, sparse, change=lambda x: np.where(x < 0, x, np.nan))
    yield Probe("network, AVX2 against its AVX-512", small, plain, kernels="avx2")
    yield Probe("trees, AVX2", trees, plain, kernels="avx2")

    for widths, rows in (((3, 7, 1), ROWS), ((37, 53, 1), ROWS), ((1000, 64, 1), 4000)):
        names = [f"x{j}" for j in range(widths[0])]
        # A function takes at most 100 arguments.
        parts = [f"num_nulls({each('{}', names[j : j + 100])})" for j in range(0, len(names), 100)]
        title, model = f"network {'-'.join(map(str, widths))}", scoring.make_dense(*widths)[0]
        probe = Probe(
            title, model, typed(each("{}", names)), "t", ", ".join(parts), widths[0], rows
        )
        probe.options = {"features": names}
        yield probe

    many, _ = scoring.make_dense(28, 64, 100)
    yield Probe("100 classes, probabilities", many, plain, call="(predict_proba('probe', {}))[100]")
    yield Probe("100 classes, label", many, plain, call="predict_label('probe', {})::int")


def fill(db: harness.Connection, table: str, query: str, width: int, rows: int) -> Array:
    """Makes the table from random numbers, and returns them."""
    x = np.random.default_rng(3).normal(size=(rows, width)).astype(np.float32)
    columns = each("x{} real", [str(j) for j in range(width)])
    db.execute(f"CREATE TEMP TABLE source (id int, {columns})")
    scoring.copy_floats(db, "source", x)
    scoring.create_table(db, table, query)
    db.execute("DROP TABLE source")
    return x


def check(db: harness.Connection, call: str, source: str, expected: Array) -> None:
    found = db.execute(f"SELECT {call} FROM {source} WHERE id < {CHECKED} ORDER BY id")
    np.testing.assert_allclose([row[0] for row in found], expected[:CHECKED], atol=1e-5)


def compare(
    db: harness.Connection, title: str, call: str, scan: str, source: str, library: scoring.Work
) -> list[object]:
    rows = db.execute("SELECT count(*) FROM t").fetchall()[0][0]
    values = (f"num_nulls({scan})", call)
    queries = (scoring.query(db, f"SELECT count({value}) FROM {source}", rows) for value in values)
    bare, ours, theirs = scoring.race(*queries, library, seconds=0.8)
    return [title, bare, theirs, ours, (bare + theirs) / ours]


def largest(score: scoring.Scorer, x: Array) -> Array:
    places: Array = score(x).argmax(axis=1, keepdims=True)
    return places


def measure(db: harness.Connection, probe: Probe) -> list[object]:
    x = probe.change(fill(db, "t", probe.table, probe.width, probe.rows))
    scoring.save(db, "probe", probe.model, **probe.options)
    score = scoring.session_scorer(scoring.open_session(probe.model))
    call = probe.call.format(probe.features)
    if "label" in call:
        score = partial(largest, score)
    db.execute(f"SET tgraph.kernels = {probe.kernels}")
    check(db, call, "t", score(x[:CHECKED])[:, -1])
    result = compare(db, probe.title, call, probe.scan, "t", scoring.batched(score, x, 0.01))
    db.execute("RESET tgraph.kernels; DROP TABLE t")
    return result


def text_features(db: harness.Connection) -> Iterator[list[object]]:
    """Eight categories of 20 levels, one-hot encoded for a logistic model."""
    levels, names = [f"level {level}" for level in range(20)], FEATURES[:8]
    weights = np.random.default_rng(4).normal(size=(160, 1)).astype(np.float32)
    nodes = [
        helper.make_node("OneHotEncoder", ["x"], ["a"], domain="ai.onnx.ml", cats_strings=levels),
        helper.make_node("Flatten", ["a"], ["b"]),
        helper.make_node("MatMul", ["b", "w"], ["c"]),
        helper.make_node("Sigmoid", ["c"], ["y"]),
    ]
    graph = helper.make_graph(
        nodes,
        "categories",
        [helper.make_tensor_value_info("x", TensorProto.STRING, ["n", 8])],
        [helper.make_tensor_value_info("y", TensorProto.FLOAT, ["n", 1])],
        [numpy_helper.from_array(weights, "w")],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    model = helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
    columns = each("'level ' || floor(abs({0}) * 8) AS {0}", names)
    fill(db, "t", f"SELECT id, {columns} FROM source", 8, ROWS)
    x = np.array(db.execute(f"SELECT {each('{}', names)} FROM t ORDER BY id").fetchall(), object)
    scoring.save(db, "probe", model, features=names)
    score = scoring.session_scorer(scoring.open_session(model))
    check(db, "predict('probe', t)", "t", score(x[:CHECKED])[:, 0])
    library = scoring.batched(score, x, 0.01)
    yield compare(db, "text columns", "predict('probe', t)", each("{}", names), "t", library)
    db.execute("DROP TABLE t")


def per_group(db: harness.Connection) -> Iterator[list[object]]:
    """200 models in a table. ONNX Runtime gathers each group's rows into one batch."""
    groups, size = 200, ROWS // 200
    models = [scoring.Network(28, seed=seed).finish(28, 32, 1)[0] for seed in range(groups)]
    scorers = [scoring.session_scorer(scoring.open_session(model)) for model in models]
    db.execute("CREATE TABLE stores (store int PRIMARY KEY, model tgraph.model)")
    for store, model in enumerate(models):
        db.execute("INSERT INTO stores VALUES (%s, tgraph.import(%b))", [store, model])
    db.execute("ANALYZE stores")

    for title, order in (("rows grouped", "id"), ("rows shuffled", "md5(id::text)")):
        x = fill(db, "t", f"SELECT id / {size} AS store, * FROM source ORDER BY {order}", 28, ROWS)
        places = np.array(db.execute("SELECT id FROM t").fetchall())[:, 0].argsort()
        stored = x[places.argsort()]

        def score_all(stored: Array = stored, places: Array = places) -> list[Array]:
            parts = places.reshape(groups, size)
            return [score(stored[part]) for score, part in zip(scorers, parts, strict=True)]

        call, source = f"predict(model, {COLUMNS})", "t JOIN stores USING (store)"
        check(db, call, source, np.concatenate(score_all())[:, 0])
        library = (score_all, ROWS)
        yield compare(db, f"a model per group, {title}", call, f"model, {COLUMNS}", source, library)
        db.execute("DROP TABLE t")
    db.execute("DROP TABLE stores")


def results(db: harness.Connection, only: Sequence[str]) -> Iterator[list[object]]:
    def chosen(title: str) -> bool:
        return not only or any(word in title for word in only)

    best = db.execute("SELECT kernels FROM tgraph.engine").fetchall()[0][0]
    for probe in probes():
        if chosen(probe.title) and (probe.kernels == "auto" or best == "avx512"):
            yield measure(db, probe)
    if chosen("text columns"):
        yield from text_features(db)
    if chosen("a model per group"):
        yield from per_group(db)


if __name__ == "__main__":
    harness.print_table(
        "Scoring other inputs, in µs a row; the network is 28-128-64-1 unless another is named",
        ["Input", "Scan", "ONNX Runtime, batched", "tgraph, whole query", "Ratio"],
        results(harness.connect(), sys.argv[1:] or os.environ.get("BENCH_ONLY", "").split()),
    )
