"""`morphora demo`."""

import shlex
from pathlib import Path

import morphora
from morphora.cli.options import Folder, Jobs, command_line
from morphora.cli.outputs import Outputs
from morphora.cli.settings import Method, estimators
from morphora.cli.terminal import say, show, show_tables

_NAMES = ["templates.png", "registration.png", "report.html", "digits.morphora", "digit.png"]
_COUNT = 500  # The first digits train, and as many of the last ones test.


def demo(*, output: Folder = Path("morphora-demo"), outputs: Outputs, jobs: Jobs = -1) -> None:
    """Train, score and explain classifiers of digits.

    Uses the digits that come with scikit-learn, so it needs no network.
    """
    results = outputs.folder(output, _NAMES)
    say("Training on digits. The first run also compiles the inner loops, for up to a minute.")
    from scipy.ndimage import zoom
    from sklearn.datasets import load_digits

    digits = load_digits()
    # At twice their size, the figures show strokes rather than squares.
    enlarged = zoom(digits.images / 16, (1, 2, 2), mode="nearest", grid_mode=True)
    images, labels = enlarged.clip(0, 1), digits.target
    training = images[:_COUNT], labels[:_COUNT]
    test = images[-_COUNT:], labels[-_COUNT:]
    models = estimators([Method.auto, Method.shape, Method.texture, Method.atlas], None)
    evaluation = morphora.evaluate(models, training, test, n_jobs=jobs)
    show(evaluation.summary()[0])
    show_tables({"Scores": evaluation.tables()["Scores"]})

    say("", "Drawing.")
    report, templates = morphora.report, evaluation[Method.atlas].model(0).class_templates()
    template, digit = templates[3][0], test[0][test[1] == 3][0]
    registration = morphora.register(template, digit)
    with results.writing() as folder:
        drawn = report.plot_templates({label: own[:3] for label, own in templates.items()})
        report.save_figure(drawn, folder / "templates.png")
        drawn = report.plot_registration(registration, moving=template, fixed=digit)
        report.save_figure(drawn, folder / "registration.png")
        morphora.save(evaluation[Method.auto].model(0), folder / "digits.morphora")
        morphora.write_image(digit, folder / "digit.png")
        report.write_evaluation(evaluation, folder / "report.html", command=command_line())
    example = shlex.join([str(output / "digits.morphora"), str(output / "digit.png")])
    say(f"Try: morphora predict {example}")
    show(f"Open {output / 'report.html'} in a browser.")
