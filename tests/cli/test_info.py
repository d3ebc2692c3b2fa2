import shutil
from pathlib import Path

import numpy as np
from shell import ellipse, run

import morphora as mo


def test_a_sound_data_set_is_described():
    text = run("info", "data").stdout
    for line in ("Rows: 16", "tall (8), wide (8)", "Shapes: 16 × 16", "Nothing looks wrong."):
        assert line in text


def test_what_looks_wrong_is_named():
    rng = np.random.default_rng(1)
    for path in Path("data/wide").iterdir():
        mo.write_image(ellipse(rng, True, side=20), path)
    assert "image size alone predicts the class 100%" in run("info", "data").stdout
    mo.write_image(np.zeros((16, 16)), "data/tall/00.png")
    shutil.copy("data/tall/01.png", "data/wide/copy.png")
    Path("data/tall/02.png").write_bytes(b"damaged")
    problems = [
        line for line in run("info", "data", status=1).stdout.splitlines() if "Check" in line
    ]
    for what, name in [
        ("blank", "00.png"),
        ("another class", "copy.png"),
        ("Unreadable", "02.png"),
    ]:
        assert any(what in line and name in line for line in problems)


def test_a_table_that_cannot_be_trained_on_is_still_described():
    rows = [f"data/tall/0{n}.png,{'x' * bool(n)},{'NS'[n % 2]}" for n in range(4)]
    Path("table.csv").write_text("\n".join(["file,label,site", *rows]))
    text = run("info", "table.csv", status=1).stdout
    assert "Sites: N (2), S (2)" in text
    assert "label is blank or n/a for data/tall/00.png" in text
