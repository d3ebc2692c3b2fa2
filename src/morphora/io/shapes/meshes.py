"""Surfaces in the usual mesh formats.

VTK reads its own formats, and trimesh the others: on a truncated PLY file, VTK's reader ends the
whole process.
"""

import re
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from morphora.messages.errors import InputError
from morphora.messages.extras import needing
from morphora.numerics.arrays import Array
from morphora.shapes.shape import MOST_FACES, MOST_VERTICES, Shape, check_count

MOST_BYTES = 2**30
# The module of VTK, and the reader in it.
_VTK_READERS = {
    ".vtk": ("vtkIOLegacy", "vtkDataSetReader"),
    ".vtp": ("vtkIOXML", "vtkXMLPolyDataReader"),
    ".vtu": ("vtkIOXML", "vtkXMLUnstructuredGridReader"),
}
_HEADER = 4096
_VERTICES = re.compile(rb'(?:element vertex|\nPOINTS|NumberOfPoints="|^OFF)\s*(\d+)')
_FACES = re.compile(rb'(?:element face|NumberOfPolys="|^OFF\s+\d+)\s*(\d+)')


def read_mesh(path: Path) -> list[Shape]:
    """Read a surface, in LPS if the file says that it is RAS. Polygons become triangles."""
    if (size := path.stat().st_size) > MOST_BYTES:
        raise InputError(f"The file has {size:,} bytes; the limit is {MOST_BYTES:,}. Reduce it.")
    with path.open("rb") as file:
        header = file.read(_HEADER)
    _stated_count(_VERTICES, header, MOST_VERTICES, "vertices")
    polygons = _stated_count(_FACES, header, MOST_FACES, "faces")
    is_vtk = path.suffix.lower() in _VTK_READERS
    points, faces, frame = _read_by_vtk(path) if is_vtk else (*_read_by_trimesh(path), "")
    if len(faces) < polygons:
        raise InputError(f"The file states {polygons:,} faces and has fewer. It is truncated.")
    if not len(faces):
        raise InputError(
            "The file has no faces; expected a surface. If it is whole, make a mesh of its "
            "points, or save them as a table if they are landmarks."
        )
    if frame == "RAS" or b"SPACE=RAS" in header:
        points = points * [-1, -1, 1]
    return [Shape(points, faces, specimen=path.stem, source=path)]


def library(module: str) -> Any:
    with needing("mesh", "A mesh file"):
        return import_module(module)


def vtk(module: str, name: str) -> Any:
    """Return a part of VTK. Only its own module is imported, which is much quicker."""
    return getattr(library(f"vtkmodules.{module}"), name)


def run(algorithm: Any, failure: str = "The mesh is damaged, or of another format.") -> Any:
    """Run a reader, writer or filter of VTK, and raise the errors that it would only print."""
    said: list[str] = []

    def listen(_source: Any, _event: str, message: str) -> None:
        said.append(message.strip().splitlines()[-1].partition("): ")[2])

    listen.CallDataType = "string0"  # type: ignore[attr-defined]
    for each in algorithm, algorithm.GetExecutive():
        each.AddObserver("ErrorEvent", listen)
        each.AddObserver("WarningEvent", lambda *_: None)
    algorithm.Update()
    if said:
        raise InputError(f"{failure} VTK says: {said[0][:200]}")
    return algorithm


def filtered(mesh: Any, module: str, name: str) -> Any:
    algorithm = vtk(module, name)()
    algorithm.SetInputData(mesh)
    return run(algorithm).GetOutput()


def _stated_count(pattern: re.Pattern[bytes], header: bytes, most: int, things: str) -> int:
    count = int(found[1]) if (found := pattern.search(header)) else 0
    check_count(count, most, things)
    return count


def _read_by_trimesh(path: Path) -> tuple[Array, Array]:
    options = {"skip_materials": True, "maintain_order": True, "fix_texture": False}
    mesh = library("trimesh").load_mesh(path, process=False, **options)
    if path.suffix.lower() != ".stl":
        return mesh.vertices, mesh.faces
    # STL repeats a vertex in each of its triangles.
    rows = np.ascontiguousarray(mesh.vertices + 0.0).view("V24").ravel()
    _, first, places = np.unique(rows, return_index=True, return_inverse=True)
    return mesh.vertices[first], places[mesh.faces]


def _read_by_vtk(path: Path) -> tuple[Array, Array, str]:
    """Return the points, the triangles, and the frame if it is among the file's own values."""
    reader = vtk(*_VTK_READERS[path.suffix.lower()])()
    reader.SetFileName(str(path))
    mesh = run(reader).GetOutput()
    if mesh is None or not mesh.IsA("vtkPointSet") or not mesh.GetNumberOfCells():
        return np.zeros((0, 3)), np.zeros((0, 3)), ""
    to_numpy = vtk("util.numpy_support", "vtk_to_numpy")
    stated = mesh.GetFieldData().GetAbstractArray("SPACE")
    frame = str(stated.GetValue(0)) if stated else ""
    is_surface = mesh.IsA("vtkPolyData")
    # VTK's filters trust the corners that a file names.
    for cells in (mesh.GetPolys(), mesh.GetStrips()) if is_surface else (mesh.GetCells(),):
        corners = to_numpy(cells.GetConnectivityArray())
        if not cells.IsValid() or ((corners < 0) | (corners >= mesh.GetNumberOfPoints())).any():
            raise InputError("A face names a vertex that the file lacks. It is damaged.")
    if not is_surface:
        mesh = filtered(mesh, "vtkFiltersGeometry", "vtkGeometryFilter")
    if mesh.GetNumberOfStrips() or mesh.GetPolys().IsHomogeneous() != 3:
        mesh = filtered(mesh, "vtkFiltersCore", "vtkTriangleFilter")
    faces = to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return to_numpy(mesh.GetPoints().GetData()), faces, frame
