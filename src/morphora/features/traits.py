"""A few plain traits of a subject, such as brightness or age, in which cohorts can differ.

No answer is computed from them. They only let a model say in what a cohort is unusual.
"""

from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from morphora.features.texture.responses import mask_box
from morphora.images.decoded import recall
from morphora.images.image import Image, ImageHandle
from morphora.images.intensity import Intensity
from morphora.images.preparation import Preparation
from morphora.images.subject import Subject
from morphora.images.variables import VariableType, category_text
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

# Only every few pixels are read, so that no side of a picture or a volume has more than this.
_SIDES = {2: 256, 3: 64}
# Fine detail lies between neighbouring pixels, and coarse detail between pixels this far apart.
_COARSE_STEP = 4
# Keeps the logarithms of a blank image finite.
_FAINT = 1e-3
_MOST_CHANNELS = 8


class Trait(NamedTuple):
    """What to say of a cohort that has `more` of it, or `less`, and its `least` deviation.

    That floor stands in where all training subjects agree, as they may in pixel size.
    """

    more: str
    less: str | None
    least: float = 0.03


_OF_IMAGES = {
    "brightness": Trait("{} are brighter", "{} are darker", 0.01),
    "contrast": Trait("{} have more contrast", "{} have less contrast"),
    "tones": Trait("{} have more light tones", "{} have more dark tones", 0.01),
    "sharpness": Trait("{} are sharper or noisier", "{} are smoother"),
    "detail": Trait("{} have more edges", "{} have fewer edges"),
    "pixels": Trait("{} have more pixels", "{} have fewer pixels"),
    "pixel size": Trait("{} have larger pixels", "{} have smaller pixels"),
    "thickness": Trait("{} have thicker slices", "{} have thinner slices"),
    "outlined": Trait("the outlines fill more of {}", "the outlines fill less of {}"),
}


@dataclass(frozen=True)
class Traits:
    """How each named image is scaled, as the model scales it, and the type of each variable."""

    images: dict[str, Preparation] = field(default_factory=dict)
    variables: dict[str, VariableType] = field(default_factory=dict)

    @classmethod
    def fit(
        cls, subjects: list[Subject], variables: dict[str, VariableType], intensity: Intensity
    ) -> Self:
        images = {}
        for name in subjects[0].images:
            # A model that reads only outlines or variables takes images that fit no one scale.
            with suppress(InputError):
                own = [each.images[name] for each in subjects]
                found = Preparation.fit(own, intensity=intensity, resolution=_SIDES, n_jobs=1)
                images[name] = replace(found, affine=None)
        return cls(images, variables)

    @property
    def named(self) -> dict[str, Trait]:
        """Every trait that a subject may have, by its key."""
        traits = {}
        for name, preparation in self.images.items():
            whose = f"the {name} images" if name else "the images"
            own = _OF_IMAGES | {
                f"channel {index}": Trait(f"{{}} have more {word}", f"{{}} have less {word}", 0.01)
                for index, word in enumerate(_channel_words(preparation))
            }
            for key, (more, less, least) in own.items():
                said = (str(each).replace("{}", whose, 1) for each in (more, less))
                traits[f"{key} of {name}"] = Trait(next(said), next(said), least)
        for name, kind in self.variables.items():
            traits[f"variable {name}"] = Trait(f"{name} is higher", f"{name} is lower", 0.0)
            for word in kind.categories:
                said = (f"{name} is {often} often {word}" for often in ("more", "less"))
                traits[f"variable {name} is {word}"] = Trait(next(said), next(said), 0.2)
        return traits

    def __call__(self, subject: Subject) -> dict[str, float]:
        """Return the traits that a subject has. One that cannot be measured is left out."""
        found: dict[str, float] = {}
        for name, preparation in self.images.items():
            with suppress(InputError):
                # The typical grid differs between folds, and a thinned image is never put on it.
                plain = replace(preparation, shape=(), spacing=(), native_spacing=(), affine=None)
                image, key = subject.images[name], (Traits, repr(plain))
                own = recall(image, key, partial(_of_image, image, plain))
                found |= {f"{key} of {name}": float(value) for key, value in own.items()}
        for name, kind in self.variables.items():
            value = subject.variables[name]
            if kind.kind == "number" and isinstance(value, float):
                found[f"variable {name}"] = value
            elif text := category_text(value).casefold():
                for word in kind.categories:
                    found[f"variable {name} is {word}"] = float(word.casefold() == text)
        return found


def _channel_words(preparation: Preparation) -> list[str]:
    if preparation.is_colour:
        return ["red", "green", "blue"]
    count = preparation.n_channels if preparation.n_channels > 1 else 0
    names = preparation.channel_names or range(1, count + 1)
    return [f"signal in channel {name}" for name in names][: min(count, _MOST_CHANNELS)]


def _of_image(handle: ImageHandle, preparation: Preparation) -> dict[str, float]:
    image = preparation.loaded(handle)
    found = {"pixels": np.log(image.shape).mean()}
    if image.in_millimetres:
        found["pixel size"] = np.log(image.spacing.min())
        if image.ndim == 3:
            found["thickness"] = np.log(image.spacing.max())
    if image.drawn is not None:
        found["outlined"] = np.log(
            (np.count_nonzero(image.drawn.labels) + 1) / np.prod(image.shape)
        )
    small = preparation(_thinned(image))
    planes, mask = small.planes, small.mask
    grey = planes[0] if len(planes) == 1 else planes.mean(axis=0)
    values = grey if mask is None else grey[mask]
    mean, deviation = values.mean(), values.std() + _FAINT
    fine, coarse = (_steps(grey, mask, step) + _FAINT for step in (1, _COARSE_STEP))
    for index in range(len(_channel_words(preparation))):
        found[f"channel {index}"] = planes[index].mean(where=True if mask is None else mask) - mean
    return found | {
        "brightness": mean,
        "contrast": np.log(deviation),
        "tones": np.count_nonzero(values > mean) / values.size,
        "sharpness": np.log(fine / coarse),
        "detail": np.log(coarse / deviation),
    }


def _thinned(image: Image) -> Image:
    """Return every few pixels of the mask's box, without outline or place in the world."""
    box = mask_box(image)
    steps = [-((part.start - part.stop) // _SIDES[image.ndim]) for part in box]
    taken = tuple(slice(part.start, part.stop, step) for part, step in zip(box, steps, strict=True))
    mask = None if image.mask is None else image.mask[taken]
    return image.replaced(pixels=image.pixels[taken], mask=mask, structures=None, affine=None)


def _steps(grey: Array, mask: Array | None, step: int) -> float:
    """Return the mean difference between pixels so far apart, along any axis, inside the mask."""
    total, count = 0.0, 0
    for axis in range(grey.ndim):
        ahead, behind = ((slice(None),) * axis + (k,) for k in (slice(step, None), slice(-step)))
        gaps = np.abs(grey[ahead] - grey[behind])
        if mask is not None:
            gaps *= (both := mask[ahead] & mask[behind])
        total += float(gaps.sum())
        count += gaps.size if mask is None else int(np.count_nonzero(both))
    return total / max(count, 1)
