"""The view that sees images as edges on a common grid."""

import hashlib
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np

from morphora.features.close_up import CloseUp
from morphora.features.explanation import EvidenceMap
from morphora.features.grid import batch_size, evidence_map, shape_grid
from morphora.features.image_views import ImageView
from morphora.features.shape.descriptions import PARTS
from morphora.features.shape.orientations import Gradients
from morphora.features.shape.recipe import ShapeRecipe
from morphora.features.view import (
    Block,
    Blocks,
    Effect,
    Options,
    Unlabelled,
    blocks_of,
    in_batches,
    join_batches,
)
from morphora.features.wiping import Patches
from morphora.images.decoded import recall
from morphora.images.image import ImageHandle
from morphora.images.preparation import Preparation
from morphora.numerics.arrays import Array

_BLOCKS = blocks_of("shape", *PARTS)
_PARTS = {name: PARTS[block.part] for name, block in _BLOCKS.items()}
# What a close-up takes out of an image: the logarithm of the structure's size, and its position.
_FRAME = blocks_of("shape", "size", "position")
# Images so small that a batch has more of them are described as fast as they are recalled.
_MOST_RECALLED = 16


@dataclass(frozen=True, eq=False)
class ShapeView(ImageView):
    """Blocks of pooled gradient orientations. `scales` has a factor for each part of each block."""

    preparation: Preparation
    recipe: ShapeRecipe
    scales: dict[str, list[float]]

    @classmethod
    def fit(cls, sample: Unlabelled[ImageHandle], options: Options) -> tuple[Self, Blocks]:
        """Choose the grid, and scale the parts of each block by their spread over the images."""
        images, n_jobs = sample.subjects, sample.n_jobs
        preparation = shape_grid(images, options.intensity, options.resolution, n_jobs)
        shares = {name: own for name, (_, own) in _PARTS.items()}
        shares |= dict.fromkeys(_FRAME, (1.0,)) if isinstance(preparation, CloseUp) else {}
        ones = {name: [1.0] * len(own) for name, own in shares.items()}
        view = cls(preparation, ShapeRecipe.for_grid(preparation.shape), ones)
        blocks = view.features(images, shares, n_jobs)
        scales: dict[str, list[float]] = {name: [] for name in blocks}
        for name, block in blocks.items():
            widths = view._widths(name) if name in _PARTS else [block.shape[1]]
            parts = np.split(block, np.cumsum(widths)[:-1], axis=1)
            for part, share in zip(parts, shares[name], strict=True):
                spread = float(np.sqrt(part.var(axis=0, dtype=np.float64).sum()))
                scales[name].append(share / max(spread, 1e-3))
                part *= scales[name][-1]
        return replace(view, scales=scales), blocks

    @property
    def blocks(self) -> dict[str, Block]:
        return _BLOCKS | (_FRAME if isinstance(self.preparation, CloseUp) else {})

    def features(
        self, images: list[ImageHandle], names: Collection[str], n_jobs: int | None
    ) -> Blocks:
        work = partial(self._measure, list(names))
        return in_batches(work, images, batch_size(self.preparation), n_jobs, "Measuring shape")

    def locate(self, image: ImageHandle, effects: Mapping[str, Effect]) -> EvidenceMap:
        """Wipe each patch in turn, and share out the margin by what goes with each.

        Half goes by the loss of margin. That also credits edges which every class has, so half goes
        by how far each feature that speaks returns toward its training mean.
        """
        stack = self.preparation.stack([image])
        shape, names = stack.shape[2:], [name for name in effects if name in _PARTS]
        patches, whole = Patches(shape), self._blocks(names, stack)
        wiped = join_batches(
            [self._blocks(names, each[None]) for each in patches.wipe_each(stack[0])]
        )
        parts = [(each.share, np.ones(shape)) for k, each in effects.items() if k not in names]
        for name in names:
            effect, losses = effects[name], whole[name] - wiped[name]
            returns = np.maximum(losses * np.sign(effect.terms * effect.gradient), 0) + 1e-9
            for cells in losses @ effect.gradient, returns / returns.sum(axis=0) @ effect.terms:
                parts.append((effect.share / 2, patches.on_pixels(cells)))
        return evidence_map("shape", image, self.preparation, parts)

    def describe(self) -> list[str]:
        return [*self.describe_resolution(), *self.preparation.describe()[1:]]

    def describe_resolution(self) -> list[str]:
        return [f"Shape is measured on a common grid. {self.preparation.describe()[0]}"]

    def _measure(self, names: list[str], images: list[ImageHandle]) -> Blocks:
        seen = [name for name in names if name in _PARTS]
        blocks = self._load_blocks(seen, images) if seen else {}
        if len(seen) < len(names) and isinstance(self.preparation, CloseUp):
            sizes, offsets = zip(*map(self.preparation.frame, images), strict=True)
            for name, values in zip(_FRAME, (np.log(sizes), offsets), strict=True):
                blocks[name] = self._scaled(name, [np.array(values, np.float32)])
        return {name: blocks[name] for name in names}

    def _load_blocks(self, names: list[str], images: list[ImageHandle]) -> Blocks:
        stack = self.preparation.stack(images)
        if len(images) > _MOST_RECALLED:
            return self._blocks(names, stack)
        # Folds prepare an image alike more often than their preparations are equal.
        keys = [
            (repr(self.recipe), each.shape, hashlib.sha256(each.data).digest()) for each in stack
        ]
        blocks, gradients = {}, Gradients(stack)
        for name in names:
            describe = cache(partial(_PARTS[name][0], gradients, self.recipe))
            rows = [
                recall(image, (name, key), partial(_row, describe, index), _bytes_of)
                for index, (image, key) in enumerate(zip(images, keys, strict=True))
            ]
            blocks[name] = self._scaled(name, [np.stack(part) for part in zip(*rows, strict=True)])
        return blocks

    def _blocks(self, names: list[str], stack: Array) -> Blocks:
        images = Gradients(stack)
        return {name: self._scaled(name, _PARTS[name][0](images, self.recipe)) for name in names}

    def _scaled(self, name: str, parts: list[Array]) -> Array:
        scaled = zip(parts, self.scales[name], strict=True)
        return np.hstack([part.reshape(len(part), -1) * k for part, k in scaled])

    def _widths(self, name: str) -> list[int]:
        """Count the features in each part of a block."""
        blank = np.zeros((1, self.preparation.n_channels, *self.preparation.shape), np.float32)
        return [part.size for part in _PARTS[name][0](Gradients(blank), self.recipe)]


def _row(describe: Callable[[], list[Array]], index: int) -> list[Array]:
    return [part[index].copy() for part in describe()]


def _bytes_of(parts: list[Array]) -> int:
    return sum(part.nbytes for part in parts)
