"""Every public sample file gives the values that another decoder finds, or is refused by name."""

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageOps
import pydicom
import pytest
import SimpleITK

import morphora as mo

pytestmark = pytest.mark.filterwarnings("ignore:Corrupt EXIF")

REFUSED = {
    "SC_rgb_rle_2frame.dcm": "time series of 2 frames",
    "rtplan.dcm": "has no pixels",
    "example4d.nii.gz": "time series of 2 volumes",
    "example_nifti2.nii.gz": "time series of 2 volumes",
    "functional.nii": "time series of 20 volumes",
    "multipage.tiff": "pages of different sizes",
}


def readable(folder):
    """Check the refusals of a folder, and yield its other files with what we read from them."""
    for path in sorted(folder.iterdir()):
        is_note = "LICENSE" in path.name or "README" in path.name
        if reason := "unknown format" if is_note else REFUSED.get(path.name):
            with pytest.raises(mo.InputError, match=f"{path.name}.*{reason}"):
                mo.read_image(path)
        else:
            yield path, mo.read_image(path)


def on_white(values):
    values = values / np.iinfo(values.dtype).max
    if values.ndim == 3 and values.shape[-1] in (2, 4):
        values = values[..., :-1] * values[..., -1:] + 1 - values[..., -1:]
        return values[..., 0] if values.shape[-1] == 1 else values
    return values


def assert_pixels(image, expected, path, tolerance=1e-6):
    assert image.pixels.shape == expected.shape, path
    np.testing.assert_allclose(image, expected, rtol=1e-6, atol=tolerance, err_msg=str(path))


def test_no_folder_of_samples_goes_untested(data_folder):
    names = {folder.name for folder in (data_folder / "formats").iterdir()}
    assert names == {"dicom", "exif-orientation", "nifti", "pillow", "pngsuite"}


def test_png_suite(data_folder):
    read = dict(readable(data_folder / "formats/pngsuite"))
    assert len(read) > 150
    for path, image in read.items():
        assert_pixels(image, on_white(imagecodecs.png_decode(path.read_bytes())), path)
        if path.name.endswith("2c16.png") and not path.name.startswith("t"):
            other = SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path))
            assert image.bit_range == 65535
            if not path.name.startswith("cs"):  # ITK shifts away the bits marked insignificant.
                assert_pixels(image, other / 65535, path)


def test_all_eight_exif_orientations_show_one_landscape(data_folder):
    read = dict(readable(data_folder / "formats/exif-orientation"))
    upright = next(iter(read.values())).pixels
    assert len(read) == 8
    for path, image in read.items():
        with PIL.Image.open(path) as picture:
            shown = mo.Image(PIL.ImageOps.exif_transpose(picture), channel_axis=-1)
        assert np.array_equal(image.pixels, shown.pixels), path
        assert np.abs(image.pixels[::9, ::9] - upright[::9, ::9]).mean() < 0.03


def test_pillow_samples(data_folder):
    read = dict(readable(data_folder / "formats/pillow"))
    assert len(read) == 19
    for path, image in read.items():
        with PIL.Image.open(path) as picture:
            if path.name == "tiff_16bit_RGB.tiff":
                expected = imagecodecs.tiff_decode(path.read_bytes()) / 65535
            elif picture.mode.startswith("I"):
                expected = np.asarray(picture) / (1 if path.name == "16bit.s.tif" else 65535)
            else:
                mode = "LA" if picture.mode in ("1", "L") else "RGBA"
                expected = on_white(np.asarray(picture.convert(mode)))
        assert_pixels(image, expected, path, tolerance=2 / 255 if "cmyk" in path.name else 1e-6)


def test_nifti_samples(data_folder):
    read = dict(readable(data_folder / "formats/nifti"))
    assert len(read) == 4
    for path, image in read.items():
        other = SimpleITK.ReadImage(path)
        assert_pixels(image, np.nan_to_num(SimpleITK.GetArrayFromImage(other).T), path)
        corner = np.multiply(other.TransformIndexToPhysicalPoint((1, 2, 2)), [-1, -1, 1])
        np.testing.assert_allclose(image.affine[:3] @ [1, 2, 2, 1], corner, atol=1e-3)
        outside = 0 if image.mask is None else (~image.mask).sum()
        assert outside == (153 if path.name == "resampled_anat_moved.nii" else 0)


def test_dicom_samples(data_folder):
    read = dict(readable(data_folder / "formats/dicom"))
    assert len(read) == 12
    for path, image in read.items():
        if path.name == "SC_ybr_full_422_uncompressed.dcm":
            expected, tolerance = pydicom.dcmread(path).pixel_array / 255, 1e-6
        else:
            other = SimpleITK.ReadImage(path)
            expected, tolerance = SimpleITK.GetArrayFromImage(other), 1e-6
            expected = expected * 1e-6 if path.name == "rtdose.dcm" else expected[0]  # In gray.
            spacing = other.GetSpacing()[: image.ndim]
            if regions := pydicom.dcmread(path, force=True).get("SequenceOfUltrasoundRegions"):
                # ITK gives 1 here, where the file states a size in centimetres.
                spacing = 10 * regions[0].PhysicalDeltaX, 10 * regions[0].PhysicalDeltaY
            np.testing.assert_allclose(image.spacing[::-1], spacing)
            if image.n_channels == 3:
                expected, tolerance = on_white(expected), 3 / 255
        assert_pixels(image, expected, path, tolerance)
        if path.name.startswith("SC_"):
            np.testing.assert_allclose(image.pixels[4, 50], [1, 0, 0], atol=0.02)  # The red band.
