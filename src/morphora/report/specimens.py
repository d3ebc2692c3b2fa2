"""Landmarks and surfaces in explanations: a specimen, and the evidence on it or on many."""

from dataclasses import replace

import numpy as np
from scipy.spatial import KDTree

from morphora.atlas.shape_template import ShapeTemplate
from morphora.features.explanation import ShapeMap
from morphora.numerics.arrays import Array
from morphora.registration.shapes.elements import Surface
from morphora.registration.shapes.remeshing import remesh
from morphora.report.parts.forms import shape_panel
from morphora.report.parts.panels import Panel
from morphora.shapes.shape import Shape

# A finer mesh looks no different in a small picture, and is slow to draw.
_DRAWN_VERTICES = 1500


def for_drawing(shape: Shape) -> Shape:
    """Return a fine mesh as a coarser one in the same place, and any other shape as it is."""
    if shape.faces is None or len(shape.points) <= 4 * _DRAWN_VERTICES:
        return shape
    surface = Surface.of(shape.points, shape.faces)
    points, faces = remesh(surface, _DRAWN_VERTICES)
    return Shape(surface.centre + surface.size * points @ surface.axes.T, faces)


def specimen_panel(caption: str, shape: Shape) -> Panel:
    return shape_panel(caption, for_drawing(shape))


def mean_strength(maps: list[ShapeMap]) -> ShapeMap:
    """Average the size of the evidence at each point of the first map, in the models' pose."""
    first = maps[0]
    shape = first.shape.replaced(points=first.aligned)
    template = ShapeTemplate(shape.points, shape.faces)

    def at_first(own: ShapeMap) -> Array:
        if shape.faces is None or np.array_equal(np.asarray(own.shape.faces), shape.faces):
            return own.values
        # The model of each fold has a mean surface of its own, with other vertices.
        places = template.match([own.shape], 1).own_points(0)
        return np.asarray(own.values[KDTree(own.shape.points).query(places)[1]])

    return replace(first, shape=shape, values=np.abs(list(map(at_first, maps))).mean(axis=0))
