import math
import time

import graphviz
import pytest

import autograd_core as ag
from autograd_core import Value, draw, paths
from autograd_core.view import palette

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def test_nodes_show_data_and_grad_and_edges_show_local_derivative(render_diagram, diamond):
    diamond["y"].backward()
    diagram = draw(diamond["y"], names=diamond)
    svg = render_diagram(diagram)
    assert isinstance(diagram, graphviz.Digraph)
    assert sorted(svg.get_labels("node")) == [
        ["2"],
        ["4"],
        ["double = x * 2", "data", "6", "grad", "7"],
        ["shifted = x + 4", "data", "7", "grad", "6"],
        ["x", "data", "3", "grad", "20"],
        ["y = double * shifted", "data", "42", "grad", "1"],
    ]
    assert sorted(svg.get_labels("edge")) == [[], [], ["1"], ["2"], ["6"], ["7"]]


def test_grad_is_blank_until_computed(render_diagram):
    x = Value(3, label="x")
    y = x * x
    assert render_diagram(draw(y)).get_labels("edge") == [["3"], ["3"]]
    assert ["x", "data", "3", "grad"] in render_diagram(draw(y)).get_labels("node")
    y.zero_grad()
    assert ["x", "data", "3", "grad", "0"] in render_diagram(draw(y)).get_labels("node")


def test_untaken_branch_is_dashed_and_its_leaf_has_zero_grad(render_diagram):
    y = Value(-1, label="x").relu()
    y.backward()
    svg = render_diagram(draw(y))
    assert ["x", "data", "-1", "grad", "0"] in svg.get_labels("node")
    assert svg.find_shape(svg.find_groups("edge")[0]).get("stroke-dasharray")


def test_label_overrides_variable_and_generated_names_are_unique(render_diagram):
    a, ws, v1 = Value(1, label="alpha"), [Value(2)], Value(3)
    names = {"_": v1, "a": a, "ws": ws, "v1": v1, "other": 7}
    text = render_diagram(draw(a * ws[0] + v1, names=names)).text
    assert "v2 = v1′ + v1" in text
    assert "v1′ = alpha * ws[0]" in text and v1.label == ""


PRINTABLE_LABELS = ["w_{1}", "a->b|c", "<b>", r"\N\l", "a\\", '"', "&amp;", "]]>", "∂L/∂é"]


@pytest.mark.parametrize(
    ("label", "expected"),
    [(label, label) for label in PRINTABLE_LABELS]
    + [("a\nb\0", r"a\nb\x00"), ("\ud800", r"\ud800"), ("x" * 50_000, "x" * 99 + "…")],
    ids=range(12),
)
@pytest.mark.parametrize("style", ["graph", "b-diagram"])
def test_labels_are_escaped(render_diagram, label, expected, style):
    y = ag.primitive(label, math.sin, math.cos)(Value(2, label=label))
    assert expected in render_diagram(draw(y, style=style)).text.split("\n")


def test_show_hides_numbers_and_shading(render_diagram):
    y = Value(2, label="x") * 37 * 3
    y.backward()
    worksheet = render_diagram(draw(y, show="data"))
    assert "111" in render_diagram(draw(y)).text and "111" not in worksheet.text
    assert not any(worksheet.get_labels("edge"))
    assert worksheet.find_shape(worksheet.find_node("x")).get("fill") == palette.PAPER
    assert "222" not in render_diagram(draw(y, show=["grad", "local"])).text


def test_larger_gradient_has_darker_fill(render_diagram):
    zero, tiny, small, large = (Value(1) for _ in range(4))
    y = ag.dot([zero, tiny, small, large], [0, 3e-9, 1e-3, -50])
    y.backward()
    svg = render_diagram(draw(y, names=locals()))
    names = ("large", "small", "tiny", "zero")
    fills = [svg.find_shape(svg.find_node(name)).get("fill") for name in names]
    assert fills == sorted(set(fills)) and "3e-09" in svg.text


def get_anomaly_annotations(svg):
    """Return a dict from title to annotation for each node of `svg` marked as a NaN/inf origin."""
    return {lines[0]: lines[-1] for lines in svg.get_labels("node") if "arose" in lines[-1]}


def test_only_origin_of_nan_or_inf_is_annotated(render_diagram):
    x = Value(1000, label="x")
    y = (x.exp() * 2 * 0).tanh()
    y.backward()
    assert get_anomaly_annotations(render_diagram(draw(y))) == {
        "v1 = exp(x)": "inf first arose here",
        "v3 = v2 * 0": "nan first arose here",
    }


def test_infinite_gradient_of_finite_data_is_annotated(render_diagram):
    y = (Value(0, label="x") * 2).sqrt() + 1
    y.backward()
    assert get_anomaly_annotations(render_diagram(draw(y))) == {
        "v2 = sqrt(v1)": "inf gradient first arose here"
    }


@pytest.mark.parametrize("style", ["graph", "b-diagram"])
def test_folding_keeps_origin_of_nan(render_diagram, style):
    y = Value(-1, label="origin").log()
    for _ in range(1000):
        y = y * 2
    text = render_diagram(draw(y, max_nodes=10, style=style)).text
    assert "log(origin)" in text and "nan first arose here" in text and "992 more nodes" in text


def test_folding_starts_above_max_nodes(render_diagram):
    y = ag.total([Value(i) for i in range(9)])
    assert "more" not in render_diagram(draw(y, max_nodes=10)).text
    folded_svg = render_diagram(draw(y, max_nodes=9))
    assert len(folded_svg.get_labels("node")) == 9
    assert "1 more node " in folded_svg.text and "1 input folded" in folded_svg.text


def test_folding_limits_edge_count(render_diagram):
    assert (
        "49,980 more edges" in render_diagram(draw(ag.total([Value(1)] * 50_000), max_nodes=5)).text
    )


def test_deep_graph_with_shared_input_renders_within_5_seconds(render_diagram):
    x = Value(1)
    start_time = time.perf_counter()
    assert "99,851 more" in render_diagram(draw(sum([x] * 100_000))).text
    assert "more" not in render_diagram(draw(sum([x] * 90))).text
    assert time.perf_counter() - start_time < 5


def test_highlight_selects_one_of_two_parallel_edges(render_diagram):
    x = Value(3)
    y = x * x
    svg = render_diagram(draw(y, highlight=paths(y, x)[1]))
    strokes = [svg.find_shape(edge).get("stroke") for edge in svg.find_groups("edge")]
    assert strokes == [palette.GREY, palette.HIGHLIGHT]


def test_list_of_roots_produces_one_diagram(render_diagram):
    x = Value(3)
    assert len(render_diagram(draw([x.sin(), x.cos(), x, Value(1)])).get_labels("node")) == 4


@pytest.mark.parametrize(
    ("extension", "signature"), [("svg", b"<svg"), ("png", b"PNG"), ("PDF", b"%PDF")]
)
def test_output_files_are_reproducible_without_dot(tmp_path, monkeypatch, extension, signature):
    monkeypatch.setenv("PATH", str(tmp_path))
    for name in "ab":
        draw(Value(2).tanh() * 3, tmp_path / f"{name}.{extension}")
    first_bytes, second_bytes = (path.read_bytes() for path in tmp_path.iterdir())
    assert (
        first_bytes == second_bytes
        and signature in first_bytes[:600]
        and b"CreationDate" not in first_bytes
    )


def test_inherited_methods_work_without_dot(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    diagram = draw(Value(2) * 3, format="png")
    assert diagram.render(tmp_path / "g") == str(tmp_path / "g.png")
    assert b"PNG" in (tmp_path / "g.png").read_bytes()[:8]
    assert f'fill="{palette.PAPER}"' in diagram._repr_mimebundle_()["image/svg+xml"]


UNRELATED_LEAF = Value(1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"v": 2.0}, "got float 2.0"),
        ({"v": []}, "empty"),
        ({"path": "g.txt"}, "g.txt.*svg"),
        ({"style": "b"}, "b-diagram"),
        ({"show": ["grads"]}, "grads"),
        ({"rankdir": "up"}, "up"),
        ({"max_nodes": 0}, "max_nodes"),
        ({"names": ["x"]}, "locals"),
        ({"highlight": paths(UNRELATED_LEAF + 1, UNRELATED_LEAF)}, r"\[0\]"),
        ({"highlight": paths(UNRELATED_LEAF + 1, UNRELATED_LEAF)[0]}, "another graph"),
    ],
)
def test_invalid_argument_raises_descriptive_error(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        draw(**{"v": Value(1) * 2, **options})
