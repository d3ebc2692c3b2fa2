"""Fill a template, and write it as one file that needs nothing else.

Names and labels are set by the browser and never drawn into a picture, so they stay text.
"""

import base64
import io
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import jinja2
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from morphora.messages.errors import InputError
from morphora.messages.notes import Note
from morphora.messages.wording import Table, p_text, percent, signed, without_folders
from morphora.persistence.archive import PathLike
from morphora.persistence.atomic import atomic_write
from morphora.persistence.provenance import versions
from morphora.report.parts.canvas import DOTS_PER_INCH
from morphora.report.parts.panels import Panel, PanelRow, columns_for
from morphora.report.parts.viewer import laid_out

# Inches, for a panel in a row of six.
_PANEL_WIDTH = 1.5
# The first rows of a sheet, which are the ones to check, have slices in every plane.
_ROWS_IN_FULL = 8


def check_page_name(path: PathLike) -> None:
    if Path(path).suffix.lower() not in ("", ".html", ".htm"):
        raise InputError(
            f"Cannot write a report as {path}; expected a name ending in .html. A browser can "
            "print that as PDF."
        )


def write_page(path: PathLike, template: str, /, notes: Iterable[str] = (), **content: Any) -> None:
    """Write a page. Notes that warn stand above everything else, and the others near the end."""
    check_page_name(path)
    typed = [note if isinstance(note, Note) else Note(note) for note in dict.fromkeys(notes)]
    content["data_warnings"] = [note for note in typed if note.is_warning]
    content["data_notes"] = [note for note in typed if not note.is_warning]
    content.setdefault("methods", ())
    page = _environment().get_template(template).render(versions=versions(), **content)
    with atomic_write(path) as temporary:
        # A file name that is not valid text must not cost the report.
        temporary.write_text(page, encoding="utf-8", errors="backslashreplace")


def write_sheet(
    path: PathLike,
    kind: str,
    title: str,
    rows: Iterable[PanelRow],
    *,
    warnings: Sequence[str] = (),
    summary: Sequence[str] = (),
    methods: Sequence[str] = (),
    tables: Mapping[str, Table] | None = None,
    command: str | None = None,
    notes: Iterable[str] = (),
) -> None:
    """Write a page of sentences, tables and rows of pictures, such as a contact sheet.

    `methods` are sentences on how the result was reached, which stand after the pictures.
    `rows` may be a generator, so that only one row's images are in memory at a time.
    """
    rows = (
        replace(row, viewer=replace(row.viewer, every_plane=False))
        if row.viewer and index >= _ROWS_IN_FULL
        else row
        for index, row in enumerate(rows)
    )
    content = {"warnings": warnings, "summary": summary, "tables": tables or {}, "rows": rows}
    content["methods"] = methods
    write_page(path, "sheet.html", notes, kind=kind, title=title, command=command, **content)


def figure_uri(ax: Axes) -> str:
    """Return the figure that `ax` is in as a data URI."""
    return _data_uri(ax.figure, "png", bbox_inches="tight", pad_inches=0.03)


def for_print(ax: Axes) -> str:
    """Return the figure that `ax` is in as a PDF in a data URI, for a link to download it."""
    uri = _data_uri(ax.figure, "pdf", bbox_inches="tight", metadata={"CreationDate": None})
    return uri.replace("image/", "application/", 1)


def _data_uri(figure: Any, kind: str, **options: Any) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=kind, dpi=DOTS_PER_INCH, facecolor="white", **options)
    return f"data:image/{kind};base64,{base64.b64encode(buffer.getvalue()).decode()}"


def _panel_uri(panel: Panel) -> str:
    width = _PANEL_WIDTH * 6 / (1 if panel.fills_row else columns_for([panel]))
    figure = Figure(figsize=(width, width / min(max(panel.aspect, 0.6), 8)))
    figure.set_layout_engine("none")
    ax = figure.add_axes((0, 0, 1, 1))
    panel.draw(ax)
    # A page holds a hundred panels, and as PNG a colour micrograph takes five times the room.
    return _data_uri(figure, "jpeg", pil_kwargs={"quality": 92, "subsampling": 0})


def _as_call(value: Any) -> str:
    """Write an estimator from `provenance.plain` as the call that makes it."""
    if isinstance(value, dict) and set(value) == {"class", "parameters"}:
        arguments = ", ".join(
            f"{key}={_as_call(each)}" for key, each in value["parameters"].items()
        )
        return f"{value['class']}({arguments})"
    if isinstance(value, list):
        return f"[{', '.join(map(_as_call, value))}]"
    return repr(value)


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("morphora.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {
        "panel_uri": _panel_uri,
        "short": without_folders,
        "laid_out": laid_out,
        "columns": columns_for,
        "as_call": _as_call,
        "percent": percent,
        "p_text": p_text,
        "signed": signed,
    }
    return environment
