"""A lookup table of trainable vectors, for inputs that are token indices."""

import random

from autograd_core import Scalar, Value, take, where
from autograd_core.inputs import is_real

from ..data import PADDING, Scalars, as_list, validate_integer
from .layers import Seed, make_generator
from .module import Module


class Embedding(Module):
    """A vector of `size` weights for each of `count` tokens, which are numbered from 0.

    A call returns the concatenated vectors of the tokens. The padding token, -1, maps to zeros.

    >>> letters = Embedding(26, 2, seed=0)
    >>> letters([7, -1]) == [*letters.table[7], 0, 0]
    True
    """

    def __init__(self, count: int, size: int, seed: Seed = None) -> None:
        count = validate_integer(count, "count")
        size = validate_integer(size, "size")
        # The variance is 1, which a layer's scaled initialization assumes of its inputs.
        sample_normal = (make_generator(seed) or random).gauss
        self.table = [
            [Value(sample_normal(0, 1), f"e{token}.{i + 1}") for i in range(size)]
            for token in range(count)
        ]

    def __call__(self, tokens: Scalars) -> list[Scalar]:
        return [w for token in as_list(tokens) for w in self._look_up_vector(token)]

    def _look_up_vector(self, token: Scalar) -> list[Scalar]:
        token_count = len(self.table)
        if isinstance(token, Value):
            # `token` may be a tracer, and an `if` would specialize the trace to its value. `take`
            # accepts negative indices, so a token below PADDING is mapped out of range.
            vector = take(self.table, where(token < PADDING, token_count, token))
            is_padding = token == PADDING
            return [where(is_padding, 0.0, w) for w in vector]
        if not (is_real(token) and PADDING <= token < token_count and token % 1 == 0):
            raise ValueError(
                f"{self!r}: a token must be an integer from 0 to {token_count - 1}, "
                f"or {PADDING} for padding, got {token!r:.60}"
            )
        return [0.0] * len(self.table[0]) if token == PADDING else take(self.table, token)

    def __repr__(self) -> str:
        return f"Embedding({len(self.table)}, {len(self.table[0])})"
