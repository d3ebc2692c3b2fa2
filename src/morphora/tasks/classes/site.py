"""The labelled cases of a site, to which a classifier's head is calibrated."""

from dataclasses import dataclass

import numpy as np

from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import counted, listed, some
from morphora.numerics.arrays import Array
from morphora.tasks.classes.settings import as_labels

# With fewer, the fit says more about its prior than about the site.
LEAST_CASES, LEAST_A_CLASS = 10, 3
ABSENT = "No case is"


@dataclass(frozen=True)
class Site:
    """How many independent cases a head was calibrated on, and each class's share of them."""

    count: int
    shares: Array

    def describe(self) -> str:
        return (
            f"This model was calibrated on {self.count} labelled cases of one site, and its "
            "probabilities are meant for that site."
        )


def checked_codes(classes: Array, y: Array, people: Array) -> tuple[Array, list[Note]]:
    """Return each case's index into `classes`, and any doubts. Refuse cases that cannot serve."""
    codes = np.searchsorted(classes, as_labels(y, classes.tolist()))
    if (count := len(np.unique(people))) < LEAST_CASES:
        raise InputError(
            f"The data has only {counted(count, 'independent case')}; expected at least "
            f"{LEAST_CASES} to calibrate on, and preferably a few dozen. The images of one "
            "patient count as one case."
        )
    sizes = np.bincount(np.unique(np.stack([codes, people]), axis=1)[0], minlength=len(classes))
    if np.count_nonzero(sizes >= LEAST_A_CLASS) < 2:
        own = listed(f"{n} {label}" for label, n in zip(classes, sizes, strict=True) if n)
        raise InputError(
            f"The cases are of {'only' if np.ptp(codes) == 0 else 'little more than'} one class "
            f"({own}); expected at least {LEAST_A_CLASS} cases in each of two classes. Add cases "
            "of another class."
        )
    if sizes.all():
        return codes, []
    absent = some(classes[sizes == 0].astype(str).tolist())
    text = f"{ABSENT} {absent}, so the calibrated model takes that to be rare at this site."
    return codes, [Note(text, "doubt")]
