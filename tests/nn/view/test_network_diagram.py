import re

import numpy as np
import pytest

import nn
from autograd_core.view import palette
from tests.nn.small_models import build_mazur_network, set_weights


def get_svg_texts(diagram):
    """Return the content of each <text> element in the SVG of `diagram`."""
    return re.findall(r">([^<]+)</text>", diagram.pipe(format="svg", encoding="utf-8"))


def get_edge_statements(diagram):
    """Return the DOT statements of the visible edges in `diagram`."""
    return [line for line in diagram.source.splitlines() if "->" in line and "invis" not in line]


class ResidualModel(nn.Module):
    def __init__(self):
        self.hidden_layer, self.head = (
            nn.Layer(2, 2, activation="tanh", seed=0),
            nn.Layer(2, 1, seed=1),
        )

    def __call__(self, x):
        return self.head([a + b for a, b in zip(self.hidden_layer(x), x, strict=True)])


SKIP_EDGES = [("x", "h"), ("z", "h"), ("h", "y"), ("x", "y")]


MODEL_FACTORIES = {
    "neuron": lambda: nn.Neuron(2, activation="sigmoid", seed=0),
    "skip": lambda: nn.Network(SKIP_EDGES, ["x", "z"], ["y"], seed=0),
    "whitened": lambda: nn.Sequential(
        nn.Whiten().fit([[0, 1], [2, 5], [3, 3]]), nn.MLP(2, [3, 1], seed=0)
    ),
    "residual": ResidualModel,
}


@pytest.mark.parametrize("model_name", MODEL_FACTORIES)
def test_delta_equals_bias_gradient_and_is_displayed(model_name):
    model = MODEL_FACTORIES[model_name]()
    nn.sse(model([0.3, 0.8]), 1).backward()
    bias_grads = [p.grad for path, p in model.named_parameters() if re.search(r"(^|\.)b$", path)]
    rows = model.signals(np.array([0.3, 0.8]), 1)
    assert [row.delta for row in rows] == pytest.approx(bias_grads)
    assert len({row.name for row in rows}) == len(rows)
    texts = [text.replace("&#45;", "-") for text in get_svg_texts(model.draw([0.3, 0.8], 1))]
    assert all(f"δ {row.delta + 0.0:.4g}" in texts for row in rows)
    assert all(row.name in get_svg_texts(model.draw()) for row in rows)


def test_signals_are_displayed_only_with_input_example():
    net = build_mazur_network()
    assert "0.15" in get_svg_texts(net.draw()) and "net 0.3775" not in get_svg_texts(net.draw())
    texts = get_svg_texts(net.draw([0.05, 0.1]))
    assert "net 0.3775" in texts and not any("δ" in text for text in texts)


def test_edge_style_encodes_weight_sign_and_magnitude():
    neuron = nn.Neuron(4)
    set_weights([neuron], [(2, -2, 1, 0, 0)])
    positive_edge, negative_edge, half_weight_edge, pruned_edge = get_edge_statements(neuron.draw())
    assert (
        palette.POSITIVE in positive_edge
        and palette.NEGATIVE in negative_edge
        and "dotted" in pruned_edge
    )
    assert (
        "penwidth=3.80" in positive_edge
        and "penwidth=3.80" in negative_edge
        and "penwidth=2.30" in half_weight_edge
    )


def test_skip_connection_has_edge_and_names_are_escaped():
    net = nn.Network([("<b>", "a:b"), ("a:b", "y"), ("<b>", "y")], ["<b>"], ["y"])
    assert len(get_edge_statements(net.draw())) == 3
    assert {"&lt;b&gt;", "a:b"} <= set(get_svg_texts(net.draw()))


def test_large_layers_are_truncated():
    texts = get_svg_texts(nn.MLP(100, [30, 10], seed=0).draw())
    assert {"… 92 more …", "… 22 more …", "x100", "o10"} <= set(texts) and "x50" not in texts


def test_invalid_arguments_raise_descriptive_errors():
    with pytest.raises(ValueError, match=r"draw\(x, target\)"):
        build_mazur_network().draw(target=[0, 1])
    with pytest.raises(ValueError, match="one example"):
        build_mazur_network().signals([[0, 1], [1, 0]], [0, 1])
    with pytest.raises(ValueError, match="no neurons"):
        nn.Standardize().fit([0, 1]).draw([1])


def test_longest_skip_connections_are_omitted_above_span_limit():
    net = nn.Network([(a, b) for b in range(1, 50) for a in range(b)], [0], [49])
    diagram = net.draw()
    assert f"{1225 - len(get_edge_statements(diagram))} more connections" in diagram.source


def test_module_receives_example_as_array():
    class ScaledInputModel(nn.Module):
        def __init__(self):
            self.neuron = nn.Neuron(2, activation="linear")
            set_weights([self.neuron], [(1, 1, 0)])

        def __call__(self, x):
            return self.neuron(np.sqrt(x * 4))

    assert ScaledInputModel().signals([1, 4], 0)[0].net == 6
    assert "net 6" in get_svg_texts(ScaledInputModel().draw([1, 4]))
