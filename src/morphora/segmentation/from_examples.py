"""What a segmenter and a landmarker share: their settings, and what is held out together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from morphora.datasets.arguments import one_each
from morphora.datasets.digest import digest
from morphora.datasets.duplicates import find_duplicates
from morphora.datasets.groups import merge_groups
from morphora.images.image import Image
from morphora.messages.errors import InputError
from morphora.network.availability import INSTALL, choose_device, has_torch
from morphora.numerics.arrays import Array
from morphora.registration.settings import check_number


@dataclass(kw_only=True, eq=False, repr=False)
class FromExamples(BaseEstimator):
    """An estimator that learns from a few scans by a network, by registering them, or by both."""

    method: Literal["auto", "fusion", "network"] = "auto"
    effort: float = 1.0
    device: str = "auto"
    keep_examples: bool = True
    random_state: int = 0
    n_jobs: int | None = None

    def _check_settings(self) -> None:
        check_number("effort", self.effort)
        if not isinstance(self.random_state, int | np.integer) or self.random_state < 0:
            raise InputError(
                f"random_state={self.random_state!r} is not valid; expected a whole number, 0 or "
                "more."
            )
        if self.method not in ("auto", "fusion", "network"):
            raise InputError(
                f'method={self.method!r} is unknown; expected "auto", "fusion" or "network".'
            )
        if not self.keep_examples and self.method == "fusion":
            raise InputError("Fusion needs its examples; expected keep_examples=True.")
        if not self.keep_examples and not has_torch():
            raise InputError(
                f"A model that holds no scan needs a network, and so PyTorch. {INSTALL}. Or set "
                "keep_examples=True, and the model will hold the scans that it learns from."
            )
        if self.method == "network" or (
            self.method == "auto" and self.device not in ("auto", "cpu")
        ):
            choose_device(self.device)

    def _digests_to_keep(self, images: Sequence[Image]) -> list[str]:
        """Return a digest of each scan, so that no study scores the model on one of them.

        A digest shows who was in the training set, so a model that holds no examples has none.
        """
        return sorted(map(digest, images)) if self.keep_examples else []


def groups_with_copies(images: Sequence[Image], groups: ArrayLike | None) -> Array:
    """Number the sets of images that are held out together: each group, joined with its copies."""
    given = None if groups is None else one_each(groups, len(images), "Groups")
    return merge_groups(given, find_duplicates(images, False).codes)
