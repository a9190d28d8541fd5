"""Evaluation of a model over the rows of a table, for prediction and for training.

Each module imports only modules above it in this table.

| Module | Purpose |
|---|---|
| `rows` | Runs scalar code on each row of a table, compiled or eagerly. |
| `inference` | `predict`. |
| `thresholds`, `labels` | `classify`, and the labels and threshold that `fit` records for it. |
| `objective` | The loss and its derivatives, as functions of an array of weights. |
| `trainer` | The protocol of an algorithm that minimizes an objective. |
| `steps`, `minibatch` | The trainer for an `Optimizer`, such as Adam. |
| `full_batch` | The trainer for a full-batch method, such as BFGS. |
| `history` | The result of `fit`. |
| `monitors` | Early stopping, the progress bar and the observer protocol. |
| `options` | The options of `fit`, and the optimizer and parameters that they select. |
| `run` | The epoch loop, and the final weights and status. |
| `fitting` | `fit`, which validates its arguments, checks the model and starts a run. |
| `defaults` | The estimators' hyperparameters, and their search for a weight decay. |
"""
