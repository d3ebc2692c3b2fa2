"""An evaluation in words, for the terminal and the report alike."""

from collections import Counter

import numpy as np

from morphora.evaluation.baselines import ACQUISITION, PIXELS, SIZES, VARIABLES
from morphora.evaluation.outcome import Outcome
from morphora.evaluation.sites import site_contrast
from morphora.messages.wording import counted, listed, p_text
from morphora.scores.metrics import SCORES, STANDINGS

_RIVALS = {
    PIXELS: "a baseline on plain pixels",
    VARIABLES: "the variables alone",
    SIZES: "the structures' sizes alone",
    ACQUISITION: "the acquisition alone",
}
_MOST_NAMED = 3


def sentences(outcomes: dict[str, Outcome]) -> list[str]:
    """Return the findings first, then how they were reached, then what to beware of."""
    name, outcome = next(iter(outcomes.items()))
    start, tested = _tested(outcome)
    return [
        *about_sites(name, outcome),
        *outcome.protocol.task.findings(outcome.metrics, f"{start} method {name}", tested),
        *outcome.protocol.task.doubts(outcome.metrics),
        *model_doubts(outcome),
        *_relabellings(outcome),
        *about_overlap(outcome),
        *_groups(outcome),
        *_rivals(outcomes),
        *about_simpler(outcomes),
        *about_acquisition(outcomes),
        _procedure(outcomes),
        *outcome.answers[0]["resolution"],
        *_sweeps(outcomes),
        *_cautions(outcome),
    ]


def about_sites(name: str, outcome: Outcome) -> list[str]:
    """Give the score within sites, and the reason, if the site goes with the truth."""
    protocol, within = outcome.protocol, outcome.within_sites
    if not protocol.site_predicts:
        return []
    why = site_contrast(protocol.data[protocol.tested], protocol.task)
    why = f"the site goes with {why}. A model can score well just by recognising the site"
    if within is None:
        return [f"These scores prove nothing, because {why}, and within a site nothing differs."]
    area = within.estimates.get("auc")
    also = f" Its AUC within sites is {SCORES['auc'].ranged(area)}." if area else ""
    return [
        f"Within sites, the method {name} has {within.against_chance(outcome.main_score)}.{also}",
        f"Quote the score within sites, because {why}.",
    ]


def about_overlap(outcome: Outcome) -> list[str]:
    """Give the scores without the test samples that share a unit with training, if any do."""
    overlap, unseen = int(outcome.protocol.overlap.sum()), outcome.without_overlap
    if not overlap:
        return []
    without = "Nothing is left without them, so the score says nothing of new data."
    if unseen is not None:
        accuracy = unseen.estimates.get("accuracy")
        plain = f"an accuracy of {SCORES['accuracy'].ranged(accuracy)} and " if accuracy else ""
        main = unseen.against_chance(unseen.predictions.MAIN)
        without = f"Without that overlap, the method has {plain}{main}."
    return [
        f"For {counted(overlap, f'test {outcome.protocol.noun}')}, the training set holds a copy, "
        f"a neighbouring slice or an image of the same group. {without}"
    ]


def about_acquisition(outcomes: dict[str, Outcome]) -> list[str]:
    """Warn if the way the images were taken and stored beats chance by itself."""
    if ACQUISITION not in outcomes:
        return []
    metrics, name = outcomes[ACQUISITION].leading, outcomes[ACQUISITION].main_score
    estimate = metrics.estimates[name]
    if estimate is None or SCORES[name].standing(estimate, metrics.chance[name]) < 1:
        return []
    return [
        f"The images' size, spacing and format alone give {metrics.against_chance(name)}. Part "
        "of any score may come from how the images were taken or cropped, not from what they show."
    ]


def about_simpler(outcomes: dict[str, Outcome]) -> list[str]:
    """Warn if the sizes or the variables beat chance, and the model is not shown to beat them."""
    first, said = next(iter(outcomes.values())), []
    name = "auc" if first.leading.estimate("auc") else first.main_score
    for other in (each for each in (SIZES, VARIABLES) if each in outcomes):
        score, rival = SCORES[name], outcomes[other].leading
        theirs, ours = rival.estimate(name), first.leading.estimate(name)
        if not theirs or not ours or score.standing(theirs, rival.chance[name]) < 1:
            continue
        if score.standing(first.leading.less(rival)[name], 0) < 1:
            said.append(
                f"The model is not shown to do better than {_RIVALS[other]}, whose {score.words} "
                f"is {score.ranged(theirs)} against the model's {score.text(ours.value)}."
            )
    return said


def model_doubts(outcome: Outcome) -> list[str]:
    """Repeat what the model doubted when it was fitted, in the first fold that had doubts."""
    doubts: list[str] = next((each["doubts"] for each in outcome.answers if each["doubts"]), [])
    where = "When the model was trained" if outcome.protocol.has_test_set else "In a training fold"
    return [f"{where}: {line}" for line in doubts]


def _tested(outcome: Outcome) -> tuple[str, str]:
    """Return how a sentence on all tested samples starts, and what to call those."""
    protocol = outcome.protocol
    tested = protocol.counted(protocol.tested, "test" if protocol.overlap.any() else "unseen")
    if len(np.unique(protocol.tested)) < len(protocol.tested):
        tested = f"{len(protocol.tested):,} tests of {tested}"
    return "Over all sites, the" if protocol.site_predicts else "The", tested


def _relabellings(outcome: Outcome) -> list[str]:
    if outcome.p_value is None:
        return []
    relabellings = counted(len(outcome.null_scores), "random relabelling")
    scope = " within sites" * (outcome.protocol.sites is not None)
    scope += ", overlap included" * bool(outcome.protocol.overlap.any())
    return [f"Against {relabellings}{scope}, p = {p_text(outcome.p_value)}."]


def _groups(outcome: Outcome) -> list[str]:
    per_group = outcome.per_group
    if per_group is None or per_group.count == outcome.metrics.count:
        return []
    name, answers = per_group.predictions.names[0], counted(per_group.count, "answer")
    return [
        f"With one answer for each patient, the {SCORES[name].words} is "
        f"{SCORES[name].ranged(per_group.estimates[name])} over {answers}."
    ]


def _rivals(outcomes: dict[str, Outcome]) -> list[str]:
    (name, outcome), *others = outcomes.items()
    main = outcome.main_score
    score = SCORES[main]
    scope = " within sites" * (outcome.leading is not outcome.metrics)
    scope += ", overlap included" * bool(outcome.protocol.overlap.any())
    said = []
    for other, rival in others:
        leads = outcome.leading.less(rival.leading)
        if (lead := leads.get(main)) is None:
            continue
        said.append(
            f"In {score.words}{scope}, {name} {STANDINGS[score.standing(lead, 0)]} "
            f"{_RIVALS.get(other, other)}: {score.changed(lead)}, p {lead.p_text}."
        )
        if main != "auc" and (area := leads.get("auc")):
            said[-1] += f" In AUC the difference is {SCORES['auc'].changed(area)}, p {area.p_text}."
    return said


def _procedure(outcomes: dict[str, Outcome]) -> str:
    protocol = next(iter(outcomes.values())).protocol
    sets = protocol.duplicates.sets()
    copies = "No copies or near-copies were found."
    if sets:
        copies = (
            f"{sum(map(len, sets)):,} {protocol.noun}s are copies or near-copies, in "
            f"{counted(len(sets), 'set')}."
        )
    if protocol.is_locked:
        rivals = " The baselines were cross-validated in these data." * (len(outcomes) > 1)
        return (
            f"The model was locked, and nothing in it was refitted.{rivals} {copies} That search "
            "covers only these data. The model holds no record of single subjects, so make sure "
            "yourself that none of them was in its training set."
        )
    if protocol.splitting is None:
        trained = protocol.counted(protocol.folds[0][0])
        return f"Each model learned from {trained} and was scored on the given test set. {copies}"
    kept = ["patient"] * (protocol.data.groups is not None) + ["set of copies"] * bool(sets)
    whole = f" No {' or '.join(kept)} was in both training and testing." if kept else ""
    return (
        f"The scores come from {protocol.splitting.describe(len(protocol.folds))}, with all "
        f"fitting inside each fold. {copies}{whole}"
    )


def _sweeps(outcomes: dict[str, Outcome]) -> list[str]:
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


def _cautions(outcome: Outcome) -> list[str]:
    protocol, found, said = outcome.protocol, outcome.predictions, []
    if sets := protocol.duplicates.sets():
        named = [
            " and ".join(protocol.name(row, short=True) for row in each)
            for each in sets
            if len(each) <= _MOST_NAMED
        ]
        if len(named) == len(sets) <= _MOST_NAMED:
            said.append(f"The copies are {'; '.join(named)}.")
    if protocol.conflicts:
        said.append(f"The labels conflict in {counted(len(protocol.conflicts), 'set')} of copies.")
    if protocol.unlearned:
        reason = "has no training image" if protocol.has_test_set else "lies in only one fold"
        said.append(
            f"A class that {reason} cannot be predicted, so it is left out of the AUC and counts "
            f"as wrong: {listed(protocol.unlearned)}."
        )
    said += protocol.task.cautions(found)
    if unfamiliar := int(np.count_nonzero(outcome.unfamiliar)):
        flagged = counted(unfamiliar, protocol.noun)
        said.append(f"The model flagged {flagged} as unlike its training set.")
    return said
