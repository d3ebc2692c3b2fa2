"""Reading pixels of any type into lanes, so that one compiled kernel serves them all.

Pixels arrive as bytes, and their `itemsize` names their type.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from morphora.numerics.lanes import FLOAT_VECTOR, FLOATS, INT32, INT_VECTOR, LANES, call, primitive

PIXEL_TYPES = tuple(map(np.dtype, (np.uint8, np.uint16, np.float32, np.float64)))
_ELEMENTS = {1: ir.IntType(8), 2: ir.IntType(16), 4: ir.FloatType(), 8: ir.DoubleType()}


def _read(builder: Any, data: Any, start: Any, itemsize: Any, channels: int) -> list[Any]:
    results = [cgutils.alloca_once(builder, FLOAT_VECTOR) for _ in range(channels)]
    for size, element in _ELEMENTS.items():
        with builder.if_then(builder.icmp_signed("==", itemsize, itemsize.type(size))):
            vector = ir.VectorType(element, LANES * channels)
            address = builder.bitcast(builder.gep(data, [start]), vector.as_pointer())
            values = builder.load(address, align=1)
            if size == 8:
                values = builder.fptrunc(values, ir.VectorType(ir.FloatType(), vector.count))
            for channel, result in enumerate(results):
                places = INT_VECTOR(list(range(channel, vector.count, channels)))
                lanes = builder.shuffle_vector(values, values, places)
                builder.store(builder.uitofp(lanes, FLOAT_VECTOR) if size < 4 else lanes, result)
    return [builder.load(result) for result in results]


@primitive(FLOATS, types.Array, types.intp, types.intp)
def read_grey(builder: Any, raw: Any, start: Any, itemsize: Any) -> Any:
    """Read sixteen pixels from byte `start` on."""
    return _read(builder, raw, start, itemsize, 1)[0]


@primitive(types.UniTuple(FLOATS, 3), types.Array, types.intp, types.intp)
def read_colour(builder: Any, raw: Any, start: Any, itemsize: Any) -> Any:
    """Read sixteen interleaved pixels from byte `start` on, as red, green and blue."""
    return cgutils.pack_array(builder, _read(builder, raw, start, itemsize, 3))


@primitive(types.intp, types.Array, types.intp)
def prefetch(builder: Any, raw: Any, start: Any) -> Any:
    """Ask for the cache line of a byte that will be read soon. Any `start` is safe."""
    read, second_level, as_data = INT32(0), INT32(2), INT32(1)
    address = builder.gep(raw, [start])
    call(builder, "llvm.prefetch.p0", ir.VoidType(), address, read, second_level, as_data)
    return start
