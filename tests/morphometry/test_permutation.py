import numpy as np
import pytest
from evaluation_cases import compared, measured
from scipy import stats

from morphora.morphometry.design import Design
from morphora.morphometry.permutation import Family
from morphora.runtime.errors import InputError


def family(values, is_second, units=None, covariates=None, count=50):
    units = np.arange(len(values)) if units is None else units
    design = Design.of(is_second, units, covariates or {})
    return Family.test(values, design, design.shuffled_bases(count, 0), None)


def regression(values, columns):
    """Return the first column's coefficient and squared t, by the textbook."""
    coefficients, errors, *_ = np.linalg.lstsq(columns, values)
    variance = errors / (len(values) - columns.shape[1]) * np.linalg.inv(columns.T @ columns)[0, 0]
    return coefficients[0], coefficients[0] ** 2 / variance


def test_covariates_follow_freedman_and_lane(rng):
    is_second, site = np.arange(20) < 8, rng.choice(["north", "south"], 20)
    age = rng.normal(size=20) + is_second
    values = rng.normal(size=(20, 30)) + 2 * age[:, None]
    found = family(values[..., None], is_second, covariates={"age": age, "site": site}, count=5)
    columns = np.column_stack([is_second, np.ones(20), age, site == "north"])
    effects, statistics = regression(values, columns)
    assert found.effects[:, 0] == pytest.approx(effects)
    assert found.statistics == pytest.approx(statistics, rel=1e-3, abs=1e-5)
    fitted = columns[:, 1:] @ np.linalg.lstsq(columns[:, 1:], values)[0]
    orders = np.random.default_rng(0)
    for maximum in found.maxima[1:]:
        shuffled = fitted + (values - fitted)[np.argsort(orders.permutation(20))]
        assert maximum == pytest.approx(regression(shuffled, columns)[1].max(), rel=1e-3)


def test_groups_of_one_class_are_averaged_and_groups_of_both_are_paired(rng):
    values, units = rng.normal(size=(24, 5, 1)), np.arange(24) // 2
    means = values.reshape(12, 2, 5).mean(axis=1)
    between = stats.ttest_ind(means[:5], means[5:]).statistic
    assert family(values, units < 5, units).statistics == pytest.approx(between**2, abs=1e-4)
    paired = family(values, np.arange(24) % 2 == 1, units)
    within = stats.ttest_rel(values[1::2, :, 0], values[::2, :, 0]).statistic
    assert paired.statistics == pytest.approx(within**2, abs=1e-4)
    assert paired.effects == pytest.approx((values[1::2] - values[::2]).mean(axis=0))


def test_vectors_are_ranked_as_by_hotelling(rng):
    values, is_second = rng.normal(size=(20, 15, 3)) @ rng.normal(size=(3, 3)), np.arange(20) < 9
    hotelling = []
    for point in values.swapaxes(0, 1):
        first, second = point[~is_second], point[is_second]
        scatter = 10 * np.cov(first.T) + 8 * np.cov(second.T)
        gap = second.mean(axis=0) - first.mean(axis=0)
        hotelling.append(gap @ np.linalg.solve(scatter, gap))
    assert (np.argsort(family(values, is_second).statistics) == np.argsort(hotelling)).all()


def test_constant_measurements_are_never_significant():
    found = family(np.full((12, 3, 2), 0.7, np.float32), np.arange(12) < 5)
    assert found.p_values(found.statistics).tolist() == [1, 1, 1]


@pytest.mark.parametrize("case", ["independent", "groups", "confounded"])
def test_false_positives_agree_with_five_percent(rng, case):
    positives, labels = 0, np.arange(24) // 12
    for _ in range(200):
        shapes, options = measured(24, rng, (8, 8)), {}
        if case == "groups":
            options["units"] = np.arange(24) // 2
            shapes.log_jacobians[1::2] = shapes.log_jacobians[::2]
        if case == "confounded":
            options["covariates"] = {"age": rng.normal(size=24) + 1.5 * labels}
            shapes.log_jacobians[:] += options["covariates"]["age"][:, None, None]
        positives += compared(shapes, labels, n=99, **options).significant
    assert stats.binomtest(positives, 200, 0.05).pvalue > 0.005


@pytest.mark.parametrize(
    ("count", "age", "message"),
    [
        (8, [0, 0, 0, 0, 1, 1, 1, 1], "determine the class"),
        (8, ["1", "2", "3", "90+", "5", "1", "2", "2"], "mixes numbers"),
        (4, [1, 5, 2, 3], "at least 5"),
    ],
)
def test_impossible_designs_are_refused(count, age, message):
    with pytest.raises(InputError, match=message):
        Design.of(np.arange(count) < count / 2, np.arange(count), {"age": np.array(age)})
