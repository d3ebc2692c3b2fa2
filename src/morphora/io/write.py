"""Images to files, in the format that the suffix names."""

from pathlib import Path
from typing import Any

import numpy as np

from morphora.images.image import Image, ImageLike, as_image, has_channels
from morphora.numerics.arrays import Array
from morphora.runtime.archive import PathLike, atomic_write
from morphora.runtime.errors import InputError

_EIGHT_BIT_SUFFIXES = (".jpg", ".jpeg", ".bmp", ".gif", ".webp")
_SIXTEEN_BIT_SUFFIXES = (".png", ".pgm", ".ppm")
_VECTOR_INTENT = 1007


def write_image(image: ImageLike, path: PathLike) -> None:
    """Write an image; an earlier file stays whole if that fails.

    Values that were divided by a bit range get it back. NIfTI, TIFF and `.npy` hold any values,
    and NIfTI also the affine. Picture formats take 0-1, or whole numbers as they are. The mask is
    not written.
    """
    loaded, name = as_image(image), Path(path).name.lower()
    if name.endswith((".nii", ".nii.gz")):
        write = _write_nifti
    elif name.endswith((".tif", ".tiff")):
        write = _write_tiff
    elif name.endswith(".npy"):
        write = _write_array
    elif name.endswith(_SIXTEEN_BIT_SUFFIXES + _EIGHT_BIT_SUFFIXES):
        write = _write_picture
    else:
        raise InputError(
            f"The name {path} arrived; expected it to end in .nii.gz, .nii, .tif, .npy, "
            f"{', '.join(_SIXTEEN_BIT_SUFFIXES + _EIGHT_BIT_SUFFIXES)}."
        )
    with atomic_write(path) as temporary:
        write(loaded, temporary)


def _stored(image: Image) -> Array:
    """Return the numbers that a file held before they were divided by their range."""
    if image.bit_range is None:
        return image.pixels
    numbers = np.rint(np.clip(image.pixels, 0, 1) * image.bit_range)
    return np.asarray(numbers, np.uint8 if image.bit_range < 256 else np.uint16)


def _full_range(image: Image) -> Array:
    """Like `_stored`, for formats whose reader knows only the ranges of 8 and 16 bits."""
    if image.bit_range in (None, 255, 65535):
        return _stored(image)
    return _stored(Image(image.pixels, channel_axis=image.channel_axis, bit_range=65535))


def _are_whole(values: Array, low: int, high: int) -> bool:
    return bool(low <= values.min() and values.max() <= high and (values == np.rint(values)).all())


def _write_nifti(image: Image, path: Path) -> None:
    import nibabel

    values, affine = _stored(image), np.eye(4)
    if (
        image.bit_range is None
        and image.n_channels == 1
        and _are_whole(values, -(2**15), 2**15 - 1)
    ):
        values = values.astype(np.int16)
    axes = [*range(image.ndim), 3]
    affine[np.ix_(axes, axes)] = image.to_world
    if image.n_channels > 1:
        values = values.reshape(image.shape + (1,) * (4 - image.ndim) + (-1,))
    volume: Any = nibabel.Nifti1Image(values, affine)
    volume.set_qform(affine, code="aligned")
    volume.header.set_xyzt_units("mm")
    volume.header.set_intent(_VECTOR_INTENT if image.n_channels > 1 else 0)
    nibabel.save(volume, path)


def _write_tiff(image: Image, path: Path) -> None:
    import tifffile

    values = _full_range(image).reshape(*image.shape, -1)
    is_colour = image.n_channels == 3 and values.dtype == np.uint8
    axes = "ZYX"[-image.ndim :]
    if is_colour:
        axes += "S"
    else:
        values, axes = np.moveaxis(values, -1, -3), axes.replace("Y", "CY")
    metadata: dict[str, Any] = {"axes": axes}
    resolution = None
    if image.ndim == 3 and image.affine is not None:
        metadata |= {"spacing": float(image.spacing[0]), "unit": "mm"}
        resolution = (1 / image.spacing[2], 1 / image.spacing[1])
    photometric = "rgb" if is_colour else "minisblack"
    tifffile.imwrite(
        path, values, imagej=True, photometric=photometric, resolution=resolution, metadata=metadata
    )


def _write_array(image: Image, path: Path) -> None:
    values = _full_range(image)
    values = values.reshape(image.shape) if image.n_channels == 1 else values
    is_rgba = values.ndim == 3 and values.shape[-1] == 4
    if is_rgba or has_channels(values.shape) != (image.n_channels > 1):
        raise InputError(
            f"{image} would be read back from .npy with its last axis mistaken; expected a shape "
            "that tells channels from slices. Write .nii.gz or .tif."
        )
    with path.open("wb") as file:
        np.save(file, values, allow_pickle=False)


def _write_picture(image: Image, path: Path) -> None:
    import PIL.Image

    suffix = path.suffix.lower()
    if image.ndim != 2 or image.n_channels not in (1, 3):
        raise InputError(
            f"{image} arrived for a {suffix} file; expected a grey or colour picture. "
            "Write .nii.gz or .tif."
        )
    values = _full_range(image)
    largest = 65535 if suffix in _SIXTEEN_BIT_SUFFIXES else 255
    if values.dtype.kind == "f" and values.max() > 1 and _are_whole(values, 0, largest):
        values = values.astype(np.uint8 if values.max() < 256 else np.uint16)
    elif values.dtype.kind == "f" or (values.dtype == np.uint16 and largest == 255):
        if image.pixels.min() < -0.5 or image.pixels.max() > 1.5:
            raise InputError(
                f"Values from {values.min():.6g} to {values.max():.6g} arrived for a {suffix} "
                f"file; expected 0 to 1, or whole numbers up to {largest}. Write .nii.gz or .tif."
            )
        values = _stored(Image(image.pixels, channel_axis=image.channel_axis, bit_range=largest))
    values = values.reshape(image.shape) if image.n_channels == 1 else values
    if values.dtype == np.uint8 or values.ndim == 2:
        PIL.Image.fromarray(values).save(path, quality=95, lossless=True)
    elif suffix == ".png":
        from imagecodecs import png_encode

        path.write_bytes(png_encode(values))
    else:
        header = f"P6 {values.shape[1]} {values.shape[0]} 65535\n"
        path.write_bytes(header.encode() + values.astype(">u2").tobytes())
