"""The text that describes a sweep and its steps, in the table, the slides and the player."""

from ...value import Value
from ..model.text import format_count, format_number, join_numbers, sanitize_text, truncate_items
from .sweep import Propagation, Sweep

MAX_TERM_COUNT = 6  # a longer list of numbers is abbreviated with an ellipsis
MAX_ROW_NAME_LENGTH = 12


def get_phase_name(sweep: Sweep) -> str:
    return "Backward pass" if sweep.is_backward else "Forward-mode sweep"


def format_title(sweep: Sweep) -> str:
    return f"{get_phase_name(sweep)} from {sweep.graph.get_display_name(sweep.seed_node)}"


def format_row_label(sweep: Sweep) -> str:
    """Return the label of the derivative row in a diagram of `sweep`: "grad" or "∂/∂x"."""
    if sweep.is_backward:
        return "grad"
    return f"∂/∂{sweep.graph.get_display_name(sweep.seed_node, MAX_ROW_NAME_LENGTH)}"


def format_derivative_name(sweep: Sweep, node: Value) -> str:
    """Return the name of the derivative that `sweep` computes at `node`: x.grad, h1.δ or ∂y/∂x."""
    graph = sweep.graph
    if not sweep.is_backward:
        return graph.format_derivative(node, sweep.seed_node)
    role = graph.roles.get(node)
    if role and role.is_net and not graph.is_named(node):
        return sanitize_text(role.format_name("δ"))
    return f"{graph.get_display_name(node)}.grad"


def format_derivative(sweep: Sweep, node: Value) -> str:
    """Return the final derivative of `sweep` at `node` as an equation, such as `x.grad = 6`."""
    derivative = sweep.derivatives.get(node, 0.0)
    return f"{format_derivative_name(sweep, node)} = {format_number(derivative)}"


def get_definitions(sweep: Sweep) -> dict[str, str]:
    """Return a definition of each technical term in the captions of `sweep`.

    Each key is the caption substring that introduces the term.
    """
    seed_name = sweep.graph.get_display_name(sweep.seed_node)
    definitions = {
        "forward pass": "The forward pass computes each operation from its operands.",
        "Local derivative": (
            "A local derivative is an operation's rate of change with respect to one operand."
        ),
    }
    if not sweep.is_backward:
        return definitions | {
            "with respect to itself": (
                f"Forward mode computes each node's derivative with respect to {seed_name}."
            ),
            "upstream": "Chain rule: multiply by upstream, the derivative of the operand.",
        }
    definitions[".grad"] = (
        f"A node's gradient, .grad, is the derivative of {seed_name} with respect to that node."
    )
    definitions["upstream"] = "Chain rule: multiply by upstream, the gradient of the result."
    if sweep.graph.roles:
        definitions["δ"] = "δ is the gradient of a neuron's net input, its weighted sum."
    return definitions


def describe_seed(sweep: Sweep) -> list[str]:
    """Return two lines: the equation of the seed derivative of `sweep`, and why it equals 1."""
    seed_name = sweep.graph.get_display_name(sweep.seed_node)
    return [
        f"{format_derivative_name(sweep, sweep.seed_node)} = 1",
        f"The derivative of {seed_name} with respect to itself is 1.",
    ]


def describe_step(sweep: Sweep, index: int) -> list[str]:
    """Return the equation of step `index` of `sweep`, and a description of its factors.

    A third line gives the running sum, if several edges contribute to the step's target.
    """
    propagation = sweep.propagations[index]
    role = sweep.graph.roles.get(propagation.edge.node)
    if sweep.is_backward and role and role.is_net:
        product, description = _describe_neuron_factors(sweep, propagation)
    else:
        product, description = _describe_factors(sweep, propagation)
    if not propagation.is_taken:
        description += " A branch not taken contributes 0."

    target_name = format_derivative_name(sweep, propagation.target)
    lines = [f"{target_name} += {product} = {format_number(propagation.contribution)}", description]
    term_indices = sweep.indices_by_target[propagation.target]
    if len(term_indices) > 1:
        terms = [sweep.propagations[i].contribution for i in term_indices if i <= index]
        expansion = f"{join_numbers('+', terms)} = " if len(terms) > 1 else ""
        running_sum = format_number(propagation.running_sum)
        progress = f"{len(terms)} of {len(term_indices)} terms"
        lines.append(f"Sum over paths: {target_name} = {expansion}{running_sum} ({progress})")
    return lines


def _describe_factors(sweep: Sweep, propagation: Propagation) -> tuple[str, str]:
    """Return the product of `propagation` in `sweep`, and a sentence that defines its factors."""
    graph = sweep.graph
    edge = propagation.edge
    return (
        f"local × upstream = {join_numbers('×', [edge.local, propagation.upstream])}",
        f"local is {graph.format_local_grad(edge)}, for {graph.format_definition(edge.node)}; "
        f"upstream is {format_derivative_name(sweep, propagation.source)}.",
    )


def _describe_neuron_factors(sweep: Sweep, propagation: Propagation) -> tuple[str, str]:
    """Return the product of `propagation` in `sweep`, and a sentence that defines its factors.

    `propagation` must be a backward step from a neuron's net input, whose gradient is named δ.
    """
    graph = sweep.graph
    edge = propagation.edge
    role = graph.roles[edge.node]
    weights = role.neuron.weights
    delta_clause = f"δ is {format_derivative_name(sweep, edge.node)}"

    # The operands of a net input are the weights, then the inputs, and then the bias.
    if edge.position < len(weights):
        operand = role.neuron.evaluations[role.example_index].inputs[edge.position]
        factor = "activation" if operand in graph.roles else "input"
        if isinstance(operand, Value):
            name = graph.get_display_name(operand)
        else:
            name = sanitize_text(role.neuron.get_input_name(edge.position))
        description = f"{delta_clause}, and the {factor} that this weight multiplies is {name}."
    elif edge.position < 2 * len(weights):
        factor = "weight"
        name = graph.get_display_name(weights[edge.position - len(weights)])
        description = f"{delta_clause}, and the weight on this edge is {name}."
    else:
        factor = "1"
        description = f"{delta_clause}. A bias is a weight whose input is always 1."
    return f"δ × {factor} = {join_numbers('×', [propagation.upstream, edge.local])}", description


def describe_result(sweep: Sweep) -> list[str]:
    """Return a line with the derivatives that `sweep` computed, and a line about its cost."""
    leaves = [node for node in sweep.graph.nodes if not node.op]
    input_count_text = format_count(len(leaves), "input")
    if sweep.is_backward:
        equations = [format_derivative(sweep, leaf) for leaf in leaves]
        return [
            ", ".join(truncate_items(equations, MAX_TERM_COUNT)),
            f"One backward pass computed the gradient for {input_count_text}.",
        ]
    return [
        format_derivative(sweep, sweep.output),
        "Forward mode needs one sweep per input; one backward pass handles all inputs. "
        f"This graph has {input_count_text}.",
    ]
