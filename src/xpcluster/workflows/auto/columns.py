"""Which columns are clustered on, and finding them again in another table."""

import difflib
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import Place, to_host
from xpcluster.engine.host.cells import Cells
from xpcluster.tables.roles import EMPTY, guess_roles
from xpcluster.tables.table import MISSING, Table


def listed(value: Any) -> list[str]:
    """An option that takes one name or several."""
    values = (
        []
        if value is None
        else list(value)
        if isinstance(value, Collection) and not isinstance(value, str)
        else [value]
    )
    return [" ".join(str(name).split()) for name in values]


def choose_columns(
    table: Table, use: list[str], named: dict[str, list[str]], missing: list[str]
) -> tuple[list[str], dict[str, str]]:
    """The columns to cluster on, and why each other one is left out. `named` lists columns by their reason."""
    for name in (name for names in (use, *named.values()) for name in names if name not in table.names):
        close = difflib.get_close_matches(name, table.names, 3) or table.names[:8]
        raise ValueError(f"There is no column {name!r}. Some that there are: {', '.join(map(repr, close))}.")
    reasons = {name: reason for reason, names in named.items() for name in names}
    for name in set(use) & set(reasons):
        raise ValueError(f"Column {name!r} cannot be both used and {reasons[name]}.")
    guessed = guess_roles(table, [name for name in table.names if name not in reasons], missing)
    reasons |= {name: role for name, role in guessed.items() if name not in use or role == EMPTY}
    used = [name for name in table.names if name not in reasons]
    if not used:
        shown = "; ".join(f"{name!r} is {reason}" for name, reason in list(reasons.items())[:5])
        raise ValueError(f"No column is left to cluster on: {shown}. Name readings with the option `use`.")
    return used, {name: reasons[name] for name in table.names if name in reasons}


def cells_of(table: Table, names: Sequence[str], missing: list[str]) -> Cells:
    values, columns = table.matrix(names, missing)
    if not missing:
        return Cells(values, columns, np.empty(0))
    numbers = pd.to_numeric(pd.Series(missing, dtype=object), errors="coerce").dropna().to_numpy(values.dtype)
    return Cells(values, columns, numbers.astype(np.float64))


def known_labels(table: Table, name: str | None, y: Any) -> pd.Series | None:
    if name is None and y is None:
        return None
    known = (
        table.column(listed(name)[0]) if y is None else pd.Series(np.asarray(y) if Place.of(y).is_host else to_host(y))
    )
    if len(known) != len(table):
        raise ValueError(f"y must have one label for each of the {len(table)} rows; it has {len(known)}.")
    is_missing = known.astype("string").str.lower().isin(MISSING - {"none", "-"})  # those two can be classes
    return known.mask(is_missing).rename(name if y is None else "y")


def matched(table: Table, used: list[str], all_names: list[str], had_names: bool) -> dict[str, str]:
    """The table's name for each fitted column. Without names on both sides, places decide."""
    if table.has_names and had_names:
        present = set(table.names)
        if absent := [name for name in used if name not in present]:
            shown = ", ".join(map(repr, absent[:10])) + f" and {len(absent) - 10} more" * (len(absent) > 10)
            raise ValueError(f"Columns that the model needs are missing: {shown}.")
        return {name: name for name in all_names if name in present}
    given = [name for name in table.names if name not in table.aside]
    for fitted in (all_names, used):
        if len(given) == len(fitted):
            return dict(zip(fitted, given, strict=True))
    raise ValueError(
        f"X has {len(given)} features, but AutoCluster is expecting {len(all_names)} features as input. "
        "Without names on both sides, columns are matched by place: "
        f"{', '.join(all_names[:8])}{', …' * (len(all_names) > 8)}."
    )
