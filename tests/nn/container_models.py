"""A model that stores parameters in a `Series` and a slot, which `use_basic_search` excludes."""

import pandas as pd

import nn
from autograd_core import Value


class SeriesModel(nn.Module):
    __slots__ = ("scale",)

    def __init__(self):
        self.coefficients = pd.Series({"a": Value(1), "b": Value(2)})
        self.bias, self.scale = Value(3), Value(4)

    def parameters(self):
        return [*super().parameters(), *self.coefficients]

    def __call__(self, x):
        return self.scale * (self.coefficients["a"] * x[0] + self.coefficients["b"]) + self.bias
