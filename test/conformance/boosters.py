"""Trains seeded random tree models with each tool, and compares tgraph's answers with the tool's.

Rows lie on the models' thresholds and one ulp beside them, and have NULLs and unseen categories.
Each model's export is also run in ONNX Runtime, and its explanations are compared with the tool's.

    boosters.py [ROUNDS [TOOL ...]]
"""

import json
import sys
import tempfile
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import lightgbm
import numpy as np
import onnx
import onnxruntime
import pandas as pd
import psycopg
import xgboost
from numpy.typing import NDArray
from onnx import helper

Array = NDArray[Any]
Random = np.random.Generator
Connection = psycopg.Connection[tuple[Any, ...]]

ROWS = 500
XGBOOST_VERSION = tuple(int(part) for part in xgboost.__version__.split(".")[:2])


@dataclass
class Trial:
    name: str
    file: bytes
    rows: pd.DataFrame
    expected: Array
    tolerance: float
    options: dict[str, Any] = field(default_factory=dict)
    contributions: Array | None = None  # [rows, targets, features and then the base]


def pick(random: Random, *choices: Any) -> Any:
    return choices[random.integers(len(choices))]


def make_frame(random: Random, missing: bool) -> pd.DataFrame:
    frame = pd.DataFrame(
        {
            "normal": random.normal(size=ROWS),
            "heavy tail": random.standard_cauchy(ROWS).clip(-50, 50),
            "count": random.poisson(1, ROWS) * random.choice([-1.0, 1.0], ROWS),
            "flag": random.integers(0, 2, ROWS).astype(float),
            "code": random.integers(0, pick(random, 4, 40, 200), ROWS).astype(float),
        }
    )
    for name in ["heavy tail", "count", "code"] if missing else []:
        frame.loc[random.random(ROWS) < 0.15, name] = np.nan
    return frame


def add_categories(random: Random, frame: pd.DataFrame, words: list[str]) -> None:
    zips: list[Any] = [7, 10115, 3, 2**31 + 1, -4]
    for place, name, values in [(1, "word", words), (4, "zip", zips)]:
        codes = random.integers(-1, len(values), ROWS)
        frame.insert(place, name, pd.Categorical.from_codes(codes, values))


def numbers_of(frame: pd.DataFrame) -> Array:
    """Categories become their codes."""
    return np.column_stack(
        [
            column.cat.codes.replace(-1, np.nan) if column.dtype == "category" else column
            for _, column in frame.items()
        ]
    ).astype(float)


def make_target(random: Random, frame: pd.DataFrame, kind: str, width: int = 1) -> Array:
    waves = np.sin(np.nan_to_num(numbers_of(frame), nan=2.0) * 1.7)
    signal = waves @ random.normal(size=(waves.shape[1], width))
    signal += random.normal(size=signal.shape) * 0.3
    if kind == "class":
        return np.r_[np.arange(width), signal.argmax(axis=1)[width:]]
    signal = signal.squeeze()
    binary = signal > np.median(signal)
    return {"real": signal * 3 + 1, "positive": np.exp(signal / 2), "binary": binary * 1.0}[kind]


def make_rows(
    random: Random, frame: pd.DataFrame, splits: list[tuple[int, float]], missing: bool
) -> pd.DataFrame:
    """Training rows, with one feature of each moved to or beside a threshold."""
    moves = [(frame.columns.get_loc("count"), x) for x in (1e-35, -1e-35, 1e-36, -0.0, -1e-34)]
    moves += [(frame.columns.get_loc("code"), x) for x in (-1, -0.5, 0.5, 1.5, 2.999, 999)]
    for index in random.permutation(len(splits))[:60]:
        feature, value = splits[index]
        narrow = np.float32(np.clip(value, -1e30, 1e30))
        moves.append((feature, float(np.clip(value, -1e30, 1e30))))
        for towards in (-np.inf, np.inf):
            moves.append((feature, np.nextafter(np.clip(value, -1e30, 1e30), towards)))
            moves.append((feature, float(np.nextafter(narrow, np.float32(towards)))))
    if missing:
        moves += [(feature, np.nan) for feature in range(frame.shape[1])] * 5
    rows = frame.iloc[random.integers(ROWS, size=len(moves) + 100)].reset_index(drop=True)
    for row, (feature, value) in enumerate(moves):
        if rows.dtypes.iloc[feature] != "category" or np.isnan(value):
            rows.iloc[row, feature] = value
    return rows


def as_table(rows: pd.DataFrame) -> pd.DataFrame:
    """What a user's table holds: categories' values, with unseen ones for half of the missing."""
    table = rows.copy()
    for name in rows.select_dtypes("category"):
        text = isinstance(rows[name].cat.categories[0], str)
        table[name] = rows[name].astype(object if text else float)
        table.loc[table[name].isna() & (table.index % 2 == 0), name] = "unseen" if text else 5.0
    return table


def xgboost_trials(random: Random) -> Iterator[Trial]:
    objectives = {
        "real": ["reg:squarederror", "reg:pseudohubererror", "reg:absoluteerror"],
        "positive": ["count:poisson", "reg:gamma", "reg:tweedie", "reg:squaredlogerror"],
        "binary": ["binary:logistic", "binary:logitraw", "binary:hinge", "reg:logistic"],
        "class": ["multi:softprob", "multi:softmax"],
    }
    objectives["positive"] += ["survival:cox", "survival:aft"]
    objectives["binary"] += ["rank:pairwise", "rank:ndcg", "rank:map"]
    objectives["real"] += ["reg:quantileerror"] * (XGBOOST_VERSION >= (2, 0))
    objectives["real"] += ["reg:expectileerror"] * (XGBOOST_VERSION >= (3, 3))
    for kind, names in objectives.items():
        for name in names:
            yield xgboost_trial(random, kind, name)


def xgboost_settings(random: Random, objective: str, width: int) -> dict[str, Any]:
    settings = {"objective": objective, "seed": int(random.integers(1000)), "verbosity": 0}
    settings |= {"tree_method": "hist", "max_depth": pick(random, 1, 3, 6, 12)}
    variants: list[dict[str, Any]] = [
        {},
        {"booster": "dart", "rate_drop": 0.3},
        {"grow_policy": "lossguide", "max_leaves": 20, "max_depth": 0},
        {"tree_method": "approx", "base_score": 0.3},
        {"tree_method": "exact", "gamma": 3},
        {"min_child_weight": 1e9},
    ]
    if objective not in ("reg:absoluteerror", "reg:quantileerror"):
        variants.append({"booster": "gblinear", "eta": 0.05})
        variants.append({"num_parallel_tree": 3, "subsample": 0.7})
    if width > 1 and XGBOOST_VERSION >= (2, 0):
        variants += [{"multi_strategy": "multi_output_tree"}] * 3
    if objective.startswith("multi:"):
        settings["num_class"] = width
    if objective in ("reg:quantileerror", "reg:expectileerror"):
        settings[objective[4:-5] + "_alpha"] = pick(random, [0.3], [0.4, 0.5, 0.6])
    return settings | pick(random, *variants)


def xgboost_trial(random: Random, kind: str, objective: str) -> Trial:
    several = kind == "class" or objective in ("reg:squarederror", "binary:logistic")
    width = pick(random, 2 if kind == "class" else 1, 3) if several else 1
    settings = xgboost_settings(random, objective, width)
    linear, vector = settings.get("booster") == "gblinear", "multi_strategy" in settings
    frame = make_frame(random, missing=random.random() < 0.7)
    categorical = not (linear or vector or settings["tree_method"] == "exact")
    categorical &= random.random() < 0.6
    saved_categories = categorical and XGBOOST_VERSION >= (3, 1) and random.random() < 0.6
    if saved_categories:
        foreign = ["Kraków", "東京"] * (XGBOOST_VERSION >= (3, 4))
        add_categories(random, frame, ["plus", "a, b", 'say "x"', "basic", "", *foreign])
    target = make_target(random, frame, kind, width)

    def matrix(rows: pd.DataFrame, **more: Any) -> xgboost.DMatrix:
        if saved_categories:
            return xgboost.DMatrix(rows, enable_categorical=True, **more)
        types = ["c" if categorical and name == "code" else "q" for name in rows]
        return xgboost.DMatrix(
            rows.to_numpy(),
            feature_names=list(rows),
            feature_types=types,
            enable_categorical=categorical,
            **more,
        )

    data = matrix(frame, label=target, group=[50] * 10 if objective.startswith("rank") else None)
    if objective == "survival:aft":
        data.set_info(label_lower_bound=target, label_upper_bound=target)
    stopping = {}
    if not linear and objective[:4] not in ("rank", "surv") and random.random() < 0.3:
        noise = matrix(frame, label=random.permutation(target))
        stopping = {"evals": [(noise, "noise")], "early_stopping_rounds": 3, "verbose_eval": False}
    model = xgboost.train(settings, data, 12, **stopping)

    document = json.loads(model.save_raw("json"))
    booster = document["learner"]["gradient_booster"]
    splits = [
        (feature, value)
        for tree in booster.get("gbtree", booster)["model"].get("trees", [])
        for feature, value, left in zip(
            tree["split_indices"], tree["split_conditions"], tree["left_children"], strict=False
        )
        if left >= 0 and np.isfinite(value)
    ]
    rows = make_rows(random, frame, splits, missing=True)
    used = {"iteration_range": (0, model.best_iteration + 1)} if stopping else {}
    expected = model.predict(matrix(rows), output_margin=kind == "class", **used)
    if kind == "class":
        expected = np.exp(expected) / np.exp(expected).sum(axis=1, keepdims=True)
    contributions = None
    if not vector:
        contributions = model.predict(matrix(rows), pred_contribs=True, strict_shape=True, **used)
    file = pick(
        random,
        bytes(model.save_raw("ubj")),
        bytes(model.save_raw("json")),
        json.dumps(document, indent=2, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig"),
    )
    return Trial(f"{settings} {used}", file, as_table(rows), expected, 2e-5, {}, contributions)


def lightgbm_trials(random: Random) -> Iterator[Trial]:
    objectives = {
        "real": ["regression", "regression_l1", "huber", "fair", "quantile", "mape", "custom"],
        "positive": ["poisson", "gamma", "tweedie"],
        "binary": ["binary", "cross_entropy", "cross_entropy_lambda", "lambdarank", "rank_xendcg"],
        "class": ["multiclass", "multiclassova"],
    }
    for kind, names in objectives.items():
        for name in names:
            yield lightgbm_trial(random, kind, name)


def lightgbm_settings(random: Random, objective: str, width: int) -> dict[str, Any]:
    settings: dict[str, Any] = {
        "objective": objective,
        "num_class": width,
        "num_leaves": pick(random, 2, 8, 31, 300),
        "min_data_in_leaf": pick(random, 1, 10),
        "min_data_per_group": 5,
        "sigmoid": pick(random, 1, 0.7),
        "reg_sqrt": random.random() < 0.3,
        "seed": int(random.integers(1000)),
        "verbose": -1,
    }
    settings |= pick(random, {}, {}, {"zero_as_missing": True}, {"use_missing": False})
    if objective == "custom":
        settings["objective"] = lambda scores, data: (scores - data.label, np.ones(ROWS))
        return settings
    variants: list[dict[str, Any]] = [
        {},
        {"boosting": "dart", "drop_rate": 0.3},
        {"boosting": "rf", "bagging_fraction": 0.7, "bagging_freq": 1},
        {"data_sample_strategy": "goss"},
        {"min_gain_to_split": 1e9},
    ]
    if objective != "regression_l1":
        variants += [{"linear_tree": True, "zero_as_missing": False, "min_data_in_leaf": 20}] * 2
    return settings | pick(random, *variants)


def lightgbm_trial(random: Random, kind: str, objective: str) -> Trial:
    width = pick(random, 2, 4) if kind == "class" else 1
    settings = lightgbm_settings(random, objective, width)
    frame = make_frame(random, missing=random.random() < 0.7)
    declared, options = [], {}
    if random.random() < 0.6:
        add_categories(random, frame, ["plus", "a, b", 'say "x"', "", "Kraków", "東京", "😀"])
        declared = ["word", "zip"]
        if random.random() < 0.3:
            frame["word"] = frame["word"].cat.as_ordered()
            declared = ["zip"]
    if random.random() < 0.5:
        declared.append("code")
    if "zip" in declared:
        options["categorical"] = ["word", "zip"]
    data = lightgbm.Dataset(
        frame,
        make_target(random, frame, kind, width),
        group=[50] * 10 if "rank" in objective else None,
        categorical_feature=declared,
    )
    model = lightgbm.train(settings, data, 10)

    splits = []
    nodes = [tree["tree_structure"] for tree in model.dump_model()["tree_info"]]
    for node in nodes:
        if "threshold" in node:
            nodes += [node["left_child"], node["right_child"]]
            if not isinstance(node["threshold"], str):
                splits.append((node["split_feature"], node["threshold"]))
    rows = make_rows(random, frame, splits, missing=True)
    contributions = None
    if not settings.get("linear_tree"):
        contributions = np.reshape(model.predict(rows, pred_contrib=True), (len(rows), width, -1))
        if settings.get("boosting") == "rf":
            contributions /= model.current_iteration()
        if objective in ("binary", "multiclassova"):
            contributions *= settings["sigmoid"]
    file = model.model_to_string().replace("\n", pick(random, "\n", "\r\n")).encode()
    name = f"{settings} {declared}"
    expected = np.asarray(model.predict(rows))
    return Trial(name, file, as_table(rows), expected, 1e-9, options, contributions)


def onnx_trial(
    random: Random, name: str, file: bytes, frame: pd.DataFrame, model: Any, missing: bool
) -> Trial:
    """Converters keep float32 thresholds, so the rows are float32 numbers too."""
    splits: list[tuple[int, float]] = []
    for node in onnx.load_from_string(file).graph.node:
        values = {a.name: helper.get_attribute_value(a) for a in node.attribute}
        if "nodes_values" in values:
            splits += zip(values["nodes_featureids"], values["nodes_values"], strict=True)
    rows = make_rows(random, frame, splits, missing).astype(np.float32)
    predict = getattr(model, "predict_proba", model.predict)
    options = {"features": list(frame)}
    return Trial(name, file, rows.astype(float), predict(rows.to_numpy()), 2e-5, options)


def sklearn_trials(random: Random) -> Iterator[Trial]:
    from skl2onnx import to_onnx
    from sklearn import ensemble, tree

    for module, family in [
        (tree, "DecisionTree"),
        (ensemble, "RandomForest"),
        (ensemble, "ExtraTrees"),
        (ensemble, "GradientBoosting"),
    ]:
        for kind in ("Classifier", "Regressor"):
            model = getattr(module, family + kind)(max_depth=pick(random, 1, 4, None))
            model.set_params(random_state=int(random.integers(1000)))
            if module is ensemble:
                model.set_params(n_estimators=9)
            frame = make_frame(random, missing=False).astype(np.float32).astype(float)
            if kind == "Classifier":
                target = make_target(random, frame, "class", pick(random, 2, 3, 11))
            else:
                target = make_target(random, frame, "real")
            examples = frame.to_numpy(np.float32)
            file = to_onnx(model.fit(examples, target), examples[:1]).SerializeToString()
            yield onnx_trial(random, str(model), file, frame, model, missing=False)


def catboost_trials(random: Random) -> Iterator[Trial]:
    from catboost import CatBoostClassifier, CatBoostRegressor

    for width in (1, 2, 5):
        settings = {"depth": pick(random, 1, 4, 7), "nan_mode": pick(random, "Min", "Max")}
        model = (CatBoostRegressor if width == 1 else CatBoostClassifier)(
            iterations=10, verbose=0, allow_writing_files=False, thread_count=1, **settings
        )
        frame = make_frame(random, missing=True)
        target = make_target(random, frame, "real" if width == 1 else "class", width)
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder) / "model.onnx"
            model.fit(frame.to_numpy(), target).save_model(str(path), format="onnx")
            yield onnx_trial(random, f"{width} {settings}", path.read_bytes(), frame, model, True)


def legacy_nodes(random: Random, tree: int, width: int) -> dict[str, list[Any]]:
    """A tree of depth 3 with any modes, below a chain of equalities that share their branch."""
    modes = [f"BRANCH_{pick(random, 'LEQ', 'LT', 'GTE', 'GT', 'EQ', 'NEQ')}" for _ in range(7)]
    weights = [(leaf, target) for leaf in range(9, 18) for target in range(width)]

    # ONNX Runtime drops the base value of a target that no leaf has, so the first tree has all.
    weights = [weight for weight in weights if tree == 0 or random.random() < 0.8]
    lists: dict[str, list[Any]] = {
        "nodes_treeids": [tree] * 18,
        "nodes_nodeids": list(range(18)),
        "nodes_modes": ["BRANCH_EQ"] * 2 + modes + ["LEAF"] * 9,
        "nodes_featureids": [2, 2, *random.integers(5, size=16).tolist()],
        "nodes_values": [1.0, -2.0, *random.choice([-1, 0, 0.5, 1], 16).tolist()],
        "nodes_missing_value_tracks_true": [0, 0, *random.integers(2, size=16).tolist()],
        "nodes_truenodeids": [17, 17, *range(3, 17, 2), *[0] * 9],
        "nodes_falsenodeids": [1, 2, *range(4, 18, 2), *[0] * 9],
        "target_treeids": [tree] * len(weights),
        "target_nodeids": [leaf for leaf, _ in weights],
        "target_ids": [target for _, target in weights],
        "target_weights": random.uniform(0.05, 0.2, len(weights)).tolist(),
    }

    # The ids of all trees but the first have gaps.
    for key in lists:
        if key.endswith("nodeids"):
            lists[key] = [node + node // 3 * tree for node in lists[key]]
    return lists


def legacy_trials(random: Random) -> Iterator[Trial]:
    """TreeEnsembleRegressor's rarer attributes. Here ONNX Runtime is the tool."""
    for aggregate in ("SUM", "AVERAGE", "MIN", "MAX"):
        for transform in ("NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"):
            trees = [legacy_nodes(random, tree, 3) for tree in range(3)]
            lists: dict[str, Any] = {key: [x for t in trees for x in t[key]] for key in trees[0]}
            lists["base_values"] = [0.1, 0.2, 0.1 * (transform == "PROBIT")]
            lists |= {"n_targets": 3, "aggregate_function": aggregate, "post_transform": transform}
            node = helper.make_node("TreeEnsembleRegressor", "x", "y", domain="ai.onnx.ml", **lists)
            x = helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["n", 5])
            y = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, ["n", 3])
            opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
            graph = helper.make_graph([node], "trees", [x], [y])
            file = helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString()
            rows = make_frame(random, missing=True)
            expected = onnxruntime.InferenceSession(file).run(None, {"x": rows.to_numpy("f4")})[0]
            options = {"features": list(rows)}
            yield Trial(f"{aggregate} {transform}", file, rows, expected, 1e-3, options)


def differs(found: Any, expected: Array, tolerance: float) -> str | None:
    """A classifier of two classes may be expected to give only the second's probability."""
    found = np.array(found, dtype=float).reshape(len(expected), -1)
    expected = expected.reshape(len(expected), -1)
    if found.shape[1] == 2 and expected.shape[1] == 1:
        found = found[:, 1:]
    if found.shape != expected.shape:
        return f"shape {found.shape}, not {expected.shape}"
    scale = np.median(np.abs(expected)) + 0.1
    wrong = ~np.isclose(found, expected, rtol=tolerance, atol=tolerance * scale).all(axis=1)
    row = wrong.argmax()
    return f"{wrong.sum()} rows; {row}: {found[row]}, not {expected[row]}" if wrong.any() else None


def load_rows(connection: Connection, rows: pd.DataFrame) -> None:
    types = ["float8" if dtype == "float64" else "text" for dtype in rows.dtypes]
    columns = ", ".join(f'"{name}" {kind}' for name, kind in zip(rows, types, strict=True))
    connection.execute(f"CREATE TEMP TABLE rows (id int, {columns})")
    with connection.cursor().copy("COPY rows FROM STDIN") as copy:
        for row in rows.itertuples():
            copy.write_row([None if pd.isna(value) else value for value in row])


def run_export(file: bytes, rows: pd.DataFrame) -> Array:
    """The inputs take the columns in order."""
    onnx.checker.check_model(file)
    session = onnxruntime.InferenceSession(file)
    feeds, first = {}, 0
    for wanted in session.get_inputs():
        part = rows.iloc[:, first : first + wanted.shape[1]]
        first += wanted.shape[1]
        if wanted.type == "tensor(string)":
            feeds[wanted.name] = part.fillna("missing").to_numpy(object)
        else:
            feeds[wanted.name] = part.to_numpy("f4" if wanted.type == "tensor(float)" else "f8")
    return session.run(None, feeds)[-1]


def explained(explanation: dict[str, Any], names: list[str]) -> Array:
    """As the tools lay it out."""
    parts = {name.replace("_", " "): part for name, part in explanation["contributions"].items()}
    return np.array([*(parts[name] for name in names), explanation["base"]]).T


def problems_of(connection: Connection, trial: Trial) -> Iterator[tuple[str, str | None]]:
    def column(expression: str) -> list[Any]:
        return [
            row[0] for row in connection.execute(f"SELECT {expression} FROM rows r ORDER BY id")
        ]

    connection.execute(
        "SELECT tgraph.save('trial', tgraph.import(%s, %s))",
        [trial.file, json.dumps(trial.options)],
    )
    load_rows(connection, trial.rows)
    found = column("predict_tensor('trial', r)::jsonb")
    yield "predict", differs(found, trial.expected, trial.tolerance)
    connection.execute("SET LOCAL tgraph.batch_size = 1")
    yield "row by row", None if column("predict_tensor('trial', r)::jsonb") == found else "differs"
    export = connection.execute("SELECT tgraph.export('trial')").fetchall()[0][0]
    yield "export", differs(run_export(export, trial.rows), trial.expected, trial.tolerance)
    if trial.contributions is not None:
        parts = [explained(one, list(trial.rows)) for one in column("tgraph.explain('trial', r)")]
        yield "explain", differs(parts, trial.contributions, trial.tolerance * 2)


TOOLS: dict[str, Callable[[Random], Iterator[Trial]]] = {
    "xgboost": xgboost_trials,
    "lightgbm": lightgbm_trials,
    "sklearn": sklearn_trials,
    "catboost": catboost_trials,
    "legacy": legacy_trials,
}


def check(connection: Connection, label: str, trial: Trial) -> bool:
    problems = []
    try:
        with connection.transaction(force_rollback=True):
            problems += [f"{step}: {text}" for step, text in problems_of(connection, trial) if text]
    except Exception as error:  # ONNX Runtime's errors have no base of their own.
        problems.append(repr(error))
    for problem in problems:
        print(f"{label} {trial.name}\n    {problem}", flush=True)
    return not problems


def main(rounds: str = "10", *tools: str) -> int:
    warnings.simplefilter("ignore")
    onnxruntime.set_default_logger_severity(3)
    connection = psycopg.connect(autocommit=True)
    connection.execute("CREATE EXTENSION IF NOT EXISTS tgraph")
    failed = 0
    for tool in tools or TOOLS:
        results = [
            check(connection, f"{tool}, seed {seed}:", trial)
            for seed in range(int(rounds))
            for trial in TOOLS[tool](np.random.default_rng(seed))
        ]
        print(f"{tool}: {sum(results)} models agree, {len(results) - sum(results)} differ")
        failed += len(results) - sum(results)
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
