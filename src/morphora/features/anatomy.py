"""The view that sees each image as a deformation of one atlas, built blind to the labels."""

from collections.abc import Collection
from copy import copy
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from morphora.atlas.atlas import Atlas
from morphora.features.explanation import EvidenceMap
from morphora.features.grid import LEAST_AVERAGED, common_grid
from morphora.features.shape.orientations import cell_grid, pool, unpool
from morphora.features.view import Blocks
from morphora.images.image import ImageLike, as_image
from morphora.images.intensity import Intensity
from morphora.learning.training import Training
from morphora.runtime.parallel import chunks

_VOLUMES, _MOMENTA = "shape: log-Jacobians", "shape: momenta"
_RESOLUTIONS = {2: 64, 3: 40}
_LEAST_SIDE = 12
_ATLAS_IMAGES = 24
# Pictures show one anatomy if they typically correlate this well with their average.
_LEAST_CORRELATION = 0.8
_BATCH = 64


@dataclass(frozen=True, eq=False)
class AnatomyView:
    """Where an image is larger or smaller than the template, and which way its parts have moved."""

    atlas: Atlas | None

    @classmethod
    def fit(
        cls, training: Training, *, intensity: Intensity, resolution: int | None
    ) -> tuple[Self, Blocks]:
        """Build the atlas from a few images. Pictures that share no anatomy get no blocks."""
        one_of_each = np.unique(training.subjects, return_index=True)[1]
        order = np.random.default_rng(training.random_state).permutation(one_of_each)
        sample = training.take(order[:_ATLAS_IMAGES])
        if len(sample) < LEAST_AVERAGED:
            return cls(None), {}
        ndim = as_image(sample.samples[0]).ndim
        resolution = resolution or _RESOLUTIONS[ndim]
        if not _shares_anatomy(sample, intensity, resolution):
            return cls(None), {}
        atlas = Atlas(
            # Pictures get this far only if they are already aligned.
            prealign="none" if ndim == 2 else "auto",
            iterations=2,
            intensity=intensity,
            resolution=resolution,
            n_jobs=training.n_jobs,
        )
        view = cls(atlas.fit(sample.samples).set_params(n_jobs=None))
        return view, view.features(training.samples, [_VOLUMES, _MOMENTA], training.n_jobs)

    def features(self, images: list[Any], names: Collection[str], n_jobs: int | None) -> Blocks:
        parts = [self._maps(images[part], n_jobs) for part in chunks(len(images), _BATCH)]
        return {
            name: np.concatenate([part[name] for part in parts]).reshape(len(images), -1)
            for name in names
        }

    def locate(self, image: ImageLike, gradients: Blocks) -> EvidenceMap:
        """Map, on the template, what each cell's departure from it adds to the margin."""
        template, maps = self._atlas.image_, self._maps([image], None)
        values = np.zeros(template.shape, np.float32)
        for name, gradient in gradients.items():
            cells = maps[name][0]
            values += unpool((cells * gradient.reshape(cells.shape)).sum(axis=0), template.shape)
        return EvidenceMap("shape, on the atlas", template, values)

    def describe(self) -> list[str]:
        size = "×".join(map(str, self._atlas.image_.shape))
        return [
            f"Shape: each image is registered to an atlas of {size}, which averages "
            f"{len(self._atlas.momenta_)} images."
        ]

    @property
    def _atlas(self) -> Atlas:
        assert self.atlas is not None, "A view without blocks is never used."
        return self.atlas

    def _maps(self, images: list[Any], n_jobs: int | None) -> Blocks:
        """Return each block as `(n, channels, *cells)`."""
        atlas = copy(self._atlas).set_params(n_jobs=n_jobs)
        measured = atlas.measure(images)
        volumes = np.ascontiguousarray(measured.log_jacobians[:, None], np.float32)
        grid = tuple(len(np.unique(axis)) for axis in atlas.control_points_.T)
        momenta = np.ascontiguousarray(measured.momenta.swapaxes(1, 2))
        momenta = momenta.reshape(len(images), len(grid), *grid)
        return {
            _VOLUMES: pool(volumes, cell_grid(volumes.shape[2:], 12), 0.5),
            _MOMENTA: pool(momenta, cell_grid(grid, 8), 0.5),
        }


def _shares_anatomy(sample: Training, intensity: Intensity, resolution: int) -> bool:
    preparation = common_grid(sample, intensity, resolution)
    if min(preparation.shape) < _LEAST_SIDE or preparation.ndim == 3:
        return min(preparation.shape) >= _LEAST_SIDE
    rows = preparation.stack(sample.samples).mean(axis=1).reshape(len(sample), -1)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
    # Images that each correlate by r with their population's average do so by r² with each other.
    between = (rows @ rows.T)[np.triu_indices(len(rows), 1)]
    return bool(np.median(between) >= _LEAST_CORRELATION**2)
