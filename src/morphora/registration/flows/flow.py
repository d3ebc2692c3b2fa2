"""What the solver needs of a flow."""

from collections.abc import Callable
from dataclasses import dataclass

from morphora.numerics.arrays import Array
from morphora.registration.lattice import Lattice

# Takes a gradient by a function's output to the gradient by its input.
Pullback = Callable[[Array], Array]


@dataclass(frozen=True)
class Flow:
    """A way from momenta to a displacement. A state `(pairs, 2, d, points)` is points and momenta.

    Attributes
    ----------
    integrate
        Takes its input, the kernel's width and a lattice. Gives the displacement of φ⁻¹ on that
        lattice, `(pairs, d, *shape)`, and its pullback, which is exact for the discrete steps.
    gain
        The input is the velocity on the lattice times this, which is folded into the kernel for
        free. If None, the velocity changes on the way, and the input is the state.
    transport
        Takes a state and the kernel's width, and gives the state at the flow's end.
    can_fold
        Such a flow is the bare formula: it is computed at every voxel, its folds are left as they
        are, and plain arrays are not pre-aligned for it.
    is_slow_to_converge
        Allow half as many evaluations again.
    """

    integrate: Callable[[Array, float, Lattice], tuple[Array, Pullback]]
    gain: float | None
    transport: Callable[[Array, float], Array] = lambda state, _: state
    can_fold: bool = False
    is_slow_to_converge: bool = False

    @property
    def is_still(self) -> bool:
        return self.gain == 0
