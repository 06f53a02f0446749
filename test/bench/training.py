"""Times train against the bare scan plus a library that has the rows in its memory already."""

import json
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from functools import partial
from pathlib import Path
from typing import Any

from bench import harness  # isort: skip

import lightgbm
import numpy as np
import xgboost
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import log_loss, mean_squared_error, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

Array = np.ndarray[Any, Any]

ROWS = 200_000
HELD_OUT = 50_000
FEATURES = [f"x{j}" for j in range(28)]


def make_rows(count: int, seed: int) -> tuple[Array, Array]:
    """Correlated features, and a label that depends on sums, products and thresholds of them."""
    fixed = np.random.default_rng(0)
    mixing = np.eye(28) + fixed.normal(0, 0.1, (28, 28))
    random = np.random.default_rng(seed)
    x = (random.normal(size=(count, 28)) @ mixing).astype(np.float32)
    margin = x @ fixed.normal(0, 0.3, 28) + x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + (x[:, 3] > 1)
    return x, random.logistic(size=count) < margin


def load(db: harness.Connection, table: str, x: Array, y: Array) -> None:
    """Appends rows, in COPY's binary format."""
    cell = [("size", ">i4"), ("value", ">f4")]
    rows = np.zeros(len(y), [("count", ">i2"), ("x", cell, 28), ("size", ">i4"), ("y", "?")])
    rows["count"], rows["size"], rows["y"] = 29, 1, y
    rows["x"]["size"], rows["x"]["value"] = 4, x
    columns = ", ".join(f"{name} real" for name in FEATURES)
    db.execute(f"CREATE UNLOGGED TABLE IF NOT EXISTS {table} ({columns}, y bool)")
    with db.cursor().copy(f"COPY {table} FROM STDIN (FORMAT binary)") as copy:
        copy.write(b"PGCOPY\n\xff\r\n\0" + bytes(8) + rows.tobytes() + b"\xff\xff")
    db.execute(f"VACUUM (FREEZE, ANALYZE) {table}")


def time_train(db: harness.Connection, table: str, repeats: int, **options: Any) -> float:
    target = None if options.get("algorithm") in ("kmeans", "pca") else "y"
    query = f"SELECT tgraph.save('trained', train(t, %s, %s)) FROM {table} t"
    return harness.best_time(lambda: db.execute(query, (target, json.dumps(options))), repeats)


def time_scan(db: harness.Connection, table: str) -> float:
    columns = db.execute(f"TABLE {table} LIMIT 0").description or []
    query = f"SELECT sum(num_nulls({', '.join(column.name for column in columns)})) FROM {table}"
    return harness.best_time(lambda: db.execute(query), 3)


def held_out_auc(db: harness.Connection) -> float:
    row = db.execute("SELECT tgraph.auc(predict('trained', t), y) FROM held_out t").fetchone()
    assert row is not None
    return float(row[0])


PEERS: list[tuple[str, str, Callable[[], Any]]] = [
    (
        "boosted_trees",
        "XGBoost",
        lambda: xgboost.XGBClassifier(n_estimators=100, max_depth=6, learning_rate=0.1, n_jobs=1),
    ),
    (
        "boosted_trees",
        "LightGBM",
        lambda: lightgbm.LGBMClassifier(max_depth=6, num_leaves=64, n_jobs=1, verbose=-1),
    ),
    ("logistic", "scikit-learn", LogisticRegression),
]


def against_peers(db: harness.Connection) -> None:
    x, y = make_rows(ROWS, 1)
    test_x, test_y = make_rows(HELD_OUT, 2)
    load(db, "examples", x, y)
    load(db, "held_out", test_x, test_y)
    scan = time_scan(db, "examples")

    rows = []
    for algorithm, library, make in PEERS:
        repeats = 9 if algorithm == "logistic" else 2
        ours = time_train(db, "examples", repeats, algorithm=algorithm)
        peer = make()
        theirs = harness.best_time(partial(peer.fit, x, y), repeats)
        aucs = held_out_auc(db), roc_auc_score(test_y, peer.predict_proba(test_x)[:, 1])
        assert aucs[0] > aucs[1] - 0.002, (algorithm, aucs)
        ratio = (scan + theirs) / ours
        rows.append((algorithm, library, ours, scan, theirs, ratio, *(f"{a:.4f}" for a in aucs)))
    harness.print_table(
        f"Training on {ROWS:,} rows of 28 features, in seconds",
        ("Algorithm", "Which", "tgraph", "Scan", "Library", "Speed-up", "Our AUC", "Its AUC"),
        rows,
    )


NUMBERS = ", ".join(FEATURES)

# The columns of variants of the examples.
VARIANTS = {
    "2 classes": f"{NUMBERS}, y",
    "a number": f"{NUMBERS}, x0 * x1 + x2 AS y",
    "no target": NUMBERS,
    "10 classes": f"{NUMBERS}, width_bucket(x0 + x1 * x2 + 2 * y::int, -3, 5, 8) AS y",
    "8 text columns": ", ".join(f"round(x{j} * {j + 1})::int::text AS x{j}" for j in range(8))
    + ", y",
    "half NULL": ", ".join(f"CASE WHEN x{27 - j} > 0 THEN x{j} END AS x{j}" for j in range(28))
    + ", y",
}


def booster() -> Any:
    return lightgbm.LGBMClassifier(
        n_estimators=20, max_depth=6, num_leaves=64, n_jobs=1, verbose=-1
    )


# Trees get text as codes, and logistic regression gets it as a sparse matrix.
JOBS: list[tuple[str, dict[str, Any], Callable[[], Any]]] = [
    (
        "2 classes",
        {"algorithm": "random_forest", "trees": 5},
        lambda: RandomForestClassifier(5, min_samples_leaf=11),
    ),
    ("a number", {"algorithm": "linear"}, LinearRegression),
    ("no target", {"algorithm": "kmeans", "standardize": False}, lambda: KMeans(random_state=0)),
    ("no target", {"algorithm": "pca", "standardize": False}, lambda: PCA(2)),
    ("10 classes", {"algorithm": "logistic"}, LogisticRegression),
    ("10 classes", {"trees": 20, "task": "classification"}, booster),
    (
        "8 text columns",
        {"algorithm": "logistic"},
        lambda: make_pipeline(OneHotEncoder(), LogisticRegression()),
    ),
    ("8 text columns", {"trees": 20}, booster),
    ("half NULL", {"trees": 20}, booster),
]


def losses(db: harness.Connection, peer: Any, x: Array, y: Array) -> tuple[float, float]:
    """Ours and the peer's, on the training rows. For components, the variance that they keep."""
    query = "SELECT training FROM tgraph.history('trained') WHERE metric = 'loss' ORDER BY step"
    if isinstance(peer, PCA):
        query = """SELECT var_pop(p[1]) + var_pop(p[2])
            FROM (SELECT predict_tensor('trained', t)::real[] FROM variant t) s(p)"""
        theirs = peer.explained_variance_.sum()
    elif isinstance(peer, KMeans):
        theirs = peer.inertia_ / len(x)
    elif isinstance(peer, LinearRegression):
        theirs = mean_squared_error(y, peer.predict(x))
    else:
        theirs = log_loss(y, peer.predict_proba(x))
    return db.execute(query).fetchall()[-1][0], float(theirs)


def other_jobs(db: harness.Connection) -> None:
    rows = []
    for variant, columns in VARIANTS.items():
        db.execute(f"CREATE UNLOGGED TABLE variant AS SELECT {columns} FROM examples")
        db.execute("VACUUM FREEZE variant")
        scan = time_scan(db, "variant")
        cells = np.array(db.execute("TABLE variant").fetchall(), np.float32)
        x, y = cells if variant == "no target" else cells[:, :-1].copy(), cells[:, -1]
        for options, make in (job[1:] for job in JOBS if job[0] == variant):
            peer = make()
            ours = time_train(db, "variant", 2, **options)
            theirs = harness.best_time(partial(peer.fit, x, y), 2)
            name = options.get("algorithm", "boosted_trees")
            loss = losses(db, peer, x, y)
            assert abs(loss[0] / loss[1] - 1) < 0.02, (name, variant, loss)
            rows.append((name, variant, ours, scan, theirs, (scan + theirs) / ours, *loss))
        db.execute("DROP TABLE variant")
    harness.print_table(
        "Other training jobs, against scikit-learn or LightGBM, in seconds",
        ("Algorithm", "Rows", "tgraph", "Scan", "Library", "Speed-up", "Our loss", "Its loss"),
        rows,
    )


def peak_megabytes(db: harness.Connection, work: Callable[[], float]) -> tuple[float, float]:
    """Runs work while watching the backend's private memory. The server must be on this machine."""
    status = Path(f"/proc/{db.info.backend_pid}/status")

    def private() -> float:
        return int(status.read_text().split("RssAnon:")[1].split()[0]) / 1024

    start = peak = private()
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(work)
        while not wait([job], timeout=0.02).done:
            peak = max(peak, private())
    return job.result(), peak - start


def growth(db: harness.Connection) -> None:
    load(db, "more_examples", *make_rows(10 * ROWS, 3))
    few, many = time_scan(db, "examples"), time_scan(db, "more_examples")
    rows: list[tuple[object, ...]] = [("the bare scan", "", few, many, many / few, "")]
    for work_mem in ("1GB", "64MB"):
        for name, options in (
            ("30 boosted trees", {"trees": 30}),
            ("logistic", {"algorithm": "logistic"}),
        ):
            with harness.connect() as fresh:
                fresh.execute(
                    f"SET tgraph.work_mem = '{work_mem}'; SET client_min_messages = error"
                )
                few = time_train(fresh, "examples", 2, **options)
                work = partial(time_train, fresh, "more_examples", 1, **options)
                many, peak = peak_megabytes(fresh, work)
            rows.append((name, work_mem, few, many, many / few, peak))
    harness.print_table(
        "Training on ten times the rows, in seconds",
        ("Algorithm", "tgraph.work_mem", f"{ROWS:,}", f"{10 * ROWS:,}", "Ratio", "Peak MB"),
        rows,
    )


def main() -> None:
    db = harness.connect()
    against_peers(db)
    other_jobs(db)
    growth(db)
    db.execute("DROP TABLE examples, held_out, more_examples; SELECT tgraph.drop_model('trained')")


if __name__ == "__main__":
    main()
