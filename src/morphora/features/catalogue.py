"""The views that users can choose, and how each is fitted and learned from."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum

from morphora.features.anatomy import AnatomyView
from morphora.features.change import fit_change
from morphora.features.image_views import aligned_images, each_image, each_outline, each_structure
from morphora.features.measures.view import fit_measures
from morphora.features.pretrained.view import PretrainedView
from morphora.features.shape.matcher import ShapeMatcher
from morphora.features.shape.view import ShapeView
from morphora.features.skeleton import SkeletonView
from morphora.features.specimens import fit_sizes, fit_specimens
from morphora.features.texture.view import TextureView
from morphora.features.variables import fit_variables, with_gaps_filled
from morphora.features.view import ViewFit
from morphora.images.subject import Subject
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array


class Cost(IntEnum):
    """How long features take to compute. It decides when they are tried, and nothing else."""

    LOW = 0
    USUAL = 1
    HIGH = 2


@dataclass(frozen=True)
class Extractor:
    """One way in which a view computes features.

    Attributes
    ----------
    view
        The name by which users choose it, and with which the names of its blocks start.
    fit
        Returns a fitted view for each source that it applies to, with its blocks.
    suits_linear
        Whether its blocks are standardised quantities, so that a linear learner suits them as well
        as a kernel does.
    is_normal
        Whether its blocks vary about normally within a class, so that a discriminant suits them.
    is_context
        Whether its blocks may change what other blocks mean, as age does for a volume. Then they
        may join the kernel of any other block.
    complete
        Takes the training subjects, the person of each and a seed, and returns the subjects as
        they are to be learned from. It is called once, before any view is fitted.
    matcher
        Scores classes by their templates, after the learners have made a shortlist.
    """

    view: str
    fit: ViewFit
    cost: Cost
    suits_linear: bool = False
    is_normal: bool = False
    is_context: bool = False
    complete: Callable[[list[Subject], Array, int], list[Subject]] | None = None
    matcher: type[ShapeMatcher] | None = None


# What subjects must have for each view to find anything.
NEEDS = {
    "variables": "variables that differ between subjects",
    "measures": "outlines, or images that are binary or label maps",
    "size": "landmarks or surfaces that differ in size",
    "shape": "images, landmarks or surfaces",
    "pretrained": "images, and a network named by `pretrained`",
    "texture": "images",
    "change": "two images of one anatomy in one contrast",
}
EXTRACTORS = (
    Extractor(
        "variables",
        fit_variables,
        Cost.LOW,
        suits_linear=True,
        is_context=True,
        complete=with_gaps_filled,
    ),
    Extractor("measures", fit_measures, Cost.LOW, suits_linear=True),
    Extractor("size", fit_sizes, Cost.LOW, suits_linear=True, is_normal=True, is_context=True),
    Extractor("shape", fit_specimens, Cost.LOW, suits_linear=True, is_normal=True),
    Extractor("shape", each_image(ShapeView.fit), Cost.USUAL, matcher=ShapeMatcher),
    Extractor("shape", each_outline(ShapeView.fit), Cost.USUAL),
    Extractor("shape", each_image(SkeletonView.fit), Cost.USUAL),
    Extractor("pretrained", each_image(PretrainedView.fit), Cost.USUAL),
    Extractor("shape", each_image(AnatomyView.fit), Cost.HIGH),
    Extractor("texture", each_image(TextureView.fit), Cost.USUAL),
    Extractor("change", fit_change, Cost.USUAL),
    Extractor("texture", each_outline(TextureView.fit_region), Cost.HIGH),
    Extractor("texture", each_structure(TextureView.fit_region), Cost.HIGH),
    Extractor("texture", aligned_images(TextureView.fit_channels), Cost.HIGH),
)
VIEWS = tuple(NEEDS)


def extractors_of(views: Iterable[str] | str | None = None) -> list[Extractor]:
    """Return the extractors of the named views, or of all, in an order that never changes."""
    if views is None:
        return list(EXTRACTORS)
    names = list(views) if isinstance(views, Iterable) and not isinstance(views, str) else [views]
    if not names or any(name not in VIEWS for name in names):
        raise InputError(f"views={views!r} is not valid; expected None or some of {list(VIEWS)}.")
    return [extractor for extractor in EXTRACTORS if extractor.view in names]
