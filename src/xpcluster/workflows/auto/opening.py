"""The table behind what `fit` or `predict` was given."""

import os
from typing import Any

from xpcluster.runtime.progress import Progress
from xpcluster.tables.files import read_table
from xpcluster.tables.frames import as_table
from xpcluster.tables.long import pivoted
from xpcluster.tables.options import Reading
from xpcluster.tables.table import Table


def open_table(X: Any, reading: Reading, progress: bool | str) -> Table:
    """Files are read as the command reads them, and a long data frame is pivoted as a long file is."""
    if isinstance(X, Table):
        return X
    if _is_path(X) or (isinstance(X, list | tuple) and X and all(map(_is_path, X))):
        with Progress(progress) as bar:
            return read_table(X, reading, bar)
    table = as_table(X)
    try:
        return pivoted(table, reading.long, reading.missing, reading.needed)
    except ValueError as error:
        raise ValueError(f"X: {error} In Python, --long is long=[names] and --no-long is long=None.") from None


def _is_path(value: Any) -> bool:
    return isinstance(value, str | os.PathLike)
