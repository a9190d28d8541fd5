import ast
import inspect
import os
import subprocess
import sys
from pathlib import Path

import pytest

import nn
from nn.models.shortcuts import ModuleShortcuts

ROOT = Path(nn.__file__).parents[1]


@pytest.mark.slow
def test_command_trains_model_and_writes_png(tmp_path):
    stdout = subprocess.check_output([sys.executable, "-m", "nn"], cwd=tmp_path, text=True)
    assert "Accuracy on training points: 100" in stdout
    assert (tmp_path / "moons.png").read_bytes().startswith(b"\x89PNG")


def test_import_and_fit_load_no_plotting_library():
    code = "import sys, nn; nn.fit(nn.Neuron(1), [0], [1], epochs=1); print(*sys.modules)"
    stdout = subprocess.check_output([sys.executable, "-c", code], cwd=ROOT, text=True)
    assert not {"matplotlib", "graphviz", "tqdm"} & set(stdout.split())


@pytest.mark.parametrize("method_name", ["predict", "classify", "save", "signals", "draw"])
def test_module_shortcut_is_documented_and_defined_in_class_body(method_name):
    """Check that `method_name` is defined in a class body, which go-to-definition requires."""
    parameter_names = {
        node.name: [argument.arg for argument in node.args.args]
        for node in ast.walk(ast.parse(inspect.getsource(ModuleShortcuts)))
        if isinstance(node, ast.FunctionDef)
    }
    method = getattr(nn.Module, method_name)
    assert method is vars(ModuleShortcuts)[method_name]
    assert method.__doc__
    assert parameter_names[method_name] == list(inspect.signature(method).parameters)


def test_command_escapes_output_path_for_cp1252_stdout(tmp_path):
    command = [sys.executable, "-m", "nn", "--epochs", "1", "-o", "θ"]
    environment = os.environ | {"PYTHONIOENCODING": "cp1252", "PYTHONPATH": str(ROOT)}
    stdout = subprocess.check_output(command, cwd=tmp_path, env=environment)
    assert stdout.rstrip().endswith(rb"in \u03b8.png")
    assert [file.name for file in tmp_path.iterdir()] == ["θ.png"]
