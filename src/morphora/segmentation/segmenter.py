"""Segmenting images from a few that are outlined."""

from collections.abc import Sequence, Sized
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from morphora.images.image import Image
from morphora.images.subject import Samples, as_handles
from morphora.messages.notes import Note, warn
from morphora.messages.wording import counted, listed, some
from morphora.network.availability import INSTALL
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.registration.overlap import LabelMap, dice
from morphora.registration.settings import check_number
from morphora.segmentation.blend import Blend
from morphora.segmentation.course import Course
from morphora.segmentation.fitting import Fitting
from morphora.segmentation.from_examples import FromExamples, groups_with_copies
from morphora.segmentation.outlined import Numbering, ScanKind, load_outlined, outline_of, pair_up
from morphora.segmentation.partial import outline_names, settle_outlines
from morphora.segmentation.recipe import FusionRecipe
from morphora.segmentation.result import Segmentation
from morphora.segmentation.votes import Votes, dice_where_known, mean_of
from morphora.workers.parallel import spread


@dataclass(kw_only=True, eq=False, repr=False)
class Segmenter(FromExamples):
    """Learn from two or more outlined scans to outline new ones.

    There are two methods. A small network learns from the outlines, and finds structures wherever
    they lie. Label fusion registers the outlined scans to the new image and lets them vote, which
    needs few outlines and no training. By default both are tried on outlines that were held out,
    and the better one or a blend is kept. `describe` says which.

    Parameters
    ----------
    method
        "auto", "fusion" or "network". A network needs the extra `morphora[network]`.
    effort
        Multiplies the length of training. At 1, training takes two to seven minutes on one core,
        and less on small data.
    device
        Where a network runs: "cpu", or a GPU such as "cuda". "auto" takes a GPU if torch has one.
    keep_examples
        Whether the fitted model may hold the outlined scans, as fusion must. If not, it holds only
        a network's weights.
    cross_fit
        Train three networks that each leave out a third, so that `held_out` covers every scan.
    nearest
        The largest number of scans that vote on one image in fusion.
    random_state
        The seed of the training.
    n_jobs
        Threads for reading and fusion. The result does not depend on it. Training uses the
        threads that torch is set to.

    Attributes
    ----------
    held_out_dice_
        By row, each structure's Dice on the outlined scans that were held out.
    method_scores_
        The mean held-out Dice of each method that was tried.
    notes_
        What was noticed about the outlines.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> distance = np.hypot(*(np.indices((32, 32)) - 15.5))
    >>> discs = [distance < radius for radius in (6, 8, 10, 9)]
    >>> images = [np.float32(disc) for disc in discs]
    >>> segmenter = mo.Segmenter(method="fusion").fit(images[:3], discs[:3])
    >>> segmenter.score(images[3:], discs[3:]) > 0.9
    True
    """

    cross_fit: bool = False
    nearest: int = 14

    def fit(
        self,
        X: Samples,
        y: Sequence[LabelMap] | Array | None = None,
        groups: ArrayLike | None = None,
        *,
        unlabelled: Samples | None = None,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Learn from images with their label maps `y`, each an array on its grid or an `Image`.

        Without `y`, each image's own structures or mask are its outline. Images of one group, such
        as a patient, and copies are held out together. A network also learns from `unlabelled`
        images, whose outlines are not read. If the fit is interrupted, the same call with the same
        `checkpoint` folder resumes it.
        """
        self._check_settings()
        check_number("nearest", self.nearest, int)
        is_empty = unlabelled is None or (isinstance(unlabelled, Sized) and not len(unlabelled))
        handles, others = as_handles(X), [] if is_empty else as_handles(unlabelled)  # type: ignore[arg-type]
        images = list(spread(load_outlined, pair_up(handles, y), self.n_jobs, "Reading images"))
        merged, digests = groups_with_copies(images, groups), self._digests_to_keep(images)
        names = outline_names([handle.path for handle in handles])
        images, notes = settle_outlines(images, names)
        warn(notes)
        kind, numbering = ScanKind.of(images[0]), Numbering.of(list(map(outline_of, images)))
        scans = [kind.matched(x).replaced(outline=numbering.indexed(outline_of(x))) for x in images]
        del images
        count = len(numbering.numbers)
        folder = None if checkpoint is None else Path(checkpoint)
        fitting = Fitting(
            Blend(kind, numbering, None, None, 0.0, np.zeros(count, int), _is_usual(scans, count)),
            scans,
            merged,
            others,
            FusionRecipe(nearest=self.nearest),
            partial(Course, scans, count, self.effort, self.random_state, folder),
            self.method,
            self.keep_examples,
            self.cross_fit,
            self.device,
            self.n_jobs,
        )
        fitting.run()
        self.groups_, self.blend_, self.method_scores_ = merged, fitting.blend, fitting.scores
        self.digests_ = digests
        warn(doubts := _doubts_on(fitting.fits, names))
        # Notes on outlines name their files, which a model without scans must not give away.
        self.notes_ = [*(notes + doubts) * self.keep_examples, *_notes_on(fitting)]
        found = fitting.held_out
        self.held_out_dice_ = {row: self._dice(found[row], scans[row]) for row in found}
        self._held_out = {row: fitting.blend.result(found[row]) for row in found}
        return self

    @property
    def structure_names_(self) -> dict[int, str]:
        """The structures' names by number, where the outlined scans had any."""
        check_is_fitted(self)
        return dict(self.blend_.numbering.overlaps.names)

    @property
    def method_(self) -> str:
        """What was chosen: "network", "fusion" or "blend"."""
        check_is_fitted(self)
        if self.blend_.networks is None:
            return "fusion"
        return "network" if self.blend_.voters is None else "blend"

    def segment(self, X: Samples) -> list[Segmentation]:
        """Return each image's labels, with a map of confidence and a score of agreement."""
        check_is_fitted(self)
        work = partial(self.blend_.segment, device=self.device, n_jobs=self.n_jobs)
        return list(spread(work, as_handles(X), self.n_jobs, "Segmenting"))

    def predict(self, X: Samples) -> list[Array]:
        """Return an integer label map on each image's own grid."""
        return [each.labels for each in self.segment(X)]

    def score(self, X: Samples, y: Sequence[LabelMap] | Array | None = None) -> float:
        """Return the Dice against true label maps: the mean over structures, then over images."""
        images = as_handles(X)
        truths = (outline_of(load_outlined(pair)) for pair in pair_up(images, y))
        found = (each.outline for each in self.segment(images))
        return float(np.mean([mean_of(each) for each in map(dice, found, truths)]))

    def held_out(self) -> list[Segmentation | None]:
        """Return each outlined scan's segmentation by a method that did not learn from its group.

        It is None for a scan that was not held out. With `cross_fit`, all are, if there are two
        groups or more. These results are not saved with the model.
        """
        check_is_fitted(self)
        return [vars(self).get("_held_out", {}).get(row) for row in range(len(self.groups_))]

    def leave_one_out(self, most: int | None = None) -> dict[int, dict[int, float]]:
        """Segment outlined scans from the other groups' scans. Returns, by row, each label's Dice.

        `most` limits the work to that many rows, spread over the set. A network is not trained
        again for this, so a segmenter with a network gives only the rows of `held_out_dice_`.
        """
        is_fusion = self.method_ == "fusion" and np.ptp(self.groups_)
        rows = list(range(len(self.groups_))) if is_fusion else sorted(self.held_out_dice_)
        places = np.linspace(0, len(rows) - 1, min(most or len(rows), len(rows))).astype(int)
        rows = [rows[at] for at in np.unique(places)]
        scores = spread(self._left_out, rows, self.n_jobs, "Testing on the outlined scans")
        return dict(zip(rows, scores, strict=True))

    def describe(self) -> list[str]:
        """Say in sentences how images are segmented and why, and what the model holds."""
        method, blend, names = self.method_, self.blend_, self.structure_names_
        shown = [f"{k} ({names[k]})" if k in names else k for k in blend.numbering.structures()]
        which = listed(shown) if len(shown) <= 12 else f"{shown[0]} to {shown[-1]}"
        count = len(self.groups_)
        voters = min(count, blend.voters.recipe.nearest) if blend.voters else 0
        scans = counted(count, "outlined scan")
        how = {
            "fusion": f"drawn by joint label fusion of the {voters} most similar of {scans}",
            "network": f"drawn by a network that learnt from {scans}",
            "blend": f"drawn by a blend of a network ({1 - blend.weight:.0%}) and joint label "
            f"fusion ({blend.weight:.0%}), from {scans}",
        }
        first = f"The labels {which} are {how[method]}."
        if len(self.method_scores_) > 1:
            called = {"network": "the network", "fusion": "fusion", "blend": "their blend"}
            scores = (f"{each:.3f} for {called[k]}" for k, each in self.method_scores_.items())
            first += f" On outlines that were held out, the Dice was {listed(scores)}."
        holds = (
            "A saved file of this model holds the complete outlined scans. Share it only as you "
            "would share them."
        )
        return [first, *self.notes_, holds if voters else "The model holds weights, and no scan."]

    def _dice(self, votes: Votes, scan: Image) -> dict[int, float]:
        numbers = self.blend_.numbering.numbers.tolist()
        found = dice_where_known(votes.labels[0], outline_of(scan))
        return {numbers[index]: value for index, value in found.items()}

    def _left_out(self, row: int) -> dict[int, float]:
        if row in self.held_out_dice_ or self.blend_.voters is None:
            return self.held_out_dice_[row]
        scan, others = self.blend_.voters.scans[row], self.groups_ != self.groups_[row]
        among = np.flatnonzero(others).tolist()
        return self._dice(self.blend_.vote(scan, among, self.device, self.n_jobs), scan)


def _is_usual(scans: list[Image], count: int) -> Array:
    """Say of each index whether nearly all outlines have it, or leave it open."""
    outlines = map(outline_of, scans)
    found = [np.isin(np.arange(count), [*each.numbers(), *each.unknown]) for each in outlines]
    return np.asarray(np.mean(found, axis=0) > 0.9)


def _doubts_on(fits: dict[int, float], names: list[str]) -> list[Note]:
    """Name the outlines whose error is several times the usual one."""
    usual = float(np.median(list(fits.values()) or [0]))
    odd = [names[row] for row, own in fits.items() if 1 - own > max(4 * (1 - usual), 0.4)]
    text = (
        f"The outline of {some(odd)} disagrees with what the network learnt from all outlines, "
        f"which fits the others with a Dice of {usual:.2f}. Check it."
    )
    return [Note(text, "doubt")] if odd else []


def _notes_on(fitting: Fitting) -> list[Note]:
    notes = []
    if fitting.lacks_torch:
        notes.append(
            "PyTorch is not installed, so no network was tried. A network is usually more accurate "
            f"and much quicker for each image, and it can find lesions. {INSTALL}"
        )
    elif (
        fitting.method == "auto" and "network" not in fitting.scores and not fitting.blend.networks
    ):
        notes.append(
            "No network was tried, since the outlined scans are too few or too small for one. With "
            "more, the extra morphora[network] is usually more accurate and quicker."
        )
    if fitting.self_drawn:
        notes.append(
            f"The network also learnt from {counted(fitting.self_drawn, 'scan')} without an "
            "outline, which the segmenter outlined itself."
        )
    return list(map(Note, notes))
