"""Estimators on images, volumes and subjects, which can say why they answer as they do."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from morphora.datasets.arguments import Labelled
from morphora.datasets.duplicates import Duplicates, find_duplicates
from morphora.estimators.base import Cautions, Estimator, Evidence
from morphora.estimators.inputs.record import Inputs
from morphora.estimators.inputs.variables import far_numbers
from morphora.features.explanation import Explanation, Reasons
from morphora.features.traits import Traits
from morphora.images.channels import as_viewed
from morphora.images.decoded import decoded_once
from morphora.images.image import Image
from morphora.images.resample import has_place
from morphora.images.subject import Sample, Subject, as_subjects
from morphora.images.variables import VariableType
from morphora.learning.training import Training
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import listed
from morphora.numerics.arrays import Array
from morphora.shapes.shape import ShapeHandle


class ImageEstimator(Estimator):
    """An estimator that converts what it is given to subjects, and records what they were.

    Attributes
    ----------
    inputs_
        What it was fitted to. New subjects are read by this record.
    image_names_, shape_names_, variable_names_
        What each subject must have. A lone image or shape has the name "".
    variables_
        Each variable's kind, unit and categories. They are None in files of release 0.2.0.
    structures_
        The names of the outlined structures, by number.
    ndim_
        2 if it was fitted to pictures, and 3 if to volumes. With several images, the first's.
        With shapes alone, the number of their coordinates.
    checksums_
        How the digest of each training image starts, if the model holds its examples.
    """

    # A published method on one image has no place for further images, or for variables.
    _takes_studies: ClassVar[bool] = False

    @property
    def image_names_(self) -> list[str]:
        return list(self.inputs_.images)

    @property
    def shape_names_(self) -> list[str]:
        return list(self.inputs_.shapes)

    @property
    def variable_names_(self) -> list[str]:
        return list(self.inputs_.variables)

    @property
    def variables_(self) -> dict[str, VariableType | None]:
        return self.inputs_.variables

    @property
    def structures_(self) -> dict[int, str]:
        types = self.inputs_.images.values()
        return {k: name for each in types for k, name in each.structures.items() if name}

    def explain(self, image: Sample, training: Labelled | None = None) -> Explanation:
        """Take apart the answer for one image or subject.

        That is its label against the runner-up, or how far its value lies from the training mean.
        A model that holds no examples finds the weightiest among `training`, a `Dataset` or
        `(images, y)`, if that is given.
        """

        def take_apart(samples: list[Subject], cautions: Cautions) -> Explanation:
            evidence = self._evidence(samples)
            contrast = self.head_.contrast(evidence.scores)
            reasons = self._reasons(samples[0], contrast, evidence, training)
            known = dict(enumerate(self.checksums_.tolist()))
            examples = [replace(e, checksum=known.get(e.index, "")) for e in reasons.examples]
            unfamiliar = bool(self._unfamiliar(evidence.distances, cautions)[0])
            reasons = replace(reasons, examples=examples)
            found = self.head_.explanation(evidence.scores, reasons, unfamiliar)
            is_oriented = any(has_place(each.load()) for each in samples[0].images.values())
            return replace(found, outlined=self._drawn(samples[0]), is_oriented=is_oriented)

        [explanation] = self._in_batches(take_apart, [image])
        return explanation

    def class_templates(self) -> dict[Any, list[Image]]:
        """Return the templates of each label that has any."""
        return {}

    @property
    def _holds_examples(self) -> bool:
        return False

    def _drawn(self, subject: Subject) -> Subject | None:
        """Return a subject that was just scored, if the model outlined it itself."""
        return None

    @contextmanager
    def _training_samples(self, X: Any) -> Iterator[list[Subject]]:
        with decoded_once(as_subjects(X)) as given:
            inputs, subjects = Inputs.fit(given, self.n_jobs)
            if not self._takes_studies and inputs.shapes:
                raise InputError(
                    f"The data holds landmarks or surfaces, but {type(self).__name__} expects "
                    "images. Use AutoClassifier (--method auto)."
                )
            if not self._takes_studies and (len(inputs.images) > 1 or inputs.variables):
                extra = "variables" if inputs.variables else f"the images {listed(inputs.images)}"
                raise InputError(
                    f"The subjects have {extra}, but {type(self).__name__} expects one image for "
                    "each subject and no variables. Give it one image of each subject, or use "
                    "AutoClassifier."
                )
            self.inputs_ = inputs
            yield subjects

    def _samples(self, X: Any) -> list[Subject]:
        return self.inputs_.selected(as_subjects(X))

    @contextmanager
    def _new_samples(self, samples: list[Subject]) -> Iterator[tuple[list[Subject], Cautions]]:
        with decoded_once(samples) as decoded:
            subjects, cautions = self.inputs_.matched(decoded, self.n_jobs)
            summaries = self.cohort_.summaries if self.cohort_ else {}
            for said, subject in zip(cautions, subjects, strict=True):
                said += far_numbers(summaries, subject)
            yield subjects, cautions

    def _with_copies_joined(
        self, training: Training, duplicates: Duplicates, labels: Array | None
    ) -> tuple[Training, list[Note]]:
        training, notes = super()._with_copies_joined(training, duplicates, labels)
        self.inputs_ = self.inputs_.with_shared_categories(training.samples, training.subjects)
        return training, notes

    def _traits(self, training: Training) -> Traits:
        variables = {name: each for name, each in self.variables_.items() if each}
        return Traits.fit(training.samples, variables, self.get_params().get("intensity", "auto"))

    def _duplicates(self, training: Training) -> Duplicates:
        found = find_duplicates(training.samples, n_jobs=self.n_jobs, quick=True)
        first = next(iter(training.samples[0].parts.values()))
        self.ndim_ = (first.load() if isinstance(first, ShapeHandle) else as_viewed(first)).ndim
        # One byte of each digest: too little to identify an image, but enough to notice others.
        self.checksums_ = np.zeros((training.rows.max() + 1) * self._holds_examples, "U2")
        if self._holds_examples:
            self.checksums_[training.rows] = [content[:2] for content in found.digests]
        return found

    def _reasons(
        self, subject: Subject, contrast: Array, evidence: Evidence, training: Labelled | None
    ) -> Reasons:
        """Return what there is to show for `Σ gain · scores @ contrast`."""
        raise NotImplementedError
