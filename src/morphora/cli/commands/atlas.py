"""`morphora atlas`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import morphora
from morphora.cli.data import DataOptions
from morphora.cli.options import Data, Folder, Outputs, Report, Workers, command_line
from morphora.cli.settings import Settings, configured_atlas, load_saved
from morphora.cli.terminal import show
from morphora.messages.errors import InputError

ImageName = Annotated[
    str | None, Option(metavar="NAME", help="Which image or shape of a row, as in ed for image_ed.")
]
Mirror = Annotated[
    bool, Option("--mirror", help="Reflect shapes where needed, to pool left and right sides.")
]
Surface = Annotated[
    Path | None,
    Option(metavar="FILE.vtk", help="Write the structures as a mesh, or only --structure N."),
]


def atlas(
    source: Data,
    *,
    output: Folder,
    saved: Annotated[
        Path | None, Option("--atlas", metavar="FILE", help="Place the images in this saved atlas.")
    ] = None,
    maps: Annotated[
        bool, Option("--maps", help="Write each image on the template, its field and its Jacobian.")
    ] = False,
    report: Report = None,
    surface: Surface = None,
    image: ImageName = None,
    mirror: Mirror = False,
    settings: Settings = None,
    checkpoint: Annotated[
        Path | None,
        Option(
            metavar="FILE",
            show_default="FOLDER/.checkpoint",
            help="Where to keep progress, so that the same command resumes.",
        ),
    ] = None,
    outputs: Outputs,
    reading: DataOptions,
    workers: Workers,
) -> None:
    """Build a template of many images or shapes, or place new ones in a saved one.

    Writes atlas.morphora, the template, a figure of the main modes of variation, and each
    subject's momenta. --maps, --report and --atlas add scores and verdicts to subjects.csv.
    For landmarks and surfaces, it writes the mean and each subject's aligned points.
    """
    if saved and (settings or mirror):
        given = "--set" if settings else "--mirror"
        raise InputError(
            f"{given} cannot be used with --atlas, because a saved atlas keeps its settings. "
            "Leave out one of the two options."
        )
    expected = "a fitted Atlas, such as the atlas.morphora that this command writes"
    model = load_saved(saved, morphora.Atlas, expected) if saved else configured_atlas(settings)
    model.set_params(image=image or model.image, mirror=mirror or model.mirror)
    with workers.started() as n_jobs:
        data = reading.without_choice().load(source, labelled=False)
        structure = reading.chosen_structure(data)
        check_surface_option(surface, data, model.image, outputs)
        morphora.atlas_study(
            model,
            data,
            output,
            fit=saved is None,
            maps=maps,
            report=report,
            command=command_line(),
            checkpoint=checkpoint,
            n_jobs=n_jobs,
        )
    show(*model.describe())
    if surface:
        model.write_surface(surface, structure)


def check_surface_option(
    path: Path | None, data: "morphora.Dataset", image: str | None, outputs: Outputs
) -> None:
    if path is not None:
        from morphora.atlas.planning import choose_images
        from morphora.atlas.shape_space import choose_shapes
        from morphora.atlas.surface import check_surface
        from morphora.images.handles import as_image
        from morphora.images.subject import as_subjects

        outputs.file(path)
        first = as_subjects(data.images[:1])
        is_shape = bool(choose_shapes(first, image))
        check_surface(path, 3 if is_shape else as_image(choose_images(first, image)[0]).ndim)
