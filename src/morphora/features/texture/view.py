"""The texture of an image as blocks of features: one covariance matrix for each bank."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Self

import numpy as np

from morphora.features.explanation import EvidenceMap, summing_to
from morphora.features.image_views import ImageView
from morphora.features.texture.banks import BANKS
from morphora.features.texture.chart import Chart, fit_chart, moments_of
from morphora.features.texture.palette import Palette, sample_pixels
from morphora.features.texture.recipe import TextureRecipe
from morphora.features.texture.responses import Responses, mask_box
from morphora.features.view import Block, Blocks, Effect, Options, Unlabelled, blocks_of, in_batches
from morphora.features.wiping import Patches
from morphora.images.decoded import recall
from morphora.images.handles import as_image
from morphora.images.image import Image, ImageHandle
from morphora.images.preparation import Preparation
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array
from morphora.workers.parallel import local_jobs, spread

_VIEW = "texture"
_BLOCKS = blocks_of(_VIEW, *BANKS)
# Finer detail than this is mostly noise, and costs time in proportion.
_RESOLUTIONS = {2: 256, 3: 128}
_PALETTE_IMAGES = {2: 64, 3: 12}
_MASKS_SURVEYED = 7
_BATCH_PIXELS, _LARGEST_BATCH = 2**20, 64


@dataclass(frozen=True, eq=False)
class TextureView(ImageView):
    """`charts` has, for each block's name, the tangent space of its bank."""

    preparation: Preparation
    palette: Palette
    recipe: TextureRecipe
    charts: dict[str, Chart]

    @classmethod
    def fit(cls, sample: Unlabelled[ImageHandle], options: Options) -> tuple[Self, Blocks]:
        """Choose the resolution and the scales, and find each bank's mean covariance."""
        images, n_jobs = sample.subjects, sample.n_jobs
        shuffled = [images[index] for index in np.random.default_rng(0).permutation(len(images))]
        ndim, share = _survey(shuffled)
        resolution = options.resolution
        if resolution is None:
            resolution = round(_RESOLUTIONS[ndim] / share)
        preparation = Preparation.fit(
            images, intensity=options.intensity, resolution=resolution, n_jobs=n_jobs
        )
        names = list(blocks_of(_VIEW, *_banks(options.banks, preparation.n_channels)))
        some = shuffled[: _PALETTE_IMAGES[ndim]]
        palette = Palette.fit(spread(partial(_sample, preparation), some, local_jobs(n_jobs)))
        recipe = TextureRecipe(_scales(options.scales, round(share * max(preparation.shape))))
        view = cls(preparation, palette, recipe, {})
        stacks = view._in_batches(partial(view._moments, names), images, n_jobs)
        fitted = spread(fit_chart, list(stacks.values()), local_jobs(n_jobs))
        charts, blocks = zip(*fitted, strict=True)
        view = replace(view, charts=dict(zip(names, charts, strict=True)))
        return view, dict(zip(names, blocks, strict=True))

    @classmethod
    def fit_region(cls, sample: Unlabelled[ImageHandle], options: Options) -> tuple[Self, Blocks]:
        """Each of several structures gets only the banks of detail and of brightness."""
        return cls.fit(sample, replace(options, banks=options.banks or ("structure", "intensity")))

    @classmethod
    def fit_channels(cls, sample: Unlabelled[ImageHandle], options: Options) -> tuple[Self, Blocks]:
        """Standardised sequences get the banks that see how channels vary together."""
        banks = options.banks or ("channels", "intensity")
        return cls.fit(sample, replace(options, banks=banks, intensity=1.0))

    @property
    def blocks(self) -> dict[str, Block]:
        return {name: _BLOCKS[name] for name in self.charts}

    def features(
        self, images: list[ImageHandle], names: Collection[str], n_jobs: int | None
    ) -> Blocks:
        return self._in_batches(partial(self._features, list(names)), images, n_jobs)

    def locate(self, image: ImageHandle, effects: Mapping[str, Effect]) -> EvidenceMap:
        """Divide each block's share among the pixels, by their influence on the margin.

        That is sharp, but holds only for small changes. So in a picture, half of the share goes by
        the margin that is lost with each wiped patch. A volume has too many patches for that.
        """
        prepared = self.preparation(image)
        responses = Responses(prepared, self.palette, self.recipe)
        inside = np.ones(prepared.shape, bool) if prepared.mask is None else prepared.mask
        losses = self._losses(prepared, effects) if prepared.ndim == 2 else {}
        values, own = np.zeros(prepared.shape), np.zeros(prepared.shape)
        for name, effect in effects.items():
            field = BANKS[_BLOCKS[name].part](responses)
            influences = self.charts[name].influences(field.features, field.shares, effect.gradient)
            patterns = [responses.points.scatter(influences.reshape(field.counts))]
            patterns += [losses[name]] if losses else []
            for pattern in patterns:
                own[responses.box] = pattern
                values[inside] += summing_to(effect.share / len(patterns), own[inside])
        return EvidenceMap(_VIEW, prepared, values)

    def describe(self) -> list[str]:
        return [*self.describe_resolution(), *self.preparation.describe()[1:]]

    def describe_resolution(self) -> list[str]:
        resolution = self.preparation.describe()[0]
        scales = ", ".join(f"{scale:.3g}" for scale in self.recipe.scales)
        return [f"Texture is measured at scales of {scales} pixels. {resolution}"]

    def _in_batches(
        self,
        work: Callable[[list[ImageHandle]], Blocks],
        images: list[ImageHandle],
        n_jobs: int | None,
    ) -> Blocks:
        size = np.clip(_BATCH_PIXELS // np.prod(self.preparation.shape), 1, _LARGEST_BATCH)
        return in_batches(work, images, int(size), n_jobs, "Measuring texture")

    def _losses(self, prepared: Image, effects: Mapping[str, Effect]) -> dict[str, Array]:
        """Map, within the mask's box, how much of each block's margin goes with each patch."""
        box = mask_box(prepared)
        planes = prepared.planes[:, *box]
        mask = None if prepared.mask is None else prepared.mask[box]
        patches = Patches(planes.shape[1:])
        images = (
            Image(each, channel_axis=0, mask=mask) for each in (planes, *patches.wipe_each(planes))
        )
        losses = {}
        for name, stack in self._of_prepared(list(effects), images).items():
            margins = self.charts[name].vectors(stack) @ effects[name].gradient
            losses[name] = patches.on_pixels(margins[0] - margins[1:])
        return losses

    def _features(self, names: list[str], images: list[ImageHandle]) -> Blocks:
        stacks = self._moments(names, images)
        return {name: self.charts[name].vectors(stack) for name, stack in stacks.items()}

    def _moments(self, names: list[str], images: list[ImageHandle]) -> dict[str, Array]:
        """Recall what another fold has measured with the same preparation, palette and recipe."""
        palette = self.palette
        planes = palette.centre.tobytes(), palette.axes.tobytes()
        alike = _identity(self.preparation), repr(self.recipe), planes
        # Only one bank reads the levels.
        keys = {
            k: (k, alike, palette.levels.tobytes() * (_BLOCKS[k].part == "intensity"))
            for k in names
        }
        stacks: dict[str, list[Array]] = {name: [] for name in names}
        for image in images:
            responses = cache(partial(self._responses, image))
            for name, stack in stacks.items():
                compute = partial(_bank_moments, name, responses)
                stack.append(recall(image, keys[name], compute, _bytes_of))
        return {name: np.stack(stack) for name, stack in stacks.items()}

    def _responses(self, image: ImageHandle) -> Responses:
        return Responses(self.preparation(image), self.palette, self.recipe)

    def _of_prepared(self, names: list[str], images: Iterable[Image]) -> dict[str, Array]:
        stacks: dict[str, list[Array]] = {name: [] for name in names}
        for image in images:
            responses = cache(partial(Responses, image, self.palette, self.recipe))
            for name, stack in stacks.items():
                stack.append(_bank_moments(name, responses))
        return {name: np.stack(stack) for name, stack in stacks.items()}


def _bank_moments(name: str, responses: Callable[[], Responses]) -> Array:
    field = BANKS[_BLOCKS[name].part](responses())
    return moments_of(field.features, field.shares)


def _survey(images: list[ImageHandle]) -> tuple[int, float]:
    """Return the number of axes, and the share of an image's longest side that its mask spans.

    Sizes are chosen for the masked region, or a small lesion in a large scan would lose its detail.
    The share is rounded to half an octave, so that similar training sets get the same sizes.
    """
    shares = []
    for image in map(as_image, images[:_MASKS_SURVEYED]):
        if image.mask is None:
            return image.ndim, 1.0
        sides = image.spacing * [part.stop - part.start for part in mask_box(image)]
        shares.append(sides.max() / (image.spacing * image.shape).max())
    return image.ndim, float(2 ** (np.round(2 * np.log2(np.median(shares))) / 2))


def _sample(preparation: Preparation, image: ImageHandle) -> Array:
    key = _sample, _identity(preparation)
    return recall(image, key, lambda: sample_pixels(preparation(image)), _bytes_of)


def _identity(preparation: Preparation) -> str:
    """Return what a prepared image depends on. No image is put on the typical grid."""
    return repr(
        vars(preparation) | {"shape": (), "spacing": (), "affine": preparation.affine is None}
    )


def _bytes_of(values: Array) -> int:
    return values.nbytes


def _banks(given: Sequence[str] | None, n_channels: int) -> list[str]:
    if given is None:
        # The other banks already hold the first three principal components of the channels.
        return [bank for bank in BANKS if bank != "channels" or n_channels > 3]
    banks = np.atleast_1d(given).tolist()
    if not banks or any(not isinstance(bank, str) or bank not in BANKS for bank in banks):
        raise InputError(f"banks={given!r} is not valid; expected None or some of {list(BANKS)}.")
    return list(dict.fromkeys(banks))


def _scales(given: Sequence[float] | None, side: int) -> tuple[float, ...]:
    if given is None:
        widths = np.geomspace(1, max(8, side / 32), 4).round(2)
        return (0.0, *widths[7 * widths <= side].tolist())
    scales = np.atleast_1d(given)
    is_list = scales.ndim == 1 and scales.size > 0 and scales.dtype.kind in "iuf"
    if not (is_list and scales.min() >= 0 and scales.max() <= side):
        raise InputError(
            f"scales={given!r} is not valid; expected None, or widths in pixels from 0 to the "
            f"working size of {side}, such as (0, 1, 2, 4)."
        )
    return tuple(np.unique(scales).astype(float).tolist())
