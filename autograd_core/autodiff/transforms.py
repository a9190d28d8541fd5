"""The derivative transforms, which map a function to its derivative and nest to any order.

An argument is a pytree: a number, an array, or a container of them. `f` receives a `Value` for each
number, and a NumPy array for a flat list. Results are floats, unless the result of `f` depends on a
`Value` from outside the call: then they are `Value`s, so that no gradient is lost.
"""

from collections.abc import Sequence
from typing import Any

from .evaluation import Argnums, LinearizedCall, is_rectangular, unwrap_local_values
from .pytree import VectorPredicate, is_flat, is_scalar
from .raveling import RaveledTree
from .transformed_function import Transformed, UserFunction, get_function_name


def value_and_grad(f: UserFunction, argnums: Argnums = 0, has_aux: bool = False) -> UserFunction:
    """Return a function that computes the value of `f` and its gradient, in one reverse sweep.

    `argnums` is as for `grad`. With `has_aux`, `f` returns `(y, aux)`, and the result is
    `((y, aux), gradient)`.

    >>> value_and_grad(lambda p: p[0] * p[1])([2, 3])
    (6.0, array([3., 2.]))
    """
    return _DerivativeFunction(value_and_grad, _compute_value_and_grad, f, argnums, has_aux)


def grad(f: UserFunction, argnums: Argnums = 0, has_aux: bool = False) -> UserFunction:
    """Return a function that computes the gradient of `f`, which must return a scalar.

    The gradient is with respect to the argument at position `argnums`, and has its structure. A
    sequence of positions gives a tuple of gradients. With `has_aux`, `f` returns `(y, aux)`, and
    the result is `(gradient, aux)`.

    >>> grad(grad(lambda x: x**3))(2)
    12.0
    >>> grad(lambda p: p["a"] * p["b"])({"a": 2, "b": 3})
    {'a': 3.0, 'b': 2.0}
    """
    return _DerivativeFunction(grad, _compute_grad, f, argnums, has_aux)


def jacobian(f: UserFunction, argnums: Argnums = 0) -> UserFunction:
    """Return a function that computes the Jacobian of `f`: a row per output, a column per input.

    `argnums` is as for `grad`.

    >>> jacobian(lambda p: [p[0] * p[1], p[0]])([2, 3]).tolist()
    [[3.0, 2.0], [1.0, 0.0]]
    """
    return _DerivativeFunction(jacobian, _compute_jacobian, f, argnums)


def hessian(f: UserFunction, argnums: Argnums = 0) -> UserFunction:
    """Return a function that computes the matrix of second derivatives of `f`.

    `argnums` is as for `grad`.

    >>> hessian(lambda p: p[0] ** 2 * p[1])([2, 3]).tolist()
    [[6.0, 4.0], [4.0, 0.0]]
    """
    return _DerivativeFunction(hessian, _compute_hessian, f, argnums)


def jvp(f: UserFunction, x: object, v: object) -> tuple[Any, Any]:
    """Return `f(x)`, and the Jacobian of `f` at `x` times the tangent `v`, in forward mode.

    Raise ValueError unless `v` has the structure and the shapes of `x`.

    >>> jvp(lambda p: p[0] * p[1], [2, 3], [1, 0])
    (6.0, 3.0)
    """
    return _compute_jvp(f, x, v, is_rectangular)


def hvp(f: UserFunction, x: object, v: object) -> Any:
    """Return the Hessian of `f` at `x` times the vector `v`, without forming the Hessian.

    The cost is a constant multiple of the cost of one gradient.

    >>> hvp(lambda p: p[0] ** 2 * p[1], [2, 3], [1, 0])
    array([6., 4.])
    """
    _, gradient_tangent = _compute_jvp(grad(f), x, v, is_flat)
    return gradient_tangent


class _DerivativeFunction(Transformed):
    """A transformed function that calls `compute_derivative(f, args, kwargs, *options)`."""

    def __init__(
        self,
        transform: UserFunction,
        compute_derivative: UserFunction,
        f: UserFunction,
        *options: object,
    ) -> None:
        super().__init__(transform, f, *options)
        self._compute_derivative = compute_derivative

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._compute_derivative(self.f, args, kwargs, *self.options)


def _compute_value_and_grad(
    f: UserFunction, args: Sequence[Any], kwargs: dict[str, Any], argnums: Argnums, has_aux: bool
) -> tuple[Any, Any]:
    linearized_call = LinearizedCall(f, args, kwargs, argnums, has_aux)
    result = linearized_call.get_result()
    if not is_scalar(result):
        is_array = hasattr(result, "shape")
        description = (
            f"a sequence of shape {result.shape}" if is_array else f"a {type(result).__name__}"
        )
        raise TypeError(
            f"grad requires a function that returns one number, but {get_function_name(f)} "
            f"returned {description}: use jacobian, or has_aux=True for a pair (y, aux)"
        )
    if has_aux:
        result = result, unwrap_local_values(linearized_call.aux, linearized_call.start_index)
    return result, linearized_call.compute_jacobian()


def _compute_grad(
    f: UserFunction, args: Sequence[Any], kwargs: dict[str, Any], argnums: Argnums, has_aux: bool
) -> Any:
    result, gradient = _compute_value_and_grad(f, args, kwargs, argnums, has_aux)
    if has_aux:
        _, aux = result
        return gradient, aux
    return gradient


def _compute_jacobian(
    f: UserFunction, args: Sequence[Any], kwargs: dict[str, Any], argnums: Argnums
) -> Any:
    return LinearizedCall(f, args, kwargs, argnums).compute_jacobian()


def _compute_hessian(
    f: UserFunction, args: Sequence[Any], kwargs: dict[str, Any], argnums: Argnums
) -> Any:
    def compute_block_row(position: int) -> Any:
        # The first derivative has the structure of its argument. `is_flat` preserves a list of
        # arrays in it, which the default predicate would stack into one array.
        linearized_call = LinearizedCall(
            jacobian(f, position), args, kwargs, argnums, is_vector=is_flat
        )
        return linearized_call.compute_jacobian()

    if isinstance(argnums, Sequence):
        return tuple(map(compute_block_row, argnums))
    return compute_block_row(argnums)


def _compute_jvp(
    f: UserFunction, x: object, v: object, is_vector: VectorPredicate
) -> tuple[Any, Any]:
    primals = RaveledTree(x, "x")
    tangents = RaveledTree(v, "v")
    if primals.shapes != tangents.shapes:
        raise ValueError(
            f"x and v must have the same shapes, got {primals.shapes} and {tangents.shapes}"
        )
    if primals.treedef != tangents.treedef:
        raise ValueError("x and v must have the same structure, with their keys in the same order")
    linearized_call = LinearizedCall(
        f, [x], {}, argnums=0, is_vector=is_vector, tangents=tangents.scalars
    )
    output_tangent = linearized_call.compute_jvp(tangents.scalars)
    return linearized_call.get_result(), output_tangent
