"""`morphora register`."""

from dataclasses import fields
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import morphora
from morphora.cli.options import Folder, Jobs
from morphora.cli.outputs import Outputs
from morphora.cli.settings import Settings, parse_settings
from morphora.cli.terminal import show

# The warped image is in a lossless format that holds whatever the moving image's does.
_SUFFIXES = {
    **dict.fromkeys((".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm"), ".png"),
    **dict.fromkeys((".tif", ".tiff"), ".tif"),
    ".npy": ".npy",
}
_NAMES = [
    *(f"warped{suffix}" for suffix in (".nii.gz", ".png", ".tif", ".npy")),
    "displacement.nii.gz",
    "registration.morphora",
]

_ADVICE = {"evaluation limit": ", as is usual. --set max_evaluations=30 goes further."}


def register(
    moving: Annotated[Path, Argument(metavar="MOVING", help="The image to deform.")],
    fixed: Annotated[Path, Argument(metavar="FIXED", help="The image to match.")],
    *,
    output: Folder,
    moving_mask: Annotated[Path | None, Option(metavar="FILE", help="Where MOVING counts.")] = None,
    fixed_mask: Annotated[Path | None, Option(metavar="FILE", help="Where FIXED counts.")] = None,
    settings: Settings = None,
    outputs: Outputs,
    jobs: Jobs = -1,
) -> None:
    """Deform one image onto another.

    Writes the warped image, displacement.nii.gz for ITK and ANTs, and registration.morphora for
    `apply`. Choose the flow with --set deformation=stationary, small or geodesic.
    """
    from morphora.registration.settings import Settings as Known

    results = outputs.folder(output, _NAMES)
    keywords = parse_settings(settings, [field.name for field in fields(Known)])
    source, target = (
        morphora.read_image(moving, moving_mask),
        morphora.read_image(fixed, fixed_mask),
    )
    result = morphora.register(source, target, n_jobs=jobs, **keywords)
    show(
        f"Similarity before: {result.similarity_before:.4g}",
        f"Similarity after: {result.similarity_after:.4g}",
        f"Least Jacobian determinant: {result.jacobian_determinant.min():.3g}"
        + " (the deformation folds)" * bool(result.folded),
        f"Stopped: {result.stop_reason}{_ADVICE.get(result.stop_reason, '')}",
    )
    suffix = _SUFFIXES.get(moving.suffix.lower(), ".nii.gz")
    if fixed.suffix.lower() in (".nii", ".gz"):
        suffix = ".nii.gz"
    with results.writing() as folder:
        morphora.write_image(result.warped_image, folder / f"warped{suffix}")
        result.export_displacement(folder / "displacement.nii.gz")
        morphora.save(result, folder / "registration.morphora")
