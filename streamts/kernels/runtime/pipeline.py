"""Numba's compiler, less the work that kernels do not need. It takes about half the time.

Kernels are plain loops over numbers, with no closures, `with` blocks or array expressions. Like
linking.py, this uses Numba's internals.
"""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import compiler, errors, ir, postproc, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import FunctionPass, PassManager, register_pass
from numba.core.registry import cpu_target
from numba.core.targetconfig import ConfigStack

from streamts.kernels.runtime import lowering

_RESOLVED: dict[Any, Any] = {}
_QUIETLY = contextlib.nullcontext()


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


def _remembered_call_type(usual: Any, function: Any, context: Any, args: Any, keywords: Any) -> Any:
    """Work out what `a + b` or `x[i]` means once for each set of types, not at every use."""
    flags = ConfigStack.top_or_none()
    if keywords or flags is None:
        return usual(function, context, args, keywords)
    key = function, tuple(args), flags.nrt, frozenset(getattr(flags.fastmath, "flags", ()))
    if key not in _RESOLVED:
        signature = usual(function, context, args, keywords)
        _RESOLVED[key] = signature, function.get_impl_key(signature)
    signature, function._impl_keys[signature.args] = _RESOLVED[key]
    return signature


def _lifetimes_if_counted(usual: Any, processor: Any, *args: Any, **options: Any) -> None:
    """Where a variable dies matters only to code that counts references."""
    flags = ConfigStack.top_or_none()
    if flags is None or flags.nrt or processor.func_ir.func_id.modname.startswith("numba."):
        usual(processor, *args, **options)


_SHORTCUTS = [
    (types.BaseFunction, "get_call_type", _remembered_call_type),
    (postproc.PostProcessor, "run", _lifetimes_if_counted),
    (errors.WarningsFixer, "catch_warnings", lambda *_, **__: _QUIETLY),  # type: ignore
]


@contextlib.contextmanager
def _hurrying() -> Iterator[None]:
    """Take the shortcuts, and collect no garbage: Numba makes millions of objects that last."""
    with contextlib.ExitStack() as undo:
        for owner, name, shortcut in _SHORTCUTS:
            usual = getattr(owner, name)
            undo.callback(setattr, owner, name, usual)
            setattr(owner, name, _around(usual, shortcut))
        if gc.isenabled():
            gc.disable()
            undo.callback(gc.enable)
        yield
        if not gc.get_freeze_count():  # count them as old, or the next collection visits them all
            gc.freeze()
            gc.unfreeze()


def _around(usual: Any, shortcut: Any) -> Any:
    return lambda *args, **options: shortcut(usual, *args, **options)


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


@register_pass(mutates_CFG=False, analysis_only=False)
class _StandIns(FunctionPass):
    _name = "streamts_stand_ins"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        for block in state.func_ir.blocks.values():
            for statement in block.find_insts(ir.Assign):
                named = statement.value
                if isinstance(named, ir.Global) and callable(named.value):
                    named.value = lowering.STAND_INS.get(named.value, named.value)
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lowering(typed_passes.NativeLowering):
    _name = "streamts_lowering"
    lowering_class = lowering.Lower


class _Lean(compiler.CompilerBase):
    """For code that counts no references."""

    def define_pipelines(self) -> list[PassManager]:
        passes = PassManager("lean")
        for each in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            _StandIns,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            _Lowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(each)
        passes.finalize()
        return [passes]
