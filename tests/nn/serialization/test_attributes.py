"""Tests that a module's non-parameter attributes are restored, or rejected with their path."""

import enum
import logging
from dataclasses import dataclass
from fractions import Fraction
from pathlib import Path
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from sklearn.preprocessing import StandardScaler

import nn
from autograd_core import Value

ENCODABLE_VALUES = [
    6, 2**70, True, -0.0, float("nan"), np.float32(0.1), np.int8(-3), np.bool(False), (6.0,),
    [6, 0.5, "inf", None], [[1.5], [2.5, float("inf")]], {1, 2}, {"a": 0, (1, 2): [np.float16(3)]},
    np.array([6]), np.array(2.5), np.zeros((2, 3), np.float32), np.array([[np.inf, 1]]),
    np.array([True]), [np.arange(2), np.array(["x"])], np.array([2**64 - 1], np.uint64),
]  # fmt: skip


class PayloadModel(nn.Module):
    def __init__(self, payload=None):
        self.w = Value(1)
        self.payload = payload


class ObjectWithDict:
    def __init__(self, x):
        self.x = x


class ObjectWithSlots:
    __slots__ = ("x",)
    __init__ = ObjectWithDict.__init__


class ObjectWithStringSlots:
    __slots__ = "gain"

    def __init__(self, gain):
        self.gain = gain


@dataclass(frozen=True)
class FrozenRecord:
    x: float


class TupleRecord(NamedTuple):
    x: float


@pytest.fixture
def round_trip(tmp_path):
    """Return a function that round-trips `saved_payload` through a model file in `tmp_path`.

    The function loads the file into a model with `initial_payload`, and returns the loaded payload.
    """

    def save_and_load(saved_payload, initial_payload=None):
        path = tmp_path / "model.json"
        PayloadModel(saved_payload).save(path)
        return nn.load(path, into=PayloadModel(initial_payload)).payload

    return save_and_load


@pytest.mark.parametrize("payload", ENCODABLE_VALUES, ids=repr)
@pytest.mark.parametrize("initial_payload", [None, 0.0])
def test_round_trip_preserves_value_and_type(payload, initial_payload, round_trip):
    assert repr(round_trip(payload, initial_payload)) == repr(payload)


@pytest.mark.parametrize(
    ("wrap_number", "unwrap_number"),
    [
        (ObjectWithDict, lambda payload: payload.x),
        (ObjectWithSlots, lambda payload: payload.x),
        (ObjectWithStringSlots, lambda payload: payload.gain),
        (lambda x: SimpleNamespace(x=[x]), lambda payload: payload.x[0]),
        (lambda x: {"w": Value(0), "x": x}, lambda payload: payload["x"]),
        (lambda x: (abs, ObjectWithDict(ObjectWithDict(x))), lambda payload: payload[1].x.x),
        (lambda x: ObjectWithDict([Value(x)]), lambda payload: payload.x[0].data),
        (lambda x: StandardScaler().fit([[x]]), lambda payload: payload.mean_[0]),
    ],
)
def test_nested_number_is_restored(wrap_number, unwrap_number, round_trip):
    assert unwrap_number(round_trip(wrap_number(6.5), wrap_number(0.0))) == 6.5


def test_unfitted_scaler_receives_saved_attributes(round_trip):
    scaler = round_trip(StandardScaler().fit([[0], [4]]), StandardScaler())
    assert scaler.transform([[6]]) == 2


@pytest.mark.parametrize(
    "wrap_number", [FrozenRecord, TupleRecord, lambda x: pd.Series([x]), lambda x: (abs, x)]
)
def test_read_only_number_must_equal_saved_value(wrap_number, round_trip):
    equal_payload = wrap_number(6.0)
    assert round_trip(wrap_number(6.0), equal_payload) is equal_payload
    for unequal_payload in (wrap_number(0.0), None):
        with pytest.raises(ValueError, match="model.json.*'payload"):
            round_trip(wrap_number(6.0), unequal_payload)


@pytest.mark.parametrize("payload", [Value(10) * 0.1, Fraction(1, 3), [1j]], ids=repr)
def test_save_rejects_unencodable_number(payload, tmp_path):
    with pytest.raises(ValueError, match="cannot save.*payload"):
        PayloadModel(payload).save(tmp_path / "model.json")
    assert not list(tmp_path.iterdir())


def test_attributes_that_cannot_affect_outputs_are_skipped(tmp_path):
    Mode = enum.IntEnum("Mode", "TRAIN TEST")
    payload = [Mode.TRAIN, logging.getLogger(), nn.History([1.0]), np.random.default_rng()]
    payload.append(payload)
    model = PayloadModel(payload)
    model.last_output = (model.w * 2).tanh()
    model.optimizer = nn.Adam([model.w])
    model.save(tmp_path / "model.json")
    assert nn.load(tmp_path / "model.json", into=PayloadModel(Mode.TEST)).payload.value == 2


@pytest.mark.parametrize(
    "attribute_path", ["predict", "_frozen", "__class__", "w.data.real", "payload.x"]
)
def test_load_rejects_assignment_to_non_data_attribute(attribute_path, tmp_path):
    path = tmp_path / "model.json"
    PayloadModel(6).save(path)
    path.write_text(path.read_text().replace('"payload"', f'"{attribute_path}"'))
    with pytest.raises(ValueError, match="cannot be set"):
        nn.load(path, into=PayloadModel())


def test_version_3_file_preserves_attribute_types():
    model = nn.load(Path(__file__).parents[1] / "saved/version-3.json")
    assert repr(model.notes) == repr({"a": (1, np.float32(0.5)), 2: [np.arange(2), {True}, None]})
