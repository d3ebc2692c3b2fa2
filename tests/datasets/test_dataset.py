import numpy as np
import pytest

import morphora as mo
from morphora.datasets.arguments import as_dataset


@pytest.mark.parametrize("rows", [[1, 3], slice(1, None, 2), np.arange(4) % 2 == 1, [-3, -1]])
@pytest.mark.parametrize("container", [list, np.array])
def test_rows_keep_all_that_belongs_to_them(rows, container):
    images = container([np.full((5, 5), value) for value in range(4)])
    data = mo.Dataset(
        images, np.array([5, 6, 7, 8]), list("abcd"), np.array(list("ppqq")), {"age": list("1234")}
    )
    some = data[rows]
    assert type(some.images) is type(images)
    assert [image[0, 0] for image in some.images] == [1, 3]
    assert (some.labels.tolist(), some.groups.tolist()) == ([6, 8], ["p", "q"])
    assert (some.names, some.columns) == (["b", "d"], {"age": ["2", "4"]})


def test_no_rows_and_one_number():
    data = as_dataset((np.zeros((3, 5, 5)), [0, 1, 0]))
    assert len(data[[]]) == 0
    with pytest.raises(TypeError, match=r"data\.images\[row\]"):
        data[0]
