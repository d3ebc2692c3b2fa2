"""The scores of classes in sentences and tables."""

import numpy as np

from morphora.messages.wording import Table, listed, percent
from morphora.scores.classes import ClassPredictions
from morphora.scores.metrics import CALIBRATION, DECISIONS, SCORES, Metrics
from morphora.tasks.classes.head import FAVOURING

# Each class takes a bootstrap of its own, and a longer table would not be read.
_MOST_CLASSES = 12


def findings(metrics: Metrics, found: ClassPredictions, method: str, tested: str) -> list[str]:
    text = {key: SCORES[key].ranged(estimate) for key, estimate in metrics.estimates.items()}
    accuracy = text["accuracy"].replace("(", "(95% interval ")
    said = [
        f"{method} labelled {np.sum(found.predicted == found.truth):,} of {tested} "
        f"correctly: an accuracy of {accuracy}. Always predicting the largest class would give "
        f"{metrics.chance['accuracy']:.1%}.",
        f"With every class counted equally, it has {metrics.against_chance(found.MAIN)}.",
    ]
    if metrics.estimates["auc"]:
        said[-1] += f" Its AUC is {text['auc']}."
    if metrics.estimates.get("sensitivity") and metrics.estimates.get("specificity"):
        rest = ", against all the others" * (len(found.classes) > 2)
        said.append(
            f"With {_positive(found)} as the positive class{rest}, its sensitivity is "
            f"{text['sensitivity']} and its specificity {text['specificity']}."
        )
        if rest and (area := Metrics(found.against_rest(found.positive or 0)).auc):
            said[-1] += f" The AUC of that class alone is {SCORES['auc'].ranged(area)}."
    elif found.positive is None and len(found.classes) == 2:
        said.append(
            f"The labels do not say whether {' or '.join(map(str, found.classes))} is positive, "
            "so no sensitivity is given. Name the positive class with --positive or positive=."
        )
    return [*said, *_threshold(found), *_calibration(metrics, found)]


def missed_aim(metrics: Metrics, found: ClassPredictions) -> list[str]:
    if not found.thresholds:
        return []
    wanted = found.thresholds[0]
    reached = metrics.estimate(wanted.aims_at)
    if reached is None or reached.value >= wanted.aim - 1e-9:
        return []
    verdict = "The whole interval lies below the aim."
    if reached.high >= wanted.aim:
        verdict = "The interval includes the aim, so this may be chance."
    return [
        f"The threshold missed its aim of {wanted.aim_text}: it gave "
        f"{SCORES[wanted.aims_at].ranged(reached)}. {verdict}"
    ]


def question(found: ClassPredictions) -> str:
    if len(found.classes) > 2:
        return f"tell {len(found.classes)} classes apart"
    others = list(found.classes)
    own = others.pop(found.positive or 0)
    return f"tell {'' if isinstance(own, str) else 'class '}{own} from {others[0]}"


def statistics(found: ClassPredictions) -> list[str]:
    said = [] if found.positive is None else [f"The positive class was {_positive(found)}."]
    said += _threshold(found)
    if found.rankings:
        mean = ", averaged over the classes, each against the rest" * (len(found.classes) > 2)
        within = " It compared only subjects of the same fold." * bool(np.ptp(found.folds))
        said.append(
            f"Discrimination was measured by the area under the ROC curve (AUC){mean}, with a "
            f"score interval based on its jackknife variance.{within}"
        )
    if found.has_probabilities:
        said.append("Probabilities were assessed by the Brier score and by decision curves.")
    if found.has_probabilities and found.described is not None:
        said.append(
            "The calibration slope came from a logistic regression of the outcome on the predicted "
            "log odds, and the intercept from the same regression with the slope fixed at 1. Their "
            "intervals used cluster-robust standard errors."
        )
    return said


def _positive(found: ClassPredictions) -> str:
    return str(found.classes[found.positive or 0])


def _threshold(found: ClassPredictions) -> list[str]:
    if found.thresholds:
        values = sorted(each.probability for each in found.thresholds)
        ends = " to ".join(dict.fromkeys(f"{value:.3g}" for value in (values[0], values[-1])))
        where = "within each training fold" if len(values) > 1 else "beforehand"
        return [
            f"The label is {_positive(found)} if its probability is at least {ends}. That "
            f"threshold was set {where} to reach {found.thresholds[0].aim_text}."
        ]
    if np.ptp(found.favour):
        return [FAVOURING]
    chosen = found.scores[np.arange(len(found)), found.predicted]
    if not found.has_probabilities or (chosen < found.scores.max(axis=1)).any():
        return []
    if len(found.classes) > 2:
        return ["The label is the most probable class, with no threshold."]
    return ["The label is the more probable class, so the threshold is a probability of 0.5."]


def _calibration(metrics: Metrics, found: ClassPredictions) -> list[str]:
    brier, slope, intercept = map(metrics.estimate, CALIBRATION)
    if brier is None:
        return []
    said = f"Its Brier score is {SCORES['brier'].ranged(brier)}."
    if slope and intercept:
        ranged = SCORES["calibration_slope"].ranged
        said += (
            f" For the probability of {found.classes[found.described or 0]}, the calibration slope "
            f"is {ranged(slope)} and the intercept {ranged(intercept)}; ideally they are 1 and 0."
        )
    return [said]


def cautions(found: ClassPredictions) -> list[str]:
    said = []
    if len(absent := np.delete(found.classes, found.truth)):
        said.append(f"Left out of the class means, for lack of a test image: {listed(absent)}.")
    if not found.rankings:
        said.append("There is no AUC, because no fold tests two classes that were learned.")
    if found.has_probabilities and found.described is not None and not found.has_slope:
        said.append(
            "There is no calibration slope, because the classes' probabilities do not overlap."
        )
    return said


def tables(found: ClassPredictions, noun: str) -> dict[str, Table]:
    per_class, result = found.details()["per_class"], dict[str, Table]()
    result["Classes"] = (
        ["Class", f"{noun.title()}s", "Found (recall)", "Right when named (precision)"],
        [
            [name, f"{own['support']:,}", percent(own["recall"]), percent(own["precision"])]
            for name, own in per_class.items()
        ],
    )
    if len(found.classes) <= _MOST_CLASSES and (len(found.classes) > 2 or found.positive is None):
        names = *DECISIONS, "auc"
        result["Each class against the rest"] = (
            ["Class", *(SCORES[name].title for name in names)],
            [
                [name, *Metrics(found.against_rest(column)).cells(names)]
                for column, name in enumerate(per_class)
            ],
        )
    result["Confusion"] = (
        ["True \\ predicted", *per_class],
        [[k, *map(str, row)] for k, row in zip(per_class, found.confusion, strict=True)],
    )
    return result
