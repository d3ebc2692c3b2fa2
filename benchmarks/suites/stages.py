"""What each part of the registration of scans adds: the same unscored pairs, with it left out.

A part that guards against one fault is tried on real brains that were given that fault.
"""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pandas as pd
from scipy import ndimage

import morphora as mo
from benchmarks import raw_pairs
from benchmarks.measure import Row, data_folder
from benchmarks.scans import ScanPair, scan_pairs
from morphora.registration import register as pipeline
from morphora.registration import solver, stiffening
from morphora.registration.linear import prealign
from morphora.registration.overlap import dice
from morphora.registration.plan import plan_for


def _planned(**changes: object) -> object:
    return patch.object(pipeline, "plan_for", lambda *given: replace(plan_for(*given), **changes))


WITHOUT = {
    "nothing": nullcontext,
    "the search of displacements": lambda: _planned(search_sides=()),
    "any stiffening": lambda: _planned(usual_misfit=None),
    "stiffening by sharpness": lambda: patch.object(stiffening, "_BY_SHARPNESS", 0),
    "the defaults for colour": lambda: patch.object(
        pipeline, "plan_for", lambda *given: plan_for(*given[:3])
    ),
    "the affine step": lambda: _planned(prealign="rigid"),
}


def _with_scalp(brain: np.ndarray) -> np.ndarray:
    inside = ndimage.binary_fill_holes(ndimage.binary_closing(brain > 0.05, iterations=2))
    depth = ndimage.distance_transform_edt(~inside)
    return brain + ndimage.gaussian_filter(np.float32((depth > 2) & (depth < 5)), 0.5)


def _shaded(brain: np.ndarray) -> np.ndarray:
    return brain * np.exp(np.linspace(-3, 0, len(brain)))[:, None, None]


def _remapped(brain: np.ndarray) -> np.ndarray:
    """Make grey matter the darkest tissue, so that the order of brightness differs."""
    return np.minimum(10 * brain, 0.2 + 2 * np.abs(brain - np.median(brain[brain > 0.05])))


def _enlarged(brain: np.ndarray) -> np.ndarray:
    return brain.repeat(2, 0).repeat(2, 1).repeat(2, 2)


# Each guard's function, what stands in for it, and the fault of the fixed brain.
GUARDS = {
    "the check for a stripped scan": (
        pipeline,
        "aligned_if_stripped",
        lambda *_: None,
        _with_scalp,
    ),
    "the correction of shading": (solver, "lit_alike", lambda given, _: given, _shaded),
    "the second attempt": (pipeline, "is_spoiled", lambda *_: False, _remapped),
    "the start from box onto box": (prealign, "_box_onto_box", lambda _: [], _enlarged),
}


def _dice(moving: np.ndarray, labels: np.ndarray, fixed: np.ndarray, truth: np.ndarray) -> float:
    found = mo.register(moving, fixed).apply(labels, labels=True)
    step = len(found) // len(truth)
    return np.mean(list(dice(found[::step, ::step, ::step], truth).values()))


def guards() -> Iterator[Row]:
    """Register to each faulty brain another subject's, and a shifted copy of its own."""
    case, shift = raw_pairs.brain(), ((2, -1, 1), (1, 2, 3))
    others, fixeds = (
        ndimage.uniform_filter(scans[:3], (1, 2, 2, 2))[:, ::2, ::2, ::2]
        for scans in (case.moving, case.fixed)
    )
    labels, truths = (each[:3, ::2, ::2, ::2] for each in (case.moving_labels, case.fixed_labels))
    movings = {
        "two subjects": (others, labels),
        "one subject": (np.roll(fixeds, *shift), np.roll(truths, *shift)),
    }
    for part, (*replaced, fault) in GUARDS.items():
        faulty, found = list(map(fault, fixeds)), []
        for name, given in movings.items():
            usual = np.mean(list(map(_dice, *given, faulty, truths)))
            with patch.object(*replaced):
                without = np.mean(list(map(_dice, *given, faulty, truths)))
            found.append(f"{name}: Dice {without:.3f}, against {usual:.3f} with it")
        yield Row(f"Without {part}", "; ".join(found))


def margin() -> Iterator[Row]:
    """Register the skull radiographs of two people, whose films have the same borders."""
    folder = data_folder() / "cephalograms"
    rows = pd.read_csv(folder / "table.csv")[40:100]
    scans, points = ([folder / name for name in rows[key]] for key in ("file", "landmarks"))
    pairs = list(map(ScanPair, scans[::2], scans[1::2], points[::2], points[1::2]))

    def error() -> float:
        return np.mean([pair.score(mo.register(*pair.images)) for pair in pairs])

    with patch.object(prealign, "_without_margin", lambda stack: stack):
        without = error()
    yield Row("Without fading the margin", f"{without:.1f} pixels, against {error():.1f} with it")


def run() -> Iterator[Row]:
    yield from margin()
    yield from guards()
    sets = {
        "abdomen": [pair.reversed() for pair in scan_pairs("abdomen")[:6:2]],
        "heart-contrasts": scan_pairs("heart-contrasts")[12::2],
        "liver": [pair.reversed() for pair in scan_pairs("liver")],
        "lung-vessels": scan_pairs("lung-vessels")[5::2],
        "histology": [pair.reversed() for pair in scan_pairs("histology")[:8:2]],
    }
    for part, leave_out in WITHOUT.items():
        with leave_out():
            means = {
                name: np.mean([pair.score(mo.register(*pair.images)) for pair in pairs])
                for name, pairs in sets.items()
            }
        yield Row(f"Without {part}", "; ".join(f"{name} {x:.3f}" for name, x in means.items()))
