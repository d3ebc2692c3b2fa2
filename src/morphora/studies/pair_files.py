"""Register one pair of files, of images or of shapes, and write its folder."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import morphora
from morphora.images.points import Frame
from morphora.io.shapes.suffixes import is_shape_file
from morphora.messages.notes import warn
from morphora.persistence.archive import PathLike
from morphora.studies.outputs import guarded
from morphora.studies.pair import RESULT_NAMES, Pair, PairRecipe, RegisteredPair, companion_paths
from morphora.studies.shape_pair import ShapePair


def register_files(
    moving: PathLike,
    fixed: PathLike,
    output: PathLike,
    *,
    settings: Mapping[str, Any] | None = None,
    inverse_field: bool = False,
    jacobian: bool = False,
    keep_images: bool = False,
    frame: Frame | None = None,
    report: PathLike | None = None,
    command: str | None = None,
    overwrite: bool = False,
    n_jobs: int | None = None,
    **files: PathLike | None,
) -> RegisteredPair:
    """Register two files, and write the warped image, ITK's field and the registration.

    Two files of shapes give the warped shape and the registration.

    Parameters
    ----------
    output
        The folder to write.
    settings
        Keywords of `register`.
    inverse_field, jacobian
        Also write the inverse field, or the Jacobian determinants.
    keep_images
        Keep both images' pixels in the saved registration.
    frame
        The frame of the columns `x`, `y` and `z` in tables of points, as for `read_points`.
    report, command
        An HTML page to write, and the command or call that it quotes.
    files
        `moving_mask` and `fixed_mask` say which pixels of each image are compared. `moving_labels`
        is carried along, and scored against `fixed_labels`. The registration starts from the points
        in `moving_landmarks` and `fixed_landmarks`, or from the matrix in `start`. It is scored by
        those in `moving_points` and `fixed_points`, which the registration itself does not use.

    Examples
    --------
    >>> import morphora as mo
    >>> found = mo.register_files("digits/3/01.png", "digits/3/02.png", "pair", jacobian=True)
    >>> found.registration.folded
    False
    """
    pair, output = pair_of(Path(moving), Path(fixed), companion_paths(files)), Path(output)
    recipe = PairRecipe(dict(settings or {}), inverse_field, jacobian, keep_images, frame)
    with guarded(overwrite) as outputs:
        results, page = outputs.folder(output, RESULT_NAMES), Path(report) if report else None
        if page and page.resolve().parent == output.resolve():
            output.mkdir(parents=True, exist_ok=True)
        outputs.report(page)
        outputs.spare(*pair.files())
        labels, result = pair.labels(), pair.register(recipe, n_jobs)
        with results.writing() as folder:
            found = pair.write(result, labels, recipe, folder)
        if page:
            morphora.report.write_registration(
                result,
                page,
                title=f"{pair.moving.name} onto {pair.fixed.name}",
                labels=(labels[0], labels[1]) if found.overlap else None,
                shapes=pair.shapes() if isinstance(pair, ShapePair) else None,
                command=command,
            )
    warn(found.notes)
    return found


def pair_of(moving: Path, fixed: Path, companions: dict[str, Path]) -> Pair:
    """Return a pair of the kind that the files' names state."""
    kind = ShapePair if is_shape_file(moving) or is_shape_file(fixed) else Pair
    return kind(moving, fixed, **companions)
