"""Real models, from text and photos, against sentence-transformers and PyTorch."""

import io
import sys
from collections.abc import Sequence

from bench import harness, hub  # isort: skip

import numpy as np
import torch
import transformers
from PIL import Image
from sentence_transformers import SentenceTransformer
from torchvision.transforms import v2

connection = harness.connect()
texts = [*hub.sentences(30), "", "Ein schöner Tag in 東京 😀", "what a dreadful film " * 200]
pairs = list(zip(texts[1:], texts[:0:-1], strict=True))
failed = 0


def check(name: str, call: str, expected: np.ndarray, tolerance: float) -> None:
    global failed
    found = connection.execute(f"SELECT {call}::float8[] FROM examples ORDER BY id").fetchall()
    error = np.abs(np.array([row[0] for row in found]) - expected).max()
    failed += not error < tolerance
    print(f"{name}: the largest difference is {error:.1e}, and may be {tolerance:.0e}")


def logits(name: str, rows: Sequence[tuple[str, ...]]) -> torch.Tensor:
    model, tokenizer = hub.classifier(name), transformers.AutoTokenizer.from_pretrained(name)
    with torch.no_grad():
        return torch.cat(
            [
                model(**tokenizer(*([t] for t in row), truncation=True, return_tensors="pt")).logits
                for row in rows
            ]
        )


hub.load_rows(connection, "body text", [(text,) for text in texts])
embeddings = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2").encode(texts)
for precision, tolerance in ("float32", 1e-4), ("bfloat16", 5e-3):
    hub.save(connection, "hub", hub.embedder(), hub.EMBEDDER_OPTIONS | {"precision": precision})
    check(f"{hub.EMBEDDER}, {precision}", "predict_tensor('hub', body)", embeddings, tolerance)

hub.save(connection, "hub", hub.text_classifier(hub.SENTIMENT), {})
expected = logits(hub.SENTIMENT, [(text,) for text in texts]).softmax(1).numpy()
check(hub.SENTIMENT, "predict_proba('hub', body)", expected, 1e-4)
assert connection.execute("SELECT predict_label('hub', 'a lovely film')").fetchall() == [
    ("POSITIVE",)
]

hub.load_rows(connection, "query text, passage text", pairs)
hub.save(connection, "hub", hub.text_classifier(hub.RERANKER), {})
check(
    hub.RERANKER, "ARRAY[predict('hub', query, passage)]", logits(hub.RERANKER, pairs).numpy(), 1e-3
)

# The photos are resized as floats. Resizing bytes, as Pillow does, rounds every pixel.
prepare = v2.Compose(
    [
        v2.ToImage(),
        v2.ToDtype(torch.float32, scale=True),
        v2.Resize(256),
        v2.CenterCrop(224),
        v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]),
    ]
)
photos = hub.photos(8)
hub.load_rows(connection, "photo bytea", [(photo,) for photo in photos])
hub.save_resnet(connection)
with torch.no_grad():
    scores = hub.resnet()(torch.stack([prepare(Image.open(io.BytesIO(photo))) for photo in photos]))
check(hub.RESNET, "predict_tensor('resnet', photo)", scores.numpy(), 1e-3)

connection.execute("SELECT tgraph.drop_model('hub'), tgraph.drop_model('resnet')")
sys.exit(failed > 0)
