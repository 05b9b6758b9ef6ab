"""Notes on columns and values that may have been judged wrongly, each with the option that settles it."""

import shlex

import numpy as np

from xpcluster.engine.protocols.cleaning import Readings
from xpcluster.tables.clocks import is_whole
from xpcluster.tables.roles import FLAG
from xpcluster.workflows.auto.by_column import sample_of

_MOST_CATEGORIES = 12
_MOST_LISTED = 5


def category_notes(readings: Readings, names: list[str]) -> list[str]:
    """Points out columns that hold only a few whole numbers, unless all columns do."""
    sample = sample_of(readings)
    is_category = is_whole(sample)
    ordered = np.sort(sample[:, is_category], axis=0)
    n_values = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
    is_category[is_category] = (n_values > 1) & (n_values <= min(_MOST_CATEGORIES, len(sample) // 4))
    if is_category.all() or not is_category.any():
        return []
    shown = _first_names([names[j] for j in np.flatnonzero(is_category)])
    return [f"Only a few whole numbers in {shown}; if they are categories, leave them out (--ignore)."]


def far_value_notes(far_values: dict[int, list[float]], names: list[str]) -> list[str]:
    """`far_values` repeat far from the other readings of their column. They are listed by the column's number."""
    notes = []
    for j, values in list(far_values.items())[:_MOST_LISTED]:
        shown = ",".join(f"{value:.15g}" for value in values)
        notes.append(
            f"{shown} recurs in {names[j]}, far from its other readings, and counts as a reading. "
            f"If it means no reading, say so (--codes {shlex.quote(f'{names[j]}={shown}')})."
        )
    if more := [names[j] for j in list(far_values)[_MOST_LISTED:]]:
        notes.append(f"Far values also recur in {_first_names(more)}.")
    return notes


def state_code_notes(state_codes: dict[int, list[float]], names: list[str]) -> list[str]:
    """`state_codes` count as no reading, although their rows coincide with a state."""
    notes = []
    for j, values in list(state_codes.items())[:_MOST_LISTED]:
        shown = ",".join(f"{value:.15g}" for value in values)
        notes.append(
            f"{shown} counts as no reading in {names[j]}, but its rows coincide with a state of other columns. "
            f"If it is a real reading, say so (--codes {shlex.quote(f'{names[j]}=none')})."
        )
    if more := [names[j] for j in list(state_codes)[_MOST_LISTED:]]:
        notes.append(f"Codes also coincide with a state in {_first_names(more)}.")
    return notes


def flag_notes(left_out: dict[str, str]) -> list[str]:
    flags = [name for name, reason in left_out.items() if reason == FLAG]
    if not flags:
        return []
    option = f"--use {shlex.quote(flags[0])}"
    return [f"Flags are left out: {_first_names(flags)}. If one is a real input, name it ({option})."]


def _first_names(names: list[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + (", …" if len(names) > _MOST_LISTED else "")
