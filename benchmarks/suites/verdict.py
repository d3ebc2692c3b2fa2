"""How well a registration's verdict tells good results from failed ones.

Each pair is registered as it is, under hardships, and with settings that are bound to fail. Label
maps or landmarks, which the verdict never sees, say how each went. The verdict's numbers were
chosen on part 0 of the scans, and this suite scores part 1.
"""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from sklearn.metrics import roc_auc_score

import morphora as mo
from benchmarks.measure import Row, data_folder

# Shares of the Dice that the plain pair reaches. Results in between count as neither.
_GOOD, _FAILED = 0.93, 0.7
_NEAR, _FAR = 8, 20  # The same for the median landmark error, in pixels.
_AS_GIVEN = {"prealign": "none"}


@dataclass(frozen=True)
class Outcome:
    source: str
    hardship: str
    result: mo.Registration
    is_good: bool | None


def _scan(image, labels, step=1):
    folder, every = data_folder(), (slice(None, None, step),) * 3
    loaded = mo.read_image(folder / image)
    pixels = ndimage.uniform_filter(loaded.pixels, step)[every]
    affine = np.diag([*step * loaded.spacing, 1])
    outline = np.asarray(mo.read_image(folder / labels))[every]
    return mo.Image(pixels / np.quantile(pixels, 0.995), affine, structures=outline)


def _pairs(part):
    names = sorted(path.name for path in (data_folder() / "hippocampus/images").iterdir())
    crops = [
        _scan(f"hippocampus/images/{n}", f"hippocampus/labels/{n}") for n in names[part::2][:16]
    ]
    yield from (("hippocampi", crops[k], crops[k + 8]) for k in range(8))
    for patient in range(1 + 5 * part, 101, 17):
        phases = [f"patient{patient:03}_{phase}.nii.gz" for phase in ("es", "ed")]
        yield "hearts", *(_scan(f"cardiac/images/{n}", f"cardiac/masks/{n}") for n in phases)
    names = [f"IBSR_0{number}.nii.gz" for number in ((1, 3), (4, 1))[part]]
    brains = [_scan(f"brain/images/{n}", f"brain/labels/{n}", 3) for n in names]
    yield "brains", *brains
    for level in (-4, 0, 4):
        middles = [int(ndimage.center_of_mass(b.structures > 0)[2]) + level for b in brains]
        yield (
            "brain slices",
            *(
                mo.Image(
                    b.pixels[..., k], np.diag([*b.spacing[:2], 1]), structures=b.structures[..., k]
                )
                for b, k in zip(brains, middles, strict=True)
            ),
        )


def _hardships(image, rng):
    def changed(change):
        return image.replaced(pixels=change(image.pixels), structures=change(image.structures))

    ramp = np.linspace(-1, 1, image.shape[0]).reshape(-1, *[1] * (image.ndim - 1))
    reverse = image.replaced(pixels=np.where(image.pixels > 0.02, 1.2 - image.pixels, 0))
    offset = [image.shape[0] // 4, image.shape[1] // 5, 0][: image.ndim]
    shifted = changed(lambda values: ndimage.shift(values, offset, order=0, mode="nearest"))
    turned = changed(lambda values: np.rot90(values, 2))
    yield "none", image, {}
    yield "noise", image.replaced(pixels=image.pixels + rng.normal(0, 0.08, image.shape)), {}
    yield "shading", image.replaced(pixels=image.pixels * np.exp(ramp)), {}
    yield "reversed contrast", reverse, {}
    yield "reversed contrast, squared", reverse, {"similarity": "squared"}
    yield "offset", shifted, {}
    yield "offset, not aligned", shifted, _AS_GIVEN
    yield "half turn", turned, {}
    yield "half turn, not aligned", turned, _AS_GIVEN


def outcomes(part: int) -> Iterator[Outcome]:
    from morphora.registration.overlap import dice

    rng, pairs = np.random.default_rng(part), list(_pairs(part))
    for source, moving, fixed in pairs:
        plain = None
        for hardship, image, settings in _hardships(moving, rng):
            result = mo.register(image, fixed, **settings)
            score = np.mean(list(dice(result.apply(image).structures, fixed.structures).values()))
            plain = plain or score
            is_good = True if score > _GOOD * plain else False if score < _FAILED * plain else None
            yield Outcome(source, hardship, result, is_good if plain > 0.5 else None)
        others = [p[1] for p in pairs if p[0] != source and p[1].ndim == fixed.ndim]
        if others:
            stranger = others[rng.integers(len(others))]
            yield Outcome(source, "another organ", mo.register(stranger, fixed), False)
    folder = data_folder() / "histology"
    for line in (folder / "pairs.csv").read_text().splitlines()[1 + part :: 2]:
        names = line.split(",")
        moving, fixed = (mo.read_image(folder / name).pixels for name in names[:2])
        there, here = (np.loadtxt(folder / name, delimiter=",", skiprows=1) for name in names[2:])
        turned = moving[::-1, ::-1], np.subtract(moving.shape[:2], 1) - there
        for hardship, (image, points), settings in (
            ("none", (moving, there), {}),
            ("correlation", (moving, there), {"similarity": "correlation"}),
            ("half turn, not aligned", turned, _AS_GIVEN),
        ):
            result = mo.register(image, fixed, **settings)
            error = np.median(np.linalg.norm(result.points_to_moving(here) - points, axis=1))
            is_good = True if error < _NEAR else False if error > _FAR else None
            yield Outcome("histology", hardship, result, is_good)


def lesions(part: int) -> Iterator[Outcome]:
    """Register scans to a warped, noisy copy, with and without a cavity or a bright mass."""
    rng, counts = np.random.default_rng(part), Counter()
    for source, _, scan in _pairs(part):
        counts[source] += 1
        if counts[source] > 3:
            continue
        indices, shape = np.indices(scan.shape), np.array(scan.shape)
        field = ndimage.gaussian_filter(rng.normal(size=indices.shape), (0, *shape / 6))
        positions = indices + field / field.std() * shape.reshape(-1, *[1] * scan.ndim) / 50
        later = ndimage.map_coordinates(scan.pixels, positions, order=1, mode="nearest")
        later = later + rng.normal(0, 0.02, scan.shape) * (later > 0.02)
        yield Outcome(source, "intact", mo.register(scan.replaced(pixels=later), scan), True)
        side = np.prod(shape * scan.spacing) ** (1 / scan.ndim)
        for kind, value in (("cavity", 0), ("cavity", 0), ("mass", 1.6)):
            radius = side * rng.uniform(0.07, 0.12)
            tissue = ndimage.gaussian_filter(later, radius / 2 / scan.spacing, mode="constant")
            centre = rng.choice(np.argwhere(tissue > 0.7 * tissue.max()))
            inside = radius > np.linalg.norm((indices.T - centre) * scan.spacing, axis=-1).T
            pair = scan.replaced(pixels=np.where(inside, value, later)), scan
            yield Outcome(source, kind, mo.register(*pair[:: rng.choice([1, -1])]), False)


def run() -> Iterator[Row]:
    found = [(each.source, each.is_good, each.result.verdict) for each in outcomes(1)]
    for source in [*dict.fromkeys(name for name, _, _ in found), None]:
        own = [(is_good, v) for name, is_good, v in found if source in (name, None)]
        good, failed = ([v for is_good, v in own if is_good is kind] for kind in (True, False))
        truth = [1] * len(good) + [0] * len(failed)
        area = roc_auc_score(truth, [v.score for v in good + failed]) if good and failed else np.nan
        yield Row(
            f"Verdict on {source or 'all'}",
            f"doubts {sum(not v.trustworthy for v in failed)} of {len(failed)} failed and "
            f"{sum(not v.trustworthy for v in good)} of {len(good)} good results; AUC {area:.3f}; "
            f"{len(own) - len(truth)} in between",
        )
    remarks = [(each.is_good, not each.result.verdict.trustworthy) for each in lesions(1)]
    intact, changed = ([r for is_good, r in remarks if is_good is kind] for kind in (True, False))
    yield Row(
        "Verdict on unmasked lesions",
        f"doubts {sum(changed)} of {len(changed)} pairs with one, and {sum(intact)} of "
        f"{len(intact)} without",
    )
