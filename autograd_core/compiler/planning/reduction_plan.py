"""Planning of the kernel steps that sum over the rows, as for the gradients of shared weights."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..ir.instructions import SCATTER_ADD
from ..microkernels import row_matmul
from .gather_scatter_plan import plan_scatter_add
from .memory_layout import MemoryLayout
from .schedule import SUM_OVER_ROWS
from .tables import BoundStep, IndexArray, bind_step, pad_to_tiles

# The height and width of a tile of sums, whose accumulators stay in registers.
MATRIX_TILE_SHAPE = (4, 3)
COLUMN_TILE_SHAPE = (8, 1)


class _OuterProduct(NamedTuple):
    """A matrix of sums: `results[i, j]` is Σ a[i, k]·b[j, k], over the terms k and all rows."""

    a_offsets: IndexArray
    b_offsets: IndexArray
    results: IndexArray  # instruction indices


class _ProductTiles(NamedTuple):
    """An outer product that is split into tiles of one shape."""

    factor_offsets: IndexArray  # indexed by tile, term and factor: the a's and then the b's
    results: IndexArray  # instruction indices, indexed by tile, a and b


def plan_reductions(layout: MemoryLayout, instructions: Sequence[int]) -> list[BoundStep]:
    """Return the steps that add one block of rows to the sums of `instructions`.

    The sums are allocated in `layout`.
    """
    ops = layout.graph.ops
    product_sums = [i for i in instructions if ops[i] is not SCATTER_ADD]
    scatter_adds = [i for i in instructions if ops[i] is SCATTER_ADD]
    steps = _plan_product_sums(layout, product_sums) if product_sums else []
    return steps + [plan_scatter_add(layout, i, summed=True) for i in scatter_adds]


def _plan_product_sums(layout: MemoryLayout, instructions: Sequence[int]) -> list[BoundStep]:
    ops = layout.graph.ops
    scalar_sums = [i for i in instructions if ops[i] is SUM_OVER_ROWS]
    combinations = [i for i in instructions if ops[i] is not SUM_OVER_ROWS]
    products = _group_scalar_sums(layout, scalar_sums) + _group_combinations(layout, combinations)

    factors = [
        offsets for product in products for offsets in (product.a_offsets, product.b_offsets)
    ]
    factor_offsets = sorted(set(np.concatenate(factors, axis=None).tolist()))
    code = row_matmul.build_zero_unused_lanes(layout.vector_width)
    steps = [bind_step(code, len(factor_offsets), factor_offsets)]

    # One step computes all the tiles that have the same shape and the same number of terms.
    tile_groups: dict[tuple[int, ...], list[_ProductTiles]] = defaultdict(list)
    for tiles in map(_split_into_tiles, products):
        term_count = tiles.factor_offsets.shape[1]
        tile_groups[*tiles.results.shape[1:], term_count].append(tiles)
    return steps + [_plan_tiles(layout, group) for group in tile_groups.values()]


def _group_scalar_sums(layout: MemoryLayout, instructions: Sequence[int]) -> list[_OuterProduct]:
    """Return `instructions`, which are sums of a·b, grouped into outer products on `layout`.

    Each outer product has all the a's that are multiplied by the same b's.
    """
    sums: dict[int, dict[int, int]] = defaultdict(dict)  # by a and then by b
    for i in instructions:
        a, b = layout.graph.args[i]
        sums[a][b] = i
    a_groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for a, sums_by_b in sums.items():
        a_groups[tuple(sums_by_b)].append(a)
    return [
        _OuterProduct(
            a_offsets=layout.offsets[a_factors][:, None],
            b_offsets=layout.offsets[list(b_factors)][:, None],
            results=np.array([list(sums[a].values()) for a in a_factors]),
        )
        for b_factors, a_factors in a_groups.items()
    ]


def _group_combinations(layout: MemoryLayout, instructions: Sequence[int]) -> list[_OuterProduct]:
    """Return the linear combinations `instructions` as outer products on `layout`.

    Each outer product has all the combinations of the same vectors.

    Each combination is typically one neuron's weight gradient, and each outer product a layer's.
    """
    args = layout.graph.args
    groups: dict[tuple[int, ...], list[int]] = defaultdict(list)
    for i in instructions:
        groups[args[i][1:]].append(i)
    products = []
    for vectors, combinations in groups.items():
        coefficient_offsets = layout.get_element_offsets([args[i][0] for i in combinations])
        element_offsets = layout.get_element_offsets(vectors).T
        # The results of a combination are the instructions directly after it.
        results = np.add.outer(combinations, 1 + np.arange(len(element_offsets)))
        products.append(_OuterProduct(coefficient_offsets, element_offsets, results))
    return products


def _split_into_tiles(product: _OuterProduct) -> _ProductTiles:
    a_offsets, b_offsets, results = product
    if len(a_offsets) == 1:  # a single row of sums is computed as a column
        a_offsets, b_offsets, results = b_offsets, a_offsets, results.T
    height, width = MATRIX_TILE_SHAPE if len(b_offsets) > 1 else COLUMN_TILE_SHAPE
    a_groups = pad_to_tiles(np.arange(len(a_offsets)), height).reshape(-1, height)
    b_groups = pad_to_tiles(np.arange(len(b_offsets)), width).reshape(-1, width)
    # There is one tile for each group of b's with each group of a's.
    a_indices = np.tile(a_groups, (len(b_groups), 1))
    b_indices = b_groups.repeat(len(a_groups), axis=0)
    factor_offsets = np.concatenate([a_offsets[a_indices], b_offsets[b_indices]], axis=1)
    tile_results = results[a_indices[:, :, None], b_indices[:, None]]
    return _ProductTiles(factor_offsets.swapaxes(1, 2), tile_results)


def _plan_tiles(layout: MemoryLayout, group: Sequence[_ProductTiles]) -> BoundStep:
    """Allocate the sums of `group` in `layout`, and return the step that computes them.

    All tiles in `group` must have the same shape and the same number of terms.
    """
    factor_offsets = np.concatenate([tiles.factor_offsets for tiles in group])
    results = np.concatenate([tiles.results for tiles in group])
    tile_count, height, width = results.shape
    term_count = factor_offsets.shape[1]

    tile_size = row_matmul.get_padded_tile_size(layout.vector_width, height, width)
    start = layout.allocate_floats(tile_count * tile_size)
    tile_starts = start + tile_size * np.arange(tile_count)
    layout.offsets[results.ravel()] = np.add.outer(tile_starts, np.arange(height * width)).ravel()

    code = row_matmul.build_outer_product_sums(
        layout.vector_width, height, width, has_several_terms=term_count > 1
    )
    return bind_step(code, tile_count, start, term_count, factor_offsets)
