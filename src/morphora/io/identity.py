"""Whose image a DICOM file says that it is."""

import warnings
from typing import NamedTuple

from morphora.io.formats.table import may_be_dicom
from morphora.io.listing import list_folder
from morphora.io.read import ImageFile

_TAGS = ["PatientID", "PatientName", "StudyInstanceUID", "SeriesInstanceUID"]


class Identity(NamedTuple):
    """From the widest to the narrowest. Any may be blank, or an anonymiser's."""

    patient: str
    name: str
    study: str
    series: str


def identity_of(image: ImageFile) -> Identity | None:
    """Read the header of a file, or of a series' first slice. Return None if it is not DICOM."""
    path = image.path / image.slices[0] if image.slices else image.path
    if not may_be_dicom(path.name):
        return None
    import pydicom

    try:
        if path.is_dir():
            path /= next(filter(may_be_dicom, list_folder(path, recursive=False).images[()]))
        with warnings.catch_warnings(action="ignore"):  # They would quote the patient's details.
            header = pydicom.dcmread(path, force=True, stop_before_pixels=True, specific_tags=_TAGS)
            identity = Identity(*(str(header.get(tag) or "").strip() for tag in _TAGS))
    except Exception:  # The cause is reported when the image is read.
        return None
    return identity if any(identity) else None
