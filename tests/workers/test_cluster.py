"""A real `dask scheduler` and two `dask worker` processes, on loopback."""

import json
import os
import socket
import subprocess
import sys
import time
from functools import partial
from types import SimpleNamespace

import joblib
import numpy as np
import pytest
from shell import run, write_classes

import morphora as mo
from morphora.estimators.outlining.memory import remembered, remembering
from morphora.images.decoded import decoded_once, recall
from morphora.messages import progress
from morphora.persistence.content import ContentKeys
from morphora.workers.cluster import connected
from morphora.workers.parallel import on_cluster, spread, worker_count

distributed = pytest.importorskip("distributed")

LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster:
    def __init__(self, folder):
        self.folder, self.processes = folder, []

    def launch(self, *arguments):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK]
        with (self.folder / "log").open("a") as log:
            self.processes.append(subprocess.Popen(command, cwd=self.folder, stderr=log))

    def start(self):
        self.launch("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")
        deadline = time.monotonic() + 120
        while not (self.folder / "scheduler.json").exists() or not self.address:
            assert self.processes[0].poll() is None, (self.folder / "log").read_text()
            assert time.monotonic() < deadline
            time.sleep(0.1)

    @property
    def address(self):
        return json.loads((self.folder / "scheduler.json").read_text() or "{}").get("address")

    @property
    def workers(self):
        return [process for process in self.processes[1:] if process.poll() is None]

    def staff(self):
        while len(self.workers) < 2:
            options = ["--nthreads", "1", "--no-nanny", "--local-directory", "."]
            self.launch("worker", self.address, *options)
        with distributed.Client(self.address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)

    def stop(self):
        for process in self.processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    started = Cluster(tmp_path_factory.mktemp("cluster"))
    try:
        started.start()
        yield started
    finally:
        started.stop()


@pytest.fixture
def remote(running):
    running.staff()
    return running


def worker_ids():
    def pid(_):
        time.sleep(0.02)
        return os.getpid()

    return partial(spread, pid, range(12))


def test_a_client_or_the_joblib_backend_takes_the_work(remote):
    workers, ids = {process.pid for process in remote.workers}, worker_ids()
    with distributed.Client(remote.address):
        assert set(ids(None)) == workers
        assert set(ids(1)) == {os.getpid()}
        assert worker_count(None) == 2
    with distributed.Client(remote.address, set_as_default=False) as client:
        assert not on_cluster(None)
        with joblib.parallel_config(backend="dask", client=client):
            assert set(ids(None)) == workers
    assert set(ids(2)) == {os.getpid()}


def test_nested_work_stays_on_its_worker(remote):
    def outer(item):
        return {os.getpid(), *spread(lambda _: os.getpid(), range(item + 2), -1)}

    with connected(remote.address):
        assert all(len(ids) == 1 for ids in spread(outer, range(4), None))
        with joblib.parallel_config(backend="dask"):
            found = joblib.Parallel()(joblib.delayed(outer)(item) for item in range(4))
        assert all(len(ids) == 1 for ids in found)


def test_items_arrive_untouched_and_errors_come_back(remote):
    with connected(remote.address):
        items = [(abs, -1), {"key": [1]}, "text"]
        assert list(spread(lambda item: item, items, None)) == items
        with pytest.raises(mo.InputError, match="NaN"):
            list(spread(mo.Image, [np.ones((2, 2)), np.full((2, 2), np.nan)], None))


def test_quick_items_share_tasks_and_keep_their_order(remote):
    with distributed.Client(remote.address) as client:
        with distributed.get_task_stream(client) as stream:
            assert list(spread(abs, range(0, -1000, -1), None)) == list(range(1000))
        assert 2 < len(stream.data) < 100


def test_a_large_function_reaches_every_worker(remote, rng):
    table = rng.random(2**18)
    with connected(remote.address):
        assert list(spread(table.take, range(40), None)) == table[:40].tolist()


def test_a_worker_keeps_decoded_images_and_shared_results_until_the_block_ends(remote, tmp_path):
    def noted(name):
        with (tmp_path / name).open("a") as file:
            file.write(f"{os.getpid()}\n")
        return mo.Image(np.eye(4))

    def work(image):
        recall(image, "key", partial(noted, "recalled"))
        remembered(str, partial(noted, "remembered"))
        return image.load().pixels.sum()

    def shelves_held():
        from morphora.workers import shelves

        return len(shelves._held)

    lazy = SimpleNamespace(load=partial(noted, "loaded"))
    with distributed.Client(remote.address) as client:
        with decoded_once([lazy]) as images, remembering():
            for _ in range(3):
                assert list(spread(work, images * 6, None)) == [4] * 6
            assert set(client.run(shelves_held).values()) == {2}
        for name in "loaded", "recalled", "remembered":
            ids = (tmp_path / name).read_text().split()
            assert len(ids) == len(set(ids)) > 0
        deadline = time.monotonic() + 60
        while any(client.run(shelves_held).values()):
            assert time.monotonic() < deadline
            time.sleep(0.05)


def test_a_decoded_image_has_one_key_in_every_run(data):
    def key():
        with decoded_once(mo.load_dataset(data).images[:1]) as images:
            return ContentKeys()(images)

    assert key() == key()


def test_an_unreachable_scheduler_is_named():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed.getsockname()[1]}"
        with pytest.raises(mo.InputError, match=f"Cannot reach .*{address}"), connected(address):
            pass


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_classes(tmp_path_factory.mktemp("data"), 20)


@pytest.fixture
def small_batches(monkeypatch):
    """Cut the small test set into several tasks, as a real cohort is."""
    monkeypatch.setattr("morphora.registration.stacks._BATCH_VOXELS", 5 * 16 * 16)


def tasks_of(remote, work):
    """Return the result of `work`, having checked that the cluster did some of it."""
    with distributed.Client(remote.address, set_as_default=False) as client:
        with distributed.get_task_stream(client) as stream:
            result = work()
        assert any("remote_task" in task["key"] for task in stream.data)
    return result


@pytest.mark.usefixtures("small_batches")
def test_registrations_and_descriptors_have_the_local_bits(remote, data):
    files = mo.load_dataset(data).images

    def registered():
        return [result.displacement for result in mo.register_many(files[:12], files[-12:])]

    for work in (registered, partial(mo.CovarianceDescriptor().fit_transform, files * 8)):
        with connected(remote.address):
            found = tasks_of(remote, work)
        np.testing.assert_array_equal(found, work())


@pytest.mark.usefixtures("small_batches")
def test_commands_give_the_local_results(remote, data, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    relative = os.path.relpath(data)
    for command in (
        ["fit", relative, "-o", "model", "--overwrite"],
        ["predict", "model", relative],
        ["evaluate", relative, "--method", "covariance", "--json"],
        ["compare", relative, "--permutations", 99, "--json"],
    ):
        found = tasks_of(remote, partial(run, *command, "--scheduler", remote.address))
        assert found.stdout == run(*command).stdout


def test_pairs_on_a_cluster_give_the_same_files(remote, data, tmp_path):
    fixed, *movings = map(str, sorted(data.glob("*/*.png"))[:4])
    mo.write_table({"moving": movings, "fixed": [fixed] * 3}, table := tmp_path / "pairs.csv")
    command = "register", "--pairs", table, "-o"
    tasks_of(remote, partial(run, *command, tmp_path / "far", "--scheduler", remote.address))
    run(*command, near := tmp_path / "near")
    files = [near / "results.csv", *near.glob("*/warped.png")]
    assert len(files) == 4
    for file in files:
        assert file.read_bytes() == (tmp_path / "far" / file.relative_to(near)).read_bytes()


@pytest.mark.usefixtures("small_batches")
def test_an_atlas_survives_a_worker_killed_mid_run(remote, data):
    files, victim, steps = mo.load_dataset(data).images, remote.workers[0], []

    def kill_in_the_third_step(label, done, total):
        steps.extend([label] * (done == 0))
        if len(steps) >= 3 and 0 < done < total:
            victim.kill()

    with connected(remote.address), progress.listen(kill_in_the_third_step):
        found = mo.Atlas().fit(files)
    assert victim.poll() is not None
    expected = mo.Atlas().fit(files)
    np.testing.assert_array_equal(found.template_, expected.template_)
    np.testing.assert_array_equal(found.momenta_, expected.momenta_)
