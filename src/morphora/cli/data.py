"""How a DATA argument is read: the options that every command shares."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import morphora
from morphora.cli.terminal import say
from morphora.messages.errors import InputError
from morphora.messages.wording import counted

if TYPE_CHECKING:
    from morphora.datasets.dataset import Dataset
    from morphora.estimators.images import ImageEstimator


def _text(metavar: str, description: str) -> Any:
    return Option(metavar=metavar, help=description)


def _repeated(name: str, description: str) -> Any:
    return Option(name, metavar="COLUMN", help=f"{description} Repeatable.")


@dataclass(frozen=True)
class DataOptions:
    """The keywords of `load_dataset`."""

    split: Annotated[str | None, _text("NAME", "train, val, test or all.")] = None
    variables: Annotated[
        list[str] | None, _repeated("--variable", "A column to predict from, beside the images.")
    ] = None
    target: Annotated[str | None, _text("COLUMN", "A column of measurements to predict.")] = None
    duration: Annotated[
        str | None, _text("COLUMN", "For survival: the time to the event or the last visit.")
    ] = None
    event: Annotated[
        str | None, _text("COLUMN", "For survival: 1 if the event happened, 0 if censored.")
    ] = None
    event_value: Annotated[str | None, _text("CODE", "The event's code, if it is not 1.")] = None
    file_column: Annotated[list[str] | None, _repeated("--file-column", "A column of files.")] = (
        None
    )
    mask_column: Annotated[list[str] | None, _repeated("--mask-column", "A column of masks.")] = (
        None
    )
    label_column: Annotated[str | None, _text("COLUMN", "The column of labels.")] = None
    group_column: Annotated[str | None, _text("COLUMN", "The column of patients.")] = None
    site_column: Annotated[str | None, _text("COLUMN", "The column of sites or scanners.")] = None
    file_pattern: Annotated[
        str | None, _text("PATTERN", "Finds each row's file, as in '{participant_id}/*.nii.gz'.")
    ] = None
    group_pattern: Annotated[
        str | None, _text("REGEX", "Finds the patient in each file's name.")
    ] = None
    independent: Annotated[
        bool, Option("--independent", help="Take no patient IDs from columns, folders or headers.")
    ] = False
    masks: Annotated[Path | None, _text("FOLDER", "Masks named after the images.")] = None
    own_masks: Annotated[
        bool, Option("--own-masks", help="Use the masks that lie among the images.")
    ] = False
    no_masks: Annotated[bool, Option("--no-masks", help="Use none of a table's masks.")] = False
    shapes: Annotated[
        list[Path] | None,
        _text("FILE", "Landmarks, or a folder of shapes, joined to the rows by ID. Repeatable."),
    ] = None
    structures: Annotated[
        list[str] | None,
        Option("--structure", metavar="N=NAME", help="Name a label, as in 1=liver. Repeatable."),
    ] = None
    absent: Annotated[
        list[str] | None,
        Option(
            metavar="STRUCTURE",
            help="A structure that is really absent if a mask lacks it. Repeatable.",
        ),
    ] = None
    drop_unlabelled: Annotated[
        bool, Option("--drop-unlabelled", help="Leave out images with a blank label or target.")
    ] = False

    @property
    def outcome(self) -> str | None:
        """The option that names something other than classes to predict, if one does."""
        return "duration" if self.duration or self.event else self.target and "target"

    def load(
        self,
        source: Path | list[Path],
        *,
        labelled: bool = True,
        prefer: str | None = None,
        model: "ImageEstimator | None" = None,
        some_masks: bool = False,
    ) -> "Dataset":
        """List the images, and say what was decided.

        `prefer` is the split to take if the source has it and the user named none. With a `model`,
        variables and structures are read by its record. `some_masks` allows rows without a mask.
        """
        keywords: dict[str, Any] = {**self.keywords(), "labelled": labelled}
        if self.split is None and prefer == "all":
            keywords["split"] = prefer
        if model is not None:
            from morphora.studies.predictions import by_record

            keywords = by_record(model, keywords)
        data = morphora.load_dataset(source, **keywords)
        if self.split is None and prefer in data.splits and prefer != data.split:
            keywords["split"] = prefer
            data = morphora.load_dataset(source, **keywords)
        if not (some_masks or model) and data.has_images and (labelled or keywords["masks"]):
            from morphora.datasets.outlined import require_all_masks

            require_all_masks(data)
        if some_masks and labelled:
            from morphora.datasets.outlined import expecting_missing_masks

            data = expecting_missing_masks(data)
        say_found(data, source, labelled)
        return data

    def load_for(self, model: "ImageEstimator", source: Path | list[Path]) -> "Dataset":
        """List new images for a model to answer."""
        data = morphora.load_dataset_for(model, source, **self.keywords())
        say_found(data, source, labelled=False)
        return data

    def load_with_outcomes(self, model: "ImageEstimator", source: Path, split: str) -> "Dataset":
        """List new images with their outcomes, to score or to calibrate a model on."""
        from morphora.studies.validation import load_for_model

        data = load_for_model(model, source, self.keywords(), split)
        say_found(data, source, labelled=True)
        return data

    def keywords(self) -> dict[str, Any]:
        keywords = asdict(self) | {"structures": _structure_names(self.structures or []) or None}
        own_masks, no_masks = keywords.pop("own_masks"), keywords.pop("no_masks")
        if no_masks and (own_masks or self.masks or self.mask_column):
            raise InputError(
                "--no-masks cannot be used with an option that gives masks. Leave out one of the "
                "two."
            )
        masks = {"masks": self.masks or own_masks}
        return keywords | masks | {"mask_column": [] if no_masks else self.mask_column or None}

    def without_choice(self) -> "DataOptions":
        """Leave out a `--structure` without "=", which chooses the one of a `--surface`."""
        return replace(self, structures=[text for text in self.structures or [] if "=" in text])

    def chosen_structure(self, data: "Dataset") -> int | None:
        """Return the number of the structure that `--structure N` or `--structure NAME` chose."""
        if not (chosen := [text.strip() for text in self.structures or [] if "=" not in text]):
            return None
        if chosen[-1].isdecimal():
            return int(chosen[-1])
        numbers = {name.casefold(): number for number, name in data.structures.items()}
        if chosen[-1].casefold() not in numbers:
            raise InputError(
                f"No structure is named {chosen[-1]!r}; expected "
                f"{', '.join(['a number', *data.structures.values()])}."
            )
        return numbers[chosen[-1].casefold()]


def _structure_names(texts: list[str]) -> dict[int, str]:
    names: dict[int, str] = {}
    for text in texts:
        number, _, name = (part.strip() for part in text.partition("="))
        if not (number.isdecimal() and name):
            raise InputError(
                f"--structure {text} is not understood; expected a label's number and its name, "
                "as in --structure 1=liver."
            )
        if names.setdefault(int(number), name) != name:
            raise InputError(f"Structure {number} was given two names. Give it only one.")
    return names


def say_found(data: "Dataset", source: Path | list[Path], labelled: bool) -> None:
    from morphora.images.subject import as_subject

    *notes, on_groups = data.notes
    if labelled and data.labels is None and data.targets is None:
        say(*notes)  # They may say where the labels are.
        raise InputError(
            f"{source} has no labels; expected a folder for each class, or a table with a "
            "label column or a --target."
        )
    first = as_subject(data.images[0])
    noun = "subject" if len(first.parts) > 1 else "shape" if first.shapes else "image"
    found = counted(len(data), noun)
    if labelled and data.labels is not None:
        found += f" of {(count := len(set(data.labels.tolist())))} class{'es' * (count != 1)}"
    notes += [on_groups] * labelled  # Groups matter only to training and testing.
    say(f"Found {found}{f' in {source}' if isinstance(source, Path) else ''}.", *notes)
