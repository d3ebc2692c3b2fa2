"""The contract between a view (shape, texture) and the estimators that weigh views.

A view turns subjects into blocks of features, without their labels. Each block is learned from by
itself, so a view scales features within a block, and the scale between blocks is free. Blocks that
do not help are dropped, and never computed again.

A fitted view is a frozen dataclass, and part of the model. Every number that shapes its features is
in its fields or in its recipe, so a new default never changes a saved model's answers.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np

from morphora.features.block import Block as Block
from morphora.features.block import blocks_of as blocks_of
from morphora.features.explanation import EvidenceMap, Finding, ShapeMap
from morphora.images.image import ImageHandle
from morphora.images.intensity import Intensity
from morphora.images.subject import Subject
from morphora.learning.learner import Blocks as Blocks
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.workers.parallel import chunks, spread

# What a view is given of each row: the subject, or one image of it.
Input = TypeVar("Input", Subject, ImageHandle)


@dataclass(frozen=True)
class Options:
    """What the user chose. The estimators' docstrings say what each means."""

    intensity: Intensity = "auto"
    resolution: int | None = None
    banks: Sequence[str] | None = None
    scales: Sequence[float] | None = None
    keep_examples: bool = False
    pretrained: str | None = None


@dataclass(frozen=True)
class Unlabelled(Generic[Input]):
    """All that a view may see of a training set. Subjects of one person share one of `groups`."""

    subjects: list[Input]
    groups: Array
    n_jobs: int | None = None
    random_state: int = 0


class Effect(Protocol):
    """What one block adds to one subject's margin."""

    @property
    def share(self) -> float: ...

    @property
    def gradient(self) -> Array:
        """`(features,)`: the margin's mean gradient, from the training mean to the subject."""

    @property
    def terms(self) -> Array:
        """`(features,)`: each feature's part of `share`."""


class BlockMaker(ABC):
    """What a fitted view says of itself, so that no other code needs to know which view it is."""

    @property
    @abstractmethod
    def blocks(self) -> dict[str, Block]:
        """The blocks that it can compute, by name."""

    @property
    def learns_from_distortions(self) -> bool:
        """Whether slightly distorted training images may help a learner on its blocks."""
        return True

    def with_files_from(self, options: Options) -> Self:
        """Return the view with any files that it needs in the place that `options` gives."""
        return self

    def describe(self) -> list[str]:
        """Say in sentences what was chosen."""
        return self.describe_resolution()

    def describe_resolution(self) -> list[str]:
        """Return those sentences of `describe` that give the working resolution."""
        return []


class View(BlockMaker):
    @abstractmethod
    def features(
        self, subjects: list[Subject], names: Collection[str], n_jobs: int | None
    ) -> Blocks:
        """Return the named blocks. The names are some of those that this view's fit returned."""

    def feature_names(self, name: str, count: int) -> list[str]:
        """Name each of the `count` columns of a block."""
        return [f"{name} {index}" for index in range(count)]

    @abstractmethod
    def locate(
        self, subject: Subject, effects: Mapping[str, Effect]
    ) -> EvidenceMap | ShapeMap | None:
        """Say where the evidence lies, in a map that adds up to these blocks' shares."""

    def summaries(self, blocks: Blocks, training: Training, filled: list[Subject]) -> Blocks:
        """Return what `findings` needs to know of each block. It never shapes a feature.

        The `blocks` are those of `filled`: the training samples, with their gaps filled.
        """
        return {}

    def findings(
        self,
        subject: Subject,
        effects: Mapping[str, Effect],
        summaries: Blocks,
        labels: Sequence[Any] | None,
    ) -> list[Finding]:
        """Put in words what single features did. `labels` lists all classes, in order."""
        return []


# Returns each view that applies to the subjects, with all its blocks for them.
ViewFit = Callable[[Unlabelled[Subject], Options], list[tuple[View, Blocks]]]


def in_batches(
    work: Callable[[list[Input]], Blocks],
    subjects: list[Input],
    size: int,
    n_jobs: int | None,
    task: str,
) -> Blocks:
    """Spread batches of `size` subjects over the workers, and join the rows of their results."""
    batches = [subjects[part] for part in chunks(len(subjects), size)]
    return join_batches(list(spread(work, batches, n_jobs, task)))


def join_batches(batches: list[Blocks]) -> Blocks:
    """Put the rows of like-named arrays one after another."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
