from pathlib import Path

import numpy as np
import pytest
from shell import ellipses, refusal, rows, run, write_classes

import morphora as mo


@pytest.mark.parametrize("method", ["auto", "shape", "texture", "atlas", "covariance"])
def test_each_method_is_saved_described_and_applied(method):
    assert "treated as independent" in run("fit", "data", "-o", "new", "--method", method).stderr
    described = run("info", "new").stdout
    for line in (f"Method: {method}", "Classes: tall, wide", "Format version: 3", "random_state=0"):
        assert line in described
    write_classes(Path("unseen"), 3, seed=1)
    found = rows(run("predict", "new", "unseen").stdout)
    assert [row["label"] for row in found] == 3 * ["tall"] + 3 * ["wide"]


def test_settings_reach_the_model():
    settings = ["--set", "resolution=12", "--set", "class-weight=none", "--set", "intensity=fixed"]
    run("fit", "data", "-o", "new", "--method", "texture", *settings)
    found = mo.load("new").get_params()
    assert (found["resolution"], found["class_weight"], found["intensity"]) == (12, None, "fixed")
    assert "resolution" in refusal("fit", "data", "-o", "other", "--set", "resolutoin=3")
    assert "NAME=VALUE" in refusal("fit", "data", "-o", "other", "--set", "resolution")


def test_a_model_holds_no_file_names_or_groups(here):
    files = sorted(here.glob("data/*/*.png"))
    lines = [
        f"{file.rename(here / f'secret{index}.png').name},{file.parent.name},private{index // 2}"
        for index, file in enumerate(files)
    ]
    Path("table.csv").write_text("\n".join(["scan,kind,who", *lines]))
    columns = ["--file-column", "scan", "--label-column", "kind", "--group-column", "who"]
    assert "8 patients" in run("fit", "table.csv", "-o", "new", *columns).stderr
    for word in ("secret", "private", here.name):
        for encoding in ("utf-8", "utf-32-le"):
            assert word.encode(encoding) not in Path("new").read_bytes()


def test_all_unreadable_files_are_named_at_once():
    Path("data/tall/01.png").write_bytes(b"not a picture")
    Path("data/wide/15.png").write_bytes(Path("data/wide/14.png").read_bytes()[:60])
    for command in (["fit", "-o", "new"], ["evaluate"], ["atlas", "-o", "out"], ["compare"]):
        message = refusal(*command, "data")
        assert "tall/01.png" in message
        assert "wide/15.png" in message


def test_data_without_two_classes_is_refused():
    assert "no labels" in refusal("fit", "data/tall", "-o", "new")
    assert "missing" in refusal("fit", "missing", "-o", "new")
    assert not Path("new").exists()


def test_splits_are_named_and_integer_labels_stay_integers():
    images, labels = ellipses(8)
    images, labels = np.array(images), np.where(labels == "tall", -1, 7)
    parts = {"train": slice(0, None, 2), "test": slice(1, None, 2)}
    arrays = {f"{name}_images": images[part] for name, part in parts.items()}
    np.savez("set.npz", **arrays, **{f"{name}_labels": labels[p] for name, p in parts.items()})
    assert "train split" in run("fit", "set.npz", "-o", "new", "--method", "covariance").stderr
    assert mo.load("new").classes_.tolist() == [-1, 7]
    everything = run("predict", "new", "set.npz")
    assert "all splits" in everything.stderr
    assert len(rows(everything.stdout)) == 16
    assert {row["label"] for row in rows(everything.stdout)} == {"-1", "7"}
    assert len(rows(run("predict", "new", "set.npz", "--split", "test").stdout)) == 8


def test_a_note_on_the_data_is_printed_once_and_kept_in_the_model():
    assert run("fit", "data", "-o", "new.morphora").output.count("treated as independent") == 1
    assert "treated as independent" in run("info", "new.morphora").stdout
