"""Small saved files of every stored type, which all later releases must open.

`python tests/saved_files.py` writes this release's into tests/saved/VERSION, with what each one
answers. Run it when a stored type or its state changes. Never touch a released version's folder.
"""

import shutil
from pathlib import Path

import numpy as np
from shell import ellipses

import morphora as mo
from morphora.datasets.events import records

FOLDER = Path(__file__).parent / "saved"


def answer(saved, images):
    """Return numbers that depend on all that a saved object is for."""
    matrices = mo.CovarianceDescriptor().fit_transform(images)
    match saved:
        case mo.Image():
            return saved.pixels * saved.mask * saved.spacing[0]
        case mo.Registration():
            return np.array([way.apply(images[0]) for way in (saved, saved.inverse())])
        case mo.TangentSpace():
            return saved.transform(matrices)
        case mo.CollaborativeClassifier():
            return saved.decision_function(matrices)
        case mo.Atlas() | mo.CovarianceDescriptor():
            return saved.transform(images)
        case mo.Segmenter():
            return np.array([each.confidence for each in saved.segment(images)])
        case mo.Landmarker():
            return saved.predict(images)
    if getattr(saved, "variable_names_", None):
        return saved.predict(subjects(images))
    return saved.decision_function(images)


def subjects(images):
    """Give each picture an outline, a second picture, a number and a category."""
    return [
        mo.Subject(
            {"a": mo.Image(x, mask=x > 90), "b": np.roll(x, k % 2, axis=0)},
            {"age": 30.0 + k, "sex": "fm"[k % 2]},
        )
        for k, x in enumerate(images)
    ]


def examples():
    images, labels = ellipses(5)
    matrices = mo.CovarianceDescriptor().fit_transform(images)
    outlines = [x > 90 for x in images[:4]]
    corners = [np.argwhere(outline)[[0, -1]] for outline in outlines]
    small = [np.pad(x > 90, len(x)) for x in images]
    many = ellipses(15)[0]
    outcomes = records(np.arange(30) % 4 > 0, 10.0 + np.arange(30))
    return {
        "image": mo.Image(images[0], np.diag([2, 3, 1]), mask=images[0] > 30),
        "registration": mo.register(images[0], images[-1]),
        "registration-geodesic": mo.register(images[0], images[-1], deformation="geodesic"),
        "atlas": mo.Atlas().fit(images[:5]),
        "descriptor": mo.CovarianceDescriptor().fit(images),
        "tangent-space": mo.TangentSpace().fit(matrices),
        "collaborative-classifier": mo.CollaborativeClassifier().fit(matrices, labels == "wide"),
        "covariance-classifier": mo.CovarianceClassifier().fit(images, labels),
        "atlas-classifier": mo.AtlasClassifier().fit(images, labels),
        "shape-classifier": mo.ShapeClassifier().fit(images, labels),
        "close-up-classifier": mo.ShapeClassifier().fit(small, labels),
        "texture-classifier": mo.TextureClassifier(scales=(1,)).fit(images, labels),
        "auto-classifier": mo.AutoClassifier().fit(images, labels),
        "regressor": mo.AutoRegressor().fit(subjects(images), np.arange(10) % 7),
        "survival": mo.AutoSurvival().fit(subjects(many), outcomes),
        "segmenter": mo.Segmenter(method="fusion", nearest=3).fit(images[:4], outlines),
        "landmarker": mo.Landmarker(method="fusion").fit(images[:4], corners),
    }


if __name__ == "__main__":
    made, folder = examples(), FOLDER / mo.__version__
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    queries = np.array(ellipses(2, seed=1)[0])
    for name, example in made.items():
        mo.save(example, folder / f"{name}.morphora")
    answers = {name: answer(example, queries) for name, example in made.items()}
    np.savez_compressed(folder / "expected.npz", queries=queries, **answers)
