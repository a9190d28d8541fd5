"""The adapter through which `grad` and the other derivative transforms run inside a trace.

It has no sweep of its own. The engine's forward and reverse sweeps on `Value`s are traced like any
other code, and the adapter adds the marker ops that ir/masking.py needs, because a branch that this
call skips may be taken by the next.

ir/reverse_mode.py differentiates a finished tape, and is not applicable: the traced function needs
each derivative immediately, as a node with data that it can branch on or differentiate again. It
may also differentiate with respect to one of several nodes that share an instruction.
"""

from collections.abc import Sequence

from ...autodiff.chain_rule import GraphLinearization, WeightedEdge
from ...operation import get_data, get_operands, get_operation, scatter_data
from ...ops import MULTIPLY, identity
from ...value import Scalar, Value
from ..ir.tape import BRANCH_PARTIAL, DETACHED_GRADIENT, FINAL_GRADIENT, STOP_GRADIENT
from .context import TraceContext
from .tracers import Tracer


class TracedLinearization(GraphLinearization):
    """A linearization that follows every branch, taken or not, and is recorded in `context`.

    The derivatives are always nodes, so that each call recomputes them. Unless `create_graph` is
    true, they are tracers, which represent floats and have no gradient.

    As in the base class, `terms` is a flat list of factors, and each consecutive pair is a product.
    """

    def __init__(
        self,
        context: TraceContext,
        inputs: Sequence[Value],
        outputs: Sequence[Scalar],
        create_graph: bool,
    ) -> None:
        self.context = context
        self.create_graph = create_graph
        if context.value_argument_indices and any(
            node.creation_index < context.start_index for node in inputs
        ):
            context.fall_back(
                "differentiates with respect to a Value that an argument may alias or depend on"
            )
        super().__init__(inputs, outputs)

    def compute_jacobian(self) -> list[list[Scalar]]:
        """Return the Jacobian, with 0.0 instead of -0.0, as a sweep on floats does."""
        return [[derivative + 0.0 for derivative in row] for row in super().compute_jacobian()]

    def _get_active_edges(self, node: Value, active_nodes: set[Value]) -> list[WeightedEdge]:
        """Return the edges into `node` from `active_nodes`, including branches not taken."""
        operand_indices = [
            index for index, operand in enumerate(get_operands(node)) if operand in active_nodes
        ]
        if not operand_indices:
            return []
        if node.creation_index < self.context.start_index:
            self.context.reject(
                f"differentiates through a {node.op!r} node that was created before the call",
                "compute that value inside the function",
            )
        edges = self._apply_rules(node, operand_indices)
        if not get_operation(node).branches:
            return [edge for edge in edges if edge[1] is not None]
        # Only a constant 0 identifies a branch that no call can take.
        return [
            (operand, mark_branch_partial(self.context, partial))
            for operand, partial in edges
            if isinstance(partial, Value) or partial != 0
        ]

    def _sum_terms(self, terms: list[Scalar]) -> Scalar:
        """Return the sum of the products in `terms`, whose data omits the inactive products.

        The traced function may read that data, so it must not be a NaN from 0 × inf.
        """
        total = super()._sum_terms(terms)
        inactive_terms = self.context.inactive_terms
        if (
            inactive_terms
            and isinstance(total, Value)
            and not inactive_terms.keys().isdisjoint(map(id, terms))
        ):
            products = self._compute_active_products(terms)
            scatter_data([total], [sum(products, 0.0)])
            if not products:
                inactive_terms[id(total)] = total
        return total

    def _finalize_derivative(self, terms: list[Scalar]) -> Scalar:
        """Return the sum of the products in `terms`, marked as a complete derivative."""
        context = self.context
        if self.create_graph or not any(isinstance(factor, Value) for factor in terms):
            total = self._sum_terms(terms)
            if context.has_branch_partials and isinstance(total, Value):
                return context.record_instruction(identity(total), FINAL_GRADIENT, (total,))
            return total

        # This sum is never differentiated, so it is written to the tape without creating a node.
        tape = context.tape
        factors = list(map(context.get_instruction, terms))
        if len(factors) == 2:
            sum_index = tape.add(MULTIPLY, tuple(factors))
        else:
            sum_index = tape.add_dot(factors[::2], factors[1::2], tape.add_constant(0.0))
        derivative = Tracer(sum(self._compute_active_products(terms), 0.0))
        marker = DETACHED_GRADIENT if context.has_branch_partials else STOP_GRADIENT
        context.instruction_indices[derivative.creation_index] = tape.add(marker, (sum_index,))
        return derivative

    def _compute_active_products(self, terms: list[Scalar]) -> list[float]:
        """Return the data of each product in `terms` that has no inactive factor."""
        inactive_terms = self.context.inactive_terms
        return [
            get_data(upstream) * get_data(partial)
            for upstream, partial in zip(terms[::2], terms[1::2], strict=True)
            if id(upstream) not in inactive_terms and id(partial) not in inactive_terms
        ]


def mark_branch_partial(context: TraceContext, partial: Scalar) -> Scalar:
    """Record the local derivative `partial` in `context` as a BRANCH_PARTIAL.

    The marker indicates that a value of 0 is a branch not taken. Return a new tracer for the marked
    value, or `partial` unchanged if it is a float.
    """
    if not isinstance(partial, Value):
        return partial
    context.has_branch_partials = True
    marked_partial = context.record_instruction(
        Tracer(get_data(partial)), BRANCH_PARTIAL, (partial,)
    )
    if get_data(partial) == 0:
        context.inactive_terms[id(marked_partial)] = marked_partial
    return marked_partial
