"""Recognition of weighted sums that user code computes with + and *.

The tape writer defers each + and * node until another operation uses it. By that time the entire
sum exists, and can be written as one INNER_PRODUCT.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ...value import Scalar, Value
from ..ir.tape import MIN_VECTOR_LENGTH


class WeightedSum(NamedTuple):
    """The expression bias + xs[0]·ys[0] + xs[1]·ys[1] + ..."""

    bias: Scalar
    xs: tuple[Scalar, ...]
    ys: tuple[Scalar, ...]


class DeferredNodes:
    """The creation indices of a trace's + and * nodes, and the patterns that they form."""

    def __init__(self) -> None:
        self.unwritten: set[int] = set()  # the + and * nodes that are not on the tape yet
        self.products: set[int] = set()  # all * nodes
        self.additions: set[int] = set()  # the unwritten + nodes that no weighted sum includes

    def match_terms(self, terms: Sequence[Scalar]) -> WeightedSum | None:
        """Return the sum of `terms` as a `WeightedSum`, or None if `terms` does not match.

        A match has at least `MIN_VECTOR_LENGTH` products. Every term must be a product, except that
        the first may be a bias.
        """
        if terms and not self._is_product(terms[0]):
            bias, products = terms[0], terms[1:]
        else:
            bias, products = 0.0, terms
        if len(products) < MIN_VECTOR_LENGTH or not all(map(self._is_product, products)):
            return None
        xs, ys = zip(*map(Value.operands, products), strict=True)  # type: ignore[arg-type]
        return WeightedSum(bias, xs, ys)

    def match_addition_chain(self, last_addition: Value) -> WeightedSum | None:
        """Return the weighted sum that ends at the + node `last_addition`, or None.

        Each + node in the chain must add one product to a partial sum.

        A match consumes its + nodes. Otherwise each total in a cumulative sum would include all
        earlier terms, and the tape would grow quadratically.
        """
        node: Any = last_addition
        chain_indices = []
        products = []
        while type(node) is not float and node.creation_index in self.additions:
            left, right = node.operands()
            if self._is_product(right):
                partial_sum, product = left, right
            elif self._is_product(left):
                partial_sum, product = right, left
            else:
                break
            chain_indices.append(node.creation_index)
            products.append(product)
            node = partial_sum
        if not products:
            return None
        weighted_sum = self.match_terms([node, *reversed(products)])
        if weighted_sum:
            self.additions.difference_update(chain_indices)
        return weighted_sum

    def _is_product(self, operand: Any) -> bool:
        return type(operand) is not float and operand.creation_index in self.products
