"""Principal modes of variation of momenta."""

import numpy as np

from morphora.numerics.arrays import Array
from morphora.registration.control_points import ControlPoints
from morphora.registration.flows.small import SMALL
from morphora.registration.model import cached_model
from morphora.runtime.parallel import one_blas_thread


def principal_modes(control: ControlPoints, momenta: Array, most: int) -> tuple[Array, Array]:
    """Return modes `(modes, points, d)`, each one standard deviation long, and their shares.

    Variance is measured by the kernel's norm, so momenta that cancel each other count for nothing.
    """
    count = len(momenta)
    centred = momenta - momenta.mean(axis=0)
    with one_blas_thread():
        whitened = cached_model(control, SMALL, True, False, 0.0).whitened(centred)
        vectors, lengths, _ = np.linalg.svd(whitened, full_matrices=False)
        values = np.square(lengths, dtype=np.float64)
        kept = np.flatnonzero(values > 1e-6 * values[0])[: min(most, count - 1)]
        scores = vectors[:, kept]
        # A mode's sign is arbitrary, so let it point toward the image that lies farthest out.
        scores *= np.sign(scores[np.abs(scores).argmax(axis=0), np.arange(len(kept))])
        modes = np.tensordot(scores.T.astype(np.float32), centred, 1) / np.sqrt(max(count - 1, 1))
    return modes.astype(np.float32), values[kept] / max(values.sum(), 1e-30)
