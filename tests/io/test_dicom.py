import imagecodecs
import numpy as np
import pytest
import SimpleITK
from image_files import dicom, dicom_dataset, series
from pydicom import Dataset, uid
from pydicom.encaps import encapsulate

import morphora as mo

VOLUME = np.random.default_rng(0).integers(0, 4096, (5, 8, 6), dtype=np.uint16)
SLICE = VOLUME[0]


def test_rescale_and_spacing_are_honoured(tmp_path):
    fields = {"RescaleSlope": 2, "RescaleIntercept": -1024, "PixelSpacing": [0.5, 2]}
    image = mo.read_image(dicom(tmp_path / "a", SLICE, **fields))
    np.testing.assert_array_equal(image, 2.0 * SLICE - 1024)
    np.testing.assert_array_equal(image.affine, np.diag([0.5, 2, 1]))


def test_ct_stays_in_hounsfield_units_under_an_identity_rescale(tmp_path):
    path = dicom(tmp_path / "a", SLICE, Modality="CT", RescaleSlope=1, RescaleIntercept=0)
    np.testing.assert_array_equal(mo.read_image(path), SLICE)


def test_monochrome1_is_inverted_about_the_stored_bits(tmp_path):
    path = dicom(tmp_path / "a", 4095 - SLICE, photometric="MONOCHROME1", bits=12)
    np.testing.assert_allclose(mo.read_image(path), SLICE / 4095, rtol=1e-6)


def test_a_file_without_preamble_or_suffix_is_found(tmp_path):
    dataset = dicom_dataset(SLICE)
    del dataset.file_meta
    dataset.save_as(tmp_path / "IM1", implicit_vr=True, little_endian=True)
    np.testing.assert_allclose(mo.load_dataset(tmp_path).images[0], SLICE / 65535, rtol=1e-6)


@pytest.mark.parametrize("kind", ["unsigned", "signed", "colour"])
@pytest.mark.parametrize(
    ("syntax", "encode"),
    [
        (uid.JPEGLSLossless, imagecodecs.jpegls_encode),
        (uid.JPEG2000Lossless, lambda p: imagecodecs.jpeg2k_encode(p, 0, codecformat="j2k", mct=0)),
        (
            uid.JPEGLosslessSV1,
            lambda p: imagecodecs.jpeg8_encode(
                p,
                lossless=True,
                bitspersample=8 * p.itemsize,
                outcolorspace="RGB" if p.ndim > 2 else None,
            ),
        ),
    ],
    ids=["ls", "2000", "lossless"],
)
def test_compressed_pixels_equal_plain_ones(tmp_path, syntax, encode, kind):
    pixels = {
        "unsigned": SLICE,
        "signed": SLICE.astype(np.int16) - 2000,
        "colour": np.dstack(VOLUME[:3] >> 4).astype(np.uint8),
    }[kind]
    dataset = dicom_dataset(pixels, "RGB" if kind == "colour" else "MONOCHROME2")
    dataset.save_as(tmp_path / "plain", enforce_file_format=True)
    is_recast = kind == "signed" and syntax != uid.JPEG2000Lossless
    dataset.PixelData = encapsulate([bytes(encode(pixels.view("u2") if is_recast else pixels))])
    dataset.file_meta.TransferSyntaxUID = syntax
    dataset.save_as(tmp_path / "packed", enforce_file_format=True)
    np.testing.assert_array_equal(*(mo.read_image(path) for path in tmp_path.iterdir()))


def test_frames_beyond_the_header_count_are_not_dropped(tmp_path):
    dataset = dicom_dataset(VOLUME)
    del dataset.NumberOfFrames
    dataset.save_as(tmp_path / "a.dcm", enforce_file_format=True)
    with pytest.warns(UserWarning, match="frames"), pytest.raises(mo.InputError, match=r"a\.dcm"):
        mo.read_image(tmp_path / "a.dcm")


@pytest.mark.parametrize("directions", [[1, 0, 0, 0, 1, 0], [0, -1, 0, 1, 0, 0]])
def test_a_series_lies_where_itk_puts_it(tmp_path, directions):
    fields = {"Modality": "CT", "SOPClassUID": uid.CTImageStorage, "RescaleSlope": 1}
    paths = series(
        tmp_path, VOLUME, ImageOrientationPatient=directions, RescaleIntercept=-1000, **fields
    )
    image, other = mo.read_image(tmp_path), SimpleITK.ReadImage([str(path) for path in paths])
    np.testing.assert_array_equal(image, VOLUME - 1000.0)
    point = np.multiply(other.TransformIndexToPhysicalPoint((5, 3, 2)), [-1, -1, 1])
    np.testing.assert_allclose(image.affine[:3] @ [2, 3, 5, 1], point)


def test_an_enhanced_file_is_the_volume_of_its_series(tmp_path):
    def item(**fields):
        dataset = Dataset()
        dataset.update(fields)
        return dataset

    shared = item(
        PlaneOrientationSequence=[item(ImageOrientationPatient=[1, 0, 0, 0, 1, 0])],
        PixelMeasuresSequence=[item(PixelSpacing=[0.5, 0.75])],
    )
    frames = [
        item(
            PlanePositionSequence=[item(ImagePositionPatient=[10, 20, 2.5 * height])],
            PixelValueTransformationSequence=[item(RescaleSlope=1, RescaleIntercept=-height)],
        )
        for height in (4, 3, 2, 1, 0)
    ]
    stored = (VOLUME + np.arange(5, dtype=np.uint16)[:, None, None])[::-1]
    groups = {
        "SharedFunctionalGroupsSequence": [shared],
        "PerFrameFunctionalGroupsSequence": frames,
    }
    enhanced = mo.read_image(dicom(tmp_path / "a.dcm", stored, **groups))
    series(tmp_path / "slices", VOLUME)
    np.testing.assert_array_equal(enhanced, VOLUME)
    np.testing.assert_array_equal(enhanced.affine, mo.read_image(tmp_path / "slices").affine)


@pytest.mark.parametrize(
    ("heights", "reason"),
    [([0, 1, 2, 4, 5], "gap"), ([0, 2, 4, 6, 8.5], "uneven"), ([0, 0, 1, 1, 2], "distinct")],
)
def test_an_irregular_series_is_refused_by_its_folder(tmp_path, heights, reason):
    series(tmp_path / "ill/scan", VOLUME, heights)
    with pytest.raises(mo.InputError, match=f"scan: .*{reason}"):
        mo.load_dataset(tmp_path).images[0].load()


def test_rounded_positions_are_not_a_gap(tmp_path):
    series(tmp_path, VOLUME, [0, 0.6, 1.3, 1.9, 2.5])
    assert mo.read_image(tmp_path).spacing[0] == pytest.approx(0.625)


@pytest.mark.parametrize("kept", [0, 300, -20])
@pytest.mark.filterwarnings("ignore")
def test_a_damaged_last_slice_spoils_the_volume_by_name(tmp_path, kept):
    last = series(tmp_path / "ill/scan", VOLUME)[-1]
    last = last.rename(last.with_suffix(".dcm"))
    last.write_bytes(last.read_bytes()[:kept])
    with pytest.raises(mo.InputError, match=last.name):
        mo.load_dataset(tmp_path).images[0].load()


@pytest.mark.parametrize(
    "difference",
    [{"SeriesInstanceUID": "1.2.4"}, {"ImageOrientationPatient": [0, 1, 0, 1, 0, 0]}],
)
def test_two_series_in_a_folder_are_never_mixed(tmp_path, difference):
    series(tmp_path / "ill/p1", VOLUME)
    series(tmp_path / "ill/p1", VOLUME[:3], [12.5, 15, 17.5], prefix="OTHER", **difference)
    data = mo.load_dataset(tmp_path)
    assert [image.shape[0] for image in data.images] == [5, 3]
    assert len(set(data.names)) == 2
    with pytest.raises(mo.InputError, match="the same series"):
        mo.read_image(tmp_path / "ill/p1")


def test_files_in_a_class_are_images_and_a_subfolder_is_a_volume(tmp_path):
    for name in ("flat/ill", "flat/well", "deep/ill/p1", "deep/well/p2/visit"):
        series(tmp_path / name, VOLUME)
    flat, deep = mo.load_dataset(tmp_path / "flat"), mo.load_dataset(tmp_path / "deep")
    assert [image.shape for image in flat.images] == [SLICE.shape] * 10
    assert "10 DICOM file(s) as separate images" in " ".join(flat.notes)
    assert [image.shape for image in deep.images] == [VOLUME.shape] * 2
    assert (deep.names, list(deep.groups)) == (["ill/p1", "well/p2/visit"], ["p1", "p2"])
    assert "10 DICOM files into 2 volume" in " ".join(deep.notes)


def test_pictures_with_one_copied_header_are_not_a_series(tmp_path):
    series(tmp_path, VOLUME, [7] * 5)
    assert len(mo.load_dataset(tmp_path)) == 5


def test_the_model_settles_whether_a_folder_is_slices_or_a_volume(tmp_path):
    series(tmp_path / "p1", VOLUME)
    series(tmp_path / "p2", VOLUME)
    assert [len(mo.load_dataset(tmp_path / "p1", ndim=n)) for n in (None, 2, 3)] == [1, 5, 1]
    scans = mo.load_dataset(tmp_path, ndim=3)
    assert (scans.names, scans.labels) == (["p1", "p2"], None)


def test_a_series_among_several_sources_is_named_by_its_folder(tmp_path):
    folders = [tmp_path / "one", tmp_path / "two"]
    for folder in folders:
        series(folder, np.ones((3, 4, 5), np.uint16))
    assert mo.load_dataset(folders, labelled=False).names == [f.as_posix() for f in folders]
