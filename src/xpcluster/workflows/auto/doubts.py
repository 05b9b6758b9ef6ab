"""Columns that are clustered on, though they may not be readings."""

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.host.cells import HIGH_BOUND, LOW_BOUND, Cells

_STAND_INS = -99999, -32768, -9999, -999.9, -999, -99.9, 9999, 32767, 65535, 99999
_MOST_CODES, _SAMPLE, _LISTED = 12, 1000, 5


def doubts(cells: Cells, names: list[str], table: HostArray) -> list[str]:
    """`table` holds the rules for all rows."""
    sample = np.sort(cells.values[:: len(cells.values) // _SAMPLE + 1][:, cells.columns], axis=0)
    n_values = 1 + (sample[1:] > sample[:-1]).sum(axis=0)
    is_whole = ((sample == np.rint(sample)) | np.isnan(sample)).all(axis=0)
    is_code = is_whole & (n_values > 1) & (n_values <= min(_MOST_CODES, len(sample) // 4))
    notes = []
    if is_code.any() and not is_code.all():
        notes.append(
            f"Only a few whole numbers in {_some(names, is_code)}; if they are codes, leave it out (--ignore)."
        )
    for value in _STAND_INS:
        is_end = np.isclose(table[LOW_BOUND], value, rtol=1e-7) | np.isclose(table[HIGH_BOUND], value, rtol=1e-7)
        if is_end.any():
            notes.append(
                f"{value} recurs in {_some(names, is_end)}; if it means no reading, say so (--missing={value})."
            )
    return notes


def _some(names: list[str], marks: HostArray) -> str:
    return ", ".join(names[j] for j in np.flatnonzero(marks)[:_LISTED]) + ", …" * int(marks.sum() > _LISTED)
