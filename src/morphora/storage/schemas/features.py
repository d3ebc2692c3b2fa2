"""The stored form of the views."""

from morphora.storage.schema import Schema
from morphora.storage.schemas.images import PREPARATION_FIELDS

SCHEMAS = [
    Schema("SourceView", "features.image_views:SourceView", "view source"),
    Schema("Source", "features.sources:Source", "names structure structure_name"),
    Schema("ChangeView", "features.change:ChangeView", "names preparation plan recipe charts"),
    Schema(
        "ChangeRecipe",
        "features.change:ChangeRecipe",
        "cells window middle_width focus_width smoothing levels least_determinant",
    ),
    Schema("SpecimenView", "features.specimens:SpecimenView", "name template scale"),
    Schema("Sizer", "features.specimens:Sizer", "templates"),
    Schema("ColumnView", "features.columns:ColumnView", "reader columns"),
    Schema("Columns", "features.columns:ColumnScaling", "names units is_logged centre scale limit"),
    Schema("Variables", "features.variables:Variables", "numbers terms word"),
    Schema(
        "Measurer",
        "features.measures.view:Measurer",
        "outliners structures names left_out most_paired least_size",
    ),
    Schema(
        "Outliner",
        "features.measures.outliner:Outliner",
        "origin ndim spacing in_millimetres intensity channels recipe",
    ),
    Schema(
        "GeometryRecipe",
        "features.measures.geometry:GeometryRecipe",
        "steepest tail probes enough_pixels least_chord bounds_surface",
    ),
    Schema(
        "SkeletonView",
        "features.skeleton:SkeletonView",
        "origin ndim side steepest points probes bins",
    ),
    Schema("PretrainedView", "features.pretrained.view:PretrainedView", "embedder scales chart"),
    Schema(
        "Embedder",
        "features.pretrained.view:Embedder",
        "source digest ndim is_masked framing layout intensity cuts directions",
    ),
    Schema(
        "Framing",
        "features.pretrained.framing:Framing",
        "size resized filter clips mean deviation is_stated",
    ),
    Schema("AnatomyView", "features.anatomy:AnatomyView", "atlas recipe close_up"),
    Schema("CloseUp", "features.close_up:CloseUp", f"{PREPARATION_FIELDS} origin field margin"),
    Schema("AnatomyRecipe", "features.anatomy:AnatomyRecipe", "volume_cells momenta_cells window"),
    Schema("ShapeView", "features.shape.view:ShapeView", "preparation recipe scales"),
    Schema(
        "ShapeRecipe",
        "features.shape.recipe:ShapeRecipe",
        "brightness_cells edge_directions edge_cells window edge_window bend_directions map_cells "
        "bend_cells figure_side figure_span figure_edge_cells figure_bend_cells rings "
        "ring_directions power floor",
    ),
    Schema(
        "ShapeMatcher",
        "features.shape.matcher:ShapeMatcher",
        "preparation recipe templates holds_examples source",
    ),
    Schema(
        "MatcherRecipe",
        "features.shape.matcher:MatcherRecipe",
        "shortlist doubtful_margin posed_side posed_span least_energy",
    ),
    Schema("Templates", "features.shape.templates:Templates", "images codes plan channels tried"),
    Schema(
        "TemplateChannels",
        "features.shape.templates:Channels",
        "by_gradients weak_gradient sketch_cells window",
    ),
    Schema("TextureView", "features.texture.view:TextureView", "preparation palette recipe charts"),
    Schema(
        "TextureRecipe",
        "features.texture.recipe:TextureRecipe",
        "scales reach least_length most_sites=most_points fewest_to_halve pooling_width flat "
        "aimless knee filtered_planes side_scale fine_scales grouping_scale",
    ),
    Schema("TextureChart", "features.texture.chart:Chart", "centre ridge whitener"),
    Schema("TexturePalette", "features.texture.palette:Palette", "centre axes levels"),
]
