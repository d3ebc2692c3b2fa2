"""The search for a pose: rigid, with one scale, or affine.

Several candidates are found and refined, and one score chooses among them: how well the images'
descriptors agree, less a charge for moving, turning and stretching. An alignment is
`(pairs, d + 1, d + 1)`, from the fixed frame into the moving one.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from morphora.images.border import border
from morphora.numerics.arrays import Array
from morphora.registration.descriptors import describe
from morphora.registration.linear.descent import improve
from morphora.registration.linear.motion import about, angles, rotations, translations
from morphora.registration.linear.nearby import align_nearby
from morphora.registration.linear.placements import best_shift, best_turns
from morphora.registration.pairs import Pairs, Stack
from morphora.registration.plan import Plan

_COARSEST_SIDE = 10  # Candidates are first refined on the coarsest level with at least this side.
_POLISHED_VOXELS = 400_000
_LEAST_SHARE = 1 / 40  # A small mask or scan is seen on finer levels, at up to this much more work.
_MARGIN = 0.06  # This share of each side does not count for a pose, and as much again counts less.
_BLANK = 0.01  # A border that varies less than this, on a scale of 0-1, shows nothing.
_SLIGHT_TURN = 0.3  # Radians.
_TURNED = 3  # How many of the search's turns are followed up.
# Charges on the logarithm of the odds of agreement: for leaving the given place at all, and for a
# turn of a radian or more.
_MOVING, _TURNING = 0.25, 0.5
# A stretch must raise the agreement itself by a share: the first, plus the second times the
# stretch's logarithm. So images that already agree keep a rigid pose, which suits sliding organs.
_FREEING, _STRETCHING = 0.1, 0.15
_MOST_CHARGED = 0.8  # A stretch that explains nearly all of the rest is kept in any case.
_DOUBT = 0.02  # Agreements that differ by less than this, near 0 or 1, are as good as equal.


def prealign(pyramid: list[Pairs], plan: Plan) -> Array:
    """Return the alignments of a batch, given at each resolution from the finest."""
    if not plan.is_for_scans:
        return align_nearby(pyramid, plan)
    rows = (slice(row, row + 1) for row in range(len(pyramid[0])))
    return np.concatenate([_align([pairs.part(row) for pairs in pyramid], plan) for row in rows])


def polish_alignments(pyramid: list[Pairs], plan: Plan) -> Array:
    """Refine alignments on much finer levels, for when no deformation follows."""
    return prealign(pyramid, replace(plan, search="none", linear_voxels=_POLISHED_VOXELS))


def _align(pyramid: list[Pairs], plan: Plan) -> Array:
    whole, given = levels_for_pose(pyramid, plan), pyramid[0].alignment
    if plan.search == "none":
        return _descend(whole[-2:], given, plan.prealign, plan)
    levels = [
        replace(pair, moving=_without_margin(pair.moving), fixed=_without_margin(pair.fixed))
        for pair in whole
    ]
    coarsest, finest = levels[0], levels[-1]
    # Far from its goal, a cost such as squared differences can fall by shrinking an image away.
    own, plan = plan, plan.with_similarity("squared_correlation")
    upright = [given, best_shift(finest)]
    if plan.prealign != "rigid":
        upright += _box_onto_box(finest)
    turned = best_turns(finest, _TURNED, plan.search == "wide")
    starts = _descend([coarsest], np.concatenate([*upright, turned]), "rigid", plan)
    # The coarsest level may show too little to hold on to a distant shift that was right.
    starts = np.concatenate([upright[1], starts])
    judge = _judge(finest, plan)
    scores, split = judge(starts), len(upright) + 1
    best, rival = int(scores[:split].argmax()), split + int(scores[split:].argmax())
    is_turned = angles(np.linalg.inv(starts[[best]]) @ starts[[rival]])[0] > _SLIGHT_TURN
    found, rough = starts[[best]], levels[:-1] or levels
    if is_turned and scores[rival] + _TURNING / 2 > scores[best]:
        # A wrong turn is ruinous, so both are refined in full before one is chosen.
        found, rough = _descend(levels[-2:], starts[[best, rival]], "rigid", plan), levels[-2:]
    kinds = ["rigid"] * len(found)
    if plan.prealign != "rigid" or len(found) > 1:
        kind = "affine" if plan.prealign == "rigid" else plan.prealign
        freer = _descend(rough, found, kind, plan)
        if plan.prealign == "rigid":
            # A rigid search turns a tall oval onto a wide one, so a turn must also beat a stretch.
            found = found[[judge(freer).argmax()]]
        elif plan.weighs_alignment:
            found = np.concatenate([found, freer, given])
            kinds += [kind] * len(freer) + ["none"]
        else:
            found = np.concatenate([freer, found])
            kinds = [kind] * len(found)
    best = int(judge(found).argmax()) if len(found) > 1 else 0
    if kinds[best] == "none":
        return given
    # A round object leaves its turn undecided, and a descent may then drift.
    found = np.concatenate([_descend(whole[-2:], found[[best]], kinds[best], own), found[[best]]])
    refined, unrefined = judge(found)
    return found[:1] if refined + _DOUBT > unrefined else found[1:]


def levels_for_pose(pyramid: list[Pairs], plan: Plan) -> list[Pairs]:
    """Return the levels where the smaller image is cheap and shows enough, the coarsest first."""
    stacks, lattice = (pyramid[0].moving, pyramid[0].fixed), pyramid[0].fixed.lattice
    volumes = [
        stack.lattice.extent.prod() * (1 if stack.weights is None else stack.weights.mean())
        for stack in stacks
    ]
    share = max(min(volumes) / lattice.extent.prod(), _LEAST_SHARE)
    sizes = [share * pairs.fixed.lattice.size for pairs in pyramid]
    usable = [k for k, size in enumerate(sizes) if size >= _COARSEST_SIDE**lattice.ndim] or [0]
    small = [k for k in usable if sizes[k] <= plan.linear_voxels] or usable[-1:]
    return [pyramid[k] for k in reversed(small)]


def _without_margin(stack: Stack) -> Stack:
    """Fade out the margin of a picture that has no mask, and no blank background.

    A film's border, a label or a clamp lies at the same place in every picture of a study, and
    would hold two pictures in place wherever their subjects lie.
    """
    if stack.lattice.ndim == 3 or stack.weights is not None or _is_blank_around(stack):
        return stack
    places = ((np.arange(size) + 0.5) / size for size in stack.lattice.shape)
    fades = (np.clip(np.minimum(x, 1 - x) / _MARGIN - 1, 0, 1) for x in places)
    return replace(stack, weights=stack.all_weights() * np.outer(*fades).astype(np.float32))


def _is_blank_around(stack: Stack) -> bool:
    return bool(np.ptp(border(stack.pixels[0].mean(axis=0), 2)) < _BLANK)


def _judge(pair: Pairs, plan: Plan) -> Callable[[Array], Array]:
    """Return the one score of alignments: the log odds of agreement, less the charges."""
    fixed, own = describe(pair.fixed), describe(pair.moving)
    voxels = np.prod(pair.moving.lattice.spacing) / np.prod(pair.fixed.lattice.spacing)
    energy, back = own.energy() * voxels, np.linalg.inv(pair.alignment)

    def score(alignments: Array) -> Array:
        # Both images count whole, so that stretching one over the other gains nothing by itself.
        moving = describe(_under(pair, alignments).carried())
        whole = np.maximum(energy / np.abs(np.linalg.det(alignments)), moving.energy())
        agreement = moving.shared_with(fixed) / (np.sqrt(whole * fixed.energy()) + 1e-9)
        agreement = np.clip(agreement, 0, 1)
        changes = back @ alignments
        stretches = np.log(np.linalg.svd(changes[:, :-1, :-1], compute_uv=False))
        charges = _TURNING * np.minimum(angles(changes), 1)
        if plan.weighs_alignment:
            sizes = np.linalg.norm(stretches, axis=1)
            shares = (_FREEING + _STRETCHING * sizes) * (sizes > 1e-4)
            charges += np.minimum(shares / (1 - agreement + _DOUBT), _MOST_CHARGED)
            charges += _MOVING * (alignments != pair.alignment).any(axis=(1, 2))
        return np.asarray(np.log((agreement + _DOUBT) / (1 - agreement + _DOUBT)) - charges)

    return score


def _box_onto_box(pair: Pairs) -> list[Array]:
    """Boxes of two sizes may each frame the same anatomy. Return that alignment, if so."""
    moving, fixed = pair.moving.lattice.extent, pair.fixed.lattice.extent
    ratios = np.log(np.sort(moving) / np.sort(fixed))
    if np.ptp(ratios) > 0.15 or abs(ratios.mean()) < 0.2:
        return []
    linear = rotations(pair.alignment[:, :-1, :-1]) * np.exp(ratios.mean())
    return [translations((moving - fixed)[None] / 2) @ about(fixed[None] / 2, linear)]


def _under(pair: Pairs, alignments: Array) -> Pairs:
    """Return one pair, once under each alignment."""
    rows = np.zeros(len(alignments), np.intp)
    return Pairs(pair.moving, pair.fixed, rows, rows, alignments)


def _descend(levels: list[Pairs], alignments: Array, kind: str, plan: Plan) -> Array:
    for pair in levels:
        pairs = _under(pair, alignments)
        alignments = improve(pairs.in_view(pairs.no_displacement()), kind, plan)[0]
    return alignments
