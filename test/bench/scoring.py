"""Times predict against the bare scan plus the best library, and against ONNX Runtime from C.

Arguments, or the words of BENCH_ONLY, choose among: logistic small large cnn xgboost forest also.
"""

import contextlib
import ctypes
import itertools
import json
import os
import pickle
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

from bench import harness  # isort: skip

import numpy as np
import onnx
import onnxruntime
from onnx import TensorProto, helper, numpy_helper

Array = np.ndarray[Any, Any]
Scorer = Callable[[Array], Array]
Work = tuple[Callable[[], object], int]  # and how many rows it does

FEATURES = [f"x{j}" for j in range(28)]
COLUMNS = ", ".join(FEATURES)
TABLE_ROWS = 200_000
IMAGE_ROWS = 6_000
MICRO = 1e6


@dataclass
class Case:
    key: str
    title: str
    make: Callable[[], tuple[bytes, Any]]  # the ONNX file, and the estimator if there is one
    shape: tuple[int, ...]
    target: float
    row_target: float

    @property
    def tabular(self) -> bool:
        return self.shape == (28,)

    @property
    def path(self) -> Path:
        return harness.CACHE / f"scoring-{self.key}.onnx"

    @property
    def table(self) -> str:
        return "tabular" if self.tabular else "images"

    @property
    def call(self) -> str:
        if self.tabular:
            return f"predict('{self.key}', {COLUMNS})"
        return f"(predict_proba('{self.key}', image))[10]"

    def estimator(self) -> Any:
        saved = self.path.with_suffix(".pickle")
        if not saved.exists():
            model, estimator = self.make()
            self.path.write_bytes(model)
            saved.write_bytes(pickle.dumps(estimator))
        return pickle.loads(saved.read_bytes())


class Network:
    """Builds an ONNX network with random weights, layer by layer."""

    def __init__(self, *shape: int, seed: int = 0) -> None:
        self.random = np.random.default_rng(seed)
        self.input = helper.make_tensor_value_info("x", TensorProto.FLOAT, ["n", *shape])
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[TensorProto] = []
        self.last = "x"

    def add(self, op: str, *weights: tuple[int, ...], **attributes: Any) -> None:
        inputs = [self.last]
        for shape in weights:
            values = self.random.normal(0, np.prod(weights[0][1:]) ** -0.5, shape)
            inputs.append(f"w{len(self.weights)}")
            self.weights.append(numpy_helper.from_array(values.astype(np.float32), inputs[-1]))
        self.last = f"v{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [self.last], **attributes))

    def finish(self, *widths: int) -> tuple[bytes, None]:
        for layer, (before, after) in enumerate(itertools.pairwise(widths)):
            if layer > 0:
                self.add("Relu")
            self.add("Gemm", (after, before), (after,), transB=1)
        self.add("Sigmoid" if widths[-1] == 1 else "Softmax")
        output = helper.make_tensor_value_info(self.last, TensorProto.FLOAT, ["n", widths[-1]])
        graph = helper.make_graph(self.nodes, "network", [self.input], [output], self.weights)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=9)
        return model.SerializeToString(), None


def make_dense(*widths: int) -> tuple[bytes, None]:
    return Network(widths[0]).finish(*widths)


def make_cnn() -> tuple[bytes, None]:
    network = Network(1, 28, 28)
    for before, after in itertools.pairwise((1, 32, 64)):
        network.add("Conv", (after, before, 3, 3), (after,), pads=[1, 1, 1, 1])
        network.add("Relu")
        network.add("MaxPool", kernel_shape=[2, 2], strides=[2, 2])
    network.add("Flatten")
    return network.finish(64 * 7 * 7, 128, 10)


def training_rows() -> tuple[Array, Array]:
    random = np.random.default_rng(1)
    x = random.normal(size=(30_000, 28)).astype(np.float32)
    margin = x @ random.normal(0, 0.3, 28) + x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2])
    return x, (random.logistic(size=len(x)) < margin).astype(int)


def make_xgboost() -> tuple[bytes, Any]:
    from onnxmltools import convert_xgboost
    from onnxmltools.convert.common.data_types import FloatTensorType
    from xgboost import XGBClassifier

    model = XGBClassifier(n_estimators=500, max_depth=6, learning_rate=0.05, n_jobs=1)
    model.fit(*training_rows())
    converted = convert_xgboost(model, initial_types=[("x", FloatTensorType([None, 28]))])
    return converted.SerializeToString(), model


def make_forest() -> tuple[bytes, Any]:
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestClassifier

    x, y = training_rows()
    model = RandomForestClassifier(100, max_depth=12, random_state=0).fit(x, y)
    return to_onnx(model, x[:1], options={"zipmap": False}).SerializeToString(), model


CASES = [
    Case("logistic", "Logistic, 28 features", partial(make_dense, 28, 1), (28,), 1, 3),
    Case("small", "Network 28-128-64-1", partial(make_dense, 28, 128, 64, 1), (28,), 1, 3),
    Case("large", "Network 784-512-256-10", partial(make_dense, 784, 512, 256, 10), (784,), 1, 1),
    Case("cnn", "CNN on 28×28, 32 and 64 filters", make_cnn, (1, 28, 28), 1.25, 1),
    Case("xgboost", "XGBoost, 500 trees of depth 6", make_xgboost, (28,), 4, 3),
    Case("forest", "Random forest, 100 trees of depth 12", make_forest, (28,), 4, 3),
]


def copy_floats(db: harness.Connection, table: str, x: Array, as_array: bool = False) -> None:
    """Appends rows of an id and real columns, or one real[], in COPY's binary format."""
    width = x.shape[1]
    head = [("count", ">i2"), ("id", ">i4", 2), ("array", ">i4", 6 if as_array else 0)]
    rows = np.zeros(len(x), [*head, ("x", [("size", ">i4"), ("value", ">f4")], width)])
    rows["count"] = 2 if as_array else 1 + width
    rows["id"][:, 0], rows["id"][:, 1] = 4, np.arange(len(x))
    if as_array:
        rows["array"] = [20 + 8 * width, 1, 0, 700, width, 1]
    rows["x"]["size"], rows["x"]["value"] = 4, x
    with db.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
        copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8) + rows.tobytes() + b"\xff\xff")


def create_table(db: harness.Connection, table: str, query: str) -> None:
    db.execute(f"CREATE UNLOGGED TABLE {table} AS {query}")
    db.execute(f"VACUUM (FREEZE, ANALYZE) {table}")


@cache
def load_table(db: harness.Connection, table: str) -> Array:
    """Makes the table, and returns its rows."""
    random = np.random.default_rng(2)
    if table == "tabular":
        x = random.normal(size=(TABLE_ROWS, 28)).astype(np.float32)
        db.execute(f"CREATE TEMP TABLE raw (id int, {', '.join(f'{f} real' for f in FEATURES)})")
        copy_floats(db, "raw", x)
        create_table(db, table, "SELECT * FROM raw")
    else:
        x = random.random((IMAGE_ROWS, 784), np.float32)
        db.execute("CREATE TEMP TABLE raw (id int, image real[])")
        copy_floats(db, "raw", x, as_array=True)
        create_table(db, table, "SELECT id, image::tensor FROM raw")
    db.execute("DROP TABLE raw")
    return x


def save(db: harness.Connection, name: str, model: bytes, **options: Any) -> None:
    query = "SELECT tgraph.save(%s, tgraph.import(%b, %s::jsonb))"
    db.execute(query, [name, model, json.dumps(options)])


@cache
def prepare(db: harness.Connection, key: str) -> Any:
    """Saves the case's model, and returns its estimator."""
    case = next(case for case in CASES if case.key == key)
    estimator = case.estimator()
    save(db, key, case.path.read_bytes(), features=FEATURES if case.tabular else None)
    return estimator


def open_session(model: bytes) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    return onnxruntime.InferenceSession(model, options)


def session_scorer(session: onnxruntime.InferenceSession) -> Scorer:
    name, outputs = session.get_inputs()[0].name, [session.get_outputs()[-1].name]
    return lambda x: session.run(outputs, {name: x})[0]


def race(*works: Work, seconds: float = 1.5) -> list[float]:
    """Each one's best microseconds a row. They take turns, so that all meet the same machine."""
    best = [float("inf")] * len(works)
    end = time.perf_counter() + seconds
    for turn in itertools.count():
        if turn >= 3 and time.perf_counter() > end:
            break
        for place, (work, rows) in enumerate(works):
            best[place] = min(best[place], harness.best_time(work, 1) / rows * MICRO)
    return best


def batched(score: Scorer, x: Array, seconds: float = 0.04) -> Work:
    """A library at its best batch size, on as many rows as it scores in about that time."""
    each = harness.best_time(lambda: score(x[:256]), 2) / len(x[:256])
    x = x[: max(int(seconds / each), 1024)]

    def run(size: int) -> None:
        for start in range(0, len(x), size):
            score(x[start : start + size])

    sizes = [size for size in (16, 128, 1024, 8192) if size * each > 5e-5] or [8192]
    works = [(partial(run, size), len(x)) for size in sizes]
    return works[int(np.argmin(race(*works, seconds=0)))]


def query(db: harness.Connection, text: str, rows: int) -> Work:
    return lambda: db.execute(text), rows


@cache
def row_driver() -> ctypes.CDLL:
    source, built = Path(__file__).with_name("onnxruntime_rows.c"), harness.CACHE / "rows.so"
    subprocess.run(["cc", "-O2", "-shared", "-fPIC", "-o", built, source, "-ldl"], check=True)
    driver = ctypes.CDLL(str(built.resolve()))
    driver.time_rows.restype = ctypes.c_double
    return driver


def time_from_c(case: Case, session: onnxruntime.InferenceSession, x: Array) -> float:
    """Microseconds a row through ONNX Runtime's C API."""
    library = next(Path(onnxruntime.__file__).with_name("capi").glob("libonnxruntime.so*"))
    expected = session_scorer(session)(x)
    answers = np.zeros_like(expected)
    names = [library, case.path, session.get_inputs()[0].name, session.get_outputs()[-1].name]
    shape = np.array([1, *case.shape], np.int64)
    seconds: float = row_driver().time_rows(
        *(str(name).encode() for name in names),
        *(shape.ctypes, len(shape), x.ctypes, len(x), answers.ctypes, answers.shape[1]),
    )
    np.testing.assert_allclose(answers, expected, atol=1e-5)
    return seconds * MICRO


def measure(db: harness.Connection, case: Case) -> tuple[list[object], list[object]]:
    """The case's rows of the batched table and of the one-row table."""
    estimator = prepare(db, case.key)
    x = load_table(db, case.table).reshape(-1, *case.shape)
    session = open_session(case.path.read_bytes())
    libraries = {"ONNX Runtime": session_scorer(session)}
    if case.key == "xgboost":
        libraries["XGBoost"] = estimator.get_booster().inplace_predict
    elif estimator is not None:
        libraries["scikit-learn"] = estimator.predict_proba

    found = db.execute(f"SELECT {case.call} FROM {case.table} WHERE id < 500 ORDER BY id")
    expected = [*libraries.values()][-1](x[:500]).reshape(500, -1)[:, -1]
    np.testing.assert_allclose([row[0] for row in found], expected, atol=1e-5)

    sums = [f"num_nulls({COLUMNS if case.tabular else 'image'})", case.call]
    scan, ours, *theirs = race(
        *(query(db, f"SELECT sum({value}) FROM {case.table}", len(x)) for value in sums),
        *(batched(score, x) for score in libraries.values()),
    )
    best, library = min(zip(theirs, libraries, strict=True))

    # Fewer rows one at a time; a range of pages keeps the scan of them as cheap as the whole.
    pages = f"{case.table} WHERE ctid < '({1000 if case.tabular else 500},0)'"
    count = db.execute(f"SELECT count(*) FROM {pages}").fetchall()[0][0]
    db.execute("SET tgraph.batch_size = 1")
    bare, single = race(*(query(db, f"SELECT sum({v}) FROM {pages}", count) for v in sums))
    from_c, own = time_from_c(case, session, x[:2000]), single - bare
    db.execute("RESET tgraph.batch_size")
    return (
        [case.title, scan, best, library, ours, (scan + best) / ours, f"{case.target}×"],
        [case.title, from_c, own, from_c / own, f"{case.row_target}×"],
    )


def whole_rows(db: harness.Connection) -> Iterator[list[object]]:
    document = "(SELECT string_agg(md5(i::text), '') FROM generate_series(1, 640) i)"
    create_table(db, "documents", f"SELECT *, {document} AS body FROM tabular WHERE id < 10000")
    for table, rows, title in (
        ("tabular", TABLE_ROWS, "A whole row against separate columns, µs a row"),
        ("documents", 10_000, "The same beside a toasted column of 20 kB"),
    ):
        whole, separate = race(
            *(
                query(db, f"SELECT sum(predict('small', {f})) FROM {table} t", rows)
                for f in ("t", COLUMNS)
            )
        )
        yield [title, whole, separate, f"{whole / separate - 1:+.0%}", "at most +15%"]
    db.execute("DROP TABLE documents")


def latency(statement: str) -> float:
    """Microseconds for a prepared query in a transaction of its own: the middle half's mean."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "query").write_text(f"{statement};\n")
        command = ["pgbench", "-nl", "-M", "prepared", "-t", "4000", "-D", "id=77", "-f", "query"]
        subprocess.run(command, cwd=folder, capture_output=True, check=True)
        times = np.sort(np.loadtxt(next(Path(folder).glob("pgbench_log.*")), usecols=2))
    return float(times[1000:3000].mean())


@contextlib.contextmanager
def on_one_core() -> Iterator[None]:
    """For new clients and backends. Waking another core costs more than a small query."""
    postmaster = int(Path(os.environ["PGDATA"], "postmaster.pid").read_text().split()[0])
    cores = os.sched_getaffinity(0)
    try:
        for process in (0, postmaster):
            os.sched_setaffinity(process, {min(cores)})
        yield
    finally:
        for process in (0, postmaster):
            os.sched_setaffinity(process, cores)


def one_row_query(db: harness.Connection) -> list[object]:
    create_table(db, "keyed", "SELECT * FROM tabular WHERE id < 10000")
    db.execute("ALTER TABLE keyed ADD PRIMARY KEY (id)")
    calls = (f"predict('logistic', {COLUMNS})", f"num_nulls({COLUMNS})")
    with on_one_core():
        runs = [[latency(f"SELECT {c} FROM keyed WHERE id = :id") for c in calls] for _ in range(5)]
    ours, bare = map(float, np.min(runs, axis=0))
    db.execute("DROP TABLE keyed")
    title = "A prepared one-row query against one without predict, µs"
    return [title, ours, bare, f"{ours - bare:+.1f} µs", "at most +5 µs"]


def first_call(case: Case) -> list[object]:
    def call() -> float:
        with harness.connect() as db:
            start = time.perf_counter()
            db.execute(f"SELECT predict('{case.key}', {', '.join(['0.5'] * 28)})").fetchall()
            return time.perf_counter() - start

    model = case.path.read_bytes()
    ours = min(call() for _ in range(5)) * 1000
    theirs = harness.best_time(lambda: open_session(model), 3) * 1000
    title = f"First call in a connection against ONNX Runtime's load, {case.key}, ms"
    return [title, ours, theirs, f"{ours / theirs:.2f} of it", "at most 0.5"]


def two_cores(db: harness.Connection, case: Case) -> list[object]:
    """The table is read several times over, so that starting the worker is not what is timed."""
    rows = len(load_table(db, case.table))
    once = f"SELECT sum({case.call}) FROM {case.table}"
    copies = max(int(0.8 * MICRO / rows / race(query(db, once, rows), seconds=0)[0]), 1)
    source = " UNION ALL ".join([f"SELECT * FROM {case.table}"] * copies)
    whole = f"SET max_parallel_workers_per_gather = {{}}; SELECT sum({case.call}) FROM ({source}) s"
    times = race(
        *(query(db, whole.format(workers), rows * copies) for workers in (1, 0)), seconds=0
    )
    title = f"Two cores against one, {case.key}, µs a row"
    return [title, *times, f"{times[1] / times[0]:.2f}×", "1.7×"]


def ten_times_the_rows() -> Iterator[list[object]]:
    def run(rows: int) -> tuple[float, float]:
        source = f"(SELECT generate_series(1, {rows}) AS i) s"
        with harness.connect() as db:
            query = f"SELECT sum(predict('logistic', {', '.join(['i'] * 28)})) FROM {source}"
            seconds = harness.best_time(lambda: db.execute(query), 2)
            status = Path(f"/proc/{db.info.backend_pid}/status").read_text()
        return seconds / rows * MICRO, int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    titles = ("Ten million rows against one million, µs a row", "The same, peak memory in MB")
    for title, many, few in zip(titles, run(10_000_000), run(1_000_000), strict=True):
        yield [title, many, few, f"{many / few - 1:+.0%}", "the same"]


def also(db: harness.Connection) -> Iterator[list[object]]:
    cases = {case.key: case for case in CASES}
    for key in cases:
        prepare(db, key)
    load_table(db, "tabular")
    yield from whole_rows(db)
    yield one_row_query(db)
    yield from (first_call(cases[key]) for key in ("xgboost", "forest"))
    yield from (two_cores(db, cases[key]) for key in ("xgboost", "forest", "large", "cnn"))
    yield from ten_times_the_rows()


def main(only: Sequence[str]) -> None:
    db = harness.connect()
    results = [measure(db, case) for case in CASES if not only or case.key in only]
    if results:
        harness.print_table(
            "Scoring, in µs a row",
            ["Model", "Scan", "Best library", "Which", "tgraph, whole query", "Ratio", "Target"],
            [batched for batched, _ in results],
        )
        harness.print_table(
            "One row a call, the model's own time in µs",
            ["Model", "ONNX Runtime from C", "tgraph", "Ratio", "Target"],
            [single for _, single in results],
        )
    if not only or "also" in only:
        header = ["What", "Measured", "Against", "Result", "Target"]
        harness.print_table("Scoring in other settings", header, also(db))
    db.execute("DROP TABLE IF EXISTS tabular, images")


if __name__ == "__main__":
    main(sys.argv[1:] or os.environ.get("BENCH_ONLY", "").split())
