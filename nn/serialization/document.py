"""Conversion between a model and a saved file's top-level JSON object. See docs/format.md."""

import dataclasses
import json
import math
import operator
from contextlib import nullcontext
from functools import partial

import numpy as np

from autograd_core import Value

from ..models.bookkeeping import Fitted
from ..models.leaves import use_basic_search
from ..models.module import (
    Module,
    get_all_leaves,
    get_fit_record,
    get_frozen_values,
    get_submodules,
    set_fit_record,
    set_frozen_values,
)
from ..models.preprocessing import Standardize, Whiten
from ..penalties import BUILTIN_PENALTY_TYPES, Penalty, lost_penalty
from ..training.labels import record_checksums, record_fit
from .architecture import CUSTOM_TAG, build_model, describe_architecture
from .attributes import Assignment, encode_attributes, plan_attribute_assignments
from .encoding import Json, JsonObject, decode_float, decode_value, encode_floats

FORMAT_NAME = "autograd-core model"
FORMAT_VERSION = 3

_PENALTY_TYPES_BY_NAME = {cls.__name__: cls for cls in BUILTIN_PENALTY_TYPES}


# Encoding


def encode_model(model: Module) -> JsonObject:
    """Return the document for `model`. Raise ValueError if an attribute cannot be encoded."""
    paths = get_all_leaves(model)
    states = [_encode_module_state(module, paths) for module in get_submodules(model)]
    return {
        "format": FORMAT_NAME,
        "version": FORMAT_VERSION,
        "leaf_search": "extended",
        "architecture": describe_architecture(model),
        "values": [
            [path, encode_floats(leaf.data), str(leaf.label)] for leaf, path in paths.items()
        ],
        "modules": states,
    }


def convert_to_json_type(value: object) -> Json:
    """Return a JSON form of a `value` that `json.dumps` does not support.

    A NumPy scalar becomes a built-in scalar. Any other object, such as a frozenset that names a
    neuron, becomes its `repr`.
    """
    return value.item() if isinstance(value, np.generic) else repr(value)


def _encode_module_state(module: Module, paths: dict[Value, str]) -> JsonObject:
    """Return the numeric attributes, frozen leaves and fit record of `module` as a JSON object.

    `paths` maps each leaf of the model to its path.
    """
    state: JsonObject = {
        "numbers": encode_attributes(module, paths),
        "frozen": [paths[leaf] for leaf in get_frozen_values(module) if leaf in paths],
    }
    if fitted := get_fit_record(module):
        state["fitted"] = vars(fitted) | {"penalty": _encode_penalty(fitted.penalty)}
    return {key: value for key, value in state.items() if value}


def _encode_penalty(penalty: Penalty | None) -> Json:
    """Return [name, *arguments] if `penalty` is built in, `CUSTOM_TAG` if custom, or else None."""
    if type(penalty) in BUILTIN_PENALTY_TYPES and dataclasses.is_dataclass(penalty):
        return [type(penalty).__name__, *map(float, dataclasses.astuple(penalty))]
    return None if penalty is None else CUSTOM_TAG


# Decoding


def decode_model(document: Json, into: Module | None) -> Module:
    """Return the model in `document`: a new one, or `into` with the saved state assigned to it.

    Raise ValueError if `document` has an unsupported format, or does not match `into`.
    """
    if not isinstance(document, dict) or document.get("format") != FORMAT_NAME:
        raise ValueError("the file is not a model that autograd-core saved")
    version = operator.index(document["version"])
    if not 1 <= version <= FORMAT_VERSION:
        raise ValueError(
            f"the file's format version is {version!r:.20}, but this release reads versions 1 to "
            f"{FORMAT_VERSION}: upgrade autograd-core"
        )
    with nullcontext() if "leaf_search" in document else use_basic_search():
        model = restore_model(document, into)
    record_checksums(get_submodules(model))  # the key `weights_checksum` is optional
    return model


def restore_model(document: JsonObject, into: Module | None) -> Module:
    """Assign the state in `document` to `into`, or to a new model, and return that model.

    The entire document is decoded and validated before the first assignment.
    """
    saved_leaves = {path: (decode_float(data), label) for path, data, label in document["values"]}
    model = build_model(document["architecture"], len(saved_leaves)) if into is None else into
    _validate_architecture(model, document["architecture"])
    leaves_by_path = {path: leaf for leaf, path in get_all_leaves(model).items()}
    if unmatched_paths := leaves_by_path.keys() ^ saved_leaves.keys():
        path = min(unmatched_paths)
        raise ValueError(f"only the {'file' if path in saved_leaves else 'model'} has {path}")
    modules = get_submodules(model)
    states = document["modules"]
    if len(modules) != len(states):
        raise ValueError(f"the file has {len(states)} modules, but the model has {len(modules)}")
    assignments = []
    for module, state in zip(modules, states, strict=True):
        assignments += _plan_state_assignments(module, state, leaves_by_path)

    for path, (data, label) in saved_leaves.items():
        leaf = leaves_by_path[path]
        leaf.data = data
        leaf.label = str(label)
    for assignment in assignments:
        assignment()
    if document["version"] < 3:
        _propagate_fit_records(modules)
    return model


def _validate_architecture(model: Module, saved_architecture: JsonObject) -> None:
    # The round trip through JSON converts tuples and NumPy scalars as saving does.
    text = json.dumps(describe_architecture(model), default=convert_to_json_type)
    if json.loads(text) != saved_architecture:
        raise ValueError("the file's layers or activations differ from those of the target model")


def _plan_state_assignments(
    module: Module, state: JsonObject, leaves_by_path: dict[str, Value]
) -> list[Assignment]:
    """Return the assignments that restore the saved `state` of `module`.

    `leaves_by_path` resolves the paths of the frozen leaves.
    """
    frozen_leaves = [leaves_by_path[path] for path in state.get("frozen", ())]
    fitted = _decode_fit_record(state["fitted"]) if state.get("fitted") else None
    encoded_attributes = state.get("numbers", {})
    if isinstance(module, Standardize) and encoded_attributes:
        _validate_scaler_attributes(module, encoded_attributes)
    return [
        partial(set_frozen_values, module, frozen_leaves),
        partial(set_fit_record, module, fitted),
        *plan_attribute_assignments(module, encoded_attributes),
    ]


def _validate_scaler_attributes(scaler: Standardize, encoded_attributes: JsonObject) -> None:
    """Raise ValueError if the `encoded_attributes` of `scaler` have invalid values or shapes.

    All values must be finite, and each dimension must equal the length of the mean.
    """
    input_count = len(decode_value(encoded_attributes["mean"]))
    expected_shapes: dict[str, tuple[int, ...]] = {"mean": (input_count,), "scale": (input_count,)}
    if isinstance(scaler, Whiten):
        expected_shapes["mixing"] = (input_count, input_count)
    for name, expected_shape in expected_shapes.items():
        array = np.asarray(decode_value(encoded_attributes[name]))
        if array.shape != expected_shape or not np.isfinite(array).all():
            raise ValueError(
                f"a scaler's {name} is corrupt: expected finite numbers of shape {expected_shape}"
            )


def _decode_fit_record(encoded: JsonObject) -> Fitted:
    """Return the `Fitted` for `encoded`, with defaults for the keys that older versions lack."""
    threshold = None if encoded["threshold"] is None else decode_float(encoded["threshold"])
    labels = tuple(encoded["labels"])
    if len(labels) > 2 or not all(map(math.isfinite, [threshold or 0, *labels])):
        raise ValueError(
            "expected a finite threshold and at most 2 finite labels, "
            f"got threshold={threshold} and labels={labels!r:.40}"
        )
    checksum = encoded.get("weights_checksum")
    return Fitted(
        threshold=threshold,
        labels=labels,
        separate=bool(encoded.get("separate", threshold is not None)),
        loss=str(encoded.get("loss", "")),
        penalty=_decode_penalty(encoded["penalty"]),
        columns=tuple(map(str, encoded["columns"])),
        targets=tuple(map(str, encoded.get("targets", ()))),
        weights_checksum=None if checksum is None else operator.index(checksum),
    )


def _decode_penalty(encoded: Json) -> Penalty | None:
    if not encoded:
        return None
    if encoded == CUSTOM_TAG:
        return lost_penalty
    name, *arguments = encoded
    return _PENALTY_TYPES_BY_NAME[name](*arguments)


def _propagate_fit_records(modules: list[Module]) -> None:
    """Copy the labels of each `Sequential` in `modules` to its last module, as version 3 does.

    `modules` is in depth-first order. It is reversed so that the outermost record takes precedence.
    """
    for module in reversed(modules):
        if fitted := get_fit_record(module):
            record_fit(module, fitted)
