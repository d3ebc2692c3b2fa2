"""Raw scans, sparse atlases and inverses: the registration rows that have no peer."""

import tempfile
from collections.abc import Iterator

import numpy as np
from scipy.ndimage import map_coordinates

import morphora as mo
from benchmarks.measure import Row, data_folder, duration
from benchmarks.pairs import Case
from benchmarks.suites.commands import launch


def raw_brains() -> Row:
    moving, fixed = sorted((data_folder().resolve() / "brain/images").iterdir())[:2]
    with tempfile.TemporaryDirectory() as folder:
        seconds, peak = launch(["register", moving, fixed, "-o", "pair"], folder)
    text = f"{duration(seconds)}, {peak / 1e9:.2f} GB"
    return Row("`register`, two raw 256×128×256 brains", text, target="2 GB", met=peak < 2e9)


def sparse_twos() -> Row:
    digits = mo.load_dataset(data_folder() / "usps/zip.train.gz")
    twos = np.array(digits.images)[digits.labels == 2]
    errors = []
    for control_points in (16, (4, 4)):
        atlas = mo.Atlas(control_points=control_points).fit(twos[:100])
        fitted = np.array([atlas.deform(row) for row in atlas.transform(twos[100:200])])
        errors.append(np.square(fitted - twos[100:200]).sum() / 100)
    return Row(
        "Squared error on 100 unseen twos, 16 chosen points",
        f"{errors[0]:.2f}",
        f"a 4×4 grid: {errors[1]:.2f}",
        target="lower",
        met=errors[0] < errors[1],
    )


def inverse_consistency(name: str) -> Row:
    case = Case.load(name)
    by_points, by_fields = [], []
    for result in mo.register_many(case.moving, case.fixed):
        inverse, shape = result.inverse(), np.array(case.fixed.shape[1:])
        points = np.moveaxis(np.indices(shape), 0, -1)
        there = points + result.displacement
        inside = ((there >= 0) & (there <= shape - 1)).all(axis=-1)
        points, there = points[inside], there[inside]
        by_points.append(np.linalg.norm(inverse.points_to_moving(there) - points, axis=1))
        back = [
            map_coordinates(axis, there.T, order=1)
            for axis in np.moveaxis(inverse.displacement, -1, 0)
        ]
        by_fields.append(np.linalg.norm(there + np.transpose(back) - points, axis=1))
    exact, sampled = (np.percentile(np.concatenate(each), 99) for each in (by_points, by_fields))
    text = f"{exact:.3f} voxel; {sampled:.2f} through the interpolated inverse field"
    return Row(f"There and back, {name}, 99th percentile", text, target="0.1", met=exact < 0.1)


def run() -> Iterator[Row]:
    yield raw_brains()
    yield sparse_twos()
    yield from map(inverse_consistency, ("digits", "hippocampus", "brain"))
