import math

import pytest

import autograd_core as ag
from autograd_core import Value, paths


def test_paths_have_products_that_sum_to_gradient(diamond):
    x, y = diamond["x"], diamond["y"]
    all_paths = paths(y, x)
    assert [(path.locals, path.product) for path in all_paths] == [((2, 7), 14), ((1, 6), 6)]
    assert all_paths[-1].nodes == (x, diamond["shifted"], y)
    assert (all_paths.count, len(all_paths), all_paths.total, x.grad) == (2, 2, 20, 0)
    assert [path.product for path in all_paths[1:]] == [6]
    with pytest.raises(IndexError, match="2 paths"):
        all_paths[2]


def test_paths_handles_unconnected_identical_and_intermediate_inputs(diamond):
    y = diamond["y"]
    for no_paths in (paths(y, Value(1)), paths(diamond["x"], y)):
        assert (no_paths.count, no_paths.total, list(no_paths)) == (0, 0, [])
        assert str(no_paths).startswith("0 paths")
    assert [(path.nodes, path.product) for path in paths(y, y)] == [((y,), 1)]
    assert (paths(y, diamond["double"]).count, paths(y, diamond["double"]).total) == (1, 7)


@pytest.mark.parametrize("depth", [200, 20_000])
def test_exponentially_many_paths_are_counted_without_enumeration(depth):
    x = y = Value(1)
    for _ in range(depth):
        y = (y + y) / 2
    all_paths = paths(y, x)
    assert all_paths and all_paths.count == 2**depth and all_paths.total == 1
    assert len(all_paths[1].locals) == 2 * depth
    assert len(str(all_paths)) < 5000 and len(all_paths._repr_latex_()) < 15_000


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_zero_times_inf_is_nan_except_in_untaken_branch():
    x = Value(0)
    assert [path.product for path in paths(ag.relu(x).sqrt(), x)] == [0]
    assert [path.product for path in paths(ag.relu(x.sqrt() - 1), x)] == [0]
    assert math.isnan(paths(x.sqrt() ** 2, x)[0].product)


def test_latex_names_derivatives_and_escapes_labels():
    x = Value(2, label="w_{1}$")
    y = x * 3e-5
    latex = paths(y, x, names=locals())._repr_latex_()
    assert r"\dfrac{\partial\,\text{y}}{\partial\,\text{w}\_\{\text{1}\}\$}" in latex
    assert r"= 3{\cdot}10^{-5}" in latex
