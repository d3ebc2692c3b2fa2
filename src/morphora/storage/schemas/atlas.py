"""The stored form of atlases."""

from morphora.storage.schema import Schema

SCHEMAS = [
    Schema(
        "Atlas",
        "atlas.atlas:Atlas",
        "preset deformation similarity kernel_width regularization control_points move_points "
        "sparsity prealign align_by image mirror method iterations levels "
        "optimizer max_evaluations tolerance "
        "intensity resolution n_jobs random_state",
        fitted="preparation_ template_ control_points_ momenta_ modes_ mode_variances_ "
        "plan_ recipe_ align_by_ probabilities_ structure_names_ notes_ "
        "| shape_template_ matches_ template_ modes_ mode_variances_ notes_",
    ),
    Schema(
        "ShapeMatches",
        "atlas.shape_template:Matches",
        "points sizes centres rotations momenta distances",
    ),
    Schema(
        "AtlasRecipe",
        "atlas.recipe:TemplateRecipe",
        "method iterations sparsity alignments splats joint_evaluations joint_tolerance "
        "joint_step moves stride modes least_determinant alignment_sample "
        "draft_evaluations isolates_missing outline_blur box most_misfit draft_sample "
        "oversampling counts_overlaps cuts_out_masks",
    ),
]
