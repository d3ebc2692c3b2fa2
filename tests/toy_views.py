"""Views whose features are the pixels themselves, to test the machinery apart from real views."""

from dataclasses import dataclass, field

import numpy as np

from morphora.estimators.arguments import checked_training
from morphora.estimators.view_classifier import ViewClassifier
from morphora.images.image import as_image


def training_of(labels, sample_weight=None, groups=None, class_weight=None):
    samples = list(range(len(labels)))
    return checked_training(samples, labels, sample_weight, groups, class_weight=class_weight)


def blobs(rng, sizes, gap=3.0, width=8):
    """Return float32 rows around one centre for each class, and their labels."""
    labels = np.repeat(np.arange(len(sizes)), sizes)
    rows = rng.normal(size=(len(labels), width)) + gap * np.eye(width)[labels]
    return rows.astype(np.float32), labels


def strips(rng, sizes, gap=3.0):
    """Return 2×8 images whose first row tells the class and whose second is noise."""
    rows, labels = blobs(rng, sizes, gap)
    return np.stack([rows, rng.normal(size=rows.shape).astype(np.float32)], axis=1), labels


@dataclass(frozen=True)
class RowView:
    """One row of each image, as one block. It counts the images that it is asked about."""

    name: str
    row: int
    measured: list = field(default_factory=list)

    def fit(self, sample):
        return self, self.features(sample.subjects, [self.name], None)

    def features(self, images, names, n_jobs):
        self.measured.append(len(images))
        return {self.name: np.stack([as_image(image).pixels[self.row] for image in images])}

    def locate(self, image, effects):
        return effects

    def describe(self):
        return []


class RowClassifier(ViewClassifier):
    _matchers = ()

    def __init__(self, class_weight=None, n_jobs=None, random_state=0, keep_examples=False):
        self.keep_examples = keep_examples
        self.class_weight = class_weight
        self.n_jobs = n_jobs
        self.random_state = random_state

    def _stages(self):
        self.offered_ = [RowView("top: signal", 0), RowView("bottom: noise", 1)]
        return [lambda sample: [], lambda sample: [view.fit(sample) for view in self.offered_]]
