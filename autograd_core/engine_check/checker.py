"""`EngineChecker`, which tests the value and then the gradient of each category separately."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass, field

from ..view.model.external_engine import (
    as_number,
    get_children,
    get_local_grads,
    has_children_attribute,
)
from . import faults
from .cases import (
    ADD,
    BACKWARD,
    BACKWARD_CASES,
    LEAF,
    MULTIPLY,
    OPERATIONS,
    VARIABLE_POWER,
    Case,
    Category,
    find_sibling,
)
from .comparison import (
    BACKWARD_CALL,
    Failure,
    compute_reference,
    find_gradient_failure,
    find_value_failure,
    is_close,
)
from .faults import FaultKind
from .introspection import find_nested_functions, get_method_code, is_implemented
from .runner import (
    BackwardPass,
    CaseResult,
    run_case,
    run_engine_backward,
    run_seeded_backward,
    run_substitute_backward,
)

# The statuses, as the report shows them
PASSED = "right"
FAILED = "wrong"
NOT_IMPLEMENTED = "not written yet"
BLOCKED = "waiting"
NOT_TESTED = ""


@dataclass
class CategoryResult:
    """The test result of one category: the statuses of its value and gradient, and any failure."""

    category: Category
    value_status: str = NOT_TESTED
    gradient_status: str = NOT_TESTED
    failure: Failure | None = None
    # The categories whose faults also cause this category to fail
    dependencies: set[Category] = field(default_factory=set)
    note: str = ""

    @property
    def status(self) -> str:
        is_value_ok = self.value_status in (PASSED, NOT_TESTED)
        return self.gradient_status if is_value_ok else self.value_status


class EngineChecker:
    """A test runner that diagnoses the faults of the learner's class `cls`.

    A derivative rule passes if it yields the correct gradient under either of two backward passes:
    the engine's own, or a correct substitute. A fault in `backward()` therefore does not fail every
    rule.
    """

    def __init__(self, cls: type) -> None:
        self.cls = cls
        error = run_case(cls, LEAF.cases[0], run_engine_backward).error
        is_placeholder = isinstance(error, NotImplementedError)
        self.has_backward = is_implemented(cls, "backward") and not is_placeholder
        self.has_substitute = self._can_substitute_backward()
        self.backward_passes: list[BackwardPass] = []
        if self.has_substitute:
            self.backward_passes.append(run_substitute_backward)
        if self.has_backward:
            self.backward_passes.append(run_engine_backward)

    def check_all(self) -> dict[Category, CategoryResult]:
        """Return the result of every category, or only of `LEAF` if no node can be created."""
        leaf_result = self._check_leaf()
        if leaf_result.value_status != PASSED:
            return {LEAF: leaf_result}
        operations = {category: self._check_operation(category) for category in OPERATIONS}
        backward_result = self._check_backward(operations)
        dependents = [*operations.values(), backward_result]

        if leaf_result.failure:
            has_failed_gradient = any(x.gradient_status == FAILED for x in dependents)
            has_initial_grad_fault = leaf_result.failure.fault is faults.NONZERO_INITIAL_GRAD
            is_grad_missing = leaf_result.failure.result.grads["a"] is None
            if has_initial_grad_fault and operations[ADD].gradient_status == PASSED:
                # The engine's backward() initializes the grads.
                leaf_result = CategoryResult(LEAF, PASSED, PASSED)
            elif is_grad_missing and not has_failed_gradient:
                leaf_result = CategoryResult(LEAF, PASSED, NOT_IMPLEMENTED, note="add self.grad")
        for result in dependents:
            if leaf_result.failure:
                result.dependencies.add(LEAF)
            if backward_result.failure and not self.has_substitute:
                result.dependencies.add(BACKWARD)
        return {LEAF: leaf_result, BACKWARD: backward_result, **operations}

    def _can_substitute_backward(self) -> bool:
        """Return whether `run_substitute_backward` can run the derivative rules of `cls`.

        The nodes must store their rules in the attributes that micrograd or microgpt uses.
        """
        nodes = [run_case(self.cls, category.cases[0]).y for category in (LEAF, ADD, MULTIPLY)]
        stores_rules = any(hasattr(y, "_backward") or hasattr(y, "_local_grads") for y in nodes)
        has_unknown_format = any(
            getattr(y, "_local_grads", None) and not get_local_grads(y) for y in nodes
        )
        if not stores_rules or has_unknown_format or not any(map(has_children_attribute, nodes)):
            return False
        # If only the engine's own pass is correct, the attributes have different semantics.
        return not self.has_backward or not any(
            self._test_gradient(case, backward_passes=[run_substitute_backward])
            and not self._test_gradient(case, backward_passes=[run_engine_backward])
            for case in (Case("y = (a + b) + c"), Case("y = (a * b) * c"))
        )

    def _test_gradient(
        self,
        case: Case,
        fault: FaultKind = faults.WRONG_DERIVATIVE,
        backward_passes: list[BackwardPass] | None = None,
    ) -> Failure | None:
        """Return the failure of `case`, or None if any of `backward_passes` is correct on it.

        `fault` is the default diagnosis for a wrong gradient.
        """
        failures = []
        for backward_pass in backward_passes or self.backward_passes:
            result = run_case(self.cls, case, backward_pass)
            failure = find_gradient_failure(self.cls, result, fault)
            if failure is None:
                return None
            failures.append(failure)
        # The diagnosis comes from the first pass, the substitute, which isolates the rule. The
        # description comes from the engine's own pass, which the learner can reproduce.
        description = failures[-1].description
        if not self.has_backward:
            replacement = "`, with its rules run from y.grad = 1,"
            description = description.replace(f"{BACKWARD_CALL}`", replacement)
        diagnosis = failures[-1] if failures[-1].fault is faults.MISSING_COMMA else failures[0]
        return diagnosis._replace(description=description)

    def _check_leaf(self) -> CategoryResult:
        has_constructor = any(is_implemented(self.cls, name) for name in ("__init__", "__new__"))
        result = run_case(self.cls, LEAF.cases[0])
        if not has_constructor or isinstance(result.error, NotImplementedError):
            return CategoryResult(LEAF, NOT_IMPLEMENTED, note="add __init__")
        if failure := find_value_failure(self.cls, result):
            fault = failure.fault if result.error else faults.MISSING_DATA
            return CategoryResult(LEAF, FAILED, failure=failure._replace(fault=fault))

        product = run_case(self.cls, MULTIPLY.cases[0]).y
        grad = result.grads["a"]
        if isinstance(get_children(product), Set) and get_local_grads(product):
            description = "`y = a * b` may give a the local derivative that belongs to b."
            failure = Failure(result, description, faults.UNORDERED_CHILDREN)
        elif not is_close(grad, 0):
            grad_description = (
                "no number in a.grad" if as_number(grad) is None else f"a.grad = {grad}"
            )
            description = f"`a = {self.cls.__name__}(3.0)` starts with {grad_description}."
            failure = Failure(result, description, faults.NONZERO_INITIAL_GRAD)
        return CategoryResult(LEAF, PASSED, FAILED if failure else PASSED, failure)

    def _check_operation(self, category: Category) -> CategoryResult:
        if not is_implemented(self.cls, category.method):
            return CategoryResult(category, NOT_IMPLEMENTED, note=f"add {category.method}")
        for case in category.cases:
            if failure := find_value_failure(self.cls, run_case(self.cls, case)):
                return self._classify_value_failure(category, failure)
        if not self.backward_passes:
            return CategoryResult(category, PASSED, NOT_IMPLEMENTED)
        for failure in self._run_gradient_tests(category):
            if failure:
                return self._classify_gradient_failure(category, failure)
        return CategoryResult(category, PASSED, PASSED)

    def _classify_value_failure(self, category: Category, failure: Failure) -> CategoryResult:
        result = failure.result
        if isinstance(result.error, NotImplementedError):
            return CategoryResult(category, NOT_IMPLEMENTED, note=f"add {category.method}")
        if category is VARIABLE_POWER and as_number(result.data.get("y")) is None:
            return CategoryResult(category, NOT_IMPLEMENTED)
        if self._is_constant_rejected(category, result.error):
            failure = failure._replace(fault=faults.UNWRAPPED_CONSTANT)
            note = failure.fault.title
            return CategoryResult(category, NOT_IMPLEMENTED, failure=failure, note=note)
        if category.method.startswith("__r") and failure.fault is faults.WRONG_VALUE:
            swapped_expression = " ".join(reversed(category.expression.split()))
            swapped_case = Case(f"y = {swapped_expression}", result.case.point)
            if is_close(result.data["y"], compute_reference(swapped_case).data["y"]):
                failure = failure._replace(fault=faults.SWAPPED_OPERANDS)
        dependencies = self._find_dependencies(category, result)
        return CategoryResult(category, FAILED, failure=failure, dependencies=dependencies)

    def _is_constant_rejected(self, category: Category, error: BaseException | None) -> bool:
        """Return whether `error` shows that the method of `category` accepts only node operands."""
        sibling = find_sibling(category)
        if sibling is None or not category.has_constant:
            return False
        is_rejection = isinstance(error, AttributeError | TypeError | ValueError | AssertionError)
        return is_rejection and not run_case(self.cls, sibling.cases[0]).error

    def _classify_gradient_failure(self, category: Category, failure: Failure) -> CategoryResult:
        result = failure.result
        if isinstance(result.error, NotImplementedError):
            return CategoryResult(category, PASSED, NOT_IMPLEMENTED)
        if category is VARIABLE_POWER and not result.error and not result.grads["b"]:
            note = "no gradient for the exponent"
            return CategoryResult(category, PASSED, NOT_IMPLEMENTED, note=note)
        dependencies = self._find_dependencies(category, run_case(self.cls, category.cases[0]))
        if failure.fault is faults.WRONG_DERIVATIVE and not any(result.grads.values()):
            fault = self._diagnose_zero_gradient(category, result)
            if fault is None:
                note = "add its rule"
                return CategoryResult(category, PASSED, NOT_IMPLEMENTED, None, dependencies, note)
            failure = failure._replace(fault=fault)
        return CategoryResult(category, PASSED, FAILED, failure, dependencies)

    def _run_gradient_tests(self, category: Category) -> Iterator[Failure | None]:
        """Yield the failure, or None, of each gradient test of `category`.

        The operation is tested alone, then in compound expressions if + and * are correct.
        """
        yield from map(self._test_gradient, category.cases)
        expression = category.expression
        term = expression if "(" in expression else f"({expression})"
        is_add_correct = not self._test_gradient(ADD.cases[0])
        is_multiply_correct = not self._test_gradient(MULTIPLY.cases[0])

        def test_expression(source: str, fault: FaultKind) -> Failure | None:
            return self._test_gradient(Case(f"y = {source}", category.points[0]), fault)

        if is_multiply_correct:
            yield test_expression(f"{term} * c", faults.MISSING_UPSTREAM_GRAD)
        # An operand `a + c` tests propagation only if + multiplies by the upstream gradient.
        if category is ADD or not self._test_gradient(Case("y = (a + b) * c")):
            for name in category.cases[0].inputs:
                nested_expression = re.sub(rf"\b{name}\b", f"({name} + c)", expression)
                yield test_expression(nested_expression, faults.DISCONNECTED_GRAPH)
        same_operands = re.sub(r"\bb\b", "a", expression)
        if is_add_correct:
            failure = test_expression(f"{term} + {term}", faults.OVERWRITTEN_GRAD)
            if failure:  # report the smaller expression if it fails too
                yield test_expression(same_operands, faults.OVERWRITTEN_GRAD) or failure
        yield test_expression(same_operands, faults.REPEATED_OPERAND)

    def _diagnose_zero_gradient(self, category: Category, result: CaseResult) -> FaultKind | None:
        """Return the fault that makes every gradient in `result` 0.

        Return None if the derivative rule of `category` is not implemented.
        """
        rules = find_nested_functions(self.cls, category.method)
        if rules & {code for code, _ in result.backward_calls}:
            return faults.WRONG_DERIVATIVE
        if rules and not hasattr(result.y, "_local_grads"):
            ran_in_forward_pass = rules & {code for code, _ in result.forward_calls}
            return faults.RULE_CALLED_EARLY if ran_in_forward_pass else faults.RULE_NOT_ATTACHED
        if not self.has_substitute:
            return faults.WRONG_DERIVATIVE
        if not get_children(result.y):
            return faults.DISCONNECTED_GRAPH if self.has_backward else None
        return faults.WRONG_DERIVATIVE if getattr(result.y, "_local_grads", None) else None

    def _find_dependencies(self, category: Category, result: CaseResult) -> set[Category]:
        """Return the categories that `category` depends on.

        They are the categories whose methods the forward pass in `result` called or failed to find,
        and the sibling of `category` if it is earlier in `OPERATIONS`.
        """
        dependencies = {
            other
            for other in OPERATIONS
            if (get_method_code(self.cls, other.method), other.has_constant) in result.forward_calls
        }
        sibling = find_sibling(category)
        if sibling and OPERATIONS.index(sibling) < OPERATIONS.index(category):
            dependencies.add(sibling)
        # `self.data - other` tries to call __rsub__, but its real fault is a missing `.data`.
        reflected_method = category.method.replace("__", "__r", 1)
        for other in OPERATIONS:
            is_missing = other.method != reflected_method and not hasattr(self.cls, other.method)
            if is_missing and self._is_missing_method_error(result.error, other):
                dependencies.add(other)
        return dependencies

    def _is_missing_method_error(self, error: BaseException | None, category: Category) -> bool:
        """Return whether `error` is the exception caused by a missing `category.method`."""
        if isinstance(error, AttributeError):
            return error.name == category.method and isinstance(error.obj, self.cls)
        if not isinstance(error, TypeError):
            return False
        expected_error = run_case(self.cls, category.cases[0]).error
        # Ignore the numeric type, and the type of the right operand.
        type_pattern = re.compile(r"'(int|float)'| and '.*")
        return type_pattern.sub("", str(error)) == type_pattern.sub("", str(expected_error))

    def _check_backward(self, operations: dict[Category, CategoryResult]) -> CategoryResult:
        """Return the result of testing `backward()` on expressions of + and *.

        An operator is skipped if `operations` shows that its own derivative rule is wrong.
        """
        if not self.has_backward:
            return CategoryResult(BACKWARD, gradient_status=NOT_IMPLEMENTED, note="add backward")
        statuses = {"+": operations[ADD].gradient_status, "*": operations[MULTIPLY].gradient_status}
        usable_operators = {symbol for symbol, status in statuses.items() if status == PASSED}
        if not usable_operators and not self.has_substitute:  # backward() may be the root cause
            usable_operators = {symbol for symbol, status in statuses.items() if status == FAILED}
        if not usable_operators:
            return CategoryResult(BACKWARD, gradient_status=BLOCKED, note="needs a + b or a * b")
        for case, fault in BACKWARD_CASES:
            if not set(case.code) & set(statuses) <= usable_operators:
                continue
            if failure := self._test_gradient(case, fault, [run_engine_backward]):
                failure = self._refine_backward_failure(failure)
                return CategoryResult(BACKWARD, gradient_status=FAILED, failure=failure)
        return CategoryResult(BACKWARD, gradient_status=PASSED)

    def _refine_backward_failure(self, failure: Failure) -> Failure:
        """Return `failure` with a more specific fault, if its gradients or calls identify one."""
        result, fault, case = failure.result, failure.fault, failure.result.case
        actual_grad = as_number(result.grads.get("a")) or 0.0
        backward_code = get_method_code(self.cls, "backward")
        call_count = sum(
            count for (code, _), count in result.backward_calls.items() if code is backward_code
        )
        if fault is faults.RULES_NOT_RUN and not self._test_gradient(
            case, backward_passes=[run_seeded_backward]
        ):
            fault = faults.MISSING_SEED
        elif call_count > 1 and fault in (faults.RULES_NOT_RUN, faults.FORWARD_TIMEOUT):
            fault = faults.RECURSIVE_BACKWARD
        elif fault is faults.FORWARD_TIMEOUT:
            fault = faults.BACKWARD_TIMEOUT
        elif fault is faults.MISSING_UPSTREAM_GRAD and actual_grad == 0:
            fault = faults.FORWARD_ORDER
        elif fault is faults.PREMATURE_VISIT and actual_grad > compute_reference(case).grads["a"]:
            fault = faults.REPEATED_VISIT
        elif fault is faults.OVERWRITTEN_GRAD:
            smaller_case = Case("y = a + a" if "+" in case.code else "y = a * a")
            return self._test_gradient(smaller_case, fault, [run_engine_backward]) or failure
        return failure._replace(fault=fault)
