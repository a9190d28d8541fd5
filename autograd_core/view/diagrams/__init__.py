"""Graphviz diagrams of a computation graph."""
