"""Shorter LLVM code for what kernels do most.

Numba passes nearly every value through memory, and leaves LLVM to tidy up. Writing, reading and
tidying that code would be half of the compile time. This uses Numba's internals.
"""

from __future__ import annotations

import collections
import operator
from typing import Any

from llvmlite import ir as llvm
from numba import types
from numba.core import cgutils, ir, lowering
from numba.core.analysis import compute_cfg_from_blocks
from numba.core.typing import signature as signature_of
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.cpython.builtins import do_minmax
from numba.extending import lower_builtin

_DATA, _SHAPE = 4, 5  # among the members of Numba's array struct
_PURE = {"add", "bitcast", "extractvalue", "getelementptr", "insertvalue", "load", "mul", "select"}


class _Builder(llvm.IRBuilder):
    def extract_value(self, whole: Any, index: Any, name: str = "") -> Any:
        """What was put in a struct need not be taken out again."""
        path = list(index) if isinstance(index, tuple | list) else [index]
        while path and isinstance(whole, llvm.InsertValue) and len(whole.indices) == 1:
            if whole.indices[0] == path[0]:
                whole, path = whole.value, path[1:]
            else:
                whole = whole.aggregate
        return super().extract_value(whole, path) if path else whole

    def variable(self, kind: Any) -> Any:
        """Unlike Numba's, it is not zeroed."""
        with self.goto_entry_block():
            return self.alloca(kind)


class Lower(lowering.Lower):
    """For code that counts no references. A variable that is set once is simply its value."""

    def init(self) -> None:
        blocks = self.blocks.values()
        self._sets = collections.Counter(
            each.target.name for block in blocks for each in block.find_insts(ir.Assign)
        )
        self._values: dict[str, Any] = {}

    def setup_function(self, fndesc: Any) -> None:
        super().setup_function(fndesc)
        self.builder = _Builder(self.entry_block)

    def lower_function_body(self) -> Any:
        self.blkmap = {label: self.function.append_basic_block() for label in self.blocks}
        self.pre_lower()
        start = self.builder.basic_block
        for label in compute_cfg_from_blocks(self.blocks).topo_order():  # values before their uses
            self.builder.position_at_end(self.blkmap[label])
            for statement in self.blocks[label].body:
                self.loc = statement.loc
                if isinstance(statement, ir.Assign):
                    name = statement.target.name
                    self.storevar(self.lower_assign(self.typeof(name), statement), name)
                else:
                    self.lower_inst(statement)
        _drop_unused(self.function)
        return start

    def loadvar(self, name: str) -> Any:
        return self._values[name] if self._sets[name] == 1 else self.builder.load(self.getvar(name))

    def storevar(self, value: Any, name: str, argidx: Any = None) -> None:
        if self._sets[name] == 1:
            self._values[name] = value
        else:
            self.builder.store(value, self.getvar(name))

    def getvar(self, name: str) -> Any:
        if name not in self.varmap:
            kind = self.context.get_value_type(self.typeof(name))
            self.varmap[name] = cgutils.alloca_once(self.builder, kind)
        return self.varmap[name]

    def _element(self, array: Any, index: Any) -> Any:
        """The address of `array[index]`, or None if it is not one number of a contiguous array."""
        kind, index_kind = self.typeof(array.name), self.typeof(index.name)
        kinds = getattr(index_kind, "types", [index_kind])  # those of a tuple
        if (
            self.context.enable_boundscheck
            or not isinstance(kind, types.Array)
            or (kind.layout, kind.ndim) != ("C", len(kinds))
            or not isinstance(kind.dtype, types.Number)
            or not all(isinstance(each, types.Integer) for each in kinds)
        ):
            return None
        builder, fields, given = self.builder, self.loadvar(array.name), self.loadvar(index.name)
        offset = None
        for axis, each in enumerate(kinds):
            i = given if each is index_kind else builder.extract_value(given, axis)
            i = self.context.cast(builder, i, each, types.intp)
            length = builder.extract_value(fields, (_SHAPE, axis))
            if each.signed and not (isinstance(i, llvm.Constant) and i.constant >= 0):
                i = builder.select(
                    builder.icmp_signed("<", i, i.type(0)), builder.add(i, length), i
                )
            offset = builder.add(builder.mul(offset, length), i) if axis else i
        return builder.gep(builder.extract_value(fields, _DATA), [offset])

    def lower_getitem(self, kind: Any, expr: Any, array: Any, index: Any, signature: Any) -> Any:
        if (address := self._element(array, index)) is None:
            return super().lower_getitem(kind, expr, array, index, signature)
        value = self.builder.load(address)
        return self.context.cast(self.builder, value, signature.return_type, kind)

    def lower_setitem(self, array: Any, index: Any, value: Any, signature: Any) -> None:
        if (address := self._element(array, index)) is None:
            return super().lower_setitem(array, index, value, signature)
        self.builder.store(self._cast_var(value, signature.args[0].dtype), address)

    def lower_binop(self, kind: Any, expr: Any, op: Any) -> Any:
        squared = op is operator.pow and expr.static_rhs == 2
        if squared and kind == self.typeof(expr.lhs.name) == types.float64:  # Numba's is a loop
            return self.builder.fmul(*[self.loadvar(expr.lhs.name)] * 2)
        return super().lower_binop(kind, expr, op)

    def lower_call(self, kind: Any, expr: Any) -> Any:
        function = getattr(self.typeof(expr.func.name), "typing_key", None)
        if function is len and isinstance(self.typeof(expr.args[0].name), types.Array):
            return self.builder.extract_value(self.loadvar(expr.args[0].name), (_SHAPE, 0))
        if function is range and kind == types.range_state64_type and len(expr.args) < 3:
            ends = [cgutils.intp_t(0), *(self._cast_var(end, types.int64) for end in expr.args)]
            return cgutils.make_anonymous_struct(self.builder, [*ends[-2:], cgutils.intp_t(1)])
        return super().lower_call(kind, expr)

    def lower_expr(self, kind: Any, expr: Any) -> Any:
        if expr.op not in ("getiter", "iternext", "pair_first", "pair_second"):
            return super().lower_expr(kind, expr)
        builder, given = self.builder, self.loadvar(expr.value.name)
        if expr.op == "getiter" and self.typeof(expr.value.name) == types.range_state64_type:
            start, stop, step = cgutils.unpack_tuple(builder, given, 3)
            if isinstance(step, llvm.Constant) and step.constant == 1:
                at, left = builder.variable(step.type), builder.variable(step.type)
                builder.store(start, at)
                builder.store(builder.sub(stop, start), left)
                return cgutils.make_anonymous_struct(builder, [at, stop, step, left])
        if expr.op == "iternext" and self.typeof(expr.value.name) == types.range_iter64_type:
            at, step, left = (builder.extract_value(given, i) for i in (0, 2, 3))
            i, count = builder.load(at), builder.load(left)
            builder.store(builder.add(i, step, flags=["nsw"]), at)
            builder.store(builder.sub(count, count.type(1), flags=["nsw"]), left)
            more = builder.icmp_signed(">", count, count.type(0))
            return cgutils.make_anonymous_struct(builder, [i, more])
        if expr.op.startswith("pair"):
            return builder.extract_value(given, int(expr.op == "pair_second"))
        return super().lower_expr(kind, expr)


def _drop_unused(function: Any) -> None:
    """Reading a field, say, builds a whole array, of which little may be used."""
    waiting = [each for block in function.blocks for each in block.instructions]
    waiting = [each for each in waiting if each.opname not in _PURE]
    used = set(map(id, waiting))
    while waiting:
        each = waiting.pop()
        for operand in [v for v, _ in each.incomings] if each.opname == "phi" else each.operands:
            if isinstance(operand, llvm.Instruction) and id(operand) not in used:
                used.add(id(operand))
                waiting.append(operand)
    for block in function.blocks:
        block.instructions = [each for each in block.instructions if id(each) in used]


def call(context: Any, builder: Any, fndesc: Any, signature: Any, args: Any) -> Any:
    """Call a kernel, and pass on any error: no kernel catches one."""
    if isinstance(signature.return_type, types.Optional):
        raise TypeError(f"{fndesc.qualname} returns a value only at times.")
    callee = context.declare_function(builder.module, fndesc)
    result = cgutils.alloca_once(builder, callee.args[0].type.pointee)
    flat = context.get_arg_packer(signature.args).as_arguments(builder, args)
    status = builder.call(callee, [result, builder.function.args[1], *flat])
    with cgutils.if_unlikely(builder, builder.icmp_signed("!=", status, status.type(0))):
        builder.ret(status)
    return context.get_returned_value(builder, signature.return_type, builder.load(result))


def _stand_in(result_of: Any, lower: Any) -> Any:
    """A function for numbers that is written in place."""

    def name() -> None: ...

    class Typing(AbstractTemplate):
        key = staticmethod(name)

        def generic(self, args: Any, keywords: Any) -> Any:
            args = tuple(map(types.unliteral, args))
            if all(isinstance(each, types.Number | types.Boolean) for each in args):
                return signature_of(result_of(self.context, *args), *args)

    infer_global(name, types.Function(Typing))
    lower_builtin(name, types.VarArg(types.Any))(lower)
    return name


def _extreme(beats: Any) -> Any:
    return _stand_in(
        lambda typing, *args: typing.unify_types(*args),
        lambda context, builder, sig, args: do_minmax(context, builder, sig.args, args, beats),
    )


# Numba compiles these as functions of their own, for each set of types and options.
STAND_INS = {
    min: _extreme(operator.lt),
    max: _extreme(operator.gt),
    int: _stand_in(
        lambda typing, x: x if isinstance(x, types.Integer) else types.intp,
        lambda context, builder, sig, args: context.cast(
            builder, *args, *sig.args, sig.return_type
        ),
    ),
}
