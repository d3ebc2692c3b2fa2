"""Registration of stacks by settings."""

from morphora.numerics.arrays import Array
from morphora.registration.lattice import Lattice
from morphora.registration.plan import plan_for
from morphora.registration.settings import Settings
from morphora.registration.stacks import Deformations as Matches
from morphora.registration.stacks import batch_size, register_stacks

__all__ = ["Matches", "batch_size", "match"]


def match(movings: Array, fixeds: Array, settings: Settings, pairs: Array | None = None) -> Matches:
    return register_stacks(movings, fixeds, plan_for(settings, Lattice.of(fixeds.shape[2:])), pairs)
