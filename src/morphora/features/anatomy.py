"""The view that sees each image as a deformation of one atlas, built blind to the labels."""

from collections import Counter
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from morphora.atlas.atlas import Atlas
from morphora.features.close_up import CloseUp, Silhouette
from morphora.features.explanation import EvidenceMap, summing_to
from morphora.features.grid import common_grid
from morphora.features.image_views import ImageView
from morphora.features.pooling import cell_grid, pool, unpool
from morphora.features.view import (
    Block,
    Blocks,
    Effect,
    Options,
    Unlabelled,
    blocks_of,
    join_batches,
)
from morphora.images.channels import as_viewed
from morphora.images.image import ImageHandle
from morphora.numerics.arrays import Array
from morphora.numerics.disclosure import LEAST_AVERAGED
from morphora.workers.parallel import chunks

_BLOCKS = blocks_of("shape", "log-Jacobians", "momenta")
_VOLUMES, _MOMENTA = _BLOCKS
# Pooled cells are coarse, so registration gains nothing from a finer grid than this.
_RESOLUTIONS = {2: 64, 3: 40}
_LEAST_SIDE = 12
# A template hardly changes with more images than this.
_ATLAS_IMAGES = 24
# Pictures show one anatomy if they typically correlate this well with their average.
_LEAST_CORRELATION = 0.8
_BATCH = 64


@dataclass(frozen=True)
class AnatomyRecipe:
    """How a deformation is pooled. The atlas holds the plan of its registrations."""

    # Cells along the longest side. Momenta are smoother than Jacobians, so they need fewer.
    volume_cells: int = 12
    momenta_cells: int = 8
    # A window's deviation, in cells, at which neighbouring windows just blend.
    window: float = 0.5


@dataclass(frozen=True, eq=False)
class AnatomyView(ImageView):
    """Where an image is larger or smaller than the template, and which way its parts have moved.

    With a `close_up`, the atlas is one of the structures' outlines, all brought to one size.
    """

    atlas: Atlas
    recipe: AnatomyRecipe
    close_up: CloseUp | None

    @classmethod
    def fit(cls, sample: Unlabelled[ImageHandle], options: Options) -> tuple[Self, Blocks] | None:
        """Build the atlas from a few images, unless they are pictures that share no anatomy."""
        one_of_each = np.unique(sample.groups, return_index=True)[1]
        order = np.random.default_rng(sample.random_state).permutation(one_of_each)
        images = [sample.subjects[row] for row in order[:_ATLAS_IMAGES]]
        if len(images) < LEAST_AVERAGED:
            return None
        ndim = as_viewed(images[0]).ndim
        resolution = options.resolution or _RESOLUTIONS[ndim]
        whole = common_grid(images, options.intensity, resolution, sample.n_jobs)
        close_up = CloseUp.of(whole, sample.subjects)
        preparation = close_up or whole
        if min(preparation.shape) < _LEAST_SIDE:
            return None
        if ndim == 2 and not _are_alike(preparation.stack(images)):
            return None
        images = _as_seen(images, close_up)
        atlas = Atlas(
            # Close-ups are centred, and pictures get this far only if they are already aligned.
            prealign="none" if close_up or ndim == 2 else "auto",
            align_by="structures" if close_up else "auto",
            iterations=2,
            intensity=1.0 if close_up else options.intensity,
            resolution=resolution,
            n_jobs=sample.n_jobs,
        )
        atlas = _without_subjects(atlas.fit_template(images).set_params(n_jobs=None), images)
        atlas.preparation_ = atlas.preparation_.taking_masks(preparation.trained_masks)
        view = cls(atlas, AnatomyRecipe(), close_up)
        return view, view.features(sample.subjects, [_VOLUMES, _MOMENTA], sample.n_jobs)

    @property
    def blocks(self) -> dict[str, Block]:
        return _BLOCKS

    def features(
        self, images: list[ImageHandle], names: Collection[str], n_jobs: int | None
    ) -> Blocks:
        maps = join_batches(
            [self._maps(images[part], n_jobs) for part in chunks(len(images), _BATCH)]
        )
        return {name: maps[name].reshape(len(images), -1) for name in names}

    def locate(self, image: ImageHandle, effects: Mapping[str, Effect]) -> EvidenceMap:
        """Map, on the template, what each cell adds to the margin."""
        template, maps = self.atlas.image_, self._maps([image], None)
        values, inside = np.zeros(template.shape), np.ones(template.shape, bool)
        if self.close_up:
            inside = template.pixels >= template.pixels.max() / 2
            template = template.replaced(region=inside)
        for name, effect in effects.items():
            cells = effect.terms.reshape(maps[name].shape[1:]).sum(axis=0)
            values[inside] += summing_to(effect.share, unpool(cells, template.shape)[inside])
        return EvidenceMap("shape, on the atlas", template, values)

    def describe(self) -> list[str]:
        size = "×".join(map(str, self.atlas.image_.shape))
        what = "the outline of each structure" if self.close_up else "each image"
        return [
            f"Shape: {what} is registered to an atlas of {size}, which averages at least "
            f"{LEAST_AVERAGED} images."
        ]

    def _maps(self, images: list[ImageHandle], n_jobs: int | None) -> Blocks:
        """Return each block as `(n, channels, *cells)`."""
        atlas, recipe = copy(self.atlas).set_params(n_jobs=n_jobs), self.recipe
        measured = atlas.measure(_as_seen(images, self.close_up))
        volumes = np.ascontiguousarray(measured.log_jacobians[:, None], np.float32)
        grid = tuple(len(np.unique(axis)) for axis in atlas.control_points_.T)
        momenta = np.ascontiguousarray(measured.momenta.swapaxes(1, 2))
        momenta = momenta.reshape(len(images), len(grid), *grid)
        return {
            _VOLUMES: pool(
                volumes, cell_grid(volumes.shape[2:], recipe.volume_cells), recipe.window
            ),
            _MOMENTA: pool(momenta, cell_grid(grid, recipe.momenta_cells), recipe.window),
        }


def _as_seen(images: list[ImageHandle], close_up: CloseUp | None) -> list[ImageHandle]:
    return images if close_up is None else [Silhouette(image, close_up) for image in images]


def _without_subjects(atlas: Atlas, images: list[ImageHandle]) -> Atlas:
    """Drop the maps of structures that few images have. A template alone holds no momenta."""
    maps = atlas.probabilities_ if atlas.align_by_ == "structures" else {}
    outlines = (image.load().drawn for image in images if maps)
    counts = Counter(number for outline in outlines if outline for number in outline.numbers())
    atlas.probabilities_ = {k: own for k, own in maps.items() if counts[k] >= LEAST_AVERAGED}
    if not atlas.probabilities_:
        atlas.align_by_ = "intensity"
    return atlas


def _are_alike(stack: Array) -> bool:
    rows = stack.mean(axis=1).reshape(len(stack), -1)
    rows -= rows.mean(axis=1, keepdims=True)
    rows /= np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9
    # Images that each correlate by r with their population's average do so by r² with each other.
    between = (rows @ rows.T)[np.triu_indices(len(rows), 1)]
    return bool(np.median(between) >= _LEAST_CORRELATION**2)
