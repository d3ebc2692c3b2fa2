import warnings
from dataclasses import replace

import matplotlib
import numpy as np
import pytest
from evaluation_cases import compared, ellipses, measured
from matplotlib import pyplot
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure
from matplotlib.quiver import Quiver
from scipy.stats import binomtest
from sklearn.linear_model import Ridge

import morphora as mo
from morphora import report
from morphora.report.parts.canvas import OUTLINES
from morphora.report.parts.panels import outline_panel
from morphora.report.parts.slices import Slices
from morphora.shapes.shape import Shape


def new_axes():
    return Figure(figsize=(4, 4), dpi=40).add_subplot()


def shown_at(drawn, x, y):
    """Return the value that an image artist shows at a place on the page."""
    left, right, bottom, top = drawn.get_extent()
    values = drawn.get_array()
    row, column = (y - bottom) / (top - bottom), (x - left) / (right - left)
    return values[int(row * values.shape[0]), int(column * values.shape[1])]


def test_figures_draw_into_the_given_axes_and_change_no_global_state(explained, explanation, rng):
    images, labels = ellipses(8, rng, side=16)
    comparison = compared(measured(8, rng), labels)
    rows = rng.normal(size=(20, 2))
    regression = mo.evaluate(Ridge(), (rows, rows.sum(axis=1)))
    times = np.rec.fromarrays([np.arange(20) % 5 > 0, rng.exponential(np.exp(rows[:, 0]))])
    times.dtype.names = "event", "duration"
    cohort = ellipses(20, rng, side=12)[0], np.asarray(times)
    survival = mo.evaluate(mo.AutoSurvival(views=["texture"]), cohort, n_splits=2, baseline=False)
    subjects = {
        report.plot_kaplan_meier: survival,
        report.plot_time_auc: survival,
        report.plot_survival_calibration: survival,
        report.plot_survival_decision_curve: survival,
        report.plot_shape: Shape(rows),
        report.plot_agreement: regression,
        report.plot_scatter: regression,
        report.plot_scores: explained,
        report.plot_evidence: explained,
        report.plot_calibration: explained,
        report.plot_decision_curve: explained,
        report.plot_confusion: explained,
        report.plot_roc: explained,
        report.plot_contributions: explanation,
        report.plot_explanation: explanation,
        report.plot_effect: comparison,
        report.plot_momenta_effect: comparison,
        report.plot_image: images[0],
        report.plot_modes: mo.Atlas(iterations=1).fit(images),
        report.plot_registration: mo.register(images[0], images[1]),
        report.plot_templates: explained[None].model(),
    }
    assert {plot.__name__ for plot in subjects} == {n for n in report.__all__ if "plot_" in n}
    before = matplotlib.rcParams.copy(), pyplot.get_fignums()
    for plot, subject in subjects.items():
        ax = new_axes()
        assert plot(subject, ax=ax) is ax
        assert ax.has_data() or all(inset.has_data() for inset in ax.child_axes or [ax])
        ax.figure.draw_without_rendering()
    report.plot_roc(explained)
    assert (matplotlib.rcParams.copy(), pyplot.get_fignums()) == before


def test_labels_are_drawn_as_plain_text(crowded):
    with warnings.catch_warnings(action="error"):
        confusion = report.plot_confusion(crowded)
        templates = report.plot_templates({r"$\frac{$": [np.eye(4)]})
        for ax in (confusion, templates, report.plot_roc(crowded)):
            ax.figure.draw_without_rendering()
    names = [label.get_text() for label in confusion.get_yticklabels()]
    assert r"$5 & \frac{$ 1" in names
    assert len(set(names)) == 30
    assert max(map(len, names)) == 32


def test_a_volume_looks_the_same_in_any_stored_orientation(rng):
    volume = rng.random((5, 7, 9))
    turned = np.array([[0, 0, 1, 0], [-2, 0, 0, 12], [0, 3, 0, 0], [0, 0, 0, 1]])
    plain = report.plot_image(mo.Image(volume, np.diag([1, 2, 3, 1])))
    other = report.plot_image(mo.Image(volume.transpose(1, 2, 0)[::-1], turned))
    assert len(plain.images) == 3
    assert shown_at(plain.images[0], 13.5, 26.5) == pytest.approx(volume[2, -1, -1])
    for first, second in zip(plain.images, other.images, strict=True):
        left, right, bottom, top = first.get_extent()
        for x, y in rng.uniform((left, bottom), (right, top), (10, 2)):
            assert shown_at(first, x, y) == shown_at(second, x, y)


def test_arrows_and_grid_follow_the_motion_on_the_page():
    pixels = np.zeros((20, 30))
    pixels[4, 25] = 1
    slices, ax = Slices(mo.Image(pixels)), new_axes()
    slices.show(ax)
    slices.arrows(ax, np.array([[4.0, 25]]), np.array([[2.0, -1]]), longest=2)
    (arrow,) = ax.findobj(Quiver)
    assert (arrow.X[0], arrow.Y[0]) == (25.5, 15.5)
    assert shown_at(ax.images[0], 25.5, 15.5) == 1
    assert arrow.V[0] == pytest.approx(2 * arrow.U[0])
    assert arrow.V[0] < 0

    # Sampling one pixel to the left moves the picture, and its middle line, to the right.
    slices.grid(ax, np.broadcast_to([0.0, -1.0], (20, 30, 2)))
    columns = ax.collections[1]
    assert columns.get_paths()[columns.levels.tolist().index(0)].vertices[:, 0] == pytest.approx(16)


def test_training_data_that_the_model_did_not_see_is_refused(blobs):
    weights = np.arange(30) > 2  # Images that the fit leaves out keep their places.
    model = mo.CovarianceClassifier().fit(blobs.images, blobs.labels, sample_weight=weights)
    explanation = model.explain(blobs.images[5])
    report.plot_explanation(explanation, training=blobs)
    dimmer = [np.asarray(image) / 2 for image in blobs.images]
    for other in (replace(blobs, labels=np.zeros(30, int)), replace(blobs, images=dimmer), dimmer):
        with pytest.raises(mo.InputError, match="the data that the model was fitted on"):
            report.plot_explanation(explanation, training=other)


def test_the_momenta_of_a_volume_are_cut_through_a_significant_point(rng):
    labels, measurements = np.arange(20) % 2, measured(20, rng, (12, 12, 12))
    measurements.momenta[labels == 1, 0] += 9
    measurements.log_jacobians[labels == 1, 10, 10, 10] += 9
    comparison = compared(measurements, labels)

    def orange_arrows(**options):
        ax = report.plot_momenta_effect(comparison, new_axes(), **options)
        return sum(np.sum(each.get_facecolor()[:, 2] == 0) for each in ax.findobj(Quiver))

    assert (orange_arrows(), orange_arrows(at=np.array([10, 10, 10]))) == (3, 0)


def test_calibration_shows_how_little_a_bin_knows(explained):
    found = explained[None].predictions
    is_top = found.scores[:, 1] >= 0.8
    test = binomtest(int(found.truth[is_top].sum()), int(is_top.sum()))
    lines = report.plot_calibration(explained, new_axes()).collections[0].get_segments()
    assert lines[-1][:, 1] == pytest.approx(tuple(test.proportion_ci()))


@pytest.mark.parametrize(("cavity", "wall"), [(1, 2), (2, 1)])
def test_a_cavity_and_its_wall_each_show_their_own_side_of_their_border(cavity, wall):
    labels = np.pad(np.pad(np.full((8, 8), cavity), 4, constant_values=wall), 4)
    figure = Figure(figsize=(2, 2), dpi=300)
    outline_panel("", mo.Image(np.zeros((24, 24))), labels).draw(figure.add_axes((0, 0, 1, 1)))
    canvas = FigureCanvasAgg(figure)
    canvas.draw()
    row = np.asarray(canvas.buffer_rgba())[300, :, :3] / 255
    # The border lies at 8 of 24 pixels, which is dot 200 of 600.
    assert row[198] == pytest.approx(to_rgb(OUTLINES[wall - 1]), abs=0.02)
    assert row[201] == pytest.approx(to_rgb(OUTLINES[cavity - 1]), abs=0.02)
