"""The base install serves common files, and everything else names the extra that it needs."""

import re
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
import SimpleITK
from shell import refusal

import morphora as mo
from morphora.features.pretrained.network import network
from morphora.registration.maps.itk_files import write_matrix
from morphora.workers.cluster import connected

ROOT = Path(__file__).parents[2]
EXTRAS = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["optional-dependencies"]
CUBE = np.pad(np.ones((4, 4, 4), int), 2)
TRIANGLE = mo.Shape(np.eye(3), [[0, 1, 2]])


@pytest.mark.parametrize(
    ("module", "extra", "call"),
    [
        ("SimpleITK", "itk", lambda: mo.read_image("a.mha")),
        ("SimpleITK", "itk", lambda: mo.write_image(CUBE, "b.mha")),
        ("SimpleITK", "itk", lambda: mo.read_transform("a.tfm")),
        ("h5py", "minc", lambda: mo.read_image("a.mnc")),
        ("skimage", "mesh", lambda: mo.structure_surface(CUBE)),
        ("vtkmodules", "mesh", lambda: mo.write_shapes(TRIANGLE, "b.vtp")),
        ("distributed", "dask", lambda: connected("").__enter__()),
        ("transformers", "pretrained", lambda: network("absent")),
    ],
)
def test_the_error_names_the_extra(module, extra, call, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    mo.write_image(CUBE.astype(np.uint8), "a.mha")
    write_matrix(np.eye(4), "a.tfm")
    Path("a.mnc").write_bytes(b"\x89HDF\r\n\x1a\n".ljust(2048, b"\0"))
    for name in [module, *(name for name in sys.modules if name.startswith(f"{module}."))]:
        monkeypatch.setitem(sys.modules, name, None)
    with pytest.raises(mo.InputError, match=rf"pip install 'morphora\[{extra}\]'"):
        call()
    assert {path.stem for path in tmp_path.iterdir()} == {"a"}


def test_the_shell_shows_the_extra_with_its_brackets(tmp_path, monkeypatch):
    mo.write_image(CUBE.astype(np.uint8), scan := tmp_path / "a.mha")
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    assert "'morphora[itk]'" in refusal("register", scan, scan, "-o", tmp_path / "pair")


def test_every_extra_that_is_named_exists():
    pages = [*ROOT.glob("src/**/*.py"), *ROOT.glob("docs/*.md"), *ROOT.glob("*.md")]
    text = "".join(page.read_text() for page in pages)
    named = set(re.findall(r'(?:morphora\[|needing\(")(\w+)', text))
    assert {"itk", "mesh"} <= named <= set(EXTRAS)


def test_no_module_imports_an_extra_before_it_is_needed():
    extras = {"SimpleITK", "distributed", "h5py", "skimage", "trimesh", "vtkmodules"}
    script = (
        "import contextlib, importlib, pkgutil, sys\n"
        "import morphora\n"
        "for each in pkgutil.walk_packages(morphora.__path__, 'morphora.'):\n"
        "    if each.name != 'morphora.__main__':\n"
        "        with contextlib.suppress(ModuleNotFoundError):  # The networks need torch.\n"
        "            importlib.import_module(each.name)\n"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "morphora.io.formats.metaimage" in loaded
    assert not extras.intersection(loaded)


@pytest.mark.parametrize("suffix", [".mat", ".tfm", ".txt", ".MAT"])
@pytest.mark.parametrize("ndim", [2, 3])
def test_a_matrix_for_itk_is_written_without_it(ndim, suffix, rng, tmp_path, monkeypatch):
    matrix = np.eye(ndim + 1)
    matrix[:-1] += rng.normal(0, 0.2, (ndim, ndim + 1))
    monkeypatch.setitem(sys.modules, "SimpleITK", None)
    write_matrix(matrix, path := tmp_path / f"affine{suffix}")
    read = SimpleITK.ReadTransform(str(path.rename(path.with_suffix(suffix.lower())))).Downcast()
    np.testing.assert_array_equal(read.GetMatrix(), matrix[:-1, :-1].ravel())
    np.testing.assert_array_equal(read.GetTranslation(), matrix[:-1, -1])
    assert read.GetCenter() == (0,) * ndim
