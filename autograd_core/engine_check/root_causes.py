"""Grouping of test failures by root cause.

For example, a fault in `*` also fails `a - b` if `__sub__` calls `__mul__`.
"""

from collections import defaultdict

from .cases import LEAF, Category
from .checker import BLOCKED, FAILED, NOT_IMPLEMENTED, NOT_TESTED, PASSED, CategoryResult
from .comparison import Failure, join_with_and

type Results = dict[Category, CategoryResult]


def mark_blocked_results(results: Results) -> None:
    """Set the status to `BLOCKED` in each of `results` whose root cause is another category."""
    root_causes = {
        category: _find_root_cause(category, results)
        for category, result in results.items()
        if result.status != PASSED
    }
    for category, root_cause in root_causes.items():
        result, cause = results[category], results[root_cause]
        if result is cause:
            continue
        if cause.value_status == NOT_IMPLEMENTED and cause.failure and result.failure:
            # Rejecting constants is only a missing feature, until the engine itself passes one.
            cause.value_status = FAILED
            cause.failure = result.failure._replace(fault=cause.failure.fault)
        if result.value_status == PASSED:
            result.gradient_status = BLOCKED
        else:
            result.value_status, result.gradient_status = BLOCKED, NOT_TESTED
        result.note = f"needs {root_cause.method if root_cause is LEAF else root_cause.expression}"


def describe_faults(results: Results) -> list[str]:
    """Return a message for each fault in `results`.

    Also set the `note` of each failed result to the number and the title of its fault.
    """
    groups: dict[object, list[tuple[CategoryResult, Failure]]] = defaultdict(list)
    for result in results.values():
        if result.status == FAILED and (failure := result.failure):
            group_key = failure.fault if failure.fault.is_systematic else result.category
            groups[group_key].append((result, failure))

    messages = []
    for fault_number, group in enumerate(groups.values(), 1):
        for result, failure in group:
            result.note = f"fault {fault_number}: {failure.fault.title}"
        methods = list(dict.fromkeys(f"`{result.category.method}`" for result, _ in group))
        _, example = group[0]
        advice = f"Look at {join_with_and(methods)}: {example.fault.advice}."
        messages.append(f"{example.description} {advice}")
    return messages


def _find_root_cause(category: Category, results: Results) -> Category:
    """Return the root cause of the failure of `category`, which may be `category` itself.

    The root cause is the failed dependency that has the fewest failed dependencies. A tie, as in a
    cycle, is resolved by the order of `results`.
    """
    dependencies = _find_failed_dependencies(category, results)
    candidates = (x for x in results if x in dependencies)
    return min(candidates, key=lambda x: len(_find_failed_dependencies(x, results)))


def _find_failed_dependencies(category: Category, results: Results) -> list[Category]:
    """Return `category` and its transitive dependencies that did not pass in `results`."""
    failed_categories = [category]
    for dependent in failed_categories:  # the list grows during the loop
        has_wrong_value = results[dependent].value_status not in (PASSED, NOT_TESTED)
        for dependency in results[dependent].dependencies - set(failed_categories):
            result = results[dependency]
            # A wrong gradient cannot cause a wrong value.
            status = result.value_status if has_wrong_value else result.status
            if status not in (PASSED, NOT_TESTED):
                failed_categories.append(dependency)
    return failed_categories
