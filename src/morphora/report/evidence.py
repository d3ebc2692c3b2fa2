"""Where a model's evidence lies over a whole cohort, which shows if it reads the wrong thing."""

from collections import Counter
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from morphora.estimators.images import ImageEstimator
from morphora.evaluation.outcome import Outcome
from morphora.evaluation.result import Evaluation
from morphora.features.explanation import EvidenceMap, Explanation, ShapeMap
from morphora.images.image import Image
from morphora.images.resample import resize
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.report.explanation import evidence_panel
from morphora.report.neighbourhood import as_shown, near_its_region
from morphora.report.parts.panels import Panel, PanelRow, draw_rows
from morphora.report.specimens import mean_strength
from morphora.workers.parallel import spread

# The margin is the outer part of the image, and takes up this share of it.
_MARGIN = 0.5
# Evidence that is spread evenly has that share in the margin. This much is suspect, in a map that
# has a real say.
_SUSPECT, _REAL_SAY = 0.7, 0.2
_LEAST_SHOWN, _MOST_FINDINGS = 0.01, 8


@dataclass(frozen=True)
class CohortMap:
    """One view's mean strength of evidence, on the mean image, and the view's share of the say.

    `is_whole` says that it shows whole images, and not the neighbourhoods of their structures.
    """

    evidence: EvidenceMap | ShapeMap
    share: float
    is_whole: bool = False

    @property
    def in_margin(self) -> float:
        """The share of the evidence above its usual level that lies in the outer half."""
        if isinstance(self.evidence, ShapeMap) or not self.is_whole:
            return 0.0
        values = np.maximum(self.evidence.values - np.median(self.evidence.values), 0) + 1e-30
        offsets = np.ix_(*(np.abs(2 * (np.arange(side) + 0.5) / side - 1) for side in values.shape))
        reach = np.max(np.broadcast_arrays(*offsets), axis=0)
        return float(values[reach**values.ndim > 1 - _MARGIN].sum() / values.sum())

    @property
    def note(self) -> str:
        return f"{self.in_margin:.0%} in the outer half" if self.is_whole else ""

    def panel(self) -> Panel:
        return evidence_panel(self.evidence)


@dataclass(frozen=True)
class CohortEvidence:
    """What `count` explanations have in common. Shares are of the summed sizes of contributions."""

    count: int
    maps: list[CohortMap]
    views: dict[str, float]
    findings: dict[str, float]

    @property
    def warnings(self) -> list[str]:
        suspects = [
            m.in_margin for m in self.maps if m.in_margin > _SUSPECT and m.share > _REAL_SAY
        ]
        return [
            f"{share:.0%} of the evidence in one map lies near the edge of the images. See under "
            "“Where the evidence lies” whether the model reads lettering, a marker or a border."
            for share in sorted(suspects)[-1:]
        ]


def plot_evidence(evaluation: Evaluation, ax: Axes | None = None, count: int = 30) -> Axes:
    """Draw where the first method's evidence lies, over `count` tested samples.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> result = mo.evaluate(mo.CovarianceClassifier(), data, cv=2, baseline=False)
    >>> ax = mo.report.plot_evidence(result, count=10)
    """
    found = cohort_evidence(evaluation[None], count)
    if found is None or not found.maps:
        raise InputError(
            f"The method {evaluation.method} locates no evidence in the images; expected one that "
            "does, such as AutoClassifier by shape or texture."
        )
    return draw_rows([PanelRow("", [each.panel() for each in found.maps])], ax)


def explain_row(outcome: Outcome, row: int) -> Explanation | None:
    """Explain a tested sample by the model that was tested on it, if that can explain."""
    protocol = outcome.protocol
    if not protocol.data.has_images or not isinstance(outcome.method.model, ImageEstimator):
        return None
    model = outcome.model(int(protocol.fold_of[row]))
    sample = protocol.data.images[protocol.tested[row]]
    return model.explain(sample) if isinstance(model, ImageEstimator) else None


def cohort_evidence(outcome: Outcome, count: int) -> CohortEvidence | None:
    """Average the explanations of `count` tested samples, spread over the classes or values."""
    if not isinstance(outcome.method.model, ImageEstimator):
        return None
    rows = _spread_evenly(outcome, count)
    for fold in np.unique(outcome.protocol.fold_of[rows]).tolist():
        outcome.model(fold)  # After a resumed run, each is fitted again here, and only once.
    views: Counter[str] = Counter()
    findings: Counter[str] = Counter()
    sums: dict[Any, list[Any]] = {}
    on_shapes: dict[str, list[ShapeMap]] = {}
    work = spread(partial(explain_row, outcome), rows.tolist(), 1, "Locating evidence")
    explanations = 0
    for explanation in filter(None, work):
        explanations += 1
        views.update({k: abs(v) for k, v in explanation.views.items() if k != "prior"})
        findings.update({each.name: abs(each.share) for each in explanation.findings})
        for each in as_shown(explanation).maps:
            if isinstance(each, ShapeMap):
                on_shapes.setdefault(each.name, []).append(each)
            else:
                _add(sums, near_its_region(each))
    if not (total := views.total()):
        return None
    maps = [
        CohortMap(
            replace(first, image=Image(pixels / n, first.image.affine), values=values / n),
            say / total,
            is_whole=first.image.region is None,
        )
        for first, pixels, values, say, n in sums.values()
        if values.any()
    ]
    for own in on_shapes.values():
        say = sum(abs(float(each.values.sum())) for each in own)
        maps.append(CohortMap(mean_strength(own), say / total))
    return CohortEvidence(
        explanations,
        sorted((each for each in maps if each.share >= _LEAST_SHOWN), key=lambda m: -m.share),
        {k: v / total for k, v in views.most_common() if v >= _LEAST_SHOWN * total},
        {name: size / total for name, size in findings.most_common(_MOST_FINDINGS)},
    )


def _spread_evenly(outcome: Outcome, count: int) -> Array:
    truth = outcome.protocol.data.y[outcome.protocol.tested]
    order = np.random.default_rng(0).permutation(len(truth))
    order = order[np.argsort(truth[order], kind="stable")]
    if not len(outcome.protocol.classes):
        return np.unique(order[np.linspace(0, len(order) - 1, count).round().astype(int)])
    turns = np.arange(len(order)) - np.searchsorted(truth[order], truth[order])
    return order[np.argsort(turns, kind="stable")[:count]]


def _add(sums: dict[Any, list[Any]], evidence: EvidenceMap) -> None:
    """Add a map to those of its view, stretched to the grid of the first."""
    entry = sums.setdefault((evidence.view, evidence.name), [evidence, 0.0, 0.0, 0.0, 0])
    shape, sizes = entry[0].values.shape, np.abs(evidence.values).astype(np.float32)
    grey = evidence.image.planes.mean(axis=0)
    entry[1] += resize(Image(grey), shape).pixels
    entry[2] += resize(Image(sizes), shape).pixels * (sizes.size / np.prod(shape))
    entry[3] += abs(float(evidence.values.sum()))
    entry[4] += 1
