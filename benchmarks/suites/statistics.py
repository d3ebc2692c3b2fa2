"""The coverage and width of every interval, and the level and power of every paired test.

Answers are simulated, so the truth is known. The peer is the textbook method, which takes every
image as independent and every model as fixed. `REPEATS` sets the number of studies for each row.
"""

import os
from functools import partial

import numpy as np
from scipy import stats
from scipy.special import expit, ndtr

from benchmarks.measure import Row
from morphora.scores.classes import ClassPredictions
from morphora.scores.estimates import Weights
from morphora.scores.metrics import SCORES, Metrics
from morphora.scores.values import ValuePredictions

REPEATS = int(os.environ.get("REPEATS", "1000"))
# Ill patients, healthy patients, and the images of each.
COHORTS = {
    "150 independent": (75, 75, 1),
    "10 ill and 40 healthy": (10, 40, 1),
    "30 patients of 5 images": (15, 15, 5),
}
# Patients, the images of each, and features.
STUDIES = {
    "100 independent, 2 features": (100, 1, 2),
    "100 independent, 50 features": (100, 1, 50),
    "40 patients of 3 images, 50 features": (40, 3, 50),
}
# Three standard errors of a share of 5%.
SLACK = 3 * (0.05 * 0.95 / REPEATS) ** 0.5


def run():
    rng = np.random.default_rng(0)
    for name, cohort in COHORTS.items():
        name, large = f"Test set, {name}", (cohort[0] * 4000, cohort[1] * 4000, 1)
        for simulate in _classes, _values:
            truth = _values_of(simulate(rng, large, [1.4])[0])
            studies = [(simulate(rng, cohort, [1.4])[0], truth) for _ in range(REPEATS)]
            yield from _intervals(name, studies)
            yield from _tests(name, partial(simulate, rng, cohort), 1.4, 0.9)
        studies = [(_classes(rng, cohort, [2.8])[0], {"auc": ndtr(2.8 / 2**0.5)}) for _ in studies]
        yield from _intervals(f"{name}, AUC of 0.98", studies)
    for name, study in STUDIES.items():
        name = f"5 folds, {name}"
        for signal, shift in {"at chance": 0, "with a signal": 1.6}.items():
            studies = [_cross_validated(rng, study, [shift])[0] for _ in range(REPEATS)]
            yield from _intervals(f"{name}, {signal}", studies)

        def simulate(shifts, study=study):
            return [found for found, _ in _cross_validated(rng, study, shifts)]

        yield from _tests(name, simulate, 1.6, 0.8)
        yield from _tests(f"{name}, at chance", simulate, 0, None)


def _intervals(name, studies):
    metrics = [Metrics(found) for found, _ in studies]
    for score in studies[0][1]:
        pairs = [(m.estimate(score), t[score]) for m, (_, t) in zip(metrics, studies, strict=True)]
        low, high, truth = np.transpose([(e.low, e.high, due) for e, due in pairs if e])
        peer = ""
        if score == "auc":
            area, error = np.transpose([_delong(_placements(found)) for found, _ in studies])
            ends = (np.clip(area + sign * 1.96 * error, 0, 1) for sign in (-1, 1))
            peer = f"DeLong {_covering(*ends, truth)[1]}"
        share, text = _covering(low, high, truth)
        work = f"{name}: interval of {SCORES[score].words}"
        target = f"95%, to within {SLACK:.1%}"
        yield Row(work, text, peer, target=target, met=bool(share >= 0.95 - SLACK))


def _covering(low, high, truth):
    share = np.mean((low <= truth) & (truth <= high))
    return share, f"covers {share:.1%}, {np.median(high - low):.3f} wide"


def _tests(name, simulate, strong, weak):
    """Compare two equally good methods for the level, and unequal ones for the power."""
    for kind, second in {"level": strong, "power": weak}.items():
        if second is None:
            continue
        pairs = [simulate([strong, second]) for _ in range(REPEATS)]
        leads = [Metrics(first).less(Metrics(other)) for first, other in pairs]
        for score in pairs[0][0].COMPARED:
            share, peer = np.mean([each[score].p_value < 0.05 for each in leads]), ""
            if score == "auc":
                found = [_delong(map(np.subtract, *map(_placements, pair))) for pair in pairs]
                peer = f"DeLong {np.mean([abs(lead) > 1.96 * error for lead, error in found]):.1%}"
            level = {"target": f"5%, to within {SLACK:.1%}", "met": bool(share <= 0.05 + SLACK)}
            aim = level if kind == "level" else {}
            yield Row(f"{name}: {kind} in {SCORES[score].words}", f"{share:.1%}", peer, **aim)


def _noise(rng, units, *shape):
    """Return standard normal noise, of which a patient's images share 60%."""
    own = rng.normal(size=(units.max() + 1, *shape))[units]
    return 0.6**0.5 * own + 0.4**0.5 * rng.normal(size=own.shape)


def _answers(truth, odds, units, folds):
    scores = expit(np.column_stack([-odds, odds]))
    known = {"classes": (0, 1), "positive": 1, "has_probabilities": True}
    return ClassPredictions(truth, (odds > 0) * 1, scores, units, folds, **known)


def _errors(rng, cohort, count):
    """Return each image's patient, and each method's errors, of which the methods share half."""
    units = np.repeat(np.arange(cohort[0] + cohort[1]), cohort[2])
    return units, (_noise(rng, units) + _noise(rng, units, count).T) / 2**0.5


def _classes(rng, cohort, shifts):
    units, errors = _errors(rng, cohort, len(shifts))
    truth = (units < cohort[0]) * 1
    odds = [d * (own + d * (truth - 0.5)) for d, own in zip(shifts, errors, strict=True)]
    return [_answers(truth, own, units, 0 * units) for own in odds]


def _values(rng, cohort, precisions):
    units, errors = _errors(rng, cohort, len(precisions))
    truth = 2 * _noise(rng, units)
    answers = [truth + own / each**0.5 for each, own in zip(precisions, errors, strict=True)]
    ends = np.array([-1.5, 1.5])
    return [ValuePredictions(truth, a, a[:, None] + ends, units, 0 * units) for a in answers]


def _values_of(found):
    """Return the scores of a cohort so large that they stand for the truth."""
    limits = found.measure(Weights(np.ones((1, len(found))), found.units, None))
    return {name: limits[name][0][0] for name in found.names}


def _cross_validated(rng, study, shifts):
    """Train on the classes' means. Return the answers, and the true scores of the folds' models."""
    units = np.repeat(np.arange(study[0]), study[1])
    truth, folds, results = units % 2, units // 2 % 5, []
    for shift in shifts:
        rows, odds, due = _noise(rng, units, study[2]), np.zeros(len(units)), []
        rows[:, 0] += shift * (truth - 0.5)
        for fold in range(5):
            weights = (truth[folds != fold] - 0.5) @ rows[folds != fold]
            weights /= np.linalg.norm(weights)
            odds[folds == fold] = rows[folds == fold] @ weights
            due.append(ndtr(shift * weights[0] / np.array([2**0.5, 2])))
        scores = dict(zip(("auc", "balanced_accuracy"), np.mean(due, axis=0), strict=True))
        results.append((_answers(truth, odds, units, folds), scores))
    return results


def _placements(found):
    """Return the share of the other class that each positive beats, and each negative loses to."""
    own, others = (found.scores[found.truth == k, 1] for k in (1, 0))
    ranks = stats.rankdata(np.r_[own, others])
    return (
        (ranks[: len(own)] - stats.rankdata(own)) / len(others),
        1 - (ranks[len(own) :] - stats.rankdata(others)) / len(own),
    )


def _delong(placements):
    own, others = placements
    return own.mean(), np.sqrt(own.var(ddof=1) / len(own) + others.var(ddof=1) / len(others))
