"""The data that `morphora demo` writes, and that the manual's tutorials use."""

from pathlib import Path
from typing import Any

import numpy as np
from scipy import ndimage
from sklearn.datasets import load_digits

from morphora.datasets.points import write_points
from morphora.datasets.shapes.write import write_shapes
from morphora.datasets.writing import write_table
from morphora.images.image import Image
from morphora.images.points import Points
from morphora.io.write import write_image
from morphora.numerics.arrays import Array
from morphora.shapes.shape import Shape

_DIGITS, _EACH, _NEW = (3, 5, 8), 20, 6
_PATIENTS, _OUTLINED = 20, 5
_SCANS, _FIRST_OUTLINED = 14, 3
_SIDE, _SPACING = 24, 4.0
_COHORTS, _TUMOUR_SIDE = {"north": 100, "south": 60, "south_later": 60}, 32
_WINGS, _MARKED, _WING_PICTURE = 30, 4, (56, 96)
# A wing's landmarks as (row, column), and the pairs of them that its edge and its veins join.
_WING = np.array(
    [[28, 10], [16, 34], [14, 66], [24, 84], [36, 80], [43, 56], [40, 28], [26, 40], [32, 56]]
)
_VEINS = [*((k, (k + 1) % 7) for k in range(7)), (0, 7), (7, 2), (7, 8), (8, 3), (8, 5)]


def write_all(folder: Path) -> None:
    for write in (write_digits, write_study, write_tumours, write_wings):
        write(folder)


def digits() -> tuple[Array, Array]:
    """Return scikit-learn's digits at twice their size, where figures show strokes, not squares."""
    bundled = load_digits()
    enlarged = ndimage.zoom(bundled.images / 16, (1, 2, 2), mode="nearest", grid_mode=True)
    return enlarged.clip(0, 1), bundled.target


def write_digits(folder: Path) -> None:
    """Write `digits/`, with a folder for each of three classes, and unlabelled ones in `new/`."""
    images, labels = digits()
    rows = {f"digits/{digit}": np.flatnonzero(labels == digit)[:_EACH] for digit in _DIGITS}
    for name, own in (rows | {"new": np.flatnonzero(np.isin(labels, _DIGITS))[-_NEW:]}).items():
        (folder / name).mkdir(parents=True, exist_ok=True)
        for number, row in enumerate(own, start=1):
            write_image(images[row], folder / name / f"{number:02}.png")


def write_study(folder: Path) -> None:
    """Write `study/`: made-up hearts at two phases with their label maps, and tables of them.

    Half have a wall that is thick on one side, and die sooner. `outlined.csv` has the first rows of
    `table.csv`, and `north.csv` and `south.csv` have those of one site each. `scans.csv` lists the
    first phase of some patients, of whom only the first few have a mask.
    """
    (folder := folder / "study").mkdir(exist_ok=True)
    rng = np.random.default_rng(0)
    rows = [_patient(folder, number, rng) for number in range(1, _PATIENTS + 1)]
    for row in rows:
        life = rng.weibull(2) * (400 if row["diagnosis"] == "thick" else 1100)
        followed = rng.uniform(900, 1500)
        row |= {"days": round(min(life, followed)), "died": int(life <= followed)}
    sites = {f"{k}.csv": [row for row in rows if row["site"] == k] for k in ("north", "south")}
    scans = [
        {header: row[header] for header in ("patient", "diagnosis")}
        | {"image": row["image_ed"], "mask": row["mask_ed"] * (number < _FIRST_OUTLINED)}
        for number, row in enumerate(rows[:_SCANS])
    ]
    tables = {"table.csv": rows, "outlined.csv": rows[:_OUTLINED], "scans.csv": scans, **sites}
    for name, own in tables.items():
        _write_rows(own, folder / name)


def write_tumours(folder: Path) -> None:
    """Write `tumours/`: made-up pictures with masks, and a table for each of three cohorts.

    Malignant tumours tend to be larger and more lobed, and their patients die sooner. The southern
    hospital's pictures are blurred, and its masks are drawn wider.
    """
    (folder := folder / "tumours").mkdir(exist_ok=True)
    (folder / "pictures").mkdir(exist_ok=True)
    rng, numbers = np.random.default_rng(0), iter(range(1, 1000))
    for cohort, count in _COHORTS.items():
        rows = [_tumour(folder, next(numbers), cohort != "north", rng) for _ in range(count)]
        _write_rows(rows, folder / f"{cohort}.csv")


def write_wings(folder: Path) -> None:
    """Write `wings/`: made-up pictures of two species, which differ in the place of one vein.

    `pictures.csv` lists them all, and `marked.csv` the first few with their landmarks. The true
    landmarks of all are in `landmarks.tps`, whose specimens are the rows of `species.csv`.
    """
    (folder := folder / "wings").mkdir(exist_ok=True)
    rng, rows, shapes = np.random.default_rng(0), [], []
    for number in range(_WINGS):
        name, species = f"w{number + 1:02}", ("coastal", "alpine")[number % 2]
        points = _wing(species == "alpine", rng)
        write_image(_wing_picture(points, rng), folder / f"{name}.png")
        if number < _MARKED:
            write_points(Points(points, "pixels"), folder / f"{name}.csv")
        shapes.append(Shape(points[:, ::-1] * [1, -1] + [0, _WING_PICTURE[0]], specimen=name))
        rows.append({"id": name, "label": species, "file": f"{name}.png"})
    write_shapes(shapes, folder / "landmarks.tps")
    _write_rows(rows, folder / "pictures.csv")
    _write_rows([{k: row[k] for k in ("id", "label")} for row in rows], folder / "species.csv")
    marked = [{"file": row["file"], "landmarks": f"{row['id']}.csv"} for row in rows[:_MARKED]]
    _write_rows(marked, folder / "marked.csv")


def _write_rows(rows: list[dict[str, Any]], path: Path) -> None:
    write_table({header: [row[header] for row in rows] for header in rows[0]}, path)


def _patient(folder: Path, number: int, rng: np.random.Generator) -> dict[str, Any]:
    name, is_thick, is_north = f"p{number:02}", number % 2 == 0, number % 4 < 2
    ejection = int(rng.integers(40, 75))
    row = {
        "patient": name,
        "diagnosis": "thick" if is_thick else "normal",
        "site": "north" if is_north else "south",
        "age": int(rng.integers(35, 75)),
        "ejection": ejection,
    }
    centre, radii = rng.normal(0, 1.5, 3), np.array([20, 20, 26]) * rng.normal(1, 0.04, 3)
    wall, bulge = rng.normal(8, 0.6), is_thick * rng.uniform(7, 10)
    affine = np.diag([_SPACING] * 3 + [1])
    # Each has surroundings of its own, or two hearts could pass for copies.
    around = 60 + 150 * ndimage.gaussian_filter(rng.normal(size=(_SIDE,) * 3), 1.5)
    for phase, share in (("ed", 1.0), ("es", 1 - ejection / 100)):
        labels = _heart(centre, radii * share ** (1 / 3), wall / share ** (1 / 4), bulge)
        clean = ndimage.gaussian_filter(np.choose(labels, [around.clip(20), 400, 200]), 0.6)
        pixels = (clean + rng.normal(0, 8, clean.shape)) * (1 if is_north else 1.3)
        for column, file, values in (
            (f"image_{phase}", f"{name}_{phase}.nii.gz", pixels.astype(np.int16)),
            (f"mask_{phase}", f"{name}_{phase}_seg.nii.gz", labels),
        ):
            write_image(Image(values, affine), folder / file)
            row[column] = file
    return row


def _heart(centre: Array, radii: Array, wall: float, bulge: float) -> Array:
    """Label an oval cavity 1 and its wall 2, which is thicker by `bulge` mm toward the right."""
    places = (np.moveaxis(np.indices((_SIDE,) * 3), 0, -1) - (_SIDE - 1) / 2) * _SPACING - centre
    away = np.linalg.norm(places, axis=-1)
    beyond = away * (1 - 1 / np.linalg.norm(places / radii, axis=-1))
    thickness = wall + bulge * np.clip(places[..., 0] / away, 0, 1) ** 2
    return np.select([beyond < 0, beyond < thickness], [1, 2]).astype(np.int16)


def _tumour(folder: Path, number: int, is_south: bool, rng: np.random.Generator) -> dict[str, Any]:
    name, is_malignant, age = f"t{number:03}", rng.random() < 0.5, int(rng.integers(40, 85))
    growth, lobing = rng.normal([0.8, 1.6] if is_malignant else [0, 0])
    down, across = np.indices((_TUMOUR_SIDE,) * 2) - rng.normal(15.5, 0.7, (2, 1, 1))
    lobes = np.cos(rng.integers(4, 7) * np.arctan2(down, across) + rng.uniform(0, 7))
    edge = 7 * np.exp(0.12 * growth) * (1 + 0.05 * max(lobing + 2, 0) * lobes)
    depth = edge - np.hypot(down, across)
    tissue = ndimage.gaussian_filter(rng.normal(0.3, 0.3, depth.shape), 1.5)
    pixels = tissue + 0.4 * (depth > 0) + rng.normal(0, 0.04, depth.shape)
    files = {"image": f"pictures/{name}.png", "mask": f"pictures/{name}_mask.png"}
    blurred = ndimage.gaussian_filter(pixels, 0.9 if is_south else 0.5)
    write_image(blurred.clip(0, 1), folder / files["image"])
    write_image(depth > -0.8 * is_south, folder / files["mask"])
    hazard = np.exp(0.7 * growth + 0.3 * lobing + 0.02 * (age - 60))
    life, followed = rng.exponential(1500 / hazard), rng.uniform(700, 1800)
    row = {"patient": name, "diagnosis": "malignant" if is_malignant else "benign", "age": age}
    return row | files | {"days": int(min(life, followed)) + 1, "died": int(life <= followed)}


def _wing(is_alpine: bool, rng: np.random.Generator) -> Array:
    """Return landmarks `(row, column)` in a random size and pose. Large wings are more pointed."""
    size, angle = rng.uniform(0.8, 1.05), rng.normal(0, 0.05)
    points = rng.normal(_WING, 0.6)
    points[8, 1] += 5 * is_alpine
    points[3, 1] += 20 * (size - 1)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    middle = np.divide(_WING_PICTURE, 2)
    return np.asarray((size * (points - middle) @ turn + rng.normal(middle, 1)).round(2))


def _wing_picture(points: Array, rng: np.random.Generator) -> Array:
    """Draw dark veins between the landmarks, on a light and uneven ground."""
    pixels = np.moveaxis(np.indices(_WING_PICTURE), 0, -1)[..., None, :]
    starts, ends = points[np.transpose(_VEINS)]
    along = ((pixels - starts) * (ends - starts)).sum(axis=-1) / ((ends - starts) ** 2).sum(axis=-1)
    nearest = starts + along.clip(0, 1)[..., None] * (ends - starts)
    away = np.linalg.norm(pixels - nearest, axis=-1).min(axis=-1)
    ground = ndimage.gaussian_filter(rng.normal(0.85, 0.2, _WING_PICTURE), 2)
    return np.asarray((ground - 0.6 * np.exp(-(away**2) / 2)).clip(0, 1))
