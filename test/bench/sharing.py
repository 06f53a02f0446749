"""Memory and first-call time of many connections on one large model, beside ONNX Runtime.

Memory is the connections' proportional set size, less PostgreSQL's shared buffers and less what
they held before. It reads /proc, so it needs Linux.
"""

from bench import harness  # isort: skip

import contextlib
import statistics
import time
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime

CONNECTIONS = 20

# Every weight of the first is used only in its packed form; half of the second's are used raw.
MODELS: dict[str, tuple[str, np.ndarray]] = {
    "40 dense layers": (
        "input x: float32[n, 750]\nh0 = x + 0\n"
        + "".join(f"h{i + 1} = tanh(dense(h{i}, units = 750))\n" for i in range(39))
        + "output y = dense(h39, units = 750)",
        np.linspace(-1, 1, 750, dtype=np.float32),
    ),
    "embedding and 18 dense layers": (
        "input x: int64[n, 16]\ne = embedding(x, count = 30522, units = 384)\n"
        "h0 = reduce_mean(e, axes = [1], keepdims = 0)\n"
        + "".join(
            f"h{i + 1} = tanh(dense(h{i}, units = {384 if i % 2 else 1536}))\n" for i in range(17)
        )
        + "output y = dense(h17, units = 384)",
        np.arange(16, dtype=np.int64) * 1900,
    ),
}


def one(db: harness.Connection, sql: str, *parameters: object) -> Any:
    row = db.execute(sql, parameters, binary=True).fetchone()
    assert row is not None
    return row[0]


def resident(pid: int | str) -> int:
    lines = Path(f"/proc/{pid}/smaps_rollup").read_text().splitlines()
    fields = dict(line.split()[:2] for line in lines[1:])
    return (int(fields["Pss_Anon:"]) + int(fields["Pss_File:"])) * 1024


def timed_score(db: harness.Connection, row: np.ndarray) -> tuple[float, Any]:
    literal = str(row.tolist())
    start = time.perf_counter()
    answer = one(db, "SELECT predict_tensor('shared', %s::text)::real[]", literal)
    return time.perf_counter() - start, answer


def measure(db: harness.Connection, title: str, source: str, row: np.ndarray) -> list[object]:
    db.execute("SELECT tgraph.save('shared', tgraph.define(%s))", (source,))
    size = one(db, "SELECT size FROM tgraph.models WHERE name = 'shared'")
    file = bytes(one(db, "SELECT tgraph.export('shared')"))

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(file, options)
    peer_load = time.perf_counter() - start
    expected = session.run(None, {"x": row[None]})[0][0]

    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(harness.connect()) for _ in range(CONNECTIONS)]
        before = sum(resident(client.info.backend_pid) for client in clients)
        extra = []
        for client in clients:
            first, answer = timed_score(client, row)
            np.testing.assert_allclose(answer, expected, atol=1e-4)
            extra.append(first - min(timed_score(client, row)[0] for _ in range(3)))
        held = sum(resident(client.info.backend_pid) for client in clients) - before
    db.execute("SELECT tgraph.drop_model('shared')")
    later = statistics.median(extra[1:])
    return [
        title,
        size / 1e6,
        held / size,
        extra[0] * 1e3,
        later * 1e3,
        peer_load * 1e3,
        peer_load / later,
    ]


def main() -> None:
    with harness.connect() as db:
        harness.print_table(
            f"{CONNECTIONS} connections on one model; first calls in ms beyond a later call",
            [
                "Model",
                "MB",
                "Copies held",
                "First connection",
                "Each later one",
                "ONNX Runtime's load",
                "Ratio",
            ],
            (measure(db, title, *model) for title, model in MODELS.items()),
        )


if __name__ == "__main__":
    main()
