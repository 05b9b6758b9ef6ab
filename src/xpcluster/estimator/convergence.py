"""Warnings that a fit did not reach what was asked of it."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from sklearn.exceptions import ConvergenceWarning

from xpcluster.backend.warning import warn

_is_quiet = ContextVar("is_quiet", default=False)


@contextmanager
def quietly() -> Iterator[None]:
    """Silences these warnings during trial fits. Unlike a warnings filter, it affects only this thread."""
    token = _is_quiet.set(True)
    try:
        yield
    finally:
        _is_quiet.reset(token)


def warn_of_convergence(message: str) -> None:
    if not _is_quiet.get():
        warn(message, ConvergenceWarning)


def warn_of_fewer_clusters(found: int, wanted: int, unfinished: bool = False) -> None:
    cause = "max_iter was reached first" if unfinished else "X has no more distinct rows"
    warn_of_convergence(f"Only {found} of the {wanted} clusters hold rows: {cause}.")
