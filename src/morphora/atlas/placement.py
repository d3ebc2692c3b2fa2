"""One image in the space of an atlas."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from morphora.atlas.scans import Scans
from morphora.images.image import Image
from morphora.images.outline import Outline
from morphora.numerics.arrays import Array
from morphora.registration.control_points import ControlPoints
from morphora.registration.maps.grid import Grid
from morphora.registration.result import Registration
from morphora.registration.solver import forward_displacement
from morphora.registration.verdict import Verdict

# The Dice, over all structures together, that is commonly called good.
_LEAST_OVERLAP = 0.7


@dataclass(frozen=True, eq=False)
class Placement:
    """What `Atlas.place` gives for an image. Its maps are computed at each request, and not kept.

    Attributes
    ----------
    momenta
        `(points, d)`, which carry the template to the image after pre-alignment.
    scores
        Where it lies along each of the atlas's modes, in standard deviations.
    distance, is_outlier
        How far its shape lies from the mean, and whether that is far outside the range of the
        atlas's own images. A distance of 1 is typical of those images.

    Examples
    --------
    >>> import morphora as mo
    >>> threes = mo.load_dataset("digits/").images[:8]
    >>> atlas = mo.Atlas().fit(threes)
    >>> [placed] = atlas.place([mo.read_image("digits/3/20.png")])
    >>> len(placed.scores) == len(atlas.modes_), placed.log_jacobian.shape
    (True, (16, 16))
    """

    momenta: Array = field(repr=False)
    scores: Array
    distance: float
    is_outlier: bool
    _scan: Scans = field(repr=False)
    _template: Image = field(repr=False)
    _control: ControlPoints = field(repr=False)
    _outlines: Array | None = field(repr=False)

    @cached_property
    def verdict(self) -> Verdict:
        """Whether its registration looks trustworthy, and why not.

        An atlas that aligns label maps never tries to line up the edges within a structure. So it
        is judged by how its structures overlap.
        """
        if self._outlines is None:
            return self.registration.verdict
        own, usual = np.asarray(self.structures), self._outlines
        shared = np.count_nonzero((own == usual) & (usual > 0))
        dice = 2 * shared / (np.count_nonzero(own) + np.count_nonzero(usual) or 1)
        reason = (
            f"Its structures overlap the template's with a Dice of only {dice:.2f}. Check its "
            "label map's numbers, and the image's orientation."
        )
        score = float(np.interp(dice, [0, _LEAST_OVERLAP, 1], [0, 0.5, 1]))
        return Verdict(score, [reason] * (score < 0.5))

    @property
    def registration(self) -> Registration:
        """The image (moving) onto the template (fixed), with its field."""
        scan, source = self._scan, self._source
        frame = Grid.of(self._template).frame
        return Registration(
            moving=source,
            fixed=self._template,
            flow=forward_displacement(self._control, scan.plan, self.momenta[None], scan.lattice)[
                0
            ],
            alignment=np.linalg.inv(Grid.of(source).frame) @ scan.to_source(0),
            momenta=-self.momenta,
            control_points=self._control.positions + frame[:-1, -1],
            energies=np.empty(0),
            stop_reason="placed in an atlas",
            regularization=scan.plan.regularization or np.nan,
            plan=scan.plan,
        )

    @property
    def image(self) -> Image:
        """The image on the template's grid, in its own intensities."""
        return self.registration.warped_image

    @property
    def structures(self) -> Array | None:
        """Its label map on the template's grid, if it has one."""
        outline = self.outline
        return None if outline is None else outline.labels

    @property
    def outline(self) -> Outline | None:
        """The same label map, with the structures' names. They are numbered as the atlas's are."""
        if (own := self._scan.outline_of(self._source)) is None:
            return None
        carry = self.registration.apply
        return own.with_arrays({name: carry(part, True) for name, part in own.arrays().items()})

    @property
    def log_jacobian(self) -> Array:
        """The log of the ratio of its local size to the template's, overall size included."""
        least = self._scan.recipe.least_determinant
        return np.asarray(np.log(np.maximum(self.registration.jacobian_determinant, least)))

    @property
    def _source(self) -> Image:
        """The image, with an affine just if the template has one, as a registration needs."""
        image = self._scan.images[0].load()
        if self._template.affine is None or image.affine is not None:
            return image
        return image.placed(np.eye(image.ndim + 1))
