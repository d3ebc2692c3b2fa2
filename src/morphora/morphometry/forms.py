"""How landmarks or surfaces differ from their mean. A form is a shape together with its size."""

from collections.abc import Collection, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from morphora.atlas.atlas import Atlas
from morphora.atlas.shape_space import judge_shapes, outward_normals, shape_sizes, whitening
from morphora.atlas.shape_template import Matches, ShapeTemplate
from morphora.datasets.groups import linked_groups, merge_groups
from morphora.images.subject import Samples
from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import counted, some
from morphora.morphometry.question import Question
from morphora.numerics.arrays import Array
from morphora.workers.parallel import one_blas_thread

SIZE = "log size"
# The test of the whole shape takes the leading principal components: at most so many, and at most
# one for every so many independent subjects.
_MOST_COMPONENTS, _SUBJECTS_EACH = 20, 3
# Forms that lie closer than this share of the cohort's spread are copies.
_SAME = 1e-3


@dataclass(frozen=True, eq=False)
class Forms:
    """Measurements on a mean shape that was built without the labels.

    `fitted` are the matches of the atlas's own shapes, which may be others than these.
    """

    template: ShapeTemplate
    matches: Matches
    fitted: Matches

    @classmethod
    def measure(
        cls, atlas: Atlas, samples: Samples, name: str | None, n_jobs: int | None, notes: list[Note]
    ) -> Self:
        """Match shapes to an atlas. One that is not fitted yet is left so, and a copy is fitted."""
        own = copy(atlas).set_params(image=name or atlas.image, n_jobs=n_jobs or atlas.n_jobs)
        if atlas.is_fitted and not atlas.holds_shapes:
            raise InputError("Shapes were given, but this atlas is of images. Give images.")
        matches = own.measure(samples) if atlas.is_fitted else own.fit(list(samples)).matches_
        if not atlas.is_fitted:
            notes += own.notes_
        return cls(own.shape_template_, matches, own.matches_)

    @cached_property
    def log_sizes(self) -> Array:
        return np.asarray(np.log(shape_sizes(self.template, self.matches)))

    @cached_property
    def moves(self) -> Array:
        """`(shapes, points, d)`: how far each point lies from the template's, at size 1."""
        return np.asarray(self.matches.points - self.template.points)

    @cached_property
    def components(self) -> Array:
        """`(shapes, k)`: the scores on the leading principal components."""
        rows = whitening(self.template)(self.moves - self.moves.mean(axis=0))
        with one_blas_thread():
            vectors, lengths, _ = np.linalg.svd(rows, full_matrices=False)
        count = np.clip(np.sum(lengths > 1e-3 * lengths[0]), 1, _MOST_COMPONENTS)
        return np.asarray((vectors * lengths)[:, :count])

    def leading(self, subjects: int) -> Array:
        """Return the components that the test of the whole shape takes, for so many subjects."""
        return self.components[:, : max(subjects // _SUBJECTS_EACH, 1)]

    def local(self) -> tuple[Array, Array | None]:
        """Return a number for each shape and point, and for a surface each point's neighbours.

        On a surface it is the move along the outward normal. At a landmark it is the mean log
        distance to the nearest others, which does not depend on how the shapes were aligned.
        """
        points, faces = self.template.points, self.template.faces
        if faces is not None:
            outward = np.einsum("npd,pd->np", self.moves, outward_normals(self.template.shape))
            return outward, _neighbours(len(points), faces)
        count = min(points.shape[1] + 1, len(points) - 1)
        nearest = KDTree(points).query(points, k=list(range(2, count + 2)))[1]
        own = self.matches.points
        gaps = np.linalg.norm(own[:, nearest] - own[:, :, None], axis=-1)
        # Two landmarks may coincide, and their distance then says nothing.
        logs = np.log(gaps + 1e-3).mean(axis=-1)
        return logs - logs.mean(axis=0), None

    def copies(self) -> list[Array]:
        """List the sets of rows that have one shape and one size, in whatever pose."""
        codes = self._copy_codes
        return [np.flatnonzero(codes == code) for code in np.flatnonzero(np.bincount(codes) > 1)]

    def completed(
        self, question: Question, groups: Array | None, roles: Collection[str]
    ) -> Question:
        """Give a question its units, and the sizes if they are its "target" or a "covariate"."""
        if roles and np.ptp(self.log_sizes) < 1e-6:
            raise InputError("All shapes have one size; expected sizes that vary. Leave size out.")
        return replace(
            question,
            units=merge_groups(groups, self._copy_codes),
            include_size=False,
            labels=self.log_sizes if "target" in roles else question.labels,
            covariates=question.covariates
            | ({SIZE: self.log_sizes} if "covariate" in roles else {}),
        )

    def doubts(self, names: Sequence[str]) -> list[str]:
        """Name the shapes that do not correspond well to the template."""
        verdicts = judge_shapes(self.template, self.matches, self.fitted)
        rows = [row for row, each in enumerate(verdicts) if not each.trustworthy]
        if not rows:
            return []
        named, reason = some([names[row] for row in rows], 5), verdicts[rows[0]].reasons[0]
        return [f"Check {counted(len(rows), 'shape')}, {named}. {reason}"]

    @cached_property
    def _copy_codes(self) -> Array:
        forms = np.column_stack([self.components, self.log_sizes])
        reach = _SAME * np.sqrt(self.components.var(axis=0).sum()) + 1e-9
        pairs = KDTree(forms).query_pairs(reach, output_type="ndarray")
        return linked_groups(len(forms), *pairs.T)


def _neighbours(count: int, faces: Array) -> Array:
    """List the vertices that share an edge with each vertex. The count means none."""
    edges = faces.ravel(), np.roll(faces, 1, axis=1).ravel()
    graph = sparse.csr_array((np.ones(faces.size), edges), (count, count))
    graph = graph + graph.T
    degrees = np.diff(graph.indptr)
    beside = np.full((count, degrees.max()), count, np.uint32)
    beside[np.arange(degrees.max()) < degrees[:, None]] = graph.indices
    return beside
