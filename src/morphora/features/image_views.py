"""Giving a view of single images each image of a subject, each structure, or all as channels."""

from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from morphora.features.close_up import has_small_outlines
from morphora.features.explanation import EvidenceMap
from morphora.features.sources import (
    ALL_STRUCTURES,
    Source,
    distinct_names,
    image_names,
    load_some,
    named_images,
)
from morphora.features.view import (
    Block,
    BlockMaker,
    Blocks,
    Effect,
    Options,
    Unlabelled,
    View,
    ViewFit,
)
from morphora.images.image import ImageHandle
from morphora.images.subject import Subject

# With more structures than this, each is too small a part of the whole for a texture of its own.
_MOST_STRUCTURES = 6


class ImageView(BlockMaker):
    """Like `View`, but it is given one image of each subject, and need not name its features."""

    @abstractmethod
    def features(
        self, images: list[ImageHandle], names: Collection[str], n_jobs: int | None
    ) -> Blocks: ...

    @abstractmethod
    def locate(self, image: ImageHandle, effects: Mapping[str, Effect]) -> EvidenceMap | None: ...


ImageViewFit = Callable[[Unlabelled[ImageHandle], Options], tuple[ImageView, Blocks] | None]


@dataclass(frozen=True, eq=False)
class SourceView(View):
    """A view of single images, fed from one source."""

    view: ImageView
    source: Source

    @property
    def blocks(self) -> dict[str, Block]:
        own = self.view.blocks.items()
        return {self.source.named(name): replace(block, source=self.source) for name, block in own}

    @property
    def learns_from_distortions(self) -> bool:
        return self.view.learns_from_distortions

    def with_files_from(self, options: Options) -> Self:
        return replace(self, view=self.view.with_files_from(options))

    def features(
        self, subjects: list[Subject], names: Collection[str], n_jobs: int | None
    ) -> Blocks:
        wanted = [self._own_names[name] for name in names]
        blocks = self.view.features(list(map(self.source, subjects)), wanted, n_jobs)
        return {self.source.named(name): block for name, block in blocks.items()}

    def locate(self, subject: Subject, effects: Mapping[str, Effect]) -> EvidenceMap | None:
        own = {self._own_names[name]: effect for name, effect in effects.items()}
        found = self.view.locate(self.source(subject), own)
        return found and replace(found, name=self.source.label)

    def describe(self) -> list[str]:
        return self._about_source(self.view.describe())

    def describe_resolution(self) -> list[str]:
        return self._about_source(self.view.describe_resolution())

    def _about_source(self, sentences: list[str]) -> list[str]:
        label = self.source.label
        return [f"For {label}: {line}" if label else line for line in sentences]

    @property
    def _own_names(self) -> dict[str, str]:
        return {self.source.named(name): name for name in self.view.blocks}


def each_image(fit: ImageViewFit) -> ViewFit:
    """Repeat a view for each named image."""
    return _for_each_source(
        fit, lambda subjects: (Source((name,)) for name in image_names(subjects))
    )


def each_structure(fit: ImageViewFit) -> ViewFit:
    """Repeat a view for each structure that the subjects all have, in images that have several."""
    return _for_each_source(fit, _structures)


def each_outline(fit: ImageViewFit) -> ViewFit:
    """Repeat a view within the outline of each image whose label map is a small part of it."""
    return _for_each_source(fit, _outlines)


def aligned_images(fit: ImageViewFit) -> ViewFit:
    """Give a view the images that share one grid, as the channels of one image."""
    return _for_each_source(fit, _aligned_sources)


def _for_each_source(
    fit: ImageViewFit, sources: Callable[[list[Subject]], Iterable[Source]]
) -> ViewFit:
    def fit_each(sample: Unlabelled[Subject], options: Options) -> list[tuple[View, Blocks]]:
        views: list[tuple[View, Blocks]] = []
        for source in sources(sample.subjects):
            images = list(map(source, sample.subjects))
            own = Unlabelled(images, sample.groups, sample.n_jobs, sample.random_state)
            if fitted := fit(own, options):
                view, blocks = fitted
                named = {source.named(name): block for name, block in blocks.items()}
                views.append((SourceView(view, source), named))
        return views

    return fit_each


def _outlines(subjects: list[Subject]) -> Iterable[Source]:
    for name in image_names(subjects):
        images = named_images(subjects, name)
        if all(each.is_outlined for each in images) and has_small_outlines(images):
            yield Source((name,), ALL_STRUCTURES, "outline")


def _structures(subjects: list[Subject]) -> Iterable[Source]:
    for name in image_names(subjects):
        shared: set[int] | None = None
        names: dict[int, str] = {}
        for image in load_some(named_images(subjects, name)):
            own = set() if image.outline is None else set(image.outline.numbers())
            if image.outline is None or not (shared := own if shared is None else shared & own):
                shared = None
                break
            names |= image.outline.names
        if shared and 2 <= len(shared) <= _MOST_STRUCTURES:
            names = distinct_names(shared, names)
            yield from (Source((name,), k, names.get(k, "")) for k in sorted(shared))


def _aligned_sources(subjects: list[Subject]) -> Iterable[Source]:
    names = image_names(subjects)
    if len(names) < 2:
        return
    groups: dict[bytes, list[str]] = {}
    for name in names:
        some = load_some(named_images(subjects, name))
        grids = [[*image.shape, *image.to_world.ravel()] for image in some]
        groups.setdefault((np.round(grids, 2) + 0).tobytes(), []).append(name)
    yield from (Source(tuple(group)) for group in groups.values() if len(group) > 1)
