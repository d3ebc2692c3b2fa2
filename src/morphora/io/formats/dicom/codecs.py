"""Lends imagecodecs to pydicom, for compression that it cannot decode with Pillow alone.

pydicom finds `DECODER_DEPENDENCIES`, `is_available` and `decode_frame` here by name.
"""

from typing import Any

import imagecodecs
import numpy as np
from pydicom import uid
from pydicom.pixels.decoders.base import Decoder, get_decoder

from morphora.numerics.arrays import Array

_CODECS = {
    uid.JPEGExtended12Bit: "jpeg8",
    uid.JPEGLossless: "jpeg8",
    uid.JPEGLosslessSV1: "jpeg8",
    uid.JPEGLSLossless: "jpegls",
    uid.JPEGLSNearLossless: "jpegls",
    **dict.fromkeys(uid.JPEG2000TransferSyntaxes, "jpeg2k"),
}
DECODER_DEPENDENCIES = dict.fromkeys(_CODECS, ("imagecodecs",))


def pixel_array(dataset: Any) -> Array:
    """Decode all frames, with YBR as RGB.

    The decoder is named, since pydicom would otherwise prefer GDCM where it is installed, and
    GDCM ends the process on some damaged files.
    """
    syntax = dataset.file_meta.TransferSyntaxUID
    if syntax in _CODECS:
        decoder = Decoder(syntax)
        decoder.add_plugin("imagecodecs", (__name__, "decode_frame"))
        return decoder.as_array(dataset)[0]
    plugin = {uid.JPEGBaseline8Bit: "pillow", uid.RLELossless: "pydicom"}.get(syntax, "")
    return get_decoder(syntax).as_array(dataset, decoding_plugin=plugin)[0]


def is_available(syntax: str) -> bool:
    return syntax in _CODECS


def decode_frame(encoded: bytes, runner: Any) -> bytes:
    codec = _CODECS[runner.transfer_syntax]
    options: dict[str, Any] = {}
    if codec == "jpeg8" and runner.samples_per_pixel == 3:
        # The same space in and out leaves the conversion to pydicom, which follows the header.
        space = "RGB" if runner.photometric_interpretation == "RGB" else "YCBCR"
        options = {"colorspace": space, "outcolorspace": space}
    # A buffer of the header's size keeps a stream that claims more from being allocated.
    room = bytearray(runner.rows * runner.columns * runner.samples_per_pixel * 4)
    frame = getattr(imagecodecs, f"{codec}_decode")(encoded, out=room, **options)
    if frame.shape[:2] != (runner.rows, runner.columns):
        raise ValueError(f"the compressed frame has shape {frame.shape}, unlike the header's")
    if runner.samples_per_pixel > 1:
        runner.set_option("planar_configuration", 0)
    values = frame.astype(runner.pixel_dtype)
    if runner.pixel_representation == 1:
        unused = runner.bits_allocated - runner.bits_stored
        values = np.left_shift(values, unused) >> unused
    return bytes(values.tobytes())
