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
from xpcluster.backend.memory import require_room
from xpcluster.distances import Distance
from xpcluster.persistence.objects import Reader, Writer
from xpcluster.tables.arrays import DAMAGE
from xpcluster.tables.writing import replacing

FORMAT = 1
_ENTRY = "xpcluster"


def save(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted estimator, or a `Pipeline` of them, to `path`. An earlier file is replaced only by a whole one.

    Of your own `Distance` only its place is kept: `load` asks for it. Other libraries' objects are refused.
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
    """Read a model that `save` or ``xpcluster fit`` wrote. Its arrays are NumPy's, and it serves any device.

    Parameters
    ----------
    distance : Distance, optional
        Needed if the model was fitted with your own.
    backend : str, optional
        Replaces the saved one. By default only a GPU's is replaced, by "auto".
    """
    if backend is not None:
        Backend.parse(backend)
    entry, arrays = _read(Path(path))
    if isinstance(entry.get("format"), int) and entry["format"] > FORMAT:
        raise ValueError(
            f"{path} has format {entry['format']}, from a newer xpcluster; this one ({__version__}) reads up to "
            f"format {FORMAT}. Upgrade xpcluster."
        )
    if entry.get("format") != FORMAT or entry.get("sha256") != _digest(entry.get("model"), arrays):
        raise ValueError(f"{path} is damaged: its contents do not match their checksum.")
    try:
        return Reader(arrays, distance, backend).decode(entry["model"])
    except (LookupError, TypeError, AttributeError, RecursionError) as error:
        raise ValueError(f"{path} is damaged: it describes no model ({error!r}).") from None


def _read(path: Path) -> tuple[dict[str, Any], dict[str, HostArray]]:
    with path.open("rb") as file:
        try:
            if file.read(2) != b"PK":
                raise ValueError("it is not an .npz archive")
            with zipfile.ZipFile(file) as archive:
                if f"{_ENTRY}.npy" not in archive.namelist():
                    raise ValueError(f"it has no entry {_ENTRY!r}")
                require_room(HOST, sum(member.file_size for member in archive.infolist()), f"Loading {path}", "")
                arrays = {name[:-4]: np.lib.format.read_array(archive.open(name)) for name in archive.namelist()}
            return dict(json.loads(arrays.pop(_ENTRY).tobytes())), arrays
        except (*DAMAGE, TypeError, MemoryError) as error:
            cause = "it holds Python objects" if "pickle" in str(error) else error
            raise ValueError(f"{path} is not an xpcluster model, or is damaged: {cause}.") from None


def _digest(content: Any, arrays: dict[str, HostArray]) -> str:
    digest = hashlib.sha256(json.dumps(content, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
    return digest.hexdigest()
