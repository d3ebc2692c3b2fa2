"""What deformation, covariance and gradient orientations each add to `AutoClassifier()`."""

from unittest.mock import patch

import morphora as mo
from benchmarks.classification import follow, hippocampi, ours, picture_protocols
from benchmarks.measure import Row
from morphora.features.shape.matcher import ShapeMatcher


class Rigid:
    """Takes the atlas and the matching of templates out of a classifier."""

    def fit(self, *given, **named):
        self._views = [name for name in type(self)._views if name != "anatomy"]
        with patch.object(ShapeMatcher, "fit", return_value=None):
            return super().fit(*given, **named)


class OrientationsAlone(Rigid, mo.ShapeClassifier):
    pass


class WithoutDeformation(Rigid, mo.AutoClassifier):
    pass


VARIANTS = {
    "orientations": OrientationsAlone,
    "orientations and deformation": mo.ShapeClassifier,
    "covariance": mo.TextureClassifier,
    "orientations and covariance": WithoutDeformation,
}


def run():
    for protocol in (*picture_protocols(), hippocampi()):
        for name, variant in VARIANTS.items():
            outcome = follow(protocol, ours(variant))
            for figure in protocol.figures:
                yield Row(f"{protocol.name}, {name}: {figure}", outcome.text(figure))
