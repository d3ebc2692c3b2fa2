"""A study's segmenters: learnt once for one set of outlines, and tested on those."""

import copy
import shutil
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import clone

import morphora
from morphora.datasets.dataset import Dataset
from morphora.datasets.digest import digest
from morphora.images.channels import as_viewed
from morphora.images.subject import Subject, as_subjects
from morphora.messages.notes import Note, warn
from morphora.messages.progress import announce
from morphora.messages.wording import counted, listed, some
from morphora.persistence.content import ContentKeys
from morphora.persistence.journal import Journal
from morphora.persistence.provenance import plain
from morphora.segmentation.segmenter import Segmenter
from morphora.segmentation.sharing import Segmenters, distinct, fit_segmenters
from morphora.storage.files import load, save
from morphora.studies.outputs import file_stem
from morphora.studies.resumable import made_apart
from morphora.studies.segmentation.folder import SegmentedFolder
from morphora.workers.rows import map_rows

_MOST_UNLABELLED = 200
# An outline disagrees if its Dice is below the median by this much, and by so many deviations.
_LEAST_SHORTFALL, _DEVIATIONS = 0.2, 4.0


@dataclass(frozen=True)
class Learnt:
    """Fitted segmenters, and a key that stands for all that decided them."""

    segmenters: Segmenters
    key: str

    def with_threads(self, n_jobs: int | None) -> Segmenters:
        return {
            name: own
            for names, model in distinct(self.segmenters)
            for own in [copy.copy(model).set_params(n_jobs=n_jobs)]
            for name in names
        }


def as_learnt(model: Segmenter) -> Learnt:
    return Learnt({"": model}, ContentKeys()(copy.copy(model).set_params(n_jobs=None)))


def learn(
    known: Dataset,
    others: list[Subject],
    template: Segmenter,
    folder: SegmentedFolder,
    n_jobs: int | None,
) -> Learnt:
    """Fit segmenters to the outlines, or take those that an earlier run fitted to the same ones.

    They also learn from `others`, which are bare. New rows there are no reason to learn again.
    """
    subjects, journal = as_subjects(known.images), Journal(folder.checkpoint)
    decided_by = [each.images for each in subjects], plain(known.groups), plain(template)
    key = ContentKeys()((morphora.__version__, bool(find_spec("torch")), *decided_by))
    if saved := journal.recall([key]):
        announce("The outlines are the same as before, so the saved segmenter is used.")
        models = [(names, load(file)) for names, file in saved[0]]
        warn(line for _, model in models for line in model.describe() if isinstance(line, Note))
        return Learnt({name: model for names, model in models for name in names}, key)
    training = folder.path / ".training"
    working = clone(template).set_params(n_jobs=n_jobs)
    unlabelled = _unlabelled(others, subjects, n_jobs)
    segmenters = fit_segmenters(working, subjects, known.groups, unlabelled, training)
    for _, model in distinct(segmenters):
        model.set_params(n_jobs=template.n_jobs)
    try:
        journal.add({key: [(k, _saved(model, k, folder)) for k, model in distinct(segmenters)]})
        shutil.rmtree(training, ignore_errors=True)
    except OSError as error:  # The label maps are smaller, and matter more.
        announce(f"The segmenter could not be saved ({error.strerror}). The work goes on.")
    return Learnt(segmenters, key)


def check_sentences(
    learnt: Learnt,
    known: Dataset | None,
    most: int,
    structures: Mapping[int, str],
    folder: SegmentedFolder,
    n_jobs: int | None,
) -> list[str]:
    """Say how well each segmenter works and how, and name the outlines that it cannot reproduce."""
    journal, sentences = Journal(folder.checkpoint), []
    subjects = [] if known is None else as_subjects(known.images)
    for names, model in distinct(learnt.with_threads(n_jobs)):
        key = ContentKeys()((learnt.key, names, most))
        if not (recalled := journal.recall([key])):
            found = model.leave_one_out(most) if most else {}
            recalled = {0: [[row, list(own.items())] for row, own in found.items()]}
            journal.add({key: recalled[0]})
        scores = {row: dict(own) for row, own in recalled[0] if own}
        called = [
            f"{known.names[row]} ({name})" if name else known.names[row]
            for name in names
            for row, subject in enumerate(subjects)
            if known and name in subject.images and subject.images[name].is_outlined
        ]
        lines = [*_on_dice(scores, structures), *_on_misfits(scores, called)]
        lines += [str(line) for line in model.describe() if not _is_warning(line)]
        sentences += [f"For {listed(names)}: {line}" if any(names) else line for line in lines]
    return sentences


def _is_warning(line: str) -> bool:
    return isinstance(line, Note) and line.is_warning


def _unlabelled(others: list[Subject], known: list[Subject], n_jobs: int | None) -> list[Subject]:
    """Choose rows that can be read, are of the outlined kind, and are not outlined themselves."""
    drawn = [image for each in known for image in each.images.values() if image.is_outlined]
    outlined = list(map_rows(_kind_and_digest, drawn, n_jobs=n_jobs).values.values())
    kinds, digests = {kind for kind, _ in outlined}, {own for _, own in outlined}
    chosen = others[:: len(others) // _MOST_UNLABELLED + 1]
    images = [(name, image) for each in chosen for name, image in each.images.items()]
    found = map_rows(_kind_and_digest, [image for _, image in images], n_jobs=n_jobs)
    return [
        Subject(dict([images[at]]))
        for at, (kind, own) in found.values.items()
        if kind in kinds and own not in digests
    ]


def _kind_and_digest(handle: Any) -> tuple[tuple[int, int], str]:
    image = as_viewed(handle)
    return (image.ndim, image.n_channels), digest(image)


def _saved(model: Segmenter, names: list[str], folder: SegmentedFolder) -> Path:
    _, files = made_apart(folder.path, lambda place: save(model, place / "model"))
    stem = "_".join(map(file_stem, names)) or "segmenter"
    return folder.keep(f"segmenters/{stem}.morphora", files["model"])


def _on_dice(scores: dict[int, dict[int, float]], structures: Mapping[int, str]) -> Iterator[str]:
    if not scores:
        return
    means = [np.mean(list(own.values())) for own in scores.values()]
    each = [
        f"{np.mean([own[k] for own in scores.values() if k in own]):.2f} for {structures.get(k, k)}"
        for k in sorted({number for own in scores.values() for number in own})
    ]
    yield (
        f"Leave-one-out Dice on {counted(len(scores), 'outlined scan')}: {np.mean(means):.3f}, and "
        f"{min(means):.3f} in the worst scan.{f' It is {listed(each)}.' * (1 < len(each) <= 12)} "
        "If that is too low, outline more scans, beginning with the least certain."
    )


def _on_misfits(scores: dict[int, dict[int, float]], names: list[str]) -> Iterator[str]:
    if len(scores) < 3 or not names:
        return
    means = {row: float(np.mean(list(own.values()))) for row, own in scores.items()}
    usual = float(np.median(list(means.values())))
    deviation = 1.48 * float(np.median([abs(own - usual) for own in means.values()]))
    least = usual - max(_LEAST_SHORTFALL, _DEVIATIONS * deviation)
    if misfits := [f"{names[row]} with {own:.2f}" for row, own in means.items() if own < least]:
        yield (
            f"These outlines disagree with the others, whose Dice is about {usual:.2f}: "
            f"{some(misfits)}. Check them. The scan may also just be unusual."
        )
