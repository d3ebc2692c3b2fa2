"""The exponential of a velocity that does not change: `φ = exp(v)`."""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.numerics.sampling import Warp
from morphora.registration.flows.flow import Flow, Pullback
from morphora.registration.lattice import Lattice, place_on_itself

_SQUARINGS = 2


def _exponential(step: Array, _width: float, lattice: Lattice) -> tuple[Array, Pullback]:
    """Return `exp(-v)` by scaling and squaring, from one step of the scaled velocity.

    The first step follows the midpoint rule, which is worth two further squarings.
    """
    pairs = np.arange(len(step))
    halfway = Warp(step, place_on_itself(lattice, 0.5), pairs)
    displacement = halfway.sample(step)
    squarings = []
    for _ in range(_SQUARINGS):
        squarings.append(Warp(displacement, place_on_itself(lattice), pairs))
        displacement = squarings[-1].sample(displacement, plus=displacement)

    def pullback(cotangent: Array) -> Array:
        for warp in reversed(squarings):
            earlier = warp.slope(warp.displacement, cotangent, plus=cotangent)
            warp.splat(cotangent, earlier)
            cotangent = earlier
        gradient = halfway.slope(step, cotangent)
        halfway.splat(cotangent, gradient)
        return gradient

    return displacement, pullback


STATIONARY = Flow(_exponential, gain=-(0.5**_SQUARINGS))
