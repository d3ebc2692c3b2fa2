"""Registration on two cores, and the memory that two large CT scans take.

With `n_jobs=2`, one thread of a batch hands its arithmetic to a second process. The first row
includes the start of that process, and the later rows find it running.
"""

import resource
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context

import numpy as np
from scipy import ndimage

import morphora as mo
from benchmarks.measure import Row, data_folder, duration
from benchmarks.pairs import Case


def seconds(work: Callable[[], object], repeats: int) -> float:
    times = []
    for _ in range(repeats):
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return min(times)


def on_two_cores(
    name: str, work: Callable[[int], object], repeats: int, target: float | None = None
) -> Row:
    two, one = (seconds(lambda jobs=jobs: work(jobs), repeats) for jobs in (2, 1))
    peer = f"one thread: {duration(one)}"
    verdict = (f"{target}×", one / two >= target) if target else ()
    return Row(name, duration(two), peer, one / two, *verdict)


def batch(name: str, copies: int) -> Callable[[int], object]:
    case = Case.load(name)
    pairs = [*case.moving] * copies, [*case.fixed] * copies
    return lambda jobs: mo.register_many(*pairs, n_jobs=jobs)


def first_batch() -> Row:
    batch("hippocampus", 1)(1)  # This loads the compiled code, and starts no process.
    return on_two_cores("100 pairs of hippocampi, with the start", batch("hippocampus", 10), 1)


def large_pair() -> tuple[float, float]:
    """Register the brains, enlarged to the size and the units of a CT. Return seconds and GB."""
    case, affine = Case.load("brain"), np.diag([0.7, 0.7, 1.0, 1.0])

    def enlarged(pixels: np.ndarray) -> mo.Image:
        units = np.int16(1100 * pixels - 1000)
        return mo.Image(ndimage.zoom(units, (4, 4, 300 / 128), order=0), affine)

    images = enlarged(case.moving[0]), enlarged(case.fixed[0])
    spent = seconds(lambda: mo.register(*images, n_jobs=2).warped, 1)
    return spent, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def on_cores() -> Iterator[Row]:
    yield first_batch()
    yield on_two_cores("20 pairs of hippocampi", batch("hippocampus", 2), 3, 1.7)
    yield on_two_cores("5,000 pairs of digits", batch("digits", 10), 3, 1.7)
    case = Case.load("brain")
    pair = case.moving[0], case.fixed[0]
    yield on_two_cores(
        "128³ pair", lambda jobs: mo.register(*pair, n_jobs=jobs).displacement, 3, 1.9
    )
    images = mo.load_dataset(data_folder() / "hippocampus/images", labelled=False).images
    yield on_two_cores("atlas of 60 hippocampi", lambda j: mo.Atlas(n_jobs=j).fit(images), 2, 1.9)


def run() -> Iterator[Row]:
    yield from on_cores()
    with ProcessPoolExecutor(1, get_context("spawn")) as fresh:
        spent, peak = fresh.submit(large_pair).result()
    ours = f"{duration(spent)}, {peak:.2f} GB"
    yield Row("two CT scans of 512×512×300", ours, target="3 GB", met=peak <= 3)
