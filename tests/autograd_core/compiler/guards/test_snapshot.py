"""Guards detect every change of captured state, and every side effect of a traced function."""

import array
import collections
import contextvars
import dataclasses
import functools
import itertools
import logging
import random
import sys
import time
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from scipy import interpolate, sparse, stats
from sklearn.preprocessing import StandardScaler

import autograd_core as ag
import nn
from autograd_core import Value
from tests.counting import count_calls

pytestmark = pytest.mark.filterwarnings("error")

GAIN = 1.0


class SlottedSettings:
    __slots__ = ("k",)

    def __init__(self):
        self.k = 1.0


@dataclasses.dataclass
class Settings:
    k: float = 1.0

    @property
    def doubled(self):
        return 2 * self.k

    @staticmethod
    def get_gain():
        return GAIN


def create_user_module():
    module = types.ModuleType("settings")
    module.k = 1.0
    return module


def make_item_setter(key, value):
    return lambda state: state.__setitem__(key, value)


def make_attribute_setter(name, value):
    return lambda state: setattr(state, name, value)


# Maps each case name to the functions (create_state, read_number, mutate_state).
MUTATION_CASES = {
    "nested list": (
        lambda: [[1.0]],
        lambda state: state[0][0],
        lambda state: make_item_setter(0, 2.0)(state[0]),
    ),
    "appended item": (lambda: [1.0], sum, lambda state: state.append(1.0)),
    "renamed key": (
        lambda: {"a": 1.0},
        lambda state: state.get("a", 2),
        lambda state: state.update(b=state.pop("a")),
    ),
    "set": (lambda: {1}, len, lambda state: state.add(2)),
    "deque": (
        lambda: collections.deque([1.0, 2.0]),
        lambda state: state[0],
        lambda state: state.rotate(),
    ),
    "negative zero": (
        lambda: [0.0],
        lambda state: np.copysign(1, state[0]),
        make_item_setter(0, -0.0),
    ),
    "array": (lambda: np.ones(3), lambda state: state[2], make_item_setter(2, 2)),
    "view": (
        lambda: np.ones((3, 3))[:, 1],
        lambda state: state[2],
        lambda state: state.base.fill(2),
    ),
    "object array": (
        lambda: np.array([1.0], object),
        lambda state: state[0],
        make_item_setter(0, 2.0),
    ),
    "array.array": (
        lambda: array.array("d", [1]),
        lambda state: state[0],
        make_item_setter(0, 2.0),
    ),
    "mask": (
        lambda: np.ma.array([1.0, 2.0]),
        lambda state: state.sum(),
        make_item_setter(0, np.ma.masked),
    ),
    "DataFrame": (
        lambda: pd.DataFrame({"a": [1.0]}),
        lambda state: state["a"][0],
        make_item_setter("a", 2.0),
    ),
    "sparse": (
        lambda: sparse.csr_array([[1.0]]),
        lambda state: state[0, 0],
        make_item_setter((0, 0), 2.0),
    ),
    "scaler": (
        lambda: StandardScaler().fit([[1.0]]),
        lambda state: state.mean_[0],
        lambda state: state.fit([[2.0]]),
    ),
    "spline": (
        lambda: interpolate.CubicSpline([0, 1], [1, 1]),
        lambda state: float(state(0.5)),
        lambda state: state.c.fill(2),
    ),
    "context variable": (
        lambda: contextvars.ContextVar("k"),
        lambda state: state.get(1),
        lambda state: state.set(2),
    ),
    "slot": (SlottedSettings, lambda state: state.k, make_attribute_setter("k", 2.0)),
    "property": (Settings, lambda state: state.doubled, make_attribute_setter("k", 2.0)),
    "class": (
        lambda: type("A", (), {"k": 1})(),
        lambda state: state.k,
        lambda state: make_attribute_setter("k", 2)(type(state)),
    ),
    "module": (create_user_module, lambda state: state.k, make_attribute_setter("k", 2.0)),
    "partial": (
        lambda: functools.partial(dict, k=1),
        lambda state: state()["k"],
        lambda state: state.keywords.update(k=2),
    ),
    "default": (
        lambda: lambda k=1.0: k,
        lambda state: state(),
        make_attribute_setter("__defaults__", (2.0,)),
    ),
    "function attribute": (
        lambda: lambda: 0,
        lambda state: getattr(state, "k", 1),
        make_attribute_setter("k", 2.0),
    ),
    "grad": (lambda: Value(1), lambda state: state.grad, make_attribute_setter("grad", 2.0)),
    "label": (
        lambda: Value(1, "a"),
        lambda state: len(state.label),
        make_attribute_setter("label", "ab"),
    ),
    "activation": (
        lambda: nn.Neuron(1, activation="tanh", seed=0),
        lambda state: state([1.0]).data,
        make_attribute_setter("activation", "sigmoid"),
    ),
    "frozen": (
        lambda: nn.Neuron(2),
        lambda state: len(state.parameters()),
        lambda state: state.freeze(state.b),
    ),
}


@pytest.mark.parametrize("is_argument", [False, True], ids=["captured", "argument"])
@pytest.mark.parametrize("case_name", MUTATION_CASES)
def test_jit_retraces_only_after_captured_state_changes(case_name, is_argument):
    create_state, read_number, mutate_state = MUTATION_CASES[case_name]
    state = create_state()
    container = types.SimpleNamespace(state=state)

    def f(x, argument=None):
        return x * read_number(argument.state if argument else state)

    compiled = ag.jit(f)
    extra_args = [container] if is_argument else []
    initial_result = compiled(3.0, *extra_args)
    assert count_calls(f, lambda: compiled(4.0, *extra_args)) == 0
    mutate_state(state)
    assert initial_result != compiled(3.0, *extra_args) == f(3.0)


def test_guards_cover_globals_of_methods_imports_and_value_extensions(monkeypatch):
    def read_imported_setting(x):
        import settings

        return x * settings.k

    monkeypatch.setitem(sys.modules, "settings", module := create_user_module())
    monkeypatch.setattr(Value, "apply_gain", lambda v: v, raising=False)
    compiled_functions = [
        ag.jit(f) for f in (lambda x: x * Settings.get_gain(), read_imported_setting)
    ]
    compiled_functions.append(ag.jit(lambda x: Value(x).apply_gain()))
    assert [f(1.0) for f in compiled_functions] == [1, 1, 1]
    monkeypatch.setitem(globals(), "GAIN", 2.0)
    module.k = 2.0
    Value.apply_gain = lambda v: 2 * v
    assert [f(1.0) for f in compiled_functions] == [2, 2, 2]


def test_side_effect_is_reported_and_rolled_back():
    log = []
    totals = np.zeros(2)
    settings = SlottedSettings()
    call_count = 0

    def increment_counter(x):
        nonlocal call_count
        call_count += 1
        return x

    def increment_total(x):
        totals[1] += 1
        return x

    functions_by_target = {
        "log": lambda x: log.append(x) or x,
        "totals": increment_total,
        "call_count": increment_counter,
        "settings": lambda x: setattr(settings, "k", x) or x,
        "its argument": lambda x: x.fill(0) or x,
    }
    for target, f in functions_by_target.items():
        with pytest.raises(ag.TraceError, match=f"changes {target}"):
            ag.jit(f)(x := np.ones(2))
        assert (log, [*totals], settings.k, call_count, [*x]) == ([], [0, 0], 1, 0, [1, 1])


def test_lazy_initialization_is_not_a_side_effect():
    class LazyModel:
        w = None

        @functools.cached_property
        def k(self):
            return 3.0

        def __call__(self, x):
            logging.getLogger("lazy").debug("called")
            self.w = self.w or Value(random.random())
            return self.k * square(2) * self.w * x

    square = functools.lru_cache(lambda n: n * n)
    random.seed(0)
    compiled = ag.jit(model := LazyModel())
    compiled(1.0).backward()
    assert (model.w.data, model.w.grad) == (random.Random(0).random(), 12)
    assert count_calls(LazyModel.__call__, lambda: compiled(2.0)) == 0


@pytest.mark.parametrize(
    "generate_number",
    [
        lambda: random.random() < 1e-9,
        lambda: np.random.normal(),
        lambda: stats.norm.rvs(),
        lambda rng=np.random.default_rng(0): rng.random() < 1e-9,  # noqa: B008
        lambda: np.random.default_rng().random(),
        lambda: random.Random().random(),
        itertools.count().__next__,
        iter([1.0] * 9).__next__,
    ],
)
def test_jit_rejects_random_numbers_and_iterators(generate_number):
    initial_states = random.getstate(), np.random.get_state()[2]
    with pytest.raises(ag.TraceError, match="random|changes"):
        ag.jit(lambda x: x + generate_number())(1.0)
    assert (random.getstate(), np.random.get_state()[2]) == initial_states


@pytest.mark.parametrize(
    "create_generator", [random.Random, np.random.default_rng, np.random.RandomState]
)
def test_locally_seeded_generator_compiles(create_generator):
    assert ag.jit(lambda x: x + create_generator(0).random())(0.0) == create_generator(0).random()


def test_unused_captured_generator_does_not_invalidate_trace():
    state = types.SimpleNamespace(k=2.0, rng=np.random.default_rng(0))

    def f(x):
        return state.k * x if x > 0 else x

    compiled = ag.jit(f)
    assert [compiled(x) for x in (1.0, -1.0) if state.rng.random()] == [2, -1]
    assert count_calls(f, lambda: compiled(state.rng.random())) == 0


def test_function_that_reads_clock_runs_eagerly():
    compiled = ag.jit(lambda x: x + time.perf_counter_ns() % 10**9)
    with pytest.warns(UserWarning, match="one answer when recorded"):
        assert compiled(0.0) != compiled(0.0)


def test_concurrent_unseeded_fits_all_compile():
    X, y = nn.datasets.moons()

    def train_model(_):
        return nn.fit(nn.MLP(2, [8, 1]), X, y, epochs=50, batch_size=50).loss[-1]

    with ThreadPoolExecutor(4) as pool:
        assert max(pool.map(train_model, range(12))) < 1


def test_jit_falls_back_while_state_keeps_changing_and_recompiles_later():
    rate = [0.0]

    def f(x):
        return rate[0] * x

    compiled = ag.jit(f)
    with pytest.warns(UserWarning, match="rate keeps changing") as warning_records:
        for rate[0] in map(float, range(200)):
            assert compiled(2.0) == 2 * rate[0]
    assert len(warning_records) == 1
    assert [compiled(1.0) for _ in range(100)] == [199] * 100
    assert count_calls(f, lambda: compiled(1.0)) == 0


def test_jit_rejects_one_time_side_effect_that_changes_result():
    best_score = [0.0]

    def update_best_score(x):
        if x > best_score[0]:
            best_score[0] = 9.0
            return 1.0
        return 0.0

    for run_compiled in (
        lambda: ag.jit(update_best_score)(5.0),
        lambda: ag.vmap(update_best_score)([-1.0, 5.0]),
    ):
        with pytest.raises(ag.TraceError, match="changes best_score"):
            run_compiled()
        assert best_score == [0]


@pytest.mark.parametrize(
    "read_weight",
    [
        lambda model: model.predict(np.ones(1))[0],
        lambda model: model.predict(np.ones(9000))[0],
        lambda model: (model.w[0] * model.w[0]).local_grads[0],
    ],
)
def test_indirect_read_of_value_data_is_not_traced_as_constant(read_weight):
    model = nn.Neuron(1, nonlin=False, init="uniform")
    compiled = ag.jit(lambda x: x * read_weight(model))
    with pytest.warns(UserWarning, match="running eagerly"):
        for model.w[0].data in 2, 3:
            assert compiled(1.0) == model.w[0].data


@pytest.mark.filterwarnings("error")
def test_deferred_annotations_are_not_captured_state():
    namespace = {"__name__": __name__, "log": []}
    source = """
import dataclasses, typing

@dataclasses.dataclass
class Settings:
    scale: typing.Annotated[float, log]
    children: tuple[Settings, ...] = ()

class Bounds(typing.NamedTuple):
    high: typing.Annotated[float, log]
"""
    exec(source, namespace)
    settings, bounds = namespace["Settings"](2.0), namespace["Bounds"](3.0)

    def compute_affine(x):
        return settings.scale * x + bounds.high

    compiled = ag.jit(compute_affine)
    assert compiled(1.0) == 5
    namespace["log"].append("unrelated")
    assert count_calls(compute_affine, lambda: compiled(2.0)) == 0
