"""Pairs cut from the raw scans, on which defaults are chosen. None is one of the scored pairs."""

from functools import cache

import numpy as np
from scipy import ndimage

import morphora as mo
from benchmarks.measure import data_folder
from benchmarks.pairs import Case
from benchmarks.scans import scan_pairs


def _cut(name: str, labels: str, shape: tuple[int, ...], spacing: tuple[float, ...]) -> tuple:
    """Return a scan and its labels on a grid about the middle, with the edge values beyond."""
    image = mo.read_image(data_folder() / name)
    outline = np.asarray(mo.read_image(data_folder() / labels)).astype(np.uint8)
    steps = np.divide(spacing, image.spacing)
    offset = (np.subtract(image.shape, 1) - steps * np.subtract(shape, 1)) / 2
    offset = np.ceil(offset / steps) * steps
    smooth = ndimage.gaussian_filter(image.pixels, np.maximum(steps - 1, 0) / 2)
    pixels = ndimage.affine_transform(smooth, steps, offset, shape, order=1, mode="nearest")
    return pixels, ndimage.affine_transform(outline, steps, offset, shape, order=0, mode="nearest")


def _case(pairs: list[tuple]) -> Case:
    def scaled(scans: list[tuple]) -> np.ndarray:
        return np.stack(
            [(x / np.quantile(x[x > 0], 0.995)).clip(0, 1) for x, _ in scans], dtype="f4"
        )

    movings, fixeds = zip(*pairs, strict=True)
    labels = (np.stack([own for _, own in scans]) for scans in (movings, fixeds))
    return Case(scaled(movings), scaled(fixeds), *labels)


@cache
def hippocampus() -> Case:
    names = sorted(path.name for path in (data_folder() / "hippocampus/images").iterdir())[20:]
    scans = [
        _cut(f"hippocampus/images/{name}", f"hippocampus/labels/{name}", (40, 56, 40), (1, 1, 1))
        for name in names
    ]
    return _case([(scans[k], scans[(k + step) % 40]) for step in (3, 17) for k in range(40)][:56])


@cache
def hearts() -> Case:
    def scan(patient: int, phase: str) -> tuple:
        name = f"patient{patient:03}_{phase}.nii.gz"
        return _cut(f"cardiac/images/{name}", f"cardiac/masks/{name}", (96, 96, 24), (1.5, 1.5, 5))

    patients = [number for number in range(1, 101) if 3 <= number % 10 <= 7]
    return _case([(scan(number, "es"), scan(number, "ed")) for number in patients])


@cache
def brain() -> Case:
    def scan(number: int) -> tuple:
        name, grid = f"IBSR_0{number}.nii.gz", ((128,) * 3, (1.5,) * 3)
        pixels, labels = _cut(f"brain/images/{name}", f"brain/labels/{name}", *grid)
        return pixels * (labels > 0), labels

    first, second, other = map(scan, (1, 3, 4))
    return _case([(other, first), (second, other), (first, other), (other, second)])


@cache
def brain_slices() -> Case:
    """Each slice onto the next. The defaults were chosen on these pairs reversed."""
    return _case(
        [
            (
                (pair.images[0].pixels, np.asarray(mo.read_labels(pair.moving_truth))),
                (pair.images[1].pixels, np.asarray(mo.read_labels(pair.fixed_truth))),
            )
            for pair in scan_pairs("brain-slices")
        ]
    )


CASES = {"hippocampus": hippocampus, "hearts": hearts, "brain": brain}
