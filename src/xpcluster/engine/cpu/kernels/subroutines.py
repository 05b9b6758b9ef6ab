"""Functions that only kernels call, compiled no further than LLVM's intermediate code.

Numba would optimise each of them and make machine code for it, and then do both again inside every caller. That would
take a third of the time of a first call.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from numba import types
from numba.core import codegen, compiler, registry
from numba.core.typing import templates
from numba.extending import lower_builtin

Function = Callable[..., Any]


class _Unfinished(codegen.JITCodeLibrary):
    """Code that waits to be linked into a kernel."""

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def define(name: Function, resolve: Callable[..., Any]) -> None:
    """Lets kernels call `name`.

    `resolve` takes the arguments' types. It returns the signature and a function that emits the code, as the body of
    a Numba intrinsic does, or None if it does not apply to those types.
    """
    resolve = cache(resolve)

    class Typing(templates.AbstractTemplate):
        key = name

        def generic(self, kinds: Any, _: Any) -> Any:
            resolved = resolve(*map(types.unliteral, kinds))
            return resolved and resolved[0]

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return resolve(*signature.args)[1](context, builder, signature, values)

    templates.infer_global(name, types.Function(Typing))
    lower_builtin(name, types.VarArg(types.Any))(emit)


def compile_call(function: Function, kinds: tuple[Any, ...], inline: bool) -> tuple[Any, Function]:
    """Compiles `function` for arguments of these types. Returns what `define` asks of `resolve`."""
    target = registry.cpu_target
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.forceinline = inline
    flags.error_model = "numpy"
    library = _Unfinished(target.target_context.codegen(), function.__name__)
    compiled = compiler.compile_extra(
        target.typing_context, target.target_context, function, kinds, None, flags, {}, library
    )

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        context.add_linking_libs([library])
        return context.call_internal(builder, compiled.fndesc, signature, values)

    return compiled.signature, emit
