"""Whether a model's confidence tells who was in its training set.

The model learns from a random half of a set, so that both halves are alike. The guess is simple:
the more probable a subject's own label, the likelier it was in that half.
"""

import warnings

import numpy as np
from sklearn.metrics import roc_auc_score, roc_curve
from sklearn.model_selection import StratifiedKFold

import morphora as mo
from benchmarks.classification import blood, breast, cardiac
from benchmarks.measure import Row


def guess(name, protocol, labels, keep_examples=False):
    rows = np.arange(len(labels))
    members = next(StratifiedKFold(2, shuffle=True, random_state=0).split(rows, labels))[0]
    model = mo.AutoClassifier(keep_examples=keep_examples)
    found = model.fit(protocol.take(members), labels[members]).assess(protocol.images)
    confidence = found.probabilities[labels[:, None] == model.classes_]
    is_member = np.isin(rows, members)
    draws = np.random.default_rng(0).choice(rows, (1000, len(rows)))
    resampled = [roc_auc_score(is_member[draw], confidence[draw]) for draw in draws]
    low, high = np.quantile(resampled, [0.025, 0.975])
    false, true, _ = roc_curve(is_member, confidence, drop_intermediate=False)
    is_right = found.labels == labels
    return Row(
        f"{name}, {len(members)} in training",
        f"AUC {roc_auc_score(is_member, confidence):.2f} ({low:.2f} to {high:.2f}); "
        f"{true[false <= 0.05].max():.0%} found at 5% false alarms",
        f"accuracy {is_right[is_member].mean():.0%} in training, "
        f"{is_right[~is_member].mean():.0%} outside",
    )


def run():
    warnings.simplefilter("ignore", mo.DataWarning)
    for protocol in (breast(), blood(), cardiac()):
        name, labels = protocol.name, protocol.labels
        yield guess(name, protocol, labels)
        yield guess(f"{name}, keep_examples=True", protocol, labels, keep_examples=True)
        yield guess(
            f"{name}, random labels", protocol, np.random.default_rng(0).permutation(labels)
        )
