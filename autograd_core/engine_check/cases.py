"""The test cases of `check_engine`. This package's `Value` computes their expected results."""

import re
from typing import NamedTuple

from . import faults

type Point = tuple[float, ...]  # the values of a, b, c and d

DEFAULT_POINTS = ((3.0, 4.0, 5.0, 6.0), (-1.5, 0.5))
SMALL_POINTS = ((0.5, 4.0, 0.25), (-1.5,))  # where tanh and sigmoid are not saturated
POSITIVE_POINTS = ((3.0, 4.0, 5.0), (0.5, -1.5))  # a is positive


class Case(NamedTuple):
    """A test case: statements that compute `y` from the inputs a, b, c and d."""

    code: str
    point: Point = DEFAULT_POINTS[0]

    @property
    def inputs(self) -> dict[str, float]:
        """The value of each input that `code` uses."""
        assignments = zip("abcd", self.point, strict=False)
        return {name: x for name, x in assignments if re.search(rf"\b{name}\b", self.code)}


class Category(NamedTuple):
    """A row of the report: an expression, and the method that Python calls to evaluate it."""

    expression: str
    method: str
    points: tuple[Point, ...] = DEFAULT_POINTS
    is_optional: bool = False  # an optional category is reported only if it is implemented
    variants: tuple[str, ...] = ()

    @property
    def has_constant(self) -> bool:
        return any(map(str.isdigit, self.expression))

    @property
    def cases(self) -> list[Case]:
        expressions = self.expression, *self.variants
        return [Case(f"y = {x}", point) for x in expressions for point in self.points]


LEAF = Category("a", "__init__")
BACKWARD = Category("y.backward()", "backward")
ADD = Category("a + b", "__add__")
MULTIPLY = Category("a * b", "__mul__")
VARIABLE_POWER = Category("a ** b", "__pow__", POSITIVE_POINTS, is_optional=True)

OPERATIONS = (
    ADD,
    MULTIPLY,
    Category("a + 2", "__add__"),
    Category("a * 2", "__mul__"),
    Category("2 + a", "__radd__"),
    Category("2 * a", "__rmul__"),
    Category("a ** 3", "__pow__", variants=("a ** -1",)),
    VARIABLE_POWER,
    Category("2 ** a", "__rpow__", is_optional=True),
    Category("-a", "__neg__"),
    Category("a - b", "__sub__"),
    Category("a - 2", "__sub__"),
    Category("2 - a", "__rsub__"),
    Category("a / b", "__truediv__"),
    Category("a / 2", "__truediv__"),
    Category("2 / a", "__rtruediv__"),
    Category("a.exp()", "exp", SMALL_POINTS),
    Category("a.log()", "log", POSITIVE_POINTS),
    Category("a.tanh()", "tanh", SMALL_POINTS),
    Category("a.relu()", "relu", (*SMALL_POINTS, (3.0,))),
    Category("a.sigmoid()", "sigmoid", SMALL_POINTS),
    Category("abs(a)", "__abs__", is_optional=True),
    Category("a.sqrt()", "sqrt", POSITIVE_POINTS, is_optional=True),
    *(
        Category(f"a.{method}()", method, SMALL_POINTS, is_optional=True)
        for method in ("sin", "cos", "tan", "softplus")
    ),
)

# Each case requires one more property of backward() than those before it, so the first failure
# identifies the fault. The cases with h cover every order in which a set may yield the children.
BACKWARD_CASES = (
    (Case("y = a + b"), faults.RULES_NOT_RUN),
    (Case("y = a * b"), faults.RULES_NOT_RUN),
    (Case("y = (a + b) + c"), faults.FORWARD_ORDER),
    (Case("y = (a * b) * c"), faults.MISSING_UPSTREAM_GRAD),
    (Case("y = (a + b) + (a + c)"), faults.OVERWRITTEN_GRAD),
    (Case("y = (a * b) * (a * c)"), faults.OVERWRITTEN_GRAD),
    (Case("y = a + a"), faults.REPEATED_OPERAND),
    (Case("y = a * a"), faults.REPEATED_OPERAND),
    (Case("h = a + b; y = h + h"), faults.PREMATURE_VISIT),
    (Case("h = a + b; y = (h + c) + (h + d)"), faults.PREMATURE_VISIT),
    (Case("h = a * b; y = (h * c) * (h * d)"), faults.PREMATURE_VISIT),
    (Case("h = a + b; y = h + ((h + c) + d)"), faults.PREMATURE_VISIT),
    (Case("h = a * b; y = h * ((h * c) * d)"), faults.PREMATURE_VISIT),
    (Case("y = (a + b) + (a + b)"), faults.MERGED_EQUAL_NODES),
)


def find_sibling(category: Category) -> Category | None:
    """Return the other category that uses the method of `category`, or None if none does.

    For example, the sibling of `a * b` is `a * 2`.
    """
    return next((x for x in OPERATIONS if x.method == category.method and x != category), None)
