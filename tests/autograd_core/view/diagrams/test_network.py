"""`draw` and `explain` display a graph that contains neurons as a network."""

import re

import pytest

import autograd_core as ag
import nn
from autograd_core import Value, draw, explain, paths
from autograd_core.view import palette
from autograd_core.view.explanation.frames import build_playback

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.fixture
def model():
    """Return an MLP of one ReLU neuron followed by one linear neuron, with fixed weights."""
    model = nn.MLP(2, [1, 1])
    for parameter, data in zip(model.parameters(), [2, -3, 0.5, 4, 1], strict=True):
        parameter.data = data
    return model


def get_labels_by_title(svg):
    """Return a dict from the title of each node in `svg` to the node's lines of text.

    A neuron's weights precede its title, so the title is the first line that is neither a weight
    name nor a number.
    """
    return {
        next(line for line in lines if not re.fullmatch(r"w\d+|b|[-\d.e]+", line)): lines
        for lines in svg.get_labels("node")
        if len(lines) > 1
    }


def test_neuron_is_one_node_with_weights_net_activation_and_delta(render_diagram, model):
    loss = model([5, 1]) ** 2
    loss.backward()
    labels = get_labels_by_title(render_diagram(draw(loss)))
    assert labels["x1"] == ["x1", "5"] and labels["x2"] == ["x2", "1"]
    assert labels["h1_1"] == [
        *("w1", "2", "1240", "w2", "-3", "248", "b", "0.5", "248"),
        *("h1_1", "relu", "net", "δ", "7.5", "248", "a", "grad", "7.5", "248"),
    ]
    assert labels["o1"][-4:] == ["net", "δ", "31", "62"] and "loss = o1.net ** 2" in labels


def test_layers_are_ordered_columns(render_diagram):
    svg = render_diagram(draw(nn.MLP(2, [4, 4, 1], seed=0)([0.5, -1])))
    positions = {
        text.text.strip(): (float(text.get("x")), float(text.get("y")))
        for text in svg.root.iter("{http://www.w3.org/2000/svg}text")
        if text.text
    }
    assert positions["x1"][0] < positions["h1_1"][0] < positions["h2_1"][0] < positions["o1"][0]
    for layer in "12":
        xs, ys = zip(*[positions[f"h{layer}_{i}"] for i in "1234"], strict=True)
        assert len(set(xs)) == 1 and list(ys) == sorted(ys)


def test_steps_refer_to_deltas_weights_and_activations(model):
    steps = [*map(str, explain(model([5, 1]) ** 2))]
    assert "o1.w1.grad += δ × activation = 62 × 7.5 = 465" in steps
    assert "h1_1.a.grad += δ × weight = 62 × 4 = 248" in steps
    assert "h1_1.w1.grad += δ × input = 248 × 5 = 1240" in steps
    frames = build_playback(explain(model([5, 1]))._sweep).frames
    assert "this weight multiplies is x2." in str(frames)


def test_examples_share_neuron_node_and_weights(render_diagram, model):
    loss = ag.total([model([x, 0]) for x in (1, 2, 3)])
    loss.backward()
    labels = get_labels_by_title(render_diagram(draw(loss)))
    assert labels["x1"] == ["x1", "#1", "#2", "#3", "1", "2", "3"]
    assert labels["h1_1"][:3] == ["w1", "2", "24"] and labels["h1_1"].count("δ") == 1


def test_large_network_with_many_examples_is_folded(render_diagram):
    X, y = nn.datasets.moons(30)
    model = nn.MLP(2, [16, 16, 1], seed=0)
    svg = render_diagram(draw(ag.mean([nn.bce(model(x), t) for x, t in zip(X, y, strict=True)])))
    assert "more neurons" in svg.text and "4 of the 30 examples" in svg.text
    assert float(svg.root.get("height").removesuffix("pt")) < 900


@pytest.mark.parametrize(
    "make_model",
    [
        lambda: nn.MLP(2, [3, 2], activation="tanh", seed=0),
        lambda: nn.MLP(2, [20, 2], activation=lambda z: z * ag.sigmoid(z), seed=0),
        lambda: nn.Sequential(
            nn.Standardize().fit([[0, 1], [2, 5]]), nn.Layer(2, 2), nn.Layer(2, 2)
        ),
        lambda: nn.Sequential(nn.Embedding(2, 2, seed=0), nn.Layer(4, 2, seed=0)),
        lambda: nn.Network(
            [("a", "h"), ("b", "h"), ("h", "y"), ("a", "y")], ["a", "b"], ["y", "h"]
        ),
    ],
)
@pytest.mark.parametrize("example_count", [1, 3, 6])
@pytest.mark.parametrize("input_type", [float, Value])
def test_player_frames_refer_to_existing_svg_ids(make_model, example_count, input_type):
    model = make_model()
    examples = [[input_type(i % 2), input_type(1)] for i in range(example_count)]
    loss = ag.total([nn.mse(model(x), [0, 1]) for x in examples])
    svg, frames, _ = build_playback(explain(loss)._sweep)
    svg_ids = re.findall(r'<g id="(\w+)" class="(?:node|edge)"', svg)
    assert "n0" in svg_ids and len(set(svg_ids)) == len(svg_ids) and "<a " not in svg
    highlighted_ids = {element_id for frame in frames for element_id in frame["highlighted"]}
    # The edges inside a neuron are not drawn, so their ids need not exist.
    required_ids = {x for x in highlighted_ids if not re.fullmatch(r"v\d+e\d+", x)}
    assert required_ids <= set(svg_ids)


def test_highlighted_path_colors_weighted_edges(render_diagram, model):
    y, w = model([5, 1]), model.parameters()[0]
    svg = render_diagram(draw(y, highlight=paths(y, w)[0]))
    strokes = [svg.find_shape(edge).get("stroke") for edge in svg.find_groups("edge")]
    assert strokes.count(palette.HIGHLIGHT) == 2


def test_recurrent_network_and_graph_style_draw_every_node(render_diagram, model):
    recurrent_neuron = nn.Neuron(1)
    for diagram in (
        draw(recurrent_neuron(recurrent_neuron(1.0))),
        draw(model([5, 1]), style="graph"),
    ):
        titles = [lines[0] for lines in render_diagram(diagram).get_labels("node")]
        assert any(title.endswith("= b + Σ weight × input") for title in titles)


def test_nan_in_folded_neuron_is_visible(render_diagram):
    model = nn.MLP(1, [30, 1], seed=0)
    model.layers[0].neurons[-1].b.data = float("nan")
    assert "nan first arose here" in render_diagram(draw(model(1.0))).text


@pytest.mark.parametrize("name", ["<b>&", '"', r"\N", "</a><script>"])
def test_neuron_name_is_escaped(render_diagram, name):
    y = nn.Network([(name + "x", name)], [name + "x"], [name])([1.0])
    assert {name, name + "x"} <= set(render_diagram(draw(y)).text.split("\n"))
    assert "<script" not in build_playback(explain(y)._sweep).svg
