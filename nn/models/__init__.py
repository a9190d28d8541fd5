"""Models, written as scalar code that contains no derivatives.

- `module`: the base class. It finds parameters with `leaves`, stores the metadata classes of
  `bookkeeping`, and inherits `predict`, `save` and `draw` from `shortcuts`.
- `layers`: the neuron, the layer, the multilayer perceptron and `Sequential`.
- `network`: neurons in any acyclic topology.
- `embedding`: a vector for each token.
- `preprocessing`: the input scalers.
- `activations`: the named activation functions.
- `activation_records`: the log of each neuron's inputs and output, for diagrams.
- `columns`: validation of a DataFrame's column order.
"""
