"""A model file: an .npz of plain arrays, one of which holds the rest as JSON. Nothing is pickled."""

import hashlib
import json
import os
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from xpcluster import __version__
from xpcluster.backend.arrays import HOST, HostArray
from xpcluster.backend.choice import Backend
from xpcluster.distances import Distance
from xpcluster.persistence.migrations import FORMAT
from xpcluster.persistence.objects import DistanceNeededError, Reader, Writer
from xpcluster.runtime.memory import require_memory
from xpcluster.tables.arrays import DAMAGE, Archive, cause_of
from xpcluster.tables.writing import replacing

_ENTRY = "xpcluster"
_MOST_PACKING = 100  # the greatest compression ratio; `save` does not compress, but a file may be zipped again
_JSON_GROWTH = 64  # the most bytes of Python objects that one byte of JSON can become


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Save a fitted model to a file.

    The file is an .npz archive of plain arrays and JSON. Unlike a pickle, it runs no code when it is loaded, and it
    opens in every later release of xpcluster, with or without a GPU.

    Some models need their training rows to predict, and their files therefore hold those rows. The manual's page on
    model files lists what each model keeps.

    Parameters
    ----------
    model : estimator or Pipeline
        A fitted estimator of xpcluster, or a `Pipeline` of them. An object of another library is refused with an error
        that names it. Your own `Distance` is not stored, so `load` asks for it again.
    path : str or path
        The file to write, usually with the suffix .npz. An existing file is replaced only once the new one is complete.

    See Also
    --------
    load : Reads the file.

    Examples
    --------
    >>> import xpcluster as xc
    >>> X = [[1.0, 1.0], [1.0, 2.0], [1.0, 3.0], [9.0, 8.0], [9.0, 10.0]]
    >>> xc.save(xc.KMeans(n_clusters=2, random_state=0).fit(X), "model.npz")
    >>> xc.load("model.npz").predict([[8.0, 8.0]]).tolist()
    [1]
    """
    with replacing(Path(path)) as (partial,):
        write_model(model, partial)


def write_model(model: Any, path: Path) -> None:
    check_is_fitted(model)
    writer = Writer()
    content = writer.encode(model, "model")
    entry = {"format": FORMAT, "written_by": __version__, "sha256": _digest(content, writer.arrays), "model": content}
    arrays: dict[str, Any] = {_ENTRY: np.frombuffer(json.dumps(entry).encode(), np.uint8), **writer.arrays}
    with path.open("wb") as file:
        np.savez(file, **arrays)


def load(path: str | os.PathLike[str], *, distance: Distance | None = None, backend: str | None = None) -> Any:
    """Load a model that `save` or the command `xpcluster fit` wrote.

    Loading runs no code from the file, and checks the model's contents.

    Parameters
    ----------
    path : str or path
        The model file.
    distance : Distance, optional
        Your own `Distance`, if the model was fitted with one. A file cannot hold its functions.
    backend : str, optional
        Where the model is to compute, such as "numpy" or "cupy". By default the saved backend is kept, except that a
        GPU backend becomes "auto", so that the model also works on a machine without a GPU.

    Returns
    -------
    estimator or Pipeline
        The fitted model. Its attributes are NumPy arrays, and it predicts on any device.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or comes from a newer xpcluster. The message says which.

    See Also
    --------
    save : Writes the file.

    Examples
    --------
    >>> import xpcluster as xc
    >>> xc.save(xc.StandardScaler().fit([[1.0], [3.0]]), "scaler.npz")
    >>> xc.load("scaler.npz").transform([[4.0]]).round(2).tolist()
    [[2.0]]
    """
    if backend is not None:
        Backend.parse(backend)
    entry, arrays, digest = _read(Path(path))
    if isinstance(entry.get("format"), int) and entry["format"] > FORMAT:
        raise ValueError(
            f"{path} has format {entry['format']}, from a newer xpcluster; this one ({__version__}) reads up to "
            f"format {FORMAT}. Upgrade xpcluster."
        )
    if entry.get("format") not in range(1, FORMAT + 1) or entry.get("sha256") != digest:
        raise ValueError(f"{path} is damaged: its contents do not match their checksum.")
    try:
        model = Reader(_in_native_byte_order(arrays), distance, backend, int(entry["format"])).read(entry["model"])
        check_is_fitted(model)
    except DistanceNeededError as error:
        raise ValueError(f"{path} {error}.") from None
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: it describes no model ({str(error)[:200].rstrip('.')}).") from None
    return model


def _read(path: Path) -> tuple[dict[str, Any], dict[str, HostArray], str]:
    """The JSON entry, the other arrays, and the checksum computed from them."""
    with path.open("rb") as file:
        try:
            if file.read(2) != b"PK":
                raise ValueError("it is not an .npz archive")
            with zipfile.ZipFile(file) as zipped:
                archive = Archive(zipped)
                if _ENTRY not in archive.headers:
                    raise ValueError(f"it has no entry {_ENTRY!r}")
                _require_memory_to_unpack(archive, path)
                arrays = {name: archive.read(name) for name in archive.headers}
            entry = dict(json.loads(arrays.pop(_ENTRY).tobytes()))
            return entry, arrays, _digest(entry.get("model"), arrays)
        except DAMAGE as error:
            raise ValueError(f"{path} is not an xpcluster model, or is damaged: {cause_of(error)}.") from None


def _require_memory_to_unpack(archive: Archive, path: Path) -> None:
    n_bytes, stored = sum(header.n_bytes for header in archive.headers.values()), path.stat().st_size
    if n_bytes > _MOST_PACKING * max(stored, 1 << 18):
        raise ValueError(f"its {stored:,} bytes would unpack to {n_bytes:,}, over {_MOST_PACKING} times as many")
    require_memory(HOST, n_bytes + _JSON_GROWTH * archive.headers[_ENTRY].n_bytes, f"Loading {path}", "")


def _in_native_byte_order(arrays: dict[str, HostArray]) -> dict[str, HostArray]:
    return {name: np.asarray(array, array.dtype.newbyteorder("="), order="C") for name, array in arrays.items()}


def _digest(content: Any, arrays: dict[str, HostArray]) -> str:
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
