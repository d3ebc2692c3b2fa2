"""The table of views."""

from collections.abc import Iterable

from morphora.features.anatomy import AnatomyView
from morphora.features.shape.view import ShapeView
from morphora.features.texture.view import TextureView
from morphora.features.view import Blocks, Options, Unlabelled, View, ViewFit

VIEWS: dict[str, ViewFit] = {
    "shape": ShapeView.fit,
    "anatomy": AnatomyView.fit,
    "texture": TextureView.fit,
}


def fit_views(
    names: Iterable[str], sample: Unlabelled, options: Options
) -> list[tuple[View, Blocks]]:
    """Fit those of the named views that apply to the subjects, and return their blocks too."""
    return [fitted for name in names if (fitted := VIEWS[name](sample, options))]
