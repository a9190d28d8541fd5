"""Tests of the transforms `grad`, `jacobian`, `hessian`, `jvp`, `hvp` and `gradients`."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import optimize

import autograd_core as ag
from autograd_core import Value
from autograd_core.autodiff.chain_rule import Linearization
from tests.autograd_core.autodiff.execution_modes import EAGER_AND_JIT
from tests.counting import count_calls


def compute_rosenbrock(x):
    return np.sum(100 * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@EAGER_AND_JIT
def test_transforms_match_scipy_rosenbrock_derivatives(maybe_jit):
    x, v = np.random.default_rng(0).normal(size=(2, 30))
    value, gradient = maybe_jit(ag.value_and_grad(compute_rosenbrock))(x)
    assert value == pytest.approx(optimize.rosen(x))
    assert_allclose(gradient, optimize.rosen_der(x))
    assert_allclose(maybe_jit(ag.hessian(compute_rosenbrock))(x), optimize.rosen_hess(x))
    hvp_result = maybe_jit(lambda x, v: ag.hvp(compute_rosenbrock, x, v))(x, v)
    assert_allclose(hvp_result, optimize.rosen_hess_prod(x, v))
    jvp_result = maybe_jit(lambda x, v: ag.jvp(compute_rosenbrock, x, v))(x, v)
    assert_allclose(jvp_result, (value, gradient @ v))


@EAGER_AND_JIT
def test_multiple_argnums_return_block_per_argument(maybe_jit):
    def compute_product(a, b):
        return a * a * b[0] * b[1]

    grad_a, grad_b = maybe_jit(ag.grad(compute_product, (0, 1)))(2, [3, 5])
    assert (grad_a, grad_b.tolist()) == (60, [20, 12])
    hessian = maybe_jit(ag.hessian(compute_product, (0, 1)))(2, [3, 5])
    (block_aa, block_ab), (block_ba, block_bb) = hessian
    assert block_aa == 30
    assert block_ab.tolist() == block_ba.tolist() == [20, 12]
    assert block_bb.tolist() == [[0, 4], [4, 0]]


@pytest.mark.parametrize(("input_count", "output_count"), [(2, 9), (9, 2)])
def test_jacobian_uses_mode_with_fewer_sweeps(input_count, output_count):
    matrix = np.arange(18.0).reshape(output_count, input_count)

    def check_jacobian():
        assert_allclose(ag.jacobian(lambda x: matrix @ x)(np.ones(input_count)), matrix)

    assert count_calls(Linearization._run_sweep, check_jacobian) == 2


@EAGER_AND_JIT
def test_nested_derivatives_have_no_perturbation_confusion(maybe_jit):
    assert maybe_jit(ag.grad(lambda x: x * ag.grad(lambda y: x + y)(1.0)))(1.0) == 1
    assert maybe_jit(ag.grad(lambda x: x * ag.grad(lambda y: x * y)(x)))(3.0) == 6
    assert maybe_jit(ag.grad(lambda x: ag.jvp(lambda y: x * y * y, x, x)[1]))(2.0) == 24
    assert maybe_jit(ag.grad(lambda x: x * (x * x).detach()))(3.0) == 9
    assert maybe_jit(ag.grad(lambda x: x * ag.gradients(x * x, [x])[0]))(3.0) == 6


@EAGER_AND_JIT
def test_piecewise_numpy_functions_use_derivative_rules_of_primitives(maybe_jit):
    f = ag.grad(
        lambda x: np.sum(np.tanh(np.maximum(np.eye(3) @ x, 0)) + np.clip(x, 1, 9) * (x > 1))
    )
    assert_allclose(maybe_jit(f)([-1, 0, 2]), [0, 0.5, 1 + 1 / math.cosh(2) ** 2])


def test_higher_derivatives_are_exact_at_zero():
    def compute_gaussian(x):
        return ag.exp(-(x**2))

    derivative = compute_gaussian
    for expected in [0, -2, 0, 12]:
        derivative = ag.grad(derivative)
        assert derivative(0.0) == expected
    assert ag.grad(ag.grad(ag.grad(ag.sigmoid)))(0.0) == -0.125


def test_grad_returns_value_for_value_argument():
    x = Value(2)
    ag.grad(lambda x: x**3)(x).backward()
    assert x.grad == 12


def test_gradients_preserves_grad_and_rejects_changed_operand():
    x = Value(2)
    y = x**3
    assert ag.gradients(y, [x, Value(1)]) == [12, 0]
    assert x.grad == 0
    x.data = -2
    assert ag.gradients(y, [x]) == [12]
    with pytest.raises(ValueError, match="changed"):
        ag.gradients(y, [x], create_graph=True)


@pytest.mark.parametrize(
    ("invalid_call", "message"),
    [
        (lambda: ag.grad(compute_rosenbrock)("12"), "argument 0 .* str"),
        (lambda: ag.grad(lambda x: [x, x])(1), "use jacobian"),
        (lambda: ag.grad(lambda x: None)(1), "result .* NoneType"),
        (lambda: ag.grad(ag.sin, 1)(1), "argnums=1"),
        (lambda: ag.grad(Value(1)), "use gradients"),
        (lambda: ag.jvp(compute_rosenbrock, [1, 2], [1]), "same shapes"),
        (lambda: ag.gradients(Value(1), [1.0]), r"xs\[0\]"),
    ],
)
def test_error_describes_invalid_argument(invalid_call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        invalid_call()
