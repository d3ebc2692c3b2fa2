"""How images differ from a template."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import groupby

import numpy as np

from morphora.atlas.oversampling import evenly_blurred
from morphora.atlas.population import find_momenta
from morphora.atlas.scans import Scans
from morphora.atlas.structures import channel_codes
from morphora.numerics.arrays import Array
from morphora.numerics.sampling import determinants
from morphora.registration.control_points import ControlPoints
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.solver import forward_displacement
from morphora.workers.parallel import spread


@dataclass(frozen=True)
class Measurement:
    """How some images differ from a template, in its space.

    `momenta` is `(images, points, d)`. `log_jacobians` is `(images, *shape)`, negative where the
    image is smaller. Both leave out the pre-alignment, whose log volume is in `log_sizes`, and
    whose matrices, from the template's frame to each image's, are `alignments`, if it has any.
    """

    momenta: Array
    log_jacobians: Array
    log_sizes: Array
    alignments: Array


def measure(
    scans: Scans,
    template: Array | dict[int, Array],
    control: ControlPoints,
    with_jacobians: bool,
    n_jobs: int | None,
) -> Measurement:
    """Register a template to each image: its pixels, or else its structures' probabilities."""
    work = partial(_measure_batch, template, control, with_jacobians)
    batches = spread(work, [scans[rows] for rows in scans.batches()], n_jobs, "Registering")
    parts = [part for batch in batches for part in batch]
    return Measurement(*map(np.concatenate, zip(*parts, strict=True)))


def _measure_batch(
    template: Array | dict[int, Array], control: ControlPoints, with_jacobians: bool, scans: Scans
) -> list[tuple[Array, ...]]:
    if not isinstance(template, dict):
        return [_measure(Stack(template, scans.lattice), control, with_jacobians, scans)]
    parts, maps = [], np.array(list(template.values()))
    # A structure that an outline omits is left out of the template, or it would be squeezed flat.
    for omitted, rows in groupby(range(len(scans.images)), scans.not_outlined):
        codes = channel_codes(len(maps)) * np.array([number not in omitted for number in template])
        drawn = Stack(np.tensordot(codes, maps, 1)[None], scans.lattice)
        parts.append(_measure(drawn, control, with_jacobians, scans[np.array(list(rows))]))
    return parts


def _measure(
    template: Stack, control: ControlPoints, with_jacobians: bool, scans: Scans
) -> tuple[Array, ...]:
    count, lattice, plan = len(scans.images), template.lattice, scans.plan
    log_sizes, log_jacobians, alignments = np.zeros(count), np.empty(0), np.empty(0)
    if plan.prealign != "none":
        alignments, _ = scans.align(template.pixels)
        scans = replace(scans, alignments=alignments)
        log_sizes = np.log(np.linalg.det(alignments))
    indices = np.stack([np.zeros(count, int), np.arange(count)], axis=1)
    factor = scans.recipe.oversampling
    pairs = evenly_blurred(Pairs.aligned(template, scans.load(factor), indices), factor)
    momenta = find_momenta(pairs, control, plan)
    if with_jacobians:
        forward = forward_displacement(control, plan, momenta, lattice)
        local = determinants(forward, lattice.spacing)
        log_jacobians = np.log(np.maximum(local, scans.recipe.least_determinant))
    return momenta.astype(np.float32), log_jacobians, log_sizes, alignments
