"""Four floats as one value, for short loops that the compiler does not vectorise well.

Quads add, subtract and multiply element by element. In plain Python, a quad is an array.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import lower_builtin, models, register_model, type_callable

from streamts.kernels.runtime.layout import Vector

_QUAD = ir.VectorType(ir.DoubleType(), 4)


def load(values: Vector, i: int) -> Any:
    """`values[i : i + 4]`, of a contiguous vector."""
    return values[i : i + 4].copy()


def store(values: Vector, i: int, quad: Any) -> None:
    values[i : i + 4] = quad


def repeat(value: float) -> Any:
    return np.full(4, value)


def lesser(first: Any, second: Any) -> Any:
    """Element by element, of two quads with no NaN."""
    return np.minimum(first, second)


def least(quad: Any) -> float:
    return float(quad.min())


def prefetch(values: Any, i: int) -> None:
    """Start to bring `values[i]` from memory. It does no harm if there is no such item."""


def lowest_bit(bits: int) -> int:
    """The place of the lowest bit that is set."""
    return (bits & -bits).bit_length() - 1


def value_type(name: str, vector: ir.VectorType) -> Any:
    """A Numba type for an LLVM vector."""
    kind = type(name, (types.Type,), {})
    register_model(kind)(lambda manager, each: models.PrimitiveModel(manager, each, vector))
    return kind(name)


def shuffle(builder: Any, first: Any, second: Any, lanes: Sequence[int]) -> Any:
    """Pick `lanes` from two vectors laid end to end."""
    picks = ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
    return builder.shuffle_vector(first, second, picks)


def in_every_lane(builder: Any, value: Any, lanes: int) -> Any:
    zeros = ir.VectorType(value.type, lanes)(None)
    first = builder.insert_element(zeros, value, ir.IntType(32)(0))
    return shuffle(builder, first, zeros, [0] * lanes)


quad = value_type("quad", _QUAD)
type_callable(load)(lambda _: lambda values, i: quad if values.layout == "C" else None)
type_callable(store)(lambda _: lambda values, i, new: types.none if values.layout == "C" else None)
type_callable(repeat)(lambda _: lambda value: quad)
type_callable(lesser)(lambda _: lambda first, second: quad)
type_callable(least)(lambda _: lambda values: types.float64)
type_callable(prefetch)(lambda _: lambda values, i: types.none)
type_callable(lowest_bit)(lambda _: lambda bits: types.int64)


@lower_builtin(lowest_bit, types.int64)
def _lowest_bit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.cttz(args[0], cgutils.false_bit)


@lower_builtin(prefetch, types.Array, types.int64)
def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    offset = builder.mul(args[1], builder.extract_value(array.strides, 0))
    place = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
    hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # to read, into the nearest cache, data
    kind = ir.FunctionType(ir.VoidType(), [each.type for each in (place, *hints)])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [place, *hints])
    return context.get_dummy_value()


def address(context: Any, builder: Any, signature: Any, args: Any, vector: ir.VectorType) -> Any:
    """Of the `vector` that starts in the array `args[0]` at `args[1]`."""
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:
        for i in (args[1], builder.add(args[1], args[1].type(vector.count - 1))):
            cgutils.do_boundscheck(context, builder, i, array.nitems, 0)
    return builder.bitcast(builder.gep(array.data, [args[1]], inbounds=True), vector.as_pointer())


@lower_builtin(load, types.Array, types.int64)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(address(context, builder, signature, args, _QUAD), align=8)


@lower_builtin(store, types.Array, types.int64, quad)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], address(context, builder, signature, args, _QUAD), align=8)
    return context.get_dummy_value()


@lower_builtin(repeat, types.float64)
def _repeat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return in_every_lane(builder, args[0], 4)


@lower_builtin(lesser, quad, quad)
def _lesser(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", *args), *args)


@lower_builtin(least, quad)
def _least(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    (values,) = args
    for lanes in ([2, 3, 0, 1], [1, 0, 3, 2]):
        pair = values, shuffle(builder, values, values, lanes)
        values = _lesser(context, builder, signature, pair)
    return builder.extract_element(values, cgutils.int32_t(0))


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: quad if a == b == quad else None)
    lower_builtin(operation, quad, quad)(
        lambda context, builder, signature, args: getattr(builder, instruction)(*args)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
