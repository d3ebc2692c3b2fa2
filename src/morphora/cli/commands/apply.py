"""`morphora apply`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option

import morphora
from morphora.cli.options import Outputs
from morphora.cli.terminal import say

PointFrame = Annotated[
    Literal["RAS", "LPS"] | None,
    Option(show_default="RAS; LPS for ANTs' x,y,z,t", help="The frame of a table's x, y and z."),
]


def apply(
    transform: Annotated[
        Path,
        Argument(
            metavar="TRANSFORM", help="A registration or its folder, or ITK's transform or field."
        ),
    ],
    inputs: Annotated[
        list[Path],
        Argument(metavar="INPUT...", help="Images, labels, meshes or points in the moving space."),
    ],
    *,
    output: Annotated[
        Path,
        Option("-o", "--output", metavar="PATH", help="The file to write; a folder for several."),
    ],
    then: Annotated[
        list[Path] | None,
        Option(metavar="TRANSFORM", help="Then apply this one, or inverse:TRANSFORM. Repeatable."),
    ] = None,
    reference: Annotated[
        Path | None, Option(metavar="IMAGE", help="Write on this image's grid.")
    ] = None,
    labels: Annotated[
        bool | None,
        Option(show_default="recognised", help="INPUT is a label map: never mix its values."),
    ] = None,
    frame: PointFrame = None,
    inverse: Annotated[
        bool, Option("--inverse", help="Go from the fixed image's space to the moving image's.")
    ] = False,
    outputs: Outputs,
) -> None:
    """Carry images, label maps, meshes or points by a registration, or by a chain of them."""
    notes = morphora.apply_to_files(
        transform,
        inputs,
        output,
        then=then or (),
        inverse=inverse,
        reference=reference,
        labels=labels,
        frame=frame,
    )
    say(*notes)
