"""Checks of a model before training, and of convergence after it.

| Module | Purpose |
|---|---|
| `dry_run` | Calls a model without lasting side effects, and explains a call that fails. |
| `model_checks` | Rejects a model, loss or penalty that would silently train incorrectly. |
| `convergence` | Tests whether the weights are at a local minimum. |
| `scaling` | Finds the badly scaled column that most likely caused training to fail. |

`nn.training` calls this package, which imports nothing from `nn.training`.
"""
