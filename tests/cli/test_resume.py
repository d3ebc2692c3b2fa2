import errno
import os
from pathlib import Path

import pytest
from shell import refusal, run

import morphora as mo
from morphora.persistence.checkpoint import Checkpoint

COMMANDS = {
    "evaluate": ["evaluate", "data", "--method", "covariance", "--json"],
    "compare": ["compare", "data", "--permutations", 99, "--json"],
    "atlas": ["atlas", "data", "-o", "out"],
}


@pytest.fixture
def saves(monkeypatch):
    """Counts checkpoints, and presses Ctrl-C after as many as `saves.stop_at`."""

    def counting(checkpoint, state):
        save(checkpoint, state)
        counting.count += 1
        if counting.count == counting.stop_at:
            raise KeyboardInterrupt

    save, counting.count, counting.stop_at = Checkpoint.save, 0, None
    monkeypatch.setattr(Checkpoint, "save", counting)
    return counting


def outcome(result):
    return result.stdout, [path.read_bytes() for path in Path().glob("out/atlas.morphora")]


@pytest.mark.parametrize("name", COMMANDS)
def test_an_interrupted_run_resumes_to_the_same_result(name, saves):
    saves.stop_at = 2
    assert "Interrupted" in run(*COMMANDS[name], status=130).stderr
    resumed = run(*COMMANDS[name])
    assert "Resuming" in resumed.stderr
    assert list(Path().rglob(".*")) == []
    expected, remaining = outcome(resumed), saves.count - saves.stop_at
    saves.count, saves.stop_at = 0, None
    assert outcome(run(*COMMANDS[name], "--overwrite")) == expected
    assert remaining < saves.count


@pytest.mark.parametrize("name", COMMANDS)
def test_a_checkpoint_from_other_data_or_settings_is_refused(name, saves):
    command, saves.stop_at = [*COMMANDS[name], "--checkpoint", "kept"], 1
    run(*command, status=130)
    assert "other data or settings" in refusal(*command, "--set", "resolution=12")
    mo.write_image(mo.read_image("data/tall/00.png").pixels[::-1], "data/tall/00.png")
    assert "other data or settings" in refusal(*command)


def test_a_file_that_is_no_checkpoint_is_left_alone():
    before = Path("model.morphora").read_bytes()
    for command in COMMANDS.values():
        assert "expected a checkpoint" in refusal(*command, "--checkpoint", "model.morphora")
    assert Path("model.morphora").read_bytes() == before


def test_a_comparison_that_stopped_at_a_bad_region_resumes_without_it(monkeypatch):
    mo.write_image(0 * mo.read_image("data/tall/00.png").pixels, "empty.png")
    assert "covers none" in refusal(*COMMANDS["compare"], "--region", "empty.png")
    monkeypatch.setattr("morphora.atlas.scans.Scans.aligned_together", None)  # Only a new fit does.
    assert "Resuming" in run(*COMMANDS["compare"], "--alpha", 0.1).stderr
    assert list(Path().rglob(".*")) == []


@pytest.mark.parametrize("name", ["evaluate", "compare"])
def test_a_read_only_current_folder_gets_no_checkpoint(name, saves, monkeypatch):
    monkeypatch.setattr("os.access", lambda path, mode: mode != os.W_OK)
    saves.stop_at = 1
    assert "cannot resume" in run(*COMMANDS[name], status=130).stderr
    assert list(Path().rglob(".*")) == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_full_disk_at_the_end_loses_no_work(name, saves, monkeypatch):
    def full(*_, **__):
        raise OSError(errno.ENOSPC, "No space left on device")

    extra = {"evaluate": ["--predictions", "out.csv"], "compare": ["-o", "out"]}.get(name, [])
    with monkeypatch.context() as disk:
        disk.setattr("csv.writer" if name == "evaluate" else "nibabel.Nifti1Image", full)
        assert "The work is kept" in refusal(*COMMANDS[name], *extra)
    saves.count = 0
    assert "Resuming" in run(*COMMANDS[name], *extra).stderr
    assert (saves.count, list(Path().rglob(".*"))) == (0, [])
