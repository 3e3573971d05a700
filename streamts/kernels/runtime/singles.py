"""A strip of 32-bit floats as one value, so that the network's sums stay in registers.

In plain Python, a strip is an array.
"""

from __future__ import annotations

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen, config
from numba.extending import lower_builtin, type_callable

from streamts.kernels.runtime import simd

_FEATURES = config.CPU_FEATURES  # type: ignore[attr-defined]
_FEATURES = codegen.get_host_cpu_features() if _FEATURES is None else _FEATURES
# Five strips must fit in the processor's registers. The width changes no result.
WIDTH = 32 if "+avx512f" in _FEATURES else 16
_STRIP = ir.VectorType(ir.FloatType(), WIDTH)


def load(values: Any, i: int) -> Any:
    """`values[i : i + WIDTH]`, of a contiguous vector."""
    return values[i : i + WIDTH].copy()


def store(values: Any, i: int, strip: Any) -> None:
    values[i : i + WIDTH] = strip


def add_scaled(total: Any, factor: Any, strip: Any) -> Any:
    return total + factor * strip


_strip = simd.value_type("strip", _STRIP)
type_callable(load)(lambda _: lambda values, i: _strip if _fits(values) else None)
type_callable(store)(lambda _: lambda values, i, strip: types.none if _fits(values) else None)
type_callable(add_scaled)(lambda _: lambda total, factor, strip: _strip)


def _fits(values: Any) -> bool:
    return (values.layout, values.dtype) == ("C", types.float32)


@lower_builtin(load, types.Array, types.int64)
def _load(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    return builder.load(simd.address(context, builder, signature, args, _STRIP), align=4)


@lower_builtin(store, types.Array, types.int64, _strip)
def _store(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    builder.store(args[2], simd.address(context, builder, signature, args, _STRIP), align=4)
    return context.get_dummy_value()


@lower_builtin(add_scaled, _strip, types.float32, _strip)
def _add_scaled(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    kind = ir.FunctionType(_STRIP, [_STRIP] * 3)
    fused = cgutils.get_or_insert_function(builder.module, kind, f"llvm.fmuladd.v{WIDTH}f32")
    return builder.call(fused, [simd.in_every_lane(builder, args[1], WIDTH), args[2], args[0]])
