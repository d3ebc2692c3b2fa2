"""How a DATA argument is read: the options that every command shares."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

import morphora
from morphora.cli.terminal import say
from morphora.runtime.errors import InputError

if TYPE_CHECKING:
    from morphora.datasets.dataset import Dataset


def _text(metavar: str, description: str) -> Any:
    return Option(metavar=metavar, help=description)


@dataclass(frozen=True)
class DataOptions:
    """The keywords of `load_dataset`."""

    split: Annotated[str | None, _text("NAME", "train, val, test or all.")] = None
    file_column: Annotated[str | None, _text("NAME", "A table's column of files.")] = None
    label_column: Annotated[str | None, _text("NAME", "A table's column of labels.")] = None
    group_column: Annotated[str | None, _text("NAME", "A table's column of patients.")] = None
    mask_column: Annotated[str | None, _text("NAME", "A table's column of masks.")] = None
    file_pattern: Annotated[
        str | None, _text("PATTERN", "Finds each row's file, as in '{participant_id}/*.nii.gz'.")
    ] = None
    group_pattern: Annotated[
        str | None, _text("REGEX", "Finds the patient in each file's name.")
    ] = None
    independent: Annotated[
        bool, Option("--independent", help="Take no groups from columns or subfolders.")
    ] = False
    masks: Annotated[Path | None, _text("FOLDER", "Masks named after the images.")] = None
    own_masks: Annotated[
        bool, Option("--own-masks", help="Use the masks that lie among the images.")
    ] = False
    drop_unlabelled: Annotated[
        bool, Option("--drop-unlabelled", help="Leave out images with a blank or n/a label.")
    ] = False

    def load(
        self,
        source: Path | list[Path],
        *,
        labelled: bool = True,
        prefer: str | None = None,
        ndim: int | None = None,
    ) -> "Dataset":
        """List the images, and say what was decided.

        `prefer` is the split to take if the source has it and the user named none.
        """
        keywords: dict[str, Any] = asdict(self) | {"labelled": labelled, "ndim": ndim}
        keywords["masks"] = self.masks or self.own_masks
        del keywords["own_masks"]
        if self.split is None and prefer == "all":
            keywords["split"] = prefer
        data = morphora.load_dataset(source, **keywords)
        if self.split is None and prefer in data.splits and prefer != data.split:
            keywords["split"] = prefer
            data = morphora.load_dataset(source, **keywords)
        *notes, on_groups = data.notes
        if labelled and data.labels is None:
            say(*notes)  # They may say where the labels are.
            raise InputError(
                f"{source} has no labels; expected a folder for each class, or a table with a "
                "label column."
            )
        found = f"{len(data)} image{'s' * (len(data) != 1)}"
        if labelled and data.labels is not None:
            found += f" of {(count := len(set(data.labels.tolist())))} class{'es' * (count != 1)}"
            notes.append(on_groups)  # Groups matter only to training and testing.
        say(f"Found {found}{f' in {source}' if isinstance(source, Path) else ''}.", *notes)
        return data
