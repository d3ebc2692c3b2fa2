"""A picture or a volume, with its place in space."""

import copy
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from morphora.images.outline import Outline, as_outline
from morphora.images.pixels import BIT_RANGES, as_floats, check_affine, exact_numbers
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

Result = TypeVar("Result")

# The arguments of the constructor that lie on the grid, apart from the outline.
_ON_GRID = ("pixels", "exact", "valid", "region")


class ImageHandle(ABC):
    """An image, or a small picklable stand-in that reads one each time it is needed.

    A new kind of handle defines `load`, and overrides whatever else it knows without loading.
    """

    __slots__ = ()

    @abstractmethod
    def load(self) -> "Image": ...

    @property
    def path(self) -> Path | None:
        """The file or folder that messages name."""
        return None

    @property
    def bare(self) -> ArrayLike | None:
        """The array or Pillow picture that the user gave, if the handle stands for one."""
        return None

    @property
    def is_masked(self) -> bool:
        """Whether it was given a region that counts. A file's own gaps are not one."""
        return False

    @property
    def is_outlined(self) -> bool:
        """Whether it was given a region or a label map."""
        return self.is_masked

    def without_mask(self) -> "ImageHandle":
        """Return the image without the region that it was given. Its own gaps stay."""
        return self

    def files(self) -> list[Path]:
        """List what the image is read from."""
        return []

    def finer(self, image: "Image", resolution: int | None) -> "Image":
        """Given what `load` gave, return a pyramid's finer level if `resolution` needs one."""
        return image

    def recalled(
        self,
        key: Hashable,
        compute: Callable[[], Result],
        size: Callable[[Result], int] | None = None,
    ) -> Result:
        """See `recall` in `decoded.py`. A handle keeps nothing, unless it says otherwise."""
        return compute()

    def has_colour(self) -> bool:
        """Say whether it is a colour picture whose channels differ."""
        image = self.load()
        return image.is_colour and not image.is_grey

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.load(), dtype=dtype)


class Image(ImageHandle):
    """Pixels on a 2-D or 3-D grid. `np.asarray(image)` gives them, as float32, channels last.

    Parameters
    ----------
    pixels
        Unsigned 8- and 16-bit values are divided by their bit range; others are kept.
    affine
        `(d + 1, d + 1)`, from array indices to world millimetres (RAS). Without it, lengths are
        pixels in array-axis order.
    channel_axis
        The axis of `pixels` that holds channels, if any.
    mask, region
        The region of interest: an array on the same grid that is True where the image is to be
        analysed. Both set `region`.
    structures, outline
        A label map on the same grid: whole numbers with 0 for the background, or an `Outline`,
        which also has names. Both set `outline`.
    valid
        False where nothing was measured, as in a file's gaps or the padding of a resampling.
    channel_names
        A name for each channel, such as "T2" or "DAPI".
    is_colour
        Whether the channels are red, green and blue. By default, three channels of a 2-D picture
        are, unless they have names.
    in_millimetres
        Whether the affine's lengths are millimetres. By default they are, if there is an affine.
    is_label_map
        Whether the pixels are the outline's labels. `Image.of_labels` makes such an image.
    bit_range
        What float `pixels` were already divided by, so that their original values can be written.
    type_range
        The bit range of unsigned numbers that were kept undivided, as a NIfTI's are. A model of
        0-1 pictures divides by it.
    exact
        The pixels as int64. It is kept when they are whole numbers too large for float32.
    itk_affine
        Set by readers where ITK places the file's pixels differently: the matrix from array indices
        to its LPS points, or the reason why that cannot be known. Exported fields follow it.
    itk_indices
        Set by readers where ITK indexes the file's pixels differently: the matrix from array
        indices to its indices, or the reason why that cannot be known.

    Examples
    --------
    A volume whose slices are 3 mm apart, with one outlined structure:

    >>> import numpy as np
    >>> import morphora as mo
    >>> pixels, labels = np.ones((8, 8, 4)), np.zeros((8, 8, 4), int)
    >>> labels[2:6, 2:6, 1:3] = 1
    >>> image = mo.Image(pixels, np.diag([1, 1, 3, 1]), structures=labels)
    >>> image.shape, image.spacing.tolist(), image.outline.numbers()
    ((8, 8, 4), [1.0, 1.0, 3.0], [1])
    """

    def __init__(
        self,
        pixels: ArrayLike,
        affine: ArrayLike | None = None,
        *,
        channel_axis: int | None = None,
        mask: ArrayLike | None = None,
        structures: ArrayLike | Outline | None = None,
        region: ArrayLike | None = None,
        outline: Outline | None = None,
        valid: ArrayLike | None = None,
        channel_names: Sequence[str] = (),
        is_colour: bool | None = None,
        in_millimetres: bool | None = None,
        is_label_map: bool = False,
        bit_range: int | None = None,
        type_range: int | None = None,
        exact: Array | None = None,
        itk_affine: Array | str | None = None,
        itk_indices: Array | str | None = None,
    ) -> None:
        given = np.asarray(pixels)
        if given.dtype.kind not in "biuf":
            raise InputError(f"The pixels are of type {given.dtype}; expected real numbers.")
        if channel_axis is not None and channel_axis != -1:
            given = np.moveaxis(given, channel_axis, -1)
        self.channel_axis = None if channel_axis is None else -1
        self.pixels: Array = as_floats(given)
        self.bit_range = BIT_RANGES.get(given.dtype.type, bit_range)
        self.type_range = type_range
        self.itk_affine, self.itk_indices = itk_affine, itk_indices
        if given.dtype.type in BIT_RANGES:
            self.pixels /= np.float32(BIT_RANGES[given.dtype.type])
        if self.ndim not in (2, 3) or given.size == 0:
            raise InputError(
                f"The array has the shape {given.shape}; expected a 2-D picture or a 3-D volume. "
                "Name a channel axis with Image(pixels, channel_axis=...)."
            )
        if given.dtype.kind == "f" and not np.isfinite(self.pixels).all():
            raise InputError(
                "The image has NaN or infinite pixels; expected finite values. "
                "Replace them, and give a mask if they mark background."
            )
        self.exact = exact_numbers(given, self.pixels) if exact is None else exact
        self.affine = None if affine is None else check_affine(affine, self.ndim)
        self.in_millimetres = affine is not None and in_millimetres is not False
        self.valid = self._flags(valid)
        self.region = self._flags(region if mask is None else mask)
        if structures is not None:
            outline = as_outline(structures)
        self.outline = outline
        if outline is not None:
            self._check_grid("label map", outline.labels)
        self.is_label_map = is_label_map and outline is not None
        self.channel_names = tuple(map(str, channel_names))
        if len(self.channel_names) not in (0, self.n_channels):
            raise InputError(
                f"There are {len(self.channel_names)} channel names; expected {self.n_channels}, "
                "one for each channel."
            )
        if is_colour is None:
            is_colour = self.ndim == 2 and not self.channel_names
        self.is_colour = bool(is_colour) and self.n_channels == 3

    @classmethod
    def of_labels(
        cls, labels: ArrayLike | Outline, affine: ArrayLike | None = None, **others: Any
    ) -> "Image":
        """Make an image that is a label map. `np.asarray` of it gives the labels as integers.

        Examples
        --------
        >>> np.asarray(Image.of_labels([[0, 614454277], [614454278, 0]]))[1].tolist()
        [614454278, 0]
        """
        outline = as_outline(labels)
        pixels = as_floats(outline.labels)
        return cls(pixels, affine, outline=outline, is_label_map=True, **others)

    @property
    def shape(self) -> tuple[int, ...]:
        """The grid's shape, without channels."""
        return self.pixels.shape if self.channel_axis is None else self.pixels.shape[:-1]

    @property
    def ndim(self) -> int:
        """The number of spatial axes."""
        return len(self.shape)

    @property
    def n_channels(self) -> int:
        return 1 if self.channel_axis is None else int(self.pixels.shape[-1])

    @property
    def to_world(self) -> Array:
        """The affine, or the identity if there is none."""
        return np.eye(self.ndim + 1) if self.affine is None else self.affine

    @property
    def spacing(self) -> Array:
        """The distance between neighbouring pixels along each axis."""
        return np.asarray(np.linalg.norm(self.to_world[:-1, :-1], axis=0))

    @property
    def planes(self) -> Array:
        """A view of the pixels as `(channels, *shape)`."""
        return self.pixels[None] if self.channel_axis is None else np.moveaxis(self.pixels, -1, 0)

    @property
    def is_grey(self) -> bool:
        """Whether it has one channel, or three equal ones that have no names."""
        if self.n_channels != 3 or self.channel_names:
            return self.n_channels == 1
        red, green, blue = self.planes
        return np.array_equal(red, green) and np.array_equal(green, blue)

    @property
    def mask(self) -> Array | None:
        """True where the image is analysed: where it is `valid` and inside its `region`."""
        if self.valid is None or self.region is None:
            return self.region if self.valid is None else self.valid
        return np.asarray(self.valid & self.region)

    @property
    def structures(self) -> Array | None:
        """The outline's label map."""
        return None if self.outline is None else self.outline.labels

    @property
    def drawn(self) -> Outline | None:
        """The outline, or else the region as the one structure with the number 1."""
        if self.outline is not None or self.region is None:
            return self.outline
        return Outline(np.asarray(self.mask))

    @property
    def numbers(self) -> Array:
        """The numbers that were given for the pixels: not divided, and not rounded to float32."""
        if self.is_label_map and self.outline is not None:
            return self.outline.labels
        if self.exact is not None:
            return self.exact
        return np.rint(self.pixels * self.bit_range) if self.bit_range else self.pixels

    @property
    def is_masked(self) -> bool:
        return self.region is not None

    @property
    def is_outlined(self) -> bool:
        return self.region is not None or (self.outline is not None and not self.is_label_map)

    def arrays(self) -> dict[str, Array]:
        """Return all that lies on the grid, under the names that `with_arrays` takes."""
        own = {name: values for name in _ON_GRID if (values := vars(self)[name]) is not None}
        return own if self.outline is None else own | self.outline.arrays()

    def with_arrays(self, arrays: Mapping[str, Array], **changes: Any) -> "Image":
        """Return the image on another grid, given all of its `arrays` on that grid."""
        outline = None if self.outline is None else self.outline.with_arrays(arrays)
        own: dict[str, Any] = {name: arrays.get(name) for name in _ON_GRID}
        own["outline"] = outline
        return Image(**vars(self) | own | changes)

    def replaced(self, **changes: Any) -> "Image":
        """Return an image made with other values for some arguments of the constructor.

        Anything that described only the old value is dropped. A new `mask` replaces all of
        `Image.mask`.
        """
        own = dict(vars(self))
        if "mask" in changes:
            own.update(valid=None, region=None)
        if "structures" in changes:
            own.update(outline=None, is_label_map=False)
        if "affine" in changes and self.affine is None:
            own.update(in_millimetres=None)
        if "pixels" in changes:
            own.update(exact=None, is_label_map=False)
            own.update(outline=None if self.is_label_map else own["outline"])
            axis = changes.get("channel_axis", self.channel_axis)
            if (1 if axis is None else np.shape(changes["pixels"])[axis]) != self.n_channels:
                own.update(channel_names=(), is_colour=None)
        if "channel_names" in changes:
            own.update(is_colour=None)
        return Image(**own | changes)

    def label_map_of(self, outline: Outline) -> "Image":
        """Return an outline as a label map that lies where this image does."""
        return Image.of_labels(
            outline,
            self.affine,
            in_millimetres=self.in_millimetres,
            itk_affine=self.itk_affine,
            itk_indices=self.itk_indices,
        )

    def placed(self, affine: ArrayLike, in_millimetres: bool | None = None) -> "Image":
        """Return the same image with another affine, by default in the same unit."""
        moved = copy.copy(self)
        moved.in_millimetres = self.in_millimetres if in_millimetres is None else in_millimetres
        moved.affine = check_affine(affine, self.ndim)
        return moved

    def load(self) -> "Image":
        return self

    def without_mask(self) -> "Image":
        return self.replaced(region=None)

    def _flags(self, values: ArrayLike | None) -> Array | None:
        if values is None:
            return None
        flags: Array = np.not_equal(values, 0, order="C")
        self._check_grid("mask", flags)
        return flags

    def _check_grid(self, name: str, values: Array) -> None:
        if values.shape != self.shape:
            raise InputError(
                f"The {name} has the shape {values.shape}; expected the image's shape, "
                f"{self.shape}."
            )

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numbers if self.is_label_map else self.pixels, dtype=dtype, copy=copy)

    def __repr__(self) -> str:
        return f"Image(shape={self.shape}, n_channels={self.n_channels})"


ImageLike = ImageHandle | ArrayLike
Images = Iterable[ImageLike] | Array
