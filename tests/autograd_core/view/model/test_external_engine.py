import pytest

from autograd_core import Value, draw
from tests.autograd_core.engine_check.sample_engines import (
    ClosureValue,
    LocalGradValue,
    mutate_engine,
)


class MinimalNode:
    """An external node with no `grad`, no `label` and no operators."""

    def __init__(self, data, children=(), op=""):
        self.data, self._prev, self._op = data, children, op


def test_incorrect_gradients_are_displayed_unchanged(render_diagram):
    faulty_engine = mutate_engine(ClosureValue, ("other.grad += total", "other.grad = total"))
    a = faulty_engine(3.0)
    y = a + a
    y.backward()
    svg = render_diagram(draw(y, names=locals()))
    assert svg.get_labels("node") == [
        ["a", "data", "3", "grad", "1"],
        ["y = a + a", "data", "6", "grad", "1"],
    ]
    assert svg.get_labels("edge") == [[], []] and "local derivative" not in svg.text
    assert a.grad == 1 and "dash" not in draw(y).source


def test_stored_local_grads_label_edges(render_diagram):
    ws = [LocalGradValue(2.0), LocalGradValue(-3.0)]
    y = ws[0] * ws[1]
    y._local_grads = (7, 8)
    svg = render_diagram(draw(y, names=locals()))
    assert svg.get_labels("edge") == [["7"], ["8"]] and "y = op(ws[0], ws[1])" in svg.text


def test_labels_and_ops_are_read_and_escaped(render_diagram):
    x = ClosureValue(2.0, label="<b>x\\N")
    roots = [(x**-2).relu(), Value(1, "native"), MinimalNode(1, [x], "</td>")]
    svg = render_diagram(draw(roots, names={}))
    for expected in ("v1 = <b>x\\N ** (-2)", "ReLU(v1)", "native", "</td>("):
        assert expected in svg.text


@pytest.mark.parametrize(
    ("data", "children", "op", "expected"),
    [
        (-3, "{a, b}", "-", "a - b"),
        (3, "{a, b}", "-", "b - a"),
        (3, "(a, b)", "-", "b - a"),
        (2.5, "{a, b}", "/", "b / a"),
        (99, "{a, b}", "-", "'-' on (a, b)"),
        (99, "(b, a)", "-", "b - a"),
        (5, "{a, b}", "max", "'max' on (a, b)"),
        (25, "{b}", "*", "b * b"),
        (15, "{b}", "*", "'*' on (b)"),
        (15, "(b, 3)", "*", "b * 3"),
        (-2, "{a}", "-", "-a"),
        (0, "()", "neg", "'neg' on (…)"),
    ],
)
def test_operand_order_is_inferred_only_if_unambiguous(
    render_diagram, data, children, op, expected
):
    names = {"a": MinimalNode(2), "b": MinimalNode(5)}
    y = MinimalNode(data, eval(children, {}, names), op)
    assert f"y = {expected}" in render_diagram(draw(y, names={**names, "y": y})).text.splitlines()


def test_missing_grad_is_blank(render_diagram):
    svg = render_diagram(draw(MinimalNode(2), names={}))
    assert svg.get_labels("node") == [["v1", "data", "2", "grad"]]


def test_diagram_is_independent_of_set_order():
    def build_graph():
        xs = [ClosureValue(float(i % 3)) for i in range(8)]
        return sum((x * w + 1).tanh() for x, w in zip(xs, xs[1:], strict=False))

    graphs = [build_graph() for _ in range(20)]  # all alive, so their addresses differ
    assert len({draw(y, names={}).source for y in graphs}) == 1


def test_deep_graph_is_folded():
    y = MinimalNode(0)
    for i in range(5000):
        y = MinimalNode(i, (y,), "f")
    assert "4,851 more nodes" in draw(y, names={}).source


def test_invalid_graph_raises_descriptive_error():
    cyclic = MinimalNode(1, [], "+")
    cyclic._prev.append(MinimalNode(2, [cyclic]))
    with pytest.raises(ValueError, match="cycle"):
        draw(cyclic)
    with pytest.raises(TypeError, match=r"\.data of a '\*' node must be a number, got MinimalNode"):
        draw(MinimalNode(MinimalNode(1), (), "*"))
    with pytest.raises(TypeError, match="comma"):
        draw(MinimalNode(1, MinimalNode(2)))
    with pytest.raises(TypeError, match="_prev or _children"):
        draw(type("Value", (), {"data": 2})())
    with pytest.raises(ValueError, match="B-diagram"):
        draw(MinimalNode(1), style="b-diagram")
