import pytest

import autograd_core as ag
from autograd_core import Value, draw

NODE_TYPES = ("product", "fan-in", "function", "fan-out")


@pytest.fixture
def render_b_diagram(render_diagram):
    """Return a function that calls `y.backward()` and returns the rendered B-diagram of `y`."""

    def render_output(y, **options):
        y.backward()
        return render_diagram(draw(y, style="b-diagram", **options))

    return render_output


def test_neuron_expands_to_products_fan_in_and_function(render_b_diagram):
    svg = render_b_diagram(ag.sigmoid(ag.dot([Value(0.5), Value(0.25)], [3.0, -2.0])))
    assert sorted(svg.get_labels("product")) == [["× -2"], ["× 3"]]
    assert svg.get_labels("function")[0][1:] == ["f ′(x)", "0.1966", "f(x)", "0.7311"]
    assert sorted(svg.get_labels("edge")) == [
        ["-0.5 →", "← 0.1966"],
        ["0.25 →", "← -0.3932"],
        ["0.5 →", "← 0.5898"],
        ["0.7311 →", "← 1"],
        ["1 →", "← 0.1966"],
        ["1.5 →", "← 0.1966"],
    ]


def test_fan_out_copies_data_and_sums_gradients(render_b_diagram, diamond):
    edge_labels = render_b_diagram(diamond["y"]).get_labels("edge")
    x_gradients = sorted(backward for forward, *backward in edge_labels if forward == "3 →")
    assert x_gradients == [["← 14"], ["← 20"], ["← 6"]]


@pytest.mark.parametrize(
    ("f", "expected_counts"),
    [
        (lambda x, y: +x * 1 + 0, [0, 0, 0, 0]),
        (lambda x, y: ag.total([x]), [0, 0, 0, 0]),
        (lambda x, y: ag.dot([x], [2]), [1, 0, 0, 0]),
        (lambda x, y: ag.dot([x, y], [1, 2]), [1, 1, 0, 0]),
        (lambda x, y: ag.dot([x], [y], Value(0)), [1, 1, 0, 0]),
        (lambda x, y: x - y, [1, 1, 0, 0]),
        (lambda x, y: x / 4, [1, 0, 0, 0]),
        (lambda x, y: x / y, [0, 0, 1, 0]),
        (lambda x, y: x * +x, [1, 0, 0, 1]),
    ],
)
def test_identity_nodes_are_omitted(render_b_diagram, f, expected_counts):
    svg = render_b_diagram(f(Value(2), Value(3)))
    assert [len(svg.get_labels(node_type)) for node_type in NODE_TYPES] == expected_counts


def test_constant_term_includes_sign_and_mean_divisor(render_b_diagram):
    assert ["-5 →"] in render_b_diagram(Value(2) - 5).get_labels("edge")
    assert ["2.5 →"] in render_b_diagram(ag.mean([Value(2), 5])).get_labels("edge")


def test_show_data_hides_backward_phase(render_b_diagram):
    text = render_b_diagram(Value(0).sigmoid() * 37, show=["data"]).text
    assert "18.5 →" in text and "0.25" not in text and "← 37" not in text


def test_large_dot_folds_both_factors_of_each_pair(render_b_diagram):
    y = ag.dot([Value(2) for _ in range(500)], [Value(3) for _ in range(500)])
    svg = render_b_diagram(y, max_nodes=7)
    assert svg.get_labels("product") == [["×"]] * 3 and "994 more" in svg.text
