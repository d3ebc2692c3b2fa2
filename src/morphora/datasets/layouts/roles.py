"""The role of each column of a table: as the user named it, as the table states, or as is usual."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from morphora.datasets.choices import Choices
from morphora.datasets.ids import id_columns
from morphora.datasets.layouts.headers import (
    columns_of_files,
    group_column,
    image_columns,
    label_column,
    mask_columns,
    region_column,
    split_column,
)
from morphora.datasets.roles import Roles
from morphora.datasets.shapes.tables import SPECIMEN_HEADERS
from morphora.datasets.sites import site_column
from morphora.datasets.table import Table
from morphora.messages.errors import InputError
from morphora.messages.notes import Note


def guessed_roles(
    table: Table,
    named: Choices | None = None,
    stated: Mapping[str, Any] | None = None,
    notes: list[Note] | None = None,
    is_bare: bool = False,
) -> Roles:
    """Give each role to the column that the user named, the table states, or its header suggests.

    `stated` holds fields of `Roles`. With a file pattern, its first column stands for the image.
    A table `is_bare` if its rows name no files, and get their shapes by an ID.
    """
    named, notes = named or Choices(), [] if notes is None else notes
    stated = _not_overruled(table, named, stated or {})
    found = Roles(**stated)
    variables = found.variables if named.variables is None else named.variables
    variables = {name: own or found.variables.get(name) for name, own in variables.items()}
    named = replace(named, target=named.target or found.target, variables=variables)
    if not named.event:
        named = replace(named, event=found.event, event_value=found.event_value)
    with_files, keys = columns_of_files(table), list(map(table.require, named.pieces[1::2]))
    if named.pattern and not keys:
        raise InputError(
            f"The pattern {named.pattern} names no column; expected a column's name in braces, as "
            "in {participant_id}/anat/*_T1w.nii.gz."
        )
    apart = [header for own in found.structure_masks.values() for header in own.values()]
    with_files = [header for header in with_files if header not in (found.name, *apart)]
    if is_bare:
        images, stated = {}, stated | {"masks": {}}
    elif keys:
        images = {"": keys[0]}
    else:
        images = dict(found.images) or image_columns(table, named, with_files)
    masks = (
        stated["masks"]
        if "masks" in stated
        else mask_columns(table, named, images, with_files, notes)
    )
    files = [*images.values(), *masks.values()]
    region = found.region
    if "region" not in stated and "images" not in stated:
        region = region_column(table, named, files, notes)
    taken = [*keys, *files, *apart, *with_files, region or "", found.name or ""]
    if is_bare:
        taken.append(table.find(SPECIMEN_HEADERS) or next(iter(table.columns)))
    label = stated["label"] if "label" in stated else label_column(table, named, taken, notes)
    if label and label in map(table.require, variables):
        label = None
    group = stated["group"] if "group" in stated else group_column(table, named, label, keys)
    split = stated["split"] if "split" in stated else split_column(table, [label, group], notes)
    free = {k: own for k, own in table.columns.items() if k not in (*files, *apart, label, split)}
    site = table.require(named.site) if named.site else found.site
    if not named.site and "site" not in stated:
        site = site_column(free, notes)
    target = named.target and table.require(named.target)
    event = named.event and table.require(named.event)
    used = found.name, site, target, event, *variables
    free = {k: own for k, own in free.items() if k not in used}
    return replace(
        found,
        images=images,
        masks=masks,
        region=region,
        label=label,
        target=target,
        event=event,
        event_value=named.event_value,
        group=group,
        site=site,
        split=split,
        ids=tuple(dict.fromkeys([*filter(None, [group]), *keys, *id_columns(free)])),
        variables=variables,
    )


def _not_overruled(table: Table, named: Choices, stated: Mapping[str, Any]) -> dict[str, Any]:
    """Keep what a table states and the user did not choose otherwise, with its headers checked."""
    own = set(stated.get("images", {}).values())
    has_other_files = named.pattern or (named.files and {*map(table.require, named.files)} != own)
    overruled = {
        *["images", "masks", "structure_masks", "region"] * bool(has_other_files),
        *["masks", "structure_masks", "region"] * (named.masks is not None),
        *["label", "target", "event", "event_value"] * bool(named.label or named.target),
        *["group", "independent"] * bool(named.group),
    }
    kept = {key: value for key, value in stated.items() if key not in overruled}
    for key in {"name", "region", "label", "target", "group", "site", "split"} & kept.keys():
        kept[key] = kept[key] and table.require(kept[key])
    apart = kept.get("structure_masks", {}).values()
    for headers in (kept.get("images", {}), kept.get("masks", {}), *apart):
        headers.update({name: table.require(header) for name, header in headers.items()})
    return kept
