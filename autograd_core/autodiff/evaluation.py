"""Evaluation and linearization of a user's function, shared by all derivative transforms."""

import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from ..equality import use_numeric_equality
from ..floats import DROP_NAN_HINT, SuppressFloatWarnings
from ..numpy_compat.errors import explain_scipy_errors
from ..operation import get_data
from ..ops import identity
from ..value import Scalar, Value, creation_counter
from . import chain_rule
from .chain_rule import Linearization, as_value
from .pytree import Shape, VectorPredicate, data, is_flat, map_values, tree_unflatten
from .raveling import RaveledTree, unravel_leaf
from .transformed_function import UserFunction, get_function_name

Argnums = int | Sequence[int]  # the positions of the arguments to differentiate with respect to


def is_rectangular(sequence: Sequence[Any]) -> bool:
    """Return whether `sequence` stacks into one array: it holds scalars, or rows of one shape."""
    if is_flat(sequence):
        return True
    holds_rows = all(
        isinstance(row, np.ndarray) or (type(row) in (list, tuple) and is_rectangular(row))
        for row in sequence
    )
    return holds_rows and len({np.shape(row) for row in sequence}) == 1


class LinearizedCall:
    """The linearization of `f(*args, **kwargs)` with respect to the arguments in `argnums`.

    With `has_aux`, `f` returns `(y, aux)` and only y is differentiated. `is_vector` selects the
    sequences in y that become arrays. `tangents` are the seeds of a later forward sweep.

    Derivatives are floats, unless y or a tangent depends on a `Value` from outside the call. Then
    `create_graph` is true and they are `Value`s, so that the outer gradient is not lost.
    """

    def __init__(
        self,
        f: UserFunction,
        args: Sequence[object],
        kwargs: dict[str, object],
        argnums: Argnums,
        has_aux: bool = False,
        is_vector: VectorPredicate = is_rectangular,
        tangents: Sequence[Scalar] = (),
    ) -> None:
        self.f = f
        self.has_aux = has_aux
        self.start_index = next(creation_counter)
        self.has_multiple_argnums = isinstance(argnums, Sequence)
        function_name = get_function_name(f)
        # The arguments to differentiate with respect to, by position.
        self.inputs = {
            position: RaveledTree(args[position], f"argument {position} of {function_name}")
            for position in _validate_argnums(argnums, len(args), function_name)
        }
        self.input_nodes: list[Value] = []
        result = self._call_on_nodes(args, kwargs)
        if has_aux:
            result, self.aux = _validate_aux_pair(result, function_name)
        self.outputs = RaveledTree(result, f"the result of {function_name}", is_vector)
        if "pandas" in sys.modules and _count_nans(self.outputs.scalars):
            self._reject_skipped_nans(args, kwargs, is_vector)
        roots = [*self.outputs.scalars, *tangents]
        self.create_graph = bool(chain_rule.find_external_dependents(self.start_index, roots))
        self.linearization = Linearization.from_graph(
            self.input_nodes, self.outputs.scalars, self.create_graph
        )

    def _call_on_nodes(self, args: Sequence[object], kwargs: dict[str, object]) -> Any:
        """Return `f(*args, **kwargs)`, with new `input_nodes` in the differentiated arguments."""
        node_args = list(args)
        with use_numeric_equality(), explain_scipy_errors():
            for position, argument in self.inputs.items():
                nodes = make_input_nodes(argument.scalars)
                node_args[position] = argument.unravel(nodes)
                self.input_nodes += nodes
            return self.f(*node_args, **kwargs)

    def _reject_skipped_nans(
        self, args: Sequence[object], kwargs: dict[str, object], is_vector: VectorPredicate
    ) -> None:
        """Raise ValueError if `f(*args, **kwargs)` returns fewer nans on floats than on `Value`s.

        pandas' reductions skip a float nan, but not a nan in a `Value`. They use no dispatch
        protocol, so only a second call detects them. `is_vector` is as for the constructor.
        """
        float_args = list(args)
        for position, argument in self.inputs.items():
            float_args[position] = argument.unravel([*map(get_data, argument.scalars)])
        try:
            with SuppressFloatWarnings():
                result = self.f(*float_args, **kwargs)
            float_outputs = RaveledTree(result[0] if self.has_aux else result, "", is_vector)
        except Exception:  # `f` requires Values
            return
        if _count_nans(float_outputs.scalars) < _count_nans(self.outputs.scalars):
            raise ValueError(
                f"{get_function_name(self.f)} skips a nan in a float but not in a Value, as "
                f"pandas' .sum() does: {DROP_NAN_HINT}"
            )

    def get_result(self) -> Any:
        """Return the result of `f`, without its auxiliary part."""
        return self.outputs.unravel(self._convert_scalars(self.outputs.scalars))

    def compute_jvp(self, tangents: Sequence[Scalar]) -> Any:
        """Return the tangent of the result, given `tangents`, which has an entry per input node."""
        seeds = tangents if self.create_graph else data(tangents)
        input_tangents = dict(zip(self.input_nodes, seeds, strict=True))
        output_tangents = self.linearization.compute_jvp(input_tangents)
        return self.outputs.unravel(self._convert_scalars(output_tangents))

    def compute_jacobian(self) -> Any:
        """Return the Jacobian with respect to the argument, or a tuple for multiple `argnums`.

        It has the structure of the result, with the structure of the argument at each leaf.
        """
        matrix = self.linearization.compute_jacobian()
        jacobians = []
        start = 0
        for argument in self.inputs.values():
            end = start + len(argument.scalars)
            rows = [row[start:end] for row in matrix]
            blocks = [
                self._build_blocks(rows[span], output_shape, argument)
                for span, output_shape in self.outputs.iter_leaf_layouts()
            ]
            jacobians.append(tree_unflatten(self.outputs.treedef, blocks))
            start = end
        return tuple(jacobians) if self.has_multiple_argnums else jacobians[0]

    def _build_blocks(
        self, rows: list[Sequence[Scalar]], output_shape: Shape, argument: RaveledTree
    ) -> Any:
        """Return a pytree with a Jacobian block for each leaf of `argument`.

        `rows` are the Jacobian rows of one output leaf, whose shape is `output_shape`.
        """
        blocks = []
        for span, input_shape in argument.iter_leaf_layouts():
            entries = self._convert_scalars([entry for row in rows for entry in row[span]])
            blocks.append(unravel_leaf(entries, output_shape + input_shape))
        return tree_unflatten(argument.treedef, blocks)

    def _convert_scalars(self, scalars: Sequence[Scalar]) -> Sequence[Scalar]:
        """Return `scalars` as `Value`s if `create_graph` is true, and otherwise as floats."""
        if self.create_graph:
            return [as_value(x) for x in scalars]
        return [x.data if isinstance(x, Value) else x for x in scalars]


def make_input_nodes(scalars: Iterable[Scalar]) -> list[Value]:
    """Return a new node for each of `scalars`, to differentiate with respect to.

    A `Value` is wrapped in an identity node, which separates this derivative from any other
    derivative with respect to the same `Value`.
    """
    return [identity(x) if isinstance(x, Value) else Value(x) for x in scalars]


def unwrap_local_values(tree: Any, start_index: int) -> Any:
    """Return `tree` with each local `Value` replaced by its float.

    A `Value` is local if neither it nor any of its ancestors was created before `start_index`.
    """
    values: list[Value] = []

    def collect_value(value: Value) -> float:
        values.append(value)
        return 0.0

    map_values(collect_value, tree)
    dependent_indices = chain_rule.find_external_dependents(start_index, values)
    if not dependent_indices:
        return data(tree) if values else tree
    return map_values(lambda x: x if x.creation_index in dependent_indices else x.data, tree)


def _validate_argnums(argnums: Argnums, argument_count: int, function_name: str) -> list[int]:
    """Return `argnums` as a list of positions among `argument_count` arguments.

    Raise a TypeError that names `function_name` if a position is out of range or repeated.
    """
    positions = list(argnums) if isinstance(argnums, Sequence) else [argnums]
    valid_range = range(-argument_count, argument_count)
    distinct_positions = {i % argument_count for i in positions if i in valid_range}
    if len(distinct_positions) != len(positions):
        raise TypeError(
            f"argnums={argnums!r} must select distinct positional arguments of {function_name}, "
            f"which was called with {argument_count}"
        )
    return positions


def _validate_aux_pair(result: object, function_name: str) -> Sequence[Any]:
    """Return `result` if it is a pair `(y, aux)`, or else raise TypeError for `function_name`."""
    if not (isinstance(result, tuple | list) and len(result) == 2):
        raise TypeError(f"with has_aux, {function_name} must return (y, aux), got {result!r:.60}")
    return result


def _count_nans(scalars: Sequence[Scalar]) -> int:
    return sum(map(math.isnan, map(get_data, scalars)))
