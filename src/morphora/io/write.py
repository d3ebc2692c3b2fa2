"""Images to files, in the format that the suffix names."""

from pathlib import Path

import numpy as np

from morphora.images.handles import as_image
from morphora.images.image import Image, ImageLike
from morphora.images.outline import Outline
from morphora.io.formats import slicer
from morphora.io.formats.dicom.write import write_segmentation
from morphora.io.formats.drawing import Drawing, described, outline_of, whole_layers
from morphora.io.formats.stored import Request, Stored, are_whole
from morphora.io.formats.table import DICOM, FORMATS, format_of
from morphora.io.read import ImageFile, opened, slices_in
from morphora.io.region import placed_on
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.persistence.archive import PathLike
from morphora.persistence.atomic import atomic_write

_WRITERS = {
    suffix: row.write for row in FORMATS if row.write for suffix in row.written or row.suffixes
}


def write_image(image: ImageLike, path: PathLike, *, series: PathLike | None = None) -> None:
    """Write an image. If that fails, an existing file of the same name is left unchanged.

    Values that were divided by their bit range on reading, such as 255, are multiplied by it again.
    NIfTI, NRRD, MHA, TIFF and `.npy` hold any values; the first three hold the affine, and TIFF the
    spacing. Picture formats take 0-1, or whole numbers as they are. A label map stays integers, and
    NIfTI and NRRD hold its names.

    A `.seg.nrrd` or a `.dcm` file gets the image's outline in place of its pixels, with names,
    colours and overlaps. Other formats get no mask.

    Parameters
    ----------
    series
        For a `.dcm` file, which is a DICOM segmentation: the folder or file of the outlined scan.

    Examples
    --------
    Convert a scan to NRRD, and write its outline for 3D Slicer:

    >>> import morphora as mo
    >>> heart = mo.read_image("study/p01_ed.nii.gz", mask="study/p01_ed_seg.nii.gz")
    >>> mo.write_image(heart, "heart.nrrd")
    >>> mo.write_image(heart, "heart.seg.nrrd")
    >>> mo.read_labels("heart.seg.nrrd").outline.numbers()
    [1, 2]
    """
    loaded, name = as_image(image), Path(path).name.lower()
    if name.endswith(".dcm") != (series is not None):
        raise InputError(
            f"{path} cannot be written {'without' if series is None else 'with'} a series. Only "
            "outlines can be written as DICOM: give a name that ends in .dcm, and their scan as "
            "series=. Write other images as .nii.gz."
        )
    if series is not None:
        _write_dicom(_label_map(loaded), Path(series), Path(path))
        return
    write = next((write for suffix, write in _WRITERS.items() if name.endswith(suffix)), None)
    if write is None:
        raise InputError(
            f"The name {path} has no known ending; expected it to end in {', '.join(_WRITERS)}."
        )
    if name.endswith(slicer.SUFFIX):
        loaded = _label_map(loaded)
    elif loaded.is_label_map and loaded.outline and loaded.outline.overlaps:
        hidden = ", ".join(map(loaded.outline.name, loaded.outline.overlaps))
        text = f"{path} holds one label for each pixel, so it lacks parts of {hidden}."
        warn([Note(f"{text} Write .seg.nrrd to keep overlapping structures whole.", "dropped")])
    with atomic_write(path) as temporary:
        write(loaded, temporary)


def _label_map(image: Image) -> Image:
    """Return an image's outline. If it has none, its pixels must be the labels."""
    outline = image.drawn
    if outline is None:
        if image.n_channels > 1 or not are_whole(image.numbers, 0, 2**63 - 1):
            raise InputError(
                "This kind of file holds only outlines, but the image has none; expected a label "
                "map, or an image with a mask. Write the image itself as .nii.gz."
            )
        outline = Outline(image.numbers)
    return image.label_map_of(outline)


def _write_dicom(labels: Image, series: Path, path: Path) -> None:
    with opened(series, (), Request()) as stored:
        slices = [series / name for name in slices_in(series)] if series.is_dir() else [series]
        if format_of(slices[0]) is not DICOM or stored.draw:
            raise InputError(
                "The series is not a DICOM scan. Give the DICOM scan that the outline belongs to."
            )
        scan = stored.decode()
    if path.exists() and any(map(path.samefile, slices)):
        raise InputError(f"{path} is part of the scan. Give the segmentation another name.")
    assert labels.outline is not None
    drawn = Stored(labels.shape, 1, labels.load, labels.affine is not None and labels.ndim == 3)
    layers = placed_on(scan, stored, drawn, Drawing(whole_layers(labels.outline), labels.affine))
    if not np.any(layers):
        raise InputError(
            f"The outline is empty on the grid of {series}; expected at least one structure."
        )
    write_on_slices(outline_of(layers, described(labels.outline)), slices, path)


def write_on_slices(outline: Outline, slices: list[Path], path: Path) -> None:
    """Write an outline that lies on the grid of some DICOM slices, as their segmentation."""
    with atomic_write(path) as temporary:
        write_segmentation(outline, slices, temporary)


def dicom_slices(image: ImageFile) -> list[Path]:
    """List the files of a DICOM scan. Any other image has none."""
    path = image.path
    if path.is_dir() and not format_of(path):
        return [path / name for name in image.slices or slices_in(path)]
    return [path] if format_of(path) is DICOM else []
