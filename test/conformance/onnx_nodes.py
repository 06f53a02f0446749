"""ONNX's own node tests, from the installed onnx package, through tgraph.import and tgraph.run.

A test is eligible if it is deterministic, is not in the training domain, and has only tensors of
our element types as inputs and outputs. An eligible test may be refused with an error, but may
never give a wrong answer. Arguments, if any, pick the tests whose names contain one of them.
"""

import json
import re
import sys
from collections import defaultdict
from pathlib import Path

import numpy as np
import onnx
import psycopg
from onnx import TensorProto, numpy_helper

TESTS = Path(onnx.__file__).parent / "backend" / "test" / "data" / "node"
MUST_PASS = 1250

ELEMENT_TYPES = {
    getattr(TensorProto, name)
    for name in "FLOAT DOUBLE INT8 INT16 INT32 INT64 UINT8 UINT16 UINT32 UINT64 BOOL STRING".split()
}
RANDOM = re.compile("bernoulli|training_dropout")


def tensor_text(array: np.ndarray) -> str:
    """An array in the text form of a tensor."""
    dtype = "string" if array.dtype.kind in "OU" else array.dtype.name
    if array.size == 0:
        return f"{dtype}({','.join(map(str, array.shape))}):[]"
    return f"{dtype}:{json.dumps(array.tolist())}"


def tensor_array(text: str, dtype: str, shape: list[int]) -> np.ndarray:
    """A tensor's text form as an array."""
    elements = json.loads(re.sub(r"^\w+(\([\d,]*\))?:", "", text))
    return np.array(elements, dtype=object if dtype == "string" else dtype).reshape(shape)


def is_eligible(name: str, model: onnx.ModelProto) -> bool:
    return (
        not RANDOM.search(name)
        and not any("training" in opset.domain for opset in model.opset_import)
        and all(
            value.type.tensor_type.elem_type in ELEMENT_TYPES
            for value in [*model.graph.input, *model.graph.output]
        )
    )


def read_arrays(folder: Path, prefix: str) -> list[np.ndarray]:
    count = len(list(folder.glob(f"{prefix}_*.pb")))
    files = [folder / f"{prefix}_{number}.pb" for number in range(count)]
    return [numpy_helper.to_array(onnx.load_tensor(str(file))) for file in files]


def difference(found: np.ndarray, expected: np.ndarray, atol: float) -> str | None:
    """What is wrong, if anything."""
    if (found.dtype, found.shape) != (expected.dtype, expected.shape):
        return f"expected {expected.dtype}{expected.shape}, found {found.dtype}{found.shape}"
    if expected.dtype.kind == "f":
        right = np.isclose(found, expected, rtol=1e-3, atol=atol, equal_nan=True)
    else:
        right = np.asarray(found == expected)
    if right.all():
        return None
    return f"{(~right).sum()} differ: expected {expected[~right][0]}, found {found[~right][0]}"


def run_test(connection: psycopg.Connection, folder: Path, model: onnx.ModelProto) -> str | None:
    """Returns what is wrong with the answers, if anything."""
    # The tolerance is that of ONNX's own runner. But where an inverse DFT is exactly 0, the file
    # expects the rounding error of the float32 transform that made it, 1.9e-7.
    atol = 1e-6 if folder.name.startswith("test_dft_inverse") else 1e-7
    for data in sorted(folder.glob("test_data_set_*")):
        rows = connection.execute(
            "SELECT value::text, tgraph.dtype(value), tgraph.shape(value)"
            " FROM tgraph.run(tgraph.import(%s), %s::text[]::tensor[], %s::text[], %s::text[])",
            [
                model.SerializeToString(),
                [tensor_text(array) for array in read_arrays(data, "input")],
                [value.name for value in model.graph.input],
                [value.name for value in model.graph.output],
            ],
        ).fetchall()
        for row, expected in zip(rows, read_arrays(data, "output"), strict=True):
            if problem := difference(tensor_array(*row), expected, atol):
                return problem
    return None


def main(patterns: list[str]) -> int:
    connection = psycopg.connect(autocommit=True)
    connection.execute("CREATE EXTENSION IF NOT EXISTS tgraph")
    passed, wrong = 0, 0
    refused = defaultdict(list)

    for folder in sorted(TESTS.iterdir()):
        if patterns and not any(pattern in folder.name for pattern in patterns):
            continue
        model = onnx.load(str(folder / "model.onnx"))
        if not is_eligible(folder.name, model):
            continue
        try:
            problem = run_test(connection, folder, model)
        except psycopg.Error as error:
            if connection.broken or isinstance(error, psycopg.errors.InternalError_):
                raise RuntimeError(f"{folder.name} broke the server") from error
            reason = re.sub(r' node "[^"]*"', "", error.diag.message_primary or "")
            refused[reason].append(folder.name)
            continue
        if problem:
            print(f"WRONG {folder.name}: {problem}")
        wrong += problem is not None
        passed += problem is None

    for reason, names in sorted(refused.items()):
        print(f"refused {len(names):3}, such as {names[0]}: {reason}")
    nrefused = sum(map(len, refused.values()))
    print(
        f"ONNX {onnx.__version__} node tests: {passed + wrong + nrefused} eligible,"
        f" {passed} passed, {nrefused} refused, {wrong} wrong"
    )
    return int(wrong > 0 or (not patterns and passed < MUST_PASS))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
