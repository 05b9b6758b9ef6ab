"""Keeping an operation's bits the same for any number of threads."""

from collections.abc import Callable
from functools import wraps
from typing import Any, TypeVar

import numpy as np

from xpcluster.backend.arrays import Array
from xpcluster.runtime.blas import blas

T = TypeVar("T")


def with_steady_products(operation: Callable[..., T]) -> Callable[..., T]:
    """For an engine's method whose first argument is an array. If that is NumPy's, BLAS is held to one thread."""

    @wraps(operation)
    def call(engine: Any, array: Array, *others: Any) -> T:
        if not isinstance(array, np.ndarray):
            return operation(engine, array, *others)
        with blas.one_thread():
            return operation(engine, array, *others)

    return call
