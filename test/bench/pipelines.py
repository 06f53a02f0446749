"""scikit-learn pipelines, against the bare scan plus ONNX Runtime at its best batch size."""

import json
import warnings
from functools import partial
from typing import Any

from bench import harness  # isort: skip
import numpy as np
import onnxruntime
import pandas as pd
from skl2onnx import to_onnx
from sklearn import (
    cluster,
    decomposition,
    ensemble,
    impute,
    linear_model,
    naive_bayes,
    neighbors,
    preprocessing,
    svm,
)
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline

ROWS, TRAINING, BATCHES = 10_000, 1000, (100, 2000)
NUMBERS = [f"x{i}" for i in range(12)]


def make_table() -> tuple[pd.DataFrame, np.ndarray]:
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        random.normal(size=(ROWS, len(NUMBERS))).astype(np.float32), columns=NUMBERS
    )
    table["city"] = [f"city {i}" for i in random.integers(0, 40, ROWS)]
    table["body"] = [" ".join(f"word{i}" for i in random.zipf(1.3, 30) % 2000) for _ in range(ROWS)]
    return table, (table.x0 * table.x1 + table.x2 > 0).to_numpy().astype(int)


def models() -> dict[str, tuple[Any, list[str], str]]:
    """By name: the model, its columns, and the function that gives the last number of a row."""
    mixed = make_column_transformer(
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), NUMBERS),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["city"]),
    )
    words = make_column_transformer((TfidfVectorizer(lowercase=False), "body"))
    return {
        "Impute, scale, one-hot, logistic": (
            make_pipeline(mixed, linear_model.LogisticRegression()),
            [*NUMBERS, "city"],
            "predict",
        ),
        "TF-IDF, naive Bayes": (
            make_pipeline(words, naive_bayes.MultinomialNB()),
            ["body"],
            "predict",
        ),
        "SVC with probabilities": (svm.SVC(probability=True, random_state=0), NUMBERS, "predict"),
        "Nearest neighbours": (neighbors.KNeighborsClassifier(), NUMBERS, "predict"),
        "Isolation forest": (
            ensemble.IsolationForest(n_estimators=10, random_state=0),
            NUMBERS,
            "predict",
        ),
        "PCA, k-means": (
            make_pipeline(decomposition.PCA(6), cluster.KMeans(8, random_state=0)),
            NUMBERS,
            "predict_label",
        ),
    }


def run_batches(session: Any, feeds: dict[str, np.ndarray], size: int) -> list[Any]:
    return [
        session.run(None, {name: rows[at : at + size] for name, rows in feeds.items()})
        for at in range(0, ROWS, size)
    ]


def main() -> None:
    warnings.simplefilter("ignore")
    table, target = make_table()
    connection = harness.connect()
    kinds = ", ".join(f"{name} {'real' if name in NUMBERS else 'text'}" for name in table)
    connection.execute(f"CREATE TEMP TABLE t (id int, {kinds})")
    with connection.cursor().copy("COPY t FROM STDIN (FORMAT csv)") as copy:
        copy.write(table.to_csv(header=False))
    connection.execute("VACUUM ANALYZE t")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    lines = []
    for name, (model, columns, function) in models().items():
        rows = table[columns].to_numpy() if columns == NUMBERS else table[columns]
        model.fit(rows[:TRAINING], target[:TRAINING])
        file = to_onnx(
            model,
            rows[:1],
            options={"zipmap": False} if hasattr(model, "predict_proba") else None,
            target_opset={"": 21, "ai.onnx.ml": 3},
        ).SerializeToString()
        connection.execute(
            "SELECT tgraph.save('pipeline', tgraph.import(%b, %s))",
            (file, json.dumps({"features": columns})),
        )
        session = onnxruntime.InferenceSession(file, options)
        feeds = {"X": rows} if columns == NUMBERS else {c: table[[c]].to_numpy() for c in columns}
        call = f"{function}('pipeline', {', '.join(columns)})"
        labels, scores = run_batches(session, feeds, ROWS)[0]
        got = [row[0] for row in connection.execute(f"SELECT {call}::float8 FROM t ORDER BY id")]
        assert (
            np.isclose(got, scores[:, -1] if function == "predict" else labels, 1e-3, 1e-4).mean()
            > 0.999
        ), name
        ours, scan = (
            harness.best_time(partial(connection.execute, f"SELECT count({expression}) FROM t"))
            for expression in (call, f"num_nulls({', '.join(columns)})")
        )
        peer = min(
            harness.best_time(partial(run_batches, session, feeds, size), 2) for size in BATCHES
        )
        lines.append(
            [name, *(1e6 * time / ROWS for time in (ours, scan, peer)), (scan + peer) / ours]
        )
    connection.execute("SELECT tgraph.drop_model('pipeline')")
    harness.print_table(
        "Pipelines, µs a row",
        ["Model", "tgraph", "Scan", "ONNX Runtime, batched", "Against scan plus ONNX Runtime"],
        lines,
    )


if __name__ == "__main__":
    main()
