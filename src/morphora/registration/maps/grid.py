"""Where an image's voxels lie, without their values."""

from dataclasses import dataclass
from functools import cached_property

from morphora.images.image import ImageLike, as_image
from morphora.numerics.arrays import Array
from morphora.registration.lattice import Lattice


@dataclass(frozen=True, eq=False)
class Grid:
    """An image's `shape` and `affine`."""

    shape: tuple[int, ...]
    affine: Array | None

    @classmethod
    def of(cls, image: ImageLike) -> "Grid":
        loaded = as_image(image)
        return cls(loaded.shape, loaded.affine)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @cached_property
    def lattice(self) -> Lattice:
        return Lattice.of(self.shape, self.affine)

    @property
    def frame(self) -> Array:
        """The map from the lattice's frame to the world."""
        return self.lattice.frame_to_world(self.affine)

    def __str__(self) -> str:
        return "×".join(map(str, self.shape))
