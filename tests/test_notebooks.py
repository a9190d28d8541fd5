"""Tests that each notebook runs unmodified, with its suggested edits, and with wrong answers.

Cell metadata defines the test cases:

- `suggested_edits`: on a cell whose text suggests edits, a list of `[old, new]` replacements.
- `wrong`: on a cell tagged "check", the source code of each likely wrong answer. The solution is
  in the next cell.
- The tag "varies": on a cell whose output is nondeterministic, such as an elapsed time.
"""

import contextlib
import io
import json
import re
import warnings
from pathlib import Path

import matplotlib
import matplotlib.pyplot
import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK_PATHS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))
LOCAL_PATH_PATTERN = re.compile(
    r"(?<![\w/+])/(home|Users|root|tmp|var|usr|opt|work)/|\b[A-Z]:\\\\|site-packages|ipykernel_\d"
)
SOLUTION_PATTERN = re.compile(r"<details>.*?```python\n(.*?)```.*?</details>", re.S)
INVALID_ANSWERS = ['"seven"', "None", "len", "[1, 2, 3, 4, 5, 6, 7]", "float('nan')"]


def has_tag(cell, tag):
    return tag in cell.metadata.get("tags", [])


def get_stream_text(cell, stream="stdout"):
    return "".join(
        output.text for output in cell.get("outputs", []) if output.get("name") == stream
    )


def assert_outputs_are_clean(cells):
    execution_counts = [cell.execution_count for cell in cells]
    assert execution_counts == list(range(1, len(cells) + 1)), "commit it after Restart and Run All"
    for cell in cells:
        for output in cell.outputs:
            assert output.output_type != "error", cell.source
            assert output.get("name") != "stderr", output.text
            assert not LOCAL_PATH_PATTERN.search(json.dumps(output)), cell.source


def run_cell(source, namespace):
    """Execute `source` in `namespace`, assert at most three warnings, and return the stdout."""
    with (
        contextlib.redirect_stdout(io.StringIO()) as stdout,
        warnings.catch_warnings(record=True, action="default") as warning_records,
    ):
        exec(compile(source, "cell", "exec"), namespace)
    assert len(warning_records) <= 3, (source, str(warning_records[0].message))
    matplotlib.pyplot.close("all")
    return stdout.getvalue()


def check_exercise(exercise_cell, check_cell, solution, namespace):
    """Assert that `check_cell` accepts `solution` and prints a hint for each wrong answer.

    The wrong answers are the `wrong` metadata of `check_cell`, and `INVALID_ANSWERS` assigned to
    each placeholder in `exercise_cell`. All code runs in `namespace`. A hint must have fewer than
    600 characters.
    """
    placeholder_names = re.findall(r"^(\w+) = .*\.\.\.", exercise_cell.source, re.M)
    placeholder_names += re.findall(
        r"^def (\w+)\(.*\n(?: .*\n)*    return \.\.\.", exercise_cell.source, re.M
    )
    invalid_answers = [
        f"{name} = {answer}" for name in placeholder_names for answer in INVALID_ANSWERS
    ]
    assert check_cell.metadata.get("wrong"), check_cell.source
    for answer in [*check_cell.metadata["wrong"], *invalid_answers]:
        run_cell(answer, namespace)
        output = run_cell(check_cell.source, namespace)
        hint = output.partition("Not yet")[2]  # skip any output that precedes the hint
        assert 0 < len(hint) < 600 and "Correct!" not in output, (answer, output)
        assert not re.search(r"\d{12}", hint), (answer, hint)
    run_cell(solution, namespace)
    assert run_cell(check_cell.source, namespace) == "Correct!\n", solution


@pytest.mark.slow
@pytest.mark.parametrize("path", NOTEBOOK_PATHS, ids=lambda path: path.name[:2])
def test_notebook_runs_with_suggested_edits_and_wrong_answers(path, tmp_path, monkeypatch):
    notebook = nbformat.read(path, as_version=4)
    nbformat.validate(notebook)
    cells = notebook.cells
    assert_outputs_are_clean([cell for cell in cells if cell.cell_type == "code"])
    check_cells = [cell for cell in cells if has_tag(cell, "check")]
    assert 2 <= len(check_cells) == sum("<details>" in cell.source for cell in cells)

    # Execute the unmodified notebook in a Jupyter kernel, in an empty directory.
    NotebookClient(notebook, timeout=120, resources={"metadata": {"path": tmp_path}}).execute()
    # Reject only Python warnings: other stderr output, such as font cache logs, varies by machine.
    for cell in cells:
        assert not re.search(r"\w+Warning: ", get_stream_text(cell, "stderr")), cell.source
    assert all(get_stream_text(cell).startswith("Not yet") for cell in check_cells)

    # With every suggested edit applied, the other cells' output must not change.
    matplotlib.use("Agg")
    monkeypatch.chdir(tmp_path)
    namespace = {"__name__": "notebook", "display": lambda *_: None}
    has_run_solution = False
    with matplotlib.rc_context():
        for i, cell in enumerate(cells):
            if cell.cell_type != "code":
                continue
            if has_tag(cell, "check"):
                (solution,) = SOLUTION_PATTERN.findall(cells[i + 1].source)
                check_exercise(cells[i - 1], cell, solution, namespace)
                has_run_solution = True
            elif suggested_edits := cell.metadata.get("suggested_edits"):
                for old_text, new_text in suggested_edits:
                    assert old_text in cell.source
                    run_cell(cell.source.replace(old_text, new_text, 1), namespace)
            else:
                stdout = run_cell(cell.source, namespace)
                assert (
                    stdout == get_stream_text(cell) or has_run_solution or has_tag(cell, "varies")
                ), cell.source
