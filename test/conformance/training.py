"""Compares train and the metric aggregates with scikit-learn, LightGBM and ONNX Runtime.

The data sets are those that scikit-learn ships: iris (R. A. Fisher), wine, breast cancer and
digits (UCI repository), and diabetes (Efron, Hastie, Johnstone and Tibshirani).
"""

import json
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

from bench import harness  # isort: skip

import lightgbm
import numpy as np
import onnx
import onnxruntime
from sklearn import (
    cluster,
    datasets,
    decomposition,
    ensemble,
    linear_model,
    metrics,
    neural_network,
)
from sklearn.compose import TransformedTargetRegressor
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

Array = np.ndarray[Any, Any]
Check = tuple[str, float, float, bool]

DATA = {
    "iris": datasets.load_iris,
    "wine": datasets.load_wine,
    "breast cancer": datasets.load_breast_cancer,
    "digits": datasets.load_digits,
    "diabetes": datasets.load_diabetes,
}


def scaled(estimator: Any) -> Any:
    return make_pipeline(StandardScaler(), estimator)


CLASSIFIERS: dict[str, Callable[[], Any]] = {
    "boosted_trees": lambda: lightgbm.LGBMClassifier(verbose=-1, n_jobs=1),
    "random_forest": lambda: ensemble.RandomForestClassifier(random_state=0),
    "logistic": lambda: scaled(linear_model.LogisticRegression(max_iter=1000)),
    "mlp": lambda: scaled(neural_network.MLPClassifier(random_state=0)),
}
REGRESSORS: dict[str, Callable[[], Any]] = {
    "boosted_trees": lambda: lightgbm.LGBMRegressor(verbose=-1, n_jobs=1),
    "random_forest": lambda: ensemble.RandomForestRegressor(random_state=0),
    "linear": linear_model.LinearRegression,
    "mlp": lambda: scaled(
        TransformedTargetRegressor(
            neural_network.MLPRegressor(random_state=0), transformer=StandardScaler()
        )
    ),
}


def one(db: harness.Connection, query: Any, *parameters: Any) -> Any:
    row = db.execute(query, parameters or None).fetchone()
    assert row is not None
    return row[0]


def column(db: harness.Connection, query: Any, *parameters: Any) -> Array:
    return np.array([row[0] for row in db.execute(query, parameters or None)])


def load(db: harness.Connection, x: Array, y: Array) -> None:
    """Makes table t, with a key that counts from 0."""
    features = "".join(f"x{j} float8, " for j in range(x.shape[1]))
    db.execute(f"DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, {features} y float8)")
    with db.cursor().copy("COPY t FROM STDIN") as copy:
        for i, row in enumerate(x.tolist()):
            copy.write_row([i, *row, float(y[i])])


def save(db: harness.Connection, target: str | None, rows: Array | None, **options: Any) -> None:
    """Trains model m on the given rows of t, or on all."""
    db.execute(
        "SELECT tgraph.save('m', train(t, %s, %s)) FROM t WHERE coalesce(id = ANY (%s), true)",
        (target, json.dumps(options), None if rows is None else rows.tolist()),
    )


def splits(x: Array, y: Array, classes: bool) -> list[tuple[Array, Array]]:
    """Five folds; for a small set several times over, since one row is most of 1% there."""
    folds = StratifiedKFold if classes else KFold
    repeats = max(1, 1000 // len(y))
    return [s for i in range(repeats) for s in folds(5, shuffle=True, random_state=i).split(x, y)]


def supervised_quality(db: harness.Connection) -> Iterator[Check]:
    """Held-out accuracy or R squared, with default options."""
    for name, loader in DATA.items():
        x, y = loader(return_X_y=True)
        classes = name != "diabetes"
        task = "classification" if classes else "regression"
        score = "accuracy(predict_label('m', t), y)" if classes else "r2(predict('m', t), y)"
        load(db, x, y)
        for algorithm, peer in (CLASSIFIERS if classes else REGRESSORS).items():
            ours, theirs = [], []
            for train, test in splits(x, y, classes):
                save(db, "y", train, algorithm=algorithm, task=task)
                query = f"SELECT tgraph.{score} FROM t WHERE id = ANY (%s)"
                ours.append(one(db, query, test.tolist()))
                theirs.append(peer().fit(x[train], y[train]).score(x[test], y[test]))
            mean, peer_mean = float(np.mean(ours)), float(np.mean(theirs))
            yield f"{name}, {algorithm}", mean, peer_mean, mean >= 0.99 * peer_mean


def unsupervised_quality(db: harness.Connection) -> Iterator[Check]:
    """The mean squared distance to a centre, and the held-out variance that components keep.

    The held-out distance has a wider limit: on iris, scikit-learn's own varies by 4% with its seed.
    """
    for name, loader in DATA.items():
        x, y = loader(return_X_y=True)
        load(db, x, y)
        query = "SELECT predict_tensor('m', t)::float8[] FROM t WHERE id = ANY (%s) ORDER BY id"
        losses, variances = [], []
        for train, test in splits(x, y, classes=False):
            # A column that is constant in training counts for nothing in our distances.
            varied = x[:, x[train].std(axis=0) > 0]
            save(db, None, train, algorithm="kmeans", exclude="y")
            peer = scaled(cluster.KMeans(n_init=10, random_state=0)).fit(varied[train])
            both = column(db, query, list(range(len(y)))), peer.transform(varied)
            nearest = np.array([distances.min(axis=1) ** 2 for distances in both])
            losses.append([nearest[:, rows].mean(axis=1) for rows in (train, test)])

            save(db, None, train, algorithm="pca", exclude="y")
            peer = scaled(decomposition.PCA(2)).fit(varied[train])
            both = column(db, query, test.tolist()), peer.transform(varied[test])
            variances.append([projected.var(axis=0).sum() for projected in both])
        fitted, held_out = np.mean(losses, axis=0).tolist()
        for part, (ours, theirs), limit in ("training", fitted, 1.01), ("held-out", held_out, 1.04):
            yield f"{name}, kmeans, {part} loss", ours, theirs, ours <= limit * theirs
        ours, theirs = np.mean(variances, axis=0).tolist()
        yield f"{name}, pca", ours, theirs, ours >= 0.99 * theirs


def difference(name: str, ours: Array, theirs: Array, limit: float) -> Check:
    largest = float(np.max(np.abs(ours - theirs) / (1 + np.abs(theirs))))
    return name, largest, limit, largest <= limit


def exact_solutions(db: harness.Connection) -> Iterator[Check]:
    """Where the problem has one answer, the predictions themselves must agree."""
    x, y = datasets.load_diabetes(return_X_y=True, scaled=False)
    weights = np.random.default_rng(0).uniform(0.1, 5, len(y))
    load(db, np.column_stack([x, weights]), y)
    numbers = "SELECT predict('m', t) FROM t ORDER BY id"
    for l2 in (0, 30):
        save(db, "y", None, algorithm="linear", l2=l2, weight="x10")
        peer = scaled(linear_model.Ridge(l2)).fit(x, y, ridge__sample_weight=weights)
        yield difference(f"weighted ridge, l2 = {l2}", column(db, numbers), peer.predict(x), 1e-9)

    save(db, "y", None, algorithm="linear", l2=30, exclude="x10")
    peer = scaled(linear_model.Ridge(30)).fit(x, y)
    yield difference("ridge from merged sums", column(db, numbers), peer.predict(x), 1e-9)

    x, y = datasets.load_wine(return_X_y=True)
    load(db, x, y)
    save(db, "y", None, algorithm="logistic")
    peer = scaled(linear_model.LogisticRegression(tol=1e-10, max_iter=1000)).fit(x, y)
    ours = column(db, "SELECT predict_proba('m', t) FROM t ORDER BY id")
    yield difference("logistic, three classes", ours, peer.predict_proba(x), 1e-3)

    save(db, None, None, algorithm="pca", k=13, exclude="y")
    ours = column(db, "SELECT predict_tensor('m', t)::float8[] FROM t ORDER BY id")
    yield difference("pca", ours, scaled(decomposition.PCA(13)).fit_transform(x), 1e-5)


MESSY_TABLE = """
    SELECT setseed(0.5);
    DROP TABLE IF EXISTS t;
    CREATE TABLE t AS
    SELECT id, nullif(id % 50, 7) AS count, random()::real AS single, random() < 0.5 AS flag,
        CASE WHEN id % 9 > 0 THEN random() * 1e5 END AS large, 1.5::real AS constant,
        CASE WHEN id % 11 > 0 THEN ARRAY[random(), random()] END AS pair,
        (ARRAY['red', 'grün', 'blue', NULL])[1 + floor(random() * 4)] AS colour,
        'rare ' || id AS note
    FROM generate_series(0, 599) id;
    ALTER TABLE t ADD PRIMARY KEY (id), ADD amount float8, ADD yes bool, ADD grade text;
    UPDATE t SET amount = single + coalesce(large / 1e5, 2) + coalesce(length(colour), random());
    UPDATE t SET yes = amount > 4.5, grade = chr(65 + least(amount / 2, 3)::int);
"""
MESSY_FEATURES = ["count", "single", "flag", "large", "constant", "pair", "colour", "note"]


def run_export(db: harness.Connection) -> dict[str, Array]:
    """Runs model m on table t in ONNX Runtime."""
    exported = one(db, "SELECT tgraph.export('m')")
    onnx.checker.check_model(onnx.load_from_string(exported), full_check=True)
    session = onnxruntime.InferenceSession(exported)
    feeds = {}
    for fed in session.get_inputs():
        values = [row[0] for row in db.execute(f"SELECT {fed.name} FROM t ORDER BY id")]
        if fed.type == "tensor(string)":
            feeds[fed.name] = np.array([[value or ""] for value in values], dtype=object)
        else:
            dtype = np.float32 if fed.type == "tensor(float)" else np.float64
            missing = [np.nan] * fed.shape[1]
            feeds[fed.name] = np.array(
                [np.ravel(missing if value is None else value) for value in values], dtype
            )
    return dict(zip([o.name for o in session.get_outputs()], session.run(None, feeds), strict=True))


def exports(db: harness.Connection) -> Iterator[Check]:
    db.execute(MESSY_TABLE)
    jobs: list[tuple[str, str | None]] = [("kmeans", None), ("pca", None)]
    jobs += [(algorithm, "amount") for algorithm in REGRESSORS]
    jobs += [(algorithm, target) for algorithm in CLASSIFIERS for target in ("yes", "grade")]
    for algorithm, target in jobs:
        for kind, features in (("all types", MESSY_FEATURES), ("float32", ["single", "colour"])):
            save(db, target, np.arange(400), algorithm=algorithm, features=features)
            outputs = run_export(db)
            labels = outputs.pop("label", None)
            (theirs,) = outputs.values()
            ours = column(db, "SELECT predict_tensor('m', t)::float8[] FROM t ORDER BY id")
            name = f"{algorithm}, {target or 'no target'}, {kind}"
            if labels is not None:
                own = column(db, "SELECT predict_label('m', t) FROM t ORDER BY id")
                clear = np.diff(np.sort(ours), axis=1).min(axis=1) > 1e-5
                assert (own == labels.astype(str))[clear].all(), name
            yield difference(name, ours.reshape(theirs.shape), theirs, 1e-5)


def metric_aggregates(db: harness.Connection) -> Iterator[Check]:
    random = np.random.default_rng(1)
    p = random.random(5000).round(2)  # so there are ties, and probabilities of 0 and 1
    y = (random.random(5000) < 0.1 + 0.7 * p).astype(float)
    many = random.integers(0, 5, (2, 5000))
    load(db, np.column_stack([p, many[0], many[1]]), y)
    expected = {
        "auc(x0, y)": metrics.roc_auc_score(y, p),
        "average_precision(x0, y = 1)": metrics.average_precision_score(y, p),
        "log_loss(x0, y)": metrics.log_loss(y, p),
        "rmse(x0, y)": metrics.root_mean_squared_error(y, p),
        "mae(x0, y)": metrics.mean_absolute_error(y, p),
        "r2(x0, y)": metrics.r2_score(y, p),
        "accuracy(x0 > 0.5, y)": metrics.accuracy_score(y, p > 0.5),
        "f1(x0 > 0.5, y)": metrics.f1_score(y, p > 0.5),
        "f1(x1::text, x2)": metrics.f1_score(many[1], many[0], average="macro"),
        "f1(x1, x2, '3')": metrics.f1_score(many[1] == 3, many[0] == 3),
    }
    for call, theirs in expected.items():
        yield difference(call, one(db, f"SELECT tgraph.{call} FROM t"), np.array(theirs), 1e-12)


def main() -> int:
    warnings.filterwarnings("ignore", "X does not have valid feature names")
    warnings.filterwarnings("ignore", "Stochastic Optimizer: Maximum iterations")
    db = harness.connect()
    parts = [
        ("Metrics against scikit-learn", ("Difference", "Limit"), metric_aggregates),
        ("Exact solutions against scikit-learn", ("Difference", "Limit"), exact_solutions),
        ("Exports in ONNX Runtime", ("Difference", "Limit"), exports),
        ("Held-out quality, supervised", ("tgraph", "Peer"), supervised_quality),
        ("Quality, unsupervised", ("tgraph", "Peer"), unsupervised_quality),
    ]
    failures = 0
    for title, header, run in parts:
        checks = list(run(db))
        rows = [(*check[:3], "ok" if check[3] else "FAILED") for check in checks]
        harness.print_table(title, ("Case", *header, "Result"), rows)
        failures += sum(not check[3] for check in checks)
    db.execute("DROP TABLE t; SELECT tgraph.drop_model('m')")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main())
