"""The door for single images. Only here is it asked what kind of object a user gave."""

from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from morphora.images.image import Image, ImageHandle, ImageLike, Images
from morphora.images.pixels import has_channels
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.shapes.shape import ShapeHandle


@dataclass(frozen=True, eq=False, slots=True)
class ArrayImage(ImageHandle):
    """An array or a Pillow picture, as the user gave it. It is converted only when it is loaded.

    Three axes are a colour picture if the last has length 3 or 4, and a volume otherwise. Four
    axes are a volume with channels last.
    """

    array: ArrayLike

    def load(self) -> Image:
        if isinstance(self.array, str | PathLike):
            raise InputError(
                f"The path {self.array!s} was given in place of an image. Read it first with "
                "read_image(path)."
            )
        pixels = np.asarray(self.array)
        return Image(pixels, channel_axis=-1 if has_channels(pixels.shape) else None)

    @property
    def bare(self) -> ArrayLike:
        return self.array

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.array, dtype=dtype, copy=copy)


@dataclass(frozen=True, eq=False, slots=True)
class ForeignImage(ImageHandle):
    """A user's own object with a method `load`, which gives an `Image` or fills the object."""

    source: Any

    def load(self) -> Image:
        loaded = self.source.load()
        return loaded if isinstance(loaded, Image) else ArrayImage(self.source).load()

    @property
    def path(self) -> Path | None:
        path = getattr(self.source, "path", None)
        return None if path is None else Path(path)


def as_handle(image: Any) -> ImageHandle:
    """Give an image, or a subject's only one, the interface of a handle. Nothing is loaded."""
    if isinstance(image, ImageHandle):
        return image
    if isinstance(image, np.ndarray):
        return ArrayImage(image)
    if isinstance(image, ShapeHandle):
        raise InputError("A shape was given; expected an image here.")
    if isinstance(getattr(image, "images", None), dict):  # A `Subject`, which is built on this.
        return as_handle(image.image)
    return ForeignImage(image) if is_image(image) else ArrayImage(image)


def as_image(image: ImageLike) -> Image:
    """Load a handle, or convert a bare array."""
    return as_handle(image).load()


def is_image(image: Any) -> bool:
    """Tell images and handles from arrays, and from Pillow's pictures, which also `load`."""
    if isinstance(image, ImageHandle):
        return image.bare is None
    if isinstance(image, ShapeHandle):
        return False
    return hasattr(image, "load") and not hasattr(image, "__array_interface__")


def about(image: Any, error: InputError) -> InputError:
    """Put a handle's file before an error that does not name it yet."""
    path = str(as_handle(image).path or "") if is_image(image) else ""
    return error if path in str(error) else InputError(f"{path}: {error}")


def as_list(images: Images) -> list[Any]:
    """List the images of a collection or a stacked array, without loading or copying any."""
    if isinstance(images, np.ndarray) and images.dtype != object and images.ndim < 3:
        raise InputError(
            f"The array has the shape {images.shape}; expected a list of images, or images "
            "stacked along the first axis. Put a single image in a list."
        )
    if isinstance(images, str) or not isinstance(images, Iterable):
        raise InputError(
            f"One {type(images).__name__} was given; expected a list of images. Put a single "
            "image in a list."
        )
    listed = list(images)
    if not listed:
        raise InputError("No images were given; expected at least one.")
    return listed
