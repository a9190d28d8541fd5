"""The LLVM backend implements the protocols, and microkernels use only `KernelBuilder` members."""

import inspect
import pkgutil
from collections.abc import Iterator
from dataclasses import dataclass
from importlib import import_module
from itertools import product
from typing import get_args, get_protocol_members

import pytest

from autograd_core.compiler import microkernels
from autograd_core.compiler.backends import backend
from autograd_core.compiler.backends.llvm import LLVMBackend
from autograd_core.compiler.backends.llvm.builder import LLVMBuilder
from autograd_core.compiler.backends.protocol import Backend, Comparison, ElementType, KernelBuilder
from autograd_core.compiler.ir.lowering import NATIVE_OPS
from autograd_core.compiler.microkernels import (
    data_movement,
    elementwise,
    gather_scatter,
    row_matmul,
    vector_matmul,
)
from autograd_core.compiler.microkernels.elementwise import BodyInstruction
from autograd_core.compiler.runtime import driver

BUILDER_MEMBERS = get_protocol_members(KernelBuilder)
GRAPH_OPS = [*NATIVE_OPS.values(), "square", "spread", "lt", "le", "gt", "ge", "eq"]
ALLOWED_STRINGS = {*get_args(Comparison.__value__), *get_args(ElementType.__value__)}


def make_loop_body(load_op):
    """Return a loop body that loads an operand with `load_op` and applies each op in `GRAPH_OPS`.

    Every op receives three operands, and ignores the operands beyond its arity.
    """
    loads = [BodyInstruction(elementwise.LOAD, (), 0), BodyInstruction(load_op, (0,), 1)]
    operations = [BodyInstruction(op, (0, 1, 0)) for op in GRAPH_OPS]
    return (*loads, *operations, BodyInstruction(elementwise.STORE, (2,), 2))


BOOLEANS = (False, True)
VECTOR_WIDTHS = (2, 8)
# Maps each code generator to the values to test for each of its parameters.
PARAMETER_VALUES = {
    data_movement.build_copy: [BOOLEANS, BOOLEANS],
    data_movement.build_pack: [],
    data_movement.build_transpose: [(1, *VECTOR_WIDTHS), BOOLEANS, data_movement.ELEMENT_TYPES],
    data_movement.build_write_outputs: [BOOLEANS],
    data_movement.build_accumulate_row: [],
    elementwise.build_straight_line: [[make_loop_body(elementwise.LOAD)], [(0, 8, 16)]],
    elementwise.build_scalar_loop: [[make_loop_body(elementwise.LOAD_CARRIED)], [3]],
    elementwise.build_vectorized_loop: [VECTOR_WIDTHS, [make_loop_body(elementwise.LOAD)], [3]],
    elementwise.build_row_loop: [
        VECTOR_WIDTHS,
        [make_loop_body(elementwise.LOAD_BROADCAST)],
        (3, 20),
    ],
    gather_scatter.build_gather: [],
    gather_scatter.build_scatter_add: [BOOLEANS],
    row_matmul.build_matmul: [VECTOR_WIDTHS, (1, 6), BOOLEANS],
    row_matmul.build_inner_products: [VECTOR_WIDTHS],
    row_matmul.build_zero_unused_lanes: [VECTOR_WIDTHS],
    row_matmul.build_outer_product_sums: [VECTOR_WIDTHS, [4], [3], BOOLEANS],
    vector_matmul.build_inner_products: [VECTOR_WIDTHS, BOOLEANS],
    vector_matmul.build_linear_combinations: [VECTOR_WIDTHS, (1, 4), (1, 2)],
    driver.build_driver: [],
}


@dataclass(frozen=True)
class OpaqueHandle:
    """A wrapper that prevents a microkernel from treating an LLVM operand as text."""

    operand: str

    def __str__(self):
        raise AssertionError(f"the handle {self.operand} was converted to a string")


class RestrictedBuilder:
    """A proxy for `builder` that exposes only `KernelBuilder` members and rejects LLVM IR text."""

    def __init__(self, builder, used_members):
        self._builder = builder
        self._used_members = used_members

    def __getattr__(self, name):
        assert name in BUILDER_MEMBERS, f"KernelBuilder has no member {name}"
        self._used_members.add(name)
        member = getattr(self._builder, name)
        if name == "finish_function":
            return member
        if not callable(member):
            return wrap_operands(member)
        allowed_strings = NATIVE_OPS.values() if name == "call_math_function" else ALLOWED_STRINGS

        def call_method(*args, **kwargs):
            args = [unwrap_operands(x, allowed_strings) for x in args]
            kwargs = {key: unwrap_operands(x, allowed_strings) for key, x in kwargs.items()}
            return wrap_operands(member(*args, **kwargs))

        return call_method


def wrap_operands(value):
    """Return `value` with each LLVM operand string wrapped in an `OpaqueHandle`."""
    if isinstance(value, list | tuple):
        return [wrap_operands(item) for item in value]
    return OpaqueHandle(value) if isinstance(value, str) else value


def unwrap_operands(value, allowed_strings=()):
    """Return `value` with each `OpaqueHandle` replaced by its LLVM operand.

    Raise `AssertionError` for an unwrapped string that is not in `allowed_strings`.
    """
    if isinstance(value, OpaqueHandle):
        return value.operand
    if isinstance(value, str):
        assert value in allowed_strings, f"the string {value!r} was passed to the builder"
    if isinstance(value, list | tuple):
        return [unwrap_operands(item) for item in value]
    if isinstance(value, Iterator):
        return map(unwrap_operands, value)
    if callable(value):  # the body of a loop or of a branch
        return lambda *operands: unwrap_operands(value(*wrap_operands(operands)))
    return value


def build_all_functions():
    """Return the generated code for every combination in `PARAMETER_VALUES`, bypassing caches."""
    return [
        build_function.__wrapped__(*arguments)
        for build_function, parameter_values in PARAMETER_VALUES.items()
        for arguments in product(*parameter_values)
    ]


def get_parameters(method):
    parameters = inspect.signature(method).parameters.values()
    return [(parameter.name, parameter.kind, parameter.default) for parameter in parameters]


@pytest.mark.parametrize(
    ("protocol", "implementation"),
    [(KernelBuilder, LLVMBuilder(lane_count=2, optimize=False)), (Backend, LLVMBackend())],
    ids=["KernelBuilder", "Backend"],
)
def test_llvm_class_has_exactly_the_protocol_members(protocol, implementation):
    public_names = {name for name in dir(implementation) if not name.startswith("_")}
    assert public_names == get_protocol_members(protocol)
    for name in public_names & vars(protocol).keys():
        actual, expected = getattr(type(implementation), name), getattr(protocol, name)
        assert get_parameters(actual) == get_parameters(expected), name


def test_microkernels_use_every_builder_member_and_nothing_else(monkeypatch):
    expected_codes = build_all_functions()
    used_members = set()
    create_builder = backend.create_builder

    def create_restricted_builder(*args, **kwargs):
        return RestrictedBuilder(create_builder(*args, **kwargs), used_members)

    monkeypatch.setattr(backend, "create_builder", create_restricted_builder)
    assert build_all_functions() == expected_codes
    assert used_members == BUILDER_MEMBERS


def test_parameter_values_cover_every_microkernel():
    module_names = [module.name for module in pkgutil.iter_modules(microkernels.__path__)]
    modules = [import_module(f"{microkernels.__name__}.{name}") for name in module_names]
    build_functions = {
        function
        for module in modules
        for name, function in vars(module).items()
        if name.startswith("build_")
    }
    assert build_functions | {driver.build_driver} == PARAMETER_VALUES.keys()


def test_restricted_builder_rejects_llvm_text_and_private_members():
    builder = RestrictedBuilder(backend.create_builder(), used_members=set())
    with pytest.raises(AssertionError, match="the string '%memory' was passed"):
        builder.load_vector("%memory")
    with pytest.raises(AssertionError, match="no member _emit_value"):
        builder._emit_value("ret void")
    with pytest.raises(AssertionError, match="converted to a string"):
        str(builder.memory)
