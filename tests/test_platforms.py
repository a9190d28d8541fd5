"""Tests of per-platform dependencies, missing libraries, and simulated non-Linux platforms."""

import ctypes
import io
import math
import os
import subprocess
import sys
import tomllib
from collections import OrderedDict
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from packaging.requirements import Requirement

import autograd_core as ag
import nn
from autograd_core import Value
from autograd_core.compiler.backends.llvm import loader
from autograd_core.compiler.ir.lowering import NATIVE_OPS
from autograd_core.compiler.microkernels.calling_convention import CALL_ARRAYS
from autograd_core.compiler.runtime import driver, threads
from nn.serialization import storage
from nn.training import monitors

ROOT = Path(__file__).parents[1]


def run_python(*arguments, cwd, **env_overrides):
    """Run Python with `arguments` and `env_overrides`, and return the `CompletedProcess`.

    `cwd` is the working directory, and its modules shadow the installed packages.
    """
    env = os.environ | {"PYTHONPATH": os.pathsep.join([str(cwd), str(ROOT)])} | env_overrides
    command = [sys.executable, *arguments]
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, encoding="cp1252")


@pytest.mark.parametrize(
    ("system", "processor", "darwin_version", "python_version", "expected_packages"),
    [
        ("linux", "x86_64", None, "3.14", ["llvmlite", "pygraphviz"]),
        ("linux", "aarch64", None, "3.15", ["llvmlite", "pygraphviz"]),
        ("linux", "x86_64", None, "3.16", ["pygraphviz"]),
        ("linux", "armv7l", None, "3.15", []),
        ("win32", "AMD64", None, "3.15", ["llvmlite", "pygraphviz"]),
        ("win32", "ARM64", None, "3.14", ["llvmlite"]),
        ("win32", "ARM64", None, "3.15", []),
        ("darwin", "arm64", 24, "3.15", ["llvmlite", "pygraphviz"]),
        ("darwin", "arm64", 20, "3.14", ["pygraphviz"]),
        ("darwin", "x86_64", 24, "3.14", ["pygraphviz"]),
        ("darwin", "x86_64", 19, "3.14", []),
        ("emscripten", "wasm32", None, "3.14", []),
    ],
)
def test_platform_requires_only_packages_with_wheels(
    system, processor, darwin_version, python_version, expected_packages
):
    kernel_version = f"Darwin Kernel Version {darwin_version}.6.0: Mon"
    marker_environment = {
        "sys_platform": system,
        "platform_machine": processor,
        "platform_version": kernel_version if darwin_version else "#1 SMP",
        "platform_python_implementation": "CPython",
        "python_version": python_version,
    }
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    requirements = map(Requirement, project["dependencies"])
    packages = [x.name for x in requirements if x.marker and x.marker.evaluate(marker_environment)]
    assert packages == expected_packages


def test_compiler_does_not_affect_another_llvmlite_client(tmp_path):
    """Run a script that uses llvmlite's global context and symbol table, as Numba does."""
    code = """
import ctypes, os
import llvmlite.binding as llvm
import numpy as np

def compile_and_call(x):
    module = llvm.parse_assembly(
        "declare double @erf(double) "
        "define double @f(double %x) { %y = call double @erf(double %x) ret double %y }"
    )
    target_machine = llvm.Target.from_default_triple().create_target_machine()
    with llvm.create_mcjit_compiler(module, target_machine) as engine:
        engine.finalize_object()
        signature = ctypes.CFUNCTYPE(ctypes.c_double, ctypes.c_double)
        return signature(engine.get_function_address("f"))(x)

environment = dict(os.environ)
llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
assert compile_and_call(9.0) == 1
import autograd_core as ag
assert ag.vmap(lambda x: 2 * x + ag.erf(x + 9))(np.arange(99.0)).sum() == 9801
assert compile_and_call(-9.0) == -1
assert dict(os.environ) == environment
"""
    process = run_python("-c", code, cwd=tmp_path)
    assert (process.returncode, process.stderr) == (0, "")


@pytest.mark.slow
@pytest.mark.parametrize(
    "exception_source",
    ["ModuleNotFoundError('no llvmlite')", "OSError('no libllvmlite.so')", "RuntimeError('old')"],
)
def test_fit_without_llvmlite_trains_and_warns_once(tmp_path, exception_source):
    (tmp_path / "llvmlite.py").write_text(f"raise {exception_source}")
    code = """
import nn
X, y = nn.datasets.moons(100)
model = nn.MLP(2, [4, 1], seed=0)
loss = nn.fit(model, X, y, "bce", epochs=20, validation=(X, y), progress=False).loss
assert loss[-1] < loss[0]
"""
    process = run_python("-W", "always", "-c", code, cwd=tmp_path)
    assert process.returncode == 0, process.stderr
    (warning,) = [line for line in process.stderr.splitlines() if "slow" in line]
    assert exception_source.split("'")[1] in warning and "reinstall" in warning


@pytest.mark.slow
@pytest.mark.parametrize(
    "exception_source",
    ["ModuleNotFoundError('no pygraphviz')", "ImportError('libgobject-2.0.so.0')"],
)
def test_missing_graphviz_allows_text_output_and_names_install_command(tmp_path, exception_source):
    (tmp_path / "pygraphviz.py").write_text(f"raise {exception_source}")
    code = """
import autograd_core as ag
x = ag.Value(3)
print(ag.explain(x * x), ag.paths(x * x, x))
try:
    ag.draw(x * x, "graph.svg")
except ImportError as error:
    print(*error._render_traceback_())
"""
    stdout = run_python("-c", code, cwd=tmp_path, PATH="", PYTHONIOENCODING="cp1252").stdout
    assert "Backward pass" in stdout and "2 paths" in stdout and "apt install graphviz" in stdout
    process = run_python("-m", "autograd_core", "x*x", "x=3", cwd=tmp_path, PATH="")
    (line,) = process.stderr.splitlines()
    assert "apt install graphviz" in line and exception_source.split("'")[1] in line
    assert "x.grad = 6" in process.stdout


@pytest.mark.slow
@pytest.mark.parametrize("script", ["#!/no/such/shell\n", "@echo off\n"])
def test_broken_dot_executable_falls_back_to_pygraphviz(tmp_path, monkeypatch, script):
    pytest.importorskip("pygraphviz", reason="pygraphviz is not installed")
    dot_path = tmp_path / ("dot.bat" if sys.platform == "win32" else "dot")
    dot_path.write_text(script)
    dot_path.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert b"<svg" in ag.draw(Value(2) * 3).pipe()


@pytest.mark.slow
def test_diagrams_and_nn_command_run_without_standard_streams(tmp_path):
    code = """
import os, runpy, sys
import autograd_core as ag
sys.stdout = sys.stderr = None
if os.name != "nt":  # the Windows C runtime aborts on a closed descriptor; pythonw keeps 2 open
    os.close(2)
diagram = ag.draw(ag.Value(2) * 3)
diagram.body += [f"n{i};" for i in range(1001)]  # 1001 nodes trigger a pygraphviz warning
diagram.write("graph.svg")
sys.argv[1:] = ["--epochs", "2"]
runpy.run_module("nn", run_name="__main__")
"""
    assert run_python("-c", code, cwd=tmp_path, PATH="").returncode == 0
    assert (tmp_path / "graph.svg").exists() and (tmp_path / "moons.png").exists()


def test_progress_bar_tolerates_missing_stderr(monkeypatch):
    monkeypatch.setattr(monitors, "PROGRESS_BAR_DELAY_SECONDS", -1.0)
    monkeypatch.setattr(sys, "stderr", None)
    assert nn.fit(nn.MLP(2, [2, 1], seed=0), *nn.datasets.moons(20), "bce", epochs=3).loss


def test_non_ascii_output_is_escaped_for_cp1252_stdout(monkeypatch):
    from nn import course

    def σ(x):
        return ag.sigmoid(x)

    θ = Value(3, label="θ")
    y = θ * θ
    net = nn.Network([("α", "η"), ("η", "ω")], inputs=["α"], outputs=["ω"], activation=σ)
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), "cp1252"))
    print(θ, ag.explain(y), *ag.explain(y), ag.explain(y, wrt=θ), ag.paths(y, θ), *ag.paths(y, θ))
    print(net, *net.neurons.values(), net.parameters(), net.signals([1], [0]))
    print(nn.MLP(1, [1, 1], activation=σ))
    course.check(1, 2, hint="Find ∂y/∂θ.")
    course.check([1, 2], 2, hint="Find δ.")
    stream.flush()
    assert rb"label='\u03b8'" in stream.buffer.getvalue()
    heading, separator, *rows = repr(ag.explain(y, wrt=θ)).splitlines()[1:-1]
    assert {len(row) for row in [heading, *rows]} == {len(separator)}


@pytest.mark.slow
@pytest.mark.parametrize(
    "command",
    [
        ["autograd_core", "θ*θ", "θ=3", "-o", "δ.svg"],
        ["autograd_core", "--help"],
        ["nn", "--epochs", "2", "-o", "δ.png"],
    ],
)
def test_command_prints_to_cp1252_stdout(tmp_path, command):
    process = run_python("-m", *command, cwd=tmp_path, PYTHONIOENCODING="cp1252")
    assert process.returncode == 0 and process.stdout, process.stderr


C_FUNCTION_NAMES = sorted(
    name for name in NATIVE_OPS.values() if hasattr(math, name) and name != "sqrt"
)
OPS_BY_NAME = {name: op for op, name in NATIVE_OPS.items()}


def get_arity(name):
    return 2 if name in ("atan2", "fmod", "hypot", "pow") else 1


@pytest.mark.parametrize("name", C_FUNCTION_NAMES)
def test_compiled_code_resolves_symbols_in_c_library(monkeypatch, name):
    stub_function = ctypes.CFUNCTYPE(ctypes.c_double)(lambda: 42.0)
    monkeypatch.setattr(loader, "_C_LIBRARY", SimpleNamespace(**{name: stub_function}))
    monkeypatch.setattr(loader, "_function_cache", OrderedDict())
    x = 1.5 if name == "acosh" else 0.5
    assert ag.jit(lambda *xs: OPS_BY_NAME[name](*xs))(*[x] * get_arity(name)) == 42


# CPython implements `hypot` and `lgamma` itself, so their results can differ from libm's.
@pytest.mark.parametrize("name", sorted({*C_FUNCTION_NAMES} - {"hypot", "lgamma"}))
def test_compiled_function_is_bit_identical_to_math_module(name):
    f = ag.jit(lambda *xs: OPS_BY_NAME[name](*xs))
    rows = (np.random.default_rng(0).random((3000, get_arity(name))) + (name == "acosh")).tolist()
    assert [f(*row) for row in rows] == [getattr(math, name)(*row) for row in rows]


@pytest.mark.parametrize(
    ("wall_seconds", "cpu_seconds", "expects_backoff"), [(0.007, 0, False), (0.5, 0.5, True)]
)
def test_coarse_cpu_clock_does_not_trigger_thread_backoff(
    monkeypatch, wall_seconds, cpu_seconds, expects_backoff
):
    clocks = SimpleNamespace(
        perf_counter=iter([0, wall_seconds]).__next__, process_time=iter([0, cpu_seconds]).__next__
    )
    monkeypatch.setattr(threads, "time", clocks)
    monkeypatch.setattr(threads, "_CPU_TICK", 1 / 64)
    monkeypatch.setattr(threads, "_busy_until", 0.0)
    monkeypatch.setattr(driver, "bind_call_table", lambda *_: lambda: None)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: {0, 1}, raising=False)
    threads.run_in_parallel(np.zeros((1, CALL_ARRAYS), np.int64))
    assert (threads._busy_until > 0) == expects_backoff


def test_save_to_read_only_directory_fails_without_retry(tmp_path, monkeypatch):
    failing_open = Mock(side_effect=PermissionError(13, "Permission denied"))
    monkeypatch.setattr(storage, "open", failing_open, raising=False)
    with pytest.raises(PermissionError, match="cannot save .*model.json: Permission denied"):
        nn.MLP(1, [1]).save(tmp_path / "model.json")
    assert failing_open.call_count == 1
