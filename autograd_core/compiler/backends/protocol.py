"""The interface between the compiler and a code generator.

It requires only features of WebAssembly: structured control flow, one flat memory, and vector
registers that may have fewer lanes than requested. Threads are optional.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Literal, NewType, Protocol

# Handles to the values that generated code computes. They are opaque: a builder may represent them
# by any hashable object other than a Python number, since a number is an immediate operand.
Integer = NewType("Integer", object)  # a signed integer, wide enough for any offset or count
Condition = NewType("Condition", object)  # one boolean
Pointer = NewType("Pointer", object)  # an address of data or of a loaded function
FloatVector = NewType("FloatVector", object)  # a float64 in each lane
BitVector = NewType("BitVector", object)  # an int64 in each lane
LaneMask = NewType("LaneMask", object)  # a boolean in each lane

type IntegerOperand = Integer | int
type FloatOperand = FloatVector | float  # an immediate is repeated in each lane
type BitOperand = BitVector | int

type Comparison = Literal["<", "<=", ">", ">=", "==", "!="]
type ElementType = Literal["float64", "float32", "uint8", "int32", "int64"]  # NumPy's dtype names

type FunctionCode = str | bytes  # one generated function, in the backend's own format


class KernelBuilder(Protocol):
    """A builder of one function, whose vectors have `lane_count` lanes.

    Every function has the same five parameters and no result, so that the driver can call any of
    them through a pointer. `microkernels/calling_convention.py` describes their contents.

    Each method appends instructions at the current position. A value from the body of `emit_if`
    must not be used outside that body. A builder may reuse the result of an identical earlier
    operation, except for atomic operations and loads of floats.
    """

    lane_count: int

    # The function's parameters, in order.
    memory: Pointer
    table: Pointer
    call: Pointer
    first_row: Integer
    row_count: Integer

    def finish_function(self) -> FunctionCode:
        """Return the function's code, for `Backend.load_functions`."""

    # Control flow

    def emit_loop(
        self,
        stop: IntegerOperand,
        emit_body: Callable[..., Sequence[FloatVector] | None],
        step: IntegerOperand = 1,
        initial_values: Sequence[FloatVector] = (),
    ) -> Sequence[FloatVector]:
        """Emit `for i in range(0, stop, step): values = emit_body(i, *values)`.

        Return the final loop-carried values. `stop` must be positive: the body always runs once.
        """

    def emit_do_while(self, emit_body: Callable[[], Condition]) -> None:
        """Emit a loop that repeats while the condition that `emit_body` returns is true."""

    def emit_if(
        self,
        condition: Condition,
        emit_body: Callable[[], Sequence[FloatVector] | None],
        else_values: Sequence[FloatVector] = (),
    ) -> Sequence[FloatVector]:
        """Emit `emit_body() if condition else else_values`, and return the selected values."""

    def call_function(
        self,
        function: Pointer,
        memory: Pointer,
        table: Pointer,
        call: Pointer,
        first_row: IntegerOperand,
        row_count: IntegerOperand,
    ) -> None:
        """Emit the call `function(memory, table, call, first_row, row_count)`."""

    # Integers and conditions

    def add_integers(self, a: IntegerOperand, b: IntegerOperand) -> Integer:
        """Return `a + b`."""

    def subtract_integers(self, a: IntegerOperand, b: IntegerOperand) -> Integer:
        """Return `a - b`."""

    def multiply_integers(self, a: IntegerOperand, b: IntegerOperand) -> Integer:
        """Return `a * b`."""

    def mask_integer(self, a: IntegerOperand, mask: int) -> Integer:
        """Return `a & mask`."""

    def compare_integers(
        self, a: IntegerOperand, comparison: Comparison, b: IntegerOperand
    ) -> Condition:
        """Return the signed `comparison` of `a` with `b`, such as `a < b`."""

    def select_integer(self, condition: Condition, a: IntegerOperand, b: IntegerOperand) -> Integer:
        """Return `a if condition else b`."""

    def negate_condition(self, condition: Condition) -> Condition:
        """Return `not condition`."""

    # Pointers, and loads of data that does not change while the function runs

    def offset_pointer(
        self, base: Pointer, *offsets: IntegerOperand, element_type: ElementType = "float64"
    ) -> Pointer:
        """Return `base` advanced by `sum(offsets)` elements of `element_type`."""

    def is_non_null(self, pointer: Pointer) -> Condition:
        """Return whether `pointer` differs from the null pointer."""

    def load_table_entry(self, *offsets: IntegerOperand, table: Pointer | None = None) -> Integer:
        """Load the non-negative int32 at index `sum(offsets)` of `table`, or of `self.table`."""

    def load_integer(self, base: Pointer, *offsets: IntegerOperand) -> Integer:
        """Load the int64 at index `sum(offsets)` of `base`."""

    def load_pointer(self, base: Pointer, *offsets: IntegerOperand) -> Pointer:
        """Load the address that is stored as the int64 at index `sum(offsets)` of `base`."""

    # Loads and stores of floats. A pointer need only be aligned to one element.

    def load_vector(self, pointer: Pointer) -> FloatVector:
        """Load `lane_count` consecutive floats from `pointer`, and return them as a vector."""

    def load_broadcast(self, pointer: Pointer) -> FloatVector:
        """Load the float at `pointer`, and return a vector with that float in every lane."""

    def gather_vector(
        self, pointers: Iterable[Pointer], element_type: ElementType = "float64"
    ) -> FloatVector:
        """Return a vector whose lane i is loaded from the i-th of `pointers`.

        An `element_type` of float32 or uint8 is converted to float64.
        """

    def load_float_as_integer(self, pointer: Pointer) -> Integer:
        """Load the float at `pointer`, which must be integral, and return it as an integer."""

    def store_vector(self, x: FloatVector, pointer: Pointer) -> None:
        """Store `x` at `pointer`, as `lane_count` consecutive floats."""

    def store_lane(self, x: FloatVector, lane: int, pointer: Pointer) -> None:
        """Store `x[lane]` at `pointer`. `lane_count` must be greater than 1."""

    def copy_floats(self, destination: Pointer, source: Pointer, count: Integer) -> None:
        """Copy `count` floats from `source` to `destination`, which must not overlap."""

    def zero_floats(self, destination: Pointer, count: Integer) -> None:
        """Set `count` consecutive floats, starting at `destination`, to zero."""

    # IEEE 754 arithmetic, in each lane

    def make_constant(self, value: float) -> FloatVector:
        """Return a vector with `value` in every lane."""

    def add_floats(self, x: FloatOperand, y: FloatOperand) -> FloatVector:
        """Return `x + y`."""

    def subtract_floats(self, x: FloatOperand, y: FloatOperand) -> FloatVector:
        """Return `x - y`."""

    def multiply_floats(self, x: FloatOperand, y: FloatOperand) -> FloatVector:
        """Return `x * y`."""

    def divide_floats(self, x: FloatOperand, y: FloatOperand) -> FloatVector:
        """Return `x / y`."""

    def multiply_add(self, x: FloatOperand, y: FloatOperand, z: FloatOperand) -> FloatVector:
        """Return `x * y + z`, rounded only once if the processor has fused multiply-add."""

    def negate_floats(self, x: FloatVector) -> FloatVector:
        """Return `-x`."""

    def compute_abs(self, x: FloatVector) -> FloatVector:
        """Return the absolute value of `x`."""

    def compute_sqrt(self, x: FloatVector) -> FloatVector:
        """Return the square root of `x`."""

    def copy_sign(self, x: FloatVector, y: FloatVector) -> FloatVector:
        """Return the magnitude of `x` with the sign of `y`."""

    def call_math_function(self, name: str, *operands: FloatVector) -> FloatVector:
        """Return the C math function `name`, such as "erf", of each lane of `operands`."""

    def sum_lanes(self, vectors: Sequence[FloatVector]) -> FloatVector:
        """Return the vector whose lane i is the sum of the lanes of `vectors[i]`.

        `vectors` must have `lane_count` items.
        """

    # Masks and selection

    def compare_floats(self, x: FloatOperand, comparison: Comparison, y: FloatOperand) -> LaneMask:
        """Return the mask of the lanes in which `comparison` is true for `x` and `y`.

        As in Python, only "!=" is true for a NaN.
        """

    def mask_first_lanes(self, count: Integer) -> LaneMask:
        """Return a mask that is true in the first `count` lanes. `lane_count` must be above 1."""

    def is_any_lane_set(self, mask: LaneMask) -> Condition:
        """Return whether `mask` is true in at least one lane."""

    def select_lanes(self, mask: LaneMask, x: FloatOperand, y: FloatOperand) -> FloatVector:
        """Return `x` in the lanes where `mask` is true, and `y` in the others."""

    def select_vector(self, condition: Condition, x: FloatOperand, y: FloatOperand) -> FloatVector:
        """Return `x if condition else y`, with one condition for all lanes."""

    # Operations on the bit patterns of floats, in each lane

    def cast_to_bits(self, x: FloatVector) -> BitVector:
        """Return `x` with each float64 reinterpreted as an int64."""

    def cast_from_bits(self, bits: BitVector) -> FloatVector:
        """Return `bits` with each int64 reinterpreted as a float64."""

    def add_bits(self, a: BitVector, b: BitOperand) -> BitVector:
        """Return `a + b`, modulo 2**64."""

    def subtract_bits(self, a: BitVector, b: BitOperand) -> BitVector:
        """Return `a - b`, modulo 2**64."""

    def set_bits(self, bits: BitVector, mask: int) -> BitVector:
        """Return `bits | mask`."""

    def test_bits(self, bits: BitVector, mask: int) -> LaneMask:
        """Return `bits & mask != 0`."""

    def shift_left(self, bits: BitVector, count: int) -> BitVector:
        """Return `bits << count`, modulo 2**64."""

    def shift_right(self, bits: BitVector, count: int) -> BitVector:
        """Return `bits >> count`, shifting in zeros."""

    # Synchronization on int64s. A backend without threads may emit ordinary loads and stores.

    def load_atomic(self, pointer: Pointer) -> Integer:
        """Load and return the int64 at `pointer`, with acquire ordering."""

    def swap_atomic(self, pointer: Pointer, value: IntegerOperand) -> Integer:
        """Store `value` at `pointer` and return the previous value, with relaxed ordering."""

    def increment_atomic(self, pointer: Pointer) -> None:
        """Add 1 to `*pointer`, with release ordering."""

    def yield_thread(self) -> None:
        """Yield the processor to another thread. A backend without threads emits a no-op."""


class LoadedFunction(Protocol):
    """An executable function. Its code may be freed when this object is garbage collected."""

    @property
    def address(self) -> int:
        """Return the function pointer that `KernelBuilder.call_function` takes."""


class Backend(Protocol):
    """A code generator and its loader."""

    supports_threads: bool

    def get_unavailable_reason(self) -> str:
        """Return a message with the cause and fix if the backend cannot run, or else ""."""

    def get_vector_width(self) -> int:
        """Return the number of float64s in a vector register: 2, 4 or 8.

        Raise `TraceError` if the backend is unavailable.
        """

    def create_builder(self, lane_count: int = 1, optimize: bool = False) -> KernelBuilder:
        """Return the builder of a new function whose vectors have `lane_count` lanes.

        `lane_count` is 1, the vector width, or twice the vector width, in which case a vector
        occupies two registers. `optimize` is a hint that the function is compute-bound, so that a
        longer compile time is amortized. Most microkernels are memory-bound, and run no faster when
        optimized.
        """

    def load_functions(
        self, codes: Iterable[FunctionCode]
    ) -> Mapping[FunctionCode, LoadedFunction]:
        """Return a mapping from each of `codes`, which may repeat, to its loaded function."""

    def bind_function(
        self, function: LoadedFunction, arguments: Sequence[int]
    ) -> Callable[[], None]:
        """Return a callable that runs `function` on its five `arguments`, without the GIL.

        A pointer is passed as its address, and the null pointer as 0. The caller must keep
        `function` alive.
        """
