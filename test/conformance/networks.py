"""Seeded random networks, against ONNX Runtime with its own fusions turned off.

Each is scored through predict_tensor and run through tgraph.run, with a kernel set picked at
random. The layers are chained at random too, so that the passes meet orders nobody planned for.
The argument, if any, is the number of seeds.
"""

import io
import math
import random
import sys
from collections.abc import Callable
from typing import Any

from bench import harness  # isort: skip

import numpy as np
import onnxruntime
import psycopg
from onnx import ModelProto, TensorProto, helper, numpy_helper

ROWS = 3
WIDTHS = [1, 2, 3, 5, 8, 16, 17, 24, 32, 70]
ACTIVATIONS = ["Relu", "Tanh", "Sigmoid", "Softsign"]


class Network:
    """A graph under construction, with its last value and that value's shape."""

    def __init__(self, seed: int) -> None:
        self.random = random.Random(seed)
        self.numbers = np.random.default_rng(seed)
        self.nodes: list[Any] = []
        self.weights: list[Any] = []
        self.value = "x"
        self.shape: list[int] = []
        self.input: list[int] = []

    def start(self, *shape: int) -> None:
        self.shape, self.input = list(shape), list(shape)

    def pick(self, *choices: Any) -> Any:
        return self.random.choice(choices)

    def ints(self, count: int, *choices: int) -> list[int]:
        return [self.pick(*choices) for _ in range(count)]

    def constant(self, values: Any, dtype: Any = np.float32) -> str:
        name = f"c{len(self.weights)}"
        self.weights.append(numpy_helper.from_array(np.array(values, dtype), name))
        return name

    def weight(self, *shape: int, fan_in: int = 1, low: float = -1) -> str:
        return self.constant(self.numbers.uniform(low, 1, shape) * math.sqrt(3 / fan_in))

    def node(self, op: str, *inputs: str, outputs: int = 1, **attributes: Any) -> str:
        names = [f"v{len(self.nodes)}_{number}" for number in range(outputs)]
        self.nodes.append(helper.make_node(op, inputs, names, **attributes))
        return self.pick(*names)

    def then(self, op: str, *inputs: str, **attributes: Any) -> None:
        self.value = self.node(op, self.value, *inputs, **attributes)

    def reshape(self, *shape: int) -> None:
        self.then("Reshape", self.constant(shape, np.int64))

    def model(self) -> ModelProto:
        x = helper.make_tensor_value_info("x", TensorProto.FLOAT, self.input)
        y = helper.make_tensor_value_info(self.value, TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "random", [x], [y], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 22)], ir_version=10)

    def session(self) -> onnxruntime.InferenceSession:
        options = onnxruntime.SessionOptions()
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
        options.intra_op_num_threads = 1
        options.log_severity_level = 4
        return onnxruntime.InferenceSession(self.model().SerializeToString(), options)

    def add(self, layer: Callable[["Network"], None]) -> None:
        """Adds a layer, unless it does not fit the shape or makes the value very large."""
        before = list(self.nodes), list(self.weights), self.value, self.shape
        layer(self)
        try:
            result = self.session().run(None, {"x": np.zeros(self.input, np.float32)})[0]
            if 0 < result.size < 100_000 and np.abs(result).max() < 1e6:
                self.shape = list(result.shape)
                return
        except Exception:  # ONNX Runtime's errors share no other base.
            pass
        self.nodes, self.weights, self.value, self.shape = before


def window(n: Network, kernel: list[int], dilates: bool = True) -> dict[str, Any]:
    """Attributes whose windows all fit, and all touch the image."""
    axes = len(kernel)
    attributes = {"kernel_shape": kernel, "strides": n.ints(axes, 1, 1, 2, 3)}
    if n.pick(True, False, False) and min(kernel) >= max(attributes["strides"]):
        return attributes | {"auto_pad": n.pick("SAME_UPPER", "SAME_LOWER")}
    lengths = list(zip(kernel, n.shape[2:], strict=True))
    dilations = [n.pick(1, 1, 2) if dilates and 2 * k <= size else 1 for k, size in lengths]
    pads = [n.random.randrange(k) if k <= size else k - 1 for k, size in lengths * 2]
    return attributes | {"pads": pads, "dilations": dilations}


def conv(n: Network) -> None:
    channels = n.shape[1]
    if n.pick(True, False, False):
        axes = range(2, len(n.shape))
        pads = n.constant(n.ints(2 * len(axes), 0, 1, 1, 2), np.int64)
        n.then("Pad", pads, n.constant(n.pick(0, 0, 0, 1)), n.constant(axes, np.int64))
    groups = n.pick(1, 1, channels, math.gcd(channels, 4))
    each = n.pick(*WIDTHS) if groups == 1 else n.pick(1, 1, 2, 5)
    kernel = n.ints(len(n.shape) - 2, 1, 2, 3, 3, 5)
    fan_in = channels // groups * math.prod(kernel)
    weights = n.weight(groups * each, channels // groups, *kernel, fan_in=fan_in)
    bias = [n.weight(groups * each)] * n.pick(0, 1)
    n.then("Conv", weights, *bias, group=groups, **window(n, kernel))


def three_by_three(n: Network) -> None:
    axes, channels = len(n.shape) - 2, n.shape[1]
    before, width = n.value, n.pick(channels, channels, 16, 40)
    same = n.pick(True, False)
    weights = n.weight(width, channels, *[3] * axes, fan_in=channels * 3**axes)
    n.then("Conv", weights, pads=[1] * 2 * axes if same else n.ints(2 * axes, 0, 1, 2))
    if same and width == channels:
        n.pick(batch_norm, activation)(n)
        n.then("Add", before)
    elif n.pick(True, False) and min(n.shape[2:]) >= (2 if same else 4):
        n.then("MaxPool", kernel_shape=[2] * axes, strides=[2] * axes)


def conv_transpose(n: Network) -> None:
    channels = n.shape[1]
    groups = n.pick(1, 1, channels, math.gcd(channels, 2))
    each = n.pick(*WIDTHS) if groups == 1 else n.pick(1, 3)
    kernel = n.ints(len(n.shape) - 2, 1, 2, 3, 4)
    attributes = window(n, kernel)
    if "pads" in attributes:
        attributes["output_padding"] = [n.random.randrange(s) for s in attributes["strides"]]
    weights = n.weight(channels, each, *kernel, fan_in=channels)
    n.then("ConvTranspose", weights, n.weight(groups * each), group=groups, **attributes)


def pool(n: Network) -> None:
    op = n.pick("MaxPool", "MaxPool", "AveragePool", "LpPool")
    axes = len(n.shape) - 2
    attributes = window(n, n.ints(axes, 1, 2, 3), dilates=op == "MaxPool")
    if n.pick(True, False) and min(n.shape[2:]) >= 2:
        attributes = {"kernel_shape": [2] * axes, "strides": [2] * axes}
    if op == "AveragePool" and n.pick(True, False):
        attributes["count_include_pad"] = 1
    elif "auto_pad" not in attributes:
        attributes["ceil_mode"] = n.pick(0, 1)
    n.then(op, **attributes)


def batch_norm(n: Network) -> None:
    channels = n.shape[1]
    n.then("BatchNormalization", *(n.weight(channels, low=low) for low in (-1, -1, -1, 0.3)))


def activation(n: Network) -> None:
    if n.pick(True, False, False):
        n.then("Clip", n.constant(-0.5), n.constant(1))
    else:
        n.then(n.pick("Relu", "Relu", *ACTIVATIONS))


def arithmetic(n: Network) -> None:
    shape = [n.pick(length, 1) for length in n.shape[n.random.randrange(len(n.shape) + 1) :]]
    other = n.pick(n.weight(*shape), n.value, n.node("Sigmoid", n.value))
    n.value = n.node(n.pick("Add", "Add", "Mul", "Sub"), *n.random.sample([n.value, other], 2))


def transpose(n: Network) -> None:
    n.then("Transpose", perm=n.random.sample(range(len(n.shape)), len(n.shape)))


def along_axis(n: Network) -> None:
    axis = n.random.randrange(-len(n.shape), len(n.shape))
    axes = n.constant([axis], np.int64)
    kind = n.random.randrange(5)
    if kind == 0:
        n.then("Concat", n.node("Relu", n.value), axis=axis)
    elif kind == 1:
        n.then("Pad", n.constant([1, 2], np.int64), "", axes, mode=n.pick("constant", "edge"))
    elif kind == 2:
        n.then("Slice", n.constant([1], np.int64), n.constant([9], np.int64), axes)
    elif kind == 3:
        n.then(n.pick("Mul", "Sub"), n.node(n.pick("ReduceMean", "ReduceMax"), n.value, axes))
    else:
        n.then("ReduceSum", axes, keepdims=int(len(n.shape) < 4))


def resize(n: Network) -> None:
    sizes = n.shape[:2] + n.ints(len(n.shape) - 2, 2, 3, 7, 12)
    mode = n.pick("nearest", "linear", "cubic")
    coordinates = n.pick("half_pixel", "align_corners", "asymmetric")
    if mode == "nearest":
        sizes = n.shape[:2] + [length * n.pick(1, 2, 4) for length in n.shape[2:]]
    target = n.constant(sizes, np.int64)
    n.then("Resize", "", "", target, mode=mode, coordinate_transformation_mode=coordinates)


def dense(n: Network) -> None:
    width = n.pick(n.shape[-1], *WIDTHS)
    before = n.value
    n.then("MatMul", n.weight(n.shape[-1], width, fan_in=n.shape[-1]))
    if n.pick(True, False):
        n.then("Add", n.weight(width))
    if width == n.shape[-1] and n.pick(True, False):
        n.then("Add", before)


def layer_norm(n: Network) -> None:
    first = n.random.randrange(1, len(n.shape))
    scale = n.weight(*n.shape[first:])
    if n.pick(True, False):
        n.then("LayerNormalization", scale, n.weight(*n.shape[first:]), axis=first, epsilon=0.1)
        return
    axes = n.constant(range(first, n.pick(first + 1, len(n.shape))), np.int64)
    if n.pick(True, True, False):
        n.then("Sub", n.node("ReduceMean", n.value, axes))
    square = n.pick(n.node("Pow", n.value, n.constant(2)), n.node("Mul", n.value, n.value))
    root = n.node("Sqrt", n.node("Add", n.node("ReduceMean", square, axes), n.constant(0.1)))
    n.then(*n.pick(("Div", root), ("Mul", n.node("Reciprocal", root))))
    n.then("Mul", scale)


def gelu(n: Network) -> None:
    """GELU, or something that only looks like it."""
    x = n.value
    if n.pick(True, False):
        curve = n.node("Erf", n.node("Div", x, n.constant(n.pick(2**0.5, 2**0.5, 1.4))))
    else:
        cube = n.node("Mul", n.node("Pow", x, n.constant(3)), n.constant(n.pick(0.044715, 0.05)))
        curve = n.node("Tanh", n.node("Mul", n.constant(0.7978845608), n.node("Add", x, cube)))
    gate = n.node("Add", curve, n.constant(n.pick(1, 1, 1, 2)))
    a, b, c = n.random.sample([x, gate, n.constant(n.pick(0.5, 0.5, 0.5, 1))], 3)
    n.value = n.node("Mul", n.node("Mul", a, b), c)


def attention(n: Network) -> None:
    x, length, width = n.value, n.shape[-2], n.shape[-1]
    batch = math.prod(n.shape[:-2])
    heads, size = n.pick(1, 2, 3), n.pick(1, 4, 16, 20)

    def project(*perm: int) -> str:
        n.value = n.node("MatMul", x, n.weight(width, heads * size, fan_in=width))
        n.reshape(batch, length, heads, size)
        n.then("Transpose", perm=perm)
        if n.pick(True, False, False, False):
            n.then(n.pick("Mul", "Div"), n.constant(1.5))
        return n.value

    q, k, v = project(0, 2, 1, 3), project(0, 2, 3, 1), project(0, 2, 1, 3)
    n.value = n.node("Div", n.node("MatMul", q, k), n.constant(size**0.5))
    for _ in range(n.pick(0, 1, 1, 2)):
        mask = n.weight(*(n.pick(full, 1) for full in (batch, heads, length, length)))
        hidden = n.node("Less", mask, n.constant(-1))
        filled = n.node("Where", hidden, n.constant(n.pick(-3e38, -3e38, -1)), n.value)
        n.value = n.pick(filled, n.node("Add", n.value, mask))
    n.then("Softmax", axis=n.pick(-1, -1, 3, 2))
    if n.pick(True, False):
        n.value = n.node("Where", n.node("IsNaN", n.value), n.constant(0), n.value)
    n.then("MatMul", v)
    n.then("Transpose", perm=[0, 2, 1, 3])
    n.reshape(batch, length, heads * size)


def recurrent(n: Network) -> None:
    op, gates, functions = n.pick(("RNN", 1, 1), ("GRU", 3, 2), ("LSTM", 4, 3))
    steps, batch, width = n.shape
    hidden, direction = n.pick(*WIDTHS), n.pick("forward", "reverse", "bidirectional")
    ways = 1 + (direction == "bidirectional")
    optional = [
        n.weight(ways, 2 * gates * hidden),
        n.constant([n.random.randint(1, steps) for _ in range(batch)], np.int32),
        n.weight(ways, batch, hidden),
    ]
    attributes = {"hidden_size": hidden, "direction": direction}
    if op == "LSTM":
        optional += [n.weight(ways, batch, hidden), n.weight(ways, 3 * hidden)]
        attributes["input_forget"] = n.pick(0, 0, 1)
    if op == "GRU":
        attributes["linear_before_reset"] = n.pick(0, 1)
    if n.pick(True, False, False):
        attributes["activations"] = [n.pick("Tanh", "Sigmoid") for _ in range(ways * functions)]
    if n.pick(True, False, False):
        attributes["clip"] = 0.7
    w = n.weight(ways, gates * hidden, width, fan_in=width)
    r = n.weight(ways, gates * hidden, hidden, fan_in=4 * hidden)
    inputs = [n.pick(name, "") for name in optional]
    n.then(op, w, r, *inputs, outputs=2 + (op == "LSTM"), **attributes)


ANYWHERE = [activation, arithmetic, transpose, along_axis, dense, layer_norm, gelu]
FOR_IMAGES = [conv, conv, three_by_three, three_by_three, conv_transpose, pool, pool, batch_norm]


def make_network(seed: int) -> Network:
    n = Network(seed)
    if seed % 4 == 0:
        n.start(1, n.pick(1, 2, 7, 16, 65, 130), n.pick(*WIDTHS))
        layers = [attention, attention, attention, *ANYWHERE]
    elif seed % 4 == 1:
        n.start(1, n.pick(1, 3, 9, 60), n.pick(*WIDTHS))
        n.add(lambda n: n.then("Transpose", perm=n.pick([1, 0, 2], [0, 1, 2])))
        n.add(recurrent)
        layers = [dense]
    else:
        axes = n.pick(1, 2, 2, 2, 3)
        n.start(1, n.pick(*WIDTHS), *n.ints(axes, *([1, 4, 7, 14, 19] if axes < 3 else [2, 5])))
        layers = [*FOR_IMAGES, *FOR_IMAGES, resize, *ANYWHERE]
    for _ in range(n.random.randint(1, 6)):
        n.add(n.pick(*layers))
    n.then("Identity")
    n.reshape(1, -1)
    return n


def npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


QUERY = """
    WITH model AS MATERIALIZED (SELECT tgraph.import(%b) AS m)
    SELECT tgraph.to_npy(predict_tensor(m, x[1])),
           (SELECT tgraph.to_npy(value) FROM tgraph.run(m, ARRAY[x]))
    FROM model, unnest(%b::bytea[]) AS bytes, tgraph.from_npy(bytes) AS x"""


def fault(connection: harness.Connection, n: Network) -> str | None:
    rows = n.numbers.standard_normal((ROWS, *n.input), dtype=np.float32)
    session = n.session()
    try:
        results = connection.execute(QUERY, [n.model().SerializeToString(), list(map(npy, rows))])
    except psycopg.Error as error:
        return str(error)
    for row, answers in zip(rows, results, strict=True):
        expected = session.run(None, {"x": row})[0].ravel()
        for answer in answers:
            found = np.load(io.BytesIO(answer)).ravel()
            if found.shape != expected.shape:
                return f"expected {expected.size} elements, found {found.size}"
            gap = np.abs(found - expected).max() / max(np.abs(expected).max(), 1)
            if not gap < 1e-4:
                return f"differs by {gap:.1e}"
    return None


def kernel_sets(connection: harness.Connection) -> list[str]:
    best = connection.execute("SELECT kernels FROM tgraph.engine").fetchall()[0][0]
    sets = ["generic", "avx2", "avx512"]
    return sets[: sets.index(best) + 1]


def main(seeds: int) -> int:
    faults = 0
    with harness.connect() as connection:
        sets = kernel_sets(connection)
        for seed in range(seeds):
            network = make_network(seed)
            kernels = network.pick(*sets)
            connection.execute(f"SET tgraph.kernels = {kernels}")
            if found := fault(connection, network):
                faults += 1
                ops = " ".join(node.op_type for node in network.nodes)
                print(f"seed {seed}, {kernels}, {network.input} {ops}: {found}")
    print(f"Random networks: {seeds - faults} agree with ONNX Runtime, {faults} do not")
    return 1 if faults else 0


if __name__ == "__main__":
    sys.exit(main(int(sys.argv[1]) if len(sys.argv) > 1 else 2000))
