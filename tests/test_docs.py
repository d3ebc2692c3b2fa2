"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
import shutil
import warnings
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
import SimpleITK
from scenes import ellipse
from shell import ellipses, run, write_classes

import morphora as mo
from morphora.cli.demo_data import write_all

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
# These need a cluster, and test_cluster.py runs the same calls on one.
NEEDS_CLUSTER = re.compile("Client|--scheduler")


def examples(page, language):
    blocks = re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    return [block for block in blocks if not NEEDS_CLUSTER.search(block)]


def commands(page):
    lines = [line for block in examples(page, "sh") for line in block.splitlines()]
    words = [shlex.split(line, comments=True) for line in lines if line.startswith("morphora ")]
    return [command[1:] for command in words if command[1] != "demo"]  # The demo has its own test.


@pytest.fixture(scope="module")
def demo_data(tmp_path_factory):
    write_all(folder := tmp_path_factory.mktemp("demo"))
    return folder


@pytest.fixture
def files(demo_data, tmp_path, monkeypatch):
    """The demo's data, and small stand-ins for the other files that the examples name."""
    monkeypatch.chdir(shutil.copytree(demo_data, tmp_path, dirs_exist_ok=True))
    scans = write_classes(tmp_path / "scans", 6)
    write_classes(tmp_path / "site", 6, seed=2)
    SimpleITK.WriteImage(SimpleITK.GetImageFromArray(ellipses(1, seed=1)[0][0]), "new.dcm")
    rows = [f"{p},{p.parent.name},{20 + 7 * i % 12}\n" for i, p in enumerate(scans.glob("*/*"))]
    Path("participants.csv").write_text("file,label,age\n" + "".join(rows))

    volumes = {
        "moving": ellipse((12, 12, 12), (3, 4, 3)),
        "fixed": ellipse((12, 12, 12), (4, 3, 3)),
    }
    for name, volume in (volumes | {"moving_labels": volumes["moving"] > 0.5}).items():
        mo.write_image(mo.Image(volume, np.eye(4)), f"{name}.nii.gz")


def check_correcting(first, second, model, new, **_):
    assert float(re.search(r"Dice on 3 outlined scans: (0.\d+)", str(first.summary))[1]) > 0.9
    assert second.review["outlined_by"].count("user") == 4
    assert list(model.predict(new)) == ["normal", "thick"]


def check_validation(result, before, after, **_):
    assert result.auc > 0.8
    assert result.sensitivity < 0.9
    assert any("unlike the training set" in note for note in result.notes)
    assert after.sensitivity > before.sensitivity
    assert after.specificity < before.specificity
    assert after.auc == before.auc


def check_survival(data, result, **_):
    assert (data.y["event"].sum(), round(result.c_index, 1)) == (69, 0.7)
    assert "is better than the variables alone" in str(result)
    assert "not shown to do better than the structures' sizes" in str(result)


def check_shapes(species, allometry, evidence, **_):
    assert species.p_value < 0.05 < species.size.p_value
    assert (species.displacement**2).sum(axis=1).argmax() == evidence.values.argmax() == 8
    assert allometry.significant
    assert allometry.displacement_p_values.argmin() == 3


# These test what each tutorial says of its results, on the variables of its Python examples.
CLAIMS = {
    "correcting": check_correcting,
    "validation": check_validation,
    "survival": check_survival,
    "comparing-shapes": check_shapes,
}


@pytest.mark.usefixtures("files")
@pytest.mark.parametrize("page", [p for p in PAGES if examples(p, "python")], ids=lambda p: p.name)
def test_python_examples_run(page, rng):
    names = {"feature_maps": rng.random((8, 5, 6, 6)), "labels": [0, 1] * 4}
    for example in examples(page, "python"):
        exec(compile(example, page, "exec"), names)
    assert names["mo"] is mo
    if page.stem in CLAIMS:
        CLAIMS[page.stem](**names)


@pytest.mark.usefixtures("files")
@pytest.mark.filterwarnings("error::RuntimeWarning", "error::FutureWarning", "error::UserWarning")
@pytest.mark.parametrize("page", [p for p in PAGES if commands(p)], ids=lambda p: p.name)
def test_commands_run(page):
    for command in commands(page):
        # The stand-in files are unlike the demo's data, and the commands rightly say so.
        warnings.simplefilter("always", mo.DataWarning)
        run(*command)
        for flag in {"-o", "--report"} & set(command):
            assert Path(command[command.index(flag) + 1]).exists()


def test_the_tutorials_can_all_be_followed_in_one_folder():
    written = []
    for name in "walkthroughs", *CLAIMS:
        words = [word for command in commands(ROOT / f"docs/{name}.md") for word in command]
        written += {path for flag, path in pairwise(words) if flag in ("-o", "--report", "--paper")}
    assert sorted(written) == sorted(set(written))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"\s]+)', page.read_text()):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        assert target.exists(), link
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_site_links_to_every_page_and_public_name():
    pages = {page.stem for page in (ROOT / "docs").glob("*.md")} - {"index"}
    assert pages <= set((ROOT / "docs/index.md").read_text().splitlines())
    listed = re.findall(
        r"^   (?:~messages\.)?(\w+)$", (ROOT / "docs/reference/index.rst").read_text(), re.MULTILINE
    )
    assert sorted(listed) == sorted(mo.__all__)
