import errno
from dataclasses import replace
from html.parser import HTMLParser

import numpy as np
import pytest
from evaluation_cases import compared, measured
from matplotlib.figure import Figure
from sklearn.svm import SVC

import morphora as mo
from morphora import report
from morphora.images.outline import Outline
from morphora.messages.notes import Note
from morphora.report.explanation import subject_panels
from morphora.report.parts.html import write_sheet
from morphora.report.parts.panels import PanelRow, outline_panel


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.text, self.scripts = set(), [], "", 0
        self.feed(path.read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.scripts += tag == "script"
        self.links += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data

    @property
    def is_self_contained(self):
        inline = all(link.startswith("data:") for link in self.links)
        return inline and self.scripts == 1 and "url(" not in self.text  # The viewer's own.


@pytest.fixture(scope="module")
def crowded_report(crowded, tmp_path_factory):
    path = tmp_path_factory.mktemp("report") / "crowded.html"
    report.write_evaluation(crowded, path, command="morphora evaluate '<data>'")
    return path


def test_an_evaluation_report_explains_the_worst_mistake_by_its_own_fold(
    explained, explanation, tmp_path
):
    report.write_evaluation(explained, tmp_path / "report.html", n_mistakes=1)
    page = Page(tmp_path / "report.html")
    assert page.is_self_contained
    assert explanation.label == explained.predictions()[0]["label"] == "oval"
    expected = [
        *explained.summary(),
        *("Confusion matrix", "ROC", "Calibration", "Class templates", "Where the evidence lies"),
        "Image <blob 0>.png",
        f"{explanation.probabilities.max():.1%}",
        "AutoClassifier(",
        f"morphora {mo.__version__}",
    ]
    assert [text for text in expected if text not in page.text] == []


def test_names_and_labels_stay_text(crowded, crowded_report):
    page = Page(crowded_report)
    assert page.is_self_contained
    for text in (*crowded.classes, "</td><script>7</script>", "morphora evaluate '<data>'"):
        assert text in page.text


def test_a_report_needs_neither_images_nor_probabilities_nor_two_tested_classes(rng, tmp_path):
    rows, labels = rng.normal(size=(20, 3)), np.arange(20) % 2
    result = mo.evaluate(SVC(), (rows, labels), (rows[::2] + 0.5, labels[::2]))
    report.write_evaluation(result, tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert "gives no probabilities" in text
    assert "no fold tests two classes" in text


def test_a_comparison_report_names_its_regions(rng, tmp_path):
    labels, shapes = np.array(["<a>", "<b>"] * 10), measured(20, rng, (8, 8, 8), np.eye(4))
    shapes.log_jacobians[1::2, 2, 3, 4] -= 2
    report.write_comparison(compared(shapes, labels), tmp_path / "report.html")
    page = Page(tmp_path / "report.html")
    assert page.is_self_contained
    assert "around (2, 3, 4) mm, where <b> is" in page.text
    assert "Shape differs between <a> and <b>, in 20 images" in page.text
    assert page.text.index("Methods") < page.text.index("working resolution")
    assert "Change in size" in page.text.partition("Slice 5 of 8")[2]


@pytest.mark.parametrize(
    ("patients", "title", "units"),
    [
        (np.arange(16) // 2, "16 images of 8 patients", "8 patients"),
        (np.arange(16), "16 images of 16 patients", "8 independent sets"),
    ],
)
def test_a_title_counts_patients_also_where_copies_join_them(patients, title, units, rng, tmp_path):
    found = compared(measured(16, rng), np.repeat(["a", "b"], 8), units=np.arange(16) // 2)
    found = replace(found, question=replace(found.question, patients=patients))
    report.write_comparison(found, tmp_path / "report.html")
    text = Page(tmp_path / "report.html").text
    assert f"No difference in shape was found between a and b, in {title}" in text
    assert f"Each of {units} counts once" in text


def test_a_page_shortens_paths_but_keeps_files_apart(tmp_path):
    notes = ["Read /home/me/study.csv.", "/home/me/a/T1.nii, /home/me/b/T1.nii are in mm/s."]
    write_sheet(tmp_path / "a.html", "Sheet", "Title", [], summary=notes[:1], notes=notes[1:])
    text = Page(tmp_path / "a.html").text
    assert "Read study.csv." in text
    assert "a/T1.nii, b/T1.nii are in mm/s." in text
    assert "/home" not in text


@pytest.mark.parametrize(
    ("suffix", "start"), [("png", b"\x89PNG"), ("pdf", b"%PDF"), ("svg", b"<?xml")]
)
def test_the_suffix_chooses_an_explanations_format(explanation, tmp_path, suffix, start):
    report.write_explanation(replace(explanation, matches=[]), tmp_path / f"why.{suffix}")
    assert (tmp_path / f"why.{suffix}").read_bytes().startswith(start)


def test_an_explanation_page_warns_and_names_its_examples(blobs, explained, tmp_path):
    fold = explained.protocol.fold_of[0]
    training = blobs[explained.protocol.folds[fold][0]]
    explanation = explained[None].model(fold).explain(blobs.images[0], training)
    strange = replace(explanation, unfamiliar=True, matches=[])
    report.write_explanation(strange, tmp_path / "why.html", "query.png", training)
    text = Page(tmp_path / "why.html").text
    assert "This image is unfamiliar" in text
    assert training.names[explanation.examples[0].index] in text


def test_a_failure_leaves_the_old_file(explanation, tmp_path, monkeypatch):
    def half_written(figure, path, **options):
        path.write_text("half")
        raise OSError(errno.ENOSPC, "disk full")

    (tmp_path / "why.png").write_text("old")
    monkeypatch.setattr("matplotlib.figure.Figure.savefig", half_written)
    with pytest.raises(OSError, match="disk full"):
        report.save_figure(report.plot_contributions(explanation), tmp_path / "why.png")
    with pytest.raises(mo.InputError, match=r"ending in \.html"):
        report.write_explanation(explanation, tmp_path / "why.docx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


MEASURE = """
const spills = (each) => each.scrollWidth > each.clientWidth + 1;
return {
  pictures: all("img").filter((each) => each.naturalWidth > 0).length,
  broken: all("img").filter((each) => each.naturalWidth === 0).length,
  overflowing: all("html, .scroll, figure").filter(spills).length,
  cells: all(".cell").filter((each) => each.offsetWidth >= 15).length,
  requests: performance.getEntriesByType("resource").length,
};
"""


def test_thirty_classes_with_long_names_fit_the_page_in_a_browser(crowded_report, in_browser):
    measures = in_browser(crowded_report, MEASURE)
    assert measures == {"pictures": 37, "broken": 0, "overflowing": 0, "cells": 900, "requests": 0}


def test_the_headline_scores_are_followed_by_those_without_the_overlap(rng, tmp_path):
    features, labels = rng.normal(size=(40, 5)), np.arange(40) % 2
    result = mo.evaluate(SVC(C=1e6), (features[:30], labels[:30]), (features[20:], labels[20:]))
    report.write_evaluation(result, tmp_path / "report.html")
    top = Page(tmp_path / "report.html").text.partition("Summary")[0]
    assert "For 10 test images, the training set holds a copy" in top
    assert f"the method has an accuracy of {2 * result.accuracy - 1:.1%}" in top


def test_a_sheet_shows_its_rows_and_tables_as_text(rng, tmp_path):
    image, label_map = mo.Image(rng.random((8, 9, 7))), rng.integers(0, 3, (8, 9, 7))
    rows = (
        PanelRow(f"<scan {k}>", [outline_panel("Outline", image, label_map)], "<note>")
        for k in (1, 2)
    )
    tables = {"Sizes": (["Name"], [["<a>"]])}
    write_sheet(tmp_path / "sheet.html", "Outlines", "Two scans", rows, tables=tables)
    page = Page(tmp_path / "sheet.html")
    assert page.is_self_contained
    assert all(text in page.text for text in ("<scan 2>", "<note>", "<a>"))


def test_a_page_shows_the_notes_as_text_with_warnings_first(tmp_path):
    notes = [Note("Read as <b>folders</b>."), Note("Two <i>rows</i> were left out.", "dropped")]
    write_sheet(tmp_path / "a.html", "Sheet", "Title", [], summary=["A result."], notes=notes * 2)
    page = Page(tmp_path / "a.html")
    assert page.text.index(notes[1]) < page.text.index("A result.") < page.text.index(notes[0])
    assert [page.text.count(note) for note in notes] == [1, 1]
    assert not page.tags & {"b", "i"}


def test_a_registration_page_matches_structures_by_name(tmp_path):
    labels = np.zeros((32, 32), int)
    labels[4:16, 4:28], labels[20:28, 8:20] = 1, 2
    names = ["<b>liver</b>", "spleen"]
    fixed = mo.Image(labels / 2, outline=Outline(labels, dict(enumerate(names, start=1))))
    moving = fixed.replaced(outline=fixed.outline.renumbered({1: 2, 2: 1}))
    report.write_registration(mo.register(moving, fixed), tmp_path / "a.html")
    page = Page(tmp_path / "a.html")
    assert all(f"{name}1.000" in page.text for name in names)
    assert "b" not in page.tags


def test_named_channels_get_a_panel_each_and_a_key_of_names(rng):
    outline = Outline(np.pad(np.ones((4, 4), int), 4), {1: "$nucleus$"})
    stains = ["DAPI", "CD3", "Ki67"]
    image = mo.Image(
        rng.random((12, 12, 3)), channel_axis=-1, channel_names=stains, outline=outline
    )
    panels = subject_panels(image)
    assert [panel.caption for panel in panels] == stains
    panels[0].draw(ax := Figure().add_subplot())
    assert [(text.get_text(), text.get_parse_math()) for text in ax.texts] == [("$nucleus$", False)]
