"""Models as JSON and arrays. Only the classes listed here are ever made, and only their attributes are set.

The names below, and those classes' attributes, are the format: changing one needs a new version and a migration.
"""

import math
import reprlib
from concurrent.futures import CancelledError
from importlib import import_module
from inspect import getattr_static
from typing import Any

import array_api_compat as compat
import numpy as np
import pandas as pd

from xpcluster import distances
from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import BuiltIn
from xpcluster.distances.transforms import Whitening
from xpcluster.persistence.migrations import migrated
from xpcluster.persistence.soundness import require_sound

_HOMES = {
    "StandardScaler": "xpcluster.preprocessing.scaler",
    "PCA": "xpcluster.preprocessing.pca",
    "KMeans": "xpcluster.kmeans.estimator",
    "MiniBatchKMeans": "xpcluster.kmeans.mini_batch.estimator",
    "GradientKMeans": "xpcluster.kmeans.gradient.estimator",
    "AgglomerativeClustering": "xpcluster.hierarchy.agglomerative",
    "DivisiveClustering": "xpcluster.hierarchy.divisive",
    "Splits": "xpcluster.hierarchy.divisive",
    "Whitening": "xpcluster.distances.transforms",
    "Selection": "xpcluster.workflows.selection.verdict",
    "AutoCluster": "xpcluster.workflows.auto.estimator",
    "Cleaning": "xpcluster.workflows.auto.cleaning",
    "Imputer": "xpcluster.workflows.auto.imputation",
    "Novelty": "xpcluster.workflows.auto.space",
    "ClusterwiseClassifier": "xpcluster.workflows.clusterwise",
    "Pipeline": "sklearn.pipeline",
}
_NOT_SAVED = {"_view"}  # the fitted table's rows and ids


class DistanceNeededError(ValueError):
    """The file is sound, but cannot be loaded without the user's own distance."""


class Writer:
    def __init__(self) -> None:
        self.arrays: dict[str, HostArray] = {}
        self._names: dict[int, tuple[str, Any]] = {}

    def encode(self, value: Any, where: str) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if value is None or isinstance(value, np.random.Generator | np.random.RandomState):
            return None
        if isinstance(value, bool | int | str | float):
            return {"float": repr(value)} if isinstance(value, float) and not math.isfinite(value) else value
        if isinstance(value, Distance):
            return self._distance(value, where)
        if isinstance(value, range):
            return {"range": [value.start, value.stop, value.step]}
        if type(value) in (list, tuple, set) or isinstance(value, pd.Index | pd.Series):
            items = [self.encode(item, where) for item in value]
            return {"tuple": items} if type(value) is tuple else items
        if type(value) is dict:
            return {"dict": [[self.encode(key, where), self.encode(item, where)] for key, item in value.items()]}
        if isinstance(value, pd.DataFrame):
            return {"frame": self.encode([value.to_numpy(), value.index, value.index.name, value.columns], where)}
        if compat.is_array_api_obj(value):
            return self._array(value, where)
        kind = type(value)
        if _HOMES.get(kind.__name__) != kind.__module__:
            raise ValueError(
                f"{where} is a {kind.__module__}.{kind.__qualname__}, which cannot be stored safely: only xpcluster's "
                "own objects can. If you trust whoever will hold the file, use pickle or joblib."
            )
        state = value._asdict() if hasattr(value, "_asdict") else vars(value)
        kept = {name: self.encode(item, f"{where}.{name}") for name, item in state.items() if name not in _NOT_SAVED}
        return {"class": kind.__name__, "state": kept}

    def _distance(self, distance: Distance, where: str) -> Any:
        if not isinstance(distance, BuiltIn):
            return {"own_distance": repr(distance)}
        learned = distance.transform if isinstance(distance.transform, Whitening) else None
        return {"distance": distance.name, "learned": self.encode(learned, where)}

    def _array(self, value: Any, where: str) -> Any:
        if id(value) not in self._names:
            array = _fetched(value, where) if compat.is_dask_array(value) else to_host(value)
            if array.dtype.kind == "O":
                return {"objects": self.encode(array.tolist(), where)}
            self._names[id(value)] = f"a{len(self.arrays)}", value  # kept alive, so that its id is not reused
            self.arrays[f"a{len(self.arrays)}"] = np.asarray(array, order="C")
        return {"array": self._names[id(value)][0]}


class Reader:
    def __init__(
        self, arrays: dict[str, HostArray], distance: Distance | None, backend: str | None, version: int
    ) -> None:
        self._arrays, self._own_distance, self._backend, self._version = arrays, distance, backend, version

    def decode(self, content: Any) -> Any:
        match content:
            case list():
                return [self.decode(item) for item in content]
            case {"float": str(text)}:
                return float(text)
            case {"range": list(ends)}:
                return range(*self.decode(ends))
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(pairs)}:
                return {key: item for key, item in self.decode(pairs)}  # noqa: C416 (`dict` would spell a range out)
            case {"array": str(name)} if name in self._arrays:
                return self._arrays[name]
            case {"objects": items}:
                return np.array(_spelt_out(self.decode(items)), object)
            case {"frame": [values, list(index), name, list(columns)]}:
                index, columns = _spelt_out(self.decode([index, columns]))
                values = self.decode(values).view()
                return pd.DataFrame(values, pd.Index(index, name=self.decode(name)), columns, copy=False)
            case {"distance": str(name), "learned": None}:
                return distances.get(name)
            case {"distance": "mahalanobis", "learned": {"class": "Whitening"} as learned}:
                return distances.mahalanobis().with_whitening(self._object("Whitening", learned["state"]))
            case {"own_distance": str(shown)}:
                if not isinstance(self._own_distance, Distance):
                    raise DistanceNeededError(f"was fitted with your own {shown}; pass it to load(path, distance=...)")
                return self._own_distance
            case {"class": str(name), "state": dict(state)} if name in _HOMES:
                return self._object(name, state)
            case dict():
                raise ValueError(f"{reprlib.repr(content)} has no meaning")
        return content

    def _object(self, name: str, content: dict[str, Any]) -> Any:
        kind = getattr(import_module(_HOMES[name]), name)
        state = migrated(name, {key: self.decode(item) for key, item in content.items()}, self._version)
        if issubclass(kind, tuple):
            return kind(**state)
        for key in state:
            if key.startswith("__") or key in _NOT_SAVED or hasattr(type(getattr_static(kind, key, None)), "__get__"):
                raise ValueError(f"{name}.{key} is not an attribute to set")
        if "backend" in state:
            state["backend"] = self._backend or ("auto" if state["backend"].startswith("cupy") else state["backend"])
        # A later scikit-learn may give its Pipeline more parameters than the file has.
        result = kind([]) if name == "Pipeline" else object.__new__(kind)
        vars(result).update(state)
        require_sound(result)
        return result


def _fetched(array: Any, where: str) -> HostArray:
    try:
        return to_host(array)
    except (ValueError, KeyError, CancelledError) as error:
        raise ValueError(
            f"{where} lay on a Dask cluster that is gone: `del {where}`, or save before closing."
        ) from error


def _spelt_out(value: Any) -> Any:
    """A range, or one array named many times, would take far more memory here than in the file."""
    if isinstance(value, range | np.ndarray | pd.DataFrame):
        raise ValueError(f"a list holds a {type(value).__name__} among its plain values")
    for item in value if isinstance(value, list | tuple) else ():
        _spelt_out(item)
    return value
