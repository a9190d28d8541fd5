"""Inspection of a learner's class for unimplemented methods and nested derivative rules."""

import dis
import functools
import inspect
from types import CodeType
from typing import Any

# Placeholder function bodies. The running interpreter compiles them, since opcodes differ
# between versions of Python.
_PLACEHOLDER_BODIES = ("pass", "...", "pass\n pass", "return", "return 0", "return 0.5")


def get_method_code(cls: type, method: str) -> CodeType | None:
    return getattr(inspect.unwrap(getattr(cls, method, len)), "__code__", None)


def is_implemented(cls: type, method: str) -> bool:
    """Return whether `cls` defines `method` with more than a placeholder body."""
    code = get_method_code(cls, method)
    is_inherited = getattr(cls, method, None) is getattr(object, method, None)
    return not is_inherited and not (code and _is_empty(code))


def find_nested_functions(cls: type, method: str) -> set[CodeType]:
    """Return the code of the non-empty functions, such as `_backward`, in `method` of `cls`."""
    code = get_method_code(cls, method)
    inner_code = [x for x in code.co_consts if isinstance(x, CodeType)] if code else []
    return {
        x for x in inner_code if not x.co_name.endswith(("comp>", "expr>")) and not _is_empty(x)
    }


def _is_empty(code: CodeType) -> bool:
    """Return whether `code` uses only the opcodes of a placeholder body, such as `pass`."""
    return _get_opcodes(code) <= _get_placeholder_opcodes()


def _get_opcodes(code: CodeType) -> set[int]:
    return {instruction.opcode for instruction in dis.get_instructions(code)}


@functools.cache
def _get_placeholder_opcodes() -> set[int]:
    opcodes = set()
    for body in _PLACEHOLDER_BODIES:
        namespace: dict[str, Any] = {}
        exec(f"def placeholder():\n {body}", namespace)
        opcodes |= _get_opcodes(namespace["placeholder"].__code__)
    return opcodes
