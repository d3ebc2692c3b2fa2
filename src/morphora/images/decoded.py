"""Decoding each file once, however many passes a fit makes over it.

Decoded pixels are kept exactly, in the smallest type that holds them: in memory while they are few,
and then in a temporary file without a name, which the system removes even if the process is killed.
If the disk has no room, files are decoded again, and nothing else changes.

An image, decoded or in memory, can also keep what was computed from it alone, so that the folds of
a cross-validation share that work. See `recall`. Each worker of a cluster keeps a store of its own.
"""

import copy
import shutil
import tempfile
import threading
import uuid
import weakref
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from morphora.images.channels import as_viewed
from morphora.images.handles import as_handle, is_image
from morphora.images.image import Image, ImageHandle, ImageLike
from morphora.images.subject import Subject
from morphora.images.wrapper import Wrapper
from morphora.numerics.arrays import Array
from morphora.shapes.shape import ShapeHandle
from morphora.workers.shelves import is_sending, shelf, shelves

Result = TypeVar("Result")
Sample = TypeVar("Sample")

# Little, since the system keeps the file in its cache anyway while memory is free.
MEMORY_BYTES = 2**23
# Others need the disk too, and on some systems the temporary folder is itself in memory.
SHARE_OF_FREE_DISK = 0.25


@contextmanager
def decoded_once(samples: Sequence[Sample], result_bytes: int = 0) -> Iterator[list[Sample]]:
    """Give the samples with each lazy image wrapped, so that only its first `load` decodes it.

    Until the block ends, `recall` may keep large results, up to `result_bytes` in all.
    """
    with _opened(result_bytes) as store:
        yield [_wrapped(sample, store, False) for sample in samples]


@contextmanager
def shared_work(samples: Iterable[Any], result_bytes: int) -> Iterator[tuple[list[Any], list[Any]]]:
    """Give the samples as `decoded_once` does, and again with images in memory wrapped as well.

    The first list is for any model. The second is for those that take handles, and `recall`.
    """
    with _opened(result_bytes) as store:
        decoded = [_wrapped(sample, store, False) for sample in samples]
        yield decoded, [_wrapped(sample, store, True) for sample in decoded]


@contextmanager
def _opened(result_bytes: int) -> Iterator["_Store"]:
    with _Store(result_bytes, uuid.uuid4().hex) as store, shelves(store.shelf):
        yield store


def _wrapped(sample: Any, store: "_Store", in_memory: bool) -> Any:
    if isinstance(sample, Subject):
        return sample.map(lambda image: _wrapped(image, store, in_memory))
    if isinstance(sample, Recalling) and not sample.store.is_open:
        return _wrapped(sample.source, store, in_memory)
    if isinstance(sample, Recalling | ShapeHandle):
        return sample
    if is_image(sample) and not isinstance(sample, Image):
        return Decoded(as_handle(sample), store)
    return Recalling(as_handle(sample), store) if in_memory else sample


def recall(
    image: ImageHandle,
    key: Hashable,
    compute: Callable[[], Result],
    size: Callable[[Result], int] | None = None,
) -> Result:
    """Compute something of one image, or return what was computed for it under an equal key.

    The key must hold everything that the result depends on, apart from this image. A fold then
    gets only what it would have computed itself, and nothing that another fold has learnt. The
    result is shared, so it must not be changed. For a result that is more than a few numbers,
    `size` counts its bytes, and it is kept only if there is room. Nothing is kept beyond the block
    that wrapped the image, since its file may change after that.
    """
    return image.recalled(key, compute, size)


def measure_once(measure: Callable[[Image], Result], image: ImageLike) -> Result:
    """Take a few numbers of an image, or recall what an equal function gave."""
    return as_handle(image).recalled(measure, lambda: measure(as_viewed(image)))


class Recalling(Wrapper):
    """An image that keeps what `recall` computes. It is pickled as the image that it wraps."""

    def __init__(self, source: ImageHandle, store: "_Store") -> None:
        self.source, self.store = source, store
        self._turn, self._name = threading.RLock(), uuid.uuid4().int

    def load(self) -> Image:
        return self.source.load()

    @property
    def bare(self) -> ArrayLike | None:
        return self.source.bare

    def recalled(
        self,
        key: Hashable,
        compute: Callable[[], Result],
        size: Callable[[Result], int] | None = None,
    ) -> Result:
        """A second thread waits for the first one's result."""
        with self._turn:
            if (found := self.store.results.get((self._name, key), self)) is not self:
                return cast(Result, found)
            result: Result = self.source.recalled(key, compute, size)
            self.store.keep((self._name, key), result, size(result) if size else 0)
            return result

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.asarray(self.load() if self.bare is None else self.bare, dtype=dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return copy.copy, (self.source,)


class Decoded(Recalling):
    """A lazy image that also keeps its pixels in the store."""

    _kept: tuple[Image, dict[str, "_Place"]] | None = None

    def load(self) -> Image:
        if self._kept is not None:
            corner, places = self._kept
            with suppress(OSError):
                return corner.with_arrays({k: self.store.get(at) for k, at in places.items()})
        image = self.source.load()
        with suppress(OSError):
            self._keep(image)
        return image

    def has_colour(self) -> bool:
        may_have = self._kept is None or self._kept[0].is_colour
        return may_have and measure_once(Image.has_colour, self)

    def _keep(self, image: Image) -> None:
        """Store the arrays. An image of the first pixel alone holds all else that is known."""
        arrays, first = image.arrays(), (slice(1),) * image.ndim
        places = {
            name: self.store.put(values, image.bit_range if name == "pixels" else None)
            for name, values in arrays.items()
        }
        self._kept = image.with_arrays({k: v[first].copy() for k, v in arrays.items()}), places

    def __reduce__(self) -> tuple[Any, ...]:
        if not is_sending.get():
            return super().__reduce__()
        return _on_worker, (self.source, self._name, self.store.shelf, self.store.result_bytes)


def _on_worker(source: ImageHandle, name: int, shelf_name: str, result_bytes: int) -> ImageHandle:
    """Return this worker's own decoded image. One that has just joined has no shelf yet."""
    if (kept := shelf(shelf_name)) is None:
        return source
    if _Store not in kept:
        kept[_Store] = store = _Store(result_bytes, shelf_name)
        weakref.finalize(kept, store.__exit__, None, None, None)
    image = kept.setdefault(name, Decoded(source, kept[_Store]))
    return cast(Decoded, image)


class _Place(NamedTuple):
    offset: int
    shape: tuple[int, ...]
    packed_type: np.dtype[Any]
    given_type: np.dtype[Any]
    divisor: int | None


class _Store(tempfile.SpooledTemporaryFile[bytes]):
    """Arrays end to end, for any thread. It raises `OSError` when it is full or closed.

    It also holds the images' `results`, in memory, while it `is_open`.
    """

    def __init__(self, result_bytes: int, shelf: str) -> None:
        super().__init__(MEMORY_BYTES)
        self.result_bytes, self.shelf = result_bytes, shelf
        self.results: dict[Hashable, Any] = {}
        self.is_open, self._result_room = True, result_bytes
        self._lock, self._size, self._room = threading.Lock(), 0, MEMORY_BYTES
        with suppress(OSError):
            self._room += int(SHARE_OF_FREE_DISK * shutil.disk_usage(tempfile.gettempdir()).free)

    def __exit__(self, *error: Any) -> None:
        with self._lock:
            self.results, self.is_open = {}, False
        super().__exit__(*error)

    def keep(self, key: Hashable, result: Any, size: int) -> None:
        """Keep a result if it fits. Folds pass over all images in turn, so none is ever evicted."""
        with self._lock:
            if self.is_open and size <= self._result_room:
                self.results[key] = result
                self._result_room -= size

    def put(self, values: Array, bit_range: int | None) -> _Place:
        packed, divisor = _pack(values, bit_range)
        with self._lock:
            offset = self._size
            if self.closed or offset + packed.nbytes > self._room:
                raise OSError("The store of decoded images is full.")
            try:
                self.seek(offset)
                self.write(packed.data)
                self.flush()
            except OSError:
                self.close()  # What it held may be lost too.
                raise
            self._size += packed.nbytes
        return _Place(offset, packed.shape, packed.dtype, values.dtype, divisor)

    def get(self, place: _Place) -> Array:
        packed = np.empty(place.shape, place.packed_type)
        with self._lock:
            if self.closed:
                raise OSError("The store of decoded images is closed.")
            self.seek(place.offset)
            self.readinto(packed.data.cast("B"))
        return _unpack(packed, place.given_type, place.divisor)


def _pack(values: Array, bit_range: int | None) -> tuple[Array, int | None]:
    """Return the whole numbers that values were made from, if they were, and the divisor."""
    if values.dtype.kind in "fi":
        numbers = np.rint(values * np.float32(bit_range)) if bit_range else values
        low, high = numbers.min(), numbers.max()
        for kind in (np.uint8, np.int16, np.uint16):
            if np.iinfo(kind).min <= low and high <= np.iinfo(kind).max:
                packed = numbers.astype(kind, order="C")
                if np.array_equal(_unpack(packed, values.dtype, bit_range), values):
                    return packed, bit_range
                break
    return np.ascontiguousarray(values), None


def _unpack(packed: Array, kind: np.dtype[Any], divisor: int | None) -> Array:
    values = packed.astype(kind, copy=False)
    if divisor:
        values /= np.float32(divisor)
    return values
