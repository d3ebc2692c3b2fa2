"""What deformation, covariance and gradient orientations each add to `AutoClassifier()`."""

import morphora as mo
from benchmarks.classification import follow, hippocampi, ours, picture_protocols
from benchmarks.measure import Row
from morphora.features.anatomy import AnatomyView


class Rigid:
    """Takes the atlas and the matching of templates out of a classifier."""

    def _view_fits(self):
        return [fit for fit in super()._view_fits() if fit.func != AnatomyView.fit]

    def _matcher_fits(self):
        return []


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
