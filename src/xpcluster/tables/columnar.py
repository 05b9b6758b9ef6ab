"""Tables from Parquet and Feather files, whose columns have names and types already."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.dataset

from xpcluster.backend.arrays import HOST
from xpcluster.runtime import scratch
from xpcluster.runtime.memory import require_memory
from xpcluster.runtime.progress import Progress
from xpcluster.tables.frames import from_pieces
from xpcluster.tables.joining import with_source
from xpcluster.tables.parquet import ParquetFiles, naming_damage
from xpcluster.tables.table import Table

FEATHER_SUFFIXES = ".feather", ".arrow", ".ipc"


def read_parquet(path: Path, progress: Progress) -> Table:
    files = ParquetFiles(path)
    is_whole = scratch.suits_memory(3 * 8 * files.n_rows * len(files.schema))
    shape = files.n_rows, len(files.schema)
    table = _from_batches(lambda: files.batches(is_whole=is_whole), shape, path, "Parquet", progress)
    # The subfolders of a partitioned table are its sources, so that no window or episode spans two of them.
    keys = [name for name, values in files.keys.items() if len(values) > 1]
    if len(keys) == 1 and keys[0] in table.others:
        return replace(table, source=keys[0])
    return with_source(table, *files.subfolders()) if keys else table


def read_feather(path: Path, progress: Progress) -> Table:
    path.open("rb").close()  # a file that is missing or forbidden is not a damaged one
    with naming_damage(path, "Feather"):
        file = pyarrow.dataset.dataset(path.resolve(), format="feather")
        shape = file.count_rows(), len(file.schema)

    def batches() -> Iterator[pa.RecordBatch]:
        with naming_damage(path, "Feather"):
            yield from file.to_batches(batch_readahead=1)

    return _from_batches(batches, shape, path, "Feather", progress)


def _from_batches(
    batches: Callable[[], Iterable[pa.Table]], shape: tuple[int, int], path: Path, kind: str, progress: Progress
) -> Table:
    n_rows, n_columns = shape
    if not scratch.suits_disk(n_bytes := 8 * n_rows * n_columns):
        require_memory(HOST, 2 * n_bytes, f"{path}: a table of {n_rows:,} × {n_columns:,} cells", "")

    def frames() -> Iterator[pd.DataFrame]:
        done = 0
        for batch in batches():
            progress.show("reading rows", done := done + len(batch), n_rows)
            with naming_damage(path, kind):
                batch.validate(full=True)
                frame = batch.to_pandas(split_blocks=True)
                for _, times in frame.select_dtypes(["datetime", "datetimetz", "timedelta"]).items():
                    times[(times == times.min()) | (times == times.max())].astype("string")  # now, not at the labels
            yield frame

    return from_pieces(frames)
