"""Class templates, and their registration to images. All lengths are pixels of the common grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from morphora.features.explanation import Match
from morphora.features.grid import as_picture
from morphora.features.shape.orientations import pool, sobel
from morphora.images.image import Image
from morphora.images.preparation import Preparation
from morphora.learning.kernels import squared_distances
from morphora.numerics.arrays import Array
from morphora.numerics.sampling import Warp, placement
from morphora.registration.match import Matches, match
from morphora.registration.settings import Settings

# Given the matches and the class of each one's template, returns their costs.
Criterion = Callable[[Matches, Array], Array]

# Gradients much weaker than this, per pixel, are taken for noise and not lifted.
_WEAK_GRADIENT = np.float32(0.03)


class Fits(NamedTuple):
    """For `(images, classes)`: the best template (-1 if there is none), its cost and data."""

    templates: Array
    costs: Array
    data: Array


@dataclass(frozen=True, eq=False)
class Bank:
    """Templates `(count, channels, *shape)` of the classes `codes`.

    Attributes
    ----------
    by_gradients
        Match Sobel channels in place of intensities.
    tried
        How many of a class's templates are registered to an image: the nearest before deforming.
    """

    templates: Array
    codes: Array
    settings: Settings
    by_gradients: bool
    tried: int

    def fits(
        self, stack: Array, classes: Array, criterion: Criterion, is_easy: Array | None = None
    ) -> Fits:
        """Find each image's best template in each of its own `(images, some)` classes.

        An image that `is_easy` is registered only to each class's nearest template.
        """
        channels = matched_channels(stack, self.by_gradients)
        tried = np.take_along_axis(
            self._nearest(channels, classes.max() + 1), classes[..., None], 1
        )
        if is_easy is not None:
            tried[is_easy, :, 1:] = -1
        exists = tried >= 0
        costs, data = np.full((2, *tried.shape), np.inf)
        if exists.any():
            pairs = np.stack([tried[exists], np.nonzero(exists)[0]], axis=1)
            matches = match(self._channels, channels, self.settings, pairs)
            costs[exists], data[exists] = criterion(matches, self.codes[pairs[:, 0]]), matches.data
        best = costs.argmin(axis=2)[:, :, None]
        return Fits(*(np.take_along_axis(part, best, 2)[:, :, 0] for part in (tried, costs, data)))

    def register(self, stack: Array, templates: Array) -> Matches:
        """Register the template `templates[i]` to image `i`."""
        pairs = np.stack([templates, np.arange(len(stack))], axis=1)
        channels = matched_channels(stack, self.by_gradients)
        return match(self._channels, channels, self.settings, pairs)

    def shown(
        self, planes: Array, template: int, label: Any, cost: float, preparation: Preparation
    ) -> Match:
        """Repeat one registration of `fits`, to the same bits, and return all its parts."""
        matches = self.register(planes[None], np.array([template]))
        residual = matches.warped()[0] - matched_channels(planes[None], self.by_gradients)[0]
        return Match(
            label=label,
            image=as_picture(planes, preparation),
            template=as_picture(self.templates[template], preparation),
            warped=as_picture(deformed(self.templates[[template]], matches)[0], preparation),
            residual=np.linalg.norm(residual, axis=0),
            control_points=matches.control_points,
            momenta=matches.momenta[0],
            displacement=matches.displacement()[0],
            cost=float(cost),
        )

    def pictures(self, preparation: Preparation) -> dict[int, list[Image]]:
        """Return the templates of each class that has any."""
        return {
            code: [as_picture(planes, preparation) for planes in self.templates[self.codes == code]]
            for code in np.unique(self.codes).tolist()
        }

    def _nearest(self, channels: Array, n_classes: int) -> Array:
        """Return `(images, classes, tried)` templates, and -1 where a class has no more."""
        distances = squared_distances(sketch(channels), self._sketches)
        nearest = np.full((len(channels), n_classes, self.tried), -1)
        for code in range(n_classes):
            own = np.flatnonzero(self.codes == code)
            order = np.argsort(distances[:, own], axis=1, kind="stable")[:, : self.tried]
            nearest[:, code, : len(own)] = own[order]
        return nearest

    @cached_property
    def _channels(self) -> Array:
        return matched_channels(self.templates, self.by_gradients)

    @cached_property
    def _sketches(self) -> Array:
        return sketch(self._channels)


def matched_channels(stack: Array, by_gradients: bool) -> Array:
    """Return the intensities, or Sobel vectors shortened to about the root of their length."""
    if not by_gradients:
        return stack
    gradients = sobel(stack)
    lengths = np.sqrt(np.square(gradients).sum(axis=2, keepdims=True))
    gradients /= np.sqrt(lengths + _WEAK_GRADIENT)
    return gradients.reshape(len(stack), -1, *stack.shape[2:])


def sketch(channels: Array) -> Array:
    """Return blurred images as rows, whose distances a small deformation hardly changes."""
    cells = tuple(min(size, 8) for size in channels.shape[2:])
    return pool(channels, cells).reshape(len(channels), -1).astype(np.float64)


def deformed(movings: Array, matches: Matches) -> Array:
    """Warp a stack, row by row, by deformations that were found on other channels."""
    displacement = np.ascontiguousarray(np.moveaxis(matches.displacement(), -1, 1))
    ndim = displacement.shape[1]
    on_itself = placement(np.eye(ndim, ndim + 1)[None], np.eye(ndim)[None])
    return Warp(displacement, on_itself, np.arange(len(movings))).sample(movings)


def stiffened(settings: Settings, channels: Array, width: float, stiffness: float) -> Settings:
    """Fill in a kernel width and a γ that are left open, from a stack of the matched channels.

    Both are stiffer than registration's defaults, under which one class deforms into any other.
    `width` is a share of the image's side, and `stiffness` is γ for unit contrast in a picture.
    """
    voxels = channels[0, 0].size
    side = voxels ** (1 / (channels.ndim - 2))
    contrast = channels.reshape(len(channels), -1, voxels).var(axis=2).sum(axis=1).mean(dtype="f8")
    regularization = float(stiffness * max(contrast, 1e-6) * voxels / side**2)
    if settings.regularization is None:
        settings = replace(settings, regularization=regularization)
    return replace(settings, kernel_width=settings.kernel_width or width * side)
