"""How a picture is resized, cropped and scaled for a network, as its checkpoint asks."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from morphora.numerics.arrays import Array

# ImageNet's channel statistics are the commonest, so they stand in where a checkpoint gives none.
_UNSTATED: dict[str, Any] = {
    "do_normalize": True,
    "image_mean": (0.485, 0.456, 0.406),
    "image_std": (0.229, 0.224, 0.225),
}
_USUAL_SIDE = 224
_BICUBIC = 3
# From this side on, processors with a `crop_pct` show the whole picture.
_UNCROPPED_SIDE = 384


@dataclass(frozen=True)
class Framing:
    """A checkpoint's preprocessing. A model stores it, so the checkpoint's files may change.

    Attributes
    ----------
    size
        The height and width that the network sees.
    resized
        The picture is brought to this height and width, or its shorter side to this one length.
        Then `size` is cut from its middle.
    filter
        Pillow's number for the filter that resamples.
    clips
        Whether values that the filter carries beyond black or white are set back to them.
    mean, deviation
        For each of the three channels, on the scale 0-1.
    is_stated
        Whether the checkpoint said all this.
    """

    size: tuple[int, int]
    resized: tuple[int, ...]
    filter: int
    clips: bool
    mean: tuple[float, ...]
    deviation: tuple[float, ...]
    is_stated: bool

    @classmethod
    def of(cls, processor: Mapping[str, Any] | None, image_size: Any) -> Self:
        """Read an image processor's settings. `image_size` is that of the network's own config."""
        given = _UNSTATED if processor is None else processor
        resized = _lengths(given.get("size")) if given.get("do_resize") else ()
        resized = resized or _square(_lengths(image_size) or (_USUAL_SIDE,))
        crop = _lengths(given.get("crop_size")) if given.get("do_center_crop") else ()
        size = _square(crop or resized)
        if (share := given.get("crop_pct")) and len(resized) == 1:
            resized = (int(resized[0] / share),) if resized[0] < _UNCROPPED_SIDE else size
        white = 255 * (given.get("rescale_factor", 1 / 255) if given.get("do_rescale", True) else 1)
        scaling = (given["image_mean"], given["image_std"]) if given.get("do_normalize") else (0, 1)
        mean, deviation = (tuple((np.broadcast_to(each, 3) / white).tolist()) for each in scaling)
        chosen = int(given.get("resample", _BICUBIC))
        return cls(size, resized, chosen, True, mean, deviation, processor is not None)

    def uncropped(self) -> Self:
        return replace(self, resized=self.size)

    def window(self, shape: tuple[int, ...]) -> tuple[Array, Array]:
        """Return where the part that the network sees starts and ends, in a picture's pixels."""
        sides, resized = np.array(shape), np.array(self.resized)
        if len(resized) == 1:
            resized = resized * sides // sides.min()
        resized = np.maximum(resized, self.size)
        start = (resized - self.size) // 2
        return start * sides / resized, (start + self.size) * sides / resized

    def __call__(self, planes: Array) -> Array:
        """Turn `(1 or 3, height, width)` on the scale 0-1 into the network's `(3, *size)`."""
        import PIL.Image

        (top, left), (bottom, right) = self.window(planes.shape[1:])
        box, size = (left, top, right, bottom), self.size[::-1]
        shown = np.array([PIL.Image.fromarray(p).resize(size, self.filter, box) for p in planes])
        mean, deviation = np.array([self.mean, self.deviation], np.float32)[..., None, None]
        return np.asarray(((shown.clip(0, 1) if self.clips else shown) - mean) / deviation)

    def describe(self) -> str:
        size = "×".join(map(str, self.size))
        if not self.is_stated:
            return (
                f"The network sees {size} pixels, normalised with ImageNet's mean and standard "
                "deviation. If it was trained with other values, fit again with its "
                "preprocessor_config.json beside its weights."
            )
        part = "each image" if self.resized == self.size else "the middle of each image"
        return f"The network sees {part} at {size} pixels, scaled as its checkpoint asks."


def _lengths(size: Any) -> tuple[int, ...]:
    """Return a height and a width, or one shorter side, or nothing if neither is given."""
    if isinstance(size, Mapping):
        keys = ("shortest_edge",) if size.get("shortest_edge") else ("height", "width")
        return tuple(int(size[key]) for key in keys if size.get(key))
    return tuple(np.broadcast_to(size, 2).tolist()) if size else ()


def _square(lengths: tuple[int, ...]) -> tuple[int, int]:
    return lengths[0], lengths[-1]
