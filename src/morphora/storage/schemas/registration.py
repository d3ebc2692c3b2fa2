"""The stored form of the settings of a registration."""

from morphora.storage.schema import Schema

SCHEMAS = [
    Schema(
        "RegistrationPlan",
        "registration.plan:Plan",
        "deformation similarity similarity_options kernel_width regularization stiffness "
        "control_points move_points prealign optimizer evaluations tolerance nodes_per_width "
        "weighs_alignment detail least_determinant wider_kernels coarse_ease "
        "usual_misfit spacing search linear_voxels search_sides search_options is_for_scans",
    ),
    Schema("StoredPlan", "registration.stored_plan:StoredPlan", "plan pitch side"),
]
