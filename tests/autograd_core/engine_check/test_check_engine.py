import io
import sys

import pytest

from autograd_core import Value, check_engine
from tests.autograd_core.engine_check.sample_engines import (
    ATTRIBUTE_RENAMES,
    ClosureValue,
    LocalGradValue,
    mutate_engine,
)

WRAP_CONSTANT_SOURCE = (
    "        other = other if isinstance(other, ClosureValue) else ClosureValue(other)\n"
)
BACKWARD_LOOP = "for node in reversed(order):\n            node._backward()"
DEPTH_FIRST_BACKWARD = """def visit_children(node):
            node._backward()
            for child in node._prev:
                visit_children(child)
        visit_children(self)"""
BREADTH_FIRST_BACKWARD = """queue = [self]
        for node in queue:
            node._backward()
            queue += [child for child in node._prev if child not in queue]"""
RECURSIVE_BACKWARD = (
    "self._backward()\n        for child in self._prev:\n            child.backward()"
)
VISIT_BY_DATA_REPLACEMENTS = [
    ("node not in visited", "node.data not in visited"),
    ("add(node)", "add(node.data)"),
]


def get_statuses(cls):
    return {
        expression: (value_status, gradient_status)
        for expression, value_status, gradient_status, _ in check_engine(cls).rows
    }


@pytest.mark.slow
@pytest.mark.parametrize(
    "cls",
    [
        Value,
        ClosureValue,
        LocalGradValue,
        *(mutate_engine(cls, *ATTRIBUTE_RENAMES[cls]) for cls in ATTRIBUTE_RENAMES),
    ],
    ids=lambda cls: cls.__name__,
)
def test_correct_engine_has_no_faults(cls):
    assert check_engine(cls).faults == []
    statuses = get_statuses(cls)
    assert statuses["a / b"] == statuses["a.tanh()"] == ("right", "right")
    assert statuses["y.backward()"] == ("", "right")


def test_reference_engine_passes_every_category():
    assert {status for pair in get_statuses(Value).values() for status in pair} == {"right", ""}


@pytest.mark.slow
@pytest.mark.parametrize("cls", [ClosureValue, LocalGradValue])
def test_missing_method_is_not_a_fault(cls):
    all_method_names = [name for name, x in vars(cls).items() if callable(x)]
    for i, name in enumerate(all_method_names):
        for method_names in (
            all_method_names[:i],
            [*all_method_names[:i], "backward"],
            set(all_method_names) - {name},
        ):
            assert check_engine(mutate_engine(cls, method_names=method_names)).faults == [], (
                method_names
            )


def test_partial_engine_has_partial_statuses():
    basic_methods = ["__init__", "__add__", "__mul__", "tanh"]
    rule_removals = [(f"{x}._backward = ", "") for x in ("total", "product", "tanh_out")]
    rule_removals += [("self._backward = lambda: None", ""), (WRAP_CONSTANT_SOURCE, "")]
    engine_without_grad = mutate_engine(
        ClosureValue, *rule_removals, ("self.grad = 0.0", ""), method_names=basic_methods
    )
    for cls in (
        engine_without_grad,
        mutate_engine(ClosureValue, *rule_removals, method_names=basic_methods),
    ):
        assert check_engine(cls).faults == []
        assert get_statuses(cls)["a * b"] == ("right", "not written yet")
    statuses = get_statuses(
        mutate_engine(ClosureValue, (WRAP_CONSTANT_SOURCE, ""), method_names=basic_methods)
    )
    assert statuses["a * b"] == ("right", "right")
    assert statuses["y.backward()"][1] == statuses["a * 2"][0] == "not written yet"
    assert statuses["2 * a"][0] == "not written yet"


@pytest.mark.slow
@pytest.mark.parametrize(
    "body", ["pass", "...", '"To do."', "return None", "raise NotImplementedError"]
)
@pytest.mark.parametrize("signature", ["exp(self)", "backward(self)", "propagate_tanh()"])
def test_placeholder_body_is_reported_as_not_implemented(signature, body):
    indent = " " * (12 if signature == "propagate_tanh()" else 8)
    placeholder = f"def {signature}:\n{indent}{body}\n{indent[4:]}def unused(self):"
    replacements = [(f"def {signature}:", placeholder)]
    if signature == "propagate_tanh()":
        replacements = [("self.grad += tanh_out.grad * (1 - tanh_out.data**2)", body)]
    report = check_engine(mutate_engine(ClosureValue, *replacements))
    assert report.faults == [] and "not written yet" in str(report)


RULE_FAULTS = [
    ("self.grad += total", "self.grad = total", ["`__add__`", "`+=`"]),
    ("other.grad += total", "other.grad = total", ["`__add__`", "`+=`", "y = a + a"]),
    ("self.grad += product", "self.grad = product", ["`__mul__`", "`+=`"]),
    ("self.grad += exp_out", "self.grad = exp_out", ["`exp`", "`+=`", "a.exp() + a.exp()"]),
    ("self.grad += power", "self.grad = power", ["`__pow__`", "`+=`"]),
    ("+= total.grad", "+= 1", ["`__add__`", "upstream"]),
    ("product.grad * ", "", ["`__mul__`", "upstream"]),
    ("tanh_out.grad * ", "", ["`tanh`", "upstream"]),
    ("product.grad * other.data", "product.grad * self.data", ["`__mul__`", "a.grad = 3"]),
    ("product.grad * other.data", "product.grad * other", ["`__mul__`", "`.data`"]),
    ("(n - 1)", "n", ["`__pow__`", "derivative"]),
    ("1 - tanh_out.data**2", "1 - self.data**2", ["`tanh`", "derivative"]),
    ("1 - tanh_out.data**2", "1.001 - tanh_out.data**2", ["`tanh`", "derivative"]),
    ("self.grad += log_out", "self.grad -= log_out", ["`log`", "sign"]),
    (" if self.data > 0 else 0", "", ["`relu`", "-1.5"]),
    ("= propagate_mul\n", "= propagate_mul()\n", ["`__mul__`", "without parentheses"]),
    ("= propagate_tanh\n", "= propagate_tanh()\n", ["`tanh`", "without parentheses"]),
    ("total._backward = propagate_add", "", ["`__add__`", "never runs"]),
    (
        "exp_out._backward = propagate_exp",
        "exp_out.backward_ = propagate_exp",
        ["`exp`", "never runs"],
    ),
    ("tanh_out._backward =", "self._backward =", ["`tanh`", "store the rule itself"]),
    ('(self,), "tanh"', '(), "tanh"', ["`tanh`", "children"]),
    ('(self, other), "*"', '(self,), "*"', ["`__mul__`", "children"]),
    ("return self * -1", "return ClosureValue(-self.data)", ["`__neg__`"]),
    ('(self,), "log"', '(self), "log"', ["`log`", "comma"]),
    ("self.data + other.data", "self.data - other.data", ["`__add__`", "y.data = -1"]),
    ("self.data * other.data", "self.data * other", ["`__mul__`"]),
    ("other**-1", "other**-2", ["`__truediv__`", "y.data"]),
    ("return -self + number", "return self - number", ["`__rsub__`", "`other` has to come first"]),
    ("return self**-1 * number", "return self / number", ["`__rtruediv__`", "come first"]),
    ("return -self + number", "return number - self", ["`__rsub__`", "does not terminate"]),
    ("return self * -1", "return 0 - self", ["`__neg__`", "does not terminate"]),
    ("return product", "", ["`__mul__`", "y = None", "`return`"]),
    ("return relu_out", "return relu_out.data", ["`relu`", "`return`"]),
    ("return relu_out", "self.data = 9; return relu_out", ["`relu`", "a.data = 9"]),
    ("math.exp", "maths.exp", ["`exp`", "NameError", "exp_out = ClosureValue(maths.exp("]),
    ("return log_out", "raise SystemExit", ["`log`", "SystemExit"]),
    (WRAP_CONSTANT_SOURCE + "        product", "        product", ["`__mul__`", "wrap"]),
    ("self.grad = 0.0", "self.grad = 1.0", ["`__init__`", "0.0"]),
    ("self.grad = 0.0", "self.grad = None", ["`__init__`", "0.0"]),
    ("self.grad = 0.0", "", ["`__init__`", "0.0"]),
    ("self.data = data", "self.number = data", ["`__init__`", "self.data"]),
    ("self.data = data", "self.data = date", ["`__init__`", "NameError"]),
]
BACKWARD_FAULTS = [
    ("self.grad = 1.0", "", ["self.grad = 1.0"]),
    ("reversed(order)", "order", ["reversed", "(a + b) + c"]),
    ("node not in visited", "True", ["topological order", "visited"]),
    (BACKWARD_LOOP, DEPTH_FIRST_BACKWARD, ["topological order", "recurse"]),
    (BACKWARD_LOOP, BREADTH_FIRST_BACKWARD, ["topological order", "before both"]),
    (BACKWARD_LOOP, RECURSIVE_BACKWARD, ["topological order", "again"]),
    (BACKWARD_LOOP, "self._backward()", ["topological order"]),
    ("node._backward()", "node._backward", ["exactly once"]),
    ("node._backward()", "node.backward()", ["does not terminate", "again"]),
    (
        "visit_node(child)",
        "visit_node(child); visited.clear(); visit_node(node)",
        ["does not terminate"],
    ),
    ("visit_node(self)", "while True: pass", ["does not terminate"]),
    ("order.append", "order.add", ["AttributeError", "order.add(node)"]),
]


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new", "expected_phrases"), RULE_FAULTS + BACKWARD_FAULTS)
def test_single_mutation_is_diagnosed_as_one_fault(old, new, expected_phrases):
    (fault,) = check_engine(mutate_engine(ClosureValue, (old, new))).faults
    assert [phrase for phrase in expected_phrases if phrase not in fault] == [], fault
    assert ("Look at `backward`:" in fault) == ((old, new, expected_phrases) in BACKWARD_FAULTS)


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new", "expected_phrases"), RULE_FAULTS + BACKWARD_FAULTS)
def test_fault_is_detected_with_nonstandard_attribute_names(old, new, expected_phrases):
    cls = mutate_engine(ClosureValue, (old, new), *ATTRIBUTE_RENAMES[ClosureValue])
    (fault,) = check_engine(cls).faults
    assert (
        "`backward`" if (old, new, expected_phrases) in BACKWARD_FAULTS else expected_phrases[0]
    ) in fault


@pytest.mark.slow
@pytest.mark.parametrize("rename_attributes", [False, True])
@pytest.mark.parametrize(
    ("old", "new", "expected_phrases"),
    [
        ("child.grad +=", "child.grad =", ["`backward`", "`+=`", "y = a + a"]),
        ("local_grad * node.grad", "local_grad", ["`backward`", "upstream"]),
        ("node not in order", "True", ["`backward`", "topological order"]),
        ("reversed(order)", "order", ["`backward`", "reversed"]),
        ("self.grad = 1\n", "\n", ["`backward`", "self.grad = 1.0"]),
        ("(other.data, self.data)", "(self.data, other.data)", ["`__mul__`", "derivative"]),
        ("(exp_out,)", "(exp_out)", ["`exp`", "comma"]),
        ("(exp_out,)", "(self.data,)", ["`exp`", "derivative"]),
    ],
)
def test_fault_is_diagnosed_in_local_grad_engine(old, new, expected_phrases, rename_attributes):
    (fault,) = check_engine(
        mutate_engine(
            LocalGradValue, (old, new), *ATTRIBUTE_RENAMES[LocalGradValue] * rename_attributes
        )
    ).faults
    assert [phrase for phrase in expected_phrases if phrase not in fault] == [], fault


def test_fault_message_quotes_reproducible_result():
    premature_call_mutation = ("= propagate_mul\n", "= propagate_mul()\n")
    (fault,) = check_engine(mutate_engine(ClosureValue, premature_call_mutation)).faults
    assert "y.backward()` raises TypeError: 'NoneType' object is not callable" in fault
    (fault,) = check_engine(
        mutate_engine(ClosureValue, premature_call_mutation, method_names=["__init__", "__mul__"])
    ).faults
    assert "a.grad = 0" in fault and "y.backward()" not in fault


def test_children_set_with_local_grads_is_a_fault():
    (fault,) = check_engine(
        mutate_engine(LocalGradValue, ("= children, l", "= set(children), l"))
    ).faults
    assert "tuple" in fault


def test_visited_set_keyed_by_data_is_a_fault():
    (fault,) = check_engine(mutate_engine(ClosureValue, *VISIT_BY_DATA_REPLACEMENTS)).faults
    assert "identity" in fault


def test_systematic_fault_is_reported_once():
    (fault,) = check_engine(mutate_engine(ClosureValue, (".grad +=", ".grad ="))).faults
    assert "`__add__`, `__mul__`, `__pow__`, `exp`, `log`, `tanh` and `relu`" in fault


def test_independent_faults_are_reported_in_dependency_order():
    replacements = [("(n - 1)", "n"), ("self.grad = 1.0", ""), ("other**-1", "other**-2")]
    report = check_engine(mutate_engine(ClosureValue, *replacements))
    faulty_methods = [fault.split("Look at `")[1].split("`")[0] for fault in report.faults]
    assert faulty_methods == ["backward", "__pow__", "__truediv__"]
    assert ("2 / a", "right", "waiting", "needs a ** 3") in report.rows


def test_missing_reflected_operator_is_named():
    report = check_engine(mutate_engine(ClosureValue, ("__rtruediv__", "__rdiv__")))
    assert ("2 / a", "not written yet", "", "add __rtruediv__") in report.rows
    assert ("a.sigmoid()", "waiting", "", "needs 2 / a") in report.rows


def test_check_suppresses_output_and_restores_trace_function(capsys):
    trace_function = sys.gettrace()
    assert (
        check_engine(
            mutate_engine(ClosureValue, ("visited.add(node)", "visited.add(node); print(1)"))
        ).faults
        == []
    )
    assert capsys.readouterr().out == "" and sys.gettrace() is trace_function


def test_instance_argument_is_rejected():
    with pytest.raises(TypeError, match="class itself"):
        check_engine(ClosureValue(2))


def test_report_escapes_user_text_in_html_and_cp1252(monkeypatch):
    cls = mutate_engine(ClosureValue, ("return log_out", "raise ValueError('<img src=x>θ')"))
    cls.__name__ = "<script>"
    report = check_engine(cls)
    report_html = report._repr_html_()
    assert "&lt;img" in report_html and "<img" not in report_html and "<script" not in report_html
    monkeypatch.setattr(sys, "stdout", io.TextIOWrapper(io.BytesIO(), encoding="cp1252"))
    assert rb"\u03b8" in str(report).encode("cp1252")
