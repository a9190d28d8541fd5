"""Diagrams of a computation graph, and step-by-step explanations of its backward pass."""

from . import palette
from .diagrams.diagram import Diagram
from .diagrams.drawing import draw
from .diagrams.markup import format_markup, stack_lines
from .explanation.steps import explain
from .model.graph import get_operand_data
from .model.layering import assign_layers, group_by_layer
from .model.paths import paths
from .model.text import format_number, format_table, make_printable, sanitize_text

__all__ = [
    "Diagram",
    "assign_layers",
    "draw",
    "explain",
    "format_markup",
    "format_number",
    "format_table",
    "get_operand_data",
    "group_by_layer",
    "make_printable",
    "palette",
    "paths",
    "sanitize_text",
    "stack_lines",
]
