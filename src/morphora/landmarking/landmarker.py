"""Placing landmarks on images, from some that are marked."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from morphora.images.channels import as_viewed
from morphora.images.image import ImageHandle
from morphora.images.points import Points
from morphora.images.subject import Samples, as_handles
from morphora.landmarking.choice import WEIGHTS, Choice, mean_error
from morphora.landmarking.course import LandmarkCourse
from morphora.landmarking.marked import as_indices, check_landmarks
from morphora.landmarking.marks import Marks
from morphora.landmarking.placing import Placer
from morphora.messages.errors import InputError
from morphora.messages.wording import counted, listed, number
from morphora.network.availability import INSTALL, choose_device, has_torch
from morphora.network.checkpoints import Checkpoints
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.segmentation.from_examples import FromExamples, groups_with_copies
from morphora.segmentation.outlined import ScanKind
from morphora.segmentation.partial import outline_names
from morphora.shapes.names import common_names
from morphora.workers.parallel import spread

Landmarks = Sequence[Points | ArrayLike] | Array
_CALLED = {"network": "the network", "fusion": "registration", "blend": "their blend"}


@dataclass(kw_only=True, eq=False, repr=False)
class Landmarker(FromExamples):
    """Learn from two or more marked images to place the same landmarks on new ones.

    There are two methods. A network finds each landmark in the whole image, and a second one then
    looks closely at it. In "fusion", the marked images are registered to the new one, and each
    landmark is the median of the points that they carry over. By default both are tried on images
    that were held out, and the better one or a blend is kept. `describe` says which.

    Parameters
    ----------
    method, effort, device, keep_examples, random_state, n_jobs
        As for a `Segmenter`. At an effort of 1, training takes up to five minutes of one core.

    Attributes
    ----------
    names_
        The landmarks' names, or else their numbers from 1.
    method_
        What was chosen: "network", "fusion" or "blend".
    method_errors_
        The mean held-out error of each method that was tried, in `unit_`.
    held_out_errors_
        By row, each landmark's error on the marked images that were held out.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> points = np.array([[[14, 15]], [[17, 16]], [[16, 13]], [[15, 17]]])
    >>> pixels = np.indices((32, 32)).transpose(1, 2, 0)
    >>> images = [np.exp(-((pixels - own) ** 2).sum(axis=2) / 30) for own in points]
    >>> landmarker = mo.Landmarker(method="fusion").fit(images[:3], points[:3])
    >>> landmarker.predict(images[3:]).round()
    array([[[15., 17.]]])
    """

    def fit(
        self,
        X: Samples,
        y: Landmarks,
        groups: ArrayLike | None = None,
        *,
        checkpoint: PathLike | None = None,
    ) -> Self:
        """Learn from images and their landmarks: `(images, landmarks, d)` indices, or `Points`.

        A landmark that is not placed is NaN. Points with names are matched by name. Images of one
        group, such as a patient, and copies are held out together. If the fit is interrupted, the
        same call with the same `checkpoint` folder resumes it.
        """
        self._check_settings()
        handles, given = _paired(X, y)
        if len(handles) < 2:
            raise InputError("Only one image has landmarks; expected at least two.")
        images = list(spread(as_viewed, handles, self.n_jobs, "Reading images"))
        kind = ScanKind.of(images[0])
        names = common_names([own.names if isinstance(own, Points) else () for own in given])
        count = len(names or np.atleast_1d(given[0]))
        called = outline_names([handle.path for handle in handles])
        points = np.stack([
            as_indices(own, image, names, count, name)
            for own, image, name in zip(given, images, called, strict=True)
        ])  # fmt: skip
        self.names_ = names or tuple(map(str, range(1, count + 1)))
        check_landmarks(points, self.names_)

        with_network = self.method != "fusion" and has_torch()
        course = LandmarkCourse(
            list(map(kind.read, images)),
            points,
            self.effort,
            self.random_state,
            choose_device(self.device) if with_network else "cpu",
            Checkpoints(None if checkpoint is None else Path(checkpoint)),
        )
        choice = Choice(course, groups_with_copies(images, groups), self.n_jobs)
        self.method_ = choice.make(with_network, self.method != "network" and self.keep_examples)
        self.placer_ = Placer(kind, choice.stages, choice.carriers, WEIGHTS[self.method_])
        self.method_errors_ = {name: mean_error(own) for name, own in choice.errors.items()}
        self.held_out_errors_ = choice.errors.get(self.method_, {})
        self.digests_ = self._digests_to_keep(images)
        self.n_marked_, self.lacks_torch_ = len(images), self.method == "auto" and not with_network
        return self

    @property
    def unit_(self) -> str:
        """The unit of errors: "mm", or "pixels" if the marked images have no pixel size."""
        check_is_fitted(self)
        return "mm" if self.placer_.kind.in_millimetres else "pixels"

    def mark(self, X: Samples) -> list[Marks]:
        """Return each image's `points`, with the `uncertainty` of each."""
        check_is_fitted(self)
        return list(spread(self._marks, as_handles(X), self.n_jobs, "Placing landmarks"))

    def predict(self, X: Samples) -> Array:
        """Return `(images, landmarks, d)` array indices, each on its image's own grid."""
        return np.stack([each.points for each in self.mark(X)])

    def errors(self, marks: Marks, image: ImageHandle, truth: Points | ArrayLike) -> Array:
        """Return the distance of each of an image's marks from the true landmark, in `unit_`."""
        scan, called = as_viewed(image), str(image.path or "The true landmarks")
        indices = as_indices(truth, scan, self.names_, len(self.names_), called)
        return marks.errors(indices, self.placer_.kind.matched(scan).spacing)

    def score(self, X: Samples, y: Landmarks) -> float:
        """Return minus the mean distance from the true landmarks, so higher is better."""
        handles, given = _paired(X, y)
        return -float(np.nanmean(list(map(self.errors, self.mark(handles), handles, given))))

    def describe(self) -> list[str]:
        """Say in sentences how landmarks are placed and why, and what the model holds."""
        unit, marked = self.unit_, counted(self.n_marked_, "marked image")
        how = {
            "network": f"by a network that learnt from {marked}",
            "fusion": f"by registering the most similar of {marked}",
            "blend": f"by a blend of a network and registration, from {marked}",
        }
        lines = [f"The model places {counted(len(self.names_), 'landmark')} {how[self.method_]}."]
        if errors := [
            f"{number(e)} {unit} for {_CALLED[k]}" for k, e in self.method_errors_.items()
        ]:
            held = counted(len(self.held_out_errors_), "marked image")
            lines.append(f"With {held} held out, the mean error was {listed(errors)}.")
        if self.lacks_torch_:
            lines.append(
                "PyTorch is not installed, so no network was tried. With a few dozen marked "
                f"images, a network is usually more accurate and much quicker. {INSTALL}"
            )
        if self.placer_.carriers is None:
            return [*lines, "The model holds weights, and no image."]
        return [
            *lines,
            "A saved file of this model holds the complete marked images. Share it only as you "
            "would share them.",
        ]

    def _marks(self, image: ImageHandle) -> Marks:
        return self.placer_.place(self.placer_.kind.read(image), self.device, self.n_jobs)


def _paired(X: Samples, y: Landmarks) -> tuple[list[ImageHandle], list[Points | ArrayLike]]:
    handles, given = as_handles(X), list(y)
    if len(given) != len(handles):
        raise InputError(
            f"The landmarker was given {counted(len(given), 'set')} of landmarks for "
            f"{counted(len(handles), 'image')}; expected one set for each image."
        )
    return handles, given
