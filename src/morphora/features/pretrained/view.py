"""An image as a network's pooled tokens, and as the covariance of its patch tokens."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from morphora.features.explanation import EvidenceMap, summing_to
from morphora.features.image_views import ImageView
from morphora.features.pooling import unpool
from morphora.features.pretrained.framing import Framing
from morphora.features.pretrained.network import Layout, network
from morphora.features.texture.chart import Chart, fit_chart, moments_of
from morphora.features.texture.responses import mask_box
from morphora.features.view import (
    Block,
    Blocks,
    Effect,
    Options,
    Unlabelled,
    blocks_of,
    in_batches,
)
from morphora.images.channels import as_viewed
from morphora.images.contrast import stretch_contrast
from morphora.images.decoded import measure_once
from morphora.images.image import Image, ImageHandle
from morphora.images.intensity import IntensityRule
from morphora.images.preparation import Preparation
from morphora.images.resample import reorient
from morphora.learning.learners.projection import normals
from morphora.messages.errors import InputError
from morphora.numerics.arrays import Array

_BLOCKS = blocks_of("pretrained", "tokens", "covariance")
_TOKENS, _COVARIANCE = _BLOCKS
_BATCH = 8


@dataclass(frozen=True)
class Embedder:
    """Shows an image to a network.

    Attributes
    ----------
    source, digest
        Where the weights are, and which they must be.
    is_masked
        Whether an image is cut to its mask's box, as all training images had masks.
    framing, layout
        What the network takes, and what it gives.
    intensity
        The user's scale or window. Without one, an image of over 8 bits has its contrast stretched.
    cuts
        A volume is shown as the slices at these shares of each axis.
    directions
        Patch tokens are projected onto so many random directions for their covariance.
    """

    source: str = field(compare=False)
    digest: str
    ndim: int
    is_masked: bool
    framing: Framing
    layout: Layout
    intensity: IntensityRule | None = None
    cuts: tuple[float, ...] = (0.35, 0.65)
    directions: int = 48

    def __call__(self, image: Image) -> tuple[Array, Array]:
        """Return any class token beside the mean patch token, and the patches' moments."""
        whole, patches = self.tokens(image)
        features = self.project(patches)
        shares = np.full(len(patches), 1 / len(patches), np.float32)
        return np.append(whole, patches.mean(axis=0)), moments_of(features, shares)

    def project(self, patches: Array) -> Array:
        return np.asarray((patches @ normals("patches", patches.shape[1], self.directions)).T)

    def prepare(self, image: Image) -> Image:
        """Return an image upright, cut to any mask's box, and on the scale 0-1."""
        if image.ndim != self.ndim or (self.is_masked and image.mask is None):
            raise InputError(
                f"The image has the shape {image.shape}; expected a {self.ndim}-D "
                f"image{' with a mask' * self.is_masked}, as in training."
            )
        image = reorient(image)
        planes = image.planes.copy()
        if rule := self.intensity:
            image = rule.in_own_units(image)
            pixels = image.pixels.reshape(1, *image.shape, -1)
            mask = image.mask if self.is_masked else None
            planes = np.moveaxis(rule(pixels, image.bit_range, mask)[0], -1, 0)
        elif image.bit_range != 255:
            stretch_contrast(planes, image.mask if self.is_masked else None)
        if self.is_masked:
            planes = (planes * image.mask)[:, *mask_box(image)]
        # The network has three inputs. Three stains lose less in one each than in their mean.
        inputs = planes if len(planes) == 3 else planes.mean(axis=0, keepdims=True)
        return Image(inputs.clip(0, 1), channel_axis=0)

    def tokens(self, image: Image) -> tuple[Array, Array]:
        """Return the class token, as a mean over slices, and all patch tokens as rows."""
        loaded = network(self.source)
        if loaded.digest != self.digest:
            raise InputError(
                f"{self.source} has other weights than the model was fitted with; expected those "
                f"whose digest starts with {self.digest[:12]}. Name them with "
                "--pretrained or set_params(pretrained=...), or fit again."
            )
        planes = self.prepare(image).planes
        slices = [planes]
        if self.ndim == 3:
            places = [
                (axis, int(cut * planes.shape[axis])) for axis in (1, 2, 3) for cut in self.cuts
            ]
            slices = [planes.take(place, axis) for axis, place in places]
        whole, patches = loaded.tokens(np.stack(list(map(self.framing, slices))), self.layout)
        return whole.mean(axis=0), patches.reshape(-1, patches.shape[-1])


@dataclass(frozen=True, eq=False)
class PretrainedView(ImageView):
    """`scales` gives each pooled token's entry a deviation of 1."""

    embedder: Embedder
    scales: Array
    chart: Chart

    @classmethod
    def fit(cls, sample: Unlabelled[ImageHandle], options: Options) -> tuple[Self, Blocks] | None:
        if options.pretrained is None:
            return None
        source, images = source_of(options.pretrained), sample.subjects
        is_masked = all(image.is_masked for image in images)
        rule = None
        if not isinstance(options.intensity, str) or options.intensity != "auto":
            rule = Preparation.fit(images, intensity=options.intensity).intensity
        ndim = as_viewed(images[0]).ndim
        loaded = network(source)
        framing = loaded.framing()
        if is_masked or ndim == 3:  # A mask's box and a volume's slices are crops already.
            framing = framing.uncropped()
        layout = loaded.layout(framing)
        embedder = Embedder(source, loaded.digest, ndim, is_masked, framing, layout, rule)
        found = _summaries(embedder, images)
        chart, vectors = fit_chart(found[_COVARIANCE])
        scales = 1 / (found[_TOKENS].std(axis=0) + np.float32(1e-6))
        return cls(embedder, scales, chart), {
            _TOKENS: found[_TOKENS] * scales,
            _COVARIANCE: vectors,
        }

    @property
    def blocks(self) -> dict[str, Block]:
        return _BLOCKS

    @property
    def learns_from_distortions(self) -> bool:
        """The network is too slow for that, and was trained to ignore them."""
        return False

    def with_files_from(self, options: Options) -> Self:
        if options.pretrained is None:
            return self
        return replace(self, embedder=replace(self.embedder, source=source_of(options.pretrained)))

    def features(
        self, images: list[ImageHandle], names: Collection[str], n_jobs: int | None
    ) -> Blocks:
        found = _summaries(self.embedder, images)
        vectors = self.chart.vectors(found[_COVARIANCE])
        return {_TOKENS: found[_TOKENS] * self.scales, _COVARIANCE: vectors}

    def locate(self, image: ImageHandle, effects: Mapping[str, Effect]) -> EvidenceMap | None:
        """Map what each patch of a picture adds. A volume is seen in too few slices for a map."""
        if self.embedder.ndim == 3:
            return None
        loaded = as_viewed(image)
        shown, patches = self.embedder.prepare(loaded), self.embedder.tokens(loaded)[1]
        shares, values = np.full(len(patches), 1 / len(patches)), np.zeros(shown.shape)
        framing = self.embedder.framing
        start, end = framing.window(shown.shape)
        seen = values[*map(slice, np.floor(start).astype(int), np.ceil(end).astype(int))]
        rows = round((len(patches) * framing.size[0] / framing.size[1]) ** 0.5)
        if len(patches) % rows:
            return None  # The tokens lie on no grid.
        for name, effect in effects.items():
            if name == _TOKENS:
                pull = (effect.gradient * self.scales)[-patches.shape[1] :]
                cells = (patches - patches.mean(axis=0)) @ pull
            else:
                features = self.embedder.project(patches)
                cells = self.chart.influences(features, shares, effect.gradient)
            seen += summing_to(effect.share, unpool(cells.reshape(rows, -1), seen.shape))
        return EvidenceMap("pretrained", shown, values)

    def describe(self) -> list[str]:
        return [
            f"Images are also shown to the network {self.embedder.source}. The model needs those "
            f"weights, whose digest starts with {self.embedder.digest[:12]}.",
            self.embedder.framing.describe(),
        ]


def source_of(given: Any) -> str:
    return str(Path(given).resolve()) if Path(given).is_dir() else str(given)


def _summaries(embedder: Embedder, images: list[ImageHandle]) -> Blocks:
    def work(batch: list[ImageHandle]) -> Blocks:
        pooled, moments = zip(*(measure_once(embedder, image) for image in batch), strict=True)
        return {_TOKENS: np.stack(pooled), _COVARIANCE: np.stack(moments)}

    # PyTorch has threads of its own.
    return in_batches(work, images, _BATCH, 1, "Running the network")
