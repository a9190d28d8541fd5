"""Models with shared weights, as scalar code for one example, and their data sets.

Each model's `export_weights()` returns its weights in the layout that sequence_peers.py expects.
"""

import math
import random
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

import autograd_core as ag
import nn
from autograd_core import Scalar, Value

Vector = Sequence[Scalar]
Matrix = list[list[Value]]  # a row for each output
DotFunction = Callable[[Vector, Vector], Scalar]

TOKEN_COUNT = 27  # 0 starts and ends a word, and the others are letters
HEAD_COUNT = 4
EPSILON = 1e-5  # in RMS norm


def compute_dot_with_operators(ws: Vector, xs: Vector) -> Scalar:
    return sum(w * x for w, x in zip(ws, xs, strict=True))


def make_matrix(input_count: int, output_count: int, rng: random.Random) -> Matrix:
    return [
        [Value(rng.gauss(0, input_count**-0.5)) for _ in range(input_count)]
        for _ in range(output_count)
    ]


def apply_linear(weights: Matrix, x: Vector, dot: DotFunction) -> Vector:
    return [dot(row, x) for row in weights]


def add_vectors(xs: Vector, ys: Vector) -> Vector:
    return [x + y for x, y in zip(xs, ys, strict=True)]


def apply_rms_norm(x: Vector, dot: DotFunction) -> Vector:
    scale = 1 / ag.sqrt(dot(x, x) / len(x) + EPSILON)
    return [v * scale for v in x]


def apply_attention(
    query: Vector, keys: list[Vector], values: list[Vector], dot: DotFunction
) -> Vector:
    """Return multi-head attention: the mean of `values`, weighted by softmax(`query`·`keys`).

    The scores are divided by the square root of the head size. `dot` computes each inner product.
    """
    head_size = len(query) // HEAD_COUNT
    attended = []
    for start in range(0, len(query), head_size):
        head = slice(start, start + head_size)
        attention_weights = ag.softmax(
            [dot(query[head], key[head]) / math.sqrt(head_size) for key in keys]
        )
        attended += [
            dot(attention_weights, column)
            for column in zip(*(v[head] for v in values), strict=True)
        ]
    return attended


def export_matrix(weights: Any) -> np.ndarray:
    """Return `weights` as an array in the peers' layout: inputs × outputs."""
    return np.array(ag.data(weights)).T.copy()


def export_layer(layer: nn.Layer) -> tuple[np.ndarray, np.ndarray]:
    return export_matrix([n.w for n in layer.neurons]), export_matrix([n.b for n in layer.neurons])


def export_embedding(embedding: nn.Embedding) -> np.ndarray:
    return np.array(ag.data(embedding.table))


def make_words(row_count: int, position_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Return `row_count` random words as tokens, and the next token at each position.

    Both arrays are padded with -1 to `position_count` columns.
    """
    rng = np.random.default_rng(0)
    X, y = np.full((2, row_count, position_count), -1)
    for i, length in enumerate(rng.integers(1, position_count, size=row_count)):
        letters = rng.integers(1, TOKEN_COUNT, size=length)
        X[i, : length + 1], y[i, : length + 1] = [0, *letters], [*letters, 0]
    return X, y


class Block(nn.Module):
    """A transformer block: causal attention and a relu MLP, each with a residual connection."""

    def __init__(self, width: int, rng: random.Random) -> None:
        self.query, self.key, self.value, self.output_projection = (
            make_matrix(width, width, rng) for _ in range(4)
        )
        self.up_projection, self.down_projection = (
            make_matrix(width, 4 * width, rng),
            make_matrix(4 * width, width, rng),
        )

    def __call__(self, xs: list[Vector], dot: DotFunction = ag.dot) -> list[Vector]:
        keys, values, outputs = [], [], []
        for x in xs:
            normalized = apply_rms_norm(x, dot)
            keys.append(apply_linear(self.key, normalized, dot))
            values.append(apply_linear(self.value, normalized, dot))
            attended = apply_attention(apply_linear(self.query, normalized, dot), keys, values, dot)
            x = add_vectors(x, apply_linear(self.output_projection, attended, dot))
            hidden = [
                ag.relu(h) for h in apply_linear(self.up_projection, apply_rms_norm(x, dot), dot)
            ]
            outputs.append(add_vectors(x, apply_linear(self.down_projection, hidden, dot)))
        return outputs

    def export_weights(self) -> list[np.ndarray]:
        fused_projection = self.query + self.key + self.value  # one matmul computes all three
        return [
            export_matrix(weights)
            for weights in (
                fused_projection,
                self.output_projection,
                self.up_projection,
                self.down_projection,
            )
        ]


class GPT(nn.Module):
    """A transformer that predicts each next token. It computes every inner product with `dot`."""

    def __init__(
        self,
        width: int = 16,
        position_count: int = 16,
        layer_count: int = 1,
        dot: DotFunction = ag.dot,
    ) -> None:
        rng = random.Random(0)
        self.dot = dot
        self.token_embedding = nn.Embedding(TOKEN_COUNT, width, rng)
        self.position_embedding = nn.Embedding(position_count, width, rng)
        self.blocks = [Block(width, rng) for _ in range(layer_count)]
        self.head = make_matrix(width, TOKEN_COUNT, rng)

    def __call__(self, tokens: Vector) -> list[Vector]:
        xs = [
            add_vectors(self.token_embedding(token), self.position_embedding(i))
            for i, token in enumerate(tokens)
        ]
        for block in self.blocks:
            xs = block(xs, self.dot)
        return [apply_linear(self.head, apply_rms_norm(x, self.dot), self.dot) for x in xs]

    def export_weights(self) -> list[np.ndarray]:
        blocks = [array for block in self.blocks for array in block.export_weights()]
        return [
            export_embedding(self.token_embedding),
            export_embedding(self.position_embedding),
            export_matrix(self.head),
            *blocks,
        ]

    def make_examples(self, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        return make_words(row_count, len(self.position_embedding.table))


class CharacterMLP(nn.Sequential):
    """A 30-64-27 tanh MLP that predicts a token from the embeddings of the 3 previous tokens."""

    def __init__(self) -> None:
        mlp = nn.MLP(30, [64, TOKEN_COUNT], activation="tanh", seed=0)
        super().__init__(nn.Embedding(TOKEN_COUNT, 10, seed=0), mlp)

    def export_weights(self) -> list[np.ndarray]:
        embedding, mlp = self.modules
        return [
            export_embedding(embedding),
            *export_layer(mlp.layers[0]),
            *export_layer(mlp.layers[1]),
        ]

    def make_examples(self, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        text = np.random.default_rng(0).integers(TOKEN_COUNT, size=(row_count, 4))
        return text[:, :3], text[:, 3]


class Recurrent(nn.Module):
    """A tanh RNN with 32 hidden units that predicts the next token at each of 16 positions."""

    def __init__(self) -> None:
        rng = random.Random(0)
        self.token_embedding = nn.Embedding(TOKEN_COUNT, 16, rng)
        self.cell, self.head = make_matrix(16 + 32, 32, rng), make_matrix(32, TOKEN_COUNT, rng)

    def __call__(self, tokens: Vector) -> list[Vector]:
        state, logits = [0.0] * len(self.cell), []
        for token in tokens:
            state = [
                ag.tanh(h)
                for h in apply_linear(self.cell, self.token_embedding(token) + state, ag.dot)
            ]
            logits.append(apply_linear(self.head, state, ag.dot))
        return logits

    def export_weights(self) -> list[np.ndarray]:
        return [
            export_embedding(self.token_embedding),
            *np.split(export_matrix(self.cell), [16]),
            export_matrix(self.head),
        ]

    def make_examples(self, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        return make_words(row_count, 16)


class Convolution(nn.Module):
    """A network of four 3×3 relu filters and a linear output layer, for 8×8 images of digits."""

    def __init__(self) -> None:
        self.filters = nn.Layer(9, 4, seed=0)
        self.head = nn.Layer(6 * 6 * 4, 10, activation="linear", seed=1)

    def __call__(self, pixels: np.ndarray) -> Vector:
        image = pixels.reshape(8, 8)
        patches = [image[i : i + 3, j : j + 3].ravel() for i in range(6) for j in range(6)]
        return self.head([h for patch in patches for h in self.filters(patch)])

    def export_weights(self) -> list[np.ndarray]:
        return [*export_layer(self.filters), *export_layer(self.head)]

    def make_examples(self, row_count: int) -> tuple[np.ndarray, np.ndarray]:
        from sklearn.datasets import load_digits

        X, y = load_digits(return_X_y=True)
        indices = np.arange(row_count) % len(X)
        return X[indices] / 16, y[indices]
