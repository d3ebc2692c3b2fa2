"""The stored form of the settings of a registration."""

from morphora.storage.schema import Schema

SCHEMAS = [
    Schema(
        "RegistrationSettings",
        "registration.settings:Settings",
        "deformation similarity kernel_width regularization control_points move_points "
        "prealign levels optimizer max_evaluations tolerance",
    ),
]
