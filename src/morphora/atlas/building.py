"""From aligned scans to their template, with no more work at full resolution than it needs."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from morphora.atlas.population import Estimate
from morphora.atlas.scans import Scans
from morphora.atlas.template import State, estimate_templates
from morphora.registration.lattice import enlarge

# With this many levels, the finest adds little to the mean shape, and takes most of the time.
_LEVELS_TO_HALVE = 3
_HALVED_EVALUATIONS = 6  # On the finest level that is left, in a draft.


def build_template(
    scans: Scans, saved: State | None, save: Callable[[State], None], n_jobs: int | None
) -> Estimate:
    """Estimate the template of what the scans are aligned by: their pixels or their outlines."""
    plan, recipe, lattice = scans.plan, scans.recipe, scans.lattice
    control = plan.control(lattice, scans.preparation.affine)
    sample = scans.sample(recipe.draft_sample or len(scans.images))
    is_drafted = recipe.draft_evaluations and recipe.method == "splatting" and recipe.iterations
    is_halved = bool(is_drafted) and plan.levels >= _LEVELS_TO_HALVE
    if is_halved:
        recipe = replace(recipe, draft_evaluations=_HALVED_EVALUATIONS)
    everyone = few = scans.population(n_jobs, is_halved, recipe.oversampling)
    if len(sample.images) < len(scans.images):
        few = sample.population(n_jobs, is_halved, recipe.oversampling)
    estimate = estimate_templates(everyone, control, recipe, saved, save, few)
    if not is_halved:
        return estimate
    images = enlarge(estimate.images, lattice.coarser(2 * lattice.pitch), lattice)
    estimate = replace(estimate, images=images)
    if scans.structures:  # Their maps are averaged afresh, so this template needs no detail.
        return estimate
    whole = scans.population(n_jobs, oversampling=recipe.oversampling)
    for _ in range(recipe.splats):
        estimate = replace(estimate, images=estimate.images + whole.splat(estimate))
    return replace(estimate, images=np.clip(estimate.images, *whole.means()[1:], dtype="f4"))
