import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

import morphora as mo

GREY = np.random.default_rng(0).integers(0, 256, (9, 14), dtype=np.uint8)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(data=st.data(), suffix=st.sampled_from([".nii.gz", ".NII", ".tif", ".png", ".ppm"]))
def test_what_is_written_is_read_back(tmp_path_factory, data, suffix):
    is_picture = suffix in (".png", ".ppm")
    shape = data.draw(array_shapes(min_dims=2, max_dims=2 if is_picture else 3, min_side=2))
    channels = data.draw(st.sampled_from([1, 3] if is_picture else [1, 2, 3, 4]))
    dtype = np.dtype(data.draw(st.sampled_from(["u1", "u2"] + ["i2", "f4"] * (not is_picture))))
    finite = {"allow_nan": False, "allow_infinity": False} if dtype.kind == "f" else None
    stored = data.draw(arrays(dtype, shape + (channels,) * (channels > 1), elements=finite))
    image = mo.Image(stored, channel_axis=-1 if channels > 1 else None)
    path = tmp_path_factory.getbasetemp() / f"written{suffix}"
    mo.write_image(image, path)
    read = mo.read_image(path)
    assert (read.shape, read.n_channels) == (shape, channels)
    np.testing.assert_array_equal(read, stored if "nii" in suffix.lower() else image)


@pytest.mark.parametrize("ndim", [2, 3])
def test_itk_finds_our_nifti_where_we_put_it(tmp_path, rng, ndim):
    affine = np.diag([2.0, 3, 4, 1] if ndim == 3 else [2.0, 3, 1])
    affine[:2, :2], affine[:2, -1] = [[0, -3], [2, 0]], (5, 6)
    image = mo.Image(rng.random((4, 5, 6)[:ndim]), affine)
    mo.write_image(image, tmp_path / "a.nii.gz")
    other, index = SimpleITK.ReadImage(tmp_path / "a.nii.gz"), (1, 2, 3)[:ndim]
    point = np.multiply(other.TransformIndexToPhysicalPoint(index), [-1, -1, 1][:ndim])
    np.testing.assert_allclose(point, affine[:-1] @ [*index, 1], atol=1e-5)
    assert other[index] == image.pixels[index]
    np.testing.assert_allclose(mo.read_image(tmp_path / "a.nii.gz").affine, affine)


def test_a_tiff_volume_keeps_its_spacing(tmp_path, rng):
    mo.write_image(mo.Image(rng.random((4, 5, 6)), np.diag([2, 0.3, 4, 1])), tmp_path / "a.tif")
    np.testing.assert_allclose(mo.read_image(tmp_path / "a.tif").spacing, [2, 0.3, 4])


def test_labels_and_bit_ranges_come_back_as_their_integers(tmp_path):
    for name, pixels in {"a.png": GREY, "b.png": GREY * 1.0, "c.bmp": GREY / 255}.items():
        mo.write_image(pixels, tmp_path / name)
        np.testing.assert_array_equal(PIL.Image.open(tmp_path / name), GREY)
    mo.write_image(GREY, tmp_path / "a.npy")
    np.testing.assert_array_equal(np.load(tmp_path / "a.npy"), GREY, strict=True)
    mo.write_image(GREY * 1.0, tmp_path / "a.nii")
    assert nibabel.load(tmp_path / "a.nii").get_data_dtype().kind == "i"


@pytest.mark.parametrize(
    ("image", "name"),
    [
        (GREY - 1000.5, "a.png"),
        (np.zeros((5, 5, 5)), "a.png"),
        (mo.Image(np.zeros((5, 5, 3))), "a.npy"),
        (GREY, "a.dcm"),
    ],
)
def test_what_a_format_cannot_hold_leaves_the_earlier_file_whole(tmp_path, image, name):
    (tmp_path / name).write_text("earlier")
    with pytest.raises(mo.InputError, match=r"\.nii\.gz"):
        mo.write_image(image, tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["earlier"]
