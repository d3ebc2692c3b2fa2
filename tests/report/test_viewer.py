import base64
import io

import numpy as np
import PIL.Image
import pytest

import morphora as mo
from morphora.images.outline import Outline
from morphora.report.parts import layers
from morphora.report.parts.html import write_sheet
from morphora.report.parts.panels import PanelRow
from morphora.report.parts.viewer import Viewer, laid_out, landmark_viewer, outline_viewer

NAME = "</script><b>'liver\""


def decoded(uri):
    picture = PIL.Image.open(io.BytesIO(base64.b64decode(uri.partition(",")[2])))
    return np.asarray(picture.convert("RGBA")).astype(int)


def scan():
    """A volume in RAS order with a bright block to the right, at the front and near the top."""
    labels = np.zeros((16, 16, 12), int)
    labels[10:14, 9:15, 8:11] = 1
    affine = np.diag([1.0, 1, 3, 1])
    affine[:3, 3] = 5
    return labels, affine


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1), (1, 0, 2)])
@pytest.mark.parametrize("flipped", [0, 1, 2])
def test_a_volume_stands_upright_however_it_is_stored(order, flipped):
    labels, affine = scan()
    labels = np.flip(labels, flipped).transpose(order)
    affine[:, flipped] *= -1
    image = mo.Image(labels * 1.0, affine[:, [*order, 3]])
    axial, coronal, _ = laid_out(outline_viewer(image, Outline(labels)), False)
    assert (axial["sides"], coronal["sides"], coronal["aspect"]) == ("RA", "RS", 0.4444)
    ground, lines = (decoded(own[axial["start"]]) for own in axial["pictures"])
    bright, traced = np.argwhere(ground[..., 0] > 128), np.argwhere(lines[..., 3])
    assert [*bright.min(axis=0), *bright.max(axis=0) + 1] == [1, 10, 7, 14]
    assert [*traced.min(axis=0) / 25, *(traced.max(axis=0) + 1) / 25] == [1, 10, 7, 14]
    assert coronal["lines"][0]["from"] == "bottom"
    assert coronal["lines"][0]["places"][axial["start"]] == pytest.approx(100 * 9.5 / 12, abs=0.1)


def test_a_long_volume_keeps_few_slices_but_all_those_of_a_small_structure(rng):
    labels = np.zeros((8, 8, 300), np.uint8)
    labels[2, 2, 201:205] = labels[2:5, 2:5, 17] = 1
    shown, *_ = laid_out(outline_viewer(mo.Image(rng.random(labels.shape)), Outline(labels)), False)
    numbers = np.array([int(label.split()[1]) - 1 for label in shown["labels"]])
    assert (len(numbers), numbers[0], numbers[-1], numbers[shown["start"]]) == (20, 0, 299, 17)
    is_traced = [bool(uri) for uri in shown["pictures"][1]]
    assert numbers[is_traced].tolist() == [17, 201, 202, 203, 204]


def test_a_large_picture_is_reduced_without_losing_a_speck():
    labels = np.zeros((1500, 2000), np.uint8)
    labels[701, 1001] = 1
    outline = Outline(labels)
    [shown] = laid_out(outline_viewer(mo.Image(labels), outline, {"Mask": outline}), False)
    ground, shaded, lines = (decoded(uri) for (uri,) in shown["pictures"])
    assert ground.shape == (640, 640, 4)
    assert shaded[..., 3].any()
    assert lines[..., 3].any()


def test_a_structure_does_not_hide_the_outline_of_one_that_it_surrounds():
    labels = np.pad(np.pad(np.ones((4, 4), np.uint8), 2, constant_values=2), 1)
    [shown] = laid_out(outline_viewer(mo.Image(labels * 1.0), Outline(labels)), False)
    inner, outer = (decoded(uri)[..., 3] > 0 for (uri,) in shown["pictures"][1:])
    assert (inner.sum(), (inner & outer).sum()) == (160**2 - 158**2, 0)


def test_a_tint_is_orange_above_zero_blue_below_and_clear_between():
    values = np.array([[-2.0, 0, 2]] * 2)
    image = mo.Image(values)
    viewer = Viewer(image, [layers.ground(image)], [layers.tint("Effect", values, 2)])
    below, between, above = decoded(laid_out(viewer, True)[0]["pictures"][1][0])[0]
    assert (below[:3].argmax(), between[3], above[:3].argmax()) == (2, 0, 0)
    assert min(below[3], above[3]) > 200


STEPS = """
const [volume, flat] = all(".viewer"), slider = volume.querySelector("[type=range]");
const panes = volume.querySelector(".panes"), main = panes.firstElementChild;
const state = () => [
  volume.querySelector("output").textContent,
  [...main.querySelectorAll("img")].filter((each) => each.offsetWidth).map((each) => each.alt),
];
const wheel = (deltaY) => panes.dispatchEvent(new WheelEvent("wheel", {deltaY, cancelable: true}));
const found = {start: state(), scrolls: wheel(100), unfocused: state()};
const first = main.firstElementChild.src;
panes.click();
found.hasKeys = document.activeElement === slider;
wheel(100);
found.wheeled = state();
volume.querySelector("[type=checkbox]").click();
found.switched = state();
volume.querySelector("[type=checkbox]").click();
slider.value = 0;
slider.dispatchEvent(new Event("input"));
found.slid = state();
found.changed = main.firstElementChild.src !== first;
found.widths = [main.offsetWidth, flat.querySelector(".pane").offsetWidth];
found.sliders = all("[type=range]").length;
found.requests = performance.getEntriesByType("resource").length;
return found;
"""


def test_the_reader_goes_through_slices_and_switches_outlines_in_a_browser(in_browser, tmp_path):
    labels, affine = scan()
    volume = outline_viewer(mo.Image(labels * 1.0, affine), Outline(labels, {1: NAME}))
    flat = outline_viewer(mo.Image(labels[..., 9] * 1.0), Outline(labels[..., 9]))
    rows = [PanelRow("A scan", [], viewer=each) for each in (volume, flat)]
    write_sheet(tmp_path / "sheet.html", "Outlines", "Two scans", rows)
    found = in_browser(tmp_path / "sheet.html", STEPS)
    assert min(found.pop("widths")) > 400
    assert found == {
        "start": ["Axial slice 10 of 12", ["Image", NAME]],
        "scrolls": True,
        "unfocused": ["Axial slice 10 of 12", ["Image", NAME]],
        "hasKeys": True,
        "wheeled": ["Axial slice 9 of 12", ["Image", NAME]],
        "switched": ["Axial slice 9 of 12", ["Image"]],
        "slid": ["Axial slice 1 of 12", ["Image"]],
        "changed": True,
        "sliders": 1,
        "requests": 0,
    }


PLANES = """
const [viewer] = all(".viewer"), slider = viewer.querySelector("[type=range]");
const panes = [...viewer.querySelectorAll(".pane")];
const state = () => {
  const main = panes.reduce((one, other) => (other.offsetHeight > one.offsetHeight ? other : one));
  const seen = (query) => [...main.querySelectorAll(query)].filter((each) => each.offsetWidth);
  const frame = main.getBoundingClientRect();
  const place = (dot) => {
    const own = dot.getBoundingClientRect();
    const left = (own.left + own.right) / 2 - frame.left;
    const bottom = frame.bottom - (own.top + own.bottom) / 2;
    return [Math.round(100 * left / frame.width), Math.round(100 * bottom / frame.height)];
  };
  const label = viewer.querySelector("output").textContent;
  const names = seen(".marks bdi").map((each) => each.textContent);
  return [label, names, seen(".marks span").map(place)];
};
const slide = (value) => {
  slider.value = value;
  slider.dispatchEvent(new Event("input"));
};
const found = {start: state()};
panes[1].click();
found.coronal = state();
slide(2);
found.slid = state();
found.lines = all(".viewer")[0].querySelectorAll(".line:not([hidden])").length;
viewer.querySelector(".turn").click();
found.sagittal = state();
panes[1].click();
viewer.querySelectorAll("[type=checkbox]")[1].click();
found.back = state();
found.choices = all(".viewer").map((each) => each.querySelectorAll("[data-labels].pane").length);
return found;
"""


def test_the_reader_follows_landmarks_through_every_plane_in_a_browser(in_browser, tmp_path):
    affine = np.eye(4)
    affine[:3, 3] = 5
    points = np.array([[7, 6, 1], [1, 2, 8], [np.nan] * 3])
    image = mo.Image(np.ones((10, 10, 10)), affine)
    viewer = landmark_viewer(image, points, [NAME, "apex", "hidden"], 0)
    write_sheet(tmp_path / "sheet.html", "Marks", "Nine", [PanelRow("", [], viewer=viewer)] * 9)
    assert in_browser(tmp_path / "sheet.html", PLANES) == {
        "start": ["Axial slice 2 of 10", [NAME], [[75, 65]]],
        "coronal": ["Coronal slice 7 of 10", [NAME], [[75, 15]]],
        "slid": ["Coronal slice 3 of 10", ["apex"], [[15, 85]]],
        "lines": 2,
        "sagittal": ["Sagittal slice 8 of 10", [NAME], [[65, 15]]],
        "back": ["Coronal slice 3 of 10", [], [[15, 85]]],
        "choices": [3] * 8 + [1],
    }
