"""The stored form of covariance descriptors and their geometry."""

from morphora.storage.schema import Schema

SCHEMAS = [
    Schema(
        "CovarianceDescriptor",
        "covariance.descriptor:CovarianceDescriptor",
        "regularization intensity resolution n_jobs",
        fitted="preparation_ feature_names_",
    ),
    Schema(
        "TangentSpace",
        "spd.tangent:TangentSpace",
        "reference metric orthonormal tolerance n_jobs",
        fitted="reference_",
    ),
]
