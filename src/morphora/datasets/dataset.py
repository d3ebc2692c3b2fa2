"""Images with their labels, names and groups."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import KW_ONLY, dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from morphora.datasets import cells
from morphora.datasets.events import are_records, as_records
from morphora.datasets.export import as_frame
from morphora.datasets.noted import Noted
from morphora.datasets.roles import Roles
from morphora.datasets.study import USUAL_SPLITS
from morphora.datasets.table import SourceRow, header_of
from morphora.datasets.variables import TypedColumn, read_variable
from morphora.images.subject import Subject, as_subject
from morphora.images.variables import VariableType
from morphora.io.read import ImageFile
from morphora.messages.errors import InputError
from morphora.messages.notes import Note, warn
from morphora.numerics.arrays import Array
from morphora.persistence.archive import PathLike
from morphora.shapes.shape import ShapeHandle

_BY_ROW = (
    "images",
    "labels",
    "names",
    "groups",
    "targets",
    "sites",
    "row_splits",
    "places",
    "source_rows",
)


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """What `load_dataset` gives. `data[rows]` takes rows by a list, a slice or booleans.

    Attributes
    ----------
    images
        A list of `ImageFile` objects, which are read when needed, or one stacked array. Where a row
        has several images, a shape or any variables, a list of `Subject` objects.
    labels
        Integers or text, one per image; None if the source has none.
    names
        Each file's path within the source, or each row's place in it. A row of several images is
        named after its patient, if it is that patient's only row.
    groups
        The patient of each image; None if images are independent.
    columns
        A table's other columns, as text.
    splits
        Those of "train", "val" and "test" that the source has, and then any others.
    split
        The split that was loaded, or "all"; None if the source has no splits.
    notes
        Sentences that say what was decided. Each is a `Note`, which has a `kind`.
    targets, target_column
        The numbers to predict, and their column; None unless a `target` was named. For survival,
        `(event, duration)` records, and the column of the durations.
    sites, site_column
        Each image's site, scanner or batch, as text, and its column; None if there is none.
    row_splits
        Each row's split; None if the source has no splits.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("study/table.csv")
    >>> north = data[data.sites == "north"]
    >>> len(data), len(north)
    (20, 10)
    """

    images: list[Any] | Array
    labels: Array | None
    names: list[str]
    groups: Array | None = None
    columns: dict[str, list[str]] = field(default_factory=dict)
    splits: tuple[str, ...] = ()
    notes: tuple[Note, ...] = ()
    split: str | None = None
    targets: Array | None = None
    target_column: str | None = None
    sites: Array | None = None
    site_column: str | None = None
    _: KW_ONLY
    row_splits: Array | None = None
    # The rest is what `load_dataset` keeps for the methods below.
    roles: Roles = field(default_factory=Roles)
    places: list[str] | None = None
    source_rows: list[SourceRow] | None = None
    private: frozenset[str] = frozenset()
    load_test: Callable[[], "Dataset"] | None = None

    def __post_init__(self) -> None:
        if isinstance(self.images, list) and self.notes:
            # So the notes reach a model that is fitted on `data.images`.
            noted = Noted(self.images, self.notes, self.private, self.groups)
            object.__setattr__(self, "images", noted)

    @property
    def structures(self) -> dict[int, str]:
        """The name of each structure that has one, by its number in this study."""
        return dict(sorted(self.roles.structures.items()))

    @property
    def variables(self) -> Mapping[str, VariableType]:
        """The kind, unit and categories of each variable."""
        return {name: each for name, each in self.roles.variables.items() if each}

    @property
    def y(self) -> Array:
        """The targets, or else the labels. It is an error if there are neither."""
        if self.targets is not None:
            return self.targets
        if self.labels is None:
            raise InputError(
                "The images have no labels; expected one for each. Put them in a folder for each "
                "class, or list them in a table with a label column. Name a column of measurements "
                "with target=."
            )
        return self.labels

    def __len__(self) -> int:
        return len(self.images)

    def __getitem__(self, rows: slice | ArrayLike) -> Self:
        wanted = rows if isinstance(rows, slice) else np.asarray(rows)
        if not isinstance(wanted, slice) and wanted.ndim != 1:
            raise TypeError(
                f"A data set cannot be indexed with {rows!r}; expected a list of rows, a slice or "
                "booleans. To get one image, use data.images[row]."
            )
        indices = np.arange(len(self))[wanted if isinstance(wanted, slice) or wanted.size else []]
        if len(indices) == len(self) and (np.diff(indices) == 1).all():
            return self  # A stack is not copied.
        places = indices.tolist()

        def rows_of(own: Any) -> Any:
            return (
                np.asarray(own)[indices] if hasattr(own, "__array__") else [own[i] for i in places]
            )

        return replace(
            self,
            columns={header: rows_of(column) for header, column in self.columns.items()},
            **{key: rows_of(own) for key in _BY_ROW if (own := getattr(self, key)) is not None},
        )

    @property
    def has_images(self) -> bool:
        """False for rows of features."""
        first = self.images[0]
        return isinstance(first, Subject) or hasattr(first, "load") or np.ndim(first) > 1

    def variable(self, column: str) -> TypedColumn:
        """Read any column as a variable: its type, and a float, text or None for each row.

        A code for a missing value, such as -999, becomes None, with a `DataWarning`.
        """
        header, notes = header_of(self.columns, column), list[Note]()
        known = self.variables.get(column)
        found = read_variable(self.columns, header, self.names, known, notes)
        warn(note for note in notes if note not in self.notes)
        return found

    def numbers(self, column: str) -> Array | None:
        """Return a column as floats, with NaN where one is missing, or None if it holds words."""
        found = self.variable(column)
        return np.array(found.values, float) if found.type.kind == "number" else None

    def identifiers(self, truth: bool = False) -> dict[str, list[Any]]:
        """Give each row's ID, class or target, site and split, as columns for a table of results.

        With `truth`, the class or target has that header, since `label` is then a model's answer.
        """
        roles, values = self.roles, self._by_role()
        found = {header: self.columns[header] for header in roles.ids if header in self.columns}
        if "group" in values and roles.group not in found:
            found["group"] = values["group"]
        # Where only some rows have an answer, it is among the other columns.
        label = values.get("label") or self.columns.get(roles.label or "")
        target = values.get("target") or self.columns.get(roles.target or "")
        header = (roles.target or self.target_column or "target") if target else "label"
        others = {
            "truth" if truth else header: target or label,
            "event" if truth else roles.event or "event": values.get("event"),
            self.site_column or "site": values.get("site"),
            roles.split or "split": values.get("split"),
        }
        return found | {header: own for header, own in others.items() if own}

    def to_table(self, folder: PathLike | None = None) -> Any:
        """Return the study as it was understood, as a pandas table that `load_dataset` takes back.

        Paths are absolute, or start from `folder` if the table is to be saved there. The last
        column, `morphora_roles`, says which column plays which part.

        Examples
        --------
        Correct a label, and load the table back:

        >>> import morphora as mo
        >>> table = mo.load_dataset("digits/").to_table()
        >>> table.loc[0, "label"] = 8
        >>> mo.load_dataset(table).labels[:2].tolist()
        [8, 3]
        """
        if not len(self):
            raise InputError("The data set has no rows; expected at least one.")
        images = [
            {"": place} if place else as_subject(self.images[row]).parts
            for row, place in enumerate(self.places or [""] * len(self))
        ]
        values = self._by_role()
        if "" in values.get("split", ()):
            del values["split"]
        others = tuple(name for name in self.splits if name not in USUAL_SPLITS)
        roles = replace(self.roles, site=self.site_column, splits=others)
        if roles.target in self.columns:
            values.pop("target", None)  # Its cells may have a unit.
        if roles.event in self.columns:
            values.pop("event", None)
        home = None if folder is None else Path(folder).resolve()
        return as_frame(images, values, self.columns, roles, home)

    def test_split(self) -> "Dataset | None":
        """Load the source's test split as this one was loaded; None if there is no other."""
        if self.load_test is None:
            return None
        data = self.load_test()
        warn(note for note in data.notes if note not in self.notes)
        return data

    def _by_role(self) -> dict[str, list[Any]]:
        arrays = {"name": self.names, "label": self.labels, "target": self.targets}
        arrays |= {"group": self.groups, "site": self.sites, "split": self.row_splits}
        if are_records(self.targets):
            truth = as_records(self.targets)
            arrays |= {"target": truth["duration"], "event": truth["event"].astype(int)}
        return {role: np.asarray(own).tolist() for role, own in arrays.items() if own is not None}

    def files(self) -> Iterator[Path]:
        """Yield every file that the images and shapes will read."""
        for sample in self.images if isinstance(self.images, list) else ():
            for image in as_subject(sample).parts.values():
                if isinstance(image, ImageFile | ShapeHandle):
                    yield from image.files()

    def followed_by(self, other: "Dataset") -> "Dataset":
        """Join two sets. A group ID in both is one group. A field that one set lacks is dropped."""
        ours, theirs = self.images, other.images
        images: list[Any] | Array
        if isinstance(ours, np.ndarray) and isinstance(theirs, np.ndarray) and _alike(ours, theirs):
            images = np.concatenate([ours, theirs])
        else:
            images = [*ours, *theirs]
        groups = None
        if self.groups is not None or other.groups is not None:
            ids = [*self._group_names("training"), *other._group_names("test")]
            groups = np.array(cells.respelled(ids, cells.same_ids(ids)))
        labels, sites = _both(self.labels, other.labels), _both(self.sites, other.sites)
        if labels is not None and labels.dtype.kind == "U":
            labels = _spelled_as(labels[: len(self)].tolist(), labels.tolist())
        return Dataset(
            images,
            labels,
            self.names + other.names,
            groups,
            {k: [*own, *other.columns[k]] for k, own in self.columns.items() if k in other.columns},
            targets=_both(self.targets, other.targets),
            target_column=self.target_column,
            sites=sites,
            site_column=None if sites is None else self.site_column,
            notes=tuple(dict.fromkeys([*self.notes, *other.notes])),
            row_splits=_both(self.row_splits, other.row_splits),
            roles=self.roles,
            places=self.places + other.places if self.places and other.places else None,
            private=self.private | other.private,
        )

    def _group_names(self, part: str) -> Array:
        if self.groups is None:
            return np.array([f"{part} image {index}" for index in range(len(self))])
        return self.groups.astype(str)

    def __repr__(self) -> str:
        classes = None if self.labels is None else len(np.unique(self.labels))
        return f"Dataset(n_images={len(self)}, n_classes={classes}, split={self.split!r})"


def _spelled_as(known: list[str], labels: list[str]) -> Array:
    """Give a test set's `tumour` the training set's spelling, `Tumour`."""
    classes = set(known)
    sets = [each for each in cells.spellings(labels) if len(classes.intersection(each)) == 1]
    ordered = [sorted(each, key=lambda label: label not in classes) for each in sets]
    return np.array(cells.respelled(labels, [each for each in ordered if len(each[0]) > 2]))


def _both(first: Array | None, second: Array | None) -> Array | None:
    return None if first is None or second is None else np.concatenate([first, second])


def _alike(first: Array, second: Array) -> bool:
    # Stacking bytes with floats would lose their bit range.
    return first.shape[1:] == second.shape[1:] and first.dtype == second.dtype
