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

from numba import types
from numba.core.typing.templates import AbstractTemplate, infer_global
from numba.extending import lower_builtin

from streamts.kernels.runtime.lowering import call
from streamts.kernels.runtime.pipeline import translate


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
        return call(context, builder, result.fndesc, signature, args)
