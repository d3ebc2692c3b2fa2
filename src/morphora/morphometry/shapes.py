"""How each image differs from one atlas, in memory that does not grow without bound."""

from collections.abc import Callable
from copy import copy
from dataclasses import dataclass, field
from itertools import compress

import numpy as np
from nibabel.affines import apply_affine
from scipy.spatial import KDTree

from morphora.atlas.atlas import Atlas
from morphora.atlas.template import State
from morphora.images.handles import about
from morphora.images.image import Image, ImageHandle
from morphora.images.numbering import match_structures
from morphora.messages import progress
from morphora.messages.errors import InputError
from morphora.morphometry.anatomy import Anatomy
from morphora.morphometry.edges import Edges
from morphora.numerics.arrays import Array
from morphora.numerics.filters import gaussian
from morphora.numerics.sampling import affine_warp
from morphora.workers.parallel import chunks, worker_count

# Log-Jacobians are smooth on the kernel's scale. Beyond the first count of tests they are kept on
# a coarser grid, while that still has this many places to a kernel width. The rest bound memory.
_AMPLE_PLACES, _PER_WIDTH = 2**15, 1.5
_MOST_PLACES, _MOST_VALUES = 2**18, 2**26
_CHUNK_VOXELS = 2**23
_SAVES = 10
# The default smoothing, in kernel widths. More would carry findings into their surroundings.
_SMOOTHING = 0.5


@dataclass(frozen=True)
class Shapes:
    """Measurements in the space of a template that was built without the labels.

    Attributes
    ----------
    control_points, momenta
        `(points, d)` and `(images, points, d)`, in the template's units.
    log_jacobians
        `(images, *grid)` at every `stride`-th voxel, without the pre-alignment, and smoothed by
        a Gaussian whose full width at half maximum is `smoothing`, within the anatomy.
    log_scales
        The log of the area or volume by which the pre-alignment scaled each image.
    log_sizes
        The log of the true area or volume of each image's tissue, or of its outlined part.
    structure_sizes
        Each structure's area or volume in each image, counted in its own label map, also where
        it lies beneath another. It is NaN where the structure was not outlined.
    edges
        What the registrations had to go by. Without them, all change is taken as it was measured.
    """

    template: Image
    control_points: Array
    momenta: Array
    log_jacobians: Array
    log_scales: Array
    log_sizes: Array
    anatomy: Anatomy
    in_millimetres: bool
    structure_sizes: dict[int, Array] = field(default_factory=dict)
    structure_names: dict[int, str] = field(default_factory=dict)
    smoothing: float = 0.0
    stride: int = 1
    edges: Edges | None = None

    def offsets(self, include_size: bool) -> Array:
        """Return what each log-Jacobian lacks to be true, or else relative to overall size.

        The pre-alignment's scale is no measure of that size: it follows whatever part is clearest.
        """
        if include_size:
            return self.log_scales
        return np.asarray(self.log_scales - (self.log_sizes - self.log_sizes.mean()))

    def coarse(self, values: Array) -> Array:
        """Take a map on the template's grid to the grid of `log_jacobians`."""
        return values[(slice(None, None, self.stride),) * self.template.ndim]

    def fine(self, values: Array) -> Array:
        """Interpolate a map from the grid of `log_jacobians` onto the template's."""
        if self.stride == 1:
            return values
        steps = np.eye(values.ndim, values.ndim + 1) / self.stride
        return np.asarray(affine_warp(values[None, None], steps[None], self.template.shape)[0, 0])

    def mean_over(self, voxels: tuple[Array, ...]) -> Array:
        """Return each image's mean log-Jacobian over some voxels, given by their indices."""
        grid = self.log_jacobians.shape[1:]
        nearest = [(axis + self.stride // 2) // self.stride for axis in voxels]
        places, counts = np.unique(np.ravel_multi_index(nearest, grid, "clip"), return_counts=True)
        values = self.log_jacobians.reshape(len(self.log_jacobians), -1)[:, places]
        return np.asarray(values @ (counts / counts.sum()))

    def supported(self, effects: Array, contrast: Array, tested: Array) -> Array:
        """Return what edges account for of the effects at the `tested` places of the coarse grid.

        `contrast` has each image's weight in those effects.
        """
        if self.edges is None:
            return effects
        unsupported = self.edges.unsupported(np.tensordot(contrast, self.momenta, 1))
        spacing, rest = self.template.spacing, np.zeros(tested.shape, np.float32)
        unsupported = _smoothed(unsupported[None], self.anatomy.region, self.smoothing / spacing)
        rest[tested] = effects - self.coarse(unsupported[0])[tested]
        # Parts that slide leave a thin seam between them, which this averages away.
        widths = _SMOOTHING * self.edges.control.width / (self.stride * spacing)
        return np.asarray(_smoothed(rest[None], tested, widths)[0, tested])

    def points_in(self, mask: Array) -> Array:
        """Return the indices of the control points that are the nearest to some masked voxel.

        The momenta that move an edge lie on both sides of it, so those just outside count too.
        """
        to_world = self.template.to_world
        positions = apply_affine(to_world, np.argwhere(self.coarse(mask)) * self.stride)
        return np.unique(KDTree(self.control_points).query(positions)[1])


def measure(
    atlas: Atlas,
    images: list[ImageHandle],
    smoothing: float | None,
    saved: State,
    save: Callable[[State], None],
) -> Shapes:
    """Register the images to a fitted atlas, a few at a time."""
    template: Image = atlas.image_
    numbers, names = list(atlas.probabilities_), atlas.structure_names_
    count, structure_sizes, outlined = len(images), {}, None
    if numbers:
        shown, whole = np.stack([_sizes(image, numbers, names) for image in images], axis=-1)
        structure_sizes = dict(zip(numbers, whole, strict=True))
        # What some outlines omit is left out of all, so that every image is measured alike.
        is_shared = ~np.isnan(whole).any(axis=1)
        outlined = shown[is_shared].sum(axis=0)
        if not outlined.all():
            problem = InputError(
                f"The image has none of the structures {numbers} that are outlined in every image "
                "of the atlas; expected a label map like those that the atlas was fitted with."
            )
            raise about(images[int(outlined.argmin())], problem)
        atlas = copy(atlas)
        atlas.probabilities_ = {k: atlas.probabilities_[k] for k in compress(numbers, is_shared)}
    width, anatomy = atlas.plan_.kernel_width, Anatomy.of(atlas)
    if smoothing is None:  # Outlines have no noise, and a thin one would mix with its neighbours.
        smoothing = _SMOOTHING * width * (atlas.align_by_ != "structures")
    stride = _stride(template, float(anatomy.region.mean()), width, count)
    grid = -(-np.array(template.shape) // stride)
    points = np.asarray(atlas.control_points_)
    kept = {
        "momenta": np.empty((count, *points.shape), np.float32),
        "log_jacobians": np.empty((count, *grid), np.float32),
        "log_scales": np.empty(count),
        "log_sizes": np.empty(count) if outlined is None else np.log(outlined),
    }
    done = 0
    for name, values in saved.items():
        done = len(values)
        kept[name][:done] = values
    size = max(2 * worker_count(atlas.n_jobs), _CHUNK_VOXELS // int(np.prod(template.shape)))
    parts = [slice(done + part.start, done + part.stop) for part in chunks(count - done, size)]
    for part in progress.track(parts, "Measuring shapes", len(parts)):
        found = atlas.measure(images[part])
        kept["momenta"][part], kept["log_scales"][part] = found.momenta, found.log_sizes
        if outlined is None:
            tissue = np.tensordot(np.exp(found.log_jacobians), anatomy.tissue, template.ndim)
            kept["log_sizes"][part] = found.log_sizes + np.log(tissue * np.prod(template.spacing))
        smooth = _smoothed(found.log_jacobians, anatomy.region, smoothing / template.spacing)
        kept["log_jacobians"][part] = smooth[:, *[slice(0, None, stride)] * len(grid)]
        if part.stop - done >= count / _SAVES:
            done = part.stop
            save({name: values[:done] for name, values in kept.items()})
    return Shapes(
        template,
        points,
        **kept,
        anatomy=anatomy,
        structure_sizes=structure_sizes,
        in_millimetres=atlas.preparation_.affine is not None,
        structure_names=names,
        smoothing=float(smoothing),
        stride=stride,
        edges=Edges.of(atlas, anatomy.region),
    )


def _smoothed(maps: Array, region: Array, widths: Array) -> Array:
    """Smooth `(count, *shape)` within a region, by full widths at half maximum in pixels.

    The background swells wherever tissue shrinks, so it must not be smoothed into the tissue.
    """
    sigmas = [*widths / np.sqrt(8 * np.log(2))]
    weights = region.astype(np.float32) + np.float32(1e-6)
    return np.asarray(gaussian(maps * weights, sigmas) / gaussian(weights[None], sigmas))


def _stride(template: Image, share: float, width: float, count: int) -> int:
    stride, most = 1, min(_MOST_PLACES, _MOST_VALUES // count)
    while True:
        places = np.prod(-(-np.array(template.shape) // stride))
        is_smooth = (stride + 1) * template.spacing.max() * _PER_WIDTH <= width
        if places <= most and (share * places <= _AMPLE_PLACES or not is_smooth):
            return stride
        stride += 1


def _sizes(handle: ImageHandle, numbers: list[int], names: dict[int, str]) -> Array:
    """Return `(2, structures)`: the size that the label map shows of each, and its whole size."""
    image, sizes = handle.load(), np.zeros((2, len(numbers)))
    if (outline := image.drawn) is not None:
        outline = match_structures(outline, names)
        present, counts = np.unique(outline.labels, return_counts=True)
        sizes[:] = (np.array(numbers)[:, None] == present) @ counts
        for index, number in enumerate(numbers):
            if number in outline.unknown:
                sizes[1, index] = np.nan
            elif number in outline.overlaps:
                sizes[1, index] = outline.overlaps[number].sum()
    return np.asarray(sizes * abs(np.linalg.det(image.to_world)))
