"""A Parquet file, or a folder of them, read a batch at a time."""

import re
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
from pyarrow import parquet

from xpcluster.backend.arrays import HostArray
from xpcluster.tables.folders import files_in

PARQUET_SUFFIXES = ".parquet", ".parq", ".pq"
_PART_NAME = re.compile(r"(part|data)[-_.]\d")  # As Spark, Dask, Arrow and DuckDB name them.
_BATCH_VALUES, _LEAST_BATCH_ROWS, _BUFFER_BYTES = 1 << 21, 1024, 1 << 16
_MOST_BATCH_VALUES = 1 << 23


class ParquetFiles:
    """A folder's files follow one another in the order of their names, with numbers counting as such.

    Subfolders named `key=value` give columns of labels, whether or not the files repeat them.
    """

    def __init__(self, path: Path) -> None:
        self.path, self._paths = path, _files_in(path) if path.is_dir() else [path]
        self._groups: list[tuple[Path, list[int]]] = []  # the rows in each group of each file
        schemas, names = [], []
        for file_path in self._paths:
            with _opened(file_path) as file:
                schemas.append(file.schema_arrow)
                names.append(set(file.schema_arrow.names))
                sizes = [file.metadata.row_group(group).num_rows for group in range(file.num_row_groups)]
            self._groups.append((file_path, sizes))
            if differing := names[0] ^ names[-1]:
                raise ValueError(f"{file_path} and {self._paths[0]} differ in their columns: {sorted(differing)[:5]}.")
        try:
            self.schema = schemas[0] if len(schemas) == 1 else pa.unify_schemas(schemas, promote_options="permissive")
        except pa.ArrowException as error:
            raise ValueError(f"The files in {path} differ in their types: {error}") from None
        keys = [_keys_of(file_path, path) for file_path in self._paths]
        self.keys = {name: sorted({own.get(name, "") for own in keys}) for found in keys[:1] for name in found}
        self.schema = pa.schema([field for field in self.schema if field.name not in self.keys], self.schema.metadata)
        self.n_rows = sum(sum(sizes) for _, sizes in self._groups)

    def subfolders(self) -> tuple[list[str], list[int]]:
        """The name of each subfolder in the order of the rows, and its number of rows."""
        runs = groupby(self._groups, lambda group: group[0].parent.relative_to(self.path).as_posix())
        counted = [(name, sum(sum(sizes) for _, sizes in groups)) for name, groups in runs]
        return [name for name, _ in counted], [count for _, count in counted]

    def batches(
        self, names: Sequence[str] | None = None, first_row: int = 0, is_whole: bool = False, n_values: int = 0
    ) -> Iterator[pa.Table]:
        """Without `names`, all columns and then the keys. If `is_whole`, one for each file.

        A caller that will hold `n_values` at once anyway gets larger batches, as each has a cost for every column.
        """
        schema = self.schema if names is None else pa.schema([self.schema.field(name) for name in names])
        # Columns whose length is a power of two would evict one another from the cache as they are turned into rows.
        n_values = min(max(n_values, _BATCH_VALUES), _MOST_BATCH_VALUES)
        size = max(n_values // max(len(schema), 1), _LEAST_BATCH_ROWS) | 16
        for path, sizes in self._groups:
            ends = np.cumsum([0, *sizes])
            group = int(np.searchsorted(ends[1:], first_row, side="right"))
            first_row -= int(ends[group])
            if group == len(sizes):
                continue
            with _opened(path) as file:
                for whole in [file.read(names)] if is_whole else _tables(file, size, range(group, len(sizes)), names):
                    table = whole.slice(min(first_row, len(whole))) if first_row else whole
                    first_row = max(first_row - len(whole), 0)
                    if len(table):
                        table = table if table.schema == schema else table.select(schema.names).cast(schema, safe=False)
                        yield table if names is not None else self._with_keys(table, path)

    def _with_keys(self, table: pa.Table, path: Path) -> pa.Table:
        for name, values in self.keys.items():
            codes = np.full(len(table), values.index(_keys_of(path, self.path).get(name, "")), np.int32)
            table = table.append_column(name, pa.DictionaryArray.from_arrays(codes, values))
        return table


class ParquetMatrix:
    """Numeric columns as an array that gives its rows by slices, fastest in rising order. Nulls are NaN."""

    def __init__(self, path: Path, columns: Sequence[str] | None) -> None:
        self._files = files = ParquetFiles(path)
        with naming_damage(path):
            index = (files.schema.pandas_metadata or {}).get("index_columns", [])
            every = [name for name in files.schema.names if name not in index]
        self.columns = every if columns is None else [columns] if isinstance(columns, str) else list(columns)
        kinds = [_kind(files, name) for name in self.columns]
        self.dtype = np.dtype(np.float32 if all(kind in (pa.float16(), pa.float32()) for kind in kinds) else np.float64)
        self._schema = pa.schema([(name, pa.from_numpy_dtype(self.dtype)) for name in self.columns])
        self.shape = files.n_rows, len(self.columns)
        self._turn, self._next_row = threading.Lock(), -1
        self._blocks: Iterator[HostArray]
        self._left: HostArray

    def __repr__(self) -> str:
        return f"<{self.shape[0]:,} × {self.shape[1]:,} {self.dtype} rows of {self._files.path}>"

    def select(self, names: Sequence[str]) -> "ParquetMatrix":
        return ParquetMatrix(self._files.path, names)

    def __getitem__(self, rows: slice) -> HostArray:
        start, stop, step = rows.indices(self.shape[0])
        result, done = np.empty((max(stop - start, 0), self.shape[1]), self.dtype), 0
        with self._turn:
            if start != self._next_row:
                batches = self._files.batches(self.columns, start, n_values=result.size)
                self._blocks, self._left = map(self._numbers, batches), result[:0]
            self._next_row = -1  # in case of an error
            while done < len(result):
                if (block := self._left if len(self._left) else next(self._blocks, None)) is None:
                    raise ValueError(f"{self._files.path} has fewer rows than it claims, or has changed.")
                count = min(len(block), len(result) - done)
                result[done : done + count], self._left, done = block[:count], block[count:], done + count
            self._next_row = stop
        return result[::step]

    def _numbers(self, table: pa.Table) -> HostArray:
        """They stay in column order, because NumPy turns them into rows several times faster than Arrow does."""
        (batch,) = table.combine_chunks().to_batches()
        if batch.schema != self._schema:
            batch = batch.cast(self._schema, safe=False)
        return batch.to_tensor(null_to_nan=True, row_major=False).to_numpy()


def _tables(file: Any, size: int, groups: range, names: Sequence[str] | None) -> Iterator[pa.Table]:
    return (pa.Table.from_batches([batch]) for batch in file.iter_batches(size, groups, names))


def are_parts(paths: Sequence[Path], folder: Path) -> bool:
    """Whether a program split one table into these files. Otherwise each is a table, and a recording, of its own."""
    has_part_names = all(path.parent == paths[0].parent and _PART_NAME.match(path.name) for path in paths)
    return has_part_names or any(_keys_of(path, folder) for path in paths)


def _keys_of(path: Path, folder: Path) -> dict[str, str]:
    pairs = (part.split("=", 1) for part in path.relative_to(folder).parts[:-1] if "=" in part)
    return {unquote(name): unquote(value) for name, value in pairs}


def _kind(files: ParquetFiles, name: str) -> Any:
    if not isinstance(name, str) or name in files.keys:
        raise ValueError(f"{files.path}: columns are the names of readings in the files, and {name!r} is none.")
    if (count := len(files.schema.get_all_field_indices(name))) != 1:
        raise ValueError(f"{files.path} has {count or 'no'} columns named {name!r}.")
    kind, types = files.schema.field(name).type, pa.types
    if not any(is_it(kind) for is_it in (types.is_floating, types.is_integer, types.is_decimal, types.is_boolean)):
        raise ValueError(
            f"{files.path}: column {name!r} holds {kind}, and not numbers. Choose the readings with "
            "xpcluster.stream(path, columns=[...]), or let AutoCluster do so."
        )
    return kind


def _files_in(folder: Path) -> list[Path]:
    if not (paths := [path for path in files_in(folder) if path.suffix.lower() in PARQUET_SUFFIXES]):
        raise ValueError(f"The folder {folder} has no .parquet files. If it is a Zarr array, pass zarr.open(path).")
    return paths


@contextmanager
def naming_damage(path: Path, kind: str = "Parquet") -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise MemoryError(f"{path} is too large to read, or damaged: {error}") from None
    except Exception as error:  # Arrow and pandas act on the file's own description of itself, and raise anything
        raise ValueError(f"{path}: it cannot be read as {kind}: {str(error)[:300]}") from None


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    path.open("rb").close()  # a file that is missing or forbidden is not a damaged one
    with naming_damage(path), parquet.ParquetFile(path, buffer_size=_BUFFER_BYTES, pre_buffer=False) as file:
        yield file
