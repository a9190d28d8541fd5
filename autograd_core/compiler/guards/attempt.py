"""One try at recording a function: on stand-ins, and then as plain Python, to compare."""

import math
import re
import traceback
from typing import Any

import numpy as np

from ...autodiff.transformed_function import UserFunction, get_function_name
from ...operation import get_data, scatter_data
from ...value import Value
from ..arguments import Arguments, LeafSpec, build_leaf, copy_leaf, get_leaf_scalars
from ..errors import FallbackError, TraceError, get_user_source_line
from ..results import FlatResult
from ..tracing.context import TraceContext
from ..tracing.patches import run_traced, use_trace_context
from ..tracing.path_merging import CodePath
from .side_effects import SideEffects, make_randomness_error, make_side_effect_error
from .snapshot import Generators, Snapshot


class SideEffectError(Exception):
    """The function has changed what this names. If only its first call does, that is harmless."""


class Attempt:
    """f on one row of its arguments. Unless it succeeds, all that it changes is put back."""

    def __init__(
        self, f: UserFunction, given: Arguments, row: int, forms: list[LeafSpec], snapshot: Snapshot
    ) -> None:
        self.f, self.given, self.example, self.forms = f, given, given.get_row_leaves(row), forms
        self.snapshot, self.effects = snapshot, SideEffects(snapshot)

    def path(self, recorder: TraceContext, leaves: list[list[Value]]) -> CodePath:
        """The way that f goes, with `leaves` standing in for the numbers in its arguments."""
        try:
            path = self._trace(recorder, leaves)
            if name := self.effects.changed():
                raise SideEffectError(name)
            self._decline_if_misled(path, recorder)
            expected = self._verify(path.flat_result, recorder.used_entropy)
            if not recorder.avoided_branch:  # since max(0, x) is an int only now and then
                path.flat_result.copy_integer_types(expected)
        except BaseException:
            self.effects.undo()
            raise
        return path

    def run_eagerly(self) -> FlatResult:
        """f on copies of the numbers; or on `Value`s, if it needs their methods or their infs."""

        def run(as_values: bool) -> FlatResult:
            copies = [
                copy_leaf(x, form, as_values)
                for x, form in zip(self.example, self.forms, strict=True)
            ]
            with use_trace_context(None):
                return self._outline(self.given.call_with_leaves(self.f, copies)).release_nodes()

        try:
            return run(as_values=False)
        except (ArithmeticError, AttributeError, TypeError, ValueError) as error:
            try:
                return run(as_values=True)
            except Exception:
                raise error from None

    def _outline(self, result: object) -> FlatResult:
        return FlatResult(result, by_row=bool(self.given.mapped_indices))

    def _trace(self, recorder: TraceContext, leaves: list[list[Value]]) -> CodePath:
        parts = self.example[:]
        for i, form in enumerate(self.forms):
            if not form.is_static:
                scatter_data(leaves[i], [*map(get_data, get_leaf_scalars(parts[i], form))])
                parts[i] = build_leaf(form, leaves[i])
        args, kwargs = self.given.unflatten(parts)
        # A row is a copy in any case. Other arguments are the caller's own.
        arguments = Snapshot() if self.given.mapped_indices else Snapshot(("", (args, kwargs)))

        def run() -> CodePath:
            outline = self._outline(self.f(*args, **kwargs))
            outputs = [*map(recorder.get_instruction, outline.scalars)]
            return CodePath(recorder.guards, outputs, outline.release_nodes())

        try:
            path = run_traced(run, recorder)
        except Exception as error:
            if recorder.failure:
                raise
            failure = error
        else:
            if arguments.is_stale() and not self.snapshot.is_stale():
                raise make_side_effect_error("its argument")
            return path
        self.effects.undo()
        self.run_eagerly()  # if this raises too, then the error is f's own
        line = get_user_source_line(traceback.walk_tb(failure.__traceback__))
        self._decline_if_caught(recorder)
        if recorder.has_read_data:
            raise FallbackError(f"{line} needs a plain float") from failure
        problem = re.sub(r"\b(Nary|Bool)?(Tracer|Value)\b", "Value", str(failure))
        raise TraceError(
            f"cannot compile {line}: {problem}. In a recording, numbers are Values"
        ) from failure

    def _decline_if_misled(self, path: CodePath, recorder: TraceContext) -> None:
        """Stand-ins may have led f astray here, in a way that this one example need not show."""
        reach, name = self.snapshot.reach, get_function_name(self.f)
        if recorder.text_conversion_line:
            raise FallbackError(
                f"{recorder.text_conversion_line} prints a number, or turns it into text"
            )
        if recorder.float_conversion_line:
            raise FallbackError(f"{recorder.float_conversion_line} needs a plain float")
        self._decline_if_caught(recorder)
        if reach.tests_identity and (recorder.gathered_value_indices or recorder.avoided_branch):
            raise FallbackError(
                f"{name} may ask whether what it took `is` some Value: compare the index"
            )
        if reach.tests_types:
            raise FallbackError(f"{name} tests the type() of a number: use isinstance")
        if reach.tests_bools:
            used = recorder.tape.find_dependencies([*path.outputs, *path.guards])
            if not set(recorder.comparison_indices) <= set(used):
                raise FallbackError(
                    f"{name} asks whether a comparison `is` True or False: leave that out"
                )

    def _decline_if_caught(self, recorder: TraceContext) -> None:
        if recorder.invalid_index_line:
            raise FallbackError(
                f"{recorder.invalid_index_line} gives take a bad index, and the error is caught: "
                "test the index first"
            )

    def _verify(self, found: FlatResult, used_entropy: bool) -> FlatResult:
        """What f gives as plain Python, if that is the same."""
        # Another thread may draw from a global generator, but hardly during each of these runs.
        for _ in range(5):
            generators, expected = Generators(), self.run_eagerly()
            if not (drawn := generators.drawn_from()):
                break
        if drawn := drawn or self.effects.own_generators.drawn_from():
            raise make_randomness_error(drawn)
        if name := self.effects.changed():
            raise make_side_effect_error(name)
        same, name = are_results_close(found, expected), get_function_name(self.f)
        if used_entropy and not same:
            raise make_randomness_error("a generator with no seed")
        # A RandomState takes entropy even when it is given a seed.
        if used_entropy and np.random.RandomState not in self.snapshot.reach.kinds:
            raise FallbackError(f"{name} makes a random generator with no seed")
        if not same:
            raise FallbackError(f"{name} gives one answer when recorded, and another when not")
        return expected


def are_results_close(a: FlatResult, b: FlatResult) -> bool:
    """To within far more than rounding, which cancellation can magnify."""
    xs: list[Any] = a.scalars
    scale = max([1.0, *(abs(x) for x in xs if math.isfinite(x))])
    return a.structure == b.structure and np.allclose(
        xs, np.array(b.scalars), 1e-7, 1e-9 * scale, True
    )
