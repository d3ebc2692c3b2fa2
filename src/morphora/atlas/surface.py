"""Structures as triangle meshes, for ParaView and 3D Slicer."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from scipy import ndimage

from morphora.images.image import Image
from morphora.images.surface import check_surfaces, isosurface
from morphora.io.shapes.write import MESHES_WITH_VALUES, write_mesh
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.shapes.shape import Shape


def check_surface(path: PathLike, ndim: int) -> None:
    """Refuse a surface that could not be written, before the work that leads to it."""
    if Path(path).suffix.lower() not in MESHES_WITH_VALUES:
        raise InputError(
            f"Cannot write a surface as {path}; expected a name that ends in .vtk, .vtp or .vtu."
        )
    check_surfaces(ndim)


def write_surface(
    path: PathLike,
    probabilities: Mapping[int, Array],
    template: Image,
    structure: int | None = None,
    maps: Mapping[str, Array] | None = None,
    mask: Array | None = None,
) -> None:
    """Write where one structure's probability, or each one's, crosses a half.

    Points are LPS millimetres, as Slicer assumes. Each has its structure's number, and the values
    of `maps` at the nearest voxel inside that structure, and inside `mask` if that is near.
    """
    check_surface(path, template.ndim)
    present = [number for number, each in probabilities.items() if each.max() > 0.5]
    if not present or structure not in (None, *present):
        raise InputError(
            f"The surface of {'structures' if structure is None else f'structure {structure}'} was "
            f"asked for; the template has {present or 'none'}. Give each image a label map."
        )
    points, triangles, values, count = [], [], [], 0
    for number in present if structure is None else [structure]:
        probability = probabilities[number].astype(np.float32)
        surface, corners = isosurface(probability, template.to_world)
        # A surface lies between a structure and its neighbour, whose effect may be the opposite.
        inside = probability > 0.5
        if mask is not None:
            inside &= mask | ~ndimage.binary_dilation(mask)
        nearest = ndimage.distance_transform_edt(~inside, None, False, True)
        voxels = np.rint(corners).astype(int).clip(0, np.array(template.shape) - 1)
        at = tuple(nearest[:, *voxels.T])
        own = {name: each[at].astype(np.float32) for name, each in (maps or {}).items()}
        values.append(own | {"structure": np.full(len(corners), number, np.int32)})
        points.append(surface.points)
        triangles.append(count + np.asarray(surface.faces))
        count += len(corners)
    data = {name: np.concatenate([each[name] for each in values]) for name in values[0]}
    write_mesh(Shape(np.concatenate(points), np.concatenate(triangles)), Path(path), data)
