from dataclasses import replace

import numpy as np
import pytest
from evaluation_cases import compared, measured
from scipy import ndimage, stats

from morphora.messages.errors import InputError
from morphora.morphometry import inference
from morphora.morphometry.design import Design
from morphora.morphometry.enhancement import enhance_clusters, neighbours_in
from morphora.morphometry.question import Question
from morphora.morphometry.resampling import Correction, Family, Flips, _NullModel


def family(values, variable, units=None, covariates=None, **options):
    units = np.arange(len(values)) if units is None else units
    design = Design.of(1.0 * variable, units, covariates or {}, **options)
    return Family.test(values, design, Flips.draw(20, len(units), 0))


def regression(values, columns):
    """Return the first column's coefficient and its HC2 t, by the textbook."""
    solver = np.linalg.pinv(columns)
    residuals, leverages = values - columns @ solver @ values, np.diag(columns @ solver)
    return solver[0] @ values, solver[0] @ values / np.sqrt(
        solver[0] ** 2 / (1 - leverages) @ residuals**2
    )


def test_the_statistic_is_the_sandwich_t_also_under_flips(rng):
    is_second, site = np.arange(20) < 8, rng.choice(["north", "south"], 20)
    age = rng.normal(size=20) + is_second
    values, covariates = rng.normal(size=(20, 30)) + 2 * age[:, None], {"age": age, "site": site}
    found = family(values[..., None], is_second, covariates=covariates)
    columns = np.column_stack([is_second, np.ones(20), age, site == "north"])
    effects, t_values = regression(values, columns)
    assert found.effects[:, 0] == pytest.approx(effects, abs=1e-5)
    assert found.t_values[:, 0] == pytest.approx(t_values, abs=1e-4)

    design = Design.of(1.0 * is_second, np.arange(20), covariates)
    null, signs = _NullModel.fit(values[..., None], design, None), Flips.draw(4, 20, 0).signs
    lost = rng.normal(0, 0.2, (3, 20)).astype(np.float32)
    errors = null.residuals + null.fitted @ lost @ null.residuals
    for flip, t_values in zip(signs, null.t_values(signs, lost), strict=True):
        expected = regression(flip[:, None] * errors, columns)[1]
        assert t_values[:, 0] == pytest.approx(expected, abs=1e-3)


def test_groups_of_one_class_are_averaged_and_groups_of_both_are_paired(rng):
    values, units = rng.normal(size=(24, 5, 1)), np.arange(24) // 2
    means = values.reshape(12, 2, 5).mean(axis=1)
    welch = stats.ttest_ind(means[:5], means[5:], equal_var=False).statistic
    assert family(values, units < 5, units).t_values[:, 0] == pytest.approx(welch, abs=1e-4)
    paired = family(values, np.arange(24) % 2, units)
    within = stats.ttest_rel(values[1::2, :, 0], values[::2, :, 0]).statistic
    assert paired.t_values[:, 0] == pytest.approx(within, abs=1e-4)
    assert paired.effects == pytest.approx((values[1::2] - values[::2]).mean(axis=0), abs=1e-6)


def test_rates_are_each_subjects_slope_and_single_visits_are_left_out(rng):
    units = np.repeat(np.arange(9), [3] * 8 + [1])
    times, values = 2000 + rng.random(25), rng.normal(size=(25, 4))
    slopes = np.array([np.polyfit(times[units == k], values[units == k], 1)[0] for k in range(8)])
    found = family(values[..., None], units % 2, units, times=times)
    welch = stats.ttest_ind(slopes[1::2], slopes[::2], equal_var=False).statistic
    assert found.t_values[:, 0] == pytest.approx(welch, abs=1e-3)


@pytest.mark.parametrize("covariate", ["scanner", "weight"])
def test_what_changes_between_visits_is_adjusted_for_at_each(rng, covariate):
    units, years = np.repeat(np.arange(20), 2), np.tile([0.0, 1.5], 20)
    is_ill = units >= 10
    is_changed = (is_ill != (units % 5 == 0)) & (years > 0)
    known = {"scanner": np.where(is_changed, "new", "old"), "weight": 70.0 + units + 9 * is_changed}
    plain = rng.normal(size=(40, 6, 1))
    shifted = plain + (is_changed if covariate == "scanner" else known["weight"])[:, None, None]
    one, other = (
        family(values, is_ill, units, {covariate: known[covariate]}, times=years)
        for values in (plain, shifted)
    )
    assert other.t_values == pytest.approx(one.t_values, abs=1e-2)


def test_vectors_are_tested_alike_in_any_frame(rng):
    values, is_second = rng.normal(size=(20, 15, 3)) @ rng.normal(size=(3, 3)), np.arange(20) < 10
    turned = values @ np.linalg.qr(rng.normal(size=(3, 3)))[0]
    scores = family(values, is_second).scores
    assert family(turned, is_second).scores == pytest.approx(scores, 0.1)


def test_constant_measurements_are_never_significant():
    found = family(np.full((12, 3, 2), 0.7, np.float32), np.arange(12) < 5)
    assert Correction.over([found]).p_values(found.scores).tolist() == [1, 1, 1]


@pytest.mark.parametrize("shape", [(14, 11), (7, 8, 6)])
def test_enhancement_is_the_integral_over_thresholds(rng, shape):
    mask = rng.random(shape) > 0.1
    heights = 10 * ndimage.gaussian_filter(rng.normal(size=shape), 1) * mask
    expected, step = np.zeros(shape), np.abs(heights).max() / 600
    for threshold in np.arange(0.5, 600) * step:
        for sign in (1, -1):
            clusters = ndimage.label(sign * heights > threshold)[0]
            extents = np.bincount(clusters.ravel())[clusters] * (clusters > 0)
            expected += np.sqrt(extents) * threshold**2 * step
    found = enhance_clusters(heights[mask][None], neighbours_in(mask))[0]
    assert found == pytest.approx(expected[mask], abs=0.005 * expected.max())


@pytest.mark.parametrize("case", ["equal", "spread", "scans", "confounded", "three"])
def test_false_positives_agree_with_five_percent(rng, case):
    positives, labels = 0, np.repeat([0, 1], [18, 6])
    for _ in range(200):
        shapes, options = measured(24, rng, (8, 8)), {}
        if case == "equal":
            labels = np.arange(24) % 2
        if case == "three":
            labels = np.arange(24) % 3
        if case == "spread":
            shapes.log_jacobians[18:] *= 3
            shapes.momenta[18:] *= 3
        if case == "scans":
            options["units"] = np.r_[np.arange(18) // 3, 6:12]
        if case == "confounded":
            options["covariates"] = {"age": rng.normal(size=24) + 1.5 * labels}
            shapes.log_jacobians[:] += options["covariates"]["age"][:, None, None]
        # Maps and momenta share the level. Of 40 draws each gets exactly one, and of 60 no more.
        positives += compared(shapes, labels, n=39, **options).significant
    assert stats.binomtest(positives, 200, 0.05).pvalue > 0.002


def test_one_mode_of_variation_is_no_more_significant_than_by_its_t_test():
    labels, mode = np.repeat([0, 1], [20, 3]), np.r_[np.linspace(-2, 2, 20), 1.0, 1.2, 1.4]
    values, question = mode[:, None] * [1, -2, 3], Question((0, 1), labels, np.arange(23))
    tests = inference.Tests.run(question, values, None, values[..., None], 1, values[:, :1])
    welch = stats.ttest_ind(mode[20:], mode[:20], equal_var=False).statistic
    expected = pytest.approx(2 * stats.t.sf(welch, question.designs[0, 1].freedom), 1e-3)
    assert tests.map_p_values((0, 1), tests.maps[0, 1].scores).min() == expected
    assert tests.vector_p_values((0, 1)).min() == expected
    assert tests.whole_p_value((0, 1)) == expected


def test_p_values_below_a_permutation_tests_limit_hold_their_level(rng):
    question, values = Question((0, 1), np.arange(8) // 4, np.arange(8)), []
    for seed in range(600):
        own = replace(question, permutations=199, random_state=seed)
        noise = rng.normal(size=(8, 10, 3))
        tests = inference.Tests.run(own, noise[..., 0], None, noise[..., 1:], 1)
        on_map = tests.map_p_values((0, 1), tests.maps[0, 1].scores)
        values.append(min(on_map.min(), tests.vector_p_values((0, 1)).min()))
    assert 0 < np.mean(np.less(values, 2 / 70)) < 2 / 70


@pytest.mark.parametrize(
    ("labels", "age", "message"),
    [
        ([0] * 4 + [1] * 4, [0, 0, 0, 0, 1, 1, 1, 1], "follows wholly from age"),
        ([0, 0, 1, 1], [1, 5, 2, 3], "at least 5"),
        ([0] * 7 + [1], range(8), "rests on one subject"),
    ],
)
def test_impossible_designs_are_refused(labels, age, message):
    with pytest.raises(InputError, match=message):
        Design.of(np.array(labels, float), np.arange(len(labels)), {"age": np.array(age)})
