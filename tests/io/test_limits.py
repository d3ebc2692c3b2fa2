"""Tiny files whose headers claim gigabytes, though no more pixels than the limits allow."""

import gzip
import struct
import subprocess
import sys
import zlib

import mrcfile
import nibabel
import numpy as np
import pytest
import tifffile
from image_files import dicom, picture

import morphora as mo

SIDE, VOLUME = 11_000, (512, 512, 2048)
SMALL = np.arange(120, dtype=np.uint8).reshape(4, 5, 6)
UNDER_A_CAP = """
import pathlib, resource, sys
import mrcfile, nibabel, nrrd, pydicom, tifffile, PIL.Image, SimpleITK
import morphora as mo
mo.read_image
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        print(path, mo.read_image(path))
    except mo.InputError as error:
        print(error)
"""


def patch(path, offset, claim):
    content = bytearray(path.read_bytes())
    start = offset if isinstance(offset, int) else content.index(offset[0]) + offset[1]
    content[start : start + len(claim)] = claim
    path.write_bytes(content)


def pictures(folder):
    colour = SMALL[..., :3]
    header = b"IHDR" + struct.pack(">2I5B", SIDE, SIDE, 8, 2, 0, 0, 0)
    patch(picture(folder / "a.png", colour), 12, header + struct.pack(">I", zlib.crc32(header)))
    patch(picture(folder / "a.jpg", colour), (b"\xff\xc0", 5), struct.pack(">2H", SIDE, SIDE))
    patch(picture(folder / "a.bmp", colour), 18, struct.pack("<2I", SIDE, SIDE))
    patch(picture(folder / "a.gif", colour), 6, struct.pack("<2H", SIDE, SIDE))
    (folder / "a.ppm").write_bytes(b"P6 11000 11000 255\n\0")
    for compression in (None, "zlib", "lzw"):
        tifffile.imwrite(
            path := folder / f"{compression}.tif", colour, compression=compression, metadata=None
        )
        with tifffile.TiffFile(path, mode="r+") as tiff:
            for tag in ("ImageWidth", "ImageLength"):
                tiff.pages.first.tags[tag].overwrite(SIDE)
    tifffile.imwrite(path := folder / "a.ome.tif", SMALL[:2], metadata={"axes": "ZYX"})
    xml = tifffile.tiffcomment(path).replace('SizeZ="2"', 'SizeZ="17000000"')
    tifffile.tiffcomment(path, xml.encode())


def volumes(folder):
    header = nibabel.Nifti1Header()
    header.set_data_shape(VOLUME)
    header.set_data_dtype(np.float64)
    header["vox_offset"] = 352
    (folder / "a.nii").write_bytes(header.binaryblock + bytes(104))
    (folder / "a.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(104)))
    header.set_data_shape((256, 256, 512))
    noise = np.random.default_rng(0).bytes(2**19)
    (folder / "b.nii.gz").write_bytes(gzip.compress(header.binaryblock + bytes(4) + noise))
    with (folder / "a.npy").open("wb") as file:
        claim = {"descr": "<f8", "fortran_order": False, "shape": VOLUME}
        np.lib.format.write_array_header_1_0(file, claim)
    for suffix in ("nrrd", "mha"):
        mo.write_image(SMALL, path := folder / f"a.{suffix}")
        path.write_bytes(path.read_bytes().replace(b"4 5 6", b"512 512 2048"))
    raw = (
        b"NRRD0004\ntype: double\ndimension: 3\nsizes: 512 512 2048\nendian: little\nencoding: raw"
    )
    (folder / "b.nrrd").write_bytes(raw + b"\n\n1234")
    mrcfile.write(folder / "a.mrc", SMALL)
    patch(folder / "a.mrc", 0, struct.pack("<3i", *VOLUME))
    mrcfile.write(folder / "b.mrc", SMALL)
    patch(folder / "b.mrc", 92, struct.pack("<i", 2 * 10**9))
    dicom(folder / "a.dcm", SMALL[0], Rows=SIDE, Columns=SIDE)
    frames = {"SliceVector": [1], "SpacingBetweenSlices": 1}
    dicom(folder / "b.dcm", SMALL[0], NumberOfFrames=10**7, **frames)
    dicom(folder / "c.dcm", SMALL[0], Rows=512, Columns=512, NumberOfFrames=2048, **frames)
    dicom(folder / "d.dcm", SMALL[0], Rows=512, Columns=512, NumberOfFrames=10**5, Modality="SEG")


@pytest.mark.skipif(sys.platform != "linux", reason="The memory cap is set as Linux does it.")
def test_a_claim_that_the_file_cannot_hold_is_refused_before_allocation(tmp_path):
    pictures(tmp_path)
    volumes(tmp_path)
    command = [sys.executable, "-c", UNDER_A_CAP, tmp_path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for path, line in zip(sorted(tmp_path.iterdir()), lines, strict=True):
        assert line.startswith(str(path))
        assert "header claims" in line


@pytest.mark.parametrize("suffix", ["nii.gz", "nrrd", "mha", "png", "jpg"])
def test_a_large_and_nearly_empty_mask_is_within_the_limits(tmp_path, suffix):
    values = np.zeros((2400, 2400), np.uint8)
    values[:8, :8] = 255
    mo.write_image(values, tmp_path / f"a.{suffix}")
    assert mo.read_image(tmp_path / f"a.{suffix}").shape == values.shape
