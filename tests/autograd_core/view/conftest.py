"""Fixtures for the tests of diagrams and explanations."""

import xml.etree.ElementTree as ET

import pytest

from autograd_core import Value

SVG_NAMESPACE = "{http://www.w3.org/2000/svg}"


class RenderedDiagram:
    """A diagram rendered as SVG, with queries for its visible text and shapes."""

    def __init__(self, diagram):
        self.root = ET.fromstring(diagram.pipe(format="svg"))
        self.text = "\n".join(self.get_text_lines(self.root))

    def get_text_lines(self, element):
        """Return the nonblank lines of text inside `element`."""
        lines = ("".join(text.itertext()).strip() for text in element.iter(SVG_NAMESPACE + "text"))
        return [line for line in lines if line]

    def find_groups(self, css_class):
        """Return the <g> elements whose class list contains `css_class`, such as "node"."""
        groups = self.root.iter(SVG_NAMESPACE + "g")
        return [group for group in groups if css_class in group.get("class", "").split()]

    def get_labels(self, css_class):
        """Return a list of text lines for each <g> element with the class `css_class`."""
        return [self.get_text_lines(group) for group in self.find_groups(css_class)]

    def find_node(self, name):
        """Return the <g> element of the unique node titled `name` or `name = ...`."""
        (node,) = [
            group
            for group in self.find_groups("node")
            if self.get_text_lines(group)[0].split(" = ")[0] == name
        ]
        return node

    def find_shape(self, group):
        """Return the first shape in `group`: the border of a node, or the line of an edge."""
        shape_tags = (SVG_NAMESPACE + "path", SVG_NAMESPACE + "polygon")
        return next(element for element in group if element.tag in shape_tags)


@pytest.fixture
def render_diagram():
    """Return a callable that converts a diagram to a `RenderedDiagram`."""
    return RenderedDiagram


@pytest.fixture
def diamond():
    """Return a dict from name to node for the graph of y = 2x · (x + 4) at x = 3.

    The two paths from `x` to `y` contribute 14 and 6 to `x.grad`.
    """
    x = Value(3)
    double, shifted = x * 2, x + 4
    y = double * shifted
    return locals()
