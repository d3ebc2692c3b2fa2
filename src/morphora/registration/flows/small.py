"""The small deformation `φ⁻¹(x) = x - v(x)` (Tirpankar 2013)."""

from morphora.numerics.arrays import Array
from morphora.registration.flows.flow import Flow, Pullback
from morphora.registration.lattice import Lattice


def _unchanged(step: Array, _width: float, _lattice: Lattice) -> tuple[Array, Pullback]:
    return step, lambda cotangent: cotangent


SMALL = Flow(_unchanged, gain=-1.0, can_fold=True)
