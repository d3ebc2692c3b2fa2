"""Read the transforms of ITK, ANTs and Slicer, through SimpleITK."""

from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.points import flip
from morphora.io.read import read_image
from morphora.messages.errors import InputError
from morphora.messages.extras import needing
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.registration.maps import itk_files
from morphora.registration.maps.grid import Grid
from morphora.registration.maps.itk import ItkTransform
from morphora.registration.maps.transform import Transform

_SUFFIXES = (*itk_files.MATRIX_SUFFIXES, ".h5", ".hdf5", ".hdf")
_RAS_VECTORS = 1006  # NIfTI's intent code for displacements, which ITK turns into LPS as it reads.
# A B-spline is sampled at up to so many nodes, with between these many along a cell of its mesh.
_MOST_NODES, _NODES_PER_CELL = 2**21, (4, 24)


def read_transform(path: PathLike) -> Transform:
    """Read ITK's transform (`.h5`, `.mat`, `.tfm`, `.txt`), or its field (an image of vectors).

    The file may hold a linear map, a B-spline, a field, or a composite of these. It acts on images
    as it would in ITK. Only a field has a grid, so for the others `apply` needs `onto`.

    Examples
    --------
    >>> import morphora as mo
    >>> digit = mo.read_image("new/01.png")
    >>> mo.register(digit, digit).export_affine("affine.mat")
    >>> mo.read_transform("affine.mat").apply(digit, onto=digit).shape == digit.shape
    True
    """
    path = Path(path)
    if path.suffix.lower() in _SUFFIXES:
        return _read_with_itk(path)
    image = read_image(path)
    if image.n_channels != image.ndim or image.affine is None or image.bit_range:
        raise InputError(
            f"{path} is an image with {image.n_channels} values a voxel; expected a registration, "
            f"a matrix or a field of vectors with {image.ndim}."
        )
    is_ras = path.name.lower().endswith((".nii", ".nii.gz")) and _intent(path) == _RAS_VECTORS
    return _field(image.planes, Grid.of(image), is_ras)


def _read_with_itk(path: Path) -> Transform:
    if not path.is_file():
        raise InputError(f"{path} does not exist. Check the path.")
    with needing("itk", f"The transform {path}"):
        import SimpleITK
    try:
        whole = SimpleITK.ReadTransform(str(path)).Downcast()
        parts = [whole]
        if isinstance(whole, SimpleITK.CompositeTransform) and not whole.IsLinear():
            whole.FlattenTransform()
            parts = [whole.GetNthTransform(k) for k in range(whole.GetNumberOfTransforms())]
        # ITK carries a point by the last part first, so an image goes through them in order.
        steps: list[Transform] = [_converted(part.Downcast()) for part in parts]
    except (RuntimeError, ValueError) as error:
        cause = str(error).strip().splitlines()[-1].rpartition("ERROR: ")[2].strip(" .")
        raise InputError(
            f"{path} holds no transform that ITK reads ({cause}); expected a file from ITK, ANTs, "
            "Slicer or export_affine. Convert FSL's matrices, as with c3d_affine_tool. For "
            "elastix's parameter files, give the field that `transformix -def all` writes."
        ) from error
    return reduce(Transform.then, steps)


def _converted(part: Any) -> ItkTransform:
    import SimpleITK

    ndim = part.GetDimension()
    if part.IsLinear():
        origin, *ends = np.array([part.TransformPoint(x) for x in np.eye(ndim + 1, ndim, -1)])
        matrix = np.eye(ndim + 1)
        matrix[:-1] = np.column_stack([*(ends - origin), origin])
        if not (np.isfinite(matrix).all() and np.linalg.det(matrix)):
            raise ValueError("its matrix has no inverse")
        return ItkTransform(matrix)
    is_spline = isinstance(part, SimpleITK.BSplineTransform)
    if not is_spline and not isinstance(part, SimpleITK.DisplacementFieldTransform):
        raise ValueError(f"a {part.GetName()} is not linear, a B-spline or a field")
    image = _sampled(part) if is_spline else part.GetDisplacementField()
    placed = np.eye(ndim + 1)
    placed[:-1, :-1] = np.reshape(image.GetDirection(), (ndim, ndim)) * image.GetSpacing()
    placed[:-1, -1] = image.GetOrigin()
    vectors = np.asarray(SimpleITK.GetArrayViewFromImage(image).T, np.float32)
    if not np.isfinite(vectors).all():
        raise ValueError("its displacements are not all finite")
    return _field(vectors, Grid(image.GetSize(), flip(ndim) @ placed), names_grid=not is_spline)


def _sampled(spline: Any) -> Any:
    """Return a B-spline's displacements over its domain. Beyond that it moves nothing."""
    import SimpleITK

    cells, ndim = np.array(spline.GetTransformDomainMeshSize()), spline.GetDimension()
    steps = cells * int(np.clip((_MOST_NODES / cells.prod()) ** (1 / ndim), *_NODES_PER_CELL))
    direction = spline.GetTransformDomainDirection()
    extent = np.array(spline.GetTransformDomainPhysicalDimensions())
    # Just inside the domain, so that rounding puts no node beyond it.
    margin = 1e-6 * extent
    origin = spline.GetTransformDomainOrigin() + np.reshape(direction, (ndim, ndim)) @ margin
    grid = (steps + 1).tolist(), origin.tolist(), ((extent - 2 * margin) / steps).tolist()
    kind = SimpleITK.sitkVectorFloat32
    return SimpleITK.TransformToDisplacementField(spline, kind, *grid, direction)


def _field(
    vectors: Array, grid: Grid, is_ras: bool = False, names_grid: bool = True
) -> ItkTransform:
    frame = itk_files.world_to_itk(grid) @ grid.frame
    to_frame = np.linalg.inv(frame) @ (flip(grid.ndim) if is_ras else np.eye(grid.ndim + 1))
    field = np.tensordot(to_frame[:-1, :-1].astype(np.float32), vectors, 1)
    return ItkTransform(frame, field, grid, names_grid)


def _intent(path: Path) -> int:
    import nibabel

    return int(nibabel.load(path).header["intent_code"])  # type: ignore[index]
