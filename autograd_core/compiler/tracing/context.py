"""The trace context, to which the patched engine reports while a function is traced."""

import threading
from collections import Counter
from collections.abc import Callable, Sequence
from types import FrameType
from typing import Any, NamedTuple, cast

import numpy as np

from ...equality import get_numeric_equality_start, uses_numeric_equality
from ...inputs import is_real
from ...operation import get_data
from ...ops import WHERE
from ...value import Scalar, Value
from ..errors import get_current_source_line, get_user_frame
from ..ir.tape import STOP_GRADIENT, Tape
from .tape_writer import TapeWriter
from .tracers import TRACER_TYPES, BoolTracer, Tracer, create_bool_tracer


class TracedTable(NamedTuple):
    """A table that was passed to `take`, and its representation on the tape."""

    source: object  # the table itself, referenced so that its id cannot be reused
    raw_bytes: bytes  # the contents of a numeric array, and empty for any other table
    cells: Sequence[Scalar]  # in row-major order
    vector_index: int
    is_eager_float: bool  # whether every cell is a builtin number in an eager call


class TraceContext(TapeWriter):
    """The state of one trace. Several traces may share `tape`, and their common instructions.

    A trace follows one path through the function. `guards` maps the instruction of each condition
    on that path to its outcome. Unless `may_branch` is true, a branch raises `TraceError`. So does
    any other operation that a later call could not reproduce. Later stages rely on this invariant.
    """

    def __init__(self, tape: Tape, may_branch: bool = False) -> None:
        super().__init__(tape)
        self.may_branch = may_branch
        self.thread_id = threading.get_ident()
        self.is_inside_eager_grad = get_numeric_equality_start() is not None
        self.guards: dict[int, bool] = {}
        self.branch_lines: Counter[tuple[FrameType, int]] = Counter()

        # Settings, which the caller derives from the function and its arguments.
        self.argument_indices = range(0)  # the creation indices of the argument nodes
        self.value_argument_indices: set[int] = set()  # the subset that replaces `Value`s
        self.number_examples: list[object] = [0.0]  # one of each type that a tracer may represent
        self.referenced_names: set[str] = set()  # the identifiers in the function's code
        self.uses_numpy = True
        self.avoids_branches = True  # whether max, min and array comparisons use `where`
        self.preserves_row_sums = False  # whether a sum over rows may be traced as one instruction

        # Observations, from which the caller decides whether the trace is valid.
        self.avoided_branch = False
        self.has_read_data = False
        self.used_entropy = False
        self.comparison_indices: list[int] = []
        self.fields_read: list[tuple[Value, str]] = []
        # The source line of the first occurrence of each event, or "".
        self.text_conversion_line = ""  # a number was formatted as text
        self.float_conversion_line = ""  # a conversion to float or int raised
        self.invalid_index_line = ""  # `take` raised

        # The state of lookups.py.
        self.tables: dict[int, TracedTable] = {}  # by the id of the source
        self.gathered_value_indices: set[int] = set()  # creation indices of `Value`s from `take`
        self.table_edge_count = 0  # edges from those nodes to table cells that `grad` followed

        # The state of derivatives.py.
        self.has_branch_partials = False
        self.inactive_terms: dict[int, Value] = {}  # by id: from branches that this call skips

        # The method, such as "reduce", of the NumPy ufunc that is running on nodes, or "".
        self.ufunc_method = ""

    @property
    def has_integer_arguments(self) -> bool:
        """Return whether the tracer of at least one argument represents an int."""
        return any(isinstance(example, int | np.integer) for example in self.number_examples)

    def owns_node(self, creation_index: int) -> bool:
        """Return whether the node with `creation_index` is an argument or a result of the trace."""
        if creation_index < self.start_index:
            return creation_index in self.argument_indices
        return (
            creation_index in self.instruction_indices or creation_index in self._deferred.unwritten
        )

    # Comparisons and branches

    def record_comparison(
        self, comparison: Callable[[float, float], bool], left: Value, right: Any
    ) -> Any:
        """Record `comparison(left, right)`, and return its result as a `BoolTracer`.

        Return a bool if == compares two `Value`s by identity, and NotImplemented if `right` is not
        a scalar.
        """
        if not (isinstance(right, Value) or is_real(right)):
            return NotImplemented
        is_left_value = type(left) not in TRACER_TYPES
        is_right_value = isinstance(right, Value) and type(right) not in TRACER_TYPES
        is_value_equality = comparison.__name__ == "eq" and is_left_value and is_right_value
        if is_value_equality and self._should_compare_identity(left, cast(Value, right)):
            return left is right

        outcome = comparison(get_data(left), float(get_data(right)))
        # Comparing a `Value` gives a Python bool, but a tracer may represent a NumPy scalar.
        may_be_numpy = bool(self.ufunc_method) or (
            self.uses_numpy and not (is_left_value or is_right_value)
        )
        condition = create_bool_tracer(outcome, may_be_numpy, is_negative=False)
        self.record_instruction(condition, comparison.__name__, (left, right))
        self.comparison_indices.append(self.instruction_indices[condition.creation_index])
        return condition

    def _should_compare_identity(self, left: Value, right: Value) -> bool:
        """Return whether `left == right` compares identity rather than data. See equality.py.

        Raise `FallbackError` if the result could differ on a later call.
        """
        creation_indices = {left.creation_index, right.creation_index}
        if self.is_inside_eager_grad or creation_indices & self.value_argument_indices:
            self.fall_back(
                "applies == to two Values, whose result depends on the caller: compare their .data"
            )
        if uses_numeric_equality(left, right):
            return False
        if creation_indices & self.gathered_value_indices:
            self.fall_back("tests the identity of a Value that take returned: compare the index")
        return True

    def normalize_bool_array(self, result: Any) -> Any:
        """Return a ufunc's `result`, with the Python bools of an object array as NumPy bools.

        An eager call would have an array of dtype bool, whose arithmetic differs from Python's.
        """
        if not (isinstance(result, np.ndarray) and result.dtype == object):
            return result
        element_types = set(map(type, result.flat))
        if element_types == {bool}:
            return np.asarray(result, bool)
        if element_types == {bool, BoolTracer}:
            for position, element in enumerate(result.flat):
                if type(element) is bool:
                    condition = create_bool_tracer(element, may_be_numpy=True, is_negative=False)
                    index = self.tape.add_constant(float(element))
                    self.instruction_indices[condition.creation_index] = index
                    result.flat[position] = condition
        return result

    def select_condition(
        self,
        condition: BoolTracer,
        if_true: Scalar,
        if_false: Scalar,
        may_be_numpy: bool,
        is_negative: bool,
    ) -> BoolTracer:
        """Record `if_true if condition else if_false`, and return the result as a `BoolTracer`.

        `may_be_numpy` and `is_negative` become the attributes of that tracer.
        """
        args = tuple(map(self._get_truth_instruction, (condition, if_true, if_false)))
        outcome = get_data(if_true if get_data(condition) else if_false)
        result = create_bool_tracer(outcome, may_be_numpy, is_negative)
        # The instruction of a negative int holds only its truth value. Negating the key hides it
        # from arithmetic, whose lookup then fails and is rejected in `_resolve_node`.
        key = -result.creation_index if is_negative else result.creation_index
        self.instruction_indices[key] = self.tape.add(WHERE, args)
        return result

    def _get_truth_instruction(self, operand: Scalar) -> int:
        """Return the instruction for the truth value of `operand`."""
        if isinstance(operand, BoolTracer) and operand.is_negative:
            return self._resolve_node(operand, as_condition=True)
        return self.get_instruction(operand)

    def record_branch(self, condition: BoolTracer) -> None:
        """Add a guard that `condition` has its current outcome."""
        if not self.may_branch:
            self.reject(
                "branches on a traced value",
                "use where(condition, a, b), or compile with jit or vmap",
            )
        self.guards[self.get_instruction(condition)] = bool(get_data(condition))
        frame, _ = get_user_frame()
        self.branch_lines[frame, frame.f_lineno] += 1

    # Attribute reads and conversions

    def record_data_read(self, node: Value) -> Tracer:
        """Record `node.data`, and return it as a tracer with no gradient."""
        self.has_read_data = True
        return self.record_instruction(Tracer(get_data(node)), STOP_GRADIENT, (node,))

    def record_detach(self, node: Value) -> Value:
        """Record `node.detach()`, and return the new leaf."""
        return self.record_instruction(Value(get_data(node)), STOP_GRADIENT, (node,))

    def record_field_read(self, node: Value, name: str) -> None:
        """Record a read of the attribute `name`, "grad" or "label", of `node`.

        The read needs a guard if `node` is captured. Raise `FallbackError` if `node` is an
        argument, since each call has a different argument.
        """
        if node.creation_index in self.value_argument_indices:
            self.fall_back(f"reads the .{name} of an argument")
        if node.creation_index < self.start_index:
            self.fields_read.append((node, name))

    def record_failed_conversion(self) -> None:
        """Record the first source line at which converting a node to float or int raised an error.

        The function may catch the error, and follow a path that an eager call never takes.
        """
        self.float_conversion_line = self.float_conversion_line or get_current_source_line()
