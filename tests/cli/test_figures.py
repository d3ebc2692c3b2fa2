"""The commands that end in a figure or a report."""

import json
import re
from pathlib import Path

import numpy as np
import pytest
from shell import refusal, rows, run

import morphora as mo
from morphora.cli.demo_data import write_study


def test_the_demo_scores_draws_and_leaves_a_model_to_try(monkeypatch):
    monkeypatch.setattr("morphora.cli.commands.demo._COUNT", 100)
    result = run("demo")
    assert "accuracy" in result.stdout
    assert "compil" in result.stderr
    for picture in ("templates.png", "registration.png"):
        assert np.asarray(mo.read_image(Path("morphora-demo", picture))).std() > 0.05
    page = Path("morphora-demo/report.html").read_text()
    assert "shape" in page
    assert "texture" in page
    assert int(re.search(r"(\d+) of 20 unseen patients", result.stdout)[1]) >= 18
    assert "north" in Path("morphora-demo/study.html").read_text()
    sizes = {"digits": 60, "new": 6, "study/table.csv": 20, "study/outlined.csv": 5}
    sizes |= {"tumours/north.csv": 100, "wings/pictures.csv": 30}
    assert {name: len(mo.load_dataset(f"morphora-demo/{name}")) for name in sizes} == sizes
    suggested = result.stderr.partition("Try: morphora ")[2].split()
    assert rows(run(*suggested).stdout)[0]["name"] == "morphora-demo/digit.png"
    assert "--overwrite" in refusal("demo")


def test_explain_prints_the_decision_and_shows_training_examples():
    command = ["explain", "model.morphora", "data/wide/08.png", "-o"]
    assert "Label: wide" in run(*command, "why.html", "--training", "data").stdout
    assert "wide/08.png" in Path("why.html").read_text()
    assert ".png" in refusal(*command, "why.docx")


@pytest.mark.filterwarnings("error")
def test_the_figure_of_an_explanation_by_measures_shows_the_subject_and_its_whole_title():
    write_study(Path())
    data = mo.load_dataset("study/table.csv")
    explanation = mo.AutoClassifier().fit(data.images, data.labels).explain(data.images[1])
    assert not explanation.maps
    for sample, captions in (None, set()), (data.images[1], {"ed", "es"}):
        drawn = mo.report.plot_explanation(explanation, sample=sample)
        mo.report.save_figure(drawn, "why.png")
        texts = [text.get_text() for text in drawn.texts]
        assert "rather than normal" in texts[0]
        assert captions <= set(texts)


def test_an_atlas_needs_no_labels():
    assert "Working resolution" in run("atlas", "data/tall", "-o", "out").stdout
    atlas = mo.load("out/atlas.morphora")
    np.testing.assert_array_equal(np.asarray(mo.read_image("out/template.nii.gz")), atlas.template_)
    np.testing.assert_array_equal(np.load("out/momenta.npy"), atlas.momenta_)
    assert rows(Path("out/subjects.csv").read_text())[-1] == {"row": "7", "name": "07.png"}
    assert "--overwrite" in refusal("atlas", "data/tall", "-o", "out")


def test_compare_takes_covariates_and_writes_maps_and_a_report(rng):
    files = sorted(Path("data").glob("*/*.png"))
    lines = [f"{file},{file.parent.name},{rng.integers(20, 80)}" for file in files]
    Path("table.csv").write_text("\n".join(["file,label,age", *lines]))
    options = ["--covariate", "age", "--classes", "wide", "tall", "--permutations", 199, "--json"]
    found = json.loads(run("compare", "table.csv", *options, "-o", "maps", "--report", "r").stdout)
    assert found["classes"] == ["wide", "tall"]
    assert found["significant"]
    assert np.asarray(mo.read_image("maps/p_corrected.nii.gz")).min() <= 0.05
    assert "age" in Path("r").read_text()
    assert "--overwrite" in refusal("compare", "table.csv", "-o", "maps")
