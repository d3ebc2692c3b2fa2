"""The surface of a structure in a volume, by marching cubes."""

from importlib import import_module

import numpy as np

from morphora.images.handles import as_image
from morphora.images.image import Image, ImageLike
from morphora.images.points import flip
from morphora.messages.errors import InputError
from morphora.messages.extras import needing
from morphora.messages.wording import some
from morphora.numerics.arrays import Array
from morphora.shapes.shape import Shape

# Smoothing takes the steps out of the voxels' edges, and no voxel may cross the surface by it.
_SMOOTHING, _CLEARANCE, _MARGIN = 1.0, 0.05, 4


def structure_surface(labels: ImageLike, structure: int | str | None = None) -> Shape:
    """Return the surface of one structure of a label map, or of all its structures as one.

    The points are LPS millimetres, as in Slicer's models. This needs the extra `morphora[mesh]`.

    Parameters
    ----------
    labels
        A 3-D label map, or an image that has one.
    structure
        Its number or its name.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> cube = np.pad(np.ones((6, 6, 6), int), 2)
    >>> mo.structure_surface(cube).is_surface
    True
    """
    from scipy import ndimage

    image = as_image(labels)
    check_surfaces(image.ndim)
    outline = image.drawn or Image.of_labels(image.numbers).drawn
    known = {} if outline is None else {k: outline.names.get(k, "") for k in outline.numbers()}
    chosen = [k for k, name in known.items() if structure in (None, k, name)]
    if outline is None or not chosen:
        present = some([f"{k} {name}".strip() for k, name in known.items()], 20) or "none"
        wanted = "a structure" if structure is None else f"the structure {structure!r}"
        raise InputError(f"The surface of {wanted} was asked for; the label map has {present}.")
    inside = outline.labels > 0 if structure is None else outline.extent(chosen[0])
    [box] = ndimage.find_objects(inside.view(np.uint8))
    inside = np.pad(inside[box], _MARGIN)
    smooth = ndimage.gaussian_filter(inside.astype(np.float32), _SMOOTHING)
    level = np.where(inside, smooth.clip(0.5 + _CLEARANCE), smooth.clip(None, 0.5 - _CLEARANCE))
    to_world = image.to_world.copy()
    to_world[:3, 3] += to_world[:3, :3] @ [part.start - _MARGIN for part in box]
    return isosurface(level, to_world)[0]


def check_surfaces(ndim: int) -> None:
    """Refuse a surface that could not be made, before the work that leads to it."""
    if ndim != 3:
        raise InputError("A surface was asked of pictures; expected volumes.")
    with needing("mesh", "A surface"):
        import_module("skimage")
        import_module("vtkmodules")


def isosurface(values: Array, to_world: Array) -> tuple[Shape, Array]:
    """Return where values cross a half, in LPS and facing outward, and its vertices as indices."""
    from skimage.measure import marching_cubes

    corners, faces, _, _ = marching_cubes(np.pad(values, 1), 0.5, allow_degenerate=False)
    corners -= 1
    to_lps = flip(3) @ to_world
    points = corners @ to_lps[:3, :3].T + to_lps[:3, 3]
    return Shape(points, faces[:, ::-1] if np.linalg.det(to_lps) > 0 else faces), corners
