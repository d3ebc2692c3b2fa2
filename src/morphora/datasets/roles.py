"""Which column of a study's table plays which part, and how a table can state that itself."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any, get_args

from morphora.datasets.variables import check_unit
from morphora.images.numbering import name_key
from morphora.images.variables import VariableKind, VariableType
from morphora.messages.errors import InputError

ROLES_COLUMN = "morphora_roles"


@dataclass(frozen=True)
class Roles:
    """The headers of the columns with a role, and what else is needed to read them.

    Attributes
    ----------
    images, masks
        By the name of each of a row's images, which is "" for a lone one.
    structure_masks
        By the name of each image, and then of each structure that has a file of its own.
    name
        The column of the rows' names. Without it a row is named after its first file.
    region
        The column that picks one label of each mask.
    event, event_value
        The column that says whether each row's event happened, and the code for that if it is not
        plain. With it, the `target` is the duration.
    true_targets
        Values of the target that are true, though they look like a code for a missing value.
    ids
        The columns that say whose a row is, and so go with it into tables of results.
    variables
        Each one's type, or None until that is decided.
    splits
        The names of any splits beside train, val and test.
    independent
        Whether the rows are known to be independent, so that no groups are looked for.
    """

    images: Mapping[str, str] = field(default_factory=dict)
    masks: Mapping[str, str] = field(default_factory=dict)
    structure_masks: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    name: str | None = None
    region: str | None = None
    label: str | None = None
    target: str | None = None
    event: str | None = None
    event_value: str | None = None
    group: str | None = None
    site: str | None = None
    split: str | None = None
    ids: tuple[str, ...] = ()
    variables: Mapping[str, VariableType | None] = field(default_factory=dict)
    structures: Mapping[int, str] = field(default_factory=dict)
    splits: tuple[str, ...] = ()
    independent: bool = False
    true_targets: tuple[float, ...] = ()


def joined_roles(roles: Sequence[Roles]) -> Roles:
    """Give several sources the first one's roles, unless they state other names or units."""
    structures, variables = dict[int, str](), dict(roles[0].variables)
    for each in roles:
        for number, name in each.structures.items():
            if name_key(first := structures.setdefault(number, name)) != name_key(name):
                raise InputError(
                    f"Structure {number} is {first} in one source, and {name} in another; "
                    "expected one meaning for each number. Renumber the label maps, or load them "
                    "separately."
                )
        for name, own in each.variables.items():
            if own and (known := variables.get(name)):
                check_unit(name, own.unit, known.unit, [])
                codes = tuple(sorted({*known.missing_codes, *own.missing_codes}))
                variables[name] = replace(known, unit=known.unit or own.unit, missing_codes=codes)
    return replace(roles[0], structures=structures, variables=variables)


def as_statement(roles: Roles, absent: list[str]) -> str:
    """Write the roles as JSON. Those in `absent` are stated to be played by no column."""
    stated = {key: value for key, value in asdict(roles).items() if value or key in absent}
    stated.pop("ids", None)
    # Categories are left to the cells, so that the user can correct those.
    for name, own in stated.get("variables", {}).items():
        stated["variables"][name] = own and {
            k: v for k, v in own.items() if v and k != "categories"
        }
    return json.dumps(stated, ensure_ascii=False)


def from_statement(cells: list[str]) -> dict[str, Any]:
    """Read what `as_statement` wrote, as fields of `Roles`. Rows that were added may lack it."""
    statements = set(cells) - {""}
    if len(statements) > 1:
        raise InputError(
            f"The column {ROLES_COLUMN} has {len(statements)} different values; expected one. "
            "Keep it in one row, and clear it in the others."
        )
    try:
        return {key: _field(key, value) for text in statements for key, value in _items(text)}
    except (ValueError, TypeError, AttributeError, KeyError) as error:
        raise InputError(
            f"The column {ROLES_COLUMN} cannot be read ({error}); expected JSON such as "
            '{"label": "diagnosis"}. Fix it, or delete the column.'
        ) from None


def _items(text: str) -> list[tuple[str, Any]]:
    return list(json.loads(text).items())


def _field(key: str, value: Any) -> Any:
    match key:
        case "images" | "masks":
            return {name: str(header) for name, header in value.items()}
        case "structure_masks":
            return {name: _field("masks", own) for name, own in value.items()}
        case "name" | "region" | "label" | "target" | "group" | "site" | "split":
            return None if value is None else str(value)
        case "event" | "event_value":
            return None if value is None else str(value)
        case "variables":
            return {name: _variable_type(**own) if own else None for name, own in value.items()}
        case "structures":
            return {int(number): str(name) for number, name in value.items()}
        case "splits":
            return tuple(map(str, value))
        case "true_targets":
            return tuple(map(float, value if isinstance(value, list) else [value]))
        case "independent":
            return bool(value)
    raise ValueError(f"there is no role named {key}")


def _variable_type(kind: VariableKind, unit: str = "", missing_codes: Any = ()) -> VariableType:
    if kind not in get_args(VariableKind):
        raise ValueError(f"{kind} is none of the kinds {', '.join(get_args(VariableKind))}")
    return VariableType(kind, str(unit), (), tuple(map(float, missing_codes)))
