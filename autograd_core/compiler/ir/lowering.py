"""Lowering: rewriting each op of a tape as the native instructions that a backend implements."""

from collections.abc import Hashable, Iterable, Iterator, Sequence

from ...operation import PRIMITIVES, Op, Reduction
from ...reductions import DOT, TOTAL
from ..errors import TraceError
from .formulas import get_value_formula
from .instructions import INNER_PRODUCT, LINEAR_COMBINATION, SCATTER_ADD, VECTOR, InstructionList
from .tape import MAX_PRIMITIVE_ORDER, MIN_VECTOR_LENGTH, STOP_GRADIENT, UNKNOWN_DERIVATIVE

# The name of the native instruction for each primitive that has one: basic arithmetic, and the
# functions of `math`, which the C library provides. Other operations are inlined as formulas.
NATIVE_OPS: dict[Hashable, str] = {
    **{op: op.f.__name__ for op in PRIMITIVES.values() if op.f.__module__ == "math"},
    **{PRIMITIVES[name]: name for name in ("+", "-", "*", "/", "neg", "abs", "relu", "where")},
}

# Copies a value that all rows share into each row.
BROADCAST = "spread"

# A vector op becomes a separate microkernel call if its vector length or its total product count
# reaches these minimums. Otherwise it is unrolled into + and *, so that loop rerolling can include
# it in the loop of a simulation.
MIN_MICROKERNEL_LENGTH = 8
MIN_MICROKERNEL_PRODUCT_COUNT = 32
MIN_INNER_PRODUCT_LENGTH = 2 * MIN_MICROKERNEL_LENGTH

_OPS_WITH_REWRITES = {"*", "/", "pow", "tanh", "sin", "cos"}


class NativeInstructionList(InstructionList):
    """An instruction list of native ops, with the methods that lower a tape's ops into it.

    Invariant: in a vector that a microkernel reads, either every element varies by row or none
    does.
    """

    @property
    def varying(self) -> list[bool]:
        """Return a flag for each instruction that is true if its value depends on the row."""
        return self.marked

    def add_broadcast(self, index: int) -> int:
        """Add a per-row copy of the shared scalar `index`, and return the copy's index."""
        broadcast = self.add(BROADCAST, (index,))
        self.marked[broadcast] = True
        return broadcast

    # Scalar ops. Each method returns the index of the result.

    def _lower_single_result(self, op: Hashable, args: tuple[int, ...]) -> int:
        """Lower `op(*args)`, and return the index of the result.

        Raise `TraceError` if `op` is a derivative that was not traced.
        """
        if name := NATIVE_OPS.get(op):
            if name in _OPS_WITH_REWRITES:
                return self._rewrite_native_op(name, args)
            return self.add(name, args)
        if op is DOT:
            length = len(args) // 2
            return self._unroll_sum(args[-1], self._iter_products(args[:length], args[length:-1]))
        if op is TOTAL:
            return self._unroll_sum(self.add_constant(0.0), args)
        if isinstance(op, Op | Reduction):
            formula = get_value_formula(op, len(args))
            (result,) = formula.inline_steps(args, self.add_constant, self._lower_single_result)
            assert result is not None
            return result
        if op is UNKNOWN_DERIVATIVE:
            raise TraceError(
                "cannot compile a derivative of a user-defined primitive above order "
                f"{MAX_PRIMITIVE_ORDER}: call the function without jit"
            )
        if op is INNER_PRODUCT:
            return self._lower_inner_product(args, use_counts=[1, 1])
        if op is STOP_GRADIENT:
            return args[0]
        return self.add(op, args)

    def _rewrite_native_op(self, name: str, args: tuple[int, ...]) -> int:
        """Add the native op `name` on `args`, simplified if possible, and return its index."""
        if name == "*":
            return self._lower_product(*args)
        if name == "pow":
            return self._lower_power(*args)
        if name == "/":
            return args[0] if self.constants.get(args[1]) == 1 else self.add("/", args)

        # A function and its derivative can share work if they are adjacent, so the derivative's
        # part is added here too. If no output depends on it, it is never scheduled.
        if name == "tanh":
            doubled = self.add("*", (self.add_constant(2.0), *args))
            exponent = self.add("neg", (self.add("abs", (doubled,)),))
            self.add("exp", (exponent,))
            return self.add("tanh", (*args, exponent))
        self.add("cos" if name == "sin" else "sin", args)
        return self.add(name, args)

    def _lower_product(self, x: int, y: int) -> int:
        if self.constants.get(y) == 1:
            return x
        if self.constants.get(x) == 1:
            return y
        if x == y:
            return self.add("square", (x,))
        return self.add("*", (x, y))

    def _lower_power(self, base: int, exponent: int) -> int:
        match self.constants.get(exponent):
            case 1:
                return base
            case 2:
                return self.add("square", (base,))
            case 3:
                return self.add("*", (self.add("square", (base,)), base))
            case 4:
                square = self.add("square", (base,))
                return self.add("*", (square, square))
            case -1:
                return self.add("/", (self.add_constant(1.0), base))
        return self.add("pow", (base, exponent))

    def _lower_branch_product(self, cotangent: int, partial: int) -> int:
        """Lower `cotangent` × `partial`, and return the index of the product.

        If `partial` selects between the constants 0 and 1, the product is a `where`, which is
        faster.
        """
        if self.ops[partial] == "where":
            condition, *cases = self.args[partial]
            if set(map(self.constants.get, cases)) == {0, 1}:
                products = [cotangent if self.constants[case] else case for case in cases]
                return self.add("where", (condition, *products))
        return self._lower_product(cotangent, partial)

    def _iter_products(self, xs: Iterable[int], ys: Iterable[int]) -> Iterator[int]:
        """Return an iterator that adds each product `xs[k]` × `ys[k]` and yields its index.

        It is lazy, so that each product is adjacent to the sum that uses it.
        """
        return map(self._lower_product, xs, ys, strict=True)

    def _unroll_sum(self, total: int, terms: Iterable[int]) -> int:
        """Add one + instruction per term, and return the index of `total` + Σ `terms`."""
        for term in terms:
            total = self.add("+", (total, term))
        return total

    # Vector ops

    def _lower_inner_product(self, args: tuple[int, ...], use_counts: list[int]) -> int:
        """Lower the INNER_PRODUCT of the operands `args`, and return the index of its result.

        `use_counts` has the number of inner products that read each of the two vectors. For
        example, every neuron of a layer reads the layer's input vector.
        """
        left, right, bias = args
        varying = self.varying
        if varying[left] != varying[right]:
            weights, inputs = (right, left) if varying[left] else (left, right)
            return self.add(INNER_PRODUCT, (weights, self._ensure_varying(inputs), bias))

        xs = self.args[left]
        ys = self.args[right]
        if self._should_unroll_inner_product(xs, ys, use_counts):
            return self._unroll_sum(bias, self._iter_products(xs, ys))
        if not (varying[left] or varying[bias]):
            return self.add(INNER_PRODUCT, args)

        # The microkernels for these remaining cases take no bias, so it is added separately.
        zero = self.add_constant(0.0)
        if varying[left]:
            left = self._ensure_varying(left)
            right = self._ensure_varying(right)
        product = self.add(INNER_PRODUCT, (left, right, zero))
        return product if bias == zero else self.add("+", (bias, product))

    def _should_unroll_inner_product(
        self, xs: Sequence[int], ys: Sequence[int], use_counts: list[int]
    ) -> bool:
        """Return whether to unroll the inner product of `xs` and `ys` into scalar instructions.

        It is unrolled if `xs` is shorter than `MIN_INNER_PRODUCT_LENGTH`, and its batch has fewer
        than `MIN_MICROKERNEL_PRODUCT_COUNT` products. The batch size is estimated from
        `use_counts`, the number of inner products that read each vector.
        """
        if len(xs) >= MIN_INNER_PRODUCT_LENGTH:
            return False
        # Inner products that share only a vector of leaves may depend on each other, and then
        # cannot be batched. The use count of a computed vector is the better estimate.
        computed_use_counts = [
            use_count
            for use_count, elements in zip(use_counts, (xs, ys), strict=True)
            if any(self.iter_producers(elements))
        ]
        batch_size = max(computed_use_counts or use_counts)
        return batch_size * len(xs) < MIN_MICROKERNEL_PRODUCT_COUNT

    def _lower_multi_result(
        self, op: Hashable, args: tuple[int, ...], result_count: int
    ) -> Sequence[int]:
        """Lower `op(*args)`, and return the indices of its `result_count` results.

        `op` is LINEAR_COMBINATION, GATHER or SCATTER_ADD.
        """
        if op is LINEAR_COMBINATION:
            return self._lower_linear_combination(self.args[args[0]], args[1:])
        row_index, *vectors = args
        if True in map(self.varying.__getitem__, args):
            row_index = self._ensure_varying(row_index)
            # GATHER can read a table that all rows share, with no per-row copy of it.
            vectors = [
                vector
                if op is not SCATTER_ADD and not self.varying[vector]
                else self._ensure_varying(vector)
                for vector in vectors
            ]
        return self.add_multi_result(op, (row_index, *vectors), result_count)

    def _lower_linear_combination(
        self, coefficients: Sequence[int], vectors: Sequence[int]
    ) -> Sequence[int]:
        """Lower Σ `coefficients[k]`·`vectors[k]`, and return the index of each element."""
        if len(set(map(self.varying.__getitem__, vectors))) > 1:
            return self._lower_mixed_combination(coefficients, vectors)
        coefficient_vector = self.add_vector(coefficients)
        coefficients_vary = self.varying[coefficient_vector]
        vectors_vary = self.varying[vectors[0]]
        length = len(self.args[vectors[0]])

        if coefficients_vary and not vectors_vary:  # the backward pass through a layer's weights
            use_microkernel = len(coefficients) >= MIN_VECTOR_LENGTH
        else:
            use_microkernel = (
                length >= MIN_MICROKERNEL_LENGTH
                or length * len(coefficients) >= MIN_MICROKERNEL_PRODUCT_COUNT
            )
        if not use_microkernel:
            columns = zip(*[self.args[vector] for vector in vectors], strict=True)
            products = [list(self._iter_products(coefficients, column)) for column in columns]
            return [self._unroll_sum(terms[0], terms[1:]) for terms in products]

        if vectors_vary:
            vectors = list(map(self._ensure_varying, vectors))
        if vectors_vary or coefficients_vary:
            coefficient_vector = self._ensure_varying(coefficient_vector)
        return self.add_multi_result(LINEAR_COMBINATION, (coefficient_vector, *vectors), length)

    def _lower_mixed_combination(
        self, coefficients: Sequence[int], vectors: Sequence[int]
    ) -> list[int]:
        """Lower Σ `coefficients[k]`·`vectors[k]`, and return the index of each element.

        The shared and the varying vectors are combined separately, and the two results are added.
        They are typically weights and activations, which need different microkernels.
        """
        partial_sums = []
        for is_varying in (False, True):
            terms = [
                (coefficient, vector)
                for coefficient, vector in zip(coefficients, vectors, strict=True)
                if self.varying[vector] == is_varying
            ]
            partial_sums.append(self._lower_linear_combination(*zip(*terms, strict=True)))
        return [self.add("+", pair) for pair in zip(*partial_sums, strict=True)]

    def _ensure_varying(self, index: int) -> int:
        """Return the scalar or vector `index`, with each shared element broadcast to all rows."""
        if self.ops[index] is not VECTOR:
            return index if self.varying[index] else self.add_broadcast(index)
        vector_cache = self._index_cache["varying_vector"]
        if index not in vector_cache:
            elements = self.args[index]
            if False in map(self.varying.__getitem__, elements):
                vector_cache[index] = self.add_vector(map(self._ensure_varying, elements))
            else:
                vector_cache[index] = index
        return vector_cache[index]
