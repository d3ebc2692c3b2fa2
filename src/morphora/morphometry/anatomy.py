"""Where on a template there is something to measure."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Self

import numpy as np
from scipy import ndimage

from morphora.atlas.atlas import Atlas
from morphora.images.border import border, border_median
from morphora.images.handles import as_image
from morphora.images.image import Image, ImageLike
from morphora.images.resample import carried, reorient, resize
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.numerics.filters import gaussian

# Background is within this share of the contrast of the border's level, and as flat, against the
# steepest edges. Averaging leaves a template far less noise than that.
_FAINT = 0.1
# If less of the border is background, the images are cut out of a larger body.
_PLAIN_BORDER = 0.5
_RIM = 3  # Pixels of a template over which the edge of an object is blurred.
_GLANCES, _GLANCE_SIDE = 5, 96  # That is judged from a few images, at about this size.


@dataclass(frozen=True)
class Anatomy:
    """Maps on the template's grid.

    Attributes
    ----------
    region
        Where tests are made. Elsewhere a deformation only continues what happens here.
    tissue
        How much of each pixel counts toward size, from 0 to 1.
    kind
        What that size is of: "tissue", the "outlined part", or the whole "field of view".
    structures
        Each structure's probability.
    """

    region: Array
    tissue: Array
    kind: str = "tissue"
    structures: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, atlas: Atlas) -> Self:
        planes, structures = atlas.image_.planes, atlas.probabilities_
        if structures:
            total = sum(each.astype(np.float32) for each in structures.values())
            tissue = np.minimum(total, 1)  # Structures may overlap.
            usual = ndimage.binary_fill_holes(tissue >= tissue.max() / 2)
            is_alone = atlas.align_by_ == "structures" or atlas.preparation_.masked
            region = usual if is_alone else cls._seen_in(planes).region | usual
            return cls(region, tissue, "outlined part", structures)
        return cls._seen_in(planes)

    @classmethod
    def _seen_in(cls, planes: Array) -> Self:
        """Find the anatomy of a template `(channels, *shape)` that has no outlines."""
        ndim = planes.ndim - 1
        empty = _background(planes, border_median(planes, ndim))
        if _is_cut_out(empty):
            # Most of the border is tissue, so any air beside it is told by being the darkest.
            darkest = planes.reshape(len(planes), -1).min(axis=1)
            air = _with_rim(_background(planes, darkest), _contrast(planes, darkest))
            return cls(~(empty | air), np.ones(empty.shape, np.float32), "field of view")
        contrast = _contrast(planes, border_median(planes, ndim)) * ~empty
        # A pixel counts by how far it is from the background toward typical tissue.
        shares = contrast / np.median(contrast[contrast >= _FAINT * contrast.max()])
        empty = _with_rim(~ndimage.binary_fill_holes(shares >= _FAINT), contrast)
        return cls(~empty, np.clip((shares - _FAINT) / (1 - 2 * _FAINT), 0, 1))


def show_whole_objects(images: Sequence[ImageLike]) -> bool:
    """Tell whether images have outlines or a plain background, which give them a scale."""
    votes = []
    for image in map(as_image, images[:: -(-len(images) // _GLANCES)]):
        step = slice(None, None, -(-min(image.shape) // _GLANCE_SIDE))
        planes = image.planes[:, *[step] * image.ndim]
        empty = _background(planes, border_median(planes, image.ndim))
        votes.append(image.structures is not None or not _is_cut_out(empty))
    return bool(np.mean(votes) >= 0.5)


def _is_cut_out(background: Array) -> bool:
    return bool(border(background, background.ndim).mean() < _PLAIN_BORDER)


def _contrast(planes: Array, level: Array) -> Array:
    return np.asarray(np.linalg.norm((planes.T - level).T, axis=0))


def _with_rim(background: Array, contrast: Array) -> Array:
    """Extend the background to where the blurred edge of the tissue reaches half its height."""
    nearby = ndimage.maximum_filter(contrast, 2 * _RIM - 1)  # The rim's top, from its foot.
    is_low = contrast < np.maximum(nearby / 2, _FAINT * np.median(contrast[~background]))
    around = np.ones((3,) * contrast.ndim, bool)
    return np.asarray(ndimage.binary_dilation(background, around, _RIM, is_low))


def _background(planes: Array, level: Array) -> Array:
    """Return what is flat, at a level, and open to the border."""
    ndim = planes.ndim - 1
    smooth = gaussian(planes, [0.7] * ndim)
    contrast = _contrast(smooth, level)
    slopes = np.sqrt(np.square(np.gradient(smooth, axis=range(1, ndim + 1))).sum(axis=(0, 1)))
    is_plain = np.ones(contrast.shape, bool)
    for measure in contrast, slopes:
        # A quantile of what stands out at all, so that a small object sets the scale too.
        is_plain &= measure < _FAINT * np.quantile(measure[measure >= _FAINT * measure.max()], 0.9)
    return np.asarray(~ndimage.binary_fill_holes(~is_plain))


def template_mask(mask: Image, atlas: Atlas, example: ImageLike) -> Array:
    """Put a mask on the template's grid, from that grid, the world, or the grid of `example`."""
    template: Image = atlas.image_
    first = as_image(example)
    in_world = atlas.preparation_.affine is not None and mask.affine is not None
    fits = in_world or mask.shape in (template.shape, first.shape)
    if mask.ndim != template.ndim or not fits:
        raise InputError(
            f"The mask has the shape {mask.shape}; expected the template's {template.shape} or "
            f"the images' {first.shape}, or a mask with an affine if the images have one."
        )
    inside = Image(mask.planes[:3].any(axis=0), mask.affine)
    if not in_world and mask.shape == first.shape and first.affine is not None:
        inside, in_world = inside.placed(first.affine), atlas.preparation_.affine is not None
    if not in_world:
        return np.asarray(resize(reorient(inside), template.shape).pixels >= 0.5)
    return carried(inside, template.shape, template.to_world)
