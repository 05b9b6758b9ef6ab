"""Notes on columns and values that may have been judged wrongly, each with the option that settles it."""

import shlex
from collections.abc import Callable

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

    def note(name: str, shown: str) -> str:
        return (
            f"{shown} recurs in {name}, far from its other readings, and counts as a reading. "
            f"If it means no reading, say so (--codes {shlex.quote(f'{name}={shown}')})."
        )

    return _notes_by_column(far_values, names, note, "Far values also recur")


def state_code_notes(state_codes: dict[int, list[float]], names: list[str]) -> list[str]:
    """`state_codes` count as no reading, although their rows coincide with a state."""

    def note(name: str, shown: str) -> str:
        return (
            f"{shown} counts as no reading in {name}, but its rows coincide with a state of other columns. "
            f"If it is a real reading, say so (--codes {shlex.quote(f'{name}=none')})."
        )

    return _notes_by_column(state_codes, names, note, "Codes also coincide with a state")


def flag_notes(left_out: dict[str, str]) -> list[str]:
    flags = [name for name, reason in left_out.items() if reason == FLAG]
    if not flags:
        return []
    option = f"--use {shlex.quote(flags[0])}"
    return [f"Flags are left out: {_first_names(flags)}. If one is a real input, name it ({option})."]


def _notes_by_column(
    values: dict[int, list[float]], names: list[str], note: Callable[[str, str], str], lead_of_rest: str
) -> list[str]:
    """A note for each of the first few columns, and one that names the rest."""
    first, rest = list(values)[:_MOST_LISTED], list(values)[_MOST_LISTED:]
    notes = [note(names[j], ",".join(f"{value:.15g}" for value in values[j])) for j in first]
    if rest:
        notes.append(f"{lead_of_rest} in {_first_names([names[j] for j in rest])}.")
    return notes


def _first_names(names: list[str]) -> str:
    return ", ".join(names[:_MOST_LISTED]) + (", …" if len(names) > _MOST_LISTED else "")
