import re
import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import morphora as mo

EXAMPLE = Path(__file__).parents[2] / "examples/hypertrophy.py"


def test_a_thick_wall_is_found_with_its_true_size(rng, tmp_path, monkeypatch, capsys):
    pytest.importorskip("meshio")
    monkeypatch.chdir(tmp_path)
    offsets, affine = np.indices((18, 18, 14)).T - [8.5, 7.5, 6.5], np.diag([4.0, 4, 4, 1])
    left, right = (np.linalg.norm(offsets - [0, shift, 0], axis=-1).T for shift in (0, 5))
    table = ["patient,diagnosis,height,weight,image_ed,mask_ed"]
    truth = ["patient,rv_ed_ml,myocardium_ed_ml,lv_ed_ml"]
    for k, diagnosis in enumerate(["NOR", "HCM"] * 7 + ["DCM"]):
        inner, outer, side = rng.normal([3, 4.6 + (diagnosis == "HCM"), 4], 0.15)
        labels = np.select([left < inner, left < outer, right < side], [3, 2, 1])
        mo.write_image(mo.Image(labels + rng.normal(0, 1, labels.shape), affine), f"{k}.nii")
        mo.write_image(mo.Image(labels, affine), f"{k}_labels.nii")
        height, weight = rng.normal([170, 75], 9)
        table.append(f"p{k},{diagnosis},{height},{weight},{k}.nii,{k}_labels.nii")
        truth.append(",".join([f"p{k}", *map(str, np.bincount(labels.ravel())[1:] * 0.064)]))
    Path("table.csv").write_text("\n".join(table))
    Path("truth.csv").write_text("\n".join(truth))
    monkeypatch.setattr(sys, "argv", ["hypertrophy.py", "."])
    runpy.run_path(str(EXAMPLE), run_name="__main__")

    printed = capsys.readouterr().out
    ours, true = re.search(r"myocardium: (\S+)%, and by truth.csv (\S+)%", printed).groups()
    assert float(ours) == pytest.approx(float(true), abs=0.2)
    assert int(re.search(r"(\d+)% of the wall", printed)[1]) > 50
    assert {"report.html", "wall.vtk"} < {path.name for path in Path("hypertrophy").iterdir()}
