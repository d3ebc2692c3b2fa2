"""The stored form of the learners."""

from morphora.storage.schema import Schema

SCHEMAS = [
    Schema("BlockKernel", "learning.kernels:BlockKernel", "centre spread weight"),
    Schema(
        "KernelRidge",
        "learning.ridge:KernelRidge",
        "kernels ridge anchors coefficients priors rows codes weights",
    ),
    Schema("Committee", "learning.committee:Committee", "members shares"),
    Schema("Calibration", "learning.calibration:Calibration", "weights offsets"),
    Schema("Familiarity", "learning.familiarity:Familiarity", "limit"),
]
