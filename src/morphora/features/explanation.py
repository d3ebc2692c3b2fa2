"""What a classifier says of images beyond their labels."""

from dataclasses import dataclass, field
from typing import Any

from morphora.images.image import Image
from morphora.numerics.arrays import Array


@dataclass(frozen=True)
class Assessment:
    """For each image: its label, its probabilities, and whether it is unlike the training set."""

    labels: Array
    probabilities: Array
    unfamiliar: Array


@dataclass(frozen=True)
class Match:
    """One class's template, deformed onto the image. Lengths are pixels of the working grid.

    Attributes
    ----------
    image, template, warped
        The image as it was matched, the template, and the deformed template, on one grid.
    residual
        `(*shape,)`: how much of the matched channels the deformed template leaves unexplained.
    control_points, momenta
        `(points, d)`.
    displacement
        `(*shape, d)`, with `warped(x) = template(x + displacement(x))`.
    cost
        What the classifier compared between classes. Less is better.
    """

    label: Any
    image: Image
    template: Image
    warped: Image
    residual: Array
    control_points: Array
    momenta: Array
    displacement: Array
    cost: float


@dataclass(frozen=True)
class Example:
    """A training image, by its position in what was given to `fit`, and its share of the margin.

    Its digest starts with `checksum`.
    """

    index: int
    label: Any
    weight: float
    checksum: str = ""


@dataclass(frozen=True)
class EvidenceMap:
    """Where in the image one view's evidence lies.

    `values` is on the grid of `image`, the image as the view saw it, and is positive where pixels
    speak for the label and against the runner-up.
    """

    view: str
    image: Image
    values: Array


@dataclass(frozen=True)
class Reasons:
    """What there is to show of one decision. Each list is empty if the method has no such part.

    `parts` divides the contributions of some sources of scores into finer, named terms.
    """

    matches: list[Match] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    maps: list[EvidenceMap] = field(default_factory=list)
    parts: dict[str, dict[str, float]] = field(default_factory=dict)


@dataclass(frozen=True)
class Explanation:
    """Why an image got its label and not the runner-up.

    Attributes
    ----------
    margin
        The log of the ratio of the two classes' probabilities.
    contributions
        The terms that add up to `margin`: one for each source of evidence, named `"view: part"`,
        and `"prior"`, which is the same for every image.
    matches
        Deformed templates, the label's first.
    examples
        The training images that weigh most, the weightiest first.
    """

    label: Any
    runner_up: Any
    classes: Array
    probabilities: Array
    unfamiliar: bool
    margin: float
    contributions: dict[str, float]
    matches: list[Match]
    examples: list[Example]
    maps: list[EvidenceMap]

    @property
    def views(self) -> dict[str, float]:
        """The contributions summed by view, such as `shape`, `texture` and `prior`."""
        totals: dict[str, float] = {}
        for name, contribution in self.contributions.items():
            view = name.partition(":")[0]
            totals[view] = totals.get(view, 0.0) + contribution
        return totals
