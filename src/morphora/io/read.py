"""Image files, read now or whenever they are needed."""

from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from morphora.images.channels import BLACK, WHITE, distinct_channels
from morphora.images.image import Image
from morphora.io.formats.array import open_array
from morphora.io.formats.dicom import WithoutPixelsError, open_dicom, read_header
from morphora.io.formats.nifti import open_nifti
from morphora.io.formats.picture import open_picture
from morphora.io.formats.signatures import format_of, may_be_dicom
from morphora.io.formats.stored import Stored, naming_failures
from morphora.io.formats.tiff import open_tiff
from morphora.io.listing import list_folder
from morphora.io.region import mask_for
from morphora.numerics.arrays import Array
from morphora.runtime.archive import PathLike
from morphora.runtime.errors import InputError


def read_image(path: PathLike, mask: PathLike | None = None) -> Image:
    """Read a picture, a volume, or a folder that holds one DICOM series.

    Axes are in stored order, and the affine says where they point. The non-zero pixels of the
    file `mask` are those that count. Any failure is an `InputError` that names the file.
    """
    return ImageFile(Path(path), None if mask is None else Path(mask)).load()


@dataclass(frozen=True, slots=True)
class ImageFile:
    """An image on disk. It holds no pixels, and reads them each time they are asked for.

    `slices` names the files of a DICOM series, where the folder `path` also holds others.
    """

    path: Path
    mask_path: Path | None = None
    slices: tuple[str, ...] = ()

    def load(self) -> Image:
        with naming_failures(self.path), _open(self.path, self.slices) as stored:
            image = stored.decode()
        if self.mask_path is not None:
            with naming_failures(self.mask_path), _open(self.mask_path, (), BLACK) as stored:
                image.mask = mask_for(image, self.path, stored.decode(), self.mask_path)
        return image

    def has_colour(self) -> bool:
        """Say whether there are three unequal channels. A grey file's header is enough."""
        with naming_failures(self.path):
            status = self.path.stat()
        return _has_colour(self, (status.st_size, status.st_mtime_ns))

    @property
    def is_masked(self) -> bool:
        return self.mask_path is not None

    @property
    def shape(self) -> tuple[int, ...]:
        return self.load().shape

    @property
    def affine(self) -> Array | None:
        return self.load().affine

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.load().pixels, dtype=dtype)


@lru_cache(maxsize=2**16)
def _has_colour(file: ImageFile, version: tuple[int, int]) -> bool:
    """Remembered, since every view of every fold asks; `version` only keys the memory."""
    with naming_failures(file.path), _open(file.path, file.slices) as stored:
        return stored.n_channels > 1 and distinct_channels(stored.decode()) == 3


def _open(
    path: Path, slices: tuple[str, ...], behind: int = WHITE
) -> AbstractContextManager[Stored]:
    if path.is_dir():
        return open_dicom(*(path / name for name in slices or _slices_in(path)))
    match format_of(path):
        case None:
            found = "An empty file" if path.stat().st_size == 0 else "An unknown format"
            raise InputError(
                f"{found} arrived; expected PNG, JPEG, TIFF, BMP, GIF, WebP, PGM, .npy, NIfTI or "
                "DICOM. Convert or remove it."
            )
        case "Nifti":
            return open_nifti(path)
        case "Dicom":
            return open_dicom(path)
        case "Tiff":
            return open_tiff(path, behind)
        case "Array":
            return open_array(path)
        case plugin:
            return open_picture(path, plugin, behind)


def _slices_in(folder: Path) -> list[str]:
    names = []
    for name in filter(may_be_dicom, list_folder(folder, recursive=False).images.get((), [])):
        # Plans and reports lie beside a series; only a damaged file is an error.
        with naming_failures(folder / name), suppress(WithoutPixelsError):
            read_header(folder / name)
            names.append(name)
    if not names:
        raise InputError(
            "A folder without DICOM images arrived; expected an image file, or a folder that "
            "holds one series. Name a file in it."
        )
    return names
