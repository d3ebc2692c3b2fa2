"""The shape classifier's templates: averages of like images, or the images themselves."""

from typing import Any

import numpy as np

from morphora.atlas.recipe import TemplateRecipe
from morphora.atlas.template import fit_templates
from morphora.features.shape.mixture import split_classes
from morphora.features.shape.templates import Channels, Templates, with_stiffness
from morphora.learning.training import Training
from morphora.numerics.arrays import Array
from morphora.numerics.disclosure import LEAST_AVERAGED
from morphora.registration.lattice import Lattice
from morphora.registration.plan import Plan, plan_for
from morphora.registration.settings import Settings

# These shape only the fit, whose results the templates hold.
_SETTINGS = Settings(preset="fast", deformation="small", similarity="squared", max_evaluations=12)
_CHANNELS = Channels(by_gradients=True)
_WIDTH, _STIFFNESS = 0.3, 1.0
_TYPICAL_CLUSTER = 10
_TRIED = 2
_MOST_CONTRAST = 2.0  # Times the median, beyond which an image would show in its average.


def examples(stack: Array, training: Training) -> Templates:
    """Make each image a template."""
    return Templates(stack, training.codes, _plan_for(_CHANNELS(stack)), _CHANNELS, _TRIED)


def _plan_for(channels: Array) -> Plan:
    settings = with_stiffness(_SETTINGS, channels, _WIDTH, _STIFFNESS)
    return plan_for(settings, Lattice.of(channels.shape[2:]))


def averages(stack: Array, training: Training, *, is_draft: bool = False) -> Templates | None:
    """Cluster each class, and average each cluster after deforming its images toward each other.

    A draft, which serves one fold and is not kept, skips the deforming and may have smaller
    clusters. Returns None unless two classes are large enough.
    """
    channels = _CHANNELS(stack)
    clusters, codes = split_classes(
        _CHANNELS.sketch(channels),
        training,
        lambda size: max(2, size // _TYPICAL_CLUSTER),
        LEAST_AVERAGED - is_draft,
    )
    if len(set(codes)) < 2:
        return None
    plan = _plan_for(channels)
    stack, subjects, clusters = (a[clusters >= 0] for a in (stack, training.subjects, clusters))
    weights = np.empty(len(stack))
    for rows in clusters == np.arange(clusters.max() + 1)[:, None]:
        weights[rows] = _even_weights(stack[rows], subjects[rows])
    recipe = TemplateRecipe("warping", iterations=0 if is_draft else 1)
    options: dict[str, Any] = {"weights": weights, "channels": _CHANNELS, "n_jobs": training.n_jobs}
    means = fit_templates(stack, clusters, plan, recipe, **options).images
    return Templates(means, codes, plan, _CHANNELS, _TRIED)


def _even_weights(stack: Array, subjects: Array) -> Array:
    """Weigh images so that no subject stands out, by its number of images or by their contrast."""
    _, own, counts = np.unique(subjects, return_inverse=True, return_counts=True)
    spreads = np.sqrt(stack.reshape(*stack.shape[:2], -1).var(axis=2).sum(axis=1))
    contrasts = np.bincount(own, spreads) / counts + 1e-12
    limits = np.minimum(1, _MOST_CONTRAST * np.median(contrasts) / contrasts)
    return np.asarray((limits / counts)[own])
