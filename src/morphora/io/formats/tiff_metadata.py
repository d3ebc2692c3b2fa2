"""What ImageJ, OME and slide scanners say of a TIFF: sizes, calibration and linked files."""

import math
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from morphora.io.formats import geometry
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

# The planes that an OME description may list. The library makes a list of them all at once.
MOST_PLANES = 2**20
SLIDES = ("svs", "ndpi", "scn", "qpi", "bif", "philips")
_RESOLUTION_UNITS = {2: "inch", 3: "cm"}
# ImageJ's calibration functions by their number, of the stored value and the coefficients.
_CALIBRATIONS: dict[int, Callable[[Array, list[float]], Any]] = {
    **dict.fromkeys(range(4), lambda x, c: np.polyval(c[::-1], x)),
    4: lambda x, c: c[0] * np.exp(c[1] * x),
    5: lambda x, c: c[0] * x ** c[1],
    6: lambda x, c: c[0] * np.log(c[1] * np.maximum(x, 0.5)),
    7: lambda x, c: c[3] + (c[0] - c[3]) / (1 + (x / c[2]) ** c[1]),
    11: lambda x, c: c[0] * np.exp(-c[1] * x) + c[2],
    21: lambda x, _: np.log10(255 / np.minimum(np.maximum(255 - x, 0.5), 255)),
}


def description(tiff: Any, path: Path) -> str | None:
    """Return a file's OME-XML, from its companion or first file if it only points there."""
    import tifffile

    own: str | None = tiff.ome_metadata
    pointer = own and "BinaryOnly" in own and ElementTree.fromstring(own).find("{*}BinaryOnly")
    if not isinstance(pointer, ElementTree.Element):
        return own
    other = path.with_name(Path(pointer.get("MetadataFile", "")).name)
    if not other.is_file():
        return own
    if other.suffix.lower() in (".ome", ".xml"):
        return other.read_text(encoding="utf-8")
    with tifffile.TiffFile(other) as first:
        # Without the first file's own name, or tifffile would take this file for it.
        return re.sub(r'(<OME\b[^>]*?)\sUUID="[^"]*"', r"\1", str(first.ome_metadata))


def own_scenes(xml: str, name: str) -> list[ElementTree.Element]:
    """Return the `Pixels` of the images that have planes in this file, or else of all."""
    scenes = ElementTree.fromstring(xml).findall("{*}Image/{*}Pixels")
    for scene in scenes:
        planes = math.prod(int(scene.get(f"Size{axis}", 1)) for axis in "ZCT")
        if planes * len(scenes) > MOST_PLANES:
            raise InputError(
                f"The header claims {planes:,} planes in {len(scenes)} scene(s); the limit is "
                f"{MOST_PLANES:,} in all. If the file is sound, split it."
            )
    return [scene for scene in scenes if name in files_of(scene)] or scenes


def files_of(scene: ElementTree.Element) -> set[str]:
    return {link.get("FileName", "") for link in scene.iterfind("{*}TiffData/{*}UUID")}


def linked_files(path: Path) -> set[str] | None:
    """Return the names of the files that make one image with this. None if it is not OME."""
    import tifffile

    with tifffile.TiffFile(path) as tiff:
        xml = description(tiff, path)
    if xml is None:
        return None
    linked = [files_of(scene) for scene in own_scenes(xml, path.name)]
    return set().union(*(names for names in linked if path.name in names))


def affine_of(tiff: Any, scene: ElementTree.Element | None, ndim: int) -> tuple[Array | None, bool]:
    """Return the pixel size, and whether it is in millimetres. A dpi is only for printing."""
    page = tiff.pages.first
    steps: list[float | None] = [1 / count if count else None for count in page.resolution[::-1]]
    if scene is not None:
        steps = [float(scene.get(f"PhysicalSize{axis}", 0)) for axis in "ZYX"]
        units: list[object] = [scene.get(f"PhysicalSize{axis}Unit", "µm") for axis in "ZYX"]
    elif {"spacing", "unit"} & set(said := tiff.imagej_metadata or {}):
        steps = [said.get("spacing", 1), *steps]
        unit = said.get("unit", _RESOLUTION_UNITS.get(page.resolutionunit) if ndim == 2 else None)
        units = [said.get("zunit", unit), said.get("yunit", unit), unit]
    elif tiff.is_svs and (found := re.search(r"MPP = ([\d.]+)", page.description)):
        steps, units = [float(found[1])] * 3, ["um"] * 3
    elif tiff.series[0].kind in SLIDES and page.resolutionunit == 3:
        steps, units = [None, *steps], ["cm"] * 3
    else:
        return None, False
    if page.tags.valueof("Orientation", 1) > 4:
        steps[1:], units[1:] = steps[:0:-1], units[:0:-1]
    affine = geometry.spaced(steps[-ndim:], units[-ndim:])
    return affine, geometry.has_size(affine, units[-ndim:])


def channel_names(tiff: Any, scene: ElementTree.Element | None) -> list[str]:
    """ImageJ labels planes, and a label names a channel if that has it in every slice."""
    if scene is not None:
        return [each.get("Name") or each.get("Fluor", "") for each in scene.iterfind("{*}Channel")]
    said = tiff.imagej_metadata or {}
    labels, count = said.get("Labels"), said.get("channels", 1)
    if count == 1 or not isinstance(labels, list):
        return []
    # Bio-Formats labels a plane by its place and its file, as in "c:1/3 - slide 7".
    is_named = labels == labels[:count] * (len(labels) // count) and not labels[0].startswith("c:")
    return [label.partition("\n")[0] for label in labels[:count]] if is_named else []


def itk_affine_of(page: Any, ndim: int) -> Array | str:
    """ITK takes the resolution for a spacing, and reads nothing of ImageJ's or OME's."""
    if page.tags.valueof("Orientation", 1) > 4:
        return "ITK does not turn a TIFF as its orientation tag says"
    length = geometry.millimetres(_RESOLUTION_UNITS.get(page.tags.valueof("ResolutionUnit")))
    counts = page.resolution[::-1]
    is_spaced = length and "XResolution" in page.tags and all(counts)
    steps = [length / count for count in counts] if is_spaced else [1.0, 1.0]
    return geometry.as_itk_picture([1.0, *steps][-ndim:])


def calibrated(values: Array, said: dict[str, Any]) -> Array | None:
    """Return the values that ImageJ shows for whole numbers, if it has a calibration for them."""
    if "cf" not in said or values.dtype.kind != "u" or values.dtype.itemsize > 2:
        return None
    coefficients = [float(said[f"c{index}"]) for index in range(8) if f"c{index}" in said]
    if said["cf"] not in _CALIBRATIONS:
        raise InputError(
            f"An ImageJ calibration of kind {said['cf']} is not supported; expected a line, a "
            "polynomial or another common function. Convert the image to 32-bit in ImageJ, which "
            "applies it."
        )
    with np.errstate(all="ignore"):
        table = _CALIBRATIONS[said["cf"]](np.arange(256.0**values.dtype.itemsize), coefficients)
        return np.asarray(table.astype(np.float32)[values])
