"""Numba's compiler, less the work that kernels do not need. It takes about half the time.

Kernels are plain loops over numbers, with no closures, `with` blocks or array expressions. Like
linking.py, this uses Numba's internals.
"""

from __future__ import annotations

import contextlib
import gc
import operator
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import cgutils, compiler, lowering, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager, register_pass
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

_RESOLVED: dict[Any, Any] = {}


def translate(function: Any, args: tuple[Any, ...], options: dict[str, Any], entry: bool) -> Any:
    """Compile an entry to machine code, or a kernel only as far as LLVM. Hold Numba's lock."""
    flags: Any = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, {"nopython": True, **options})
    flags.no_compile = flags.no_cpython_wrapper = not entry
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = (_EntryCode if entry else _KernelCode)(target.codegen(), function.__qualname__)
    library.enable_object_caching()
    passes = compiler.Compiler if flags.nrt else _Lean
    with _hurrying() if entry else contextlib.nullcontext():
        return compiler.compile_extra(
            typing, target, function, args, None, flags, {}, library, passes
        )


@contextlib.contextmanager
def _hurrying() -> Iterator[None]:
    """Work out what `a + b` or `x[i]` means once for each set of types, not at every use.

    And collect no garbage: Numba makes millions of objects, and frees next to none.
    """
    collecting = gc.isenabled()
    resolve = types.BaseFunction.get_call_type

    def get_call_type(function: Any, context: Any, args: Any, keywords: Any) -> Any:
        flags = ConfigStack.top_or_none()
        if keywords or flags is None:
            return resolve(function, context, args, keywords)
        key = function, tuple(args), flags.nrt, frozenset(getattr(flags.fastmath, "flags", ()))
        if key not in _RESOLVED:
            signature = resolve(function, context, args, keywords)
            _RESOLVED[key] = signature, function.get_impl_key(signature)
        signature, function._impl_keys[signature.args] = _RESOLVED[key]
        return signature

    types.BaseFunction.get_call_type = get_call_type  # type: ignore
    gc.disable()
    try:
        yield
    finally:
        types.BaseFunction.get_call_type = resolve  # type: ignore
        if collecting:
            gc.enable()


class _EntryCode(JITCodeLibrary):
    """Optimised once, as a whole. Unrolling would double the code, and our loops are short."""

    def add_ir_module(self, module: Any) -> None:
        self._final_module.link_in(llvm.parse_assembly(str(module)))

    def finalize(self) -> None:
        needed = list(dict.fromkeys(self._linking_libraries))
        self._linking_libraries = [each for each in needed if not isinstance(each, _KernelCode)]
        self._own = {each.name for each in self._final_module.functions if not each.is_declaration}
        if kernels := [each._final_module for each in needed if isinstance(each, _KernelCode)]:
            self._final_module.link_in(_merged(kernels))
        super().finalize()

    def _optimize_final_module(self) -> None:
        for function in self._final_module.functions:
            if not function.is_declaration and function.name not in self._own:
                function.linkage = "internal"
        tuning = llvm.create_pipeline_tuning_options(speed_level=3)
        tuning.loop_vectorization = True
        tuning.loop_unrolling = tuning.slp_vectorization = False
        builder = llvm.create_pass_builder(self._codegen._tm, tuning)
        builder.getModulePassManager().run(self._final_module, builder)


def _merged(modules: list[Any]) -> Any:
    """By halves, since each link takes time in proportion to all that is there already."""
    if len(modules) == 1:
        return modules[0].clone()
    merged = _merged(modules[: len(modules) // 2])
    merged.link_in(_merged(modules[len(modules) // 2 :]))
    return merged


class _KernelCode(_EntryCode):
    """Left as it is until an entry links it in."""

    def finalize(self) -> None:
        self._finalized = True

    def with_callees(self) -> list[Any]:
        """This library and all that it needs."""
        return list(dict.fromkeys([self, *self._linking_libraries]))


class _Lower(lowering.Lower):
    """Shorter code for what kernels do most."""

    def _element(self, array: Any, index: Any) -> Any:
        """The address of `array[index]`, or None if it is not one number of a contiguous array."""
        kind, index_kind = self.typeof(array.name), self.typeof(index.name)
        kinds = getattr(index_kind, "types", [index_kind])  # those of a tuple
        if (
            self.context.enable_boundscheck
            or not isinstance(kind, types.Array)
            or (kind.layout, kind.ndim, kind.dtype) not in [("C", len(kinds), n) for n in _NUMBERS]
            or not all(isinstance(each, types.Integer) for each in kinds)
        ):
            return None
        builder, fields, given = self.builder, self.loadvar(array.name), self.loadvar(index.name)
        offset = None
        for axis, each in enumerate(kinds):
            i = given if each is index_kind else builder.extract_value(given, axis)
            i = self.context.cast(builder, i, each, types.intp)
            length = builder.extract_value(fields, (_SHAPE, axis))
            if each.signed:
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

    def alloca_lltype(self, name: str, lltype: Any, datamodel: Any = None) -> Any:
        return cgutils.alloca_once(self.builder, lltype)  # with nothing for a debugger


_NUMBERS = types.float64, types.int64
_DATA, _SHAPE = 4, 5  # among the members of Numba's array struct


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "streamts_lowering"
    lowering_class = _Lower


class _Lean(compiler.CompilerBase):
    """For code that counts no references."""

    def define_pipelines(self) -> list[PassManager]:
        passes = PassManager("lean")
        for each in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.InlineOverloads,
            _Lowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(each)
        passes.finalize()
        return [passes]
