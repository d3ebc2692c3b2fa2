"""The classification protocols: each set's runs, its figures, and their intervals."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import StratifiedKFold

import morphora as mo
from benchmarks.measure import data_folder
from benchmarks.synthetic import shrunken_hippocampi
from morphora.learning.folds import folds
from morphora.tasks.classes.head import Assessment


@dataclass(frozen=True)
class Protocol:
    """Runs of `(train, test)` indices into the images, whose predictions are pooled."""

    name: str
    images: list
    labels: np.ndarray
    runs: list[tuple[np.ndarray, np.ndarray]]
    figures: tuple[str, ...]
    groups: np.ndarray | None = None

    def take(self, indices):
        return [self.images[index] for index in indices]


@dataclass(frozen=True)
class Outcome:
    """Pooled predictions. `units` are what an interval resamples: groups, or else images.

    `chosen` holds the codes of the predicted classes, where those need not have the highest score.
    """

    codes: np.ndarray
    scores: np.ndarray
    units: np.ndarray
    seconds: float
    chosen: np.ndarray | None = None

    def figure(self, name: str, counts: np.ndarray | None = None) -> float:
        counts = np.ones(len(self.codes)) if counts is None else counts
        if name in OF_SCORES:
            return OF_SCORES[name](self.codes, self.scores, counts)
        chosen = self.scores.argmax(axis=1) if self.chosen is None else self.chosen
        return OF_LABELS[name](self.codes, chosen, counts)

    def resampled(self, name: str) -> np.ndarray:
        """Return the figure on 1,000 bootstrap samples."""
        rng = np.random.default_rng(0)
        units = np.unique(self.units, return_inverse=True)[1]
        count = units.max() + 1
        draws = rng.multinomial(count, np.full(count, 1 / count), size=1000)
        return np.array([self.figure(name, draw[units]) for draw in draws])

    def text(self, name: str) -> str:
        """Return the figure with its 95% interval."""
        low, high = np.quantile(self.resampled(name), [0.025, 0.975])
        return f"{shown(name, self.figure(name))} ({shown(name, low)} to {shown(name, high)})"


def shown(name: str, value: float) -> str:
    if name in ("AUC", "calibration error"):
        return f"{value:.3f}"
    return f"{value:.2%}" if name == "error" else f"{value:.1%}"


def _accuracy(codes, chosen, counts):
    return np.average(chosen == codes, weights=counts)


def _balanced_accuracy(codes, chosen, counts):
    sizes = np.bincount(codes, counts)
    right = np.bincount(codes, counts * (chosen == codes))
    return np.mean(right[sizes > 0] / sizes[sizes > 0])


def _calibration_error(codes, probabilities, counts):
    """The mean gap between confidence and accuracy, over 15 equal bins of confidence."""
    confidence = probabilities.max(axis=1)
    gaps = counts * (confidence - (probabilities.argmax(axis=1) == codes))
    return (
        np.abs(np.bincount((confidence * 15).clip(max=14).astype(int), gaps)).sum() / counts.sum()
    )


OF_LABELS = {
    "accuracy": _accuracy,
    "error": lambda *arguments: 1 - _accuracy(*arguments),
    "balanced accuracy": _balanced_accuracy,
}
OF_SCORES = {
    "AUC": lambda codes, scores, counts: roc_auc_score(codes, scores[:, 1], sample_weight=counts),
    "calibration error": _calibration_error,
}

# Given a protocol and one run's indices, returns test scores for the sorted training classes.
# A method that chooses its own labels returns an assessment.
Method = Callable[[Protocol, np.ndarray, np.ndarray], np.ndarray | Assessment]


def follow(protocol: Protocol, method: Method) -> Outcome:
    """Run a method through a protocol, and take its CPU time."""
    classes, codes = np.unique(protocol.labels, return_inverse=True)
    pooled, chosen = [], []
    start = time.process_time()
    for train, test in protocol.runs:
        found = method(protocol, train, test)
        is_assessed = isinstance(found, Assessment)
        known = found.probabilities if is_assessed else found
        scores = np.full((len(test), len(classes)), known.min() - 1)
        scores[:, np.unique(codes[train])] = known
        pooled.append(scores)
        chosen.append(np.searchsorted(classes, found.labels) if is_assessed else scores.argmax(1))
    seconds = time.process_time() - start
    tested = np.concatenate([test for _, test in protocol.runs])
    units = tested if protocol.groups is None else protocol.groups[tested]
    return Outcome(codes[tested], np.concatenate(pooled), units, seconds, np.concatenate(chosen))


def ours(make_classifier: Callable = mo.AutoClassifier) -> Method:
    def method(protocol, train, test):
        groups = None if protocol.groups is None else protocol.groups[train]
        model = make_classifier().fit(protocol.take(train), protocol.labels[train], groups=groups)
        return model.assess(protocol.take(test))

    return method


def usps() -> Protocol:
    parts = [mo.load_dataset(data_folder() / f"usps/zip.{part}.gz") for part in ("train", "test")]
    return _given_split("USPS", *parts, ("error",))


def usps_10() -> Protocol:
    whole = usps()
    [(train, test)] = whole.runs
    members = [train[whole.labels[train] == label] for label in np.unique(whole.labels)]
    runs = [(np.concatenate([m[10 * k : 10 * k + 10] for m in members]), test) for k in range(5)]
    return Protocol("USPS, 10 a class", whole.images, whole.labels, runs, ("error",))


def breast() -> Protocol:
    return _given_split("BreastMNIST", *_parts("breastmnist.npz"), ("AUC",))


def virus() -> Protocol:
    return _cross_validated("Virus", mo.load_dataset(data_folder() / "virus-tem"))


def blood() -> Protocol:
    return _cross_validated(
        "Blood cells", mo.load_dataset(data_folder() / "blood-cells/labels.csv")
    )


def radiology() -> Protocol:
    figures = ("accuracy", "balanced accuracy")
    return _given_split("Radiology", *_parts("radiology-modality"), figures)


def hippocampi() -> Protocol:
    planted = shrunken_hippocampi(data_folder())
    runs = folds(planted.labels, planted.groups, 5, 0)
    name = "Hippocampi, synthetic shrinkage"
    return Protocol(name, planted.images, planted.labels, runs, ("AUC",), planted.groups)


def cardiac(outlined: bool = True) -> Protocol:
    """With label maps, height and weight, or from the images alone."""
    given = {"variables": ["height", "weight"]} if outlined else {"mask_column": []}
    data = mo.load_dataset(data_folder() / "cardiac/table.csv", **given)
    return _cross_validated("Cardiac" if outlined else "Cardiac, images alone", data)


def vessel() -> Protocol:
    return _given_split("Vessel", *_parts("vesselmnist3d.npz"), ("AUC",))


def retina() -> Protocol:
    return _given_split("Retina", *_parts("retinamnist.npz"), ("accuracy",))


def silhouettes() -> Protocol:
    return _cross_validated("Silhouettes", mo.load_dataset(data_folder() / "silhouettes"))


def picture_protocols() -> Iterator[Protocol]:
    for load in (usps, usps_10, breast, virus, blood, radiology, retina, silhouettes):
        yield load()


def _parts(source):
    return [mo.load_dataset(data_folder() / source, split=split) for split in ("train", "test")]


def _given_split(name, train, test, figures):
    labels = np.concatenate([train.labels, test.labels])
    run = tuple(np.split(np.arange(len(labels)), [len(train.labels)]))
    return Protocol(name, [*train.images, *test.images], labels, [run], figures)


def _cross_validated(name, data):
    order = np.argsort(data.names)
    labels = np.asarray(data.labels)[order]
    runs = list(StratifiedKFold(5, shuffle=True, random_state=0).split(labels, labels))
    return Protocol(name, [data.images[index] for index in order], labels, runs, ("accuracy",))
