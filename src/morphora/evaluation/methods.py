"""A paragraph for a paper's methods, made from what was run."""

from collections.abc import Iterable

from morphora.estimators.base import Estimator
from morphora.estimators.inputs.cohort import variable_columns
from morphora.evaluation.baselines import DESCRIPTIONS, PIXELS
from morphora.evaluation.characteristics import exclusions
from morphora.evaluation.outcome import Outcome
from morphora.evaluation.protocol import Protocol
from morphora.messages.notes import Note
from morphora.messages.wording import counted, listed
from morphora.persistence.provenance import versions


def paragraph(outcomes: dict[str, Outcome], subgroups: list[str], notes: Iterable[Note]) -> str:
    first = next(iter(outcomes.values()))
    protocol, found = first.protocol, first.predictions
    left_out = [f"{n:,} were excluded because they {why}" for why, n in exclusions(notes).items()]
    sentences = [
        *_design(first),
        *([f"Of the rows listed, {listed(left_out)}."] if left_out else []),
        *_models(outcomes),
        *_variables(first),
        *_independence(protocol),
        *protocol.task.statistics(found),
        *_comparisons(outcomes),
    ]
    if subgroups:
        sentences.append(f"Scores were also computed in subgroups by {listed(subgroups)}.")
    if first.within_sites:
        sentences.append(
            "Scores were also computed within sites, comparing only a site's subjects."
        )
    if first.null_scores:
        how = "keeping the model fixed" if protocol.has_test_set else "refitting each time"
        shuffles = counted(len(first.null_scores), "permutation")
        sentences.append(f"Chance was tested by {shuffles} of the outcomes, {how}.")
    return " ".join([*sentences, f"The analysis used morphora {versions()['morphora']}."])


def _design(outcome: Outcome) -> list[str]:
    protocol = outcome.protocol
    question = protocol.task.question(protocol.data, outcome.predictions)
    tested = protocol.counted(protocol.tested)
    if protocol.sites is not None:
        tested += f" from {len(set(protocol.sites))} sites"
    if protocol.splitting is not None:
        how = protocol.splitting.describe(len(protocol.folds))
        return [
            f"A model to {question} was evaluated on {tested}, by {how} (seed "
            f"{protocol.random_state}). All fitting took place within the training folds."
        ]
    if not protocol.is_locked:
        trained = protocol.counted(protocol.folds[0][0])
        return [f"A model to {question} was trained on {trained}, and tested on {tested}."]
    said = [f"A locked model to {question} was validated on {tested}, with nothing refitted."]
    if cohort := protocol.trained_on:
        said.append(f"It had been trained on {counted(cohort.count, 'sample')}.")
    if outcome.method.model.reference_.site_digest is not None:
        said.append(
            "Its probabilities, and any threshold, had then been recalibrated on labelled cases of "
            "one site, by a penalised logistic regression on its log odds."
        )
    return said


def _models(outcomes: dict[str, Outcome]) -> list[str]:
    first, *others = (each for each in outcomes.values() if not each.method.is_baseline)
    model = first.method.model
    owner = "morphora's " * isinstance(model, Estimator)
    said = [f"The model was {owner}{type(model).__name__}."]
    if views := list(dict.fromkeys(view for each in first.answers for view in each["views"])):
        where = " in at least one fold" * (len(first.answers) > 1)
        said.append(f"The kinds of features that it used{where} were {listed(views)}.")
    said += first.answers[0]["resolution"]
    if first.method.sweep:
        said.append(
            f"The values of {listed(first.method.sweep)} were chosen by a nested cross-validation."
        )
    if others:
        names = listed(type(each.method.model).__name__ for each in others)
        said.append(f"It was compared with {names} on the same subjects.")
    return said


def _variables(outcome: Outcome) -> list[str]:
    """Name the predictors besides the images, and say what became of their gaps."""
    model, columns = outcome.method.model, variable_columns(outcome.protocol.data.images)
    if outcome.protocol.is_locked:
        columns = {k: own for k, own in columns.items() if k in getattr(model, "variables_", ())}
    if not (columns and isinstance(model, Estimator)):
        return []
    said = [f"The variables that were offered to it were {', '.join(columns)}."]
    if gaps := [f"{name} ({own.count(None):,})" for name, own in columns.items() if None in own]:
        said.append(
            f"Values were missing for {', '.join(gaps)}. In training, a missing value was filled "
            "in from a similar subject, without regard to outcomes. In testing, it counted as the "
            "training mean."
        )
    return said


def _independence(protocol: Protocol) -> list[str]:
    has_groups = protocol.data.groups is not None and protocol.noun != "patient"
    kept = ["each patient's images"] * has_groups
    kept += ["copies of an image"] * bool(protocol.duplicates.sets())
    if not kept:
        return []
    apart = ", and never split between training and testing" * (not protocol.has_test_set)
    said = [f"{listed(kept).capitalize()} were counted as one unit{apart}."]
    if overlap := int(protocol.overlap.sum()):
        said.append(
            f"Scores were also computed without the {counted(overlap, protocol.noun)} of the test "
            "set that shared a unit with the training set."
        )
    return said


def _comparisons(outcomes: dict[str, Outcome]) -> list[str]:
    protocol = next(iter(outcomes.values())).protocol
    said = ["Unless stated otherwise, 95% intervals came from a Bayesian bootstrap."]
    if len(set(protocol.units)) < len(protocol.units):
        said.append("All intervals and tests allowed for the clustering of samples within units.")
    elif len(protocol.folds) == 1 and len(protocol.classes):
        said.append("The model's accuracy and other plain shares had Clopper–Pearson intervals.")
    if used := [DESCRIPTIONS[name] for name, each in outcomes.items() if each.method.is_baseline]:
        where = ", cross-validated in the validation cohort," * protocol.is_locked
        said.append(f"The baselines{where} were models of {listed(used)}.")
    if used and used != [DESCRIPTIONS[PIXELS]]:
        which = "Those without pixels" if DESCRIPTIONS[PIXELS] in used else "They"
        said.append(f"{which} used {protocol.task.wording.table_model}.")
    if len(outcomes) > 1:
        said.append(
            "Methods were compared by two-sided paired t-tests with jackknife standard errors, "
            "without correction for the number of comparisons."
        )
    if len(protocol.folds) > 1:
        said.append("Variances were enlarged to allow for the overlap of the training folds.")
    return said
