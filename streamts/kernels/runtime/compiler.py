"""Compiler settings, in one place.

- `@kernel` is a rule that other compiled code calls, and inlines.
- `@generic` is a verb with one kernel for each kind of model, chosen at compile time.
- `@entry` is a way in from Python, compiled on first use and cached on disk.

Set `NUMBA_DISABLE_JIT=1` to run all three as plain Python under a debugger.
"""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import FunctionType
from typing import Any, TypeVar

import numba
import numpy as np
from numba import types
from numba.core.compiler_lock import global_compiler_lock

from streamts.kernels.runtime import cache
from streamts.kernels.runtime.layout import Kind, Plan
from streamts.kernels.runtime.linking import Translator, link, translate
from streamts.kernels.runtime.structs import plan_type

Function = TypeVar("Function", bound=Callable[..., Any])

# Without Numba's runtime (`_nrt`) there is no reference counting, which would take most of an
# event's time, and no allocation: kernels take scratch space from their plan or their caller.
# Without fastmath, a result is the same to the last bit through every entry.
# It must be switched off by name, or a kernel would inherit it from the first that calls it.
_OPTIONS: dict[str, Any] = {
    "_nrt": False,
    "fastmath": False,
    "error_model": "numpy",
    "no_cfunc_wrapper": True,
}
_ARGUMENTS = {
    "int": types.int64,
    "float": types.float64,
    "bool": types.boolean,
    "Ints": types.int64[::1],
    "Vector": types.float64[::1],
    "Matrix": types.float64[:, ::1],
    "Cube": types.float64[:, :, ::1],
}


def kernel_with(*attributes: str, **options: Any) -> Callable[[Function], Function]:
    """A kernel that is not inlined, with these LLVM attributes and other Numba options."""

    def register(function: Function) -> Function:
        inlining = () if "alwaysinline" in attributes else ("noinline",)
        translator = Translator(function, _OPTIONS | options, inlining + attributes)
        function.translator = translator  # type: ignore[attr-defined]
        link(function, lambda args: translator)
        return function

    return register


kernel = kernel_with("alwaysinline")
rare_kernel = kernel_with("optsize")  # not vectorised or unrolled, so it is quick to compile


def generic(declaration: Callable[..., Any]) -> Any:
    """Declare a verb whose first argument is a struct. The name of its layout selects the rule.

    A model joins with `@verb.register("name")`, which also makes its rule a kernel.
    """
    rules: dict[str, Any] = {}

    @functools.wraps(declaration)
    def verb(struct: Any, *args: Any) -> Any:
        return rules[struct._layout.kind.name](struct, *args)

    def register(name: str) -> Callable[[Function], Function]:
        def add(function: Function) -> Function:
            rules[name] = function if hasattr(function, "translator") else kernel(function)
            return function

        return add

    link(verb, lambda args: rules[args[0].kind.name].translator)
    verb.register = register  # type: ignore[attr-defined]
    return verb


def only_with(field: str, name: str, otherwise: Callable[..., Any]) -> Callable[[Any], Any]:
    """Run, and compile, `otherwise` in a kernel's place unless its struct's `field` is a `name`."""

    def choose(rule: Any) -> Any:
        def pick(kind: Kind) -> Any:
            child = dict(kind.slots)[field].child
            return rule if child and child.name == name else otherwise

        def verb(struct: Any, *args: Any) -> Any:
            return pick(struct._layout.kind)(struct, *args)

        link(verb, lambda args: pick(args[0].kind).translator)
        return verb

    return choose


@functools.cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        notice = "streamts is compiling. That takes some seconds, once for each kind of model."
        print(f"\r\x1b[K{notice}", file=sys.stderr, flush=True)  # over any progress bar


class Entry:
    """A function that Python calls. Its annotations are its signature.

    It may take `int`, `float`, `bool`, `Ints`, `Vector`, `Matrix`, `Cube` and, first, a `Plan`.
    """

    def __init__(self, function: Any, **options: Any) -> None:
        functools.update_wrapper(self, function)
        self._function, self._options = function, _OPTIONS | options
        self._annotations = [p.annotation for p in inspect.signature(function).parameters.values()]
        self._arrays = [
            (i, np.dtype(array.dtype.name), array.ndim)
            for i, array in enumerate(map(_ARGUMENTS.get, self._annotations))
            if isinstance(array, types.Array)
        ]
        self._compiled: dict[Kind | None, Callable[..., Any]] = {}
        self._results: dict[str, Any] = {}  # keeps the code alive

    def __call__(self, *args: Any) -> Any:
        for i, dtype, ndim in self._arrays:
            array = args[i]
            if array.dtype != dtype or array.ndim != ndim or not array.flags.c_contiguous:
                raise TypeError(f"Argument {i} is not a contiguous {self._annotations[i]}.")
        return self.unchecked(args[0] if isinstance(args[0], Plan) else None)(*args)

    def unchecked(self, plan: Plan | None = None) -> Callable[..., Any]:
        """The machine code for this kind of plan. Per-event callers keep it, and call it bare."""
        kind = None if plan is None else plan.layout.kind
        compiled = self._compiled.get(kind)
        if compiled is None:
            compiled = self._compiled[kind] = self._compile(kind)
        return compiled

    def _compile(self, kind: Kind | None) -> Callable[..., Any]:
        if numba.config.DISABLE_JIT:  # type: ignore[attr-defined]
            return self._function
        known = _ARGUMENTS if kind is None else _ARGUMENTS | {"Plan": plan_type(kind)}
        signature = tuple(known[name] for name in self._annotations)
        name = cache.name_for(self._function, signature)
        with global_compiler_lock:
            result = self._results.get(name) or cache.load(name)
            if result is None:
                _announce()
                function = FunctionType(self._function.__code__, self._function.__globals__)
                function.__qualname__ = name  # symbols from different processes must not clash
                result = translate(function, signature, self._options, entry=True)
                cache.save(name, result)
            self._results[name] = result
        return result.entry_point


def entry(function: Callable[..., Any]) -> Entry:
    """An entry for one event. It keeps the GIL, which is quicker than releasing it."""
    return Entry(function)


def bulk_entry(function: Callable[..., Any]) -> Entry:
    """An entry for many events. It releases the GIL, so that threads can share the work."""
    return Entry(function, nogil=True)
