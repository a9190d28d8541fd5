"""Functional differentiation: derivatives are returned, and no `.grad` is changed.

    chain_rule.py    forward and reverse mode over a graph of `Value`s, and `gradients`
    transforms.py    `grad`, `value_and_grad`, `jacobian`, `hessian`, `jvp` and `hvp`
    evaluation.py    one call of the user's function, linearized for those transforms
    transformed_function.py
                     the base class of a transformed function, which `jit` and `vmap` share
    gradcheck.py     comparison of derivatives with finite differences

Arguments and results may be pytrees, which are nested containers of numbers and arrays:

    pytree.py        `tree_flatten`, `tree_unflatten`, `tree_map` and `data`
    containers.py    the container types that those functions traverse
    raveling.py      conversion between a pytree and one flat list of scalars

This file imports nothing, because `chain_rule` must load without NumPy.
"""
