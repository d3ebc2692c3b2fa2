"""From a DICOM file's stored numbers to what they measure."""

from typing import Any, NamedTuple

import numpy as np

from morphora.io.formats.dicom.header import MEASURING_MODALITIES, of_frame
from morphora.numerics.arrays import Array

_AIR = -1024.0


class Frames(NamedTuple):
    """Numbers and their bit range, or units and None. Frames are first.

    Units are not inverted yet where `mirror` is set: a series takes them from one number.
    """

    values: Array
    bit_range: int | None = None
    mirror: float | None = None


def frames_of(dataset: Any) -> Frames:
    from pydicom.pixels.processing import apply_color_lut

    from morphora.io.formats.dicom.codecs import pixel_array

    count = int(dataset.get("NumberOfFrames") or 1)
    stored = pixel_array(dataset).reshape(
        count, dataset.Rows, dataset.Columns, dataset.SamplesPerPixel
    )
    bit_range = 2 ** int(dataset.get("BitsStored") or 32) - 1
    if dataset.PhotometricInterpretation == "PALETTE COLOR":
        depth = int(dataset.RedPaletteColorLookupTableDescriptor[2])
        return Frames(apply_color_lut(stored[..., 0], dataset)[..., :3], 2**depth - 1)
    if stored.shape[-1] > 1:
        return Frames(stored, bit_range)
    frames = _measured(stored[..., 0], bit_range, dataset)
    if (is_padding := _padding(stored[..., 0], dataset)) is None:
        return frames
    values, rest = frames.values.copy(), frames.values[~is_padding]
    if dataset.get("Modality") == "CT" and frames.bit_range is None:
        if not _AIR <= values[is_padding].min() <= -1000:
            values[is_padding] = _AIR
    elif rest.size and frames.mirror is not None:
        values[is_padding] = np.maximum(values[is_padding], rest.max())
    elif rest.size:  # Padding that is black already stays as it is.
        values[is_padding] = np.clip(values[is_padding], min(0, rest.min()), rest.min())
    return frames._replace(values=values)


def _measured(stored: Array, bit_range: int, dataset: Any) -> Frames:
    from pydicom.pixels.processing import apply_modality_lut

    is_inverted = dataset.PhotometricInterpretation == "MONOCHROME1"
    if "ModalityLUTSequence" in dataset:
        top = 2 ** int(dataset.ModalityLUTSequence[0].LUTDescriptor[2]) - 1
        values = apply_modality_lut(stored, dataset).astype(np.float32)
        return Frames(values, None, top if is_inverted else None)
    sequence = "PixelValueTransformationSequence"
    slopes, intercepts = (
        [of_frame(dataset, frame, sequence, keyword) for frame in range(len(stored))]
        for keyword in ("RescaleSlope", "RescaleIntercept")
    )
    scaling = dataset.get("DoseGridScaling")
    slope = np.array([float(scaling or value or 1) for value in slopes])
    intercept = np.array([float(value or 0) for value in intercepts])
    is_measured = slopes[0] is not None and dataset.get("Modality") in MEASURING_MODALITIES
    is_rescaled = is_measured or scaling or (slope != 1).any() or intercept.any()
    is_unsigned = stored.dtype.kind == "u"
    if is_unsigned and bit_range < 2**16 and not is_rescaled:
        return Frames(bit_range - stored if is_inverted else stored, bit_range)
    values = (stored * slope[:, None, None] + intercept[:, None, None]).astype(np.float32)
    mirror = float(((bit_range if is_unsigned else -1) * slope + 2 * intercept).max())
    return Frames(values, None, mirror if is_inverted else None)


def _padding(stored: Array, dataset: Any) -> Array | None:
    """Find the pixels that the scanner did not see, if it marks any."""
    first = dataset.get("PixelPaddingValue")
    if not isinstance(first, int) or stored.dtype.kind not in "iu":
        return None
    last = dataset.get("PixelPaddingRangeLimit")
    # Writers confuse the signed and the unsigned form of these numbers.
    ends = np.array([first, last if isinstance(last, int) else first]).astype(stored.dtype)
    is_padding: Array = (stored >= ends.min()) & (stored <= ends.max())
    # A value among the anatomy's own is a mistake in the header, and no padding.
    is_amid = stored.min() < ends.min() and ends.max() < stored.max()
    return is_padding if is_padding.any() and not is_amid else None
