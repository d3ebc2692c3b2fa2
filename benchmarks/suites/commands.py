"""The commands as a user meets them: wall time from the shell, and peak memory."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import morphora as mo
from benchmarks.measure import Row, data_folder, duration

COMMAND = [sys.executable, "-m", "morphora"]
# A child's peak memory starts from its parent's, so a small process stands between. The system
# records only the largest single process, so the sum over all of them is sampled too.
WATCHER = """
import contextlib, psutil, resource, subprocess, sys, threading, time
sums = [0]
def sample():
    while True:
        time.sleep(0.1)
        with contextlib.suppress(psutil.Error):
            family = psutil.Process().children(recursive=True)
            sums.append(sum(each.memory_info().rss for each in family))
threading.Thread(target=sample, daemon=True).start()
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
seconds, unit = time.perf_counter() - start, 1 if sys.platform == "darwin" else 1024
print(seconds, max(*sums, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * unit))
"""


def launch(arguments, folder, **environment):
    """Return the wall seconds and the peak bytes of one command, with its extra processes."""
    command = [sys.executable, "-c", WATCHER, *COMMAND, *map(str, arguments)]
    done = subprocess.run(
        command, cwd=folder, env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode:
        raise RuntimeError(done.stderr)
    seconds, peak = map(float, done.stdout.split())
    return seconds, peak


def row(work, measured, limit=None):
    seconds, peak = measured
    text = f"{duration(seconds)}, {peak / 1e6:.0f} MB"
    return (
        Row(work, text)
        if limit is None
        else Row(work, text, "", None, f"{limit} s", seconds <= limit)
    )


def interruption(arguments, folder, after):
    # A handler, unlike an ignored signal, is reset in the child, even under a background shell.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen([*COMMAND, *arguments], cwd=folder, stderr=subprocess.DEVNULL) as process:
        time.sleep(after)
        start = time.perf_counter()
        process.send_signal(signal.SIGINT)
        if process.wait() != 130:
            raise RuntimeError("The command ended before Ctrl-C.")
    return time.perf_counter() - start


def run():
    data = data_folder().resolve()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        yield row("`--help`", min(launch(["--help"], folder) for _ in range(5)), 0.3)
        cold = launch(["demo"], folder, NUMBA_CACHE_DIR=str(folder / "cache"))
        yield row("First `demo`, compiling", cold, 60)
        launch(["demo", "--overwrite"], folder)
        yield row("Later `demo`", launch(["demo", "--overwrite"], folder))

        cell = data / "blood-cells/images/001.jpg"
        moving, fixed = sorted((data / "hippocampus/images").iterdir())[:3:2]
        hearts, variables = data / "cardiac/table.csv", ["--variable=height", "--variable=weight"]
        ten = sorted(moving.parent.iterdir())[:10]
        lines = (f"{path},{path.parents[1] / 'labels' / path.name}\n" for path in ten)
        (folder / "ten.csv").write_text("file,mask\n" + "".join(lines))
        for work, arguments, limit in [
            (
                "`fit`, 300 blood cells",
                ["fit", data / "blood-cells/labels.csv", "-o", "cells"],
                None,
            ),
            ("`predict`, one cell", ["predict", "cells", cell], 2),
            ("`explain`, one cell", ["explain", "cells", cell, "-o", "why.png"], None),
            ("`info`", ["info", "cells"], None),
            ("`evaluate`, BreastMNIST", ["evaluate", data / "breastmnist.npz"], None),
            ("`register`, two hippocampi", ["register", moving, fixed, "-o", "pair"], None),
            ("`apply`, one hippocampus", ["apply", "pair", moving, "-o", "moved.nii.gz"], None),
            ("`atlas`, 60 hippocampi", ["atlas", moving.parent, "-o", "atlas"], None),
            ("`compare`, 28 callosa", ["compare", data / "corpus-callosum"], None),
            ("`measure`, 100 hearts", ["measure", hearts, "-o", "measures.csv"], None),
            ("`evaluate`, 100 hearts", ["evaluate", hearts, *variables], None),
            (
                "`segment`, 60 hippocampi from 10",
                ["segment", "ten.csv", moving.parent, "-o", "found"],
                None,
            ),
        ]:
            arguments += ["--overwrite"] * ("-o" in arguments)
            yield row(work, min(launch(arguments, folder) for _ in range(2 if limit else 1)), limit)

        digits = mo.load_dataset(data / "usps/zip.test.gz")
        mo.save(
            mo.AutoClassifier().fit(digits.images[:500], digits.labels[:500]), folder / "digits"
        )
        (folder / "many").mkdir()
        for index in range(10_000):
            path = folder / f"many/{index}.png"
            if index < 1000:
                mo.write_image(digits.images[index], path)
            else:
                shutil.copyfile(folder / f"many/{index % 1000}.png", path)
        yield row(
            "`predict`, 10,000 files of digits", launch(["predict", "digits", "many"], folder)
        )

        seconds = interruption(["evaluate", str(data / "radiology-modality")], folder, after=6)
        yield Row("Ctrl-C in `evaluate`", duration(seconds), target="2 s", met=seconds <= 2)
