"""What a classifier says of images beyond their labels."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from morphora.features.block import Block
from morphora.images.image import Image
from morphora.images.subject import Subject
from morphora.numerics.arrays import Array
from morphora.shapes.shape import Shape

_MOST_OPPOSED = 1 / 3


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
        What the classifier compared between classes. Lower is better.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> model = mo.AtlasClassifier(n_templates=1).fit(data[1::2])
    >>> best, second = model.explain(data.images[0]).matches[:2]
    >>> int(best.label), best.cost < second.cost
    (3, True)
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

    `checksum` is the start of a hash of the image, by which it can be recognised.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> training = data[1:]
    >>> model = mo.CovarianceClassifier().fit(training)
    >>> example = model.explain(data.images[0]).examples[0]
    >>> training.names[example.index]
    '3/...png'
    """

    index: int
    label: Any
    weight: float
    checksum: str = ""


@dataclass(frozen=True)
class EvidenceMap:
    """Where in the image one view's evidence lies.

    `values` is on the grid of `image`, the image as the view saw it, and is positive where pixels
    support the predicted label against the runner-up. A view's maps add up to its share of the
    margin. If the view looked at one structure alone, that is the image's `region`, and all
    evidence lies in it. The image may then be a close-up, whose affine says where it lies in the
    subject's own. `name` says which of a subject's images it is, and is empty for a lone image.
    `part` says which part of the view, if the map is of one part alone.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> model = mo.TextureClassifier().fit(data[1:])
    >>> evidence = model.explain(data.images[0]).maps[0]
    >>> evidence.view, evidence.values.shape
    ('texture', (16, 16))
    """

    view: str
    image: Image
    values: Array
    name: str = ""
    part: str = ""


@dataclass(frozen=True)
class ShapeMap:
    """Where on landmarks or on a surface the evidence lies.

    Attributes
    ----------
    shape
        The points that the model compared, in the specimen's own coordinates: its landmarks, or
        the mean surface's mesh laid on it.
    values
        One for each of those points. They have the meaning and the sum of an `EvidenceMap`'s.
    aligned
        The same points scaled to size 1, and aligned with all other specimens.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> noise = np.random.default_rng(0).normal(0, 0.05, (20, 3, 2))
    >>> wings = [mo.Shape(noise[k] + [[0, 0], [4, 0], [k % 2, 3]]) for k in range(20)]
    >>> model = mo.ShapeClassifier().fit(wings[2:], ["wild", "mutant"] * 9)
    >>> evidence = model.explain(wings[0]).maps[0]
    >>> evidence.shape, evidence.values.shape
    (Shape(3 landmarks in 2-D), (3,))
    """

    view: str
    shape: Shape
    values: Array
    aligned: Array
    name: str = ""
    part: str = ""


@dataclass(frozen=True)
class Finding:
    """A measure or a variable, and its `share` of the margin, which is negative if it disagrees.

    Attributes
    ----------
    value
        In `unit`. "yes" or "no" for a category or a word, and None if it is missing.
    ranges
        For each class, or for "training" in a regression: the 10th, 50th and 90th percentiles, from
        a normal or log-normal fit. For a category or a word, all three are the fraction of subjects
        who have it. A class of fewer than five people has none.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv")
    >>> model = mo.AutoClassifier(views=["measures"]).fit(data[2:])
    >>> first, second, *_ = model.explain(data.images[1]).findings
    >>> abs(first.share) >= abs(second.share), sorted(first.ranges)
    (True, ['normal', 'thick'])
    """

    name: str
    value: float | str | None
    unit: str
    share: float
    ranges: dict[Any, tuple[float, float, float]]

    @property
    def text(self) -> str:
        """One sentence: the value, and where the classes lie."""
        if isinstance(self.value, str):
            value = self.value
            places = [f"{label}: {abs(share):.0%}" for label, (share, _, _) in self.ranges.items()]
        else:
            value = "missing" if self.value is None else f"{_rounded(self.value)} {self.unit}"
            places = [
                f"{label}: {_rounded(low)}"
                + f" to {_rounded(high)}" * (_rounded(low) != _rounded(high))
                for label, (low, _, high) in self.ranges.items()
            ]
        return (
            f"{self.name}: {value.strip()}"
            + f" (usual in {'; in '.join(places)})" * bool(places)
            + "."
        )


@dataclass(frozen=True)
class Reasons:
    """What there is to show of one decision. Each list is empty if the method has no such part.

    `parts` are the terms of the margin, where those are finer than the sources of scores.
    `blocks` says what each term is.
    """

    matches: list[Match] = field(default_factory=list)
    examples: list[Example] = field(default_factory=list)
    maps: list[EvidenceMap | ShapeMap] = field(default_factory=list)
    findings: list[Finding] = field(default_factory=list)
    parts: dict[str, float] = field(default_factory=dict)
    blocks: dict[str, Block] = field(default_factory=dict)


@dataclass(frozen=True)
class Explanation:
    """Why an image got its label and not the runner-up, which the model would choose next.

    Attributes
    ----------
    margin
        The log of the ratio of the two classes' probabilities. It is negative if `rule` chose the
        less probable one.
    contributions
        The terms that add up to `margin`: one for each source of evidence, named `"view: part"`,
        and `"prior"`, which is the same for every image.
    matches
        Deformed templates, the label's first.
    examples
        The training images with the most influence on the answer, the strongest first.
    findings
        The measures and variables with the most influence on the answer, the strongest first.
    value, low, high
        For a regression: the prediction and its interval. The margin is then the prediction minus
        the training mean, and there are no labels, classes or probabilities.
    survival
        For a model of survival: the chance of no event by each of its horizons. The value and the
        margin are then both the risk, and there is no interval.
    blocks
        The view, the part and the source of each contribution except the prior.
    outlined
        The subject with the outlines that the model drew, if it has a segmenter.
    rule
        Sentences on how the label was chosen, if by a threshold or to favour a rare class.
    is_oriented
        Whether the subject's images have a place in the world, so that their sides can be named.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv")
    >>> model = mo.AutoClassifier(views=["measures"]).fit(data[2:])
    >>> why = model.explain(data.images[1])
    >>> print(why.label, "and not", why.runner_up)
    thick and not normal
    >>> abs(sum(why.contributions.values()) - why.margin) < 0.001
    True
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
    maps: list[EvidenceMap | ShapeMap]
    findings: list[Finding] = field(default_factory=list)
    value: float | None = None
    low: float | None = None
    high: float | None = None
    blocks: dict[str, Block] = field(default_factory=dict)
    survival: dict[float, float] = field(default_factory=dict)
    outlined: Subject | None = None
    rule: list[str] = field(default_factory=list)
    is_oriented: bool = True

    @classmethod
    def of_number(
        cls, reasons: Reasons, value: float, margin: float, unfamiliar: bool, **more: Any
    ) -> "Explanation":
        """Explain a predicted value or risk. `more` are further fields."""
        return cls(
            label=None,
            runner_up=None,
            classes=np.zeros(0),
            probabilities=np.zeros(0),
            unfamiliar=unfamiliar,
            margin=margin,
            contributions=reasons.parts | {"prior": margin - sum(reasons.parts.values())},
            matches=reasons.matches,
            examples=reasons.examples,
            maps=reasons.maps,
            findings=reasons.findings,
            blocks=reasons.blocks,
            value=value,
            **more,
        )

    @property
    def views(self) -> dict[str, float]:
        """The contributions summed by view, such as `shape`, `texture` and `prior`."""
        totals: dict[str, float] = {}
        for name, contribution in self.contributions.items():
            view = self.blocks[name].view if name in self.blocks else name
            totals[view] = totals.get(view, 0.0) + contribution
        return totals


def summing_to(share: float, values: Array) -> Array:
    """Make a map add up to a share, keeping the sign and the order of its values.

    Large values for and against may nearly cancel, and would then outshine a map with more say. So
    what opposes the share is scaled to no more than a fixed part of what supports it.
    """
    sign = np.copysign(1, share)
    supporting, opposing = (np.maximum(s * values, 0, dtype=np.float64) for s in (sign, -sign))
    if not supporting.any():
        return np.full(values.shape, share / values.size)
    ratio = min(opposing.sum() / supporting.sum(), _MOST_OPPOSED)
    parts = supporting / supporting.sum() - ratio * opposing / (opposing.sum() or 1)
    return np.asarray(share * parts / (1 - ratio))


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
