"""The stored form of images and their preparation."""

from morphora.storage.schema import Schema

PREPARATION_FIELDS = (
    "ndim n_channels intensity shape spacing native_spacing affine resolution "
    "common_grid channel_names is_colour "
    "masked trained_masks negligible_tilt most_enlargement most_size_ratio"
)
SCHEMAS = [
    Schema(
        "Image",
        "images.image:Image",
        "pixels affine channel_axis valid region outline channel_names is_colour in_millimetres "
        "is_label_map bit_range type_range exact itk_affine itk_indices",
    ),
    Schema(
        "Outline", "images.outline:Outline", "labels names colours overlaps ignored absent unknown"
    ),
    Schema("VariableType", "images.variables:VariableType", "kind unit categories missing_codes"),
    Schema(
        "IntensityRule",
        "images.intensity:IntensityRule",
        "per_image low high clip limits faintest "
        "tail most_values largest_fraction least_fill most_strays channels",
    ),
    Schema("Preparation", "images.preparation:Preparation", PREPARATION_FIELDS),
]
