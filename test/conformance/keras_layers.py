"""Ordinary Keras layers, activations and TensorFlow ops, against TensorFlow's own answers.

Each model is exported as a SavedModel, imported, and run on a batch and row by row. Its export
from tgraph must then pass ONNX's checker and give the same answers in ONNX Runtime.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import keras
import numpy as np
import tensorflow as tf
from bench import harness
from conformance import _client as client
from keras import layers as L

Shape = tuple[int | None, ...]
Case = tuple[Shape, Callable[[Any], Any]]

VECTOR, SERIES, IMAGE, VOLUME = (6,), (9, 4), (8, 7, 4), (5, 6, 4, 2)
ROWS = 3

ACTIVATIONS = """celu elu exponential gelu glu hard_shrink hard_sigmoid hard_silu hard_tanh
    leaky_relu log_sigmoid log_softmax mish relu relu6 selu sigmoid silu soft_shrink softmax
    softplus softsign sparse_plus sparse_sigmoid sparsemax squareplus tanh tanh_shrink""".split()
UNARY = """abs acos acosh asin asinh atan atanh ceil cos cosh erf erfc exp expm1 floor is_finite
    is_inf is_nan log log1p negative reciprocal rint round rsqrt sign sin sinh sqrt square
    tan""".split()
BINARY = """add divide divide_no_nan equal floordiv floormod greater greater_equal less less_equal
    maximum minimum multiply multiply_no_nan not_equal pow squared_difference subtract
    xlogy""".split()
REDUCTIONS = "sum mean max min prod logsumexp euclidean_norm variance argmax argmin cumsum".split()


def ids(x: Any) -> Any:
    """Integers from 0 to 9, some of them 0."""
    return keras.ops.cast(keras.ops.clip(keras.ops.abs(x) * 3, 0, 9), "int32")


def merged(layer: Any) -> Callable[[Any], Any]:
    return lambda x: layer([x, L.Dense(x.shape[-1])(x)])


def keras_cases() -> dict[str, Case]:
    cases: dict[str, Case] = {name: (VECTOR, L.Dense(8, activation=name)) for name in ACTIVATIONS}
    for name in ("Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate"):
        cases[name] = (SERIES, merged(getattr(L, name)()))
    for rank, shape in enumerate((SERIES, IMAGE, VOLUME), 1):
        for kind in ("Conv{}D", "Conv{}DTranspose"):
            make = getattr(L, kind.format(rank))
            cases[f"{kind.format(rank)} same"] = (shape, make(3, 3, strides=2, padding="same"))
            cases[f"{kind.format(rank)} valid"] = (shape, make(3, 2, strides=3, activation="relu"))
        for kind in ("MaxPooling{}D", "AveragePooling{}D"):
            make = getattr(L, kind.format(rank))
            cases[f"{kind.format(rank)} same"] = (shape, make(3, strides=2, padding="same"))
            cases[f"{kind.format(rank)} valid"] = (shape, make(2))
        for kind in ("GlobalMaxPooling{}D", "GlobalAveragePooling{}D", "UpSampling{}D"):
            cases[kind.format(rank)] = (shape, getattr(L, kind.format(rank))())
        for kind in ("ZeroPadding{}D", "Cropping{}D"):
            cases[kind.format(rank)] = (shape, getattr(L, kind.format(rank))(1))
    return cases | {
        "gelu approximate": (VECTOR, partial(keras.activations.gelu, approximate=True)),
        "Dense on series": (SERIES, L.Dense(5)),
        "Dense on any length": ((None, 4), L.Dense(5)),
        "EinsumDense": (SERIES, L.EinsumDense("abc,cd->abd", (None, 5), bias_axes="d")),
        "PReLU": (SERIES, L.PReLU()),
        "ReLU": (VECTOR, L.ReLU(max_value=1.5, negative_slope=0.1, threshold=0.2)),
        "Softmax": (SERIES, L.Softmax(axis=1)),
        "Conv1D causal": (SERIES, L.Conv1D(3, 3, padding="causal", dilation_rate=2)),
        "Conv2D dilated": (IMAGE, L.Conv2D(3, (3, 2), padding="same", dilation_rate=(2, 3))),
        "Conv2D grouped": (IMAGE, L.Conv2D(6, 3, groups=2)),
        "Conv2D any size": ((None, None, 4), L.Conv2D(3, 3, strides=2, padding="same")),
        "Conv2DTranspose any size": ((None, None, 4), L.Conv2DTranspose(3, 4, 2, "same")),
        "Conv2DTranspose narrow": (IMAGE, L.Conv2DTranspose(3, 1, 2, "same")),
        "DepthwiseConv1D": (SERIES, L.DepthwiseConv1D(3, depth_multiplier=2)),
        "DepthwiseConv2D": (IMAGE, L.DepthwiseConv2D(3, 2, "same", depth_multiplier=2)),
        "DepthwiseConv2D dilated": (IMAGE, L.DepthwiseConv2D(3, padding="same", dilation_rate=2)),
        "SeparableConv1D": (SERIES, L.SeparableConv1D(5, 3)),
        "SeparableConv2D": (IMAGE, L.SeparableConv2D(5, 3, padding="same")),
        "UpSampling2D bilinear": (IMAGE, L.UpSampling2D((2, 3), interpolation="bilinear")),
        "Resizing": (IMAGE, L.Resizing(5, 11)),
        "Resizing nearest": (IMAGE, L.Resizing(5, 11, interpolation="nearest")),
        "CenterCrop": (IMAGE, L.CenterCrop(4, 4)),
        "Rescaling": (IMAGE, L.Rescaling(0.5, -1)),
        "Normalization": (VECTOR, L.Normalization(mean=1.0, variance=3.0)),
        "Discretization": (VECTOR, L.Discretization([-1.0, 0.0, 0.5])),
        "BatchNormalization": (IMAGE, L.BatchNormalization()),
        "LayerNormalization": (SERIES, L.LayerNormalization()),
        "GroupNormalization": (IMAGE, L.GroupNormalization(2)),
        "RMSNormalization": (SERIES, L.RMSNormalization()),
        "UnitNormalization": (VECTOR, L.UnitNormalization()),
        "Dropout": (
            IMAGE,
            lambda x: L.Dropout(0.5)(L.SpatialDropout2D(0.5)(L.GaussianNoise(1)(x))),
        ),
        "argmax": (SERIES, partial(keras.ops.argmax, axis=-1)),
        "Flatten": (IMAGE, L.Flatten()),
        "Reshape": (IMAGE, L.Reshape((-1, 14))),
        "Permute": (IMAGE, L.Permute((3, 1, 2))),
        "RepeatVector": (VECTOR, L.RepeatVector(3)),
        "Dot": (SERIES, merged(L.Dot(axes=2, normalize=True))),
        "Embedding": (VECTOR, lambda x: L.Embedding(10, 4)(ids(x))),
        "Embedding masked": (
            VECTOR,
            lambda x: L.GlobalAveragePooling1D()(L.Embedding(10, 4, mask_zero=True)(ids(x))),
        ),
        "CategoryEncoding": (VECTOR, lambda x: L.CategoryEncoding(10, "one_hot")(ids(x))),
        "CategoryEncoding multi-hot": (
            VECTOR,
            lambda x: L.CategoryEncoding(10, "multi_hot")(ids(x)),
        ),
        "CategoryEncoding counts": (VECTOR, lambda x: L.CategoryEncoding(10, "count")(ids(x))),
        "ConvLSTM1D": ((3, 5, 2), L.ConvLSTM1D(2, 3, padding="same")),
        "IntegerLookup": (VECTOR, lambda x: L.IntegerLookup(vocabulary=[3, 1, 7])(ids(x))),
        "Masking": (SERIES, L.Masking()),
        "TimeDistributed": (SERIES, L.TimeDistributed(L.Dense(3))),
        "Attention": (SERIES, merged(L.Attention())),
        "AdditiveAttention": (SERIES, merged(L.AdditiveAttention())),
        "MultiHeadAttention": (SERIES, lambda x: L.MultiHeadAttention(2, 3)(x, x)),
        "MultiHeadAttention causal": (
            SERIES,
            lambda x: L.MultiHeadAttention(2, 3)(x, x, use_causal_mask=True),
        ),
        "SimpleRNN": (SERIES, L.SimpleRNN(5)),
        "LSTM": (SERIES, L.LSTM(5)),
        "LSTM unrolled": (SERIES, L.LSTM(5, unroll=True)),
        "LSTM masked": (VECTOR, lambda x: L.LSTM(3)(L.Embedding(10, 4, mask_zero=True)(ids(x)))),
        "GRU any length": ((None, 4), L.GRU(5, return_sequences=True)),
        "Bidirectional": (SERIES, L.Bidirectional(L.LSTM(3, return_sequences=True))),
    }


def binary(name: str, x: Any) -> Any:
    return getattr(tf.math, name)(x, tf.round(x[:, :1]))


def reduction(name: str, x: Any) -> Any:
    return getattr(tf.math, name if name.startswith(("arg", "cum")) else f"reduce_{name}")(
        x, axis=1
    )


def tensorflow_cases() -> dict[str, Case]:
    scale, pads = tf.constant([1.0, 2, 3, 4]), [[0, 0], [1, 2], [2, 0]]
    resize = tf.compat.v1.image
    cases: dict[str, Case] = {f"tf.{name}": (VECTOR, getattr(tf.math, name)) for name in UNARY}
    cases |= {f"tf.{name}": (VECTOR, partial(binary, name)) for name in BINARY}
    cases |= {f"tf.{name}": (SERIES, partial(reduction, name)) for name in REDUCTIONS}
    return cases | {
        "tf.integer division": (
            VECTOR,
            lambda x: (n := tf.cast(x * 9, tf.int32)) // 4 * 10 + n % -3,
        ),
        "tf.logic": (
            VECTOR,
            lambda x: tf.reduce_any((x > 0) & ~(x > 1) | (x < -3), 1) ^ tf.reduce_all(x > -2, 1),
        ),
        "tf.slices": (IMAGE, lambda x: x[:, ::-2, None, ..., -1][:, 1:, :, 5:0:-1]),
        "tf.slice": (SERIES, lambda x: tf.slice(x, [0, 2, 1], [-1, 3, -1])),
        "tf.split": (SERIES, lambda x: tf.add_n(tf.split(x, 3, 1)) + tf.split(x, [2, -1, 4], 1)[1]),
        "tf.stack": (SERIES, lambda x: tf.stack(tf.unstack(x, axis=2)[::-1], axis=-2)),
        "tf.reverse": (SERIES, lambda x: tf.reverse(x, [1, -1])),
        "tf.pad": (
            SERIES,
            lambda x: tf.pad(x, pads, constant_values=2) + tf.pad(x, pads, "REFLECT"),
        ),
        "tf.gather": (SERIES, lambda x: tf.gather(x, [[3, 0]], axis=2)),
        "tf.gather batched": (SERIES, lambda x: tf.gather(x, tf.argsort(x[:, :, 0]), batch_dims=1)),
        "tf.top_k": (
            VECTOR,
            lambda x: tf.cast(tf.math.top_k(x, 2).indices, tf.float32) + tf.sort(x)[:, :2],
        ),
        "tf.one_hot": (
            VECTOR,
            lambda x: tf.one_hot(tf.cast(x * 2, tf.int32), 3, 5.0, -1.0, axis=1),
        ),
        "tf.select": (SERIES, lambda x: tf.compat.v1.where(x[:, 0, 0] > 0, x, tf.ones_like(x))),
        "tf.band_part": (SERIES, lambda x: tf.linalg.band_part(x, 2, 1)),
        "tf.matmul": (SERIES, lambda x: tf.matmul(x, x, adjoint_a=True)),
        "tf.tensordot": (SERIES, lambda x: tf.tensordot(x, tf.ones([4, 2]), 1)),
        "tf.clip": (
            VECTOR,
            lambda x: tf.raw_ops.ClipByValue(t=x, clip_value_min=-1.0, clip_value_max=0.5),
        ),
        "tf.broadcast_to": (
            VECTOR,
            lambda x: tf.broadcast_to(x[:, :1], tf.shape(x)) + tf.range(6.0),
        ),
        "tf.batch_norm": (
            IMAGE,
            lambda x: tf.compat.v1.nn.fused_batch_norm(
                x, scale, -scale, scale / 3, scale, is_training=False
            )[0],
        ),
        "tf.lrn": (IMAGE, lambda x: tf.nn.lrn(x, 1, 2.0, 0.3, 0.75)),
        "tf.depth_to_space": (
            IMAGE,
            lambda x: tf.nn.space_to_depth(tf.nn.depth_to_space(x, 2)[:, 2:], 2),
        ),
        "tf.patches": (
            IMAGE,
            lambda x: tf.image.extract_patches(x, [1, 2, 3, 1], [1, 2, 2, 1], [1] * 4, "SAME"),
        ),
        "tf.roll": (IMAGE, lambda x: tf.roll(x, [-3, 9], [1, 2])),
        "tf.explicit padding": (
            IMAGE,
            lambda x: tf.nn.conv2d(x, tf.ones([2, 2, 4, 1]), 1, [*pads, [0, 0]]),
        ),
        "tf.resize legacy": (
            IMAGE,
            lambda x: resize.resize_bilinear(x, [5, 9]) + resize.resize_nearest_neighbor(x, [5, 9]),
        ),
        "tf.resize corners": (
            IMAGE,
            lambda x: (
                resize.resize_bilinear(x, [5, 9], True)
                + resize.resize_nearest_neighbor(x, [5, 9], True)
            ),
        ),
        "tf.cond": (VECTOR, lambda x: tf.cond(tf.size(x) > 0, lambda: x * 2, lambda: -x)),
        "tf.while_loop": (
            VECTOR,
            lambda x: tf.while_loop(
                lambda i, _: i < 3, lambda i, y: (i + 1, tf.tanh(y) + x), (0, x)
            )[1],
        ),
    }


def export(name: str, case: Case, folder: Path) -> None:
    """Saves a model with one batch of inputs and TensorFlow's answers."""
    shape, build = case
    random = np.random.default_rng(0)
    x = random.normal(0, 1.5, [ROWS, *(length or 6 for length in shape)]).astype(np.float32)
    if name.startswith("tf."):
        model = tf.Module()
        model.serve = tf.function(
            lambda x: build(x), [tf.TensorSpec((None, *shape), name="x")], autograph=False
        )
        tf.saved_model.save(model, folder / "model", model.serve)
        want = model.serve(x)
    else:
        features = keras.Input(shape, name="x")
        model = keras.Model(features, build(features))
        for weight in model.weights:
            low = 0.5 if "variance" in weight.name else -0.7
            weight.assign(random.uniform(low, 0.7, weight.shape))
        model.export(folder / "model", verbose=False)
        want = model(x)
    np.savez(folder / "answers.npz", x=x, want=np.asarray(want))


def check(connection: client.Connection, name: str, case: Case) -> None:
    folder = harness.CACHE / "keras" / name
    if not (folder / "answers.npz").exists():
        export(name, case, folder)
    answers = np.load(folder / "answers.npz")
    client.save(connection, folder / "model")
    client.check_tensors(connection, answers["x"], answers["want"])


if __name__ == "__main__":
    cases = keras_cases() | tensorflow_cases()
    sys.exit(client.run_cases("keras_layers", cases, check))
