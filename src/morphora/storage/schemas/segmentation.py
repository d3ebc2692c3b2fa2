"""The stored form of a segmenter, and of its networks."""

from morphora.storage.schema import Schema

SCHEMAS = [
    Schema(
        "Segmenter",
        "segmentation.segmenter:Segmenter",
        "method effort device keep_examples cross_fit nearest random_state n_jobs",
        fitted="groups_ blend_ method_scores_ held_out_dice_ notes_ digests_",
    ),
    Schema(
        "SegmentationBlend",
        "segmentation.blend:Blend",
        "kind numbering networks voters weight pieces is_expected",
    ),
    Schema(
        "ScanKind",
        "segmentation.outlined:ScanKind",
        "ndim n_channels channel_names is_colour affine in_millimetres",
    ),
    Schema("Numbering", "segmentation.outlined:Numbering", "numbers overlaps"),
    Schema("Overlaps", "segmentation.overlaps:Overlaps", "parts names colours"),
    Schema(
        "Voters", "segmentation.voters:Voters", "scans depth recipe thumbnails plan ranking_plan"
    ),
    Schema(
        "FusionRecipe",
        "segmentation.recipe:FusionRecipe",
        "nearest patch search most_radius noise brightness distance ridge thumbnail ranking "
        "registration spacing",
    ),
    Schema(
        "SegmentationNetworks",
        "segmentation.networks:Networks",
        "grid plan mirrors weights temperature",
    ),
    Schema("Mirror", "segmentation.mirrors:Mirror", "axis partners"),
    Schema(
        "NetworkGrid",
        "network.grid:WorkingGrid",
        "directions spacing is_by_slice knots side is_relative",
    ),
    Schema("NetworkPlan", "network.plan:NetworkPlan", "inputs outputs is_by_slice widths patch"),
]
