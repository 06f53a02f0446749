"""Times predict on native XGBoost and LightGBM files and on awkward forests.

The rival is the bare scan plus the fastest of the model's own library, ONNX Runtime and lleaves,
on rows that are already in its memory and encoded. tl2cgen is left out: it is slower than XGBoost.
Arguments, or the words of BENCH_ONLY, choose cases.
"""

import os
import pickle
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from bench import harness, scoring  # isort: skip

import lightgbm
import lleaves
import numpy as np
import pandas as pd
import xgboost

Array = np.ndarray[Any, Any]

WORDS = [f"word {i}" for i in range(60)]


@dataclass(frozen=True)
class Data:
    width: int = 28
    missing: float = 0
    texts: int = 0  # how many of the first columns are categories
    classes: int = 2

    def features(self, rows: int, seed: int) -> Array:
        random = np.random.default_rng(seed)
        x = random.normal(size=(rows, self.width)).astype(np.float32)
        x[:, : self.texts] = random.integers(len(WORDS), size=(rows, self.texts))
        x[random.random(x.shape) < self.missing] = np.nan
        return x

    def examples(self) -> tuple[Any, Array]:
        random = np.random.default_rng(1)
        x = self.features(20_000 if self.width < 100 else 4_000, seed=0)
        scores = np.sin(1.5 * np.nan_to_num(x, nan=1)) @ random.normal(
            size=(self.width, self.classes)
        )
        frame = pd.DataFrame(x, columns=self.names)
        for name in self.names[: self.texts]:
            frame[name] = pd.Categorical.from_codes(frame[name].fillna(-1).astype(int), WORDS)
        return frame, (scores + 2 * random.gumbel(size=scores.shape)).argmax(axis=1)

    @property
    def names(self) -> list[str]:
        return [f"x{j}" for j in range(self.width)]


def make_xgboost(data: Data, rounds: int, **settings: Any) -> tuple[bytes, Any]:
    model = xgboost.XGBClassifier(
        n_estimators=rounds, learning_rate=0.05, enable_categorical=True, n_jobs=1, **settings
    )
    booster = model.fit(*data.examples()).get_booster()
    return bytes(booster.save_raw()), partial(booster.inplace_predict, validate_features=False)


def make_lightgbm(data: Data, rounds: int, **settings: Any) -> tuple[bytes, Any]:
    model = lightgbm.LGBMClassifier(
        n_estimators=rounds, learning_rate=0.05, verbose=-1, n_jobs=1, **settings
    )
    booster = model.fit(*data.examples()).booster_
    return booster.model_to_string().encode(), booster.predict


def make_forest(data: Data, rounds: int, **settings: Any) -> tuple[bytes, Any]:
    from skl2onnx import to_onnx
    from sklearn.ensemble import RandomForestClassifier

    frame, y = data.examples()
    x = frame.to_numpy()
    model = RandomForestClassifier(rounds, random_state=0, **settings).fit(x, y)
    file = to_onnx(model, x[:1], options={"zipmap": False}).SerializeToString()
    return file, model.predict_proba


@dataclass
class Case:
    key: str
    title: str
    make: Callable[..., tuple[bytes, Any]]
    rounds: int
    settings: dict[str, Any] = field(default_factory=dict)
    data: Data = Data()

    def load(self) -> tuple[bytes, scoring.Scorer]:
        """The file, and its own library's prediction."""
        saved = harness.CACHE / f"trees-{self.key}.pickle"
        if not saved.exists():
            saved.write_bytes(pickle.dumps(self.make(self.data, self.rounds, **self.settings)))
        file, predict = pickle.loads(saved.read_bytes())
        return file, predict


TEXT, GAPS, WIDE = Data(texts=8, missing=0.05), Data(missing=0.2), Data(width=1000)
CASES = [
    Case("xgb", "XGBoost, 500 trees of depth 6", make_xgboost, 500),
    Case("lgb", "LightGBM, 500 trees of 31 leaves", make_lightgbm, 500),
    Case("leaves", "LightGBM, 200 trees of 255 leaves", make_lightgbm, 200, {"num_leaves": 255}),
    Case("bins", "XGBoost, 500 trees, 2,048 bins", make_xgboost, 500, {"max_bin": 2048}),
    Case("depth", "XGBoost, 100 trees of depth 12", make_xgboost, 100, {"max_depth": 12}),
    Case("deep", "Random forest, 50 trees of any depth", make_forest, 50),
    Case("linear", "LightGBM, 100 linear trees", make_lightgbm, 100, {"linear_tree": True}),
    Case("groups", "XGBoost, 20 classes, 30 rounds", make_xgboost, 30, data=Data(classes=20)),
    Case(
        "classes",
        "Random forest, 20 classes, 50 trees of depth 10",
        make_forest,
        50,
        {"max_depth": 10},
        Data(classes=20),
    ),
    Case("nulls", "XGBoost, 500 trees, 20% NULLs", make_xgboost, 500, data=GAPS),
    Case("xgb_text", "XGBoost, 300 trees, 8 text columns", make_xgboost, 300, data=TEXT),
    Case("lgb_text", "LightGBM, 300 trees, 8 text columns", make_lightgbm, 300, data=TEXT),
    Case("wide", "XGBoost, 300 trees, 1,000 features", make_xgboost, 300, {"max_bin": 64}, WIDE),
]


def compiled(case: Case, file: bytes) -> scoring.Scorer:
    """A LightGBM model as lleaves' machine code, which is slow to make and so is kept."""
    path = harness.CACHE / f"trees-{case.key}.txt"
    path.write_bytes(file)
    model = lleaves.Model(str(path))
    # Inlining all trees is fastest, but takes many minutes for large ones.
    model.compile(cache=str(path.with_suffix(".o")), finline=case.key == "lgb")
    return partial(model.predict, n_jobs=1)


def load_table(db: harness.Connection, data: Data) -> Array:
    x = data.features(40_000 if data.width < 100 else 3_000, seed=2)
    db.execute("DROP TABLE IF EXISTS examples")
    db.execute(f"CREATE TEMP TABLE raw (id int, {', '.join(f'{n} real' for n in data.names)})")
    scoring.copy_floats(db, "raw", x)
    values = [f"nullif({name}, 'NaN')" for name in data.names]
    values[: data.texts] = [f"'word ' || {value}" for value in values[: data.texts]]
    columns = ", ".join(map(" AS ".join, zip(values, data.names, strict=True)))
    scoring.create_table(db, "examples", f"SELECT id, {columns} FROM raw")
    db.execute("DROP TABLE raw")
    return x


def measure(db: harness.Connection, case: Case, x: Array) -> list[object]:
    def timed(expression: str, setting: str, where: str = "true") -> scoring.Work:
        rows = db.execute(f"SELECT count(*) FROM examples WHERE {where}").fetchall()[0][0]
        text = f"SET LOCAL {setting}; SELECT sum({expression}) FROM examples t WHERE {where}"
        return scoring.query(db, text, rows)

    file, predict = case.load()
    names = case.data.names
    scoring.save(db, case.key, file, features=names)
    call = f"predict('{case.key}', t)"
    if case.data.classes > 2:
        call = f"(predict_proba('{case.key}', t))[{case.data.classes}]"
    found = db.execute(f"SELECT {call} FROM examples t WHERE id < 500 ORDER BY id")
    expected = predict(x[:500]).reshape(500, -1)[:, -1]
    np.testing.assert_allclose([row[0] for row in found], expected, atol=1e-5)

    rivals = {"its own": scoring.batched(predict, x)}
    if case.make is make_lightgbm and "linear_tree" not in case.settings:
        rivals["lleaves"] = scoring.batched(compiled(case, file), x.astype(np.float64))
    if case.data.texts == 0:
        if case.make is not make_forest:
            file = db.execute("SELECT tgraph.export(%s)", [case.key]).fetchall()[0][0]
        session = scoring.open_session(file)
        examples = x.astype(np.float64 if case.make is make_lightgbm else np.float32)
        rivals["ONNX Runtime"] = scoring.batched(scoring.session_scorer(session), examples)

    # A function takes at most 100 arguments; reading the last column deforms them all.
    bare = f"num_nulls({', '.join(names[-99:])})"
    usual, few = "tgraph.kernels = auto", "ctid < '(150,0)'"
    scan, ours, narrower, few_scan, alone, *theirs = scoring.race(
        timed(bare, usual),
        timed(call, usual),
        timed(call, f"tgraph.kernels = {'avx2' if has_avx2(db) else 'generic'}"),
        timed(bare, usual, few),
        timed(call, "tgraph.batch_size = 1", few),
        *rivals.values(),
        seconds=0.5,
    )
    best, library = min(zip(theirs, rivals, strict=True))
    db.execute("SELECT tgraph.drop_model(%s)", [case.key])
    rival = scan + best
    return [case.title, scan, best, library, ours, rival / ours, rival / narrower, alone - few_scan]


def has_avx2(db: harness.Connection) -> bool:
    return db.execute("SELECT kernels FROM tgraph.engine").fetchall()[0][0] != "generic"


def main(only: Sequence[str]) -> None:
    db = harness.connect()
    cases = [case for case in CASES if not only or case.key in only]
    rows = []
    for data in dict.fromkeys(case.data for case in cases):
        x = load_table(db, data)
        rows += [measure(db, case, x) for case in cases if case.data == data]
    header = ["Model", "Scan", "Best library", "Which", "tgraph, whole query", "Ratio (target 4)"]
    harness.print_table("Trees, in µs a row", [*header, "Ratio on AVX2", "One row a call"], rows)
    db.execute("DROP TABLE IF EXISTS examples")


if __name__ == "__main__":
    main(sys.argv[1:] or os.environ.get("BENCH_ONLY", "").split())
