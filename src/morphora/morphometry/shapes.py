"""How each image differs from one atlas, in memory that does not grow without bound."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from morphora.atlas.atlas import Atlas
from morphora.atlas.template import State
from morphora.images.image import Image, ImageLike, as_image
from morphora.images.resample import carried, reorient, resize
from morphora.numerics.arrays import Array
from morphora.numerics.filters import gaussian
from morphora.numerics.sampling import affine_warp
from morphora.runtime import progress
from morphora.runtime.errors import InputError
from morphora.runtime.parallel import chunks, worker_count

# Log-Jacobians are smooth, so they are kept on a coarser grid where they would exceed these.
_MOST_VOXELS, _MOST_VALUES = 2**18, 2**27
_CHUNK_VOXELS = 2**23
_SAVES = 10


@dataclass(frozen=True)
class Shapes:
    """Measurements in the space of a template that was built without the labels.

    Attributes
    ----------
    control_points, momenta
        `(points, d)` and `(images, points, d)`, in the template's units.
    log_jacobians
        `(images, *grid)` at every `stride`-th voxel, without the pre-alignment, and smoothed by
        a Gaussian whose full width at half maximum is `smoothing`.
    log_sizes
        The log of each image's area or volume over the template's, by the pre-alignment.
    """

    template: Image
    control_points: Array
    momenta: Array
    log_jacobians: Array
    log_sizes: Array
    in_millimetres: bool
    smoothing: float = 0.0
    stride: int = 1

    def coarse(self, values: Array) -> Array:
        """Take a map on the template's grid to the grid of `log_jacobians`."""
        return values[(slice(None, None, self.stride),) * self.template.ndim]

    def fine(self, values: Array) -> Array:
        """Interpolate a map from the grid of `log_jacobians` onto the template's."""
        if self.stride == 1:
            return values
        steps = np.eye(values.ndim, values.ndim + 1) / self.stride
        return np.asarray(affine_warp(values[None, None], steps[None], self.template.shape)[0, 0])

    def points_in(self, mask: Array) -> Array:
        """Return the indices of the control points that are the nearest to some masked voxel."""
        positions = apply_affine(
            self.template.to_world, np.argwhere(self.coarse(mask)) * self.stride
        )
        return np.unique(KDTree(self.control_points).query(positions)[1])


def template_mask(mask: Image | None, atlas: Atlas, example: ImageLike) -> Array:
    """Put a mask on the template's grid, from that grid, the world, or the grid of `example`."""
    template: Image = atlas.image_
    if mask is None:
        return np.ones(template.shape, bool)
    first = as_image(example)
    in_world = atlas.preparation_.affine is not None and mask.affine is not None
    fits = in_world or mask.shape in (template.shape, first.shape)
    if mask.ndim != template.ndim or not fits:
        raise InputError(
            f"A mask of shape {mask.shape} arrived; expected the template's {template.shape} or "
            f"the images' {first.shape}, or a mask with an affine if the images have one."
        )
    inside = Image(mask.planes[:3].any(axis=0), mask.affine)
    if not in_world and mask.shape == first.shape and first.affine is not None:
        inside, in_world = inside.placed(first.affine), atlas.preparation_.affine is not None
    if not in_world:
        return np.asarray(resize(reorient(inside), template.shape).pixels >= 0.5)
    return carried(inside, template.shape, template.to_world)


def measure(
    atlas: Atlas,
    images: list[Any],
    smoothing: float | None,
    saved: State,
    save: Callable[[State], None],
) -> Shapes:
    """Register the images to a fitted atlas, a few at a time."""
    template: Image = atlas.image_
    smoothing = float((atlas.plan_.kernel_width if smoothing is None else smoothing) or 0)
    sigmas = [*smoothing / np.sqrt(8 * np.log(2)) / template.spacing]
    count, stride = len(images), 1
    most = min(_MOST_VOXELS, _MOST_VALUES // count)
    while np.prod(grid := -(-np.array(template.shape) // stride)) > most:
        stride += 1
    points = np.asarray(atlas.control_points_)
    kept = {
        "momenta": np.empty((count, *points.shape), np.float32),
        "log_jacobians": np.empty((count, *grid), np.float32),
        "log_sizes": np.empty(count),
    }
    done = 0
    for name, values in saved.items():
        done = len(values)
        kept[name][:done] = values
    size = max(2 * worker_count(atlas.n_jobs), _CHUNK_VOXELS // int(np.prod(template.shape)))
    parts = [slice(done + part.start, done + part.stop) for part in chunks(count - done, size)]
    for part in progress.track(parts, "Measuring shapes", len(parts)):
        found = atlas.measure(images[part])
        kept["momenta"][part], kept["log_sizes"][part] = found.momenta, found.log_sizes
        smooth = gaussian(found.log_jacobians, sigmas)
        kept["log_jacobians"][part] = smooth[:, *[slice(0, None, stride)] * len(grid)]
        if part.stop - done >= count / _SAVES:
            done = part.stop
            save({name: values[:done] for name, values in kept.items()})
    return Shapes(
        template,
        points,
        **kept,
        in_millimetres=atlas.preparation_.affine is not None,
        smoothing=smoothing,
        stride=stride,
    )
