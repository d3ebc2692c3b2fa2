"""More operations on lanes: scattered access, and the Gaussian.

Numba's cache does not see edits to this file: after one, delete this folder's `__pycache__`.
"""

import math
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from morphora.numerics.lanes import (
    FLOAT_VECTOR,
    FLOATS,
    INT32,
    INT_VECTOR,
    INTS,
    LANES,
    call,
    primitive,
)

_PAIR_POINTER = ir.DoubleType().as_pointer()


def _lane_address(builder: Any, base: Any, index: Any, lane: Any) -> Any:
    return builder.gep(base, [builder.zext(builder.extract_element(index, lane), ir.IntType(64))])


@primitive(types.UniTuple(FLOATS, 2), types.Array, types.intp, INTS)
def gather_pair(builder: Any, array: Any, start: Any, index: Any) -> Any:
    """Read `array[start + index]` and the number after it, both in one 64-bit access.

    Plain loads beat the gather instruction, which microcode slows on many processors.
    """
    base = builder.gep(array, [start])
    pairs = ir.VectorType(ir.DoubleType(), LANES)(ir.Undefined)
    for lane in map(INT32, range(LANES)):
        place = builder.bitcast(_lane_address(builder, base, index, lane), _PAIR_POINTER)
        pairs = builder.insert_element(pairs, builder.load(place, align=4), lane)
    both = builder.bitcast(pairs, ir.VectorType(ir.FloatType(), 2 * LANES))
    sides = (INT_VECTOR(list(range(side, 2 * LANES, 2))) for side in (0, 1))
    return cgutils.pack_array(builder, [builder.shuffle_vector(both, both, s) for s in sides])


@primitive(INTS, types.Array, types.intp, INTS, FLOATS, FLOATS)
def add_pair(builder: Any, array: Any, start: Any, index: Any, left: Any, right: Any) -> Any:
    """Add to `array[start + index]` and the number after it, lane by lane, as indices repeat."""
    base = builder.gep(array, [start])
    for lane in map(INT32, range(LANES)):
        place = _lane_address(builder, base, index, lane)
        for side, values in enumerate((left, right)):
            address = builder.gep(place, [INT32(side)])
            added = builder.fadd(builder.load(address), builder.extract_element(values, lane))
            builder.store(added, address)
    return index


@primitive(types.intp, types.Array, types.intp)
def prefetch(builder: Any, array: Any, index: Any) -> Any:
    """Start to bring `array[index]` into the cache. An index beyond the array does no harm."""
    hints = INT32(0), INT32(3), INT32(1)  # For reading, at every level, of data.
    call(builder, "llvm.prefetch.p0", ir.VoidType(), builder.gep(array, [index]), *hints)
    return index


@primitive(FLOATS, FLOATS)
def decay(builder: Any, value: Any) -> Any:
    """Return exp(-value) to float32 accuracy for value >= 0, and zero beyond 20."""
    exponent = builder.fmul(value, FLOAT_VECTOR(-math.log2(math.e)))
    whole = call(builder, f"llvm.nearbyint.v{LANES}f32", FLOAT_VECTOR, exponent)
    rest = builder.fsub(exponent, whole)
    series = FLOAT_VECTOR(math.log(2) ** 6 / math.factorial(6))
    for power in range(5, -1, -1):
        term = FLOAT_VECTOR(math.log(2) ** power / math.factorial(power))
        series = call(builder, f"llvm.fmuladd.v{LANES}f32", FLOAT_VECTOR, series, rest, term)
    scaling = builder.shl(builder.fptosi(whole, INT_VECTOR), INT_VECTOR(23))
    scaled = builder.add(builder.bitcast(series, INT_VECTOR), scaling)
    near = builder.fcmp_ordered("<", value, FLOAT_VECTOR(20.0))
    return builder.select(near, builder.bitcast(scaled, FLOAT_VECTOR), FLOAT_VECTOR(None))
