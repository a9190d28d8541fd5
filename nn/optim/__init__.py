"""Optimization algorithms. They operate on weights and objectives, not on models or data.

- `optimizers`: SGD, Adam and Rprop, which update each weight from its own gradient.
- `descent`: the iteration of the full-batch methods, including Levenberg-Marquardt.
- `directions`: the search directions of steepest descent, conjugate gradients, BFGS and Newton.
- `line_search`: the step size along a search direction.
- `minimization`: `minimize`, which runs a full-batch method on any function.
- `optimality`: the test of whether `minimize` stopped at a minimum.
"""
