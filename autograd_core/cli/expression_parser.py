"""An interpreter for the syntax tree of an arithmetic expression. It does not call `eval`."""

import ast
import math
import operator
import re
import unicodedata
import warnings
from difflib import get_close_matches
from inspect import signature
from typing import Any

from .. import ops, reductions, special
from ..value import Value

MAX_EXPRESSION_LENGTH = 2000

# The elementwise functions that are also methods of `Value`.
_ELEMENTWISE_NAMES = """exp expm1 log log1p log2 log10 sqrt sin cos tan asin acos atan sinh cosh
    tanh asinh acosh atanh erf erfc lgamma digamma log_ndtr sigmoid relu leaky_relu softplus
    floor ceil round sign"""
ELEMENTWISE_FUNCTIONS = {
    name: (vars(ops) | vars(special))[name] for name in _ELEMENTWISE_NAMES.split()
}
_MULTI_ARGUMENT_FUNCTIONS = "atan2 hypot maximum minimum clip where"
_REDUCTION_SIGNATURES = {
    "dot": "[a, b], [c, d]",
    "total": "[a, b]",
    "mean": "[a, b]",
    "logsumexp": "[a, b]",
}
FUNCTIONS = {
    "abs": ops.absolute,
    **ELEMENTWISE_FUNCTIONS,
    **{name: getattr(ops, name) for name in _MULTI_ARGUMENT_FUNCTIONS.split()},
    **{name: getattr(reductions, name) for name in _REDUCTION_SIGNATURES},
}
CONSTANTS = {"pi": math.pi, "e": math.e}

_OPERATORS: dict[type, Any] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Mod: operator.mod,
    ast.FloorDiv: operator.floordiv,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_SYMBOL_REPLACEMENTS = {
    "^": "**",
    "−": "-",
    "–": "-",
    "—": "-",
    "×": "*",
    "·": "*",
    "⋅": "*",
    "÷": "/",
}
_SYMBOL_REPLACEMENTS |= {"²": "**2", "³": "**3", "√": "sqrt(...)"}
_FUNCTION_SYNONYMS = {"ln": "log", "max": "maximum", "min": "minimum", "sum": "total", "pow": "**"}


def evaluate_expression(text: str, variables: dict[str, Value]) -> Value:
    """Return the value of the expression `text`, with its names bound by `variables`.

    Raise ValueError, with a one-line suggested fix, if `text` is invalid.

    >>> evaluate_expression("2*x + 1", {"x": Value(3)}).data
    7.0
    """
    text = " ".join(text.split())
    if not text:
        raise ValueError('give an expression and its values, like "a*b + tanh(a)" a=2 b=-3')
    if len(text) > MAX_EXPRESSION_LENGTH:
        raise ValueError(
            f"the expression is too long, at {len(text):,} characters: "
            f"shorten it to {MAX_EXPRESSION_LENGTH:,}, or write it in Python"
        )
    nodes = [node for node in ast.walk(_parse_expression(text)) if isinstance(node, ast.expr)]
    callees = {node.func for node in nodes if isinstance(node, ast.Call)}
    for node in nodes:  # outermost first, so that an error names `math.sin`, not `math`
        if node not in callees:
            _validate_node(node, text, variables)
    results: dict[ast.expr, Any] = {}
    for node in reversed(nodes):  # each node after its operands
        if node not in callees:
            results[node] = _evaluate_node(node, results, variables)
    y = results[nodes[0]]
    if not isinstance(y, Value | float):
        raise ValueError(
            "the expression must evaluate to one number: try total([...]) or where(...)"
        )
    return y if isinstance(y, Value) else Value(y)


def _parse_expression(text: str) -> ast.AST:
    for symbol, replacement in _SYMBOL_REPLACEMENTS.items():
        if symbol in text:
            symbol_name = "" if symbol.isascii() else f" ({unicodedata.name(symbol).lower()})"
            raise ValueError(f"write {replacement} in place of {symbol}{symbol_name}")
    if "#" in text:  # Python would drop the rest as a comment
        raise ValueError("# is not arithmetic: remove it")
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text, mode="eval")
    except (SyntaxError, RecursionError, MemoryError) as error:
        if not isinstance(error, SyntaxError) or "nested" in error.msg:
            raise ValueError("the expression is nested too deeply: write it in Python") from None
        raise ValueError(_describe_syntax_error(text, error)) from None


def _describe_syntax_error(text: str, error: SyntaxError) -> str:
    """Return an error message with a suggested fix for the syntax `error` in `text`."""
    number_pattern = r"(?<![\w.])(?>\d+\.?\d*(?:[eE][-+]?\d+)?)"
    # Two operands with no operator between them, as in "2x", "(x+1)x" or "sin x".
    left_operand = rf"{number_pattern}|(?:\w*\([^()]*)?\)|\w+(?= )"
    right_operand = r"[^\W\d]\w*|(?<=[ )])[\d.]+"
    if match := re.search(f"({left_operand}) ?({right_operand})", text):
        if match[1] in FUNCTIONS:
            return f"a function call needs parentheses: write {match[1]}({match[2]})"
        return f"a * is missing: write {match[1]}*{match[2]} in place of {match[0]}"
    if text.count("(") != text.count(")"):
        return f"unbalanced parentheses: there are {text.count('(')} ( and {text.count(')')} )"
    if re.match(r"[\w(), ]+=[^=]", text):
        return 'give the expression first, with no =, and then the values: "a*b" a=2 b=3'
    if text[-1] in "+-*/%":
        return f"the expression is incomplete: add a number or a name after {text[-20:]!r}"
    error_index = max(0, (error.offset or 1) - 1)
    excerpt = text[error_index:][:20] or text[-20:]
    return f'invalid syntax at {excerpt!r}: write it as in Python, like "a*b + tanh(a)"'


def _validate_node(node: ast.expr, text: str, variables: dict[str, Value]) -> None:
    """Raise ValueError if `node` is an unsupported operation or an undefined name.

    `variables` holds the user's names, and `text` is the source that the message quotes.
    """
    match node:
        case ast.Name(name) if name in variables or name in CONSTANTS:
            pass
        case ast.Name(name) if name in FUNCTIONS:
            raise ValueError(f"{name} is a function: write {name}(...)")
        case ast.Name(name):
            raise ValueError(f"{name} has no value: add one after the expression, like {name}=2")
        case ast.Call(ast.Name(name)) if name in FUNCTIONS:
            pass
        case ast.Call(ast.Name(name) | ast.Attribute(attr=name)) if name not in variables:
            suggestion = _FUNCTION_SYNONYMS.get(name) or "".join(
                get_close_matches(name.lower(), FUNCTIONS, 1)
            )
            hint = f"write {suggestion}" if suggestion else "--help lists the functions"
            raise ValueError(f"unknown function {ast.get_source_segment(text, node.func)}: {hint}")
        case ast.Call(factor):
            factor_text = ast.get_source_segment(text, factor)
            raise ValueError(
                f"a * is missing: put one between {factor_text:.40} and the ( after it"
            )
        case ast.BinOp(op=op) | ast.UnaryOp(op=op) | ast.Compare(ops=[op]) if (
            type(op) in _OPERATORS
        ):
            pass
        case ast.Constant(int() | float()) | ast.List():
            pass
        case _:
            raise ValueError(
                f"{ast.get_source_segment(text, node):.40} is not arithmetic: "
                "use numbers, names, + - * / ** % // and the functions that --help lists"
            )


def _evaluate_node(node: Any, results: dict[ast.expr, Any], variables: dict[str, Value]) -> Any:
    if isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        return float(str(+node.value))  # via str, an int beyond the float range becomes inf
    if isinstance(node, ast.Name):
        return variables[node.id] if node.id in variables else CONSTANTS[node.id]
    operands = [results[operand] for operand in ast.iter_child_nodes(node) if operand in results]
    if isinstance(node, ast.List):
        return operands
    if not isinstance(node, ast.Call):
        if any(isinstance(operand, list) for operand in operands):
            raise ValueError("[ ] makes a list, for reductions such as total: group with ( )")
        apply_operator = _OPERATORS[type(node.ops[0] if isinstance(node, ast.Compare) else node.op)]
        if isinstance(node, ast.BinOp) and not any(
            isinstance(operand, Value) for operand in operands
        ):
            # On Values, 1/0 is inf. On builtin floats, it raises ZeroDivisionError.
            return apply_operator(*map(Value, operands)).data
        return apply_operator(*operands)
    name = ast.unparse(node.func)
    try:
        return FUNCTIONS[name](*operands, **{str(k.arg): results[k.value] for k in node.keywords})
    except TypeError:
        usage = _REDUCTION_SIGNATURES.get(name) or ", ".join(signature(FUNCTIONS[name]).parameters)
        raise ValueError(f"{name} got invalid arguments: write {name}({usage})") from None
