"""Pages for checking registrations by eye: one pair in full, or a batch on a contact sheet."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from morphora.images.channels import as_viewed
from morphora.images.handles import as_image
from morphora.images.image import Image
from morphora.images.numbering import match_structures
from morphora.messages.errors import InputError
from morphora.messages.wording import counted
from morphora.numerics.arrays import Array
from morphora.numerics.filters import gaussian
from morphora.persistence.archive import PathLike
from morphora.registration.maps.grid import Grid
from morphora.registration.maps.transform import Identity, Transform
from morphora.registration.overlap import overlap
from morphora.registration.result import Registration
from morphora.registration.shapes.result import ShapeRegistration
from morphora.report.parts import layers
from morphora.report.parts.canvas import ORANGE, SKY
from morphora.report.parts.html import write_page, write_sheet
from morphora.report.parts.panels import Panel, PanelRow, grid_panel, picture
from morphora.report.parts.slices import Slices, window_of
from morphora.report.parts.viewer import Viewer
from morphora.report.registration import log_jacobian
from morphora.report.shape_registration import shape_rows
from morphora.shapes.shape import Shape

_VOXELS, _SHEET_VOXELS = 2**21, 2**18  # More would not show.
_MOST_SHOWN = 60
_SQUARES = 8
_OVERLAY_KEY = "An overlay has the fixed image in green and the moving one in magenta."
_JACOBIAN_KEY = "The moving image had to shrink where the map is orange, and grow where it is blue."


def write_registration(
    registration: Registration | ShapeRegistration,
    path: PathLike,
    *,
    title: str = "Registration",
    labels: tuple[Any, Any] | None = None,
    shapes: tuple[Shape, Shape] | None = None,
    command: str | None = None,
    notes: Sequence[str] = (),
) -> None:
    """Write a page with the verdict, the pair before and after, the grid and the Jacobian.

    `labels` are the moving and the fixed image's label maps, for their outlines and overlap. By
    default they are the images' `structures`, if both have them. `notes` are sentences about the
    data. A `ShapeRegistration` holds neither of its shapes, so give the moving and the fixed one as
    `shapes`.

    Examples
    --------
    >>> import morphora as mo
    >>> moving, fixed = mo.read_image("digits/3/01.png"), mo.read_image("digits/3/02.png")
    >>> mo.report.write_registration(mo.register(moving, fixed), "registration.html")
    """
    if isinstance(registration, ShapeRegistration):
        content = _on_shapes(registration, shapes)
    else:
        content = _on_images(registration, labels)
    verdict = registration.verdict
    title += ": the fit looks trustworthy" if verdict.trustworthy else ": the fit is doubtful"
    content |= {"verdict": verdict, "title": title, "command": command}
    write_page(path, "registration.html", notes, **content)


def _on_shapes(
    registration: ShapeRegistration, shapes: tuple[Shape, Shape] | None
) -> dict[str, Any]:
    if shapes is None:
        raise InputError(
            "The report of a registration of shapes needs the shapes too. Give the moving and the "
            "fixed shape in shapes=..."
        )
    methods = [k for k in registration.describe() if k not in registration.verdict.describe()]
    return {"methods": methods, "tables": {}, "rows": shape_rows(registration, *shapes)}


def _on_images(registration: Registration, labels: tuple[Any, Any] | None) -> dict[str, Any]:
    tables = {}
    moving, fixed = as_viewed(registration.moving), as_viewed(registration.fixed)
    if labels is not None:
        moving, fixed = _with_labels(moving, labels[0]), _with_labels(fixed, labels[1])
    unit = "mm" if fixed.in_millimetres else "pixels"
    if moving.outline is not None and fixed.outline is not None:
        own = match_structures(moving.outline, fixed.outline.names)
        carried, names = (
            registration.apply(own.labels, labels=True),
            {**own.names, **fixed.outline.names},
        )
        rows = [
            [
                names.get(number, str(number)),
                f"{each.dice:.3f}",
                f"{each.mean_distance:.2f}",
                f"{each.hausdorff_95:.2f}",
            ]
            for number, each in overlap(carried, fixed.outline.labels, fixed.spacing).items()
        ]
        header = ["Structure", "Dice", "Mean surface distance", "95th percentile"]
        tables[f"Overlap, with distances in {unit}"] = header, rows
    methods = [
        f"The similarity went from {registration.similarity_before:.4g} to "
        f"{registration.similarity_after:.4g}. Stopped: {registration.stop_reason}.",
        *registration.plan.describe(unit),
    ]
    shown = _rows(replace(registration, moving=moving, fixed=fixed).reduced(_VOXELS), bool(tables))
    return {"methods": methods, "tables": tables, "rows": shown}


def _rows(shown: Registration, has_labels: bool) -> list[PanelRow]:
    before, after = _Together(shown, Identity(*shown.grids)), _Together(shown, shown)
    stages = [
        [
            replace(panel, caption=f"{panel.caption}, {when}")
            for panel in (each.overlay(), each.checkerboard(), each.outlines())
        ]
        for when, each in (("before", before), ("after", after))
    ]
    # Pictures stand three abreast, and rows of slices two.
    lines = stages if shown.ndim == 2 else zip(*stages, strict=True)
    key = "Edges should continue across the checkerboard. The fixed image's outlines "
    key += "are orange, and the moving one's blue." if has_labels else "are orange."
    grid = grid_panel(after.carried, Slices(shown.fixed).index_steps(shown.displacement))
    return [
        PanelRow("Images", after.pictures(), _OVERLAY_KEY, _viewer(before, after, in_full=True)),
        PanelRow("Before and after", [panel for line in lines for panel in line], key),
        PanelRow("Deformation", [grid], _JACOBIAN_KEY, _jacobian_viewer(shown)),
    ]


def _jacobian_viewer(shown: Registration) -> Viewer:
    logs, limit = log_jacobian(np.abs(shown.jacobian_determinant))
    ground, fixed = layers.ground(shown.fixed, dim=True), shown.fixed
    scale = f"×{np.exp(-limit):.2f}", "Jacobian determinant", f"×{np.exp(limit):.2f}"
    return Viewer(
        fixed, [ground], [layers.tint("Jacobian", logs, limit)], _focus(fixed), None, scale
    )


def write_registrations(
    registrations: Mapping[str, Registration | ShapeRegistration],
    path: PathLike,
    *,
    with_images: Callable[[str], Registration] | None = None,
    shapes: Callable[[str], tuple[Shape, Shape]] | None = None,
    failures: Sequence[str] = (),
    command: str | None = None,
    notes: Sequence[str] = (),
) -> None:
    """Write a contact sheet of named registrations, the worst verdict first.

    For registrations that were saved without their images, `with_images` is called with each name
    in turn. For those of shapes, `shapes` is called, and returns the moving and the fixed one.
    `failures` are sentences about pairs that gave no result, and `notes` about the data.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> results = {data.names[k]: mo.register(data.images[k], data.images[0]) for k in (1, 2)}
    >>> mo.report.write_registrations(results, "registrations.html")
    """
    verdicts = {name: each.verdict for name, each in registrations.items()}
    ranked = sorted(verdicts, key=lambda name: (verdicts[name].trustworthy, verdicts[name].score))
    doubted = sum(not verdict.trustworthy for verdict in verdicts.values())
    title = f"{counted(len(ranked), 'pair')} registered: {doubted or 'none'} to check"
    title += f", and {len(failures):,} failed" * bool(failures)
    has_images = any(isinstance(each, Registration) for each in registrations.values())
    summary = [f"The worst come first, up to {_MOST_SHOWN}." + f" {_OVERLAY_KEY}" * has_images]

    def row(name: str) -> PanelRow:
        own, verdict = registrations[name], " ".join(verdicts[name].describe())
        if isinstance(own, ShapeRegistration):
            gaps = _on_shapes(own, shapes(name) if shapes else None)["rows"][-1]
            return PanelRow(name, gaps.panels, f"{verdict} {gaps.note}")
        shown = (with_images(name) if with_images else own).reduced(_SHEET_VOXELS)
        before, after = _Together(shown, Identity(*shown.grids)), _Together(shown, shown)
        return PanelRow(name, [], verdict, _viewer(before, after, shown.ndim == 2))

    rows = map(row, ranked[:_MOST_SHOWN])
    content: dict[str, Any] = {"warnings": failures, "summary": summary, "notes": notes}
    write_sheet(path, "Registrations", title, rows, command=command, **content)


def _viewer(before: "_Together", after: "_Together", in_full: bool) -> Viewer:
    fixed, (warped, own) = after.registration.fixed, after.greys
    grounds = [
        layers.shades("Overlay after", after.blend),
        layers.shades("Overlay before", before.blend),
        layers.shades("Checkerboard", lambda cut: cut(after.squares)),
    ]
    if in_full:
        grounds.append(layers.shades("Fixed", lambda cut: cut(own)))
        grounds.append(layers.shades("Warped", lambda cut: cut(warped)))
    outlines = [("Fixed", fixed.structures, ORANGE), ("Warped", after.carried.structures, SKY)]
    overlays = [
        layers.edges(f"{name} outlines", labels, colour)
        for name, labels, colour in outlines
        if labels is not None
    ]
    return Viewer(fixed, grounds, overlays, _focus(fixed))


def _focus(fixed: Image) -> Array | None:
    return None if fixed.structures is None else fixed.structures != 0


def _with_labels(image: Image, labels: Any) -> Image:
    grid = Grid.of(image)
    carried = Identity(grid, grid).apply(labels, labels=True)
    if not isinstance(carried, Image):
        return image.replaced(structures=carried)
    return image.replaced(structures=carried.outline if carried.is_label_map else carried.numbers)


@dataclass(frozen=True)
class _Together:
    """A registration's fixed image, and its moving image as a transform lays it there."""

    registration: Registration
    transform: Transform

    @cached_property
    def carried(self) -> Image:
        """The moving image on the fixed grid, dark where it does not reach."""
        moving = as_image(self.registration.moving)
        whole = moving.replaced(mask=np.ones(moving.shape, bool))
        carried: Image = self.transform.apply(whole, labels=False)
        carried.pixels[~np.asarray(carried.mask)] = moving.pixels.min()
        return carried

    def pictures(self) -> list[Panel]:
        moving, fixed = self.registration.moving, self.registration.fixed
        warped = picture("Warped", self.carried, window_of(moving))
        return [picture("Moving", moving), picture("Fixed", fixed), warped]

    def overlay(self) -> Panel:
        return self._paint_panel("Overlay", self.blend(np.asarray))

    def blend(self, cut: layers.Cut) -> Array:
        moving, fixed = map(cut, self.greys)
        return np.stack([moving, fixed, moving], axis=-1)

    def checkerboard(self) -> Panel:
        return self._paint_panel("Checkerboard", self.squares, cmap="gray")

    @cached_property
    def squares(self) -> Array:
        image = self.carried
        side = (image.spacing * image.shape).max() / _SQUARES
        places = zip(np.indices(image.shape, sparse=True), image.spacing, strict=True)
        is_odd = sum(index * step // side for index, step in places) % 2 == 1
        return np.where(is_odd, *self.greys)

    def outlines(self) -> Panel:
        slices, fixed = Slices(self.carried), self.registration.fixed.structures
        if fixed is None or self.carried.structures is None:
            smooth = gaussian(self.greys[1], [max(self.carried.shape) / 150] * self.carried.ndim)
            maps = [(smooth > smooth.mean(), ORANGE)]
        else:
            maps = [(fixed, ORANGE), (self.carried.structures, SKY)]

        def draw(ax: Axes) -> None:
            slices.paint(ax, self.greys[0], cmap="gray", vmin=0, vmax=1.3)
            for labels, colour in maps:
                for label in np.unique(labels[labels != 0]):
                    slices.outline(ax, labels == label, colors=colour, linewidths=0.5)

        return Panel("Outlines", slices.aspect, draw)

    @cached_property
    def greys(self) -> tuple[Array, Array]:
        def grey(image: Image, original: Image) -> Array:
            low, high = window_of(original)
            return np.asarray(np.clip((image.planes.mean(axis=0) - low) / (high - low), 0, 1))

        fixed = self.registration.fixed
        return grey(self.carried, self.registration.moving), grey(fixed, fixed)

    def _paint_panel(self, caption: str, values: Array, **style: Any) -> Panel:
        slices = Slices(self.carried)
        return Panel(
            caption, slices.aspect, partial(slices.paint, values=values, vmin=0, vmax=1, **style)
        )
