"""Tests of the steps and the methods of the explanation that `explain` returns."""

import random

import pytest

import autograd_core as ag
import nn
from autograd_core import Value, explain
from autograd_core.view import palette
from autograd_core.view.explanation.frames import build_playback


def test_explain_returns_one_step_per_edge_and_does_not_modify_grads(diamond):
    x, double, shifted, y = (diamond[name] for name in ("x", "double", "shifted", "y"))
    steps = [
        (step.node, step.input, step.upstream, step.local, step.contribution) for step in explain(y)
    ]
    assert steps == [
        (y, double, 1, 7, 7),
        (y, shifted, 1, 6, 6),
        (shifted, x, 6, 1, 6),
        (double, x, 7, 2, 14),
    ]
    assert [node.grad for node in diamond.values()] == [0] * 4
    assert repr(explain(y, diamond)[-1]) == "x.grad += local × upstream = 2 × 7 = 14"


@pytest.mark.parametrize("seed", range(20))
def test_both_modes_match_backward_on_random_graphs(seed):
    rng = random.Random(seed)
    x = Value(rng.uniform(-1, 1))
    nodes = [x, Value(0.5)]
    operations = [ag.maximum, ag.hypot, lambda a, b: a.relu() - b, lambda a, b: ag.dot([a], [b], a)]
    for _ in range(15):
        nodes.append(rng.choice(operations)(rng.choice(nodes), rng.choice(nodes)).tanh())
    y = ag.total(nodes)
    y.backward()
    reverse_result = sum(step.contribution for step in explain(y) if step.input is x)
    forward_result = sum(step.contribution for step in explain(y, wrt=x) if step.node is y)
    assert [reverse_result, forward_result] == pytest.approx([x.grad] * 2, rel=1e-12)
    assert explain(y).check()
    assert explain(y, wrt=x).check()


def test_forward_mode_visits_only_descendants_of_wrt():
    x, w = Value(2), Value(3)
    y = x * w.exp().log()
    steps = explain(y, locals(), wrt=x)
    assert [(step.node, step.input, step.upstream) for step in steps] == [(y, x, 1)]
    assert str(steps).endswith("∂y/∂x = 3")


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_branch_not_taken_contributes_zero_despite_infinite_local_derivative():
    x = Value(0)
    y = ag.relu(x.sqrt() - 1)
    assert [step.contribution for step in explain(y)] == [0, 0, 0]
    assert explain(y, wrt=x)[-1].contribution == 0


def test_check_reports_first_incorrect_grad_and_accepts_four_digits():
    x = Value(2)
    hidden = x.tanh()
    y = hidden * 4
    steps = explain(y, names=locals())
    with pytest.raises(AssertionError, match="^y.grad is not filled in, but should be 1"):
        steps.check()
    y.grad, hidden.grad, x.grad = 1, 3, 0.28
    with pytest.raises(AssertionError, match="^hidden.grad is 3, but should be 4.*4 × 1"):
        steps.check()
    hidden.grad = 4
    with pytest.raises(AssertionError, match="^x.grad"):
        steps.check()
    x.grad = 0.2826
    assert steps.check()


def test_step_diagram_shows_running_sums_and_highlights_edge(render_diagram, diamond, tmp_path):
    diamond["y"].backward()
    steps = explain(diamond["y"], diamond)
    first_svg = render_diagram(steps[0].draw())
    third_svg = render_diagram(steps[2].draw(tmp_path / "slide.png"))
    assert ["x", "data", "3", "grad"] in first_svg.get_labels("node")
    assert ["x", "data", "3", "grad", "6"] in third_svg.get_labels("node")
    highlighted_labels = [
        third_svg.get_text_lines(edge)
        for edge in third_svg.find_groups("edge")
        if third_svg.find_shape(edge).get("stroke") == palette.HIGHLIGHT
    ]
    assert highlighted_labels == [["1"]]
    assert (tmp_path / "slide.png").exists()


@pytest.mark.parametrize(
    ("is_forward_mode", "term", "definition"),
    [
        (False, "forward pass", "The forward pass computes"),
        (False, "Local derivative", "A local derivative is"),
        (False, ".grad", "A node's gradient"),
        (False, "upstream", "upstream, the gradient of the result"),
        (False, "δ", "δ is the gradient of a neuron's net input"),
        (True, "derivative of x", "Forward mode computes"),
        (True, "upstream", "upstream, the derivative of the operand"),
    ],
)
def test_player_defines_term_once_at_its_first_use(is_forward_mode, term, definition):
    x = Value(0.5)
    y = nn.MLP(1, [2, 1], activation="tanh", seed=0)([x]) ** 2
    frames = build_playback(explain(y, wrt=x if is_forward_mode else None)._sweep).frames
    first_use_frame = next(frame for frame in frames if term in " ".join(frame["lines"]))
    defining_frames = [
        frame for frame in frames if definition in " ".join(frame.get("definitions", []))
    ]
    assert defining_frames == [first_use_frame]


def test_explain_abbreviates_large_graph_and_rejects_graph_over_edge_limit(render_diagram):
    x = Value(1, label="x")
    steps = explain(sum([x] * 3000))
    assert "5,799 more steps" in str(steps)
    assert str(steps).endswith("x.grad = 3000")
    assert "more nodes" in render_diagram(steps[3000].draw()).text
    assert len(steps._repr_html_()) < 2_000_000
    with pytest.raises(ValueError, match="limit of 100,000 edges.*draw"):
        explain(ag.total([x] * 100_001))


def test_explanation_of_leaf_has_no_steps(tmp_path):
    steps = explain(Value(1, label="x"))
    steps.save(tmp_path / "leaf.html")
    assert list(steps) == []
    assert str(steps).endswith("x.grad = 1")


def test_errors_include_invalid_argument(diamond):
    with pytest.raises(TypeError, match="got float 2.0"):
        explain(2.0)
    with pytest.raises(ValueError, match="steps.png.*html"):
        explain(diamond["y"]).save("steps.png")


def test_forward_mode_derivative_is_zero_for_unused_input(tmp_path):
    unused, y = Value(1), Value(2) * 3
    steps = explain(y, locals(), wrt=unused)
    steps.save(tmp_path / "steps.html")
    assert list(steps) == []
    assert str(steps).endswith("∂y/∂unused = 0")
