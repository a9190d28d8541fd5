"""Tests that `inspect.signature` and mypy can read the signatures of the public API."""

import inspect
import subprocess
import sys
from pathlib import Path

import pytest

import autograd_core
import nn

ROOT = Path(__file__).parents[1]


@pytest.mark.parametrize("package", [autograd_core, nn], ids=lambda package: package.__name__)
def test_public_signatures_can_be_inspected(package):
    """Check that no annotation in `package` uses a name imported only under `TYPE_CHECKING`.

    `inspect.signature` evaluates annotations, so an undefined name raises `NameError`.
    """
    members = [getattr(package, name) for name in package.__all__]
    classes = filter(inspect.isclass, members)
    members += [method for cls in classes for _, method in inspect.getmembers(cls)]
    signatures = [inspect.signature(member) for member in members if inspect.isfunction(member)]
    assert len(signatures) > 50


@pytest.mark.slow
def test_jit_preserves_signature_for_mypy(tmp_path):
    source = """
from autograd_core import Value, jit

@jit
def scale(x: Value, factor: float = 2.0) -> Value:
    return x * factor

reveal_type(scale(Value(1)))
scale(Value(1), factor="2")
"""
    # Type-checking `jit` needs no site packages, and parsing their stubs dominates mypy's runtime.
    options = ["--no-site-packages", "--ignore-missing-imports", "--follow-imports=silent"]
    options += ["--config-file=", f"--cache-dir={tmp_path}"]
    command = [sys.executable, "-m", "mypy", *options, "-c", source]
    mypy_output = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    assert 'Revealed type is "autograd_core.value.Value"' in mypy_output
    assert 'Argument "factor" to "scale" has incompatible type "str"' in mypy_output
