"""The tables of sizes and offsets that parameterize microkernels."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ..backends.protocol import FunctionCode

type IndexArray = NDArray[np.int64]  # of offsets in memory, or of instruction indices


class BoundStep(NamedTuple):
    """A microkernel, and the table to run it with."""

    code: FunctionCode
    table: NDArray[np.int32]


def bind_step(code: FunctionCode, *entries: ArrayLike) -> BoundStep:
    """Return a step that runs `code` on a table of `entries`, flattened and concatenated."""
    return BoundStep(code, np.concatenate(entries, axis=None, dtype=np.int32))


def round_up(count: int, multiple: int) -> int:
    """Return the smallest multiple of `multiple` that is at least `count`."""
    return math.ceil(count / multiple) * multiple


def pad_to_tiles(records: IndexArray, tile_size: int) -> IndexArray:
    """Return `records` with its last item repeated, up to a multiple of `tile_size` items."""
    indices = np.arange(round_up(len(records), tile_size))
    return records[np.minimum(indices, len(records) - 1)]
