import pickle
import struct
import subprocess
import sys
import zlib

import imagecodecs
import nibabel
import numpy as np
import PIL.Image
import pytest
import tifffile
from hypothesis import given, settings
from hypothesis import strategies as st
from image_files import dicom, dicom_dataset, picture

import morphora as mo
from morphora.datasets.digest import digest, digests
from morphora.io.read import ImageFile

GREY = np.random.default_rng(0).integers(0, 256, (9, 14), dtype=np.uint8)
DEEP = np.random.default_rng(1).integers(0, 65536, (9, 14, 3), dtype=np.uint16)
VOLUME = np.random.default_rng(2).integers(0, 256, (5, 9, 14), dtype=np.uint8)


def nifti(path, values, affine=None):
    nibabel.save(nibabel.Nifti1Image(values, np.eye(4) if affine is None else affine), path)
    return path


def test_one_picture_has_one_digest_in_every_format_and_depth(tmp_path):
    deep, colour = GREY.astype(np.uint16) * 257, np.dstack([GREY] * 3)
    paths = [picture(tmp_path / f"a.{s}", GREY) for s in ("png", "BMP", "gif", "pgm", "tif")]
    paths += [picture(tmp_path / f"deep.{s}", deep) for s in ("png", "pgm", "tif")]
    paths += [picture(tmp_path / "rgb.png", colour), picture(tmp_path / "no suffix", GREY)]
    paths += [picture(tmp_path / "rgba.png", np.dstack([colour, np.full_like(GREY, 255)]))]
    paths += [dicom(tmp_path / "IM1", GREY), dicom(tmp_path / "deep.dcm", deep)]
    paths += [dicom(tmp_path / "inverse.dcm", 255 - GREY, photometric="MONOCHROME1")]
    PIL.Image.fromarray(GREY).save(tmp_path / "a.webp", lossless=True)
    PIL.Image.fromarray(GREY).save(tmp_path / "misnamed.jpg", format="PNG")
    np.save(tmp_path / "a.npy", GREY / 255)
    paths += [tmp_path / name for name in ("a.webp", "misnamed.jpg", "a.npy")]
    assert set(digests([ImageFile(path) for path in paths], n_jobs=2)) == {digest(GREY)}
    assert digest(GREY) not in (digest(GREY.reshape(14, 9)), digest(GREY ^ 1))


def test_geometry_enters_a_digest_only_on_request():
    images = [mo.Image(GREY), mo.Image(GREY, np.diag([2, 1, 1])), mo.Image(GREY, mask=GREY > 9)]
    assert len(set(digests(images))) == 1
    assert len(set(digests(images, with_geometry=True))) == 3


def test_sixteen_bit_colour_keeps_every_bit(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(DEEP))
    (tmp_path / "a.ppm").write_bytes(b"P6\n# note\n14 9\n65535\n" + DEEP.astype(">u2").tobytes())
    (tmp_path / "plain.ppm").write_text(f"P3 14 9 65535\n{' '.join(map(str, DEEP.ravel()))}")
    tifffile.imwrite(tmp_path / "a.tif", DEEP, photometric="rgb")
    planar = np.moveaxis(DEEP, -1, 0)
    tifffile.imwrite(tmp_path / "planar.tif", planar, photometric="rgb", planarconfig="separate")
    for path in tmp_path.iterdir():
        np.testing.assert_array_equal(np.rint(mo.read_image(path).pixels * 65535), DEEP)


def test_a_pgm_is_divided_by_its_own_largest_value(tmp_path):
    (tmp_path / "a.pgm").write_bytes(b"P5 2 1 4095\n" + struct.pack(">2H", 4095, 819))
    np.testing.assert_allclose(mo.read_image(tmp_path / "a.pgm"), [[1, 0.2]])


@pytest.mark.parametrize("orientation", range(1, 9))
def test_tiff_orientation_is_applied_as_pillow_applies_it(tmp_path, orientation):
    path = tmp_path / "a.tif"
    tifffile.imwrite(path, GREY, compression="zlib", extratags=[(274, "H", 1, orientation)])
    with PIL.Image.open(path) as shown:
        assert digest(ImageFile(path)) == digest(np.asarray(shown))


@pytest.mark.parametrize("mode", ["1", "P", "CMYK", "YCbCr", "RGBA", "LA"])
def test_tiff_colour_models_come_out_as_viewed(tmp_path, mode):
    stored = PIL.Image.fromarray(np.dstack([(DEEP >> 8).astype(np.uint8), GREY]))
    stored = (stored if mode.endswith("A") else stored.convert("RGB")).convert(mode)
    stored.save(tmp_path / "a.tif")
    page = PIL.Image.new("RGBA", stored.size, "white")
    expected = np.asarray(PIL.Image.alpha_composite(page, stored.convert("RGBA")))[..., :3] / 255
    read = mo.read_image(tmp_path / "a.tif").pixels.reshape(9, 14, -1)
    assert np.abs(read - expected).max() < 2 / 255


def test_pages_are_a_volume_however_they_were_written(tmp_path):
    pages = [PIL.Image.fromarray(page) for page in VOLUME]
    pages[0].save(tmp_path / "pillow.tif", save_all=True, append_images=pages[1:])
    tifffile.imwrite(tmp_path / "shaped.tif", VOLUME)
    with tifffile.TiffWriter(tmp_path / "appended.tif") as tiff:
        for page in VOLUME:
            tiff.write(page)
        tiff.write(GREY[::2, ::2], subfiletype=1)  # A thumbnail.
    for path in tmp_path.iterdir():
        assert digest(ImageFile(path)) == digest(VOLUME)


def test_microscope_stacks_keep_channels_and_voxel_size(tmp_path):
    stack = np.stack([VOLUME, 255 - VOLUME], axis=1)
    imagej = {"axes": "ZCYX", "spacing": 2.0, "unit": "um"}
    tifffile.imwrite(tmp_path / "a.tif", stack, imagej=True, resolution=(4, 2), metadata=imagej)
    ome = {"axes": "ZCYX", "PhysicalSizeZ": 2.0, "PhysicalSizeY": 0.5, "PhysicalSizeX": 0.25}
    tifffile.imwrite(tmp_path / "a.ome.tif", stack, metadata=ome)
    for path in tmp_path.iterdir():
        image = mo.read_image(path)
        np.testing.assert_allclose(image.planes * 255, [VOLUME, 255 - VOLUME], atol=1e-4)
        np.testing.assert_allclose(image.spacing, [2e-3, 5e-4, 2.5e-4])


def test_time_series_are_refused_by_name(tmp_path):
    frames = [PIL.Image.fromarray(page) for page in VOLUME]
    for suffix in ("gif", "webp", "png"):
        frames[0].save(tmp_path / f"a.{suffix}", save_all=True, append_images=frames[1:])
    tifffile.imwrite(tmp_path / "a.tif", VOLUME, imagej=True, metadata={"axes": "TYX"})
    tifffile.imwrite(tmp_path / "b.tif", np.stack([VOLUME] * 2))
    nifti(tmp_path / "a.nii", np.stack([VOLUME] * 3, axis=-1))
    dicom(tmp_path / "a.dcm", VOLUME, FrameTime=40)
    for path in tmp_path.iterdir():
        with pytest.raises(mo.InputError, match=f"{path.name}.*time series"):
            mo.read_image(path)


@pytest.mark.parametrize(
    ("stored", "shape"),
    [((6, 5, 3), (6, 5, 3)), ((6, 5, 4, 1), (6, 5, 4)), ((6, 5, 1), (6, 5)), ((6, 5), (6, 5))],
)
def test_nifti_shapes_and_label_values(tmp_path, stored, shape):
    labels = np.arange(np.prod(stored), dtype=np.uint8).reshape(stored)
    nifti(tmp_path / "a.nii.gz", labels, np.diag([2, 3, 4, 1])).rename(tmp_path / "Ä B.NII.GZ")
    image = mo.read_image(tmp_path / "Ä B.NII.GZ")
    assert (image.shape, image.n_channels) == (shape, 1)
    np.testing.assert_array_equal(image, labels.reshape(shape))
    np.testing.assert_array_equal(image.spacing, [2, 3, 4][: len(shape)])


def test_nifti_lengths_become_millimetres(tmp_path):
    volume = nibabel.Nifti1Image(VOLUME, np.diag([50, 50, 50, 1]))
    volume.header.set_xyzt_units("micron", "sec")
    nibabel.save(volume, tmp_path / "a.nii")
    np.testing.assert_allclose(mo.read_image(tmp_path / "a.nii").spacing, 0.05)


def test_nan_is_background_only_in_nifti_and_infinity_never(tmp_path):
    values = np.where(VOLUME > 50, VOLUME, np.nan).astype(np.float32)
    np.testing.assert_array_equal(
        mo.read_image(nifti(tmp_path / "a.nii", values)).mask, VOLUME > 50
    )
    np.save(tmp_path / "a.npy", values)
    tifffile.imwrite(tmp_path / "a.tif", values)
    nifti(tmp_path / "a.nii", np.where(VOLUME > 50, values, np.inf))
    nifti(tmp_path / "b.nii", values * np.nan)
    for path in tmp_path.iterdir():
        with pytest.raises(mo.InputError, match=f"{path.name}.*NaN"):
            mo.read_image(path)


def test_an_array_of_objects_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", np.array([[{}, {}]]), allow_pickle=True)
    with pytest.raises(mo.InputError, match=r"a\.npy.*object"):
        mo.read_image(tmp_path / "a.npy")


def test_a_mask_follows_its_own_affine(tmp_path):
    affine = np.diag([2.0, 1, 1, 1])
    inside = np.zeros(VOLUME.shape, np.uint8)
    inside[1:3, 2:5, 4:] = 7
    cropped = nibabel.Nifti1Image(inside, affine).slicer[1:3, 4:1:-1, 4:]
    nibabel.save(cropped, tmp_path / "cropped.nii")
    scan = nifti(tmp_path / "a.nii", VOLUME, affine)
    for mask in (tmp_path / "cropped.nii", nifti(tmp_path / "bare.nii", inside)):
        np.testing.assert_array_equal(mo.read_image(scan, mask).mask, inside > 0)


@pytest.mark.parametrize(
    ("mask", "reason"), [(GREY.T, "shape"), (GREY * 0, "empty"), (GREY | 1, "has no zero")]
)
def test_a_wrong_mask_is_named(tmp_path, mask, reason):
    mask = mask * (mask > 9) if reason == "shape" else mask
    with pytest.raises(mo.InputError, match=rf"m\.png.*{reason}"):
        mo.read_image(picture(tmp_path / "a.png", GREY), picture(tmp_path / "m.png", mask))


def test_a_handle_is_small_and_answers_like_an_image(tmp_path):
    handle = ImageFile(nifti(tmp_path / "a.nii", VOLUME))
    assert len(pickle.dumps(handle)) < VOLUME.size
    handle = pickle.loads(pickle.dumps(handle))
    assert handle.shape == VOLUME.shape
    np.testing.assert_array_equal(handle.affine, np.eye(4))
    np.testing.assert_array_equal(handle, VOLUME)


def test_all_unreadable_files_are_named_at_once(tmp_path):
    good = picture(tmp_path / "good.png", GREY)
    (tmp_path / "cut.png").write_bytes(good.read_bytes()[:80])
    (tmp_path / "empty.jpg").touch()
    names = ["cut.png", "good.png", "empty.jpg", "missing.tif"]
    with pytest.raises(mo.InputError, match=r"(?s)3 of 4.*cut\.png.*empty\.jpg.*missing") as caught:
        digests([ImageFile(tmp_path / name) for name in names], n_jobs=2)
    assert "good.png" not in str(caught.value)


@pytest.fixture(scope="module")
def sound_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("sound")
    for suffix in ("png", "jpg", "bmp", "gif", "webp", "pgm"):
        picture(folder / f"a.{suffix}", GREY)
    (folder / "deep.png").write_bytes(imagecodecs.png_encode(DEEP))
    pages = [PIL.Image.fromarray(page) for page in VOLUME]
    pages[0].save(folder / "pages.tif", save_all=True, append_images=pages[1:])
    tifffile.imwrite(folder / "zlib.tif", VOLUME, compression="zlib")
    tifffile.imwrite(folder / "imagej.tif", VOLUME, imagej=True, metadata={"axes": "ZYX"})
    tifffile.imwrite(folder / "jpeg.tif", GREY, compression="jpeg")
    np.save(folder / "a.npy", GREY)
    nifti(folder / "a.nii", VOLUME)
    nifti(folder / "a.nii.gz", VOLUME)
    dicom(folder / "a.dcm", GREY)
    return sorted(folder.iterdir()), tmp_path_factory.mktemp("damaged")


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(data=st.data())
def test_a_truncated_file_is_refused_or_loses_nothing(sound_files, data):
    paths, folder = sound_files
    sound = data.draw(st.sampled_from(paths))
    content = sound.read_bytes()
    (folder / sound.name).write_bytes(content[: data.draw(st.integers(0, len(content)))])
    outcome = digest_or_refusal(folder / sound.name)
    assert sound.name in outcome or outcome == digest(ImageFile(sound))


@pytest.mark.filterwarnings("ignore")
@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(data=st.data())
def test_a_changed_byte_raises_only_our_error_and_never_passes_a_checksum(sound_files, data):
    paths, folder = sound_files
    sound = data.draw(st.sampled_from(paths))
    content = bytearray(sound.read_bytes())
    content[data.draw(st.integers(0, len(content) - 1))] ^= data.draw(st.integers(1, 255))
    (folder / sound.name).write_bytes(content)
    outcome = digest_or_refusal(folder / sound.name)
    if sound.suffix in (".png", ".gz"):
        assert sound.name in outcome or outcome == digest(ImageFile(sound))


def digest_or_refusal(path):
    try:
        return digest(ImageFile(path))
    except mo.InputError as error:
        return str(error)


UNDER_A_CAP = """
import pathlib, resource, sys
import nibabel, pydicom, tifffile, PIL.Image
import morphora as mo
mo.read_image, mo.load_dataset
used = int(pathlib.Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**28,) * 2)
for path in sorted(pathlib.Path(sys.argv[1]).iterdir()):
    try:
        mo.load_dataset(path).images[0].load()
    except mo.InputError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="The memory cap is set as Linux does it.")
def test_a_header_that_claims_too_much_is_refused_before_allocation(tmp_path):
    side = 60_000

    def patched(name, offset, claim):
        content = bytearray(picture(tmp_path / name, GREY).read_bytes())
        start = offset(content)
        content[start : start + len(claim)] = claim
        (tmp_path / name).write_bytes(content)

    header = b"IHDR" + struct.pack(">2I5B", side, side, 8, 0, 0, 0, 0)
    patched("a.png", lambda _: 12, header + struct.pack(">I", zlib.crc32(header)))
    patched("a.jpg", lambda jpeg: jpeg.index(b"\xff\xc0") + 5, struct.pack(">2H", side, side))
    patched("a.bmp", lambda _: 18, struct.pack("<2I", side, side))
    patched("a.gif", lambda _: 6, struct.pack("<2H", side, side))
    (tmp_path / "a.pgm").write_bytes(b"P5 60000 60000 255\n\0")
    tifffile.imwrite(tmp_path / "a.tif", GREY)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+") as tiff:
        for tag in ("ImageWidth", "ImageLength"):
            tiff.pages.first.tags[tag].overwrite(side)
    volume = nibabel.Nifti1Header()
    volume.set_data_shape((2000, 2000, 2000))
    (tmp_path / "a.nii").write_bytes(volume.binaryblock + bytes(100))
    with (tmp_path / "a.npy").open("wb") as file:
        claim = {"descr": "<f8", "fortran_order": False, "shape": (side, side)}
        np.lib.format.write_array_header_1_0(file, claim)
    for name, fields in {
        "a": {"Rows": side, "Columns": side},
        "b": {"NumberOfFrames": 10**9},
    }.items():
        dicom_dataset(GREY, **fields).save_as(tmp_path / f"{name}.dcm", enforce_file_format=True)
    command = [sys.executable, "-c", UNDER_A_CAP, tmp_path]
    lines = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    for path, line in zip(sorted(tmp_path.iterdir()), lines, strict=True):
        assert line.startswith(f"{path}: The header claims")


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_what_is_transparent_lies_outside_a_mask(tmp_path, suffix):
    layer = np.dstack([np.full((*GREY.shape, 3), 255), 255 * (GREY > 99)]).astype(np.uint8)
    image = mo.read_image(
        picture(tmp_path / "a.png", GREY), picture(tmp_path / f"m.{suffix}", layer)
    )
    np.testing.assert_array_equal(image.mask, GREY > 99)


@pytest.mark.parametrize("bare", [np.diag([-1.0, -1, 1, 1]), None], ids=["ITK", "nibabel"])
def test_a_mask_that_lost_its_affine_is_not_mirrored(tmp_path, bare):
    inside = (VOLUME > 99).astype(np.uint8)
    nibabel.save(nibabel.Nifti1Image(inside, bare), tmp_path / "m.nii")
    scan = nifti(tmp_path / "a.nii", VOLUME, nibabel.affines.from_matvec(np.eye(3), [-3, -2, -1]))
    np.testing.assert_array_equal(mo.read_image(scan, tmp_path / "m.nii").mask, inside)


def test_a_tiff_mask_is_not_moved_by_its_spacing(tmp_path):
    for name, values, step in (("a.tif", VOLUME, 3), ("m.tif", VOLUME // 128, 1)):
        metadata = {"axes": "ZYX", "spacing": step, "unit": "um"}
        tifffile.imwrite(tmp_path / name, values, imagej=True, metadata=metadata)
    image = mo.read_image(tmp_path / "a.tif", tmp_path / "m.tif")
    np.testing.assert_array_equal(image.mask, VOLUME > 127)


def test_a_nifti_mask_is_never_transposed_onto_a_picture(tmp_path):
    scan, inside = dicom(tmp_path / "a.dcm", GREY[:, :9]), GREY[:, :9] // 128
    image = mo.read_image(scan, nifti(tmp_path / "array.nii", inside))
    np.testing.assert_array_equal(image.mask, inside)
    with pytest.raises(mo.InputError, match=r"itk\.nii.*swapped"):
        mo.read_image(scan, nifti(tmp_path / "itk.nii", inside.T, np.diag([-1.0, -1, 1, 1])))


@pytest.mark.parametrize("axis", [0, -1])
def test_an_array_of_one_channel_is_a_picture(tmp_path, axis):
    np.save(tmp_path / "a.npy", np.expand_dims(GREY, axis))
    assert digest(ImageFile(tmp_path / "a.npy")) == digest(GREY)
