"""NRRD, MetaImage, MRC, MINC and Analyze, against the programs that write them."""

import gzip

import mrcfile
import nibabel
import nrrd
import numpy as np
import PIL.Image
import pytest
import SimpleITK
import tifffile
from image_files import dicom

import morphora as mo
from morphora.io.formats.geometry import as_itk_picture, other_handed
from morphora.io.read import ImageFile

VOXELS = np.random.default_rng(0).integers(1, 900, (5, 6, 7)).astype(np.int16)
AFFINE = np.array([[0, -2, 0, 30], [1.5, 0, 0, -12], [0, 0, 3, 7], [0, 0, 0, 1]])


def assert_itk_agrees(image, path):
    """Each of some pixels lies where ITK has the same value."""
    theirs = SimpleITK.ReadImage(path)
    theirs = theirs[:, :, 0] if theirs.GetDimension() > image.ndim else theirs
    seen = image.itk_affine
    if seen is None:
        is_bare = image.affine is None
        seen = as_itk_picture([1] * image.ndim) if is_bare else other_handed(image.affine)
    for index in list(np.ndindex(image.shape))[::7]:
        at = theirs.TransformPhysicalPointToContinuousIndex((seen @ [*index, 1])[:-1])
        np.testing.assert_allclose(at, np.rint(at), atol=1e-3)
        value = image.pixels[index] * (image.bit_range or 1)
        np.testing.assert_allclose(value, theirs[np.rint(at).astype(int).tolist()], atol=0.02)


@pytest.mark.parametrize("ndim", [2, 3])
@pytest.mark.parametrize("name", ["a.nrrd", "a.nhdr", "a.mha", "a.mhd", "a.hdr", "a.nii"])
@pytest.mark.parametrize("packed", [False, True])
def test_what_itk_writes_lies_where_itk_has_it(tmp_path, name, ndim, packed):
    volume = SimpleITK.GetImageFromArray(VOXELS if ndim == 3 else VOXELS[0])
    volume.SetSpacing((0.5, 0.75, 2)[:ndim])
    volume.SetOrigin((4, -5, 6)[:ndim])
    volume.SetDirection(np.array([[0.6, 0.8, 0], [-0.8, 0.6, 0], [0, 0, 1]])[:ndim, :ndim].ravel())
    SimpleITK.WriteImage(volume, tmp_path / name, useCompression=packed)
    (file,) = mo.load_dataset(tmp_path, labelled=False).images
    assert file.load().itk_affine is None
    assert_itk_agrees(file.load(), tmp_path / name)


@pytest.mark.parametrize("suffix", ["nrrd", "mha"])
@pytest.mark.parametrize("shape", [(5, 6), (5, 6, 7)])
@pytest.mark.parametrize("channels", [(), (2,)])
def test_what_we_write_is_read_alike_by_us_and_itk(tmp_path, rng, suffix, shape, channels):
    axes = [*range(len(shape)), 3]
    affine, path = AFFINE[np.ix_(axes, axes)], tmp_path / f"a.{suffix}"
    image = mo.Image(rng.random(shape + channels), affine, channel_axis=-1 if channels else None)
    mo.write_image(image, path)
    np.testing.assert_array_equal(mo.read_image(path), image)
    np.testing.assert_allclose(mo.read_image(path).affine, affine)
    assert_itk_agrees(image, path)
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("space", "signs"),
    [("right-anterior-superior", [1, 1]), ("LAS", [-1, 1]), ("left-posterior-superior", [-1, -1])],
)
@pytest.mark.parametrize("encoding", ["ascii", "bzip2"])
def test_nrrd_spaces_and_units(tmp_path, space, signs, encoding):
    header = {"space": space, "space directions": np.diag([2, 3, 4]), "space units": ["um"] * 3}
    nrrd.write(str(tmp_path / "a.nrrd"), VOXELS, header | {"encoding": encoding})
    image = mo.read_image(tmp_path / "a.nrrd")
    np.testing.assert_allclose(np.diag(image.affine)[:3], np.multiply([*signs, 1], [2, 3, 4]) / 1e3)
    np.testing.assert_array_equal(image, VOXELS)


def test_overlapping_slicer_segments_keep_their_numbers(tmp_path):
    layers = np.zeros((2, *VOXELS.shape), np.uint8)
    layers[0, :3], layers[0, 4], layers[1, 1:2] = 1, 2, 1
    header = {"kinds": ["list"] + ["domain"] * 3, "space": "RAS", "space origin": AFFINE[:3, 3]}
    header["space directions"] = np.vstack([np.full(3, np.nan), AFFINE[:3, :3].T])
    for index, (layer, value) in enumerate([(0, 1), (1, 1), (0, 2)]):
        header |= {f"Segment{index}_Layer": layer, f"Segment{index}_LabelValue": value}
    nrrd.write(str(mask := tmp_path / "a.seg.nrrd"), layers, header)
    mo.write_image(mo.Image(VOXELS, AFFINE), scan := tmp_path / "a.mha")
    assert mo.read_image(scan, mask).structures[:, 0, 0].tolist() == [1, 3, 1, 0, 2]
    np.testing.assert_array_equal(mo.read_image(scan, mask, mask_label=1).mask, layers[0] == 1)


def test_a_fourth_axis_is_time_unless_it_is_said_to_be_channels(tmp_path):
    values = np.stack([VOXELS, 2 * VOXELS], axis=-1)
    nrrd.write(str(tmp_path / "a.nrrd"), values)
    nibabel.save(nibabel.Nifti1Image(values, AFFINE), tmp_path / "a.nii")
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(values.T, isVector=False), tmp_path / "a.mha")
    for path in tmp_path.iterdir():
        with pytest.raises(mo.InputError, match="time series of 2"):
            mo.read_image(path)
        np.testing.assert_array_equal(ImageFile(path, fourth_axis_is_channels=True), values)


def test_files_are_channels_only_on_one_grid(tmp_path):
    for name, affine in (("a", AFFINE), ("b", AFFINE), ("c", np.eye(4))):
        mo.write_image(mo.Image(VOXELS + ord(name), affine), tmp_path / f"{name}.nii")
    both = ImageFile(tmp_path / "a.nii", channels=(tmp_path / "b.nii",)).load()
    np.testing.assert_array_equal(both.planes, [VOXELS + 97, VOXELS + 98])
    with pytest.raises(mo.InputError, match=r"c\.nii.*a different grid"):
        ImageFile(tmp_path / "a.nii", channels=(tmp_path / "c.nii",)).load()


@pytest.mark.parametrize("damage", ["cut", "zeroed", "claims more"])
@pytest.mark.parametrize("suffix", ["mha", "nrrd"])
def test_damaged_voxels_are_never_made_up(tmp_path, suffix, damage):
    mo.write_image(VOXELS, path := tmp_path / f"a.{suffix}")
    content = path.read_bytes()
    damaged = {
        "cut": content[:-50],
        "zeroed": content[:-50] + bytes(10) + content[-40:],
        "claims more": content.replace(b"5 6 7", b"5 6 9"),
    }
    path.write_bytes(damaged[damage])
    with pytest.raises(mo.InputError, match=path.name):
        mo.read_image(path)


def test_mrc_follows_its_axis_order_and_angstroms(tmp_path):
    with mrcfile.new(tmp_path / "a.map", VOXELS) as file:
        file.voxel_size = (10, 20, 40)
        file.header.mapc, file.header.maps = 3, 1
    image = mo.read_image(tmp_path / "a.map")
    np.testing.assert_array_equal(image, VOXELS)
    np.testing.assert_allclose(image.affine[:3, :3], np.diag([1e-6, 2e-6, 4e-6]), rtol=1e-6)
    mrcfile.write(tmp_path / "a.map.gz", VOXELS)
    np.testing.assert_array_equal(mo.read_image(tmp_path / "a.map.gz"), VOXELS)
    mrcfile.write(tmp_path / "b.mrc", VOXELS[0], voxel_size=(10, 20, 40))
    np.testing.assert_allclose(mo.read_image(tmp_path / "b.mrc").spacing, [2e-6, 1e-6], rtol=1e-6)


@pytest.mark.parametrize("name", ["a.mnc", "a.mrc"])
def test_itk_is_followed_where_it_reads_a_volume_otherwise(tmp_path, name):
    volume = SimpleITK.GetImageFromArray(VOXELS.astype(np.float32))
    volume.SetSpacing((0.5, 0.75, 2))
    volume.SetOrigin((4, -5, 6))
    SimpleITK.WriteImage(volume, tmp_path / name)
    assert_itk_agrees(mo.read_image(tmp_path / name), tmp_path / name)


@pytest.mark.parametrize("unit", ["mm", "micron", "meter"])
@pytest.mark.parametrize("affine", [None, AFFINE], ids=["no codes", "sform"])
def test_itk_is_followed_for_nifti_headers(tmp_path, affine, unit):
    volume = nibabel.Nifti1Image(VOXELS, affine)
    volume.header.set_zooms((1.5, 2, 3))
    volume.header.set_xyzt_units(unit)
    nibabel.save(volume, tmp_path / "a.nii")
    assert_itk_agrees(mo.read_image(tmp_path / "a.nii"), tmp_path / "a.nii")


@pytest.mark.parametrize("turn", range(1, 9))
def test_itk_is_followed_for_a_turned_jpeg_with_a_dpi(tmp_path, turn):
    exif = PIL.Image.Exif()
    exif[274] = turn
    PIL.Image.fromarray(VOXELS[0].astype(np.uint8)).save(
        tmp_path / "a.jpg", dpi=(300, 72), exif=exif
    )
    assert_itk_agrees(mo.read_image(tmp_path / "a.jpg"), tmp_path / "a.jpg")


def test_itk_is_followed_for_other_pictures_and_stacks(tmp_path):
    values = VOXELS.astype(np.uint8)
    picture = SimpleITK.GetImageFromArray(values[0])
    picture.SetSpacing((0.25, 0.5))
    for name in ("a.png", "a.tif"):
        SimpleITK.WriteImage(picture, tmp_path / name)
    said = {"axes": "ZYX", "spacing": 3, "unit": "um"}
    tifffile.imwrite(tmp_path / "b.tif", values, imagej=True, resolution=(2, 4), metadata=said)
    mo.write_image(mo.Image(values, np.diag([1, 2, 3, 1])), tmp_path / "c.ome.tif")
    place = {"Modality": "CT", "SOPClassUID": "1.2.840.10008.5.1.4.1.1.2", "PixelSpacing": [2, 3]}
    for index, axes in enumerate(([1, 0, 0, 0, 1, 0], [1, 0, 0, 0, 0, -1], [0, 1, 0, -1, 0, 0])):
        place |= {"ImagePositionPatient": [4, 5, 6], "ImageOrientationPatient": axes}
        dicom(tmp_path / f"{index}.dcm", VOXELS[0], **place)
    for path in tmp_path.iterdir():
        assert_itk_agrees(mo.read_image(path), path)


def test_an_analyze_pair_is_one_sample_under_either_name(tmp_path):
    nibabel.save(nibabel.AnalyzeImage(VOXELS, np.diag([1, 2, 3, 1])), tmp_path / "a.img")
    assert len(mo.load_dataset(tmp_path, labelled=False).images) == 1
    np.testing.assert_array_equal(
        mo.load_dataset(tmp_path / "a.img", labelled=False).images[0], VOXELS
    )
    for path in list(tmp_path.iterdir()):
        path.with_name(f"{path.name}.gz").write_bytes(gzip.compress(path.read_bytes()))
    np.testing.assert_array_equal(mo.read_image(tmp_path / "a.img.gz"), VOXELS)
