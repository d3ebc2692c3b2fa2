"""Reading every image once: to name all that are bad, and to recognise copies."""

import hashlib
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeVar

import numpy as np

from morphora.datasets.shapes.survey import shape_digest
from morphora.images.channels import as_viewed, distinct_channels
from morphora.images.decoded import measure_once
from morphora.images.handles import as_handle
from morphora.images.image import Image, ImageLike
from morphora.images.resample import reorient
from morphora.images.subject import Subject, as_subject
from morphora.messages.errors import InputError
from morphora.persistence.checkpoint import fingerprint
from morphora.workers.parallel import chunks, spread

Result = TypeVar("Result")


def digest(sample: ImageLike | Subject, *, with_geometry: bool = False) -> str:
    """Hash the pixels of an image or a subject, whatever their format, depth or stored orientation.

    Grey and three equal channels hash alike. `with_geometry` adds the affine, mask and structures.
    """
    subject = as_subject(sample)
    images = {
        name: content_and_placement(reorient(as_viewed(image)))[with_geometry]
        for name, image in subject.images.items()
    }
    return joint_digest(images | {k: shape_digest(s.load()) for k, s in subject.shapes.items()})


def joint_digest(by_name: dict[str, str]) -> str:
    """Join the digests of a subject's images. That of a lone image stays as it is."""
    return next(iter(by_name.values())) if len(by_name) == 1 else fingerprint(by_name)[:32]


def content_and_placement(image: Image) -> tuple[str, str]:
    """Hash a reoriented image's pixels, and then those with its geometry."""
    pixels = image.pixels if distinct_channels(image) > 1 else image.planes[0]
    running = hashlib.sha256(repr(pixels.shape).encode())
    running.update(np.add(pixels, np.float32(0), order="C").data)  # Adding zero turns -0 into 0.
    content = running.hexdigest()[:32]
    running.update(image.to_world.tobytes())
    running.update(b"" if image.mask is None else np.packbits(image.mask).tobytes())
    running.update(b"" if image.structures is None else image.structures.tobytes())
    return content, running.hexdigest()[:32]


def digests(
    images: Sequence[Any], n_jobs: int | None = None, *, with_geometry: bool = False
) -> list[str]:
    """Return the digest of each image, or raise one error that names every unreadable image."""
    return read_each(partial(digest, with_geometry=with_geometry), images, n_jobs)


def read_each(
    function: Callable[[Image], Result], images: Sequence[Any], n_jobs: int | None
) -> list[Result]:
    """Apply a function to each loaded image, or raise one error that names every bad one."""
    size = 1024 if isinstance(images[0], np.ndarray) and images[0].size < 2**14 else 4
    batches = [images[part] for part in chunks(len(images), size)]
    work = spread(partial(_attempt, function), batches, n_jobs, "Reading images")
    results = [result for batch in work for result in batch]
    failures = [
        str(result) if as_handle(image).path else f"Image {index}: {result}"
        for index, (image, result) in enumerate(zip(images, results, strict=True))
        if isinstance(result, InputError)
    ]
    if failures:
        heading = f"{len(failures)} of {len(images)} images cannot be used:"
        shown = failures if as_handle(images[0]).path else failures[:10]
        raise InputError("\n".join([heading, *shown]))
    return [result for result in results if not isinstance(result, InputError)]


def _attempt(
    function: Callable[[Image], Result], images: Sequence[Any]
) -> list[Result | InputError]:
    results: list[Result | InputError] = []
    for image in images:
        try:
            results.append(measure_once(function, image))
        except InputError as error:
            results.append(InputError(str(error)))  # Without the frames, which hold pixels.
    return results
