"""What the viewer shows: grounds, of which the reader chooses one, and overlays on top of them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import PIL.Image
from matplotlib.colors import to_rgb

from morphora.images.image import Image
from morphora.images.outline import Outline
from morphora.numerics.arrays import Array
from morphora.report.parts.canvas import OUTLINES, TINT
from morphora.report.parts.slices import DIMMED, Window, shows_colour, window_of

# Takes the slice that is being drawn from a map on the image's grid, upright as on the page.
Cut = Callable[[Array], Array]

_MOST_SWITCHES = 16
_LINE_PIXELS = 400  # Outlines are traced on about this many pixels, to make them thin.
_TINT_STEPS = 31
_FILL_OPACITY = 90


@dataclass(frozen=True)
class Layer:
    """A named picture of each slice. `draw` takes a cut and the most pixels for a side.

    It returns None for a slice in which there is nothing to see. `colour` goes into the key.
    """

    name: str
    draw: Callable[[Cut, int], PIL.Image.Image | None]
    colour: str = ""
    is_on: bool = True


def shades(name: str, values: Callable[[Cut], Array]) -> Layer:
    """Make a ground from greys or colours that run from 0 to 1."""

    def draw(cut: Cut, side: int) -> PIL.Image.Image:
        levels = np.rint(255 * np.clip(values(cut), 0, 1)).astype(np.uint8)
        return _within(PIL.Image.fromarray(levels), side)

    return Layer(name, draw)


def ground(image: Image, window: Window | None = None, dim: bool = False) -> Layer:
    """Show an image as `Slices.show` does."""
    low, high = window or window_of(image)

    def values(cut: Cut) -> Array:
        pixels = cut(image.pixels).astype(np.float32)
        if pixels.ndim == 3:
            is_colour = shows_colour(image) and not dim
            pixels = pixels[..., :3] if is_colour else pixels[..., :3].mean(axis=-1)
        return np.asarray((pixels - low) / ((high - low) * (DIMMED if dim else 1)))

    return shades("Image", values)


def tint(name: str, values: Array, limit: float, is_on: bool = True) -> Layer:
    """Lay a signed map over the image: blue below zero, orange above, and clear between."""
    palette = TINT(np.linspace(0, 1, 2 * _TINT_STEPS + 1), bytes=True)

    def draw(cut: Cut, side: int) -> PIL.Image.Image | None:
        shares = _reduced(np.clip(cut(values) / limit, -1, 1), side)
        steps = np.rint(np.nan_to_num(shares) * _TINT_STEPS)
        return _indexed(steps + _TINT_STEPS, palette) if steps.any() else None

    return Layer(name, draw, is_on=is_on)


def edges(name: str, labels: Array, colour: str, is_on: bool = True) -> Layer:
    """Trace the edge of a set of voxels, or of all the structures in a label map, in one colour."""
    return Layer(name, partial(_trace, lambda cut: cut(labels), colour), colour, is_on)


def colours_of(numbers: Sequence[int], colours: Sequence[str] = OUTLINES) -> dict[int, str]:
    """Give a number the same colour from picture to picture, unless two would then share one."""
    places = [(number - 1) % len(colours) for number in numbers]
    if len(numbers) <= len(colours) and len(set(places)) < len(places):
        places = list(range(len(numbers)))
    return {number: colours[place] for number, place in zip(numbers, places, strict=True)}


def structures(outline: Outline, colours: Mapping[int, str] | None = None) -> list[Layer]:
    """Trace each structure in a layer of its own, or all in one if there are very many."""
    numbers = outline.numbers()
    if len(numbers) > _MOST_SWITCHES:
        return [edges(f"{len(numbers):,} structures", outline.labels, OUTLINES[0])]
    colours = colours or colours_of(numbers)

    def inside(number: int, cut: Cut) -> Array:
        whole = outline.overlaps.get(number)
        return cut(outline.labels) == number if whole is None else cut(whole)

    return [
        Layer(outline.name(k), partial(_trace, partial(inside, k), colours[k]), colours[k])
        for k in numbers
    ]


def filled(name: str, labels: Array, colours: Mapping[int, str]) -> Layer:
    """Shade each structure in its colour, so that outlines can be compared with it."""
    numbers, kinds = np.array([0, *sorted(colours)]), list(dict.fromkeys(colours.values()))
    places = np.array([0, *(1 + kinds.index(colours[k]) for k in numbers[1:])], np.uint8)
    palette = np.array([(0, 0, 0, 0), *(_rgba(colour, _FILL_OPACITY) for colour in kinds)])

    def draw(cut: Cut, side: int) -> PIL.Image.Image | None:
        own = _thinned(cut(labels), side)
        if not own.any():
            return None
        # Enlarged here, since a browser would blur the voxels' borders.
        scale = max(1, _LINE_PIXELS // 2 // max(own.shape))
        indices = places[np.searchsorted(numbers, own)]
        return _indexed(indices.repeat(scale, 0).repeat(scale, 1), palette)

    return Layer(name, draw)


def _trace(
    values: Callable[[Cut], Array], colour: str, cut: Cut, side: int
) -> PIL.Image.Image | None:
    """Draw a line just inside each structure's border, so that neighbours do not hide it."""
    labels = _thinned(values(cut), side)
    if not labels.any():
        return None
    # Each axis has its own scale, so that lines between thick slices are thin too.
    scales = [max(1, round(_LINE_PIXELS / length)) for length in labels.shape]
    lines = np.zeros(np.multiply(labels.shape, scales), np.uint8)
    padded = np.pad(labels, 1)
    for canvas, own, (tall, wide) in (lines, padded, scales), (lines.T, padded.T, scales[::-1]):
        before, inner, after = own[:-2, 1:-1], own[1:-1, 1:-1], own[2:, 1:-1]
        for is_border, edge in (inner != before, 0), (after == 0, tall - 1):
            rows, columns = np.nonzero((inner != 0) & is_border)
            canvas[rows[:, None] * tall + edge, columns[:, None] * wide + np.arange(wide)] = 1
    return _indexed(lines, np.array([(0, 0, 0, 0), _rgba(colour, 255)]))


def _thinned(labels: Array, side: int) -> Array:
    """Shrink a label map by the maximum of each block, so that no small structure vanishes."""
    for axis, length in enumerate(labels.shape):
        if length > side:
            labels = np.maximum.reduceat(labels, np.arange(side) * length // side, axis)
    return labels


def _reduced(values: Array, side: int) -> Array:
    return np.asarray(_within(PIL.Image.fromarray(values.astype(np.float32)), side))


def _within(picture: PIL.Image.Image, side: int) -> PIL.Image.Image:
    size = min(picture.width, side), min(picture.height, side)
    return picture.resize(size, PIL.Image.Resampling.BOX)


def _indexed(indices: Array, palette: Array) -> PIL.Image.Image:
    picture = PIL.Image.fromarray(indices.astype(np.uint8, copy=False))
    picture.putpalette(palette.astype(np.uint8).tobytes(), "RGBA")
    return picture


def _rgba(colour: str, opacity: int) -> tuple[int, ...]:
    return (*(round(255 * share) for share in to_rgb(colour)), opacity)
