"""The stored form of a registration's result."""

from morphora.storage.schema import Schema

SCHEMAS = [
    Schema(
        "Registration",
        "registration.result:Registration",
        "moving fixed flow alignment momenta control_points energies stop_reason "
        "regularization plan inverted",
    ),
]
