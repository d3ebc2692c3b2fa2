import gzip
import io
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import morphora as mo

STACK = np.arange(4 * 5 * 6, dtype=np.uint8).reshape(4, 5, 6)
LINE = "3 " + "0.5 " * 256


def test_medmnist_splits_and_integer_labels(tmp_path):
    labels = np.arange(4, dtype=np.uint8)[:, None]
    arrays = {"train_images": STACK, "train_labels": labels, "test_images": STACK[:1, ..., None]}
    np.savez(tmp_path / "set.npz", **arrays)
    data = mo.load_dataset(tmp_path / "set.npz")
    np.testing.assert_array_equal(data.images, STACK, strict=True)
    np.testing.assert_array_equal(data.labels, np.arange(4), strict=True)
    assert (data.splits, data.split) == (("train", "test"), "train")
    test = mo.load_dataset(tmp_path / "set.npz", split="test")
    assert (test.images.shape, test.labels) == ((1, 5, 6), None)
    assert len(set(mo.load_dataset(tmp_path / "set.npz", split="all").names)) == 5


@pytest.mark.parametrize(
    ("arrays", "reason"),
    [
        ({"images": STACK, "labels": np.eye(4)}, "multi-label"),
        ({"images": STACK, "labels": np.arange(3)}, "3 labels"),
        ({"images": STACK, "labels": np.arange(4) / 2}, "fractional"),
        ({"images": STACK, "labels": np.array([{}] * 4)}, "object"),
        ({"images": STACK[0]}, "stacked"),
        ({"images": STACK[:0]}, "No images"),
        ({"pictures": STACK}, "the arrays pictures;"),
    ],
)
def test_other_archives_are_refused_by_name(tmp_path, arrays, reason):
    np.savez(tmp_path / "set.npz", **arrays)
    with pytest.raises(mo.InputError, match=rf"set\.npz.*{reason}"):
        mo.load_dataset(tmp_path / "set.npz")


def test_an_archive_that_claims_more_than_it_holds_is_refused(tmp_path):
    header = io.BytesIO()
    claim = {"descr": "|u1", "fortran_order": False, "shape": (10**12, 28, 28)}
    np.lib.format.write_array_header_1_0(header, claim)
    with zipfile.ZipFile(tmp_path / "set.npz", "w") as archive:
        archive.writestr("images.npy", header.getvalue())
    with pytest.raises(mo.InputError, match="more than it holds"):
        mo.load_dataset(tmp_path / "set.npz")


@settings(derandomize=True, database=None, deadline=None, max_examples=40)
@given(
    labels=st.lists(st.integers(0, 9), min_size=1, max_size=3),
    number=st.sampled_from(["{:g}", "{:.4f}", "{:+.3e}"]),
    space=st.sampled_from([" ", "\t", "  "]),
    ending=st.sampled_from(["\n", " \r\n", "\n\n"]),
    name=st.sampled_from(["zip.train", "zip.train.gz", "DIGITS.TXT"]),
)
def test_usps_text_in_any_spelling(tmp_path_factory, labels, number, space, ending, name):
    values = np.random.default_rng(labels).integers(-1000, 1001, (len(labels), 256)) / 1000
    rows = np.column_stack([labels, values])
    text = "".join(space.join(map(number.format, row)) + ending for row in rows).encode()
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    data = mo.load_dataset(path)
    np.testing.assert_array_equal(data.labels, np.array(labels), strict=True)
    np.testing.assert_allclose(data.images.reshape(-1, 256), (values + 1) / 2, atol=1e-7)


@pytest.mark.parametrize(
    "line", [LINE[:-4], LINE + "0", "3.5" + LINE[1:], LINE[:-4] + "nan", LINE[:-4] + "255", "notes"]
)
def test_a_bad_usps_line_is_named(tmp_path, line):
    (tmp_path / "zip.test").write_text(f"{LINE}\n\n{line}\n{LINE}")
    with pytest.raises(mo.InputError, match=r"zip\.test: Line 3"):
        mo.load_dataset(tmp_path / "zip.test")


def test_public_packed_sets(data_folder):
    breast = mo.load_dataset(data_folder / "breastmnist.npz", split="test")
    assert (breast.images.shape, set(breast.labels)) == ((156, 28, 28), {0, 1})
    digits = mo.load_dataset(data_folder / "usps/zip.test.gz")
    assert (digits.images.shape, digits.labels[:3].tolist()) == ((2007, 16, 16), [9, 6, 3])
    assert (digits.images.min(), digits.images.max()) == (0, 1)
