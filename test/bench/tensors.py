"""Tensors in SQL against NumPy, pgvector and real[].

pgvector is the server's own if it has one, and otherwise conda-forge's build, through micromamba.
"""

import io
import shutil
import subprocess
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from bench import harness

# isort: split
import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Row = tuple[object, ...]

ROWS = 50_000
TEXT_ROWS = 5_000
WIDTH = 384

# SQL over the tensors a and b, NumPy's equal, and the shapes of a and b.
LARGE: list[tuple[str, Callable[[Array, Array], Any], tuple[int, ...], tuple[int, ...]]] = [
    ("a + b", lambda a, b: a + b, (100_000,), (100_000,)),
    ("a + b", lambda a, b: a + b, (2000, 2000), (2000, 2000)),
    ("a + b", lambda a, b: a + b, (4000, 4000), (4000, 4000)),
    ("a * b", lambda a, b: a * b, (2000, 2000), (2000,)),
    ("a * 2.5", lambda a, _: a * 2.5, (1001, 997), ()),
    ("a ^ 2", lambda a, _: a**2, (1001, 997), ()),
    ("tgraph.sqrt(a)", lambda a, _: np.sqrt(a), (1001, 997), ()),
    ("tgraph.exp(a)", lambda a, _: np.exp(a), (1001, 997), ()),
    ("tgraph.log(a)", lambda a, _: np.log(a), (1001, 997), ()),
    ("tgraph.tanh(a)", lambda a, _: np.tanh(a), (1001, 997), ()),
    ("tgraph.sin(a)", lambda a, _: np.sin(a), (1001, 997), ()),
    ("a ^ b", lambda a, b: a**b, (1001, 997), (1001, 997)),
    ("tgraph.transpose(a)", lambda a, _: a.T.copy(), (1001, 997), ()),
    ("tgraph.reduce_sum(a)", lambda a, _: a.sum(), (2000, 2000), ()),
    ("tgraph.reduce_sum(a, 0)", lambda a, _: a.sum(0), (2000, 2000), ()),
    ("tgraph.reduce_mean(a, 1)", lambda a, _: a.mean(1), (2000, 2000), ()),
    ("tgraph.reduce_max(a)", lambda a, _: a.max(), (2000, 2000), ()),
    ("tgraph.argmax(a, 1)", lambda a, _: a.argmax(1), (2000, 2000), ()),
    ("tgraph.matmul(a, b)", lambda a, b: a @ b, (1000, 1000), (1000, 1000)),
    ("tgraph.matmul(a, b)", lambda a, b: a @ b, (2000, 2000), (2000,)),
    ("tgraph.matmul(a, b)", lambda a, b: a @ b, (64, 100, 100), (64, 100, 100)),
]


def to_npy(array: Array) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()


def value(connection: harness.Connection, query: str, *arguments: object) -> Any:
    row = connection.execute(query.encode(), arguments or None, binary=True).fetchone()
    assert row is not None
    return row[0]


def time_in_server(
    connection: harness.Connection, sql: str, a: Array, b: Array
) -> tuple[float, Array]:
    """The best time and the result. Like NumPy's, the operands are in memory before it starts."""
    connection.execute(
        f"""
        CREATE OR REPLACE FUNCTION pg_temp.best(
            a tensor, b tensor, OUT best float8, OUT result bytea
        ) LANGUAGE plpgsql AS $$
        DECLARE start timestamptz;
        BEGIN
            FOR i IN 1..10 LOOP
                start := clock_timestamp();
                IF {sql} IS NULL THEN RAISE 'no result'; END IF;
                best := least(best, extract(epoch FROM clock_timestamp() - start));
            END LOOP;
            result := tgraph.to_npy({sql});
        END $$""".encode()
    )
    row = connection.execute(
        "SELECT * FROM pg_temp.best(tgraph.from_npy(%b), tgraph.from_npy(%b))",
        (to_npy(a), to_npy(b)),
        binary=True,
    ).fetchone()
    assert row is not None
    return row[0], np.load(io.BytesIO(row[1]))


def against_numpy(connection: harness.Connection, dtype: type[np.floating[Any]]) -> Iterator[Row]:
    random = np.random.default_rng(0)
    for sql, peer, a_shape, b_shape in LARGE:
        a, b = (random.uniform(0.01, 1, shape).astype(dtype) for shape in (a_shape, b_shape))
        ours, result = time_in_server(connection, sql, a, b)
        theirs = harness.best_time(lambda: peer(a, b), 10)  # noqa: B023
        np.testing.assert_allclose(result, peer(a, b), rtol=1e-4, atol=1e-6)
        shapes = " and ".join("x".join(map(str, shape)) for shape in (a_shape, b_shape) if shape)
        yield f"`{sql}`", shapes, ours * 1e3, theirs * 1e3, theirs / ours


def load_pgvector(connection: harness.Connection, folder: Path) -> str | None:
    """Creates the type vector, and returns its version; None if there is no build to be had."""
    query = "SELECT max(default_version) FROM pg_available_extensions WHERE name = 'vector'"
    if version := value(connection, query):
        connection.execute("CREATE EXTENSION IF NOT EXISTS vector")
        return str(version)

    major = connection.info.server_version // 10000
    prefix = (harness.CACHE / f"pgvector-{major}").resolve()
    if not prefix.exists() and shutil.which("micromamba"):
        command = ["micromamba", "create", "--quiet", "--yes", "--channel", "conda-forge"]
        subprocess.run([*command, "--prefix", prefix, "pgvector", f"libpq={major}"], check=False)
    scripts = [path for path in prefix.glob("share/**/vector--*.sql") if path.name.count("--") == 1]
    if not scripts:
        return None

    # The server may run as another user, who has to be able to read the library.
    folder.chmod(0o755)
    library = shutil.copy(next(prefix.glob("lib/**/vector.so")), folder)
    lines = [line for line in scripts[0].read_text().splitlines() if not line.startswith("\\")]
    connection.execute("\n".join(lines).replace("MODULE_PATHNAME", str(library)).encode())
    return scripts[0].stem.split("--")[1]


def compare(connection: harness.Connection, name: str, rows: int, ours: str, theirs: str) -> Row:
    times = [
        harness.best_time(lambda: connection.execute(query.encode())) / rows * 1e6  # noqa: B023
        for query in (ours, theirs)
    ]
    return name, times[0], times[1], times[1] / times[0]


def against_pgvector(connection: harness.Connection) -> Iterator[Row]:
    for table, column in (("tensors", "tensor"), ("vectors", "vector")):
        connection.execute(
            f"CREATE UNLOGGED TABLE {table} AS SELECT x::{column} FROM arrays".encode()
        )
        connection.execute(f"VACUUM {table}".encode())
    for expression in ("x + x", "sum(x)", "avg(x)"):
        answers = [
            value(connection, f"SELECT ({expression})::real[] FROM {table} LIMIT 1")
            for table in ("tensors", "vectors")
        ]
        np.testing.assert_allclose(answers[0], answers[1], rtol=1e-3)
        query = f"SELECT {expression if '(' in expression else f'count({expression})'} FROM "
        yield compare(connection, f"`{expression}`", ROWS, query + "tensors", query + "vectors")


def against_arrays(connection: harness.Connection) -> Iterator[Row]:
    connection.execute(
        f"""
        CREATE UNLOGGED TABLE texts (x real[], t tensor, written text);
        ALTER TABLE texts ALTER x SET STORAGE plain, ALTER written SET STORAGE plain;
        INSERT INTO texts SELECT x, x, x::text FROM arrays LIMIT {TEXT_ROWS}""".encode()
    )
    assert value(
        connection,
        "SELECT bool_and(written::tensor = t AND translate(t::text, '[]', '{}') = written)"
        " FROM texts",
    )
    for name, ours, theirs in (
        ("input", "written::tensor", "written::real[]"),
        ("output", "t::text", "x::text"),
    ):
        queries = (f"SELECT count({expression}) FROM texts" for expression in (ours, theirs))
        yield compare(connection, name, TEXT_ROWS, *queries)


def main() -> None:
    connection = harness.connect()
    for dtype in (np.float32, np.float64):
        harness.print_table(
            f"Large {dtype.__name__} tensors against NumPy {np.__version__}",
            ["Expression", "Shapes", "tgraph, ms", "NumPy, ms", "Speed-up"],
            against_numpy(connection, dtype),
        )

    connection.execute(
        f"""
        CREATE UNLOGGED TABLE arrays AS SELECT tgraph.random('{{{WIDTH}}}', seed)::real[] AS x
        FROM generate_series(1, {ROWS}) seed""".encode()
    )
    harness.print_table(
        f"Text of {WIDTH} numbers against real[]",
        ["Direction", "tensor, µs a row", "real[], µs a row", "Speed-up"],
        against_arrays(connection),
    )
    with tempfile.TemporaryDirectory() as folder:
        if version := load_pgvector(connection, Path(folder)):
            harness.print_table(
                f"Rows of {WIDTH} numbers against pgvector {version}",
                ["Expression", "tensor, µs a row", "vector, µs a row", "Speed-up"],
                against_pgvector(connection),
            )
        else:
            print("\nSkipping pgvector: install it in the server, or put micromamba on PATH.")
    connection.execute("DROP TABLE IF EXISTS arrays, texts, tensors, vectors")
    if version and not value(
        connection, "SELECT count(*) FROM pg_extension WHERE extname = 'vector'"
    ):
        connection.execute("DROP TYPE vector CASCADE")


if __name__ == "__main__":
    main()
