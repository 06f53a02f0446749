"""scikit-learn pipelines and PyTorch networks, exported to ONNX, against their tools' own answers.

Networks go through both of PyTorch's exporters, the older one at several opsets.
"""

import contextlib
import io
import sys
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from bench import harness
from conformance import _client as client
from skl2onnx import to_onnx
from sklearn import (
    base,
    calibration,
    cluster,
    decomposition,
    discriminant_analysis,
    ensemble,
    feature_selection,
    impute,
    linear_model,
    mixture,
    multiclass,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.pipeline import make_pipeline
from torch import nn

warnings.simplefilter("ignore")

Check = Callable[[client.Connection], None]

TRAINING, ROWS = 150, 200
WORDS = """the bill was wrong my parcel is late cannot log in refund please Größe café
    naïve ΟΔΟΣ İstanbul don't e-mail 404 x""".split()


def make_table() -> tuple[pd.DataFrame, dict[str, np.ndarray]]:
    random = np.random.default_rng(0)
    numbers = random.normal(size=(ROWS, 4)).astype(np.float32)
    table = pd.DataFrame(numbers, columns=list("abcd"))
    table["large"] = (5000 + 40 * numbers[:, 0]).astype(np.float32)
    table["holes"] = np.where(random.random(ROWS) < 0.2, np.nan, numbers[:, 1]).astype(np.float32)
    table["level"] = random.integers(0, 4, ROWS)
    table["city"] = random.choice(["Oslo", "Kraków", "São Paulo"], ROWS).astype(object)
    table.loc[ROWS - 3 :, "city"] = "Lima"
    table["body"] = [" ".join(random.choice(WORDS, random.integers(0, 12))) for _ in range(ROWS)]
    value = numbers @ [2, -1, 0.5, 0] + random.normal(size=ROWS)
    targets = {
        "value": value,
        "two": np.where(value > 0, "yes", "no"),
        "four": np.digitize(value, [-2, 0, 2]) * 10,
    }
    return table, targets


TABLE, TARGETS = make_table()
NUMBERS = list("abcd")


def own_answers(model: Any, rows: Any) -> dict[str, Any]:
    """What each of our functions should give."""
    last = model[-1] if hasattr(model, "steps") else model
    if base.is_regressor(model):
        return {"predict": model.predict(rows)}
    if not hasattr(model, "predict"):
        return {"predict_tensor": model.transform(rows)}
    answers = {"predict_label": model.predict(rows).astype(str)}
    if hasattr(model, "predict_proba"):
        answers["predict_proba"] = model.predict_proba(rows)
    elif base.is_outlier_detector(last):
        answers["predict"] = model.decision_function(rows)
    elif hasattr(model, "transform"):
        answers["predict_tensor"] = model.transform(rows)
    elif len(model.classes_) > 2:
        answers["predict_tensor"] = model.decision_function(rows)
    return answers


def check_estimator(
    model: Any, target: str, columns: list[str], options: Any, connection: client.Connection
) -> None:
    table = TABLE[columns]
    by_name = hasattr(model, "steps") and hasattr(model[0], "transformers")
    rows = table if by_name else table.to_numpy()
    model.fit(rows[:TRAINING], TARGETS[target][:TRAINING])
    exported = to_onnx(model, rows[:1], options=options, target_opset={"": 21, "ai.onnx.ml": 3})
    client.save(connection, exported.SerializeToString(), features=columns)
    records = [row.to_json(double_precision=15) for _, row in table.iterrows()]
    answers = own_answers(model, rows)
    for function, want in answers.items():
        cast = "::jsonb" if function == "predict_tensor" else ""
        query = f"SELECT {function}('m', r::jsonb){cast} FROM unnest(%s::text[]) r"
        client.compare(function, client.column(connection, query, records), want)
    if base.is_classifier(model) and "predict_proba" not in answers:
        with contextlib.suppress(harness.psycopg.Error), connection.transaction():
            connection.execute("SELECT predict_proba('m', %s::jsonb)", records[:1])
            raise AssertionError("margins were taken for probabilities")
    if "body" not in columns:  # ONNX Runtime's StringNormalizer needs a locale to be installed
        client.exported_session(connection)


def estimator(
    *steps: Any, target: str = "four", columns: list[str] = NUMBERS, options: Any = None
) -> Check:
    model = make_pipeline(*steps) if len(steps) > 1 else steps[0]
    return partial(check_estimator, base.clone(model), target, columns, options)


def by_column(*parts: tuple[Any, Any]) -> Any:
    return make_column_transformer(*parts, sparse_threshold=0)


def sklearn_cases() -> dict[str, Check]:
    logistic = linear_model.LogisticRegression()
    forest = ensemble.RandomForestClassifier(7, max_depth=4, random_state=0)
    members = [("a", logistic), ("b", forest)]
    classifiers = {
        "logistic": logistic,
        "ridge": linear_model.RidgeClassifier(),
        "hinge": linear_model.SGDClassifier(random_state=0),
        "linear svc": svm.LinearSVC(),
        "svc": svm.SVC(),
        **{
            f"svc {kernel}": svm.SVC(kernel=kernel, coef0=0.3, probability=True, random_state=0)
            for kernel in ("linear", "poly", "rbf", "sigmoid")
        },
        "neighbours": neighbors.KNeighborsClassifier(p=1),
        "bayes": naive_bayes.GaussianNB(),
        "bernoulli": naive_bayes.BernoulliNB(),
        "discriminant": discriminant_analysis.LinearDiscriminantAnalysis(),
        "network": neural_network.MLPClassifier([8], max_iter=30, random_state=0),
        "tree": tree.DecisionTreeClassifier(max_depth=3, random_state=0),
        "forest": forest,
        "boosting": ensemble.GradientBoostingClassifier(n_estimators=5, random_state=0),
        "adaboost": ensemble.AdaBoostClassifier(n_estimators=5, random_state=0),
        "bagging": ensemble.BaggingClassifier(logistic, 3, random_state=0),
        "voting": ensemble.VotingClassifier(members, voting="soft", flatten_transform=False),
        "stacking": ensemble.StackingClassifier(members, cv=2),
        "calibrated": calibration.CalibratedClassifierCV(svm.LinearSVC(), cv=2),
        "one against the rest": multiclass.OneVsRestClassifier(logistic),
    }
    regressors = {
        "lasso": linear_model.Lasso(0.1),
        "svr": svm.SVR(),
        "svr poly": svm.NuSVR(kernel="poly", degree=2),
        "neighbours": neighbors.KNeighborsRegressor(3),
        "extra trees": ensemble.ExtraTreesRegressor(5, max_depth=4, random_state=0),
        "adaboost": ensemble.AdaBoostRegressor(n_estimators=5, random_state=0),
    }
    unsupervised = {
        "k-means": cluster.KMeans(3, random_state=0),
        "mixture": mixture.GaussianMixture(3, random_state=0),
        "isolation forest": ensemble.IsolationForest(n_estimators=4, random_state=0),
        "one-class svm": svm.OneClassSVM(nu=0.3),
        "pca": decomposition.PCA(3, whiten=True),
        "robust scaler": preprocessing.RobustScaler(),
        "min-max scaler": preprocessing.MinMaxScaler(clip=True),
        "max-abs scaler": preprocessing.MaxAbsScaler(),
        **{
            f"normalizer {norm}": preprocessing.Normalizer(norm=norm)
            for norm in ("l1", "l2", "max")
        },
        "binarizer": preprocessing.Binarizer(threshold=0.3),
        "bins": preprocessing.KBinsDiscretizer(3, encode="onehot-dense"),
        "polynomial": preprocessing.PolynomialFeatures(),
        "power": preprocessing.PowerTransformer(),
        "selection": feature_selection.SelectKBest(k=2),
    }
    cases = {name: estimator(model) for name, model in unsupervised.items()}
    for name, model in classifiers.items():
        cases[f"{name}, two classes"] = estimator(model, target="two")
        cases[f"{name}, four classes"] = estimator(model)
        if name != "linear svc":  # which never has one
            cases[f"{name}, no ZipMap"] = estimator(model, options={"zipmap": False})
    del cases["discriminant, two classes"]  # skl2onnx writes a softmax for its sigmoid
    cases |= {
        f"{name} regression": estimator(model, target="value") for name, model in regressors.items()
    }
    mixed = by_column(
        (make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler()), ["a", "holes"]),
        (preprocessing.OneHotEncoder(handle_unknown="ignore"), ["city"]),
        (preprocessing.OneHotEncoder(drop="first"), ["level"]),
    )
    for name, model in (("logistic", logistic), ("forest", forest)):
        cases[f"columns, {name}"] = estimator(mixed, model, columns=["a", "holes", "city", "level"])
    cases["neighbours' imputer"] = estimator(
        preprocessing.StandardScaler(), impute.KNNImputer(), logistic, columns=["a", "holes"]
    )
    cases["svc on unscaled data"] = estimator(
        svm.SVC(gamma=0.5, probability=True, random_state=0), columns=["large", "b"]
    )
    for name, vectorizer in {
        "words": TfidfVectorizer(token_pattern=r"(?u)\b\w+\b", ngram_range=(1, 3)),
        "stop words": TfidfVectorizer(token_pattern=r"\w+", stop_words=["the", "is", "x"]),
        "long words": TfidfVectorizer(token_pattern=r"\w{3,}", norm="l1", binary=True),
        "apostrophes": CountVectorizer(token_pattern=r"\b[^\W\d]+(?:['-]\w+)?\b"),
        "not spaces": CountVectorizer(token_pattern=r"\S+", lowercase=False, ngram_range=(2, 2)),
    }.items():
        cases[f"text, {name}"] = estimator(
            by_column((vectorizer, "body")), logistic, columns=["body"]
        )
    cases["text, default pattern"] = estimator(
        by_column((TfidfVectorizer(ngram_range=(1, 2)), "body")),
        logistic,
        columns=["body"],
        options={TfidfVectorizer: {"tokenexp": r"\w\w+"}},
    )
    return cases


class Apply(nn.Module):
    def __init__(self, function: Callable[..., Any], *layers: nn.Module) -> None:
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.function(x, *self.layers)


def networks() -> dict[str, tuple[int, tuple[int, ...], nn.Module]]:
    """By name: the oldest opset to try, the shape of one example, and the network."""
    torch.manual_seed(0)
    return {
        "dense": (
            7,
            (6,),
            nn.Sequential(
                nn.Linear(6, 8),
                nn.BatchNorm1d(8),
                nn.ReLU6(),
                nn.Dropout(),
                nn.Linear(8, 3),
                nn.LogSoftmax(1),
            ),
        ),
        "image": (
            9,
            (3, 9, 8),
            nn.Sequential(
                nn.ReflectionPad2d(1),
                nn.Conv2d(3, 6, 3, groups=3),
                nn.PReLU(6),
                nn.MaxPool2d(2),
                nn.Upsample(scale_factor=2),
                nn.ConvTranspose2d(6, 2, 3, 2),
                nn.Softmax(1),
                nn.AvgPool2d(2),
            ),
        ),
        "norms": (
            11,
            (4, 6),
            nn.Sequential(
                nn.GroupNorm(2, 4),
                nn.GELU(),
                nn.InstanceNorm1d(4, affine=True),
                nn.LayerNorm(6),
                nn.ConstantPad1d(1, 0.5),
                nn.Upsample(size=11, mode="linear"),
            ),
        ),
        "pieces": (
            9,
            (4, 6),
            Apply(
                lambda x: torch.cat(
                    [
                        x.chunk(2, 2)[1].sum(1),
                        x.split([1, 3], 1)[0].squeeze(1)[:, 1:4].clamp(-1, 1),
                        x.unbind(1)[2].topk(2)[0],
                    ],
                    1,
                )
            ),
        ),
        "recurrent": (
            9,
            (5, 4),
            Apply(
                lambda x, a, b: b(a(x)[0])[0][:, -1],
                nn.LSTM(4, 3, 2, batch_first=True, bidirectional=True),
                nn.GRU(6, 2, batch_first=True),
            ),
        ),
        "transformer": (
            14,
            (5, 8),
            Apply(
                lambda x, layer: layer(x), nn.TransformerEncoderLayer(8, 2, 16, batch_first=True)
            ),
        ),
        "halves": (
            13,
            (64,),
            Apply(
                lambda x: (
                    (x * 3e4).half().float()
                    + (x * 1e-5).half().float() * 1e5
                    + x.bfloat16().float()
                )
            ),
        ),
    }


def check_network(
    network: nn.Module, shape: tuple[int, ...], opset: int | None, connection: client.Connection
) -> None:
    x = torch.randn(3, *shape, generator=torch.Generator().manual_seed(0)).clamp(-2, 2)
    path = harness.CACHE / "network.onnx"
    if opset is None:
        options: dict[str, Any] = {
            "dynamic_shapes": ({0: "n"},),
            "external_data": False,
            "verbose": False,
        }
    else:
        options = {"dynamo": False, "opset_version": opset, "dynamic_axes": {"x": {0: "n"}}}
    with contextlib.redirect_stdout(io.StringIO()):
        torch.onnx.export(network.eval(), (x,), path, input_names=["x"], **options)
    client.save(connection, path.read_bytes())
    client.check_tensors(connection, x.numpy(), network(x).detach().numpy())


def torch_cases() -> dict[str, Check]:
    return {
        f"torch {name}, {f'opset {opset}' if opset else 'dynamo'}": partial(
            check_network, network, shape, opset
        )
        for name, (oldest, shape, network) in networks().items()
        for opset in (7, 9, 10, 11, 13, 17, 20, None)
        if opset is None or opset >= oldest
    }


if __name__ == "__main__":
    cases = sklearn_cases() | torch_cases()
    sys.exit(client.run_cases("pipelines", cases, lambda connection, _, check: check(connection)))
