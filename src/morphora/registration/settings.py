"""What a user can choose about a registration."""

from dataclasses import dataclass, fields
from numbers import Integral, Real
from typing import Any

from morphora.messages.errors import InputError
from morphora.registration.flows import FLOWS
from morphora.registration.similarities import SIMILARITIES

# The kind of each number, and whether zero is allowed.
_NUMBERS = {
    "kernel_width": (Real, False),
    "regularization": (Real, True),
    "tolerance": (Real, True),
    "resolution": (Integral, False),
    "levels": (Integral, False),
    "max_evaluations": (Integral, False),
}


@dataclass(frozen=True)
class Settings:
    """The settings of `register`. Those left at None are chosen from the images.

    Attributes
    ----------
    deformation
        "stationary" (the exponential of the velocity), "small" (the thesis's `x - v(x)`),
        "geodesic" (shooting of points and momenta), or "none" for the pre-alignment alone.
    similarity
        "squared" differences, local "correlation", its "absolute_correlation" or
        "squared_correlation" (which both allow reversed contrast), the direction of "edges",
        "mutual_information", or "auto", which is "squared_correlation" for scans.
    kernel_width
        σ in `K(x, y) = exp(-|x - y|² / σ²)`: pixels, or millimetres for an image with an affine.
    regularization
        γ in `data + γ Σ αᵢᵀ K(cᵢ, cⱼ) αⱼ`. If it is given, the "auto" similarity is "squared".
    control_points
        A grid's shape, positions `(points, d)`, or a number of points to choose. By default, a grid
        whose points are one kernel width apart, and which reaches one spacing beyond the image.
    move_points
        Optimise the positions of the control points too.
    prealign
        "none", "rigid", "similarity" (rigid with one scale), "affine" or "auto".
    levels
        The number of resolutions, each twice as fine as the one before.
    optimizer
        "lbfgs" on whitened momenta, or the thesis's gradient "descent" on the momenta.
    max_evaluations
        The largest number of evaluations of the energy on each level.
    tolerance
        Stop when the breaking ratio `(Eₙ₋₁ - Eₙ) / (E₀ - Eₙ)` falls below this.
    resolution
        The largest number of voxels along the fixed image's longest side on the finest level. By
        default, images are reduced only beyond 2²⁴ voxels. The result still lies on the full grid.
    start
        A matrix `(d + 1, d + 1)` from fixed to moving coordinates, like `Registration.affine`.
        The pre-alignment refines it and searches no further, and `prealign="none"` keeps it.
    mirror
        For shapes only: reflect the moving shape if it fits better when mirrored, as when a left
        side is registered to a right side.
    preset
        What the other settings default to. "scans" searches widely before it refines. "fast" only
        refines, for images that are already in place and on one scale. "thesis" is the setting of
        Tirpankar (2013). "auto" is "fast" for small figures, and otherwise "scans".

    Examples
    --------
    Give the settings as keywords of `register`:

    >>> import morphora as mo
    >>> moving, fixed = mo.read_image("digits/3/01.png"), mo.read_image("digits/3/02.png")
    >>> result = mo.register(moving, fixed, kernel_width=4, similarity="squared")
    >>> result.kernel_width
    4.0
    """

    deformation: str = "stationary"
    similarity: str = "auto"
    kernel_width: float | None = None
    regularization: float | None = None
    control_points: Any = None
    move_points: bool = False
    prealign: str = "auto"
    levels: int | None = None
    optimizer: str = "lbfgs"
    max_evaluations: int | None = None
    tolerance: float | None = None
    resolution: int | None = None
    start: Any = None
    preset: str = "auto"
    mirror: bool = False

    def __post_init__(self) -> None:
        check_choice("preset", self.preset, ("auto", "scans", "fast", "thesis"))
        check_choice("deformation", self.deformation, tuple(FLOWS))
        check_choice("similarity", self.similarity, ("auto", *SIMILARITIES))
        check_choice("prealign", self.prealign, ("auto", "none", "rigid", "similarity", "affine"))
        check_choice("optimizer", self.optimizer, ("lbfgs", "descent"))
        for name in ("move_points", "mirror"):
            if (value := getattr(self, name)) not in (False, True):
                raise InputError(f"{name}={value!r} is not valid; expected True or False.")
        for name, (kind, may_be_zero) in _NUMBERS.items():
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name), kind, may_be_zero)

    @classmethod
    def from_keywords(cls, keywords: dict[str, Any]) -> "Settings":
        known = [field.name for field in fields(cls)]
        if unknown := sorted(set(keywords) - set(known)):
            raise InputError(f"There is no setting {unknown[0]!r}; expected {', '.join(known)}.")
        return cls(**keywords)


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name}={value!r} is not valid; expected one of {', '.join(choices)}.")


def check_number(name: str, value: Any, kind: Any = Real, may_be_zero: bool = False) -> None:
    if not isinstance(value, kind) or not 0 <= value < float("inf") or not (value or may_be_zero):
        number = "a whole number" if kind is Integral else "a number"
        least = "zero or more" if may_be_zero else "more than zero"
        raise InputError(f"{name}={value!r} is not valid; expected {number}, {least}.")
