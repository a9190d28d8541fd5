"""A parametrization that runs a test both eagerly and compiled."""

import pytest

import autograd_core as ag

# The test receives `maybe_jit`, which is either the identity or `jit`.
EAGER_AND_JIT = pytest.mark.parametrize("maybe_jit", [lambda f: f, ag.jit], ids=["eager", "jit"])
