"""What an `Atlas` does with images, once it has a template."""

from dataclasses import dataclass, replace

import numpy as np

from morphora.atlas.measurement import Measurement, measure
from morphora.atlas.modes import kernel_whitening, standing
from morphora.atlas.placement import Placement
from morphora.atlas.planning import choose_images
from morphora.atlas.recipe import TemplateRecipe
from morphora.atlas.scans import Scans, template_lattice
from morphora.atlas.structures import likeliest
from morphora.atlas.surface import write_surface
from morphora.images.image import Image
from morphora.images.preparation import Preparation
from morphora.images.subject import Samples
from morphora.messages.wording import listed
from morphora.numerics.arrays import Array
from morphora.numerics.sampling import Warp
from morphora.persistence.archive import PathLike
from morphora.registration.control_points import ControlPoints
from morphora.registration.lattice import place_on_itself
from morphora.registration.pairs import Stack
from morphora.registration.plan import Plan
from morphora.registration.solver import displacement_of


@dataclass(frozen=True, eq=False)
class ImageSpace:
    """A fitted atlas of images. `Atlas` describes the fields and the methods."""

    template: Array
    preparation: Preparation
    plan: Plan
    recipe: TemplateRecipe
    align_by: str
    probabilities: dict[int, Array]
    structure_names: dict[int, str]
    momenta: Array
    modes: Array
    image_name: str | None
    n_jobs: int | None

    @property
    def control(self) -> ControlPoints:
        return self.plan.control(template_lattice(self.preparation), self.preparation.affine)

    @property
    def image(self) -> Image:
        return self._as_image(self.template)

    def transform(self, samples: Samples) -> Array:
        momenta = self.measure(samples, with_jacobians=False).momenta
        return momenta.reshape(len(momenta), -1)

    def measure(self, samples: Samples, with_jacobians: bool = True) -> Measurement:
        template = self.probabilities if self.align_by == "structures" else self._stack().pixels
        return measure(self._scans(samples), template, self.control, with_jacobians, self.n_jobs)

    def place(self, samples: Samples, found: Measurement | None = None) -> list[Placement]:
        """Place images, which are measured unless that was `found` already."""
        found = found or self.measure(samples, with_jacobians=False)
        scans, control, template = self._scans(samples), self.control, self.image
        scans = replace(scans, alignments=found.alignments if len(found.alignments) else None)
        whiten = kernel_whitening(control)
        standings = zip(*standing(whiten, found.momenta, self.modes, self.momenta), strict=True)
        outlines = likeliest(self.probabilities) if scans.structures else None
        return [
            Placement(found.momenta[k], *own, scans[k : k + 1], template, control, outlines)
            for k, own in enumerate(standings)
        ]

    def deform(self, momenta: Array) -> Image:
        template = self._stack()
        field = displacement_of(self.control, self.plan, momenta[None], template.lattice)
        warp = Warp(field, place_on_itself(template.lattice), np.zeros(1, np.intp))
        return self._as_image(channels_last(warp.sample(template.pixels)))

    def write_surface(self, path: PathLike, structure: int | None) -> None:
        write_surface(path, self.probabilities, self.image, structure)

    def describe(self) -> list[str]:
        count = len(self.momenta)
        unit = "pixels" if self.preparation.affine is None else "mm"
        names = [f"{name} ({number})" for number, name in self.structure_names.items()]
        return [
            *self.preparation.describe(),
            *self.plan.describe(unit),
            *["Images are aligned by their label maps."] * (self.align_by == "structures"),
            *([f"Its structures are {listed(names)}."] if names else []),
            f"It holds one template, averaged over {count} image{'s' * (count > 1)}, and each "
            "image's momenta.",
        ]

    def _scans(self, samples: Samples) -> Scans:
        numbers = tuple(self.probabilities) if self.align_by == "structures" else ()
        named = choose_images(samples, self.image_name)
        return Scans(named, self.preparation, self.plan, self.recipe, numbers, self.structure_names)

    def _stack(self) -> Stack:
        planes = np.array(self.image.planes[None], order="C")
        return Stack(planes, template_lattice(self.preparation))

    def _as_image(self, pixels: Array) -> Image:
        preparation, affine = self.preparation, self.preparation.affine
        if affine is None and set(preparation.spacing) != {1}:
            affine = np.diag([*preparation.spacing, 1.0])
        return Image(
            pixels,
            affine,
            channel_axis=-1 if preparation.n_channels > 1 else None,
            channel_names=preparation.channel_names,
            is_colour=preparation.is_colour,
            in_millimetres=preparation.affine is not None,
        )


def channels_last(templates: Array) -> Array:
    """Return the pixels of one template `(1, channels, *shape)` as an `Image` holds them."""
    planes: Array = templates[0]
    return np.asarray(planes[0]) if len(planes) == 1 else np.moveaxis(planes, 0, -1)
