import numpy as np
import pytest
from descriptor_reference import reference_covariance, reference_features
from estimator_checks import TransformerFromRows
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.utils.estimator_checks import parametrize_with_checks

from morphora import CovarianceDescriptor, Image, InputError, spd


@pytest.fixture
def pictures(rng):
    shapes = [(20, 31, 3), (45, 12, 3), (33, 33)]
    return [rng.integers(0, 256, shape, dtype=np.uint8) for shape in shapes]


def in_colour(picture):
    return np.broadcast_to(np.atleast_3d(picture), (*picture.shape[:2], 3))


def test_pictures_of_differing_sizes_get_the_papers_eleven_features(pictures):
    descriptor = CovarianceDescriptor(regularization=0)
    expected = [reference_covariance(in_colour(picture) / 255) for picture in pictures]
    assert_allclose(descriptor.fit_transform(iter(pictures)), expected, atol=1e-6)
    assert " ".join(descriptor.feature_names_) == "x y R G B |Ix| |Iy| |Ixx| |Iyy| gradient angle"
    regularized = CovarianceDescriptor(regularization=0.01).fit_transform(pictures)
    assert_allclose(regularized, expected + 0.01 * np.eye(11), atol=1e-6)


@pytest.mark.parametrize("training", [slice(None), slice(2, None)], ids=["colour", "grey"])
def test_a_picture_is_the_same_however_it_is_stored(pictures, training):
    descriptor = CovarianceDescriptor().fit(pictures[training])
    for picture in pictures:
        channel_axis = -1 if picture.ndim == 3 else None
        versions = [
            picture * np.uint16(257),
            picture / 255,
            (picture / 255).astype(">f4"),
            (picture / 255).tolist(),
            in_colour(picture),
            Image(picture, channel_axis=channel_axis),
            Image(picture, channel_axis=channel_axis, mask=np.ones(picture.shape[:2])),
        ]
        distances = spd.distance(descriptor.transform(versions), descriptor.transform([picture]))
        assert distances.max() < 1e-4


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"intensity": "percentile"},
        {"intensity": 400},
        {"intensity": (50, 90)},
        {"resolution": 9},
    ],
)
@pytest.mark.parametrize("dtype", [np.uint8, np.float32])
def test_reading_in_place_gives_what_preparation_would(pictures, settings, dtype):
    pictures = [picture.astype(dtype) for picture in pictures]
    descriptor = CovarianceDescriptor(0, **settings).fit(pictures)
    for picture, matrix in zip(pictures, descriptor.transform(pictures), strict=True):
        prepared, features = descriptor.pixel_features(picture)
        pixels = prepared.pixels.astype(float)
        assert_allclose(matrix, reference_covariance(pixels), atol=2e-6)
        assert_allclose(features, reference_features(pixels), atol=1e-4)


def test_degenerate_pictures_are_positive_definite():
    stripes = np.tile([0.0, 0.0, 1.0, 1.0], (300, 100))
    pictures = [np.zeros((9, 9)), np.ones((9, 9, 3)), np.ones((1, 1)), np.eye(1, 8), stripes]
    matrices = CovarianceDescriptor().fit_transform(pictures)
    assert np.linalg.eigvalsh(matrices).min() > 5e-7
    assert_allclose(matrices[2], 1e-6 * np.eye(11))
    assert np.isfinite(spd.pairwise_distances(matrices)).all()


def test_what_lies_well_outside_the_mask_does_not_matter(rng):
    picture, mask = rng.random((30, 40)), np.zeros((30, 40), bool)
    mask[10:20, 10:25] = True
    other = picture.copy()
    other[:8], other[:, 27:] = 0, 1
    masked = [Image(pixels, mask=mask) for pixels in (picture, other)]
    matrices = CovarianceDescriptor(0).fit_transform(masked)
    assert_array_equal(matrices[0], matrices[1])
    assert_allclose(matrices[0], reference_covariance(in_colour(picture), mask), atol=1e-6)


@pytest.mark.parametrize(
    ("shape", "size"), [((6, 7, 8, 1), 13), ((6, 7, 8, 2), 14), ((9, 9, 5), 13)]
)
def test_volumes_and_other_channels(rng, shape, size):
    pixels = rng.random(shape)
    descriptor = CovarianceDescriptor(0, intensity=1)
    matrix = descriptor.fit_transform([Image(pixels, channel_axis=-1)])[0]
    assert len(descriptor.feature_names_) == size
    assert_allclose(matrix, reference_covariance(pixels), atol=1e-6)


def test_threads_and_batch_do_not_change_a_bit(rng):
    pictures = rng.random((150, 12, 12))
    matrices = CovarianceDescriptor().fit_transform(pictures)
    descriptor = CovarianceDescriptor(n_jobs=2).fit(pictures)
    assert_array_equal(descriptor.transform(pictures), matrices)
    assert_array_equal(descriptor.transform(pictures[70:71])[0], matrices[70])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda picture: np.where(picture > 0.99, np.nan, picture), "NaN"),
        (lambda picture: picture * 255, "fixed scale"),
        (lambda picture: picture / 1000, "fixed scale"),
        (lambda picture: np.where(picture > 0.99, 1e30, picture), "Clip the extreme pixels"),
        (lambda picture: np.stack([picture] * 5), "volume"),
        (lambda picture: picture[:0], "shape"),
        (lambda picture: Image(picture, mask=picture < 0), "mask is empty"),
    ],
)
def test_unusable_images_are_refused(rng, change, message):
    pictures = rng.random((3, 20, 20))
    with pytest.raises(InputError, match=message):
        CovarianceDescriptor().fit(pictures).transform([change(pictures[0])])


def test_negative_regularization_is_refused(pictures):
    with pytest.raises(InputError, match="zero or more"):
        CovarianceDescriptor(-1).fit(pictures)


class DescriptorFromRows(TransformerFromRows, CovarianceDescriptor):
    pass


@parametrize_with_checks([DescriptorFromRows()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)
