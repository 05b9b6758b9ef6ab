"""Writing rows as CSV that is safe to open in a spreadsheet."""

import codecs
import csv
import io
import shutil
from collections.abc import Iterable
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from xpcluster.backend.arrays import spans
from xpcluster.tables.writing import replacing

_ROWS_AT_ONCE = 1 << 17
_FORMULA = r"\s*[=+\-@]|[\t\r]"
_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:[eE][-+]?\d+)?"


def write_csv(frames: Iterable[pd.DataFrame], path: Path) -> None:
    """Consecutive frames of the same columns."""
    is_ascii = True
    with path.open("wb") as file:
        for frame in frames:
            names = _as_text(pd.Series(frame.columns))
            if not file.tell():
                csv.writer(head := io.StringIO(), lineterminator="\n").writerow(names)
                file.write(head.getvalue().encode())
            for rows in spans(len(frame), _ROWS_AT_ONCE):
                columns = [_for_file(frame.iloc[rows, place]) for place in range(frame.shape[1])]
                texts = [names, *(column for column in columns if column.dtype.kind == "O")]
                is_ascii = is_ascii and not any(column.str.contains(r"[^\x00-\x7f]").any() for column in texts)
                table = pa.table([pa.array(column) for column in columns], names=list(names))
                pyarrow.csv.write_csv(table, file, pyarrow.csv.WriteOptions(include_header=False))
    if not is_ascii:  # Excel needs the mark
        with replacing(path) as (marked,), marked.open("wb") as target, path.open("rb") as source:
            target.write(codecs.BOM_UTF8)
            shutil.copyfileobj(source, target)


def _for_file(column: pd.Series) -> pd.Series:
    if column.dtype.kind == "b":
        return column.astype("Int8")
    return column if column.dtype.kind in "iuf" else _as_text(column)


def _as_text(column: pd.Series) -> pd.Series:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    text = column.astype("string")
    return text.mask((text.str.match(_FORMULA) & ~text.str.fullmatch(_NUMBER)).fillna(False), "'" + text)
