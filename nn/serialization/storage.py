"""The file I/O for saving and loading a model."""

import json
import os
import secrets
import shutil
import warnings
from pathlib import Path
from typing import Any

from ..models.module import Module
from .architecture import CUSTOM_TAG
from .document import convert_to_json_type, decode_model, encode_model, restore_model

MAX_FILE_SIZE = 128 * 2**20  # bytes, which is enough for over a million weights

# The exceptions that decoding raises if a file does not have the expected structure.
_CORRUPT_FILE_ERRORS = (
    json.JSONDecodeError,
    UnicodeError,
    RecursionError,
    ArithmeticError,
    LookupError,
    TypeError,
    AttributeError,
)


def save_model(model: Module, path: str | os.PathLike[str]) -> None:
    """Write `model` to `path`, and warn if it is a built-in model that `load` cannot rebuild."""
    try:
        document = encode_model(model)
    except ValueError as error:
        raise ValueError(f"cannot save {path}: {error}") from None
    text = json.dumps(document, default=convert_to_json_type, allow_nan=False)
    if len(text) > MAX_FILE_SIZE:
        raise ValueError(
            f"cannot save {path}: the file would exceed load's limit of {MAX_FILE_SIZE >> 20} MB"
        )
    if document["architecture"]["type"] != CUSTOM_TAG:
        try:
            restore_model(json.loads(text), into=None)
        except ValueError as error:
            warnings.warn(
                f"{path} can be loaded only into an existing model: {error}",
                stacklevel=3,  # the caller of `Module.save`
            )
    _write_atomically(text, path)


def load(path: str | os.PathLike[str], into: Module | None = None) -> Any:
    """Return the model that `model.save(path)` wrote.

    Loading executes no code from the file, so a model with a custom module or activation must be
    loaded `into` an existing instance. Raise ValueError if the file is corrupt, exceeds
    `MAX_FILE_SIZE`, has a newer format version, or does not match `into`, which is then unchanged.
    """
    if into is not None and not isinstance(into, Module):
        raise TypeError(f"load: into must be a Module instance, got {into!r:.60}")
    with open(path, "rb") as file:
        content = file.read(MAX_FILE_SIZE + 1)
    if len(content) > MAX_FILE_SIZE:
        raise ValueError(
            f"cannot load {path}: the file exceeds the limit of {MAX_FILE_SIZE >> 20} MB"
        )
    try:
        return decode_model(json.loads(content), into)
    except _CORRUPT_FILE_ERRORS as error:
        raise ValueError(
            f"cannot load {path}: the file is corrupt, or not a model ({error!r:.120})"
        ) from None
    except ValueError as error:
        raise ValueError(f"cannot load {path}: {error}") from None


def _write_atomically(text: str, path: str | os.PathLike[str]) -> None:
    """Write `text` to `path` via a temporary file, so that a failure leaves `path` unchanged."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device must not be replaced
        Path(path).write_text(text, encoding="ascii")
        return
    target_path = Path(path).resolve()
    if not target_path.parent.is_dir():
        raise FileNotFoundError(
            f"cannot save {path}: directory {target_path.parent} does not exist"
        )
    temporary_path = target_path.with_name(f".{secrets.token_hex(8)}.part")
    try:
        with open(temporary_path, "x", encoding="ascii") as file:
            if target_path.exists():
                shutil.copymode(target_path, temporary_path)
            file.write(text)
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary_path, target_path)
    except OSError as error:
        raise type(error)(f"cannot save {path}: {error.strerror or error}") from error
    finally:
        temporary_path.unlink(missing_ok=True)
