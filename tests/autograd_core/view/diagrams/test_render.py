"""`Diagram.render` and `pipe` honor the options of `graphviz.Digraph`, with or without `dot`."""

import pytest

import nn
from autograd_core import Value, draw, total
from autograd_core.view.diagrams import drawing


@pytest.fixture(autouse=True)
def hide_dot_executable(monkeypatch):
    pytest.importorskip("pygraphviz", reason="pygraphviz is not installed")
    monkeypatch.setenv("PATH", "")


@pytest.fixture
def diagram():
    return draw(Value(2) * 3)


def test_raise_if_result_exists_keeps_existing_file(diagram, tmp_path):
    output_path = tmp_path / "graph.svg"
    output_path.write_text("existing content")
    for output_options in ({"outfile": output_path}, {"filename": tmp_path / "graph"}):
        with pytest.raises(FileExistsError):
            diagram.render(**output_options, raise_if_result_exists=True)
    assert output_path.read_text() == "existing content"


def test_source_is_overwritten_only_with_overwrite_source(diagram, tmp_path):
    path = tmp_path / "graph.svg"
    with pytest.raises(ValueError, match="overwrite_source"):
        diagram.render(path, outfile=path)
    with pytest.raises(ValueError, match="cannot be combined"):
        diagram.render(path, overwrite_source=True, raise_if_result_exists=True)
    diagram.render(path, outfile=path, overwrite_source=True)
    assert "<svg" in path.read_text("utf-8")


def test_renderer_and_formatter_select_plugin(diagram, tmp_path):
    assert b"<text" in diagram.pipe()  # the default renderer writes text, and Cairo draws glyphs
    assert b"<text" not in diagram.pipe(renderer="cairo")
    path = diagram.render(tmp_path / "graph", renderer="cairo", formatter="cairo")
    assert path == str(tmp_path / "graph.cairo.cairo.svg")
    assert b"<text" not in (tmp_path / "graph.cairo.cairo.svg").read_bytes()
    with pytest.raises(ValueError, match="cannot render.*svg:gd"):
        diagram.render(tmp_path / "graph", renderer="gd")


def test_neato_no_op_keeps_positions(diagram, tmp_path):
    diagram.clear(keep_attrs=True)
    diagram.node("a", pos="0,0")
    diagram.node("b", pos="7200,0")
    diagram.render(outfile=tmp_path / "graph.plain", engine="neato", neato_no_op=2)
    width_in_inches = float((tmp_path / "graph.plain").read_text().split()[2])
    assert width_in_inches == pytest.approx(100, abs=1)


def test_quiet_suppresses_warnings(diagram, tmp_path, capfd):
    for quiet in (True, False):
        diagram.node("a", shape=f"unknown_{quiet}")
        diagram.render(tmp_path / "graph", quiet=quiet)
        assert ("unknown" in capfd.readouterr().err) != quiet


def make_graph_with_long_edges():
    y = x = Value(0.5)
    for _ in range(500):
        y = y * x
    return y


@pytest.mark.parametrize(
    "make_graph",
    [
        lambda: total([Value(index) for index in range(5000)]),
        make_graph_with_long_edges,
        lambda: nn.MLP(60, [60, 1], seed=0)([1.0] * 60),
    ],
    ids=["many_operands", "long_edges", "network"],
)
def test_large_max_nodes_folds_at_layout_limit(make_graph):
    source = draw(make_graph(), max_nodes=10**9).source
    assert "too long to lay out" in source and "Raise max_nodes" not in source
    assert drawing.MAX_NODES < source.count("->") <= drawing.MAX_LAYOUT_NODES
