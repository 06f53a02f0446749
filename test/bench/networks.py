"""Whole networks through predict_tensor, beside ONNX Runtime at its best batch size.

The rival's time is the bare scan's plus the library's on rows already in its memory. Arguments, if
any, pick the cases whose names contain one of them.
"""

import io
import sys
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from pathlib import Path
from typing import Any

from bench import harness  # isort: skip

import numpy as np
import onnxruntime
import torch
from huggingface_hub import hf_hub_download
from psycopg.types.json import Jsonb
from torch import nn

Inputs = list[np.ndarray]
RANDOM = np.random.default_rng(0)
ROUNDS = 5


@dataclass
class Case:
    name: str
    model: Callable[[], Path]
    inputs: Callable[[], Inputs]
    batches: tuple[int, ...]
    precision: str = "float32"


def exported(build: Callable[[], nn.Module], shape: tuple[int, ...]) -> Path:
    """A network as ONNX, with seeded weights."""
    path = harness.CACHE / f"networks_{build.__name__}.onnx"
    if not path.exists():
        torch.manual_seed(0)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            torch.onnx.export(
                build().eval(),
                (torch.zeros(2, *shape),),
                path,
                input_names=["x"],
                dynamic_axes={"x": {0: "n"}},
                dynamo=False,
            )
    return path


class Residual(nn.Module):
    def __init__(self, branch: nn.Module, shortcut: nn.Module | None = None) -> None:
        super().__init__()
        self.branch = branch
        self.shortcut = shortcut or nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.branch(x) + self.shortcut(x)


class LastStep(nn.Module):
    def __init__(self, layer: nn.RNNBase) -> None:
        super().__init__()
        self.layer = layer
        self.head = nn.Linear(layer.hidden_size, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.layer(x)[0][:, -1])


def convolution(
    inputs: int, outputs: int, size: int, stride: int = 1, groups: int = 1
) -> nn.Module:
    layer = nn.Conv2d(inputs, outputs, size, stride, size // 2, groups=groups, bias=False)
    nn.init.kaiming_normal_(layer.weight)
    return nn.Sequential(layer, nn.BatchNorm2d(outputs))


def classifier(layers: list[nn.Module], width: int) -> nn.Module:
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(width, 1000))


def small_cnn() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs in (1, 32), (32, 64):
        layers += [nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return nn.Sequential(*layers, nn.Flatten(), nn.Linear(3136, 128), nn.ReLU(), nn.Linear(128, 10))


def resnet18() -> nn.Module:
    layers = [convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for before, width in pairwise([64, 64, 64, 128, 128, 256, 256, 512, 512]):
        stride = width // before
        branch = nn.Sequential(
            convolution(before, width, 3, stride), nn.ReLU(), convolution(width, width, 3)
        )
        shortcut = convolution(before, width, 1, stride) if stride > 1 else None
        layers += [Residual(branch, shortcut), nn.ReLU()]
    return classifier(layers, 512)


def mobilenet_v2() -> nn.Module:
    layers = [convolution(3, 32, 3, 2), nn.ReLU6()]
    layers += [convolution(32, 32, 3, groups=32), nn.ReLU6(), convolution(32, 16, 1)]
    widths = [16, *[24] * 2, *[32] * 3, *[64] * 4, *[96] * 3, *[160] * 3, 320]
    for before, width in pairwise(widths):
        stride = 2 if before != width and width not in (96, 320) else 1
        wide = 6 * before
        branch = nn.Sequential(
            convolution(before, wide, 1),
            nn.ReLU6(),
            convolution(wide, wide, 3, stride, wide),
            nn.ReLU6(),
            convolution(wide, width, 1),
        )
        layers.append(Residual(branch) if before == width else branch)
    return classifier([*layers, convolution(320, 1280, 1), nn.ReLU6()], 1280)


def lstm() -> nn.Module:
    return LastStep(nn.LSTM(8, 64, batch_first=True))


def gru() -> nn.Module:
    return LastStep(nn.GRU(8, 64, batch_first=True))


def transformer() -> nn.Module:
    layer = nn.TransformerEncoderLayer(64, 4, 256, activation="gelu", batch_first=True)
    return nn.Sequential(nn.TransformerEncoder(layer, 2), nn.Flatten(), nn.Linear(32 * 64, 3))


def synthetic(
    name: str, build: Callable[[], nn.Module], shape: tuple[int, ...], rows: int, *batches: int
) -> Case:
    def inputs() -> Inputs:
        return [RANDOM.standard_normal((rows, *shape), dtype=np.float32)]

    return Case(name, lambda: exported(build, shape), inputs, batches)


def minilm(tokens: int, precision: str) -> Case:
    def download() -> Path:
        return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))

    def inputs() -> Inputs:
        ids = RANDOM.integers(1000, 30000, (2048 // tokens, tokens))
        return [ids, np.ones_like(ids), np.zeros_like(ids)]

    name = f"all-MiniLM-L6-v2, {tokens} tokens, {precision}"
    return Case(name, download, inputs, (max(128 // tokens, 1), 1024 // tokens), precision)


CASES = [
    synthetic("CNN on 28×28, 32 and 64 filters", small_cnn, (1, 28, 28), 2048, 4, 16, 128),
    synthetic("ResNet-18 on 224×224", resnet18, (3, 224, 224), 8, 1, 4),
    synthetic("MobileNetV2 on 224×224", mobilenet_v2, (3, 224, 224), 16, 1, 4),
    synthetic("LSTM, 24 steps of 8, 64 units", lstm, (24, 8), 4096, 32, 256),
    synthetic("GRU, 24 steps of 8, 64 units", gru, (24, 8), 4096, 32, 256),
    synthetic("Transformer, 32 steps of 64, 2 layers", transformer, (32, 64), 1024, 8, 64),
    *(minilm(tokens, precision) for tokens in (16, 128) for precision in ("float32", "bfloat16")),
]


def npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def load_rows(connection: harness.Connection, inputs: Inputs) -> str:
    """Fills the table "examples", and returns its features."""
    names = [f"x{number}" for number in range(len(inputs))]
    columns = ", ".join(f"{name} tensor" for name in names)
    values = ", ".join(["tgraph.from_npy(%b)"] * len(names))
    connection.execute(f"CREATE TEMPORARY TABLE examples (id int, {columns})")
    for name in names:
        connection.execute(f"ALTER TABLE examples ALTER {name} SET STORAGE EXTERNAL")
    connection.cursor().executemany(
        f"INSERT INTO examples VALUES (%s, {values})",
        [(row, *(npy(array[row]) for array in inputs)) for row in range(len(inputs[0]))],
    )
    return ", ".join(names)


def peer(path: Path, inputs: Inputs) -> Callable[[int], list[Any]]:
    """Has ONNX Runtime score all rows, in batches of a given size."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(path, options)
    feeds = {i.name: array for i, array in zip(session.get_inputs(), inputs, strict=True)}

    def score(batch: int) -> list[Any]:
        return [
            session.run(None, {name: x[first : first + batch] for name, x in feeds.items()})[0]
            for first in range(0, len(inputs[0]), batch)
        ]

    return score


def measure(connection: harness.Connection, case: Case) -> list[object]:
    path, inputs = case.model(), case.inputs()
    features = load_rows(connection, inputs)
    connection.execute(
        "SELECT tgraph.save('network', tgraph.import(%b, %s))",
        [path.read_bytes(), Jsonb({"precision": case.precision})],
    )
    call = f"predict_tensor('network', {features})"
    score = peer(path, inputs)

    answers = connection.execute(f"SELECT tgraph.to_npy({call}) FROM examples ORDER BY id")
    found = np.stack([np.load(io.BytesIO(answer)) for (answer,) in answers])
    expected = np.concatenate(score(case.batches[0]))
    error = float(np.abs(found - expected).max() / np.abs(expected).max())
    if not error < (1e-4 if case.precision == "float32" else 2e-2):
        sys.exit(f"{case.name}: the answers differ by {error:.1e} of the largest")

    # The contenders take turns, so that a slow spell of the machine falls on all alike.
    contenders: list[Callable[[], object]] = [
        partial(connection.execute, f"SELECT count({call}) FROM examples"),
        partial(connection.execute, f"SELECT sum(num_nulls({features})) FROM examples"),
        *(partial(score, batch) for batch in case.batches),
    ]
    rounds = [[harness.best_time(work, 1) for work in contenders] for _ in range(ROUNDS)]
    ours, scan, *theirs = (np.min(rounds, axis=0) * 1e6 / len(inputs[0])).tolist()
    connection.execute("DROP TABLE examples; SELECT tgraph.drop_model('network')")
    rival = scan + min(theirs)
    return [case.name, ours, rival, rival / ours, f"{error:.0e}"]


def measure_all(words: list[str]) -> Iterator[list[object]]:
    with harness.connect() as connection:
        connection.execute("SET temp_buffers = '256MB'")
        for case in CASES:
            if not words or any(word in case.name for word in words):
                yield measure(connection, case)


if __name__ == "__main__":
    harness.print_table(
        "Networks, in µs a row",
        ["Model", "tgraph", "Scan + ONNX Runtime", "Ratio", "Largest difference, relative"],
        measure_all(sys.argv[1:]),
    )
