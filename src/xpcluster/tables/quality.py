"""The quality codes that a historian writes beside each value of a long table."""

import re

import numpy as np
import pandas as pd

from xpcluster.backend.arrays import HostArray
from xpcluster.tables.skipped import some_of
from xpcluster.tables.table import Table

_QUALITY_NAME = re.compile(r"(?i)qualit|valid|status.?code")
_STATUS_NAME = re.compile(r"(?i)status")  # It may as well describe the machine, so only the word "bad" counts there.
_VALIDITY_NAME = re.compile(r"(?i)(?<!in)valid")
_BAD_WORDS = r"bad|invalid|not |err|fail|fault|schlecht|ungültig"
# OPC Classic has codes of one byte, in which the top two bits give the quality. OPC UA sets the top one of 32 bits.
_OPC_UNCERTAIN, _OPC_GOOD, _OPC_END = 64, 192, 256
_UA_UNCERTAIN, _UA_BAD = 1 << 30, 1 << 31
_MOST_CODES = 16


def bad_lines(table: Table, names: list[str]) -> tuple[HostArray, list[str]]:
    """The lines whose value is marked as bad in one of these columns, and notes on what was made of the marks."""
    is_bad = np.zeros(len(table), bool)
    notes = []
    for name in names:
        if not (_QUALITY_NAME.search(name) or _STATUS_NAME.search(name)):
            continue
        column = table.column(name)
        counts = column.value_counts()
        bad = _bad_codes(name, counts)
        is_bad |= column.isin(bad).to_numpy(bool)
        if len(bad):
            notes.append(
                f"{counts[bad].sum():,} lines have the {name!r} {_listed(bad)}, so their values count as missing. "
                "To use them, delete that column."
            )
        if len(others := counts.drop(bad)) > 1:
            notes.append(
                f"{others.iloc[1:].sum():,} lines have the {name!r} {_listed(others.index[1:])}, and not the usual "
                f"{others.index[0]}. That does not mark them as bad, so their values are used."
            )
    return is_bad, notes


def _bad_codes(name: str, counts: pd.Series) -> pd.Index:
    """`counts` has the number of lines with each code, the most usual first."""
    codes = counts.index
    words = codes.astype("string").str.strip().str.lower()
    numbers = np.array([_as_number(word) for word in words])
    is_bad = np.asarray(words.str.match(_BAD_WORDS if _QUALITY_NAME.search(name) else "bad"), bool)
    is_bad |= (numbers >= _UA_BAD) & (numbers < 2 * _UA_BAD)
    if np.isnan(numbers).all() or not _QUALITY_NAME.search(name) or np.nanmax(numbers) >= _UA_UNCERTAIN:
        return codes[is_bad]
    if _VALIDITY_NAME.search(name):
        return codes[is_bad | (numbers == 0)]
    if len(codes) > _MOST_CODES:  # So many values are a measurement, such as the quality of a radio link.
        return codes[is_bad]
    if _OPC_GOOD in numbers and np.nanmax(numbers) < _OPC_END:
        return codes[is_bad | (numbers < _OPC_UNCERTAIN)]
    # Makers differ on which number is the good one, but a historian that works writes it on most lines.
    return codes[is_bad | (~np.isnan(numbers) & (np.arange(len(codes)) > 0))]


def _as_number(word: str) -> float:
    """A code may be written in hexadecimal, or as true or false."""
    if word in ("true", "false"):
        return float(word == "true")
    if re.fullmatch(r"0x[0-9a-f]{1,8}", word):
        return int(word, 16)
    return float(word) if re.fullmatch(r"-?[0-9]{1,10}(\.0*)?", word) else np.nan


def _listed(codes: pd.Index) -> str:
    return some_of([str(code)[:40] for code in codes])
