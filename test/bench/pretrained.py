"""Real models from text and photos, beside ONNX Runtime with tokenizers or Pillow in front.

The rival sorts its texts by length, so that its batches hold little padding.
"""

import io
import os
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from bench import harness, hub  # isort: skip

import numpy as np
import onnxruntime
from PIL import Image
from tokenizers import Tokenizer

os.environ["TOKENIZERS_PARALLELISM"] = "false"
connection = harness.connect()


def session_of(folder: Path) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(next(folder.rglob("model.onnx")), options)


def peer_on_texts(folder: Path, rows: list[tuple[str, ...]]) -> tuple[float, np.ndarray]:
    """The best time for all rows, and the answer for the first."""
    session, tokenizer = session_of(folder), Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(256)
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}

    def run(batch: list[tuple[str, ...]]) -> Any:
        encoded = tokenizer.encode_batch([row if len(row) > 1 else row[0] for row in batch])
        feeds = {
            i.name: np.array([getattr(e, fields[i.name]) for e in encoded])
            for i in session.get_inputs()
        }
        out = session.run(None, feeds)[0]
        if out.ndim == 2:
            return out
        sums = (out * feeds["attention_mask"][..., None].astype(np.float32)).sum(1)
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def run_all(size: int) -> None:
        ordered = sorted(rows, key=lambda row: sum(map(len, row)))
        for first in range(0, len(rows), size):
            run(ordered[first : first + size])

    return min(harness.best_time(partial(run_all, size), 2) for size in (1, 4, 16)), run(rows[:1])[
        0
    ]


def peer_on_photos(photos: list[bytes]) -> tuple[float, np.ndarray]:
    session = session_of(hub.image_classifier())
    mean, deviation = np.array([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]], np.float32)

    def run(photo: bytes) -> Any:
        image = Image.open(io.BytesIO(photo))
        width, height = (256 * side // min(image.size) for side in image.size)
        left, top = round((width - 224) / 2), round((height - 224) / 2)
        image = image.resize((width, height), Image.Resampling.BILINEAR)
        pixels = np.asarray(image, np.float32)[top : top + 224, left : left + 224] / 255
        return session.run(None, {"x": ((pixels - mean) / deviation).transpose(2, 0, 1)[None]})[0][
            0
        ]

    return harness.best_time(lambda: [run(photo) for photo in photos], 3), run(photos[0])


def compare(name: str, call: str, peer: tuple[float, np.ndarray], tolerance: float) -> list[object]:
    ((count,),) = connection.execute("SELECT count(*) FROM examples")
    ((first,),) = connection.execute(f"SELECT {call}::float8[] FROM examples WHERE id = 0")
    assert np.abs(first - peer[1]).max() < tolerance * np.abs(peer[1]).max(), name
    ours = harness.best_time(lambda: connection.execute(f"SELECT count({call}) FROM examples"), 3)
    return [name, ours / count * 1e3, peer[0] / count * 1e3, peer[0] / ours]


def measure() -> Iterator[list[object]]:
    texts: list[tuple[str, ...]] = [(text,) for text in hub.sentences(400)]
    hub.load_rows(connection, "body text", texts)
    peer = peer_on_texts(hub.embedder(), texts)
    for precision, tolerance, target in ("float32", 1e-4, 1.25), ("bfloat16", 2e-2, 2):
        hub.save(connection, "hub", hub.embedder(), hub.EMBEDDER_OPTIONS | {"precision": precision})
        yield [
            *compare(
                f"all-MiniLM-L6-v2, {precision}", "predict_tensor('hub', body)", peer, tolerance
            ),
            target,
        ]

    hub.load_rows(connection, "body text", texts[:100])
    folder = hub.text_classifier(hub.SENTIMENT)
    hub.save(connection, "hub", folder, {})
    yield [
        *compare(
            "DistilBERT SST-2",
            "predict_tensor('hub', body)",
            peer_on_texts(folder, texts[:100]),
            1e-4,
        ),
        1,
    ]

    pairs: list[tuple[str, ...]] = [("who may copy the program", *text) for text in texts[:200]]
    hub.load_rows(connection, "query text, passage text", pairs)
    folder = hub.text_classifier(hub.RERANKER)
    hub.save(connection, "hub", folder, {})
    yield [
        *compare(
            "ms-marco-MiniLM-L6-v2",
            "predict_tensor('hub', query, passage)",
            peer_on_texts(folder, pairs),
            1e-4,
        ),
        1,
    ]

    photos = hub.photos(16)
    hub.load_rows(connection, "photo bytea", [(photo,) for photo in photos])
    hub.save_resnet(connection)
    yield [
        *compare(
            "ResNet-18, from JPEG", "predict_tensor('resnet', photo)", peer_on_photos(photos), 2e-2
        ),
        1,
    ]
    connection.execute("SELECT tgraph.drop_model('hub'), tgraph.drop_model('resnet')")


harness.print_table(
    "Text and photos, in ms a row",
    ["Model", "tgraph", "ONNX Runtime", "Ratio", "Target"],
    measure(),
)
