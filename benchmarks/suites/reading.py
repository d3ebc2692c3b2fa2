"""What it costs to list, read and prepare images, beside the decoders alone."""

import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import nibabel
import numpy as np
import PIL.Image
import pytest
import SimpleITK

import morphora as mo
from benchmarks.measure import Row, cpu_seconds, data_folder, duration
from morphora.images.preparation import Preparation

FILES = 100_000
DIGITS = 70_000


def run() -> Iterator[Row]:
    yield _listing()
    yield _wide_table()
    yield _reading("PNG of 41×41", "virus-tem", "Pillow", _with_pillow)
    yield _reading("JPEG of up to 256×256", "radiology-modality", "Pillow", _with_pillow)
    yield _reading("NIfTI of 256×128×256", "brain", "nibabel", _with_nibabel)
    yield from _volumes()
    yield _refusing()
    yield _preparing()


def _with_pillow(path: Path) -> np.ndarray:
    with PIL.Image.open(path) as picture:
        return np.asarray(picture, np.float32) / 255


def _with_nibabel(path: Path) -> np.ndarray:
    return nibabel.load(path).get_fdata(dtype=np.float32)


def _listing() -> Row:
    with tempfile.TemporaryDirectory() as folder:
        for number in range(FILES):
            Path(folder, f"{number}.png").touch()
        seconds, _ = cpu_seconds(lambda: mo.load_dataset(folder, labelled=False), repeats=2)
    return Row(f"List a folder of {FILES:,} files", duration(seconds))


def _wide_table() -> Row:
    values = np.random.default_rng(0).random((200, 5000)).round(5)
    lines = [["file", "label", *(f"feature_{number}" for number in range(5000))]]
    lines += [[f"{row}.png", row % 2, *cells] for row, cells in enumerate(values.tolist())]
    with tempfile.TemporaryDirectory() as folder:
        table = Path(folder, "wide.csv")
        table.write_text("\n".join(",".join(map(str, line)) for line in lines))
        seconds, _ = cpu_seconds(lambda: mo.load_dataset(table), repeats=2)
    work = "Read a table of 200 rows and 5,000 columns"
    return Row(work, duration(seconds), target="1 s", met=seconds < 1)


def _reading(kind: str, name: str, library: str, decode) -> Row:
    files = mo.load_dataset(data_folder() / name).images[:500]
    ours, _ = cpu_seconds(lambda: [file.load().shape for file in files], repeats=3)
    theirs, _ = cpu_seconds(lambda: [decode(file.path).shape for file in files], repeats=3)
    peer = f"{library} alone {duration(theirs / len(files))}"
    return Row(f"Read and check a {kind}", duration(ours / len(files)), peer, theirs / ours)


def _volumes() -> Iterator[Row]:
    image = mo.load_dataset(data_folder() / "brain").images[0].load()
    with tempfile.TemporaryDirectory() as folder:
        for suffix in ("nrrd", "mha"):
            mo.write_image(image, path := Path(folder, f"brain.{suffix}"))
            ours, _ = cpu_seconds(partial(mo.read_image, path), repeats=3)
            theirs, _ = cpu_seconds(partial(_with_itk, path), repeats=3)
            peer = f"SimpleITK alone {duration(theirs)}"
            yield Row(f"Read and check it as {suffix.upper()}", duration(ours), peer, theirs / ours)


def _with_itk(path: Path) -> np.ndarray:
    return SimpleITK.GetArrayFromImage(SimpleITK.ReadImage(path)).astype(np.float32)


def _refusing() -> Row:
    header = nibabel.Nifti1Header()
    header.set_data_shape((512, 512, 2048))
    header.set_data_dtype(np.float64)

    def refuse(path: Path) -> None:
        with pytest.raises(mo.InputError, match="header claims"):
            mo.read_image(path)

    with tempfile.TemporaryDirectory() as folder:
        (path := Path(folder, "tiny.nii")).write_bytes(header.binaryblock + bytes(104))
        seconds, _ = cpu_seconds(partial(refuse, path), repeats=1)
    work = "Refuse a NIfTI of 452 bytes that claims 4 GB"
    return Row(work, duration(seconds), target="1 s", met=seconds < 1)


def _preparing() -> Row:
    digits = list(np.random.default_rng(0).random((DIGITS, 16, 16), np.float32))
    seconds, _ = cpu_seconds(
        lambda: Preparation.fit(digits, common_grid=True).stack(digits), repeats=3
    )
    each = seconds / DIGITS
    work = f"Fit the preparation and stack {DIGITS:,} arrays of 16×16, each"
    return Row(work, duration(each), target="5 µs", met=each <= 5e-6)
