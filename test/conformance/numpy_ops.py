"""Ops on seeded random shapes and element types, through tgraph.apply, against NumPy.

ONNX's node tests are all tiny. These lengths lie around the sizes at which the ops change method.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import psycopg

from conformance.onnx_nodes import tensor_array, tensor_text

ROUNDS = 150
LENGTHS = [1, 1, 1, 2, 2, 3, 3, 4, 5, 7, 15, 16, 17, 33, 70, 127, 130, 257, 1100]
DTYPES = ["float32", "float32", "float64", "int8", "uint16", "int32", "int64"]

# The op, its attributes, its inputs and the expected first result.
Case = tuple[str, dict[str, Any], list[Any], Any]

random = np.random.default_rng(1)


def pick(choices: Any) -> Any:
    return choices[random.integers(len(choices))]


def any_shape(min_rank: int = 1, max_rank: int = 5) -> list[int]:
    while True:
        shape = [pick(LENGTHS) for _ in range(random.integers(min_rank, max_rank + 1))]
        if np.prod(shape) <= 12000:
            return shape


def numbers(shape: Any = None, dtype: str | None = None) -> np.ndarray:
    """Small and whole, so that sums are exact in any order."""
    shape = any_shape() if shape is None else shape
    return random.integers(0, 100, shape).astype(dtype or pick(DTYPES))


def part_of(shape: list[int]) -> list[int]:
    """A shape that broadcasts to this one."""
    return [length if pick([0, 1, 1]) else 1 for length in shape[pick([0, 0, 0, 1, 2]) :]]


def any_axis(x: np.ndarray) -> int:
    return int(random.integers(-x.ndim, x.ndim))


def binary() -> Case:
    op, function = pick([("Sub", np.subtract), ("Max", np.maximum), ("Less", np.less)])
    shape, dtype = any_shape(), pick(DTYPES)
    a, b = numbers(part_of(shape), dtype), numbers(part_of(shape), dtype)
    return op, {}, [a, b], function(a, b)


def where() -> Case:
    shape, dtype = any_shape(), pick([*DTYPES, "str"])
    inputs = [numbers(part_of(shape)) < 50] + [numbers(part_of(shape), dtype) for _ in range(2)]
    return "Where", {}, inputs, np.where(*inputs)


def transpose() -> Case:
    x = numbers()
    perm = random.permutation(x.ndim).tolist()
    return "Transpose", {"perm": perm}, [x], x.transpose(perm)


def slices() -> Case:
    x = numbers()
    steps = [pick([1, 1, 1, 2, -1, -3]) for _ in x.shape]
    starts = [
        pick([0, 0, 1, -n, 9999][:: 1 if s > 0 else -1][:3])
        for n, s in zip(x.shape, steps, strict=True)
    ]
    ends = [pick([9999, 9999, -1]) * np.sign(step) for step in steps]
    expected = x[tuple(map(slice, starts, ends, steps))]
    return "Slice", {}, [x, starts, ends, range(x.ndim), steps], expected


def expand() -> Case:
    shape = any_shape()
    x = numbers(part_of(shape))
    return "Expand", {}, [x, shape], np.broadcast_to(x, shape)


def tile() -> Case:
    x = numbers(any_shape(1, 3))
    repeats = [pick([1, 1, 2, 3]) for _ in x.shape]
    return "Tile", {}, [x, repeats], np.tile(x, repeats)


def concat() -> Case:
    x = numbers()
    axis = any_axis(x)
    return (
        "Concat",
        {"axis": axis},
        np.split(x, np.sort(random.integers(0, x.shape[axis] + 1, 3)), axis),
        x,
    )


def gather() -> Case:
    x = numbers()
    axis = any_axis(x)
    length = x.shape[axis]
    indexes = random.integers(-length, length, pick([[], [3], [2, 2], [length]]))
    return "Gather", {"axis": axis}, [x, indexes], x.take(indexes, axis)


def gather_elements() -> Case:
    x = numbers()
    axis = any_axis(x)
    indexes = random.integers(0, x.shape[axis], x.shape).astype("int32")
    return "GatherElements", {"axis": axis}, [x, indexes], np.take_along_axis(x, indexes, axis)


def scatter() -> Case:
    x = numbers()
    depth = random.integers(1, x.ndim + 1)
    indexes = random.integers(0, x.shape[:depth], [x.shape[0], depth])
    updates, expected = numbers([x.shape[0], *x.shape[depth:]], x.dtype.name), x.copy()
    np.add.at(expected, tuple(indexes.T), updates)
    return "ScatterND", {"reduction": "add"}, [x, indexes, updates], expected


def reduce() -> Case:
    x = numbers()
    axes = random.permutation(x.ndim)[: random.integers(1, x.ndim + 1)]
    op, function = pick([("ReduceSum", np.sum), ("ReduceMin", np.min), ("ReduceMean", np.mean)])
    expected = function(x, tuple(axes), keepdims=True).astype(x.dtype)
    return op, {}, [x, axes], expected


def argmax() -> Case:
    x = numbers()
    axis = any_axis(x)
    return "ArgMax", {"axis": axis, "keepdims": 0}, [x], x.argmax(axis)


def softmax() -> Case:
    x = numbers(dtype=pick(["float32", "float64"])) / 8
    axis = any_axis(x)
    return "Softmax", {"axis": axis}, [x], np.exp(x) / np.exp(x).sum(axis, keepdims=True)


def top_k() -> Case:
    x = numbers()
    axis = any_axis(x)
    k = random.integers(0, x.shape[axis] + 1) // pick([1, 1, 8])
    return "TopK", {"axis": axis}, [x, [k]], np.flip(np.sort(x, axis), axis).take(range(k), axis)


def cumsum() -> Case:
    x = numbers()
    axis = any_axis(x)
    return "CumSum", {}, [x, axis], x.cumsum(axis, x.dtype)


def pad() -> Case:
    x = numbers(any_shape(1, 3))
    pads, mode = random.integers(0, 4, [2, x.ndim]), pick(["constant", "reflect", "edge", "wrap"])
    return "Pad", {"mode": mode}, [x, pads.ravel()], np.pad(x, pads.T, mode)


def einsum() -> Case:
    lengths, dtype = {letter: pick([1, 2, 3, 5]) for letter in "abcDE"}, pick(["float64", "int64"])
    terms = [random.choice(list(lengths), random.integers(4)) for _ in range(pick([1, 2, 3]))]
    dots = pick(["", "..."])
    inputs = [
        numbers((part_of([2, 3]) if dots else []) + [lengths[x] for x in t], dtype) for t in terms
    ]
    letters = random.permutation(sorted({letter for term in terms for letter in term}))
    equation = ",".join(dots + "".join(term) for term in terms)
    equation += pick(["", "->" + "".join(letters[: random.integers(4)]) + dots])
    return "Einsum", {"equation": equation}, inputs, np.einsum(equation, *inputs)


def dft() -> Case:
    x, inverse = numbers([2, pick(LENGTHS), 3, 2], "float64"), pick([0, 1])
    spectrum = [np.fft.fft, np.fft.ifft][inverse](x[..., 0] + 1j * x[..., 1], axis=1)
    expected = np.stack([spectrum.real, spectrum.imag], -1)
    return "DFT", {"inverse": inverse}, [x, x.shape[1], 1], expected


CASES: list[Callable[[], Case]] = [
    binary, binary, where, transpose, slices, expand, tile, concat, gather, gather_elements,
    scatter, reduce, argmax, softmax, top_k, cumsum, pad, einsum, dft,
]  # fmt: skip


def agrees(connection: psycopg.Connection, case: Case) -> bool:
    op, attributes, inputs, expected = case
    [row] = connection.execute(
        "SELECT t::text, tgraph.dtype(t), tgraph.shape(t)"
        " FROM tgraph.apply(%s, %s::jsonb, VARIADIC %s::text[]::tensor[]) t",
        [op, json.dumps(attributes), [tensor_text(np.asarray(x)) for x in inputs]],
    ).fetchall()
    found = tensor_array(*row)
    if found.shape != np.shape(expected):
        return False
    if found.dtype.kind == "f":
        return np.allclose(found, expected, rtol=1e-5, atol=1e-9)
    return np.array_equal(found, expected)


def main() -> int:
    connection = psycopg.connect(autocommit=True)
    connection.execute("CREATE EXTENSION IF NOT EXISTS tgraph")
    wrong = 0
    for case in (make() for make in CASES for _ in range(ROUNDS)):
        if not agrees(connection, case):
            wrong += 1
            print("WRONG", *case[:2], [np.shape(x) for x in case[2]])
    print(f"Random ops against NumPy: {len(CASES) * ROUNDS} run, {wrong} wrong")
    return int(wrong > 0)


if __name__ == "__main__":
    sys.exit(main())
