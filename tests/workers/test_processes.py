"""Helper processes give what threads give, and whatever they cannot do is done at home."""

import os
import subprocess
import sys
import time
import warnings
from functools import partial
from operator import call
from pathlib import Path

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import morphora as mo
from morphora.workers import processes
from morphora.workers.helper import Helper
from morphora.workers.parallel import as_task, spread
from morphora.workers.processes import Apart


@pytest.fixture(scope="module")
def started():
    helper = Helper()
    assert helper.has_started()
    yield helper
    helper.end()


@pytest.fixture
def pool(started, monkeypatch):
    """A pool with a helper that is ready, and a thread that seems to be at work here."""
    monkeypatch.setattr(processes, "_pool", pool := processes._Pool())
    monkeypatch.setattr(processes, "_PATIENCE_SECONDS", np.inf)
    pool.helpers, pool.idle, pool.working = [started], [started], 1
    return pool


def apart(function):
    return as_task(Apart(call), 1, function)


def own_process():
    return os.getpid()


def test_a_call_runs_in_the_helper_only_while_this_process_is_busy(pool):
    assert apart(os.getpid) != os.getpid()
    assert Apart(call)(os.getpid) == os.getpid()
    pool.working = 0
    assert apart(os.getpid) == os.getpid()
    assert (pool.working, len(pool.idle)) == (0, 1)


def test_code_of_the_user_stays_in_the_users_process(pool):
    assert apart(own_process) == os.getpid()
    assert as_task(Apart(lambda _: os.getpid()), 1, None) == os.getpid()
    assert apart(os.getpid) != os.getpid()


def test_errors_and_warnings_reach_the_caller_and_printing_does_no_harm(pool):
    with pytest.raises(ValueError, match="tall"):
        apart(partial(float, "tall"))
    with pytest.warns(UserWarning, match="mind this"):
        apart(partial(warnings.warn, "mind this"))
    assert apart(partial(os.write, 1, b"noise")) == 5
    assert apart(os.getpid) != os.getpid()


def test_the_helper_follows_the_folder_and_the_environment(pool, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MORPHORA_MARK", "set later")
    assert apart(Path.cwd) == tmp_path.resolve()
    assert apart(partial(os.getenv, "MORPHORA_MARK")) == "set later"


def test_registrations_have_the_same_bits_in_a_helper(pool, rng, monkeypatch):
    volumes = gaussian_filter(rng.random((3, 20, 20, 20)), (0, 2, 2, 2)).astype(np.float32)
    answers, ask = [], Helper.call
    monkeypatch.setattr(Helper, "call", lambda *given: answers.append(ask(*given)) or answers[-1])
    here, there = (mo.register_many(volumes[:2], volumes[1:], n_jobs=jobs) for jobs in (1, 2))
    assert answers
    for one, other in zip(here, there, strict=True):
        np.testing.assert_array_equal(one.displacement, other.displacement)
        np.testing.assert_array_equal(one.warped, other.warped)


def test_the_work_of_a_helper_that_died_is_done_here(pool):
    pool.helpers[0] = pool.idle[0] = dead = Helper()
    dead._process.kill()
    assert apart(os.getpid) == os.getpid()
    assert pool.helpers == pool.idle == []


def test_only_lasting_work_starts_a_helper(monkeypatch):
    monkeypatch.setattr(processes, "_pool", pool := processes._Pool())
    monkeypatch.setattr(processes.joblib, "cpu_count", lambda: 8)
    monkeypatch.setattr(processes, "_PATIENCE_SECONDS", 60)
    list(spread(Apart(time.sleep), [0.02] * 8, 2))
    assert not pool.helpers
    monkeypatch.setattr(processes, "_PATIENCE_SECONDS", 0.01)
    list(spread(Apart(time.sleep), [0.02] * 8, 2))
    assert len(pool.helpers) == 1
    pool.end()


@pytest.mark.skipif(sys.platform == "win32", reason="It passes on a file descriptor.")
def test_a_busy_helper_ends_with_a_parent_that_was_killed():
    reading, writing = os.pipe()
    # The helper inherits the pipe, which therefore closes only when both have ended.
    script = f"""
import functools, os, subprocess, threading, time
from morphora.workers.helper import Helper, pack, pack_function
subprocess.Popen = functools.partial(subprocess.Popen, pass_fds=[{writing}])
helper = Helper()
assert helper.has_started()
threading.Timer(0.2, os._exit, [7]).start()
helper.call(1, pack_function(time.sleep), pack(600))
"""
    done = subprocess.run([sys.executable, "-c", script], pass_fds=[writing], check=False)
    os.close(writing)
    assert done.returncode == 7
    with os.fdopen(reading, "rb") as pipe:
        assert pipe.read() == b""
