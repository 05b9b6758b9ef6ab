"""Notes on columns and values that may have been judged wrongly, each with the option that settles it."""

import shlex

import numpy as np

from xpcluster.engine.host.cells import Cells
from xpcluster.tables.clocks import is_whole
from xpcluster.tables.roles import FLAG

_MOST_CATEGORIES, _LISTED = 12, 5


def doubts(cells: Cells, names: list[str], far_readings: dict[int, list[float]]) -> list[str]:
    """`far_readings` are the values that repeat far from the other readings, by the column's number."""
    sample = cells.sample()
    is_category = is_whole(sample)
    ordered = np.sort(sample[:, is_category], axis=0)
    n_values = 1 + (ordered[1:] > ordered[:-1]).sum(axis=0)
    is_category[is_category] = (n_values > 1) & (n_values <= min(_MOST_CATEGORIES, len(sample) // 4))
    notes = []
    if is_category.any() and not is_category.all():
        shown = _some([names[j] for j in np.flatnonzero(is_category)])
        notes.append(f"Only a few whole numbers in {shown}; if they are categories, leave them out (--ignore).")
    for j, values in list(far_readings.items())[:_LISTED]:
        shown = ",".join(f"{value:.15g}" for value in values)
        notes.append(
            f"{shown} recurs in {names[j]}, far from its other readings, and counts as a reading. "
            f"If it means no reading, say so (--codes {shlex.quote(f'{names[j]}={shown}')})."
        )
    if more := [names[j] for j in list(far_readings)[_LISTED:]]:
        notes.append(f"Far values also recur in {_some(more)}.")
    return notes


def flag_notes(left_out: dict[str, str]) -> list[str]:
    flags = [name for name, reason in left_out.items() if reason == FLAG]
    if not flags:
        return []
    return [f"Flags are left out: {_some(flags)}. If one is a real input, name it (--use {shlex.quote(flags[0])})."]


def _some(names: list[str]) -> str:
    return ", ".join(names[:_LISTED]) + ", …" * (len(names) > _LISTED)
