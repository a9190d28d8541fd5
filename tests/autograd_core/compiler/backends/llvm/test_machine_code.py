"""Tests of the machine code that LLVM generates for each vector width and target processor."""

import gc
import math
import platform
import weakref

import llvmlite.binding as llvm
import mpmath as mp
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import autograd_core as ag
from autograd_core.compiler.backends.llvm import loader
from autograd_core.compiler.backends.llvm.loader import TargetProcessor
from tests.autograd_core.compiler.backends.helpers import (
    record_loaded_codes,
    train_attention_model,
    train_mlp,
)

RNG = np.random.default_rng(0)
ALL_MAGNITUDES = 10.0 ** RNG.uniform(-324, 308, 600)
SMALL_MAGNITUDES = np.r_[
    RNG.uniform(0, 1, 600), RNG.uniform(0, 25, 600), 10.0 ** RNG.uniform(-18, 0, 300)
]
HALF_PI_MULTIPLES = np.pi / 2 * RNG.integers(640_000, size=600)
# Sorted, because a vector falls back to the C library if any lane exceeds `_MAX_SINE_ARGUMENT`.
ANGLES = np.sort(
    np.r_[HALF_PI_MULTIPLES, RNG.uniform(0, 2e6, 300), ALL_MAGNITUDES, SMALL_MAGNITUDES]
)
INPUTS_BY_FUNCTION = {
    "exp": np.r_[
        RNG.uniform(-746, 709.78, 1500),
        RNG.uniform(-746, -708, 400),
        SMALL_MAGNITUDES,
        -SMALL_MAGNITUDES,
    ],
    "tanh": np.r_[ALL_MAGNITUDES, SMALL_MAGNITUDES, -SMALL_MAGNITUDES],
    "log": np.r_[
        ALL_MAGNITUDES[ALL_MAGNITUDES > 0],
        SMALL_MAGNITUDES,
        1 + SMALL_MAGNITUDES,
        1 - SMALL_MAGNITUDES[SMALL_MAGNITUDES < 1],
    ],
    "log1p": np.r_[ALL_MAGNITUDES, SMALL_MAGNITUDES, -SMALL_MAGNITUDES[SMALL_MAGNITUDES < 1]],
    "sin": np.r_[ANGLES, -SMALL_MAGNITUDES],
    "cos": np.r_[ANGLES, -SMALL_MAGNITUDES],
}
SIGNED_ZEROS = np.array([0.0, -0.0])
SPECIAL_VALUES = np.r_[SIGNED_ZEROS, np.inf, -np.inf, np.nan, -1, -800, 800, 1e308]


@pytest.fixture(params=["host", "no AVX-512", "no AVX", "8 lanes"])
def simulated_processor(request, monkeypatch):
    """Make the backend target the processor features or vector width named by `request.param`."""
    host = loader.get_host_processor()
    if request.param == "8 lanes":  # LLVM splits vectors that exceed the register width
        monkeypatch.setattr(TargetProcessor, "vector_width", 8)
    elif request.param != "host":
        if platform.machine() not in ("x86_64", "AMD64") or "+avx2" not in host.features:
            pytest.skip("this case requires an x86-64 processor with AVX2")
        features = "+sse2" if request.param == "no AVX" else "+avx,+avx2,+fma"
        processor = host._replace(cpu_name="x86-64", features=features)
        monkeypatch.setattr(loader, "get_host_processor", lambda: processor)


@pytest.mark.slow
@pytest.mark.parametrize("name", INPUTS_BY_FUNCTION)
def test_polynomial_approximation_is_within_4_ulp(name, simulated_processor):
    xs, compiled_function = INPUTS_BY_FUNCTION[name], ag.vmap(getattr(ag, name))
    with mp.workdps(40):
        exact_results = [getattr(mp, name)(mp.mpf(x)) for x in xs]
        ulp_errors = [
            abs(actual - exact) / math.ulp(float(exact))
            for actual, exact in zip(compiled_function(xs), exact_results, strict=True)
        ]
    assert max(ulp_errors) <= 4

    numpy_function = getattr(np, name)
    with np.errstate(all="ignore"):
        assert_allclose(
            compiled_function(SPECIAL_VALUES), numpy_function(SPECIAL_VALUES), rtol=1e-15
        )
        assert_array_equal(
            np.signbit(compiled_function(SIGNED_ZEROS)), np.signbit(numpy_function(SIGNED_ZEROS))
        )


@pytest.mark.slow
def test_compiled_training_matches_eager_at_every_vector_width(simulated_processor):
    for train_model in (train_mlp, train_attention_model):
        actual, expected = train_model(compile=True), train_model(compile=False)
        assert_allclose(actual, expected, rtol=1e-7, atol=1e-10)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("processor", "expected_assembly"),
    [
        (TargetProcessor("aarch64-unknown-linux-gnu", "generic", "+neon"), "fmla"),
        (TargetProcessor("arm64-apple-darwin", "apple-m1", "+neon"), "fmla"),
        (TargetProcessor("x86_64-pc-windows-msvc", "x86-64", "+avx,+avx512f"), "zmm"),
    ],
)
def test_code_cross_compiles_to_vector_instructions(monkeypatch, processor, expected_assembly):
    loaded_codes = record_loaded_codes(monkeypatch)
    monkeypatch.setattr(TargetProcessor, "vector_width", processor.vector_width)
    train_mlp(compile=True)
    train_attention_model(compile=True)
    assert any("fptosi" in code for code in loaded_codes)  # the index of a gather

    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    with llvm.create_context() as context:
        module = loader.parse_module(sorted(loaded_codes), context)
        with module:
            module.verify()
            assert expected_assembly in loader.create_target_machine(processor).emit_assembly(
                module
            )


def test_unreferenced_machine_code_is_freed(monkeypatch):
    monkeypatch.setattr(loader, "MAX_CACHED_FUNCTIONS", 0)
    engine_references = []
    create_engine = llvm.create_mcjit_compiler

    def create_tracked_engine(*args):
        engine = create_engine(*args)
        engine_references.append(weakref.ref(engine))
        return engine

    ag.jit(ag.exp)(1.0)  # loads the driver, which is never freed
    monkeypatch.setattr(llvm, "create_mcjit_compiler", create_tracked_engine)
    for term_count in range(5):
        assert ag.jit(lambda x, n=term_count: sum([x] * n))(1.0) == term_count
    gc.collect()
    assert len(engine_references) == 5
    assert not any(reference() for reference in engine_references)
