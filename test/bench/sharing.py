"""Memory and first-call time of many connections on one large model, beside ONNX Runtime.

Memory is the connections' proportional set size, less PostgreSQL's shared buffers and less what
they held before. It reads /proc, so it needs Linux.
"""

from bench import harness, hub  # isort: skip

import contextlib
import statistics
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from tokenizers import Tokenizer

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


def timed_score(db: harness.Connection, features: str) -> tuple[float, Any]:
    start = time.perf_counter()
    answer = one(db, "SELECT predict_tensor('shared', %s::text)::real[]", features)
    return time.perf_counter() - start, answer


def peer(file: bytes) -> tuple[float, onnxruntime.InferenceSession]:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    start = time.perf_counter()
    session = onnxruntime.InferenceSession(file, options)
    return time.perf_counter() - start, session


def measure(
    db: harness.Connection, title: str, rows: list[str], expected: Any, peer_load: float
) -> list[object]:
    """Each connection scores the first row alone, and then some of the others in one query."""
    size = one(db, "SELECT size FROM tgraph.models WHERE name = 'shared'")
    with contextlib.ExitStack() as stack:
        clients = [stack.enter_context(harness.connect()) for _ in range(CONNECTIONS)]
        before = sum(resident(client.info.backend_pid) for client in clients)
        extra = []
        for number, client in enumerate(clients):
            first, answer = timed_score(client, rows[0])
            np.testing.assert_allclose(answer, expected, atol=1e-4)
            extra.append(first - min(timed_score(client, rows[0])[0] for _ in range(3)))
            query = "SELECT count(predict_tensor('shared', x)) FROM unnest(%s::text[]) x"
            client.execute(query, [rows[1 + number :: CONNECTIONS]])
        held = sum(resident(client.info.backend_pid) for client in clients) - before
    db.execute("SELECT tgraph.drop_model('shared')")
    later = statistics.median(extra[1:])
    times = [extra[0] * 1e3, later * 1e3, peer_load * 1e3, peer_load / later]
    return [title, size / 1e6, held / size, *times]


def measure_all(db: harness.Connection) -> Iterator[list[object]]:
    for title, (source, row) in MODELS.items():
        db.execute("SELECT tgraph.save('shared', tgraph.define(%s))", (source,))
        load, session = peer(bytes(one(db, "SELECT tgraph.export('shared')")))
        expected = session.run(None, {"x": row[None]})[0][0]
        yield measure(db, title, [str(row.tolist())], expected, load)

    hub.save(db, "shared", hub.embedder(), {"pooling": "cls"})
    load, session = peer((hub.embedder() / "onnx/model.onnx").read_bytes())
    texts = hub.sentences(600)
    tokenizer = Tokenizer.from_file(str(hub.embedder() / "tokenizer.json"))
    tokenizer.no_padding()
    ids = np.array([tokenizer.encode(texts[0]).ids])
    feeds = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
    expected = session.run(None, feeds)[0][0, 0]
    yield measure(db, "all-MiniLM-L6-v2, 30 texts each", texts, expected, load)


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
            measure_all(db),
        )


if __name__ == "__main__":
    main()
