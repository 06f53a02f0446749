"""Token ids against the library tokenizers, with real vocabularies, for every character."""

import json
import random
import sys
import unicodedata
from pathlib import Path
from typing import Any

import onnx
import psycopg
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

FRAGMENTS = [
    *"the Quick brown fox's we'll I'M 12 3.5 don't unaffable x^2 [MASK] [SEP] <mask> </s>".split(),
    *"café naïve İstanbul ΟΔΟΣ straße e\u0301 Å 東京 한국어 こんにちは ภาษาไทย हिन्दी مرحبا".split(),
    *"😀 👩‍👩‍👧 🇫🇷 ❤️ 🫠 \ufeff \u200b \ufffd \x01 \x7f … — “ <|endoftext|> ' !?".split(),
    *[" ", " ", " ", " ", "  ", "\n", "\r\n", "\t", "\xa0", "\u3000", "\x85", "\x1c", "a" * 101],
]


def echo_model() -> bytes:
    """A graph that answers with its ids and type ids."""
    inputs = [
        onnx.helper.make_tensor_value_info(name, onnx.TensorProto.INT64, ["batch", "tokens"])
        for name in ("input_ids", "token_type_ids")
    ]
    node = onnx.helper.make_node("Concat", ["input_ids", "token_type_ids"], ["both"], axis=1)
    output = onnx.helper.make_tensor_value_info("both", onnx.TensorProto.INT64, ["batch", "twice"])
    graph = onnx.helper.make_graph([node], "echo", inputs, [output])
    opset = [onnx.helper.make_opsetid("", 17)]
    return bytes(onnx.helper.make_model(graph, opset_imports=opset).SerializeToString())


def mismatches(file: dict[str, Any], rows: list[list[str]], limit: int) -> list[list[str]]:
    reference = Tokenizer.from_str(json.dumps(file))
    reference.no_padding()
    reference.enable_truncation(limit)
    connection.execute(
        "SELECT tgraph.save('echo', tgraph.import_files('{model.onnx,tokenizer.json}', %s, %s))",
        [[echo_model(), json.dumps(file).encode()], json.dumps({"max_tokens": limit})],
    )
    ours = connection.execute(
        "SELECT predict_tensor('echo', ARRAY(SELECT jsonb_array_elements_text(texts)))::jsonb"
        " FROM jsonb_array_elements(%s) texts",
        [json.dumps(rows)],
    )
    wrong = []
    for texts, (found,) in zip(rows, ours, strict=True):
        expected = reference.encode(*texts)
        # A text without tokens gives NULL.
        if found != (expected.ids + expected.type_ids or None):
            wrong.append(texts)
    return wrong


def variants() -> dict[str, dict[str, Any]]:
    def load(name: str) -> dict[str, Any]:
        path = Path(hf_hub_download(name, "tokenizer.json"))
        return dict(json.loads(path.read_text(encoding="utf-8")))

    files = {
        "uncased BERT": load("Xenova/all-MiniLM-L6-v2"),
        "multilingual BERT": load("google-bert/bert-base-multilingual-cased"),
        "MPNet": load("sentence-transformers/all-mpnet-base-v2"),
        "RoBERTa": load("FacebookAI/roberta-base"),
        "GPT-2": load("openai-community/gpt2"),
    }
    words = files["GPT-2"]["pre_tokenizer"] | {"add_prefix_space": True}
    files["GPT-2 with NFC"] = files["GPT-2"] | {
        "normalizer": {"type": "NFC"},
        "pre_tokenizer": words,
    }
    return files


connection = psycopg.connect(autocommit=True)
connection.execute("CREATE EXTENSION IF NOT EXISTS tgraph")
generator = random.Random(0)


def text(most: int) -> str:
    return "".join(generator.choices(FRAGMENTS, k=generator.randrange(most)))


# Unassigned characters are left out: what they are depends on each library's version of Unicode.
characters = [chr(c) for c in range(1, 0x32000) if unicodedata.category(chr(c)) not in "Cn Cs"]
characters += [chr(c) for c in (*range(0xE0020, 0xE0080), *range(0xE0100, 0xE01F0))]
alphabet = [
    [" ".join(f"a{c}b" for c in characters[i : i + 32])] for i in range(0, len(characters), 32)
]
mixed = [[text(30) for _ in range(generator.choice([1, 2]))] for _ in range(1500)]
failed = 0
for name, file in variants().items():
    wrong = mismatches(file, [*alphabet, *mixed, [""], ["", ""], [text(50_000)]], 1_000_000)
    wrong += mismatches(file, [*mixed, [text(50_000)]], 24)
    print(f"{name}: {len(wrong)} of {len(alphabet) + 2 * len(mixed) + 4} texts differ")
    for texts in wrong[:3]:
        print("   ", ascii(texts)[:200])
    failed += len(wrong)
connection.execute("SELECT tgraph.drop_model('echo')")
sys.exit(failed > 0)
