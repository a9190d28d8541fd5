"""`check_engine`, which tests a learner's `Value` class against this package's `Value`.

cases.py defines the test cases, runner.py runs a case, and comparison.py compares its result with
the reference. checker.py attributes each failure to a fault from faults.py, and root_causes.py
groups the failures by root cause.
"""

from .checker import EngineChecker
from .report import Report
from .root_causes import describe_faults, mark_blocked_results
from .runner import keep_tracing_enabled

__all__ = ["check_engine"]


def check_engine(cls: type) -> Report:
    """Test your own `Value` class `cls` against the reference engine, and return a `Report`.

    The report prints as a table with a status for each operation. Its `.faults` has one message for
    each root cause, with an expression that reproduces the fault and the method to fix.

    >>> class MyValue:
    ...     def __init__(self, data):
    ...         self.data = data
    ...     def __add__(self, other):
    ...         return MyValue(self.data - other.data)
    >>> check_engine(MyValue).faults[0].split(". ")[0]
    'With a = MyValue(3.0) and b = MyValue(4.0), `y = a + b` gives y.data = -1, but it should be 7'
    """
    if not isinstance(cls, type):
        raise TypeError(
            f"check_engine takes your class itself, got a {type(cls).__name__} object: "
            "write check_engine(Value), not check_engine(Value(2.0))"
        )
    with keep_tracing_enabled():
        results = EngineChecker(cls).check_all()
    mark_blocked_results(results)
    return Report(cls.__name__, results, describe_faults(results))
