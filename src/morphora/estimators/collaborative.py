"""The covariance paper's classifier, on SPD matrices from any source."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from morphora.estimators.base import Estimator, Evidence
from morphora.estimators.classifier import Classifier
from morphora.estimators.dictionary import Dictionary
from morphora.learning.training import Training
from morphora.spd.checks import factored_stack
from morphora.spd.tangent import Reference
from morphora.tasks.classes.settings import ClassWeight


@dataclass(eq=False, repr=False)
class CollaborativeClassifier(Classifier, Estimator):
    """Label SPD matrices `(n, d, d)` by the class whose training matrices reconstruct them best.

    A query's tangent vector is written as a combination of all the training vectors, in which
    each coefficient costs more the farther its matrix lies from the query. The class with the
    smallest residual, relative to the size of its coefficients, is chosen (Cirujeda and Binefa
    2015, eq. 9-12). Probabilities keep that order, and are calibrated on held-out training
    matrices. The paper's own variant is
    `CollaborativeClassifier(penalty=1, orthonormal=False, class_weight=None)`.

    Parameters
    ----------
    penalty
        λ, the weight of the coefficients' cost against the residual.
    reference, orthonormal
        The tangent space: see `TangentSpace`.
    class_weight
        "sqrt" divides a matrix's weight by the square root of its class's size, and "balanced" by
        the size. None leaves weights equal, and a dict gives one for each label.
    n_jobs
        Threads. The result does not depend on it.
    random_state
        Chooses the held-out matrices of a large training set. Labels do not depend on it.

    Examples
    --------
    >>> import morphora as mo
    >>> data = mo.load_dataset("digits/")
    >>> matrices = mo.CovarianceDescriptor().fit_transform(data.images)
    >>> model = mo.CollaborativeClassifier().fit(matrices[::2], data.labels[::2])
    >>> model.score(matrices[1::2], data.labels[1::2]) > 0.8
    True
    """

    _with_offsets = False

    penalty: float = 0.03
    _: KW_ONLY
    reference: Reference = "identity"
    orthonormal: bool = True
    class_weight: ClassWeight = "sqrt"
    n_jobs: int | None = None
    random_state: int | None = 0

    def _samples(self, X: ArrayLike) -> list[Any]:
        factored_stack(X, "X")
        return list(np.asarray(X, dtype=np.float64))

    def _fit(self, training: Training) -> Evidence:
        self.dictionary_, held_out = Dictionary.fit(
            np.array(training.samples),
            training,
            penalty=self.penalty,
            reference=self.reference,
            orthonormal=self.orthonormal,
        )
        return held_out

    def _evidence(self, samples: list[Any]) -> Evidence:
        return self.dictionary_.evidence(np.array(samples), self.n_jobs)

    def _describe(self) -> list[str]:
        return [self.dictionary_.describe()]
