"""`Segmenter()` from 20 outlined scans, and diagnosis from what it finds in the other hearts."""

from functools import partial

import numpy as np
from sklearn.model_selection import StratifiedKFold

import morphora as mo
from benchmarks.classification import Protocol, follow, ours
from benchmarks.measure import Row, cpu_seconds, data_folder, duration


def scored(name, outlined, new, target):
    model, bare = mo.Segmenter().fit(outlined), [mo.Image(x.pixels, x.affine) for x in new]
    model.predict(bare[:1])
    seconds, dice = cpu_seconds(lambda: model.score(bare, [x.structures for x in new]))
    scans = [mo.Image(x.pixels, x.affine) for x in outlined]
    twenty = sum(cpu_seconds(partial(mo.register_many, scans, [x] * 20))[0] for x in bare[:3]) / 3
    ratio = twenty / (seconds / len(new))
    own, peer = f"Dice {dice:.3f} in {duration(seconds / len(new))}", duration(twenty)
    met = dice >= target and ratio >= 1
    return Row(name, own, f"20 registrations: {peer}", ratio, f"Dice {target}, 1×", met)


def diagnosis(hearts):
    outlined, others = hearts[::5], hearts[np.arange(len(hearts)) % 5 > 0]
    phases = {}
    for phase in ("ed", "es"):
        model = mo.Segmenter(n_jobs=-1).fit([each.images[phase] for each in outlined.images])
        scans = [each.images[phase].without_mask().load() for each in others.images]
        found = zip(scans, model.predict(scans), strict=True)
        phases[phase] = [x.replaced(mask=labels, structures=labels) for x, labels in found]
    subjects = [
        mo.Subject({phase: own[row] for phase, own in phases.items()}, each.variables)
        for row, each in enumerate(others.images)
    ]
    runs = list(StratifiedKFold(5, shuffle=True, random_state=0).split(others.y, others.y))
    outcome = follow(Protocol("Hearts", subjects, others.y, runs, ("accuracy",)), ours())
    return Row("Diagnosis of 80 hearts from our segmentations", outcome.text("accuracy"))


def run():
    folder = data_folder() / "hippocampus"
    crops = mo.load_dataset(folder / "images", masks=folder / "labels", labelled=False).images
    crops = [each.load() for each in crops]
    yield scored("Hippocampi", crops[:20], crops[40:52], 0.86)
    hearts = mo.load_dataset(data_folder() / "cardiac/table.csv", variables=["height", "weight"])
    phases = ([each.images["ed"].load() for each in hearts.images[k]] for k in np.s_[::5, 2::10])
    yield scored("Hearts at end diastole", *phases, 0.83)
    yield diagnosis(hearts)
