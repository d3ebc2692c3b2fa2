"""Which files are images, and of what format. Content decides, since files are often misnamed."""

import re
from pathlib import Path

NIFTI_SUFFIXES = (".nii", ".nii.gz", ".hdr", ".mgh", ".mgz")
DICOM_SUFFIXES = (".dcm", ".dicom", ".ima")
IMAGE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".bmp", ".gif", ".webp", ".tif", ".tiff"),
    *(".pgm", ".ppm", ".pbm", ".pnm", ".npy", *NIFTI_SUFFIXES, *DICOM_SUFFIXES),
    # Images that we cannot read still count, so that they fail by name and do not vanish.
    *(".avif", ".czi", ".heic", ".jp2", ".jxl", ".lif", ".mha", ".mhd", ".mnc", ".mrc", ".nd2"),
    *(".ndpi", ".nhdr", ".nrrd", ".svs"),
)
_NOTE_SUFFIXES = (".csv", ".db", ".ini", ".json", ".md", ".tsv", ".txt", ".xml")

_SIGNATURES = re.compile(
    rb"(?P<Dicom>.{128}DICM)"
    rb"|(?P<Png>\x89PNG\r\n)"
    rb"|(?P<Jpeg>\xff\xd8\xff)"
    rb"|(?P<Tiff>II[*+]\0|MM\0[*+])"
    rb"|(?P<Gif>GIF8[79]a)"
    rb"|(?P<WebP>RIFF....WEBP)"
    rb"|(?P<Bmp>BM.{13}\0\0\0)"
    rb"|(?P<Ppm>P[1-6]\s+[#\d])"
    rb"|(?P<Array>\x93NUMPY)"
    rb"|(?P<BareDicom>[\x02\x08]\0[\0-\x20]\0)",
    re.DOTALL,
)


def format_of(path: Path) -> str | None:
    """Name a file's format as Pillow's plugins do, or "Nifti", "Dicom" or "Array"."""
    with path.open("rb", buffering=0) as file:
        signature = _SIGNATURES.match(file.read(132))
    if path.name.lower().endswith(NIFTI_SUFFIXES):
        return "Nifti"
    if signature and signature["BareDicom"] and path.suffix.lower() == ".img":
        return None  # The voxels of an Analyze pair can start with any bytes.
    return str(signature.lastgroup).removeprefix("Bare") if signature else None


def is_image(folder: Path, name: str) -> bool:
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
    return lower.endswith(DICOM_SUFFIXES) or not lower.endswith(IMAGE_SUFFIXES)


def stem(name: str) -> str:
    """Return a file's name without its image suffix."""
    lower = name.lower()
    if lower.endswith(".nii.gz"):
        return name[: -len(".nii.gz")]
    return name.rpartition(".")[0] if lower.endswith(IMAGE_SUFFIXES) else name
