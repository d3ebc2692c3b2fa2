"""Save and load: our types, through their schemas, onto an archive of JSON and arrays.

A file names types only through the schemas, so loading one runs no code of its choosing.
"""

import math
from collections.abc import Callable
from pathlib import PurePath
from typing import Any, get_args

import numpy as np

from morphora.images.pixels import check_size
from morphora.messages.errors import InputError
from morphora.messages.notes import Kind, Note
from morphora.persistence.archive import PathLike, read_archive, write_archive
from morphora.storage.format_1 import FROM_FORMAT_1
from morphora.storage.format_2 import FROM_FORMAT_2
from morphora.storage.schema import Record, Schema, attributes
from morphora.storage.schemas import BY_NAME, BY_PLACE

_KIND = "saved object"
_MIGRATIONS = {1: FROM_FORMAT_1, 2: FROM_FORMAT_2}


def save(model: Any, path: PathLike, *, images: bool = False) -> None:
    """Write an estimator, a `Registration` or an `Image` to one file, atomically.

    A registration is saved without the pixels of its two images, unless `images` asks for them.

    Examples
    --------
    >>> import morphora as mo
    >>> model = mo.CovarianceClassifier().fit(mo.load_dataset("digits/"))
    >>> mo.save(model, "model.morphora")
    >>> mo.load("model.morphora").classes_.tolist()
    [3, 5, 8]
    """
    if _schema_of(model, "The argument").name == "Registration":
        model = model.detached(images)
    write_archive(path, _KIND, _encode(model, type(model).__name__))


def load(path: PathLike) -> Any:
    """Read what `save` wrote, in this release or an earlier one.

    Examples
    --------
    >>> import morphora as mo
    >>> moving, fixed = mo.read_image("digits/3/01.png"), mo.read_image("digits/3/02.png")
    >>> mo.save(mo.register(moving, fixed), "pair.morphora")
    >>> mo.load("pair.morphora").apply(moving).shape
    (16, 16)
    """
    return load_with_version(path)[0]


def load_with_version(path: PathLike) -> tuple[Any, int]:
    """Return what a file holds, and the version of its format."""
    content, version = read_archive(path, _KIND)
    try:
        stored = _decode(content)
        if not isinstance(stored, Record):
            raise TypeError("it holds none of morphora's types")
        for old, migration in _MIGRATIONS.items():
            if version <= old:
                stored = _each_record(stored, migration)
        return _each_record(stored, _build), version
    except _UnknownError as error:
        raise InputError(
            f"{path} holds {error}, which this release does not know. It is damaged, or from a "
            "newer morphora. Upgrade morphora."
        ) from None
    except (AttributeError, LookupError, OverflowError, RuntimeError, TypeError, ValueError) as bad:
        raise InputError(
            f"{path} is damaged ({bad}); expected a file as `save` wrote it. Make it again."
        ) from bad


class _UnknownError(Exception):
    """A name in a file that stands for nothing here."""


def _schema_of(value: Any, where: str) -> Schema:
    schema = BY_PLACE.get(f"{type(value).__module__}:{type(value).__qualname__}")
    if schema is None:
        raise InputError(
            f"{where} is a {type(value).__name__}, which a morphora file cannot hold; expected "
            "morphora's own types, with numbers, text or arrays as their settings."
        )
    return schema


def _encode(value: Any, where: str) -> Any:
    """Return JSON values and plain arrays. Every JSON object names its type."""
    match value:
        case np.ndarray() if value.dtype.kind in "biufUS":
            return value
        case np.ndarray() if value.dtype.kind in "OT" and value.ndim == 1:
            return {"type": "object array", "items": _encode(value.tolist(), where)}
        case np.generic() if value.dtype.kind in "biufU":
            item = _encode(value.item(), where)
            return {"type": "scalar", "dtype": value.dtype.char, "value": item}
        case float() if not math.isfinite(value):
            return {"type": "float", "value": str(value)}
        case Note():
            return {"type": "note", "kind": value.kind, "text": str(value)}
        case None | bool() | int() | float() | str():
            return value
        case PurePath():
            return str(value)
        case list():
            return [_encode(item, f"An item of {where}") for item in value]
        case tuple() if type(value) is tuple:
            return {"type": "tuple", "items": _encode(list(value), where)}
        case dict():
            return {"type": "dict", "items": [_encode(list(pair), where) for pair in value.items()]}
    record = _schema_of(value, where).record(value)
    state = {key: _encode(item, f"{record.type}.{key}") for key, item in record.fields.items()}
    return {"type": record.type, "state": state}


def _decode(value: Any) -> Any:
    """Return plain Python values and arrays, with a `Record` for each object."""
    match value:
        case list():
            return [_decode(item) for item in value]
        case {"type": "object array", "items": list(items)}:
            return np.fromiter(_decode(items), dtype=object)
        case {"type": "scalar", "dtype": str(code), "value": item} if len(code) == 1:
            if np.dtype(code).kind not in "biufU":
                raise _UnknownError(f"a scalar of type {code!r}")
            return np.dtype(code).type(_decode(item))
        case {"type": "float", "value": str(text)}:
            return float(text)
        case {"type": "note", "kind": kind, "text": str(text)} if kind in get_args(Kind):
            return Note(text, kind)
        case {"type": "tuple", "items": list(items)}:
            return tuple(_decode(items))
        case {"type": "dict", "items": list(items)}:
            return dict(_decode(items))
        case {"type": str(name), "state": dict(state)}:
            return Record(name, {key: _decode(item) for key, item in state.items()})
        case dict():
            raise _UnknownError(f"the type {value['type']!r}")
    return value


def _each_record(value: Any, convert: Callable[[Record], Any]) -> Any:
    """Convert every record in a tree, the innermost first."""
    match value:
        case Record():
            return convert(Record(value.type, _each_record(value.fields, convert)))
        case dict():
            return {key: _each_record(item, convert) for key, item in value.items()}
        case list() | tuple():
            return type(value)(_each_record(item, convert) for item in value)
    return value


def _build(record: Record) -> Any:
    if (schema := BY_NAME.get(record.type)) is None:
        raise _UnknownError(f"the type {record.type!r}")
    if unknown := record.fields.keys() - attributes(f"{schema.fields} {schema.fitted}"):
        raise _UnknownError(f"{record.type}.{min(unknown)}")
    if isinstance(shape := record.fields.get("shape"), tuple):  # A grid, allocated on use.
        check_size(shape, 1)
    return schema.build(record.fields)
