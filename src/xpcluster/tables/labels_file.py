"""Writing rows as CSV that is safe to open in a spreadsheet."""

import csv
import io
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

_FORMULA = r"\s*[=+\-@]|[\t\r]"
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"


def write_csv(frame: pd.DataFrame, path: Path) -> None:
    names, head = _as_text(pd.Series(frame.columns)), io.StringIO()
    csv.writer(head, lineterminator="\n").writerow(names)
    columns = [_for_file(frame.iloc[:, place]) for place in range(frame.shape[1])]
    texts = [names, *(column for column in columns if column.dtype.kind == "O")]
    is_ascii = not any(column.str.contains(r"[^\x00-\x7f]").any() for column in texts)
    with path.open("wb") as file:
        file.write(head.getvalue().encode("ascii" if is_ascii else "utf-8-sig"))  # Excel needs the mark
        table = pa.table([pa.array(column) for column in columns], names=list(names))
        pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))


def _for_file(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "b":
        return column.astype("Int8")
    return column if column.dtype.kind in "iuf" else _as_text(column)


def _as_text(column: pd.Series) -> pd.Series:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = column.astype("string")
    return text.mask((text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER)).fillna(False), "'" + text)
