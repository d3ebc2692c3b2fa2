"""The covariance paper's pixel features and their covariance, in one pass over the pixels.

With I the mean of the channels, a picture's features are `x, y`, the channels, `|Iₓ|, |I_y|, |Iₓₓ|,
|I_yy|`, the gradient's length, and `arctan(|Iₓ| / |I_y|)`. A volume adds z to each group, and the
gradient's angle to the xy plane. x runs along the last array axis, y along the one before.

Features never leave the first-level cache: they are gathered a strip at a time, less a rough mean,
and their products are summed in float32 over a few strips and in float64 beyond.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from morphora.covariance.raw_pixels import prefetch, read_colour, read_grey
from morphora.numerics.arrays import Array
from morphora.numerics.compiled import compiled, inline
from morphora.numerics.lanes import (
    LANES,
    REGISTER_LANES,
    Lanes,
    empty_lanes,
    fill,
    fill_like,
    first,
    in_lanes,
    in_registers,
    inverse_sqrt,
    lane_numbers,
    load,
    store,
    total,
    where,
)

_STRIP = 16  # Vectors of pixels.
_STRIPS_A_SUM = 32
_PARTS = LANES // REGISTER_LANES
_TILE_ROWS = 4 // _PARTS  # Of four sums each. Narrow processors have half as many registers too.
# A gradient below this is rounding: a 16-bit step in one of three channels makes 2.5e-6.
_FLAT = 1e-6
# arcsin(u / √2) / u as a polynomial in u², highest power first. Its error is under 1e-6.
_ARCSINE = (0.00209048, -0.00097495, 0.00529986, 0.01292024, 0.05895544, 0.70710636)
_NOTHING = np.empty((0, 0), np.float32)


class Summary(NamedTuple):
    """The features' mean and covariance, and the least and most of the scaled pixels."""

    mean: Array
    covariance: Array
    least: float
    most: float


def summarize(pixels: Array, mask: Array | None = None, gain: float = 1.0) -> Summary:
    """Describe `gain * pixels`, `(*shape, channels)` of one of `PIXEL_TYPES`, inside a mask.

    The covariance is divided by N - 1, and is not finite if a pixel is not.
    """
    return _run(pixels, mask, gain, _NOTHING)


def pixel_features(pixels: Array) -> Array:
    """Return the features themselves, `(features, *shape)`, as `summarize` computes them."""
    maps = np.empty((_feature_count(pixels), math.prod(pixels.shape[:-1])), np.float32)
    _run(pixels, None, 1.0, maps)
    return maps[_order(pixels.ndim - 1, pixels.shape[-1])].reshape(-1, *pixels.shape[:-1])


def _feature_count(pixels: Array) -> int:
    return int(4 * (pixels.ndim - 1) + pixels.shape[-1])


def _order(ndim: int, channels: int) -> list[int]:
    """List the features' places in the kernel, which keeps those that pictures lack for last."""
    if ndim == 2:
        return [0, 1, *range(8, 8 + channels), 2, 3, 4, 5, 6, 7]
    return [0, 1, 8, *range(12, 12 + channels), 2, 3, 9, 4, 5, 10, 6, 7, 11]


def _run(pixels: Array, mask: Array | None, gain: float, maps: Array) -> Summary:
    *shape, channels = pixels.shape
    depth, height, width = (1, *shape)[-3:]
    laid_out = pixels if channels in (1, 3) else np.moveaxis(pixels, -1, 0)
    raw = np.ascontiguousarray(laid_out).reshape(-1).view(np.uint8)
    raw.flags.writeable = False  # Some images are read-only, and one type compiles once.
    weights = _NOTHING if mask is None else mask.reshape(-1, width).astype(np.float32, order="C")
    rows = np.arange(depth * height) if mask is None else np.flatnonzero(weights.any(axis=1))
    count = _feature_count(pixels)
    padded = -(-(count + 1) // 4) * 4
    layout = (len(shape), depth, height, width, channels, pixels.itemsize)
    cache = empty_lanes((9, channels + 1, -(-width // LANES) + 2), np.float32)
    work = empty_lanes((_STRIP + padded + 2, padded), np.float32)
    cache.fill(0)
    work.fill(0)
    mean, covariance = np.empty(count), np.empty((count, count))
    ends = _summarize(raw, layout, float(gain), weights, rows, cache, work, maps, mean, covariance)
    order = _order(len(shape), channels)
    return Summary(mean[order], covariance[order][:, order], *ends)


@compiled
def _summarize(
    raw: Array,
    layout: tuple[int, ...],
    gain: float,
    weights: Array,
    rows: Array,
    cache: Array,
    work: Array,
    maps: Array,
    mean: Array,
    covariance: Array,
) -> tuple[float, float]:
    """Go over a few rows for a rough mean, then over all. Feature 0 is the pixel's weight."""
    _, depth, height, width, _, itemsize = layout
    lanes = in_lanes(work)
    strip, products, centre, ends = lanes[:_STRIP], lanes[_STRIP:-2], lanes[-2], lanes[-1]
    vectors = cache.shape[2] - 2
    held = np.full(len(cache), -1)
    spare = np.zeros((width + LANES) * 3 * itemsize, np.uint8)
    sums = np.empty(products.shape)
    for step in (len(rows) // 4 + 1, 1):
        sums.fill(0)
        filled = strips = 0
        for turn in range(step // 2, len(rows), step):
            row = rows[turn]
            z, y = divmod(row, height)
            around = (
                row,
                row - (y > 0),
                row + (y < height - 1),
                row - height * (z > 0),
                row + height * (z < depth - 1),
            )
            for line in around:
                if held[_slot(line, height)] != line:
                    held[_slot(line, height)] = line
                    _read_row(raw, layout, gain, line, spare, cache[_slot(line, height)], ends)
            done = 0
            while done < vectors:
                run = strip[filled : filled + vectors - done]
                _write_features(raw, layout, around, done, cache, centre, run)
                _finish_run(
                    row * width + done * LANES, (row + 1) * width, weights, centre, run, maps
                )
                done, filled = done + len(run), filled + len(run)
                is_last = turn + step >= len(rows) and done == vectors
                if filled == _STRIP or is_last:
                    _add_products(strip[:filled], products)
                    filled, strips = 0, strips + 1
                    if strips % _STRIPS_A_SUM == 0 or is_last:
                        _flush(products, sums)
        for k in range(len(mean)):
            mean[k] = work[-2, k + 1, 0] + sums[0, k + 1] / sums[0, 0]
            centre[k + 1] = fill(mean[k])
    for i in range(len(mean)):
        for j in range(i, len(mean)):
            scatter = sums[i + 1, j + 1] - sums[0, i + 1] * sums[0, j + 1] / sums[0, 0]
            covariance[i, j] = covariance[j, i] = scatter / max(sums[0, 0] - 1, 1)
    least = most = 0.0
    for lane in range(LANES):
        least, most = min(least, work[-1, 0, lane]), max(most, work[-1, 1, lane])
    return least, most


@inline
def _slot(row: int, height: int) -> int:
    """Say where the cache holds a row, so that it never evicts one of its four neighbours."""
    z, y = divmod(row, height)
    return z % 3 * 3 + y % 3


@compiled
def _read_row(
    raw: Array, layout: tuple[int, ...], gain: float, row: int, spare: Array, slot: Array, ends: Any
) -> None:
    """Fill a slot with a row's intensity and channels, from its second vector on."""
    _, depth, height, width, channels, itemsize = layout
    planes = in_lanes(slot)
    least, most = ends[0], ends[1]
    pixel_bytes = itemsize * (3 if channels == 3 else 1)
    for channel in range(1 if channels == 3 else channels):
        start = (channel * depth * height + row) * width * pixel_bytes
        source = raw[start:]
        if len(source) < (width + LANES) * pixel_bytes:  # Whole vectors would pass the end.
            for index in range(width * pixel_bytes):
                spare[index] = source[index]
            source = spare
        for vector in range(1, planes.shape[1] - 1):
            start = (vector - 1) * LANES * pixel_bytes
            if channels == 3:
                red, green, blue = read_colour(source, start, itemsize)
                red, green, blue = red * gain, green * gain, blue * gain
                planes[1, vector], planes[2, vector], planes[3, vector] = red, green, blue
                planes[0, vector] = (red + green + blue) * (1 / 3)
                least = min(least, min(min(red, green), blue))
                most = max(most, max(max(red, green), blue))
            else:
                value = read_grey(source, start, itemsize) * gain
                planes[channel + 1, vector] = value
                planes[0, vector] = where(first(channel * LANES), planes[0, vector], 0.0) + (
                    value * (1 / channels)
                )
                least, most = min(least, value), max(most, value)
    ends[0], ends[1] = least, most
    slot[0, 0, LANES - 1] = slot[0, 1, 0]
    slot[0, 1 + width // LANES, width % LANES] = slot[
        0, 1 + (width - 1) // LANES, (width - 1) % LANES
    ]


@compiled
def _write_features(
    raw: Array, layout: tuple[int, ...], around: Any, done: int, cache: Array, centre: Any, run: Any
) -> None:
    """Write the features, less `centre`, of a row's vectors from number `done` on."""
    ndim, depth, height, width, channels, itemsize = layout
    lines = in_lanes(cache)[:, :, done + 1 :]
    planes = lines[_slot(around[0], height)]
    here = planes[0]
    above, below = lines[_slot(around[1], height), 0], lines[_slot(around[2], height), 0]
    start = (_slot(around[0], height) * (channels + 1) * cache.shape[2] + done + 1) * LANES
    z, y = divmod(around[0], height)
    pixel_bytes = itemsize * (3 if channels == 3 else 1)
    coming = ((around[0] + 2) * width + done * LANES) * pixel_bytes
    x, down = lane_numbers() + done * LANES, y / height - centre[2]
    for vector in range(len(run)):
        left = load(cache, start + vector * LANES - 1, first(LANES))
        right = load(cache, start + vector * LANES + 1, first(LANES))
        slope_x, bend_x = _differences(left, here[vector], right)
        slope_y, bend_y = _differences(above[vector], here[vector], below[vector])
        length, angle = _polar(slope_x, slope_y)
        out = run[vector]
        out[0], out[1], out[2] = fill(1.0), x * (1 / width) - centre[1], down
        out[3], out[4] = slope_x - centre[3], slope_y - centre[4]
        out[5], out[6] = bend_x - centre[5], bend_y - centre[6]
        out[7], out[8] = length - centre[7], angle - centre[8]
        x += LANES
        for offset in range(0, LANES * pixel_bytes, 64):
            prefetch(raw, coming + offset)
        coming += LANES * pixel_bytes
    if ndim == 3:
        before, after = lines[_slot(around[3], height), 0], lines[_slot(around[4], height), 0]
        for vector in range(len(run)):
            out = run[vector]
            slope_z, bend_z = _differences(before[vector], here[vector], after[vector])
            length, angle = _polar(slope_z, out[7] + centre[7])
            out[7], out[9] = length - centre[7], z / depth - centre[9]
            out[10], out[11], out[12] = (
                slope_z - centre[10],
                bend_z - centre[11],
                angle - centre[12],
            )
    for channel in range(1, channels + 1):
        values, rough = planes[channel], centre[4 * ndim + channel]
        for vector in range(len(run)):
            run[vector, 4 * ndim + channel] = values[vector] - rough


@inline
def _finish_run(start: int, end: int, weights: Array, centre: Any, run: Any, maps: Array) -> None:
    """Copy features to `maps`, if any, and zero those beyond the row's end or outside the mask."""
    for k in range(len(maps)):
        for vector in range(len(run)):
            place = start + vector * LANES
            value = run[vector, k + 1] + centre[k + 1]
            store(maps, k * maps.shape[1] + place, value, first(end - place))
    for vector in range(0 if weights.size else min((end - start) // LANES, len(run)), len(run)):
        inside = first(end - start - vector * LANES)
        if weights.size:
            inside &= load(weights, start + vector * LANES, inside) > 0.0
        for k in range(run.shape[1]):
            run[vector, k] = where(inside, run[vector, k], 0.0)


@inline
def _differences(before: Lanes, here: Lanes, after: Lanes) -> tuple[Lanes, Lanes]:
    return abs(after - before) * 0.5, abs(after + before - here * 2.0)


@inline
def _polar(opposite: Lanes, adjacent: Lanes) -> tuple[Lanes, Lanes]:
    """Return the length of a vector and `arctan(opposite / adjacent)`, which is 0 if it is flat.

    Measured from the diagonal, the angle is an arcsine, so one inverse root serves both.
    """
    squared = opposite * opposite + adjacent * adjacent
    inverse = inverse_sqrt(squared + _FLAT**4)
    lean = (opposite - adjacent) * inverse
    series = fill(_ARCSINE[0])
    for index in range(1, len(_ARCSINE)):
        series = series * (lean * lean) + _ARCSINE[index]
    return squared * inverse, where(squared > _FLAT**2, series * lean + math.pi / 4, 0.0)


@compiled
def _add_products(strip: Any, products: Any) -> None:
    """Add to the upper triangle of `products`, in tiles whose sums stay in registers."""
    values, sums = in_registers(strip), in_registers(products)
    for top in range(0, len(products), 4):
        for part in range(_PARTS):
            _add_tile(values, sums, part, top, top, True)
            for left in range(top + 4, len(products), 4):
                for row in range(top, top + 4, _TILE_ROWS):
                    _add_tile(values, sums, part, row, left, False)


@inline
def _add_tile(values: Any, sums: Any, part: int, top: int, left: int, is_diagonal: bool) -> None:
    """The compiler leaves out the products that are never stored."""
    zero = fill_like(sums[0, 0, 0], 0.0)
    one = two = three = four = (zero, zero, zero, zero)
    for index in range(len(values)):
        down, across = values[index, top:], values[index, left:]
        row = across[0, part], across[1, part], across[2, part], across[3, part]
        one, two = _plus(one, down[0, part], row), _plus(two, down[1, part], row)
        if is_diagonal or _TILE_ROWS == 4:
            three, four = _plus(three, down[2, part], row), _plus(four, down[3, part], row)
    for i, tile_row in enumerate((one, two, three, four)):
        for j in range(4):
            if j >= i if is_diagonal else i < _TILE_ROWS:
                sums[top + i, left + j, part] += tile_row[j]


@inline
def _plus(sums: Any, scale: Lanes, values: Any) -> tuple[Lanes, ...]:
    return (
        sums[0] + scale * values[0],
        sums[1] + scale * values[1],
        sums[2] + scale * values[2],
        sums[3] + scale * values[3],
    )


@inline
def _flush(products: Any, sums: Array) -> None:
    for i in range(len(sums)):
        for j in range(i, len(sums)):
            sums[i, j] += total(products[i, j])
            products[i, j] = fill(0.0)
