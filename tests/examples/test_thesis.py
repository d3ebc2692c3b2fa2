import runpy
import sys
from pathlib import Path

import numpy as np
import PIL.Image
from scipy.ndimage import zoom
from sklearn.datasets import load_digits

EXAMPLES = Path(__file__).parents[2] / "examples"


def table(name):
    lines = Path(f"thesis/{name}.md").read_text(encoding="utf-8").splitlines()[2:]
    return [line.strip("| ").split(" | ") for line in lines]


def number(cell):
    return float(cell.split()[0].rstrip("%"))


def test_quick_run_writes_every_figure_and_classifies_digits(tmp_path, monkeypatch):
    digits = load_digits(n_class=7)  # The thesis names no higher digit than 6.
    pixels = zoom(digits.images[:98] / 8 - 1, (1, 2, 2), order=1).reshape(98, -1)
    lines = np.column_stack([digits.target[:98], pixels])
    np.savetxt(tmp_path / "zip.train.gz", lines[:49], fmt="%.3f")
    np.savetxt(tmp_path / "zip.test.gz", lines[49:], fmt="%.3f")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)
    monkeypatch.setattr(sys, "argv", ["thesis.py", ".", "--quick"])
    runpy.run_path(str(EXAMPLES / "thesis.py"), run_name="__main__")

    pictures = sorted(Path("thesis").glob("*.png"))
    assert " ".join(path.name.split("-")[0] for path in pictures) == (
        "1.1 1.2 2.1 3.1 3.2 3.3 3.4 4.1 4.11 4.5 4.8 5.1 5.2 5.3 6.1"
    )
    assert all(np.asarray(PIL.Image.open(path)).std() > 10 for path in pictures)

    loose, strict = table("2.1-iterations")
    assert number(loose[1]) < number(strict[1])
    radii = {name: number(radius) for name, _, radius in table("3.1-templates")}
    assert radii["the same, black beyond the frame, σ 3"] < radii["splatting, σ 3"]
    assert all(number(area) > 0.8 for row in table("4.8-control-points") for area in row[1:])
    errors = {row[1]: number(row[3]) for row in table("5-errors")}
    assert max(errors["moved by descent"], errors["5×5 grid"], errors["8×8 grid"]) < 35
