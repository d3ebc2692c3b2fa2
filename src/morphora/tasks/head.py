"""The last part of a fitted model, which turns the learners' scores into answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

from morphora.features.explanation import Explanation, Reasons
from morphora.learning.training import Training
from morphora.messages.notes import Note
from morphora.numerics.arrays import Array

# For each source, such as a learner, its `(n, outputs)` scores.
Scores = dict[str, Array]


class Cases(NamedTuple):
    """Samples of one site: their scores, their true outcomes, and the person of each."""

    scores: Scores
    y: Array
    people: Array


@dataclass(frozen=True, kw_only=True)
class Answers(ABC):
    """What `assess` returns, whatever the task.

    Attributes
    ----------
    unfamiliar
        For each sample, whether it is unlike the training set.
    cautions
        For each sample, sentences on what it has or lacks that no training sample did. Any of them
        makes it unfamiliar.
    traits
        For each sample, the plain traits by which a cohort is compared with the training set.
    notes
        A remark on the samples as a whole, if they are unlike the training set.
    """

    unfamiliar: Array
    cautions: Sequence[list[str]] = ()
    traits: Sequence[dict[str, float]] = ()
    notes: Sequence[Note] = ()

    @abstractmethod
    def columns(self) -> dict[str, list[Any]]:
        """Return the columns of the table that `morphora predict` writes."""


class Head(ABC):
    """A head is a frozen dataclass, fitted to held-out scores, and saved with the model."""

    can_be_calibrated: ClassVar[bool] = False

    @property
    @abstractmethod
    def gains(self) -> dict[str, float]:
        """The factor of each source's scores."""

    @property
    def labels(self) -> list[Any] | None:
        """The class of each output, if the outputs are classes."""
        return None

    @abstractmethod
    def assess(self, scores: Scores, unfamiliar: Array) -> Answers: ...

    @abstractmethod
    def contrast(self, scores: Scores) -> Array:
        """Return the `(outputs,)` weights whose sum over one sample's scores is to be explained."""

    @abstractmethod
    def explanation(self, scores: Scores, reasons: Reasons, unfamiliar: bool) -> Explanation:
        """Join one sample's answer with the reasons that were found for its contrast."""

    @abstractmethod
    def as_in_training(self, y: Array) -> tuple[Array, Array]:
        """Return the targets and the weights that a fit gave to samples with these `y`."""

    def having(self, codes: tuple[int, ...]) -> str:
        """Say what the people of these strata have in common, to follow the word "people"."""
        return "were learnt from"

    def describe_rule(self) -> list[str]:
        """Return those sentences of `describe` that belong beside every answer."""
        return []

    def has_raised(self, note: Note) -> bool:
        """Tell whether a note is one of the head's own doubts, which a calibration outdates."""
        return False

    def doubts(self, tested: Training) -> list[Note]:
        """Say what the held-out samples that it was fitted to cannot support."""
        return []

    def calibrated(self, cases: Cases, settings: Mapping[str, Any]) -> tuple[Self, list[Note]]:
        """Return the head adapted to a site, and any doubts, if it `can_be_calibrated`.

        `settings` are the estimator's parameters.
        """
        raise NotImplementedError

    @abstractmethod
    def describe(self) -> list[str]: ...
