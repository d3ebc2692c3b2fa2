"""Small files of format 1, from synthetic images, with what release 0.1.0 answered from them.

`python tests/format_1_files.py` wrote tests/saved/format-1 at commit e89ae56, and runs only
there. `scans` and `answers` use public names alone, so that every later release can repeat them.
"""

import re
import sys
from contextlib import ExitStack
from pathlib import Path
from unittest.mock import patch

import numpy as np

import morphora as mo

FOLDER = Path(__file__).parent / "saved" / "format-1"
# Each kind of image: its shape, channels, spacing, whether it is masked, and its greatest value.
KINDS = {
    "tiny": ((12, 12), 1, None, False, 1),
    "grey": ((26, 30), 1, None, False, 1),
    "large": ((44, 40), 1, None, False, 1),
    "colour": ((20, 24), 3, None, False, 1),
    "channels": ((12, 12), 4, None, False, 1),
    "masked": ((26, 30), 1, (0.8, 1.1), True, 900),
    "volume": ((14, 13, 12), 1, (1.0, -1.1, 1.3), False, 900),
    "masked volume": ((26, 14, 12), 1, (1.0, 1.5, 1.8), True, 900),
}


def scans(kind, count, seed=0):
    """Return soft ellipsoids: in turn long on the first axis, and long on the last and noisier."""
    shape, channels, spacing, is_masked, top = KINDS[kind]
    random, images = np.random.RandomState(seed), []  # Its stream never changes.
    axes = np.stack(np.meshgrid(*(np.linspace(-1, 1, side) for side in shape), indexing="ij"), -1)
    for index in range(count):
        radii = 0.55 * random.uniform(0.9, 1.1, len(shape))
        radii[-(index % 2)] *= 1.2
        distance = np.linalg.norm((axes - random.normal(0, 0.04, len(shape))) / radii, axis=-1)
        body = 0.8 / (1 + np.exp(8 * (distance - 1))) - 0.3 * np.exp(-6 * distance**2)
        pixels = body[..., None] * random.uniform(0.7, 1, channels)
        pixels = np.float32(top * (pixels + random.uniform(0, 0.04 + index % 2 / 15, pixels.shape)))
        image = mo.Image(
            pixels if channels > 1 else pixels[..., 0],
            None if spacing is None else np.diag([*spacing, 1]),
            channel_axis=-1 if channels > 1 else None,
            mask=distance < 1.3 if is_masked else None,
        )
        images.append(image if spacing or channels > 1 else image.pixels)
    return images


def answers(saved, kind):
    """Return named numbers that depend on all that a saved object is for."""
    images = scans(kind, 3, seed=1)
    if isinstance(saved, mo.Image):
        return {"pixels": saved.pixels, "mask": saved.mask, "affine": saved.affine}
    if isinstance(saved, mo.Registration):
        return _of_registration(saved, images[0])
    if not any(name.endswith("_") for name in vars(saved)):
        return {f"parameter {name}": repr(value) for name, value in saved.get_params().items()}
    if isinstance(saved, mo.Atlas):
        return _of_atlas(saved, images)
    if isinstance(saved, mo.TangentSpace | mo.CollaborativeClassifier):
        images = _matrices(images)
    if not hasattr(saved, "classes_"):
        return {"transform": saved.transform(images)}
    assessment = saved.assess(images)
    found = {
        "classes": saved.classes_.astype(str),
        "probabilities": assessment.probabilities,
        "unfamiliar": assessment.unfamiliar,
        "figures": _figures(saved),
    }
    return found | (_of_explanation(saved.explain(images[0])) if hasattr(saved, "explain") else {})


def _of_explanation(explanation):
    found = {f"term {name}": term for name, term in explanation.contributions.items()}
    return found | {
        "example weights": [example.weight for example in explanation.examples],
        "match costs": [match.cost for match in explanation.matches],
    }


def _of_registration(saved, image):
    points = saved.control_points[::5]
    return {
        "displacement": _thinned(saved.displacement),
        "jacobian": _thinned(saved.jacobian_determinant),
        "affine": saved.affine,
        "warped": _thinned(saved.warped) / np.max(saved.warped),
        "applied": _thinned(saved.apply(image)) / np.max(image),
        "points": saved.points_to_moving(points),
        "momenta": saved.momenta[::5],
        "similarity": [saved.similarity_before, saved.similarity_after],
        "settings": [saved.deformation, saved.similarity, saved.stop_reason],
        "figures": _figures(saved),
    }


def _of_atlas(saved, images):
    measured = saved.measure(images[:1])
    return {
        "template": _thinned(saved.template_),
        "mode": _thinned(saved.mode(0)),
        "measured momenta": _thinned(measured.momenta),
        "measured log-Jacobians": _thinned(measured.log_jacobians),
        "measured sizes": measured.log_sizes,
        "figures": _figures(saved),
    }


def _figures(saved):
    """The shares and sizes in a description, which outlast its wording."""
    return sorted(set(re.findall(r"\d+(?:×\d+)+|[\d.]+%", " ".join(saved.describe()))))


def _thinned(values):
    flat = np.asarray(values).ravel()
    return flat[:: max(len(flat) // 50, 1) | 1]


def _matrices(images):
    return mo.CovarianceDescriptor().fit_transform(images)


def _fitted(model, kind, count=10, *, every_block=False, distorted=False, summed=False):
    """Fit with the first release, whose inside is steered so that a small file has each part."""

    def evenly(scores, *_):
        return dict.fromkeys(scores, 1 / len(scores))

    changes = {} if distorted else {"fusion.with_copies": lambda training: training}
    if every_block:
        changes |= {f"{place}.blend": evenly for place in ("committee", "calibration", "fusion")}
    if summed:
        changes |= {"fusion.PILOT": count - 2, "committee.SEPARATE_LIMIT": count - 1}
    with ExitStack() as stack:
        for name, value in changes.items():
            stack.enter_context(patch(f"morphora.classifiers.{name}", value))
        images = scans(kind, count)
        if isinstance(model, mo.TangentSpace | mo.CollaborativeClassifier):
            images = _matrices(images)
        labels = np.resize([7, 3] if kind == "tiny" else ["tall", "wide"], count)
        return kind, model.fit(images, labels)


def _registered(kind, inverse=False, **settings):
    result = mo.register(*scans(kind, 2), **settings)
    return kind, result.inverse() if inverse else result


def _examples():
    every = {"every_block": True}
    points = np.array([[3.0, 3], [3, 8], [8, 3], [8, 8], [6, 6]])
    yield "image", ("masked", scans("masked", 1)[0])
    yield "auto-grey", _fitted(mo.AutoClassifier(), "large", **every)
    yield "auto-volume", _fitted(mo.AutoClassifier(), "volume", **every)
    yield "auto-masked", _fitted(mo.AutoClassifier(keep_examples=True), "masked", 6, **every)
    yield "shape-colour", _fitted(mo.ShapeClassifier(keep_examples=True), "colour", 4, **every)
    yield "shape-summed", _fitted(mo.ShapeClassifier(), "tiny", 6, summed=True, **every)
    yield "texture-colour", _fitted(mo.TextureClassifier(), "colour", 4, **every)
    yield "texture-channels", _fitted(mo.TextureClassifier(scales=(1,)), "channels", 4, **every)
    yield "texture-distorted", _fitted(mo.TextureClassifier(scales=[0]), "tiny", 6, distorted=True)
    windowed = mo.TextureClassifier(scales=(1,), intensity=(0, 700), resolution=16)
    yield "texture-masked-volume", _fitted(windowed, "masked volume", 4, **every)
    yield "covariance-colour", _fitted(mo.CovarianceClassifier(reference="mean"), "colour", 6)
    yield "covariance-volume", _fitted(mo.CovarianceClassifier(), "masked volume", 6)
    yield "collaborative", _fitted(mo.CollaborativeClassifier(orthonormal=False), "tiny", 6)
    yield "descriptor", _fitted(mo.CovarianceDescriptor(intensity="percentile"), "masked", 4)
    yield "tangent-space", _fitted(mo.TangentSpace(metric="log-euclidean"), "tiny", 4)
    for name, (kind, settings) in {
        "default": ("grey", {"n_templates": 2}),
        "volume": ("volume", {"criterion": "energy", "kernel_width": 6.0}),
        "sobel": ("colour", {"feature": "sobel", "deformation": "stationary", "levels": 1}),
        "peaks": ("tiny", {"control_points": "peaks", "criterion": "mahalanobis", "n_points": 4}),
        "class-peaks": ("tiny", {"control_points": "class_peaks", "criterion": "magnitude"}),
        "moved": ("tiny", {"control_points": "moved", "n_points": 4, "atlas_method": "joint"}),
        "sparse": ("tiny", {"control_points": 4, "feature": "gradient_magnitude"}),
        "descent": ("tiny", {"control_points": points, "optimizer": "descent", "tolerance": 0.01}),
        "geodesic": ("tiny", {"deformation": "geodesic", "atlas_method": "averaging"}),
        "masked": ("masked", {"control_points": (3, 3), "regularization": 0.1, "resolution": 16}),
    }.items():
        yield f"thesis-{name}", _fitted(mo.AtlasClassifier(iterations=1, **settings), kind, 6)
    shared = {
        "default": ("grey", {}),
        "tiny": ("tiny", {}),
        "colour": ("colour", {"similarity": "correlation", "levels": 1}),
        "masked": ("masked", {"prealign": "similarity"}),
        "volume": ("volume", {}),
        "masked-volume": ("masked volume", {"kernel_width": 8.0}),
        "information": ("grey", {"similarity": "mutual_information", "prealign": "affine"}),
        "geodesic": ("tiny", {"deformation": "geodesic", "max_evaluations": 6}),
        "descent": ("tiny", {"deformation": "small", "optimizer": "descent", "tolerance": 0.01}),
        "moved": ("tiny", {"control_points": points, "move_points": True, "regularization": 0.1}),
        "sparse": ("tiny", {"control_points": 4}),
        "grid": ("grey", {"control_points": (3, 4), "prealign": "rigid"}),
    }
    for name, (kind, settings) in shared.items():
        yield f"registration-{name}", _registered(kind, **settings)
    yield "registration-inverse", _registered("masked", inverse=True)
    for name, (kind, settings) in (
        shared
        | {
            "joint": ("tiny", {"method": "joint", "sparsity": 0.2}),
            "averaging": ("large", {"method": "averaging", "resolution": 20, "intensity": 2.0}),
        }
    ).items():
        yield f"atlas-{name}", _fitted(mo.Atlas(iterations=1, **settings), kind, 4)
    for model in (
        mo.AutoClassifier(keep_examples=True, class_weight={"tall": 2.0}),
        mo.ShapeClassifier(resolution=20),
        mo.TextureClassifier(scales=(0, 1.5), intensity=(0, 9)),
        mo.CovarianceClassifier(0.1),
        mo.CollaborativeClassifier(0.2),
        mo.AtlasClassifier(control_points=(2, 2)),
        mo.Atlas(control_points=points),
        mo.CovarianceDescriptor(0.01),
        mo.TangentSpace("identity"),
    ):
        yield f"unfitted-{type(model).__name__}", ("tiny", model)


if __name__ == "__main__":
    import json

    if mo.__version__ != "0.1.0":
        sys.exit("Only release 0.1.0 writes format 1.")
    FOLDER.mkdir(exist_ok=True)
    lines = []
    for name, (kind, example) in _examples():
        mo.save(example, FOLDER / f"{name}.morphora")
        found = answers(mo.load(FOLDER / f"{name}.morphora"), kind)
        text = json.dumps({key: np.asarray(value).tolist() for key, value in found.items()})
        rounded = json.loads(text, parse_float=lambda digits: float(f"{float(digits):.6g}"))
        lines.append(f'"{name}": {json.dumps({"kind": kind, "answers": rounded})}')
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
