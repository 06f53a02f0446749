"""Real models from Hugging Face as ONNX folders, and texts and photos to run them on."""

import io
import re
import shutil
import warnings
from pathlib import Path
from typing import Any

from bench import harness  # isort: skip

import sklearn.datasets
import timm
import torch
import transformers
from huggingface_hub import snapshot_download
from PIL import Image
from psycopg.types.json import Jsonb

EMBEDDER = "Xenova/all-MiniLM-L6-v2"
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
RERANKER = "cross-encoder/ms-marco-MiniLM-L6-v2"
RESNET = "timm/resnet18.a1_in1k"
EMBEDDER_OPTIONS = {"pooling": "mean", "normalize": True, "max_tokens": 256}

torch.set_num_threads(1)
transformers.logging.set_verbosity_error()
transformers.logging.disable_progress_bar()
warnings.simplefilter("ignore")


def sentences(count: int) -> list[str]:
    """English of 5 to 100 or so tokens, from the licences that Debian installs."""
    text = " ".join(
        Path("/usr/share/common-licenses", name).read_text(encoding="utf-8")
        for name in ("GPL-3", "Apache-2.0", "MPL-2.0", "GFDL-1.3", "LGPL-2.1")
    )
    found = [s for s in re.split(r"(?<=[.;:]) ", " ".join(text.split())) if len(s.split()) > 2]
    return found[:count]


def photos(count: int) -> list[bytes]:
    """Parts of scikit-learn's two sample photos, each of another size, as JPEG."""
    samples = sklearn.datasets.load_sample_images().images
    files = []
    for number in range(count):
        file = io.BytesIO()
        Image.fromarray(samples[number % 2][3 * number :, 7 * number :]).save(file, "JPEG")
        files.append(file.getvalue())
    return files


def embedder() -> Path:
    return Path(snapshot_download(EMBEDDER, allow_patterns=["*.json", "onnx/model.onnx"]))


def classifier(name: str) -> Any:
    return transformers.AutoModelForSequenceClassification.from_pretrained(name).eval()


def export(folder: Path, model: Any, example: dict[str, torch.Tensor], axes: list[str]) -> None:
    """The folder gets its name only once it is complete."""
    torch.onnx.export(
        model,
        (),
        folder.with_suffix(".part") / "model.onnx",
        kwargs=example,
        input_names=list(example),
        output_names=["logits"],
        dynamic_axes={name: dict(enumerate(axes)) for name in example},
        dynamo=False,
    )
    shutil.move(folder.with_suffix(".part"), folder)


def text_classifier(name: str) -> Path:
    folder = harness.CACHE / name.split("/")[1]
    if not folder.exists():
        model, tokenizer = classifier(name), transformers.AutoTokenizer.from_pretrained(name)
        tokenizer.save_pretrained(folder.with_suffix(".part"))
        model.config.save_pretrained(folder.with_suffix(".part"))
        encoded = tokenizer(["one", "a longer one"], padding=True, return_tensors="pt")
        names = ["input_ids", "attention_mask"] + ["token_type_ids"] * (name == RERANKER)
        export(folder, model, {key: encoded[key] for key in names}, ["batch", "tokens"])
    return folder


def resnet() -> Any:
    return timm.create_model(f"hf-hub:{RESNET}", pretrained=True).eval()


def image_classifier() -> Path:
    folder = harness.CACHE / "resnet18"
    if not folder.exists():
        folder.with_suffix(".part").mkdir(exist_ok=True)
        export(folder, resnet(), {"x": torch.zeros(2, 3, 224, 224)}, ["batch"])
    return folder


def save(connection: harness.Connection, name: str, folder: Path, options: dict[str, Any]) -> None:
    files = [
        path for path in folder.rglob("*") if path.suffix == ".json" or path.name == "model.onnx"
    ]
    connection.execute(
        "SELECT tgraph.save(%s, tgraph.import_files(%s, %b, %s))",
        [
            name,
            [str(path.relative_to(folder)) for path in files],
            [path.read_bytes() for path in files],
            Jsonb(options),
        ],
    )


def save_resnet(connection: harness.Connection) -> None:
    """As "resnet", with the manual's decoding, resizing and normalising in front."""
    save(connection, "resnet", image_classifier(), {})
    page = Path("docs/images.md").read_text(encoding="utf-8")
    (recipe,) = re.findall(r"SELECT tgraph.save\('net', tgraph.define.*?;", page, re.DOTALL)
    connection.execute(recipe.replace("'net'", "'resnet'"))


def load_rows(connection: harness.Connection, columns: str, rows: list[tuple[Any, ...]]) -> None:
    """Fills the table "examples"."""
    connection.execute("DROP TABLE IF EXISTS examples")
    connection.execute(f"CREATE TEMP TABLE examples (id int, {columns})")
    with connection.cursor().copy("COPY examples FROM STDIN") as copy:
        for number, row in enumerate(rows):
            copy.write_row((number, *row))
    connection.execute("ANALYZE examples")
