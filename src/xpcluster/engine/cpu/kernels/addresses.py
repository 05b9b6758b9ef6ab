"""Calling a large kernel from another one by its address.

Called by name, it would be compiled again inside its caller, even for input that never reaches it.
"""

from collections.abc import Callable
from typing import Any

from numba import typeof, types
from numba.core import cgutils
from numba.extending import intrinsic

NO_ADDRESS = 0

_addresses: dict[tuple[Any, Any], int] = {}


def address_of(kernel: Any, variant: Any, make_arguments: Callable[[], tuple[Any, ...]]) -> int:
    """The kernel's machine code for arguments of these types, compiled if need be. It is valid in this process only.

    `variant` must differ whenever the types do, because the arguments are made only once for each.
    """
    if (kernel, variant) not in _addresses:
        kinds = tuple(map(typeof, make_arguments()))
        kernel.compile(kinds)
        compiled = kernel.overloads[kinds]
        _addresses[kernel, variant] = compiled.library.get_pointer_to_function(compiled.fndesc.llvm_func_name)
    return _addresses[kernel, variant]


def _caller(result: Any) -> Any:
    """An intrinsic that takes an address and a tuple of arguments. Nothing checks their types against the kernel's."""

    def resolve(_: Any, address: Any, arguments: Any) -> Any:
        def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            convention, kinds = context.call_conv, tuple(arguments)
            function = builder.inttoptr(values[0], convention.get_function_type(result, kinds).as_pointer())
            return convention.call_function(builder, function, result, kinds, cgutils.unpack_tuple(builder, values[1]))[
                1
            ]

        return result(types.intp, arguments), emit

    return intrinsic(resolve)


run_at, ask_at = _caller(types.none), _caller(types.boolean)  # For kernels that return nothing, or a truth value.
