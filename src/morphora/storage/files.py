"""Save and load: our types, mapped onto an archive of JSON and arrays.

A file names types only through the table below, so loading one runs no code of its choosing.
"""

import dataclasses
import importlib
import math
from functools import cached_property
from typing import Any

import numpy as np

from morphora.images.image import ImageHandle
from morphora.io.formats.stored import check_size
from morphora.runtime.archive import PathLike, read_archive, write_archive
from morphora.runtime.errors import InputError

# The name in a file, and where its class lives today. A class may move; its name never changes.
STORED_TYPES = {
    "AnatomyView": "features.anatomy:AnatomyView",
    "Atlas": "atlas.atlas:Atlas",
    "AtlasClassifier": "estimators.atlas:AtlasClassifier",
    "AtlasModel": "estimators.atlas_model:AtlasModel",
    "AutoClassifier": "estimators.auto:AutoClassifier",
    "BlockKernel": "learning.kernels:BlockKernel",
    "Calibration": "learning.calibration:Calibration",
    "CollaborativeClassifier": "estimators.collaborative:CollaborativeClassifier",
    "Committee": "learning.committee:Committee",
    "CovarianceClassifier": "estimators.covariance:CovarianceClassifier",
    "CovarianceDescriptor": "covariance.descriptor:CovarianceDescriptor",
    "Dictionary": "estimators.dictionary:Dictionary",
    "Familiarity": "learning.familiarity:Familiarity",
    "Image": "images.image:Image",
    "IntensityRule": "images.intensity:IntensityRule",
    "KernelRidge": "learning.ridge:KernelRidge",
    "MomentaSpread": "estimators.atlas_model:MomentaSpread",
    "Preparation": "images.preparation:Preparation",
    "Registration": "registration.result:Registration",
    "RegistrationSettings": "registration.settings:Settings",
    "ShapeClassifier": "estimators.shape:ShapeClassifier",
    "ShapeMatcher": "features.shape.matcher:ShapeMatcher",
    "ShapeView": "features.shape.view:ShapeView",
    "TangentSpace": "spd.tangent:TangentSpace",
    "TemplateBank": "features.shape.bank:Bank",
    "TextureChart": "covariance.chart:Chart",
    "TextureClassifier": "estimators.texture:TextureClassifier",
    "TexturePalette": "covariance.palette:Palette",
    "TextureView": "features.texture:TextureView",
}
_NAMES = {f"morphora.{place}": name for name, place in STORED_TYPES.items()}
_KIND = "saved object"


def save(model: Any, path: PathLike) -> None:
    """Write an estimator, a `Registration` or an `Image` to one file, atomically."""
    _stored_name(model, "The argument")
    write_archive(path, _KIND, _encode(model, type(model).__name__))


def load(path: PathLike) -> Any:
    """Read what `save` wrote, in this release or an earlier one."""
    return load_with_version(path)[0]


def load_with_version(path: PathLike) -> tuple[Any, int]:
    """Return what a file holds, and the version of its format."""
    content, version = read_archive(path, _KIND)
    try:
        if content["type"] not in STORED_TYPES:
            raise _UnknownError(f"the type {content['type']!r}")
        return _decode(content), version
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


def _stored_name(value: Any, where: str) -> str:
    name = _NAMES.get(f"{type(value).__module__}:{type(value).__qualname__}")
    if name is None:
        raise InputError(
            f"{where} is a {type(value).__name__}, which a morphora file cannot hold; expected "
            "morphora's own types, with numbers, text or arrays as their settings."
        )
    return name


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
        case None | bool() | int() | float() | str():
            return value
        case list():
            return [_encode(item, f"An item of {where}") for item in value]
        case tuple() if type(value) is tuple:
            return {"type": "tuple", "items": _encode(list(value), where)}
        case dict():
            return {"type": "dict", "items": [_encode(list(pair), where) for pair in value.items()]}
        case ImageHandle() if where.startswith("Registration."):
            value = value.load()  # Its images are part of it, and their files may move.
    name = _stored_name(value, where)
    state = {key: _encode(item, f"{name}.{key}") for key, item in _state(value).items()}
    return {"type": name, "state": state}


def _state(value: Any) -> dict[str, Any]:
    if dataclasses.is_dataclass(value):
        return {f.name: getattr(value, f.name) for f in dataclasses.fields(value) if f.init}
    return {
        key: item
        for key, item in vars(value).items()
        if not isinstance(getattr(type(value), key, None), cached_property)
    }


def _decode(value: Any) -> Any:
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
        case {"type": "tuple", "items": list(items)}:
            return tuple(_decode(items))
        case {"type": "dict", "items": list(items)}:
            return dict(_decode(items))
        case {"type": str(name), "state": dict(state)} if name in STORED_TYPES:
            return _build(name, {key: _decode(item) for key, item in state.items()})
        case dict():
            raise _UnknownError(f"the type {value.get('type')!r}")
    return value


def _build(name: str, state: dict[str, Any]) -> Any:
    """Make an object. Whatever a later release has added takes its default."""
    if isinstance(state.get("shape"), tuple):  # A working grid, which is allocated on use.
        check_size(state["shape"], 1)
    module, _, class_name = STORED_TYPES[name].partition(":")
    kind = getattr(importlib.import_module(f"morphora.{module}"), class_name)
    if not hasattr(kind, "get_params"):
        return kind(**state)
    estimator = kind()
    for key in state:
        is_fitted_state = key.endswith("_") or key.startswith("_")
        if hasattr(kind, key) or not (is_fitted_state or key in vars(estimator)):
            raise _UnknownError(f"{name}.{key}")
    vars(estimator).update(state)
    return estimator
