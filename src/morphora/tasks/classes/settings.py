"""The weights of classes and the positive class, as a user gives them."""

from typing import Any

import numpy as np

from morphora.messages.errors import InputError
from morphora.messages.wording import listed, some
from morphora.numerics.arrays import Array
from morphora.tasks.settings import check_share

ClassWeight = str | dict[Any, float] | None

# The power of a class's size by which each of its images' weights is divided.
_BALANCING = {None: 0.0, "sqrt": 0.5, "balanced": 1.0}
# The labels that themselves say whether a finding is there. No name of a class does.
_TRUTH_VALUES = (
    ("0", "1"),
    ("-1", "1"),
    ("false", "true"),
    ("no", "yes"),
    ("negative", "positive"),
)


def evident_positive(classes: Array) -> int | None:
    """Return the index of the true one, if the labels are false and true in some spelling."""
    texts = [str(label).casefold().removesuffix(".0") for label in classes.tolist()]
    pair = tuple(sorted(texts))
    return texts.index(pair[1]) if pair in _TRUTH_VALUES else None


def as_labels(given: Array, labels: list[Any]) -> Array:
    """Spell the new labels as the model does. Type and case may differ."""
    spelt = {str(label).casefold(): label for label in labels} | {str(k): k for k in labels}
    texts = [f"{each:.0f}" if isinstance(each, float) else str(each) for each in given.tolist()]
    spelt |= {f"{label:.0f}": label for label in labels if isinstance(label, float | bool)}
    if unknown := sorted({text for text in texts if not {text, text.casefold()} & spelt.keys()}):
        raise InputError(
            f"The data has labels that the model does not know: {some(unknown)}; expected "
            f"{listed(labels)}. Rename them in the data, or leave those subjects out."
        )
    return np.array([spelt[text if text in spelt else text.casefold()] for text in texts])


def checked_aim(classes: Array, positive: Any, sensitivity: Any, specificity: Any) -> int | None:
    """Return the index of the positive class, if there is one. Labels are compared as text."""
    aims = {"sensitivity": sensitivity, "specificity": specificity}
    aims = {name: value for name, value in aims.items() if value is not None}
    if len(aims) > 1:
        raise InputError(
            "Both a sensitivity and a specificity were given; expected only one, since the "
            "threshold that reaches one of them also decides the other."
        )
    for name, value in aims.items():
        check_share(name, value)
    labels = classes.tolist()
    if positive is None and not aims:
        return None
    if positive is None:
        if (evident := evident_positive(classes)) is None:
            raise InputError(
                f"A {next(iter(aims))} needs a positive class, which must be one of {labels}. "
                "Name it with --positive or positive=."
            )
        return evident
    for index, label in enumerate(labels):
        if label == positive or str(label) == str(positive):
            return index
    raise InputError(f"positive={positive!r} is not a class; expected one of the labels {labels}.")


def class_weights(rule: ClassWeight, classes: Array, sizes: Array) -> Array:
    """Return the weight of each class, given the summed weights of its samples."""
    if not isinstance(rule, dict):
        if not isinstance(rule, str | None) or rule not in _BALANCING:
            raise InputError(
                f"class_weight={rule!r} is not valid; expected 'balanced', 'sqrt', None or a dict "
                "from label to weight."
            )
        return np.asarray(sizes ** -_BALANCING[rule])
    labels = classes.tolist()
    weights = np.array([rule.get(label, 1.0) for label in labels], dtype=np.float64)
    # A fold may lack a class, so a stray key is a mistake only while some class has no key.
    misspelt = set(rule) - set(labels) and set(labels) - set(rule)
    if misspelt or not (np.isfinite(weights).all() and weights.min() > 0):
        raise InputError(
            f"class_weight={rule!r} is not valid; expected weights above zero for labels among "
            f"{labels}."
        )
    return weights
