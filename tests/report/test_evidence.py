import numpy as np
import pytest
from evaluation_cases import textures

import morphora as mo
from morphora.report.evidence import cohort_evidence


@pytest.mark.parametrize(("corner", "is_suspect"), [(1, True), (13, False)])
def test_a_burnt_in_mark_shows_over_the_cohort(rng, corner, is_suspect):
    images, labels = textures(40, rng, (32, 32)), np.arange(40) % 2
    images[labels == 1, corner : corner + 5, corner : corner + 6 : 2] = 1
    result = mo.evaluate(mo.AutoClassifier(), (images, labels), n_splits=2, baseline=False)
    found = cohort_evidence(result[None], 10)
    values = sum(
        each.evidence.values for each in found.maps if each.evidence.values.shape == (32, 32)
    )
    assert np.abs(np.subtract(np.unravel_index(values.argmax(), (32, 32)), corner + 2)).max() <= 4
    assert bool(found.warnings) == is_suspect
