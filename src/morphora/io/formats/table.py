"""The table of formats. Content decides among them, since files are often misnamed."""

import re
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from morphora.images.image import Image
from morphora.io.formats import array, dicom, nifti, picture, tiff
from morphora.io.formats.stored import Request, Stored

Opener = Callable[[Path, Request], AbstractContextManager[Stored]]


@dataclass(frozen=True)
class Format:
    """One row of the table.

    Attributes
    ----------
    suffixes
        In lower case. A file with such a name is listed as an image without being opened.
    signature
        A regular expression for the first bytes. Without one, the suffix decides.
    written
        The suffixes that `write` serves, if not all.
    """

    name: str
    suffixes: tuple[str, ...]
    signature: bytes | None
    open: Opener
    write: Callable[[Image, Path], None] | None = None
    written: tuple[str, ...] = ()


def _picture(plugin: str, suffixes: str, signature: bytes, written: str = "") -> Format:
    opener = partial(picture.open_file, plugin)
    names, served = tuple(suffixes.split()), tuple(written.split())
    return Format(plugin.upper(), names, signature, opener, picture.write, served)


# The last pattern is that of a file without the preamble.
DICOM = Format(
    "DICOM", (".dcm", ".dicom", ".ima"), rb".{128}DICM|[\2\10]\0[\0- ]\0", dicom.open_file
)
NIFTI = Format(
    "NIfTI",
    (".nii.gz", ".nii", ".hdr", ".mgh", ".mgz"),
    None,
    nifti.open_file,
    nifti.write,
    (".nii.gz", ".nii"),
)
FORMATS = (
    DICOM,
    NIFTI,
    Format("TIFF", (".tif", ".tiff"), rb"II[*+]\0|MM\0[*+]", tiff.open_file, tiff.write),
    Format(".npy", (".npy",), rb"\x93NUMPY", array.open_file, array.write),
    _picture("Png", ".png", rb"\x89PNG\r\n"),
    _picture("Jpeg", ".jpg .jpeg .jpe .jfif", rb"\xff\xd8\xff", ".jpg .jpeg"),
    _picture("Bmp", ".bmp", rb"BM.{13}\0\0\0"),
    _picture("Gif", ".gif", rb"GIF8[79]a"),
    _picture("WebP", ".webp", rb"RIFF....WEBP"),
    _picture("Ppm", ".pgm .ppm .pbm .pnm", rb"P[1-6]\s+[#\d]", ".pgm .ppm"),
)
IMAGE_SUFFIXES = (
    *(suffix for row in FORMATS for suffix in row.suffixes),
    # Images that we cannot read still count, so that they fail by name and do not vanish.
    *(".avif", ".czi", ".heic", ".jp2", ".jxl", ".lif", ".mha", ".mhd", ".mnc", ".mrc", ".nd2"),
    *(".ndpi", ".nhdr", ".nrrd", ".svs"),
)
_NOTE_SUFFIXES = (".csv", ".db", ".ini", ".json", ".md", ".tsv", ".txt", ".xml")
_SIGNED = [(re.compile(row.signature, re.DOTALL), row) for row in FORMATS if row.signature]
_NAMED = [row for row in FORMATS if row.signature is None]


def format_of(path: Path) -> Format | None:
    """Return the row of a file's format, or None if it has none."""
    with path.open("rb", buffering=0) as file:
        start = file.read(132)
    name = path.name.lower()
    if named := next((row for row in _NAMED if name.endswith(row.suffixes)), None):
        return named
    found = next((row for signature, row in _SIGNED if signature.match(start)), None)
    # The voxels of an Analyze pair can start with any bytes.
    return None if name.endswith(".img") and found is DICOM and start[128:] != b"DICM" else found


def is_image_file(folder: Path, name: str) -> bool:
    """Judge a file by its suffix, or by its first bytes if the suffix says nothing."""
    lower = name.lower()
    if lower.endswith(IMAGE_SUFFIXES):
        return True
    if lower.endswith(_NOTE_SUFFIXES) or lower == "dicomdir":
        return False
    try:
        return format_of(folder / name) is not None
    except OSError:
        return False


def may_be_dicom(name: str) -> bool:
    """Say whether an image file's name leaves open that it is DICOM."""
    lower = name.lower()
    return lower.endswith(DICOM.suffixes) or not lower.endswith(IMAGE_SUFFIXES)


def stem(name: str) -> str:
    """Return a file's name without its image suffix."""
    lower = name.lower()
    return name[: len(name) - max(len(s) * lower.endswith(s) for s in IMAGE_SUFFIXES)]
