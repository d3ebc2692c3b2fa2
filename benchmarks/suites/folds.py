"""`evaluate` on three outlined studies beside release 0.2.0, and silhouettes beside 0.1.0."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.measure import Row, data_folder, duration

ROOT, RELEASES = Path(__file__).parents[2], {"0.1.0": "e89ae56", "0.2.0": "6c0238d"}
# Each version runs these in a process of its own. Work on a few subjects loads the compiled loops.
START = """
import sys, tempfile, time, warnings, morphora as mo, numpy as np, pandas as pd
from sklearn.model_selection import StratifiedKFold
warnings.simplefilter("ignore")
folder, *columns = sys.argv[1:]
cv = StratifiedKFold(5, shuffle=True, random_state=0)
"""
TABLE = """
files, label, *variables = columns
given = pd.read_csv(f"{folder}/table.csv")
table = (f"{folder}/" + given[files.split(",")]).join(given[variables]).assign(label=given[label])
with tempfile.TemporaryDirectory() as scratch:
    table.rename(columns={"image": "file"}).to_csv(f"{scratch}/table.csv", index=False)
    data = mo.load_dataset(f"{scratch}/table.csv")
few, folds = np.arange(0, len(table), len(table) // 25), {"cv": cv}
"""
FOLDERS = """
data, few = mo.load_dataset(folder), np.arange(120)
folds = {}  # Release 0.1.0 takes no splitter, and deals five stratified folds of its own.
"""
PREPARE = """
labels = np.asarray(data.labels)
take = lambda rows: [data.images[row] for row in rows]
mo.evaluate(mo.AutoClassifier(), (take(few), labels[few]), n_splits=2, n_jobs=1)
start = time.process_time()
"""
EVALUATE = """
accuracy = mo.evaluate(mo.AutoClassifier(), data, n_jobs=1, **folds).accuracy
print(time.process_time() - start, accuracy)
"""
FIT = """
train, test = next(cv.split(labels, labels))
predicted = mo.AutoClassifier(n_jobs=1).fit(take(train), labels[train]).predict(take(test))
print(time.process_time() - start, np.mean(predicted == labels[test]))
"""
HEARTS = "cardiac", "image_ed,mask_ed,image_es,mask_es", "diagnosis", "height", "weight"
CHEST, TUMOURS = ("chest", "file,mask", "label"), ("lung-tumours", "image,mask", "died")
STUDY = START + TABLE + PREPARE + EVALUATE
# The release to compare with, the least ratio of its time to ours, the script and its arguments.
WORK = {
    "Evaluate 100 outlined hearts": ("0.2.0", 2, STUDY, *HEARTS),
    "Evaluate 344 chest radiographs with masks": ("0.2.0", 2, STUDY, *CHEST),
    "Evaluate 295 outlined lung tumours": ("0.2.0", 2, STUDY, *TUMOURS),
    "Evaluate 1,400 silhouettes": ("0.1.0", 1, START + FOLDERS + PREPARE + EVALUATE, "silhouettes"),
    "Fit and test one fold of them": ("0.1.0", 1, START + FOLDERS + PREPARE + FIT, "silhouettes"),
}


def seconds_and_accuracy(source, script, folder, *columns):
    command = [sys.executable, "-c", script, data_folder().resolve() / folder, *columns]
    printed = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": str(source)})
    return tuple(map(float, printed.split()))


def compared(name, released_source):
    release, least, *job = WORK[name]
    now, before = (seconds_and_accuracy(each, *job) for each in (ROOT / "src", released_source))
    ours, theirs = (f"{duration(seconds)}, {share:.1%} right" for seconds, share in (now, before))
    ratio = before[0] / now[0]
    return Row(name, ours, f"{release} {theirs}", ratio, f"≥ {least}×", ratio >= least)


def run():
    with tempfile.TemporaryDirectory() as folder:
        for release, commit in RELEASES.items():
            command = ["git", "archive", f"--prefix={release}/", commit, "src"]
            archive = subprocess.check_output(command, cwd=ROOT)
            subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
        for name, (release, *_) in WORK.items():
            yield compared(name, Path(folder, release, "src"))
