"""From `--method` and `--set` to estimators and their parameters."""

import ast
from collections.abc import Collection, Iterable
from contextlib import suppress
from dataclasses import asdict, dataclass
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Option

import morphora
from morphora.messages.errors import InputError

Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="A parameter, such as resolution=64. Repeatable."),
]
Views = Annotated[
    list[str] | None,
    Option("--view", metavar="NAME", help="Use only this view, such as measures. Repeatable."),
]
Outline = Annotated[
    bool,
    Option("--outline", help="Learn outlines from the rows that have them, and draw the rest."),
]
Saved = TypeVar("Saved")

_OF_OUTCOME = {"target": "AutoRegressor", "duration": "AutoSurvival"}
_WORDS = {"none": None, "true": True, "false": False}


class Method(StrEnum):
    auto = "auto"
    shape = "shape"
    texture = "texture"
    atlas = "atlas"
    covariance = "covariance"

    @property
    def class_name(self) -> str:
        return f"{self.title()}Classifier"


@dataclass(frozen=True)
class Decision:
    """Which class counts as a finding, and how readily it is given."""

    positive: Annotated[
        str | None, Option(metavar="LABEL", help="The class that sensitivity refers to.")
    ] = None
    sensitivity: Annotated[
        float | None,
        Option(metavar="SHARE", help="Set the threshold for this sensitivity, such as 0.9."),
    ] = None
    specificity: Annotated[
        float | None, Option(metavar="SHARE", help="Set the threshold for this specificity.")
    ] = None


def estimators(
    methods: Iterable[Method],
    settings: list[str] | None,
    decision: Decision | None = None,
    outcome: str | None = None,
    views: list[str] | None = None,
    outline: bool = False,
) -> dict[str, Any]:
    """Make an estimator for each method, and give each one the settings that it takes."""
    models = {method.value: getattr(morphora, method.class_name)() for method in methods}
    aims = {k: value for k, value in asdict(decision or Decision()).items() if value is not None}
    if outcome:
        if refused := [*aims, *(f"method {name}" for name in models if name != Method.auto)]:
            raise InputError(
                f"--{refused[0]} cannot be used with --{outcome}, because it applies only to "
                "classes. Leave it out."
            )
        models = {Method.auto.value: getattr(morphora, _OF_OUTCOME[outcome])()}
    if outline:
        if Method.auto not in models:
            raise InputError(
                "--outline works only with the method auto. Add --method auto, or leave --outline "
                "out."
            )
        models[Method.auto].set_params(segmenter=morphora.Segmenter())
    known = {name for model in models.values() for name in model.get_params()}
    values = parse_settings(settings, known) | aims
    if views:
        if "views" in values or "views" not in known:
            raise InputError(
                "--view cannot be used with --set views, or with a method that has no choice of "
                "views. Use --view alone, with the method auto."
            )
        values["views"] = [name.strip() for each in views for name in each.split(",")]
    for model in models.values():
        model.set_params(**{name: values[name] for name in values.keys() & model.get_params()})
    return models


def configured_atlas(settings: list[str] | None) -> "morphora.Atlas":
    atlas = morphora.Atlas()
    atlas.set_params(**parse_settings(settings, atlas.get_params()))
    return atlas


def parse_settings(settings: list[str] | None, known: Collection[str]) -> dict[str, Any]:
    """Read `NAME=VALUE` texts. A value is a Python literal, or else a word."""
    values = {}
    for setting in settings or []:
        name, equals, text = setting.partition("=")
        name = name.strip().replace("-", "_")
        if not equals:
            raise InputError(f"The setting {setting!r} has no value; expected NAME=VALUE.")
        if name not in known:
            raise InputError(
                f"There is no setting {name!r}; expected one of {', '.join(sorted(known))}."
            )
        values[name] = _literal(text.strip())
    return values


def parse_sweep(sweep: list[str] | None, known: Collection[str]) -> dict[str, list[Any]]:
    """Read `NAME=A,B,C` texts, in which literals and words may be mixed."""
    return {
        name: [_literal(word) for word in values.split(",")]
        if isinstance(values, str)
        else list(values if isinstance(values, list | tuple) else [values])
        for name, values in parse_settings(sweep, known).items()
    }


def load_saved(path: Path, kind: type[Saved], expected: str) -> Saved:
    """Load a fitted estimator of one kind."""
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    with suppress(NotFittedError):
        if isinstance(saved := morphora.load(path), kind):
            check_is_fitted(saved)
            return saved
    raise InputError(f"{path} holds a {type(saved).__name__}; expected {expected}.")


def load_model(path: Path, pretrained: str | None) -> Any:
    from morphora.estimators.images import ImageEstimator

    expected = "a fitted classifier or regressor of images. Make one with `morphora fit`"
    model = load_saved(path, ImageEstimator, expected)
    if pretrained is not None and model.get_params().get("pretrained") is None:
        raise InputError(
            f"--pretrained was given, but {path} uses no network. Leave the option out."
        )
    return model if pretrained is None else model.set_params(pretrained=pretrained)


def _literal(text: str) -> Any:
    try:
        return ast.literal_eval(text)
    except (SyntaxError, ValueError):
        return _WORDS.get(text.lower(), text)
