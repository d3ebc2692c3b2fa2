"""Image files, read now or whenever they are needed."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import DTypeLike

from morphora.images.channels import distinct_channels
from morphora.images.image import Image
from morphora.io.formats.dicom import WithoutPixelsError, open_series, read_header
from morphora.io.formats.stored import Request, Stored, naming_failures
from morphora.io.formats.table import FORMATS, format_of, may_be_dicom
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
        with _opened(self.path, self.slices, Request()) as stored:
            image = stored.decode()
        if self.mask_path is not None:
            with _opened(self.mask_path, (), Request(is_mask=True)) as drawn:
                image.mask = mask_for(image, stored, drawn)
        return image

    def has_colour(self) -> bool:
        """Say whether there are three unequal channels. A grey file's header is enough."""
        with _opened(self.path, self.slices, Request()) as stored:
            return stored.n_channels > 1 and distinct_channels(stored.decode()) == 3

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


@contextmanager
def _opened(path: Path, slices: tuple[str, ...], request: Request) -> Iterator[Stored]:
    with naming_failures(path), _open(path, slices, request) as stored:
        yield stored


def _open(path: Path, slices: tuple[str, ...], request: Request) -> AbstractContextManager[Stored]:
    if path.is_dir():
        return open_series([path / name for name in slices or _slices_in(path)])
    if row := format_of(path):
        return row.open(path, request)
    found = "An empty file" if path.stat().st_size == 0 else "An unknown format"
    known = ", ".join(row.name for row in FORMATS)
    raise InputError(f"{found} arrived; expected one of {known}. Convert or remove it.")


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
