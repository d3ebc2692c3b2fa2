"""`morphora apply`."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import morphora
from morphora.cli.outputs import Outputs
from morphora.runtime.errors import InputError


def apply(
    registration: Annotated[
        Path, Argument(metavar="REGISTRATION", help="registration.morphora, or its folder.")
    ],
    image: Annotated[Path, Argument(metavar="INPUT", help="An image in the moving image's space.")],
    *,
    output: Annotated[Path, Option("-o", "--output", metavar="FILE", help="The image to write.")],
    labels: Annotated[
        bool, Option("--labels", help="INPUT is a label map: never mix its values.")
    ] = False,
    inverse: Annotated[
        bool, Option("--inverse", help="Go from the fixed image's space to the moving image's.")
    ] = False,
    outputs: Outputs,
) -> None:
    """Deform an image or a label map with a saved registration."""
    if registration.is_dir():
        registration /= "registration.morphora"
    outputs.spare(registration)
    outputs.file(output)
    if labels and output.suffix.lower() in (".jpg", ".jpeg"):
        raise InputError(f"{output} would be JPEG, which changes labels. Write .png or .nii.gz.")
    result = morphora.load(registration)
    if not isinstance(result, morphora.Registration):
        raise InputError(
            f"{registration} holds a {type(result).__name__}; expected a registration. Make one "
            "with `morphora register`."
        )
    given, carry = morphora.read_image(image), result.inverse() if inverse else result
    if labels and image.suffix.lower() == ".png":
        given = _palette_numbers(image) or given
    morphora.write_image(carry.apply(given, labels), output)


def _palette_numbers(path: Path) -> "morphora.Image | None":
    """A palette's numbers are the labels. Its colours only display them, and may repeat."""
    import numpy as np
    import PIL.Image

    with PIL.Image.open(path) as picture:
        return morphora.Image(np.asarray(picture)) if picture.mode == "P" else None
