"""Up to eight floats in ascending order, as one value. Adding one takes no loop and no branch.

`values[i]` is the `i`th least, and places not yet taken hold infinity. In plain Python, the value
is an array.
"""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import lower_builtin, type_callable

from streamts.kernels.runtime import simd

SIZE = 8
_VALUES = ir.VectorType(ir.DoubleType(), SIZE)
_PLACES = ir.VectorType(ir.IntType(64), SIZE)


def empty() -> Any:
    return np.full(SIZE, math.inf)


def insert(values: Any, value: float) -> Any:
    return np.minimum(values, np.maximum(np.append(-math.inf, values[:-1]), value))


def total(values: Any, start: int, stop: int) -> float:
    return values[start:stop].sum()


_ordered = simd.value_type("ordered", _VALUES)
type_callable(empty)(lambda _: lambda: _ordered)
type_callable(insert)(lambda _: lambda values, value: _ordered)
type_callable(total)(lambda _: lambda values, start, stop: types.float64)
type_callable(operator.getitem)(lambda _: lambda a, i: types.float64 if a == _ordered else None)
lower_builtin(empty)(lambda *_: _VALUES([math.inf] * SIZE))


@lower_builtin(operator.getitem, _ordered, types.Integer)
def _item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.extract_element(args[0], builder.and_(args[1], args[1].type(SIZE - 1)))


@lower_builtin(insert, _ordered, types.float64)
def _insert(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    values, new = args[0], simd.in_every_lane(builder, args[1], SIZE)
    below = simd.shuffle(builder, values, _VALUES([-math.inf] * SIZE), [SIZE, *range(SIZE - 1)])
    new = builder.select(builder.fcmp_ordered(">", below, new), below, new)
    return builder.select(builder.fcmp_ordered("<", values, new), values, new)


@lower_builtin(total, _ordered, types.int64, types.int64)
def _total(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    places, zeros = _PLACES(list(range(SIZE))), _VALUES(None)
    start, stop = (simd.in_every_lane(builder, end, SIZE) for end in args[1:])
    inside = builder.icmp_signed(">=", places, start), builder.icmp_signed("<", places, stop)
    sums = builder.select(builder.and_(*inside), args[0], zeros)
    for half in 4, 2, 1:
        sums = builder.fadd(sums, simd.shuffle(builder, sums, zeros, range(half, half + SIZE)))
    return builder.extract_element(sums, ir.IntType(32)(0))
