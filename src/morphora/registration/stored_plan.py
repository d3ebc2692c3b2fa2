"""A plan that a model keeps, for images whose grids are not yet known."""

import math
from dataclasses import dataclass, replace
from typing import Self

from morphora.images.image import Image
from morphora.registration.lattice import Lattice
from morphora.registration.plan import Plan, plan_for
from morphora.registration.representation import working_lattice
from morphora.registration.settings import Settings


@dataclass(frozen=True, eq=False)
class StoredPlan:
    """The plan for a typical fixed image, with the `pitch` and `side` of its working lattice.

    Retuning a default changes neither that plan nor those that follow from it on other grids.
    """

    plan: Plan
    pitch: float
    side: float

    @classmethod
    def of(cls, settings: Settings, typical: Image) -> Self:
        lattice, _ = working_lattice(Lattice.of(typical.shape, typical.affine), settings.resolution)
        is_colour = typical.ndim == 2 and typical.n_channels == 3
        plan = plan_for(settings, lattice, typical.affine, is_colour)
        return cls(plan, lattice.pitch, lattice.side)

    def on(self, lattice: Lattice) -> Plan:
        """Keep the kernel's width in voxels, and add a level for each doubling of the side."""
        counts, more = self.plan.evaluations, int(math.log2(lattice.side / self.side))
        return replace(
            self.plan,
            kernel_width=self.plan.kernel_width * (lattice.pitch / self.pitch),
            evaluations=(counts + counts[-1:] * more)[: max(len(counts) + more, 1)],
        )
