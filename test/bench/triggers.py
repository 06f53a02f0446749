"""What an attached column adds to COPY and to one-row INSERTs, and the speed of rescore."""

from bench import harness  # isort: skip

import functools
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

ROWS = 100_000
SINGLE_ROWS = 10_000
FEATURES = [f"f{i}" for i in range(28)]
COLUMNS = ", ".join(["id", *FEATURES])
NETWORK = """
    input x: float32[n, 28]
    a = dense(x, units = 128, activation = relu)
    b = dense(a, units = 64, activation = relu)
    output y = dense(b, units = 1)
"""


def prepare(db: harness.Connection, folder: Path) -> None:
    db.execute(
        "SELECT tgraph.save('attached', tgraph.import(tgraph.export(tgraph.define(%s)),"
        " jsonb_build_object('features', %s::text[])))",
        (NETWORK, FEATURES),
    )
    values = ", ".join(f"(random() - 0.5)::real AS {name}" for name in FEATURES)
    db.execute(f"CREATE TABLE source AS SELECT id, {values} FROM generate_series(1, {ROWS}) id")
    for form in ("csv", "binary"):
        db.execute(f"COPY source TO '{folder / form}' (FORMAT {form})")


def check_scores(db: harness.Connection) -> None:
    """Against NumPy, on the model's own weights."""
    found = db.execute("SELECT name, value::jsonb FROM tgraph.weights('attached')")
    weights = {name: value for name, value in found}
    rows: np.ndarray = np.array(
        db.execute(f"SELECT score, {', '.join(FEATURES)} FROM t LIMIT 2000").fetchall()
    )
    expected = rows[:, 1:]
    for layer in "aby":
        expected = expected @ np.array(weights[f"{layer}.weight"]) + weights[f"{layer}.bias"]
        expected = expected if layer == "y" else np.maximum(expected, 0)
    np.testing.assert_allclose(rows[:, 0], expected[:, 0], atol=1e-5)
    assert db.execute("SELECT count(*) FROM t WHERE score IS NULL").fetchone() == (0,)


def time_writes(db: harness.Connection, sql: str, mode: str | None, key: bool) -> float:
    """Into a table that is neither new nor truncated in the same transaction."""
    db.execute(f"CREATE TABLE t (LIKE source, score float8{', PRIMARY KEY (id)' if key else ''})")
    if mode:
        db.execute(f"""SELECT tgraph.attach('t', 'score', 'attached', '{{"mode": "{mode}"}}')""")
    seconds = harness.best_time(lambda: db.execute(sql), 1)
    if mode:
        check_scores(db)
    db.execute("DROP TABLE t")
    return seconds


def best_of(works: list[Callable[[], float]], repeats: int = 3) -> list[float]:
    """In turns, so that a slow moment of the machine falls on all alike."""
    return list(np.min([[work() for work in works] for _ in range(repeats)], axis=0))


def measure(db: harness.Connection, folder: Path) -> Iterator[list[object]]:
    def copy(form: str) -> str:
        return f"COPY t ({COLUMNS}) FROM '{folder / form}' (FORMAT {form})"

    values = ", i * 0.0001::real" * len(FEATURES)
    inserts = f"""DO $$ BEGIN FOR i IN 1 .. {SINGLE_ROWS} LOOP
        INSERT INTO t ({COLUMNS}) VALUES (i{values}); END LOOP; END $$"""
    cases = [
        ("COPY, CSV", copy("csv"), ROWS, "row", False),
        ("COPY, CSV, primary key", copy("csv"), ROWS, "row", True),
        ("COPY, binary, primary key", copy("binary"), ROWS, "row", True),
        ("COPY, CSV, primary key", copy("csv"), ROWS, "statement", True),
        ("one-row INSERTs, primary key", inserts, SINGLE_ROWS, "row", True),
    ]
    for title, sql, rows, mode, key in cases:
        bare, scored = best_of(
            [functools.partial(time_writes, db, sql, each, key) for each in (None, mode)]
        )
        yield [title, mode, bare / rows * 1e6, scored / rows * 1e6, scored / bare]


def measure_rescore(db: harness.Connection) -> list[object]:
    def run(sql: str) -> float:
        db.execute("CREATE TABLE t AS SELECT *, NULL::float8 AS score FROM source")
        if sql.startswith("CALL"):
            db.execute("SELECT tgraph.attach('t', 'score', 'attached')")
        seconds = harness.best_time(lambda: db.execute(sql), 1)
        if sql.startswith("CALL"):
            check_scores(db)
        db.execute("DROP TABLE t")
        return seconds

    statements = ("UPDATE t SET score = 0", "CALL tgraph.rescore('t', 'score')")
    bare, scored = best_of([functools.partial(run, sql) for sql in statements])
    return [
        "rescore, beside a bare UPDATE",
        "row",
        bare / ROWS * 1e6,
        scored / ROWS * 1e6,
        scored / bare,
    ]


def main() -> None:
    with harness.connect() as db, tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o777)  # the server may run as another user
        prepare(db, folder)
        harness.print_table(
            "Triggers: network 28-128-64-1, µs a row",
            ["Write", "Mode", "Without", "With", "Ratio"],
            [*measure(db, folder), measure_rescore(db)],
        )
        db.execute("DROP TABLE source; SELECT tgraph.drop_model('attached')")


if __name__ == "__main__":
    main()
