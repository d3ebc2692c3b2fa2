"""The view that sees images as edges on a common grid."""

from collections.abc import Collection
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np

from morphora.features.explanation import EvidenceMap
from morphora.features.grid import as_picture, batches, common_grid
from morphora.features.shape.descriptions import BLOCKS
from morphora.features.shape.orientations import cell_grid, unpool
from morphora.features.view import Blocks
from morphora.images.image import ImageLike
from morphora.images.intensity import Intensity
from morphora.images.preparation import Preparation
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.runtime.parallel import spread

Parts = dict[str, list[Array]]
_PATCHES = {2: 8, 3: 5}


@dataclass(frozen=True, eq=False)
class ShapeView:
    """Blocks of pooled gradient orientations.

    Attributes
    ----------
    scales
        For each block, the factor on each of its parts.
    """

    preparation: Preparation
    scales: dict[str, list[float]]

    @classmethod
    def fit(
        cls, training: Training, *, intensity: Intensity, resolution: int | None
    ) -> tuple[Self, Blocks]:
        """Choose the grid, and scale the parts of each block by their spread over the images."""
        preparation = common_grid(training, intensity, resolution)
        parts = _measure(preparation, training.samples, list(BLOCKS), training.n_jobs)
        scales = {
            name: [
                share / max(float(np.sqrt(part.var(axis=0, dtype=np.float64).sum())), 1e-3)
                for part, share in zip(parts[name], shares, strict=True)
            ]
            for name, (_, shares) in BLOCKS.items()
        }
        view = cls(preparation, scales)
        return view, view._joined(parts)

    def features(self, images: list[Any], names: Collection[str], n_jobs: int | None) -> Blocks:
        return self._joined(_measure(self.preparation, images, list(names), n_jobs))

    def locate(self, image: ImageLike, gradients: Blocks) -> EvidenceMap:
        """Wipe each patch in turn, and map how much of the margin goes with it, to first order."""
        stack = self.preparation.stack([image])
        shape = stack.shape[2:]
        losses = np.empty(cell_grid(shape, _PATCHES[len(shape)]), np.float32)
        whole = self._margin(stack, gradients)
        for patch in np.ndindex(losses.shape):
            chosen = np.zeros_like(losses)
            chosen[patch] = 1
            cover = unpool(chosen, shape)
            level = np.average(stack[0].reshape(len(stack[0]), -1), 1, cover.ravel())
            wiped = stack + cover / cover.max() * (level.reshape(-1, *(1,) * len(shape)) - stack)
            losses[patch] = whole - self._margin(wiped, gradients)
        picture = as_picture(stack[0], self.preparation)
        return EvidenceMap("shape", picture, unpool(losses, shape))

    def describe(self) -> list[str]:
        resolution, *others = self.preparation.describe()
        return [f"Shape is measured on a common grid. {resolution}", *others]

    def _margin(self, stack: Array, gradients: Blocks) -> float:
        blocks = self._joined(_parts(stack, list(gradients)))
        return sum(float(blocks[name][0] @ gradient) for name, gradient in gradients.items())

    def _joined(self, parts: Parts) -> Blocks:
        return {
            name: np.hstack([p * scale for p, scale in zip(block, self.scales[name], strict=True)])
            for name, block in parts.items()
        }


def _measure(
    preparation: Preparation, images: list[Any], names: list[str], n_jobs: int | None
) -> Parts:
    work = partial(_load_parts, preparation, names)
    done = list(spread(work, batches(images, preparation), n_jobs, "Measuring shape"))
    return {
        name: [np.concatenate(part) for part in zip(*(batch[name] for batch in done), strict=True)]
        for name in names
    }


def _load_parts(preparation: Preparation, names: list[str], images: list[Any]) -> Parts:
    return _parts(preparation.stack(images), names)


def _parts(stack: Array, names: list[str]) -> Parts:
    return {name: [p.reshape(len(stack), -1) for p in BLOCKS[name][0](stack)] for name in names}
