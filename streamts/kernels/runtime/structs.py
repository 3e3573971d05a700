"""Teaches Numba to read a `Layout` by name: `model.noise.fast`, `model.weights[i]`.

A compiled struct is two pointers, into the plan and the state, and the state's size. Nothing is
reference counted or copied, so the caller keeps both vectors alive.
"""

from __future__ import annotations

import functools
import hashlib
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    lower_builtin,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    register_model,
    type_callable,
)

from streamts.kernels.runtime.layout import STRUCT_WORDS, Kind, Plan, Slot, Struct, Vector

_INT, _FLOAT = ir.IntType(64), ir.DoubleType()


def view(plan: Plan, state: Vector) -> Struct:
    """Open a model's fields."""
    return plan.layout.view(plan, state)


def item(many: Struct, i: int) -> Struct:
    """The `i`th child of a `many` layout."""
    return getattr(many, str(i))


def state_of(struct: Struct) -> Vector:
    """All that `struct` and its children have learned, to zero or to copy."""
    return struct._state


class StructType(types.Type):
    def __init__(self, kind: Kind) -> None:
        self.kind = kind
        # The name ends up in cached symbols, so it must be the same in every process.
        super().__init__(f"{kind.name}_{hashlib.sha256(repr(kind).encode()).hexdigest()[:12]}")

    def slot(self, name: str) -> Slot | None:
        return dict(self.kind.slots).get(name)


class PlanType(types.Array):
    def __init__(self, struct: StructType) -> None:
        self.struct = struct
        super().__init__(types.float64, 1, "C", name=f"plan_{struct.name}")

    @property
    def key(self) -> Any:
        return self.name

    @property
    def mangling_args(self) -> Any:
        return self.name, ()


@functools.cache
def plan_type(kind: Kind) -> PlanType:
    return PlanType(StructType(kind))


register_model(PlanType)(models.ArrayModel)


@register_model(StructType)
class _StructModel(models.StructModel):
    def __init__(self, manager: Any, fe_type: StructType) -> None:
        words = types.CPointer(types.float64)
        members = [("plan", words), ("state", words), ("size", types.int64)]
        super().__init__(manager, fe_type, members)


@functools.cache
def _field_type(slot: Slot) -> Any:
    if slot.child is not None:
        return StructType(slot.child)
    number = types.int64 if slot.integer else types.float32 if slot.single else types.float64
    return number if slot.form == "scalar" else types.Array(number, slot.ndim, "C")


@infer_getattr
class _Fields(AttributeTemplate):
    key = StructType

    def generic_resolve(self, struct: StructType, name: str) -> Any:  # type: ignore[override]
        slot = struct.slot(name)
        return None if slot is None else _field_type(slot)


def _word(builder: Any, words: Any, at: Any, element: Any = _FLOAT) -> Any:
    if at != 0:
        words = builder.gep(words, [_INT(at) if isinstance(at, int) else at], inbounds=True)
    return words if element is _FLOAT else builder.bitcast(words, element.as_pointer())


def _setting(builder: Any, plan: Any, at: Any, element: Any = _INT) -> Any:
    value = builder.load(_word(builder, plan, at, element))
    value.set_metadata("invariant.load", builder.module.add_metadata([]))  # hoisted out of loops
    return value


def _struct(context: Any, builder: Any, struct_type: StructType, *members: Any) -> Any:
    return cgutils.make_anonymous_struct(builder, members, context.get_value_type(struct_type))


def _child(context: Any, builder: Any, child: StructType, parent: Any, at: Any) -> Any:
    plan, state, _ = cgutils.unpack_tuple(builder, parent, 3)
    address = _word(builder, plan, at)
    plan_at, state_at, size = (_setting(builder, address, i) for i in range(STRUCT_WORDS))
    starts = _word(builder, plan, plan_at), _word(builder, state, state_at)
    return _struct(context, builder, child, *starts, size)


def _array(context: Any, builder: Any, array_type: Any, data: Any, shape: list[Any]) -> Any:
    itemsize = _INT(array_type.dtype.bitwidth // 8)
    strides = [itemsize]
    for length in reversed(shape[1:]):
        strides.insert(0, builder.mul(strides[0], length))
    array = context.make_array(array_type)(context, builder)
    sizes = {"shape": shape, "strides": strides, "itemsize": itemsize}
    context.populate_array(array, data=data, meminfo=None, **sizes)  # nothing owns it
    return array._getvalue()


@lower_getattr_generic(StructType)
def _get(context: Any, builder: Any, struct_type: Any, struct: Any, name: str) -> Any:
    slot = struct_type.slot(name)
    if slot.form == "struct":
        return _child(context, builder, _field_type(slot), struct, slot.at)
    plan, state, _ = cgutils.unpack_tuple(builder, struct, 3)
    element = _INT if slot.integer else ir.FloatType() if slot.single else _FLOAT
    if slot.form != "scalar":
        start, *shape = (_setting(builder, plan, slot.at + i) for i in range(1 + slot.ndim))
        if slot.form == "shared":
            data = builder.inttoptr(start, element.as_pointer())
        else:
            data = _word(builder, state if slot.learned else plan, start, element)
        return _array(context, builder, _field_type(slot), data, shape)
    if not slot.learned:
        return _setting(builder, plan, slot.at, element)
    value = builder.load(_word(builder, state, slot.at))
    return builder.fptosi(value, _INT) if slot.integer else value


@lower_setattr_generic(StructType)
def _set(context: Any, builder: Any, signature: Any, args: Any, name: str) -> None:
    slot = signature.args[0].slot(name)
    if slot.form != "scalar" or not slot.learned:
        raise AttributeError(f"{name} is not a learned number.")
    value = context.cast(builder, args[1], signature.args[1], types.float64)
    builder.store(value, _word(builder, builder.extract_value(args[0], 1), slot.at))


@type_callable(view)
def _type_view(_: Any) -> Any:
    return lambda plan, state: plan.struct if state.layout == "C" else None


@lower_builtin(view, PlanType, types.Array)
def _view(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    plan, state = (
        context.make_array(array_type)(context, builder, array)
        for array_type, array in zip(signature.args, args, strict=True)
    )
    return _struct(context, builder, signature.return_type, plan.data, state.data, state.nitems)


@type_callable(item)
def _type_item(_: Any) -> Any:
    return lambda many, i: _field_type(many.slot("0"))


@lower_builtin(item, StructType, types.Integer)
def _item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    i = context.cast(builder, args[1], signature.args[1], types.int64)
    at = builder.add(_INT(signature.args[0].slot("0").at), builder.mul(i, _INT(STRUCT_WORDS)))
    return _child(context, builder, signature.return_type, args[0], at)


@type_callable(state_of)
def _type_state_of(_: Any) -> Any:
    return lambda struct: types.float64[::1]


@lower_builtin(state_of, StructType)
def _state_of(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    _, state, size = cgutils.unpack_tuple(builder, args[0], 3)
    return _array(context, builder, signature.return_type, state, [size])
