"""The thesis's classifier under scikit-learn's bagging, boosting and pairwise classifiers.

Each learns from the first 600 USPS training digits, with one template a class, and is tested on the
first 1,000 test digits.
"""

import numpy as np
from sklearn.ensemble import AdaBoostClassifier, BaggingClassifier
from sklearn.multiclass import OneVsOneClassifier

import morphora as mo
from benchmarks.classification import usps
from benchmarks.measure import Row, cpu_seconds, duration


def run():
    protocol, base = usps(), mo.AtlasClassifier(n_templates=1)
    [(train, test)], labels = protocol.runs, protocol.labels
    train, test, rows = train[:600], test[:1000], np.reshape(protocol.images, (len(labels), -1))
    models = {
        "alone": base,
        "bagging, 5 members": BaggingClassifier(base, 5, random_state=0),
        "boosting, 5 rounds": AdaBoostClassifier(base, n_estimators=5, random_state=0),
        "pairwise, 45 members": OneVsOneClassifier(base),
    }
    for name, model in models.items():
        seconds, score = cpu_seconds(
            lambda model=model: model.fit(rows[train], labels[train]).score(
                rows[test], labels[test]
            )
        )
        yield Row(f"AtlasClassifier, {name}", f"error {1 - score:.1%} in {duration(seconds)}")
