"""The contract between a view (shape, texture) and the estimators that weigh views.

A view turns subjects into blocks of features, and never sees a label. Each block is learned from by
itself, so a view scales features within a block, and the scale between blocks is free. Blocks that
do not help are dropped, and never computed again.

A fitted view is a frozen dataclass, and part of the model. Every number that shapes its features is
in its fields or in its recipe, so a new default never changes a saved model's answers.
"""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np

from morphora.features.explanation import EvidenceMap
from morphora.images.intensity import Intensity
from morphora.learning.learner import Blocks as Blocks
from morphora.numerics.arrays import Array
from morphora.runtime.parallel import chunks, spread


@dataclass(frozen=True)
class Options:
    """What the user chose. The estimators' docstrings say what each means."""

    intensity: Intensity = "auto"
    resolution: int | None = None
    banks: Sequence[str] | None = None
    scales: Sequence[float] | None = None
    keep_examples: bool = False


@dataclass(frozen=True)
class Unlabelled:
    """All that a view may see of a training set. Subjects of one person share one of `groups`."""

    subjects: list[Any]
    groups: Array
    n_jobs: int | None = None
    random_state: int = 0


class View(Protocol):
    def features(self, subjects: list[Any], names: Collection[str], n_jobs: int | None) -> Blocks:
        """Return the named blocks. The names are some of those that this view's fit returned."""

    def locate(self, subject: Any, gradients: Blocks) -> EvidenceMap | None:
        """Say where the evidence lies, given the margin's gradient in each block, `(features,)`."""

    def describe(self) -> list[str]:
        """Say in sentences what was chosen, such as the working resolution."""


# Returns the view and all its blocks for those subjects, or None if it does not apply to them.
ViewFit = Callable[[Unlabelled, Options], tuple[View, Blocks] | None]


def in_batches(
    work: Callable[[list[Any]], Blocks],
    subjects: list[Any],
    size: int,
    n_jobs: int | None,
    task: str,
) -> Blocks:
    """Spread batches of `size` subjects over the workers, and join the rows of their results."""
    batches = [subjects[part] for part in chunks(len(subjects), size)]
    return joined(list(spread(work, batches, n_jobs, task)))


def joined(batches: list[Blocks]) -> Blocks:
    """Put the rows of like-named arrays one after another."""
    return {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]}
