"""The stored form of the settings of a registration."""

from morphora.storage.schema import Schema

SCHEMAS = [
    Schema(
        "RegistrationPlan",
        "registration.plan:Plan",
        "deformation similarity similarity_options kernel_width regularization stiffness "
        "control_points move_points prealign optimizer evaluations tolerance nodes_per_width "
        "drops_slight_alignment detail least_determinant wider_kernels coarse_ease "
        "usual_misfit spacing is_grey evens_shading search linear_voxels seeks_missing_parts",
    ),
]
