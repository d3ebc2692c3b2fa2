"""Segmenters for subjects that have several images. Images of one anatomy share a segmenter."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

from morphora.images.image import Image, ImageHandle
from morphora.images.numbering import StructureList
from morphora.images.subject import Subject
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.segmentation.segmenter import Segmenter

# By the name of each of a subject's images that has one. Several names may have the same object.
Segmenters = dict[str, Segmenter]

# Fields of view that differ by more than this factor are taken to show different anatomy.
_ALIKE = 1.5


def fit_segmenters(
    template: Segmenter,
    subjects: Sequence[Subject],
    groups: Array | None,
    unlabelled: Sequence[Subject] = (),
    checkpoint: Path | None = None,
) -> Segmenters:
    """Learn from every image that has an outline, with the settings of `template`.

    Images whose names differ are learnt together if they have the same structures, channels and
    field of view, as two phases of a heart do. A subject's images are held out together. An
    interrupted training resumes from the folder `checkpoint`.
    """
    groups = np.arange(len(subjects)) if groups is None else groups
    outlined: dict[str, dict[int, ImageHandle]] = {}
    for row, subject in enumerate(subjects):
        for name, image in subject.images.items():
            if image.is_outlined:
                outlined.setdefault(name, {})[row] = image
    if not outlined:
        raise InputError(
            "There is no outlined image; expected a label map for some images. Give them with "
            "--masks, --own-masks or a table's mask column."
        )
    segmenters: Segmenters = {}
    for names in _alike({name: list(own.values()) for name, own in outlined.items()}):
        images = [image for name in names for image in outlined[name].values()]
        rows = [row for name in names for row in outlined[name]]
        others = [
            image
            for subject in unlabelled
            for name, image in subject.images.items()
            if name in names or names == [""] or (name == "" and len(outlined) == 1)
        ]
        place = checkpoint and checkpoint / str(len(segmenters))
        model = clone(template).fit(
            images, groups=groups[rows], unlabelled=others, checkpoint=place
        )
        segmenters |= dict.fromkeys(names, model)
    return segmenters


def distinct(segmenters: Segmenters) -> list[tuple[list[str], Segmenter]]:
    """List each segmenter once, with the names of the images that it serves."""
    models = {id(model): model for model in segmenters.values()}.values()
    return [([k for k, own in segmenters.items() if own is model], model) for model in models]


def _alike(images: dict[str, list[ImageHandle]]) -> list[list[str]]:
    """Gather the names of the images that one segmenter can serve."""
    if len(images) == 1:
        return [list(images)]
    sets: list[tuple[Any, Array, list[str]]] = []
    for name, handles in images.items():
        kind, extent = _anatomy([handle.load() for handle in handles[:: len(handles) // 16 + 1]])
        for other, size, names in sets:
            if kind == other and np.abs(np.log(extent / size)).max() < np.log(_ALIKE):
                names.append(name)
                break
        else:
            sets.append((kind, extent, [name]))
    return [names for _, _, names in sets]


def _anatomy(images: list[Image]) -> tuple[Any, Array]:
    """Return what must be equal in images of one anatomy, and their usual field of view."""
    first = images[0]
    structures = StructureList.of(image.drawn for image in images if image.drawn is not None)
    extents = [np.sort(each.spacing * each.shape) for each in images if each.ndim == first.ndim]
    kind = first.ndim, first.n_channels, first.channel_names, structures
    return kind, np.median(extents, axis=0)
