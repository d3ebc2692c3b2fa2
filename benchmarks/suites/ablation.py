"""What deformation, covariance and gradient orientations each add to `AutoClassifier()`."""

import morphora as mo
from benchmarks.classification import follow, hippocampi, ours, picture_protocols
from benchmarks.measure import Row


class Rigid:
    """Takes the atlas and the matching of templates out of a classifier."""

    _matchers = ()

    @property
    def _views(self):
        return [name for name in super()._views if name != "anatomy"]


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
