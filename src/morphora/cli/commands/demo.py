"""`morphora demo`."""

import shlex
from pathlib import Path
from typing import Any

import morphora
from morphora.cli.options import Folder, Jobs, Outputs, command_line
from morphora.cli.settings import Method, estimators
from morphora.cli.terminal import say, show, show_tables

_RESULTS = ["templates.png", "registration.png", "report.html", "study.html", "digits.morphora"]
_DATA = [
    *("digit.png", "digits/*/??.png", "new/??.png", "study/p??_*.nii.gz"),
    *("tumours/pictures/t???*.png", "wings/w??.*", "wings/landmarks.tps"),
]
_TABLES = [
    *(f"study/{name}.csv" for name in ("table", "outlined", "scans", "north", "south")),
    *(f"tumours/{name}.csv" for name in ("north", "south", "south_later")),
    *(f"wings/{name}.csv" for name in ("pictures", "marked", "species")),
]
_COUNT = 500  # The first digits train, and as many of the last ones test.


def demo(*, output: Folder = Path("morphora-demo"), outputs: Outputs, jobs: Jobs = -1) -> None:
    """Classify digits, run a small study in 3-D, and write the data of the manual's tutorials.

    The digits come with scikit-learn and the rest is generated, so it needs no network.
    """
    results = outputs.folder(output, [*_RESULTS, *_DATA, *_TABLES])
    say("Training on digits. The first run also compiles the inner loops, for up to a minute.")
    from morphora.cli.demo_data import write_all

    with results.writing() as folder:
        write_all(folder)
        _classify_digits(folder, jobs)
        say("", "Running a study of made-up hearts: two outlined volumes and the age of each.")
        study = morphora.load_dataset(folder / "study/table.csv", variables=["age"])
        models = estimators([Method.auto], None)
        _report(morphora.evaluate(models, study, n_jobs=jobs), folder / "study")
    example = shlex.join([str(output / "digits.morphora"), str(output / "digit.png")])
    say(f"Try: morphora predict {example}")
    show(f"Open {output / 'report.html'} and {output / 'study.html'} in a browser.")


def _classify_digits(folder: Path, jobs: int) -> None:
    from morphora.cli.demo_data import digits

    images, labels = digits()
    training = images[:_COUNT], labels[:_COUNT]
    test = images[-_COUNT:], labels[-_COUNT:]
    models = estimators([Method.auto, Method.shape, Method.texture, Method.atlas], None)
    evaluation = morphora.evaluate(models, training, test, n_jobs=jobs)
    _report(evaluation, folder / "report")

    report, templates = morphora.report, evaluation[Method.atlas].model(0).class_templates()
    drawn = report.plot_templates({label: own[:3] for label, own in templates.items()})
    report.save_figure(drawn, folder / "templates.png")
    template, digit = templates[3][0], test[0][test[1] == 3][0]
    registration = morphora.register(template, digit)
    drawn = report.plot_registration(registration, moving=template, fixed=digit)
    report.save_figure(drawn, folder / "registration.png")
    morphora.save(evaluation[Method.auto].model(0), folder / "digits.morphora")
    morphora.write_image(digit, folder / "digit.png")


def _report(evaluation: Any, stem: Path) -> None:
    show(evaluation.summary()[0])
    show_tables({"Scores": evaluation.tables()["Scores"]})
    morphora.report.write_evaluation(evaluation, stem.with_suffix(".html"), command=command_line())
