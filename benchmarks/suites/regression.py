"""`AutoRegressor()` on the circumference of the fetal head, and how often its intervals hold."""

import time

import numpy as np
from sklearn.model_selection import GroupKFold

import morphora as mo
from benchmarks.measure import Row, data_folder, duration


def run():
    table = data_folder() / "fetal-head/table.csv"
    data = mo.load_dataset(table, target="circumference_mm", variables=["pixel_size_mm"])
    errors, held, start = [], [], time.process_time()
    for train, test in GroupKFold(5).split(data.y, groups=data.groups.astype(int)):
        known, truth = data[train], data.y[test]
        model = mo.AutoRegressor().fit(known.images, known.y, groups=known.groups)
        found = model.assess(data[test].images)
        errors += [*np.abs(found.values - truth)]
        held += [*(found.low <= truth) & (truth <= found.high)]
    error, seconds = float(np.mean(errors)), time.process_time() - start
    yield Row("Fetal head: error", f"{error:.1f} mm", target="≤ 10.5 mm", met=error <= 10.5)
    yield Row("Fetal head: truth within the 95% interval", f"{np.mean(held):.1%}")
    yield Row("Fetal head: fit and predict", duration(seconds))
