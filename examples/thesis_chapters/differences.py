"""Why some figures differ from the thesis's: vary, one at a time, what it leaves unsaid.

These runs explain the results of the other chapters. No setting is chosen from them.
"""

import numpy as np
from sklearn.covariance import OAS, EmpiricalCovariance

import morphora as mo

from .binary import CHOSEN, Curve
from .output import write_table
from .protocol import DESCENT, GRID_OF_64, fit

_GRADIENT = {"feature": "gradient_magnitude"}
# Intensities k times as large give the same registration as γ / k².
_VARIANTS = {
    "as in figure 5.2": {},
    "templates: plain means": {"iterations": 0},
    "templates: averaging": {"atlas_method": "averaging", "iterations": 10},
    "threshold 0.1": {"tolerance": 1e-1},
    "threshold 0.01": {"tolerance": 1e-2},
    "threshold 0.0001": {"tolerance": 1e-4},
    "intensities from -1 to 1": {"regularization": 0.1 / 2**2},
    "as in figure 5.3": _GRADIENT,
    "gradient, plain means": _GRADIENT | {"iterations": 0},
    "gradient twice as large, plain means": (
        _GRADIENT | {"regularization": 0.1 / 2**2, "iterations": 0}
    ),
}


def run(protocol):
    vary_settings(protocol)
    vary_covariance(protocol)


def vary_settings(protocol):
    train, test, rows = protocol.train.first_of_each_class(150), protocol.test, []
    for name, settings in protocol.sweep(*_VARIANTS.items()):
        model = fit(train, **GRID_OF_64 | settings)
        data, magnitude = (model.distances(test.images, each) for each in ("data", "magnitude"))
        errors = [f"{test.average_error(distances):.1%}" for distances in (data, magnitude)]
        rows.append([name, *errors, most_mistaken(test, data)])
    header = ["Variant", "Data term", "Magnitude", "The data term mistakes digits for"]
    write_table("differences-settings", header, rows)


def most_mistaken(test, distances):
    """Name the three classes that draw the most wrong answers, with their share of them."""
    predicted = test.classes[distances.argmin(axis=1)]
    counts = np.bincount(predicted[predicted != test.labels])
    worst = np.argsort(-counts, kind="stable")[:3]
    return ", ".join(f"{digit} ({counts[digit] / counts.sum():.0%})" for digit in worst)


def mahalanobis_variants(train, test, settings):
    """Return `{covariance: (images, classes) distances}` from one atlas a class."""
    columns = {}
    for digit in train.classes:
        images = train.of(digit).images
        atlas = mo.Atlas(
            **DESCENT, **settings, method="joint", iterations=1, prealign="none", intensity=1
        ).fit(images)
        queries = atlas.transform(test.images).astype(float)
        for name, estimator in (("shrunk", OAS()), ("plain", EmpiricalCovariance())):
            estimator.fit(atlas.momenta_.reshape(len(images), -1).astype(float))
            columns.setdefault(name, []).append(estimator.mahalanobis(queries))
    return {key: np.sqrt(np.abs(squares)).T for key, squares in columns.items()}


def vary_covariance(protocol):
    test, pair, rows = protocol.test, (1, 3), []
    for size, count in (("all", None), ("150 a class", 150)):
        train = protocol.train.first_of_each_class(count)
        of_pair = mahalanobis_variants(train.of(*pair), test.of(*pair), CHOSEN[pair])
        for key, distances in mahalanobis_variants(train, test, GRID_OF_64).items():
            error, curve = test.average_error(distances), Curve.of(test.of(*pair), of_pair[key])
            rows.append([size, key, f"{error:.1%}", most_mistaken(test, distances), curve])
    header = ["Images", "Covariance", "Error", "Mistaken for", "AUC of 1 and 3"]
    write_table("differences-mahalanobis", header, rows)
