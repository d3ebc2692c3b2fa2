"""The default classifier on USPS, and on ten times as many images made by jitter."""

import resource
from concurrent.futures import ProcessPoolExecutor

import numpy as np

import morphora as mo
from benchmarks.classification import usps
from benchmarks.measure import Row, cpu_seconds, duration
from morphora.features.augmentation import Distorted


def run():
    (base, _, base_error), (seconds, peak, error) = map(_in_its_own_process, (1, 10))
    work = "Ten times USPS"
    yield Row(
        f"{work}: fit",
        f"{duration(seconds)}, {seconds / base:.1f}× as long",
        f"USPS {duration(base)}",
        target="≤ 15×",
        met=seconds <= 15 * base,
    )
    yield Row(f"{work}: peak memory", f"{peak / 1e9:.2f} GB", target="< 4 GB", met=peak < 4e9)
    yield Row(f"{work}: error", f"{error:.2%}", f"USPS {base_error:.2%}")


def _in_its_own_process(times):
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(_measure, times).result()


def _measure(times):
    """Return the fit's CPU time, the process's peak bytes (as Linux counts), and the test error."""
    protocol = usps()
    [(train, test)] = protocol.runs
    images, rng = protocol.take(train), np.random.default_rng(0)
    images += [Distorted(i, rng.normal(0, 0.1, (2, 3))).load().pixels for i in images * (times - 1)]
    rows = np.tile(train, times)
    mo.AutoClassifier().fit(images[:200], protocol.labels[:200])  # Compile first.
    model = mo.AutoClassifier()
    seconds, _ = cpu_seconds(lambda: model.fit(images, protocol.labels[rows], groups=rows))
    error = 1 - model.score(protocol.take(test), protocol.labels[test])
    return seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024, error
