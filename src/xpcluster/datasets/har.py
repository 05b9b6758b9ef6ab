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
    """Read your copy of the UCI data set Human Activity Recognition Using Smartphones.

    Each row holds 561 features of a short window of a phone's accelerometer and gyroscope, recorded during one of six
    activities. The data does not come with xpcluster, and this function does not download it. It is data set 240 of the
    UCI Machine Learning Repository. Its authors ask for a citation and exclude commercial use.

    Parameters
    ----------
    path : str or path
        The zip file as it was downloaded, the unpacked folder "UCI HAR Dataset", or a folder that holds that one.

    Returns
    -------
    sklearn.utils.Bunch
        A dictionary whose entries are also attributes:

        - `X_train` and `X_test` hold the features, as float64.
        - `y_train` and `y_test` hold the activity of each row, from 1 to 6.
        - `subject_train` and `subject_test` hold the number of the person who was recorded.
        - `feature_names` names the columns.
        - `activity_names[y - 1]` is the name of activity y.

    References
    ----------
    - Anguita, Ghio, Oneto, Parra and Reyes-Ortiz, "Human activity recognition on smartphones using a multiclass
      hardware-friendly support vector machine", International Workshop on Ambient Assisted Living, 2012.

    Examples
    --------
    >>> import xpcluster as xc
    >>> har = xc.datasets.load_har("UCI HAR Dataset.zip")  # doctest: +SKIP
    >>> har.X_train.shape  # doctest: +SKIP
    (7352, 561)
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
