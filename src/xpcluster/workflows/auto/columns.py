"""Which columns are clustered on, and finding them again in another table."""

import difflib
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import Place, to_host
from xpcluster.backend.checks import matching_names
from xpcluster.tables.roles import EMPTY, TIME, guess_roles
from xpcluster.tables.table import MISSING, Table
from xpcluster.tables.units import plain_unit
from xpcluster.workflows.auto.codes import is_code_in_a_flag

ALL_CODE = 'only a code for "no reading"'


def listed(value: Any) -> list[str]:
    """The names in an option that takes one name or several, with their spacing evened out."""
    if value is None:
        return []
    values = value if isinstance(value, Collection) and not isinstance(value, str) else [value]
    return [" ".join(str(name).split()) for name in values]


def column_named(names: list[str], name: str) -> str:
    """The table's spelling of a name that an option gives."""
    if (found := matching_names([name], names).get(name)) is None:
        close = difflib.get_close_matches(name, names, 3) or names[:8]
        raise ValueError(f"There is no column {name!r}. Some that there are: {', '.join(map(repr, close))}.")
    return found


def columns_named(names: list[str], option: Any) -> list[str]:
    """The columns that an option names. A tuple can be several names, or one name of a MultiIndex."""
    is_one_name = isinstance(option, tuple) and listed([option])[0] in names
    return [column_named(names, name) for name in listed([option] if is_one_name else option)]


def left_out_columns(table: Table, use: Any, named: dict[str, Any], missing: list[str]) -> dict[str, str]:
    """The reason for each column that is not clustered on.

    `named` holds the options that leave columns out, each under the reason that it gives.
    """
    used = columns_named(table.names, use)
    reasons = {name: reason for reason, option in named.items() for name in columns_named(table.names, option)}
    for name in set(used) & set(reasons):
        raise ValueError(f"Column {name!r} cannot be both used and {reasons[name]}.")
    guessed = guess_roles(table, [name for name in table.names if name not in reasons], missing, is_code_in_a_flag)
    reasons |= {name: role for name, role in guessed.items() if name not in used or role == EMPTY}
    require_some_column(table, reasons)
    return reasons


def require_some_column(table: Table, left_out: dict[str, str]) -> None:
    if len(left_out) == len(table.names):
        shown = "; ".join(f"{name!r} is {reason}" for name, reason in list(left_out.items())[:5])
        remedy = "Name readings with the option `use`"
        if ALL_CODE in left_out.values():
            remedy += ", or keep codes as readings with codes=None (--no-codes)"
        raise ValueError(f"No column is left to cluster on: {shown}. {remedy}.")


def time_column(table: Table, name: str | None, left_out: dict[str, str]) -> pd.Series | None:
    """The column that the option names, or else the first that was taken for a time."""
    names = columns_named(table.names, name) or [name for name, reason in left_out.items() if reason == TIME]
    return table.column(names[0]).rename(names[0]) if names else None


def known_labels(table: Table, name: str | None, y: Any) -> pd.Series | None:
    if name is None and y is None:
        return None
    known = (
        table.column(columns_named(table.names, name)[0])
        if y is None
        else pd.Series(np.asarray(y) if Place.of(y).is_host else to_host(y))
    )
    if len(known) != len(table):
        raise ValueError(f"y must have one label for each of the {len(table)} rows; it has {len(known)}.")
    is_missing = known.astype("string").str.lower().isin(MISSING - {"none", "-", "burnout"})  # Those can be classes.
    return known.mask(is_missing).rename(name if y is None else "y")


def require_same_units(table: Table, fitted_units: dict[str, str], spellings: dict[str, str]) -> None:
    """`spellings` are the table's names for the fitted columns. A column without a unit is not checked."""
    changes = [
        f"{spellings[name]!r} is in {unit}, but the model was fitted in {fitted}"
        for name, fitted in fitted_units.items()
        if (unit := table.units.get(spellings[name])) and plain_unit(unit) != plain_unit(fitted)
    ]
    if changes:
        raise ValueError(
            f"Units differ: {'; '.join(changes[:10])}. Convert the readings, or fit again. "
            "If it is the same unit, spell it in the header as the model does."
        )


def matched(table: Table, used: list[str], all_names: list[str], had_names: bool) -> dict[str, str]:
    """The table's name for each fitted column. If either table has no names, columns are matched by position."""
    if table.has_names and had_names:
        present = matching_names(all_names, table.names)
        if absent := [name for name in used if name not in present]:
            shown = ", ".join(map(repr, absent[:10])) + f" and {len(absent) - 10} more" * (len(absent) > 10)
            spare = [name for name in table.names if name not in present.values()]
            close = [match for name in absent[:10] for match in difflib.get_close_matches(name, spare, 1)]
            offer = f" The nearest names in this table are {', '.join(map(repr, dict.fromkeys(close)))}." * bool(close)
            raise ValueError(f"Columns that the model needs are missing: {shown}.{offer}")
        return present
    given = [name for name in table.names if name not in table.aside]
    for fitted in (all_names, used):
        if len(given) == len(fitted):
            return dict(zip(fitted, given, strict=True))
    raise ValueError(
        f"X has {len(given)} features, but AutoCluster is expecting {len(all_names)} features as input. "
        "If either table has no column names, columns are matched by position: "
        f"{', '.join(all_names[:8])}{', …' * (len(all_names) > 8)}."
    )
