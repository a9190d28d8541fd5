"""A `KernelBuilder` that emits textual LLVM IR, one line at a time."""

import struct
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from ..protocol import (
    BitOperand,
    BitVector,
    Comparison,
    Condition,
    ElementType,
    FloatOperand,
    FloatVector,
    Integer,
    IntegerOperand,
    LaneMask,
    Pointer,
)

# A function's code is its declarations, then this prefix, then the rest of its definition. The
# loader appends an index to the prefix, to give each function in a module its own name.
FUNCTION_NAME = "step"
DEFINITION_PREFIX = f"define void @{FUNCTION_NAME}"

_PARAMETER_LIST = "(ptr %memory, ptr %table, ptr %call, i64 %first_row, i64 %row_count)"
_FLOAT_BYTES = 8
_YIELD_FUNCTION = "SwitchToThread" if sys.platform == "win32" else "sched_yield"

_LLVM_TYPES = {
    "float64": "double",
    "float32": "float",
    "uint8": "i8",
    "int32": "i32",
    "int64": "i64",
}
_CONVERSIONS_TO_DOUBLE = {"float32": "fpext", "uint8": "uitofp"}
_INTEGER_PREDICATES = {"<": "slt", "<=": "sle", ">": "sgt", ">=": "sge", "==": "eq", "!=": "ne"}
_FLOAT_PREDICATES = {"<": "olt", "<=": "ole", ">": "ogt", ">=": "oge", "==": "oeq", "!=": "une"}

# The text of an operand: a register such as "%v7", or a constant. It represents every handle type.
type Operand = Any


class LLVMBuilder:
    """The implementation of `KernelBuilder` for LLVM. The protocol documents the public methods."""

    memory = Pointer("%memory")
    table = Pointer("%table")
    call = Pointer("%call")
    first_row = Integer("%first_row")
    row_count = Integer("%row_count")

    def __init__(self, lane_count: int, optimize: bool) -> None:
        self.lane_count = lane_count
        self._float_type = self._format_vector_type("double")
        self._bits_type = self._format_vector_type("i64")
        self._mask_type = self._format_vector_type("i1")
        attributes = "nounwind" if optimize else "nounwind optnone noinline"
        # Registers and labels are numbered by their line, which makes their names unique.
        self._lines = [f"{_PARAMETER_LIST} {attributes} {{", "b0:"]
        self._current_block = "b0"
        self._declarations: set[str] = set()
        self._pure_results: dict[str, Operand] = {}  # by instruction, for the registers in scope

    def finish_function(self) -> str:
        declarations = "".join(sorted(self._declarations))
        definition = "\n".join(self._lines)
        return f"{declarations}{DEFINITION_PREFIX}{definition}\nret void\n}}\n"

    # Control flow

    def emit_loop(
        self,
        stop: IntegerOperand,
        emit_body: Callable[..., Sequence[FloatVector] | None],
        step: IntegerOperand = 1,
        initial_values: Sequence[FloatVector] = (),
    ) -> Sequence[FloatVector]:
        preheader = self._current_block
        header = self._start_loop()
        first_phi_line = len(self._lines)
        index = self._emit_value(f"phi i64 [0, %{preheader}]")
        carried_values = [
            self._emit_value(f"phi {self._float_type} [{x}, %{preheader}]") for x in initial_values
        ]
        next_values = emit_body(index, *carried_values) or ()
        next_index = self._emit_value(f"add nuw nsw i64 {index}, {step}")
        # Each phi's value on the back edge is known only after the body.
        for line_index, value in enumerate([next_index, *next_values], first_phi_line):
            self._lines[line_index] += f", [{value}, %{self._current_block}]"
        self._finish_loop(header, self._emit_value(f"icmp slt i64 {next_index}, {stop}"))
        return next_values

    def emit_do_while(self, emit_body: Callable[[], Condition]) -> None:
        header = self._start_loop()
        self._finish_loop(header, emit_body())

    def emit_if(
        self,
        condition: Condition,
        emit_body: Callable[[], Sequence[FloatVector] | None],
        else_values: Sequence[FloatVector] = (),
    ) -> Sequence[FloatVector]:
        entry_block = self._current_block
        body_block, merge_block = f"b{len(self._lines)}", f"m{len(self._lines)}"
        outer_results = dict(self._pure_results)
        self._start_block(
            body_block, f"br i1 {condition}, label %{body_block}, label %{merge_block}"
        )
        body_values = emit_body() or ()
        last_body_block = self._current_block
        self._start_block(merge_block, f"br label %{merge_block}")
        self._pure_results = outer_results  # the body does not dominate the code after it
        return [
            self._emit_value(
                f"phi {self._float_type} [{x}, %{last_body_block}], [{y}, %{entry_block}]"
            )
            for x, y in zip(body_values, else_values, strict=True)
        ]

    def call_function(
        self,
        function: Pointer,
        memory: Pointer,
        table: Pointer,
        call: Pointer,
        first_row: IntegerOperand,
        row_count: IntegerOperand,
    ) -> None:
        arguments = f"ptr {memory}, ptr {table}, ptr {call}, i64 {first_row}, i64 {row_count}"
        self._lines.append(f"call void {function}({arguments})")

    # Integers and conditions

    def add_integers(self, a: IntegerOperand, b: IntegerOperand) -> Integer:
        return self._emit_pure_instruction(f"add i64 {a}, {b}")

    def subtract_integers(self, a: IntegerOperand, b: IntegerOperand) -> Integer:
        return self._emit_pure_instruction(f"sub i64 {a}, {b}")

    def multiply_integers(self, a: IntegerOperand, b: IntegerOperand) -> Integer:
        return self._emit_pure_instruction(f"mul i64 {a}, {b}")

    def mask_integer(self, a: IntegerOperand, mask: int) -> Integer:
        return self._emit_pure_instruction(f"and i64 {a}, {mask}")

    def compare_integers(
        self, a: IntegerOperand, comparison: Comparison, b: IntegerOperand
    ) -> Condition:
        return self._emit_pure_instruction(f"icmp {_INTEGER_PREDICATES[comparison]} i64 {a}, {b}")

    def select_integer(self, condition: Condition, a: IntegerOperand, b: IntegerOperand) -> Integer:
        return self._emit_pure_instruction(f"select i1 {condition}, i64 {a}, i64 {b}")

    def negate_condition(self, condition: Condition) -> Condition:
        return self._emit_pure_instruction(f"xor i1 {condition}, 1")

    # Pointers, and loads of data that does not change while the function runs

    def offset_pointer(
        self, base: Pointer, *offsets: IntegerOperand, element_type: ElementType = "float64"
    ) -> Pointer:
        llvm_type = _LLVM_TYPES[element_type]
        for offset in offsets:
            if offset != 0:
                base = self._emit_pure_instruction(
                    f"getelementptr {llvm_type}, ptr {base}, i64 {offset}"
                )
        return base

    def is_non_null(self, pointer: Pointer) -> Condition:
        return self._emit_pure_instruction(f"icmp ne ptr {pointer}, null")

    def load_table_entry(self, *offsets: IntegerOperand, table: Pointer | None = None) -> Integer:
        pointer = self.offset_pointer(table or self.table, *offsets, element_type="int32")
        entry = self._emit_pure_instruction(f"load i32, ptr {pointer}")
        return self._emit_pure_instruction(f"zext i32 {entry} to i64")

    def load_integer(self, base: Pointer, *offsets: IntegerOperand) -> Integer:
        pointer = self.offset_pointer(base, *offsets, element_type="int64")
        return self._emit_pure_instruction(f"load i64, ptr {pointer}")

    def load_pointer(self, base: Pointer, *offsets: IntegerOperand) -> Pointer:
        pointer = self.offset_pointer(base, *offsets, element_type="int64")
        return self._emit_pure_instruction(f"load ptr, ptr {pointer}")

    # Loads and stores of floats

    def load_vector(self, pointer: Pointer) -> FloatVector:
        return self._emit_value(f"load {self._float_type}, ptr {pointer}, align 8")

    def load_broadcast(self, pointer: Pointer) -> FloatVector:
        return self._broadcast_scalar(self._emit_value(f"load double, ptr {pointer}"), "double")

    def gather_vector(
        self, pointers: Iterable[Pointer], element_type: ElementType = "float64"
    ) -> FloatVector:
        llvm_type = _LLVM_TYPES[element_type]
        scalars = [self._emit_value(f"load {llvm_type}, ptr {pointer}") for pointer in pointers]
        if element_type != "float64":
            conversion = _CONVERSIONS_TO_DOUBLE[element_type]
            scalars = [self._emit_value(f"{conversion} {llvm_type} {x} to double") for x in scalars]
        return self._assemble_vector(scalars)

    def load_float_as_integer(self, pointer: Pointer) -> Integer:
        scalar = self._emit_value(f"load double, ptr {pointer}")
        return self._emit_value(f"fptosi double {scalar} to i64")

    def store_vector(self, x: FloatVector, pointer: Pointer) -> None:
        self._lines.append(f"store {self._float_type} {x}, ptr {pointer}, align 8")

    def store_lane(self, x: FloatVector, lane: int, pointer: Pointer) -> None:
        self._lines.append(f"store double {self._extract_lane(x, lane)}, ptr {pointer}")

    def copy_floats(self, destination: Pointer, source: Pointer, count: Integer) -> None:
        byte_count = self.multiply_integers(count, _FLOAT_BYTES)
        self._declarations.add("declare void @llvm.memcpy.p0.p0.i64(ptr, ptr, i64, i1)\n")
        arguments = f"ptr {destination}, ptr {source}, i64 {byte_count}, i1 0"
        self._lines.append(f"call void @llvm.memcpy.p0.p0.i64({arguments})")

    def zero_floats(self, destination: Pointer, count: Integer) -> None:
        byte_count = self.multiply_integers(count, _FLOAT_BYTES)
        self._declarations.add("declare void @llvm.memset.p0.i64(ptr, i8, i64, i1)\n")
        arguments = f"ptr {destination}, i8 0, i64 {byte_count}, i1 0"
        self._lines.append(f"call void @llvm.memset.p0.i64({arguments})")

    # Arithmetic

    def make_constant(self, value: float) -> FloatVector:
        return self._format_floats(value)

    def add_floats(self, x: FloatOperand, y: FloatOperand) -> FloatVector:
        return self._emit_float_instruction("fadd", x, y)

    def subtract_floats(self, x: FloatOperand, y: FloatOperand) -> FloatVector:
        return self._emit_float_instruction("fsub", x, y)

    def multiply_floats(self, x: FloatOperand, y: FloatOperand) -> FloatVector:
        return self._emit_float_instruction("fmul", x, y)

    def divide_floats(self, x: FloatOperand, y: FloatOperand) -> FloatVector:
        return self._emit_float_instruction("fdiv", x, y)

    def multiply_add(self, x: FloatOperand, y: FloatOperand, z: FloatOperand) -> FloatVector:
        format_floats = self._format_floats
        return self._call_intrinsic("fmuladd", format_floats(x), format_floats(y), format_floats(z))

    def negate_floats(self, x: FloatVector) -> FloatVector:
        return self._emit_pure_instruction(f"fneg {self._float_type} {x}")

    def compute_abs(self, x: FloatVector) -> FloatVector:
        return self._call_intrinsic("fabs", x)

    def compute_sqrt(self, x: FloatVector) -> FloatVector:
        return self._call_intrinsic("sqrt", x)

    def copy_sign(self, x: FloatVector, y: FloatVector) -> FloatVector:
        return self._call_intrinsic("copysign", x, y)

    def call_math_function(self, name: str, *operands: FloatVector) -> FloatVector:
        if self.lane_count == 1:
            return self._call_external(name, "double", operands)
        lane_operands = [
            [self._extract_lane(x, lane) for x in operands] for lane in range(self.lane_count)
        ]
        results = [self._call_external(name, "double", scalars) for scalars in lane_operands]
        return self._assemble_vector(results)

    def sum_lanes(self, vectors: Sequence[FloatVector]) -> FloatVector:
        # Each round merges pairs of vectors, adding lanes that are `distance` apart. A lane whose
        # index has the `distance` bit set takes its sum from the pair's second vector.
        lane_count, distance = self.lane_count, 1
        while len(vectors) > 1:
            own_lanes = [lane_count + i if i & distance else i for i in range(lane_count)]
            partner_lanes = [lane ^ distance for lane in own_lanes]
            vectors = [
                self.add_floats(
                    self._shuffle_lanes(x, y, own_lanes), self._shuffle_lanes(x, y, partner_lanes)
                )
                for x, y in zip(vectors[::2], vectors[1::2], strict=True)
            ]
            distance *= 2
        return vectors[0]

    # Masks and selection

    def compare_floats(self, x: FloatOperand, comparison: Comparison, y: FloatOperand) -> LaneMask:
        return self._emit_float_instruction(f"fcmp {_FLOAT_PREDICATES[comparison]}", x, y)

    def mask_first_lanes(self, count: Integer) -> LaneMask:
        lane_indices = ", ".join(f"i64 {lane}" for lane in range(self.lane_count))
        counts = self._broadcast_scalar(count, "i64")
        return self._emit_pure_instruction(f"icmp slt {self._bits_type} <{lane_indices}>, {counts}")

    def is_any_lane_set(self, mask: LaneMask) -> Condition:
        packed_mask = self._emit_pure_instruction(
            f"bitcast {self._mask_type} {mask} to i{self.lane_count}"
        )
        return self._emit_pure_instruction(f"icmp ne i{self.lane_count} {packed_mask}, 0")

    def select_lanes(self, mask: LaneMask, x: FloatOperand, y: FloatOperand) -> FloatVector:
        return self._emit_select(f"{self._mask_type} {mask}", x, y)

    def select_vector(self, condition: Condition, x: FloatOperand, y: FloatOperand) -> FloatVector:
        return self._emit_select(f"i1 {condition}", x, y)

    # Bit patterns

    def cast_to_bits(self, x: FloatVector) -> BitVector:
        return self._emit_pure_instruction(f"bitcast {self._float_type} {x} to {self._bits_type}")

    def cast_from_bits(self, bits: BitVector) -> FloatVector:
        return self._emit_pure_instruction(
            f"bitcast {self._bits_type} {bits} to {self._float_type}"
        )

    def add_bits(self, a: BitVector, b: BitOperand) -> BitVector:
        return self._emit_bit_instruction("add", a, b)

    def subtract_bits(self, a: BitVector, b: BitOperand) -> BitVector:
        return self._emit_bit_instruction("sub", a, b)

    def set_bits(self, bits: BitVector, mask: int) -> BitVector:
        return self._emit_bit_instruction("or", bits, mask)

    def test_bits(self, bits: BitVector, mask: int) -> LaneMask:
        masked_bits = self._emit_bit_instruction("and", bits, mask)
        return self._emit_bit_instruction("icmp ne", masked_bits, 0)

    def shift_left(self, bits: BitVector, count: int) -> BitVector:
        return self._emit_bit_instruction("shl", bits, count)

    def shift_right(self, bits: BitVector, count: int) -> BitVector:
        return self._emit_bit_instruction("lshr", bits, count)

    # Synchronization

    def load_atomic(self, pointer: Pointer) -> Integer:
        return self._emit_value(f"load atomic i64, ptr {pointer} acquire, align 8")

    def swap_atomic(self, pointer: Pointer, value: IntegerOperand) -> Integer:
        return self._emit_value(f"atomicrmw xchg ptr {pointer}, i64 {value} monotonic")

    def increment_atomic(self, pointer: Pointer) -> None:
        self._emit_value(f"atomicrmw add ptr {pointer}, i64 1 release")

    def yield_thread(self) -> None:
        self._declarations.add(f"declare i32 @{_YIELD_FUNCTION}()\n")
        self._emit_value(f"call i32 @{_YIELD_FUNCTION}()")

    # Helpers

    def _emit_value(self, instruction: str) -> Operand:
        """Append `instruction`, and return the register that holds its result."""
        register = f"%v{len(self._lines)}"
        self._lines.append(f"{register} = {instruction}")
        return register

    def _emit_pure_instruction(self, instruction: str) -> Operand:
        """Append a pure `instruction`, or reuse an identical one, and return its register.

        No optimization passes run, so this method is the only common subexpression elimination.
        """
        register = self._pure_results.get(instruction)
        if register is None:
            register = self._pure_results[instruction] = self._emit_value(instruction)
        return register

    def _emit_float_instruction(self, opcode: str, x: FloatOperand, y: FloatOperand) -> Operand:
        x, y = self._format_floats(x), self._format_floats(y)
        return self._emit_pure_instruction(f"{opcode} {self._float_type} {x}, {y}")

    def _emit_bit_instruction(self, opcode: str, a: BitVector, b: BitOperand) -> Operand:
        if isinstance(b, int):
            b = self._format_constant("i64", str(b))
        return self._emit_pure_instruction(f"{opcode} {self._bits_type} {a}, {b}")

    def _emit_select(self, typed_condition: str, x: FloatOperand, y: FloatOperand) -> Operand:
        x, y, float_type = self._format_floats(x), self._format_floats(y), self._float_type
        return self._emit_pure_instruction(
            f"select {typed_condition}, {float_type} {x}, {float_type} {y}"
        )

    def _start_block(self, label: str, terminator: str) -> None:
        """End the current basic block with `terminator`, and start the block `label`."""
        self._lines += [terminator, f"{label}:"]
        self._current_block = label

    def _start_loop(self) -> str:
        """Start a loop's header block, and return its label."""
        header = f"b{len(self._lines)}"
        self._start_block(header, f"br label %{header}")
        return header

    def _finish_loop(self, header: str, should_repeat: Condition) -> None:
        exit_block = f"b{len(self._lines)}"
        self._start_block(
            exit_block, f"br i1 {should_repeat}, label %{header}, label %{exit_block}"
        )

    def _call_intrinsic(self, name: str, *operands: Operand) -> Operand:
        suffix = "f64" if self.lane_count == 1 else f"v{self.lane_count}f64"
        return self._call_external(f"llvm.{name}.{suffix}", self._float_type, operands)

    def _call_external(self, name: str, llvm_type: str, operands: Sequence[Operand]) -> Operand:
        """Declare the pure function `name`, call it on `operands`, and return the result.

        The operands and the result have the type `llvm_type`.
        """
        parameter_types = ", ".join([llvm_type] * len(operands))
        self._declarations.add(f"declare {llvm_type} @{name}({parameter_types})\n")
        arguments = ", ".join([f"{llvm_type} {x}" for x in operands])
        return self._emit_pure_instruction(f"call {llvm_type} @{name}({arguments})")

    def _broadcast_scalar(self, scalar: Operand, scalar_type: str) -> Operand:
        if self.lane_count == 1:
            return scalar
        vector_type = self._format_vector_type(scalar_type)
        vector = self._emit_pure_instruction(
            f"insertelement {vector_type} poison, {scalar_type} {scalar}, i32 0"
        )
        zero_indices = f"<{self.lane_count} x i32> zeroinitializer"
        return self._emit_pure_instruction(
            f"shufflevector {vector_type} {vector}, {vector_type} poison, {zero_indices}"
        )

    def _assemble_vector(self, scalars: Sequence[Operand]) -> Operand:
        if self.lane_count == 1:
            return scalars[0]
        vector = "poison"
        for lane, scalar in enumerate(scalars):
            vector = self._emit_pure_instruction(
                f"insertelement {self._float_type} {vector}, double {scalar}, i32 {lane}"
            )
        return vector

    def _extract_lane(self, x: FloatVector, lane: int) -> Operand:
        return self._emit_pure_instruction(f"extractelement {self._float_type} {x}, i32 {lane}")

    def _shuffle_lanes(self, x: FloatVector, y: FloatVector, lanes: Sequence[int]) -> Operand:
        """Return the vector of the specified `lanes` of the concatenation of `x` and `y`."""
        indices = ", ".join([f"i32 {lane}" for lane in lanes])
        operands = f"{self._float_type} {x}, {self._float_type} {y}"
        return self._emit_pure_instruction(
            f"shufflevector {operands}, <{self.lane_count} x i32> <{indices}>"
        )

    def _format_vector_type(self, scalar_type: str) -> str:
        return scalar_type if self.lane_count == 1 else f"<{self.lane_count} x {scalar_type}>"

    def _format_floats(self, x: FloatOperand) -> Operand:
        """Return `x` if it is a handle, or else a constant with the exact value of `x`."""
        if isinstance(x, str):
            return x
        return self._format_constant("double", "0x" + struct.pack(">d", x).hex())

    def _format_constant(self, scalar_type: str, literal: str) -> Operand:
        """Return the constant of `scalar_type` that has `literal` in every lane."""
        if self.lane_count == 1:
            return literal
        elements = ", ".join([f"{scalar_type} {literal}"] * self.lane_count)
        return f"<{elements}>"
