"""From an atlas's arguments and images to a plan and a recipe with nothing left open."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import fields, replace
from typing import Any

import numpy as np

from morphora.atlas.recipe import METHODS, TemplateRecipe
from morphora.atlas.scans import Scans, template_lattice
from morphora.images.image import ImageHandle
from morphora.images.numbering import StructureList, new_numbers
from morphora.images.outline import Outline
from morphora.images.preparation import Preparation
from morphora.images.subject import Samples, as_subjects
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.registration.plan import is_worth_aligning, plan_for
from morphora.registration.settings import Settings, check_choice

_RESOLUTION = {2: 256, 3: 128}
_DRAFT_EVALUATIONS, _DRAFT_SAMPLE = 2, 8
# Outlines pull hard at their edges and nowhere else, so the narrow kernels of volumes would fold.
_OUTLINE_STIFFNESS = 10.0
_USUAL_STIFFENING = 2.0  # About what `register` chooses for the volumes of two subjects.
_SMALL_MASK, _MASKS_SEEN = 0.1, 8  # A share of the image, and how many images show it.


def choose_images(samples: Samples, name: str | None) -> list[ImageHandle]:
    """List one image of each sample, which is an image or a `Subject`."""
    images = []
    for subject in as_subjects(samples):
        own = subject.images
        if name is not None and name in own:
            images.append(own[name])
        elif len(own) == 1 and (name is None or "" in own):
            images += own.values()
        elif not own:
            raise InputError("A shape was given, but this atlas is of images. Give an image.")
        else:
            raise InputError(
                f"The subject has the images {list(own)}; expected "
                f"{'one image' if name is None else repr(name)}. Name the one to use, with image= "
                "or --image."
            )
    return images


def plan_scans(
    images: list[ImageHandle], arguments: dict[str, Any]
) -> tuple[Scans, dict[int, tuple[int, ...]]]:
    """Plan an `Atlas` of these arguments. Also return the rows that outline each structure."""
    names = [field.name for field in fields(Settings) if field.name != "resolution"]
    settings = Settings(**{name: arguments[name] for name in names if name in arguments})
    check_choice("method", arguments["method"], METHODS)
    check_choice("align_by", arguments["align_by"], ("auto", "intensity", "structures"))
    recipe = TemplateRecipe(arguments["method"], arguments["iterations"], arguments["sparsity"])
    preparation = Preparation.fit(
        images,
        intensity=arguments["intensity"],
        resolution=_RESOLUTION if arguments["resolution"] is None else arguments["resolution"],
        n_jobs=arguments["n_jobs"],
    ).taking_masks()
    structures, outlined = _structures_of(images)
    numbers = tuple(number for number, rows in outlined.items() if len(rows) == len(images))
    if arguments["align_by"] == "structures" and not numbers:
        raise InputError(
            'align_by="structures" needs a structure that is outlined in every image, and there '
            'is none. Give a label map or a mask for each image, or use align_by="intensity".'
        )
    is_outlined = arguments["align_by"] == "structures" or (
        arguments["align_by"] == "auto"
        and bool(numbers)
        and (len(outlined) > 1 or _are_small_objects(k.drawn.labels for k in _few(images)))
    )
    if preparation.masked and not is_outlined:
        recipe = replace(recipe, cuts_out_masks=_are_small_objects(k.mask for k in _few(images)))
    lattice = template_lattice(preparation)
    if is_outlined and settings.similarity == "auto":
        settings = replace(settings, similarity="squared")
    if settings.prealign == "auto":  # Without a scale, so that sizes stay in the momenta.
        settings = replace(settings, prealign="rigid" if is_worth_aligning(lattice) else "none")
    if settings.optimizer == "lbfgs" and not settings.max_evaluations:
        recipe = replace(recipe, draft_evaluations=_DRAFT_EVALUATIONS, draft_sample=_DRAFT_SAMPLE)
    plan = plan_for(settings, lattice, preparation.affine)
    if plan.is_for_scans:
        # Every image gets one stiffness, or a noisier class would seem to change less.
        plan = replace(plan, usual_misfit=None)
        if is_outlined and lattice.ndim == 3 and plan.similarity == "squared":
            plan = replace(plan, stiffness=_OUTLINE_STIFFNESS * plan.stiffness, search_sides=())
        elif lattice.ndim == 3 and plan.similarity == "squared_correlation":
            plan = replace(plan, stiffness=_USUAL_STIFFENING * plan.stiffness)
    aligned_by = numbers if is_outlined else ()
    return Scans(images, preparation, plan, recipe, aligned_by, structures.names), outlined


def _few(images: list[ImageHandle]) -> Iterator[Any]:
    return (image.load() for image in images[:: -(-len(images) // _MASKS_SEEN)])


def _are_small_objects(masks: Iterable[Array]) -> bool:
    """Tell masks that outline an organ from those that only say where a scan counts.

    If all around an organ is missing, its edge cannot be seen, and its inside alone does not align
    it. A mask of one size in all images is a window, and a large one holds enough detail.
    """
    counts, sizes = np.transpose([(np.count_nonzero(mask), mask.size) for mask in masks])
    return bool(np.median(counts / sizes) < _SMALL_MASK and np.ptp(counts) > 0)


def _structures_of(images: list[ImageHandle]) -> tuple[StructureList, dict[int, tuple[int, ...]]]:
    """Return the structures, and the rows that looked for each: none unless all have outlines."""
    omitted: list[tuple[tuple[int, ...], Mapping[int, str]]] = []

    def outlines() -> Iterator[Outline]:
        for image in images:
            if (outline := image.load().drawn) is None:
                return
            omitted.append((outline.unknown, outline.names))
            yield outline

    found = StructureList.of(outlines())
    if len(omitted) < len(images):
        return StructureList((), {}), {}
    unknown = []
    for numbers, names in omitted:
        new = new_numbers([], names, found.names)[0] if numbers else {}
        unknown.append({new.get(number, number) for number in numbers})
    return found, {
        number: tuple(row for row, own in enumerate(unknown) if number not in own)
        for number in found.numbers
    }
