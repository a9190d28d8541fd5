"""The chain rule in forward and reverse mode, on floats or on `Value`s. No `.grad` is changed.

`backward()` multiplies the local derivatives that the nodes stored as floats. This module can also
apply the derivative rules to the nodes' operands, so that each derivative is itself a `Value` that
can be differentiated again.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, Literal, overload

from ..floats import SuppressFloatWarnings
from ..inputs import as_tuple, is_real
from ..operation import Op, Reduction, Rule, get_data, get_operands, get_operation
from ..ops import MULTIPLY
from ..reductions import dot
from ..value import Scalar, Value

# An edge of the graph: the adjacent node, and its local derivative.
WeightedEdge = tuple[Value, Scalar]
# The nodes in the order that a sweep visits them, each with the edges that the sweep follows.
SweepOrder = Iterable[tuple[Value, list[WeightedEdge]]]

# The relative tolerance for rounding error between a stored and a recomputed number.
RECOMPUTATION_TOLERANCE = 1e-12


@overload
def gradients(
    y: Scalar, xs: Iterable[Value], create_graph: Literal[False] = ...
) -> list[float]: ...
@overload
def gradients(y: Scalar, xs: Iterable[Value], create_graph: Literal[True]) -> list[Value]: ...
@overload
def gradients(y: Scalar, xs: Iterable[Value], create_graph: bool) -> list[float] | list[Value]: ...
def gradients(y: Scalar, xs: Iterable[Value], create_graph: bool = False) -> list[Any]:
    """Return the derivative of `y` with respect to each of `xs`, without changing any `.grad`.

    The derivatives are floats. With `create_graph`, they are `Value`s that can be differentiated
    again, and ValueError is raised if an operand has changed since `y` was computed.

    >>> x = Value(2)
    >>> (derivative,) = gradients(x**3, [x], create_graph=True)
    >>> derivative.data, gradients(derivative, [x])
    (12.0, [12.0])
    """
    if not (isinstance(y, Value) or is_real(y)):
        raise TypeError(f"gradients: y must be one Value, got {type(y).__name__} {y!r:.60}")
    if isinstance(xs, Value):
        raise TypeError("gradients: xs must be a list of Values, got one Value: write [x]")
    xs = as_tuple(xs, "gradients: xs", ordered=False)
    for i, x in enumerate(xs):
        if not isinstance(x, Value):
            raise TypeError(f"gradients: xs[{i}] must be a Value, got {type(x).__name__} {x!r:.60}")
    derivatives = Linearization.from_graph(xs, [y], create_graph).compute_gradient(y)
    return [*map(as_value, derivatives)] if create_graph else derivatives


def as_value(x: Scalar) -> Value:
    """Return `x` if it is a `Value`, and otherwise a new leaf that holds it."""
    return x if isinstance(x, Value) else Value(x)


def apply_chain_rule[Number: (float, Scalar)](
    local_grad: Number | None, upstream: Number | None
) -> Number | None:
    """Return `local_grad * upstream`, or None if either is None.

    None marks a branch that was not taken. Unlike 0, it does not turn an infinite factor into nan.
    """
    return None if local_grad is None or upstream is None else local_grad * upstream


def propagate_derivative[Number: (float, Scalar)](
    derivatives: dict[Value, Number], source: Value, local_grad: Number | None, target: Value
) -> Number | None:
    """Add `local_grad * derivatives[source]` to `derivatives[target]`, and return that product.

    Return None, and add nothing, if `local_grad` is None or `source` is not in `derivatives`.
    """
    contribution = apply_chain_rule(local_grad, derivatives.get(source))
    if contribution is not None:
        derivatives[target] = derivatives.get(target, 0.0) + contribution
    return contribution


class Linearization:
    """The local derivatives on all paths from `inputs` to `outputs`, reusable for many sweeps.

    The derivatives are floats. A node is active if it is an input or depends on an input. Only
    edges from active nodes are stored.
    """

    @staticmethod
    def from_graph(
        inputs: Sequence[Value], outputs: Sequence[Scalar], create_graph: bool
    ) -> Linearization:
        """Return the linearization of the graph from `inputs` to `outputs`.

        With `create_graph`, the derivatives that are not constant are `Value`s. The compiler
        patches this method while it traces.
        """
        if create_graph:
            return GraphLinearization(inputs, outputs)
        return Linearization(inputs, outputs)

    def __init__(self, inputs: Sequence[Value], outputs: Sequence[Scalar]) -> None:
        self.inputs = inputs
        self.outputs = outputs
        self.incoming_edges: dict[Value, list[WeightedEdge]] = {}  # in topological order
        # The first forward sweep builds the outgoing edges.
        self.outgoing_edges: dict[Value, list[WeightedEdge]] = {}
        active_nodes = set(inputs)
        first_input_index = min((x.creation_index for x in inputs), default=math.inf)
        with SuppressFloatWarnings():
            for node in _find_nodes_created_after(first_input_index, outputs):
                if edges := self._get_active_edges(node, active_nodes):
                    self.incoming_edges[node] = edges
                    active_nodes.add(node)

    def compute_gradient(self, output: Scalar) -> list[Scalar]:
        """Return the derivative of `output` with respect to each input, in one reverse sweep."""
        seeds = {output: 1.0} if isinstance(output, Value) else {}
        return self._run_sweep(reversed(self.incoming_edges.items()), seeds, self.inputs)

    def compute_jvp(self, input_tangents: Mapping[Value, Scalar]) -> list[Scalar]:
        """Return the tangent of each output, given `input_tangents`, in one forward sweep."""
        if not self.outgoing_edges:
            self.outgoing_edges = {node: [] for node in (*self.inputs, *self.incoming_edges)}
            for node, edges in self.incoming_edges.items():
                for operand, local_grad in edges:
                    self.outgoing_edges[operand].append((node, local_grad))
        return self._run_sweep(self.outgoing_edges.items(), input_tangents, self.outputs)

    def compute_jacobian(self) -> Sequence[Sequence[Scalar]]:
        """Return the Jacobian, with a row per output and a column per input.

        Reverse mode is used unless forward mode needs fewer sweeps.
        """
        if len(self.outputs) <= len(self.inputs):
            return [self.compute_gradient(output) for output in self.outputs]
        columns = [self.compute_jvp({x: 1.0}) for x in self.inputs]
        return list(zip(*columns, strict=True))

    def _get_active_edges(self, node: Value, active_nodes: set[Value]) -> list[WeightedEdge]:
        """Return the edges into `node` from `active_nodes`, omitting branches not taken."""
        return [
            (operand, local_grad)
            for operand, local_grad in node.edges()
            if local_grad is not None and operand in active_nodes
        ]

    def _run_sweep(
        self, order: SweepOrder, seeds: Mapping[Value, Scalar], endpoints: Sequence[Scalar]
    ) -> list[Scalar]:
        """Propagate `seeds` along the edges in `order`, and return the derivatives at `endpoints`.

        The derivative at an unreachable endpoint is 0.
        """
        derivatives: dict[Value, Scalar] = dict(seeds)
        for source, edges in order:
            if source in derivatives:
                for target, local_grad in edges:
                    propagate_derivative(derivatives, source, local_grad, target)
        return [derivatives.get(x, 0.0) if isinstance(x, Value) else 0.0 for x in endpoints]


class GraphLinearization(Linearization):
    """A linearization whose derivatives are `Value`s, so that they can be differentiated again.

    The contributions to a node are collected as `terms`, a flat list that alternates upstream and
    local derivatives. Their sum is then one `dot` node.
    """

    def _get_active_edges(self, node: Value, active_nodes: set[Value]) -> list[WeightedEdge]:
        stored_grads = {
            index: local_grad
            for index, (operand, local_grad) in enumerate(node.edges())
            if local_grad is not None and operand in active_nodes
        }
        if not stored_grads:
            return []
        edges = self._apply_rules(node, stored_grads)
        comparisons = [
            (0.0 if recomputed is None else recomputed, stored)
            for (_, recomputed), stored in zip(edges, stored_grads.values(), strict=True)
        ]
        _check_operands_unchanged(node, comparisons)
        return [edge for edge in edges if edge[1] is not None]

    def _apply_rules(self, node: Value, operand_indices: Iterable[int]) -> list[WeightedEdge]:
        """Return the edges of `node` at `operand_indices`, with local derivatives as nodes."""
        op = get_operation(node)
        operands: tuple[Any, ...] = get_operands(node)  # those at `operand_indices` are Values
        if isinstance(op, Reduction):
            local_grads = op.partials(operands)
            return [(operands[i], local_grads[i]) for i in operand_indices]
        try:
            return [(operands[i], apply_rule(op.partials[i], operands)) for i in operand_indices]
        except TypeError as error:
            raise TypeError(
                f"{op.name} has first derivatives only, because its derivative rule does not "
                "accept Values: write the rule with autograd_core's functions instead of math's"
            ) from error

    def _run_sweep(
        self, order: SweepOrder, seeds: Mapping[Value, Scalar], endpoints: Sequence[Scalar]
    ) -> list[Scalar]:
        terms: dict[Scalar, list[Scalar]] = {node: [seed, 1.0] for node, seed in seeds.items()}
        for source, edges in order:
            if source in terms:
                upstream = self._sum_terms(terms[source])
                terms[source] = [upstream, 1.0]  # an endpoint reuses the sum
                for target, local_grad in edges:
                    terms.setdefault(target, []).extend((upstream, local_grad))
        return [self._finalize_derivative(terms[x]) if x in terms else 0.0 for x in endpoints]

    def _sum_terms(self, terms: list[Scalar]) -> Scalar:
        """Return the sum of the products of consecutive pairs in `terms`."""
        return _multiply_factors(*terms) if len(terms) == 2 else dot(terms[::2], terms[1::2])

    def _finalize_derivative(self, terms: list[Scalar]) -> Scalar:
        """Return the derivative at an endpoint from its `terms`. The compiler overrides this."""
        return self._sum_terms(terms)


def _multiply_factors(a: Scalar, b: Scalar) -> Scalar:
    """Return `a * b`, without creating a node if a factor is the float 1."""
    if type(b) is float and b == 1:
        return a
    if type(a) is float and a == 1:
        return b
    return a * b


def apply_rule(rule: Rule, operands: Sequence[Scalar]) -> Scalar:
    """Return `rule`, a primitive's function or derivative, applied to `operands`.

    `operands` may mix `Value`s and floats.
    """
    try:
        result = rule(*operands)
    except ArithmeticError, ValueError:  # floats raise, as in x / 0, where Values give inf or nan
        result = rule(*map(as_value, operands))
    return result if isinstance(result, Value) else float(result)


def find_external_dependents(
    start_index: int, outputs: Sequence[Scalar], ignored_types: type | tuple[type, ...] = ()
) -> set[int]:
    """Return the creation indices of the nodes through which `outputs` depend on external nodes.

    A node is external if it was created before `start_index` and is not one of `ignored_types`.
    The result includes each output that is external or depends on an external node, so it is empty
    if there is no such output. The compiler patches this function while it traces.
    """
    dependent_indices = {
        output.creation_index
        for output in outputs
        if isinstance(output, Value)
        and output.creation_index < start_index
        and not isinstance(output, ignored_types)
    }
    for node in _find_nodes_created_after(start_index, outputs):
        for operand in node.operands():
            if not isinstance(operand, Value):
                continue
            index = operand.creation_index
            is_external = index < start_index and not isinstance(operand, ignored_types)
            if is_external or index in dependent_indices:
                dependent_indices.add(node.creation_index)
                break
    return dependent_indices


def _find_nodes_created_after(start_index: float, roots: Iterable[Scalar]) -> list[Value]:
    """Return the non-leaf nodes of `topological_order(roots)` created after `start_index`.

    The search does not visit older nodes, which may be most of the graph.
    """
    visited = set()
    queue: list[Scalar | None] = list(roots)
    for node in queue:
        if (
            isinstance(node, Value)
            and node.op
            and node.creation_index > start_index
            and node not in visited
        ):
            visited.add(node)
            queue += node.operands()
    return sorted(visited, key=attrgetter("creation_index"))


def _check_operands_unchanged(node: Value, comparisons: list[tuple[Scalar, float]]) -> None:
    """Raise ValueError unless the current operands of `node` reproduce its stored numbers.

    `comparisons` pairs each recomputed local derivative with the stored local derivative.
    """
    op = get_operation(node)
    # Equal first derivatives do not imply equal operands, so the node's value is compared too. A
    # product is exempt, because its local derivatives are its operands.
    if (
        isinstance(op, Op)
        and op is not MULTIPLY
        and any(isinstance(local_grad, Value) for local_grad, _ in comparisons)
    ):
        operand_data = [get_data(operand) for operand in get_operands(node)]
        comparisons = [*comparisons, (op.evaluate(op.f, operand_data), get_data(node))]
    for recomputed, stored in comparisons:
        current = get_data(recomputed)
        if math.isclose(current, stored, rel_tol=RECOMPUTATION_TOLERANCE):
            continue
        if not (math.isnan(current) and math.isnan(stored)):
            raise ValueError(
                f"an operand of a {op.name!r} node has changed since the node was created: "
                "evaluate the expression again before differentiating with create_graph=True"
            )
