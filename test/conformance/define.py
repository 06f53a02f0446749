"""Graphs from tgraph.define, exported and run by ONNX Runtime, must give tgraph.run's answers."""

import io
import sys

import numpy as np
import onnx
import onnxruntime
import psycopg

IMAGES = "input x: float32[n, 4, h, w]\n"
MATRIX = "input x: float32[n, 6]\n"

# Each is run on two shapes, so that a length that was baked in shows.
SHAPES: dict[str, list[tuple[int, ...]]] = {
    IMAGES: [(1, 4, 9, 9), (3, 4, 12, 7)],
    MATRIX: [(1, 6), (5, 6)],
}
CASES = [
    (IMAGES, "y = conv2d(x, 6, 3, bias_init = normal, activation = relu)"),
    (IMAGES, "y = conv2d(x, 6, [2, 3], stride = 2, padding = same, groups = 2)"),
    (IMAGES, "y = conv2d(x, 2, 2, dilation = [3, 2], padding = same, bias = false)"),
    (IMAGES, "y = conv2d(transpose(x, perm = [0, 2, 3, 1]), 5, 3, padding = 1, channels = last)"),
    (IMAGES, "y = max_pool(x, 3, stride = 2, padding = same) + avg_pool(x, 2, padding = same)"),
    (IMAGES, "y = sum_pool(batch_norm(x, epsilon = 0.1), [2, 3], stride = 1)"),
    (IMAGES, "y = dense(dropout(global_max_pool(x), 0.2), 3, init = he, bias_init = 1)"),
    (MATRIX, "y = softmax(dense(leaky_relu(dense(x, 8), alpha = 1), 3), axis = -1)"),
    (MATRIX, "y = embedding(argmax(x, axis = 1), 6, 4)"),
    (MATRIX, "y = x // 0.3 + x % -0.7 + (x * x) ** 1.5 - x @ x.T @ x"),
    (MATRIX, "y = where(x > 0 and not x >= 1 or x != x, -x, 2)"),
    (MATRIX, "a, b = split(x, axis = 1)\ny = concat(b, reduce_mean(a, axes = 1), axis = 1)"),
    (MATRIX, "y = pad(slice(clip(x, max = 1), 1, 4, axes = 1), [0, 1, 0, 2], value = 7)"),
    (MATRIX, "v, i = top_k(x, 2)\ny = reshape(v + cast(i, to = float32), [-1])"),
    (MATRIX, "y = gemm(x, x, trans_a = true, alpha = 2)"),
]


def agrees(connection: psycopg.Connection[tuple[bytes]], inputs: str, body: str) -> bool:
    def ask(query: str, *arguments: object) -> bytes:
        return connection.execute(query.encode(), arguments, binary=True).fetchall()[0][0]

    exported = ask("SELECT tgraph.export(tgraph.define(%s))", inputs + body)
    onnx.checker.check_model(exported, full_check=True)
    session = onnxruntime.InferenceSession(exported)
    for shape in SHAPES[inputs]:
        x = np.random.default_rng(0).normal(size=shape).astype(np.float32)
        file = io.BytesIO()
        np.save(file, x)
        saved = ask(
            "SELECT tgraph.to_npy(value)"
            " FROM tgraph.run(tgraph.define(%s), ARRAY[tgraph.from_npy(%b)])",
            inputs + body,
            file.getvalue(),
        )
        ours, theirs = np.load(io.BytesIO(saved)), session.run(None, {"x": x})[0]
        if ours.shape != theirs.shape or not np.allclose(ours, theirs, rtol=1e-4, atol=1e-5):
            return False
    return True


def main() -> int:
    with psycopg.connect(autocommit=True) as connection:
        connection.execute("CREATE EXTENSION IF NOT EXISTS tgraph")
        failed = [body for inputs, body in CASES if not agrees(connection, inputs, body)]
    for body in failed:
        print(f"FAILED: {body}")
    print(f"{len(CASES) - len(failed)} passed, {len(failed)} failed")
    return 1 if failed else 0


if __name__ == "__main__":
    sys.exit(main())
