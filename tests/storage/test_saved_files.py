import numpy as np
import pytest
from saved_files import FOLDER, answer

import morphora as mo

FILES = sorted(FOLDER.glob("[0-9]*/*.morphora"))


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_file_from_any_release_gives_its_answers(path):
    with np.load(path.with_name("expected.npz")) as expected:
        found = answer(mo.load(path), expected["queries"])
        np.testing.assert_allclose(found, expected[path.stem], rtol=1e-3, atol=1e-3)
