"""Registration's kernels against what one core can multiply, and what it can copy.

The limit of a kernel is the slower of its arithmetic at the rate of a large matrix product and its
bytes at the rate of a large copy.
"""

from collections.abc import Iterator

import numpy as np
from scipy.ndimage import gaussian_filter

from benchmarks.measure import Row, cpu_seconds, duration
from morphora.numerics.sampling import Warp, determinants
from morphora.registration.kernels import hamiltonian
from morphora.registration.lattice import Lattice, enlarge, place_on_itself


def run() -> Iterator[Row]:
    rng, only = np.random.default_rng(0), np.arange(1)
    fine = Lattice.of((128,) * 3)
    coarse = fine.coarser(2.5)
    nodes = gaussian_filter(20 * rng.normal(size=(1, 3, *coarse.shape)), (0, 0, 2, 2, 2)).astype(
        "f4"
    )
    field, image = enlarge(nodes, coarse, fine), rng.random((1, 1, *fine.shape), np.float32)
    other, out = image[..., ::-1].copy(), np.zeros_like(field)
    warp, matrix = Warp(field, place_on_itself(fine), only), rng.random((1024, 1024), np.float32)
    operations = 2 * 1024**3 / cpu_seconds(lambda: matrix @ matrix, 9)[0]
    bandwidth = 2 * field.nbytes / cpu_seconds(lambda: np.copyto(out, field), 9)[0]
    yield Row("One core", f"{operations / 1e9:.0f} GFLOP/s in float32, {bandwidth / 1e9:.0f} GB/s")

    state = rng.normal(size=(1, 2, 3, 1448)).astype(np.float32)  # As many pairs as 128³ has voxels.
    # Each kernel's call, and its operations and bytes for each voxel or pair of points.
    for name, (work, flops, traffic) in {
        "Cubic enlargement of a field": (lambda: enlarge(nodes, coarse, fine), 37, 13),
        "Sampling an image": (lambda: warp.sample(image), 80, 20),
        "Squared difference and gradient": (
            lambda: warp.squared_difference(image, other, only, None),
            120,
            32,
        ),
        "Composing two fields": (lambda: warp.sample(field, plus=field), 125, 24),
        "Splatting a field": (lambda: warp.splat(field, out), 130, 36),
        "Jacobian determinants": (lambda: determinants(field, fine.spacing), 35, 16),
        "Forces between 1,448 points": (lambda: hamiltonian.rates(state, 4.0), 45, 0),
    }.items():
        seconds, _ = cpu_seconds(work, 9)
        by_arithmetic, by_memory = fine.size * flops / operations, fine.size * traffic / bandwidth
        limit, bound = max((by_arithmetic, "arithmetic"), (by_memory, "memory"))
        yield Row(name, duration(seconds), f"{bound} limit: {duration(limit)}", seconds / limit)
