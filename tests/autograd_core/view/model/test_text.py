"""Tests of the names, derivative rules and arithmetic that diagrams and explanations display."""

import io
import math
import sys

import pytest

import autograd_core as ag
from autograd_core import Value, draw, explain, paths
from autograd_core.operation import PRIMITIVES
from autograd_core.view.explanation.frames import build_playback
from autograd_core.view.model.rules import DERIVATIVE_TEMPLATES, format_rule

RATE = Value(2)


def get_player_text(explanation):
    """Return the captions of all the frames in the player of `explanation`."""
    frames = build_playback(explanation._sweep).frames
    return "\n".join(line for frame in frames for line in frame["lines"])


def test_node_names_default_to_caller_variables(render_diagram):
    hours = [Value(3)]
    distance = RATE * hours[0]
    for text in (
        render_diagram(draw(distance)).text,
        str(explain(distance)),
        str(paths(distance, RATE)),
    ):
        assert "distance = RATE * hours[0]" in text
    assert "v3 = v1 * v2" in render_diagram(draw(distance, names={})).text


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("op", DERIVATIVE_TEMPLATES)
@pytest.mark.parametrize("point", [(0.3, 1.7), (-0.6, 3.0), (-0.4, -2.0)])
def test_displayed_rule_evaluates_to_local_derivative(op, point):
    functions = {**vars(ag), "π": math.pi, "sign": lambda x: math.copysign(1, x)}
    operands = point[: len(PRIMITIVES[op].partials)]
    for position, partial in enumerate(PRIMITIVES[op].partials):
        text = format_rule(op, [f"{x:g}" for x in operands], position)
        expected = PRIMITIVES[op].evaluate(partial, operands)
        if math.isfinite(expected):
            expression = text.replace("×", "*").replace("²", "**2")
            assert eval(expression, functions) == pytest.approx(expected)


def test_only_builtin_op_displays_its_rule():
    x = Value(0.5)
    assert "∂v1/∂x = 1 - tanh(x)² = 0.7864" in get_player_text(explain(x.tanh()))
    user_tanh = ag.primitive("tanh", math.sin, math.cos)
    assert "∂v1/∂x = 0.8776" in get_player_text(explain(user_tanh(x)))


def test_repeated_operand_uses_are_numbered():
    x = Value(2)
    text = get_player_text(explain(x * x))
    assert "∂v1/∂x (use 1 of 2) = x = 2, ∂v1/∂x (use 2 of 2) = x = 2" in text


@pytest.mark.parametrize("factor", [5, Value(0)])
def test_stale_node_is_annotated_and_omits_arithmetic(render_diagram, factor):
    x = Value(3.75)
    y = (x * factor).tanh()
    assert "changed" not in render_diagram(draw(y)).text + get_player_text(explain(y))
    x.data = 4.375
    node_labels = render_diagram(draw(y)).get_labels("node")
    stale_titles = [lines[0] for lines in node_labels if "changed" in lines[-1]]
    assert len(stale_titles) == 1 and stale_titles[0].startswith("v1 = x * ")
    text = get_player_text(explain(y))
    assert "4.375 * " not in text and "changed" in text


def test_worksheet_has_same_node_order_as_solution(render_diagram):
    x1, x2, w1, w2, b = map(Value, (2, 0, -3, 1, 6.88))
    y = (x1 * w1 + x2 * w2 + b).tanh()
    y.backward()

    def sort_leaves_vertically(svg):
        names = "x1", "w1", "x2", "w2"
        return sorted(names, key=lambda name: float(svg.find_node(name)[2].get("y")))

    worksheet, solution = render_diagram(draw(y, show=["data"])), render_diagram(draw(y))
    assert sort_leaves_vertically(worksheet) == sort_leaves_vertically(solution)


def test_check_accepts_value_grad_and_rejects_unset_grad(render_diagram):
    x, zero = Value(5), Value(0)
    y = x * zero
    y.grad, zero.grad = 1, x * 1
    with pytest.raises(AssertionError, match="x.grad is not filled in"):
        explain(y).check()
    x.grad = 0
    assert explain(y).check()
    assert ["zero", "data", "0", "grad", "5"] in render_diagram(draw(y)).get_labels("node")


def test_check_accepts_backward_through_inactive_relu():
    y = (Value(-1) * 2).relu()
    y.backward()
    assert explain(y).check()


def test_text_prints_to_cp1252_stream(monkeypatch):
    θ = Value(2)
    stream = io.TextIOWrapper(io.BytesIO(), "cp1252")
    monkeypatch.setattr(sys, "stdout", stream)
    print(paths(θ * θ, θ), explain(θ * θ, wrt=θ), explain(θ * θ)[0], flush=True)
    assert r"dv1/d\u03b8" in stream.buffer.getvalue().decode("cp1252")


def test_mimebundle_has_img_for_untrusted_notebook():
    assert draw(Value(2) * 3)._repr_mimebundle_()["text/html"].startswith("<img ")
