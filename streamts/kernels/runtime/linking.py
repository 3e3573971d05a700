"""Lets compiled code call a Python function that is only translated, then linked in.

Numba's own `overload` optimises each function, with all that it calls, and generates its machine
code; then does both again for each caller. With kernels nested eight deep, that took nine tenths
of the compile time. Here it happens once, in the entry. This uses Numba's internals, which is why
pyproject.toml caps its version.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import llvmlite.binding as llvm
from numba import types
from numba.core import compiler, typed_passes, untyped_passes
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_machinery import PassManager
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin


def translate(function: Any, args: tuple[Any, ...], options: dict[str, Any], entry: bool) -> Any:
    """Compile an entry to machine code, or a kernel only as far as LLVM. Hold Numba's lock."""
    flags: Any = compiler.Flags()
    cpu_target.options.parse_as_flags(flags, {"nopython": True, **options})
    flags.no_compile = flags.no_cpython_wrapper = not entry
    typing, target = cpu_target.typing_context, cpu_target.target_context
    library = (_EntryCode if entry else _KernelCode)(target.codegen(), function.__qualname__)
    library.enable_object_caching()
    passes = compiler.Compiler if flags.nrt else _PlainLoops
    return compiler.compile_extra(typing, target, function, args, None, flags, {}, library, passes)


class _PlainLoops(compiler.CompilerBase):
    """Numba's own passes, less those for closures, `with` blocks and array expressions."""

    def define_pipelines(self) -> list[PassManager]:
        passes = PassManager("plain loops")
        for each in (
            untyped_passes.TranslateByteCode,
            untyped_passes.FixupArgs,
            untyped_passes.IRProcessing,
            untyped_passes.GenericRewrites,
            untyped_passes.ReconstructSSA,
            typed_passes.NopythonTypeInference,
            typed_passes.PreLowerStripPhis,
            typed_passes.NativeLowering,
            typed_passes.NoPythonBackend,
        ):
            passes.add_pass(each)
        passes.finalize()
        return [passes]


class Translator:
    """Translates one function to LLVM, once for each tuple of argument types."""

    def __init__(self, function: Any, options: dict[str, Any], attributes: tuple[str, ...]) -> None:
        self.function, self.options, self.attributes = function, options, attributes
        self.translate = functools.cache(self._translate)

    def _translate(self, args: tuple[Any, ...]) -> Any:
        result = translate(self.function, args, self.options, entry=False)
        library = result.library
        library._ensure_finalized()
        for attribute in self.attributes:
            library.get_function(result.fndesc.llvm_func_name).add_function_attribute(attribute)
        return result


def link(name: Callable[..., Any], choose: Callable[[tuple[Any, ...]], Translator]) -> None:
    """Make calls to `name` run the function that `choose` picks for their argument types."""

    class Typing(AbstractTemplate):
        key = staticmethod(name)

        def generic(self, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
            if keywords:
                raise TypeError("Kernels take their arguments by position.")
            args = tuple(map(types.unliteral, args))
            return choose(args).translate(args).signature

    infer_global(name, types.Function(Typing))

    @lower_builtin(name, types.VarArg(types.Any))
    def lower(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        result = choose(signature.args).translate(signature.args)
        context.add_linking_libs(result.library.with_callees())
        return context.call_internal(builder, result.fndesc, signature, args)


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
