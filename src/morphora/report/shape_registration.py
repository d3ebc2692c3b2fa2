"""The pictures of a registration of two surfaces, or of two sets of landmarks."""

import numpy as np

from morphora.messages.wording import number
from morphora.registration.maps.frame_map import map_points
from morphora.registration.shapes.closest import distances_to
from morphora.registration.shapes.result import ShapeRegistration
from morphora.report.parts.forms import shape_panel
from morphora.report.parts.panels import Panel, PanelRow
from morphora.report.specimens import for_drawing
from morphora.shapes.shape import Shape


def shape_rows(registration: ShapeRegistration, moving: Shape, fixed: Shape) -> list[PanelRow]:
    """Show both shapes in one pose, and then how far apart they lie before and after."""
    drawn, target = for_drawing(moving), for_drawing(fixed)
    points = map_points(np.linalg.inv(registration.affine), drawn.points.T).T
    stages = {
        "Aligned": drawn.replaced(points=points),
        "Aligned and deformed": registration.apply(drawn),
    }
    plain = [
        shape_panel(caption, shape, frame=target.points)
        for caption, shape in {"Fixed": target, **stages}.items()
    ]
    return [PanelRow("Shapes", plain), _gaps(stages, fixed, target)]


def _gaps(stages: dict[str, Shape], fixed: Shape, target: Shape) -> PanelRow:
    panels: list[Panel]
    if fixed.faces is None:
        placed = fixed.points[~np.isnan(fixed.points[:, 0])]
        panels = [
            shape_panel(caption, shape, targets=placed, frame=placed)
            for caption, shape in stages.items()
        ]
        return PanelRow("Distances", panels, "The crosses are the fixed landmarks.")
    gaps = [distances_to(shape.points, fixed.points, fixed.faces) for shape in stages.values()]
    limit = max(float(own.max()) for own in gaps)
    panels = [
        shape_panel(caption, shape, own, limit=limit, frame=target.points)
        for (caption, shape), own in zip(stages.items(), gaps, strict=True)
    ]
    key = f"Red is far from the fixed surface. The deepest red is a distance of {number(limit)}."
    return PanelRow("Distances", panels, key)
