"""Image files, read now or whenever they are needed."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from morphora.images.image import Image, ImageHandle
from morphora.images.numbering import name_key, study_numbering
from morphora.images.pixels import check_size
from morphora.io.formats.dicom.images import open_series
from morphora.io.formats.drawing import outline_of
from morphora.io.formats.stored import Request, Stored, are_whole, naming_failures
from morphora.io.formats.table import DICOM, FORMATS, detached_files, format_of, may_be_dicom
from morphora.io.listing import list_folder
from morphora.io.masks import Mask, as_structure, read_mask, with_masks
from morphora.io.region import volume_grid
from morphora.io.series import Samples, gather_series, samples_among
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike

# Four times the largest side that a model works at by default, so reducing to that is exact enough.
WORKING_RESOLUTION = 1024


def read_image(
    path: PathLike,
    mask: PathLike | None = None,
    *,
    mask_label: int | str | None = None,
    resolution: int | None = None,
) -> Image:
    """Read a picture, a volume, or a folder that holds one DICOM series.

    Axes are in stored order, and the affine says where they point. The non-zero pixels of the file
    `mask` are the region of interest, and its labels are the image's `structures`. Their names are
    in `image.outline.names`. Any failure is an `InputError` that names the file.

    Parameters
    ----------
    mask_label
        The one structure of the mask to use as the region of interest: its name, or its number in
        the file.
    resolution
        Read a pyramid at its coarsest level with this many pixels along the longest side. By
        default it is the finest, or a coarser one if the finest is too large to read.

    Examples
    --------
    >>> import morphora as mo
    >>> heart = mo.read_image("study/p01_ed.nii.gz", mask="study/p01_ed_seg.nii.gz")
    >>> heart.shape, heart.spacing.tolist(), heart.outline.numbers()
    ((24, 24, 24), [4.0, 4.0, 4.0], [1, 2])
    """
    mask_path = None if mask is None else Path(mask)
    return ImageFile(Path(path), mask_path, mask_label=mask_label).load(resolution)


@dataclass(frozen=True, slots=True)
class ImageFile(ImageHandle):
    """An image on disk. It holds no pixels, and reads them each time they are asked for.

    Attributes
    ----------
    slices
        The files of a DICOM series, where the folder `path` also holds others.
    mask_label
        The one structure that counts, if not all do: its name, or its number in the file.
    channels
        More files on the same grid, which are stacked after `path` as channels.
    fourth_axis_is_channels
        Whether a 4-D file holds modalities, and so is no time series.
    channel_names
        They replace those that the files give.
    structures
        The study's numbers and names. A mask that names its structures is renumbered by name, and
        any other mask is taken to have these numbers.
    structure_files
        Masks that each outline one structure, with its name. They may overlap.
    ignore_label
        The value of a label map that marks where nobody outlined anything.
    absent
        The numbers of the structures that are truly not in the image, if its mask lacks them.
    """

    path: Path = field()  # Without this, the base class's property would be its default.
    mask_path: Path | None = None
    slices: tuple[str, ...] = ()
    mask_label: int | str | None = None
    channels: tuple[Path, ...] = ()
    fourth_axis_is_channels: bool = False
    channel_names: tuple[str, ...] = ()
    structures: tuple[tuple[int, str], ...] = ()
    structure_files: tuple[tuple[str, Path], ...] = ()
    ignore_label: int | None = None
    absent: tuple[int, ...] = ()

    def load(self, resolution: int | None = WORKING_RESOLUTION) -> Image:
        """Read the image. A pyramid with a mask is read finely, as its region may be small."""
        resolution = None if self.is_masked else resolution
        request = Request(False, self.fourth_axis_is_channels, resolution)
        with opened(self.path, self.slices, request) as stored:
            image = stored.decode()
        for path in self.channels:
            with opened(path, (), request) as other:
                image = _with_channel(image, other.decode())
        if self.channel_names:
            with naming_failures(self.path):
                image = image.replaced(channel_names=self.channel_names, is_colour=image.is_colour)
        if not self.is_masked:
            return image
        request, top = Request(is_mask=True, grid=volume_grid(image, stored)), 0
        if self.mask_path and self.structure_files:  # The label map's numbers stay its own.
            with opened(self.mask_path, (), request) as drawn:
                top = int(drawn.decode().numbers.max())
        own = dict(enumerate((name for name, _ in self.structure_files), top + 1))
        study = study_numbering([own], dict(self.structures))
        with naming_failures(self.mask_path or self.structure_files[0][1].parent):
            return with_masks(image, self._masks(image, stored, request, study), study, self.absent)

    def _masks(
        self, image: Image, stored: Stored, request: Request, study: dict[int, str]
    ) -> Iterator[Mask]:
        numbers, label = {name_key(name): number for number, name in study.items()}, self.mask_label
        files = [(numbers[name_key(name)], path) for name, path in self.structure_files]
        if label is not None:
            wanted = numbers.get(name_key(label)) if isinstance(label, str) else label
            files = [(number, path) for number, path in files if number == wanted]
        if self.mask_path and (label is None or not files):
            with opened(self.mask_path, (), request) as drawn:
                mask = read_mask(
                    image, stored, drawn, dict(self.structures), label, self.ignore_label
                )
            yield mask
        elif not files:
            names = ", ".join(name for name, _ in self.structure_files)
            raise InputError(
                f"There is no mask of {label!r}; the masks are of {names}. Check the label."
            )
        for number, path in files:
            with opened(path, (), request) as drawn:
                mask = read_mask(image, stored, drawn, {}, None, self.ignore_label)
            yield as_structure(mask, number, study[number])

    def finer(self, image: Image, resolution: int | None) -> Image:
        """Given what `load` gave, return a pyramid's finer level if `resolution` needs one."""
        if not WORKING_RESOLUTION <= max(image.shape) < (resolution or np.inf) or self.slices:
            return image
        request = Request(False, self.fourth_axis_is_channels, resolution)
        with opened(self.path, (), request) as stored:
            is_finer = stored.full_shape and math.prod(stored.shape) > math.prod(image.shape)
        return self.load(resolution) if is_finer else image

    def without_mask(self) -> "ImageFile":
        return replace(self, mask_path=None, mask_label=None, structure_files=())

    def files(self) -> list[Path]:
        """List what the image is read from."""
        masks = filter(None, [self.mask_path, *(path for _, path in self.structure_files)])
        named = [self.path, *(self.path / name for name in self.slices), *self.channels, *masks]
        return [each for path in named for each in (path, *detached_files(path))]

    def has_colour(self) -> bool:
        """Say whether it is a colour picture whose channels differ. Grey shows in the header."""
        if self.channels or self.fourth_axis_is_channels:
            return False
        with opened(self.path, self.slices, Request(resolution=WORKING_RESOLUTION)) as stored:
            return stored.n_channels > 1 and stored.decode().has_colour()

    @property
    def is_masked(self) -> bool:
        return self.mask_path is not None or bool(self.structure_files)

    @property
    def shape(self) -> tuple[int, ...]:
        return self.load().shape

    @property
    def affine(self) -> Array | None:
        return self.load().affine


def read_labels(path: PathLike) -> Image:
    """Read a label map with its numbers as they are: not divided, and not a palette's colours.

    `np.asarray` of the result gives integers, and its `outline` has the names that the file gives.

    Examples
    --------
    >>> import numpy as np
    >>> import morphora as mo
    >>> labels = mo.read_labels("study/p01_ed_seg.nii.gz")
    >>> np.unique(labels).tolist()
    [0, 1, 2]
    """
    with opened(Path(path), (), Request(is_mask=True)) as stored:
        image = stored.decode()
    if image.is_label_map:
        return image
    numbers = image.numbers
    if image.n_channels > 1 or not are_whole(numbers, 0, 2**63 - 1):
        return image.replaced(pixels=numbers, bit_range=None, type_range=None)
    outline = outline_of([numbers.astype(np.int64)], stored.segments)
    return image.label_map_of(outline)


def _with_channel(image: Image, other: Image) -> Image:
    tolerance = 0.01 * image.spacing.min()
    if other.shape != image.shape or not np.allclose(other.to_world, image.to_world, 0, tolerance):
        raise InputError(
            f"A channel of shape {other.shape} lies on a different grid from the first channel, "
            f"which has the shape {image.shape}; expected the same shape and affine. Resample it "
            "onto the first channel."
        )
    check_size(image.shape, image.n_channels + other.n_channels)
    valid = [each.valid for each in (image, other) if each.valid is not None]
    names = image.channel_names + other.channel_names
    is_named = len(set(names)) == image.n_channels + other.n_channels
    return image.replaced(
        pixels=np.concatenate([image.planes, other.planes]),
        channel_axis=0,
        valid=np.all(valid, axis=0) if valid else None,
        channel_names=names if is_named else (),
        is_colour=False,
        bit_range=image.bit_range if image.bit_range == other.bit_range else None,
        type_range=None,
    )


@contextmanager
def opened(path: Path, slices: tuple[str, ...], request: Request) -> Iterator[Stored]:
    with naming_failures(path), _open(path, slices, request) as stored:
        yield stored


def _open(path: Path, slices: tuple[str, ...], request: Request) -> AbstractContextManager[Stored]:
    if row := format_of(path):
        return row.open(path, request)
    if path.is_dir():
        samples = dict.fromkeys(slices) or slices_in(path)
        paths = [path / name for name in samples]
        return open_series(paths, samples) if paths[1:] else DICOM.open(paths[0], request)
    found = "The file is empty" if path.stat().st_size == 0 else "The file has an unknown format"
    known = ", ".join(dict.fromkeys(row.name for row in FORMATS))
    raise InputError(
        f"{found}; expected one of these formats: {known}. Convert or remove the file."
    )


def slices_in(folder: Path) -> Samples:
    listed = list(filter(may_be_dicom, list_folder(folder, recursive=False).images.get((), [])))
    # A segmentation or a dose often has a folder to itself.
    samples = samples_among(folder, listed)[0] or dict.fromkeys(listed * (len(listed) == 1))
    if not samples:
        raise InputError(
            "The folder has no DICOM images; expected an image file, or a folder that holds one "
            "series. Name a file in it."
        )
    return {name: samples[name] for members in gather_series(samples) for name in members}
