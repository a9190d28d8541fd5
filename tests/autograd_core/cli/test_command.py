import os
import subprocess
import sys

import pytest

from autograd_core.cli.command import main


@pytest.fixture(autouse=True)
def empty_working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_command_prints_gradients_and_draws_without_dot_executable(tmp_path):
    command = [sys.executable, "-m", "autograd_core", "a*b + tanh(a)", "a=2", "b=-3", "-o", "g.png"]
    process = subprocess.run(
        command, env={**os.environ, "PATH": ""}, capture_output=True, text=True
    )
    lines = process.stdout.splitlines()
    assert lines[:3] == ["value = -5.03597242", "a.grad = -2.929349175", "b.grad = 2"], (
        process.stderr
    )
    assert b"PNG" in (tmp_path / "g.png").read_bytes()[:8]


@pytest.mark.parametrize(
    ("expression", "expected_value", "expected_grad"),
    [
        ("-x", -2, -1),
        ("-x**2", -4, -4),
        ("-hypot(x, 0)", -2, -1),
        ("sigmoid(x - 2, alpha=4)", 0.5, 1),
        ("where(x > 1, 3*x, x)", 6, 3),
        ("dot([x, 1], [x, 2]) + cos(pi)", 5, 4),
        ("2 / 4", 0.5, 0),
        ("7 % x + 7 // x + floor(x) + lgamma(1)", 6, -3),
        ("9**9**9**9", "inf", 0),
        ("x+" * 900 + "x", 1802, 901),
    ],
    ids=lambda x: str(x)[:20],
)
def test_expression_has_expected_value_and_gradient(
    capsys, tmp_path, expression, expected_value, expected_grad
):
    main([expression, "x=2"])
    assert capsys.readouterr().out.startswith(
        f"value = {expected_value}\nx.grad = {expected_grad}\n"
    )
    assert (tmp_path / "graph.svg").exists()


def test_domain_error_prints_one_line_warning(capsys):
    main(["log(x)", "x=-1"])
    assert capsys.readouterr().err == "warning: log(-1.0) is nan\n"


@pytest.mark.parametrize(
    ("arguments", "expected_message"),
    [
        (["x^2", "x=1"], "write ** in place of ^"),
        (["2x", "x=1"], "write 2*x"),
        (["(x+1)x", "x=1"], "write (x+1)*x"),
        (["2(x+1)", "x=1"], "* is missing"),
        (["1−x", "x=1"], "write - in place of − (minus sign)"),
        (["2×x", "x=1"], "write * in place of ×"),
        (["sin x", "x=1"], "write sin(x)"),
        (["ln(x)", "x=1"], "write log"),
        (["math.sin(x)", "x=1"], "write sin"),
        (["hypot(x)", "x=1"], "write hypot(x, y)"),
        (["x*y", "x=1"], "y=2"),
        (["x +", "x=1"], "is incomplete"),
        (["(x", "x=1"], "unbalanced parentheses"),
        (["x.grad", "x=1"], "not arithmetic"),
        (["open('made', 'w')"], "unknown function open"),
        (["x", "x="], "x=0.5"),
        (["x", "+", "1", "x=1"], "in quotes"),
        (["x", "x=1", "x=2"], "two values"),
        (["x", "x=1", "-o", "g.txt"], ".svg"),
        (["x", "x=1", "-o", "absent/g.svg"], "cannot write absent/g.svg"),
        (["(" * 500 + "x" + ")" * 500, "x=1"], "nested too deeply"),
        (["x+" * 100_000 + "x", "x=1"], "too long"),
        ([], "give an expression"),
    ],
)
def test_invalid_arguments_print_one_line_fix(capsys, tmp_path, arguments, expected_message):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    (line,) = capsys.readouterr().err.splitlines()
    assert expected_message in line and not list(tmp_path.iterdir())


def test_help_lists_supported_functions(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--help"])
    assert "softplus" in capsys.readouterr().out


@pytest.mark.parametrize("option", [["-oout.svg"], ["-o=out.svg"], ["--output=out.svg"]])
def test_output_option_accepts_attached_path(capsys, tmp_path, option):
    main(["-omega*2.5", "omega=1", *option])
    assert "omega.grad = -2.5" in capsys.readouterr().out and (tmp_path / "out.svg").exists()


@pytest.mark.parametrize(
    ("arguments", "exit_code", "expected_output"),
    [(["θ*θ", "θ=3", "-oθ.svg"], 0, rb"\u03b8.grad = 6"), (["θ"], 2, rb"\u03b8=")],
)
def test_non_ascii_name_is_escaped_for_cp1252_stdout(arguments, exit_code, expected_output):
    command = [sys.executable, "-m", "autograd_core", *arguments]
    env = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    process = subprocess.run(command, env=env, capture_output=True)
    assert process.returncode == exit_code and expected_output in process.stdout + process.stderr


def test_formula_option_prints_formulas(capsys):
    main(["a*b + tanh(a) + c", "a=2", "b=-3", "c=0", "--formula"])
    assert capsys.readouterr().out.splitlines()[:4] == [
        "value = a*b + c + tanh(a) = -5.03597242",
        "a.grad = b - tanh(a)**2 + 1 = -2.929349175",
        "b.grad = a = 2",
        "c.grad = 1",
    ]
