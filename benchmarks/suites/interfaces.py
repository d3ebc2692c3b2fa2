"""Each feature from Python and the shell: on one core, on two, and on a local Dask cluster.

The studies are generated, and no default was chosen on them.
"""

import os
import shutil
import tempfile
import time
from contextlib import nullcontext
from pathlib import Path
from unittest.mock import patch

import numpy as np
from distributed import Client, LocalCluster
from scipy.ndimage import gaussian_filter

import morphora as mo
from benchmarks.measure import Row, duration
from benchmarks.suites.commands import launch

STUDIES = {"60 pictures of 48²": (60, (48, 48)), "24 volumes of 64³": (24, (64, 64, 64))}
OUTLINED = 4


def write_study(folder, count, shape):
    """A core in a shell, among clutter. The core grows with `dose`, which blurs the two classes."""
    rng, ndim = np.random.default_rng(0), len(shape)
    places = np.moveaxis(np.indices(shape), 0, -1) / shape - 0.5
    lines = []
    for index in range(count):
        dose = index % 2 + rng.normal(0, 0.7)
        offsets = (places - rng.normal(0, 0.02, ndim)) / rng.uniform(0.26, 0.34, ndim)
        reach = np.linalg.norm(offsets, axis=-1)
        labels = np.select([reach < 0.55 + 0.06 * dose, reach < 1], [1, 2]).astype(np.int16)
        pixels = np.choose(labels, [60, 400, 220]) + 150 * gaussian_filter(
            rng.normal(size=shape), 1
        )
        for name, values in (f"{index}.nii", pixels.astype(np.int16)), (f"{index}_seg.nii", labels):
            mo.write_image(mo.Image(values, np.eye(ndim + 1)), folder / name)
        lines.append(f"{index}.nii,{index}_seg.nii,{'ab'[index % 2]},{dose:.3f}\n")
    for name, own in ("all.csv", lines), ("outlined.csv", lines[:OUTLINED]):
        (folder / name).write_text("file,mask,label,dose\n" + "".join(own))
    pairs = (f"{index}.nii,{index + 1}.nii\n" for index in range(0, count, 2))
    (folder / "pairs.csv").write_text("moving,fixed\n" + "".join(pairs))


def features(folder):
    """Return each feature's command, and the same work in Python for some `n_jobs`."""
    data = mo.load_dataset(folder / "all.csv")
    scans, doses = mo.load_dataset(folder / "all.csv", mask_column=[]).images, data.numbers("dose")

    def segment(jobs):
        outlines = [image.load().structures for image in data.images[:OUTLINED]]
        segmenter = mo.Segmenter(method="fusion", n_jobs=jobs)
        return segmenter.fit(scans[:OUTLINED], outlines).predict(scans)

    return {
        "measure all.csv -o measures.csv": lambda jobs: mo.measure(data, n_jobs=jobs),
        "fit all.csv -o classes": lambda jobs: mo.AutoClassifier(n_jobs=jobs).fit(
            data.images, data.labels
        ),
        "fit all.csv --target dose -o doses": lambda jobs: mo.AutoRegressor(n_jobs=jobs).fit(
            data.images, doses
        ),
        "predict classes all.csv": lambda jobs: (
            mo.load(folder / "classes").set_params(n_jobs=jobs).predict(data.images)
        ),
        "evaluate all.csv": lambda jobs: mo.evaluate(mo.AutoClassifier(), data, n_jobs=jobs),
        "register --pairs pairs.csv -o pairs": lambda jobs: mo.register_many(
            scans[::2], scans[1::2], n_jobs=jobs
        ),
        "segment outlined.csv all.csv --set method=fusion --check 0 -o found": segment,
        "atlas all.csv -o atlas": lambda jobs: mo.Atlas(n_jobs=jobs).fit(data.images),
        "compare all.csv --target dose": lambda jobs: mo.compare(data, target="dose", n_jobs=jobs),
    }


def in_shell(words, folder):
    for name in "pairs", "found":  # Or these would resume.
        shutil.rmtree(folder / name, ignore_errors=True)
    return launch(words, folder)[0]


def in_python(work, jobs, cluster=None):
    with Client(cluster) if cluster else nullcontext():
        start = time.perf_counter()
        work(jobs)
        return time.perf_counter() - start


def run():
    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with patch.dict(os.environ):  # A nanny sets its workers' variables in this process.
        cluster = LocalCluster(n_workers=2, **local)
    with cluster:
        places = ["-j", "1"], ["-j", "2"], ["--scheduler", cluster.scheduler_address]
        for study, (count, shape) in STUDIES.items():
            with tempfile.TemporaryDirectory() as small, tempfile.TemporaryDirectory() as name:
                write_study(Path(small), 20, (24,) * len(shape))
                write_study(folder := Path(name), count, shape)
                for command, work in features(Path(small)).items():  # To compile, and to import.
                    launch([*command.split(), *places[-1]], small)
                    work(1)
                for command, work in features(folder).items():
                    words = command.split() + ["--overwrite"] * (" -o " in command)
                    shell = [in_shell(words + place, folder) for place in places]
                    python = in_python(work, 1), in_python(work, 2), in_python(work, -1, cluster)
                    yield Row(
                        f"`{command}`, {study}: one core; two; Dask",
                        "shell " + "; ".join(map(duration, shell)),
                        "Python " + "; ".join(map(duration, python)),
                    )
