"""The contract between a view of images (shape, texture) and the classifier that weighs views.

A view turns an image into blocks of features. Each block gets its own kernel on Euclidean
distances, so a view scales features within a block, and the scale between blocks is free. Blocks
that do not help are dropped, and never computed again. A view may also bring a matcher, which
scores classes by itself, after the kernels.

Views and matchers are frozen dataclasses, and part of the fitted model.
"""

from collections.abc import Callable, Collection
from typing import Any, Protocol

from morphora.features.explanation import EvidenceMap, Match
from morphora.images.image import Image, ImageLike
from morphora.learning.training import Training
from morphora.numerics.arrays import Array

# `(n, features)` float32 arrays, named `"view: part"`, such as `"shape: gradients"`.
Blocks = dict[str, Array]


class View(Protocol):
    def features(self, images: list[Any], names: Collection[str], n_jobs: int | None) -> Blocks:
        """Return the named blocks. The names are some of those that this view's fit returned."""

    def locate(self, image: ImageLike, gradients: Blocks) -> EvidenceMap | None:
        """Say where the evidence lies, given the margin's gradient in each block, `(features,)`."""

    def describe(self) -> list[str]:
        """Say in sentences what was chosen, such as the working resolution."""


class Matcher(Protocol):
    """Class scores that do not come from a kernel.

    `blocks` holds the blocks in use, and `kernel_scores` the kernels' `(n, classes)` verdict, near
    1 for the right class and near 0 for the others. Both serve to make a shortlist.
    """

    @property
    def name(self) -> str:
        """The source's name, such as `"shape: deformation"`."""

    def scores(
        self, images: list[Any], blocks: Blocks, kernel_scores: Array, n_jobs: int | None
    ) -> Array:
        """Return finite `(n, classes)` scores. More is likelier; a constant row says nothing."""

    def matches(
        self, image: ImageLike, blocks: Blocks, kernel_scores: Array, labels: dict[int, Any]
    ) -> list[Match]:
        """Return the matches behind the scores of some classes, given as index and label."""

    def class_templates(self) -> dict[int, list[Image]]:
        """Return the templates of each class index that has any."""

    def describe(self) -> list[str]:
        """Say in sentences what the matcher holds of the training images."""


# Given a sample of the training set, returns the view and all its blocks for that sample. It must
# not look at the labels, or held-out scores would flatter it.
ViewFit = Callable[[Training], tuple[View, Blocks]]

# Given the whole training set, the fitted views, the blocks in use and the kernels' held-out
# scores, returns the matcher and its scores with each image's group held out, or None to abstain.
MatcherFit = Callable[[Training, list[View], Blocks, Array], tuple[Matcher, Array] | None]
