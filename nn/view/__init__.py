"""Diagrams, plots and animations of a model. Each module is imported lazily, on first use.

`signals` records one example's forward pass, and `topology` arranges its neurons in columns. Using
both, `diagram` draws the network, and `animation` implements `watch`, which animates training.
`boundary` plots the decision regions of a classifier.
"""
