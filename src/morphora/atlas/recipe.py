"""Every number that shapes a template, and what is measured against it."""

from dataclasses import dataclass
from numbers import Integral

from morphora.messages.errors import InputError
from morphora.registration.settings import check_choice, check_number

# Those that a user may choose. "warping" only blurs less than a plain average does.
METHODS = ("splatting", "joint", "averaging")


@dataclass(frozen=True)
class TemplateRecipe:
    """How templates are estimated (thesis, section 3.1).

    Attributes
    ----------
    method
        "splatting" registers, centres the momenta, and moves the templates toward their
        least-squares fit. "joint" descends on everything at once. "averaging" and "warping" average
        the images on the template, by registering the template to them, or them to it.
    sparsity
        The group-L1 penalty on control points, as a share of the least that removes them all.
    alignments
        Rounds of pre-alignment. The second is to the sharper average that the first gives.
    alignment_sample
        The most images in the rounds before the last, which only sharpen the average.
    most_misfit
        A scan's pose is searched for if refining leaves more than this: see `find_poses`.
    draft_sample
        The most images in the rounds of "splatting" before the last, or None for all.
    splats
        Least-squares steps for each registration. One leaves edges blurred.
    draft_evaluations
        The evaluations at full resolution in a round of "splatting", or None for all of the plan's.
        A blurred template has no detail to match. The last round has twice as many, and only it
        takes more than one step.
    joint_evaluations, joint_tolerance
        The effort of one joint descent, as in the thesis.
    joint_step
        The step of a pixel against that of a momentum, for a template of one image.
    moves, stride
        How often shared control points move in one round, and typically how many kernel widths.
        Longer strides leave the minima that the last registrations found.
    modes
        The most principal modes that are kept. Later ones are rarely told from noise.
    least_determinant
        A small deformation can fold, and a fold has no logarithm, so Jacobians are raised to this.
    isolates_missing
        Take padding for missing, and let nothing that is missing bleed into the rest.
    cuts_out_masks
        Whether a mask outlines an object, which is then seen on a blank ground. Otherwise what
        lies outside it is missing.
    outline_blur
        The deviation by which a label map's steps are smoothed, in the pixels it was drawn on.
    oversampling
        Images are measured against the template on lattices this much finer: see `oversampling`.
    counts_overlaps
        Whether a structure includes the part of it that lies beneath another.
    box
        Scans that fit in a box this many times the template's size are aligned in batches.
    """

    method: str = "splatting"
    iterations: int = 4
    sparsity: float = 0.0
    alignments: int = 2
    splats: int = 2
    joint_evaluations: int = 40
    joint_tolerance: float = 1e-4
    joint_step: float = 4.0
    moves: int = 6
    stride: float = 0.08
    modes: int = 10
    least_determinant: float = 0.01
    alignment_sample: int = 4
    most_misfit: float | None = None
    draft_sample: int | None = None
    draft_evaluations: int | None = None
    isolates_missing: bool = True
    cuts_out_masks: bool = False
    outline_blur: float = 0.5
    oversampling: float = 1.3
    counts_overlaps: bool = True
    box: float = 1.15

    def __post_init__(self) -> None:
        if self.method != "warping":
            check_choice("method", self.method, METHODS)
        check_number("iterations", self.iterations, Integral, may_be_zero=True)
        check_number("sparsity", self.sparsity, may_be_zero=True)
        if self.sparsity >= 1:
            raise InputError(f"sparsity={self.sparsity!r} removes every point; expected under 1.")
