"""ITK's files of matrices and fields, and the space in which ITK and ANTs see an image.

ITK's points are LPS millimetres. Its transforms run as ours do, from fixed to moving points.
"""

from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.points import flip
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.persistence.atomic import atomic_write
from morphora.registration.maps.grid import Grid

MATRIX_SUFFIXES = (".mat", ".tfm", ".txt")
_VECTORS = 1007  # NIfTI's intent code for vectors that are taken as they are.
_MOST_SHEAR = 1e-3


def index_to_itk(grid: Grid) -> Array:
    """Return where ITK puts each voxel, when it reads the same file or array."""
    cause = grid.itk_affine
    if isinstance(cause, np.ndarray):
        return cause
    if cause is None and grid.affine is None:
        return np.eye(grid.ndim + 1)[[*range(grid.ndim)[::-1], -1]]
    if cause is None:
        axes = grid.frame[:-1, :-1]
        if np.abs(axes.T @ axes - np.eye(grid.ndim)).max() < _MOST_SHEAR:
            return np.asarray(flip(grid.ndim) @ grid.to_world)
        cause = "its grid is sheared, as by a tilted gantry"
    raise InputError(
        f"ITK would misplace an image of this transform: {cause}. Carry images with apply, or "
        "first put the image on a grid that both read alike."
    )


def world_to_itk(grid: Grid) -> Array:
    return np.asarray(index_to_itk(grid) @ np.linalg.inv(grid.to_world))


def write_field(vectors: Array, grid: Grid, path: PathLike) -> None:
    """Write LPS vectors `(d, *shape)` as a NIfTI."""
    import nibabel

    ndim, placed = grid.ndim, flip(grid.ndim) @ index_to_itk(grid)
    order = list(range(ndim))[:: -1 if grid.affine is None else 1]  # As ITK orders an array's axes.
    values = np.moveaxis(vectors, 0, -1).transpose(*order, ndim)
    affine = np.eye(4)
    affine[np.ix_(*[[*range(ndim), 3]] * 2)] = placed[:, [*order, ndim]]
    volume: Any = nibabel.Nifti1Image(np.expand_dims(values, tuple(range(ndim, 4))), affine)
    volume.set_qform(affine, code="aligned")
    volume.header.set_xyzt_units("mm")
    volume.header.set_intent(_VECTORS)
    with atomic_write(path) as temporary:
        nibabel.save(volume, temporary)


def write_matrix(matrix: Array, path: PathLike) -> None:
    """Write an LPS matrix as MATLAB's format, which ANTs uses, or as ITK's text."""
    from scipy.io import savemat

    if (suffix := Path(path).suffix.lower()) not in MATRIX_SUFFIXES:
        raise InputError(
            f"The name {path} has no known ending; expected it to end in .mat, .tfm or .txt."
        )
    ndim = len(matrix) - 1
    kind, centre = f"AffineTransform_double_{ndim}_{ndim}", [0.0] * ndim
    numbers = np.append(matrix[:-1, :-1], matrix[:-1, -1]).astype(float).tolist()
    with atomic_write(path) as temporary:
        if suffix == ".mat":
            savemat(temporary, {kind: numbers, "fixed": centre}, format="4", oned_as="column")
        else:
            temporary.write_text(
                f"#Insight Transform File V1.0\n#Transform 0\nTransform: {kind}\n"
                f"Parameters: {' '.join(map(str, numbers))}\n"
                f"FixedParameters: {' '.join(map(str, centre))}\n"
            )
