"""Work that moves to another process gives what it gives on a thread, and leaves nothing behind."""

import os
import signal
import subprocess
import sys
import threading
import warnings
from functools import partial

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import morphora as mo
from morphora.workers import processes
from morphora.workers.parallel import spread
from morphora.workers.processes import call_apart


def on_two_threads(function, *arguments):
    [first, _] = spread(lambda _: call_apart(function, *arguments), range(2), 2)
    return first


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setattr(processes, "_cores", lambda: 2)


@pytest.fixture
def pool(monkeypatch):
    """The pool of two threads. Its process is up, and takes the calls of both."""
    pool = processes._pool(os.getpid(), 1)
    pool._seconds_here = np.inf
    pool._started[1].result()
    monkeypatch.setattr(pool, "_free", threading.Semaphore(2))
    return pool


def test_only_a_thread_among_others_sends_its_call_away(pool):
    assert on_two_threads(os.getpid) != os.getpid()
    assert call_apart(os.getpid) == os.getpid()
    assert set(spread(lambda _: call_apart(os.getpid), range(2), 1)) == {os.getpid()}


def test_a_call_stays_here_while_the_other_process_is_busy(pool):
    with pool._free, pool._free:
        assert on_two_threads(os.getpid) == os.getpid()


def test_a_nested_spread_sends_its_calls_to_the_same_pool(pool):
    def inner(_):
        return set(spread(lambda _: call_apart(os.getpid), range(3), -1))

    assert set.union(*spread(inner, range(2), 2)) == {pool._started[1].result()}


def test_errors_and_warnings_reach_the_caller(pool):
    with pytest.raises(ValueError, match="tall"):
        on_two_threads(float, "tall")
    with pytest.warns(mo.DataWarning, match="mind this"):
        list(spread(partial(call_apart, warnings.warn), [mo.DataWarning("mind this")] * 2, 2))


class Unsendable:
    def __init__(self, pixels):
        self.pixels, self.lock = pixels, threading.Lock()

    def load(self):
        return mo.Image(self.pixels)


@pytest.mark.parametrize("shape", [(20, 20, 20), (16, 16)])
def test_registrations_keep_their_bits_and_the_users_objects_stay_here(
    pool, rng, shape, monkeypatch
):
    images = [Unsendable(np.float32(gaussian_filter(rng.random(shape), 2))) for _ in range(3)]
    sent, send = [], processes._call_on
    monkeypatch.setattr(processes, "_call_on", lambda *call: sent.append(call) or send(*call))
    here, there = (mo.register_many(images[:2], images[1:], n_jobs=jobs) for jobs in (1, 2))
    assert len(sent) == 2
    for one, other in zip(here, there, strict=True):
        np.testing.assert_array_equal(one.displacement, other.displacement)
        np.testing.assert_array_equal(one.warped, other.warped)


def test_shapes_and_atlases_keep_their_bits(pool, rng):
    shapes = [mo.Shape(np.eye(6, 3) + rng.normal(0, 0.1, (6, 3))) for _ in range(3)]
    here, there = (mo.register_many(shapes[:2], shapes[1:], n_jobs=jobs) for jobs in (1, 2))
    for shape, one, other in zip(shapes, here, there, strict=False):
        np.testing.assert_array_equal(one.apply(shape).points, other.apply(shape).points)
    distance = np.hypot(*(np.indices((24, 24)) - 11.5))
    discs = [np.float32(gaussian_filter(1.0 * (distance < radius), 1)) for radius in range(4, 10)]
    one, other = (mo.Atlas(n_jobs=jobs).fit(discs) for jobs in (1, 2))
    np.testing.assert_array_equal(one.template_, other.template_)
    np.testing.assert_array_equal(one.momenta_, other.momenta_)


def test_a_process_that_dies_gives_an_error_and_brief_work_starts_no_other(pool):
    with pytest.raises(ChildProcessError, match="fewer jobs"):
        list(spread(partial(call_apart, os._exit), [1, 1], 2))
    assert on_two_threads(os.getpid) == os.getpid()
    assert "_started" not in vars(processes._pool(os.getpid(), 1))


@pytest.mark.skipif(sys.platform != "linux", reason="It forks.")
def test_another_count_of_jobs_and_a_forked_program_get_their_own_processes_quietly():
    script = """
import multiprocessing, os, sys, time
from morphora.workers import processes
from morphora.workers.parallel import spread

def own_id(_):
    return processes.call_apart(lambda: time.sleep(0.1) or os.getpid())

def others(jobs):
    while not (found := set(spread(own_id, range(jobs), jobs)) - {os.getpid()}):
        pass
    return found

processes._cores = lambda: 3
assert not others(3) & (latest := others(2))
fork = multiprocessing.get_context("fork")
child = fork.Process(target=lambda: sys.exit(bool(others(2) & latest)))
child.start()
child.join(60)
child.kill()
assert child.exitcode == 0 and others(2) == latest
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", script]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, check=False)
    assert (done.returncode, done.stderr) == (0, "")


@pytest.mark.skipif(sys.platform == "win32", reason="It has no SIGKILL.")
def test_a_script_needs_no_main_guard_and_its_busy_process_ends_when_it_is_killed(tmp_path):
    (script := tmp_path / "unguarded.py").write_text("""
import os, signal, time
from morphora.workers import processes
from morphora.workers.parallel import spread

def parent_killer(parent):
    print("apart", flush=True)
    os.kill(parent, signal.SIGKILL)
    time.sleep(600)

def work(_):
    while True:
        processes.call_apart(lambda: time.sleep(0.1) if os.getpid() == own else parent_killer(own))

print("begun", flush=True)
own, processes._cores = os.getpid(), lambda: 2
list(spread(work, range(2), 2))
""")
    # The output closes only when every process that shares it has ended.
    done = subprocess.run(
        [sys.executable, script], capture_output=True, text=True, timeout=120, check=False
    )
    assert (done.returncode, done.stdout.split()) == (-signal.SIGKILL, ["begun", "apart"])
