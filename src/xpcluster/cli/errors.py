"""Exit statuses, and adding the name of the input to an error."""

from collections.abc import Iterator
from contextlib import contextmanager

# An error gives 1, and a wrong use of the options gives 2.
ALARM_STATUS = 3
DRIFT_STATUS = 4


@contextmanager
def naming_source(source: str, errors: tuple[type[Exception], ...] = (ValueError,)) -> Iterator[None]:
    """Raise any of `errors` again as a ValueError whose message starts with `source`."""
    try:
        yield
    except errors as error:
        raise ValueError(f"{source}: {error}") from None
