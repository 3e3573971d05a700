"""Four floats as one value, for short loops that the compiler does not vectorise well.

Quads add, subtract and multiply element by element. In plain Python, a quad is an array.
"""

from __future__ import annotations

import operator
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


def prefetch(values: Any, i: int) -> None:
    """Start to bring `values[i]` from memory. It does no harm if there is no such item."""


class _QuadType(types.Type):
    pass


quad = _QuadType("quad")
register_model(_QuadType)(lambda manager, quad: models.PrimitiveModel(manager, quad, _QUAD))
type_callable(load)(lambda _: lambda values, i: quad if values.layout == "C" else None)
type_callable(store)(lambda _: lambda values, i, new: types.none if values.layout == "C" else None)
type_callable(repeat)(lambda _: lambda value: quad)
type_callable(prefetch)(lambda _: lambda values, i: types.none)


@lower_builtin(prefetch, types.Array, types.int64)
def _prefetch(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    offset = builder.mul(args[1], builder.extract_value(array.strides, 0))
    address = builder.gep(builder.bitcast(array.data, cgutils.voidptr_t), [offset])
    hints = [cgutils.int32_t(hint) for hint in (0, 3, 1)]  # to read, into the nearest cache, data
    kind = ir.FunctionType(ir.VoidType(), [each.type for each in (address, *hints)])
    function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
    builder.call(function, [address, *hints])
    return context.get_dummy_value()


def _address(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    array = context.make_array(signature.args[0])(context, builder, args[0])
    if context.enable_boundscheck:
        for i in (args[1], builder.add(args[1], args[1].type(3))):
            cgutils.do_boundscheck(context, builder, i, array.nitems, 0)
    return builder.bitcast(builder.gep(array.data, [args[1]], inbounds=True), _QUAD.as_pointer())


@lower_builtin(load, types.Array, types.int64)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(_address(context, builder, signature, args), align=8)


@lower_builtin(store, types.Array, types.int64, quad)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], _address(context, builder, signature, args), align=8)
    return context.get_dummy_value()


@lower_builtin(repeat, types.float64)
def _repeat(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    vector = _QUAD(None)
    for lane in range(4):
        vector = builder.insert_element(vector, args[0], ir.IntType(32)(lane))
    return vector


def _define(operation: Any, instruction: str) -> None:
    type_callable(operation)(lambda _: lambda a, b: quad if a == b == quad else None)
    lower_builtin(operation, quad, quad)(
        lambda context, builder, signature, args: getattr(builder, instruction)(*args)
    )


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
