"""ITK's MetaImage: `.mha`, or `.mhd` with its voxels in another file."""

import math
import re
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.image import Image
from morphora.io.formats import geometry, limits
from morphora.io.formats.stored import Request, Stored, scan_grid, scan_of, scan_values
from morphora.messages.extras import needing

_HEADER_BYTES = 2**20
_MOST_AXES = 5


@contextmanager
def open_file(path: Path, request: Request) -> Iterator[Stored]:
    """SimpleITK reads. Given too few voxels it returns whatever was in memory, so we look first."""
    itk = _library()
    with path.open("rb") as file:
        start = file.read(_HEADER_BYTES)
    end = re.search(rb"^\s*ElementDataFile\s*=[ \t]*(.*?)\s*?(\n|\Z)", start, re.MULTILINE)
    if end is None:
        raise EOFError("its header is truncated, or is not a MetaImage's")
    text = start[: end.end()].decode(errors="surrogateescape")
    fields = dict(re.findall(r"^\s*(\w+)\s*=[ \t]*(.*?)\s*$", text, re.MULTILINE))
    sides = [int(side) for side in fields["DimSize"].split()]
    if not 2 <= len(sides) == int(fields["NDims"]) <= _MOST_AXES or min(sides) < 1:
        raise ValueError(f"it claims {fields['NDims']} axes of the sizes {sides}")
    shape, channels = scan_grid(sides, int(fields.get("ElementNumberOfChannels", 1)), request)
    name = fields["ElementDataFile"]
    source, offset = (path, end.end()) if name.upper() == "LOCAL" else (path.parent / name, 0)
    is_compressed = fields.get("CompressedData", "F")[:1] in "Tt1"

    def decode() -> Image:
        if name.upper().startswith("LIST") or "%" in name:
            raise ValueError("its slices are in a list of files, where one file was expected")
        if not source.is_file():
            raise FileNotFoundError(0, "", source)
        count, size = math.prod(shape) * channels, source.stat().st_size - offset
        limits.check_room(count, size, limits.DEFLATE if is_compressed else 1)
        reader = itk.ImageFileReader()
        reader.SetImageIO("MetaImageIO")
        reader.SetFileName(str(path))
        reader.ReadImageInformation()
        claimed = count * itk.Image([1, 1], reader.GetPixelID()).GetSizeOfPixelComponent()
        if (_inflated_size(source, offset, claimed) if is_compressed else size) < claimed:
            raise EOFError(f"it is truncated, before the {claimed:,} bytes that its header claims")
        volume = reader.Execute()
        values = itk.GetArrayFromImage(volume).reshape(*sides[::-1], -1)
        values = np.moveaxis(values.T, 0, -1).reshape(*shape, -1)
        linear = np.reshape(volume.GetDirection(), (len(sides), -1)) * volume.GetSpacing()
        affine, ndim = np.eye(4), min(len(sides), 3)
        affine[:ndim, :ndim], affine[:ndim, 3] = linear[:3, :3], volume.GetOrigin()[:3]
        return scan_of(
            values,
            geometry.other_handed(affine),
            # The format has no word for colour. ITK saves RGB as three bytes.
            is_colour=values.dtype == np.uint8 and len(sides) == 2,
            in_millimetres=not {"ElementSpacing", "ElementSize"}.isdisjoint(fields)
            and fields.get("LengthUnit") != "pixel",
        )

    yield Stored(shape, channels, decode, has_place=True)


def _library() -> Any:
    with needing("itk", "The format MetaImage", "Or use NIfTI or NRRD files."):
        import SimpleITK
    return SimpleITK


def _inflated_size(path: Path, offset: int, most: int) -> int:
    """Count the bytes of a zlib stream, which also tests its checksum. 0 if it has no end."""
    inflater, size = zlib.decompressobj(wbits=47), 0
    with path.open("rb") as file:
        file.seek(offset)
        while not inflater.eof and size <= most and (piece := file.read(2**14)):
            size += len(inflater.decompress(piece))
    return size if inflater.eof else 0


def write(image: Image, path: Path) -> None:
    itk = _library()
    values = np.moveaxis(scan_values(image).reshape(*image.shape, -1).T, 0, -1)
    is_vector = image.n_channels > 1
    volume = itk.GetImageFromArray(values if is_vector else values[..., 0], isVector=is_vector)
    affine = geometry.other_handed(geometry.written_affine(image))
    volume.SetSpacing(image.spacing.tolist())
    volume.SetDirection((affine[:-1, :-1] / image.spacing).ravel().tolist())
    volume.SetOrigin(affine[:-1, -1].tolist())
    if not image.in_millimetres:
        volume.SetMetaData("LengthUnit", "pixel")
    try:
        itk.WriteImage(volume, str(path), useCompression=True, imageIO="MetaImageIO")
    except RuntimeError as error:
        raise OSError(f"{path.name} cannot be written: {str(error).splitlines()[-1]}") from None
