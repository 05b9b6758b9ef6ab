"""Adding the name of the input to an error."""

from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def naming_source(source: str, *other_errors: type[Exception]) -> Iterator[None]:
    """Put `source` before the message of a ValueError, or of one of `other_errors`."""
    try:
        yield
    except (ValueError, *other_errors) as error:
        raise ValueError(f"{source}: {error}") from None
