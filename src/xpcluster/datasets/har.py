"""Reading the UCI data set Human Activity Recognition Using Smartphones."""

import io
import os
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from xpcluster.backend.arrays import HostArray


def load_har(path: str | os.PathLike[str]) -> Bunch:
    """Read the "UCI HAR Dataset" folder, a folder that holds it, or the zip as downloaded.

    Returns `X_train` (float64), `y_train` (activities from 1) and `subject_train`, the same three for `test`,
    `feature_names`, and `activity_names`, to be indexed by y − 1. Its authors (Anguita, Ghio, Oneto, Parra and
    Reyes-Ortiz, 2012) ask for a citation and exclude commercial use.
    """
    try:
        root = _find(_opened(Path(path)))
        if root is None:
            raise ValueError(f"{path} holds no features.txt; it must be the UCI HAR Dataset folder or its zip.")
        data = Bunch(feature_names=_read(root / "features.txt", str, 2)[:, 1])
        data.activity_names = _read(root / "activity_labels.txt", str, 2)[:, 1]
        for part in ("train", "test"):
            X = data[f"X_{part}"] = _read(root / part / f"X_{part}.txt", float, len(data.feature_names))
            for name in (f"y_{part}", f"subject_{part}"):
                data[name] = _read(root / part / f"{name}.txt", int, 1)[:, 0]
                if len(data[name]) != len(X):
                    raise ValueError(f"{name}.txt has {len(data[name]):,} rows, but X_{part}.txt has {len(X):,}.")
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
        raise ValueError(f"{path} is neither a folder nor a whole zip file ({error}).") from None
    return data


def _opened(path: Path) -> Any:
    return path if path.is_dir() else zipfile.Path(io.BytesIO(path.read_bytes()))


def _find(folder: Any, depth: int = 2) -> Any:
    """The folder that holds features.txt, or None. UCI's download has the authors' zip inside another zip."""
    if (folder / "features.txt").is_file():
        return folder
    for entry in sorted(folder.iterdir(), key=lambda entry: entry.name) if depth else ():
        is_zip = entry.name == "UCI HAR Dataset.zip"
        if (is_zip or entry.is_dir()) and entry.name != "__MACOSX":
            found = _find(zipfile.Path(io.BytesIO(entry.read_bytes())) if is_zip else entry, depth - 1)
            if found is not None:
                return found
    return None


def _read(file: Any, dtype: type, n_columns: int) -> HostArray:
    if not file.is_file():
        raise ValueError(f"The HAR data lacks {file.name}.")
    try:
        table: HostArray = np.loadtxt(file.read_text(encoding="utf-8-sig").splitlines(), dtype, ndmin=2)
    except ValueError as error:
        raise ValueError(f"{file.name}: {error}") from None
    if table.shape[1] != n_columns:
        raise ValueError(f"{file.name} has {table.shape[1]} columns, where {n_columns} are expected.")
    return table
