"""An evaluation in words and in tables of text, for the terminal and the report alike."""

from collections import Counter

import numpy as np

from morphora.evaluation.metrics import Estimate, Metrics
from morphora.evaluation.outcome import Outcome
from morphora.evaluation.protocol import Protocol
from morphora.runtime.wording import Table, counted, listed, p_text, percent, signed

Outcomes = dict[str, Outcome]


def sentences(outcomes: Outcomes, gains: dict[str, Estimate]) -> list[str]:
    """Return the findings first, then how they were reached, then what to beware of."""
    name, outcome = next(iter(outcomes.items()))
    protocol = outcome.protocol
    return [
        *_findings(name, outcome),
        *_subsets(outcome),
        *_rivals(gains, protocol),
        *_procedure(protocol),
        *_resolution(outcome),
        *_sweeps(outcomes),
        *_cautions(protocol, outcome),
    ]


def tables(outcomes: Outcomes) -> dict[str, Table]:
    """Return the scores, the first method's classes and confusion, and conflicting copies."""
    first = next(iter(outcomes.values()))
    protocol, metrics = first.protocol, first.metrics
    names = [str(label) for label in protocol.classes]
    per_class = zip(names, metrics.support, metrics.precision, metrics.recall, strict=True)
    confusion = zip(names, metrics.confusion.tolist(), strict=True)
    result = {
        "Scores": (
            ["Method", "Tested on", "Accuracy", "Balanced accuracy", "AUC"],
            _score_rows(outcomes),
        ),
        "Classes": (
            ["Class", "Images", "Precision", "Recall"],
            [[name, f"{n:,}", percent(p), percent(r)] for name, n, p, r in per_class],
        ),
        "Confusion": (
            ["True \\ predicted", *names],
            [[name, *map(str, row)] for name, row in confusion],
        ),
    }
    if protocol.conflicts:
        labels = protocol.data.y
        result["Copies whose labels conflict"] = (
            ["Set", "Image", "Label"],
            [
                [str(number), protocol.name(index), str(labels[index])]
                for number, indices in enumerate(protocol.conflicts, start=1)
                for index in indices
            ],
        )
    return result


def _score_rows(outcomes: Outcomes) -> list[list[str]]:
    rows = [
        _score_row(name, tested, metrics)
        for name, outcome in outcomes.items()
        for tested, metrics in _scopes(outcome).items()
    ]
    for tested, metrics in _scopes(next(iter(outcomes.values()))).items():
        accuracy, balanced, auc = metrics.chance.values()
        rows.append(["chance", tested, percent(accuracy), percent(balanced), f"{auc:.3f}"])
    return rows


def _scopes(outcome: Outcome) -> dict[str, Metrics]:
    """Return each set of scores, by what it was tested on."""
    scopes = {counted(outcome.metrics.count, "image"): outcome.metrics}
    if (unseen := outcome.without_overlap) and unseen is not outcome.metrics:
        scopes[f"{unseen.count:,} without overlap"] = unseen
    if per_group := outcome.per_group:
        scopes[counted(per_group.count, "group")] = per_group
    return scopes


def _score_row(name: str, tested: str, metrics: Metrics) -> list[str]:
    auc = metrics.auc
    area = "–" if auc is None else f"{auc.value:.3f} ({auc.low:.3f}–{auc.high:.3f})"
    return [name, tested, _ranged(metrics.accuracy), _ranged(metrics.balanced_accuracy), area]


def _ranged(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({100 * estimate.low:.1f}–{100 * estimate.high:.1f})"


def _against_chance(metrics: Metrics) -> str:
    balanced, chance = metrics.balanced_accuracy, metrics.chance["balanced_accuracy"]
    if balanced.low > chance:
        verdict = "is better than"
    else:
        verdict = "is worse than" if balanced.high < chance else "cannot be told from"
    return f"{_spelled(balanced)}, which {verdict} the {chance:.1%} of chance"


def _spelled(estimate: Estimate) -> str:
    return f"{estimate.value:.1%} ({estimate.low:.1%} to {estimate.high:.1%})"


def _findings(name: str, outcome: Outcome) -> list[str]:
    metrics = outcome.metrics
    accuracy, chance = metrics.accuracy, metrics.chance
    image = "test image" if outcome.protocol.overlap.any() else "unseen image"
    found = [
        f"The method {name} labelled {int(metrics.confusion.trace()):,} of "
        f"{counted(metrics.count, image)} correctly: an accuracy of {accuracy.value:.1%} "
        f"(95% interval {accuracy.low:.1%} to {accuracy.high:.1%}). Always naming the largest "
        f"class would give {chance['accuracy']:.1%}.",
        f"With every class counted equally, its balanced accuracy is {_against_chance(metrics)}.",
    ]
    if outcome.p_value is not None:
        relabellings = counted(len(outcome.null_scores), "random relabelling")
        scope = ", overlap included" * bool(outcome.protocol.overlap.any())
        found.append(f"Against {relabellings}{scope}, p = {p_text(outcome.p_value)}.")
    return found


def _rivals(gains: dict[str, Estimate], protocol: Protocol) -> list[str]:
    leads: dict[str, list[str]] = {}
    for name, lead in gains.items():
        value, low, high = (signed(100 * each, 1) for each in (lead.value, lead.low, lead.high))
        if lead.low > 0:
            verdict = "Better than"
        else:
            verdict = "Worse than" if lead.high < 0 else "Not distinguishable from"
        leads.setdefault(verdict, []).append(f"{name} at {value} points ({low} to {high})")
    scope = ", overlap included" * bool(protocol.overlap.any())
    return [
        f"{verdict} a baseline on plain pixels, in balanced accuracy{scope}: {listed(methods)}."
        for verdict, methods in leads.items()
    ]


def _subsets(outcome: Outcome) -> list[str]:
    said = []
    if overlap := int(outcome.protocol.overlap.sum()):
        unseen = outcome.without_overlap
        without = "No image is left without them, so the score says nothing of new data."
        if unseen is not None:
            without = (
                f"Without that overlap, the accuracy is {_spelled(unseen.accuracy)} and the "
                f"balanced accuracy {_against_chance(unseen)}."
            )
        said.append(
            f"For {counted(overlap, 'test image')}, the training set holds a copy, a near-copy or "
            f"an image of the same group. {without}"
        )
    if per_group := outcome.per_group:
        said.append(
            f"With one vote for each group (patient), the accuracy is "
            f"{_spelled(per_group.accuracy)} over {counted(per_group.count, 'vote')}."
        )
    return said


def _procedure(protocol: Protocol) -> list[str]:
    sets = protocol.duplicates.sets()
    copies = "No copies or near-copies were found."
    if sets:
        copies = (
            f"{sum(map(len, sets)):,} images are copies or near-copies, in "
            f"{counted(len(sets), 'set')}."
        )
    if protocol.has_test_set:
        trained = counted(len(protocol.folds[0][0]), "image")
        return [f"Each model learned from {trained} and was scored on the given test set. {copies}"]
    kept = ["group"] * (protocol.data.groups is not None) + ["set of copies"] * bool(sets)
    whole = f" No {' or '.join(kept)} straddles a fold." if kept else ""
    return [
        f"The scores come from {len(protocol.folds)}-fold stratified cross-validation, with all "
        f"fitting inside each fold. {copies}{whole}"
    ]


def _resolution(outcome: Outcome) -> list[str]:
    """Pick from the first model's account of itself what it said of the working resolution."""
    account = outcome.answers[0]["description"]
    return list(dict.fromkeys(each for each in account if "working resolution" in each.lower()))


def _sweeps(outcomes: Outcomes) -> list[str]:
    said = []
    for name, outcome in outcomes.items():
        if outcome.method.sweep:
            choices = Counter(
                ", ".join(f"{key}={value}" for key, value in choice.items())
                for choice in outcome.chosen
            )
            picks = [f"{text} in {counted(n, 'fold')}" for text, n in choices.most_common()]
            said.append(
                f"The score of {name} is nested: among {len(outcome.method.candidates)} settings, "
                f"the training parts alone chose {'; '.join(picks)}."
            )
    return said


def _cautions(protocol: Protocol, outcome: Outcome) -> list[str]:
    said = []
    if protocol.conflicts:
        said.append(f"The labels conflict in {counted(len(protocol.conflicts), 'set')} of copies.")
    if protocol.unlearned:
        reason = "has no training image" if protocol.has_test_set else "has only one image or group"
        said.append(
            f"A class that {reason} cannot be predicted, so it is left out of the AUC and counts "
            f"as wrong: {listed(protocol.unlearned)}."
        )
    if len(absent := protocol.classes[outcome.metrics.support == 0]):
        said.append(f"Left out of the class means, for lack of a test image: {listed(absent)}.")
    if unfamiliar := int(np.count_nonzero(outcome.unfamiliar)):
        said.append(f"The model flagged {counted(unfamiliar, 'image')} as unlike its training set.")
    return said
