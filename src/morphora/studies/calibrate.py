"""Adapting a fitted model to a site."""

import copy
from dataclasses import replace
from typing import Any, TypeVar

from sklearn.utils.validation import check_is_fitted

from morphora.datasets.duplicates import find_duplicates
from morphora.datasets.groups import as_codes, merge_groups
from morphora.estimators.base import Estimator
from morphora.estimators.inputs.cohort import set_digest
from morphora.estimators.reference import Reference
from morphora.images.decoded import decoded_once
from morphora.messages.errors import InputError
from morphora.messages.notes import warn
from morphora.studies.validation import read_for_model
from morphora.tasks.head import Cases

Model = TypeVar("Model", bound=Estimator)


def calibrate(
    model: Model,
    data: Any,
    *,
    positive: Any = None,
    sensitivity: float | None = None,
    specificity: float | None = None,
) -> Model:
    """Return a copy of a classifier whose probabilities and threshold suit another site.

    Only one factor and an offset for each class are fitted, so a few dozen cases are enough. The
    features and learners do not change, and with two classes neither does the AUC. `model` is not
    changed.

    Parameters
    ----------
    data
        Labelled cases of the site that the model was not trained on, in any form that `validate`
        takes. Of a source with splits, the training split is taken. The new probabilities assume
        that each class is as common as it is among these cases. So take consecutive cases, and not
        a fixed number from each class.
    positive, sensitivity, specificity
        A new sensitivity or specificity for the threshold to reach, as in `AutoClassifier`. By
        default the model keeps its own, if it has one.

    Examples
    --------
    >>> import morphora as mo
    >>> from sklearn.datasets import load_digits
    >>> digits = load_digits(n_class=2)
    >>> images, labels = digits.images / 16, digits.target
    >>> model = mo.TextureClassifier().fit(images[:60], labels[:60])
    >>> local = mo.calibrate(model, (0.6 * images[60:100], labels[60:100]))
    >>> any("calibrated" in sentence for sentence in local.describe())
    True
    """
    check_can_be_calibrated(model)
    aim: dict[str, Any] = {} if positive is None else {"positive": positive}
    if sensitivity is not None or specificity is not None:
        aim |= {"sensitivity": sensitivity, "specificity": specificity}
    adapted, study = copy.copy(model), model._task.selected(read_for_model(model, data, "train"))
    adapted.set_params(**aim)
    with decoded_once(list(study.images)) as images:
        scores, _, _, traits = model._judge(images)
        copies = find_duplicates(images, n_jobs=model.n_jobs, quick=True)
    people, digest = merge_groups(study.groups, copies.codes), set_digest(copies.digests)
    if model.cohort_ and model.cohort_.digest == digest:
        raise InputError(
            "These are the cases that the model was trained on, and it is overconfident about "
            "them. Calibrate it on other labelled cases, from the new site."
        )
    adapted.head_, doubts = model.head_.calibrated(
        Cases(scores, study.y, people), adapted.get_params()
    )
    reference = Reference.of(model.reference_.traits, traits, as_codes(study.y), people)
    adapted.reference_ = replace(reference, site_digest=digest)
    adapted.notes_ = [note for note in model.notes_ if not model.head_.has_raised(note)] + doubts
    warn(doubts)
    return adapted


def check_can_be_calibrated(model: Any) -> None:
    """Refuse what is not fitted, and a model whose task has no calibration."""
    if isinstance(model, Estimator):
        check_is_fitted(model)
    if not (isinstance(model, Estimator) and model.head_.can_be_calibrated):
        raise InputError(
            f"{type(model).__name__} cannot be calibrated; expected a classifier of morphora. "
            "Validate a regression or survival model at the new site instead, and if it does "
            "badly there, fit it again with that site's cases."
        )
