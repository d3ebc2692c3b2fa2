"""Score a fitted model on new data, with nothing refitted."""

import copy
from dataclasses import replace
from typing import Any

import numpy as np

from morphora.datasets.dataset import Dataset
from morphora.datasets.duplicates import find_duplicates, independent_units
from morphora.estimators.base import Estimator
from morphora.estimators.inputs.cohort import set_digest
from morphora.evaluation.baselines import baselines
from morphora.evaluation.held_out import Method, answer_of, held_out
from morphora.evaluation.masks import withhold_masks
from morphora.evaluation.outcome import Outcome
from morphora.evaluation.permutation import null_score
from morphora.evaluation.protocol import Protocol
from morphora.evaluation.result import Evaluation
from morphora.evaluation.subgroups import Subgroups, subgroups_of
from morphora.images.decoded import decoded_once
from morphora.messages.notes import Note, warn
from morphora.persistence.provenance import plain
from morphora.tasks.classes.settings import as_labels

_FOLDS = 5


def score_locked(
    model: Estimator,
    data: Dataset,
    *,
    positive: Any,
    subgroups: Subgroups,
    baseline: bool,
    permutations: int,
    near_copies: bool,
    n_jobs: int | None,
    random_state: int,
) -> Evaluation:
    """Do the work of `validate`, on data that have been read as the model needs them."""
    model = copy.copy(model)
    if n_jobs is not None:
        model.set_params(n_jobs=n_jobs)
    task, classes = model.scoring_task(positive), np.array(model.head_.labels or [])
    data_notes, named = list(data.notes), subgroups_of(data, subgroups)
    data = task.selected(data)
    if len(classes):
        data = task.with_truth(data, as_labels(data.y, classes.tolist()))
    data, _ = withhold_masks(data, [model])
    is_stack = isinstance(data.images, np.ndarray)
    with decoded_once([] if is_stack else list(data.images)) as images:
        data = data if is_stack else replace(data, images=images)
        found = find_duplicates(data.images, near_copies, n_jobs)
        duplicates, units, notes = independent_units(found, data.labels, data.groups)
        if model.cohort_ and model.cohort_.digest == set_digest(found.digests):
            text = "These are the cases that the model was trained on, so the scores prove nothing."
            notes.append(Note(f"{text} Validate it on other subjects.", "leak"))
        if model.reference_.site_digest == set_digest(found.digests):
            text = (
                "These are the cases that the model was calibrated on, so the scores are too "
                "optimistic."
            )
            notes.append(Note(f"{text} Validate it on other subjects.", "leak"))
        whole = [(np.arange(0), np.arange(len(data)))]
        protocol = Protocol(data, task, duplicates, units, whole, None, random_state)
        protocol = replace(protocol, locked_classes=classes, trained_on=model.cohort_)
        answer = answer_of(model, data.images, protocol, protocol.tested) | {"choice": 0}
        method = Method(model, {}, n_jobs)
        null = [null_score(method, protocol, [answer], repeat) for repeat in range(permutations)]
        outcomes = {type(model).__name__: Outcome(protocol, method, [answer], null, {0: model})}
        if baseline:
            outcomes |= _baselines(protocol, n_jobs, notes)
    warn(notes)
    settings = {
        "models": {type(model).__name__: plain(model)},
        "permutations": permutations,
        "near_copies": near_copies,
        "random_state": random_state,
    }
    return Evaluation(protocol, outcomes, settings, notes, data_notes, named)


def _baselines(protocol: Protocol, n_jobs: int | None, notes: list[Note]) -> dict[str, Outcome]:
    """Cross-validate the baselines in the new data, since a model holds none of its own."""
    data, outcomes = protocol.data, {}
    codes = np.unique(data.y, return_inverse=True)[1]
    differing = np.unique(protocol.units[codes != np.bincount(codes).argmax()])
    if len(differing) < 2 or len(np.unique(protocol.units)) < 2 * _FOLDS:
        notes.append(Note("There are too few subjects of differing outcomes for baselines."))
        return {}
    crossed = protocol.within(protocol.tested, _FOLDS)
    for name, (model, rows) in baselines(protocol, n_jobs).items():
        method = Method(model, {}, n_jobs, is_baseline=True, rows=rows)
        answers = [answer for _, answer in held_out(method, crossed, label=f"Testing {name}")]
        outcomes[name] = Outcome(crossed, method, answers, [], {})
    return outcomes
