"""The contract of a learner: blocks of features in, held-out scores out."""

from dataclasses import dataclass
from typing import Protocol

from morphora.learning.training import Training
from morphora.numerics.arrays import Array

# `(n, features)` float32 arrays, named `"view: part"`, such as `"shape: edges"`.
Blocks = dict[str, Array]


def take(blocks: Blocks, rows: Array | slice) -> Blocks:
    """Return some rows of every block."""
    return {name: block[rows] for name, block in blocks.items()}


class Learner(Protocol):
    """A fitted function from blocks to scores. It is a frozen dataclass, and part of the model."""

    @property
    def block_weights(self) -> dict[str, float]:
        """The blocks that it reads, and the share of each."""

    def scores(self, blocks: Blocks) -> tuple[Array, Array]:
        """Return `(n, outputs)` scores, and each sample's distance from what the learner knows."""

    def terms(self, blocks: Blocks, contrast: Array) -> tuple[dict[str, float], Blocks]:
        """Divide one sample's `scores @ contrast` among the blocks and "prior"; add gradients."""

    def refit(self, blocks: Blocks, training: Training) -> "HeldOut":
        """Fit to other samples, with the settings that were chosen."""


@dataclass(frozen=True)
class HeldOut:
    """A learner, and each training sample's scores and distance as if its group were left out."""

    learner: Learner
    scores: Array
    distances: Array
