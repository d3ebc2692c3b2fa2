"""The stored form of the learners."""

from morphora.storage.schema import Schema

SCHEMAS = [
    Schema("BlockKernel", "learning.kernels:BlockKernel", "centre spread sharpness weight"),
    Schema(
        "KernelRidge",
        "learning.kernel_ridge:KernelRidge",
        "kernels ridge anchors coefficients means rows codes weights",
    ),
    Schema("Ensemble", "learning.ensemble:Ensemble", "learners shares"),
    Schema("Calibration", "learning.calibration:Calibration", "weights offsets"),
    Schema("Familiarity", "learning.familiarity:Familiarity", "limit"),
]
