"""Sixteen numbers as one value, for kernels that Numba will not vectorise by itself.

`Lanes` maps onto LLVM's vector type, which becomes AVX-512, AVX2 or NEON code as the machine
allows. It has arithmetic, comparisons, `&`, `|`, `abs`, `min` and `max`, and a scalar operand is
spread over the lanes. `load` and `store` index a C-ordered array as if it were flat.

Numba's cache does not see edits to this file: after one, delete every `__pycache__` folder.
"""

import inspect
import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.registry import cpu_target
from numba.extending import lower_builtin, models, register_model, type_callable
from numpy.typing import DTypeLike

from morphora.numerics.arrays import Array

LANES = 16
# The lanes of one register, on the processor that Numba compiles for.
REGISTER_LANES = 16 if "+avx512f" in cpu_target.target_context.codegen().magic_tuple()[2] else 8
Lanes = Any  # Exists only inside kernels.

INT32 = ir.IntType(32)
FLOAT_VECTOR = ir.VectorType(ir.FloatType(), LANES)
INT_VECTOR = ir.VectorType(INT32, LANES)
ALIGNMENT = INT32(4)
_CACHE_LINE = 64


class _LanesType(types.Type):
    def __init__(self, element: Any, width: int = LANES) -> None:
        self.element, self.width = element, width
        super().__init__(f"Lanes({element} x {width})")


FLOATS, INTS, MASK = (_LanesType(kind) for kind in (types.float32, types.int32, types.boolean))
# In a primitive's signature: the kind of lanes among its arguments, masks aside.
SAME = object()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: _LanesType) -> None:
        element = manager.lookup(kind.element).get_value_type()
        super().__init__(manager, kind, ir.VectorType(element, kind.width))


def empty_lanes(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Allocate `(*shape, LANES)` on a cache line, since a vector across two costs twice."""
    size = math.prod(shape) * LANES * np.dtype(dtype).itemsize
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % _CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(*shape, LANES)


def _same(kinds: tuple[Any, ...]) -> Any:
    lanes = [kind for kind in kinds if isinstance(kind, _LanesType)]
    return min(lanes, key=lambda kind: kind == MASK, default=None)


def _convert(context: Any, builder: Any, value: Any, given: Any, wanted: Any) -> Any:
    """Turn an argument into a data pointer, lanes or a scalar."""
    if wanted is types.Array:
        return context.make_array(given)(context, builder, value).data
    if isinstance(given, _LanesType):
        return value
    if not isinstance(wanted, _LanesType):
        return context.cast(builder, value, given, wanted)
    return spread(builder, context.cast(builder, value, given, wanted.element), wanted.width)


def _define(function: Any, emit: Any, result: Any, wanted: tuple[Any, ...], *matches: Any) -> None:
    """Make `function` run `emit` in kernels, for arguments of the types in any of `matches`."""

    def typer(*given: Any) -> Any:
        if len(given) != len(wanted) or (SAME in wanted and _same(given) is None):
            return None
        return _same(given) if result is SAME else result

    def lower(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        kinds = [_same(signature.args) if kind is SAME else kind for kind in wanted]
        arguments = zip(values, signature.args, kinds, strict=True)
        return emit(builder, *(_convert(context, builder, *each) for each in arguments))

    typer.pysig = inspect.signature(partial(emit, None))  # type: ignore[attr-defined]
    type_callable(function)(lambda _: typer)
    for match in matches:
        lower_builtin(function, *match)(lower)


def primitive(result: Any, *wanted: Any) -> Callable[[Any], Callable[..., Any]]:
    """Make a function that emits LLVM code callable from kernels, without its `builder`."""

    def define(emit: Any) -> Any:
        _define(emit, emit, result, wanted, [types.Any] * len(wanted))
        return emit

    return define


def spread(builder: Any, scalar: Any, width: int = LANES) -> Any:
    """Emit a vector with one value in every lane."""
    empty = ir.VectorType(scalar.type, width)(ir.Undefined)
    head = builder.insert_element(empty, scalar, INT32(0))
    return builder.shuffle_vector(head, head, ir.VectorType(INT32, width)(None))


def call(builder: Any, name: str, result: Any, *values: Any) -> Any:
    """Emit a call of one of LLVM's own functions."""
    signature = ir.FunctionType(result, [value.type for value in values])
    return builder.call(cgutils.get_or_insert_function(builder.module, signature, name), values)


def _elementwise(name: str, builder: Any, value: Any) -> Any:
    return call(
        builder, f"llvm.{name}.v{LANES}{value.type.element.intrinsic_name}", value.type, value
    )


def _arithmetic(name: str, builder: Any, left: Any, right: Any) -> Any:
    if isinstance(left.type.element, ir.IntType):
        return getattr(builder, name)(left, right)
    return getattr(builder, f"f{name}")(left, right, flags=["contract"])


def _comparison(symbol: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.fcmp_ordered(symbol, left, right)


def _extreme(symbol: str, builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(symbol, left, right), left, right)


def _binary(function: Any, emit: Any, result: Any = SAME) -> None:
    matches = (_LanesType, _LanesType), (_LanesType, types.Number), (types.Number, _LanesType)
    _define(function, emit, result, (SAME, SAME), *matches)


for _name in ("add", "sub", "mul", "truediv", "and_", "or_"):
    for _function in (_name, f"i{_name.rstrip('_')}"):
        _binary(getattr(operator, _function), partial(_arithmetic, _name.removeprefix("true")))
for _operator, _symbol in ((operator.lt, "<"), (operator.gt, ">"), (operator.eq, "==")):
    _binary(_operator, partial(_comparison, _symbol), MASK)
_binary(min, partial(_extreme, "<"))
_binary(max, partial(_extreme, ">"))
_define(abs, partial(_elementwise, "fabs"), SAME, (SAME,), [_LanesType])
_define(operator.neg, lambda builder, value: builder.fneg(value), SAME, (SAME,), [_LanesType])


def in_lanes(array: Array) -> Any:
    """View a C-ordered array `(..., LANES)` as an array `(...)` of lanes.

    The view does not keep the array alive, so take it only of a kernel's argument.
    """


def in_registers(array: Any) -> Any:
    """View a C-ordered array `(...)` of lanes as an array `(..., parts)` of single registers.

    Lanes that span two registers halve the sums that a loop can hold without touching memory.
    """


@type_callable(in_lanes)  # type: ignore[untyped-decorator]
def _type_in_lanes(_: Any) -> Any:
    return lambda array: types.Array(_LanesType(array.dtype), array.ndim - 1, "C", aligned=False)


@type_callable(in_registers)  # type: ignore[untyped-decorator]
def _type_in_registers(_: Any) -> Any:
    return lambda array: array.copy(_LanesType(array.dtype.element, REGISTER_LANES), array.ndim + 1)


@lower_builtin(in_lanes, types.Array)  # type: ignore[untyped-decorator]
@lower_builtin(in_registers, types.Array)  # type: ignore[untyped-decorator]
def _lower_view(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    given, wanted = signature.args[0], signature.return_type
    array = context.make_array(given)(context, builder, values[0])
    view = context.make_array(wanted)(context, builder)
    shape, strides = (cgutils.unpack_tuple(builder, part) for part in (array.shape, array.strides))
    if wanted.ndim > given.ndim:
        parts = cgutils.intp_t(LANES // REGISTER_LANES)
        shape, strides = [*shape, parts], [*strides, builder.udiv(array.itemsize, parts)]
    shape, strides = shape[: wanted.ndim], strides[: wanted.ndim]
    data = builder.bitcast(array.data, view.data.type)
    layout = {"shape": shape, "strides": strides, "itemsize": strides[-1]}
    context.populate_array(view, data=data, meminfo=None, **layout)
    return view._getvalue()


def _address(builder: Any, data: Any, start: Any) -> Any:
    return builder.bitcast(builder.gep(data, [start]), FLOAT_VECTOR.as_pointer())


@primitive(FLOATS, FLOATS)
def fill(builder: Any, value: Any) -> Any:
    """Put one number in every lane."""
    return value


@primitive(SAME, SAME, SAME)
def fill_like(builder: Any, model: Any, value: Any) -> Any:
    """Put one number in every lane, in the precision of `model`."""
    return value


@primitive(FLOATS)
def lane_numbers(builder: Any) -> Any:
    """Return 0, 1, ..., 15."""
    return FLOAT_VECTOR([float(lane) for lane in range(LANES)])


@primitive(MASK, INTS)
def first(builder: Any, count: Any) -> Any:
    """Return a mask of the first `count` lanes."""
    return builder.icmp_signed("<", INT_VECTOR(list(range(LANES))), count)


@primitive(types.boolean, MASK)
def any_lane(builder: Any, mask: Any) -> Any:
    bits = ir.IntType(LANES)
    return builder.icmp_unsigned("!=", builder.bitcast(mask, bits), bits(0))


@primitive(FLOATS, types.Array, types.intp, MASK)
def load(builder: Any, array: Any, start: Any, mask: Any) -> Any:
    """Read consecutive numbers. Lanes outside the mask read nothing, and are zero."""
    arguments = _address(builder, array, start), ALIGNMENT, mask, FLOAT_VECTOR(None)
    return call(builder, f"llvm.masked.load.v{LANES}f32.p0", FLOAT_VECTOR, *arguments)


@primitive(FLOATS, types.Array, types.intp)
def item(builder: Any, array: Any, index: Any) -> Any:
    """Read one number into every lane."""
    return spread(builder, builder.load(builder.gep(array, [index])))


@primitive(FLOATS, types.Array, types.intp, FLOATS, MASK)
def store(builder: Any, array: Any, start: Any, value: Any, mask: Any) -> Any:
    """Write the lanes inside the mask to consecutive places, and return them all."""
    arguments = value, _address(builder, array, start), ALIGNMENT, mask
    # Without AVX-512 a masked store takes many times as long, even where the mask is full.
    is_full = ir.IntType(1)(0)
    if REGISTER_LANES < LANES:
        bits = ir.IntType(LANES)
        is_full = builder.icmp_unsigned("==", builder.bitcast(mask, bits), bits(2**LANES - 1))
    with builder.if_else(is_full, likely=True) as (whole, partly):
        with whole:
            builder.store(value, arguments[1], align=4)
        with partly:
            call(builder, f"llvm.masked.store.v{LANES}f32.p0", ir.VoidType(), *arguments)
    return value


@primitive(SAME, MASK, SAME, SAME)
def where(builder: Any, mask: Any, inside: Any, outside: Any) -> Any:
    return builder.select(mask, inside, outside)


@primitive(FLOATS, FLOATS, FLOATS, FLOATS)
def clip(builder: Any, value: Any, low: Any, high: Any) -> Any:
    """Clamp. A NaN fails the first comparison and becomes `low`, so it cannot become an index."""
    return _extreme("<", builder, _extreme(">", builder, value, low), high)


@primitive(SAME, SAME)
def sqrt(builder: Any, value: Any) -> Any:
    return _elementwise("sqrt", builder, value)


@primitive(FLOATS, FLOATS)
def inverse_sqrt(builder: Any, value: Any) -> Any:
    """Return `1 / sqrt(value)` for positive values, from a refined estimate where that is quick."""
    root = _elementwise("sqrt", builder, value)
    root.fastmath.add("fast")
    return builder.fdiv(FLOAT_VECTOR(1.0), root, flags=["fast"])


@primitive(SAME, SAME)
def floor(builder: Any, value: Any) -> Any:
    return _elementwise("floor", builder, value)


@primitive(INTS, FLOATS)
def to_index(builder: Any, value: Any) -> Any:
    return builder.fptosi(value, INT_VECTOR)


@primitive(types.float32, FLOATS)
def total(builder: Any, value: Any) -> Any:
    """Add the lanes, in a fixed order."""
    for half in (8, 4, 2, 1):
        turned = INT_VECTOR([lane ^ half for lane in range(LANES)])
        value = builder.fadd(value, builder.shuffle_vector(value, value, turned))
    return builder.extract_element(value, INT32(0))
