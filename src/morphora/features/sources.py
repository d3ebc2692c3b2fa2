"""What a view looks at: one image of a subject, one structure in it, or several images."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.channels import as_viewed
from morphora.images.image import Image, ImageHandle
from morphora.images.outline import structure_name
from morphora.images.resample import resample
from morphora.images.subject import Subject
from morphora.messages.errors import InputError

# What subjects have is judged from so many of them.
SURVEYED = 12
# As the number of a structure, this stands for all that is outlined.
ALL_STRUCTURES = 0


@dataclass(frozen=True)
class Source:
    """One named image, perhaps within one structure, or several as the channels of one."""

    names: tuple[str, ...] = ("",)
    structure: int | None = None
    structure_name: str = ""

    def __call__(self, subject: Subject) -> ImageHandle:
        first, *others = (named_image(subject, name) for name in self.names)
        if others:
            return Stacked((first, *others))
        if self.structure == ALL_STRUCTURES:
            return WithinOutline(first)
        return first if self.structure is None else Within(first, self.structure)

    @property
    def label(self) -> str:
        parts = [" and ".join(self.names)]
        if self.structure is not None:
            parts.append(self.structure_name or structure_name(self.structure, {}))
        return ", ".join(filter(None, parts))

    def named(self, block: str) -> str:
        return f"{block} ({self.label})" if self.label else block


@dataclass(frozen=True)
class Within(ImageHandle):
    """A lazy image whose region is one structure. Failing that: all of them, or its own region."""

    image: ImageHandle
    structure: int

    def load(self) -> Image:
        image = as_viewed(self.image)
        if (outline := image.drawn) is None:
            raise InputError(
                "The image has no label map; expected one, as in training. Give it with --masks, "
                "a table's mask column or Image(structures=...)."
            )
        own = None if self.structure == ALL_STRUCTURES else outline.extent(self.structure)
        for region in own, outline.labels > 0, image.region:
            if (
                region is not None
                and (region if image.valid is None else region & image.valid).any()
            ):
                return image.replaced(region=region, outline=None)
        return image.replaced(region=None, outline=None)

    def recalled(self, key: Hashable, *how: Any, **more: Any) -> Any:
        return self.image.recalled((Within, self.structure, key), *how, **more)

    @property
    def path(self) -> Path | None:
        return self.image.path


@dataclass(frozen=True)
class WithinOutline(ImageHandle):
    """A lazy image whose region is all of its structures, or the whole image if it has none."""

    image: ImageHandle

    def load(self) -> Image:
        image = Within(self.image, ALL_STRUCTURES).load()
        return image if image.is_masked else image.replaced(region=np.ones(image.shape, bool))

    def recalled(self, key: Hashable, *how: Any, **more: Any) -> Any:
        return self.image.recalled((WithinOutline, key), *how, **more)

    @property
    def path(self) -> Path | None:
        return self.image.path

    @property
    def is_masked(self) -> bool:
        return True


@dataclass(frozen=True)
class Stacked(ImageHandle):
    """A lazy image, whose channels are several images on the first one's grid.

    Each is standardised, since sequences share no scale. Only pixels inside every mask count.
    """

    images: tuple[ImageHandle, ...]

    def load(self) -> Image:
        first, *others = map(as_viewed, self.images)
        placed = [first, *(resample(other, first.shape, first.to_world) for other in others)]
        masks = [image.mask for image in placed if image.mask is not None]
        mask = np.all(masks, axis=0) if masks else None
        mask = masks[0] if mask is not None and not mask.any() else mask
        planes = np.concatenate([image.planes for image in placed])
        for plane in planes:
            inside = plane if mask is None else plane[mask]
            plane[:] = (plane - inside.mean()) / (inside.std() or 1)
        is_masked = any(image.is_masked for image in placed)
        return Image(
            planes,
            first.affine,
            channel_axis=0,
            region=mask if is_masked else None,
            valid=None if is_masked else mask,
            is_colour=False,
            in_millimetres=first.in_millimetres,
        )


def named_image(subject: Subject, name: str) -> ImageHandle:
    """Return one of a subject's images. A model of lone images takes an only image by any name."""
    images = subject.images
    if name in images or (name == "" and len(images) == 1):
        return images.get(name, next(iter(images.values())))
    wanted = f"one named {name!r}" if name else "one image"
    given = "one unnamed image" if "" in images else f"the images {', '.join(images)}"
    raise InputError(f"The subject has {given}; expected {wanted}, as in training.")


def named_images(subjects: list[Subject], name: str) -> list[ImageHandle]:
    return [named_image(subject, name) for subject in subjects]


def image_names(subjects: list[Subject]) -> list[str]:
    return list(subjects[0].images)


def surveyed(images: list[ImageHandle]) -> list[ImageHandle]:
    """Return a few images from all over the list."""
    return [images[row] for row in np.unique(np.linspace(0, len(images) - 1, SURVEYED).astype(int))]


def load_some(images: list[ImageHandle]) -> Iterable[Image]:
    """Load those few, one at a time."""
    return map(as_viewed, surveyed(images))


def distinct_names(numbers: Iterable[int], names: Mapping[int, str]) -> dict[int, str]:
    """Return the names that these structures have, with the number added where two share one."""
    own = {number: names[number] for number in numbers if names.get(number)}
    counts = Counter(own.values())
    return {k: name if counts[name] == 1 else f"{name} ({k})" for k, name in own.items()}
