"""Training networks: the whole aggregate, beside the bare scan plus PyTorch on data in memory."""

import copy
import gzip
import json
import subprocess
from pathlib import Path

from bench import harness  # isort: skip

import numpy as np
import torch
from torch import nn

FASHION = Path("/usr/share/datasets/fashion-mnist")
torch.set_num_threads(1)
connection = harness.connect()


def load(table: str, x: np.ndarray, y: np.ndarray, held_out: int) -> None:
    """Rows with a column for each feature if they are few, else with an array."""
    columns = [f"f{i}" for i in range(x.shape[1])] if x.shape[1] < 100 else []
    types = ["float4"] * len(columns) or ["float4[]"]
    features = ", ".join(map(" ".join, zip(columns or ["pixels"], types, strict=True)))
    for name, part in ((table, slice(held_out, None)), (f"{table}_test", slice(held_out))):
        connection.execute(f"CREATE TEMP TABLE {name} ({features}, y int)")
        with connection.cursor().copy(f"COPY {name} FROM STDIN (FORMAT binary)") as rows:
            rows.set_types([*types, "int4"])
            for row, label in zip(x[part].tolist(), y[part].tolist(), strict=True):
                rows.write_row([*row, label] if columns else [row, label])


def train_torch(net: nn.Module, x: np.ndarray, y: np.ndarray, batch: int, epochs: int) -> None:
    rows, labels = torch.from_numpy(x), torch.from_numpy(y)
    optimizer = torch.optim.Adam(net.parameters(), fused=True)
    for _ in range(epochs):
        for chosen in torch.randperm(len(rows)).split(batch):
            optimizer.zero_grad()
            out = net(rows[chosen])
            if out.shape[1] == 1:
                loss = nn.functional.binary_cross_entropy_with_logits(
                    out[:, 0], labels[chosen].float()
                )
            else:
                loss = nn.functional.cross_entropy(out, labels[chosen])
            loss.backward()
            optimizer.step()


def time_torch(net: nn.Module, x: np.ndarray, y: np.ndarray, batch: int, epochs: int) -> float:
    """Trains the network, after a copy has paid for PyTorch's lazy set-up."""
    train_torch(copy.deepcopy(net), x[: 20 * batch], y[: 20 * batch], batch, 1)
    return harness.best_time(lambda: train_torch(net, x, y, batch, epochs), 1)


def accuracy_torch(net: nn.Module, x: np.ndarray, y: np.ndarray) -> float:
    with torch.no_grad():
        out = net(torch.from_numpy(x)).numpy()
    return float(np.mean((out[:, 0] > 0 if out.shape[1] == 1 else out.argmax(1)) == y))


def compare(
    table: str, aggregate: str, features: str, scanned: str, peer: float, peer_accuracy: float
) -> list[object]:
    save = f"SELECT tgraph.save('{table}', {aggregate}) FROM {table} t"
    ours = harness.best_time(lambda: connection.execute(save), 2)
    scan = harness.best_time(
        lambda: connection.execute(f"SELECT sum(num_nulls({scanned})) FROM {table}")
    )
    ((accuracy,),) = connection.execute(
        f"SELECT avg((predict_label('{table}', {features}) = y::text)::int)::float8"
        f" FROM {table}_test t"
    )
    assert accuracy > peer_accuracy - 0.02, (accuracy, peer_accuracy)
    return [ours, scan + peer, (scan + peer) / ours, accuracy, peer_accuracy]


def tabular() -> list[list[object]]:
    random = np.random.default_rng(0)
    x = random.standard_normal((220_000, 28), dtype=np.float32)
    margin = x[:, 0] * x[:, 1] + np.sin(2 * x[:, 2]) + x[:, 3:] @ random.normal(0, 0.2, 25)
    y = (margin + random.normal(0, 0.5, len(x)) > 0).astype(np.int64)
    load("tabular", x, y, 20_000)
    net = nn.Sequential(
        nn.Linear(28, 128), nn.ReLU(), nn.Linear(128, 64), nn.ReLU(), nn.Linear(64, 1)
    )
    peer = time_torch(net, x[20_000:], y[20_000:], 256, 10)
    columns = ", ".join(f"f{i}" for i in range(28))
    options = {"epochs": 10, "batch_size": 256}
    source = """input x: float32[n, 28]
        output p = sigmoid(dense(dense(dense(x, 128, activation = relu), 64, activation = relu), 1))
    """
    fit = f"tgraph.fit(tgraph.define('{source}'), ROW({columns}), y, '{json.dumps(options)}')"
    mlp = json.dumps(options | {"algorithm": "mlp", "hidden": [128, 64]})
    rival = (columns, peer, accuracy_torch(net, x[:20_000], y[:20_000]))
    name = "28-128-64-1, 200,000 rows, 10 epochs"
    return [
        [f"{name}, `fit`", *compare("tabular", fit, columns, *rival), 3],
        [f"{name}, `train`", *compare("tabular", f"train(t, 'y', '{mlp}')", "t", *rival), 3],
    ]


def images() -> list[object]:
    subprocess.run(["test/install-packages", "dataset-fashion-mnist"], check=True)
    pixels = gzip.decompress((FASHION / "train-images-idx3-ubyte.gz").read_bytes())
    labels = gzip.decompress((FASHION / "train-labels-idx1-ubyte.gz").read_bytes())
    x = np.frombuffer(pixels, np.uint8, offset=16).reshape(-1, 784)[:22_000] / np.float32(255)
    y = np.frombuffer(labels, np.uint8, offset=8)[:22_000].astype(np.int64)
    load("clothes", x, y, 2_000)
    net = nn.Sequential(
        nn.Unflatten(1, (1, 28, 28)),
        *(nn.Conv2d(1, 16, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Flatten(), nn.Linear(32 * 49, 128), nn.ReLU(), nn.Linear(128, 10)),
    ).to(memory_format=torch.channels_last)
    peer = time_torch(net, x[2_000:], y[2_000:], 64, 1)
    source = """input x: float32[n, 1, 28, 28]
        a = max_pool(conv2d(x, 16, 3, padding = same, activation = relu), 2)
        b = max_pool(conv2d(a, 32, 3, padding = same, activation = relu), 2)
        output y = softmax(dense(dense(b, 128, activation = relu), 10))
    """
    options = json.dumps({"epochs": 1, "batch_size": 64})
    fit = f"tgraph.fit(tgraph.define('{source}'), pixels, y, '{options}')"
    rival = ("pixels", peer, accuracy_torch(net, x[:2_000], y[:2_000]))
    return [
        "CNN, 20,000 Fashion-MNIST images, 1 epoch",
        *compare("clothes", fit, "pixels", *rival),
        1,
    ]


harness.print_table(
    "Training networks (seconds)",
    ["Job", "tgraph", "Scan + PyTorch", "Ratio", "Our accuracy", "PyTorch's", "Target"],
    [*tabular(), images()],
)
