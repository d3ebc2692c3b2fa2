"""A set of images against one template: aligning them, and measuring how they differ from it."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from morphora.atlas.study import Batch, Study
from morphora.atlas.subjects import Subjects, template_lattice
from morphora.images.preparation import Preparation
from morphora.numerics.arrays import Array
from morphora.numerics.sampling import determinants
from morphora.registration.control_points import ControlPoints
from morphora.registration.lattice import Lattice
from morphora.registration.linear.motion import about, rotations, shifted
from morphora.registration.match import batch_size, match_pairs
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.settings import Settings
from morphora.registration.solver import forward_displacement
from morphora.runtime.parallel import chunks, spread

_ALIGNMENT_ROUNDS = 2
_LEAST_DETERMINANT = 0.01


@dataclass(frozen=True)
class Morphometry:
    """How some subjects differ from a template, in its space.

    `momenta` is `(subjects, points, d)`. `log_jacobians` is `(subjects, *shape)`, negative where
    the subject is smaller. Both leave out the pre-alignment, whose log volume is in `log_sizes`.
    """

    momenta: Array
    log_jacobians: Array
    log_sizes: Array


@dataclass(frozen=True)
class Cohort:
    """`settings` has no "auto" left in it."""

    images: list[Any]
    preparation: Preparation
    settings: Settings
    n_jobs: int | None

    def study(self, alignments: Array | None) -> Study:
        batches = [Batch(subjects.load, rows) for rows, subjects in self._batches(alignments)]
        assignment, lattice = (
            np.zeros(len(self.images), np.intp),
            template_lattice(self.preparation),
        )
        return Study(batches, assignment, lattice, self.settings, self.n_jobs)

    def align(self) -> Array | None:
        """Align the images to their average, and again to the sharper average that this gives."""
        alignments, kind = None, self.settings.prealign
        for _ in range(_ALIGNMENT_ROUNDS if kind != "none" else 0):
            study = self.study(alignments)
            align = partial(Subjects.align, template=study.means()[0], settings=self.settings)
            found, middles = map(np.concatenate, zip(*self._map(align, "Aligning"), strict=True))
            alignments = found @ _unbiasing(found, middles, study.lattice, kind)
        return alignments

    def measure(self, template: Stack, control: ControlPoints, with_jacobians: bool) -> Morphometry:
        work = partial(_measure, template, control, self.settings, with_jacobians)
        return Morphometry(*map(np.concatenate, zip(*self._map(work, "Registering"), strict=True)))

    def _batches(self, alignments: Array | None) -> list[tuple[slice, Subjects]]:
        in_world, batches = self.settings.prealign == "none", []
        for rows in chunks(len(self.images), batch_size(template_lattice(self.preparation).size)):
            known = None if alignments is None else alignments[rows]
            batches.append((rows, Subjects(self.images[rows], self.preparation, in_world, known)))
        return batches

    def _map(self, work: Any, label: str) -> list[Any]:
        items = [subjects for _, subjects in self._batches(None)]
        return list(spread(work, items, self.n_jobs, label))


def _unbiasing(alignments: Array, middles: Array, lattice: Lattice, kind: str) -> Array:
    """Return the change of frame that gives the template a typical pose, size and form."""
    linear, change = alignments[:, :-1, :-1], np.eye(lattice.ndim)
    if kind == "affine":
        values, vectors = np.linalg.eigh((linear.swapaxes(1, 2) @ linear).mean(axis=0))
        change = vectors / np.sqrt(values) @ vectors.T
    turn = rotations((linear @ change).mean(axis=0))
    if np.linalg.det(turn) > 0:  # Poses that lie all around have no mean.
        change = change @ turn.T
    change /= np.exp(np.log(np.linalg.det(linear @ change)).mean() / lattice.ndim)
    middle = lattice.extent[None] / 2
    seen = np.linalg.solve(linear, (middles - alignments[:, :-1, -1])[..., None])[..., 0]
    # The median, since one stray scan must not pull the template out of the others' reach.
    return np.asarray(shifted(np.median(seen, axis=0) - middle) @ about(middle, change[None]))


def _measure(
    template: Stack,
    control: ControlPoints,
    settings: Settings,
    with_jacobians: bool,
    subjects: Subjects,
) -> tuple[Array, Array, Array]:
    count, lattice = len(subjects.images), template.lattice
    log_sizes, log_jacobians = np.zeros(count), np.empty(0)
    if settings.prealign != "none":
        alignments, _ = subjects.align(template.pixels, settings)
        subjects = replace(subjects, alignments=alignments)
        log_sizes = np.log(np.linalg.det(alignments))
    indices = np.stack([np.zeros(count, int), np.arange(count)], axis=1)
    pairs = Pairs.aligned(template, subjects.load(), indices)
    momenta = match_pairs(pairs, control, settings).momenta
    if with_jacobians:
        forward = forward_displacement(control, settings.deformation, momenta, lattice)
        local = determinants(forward, lattice.spacing)
        log_jacobians = np.log(np.maximum(local, _LEAST_DETERMINANT))
    return momenta.astype(np.float32), log_jacobians, log_sizes
