"""Models as JSON and arrays. Only the classes listed here are ever made, and only their attributes are set.

The names below, and those classes' attributes, are the format: changing one needs a new version and a migration.
"""

import math
from importlib import import_module
from typing import Any

import array_api_compat as compat
import numpy as np
import pandas as pd

from xpcluster import distances
from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.distances import Distance
from xpcluster.distances.built_in import BuiltIn
from xpcluster.distances.transforms import Whitening

_HOMES = {
    "StandardScaler": "xpcluster.preprocessing.scaler",
    "PCA": "xpcluster.preprocessing.pca",
    "KMeans": "xpcluster.kmeans.estimator",
    "GradientKMeans": "xpcluster.kmeans.gradient.estimator",
    "AgglomerativeClustering": "xpcluster.hierarchy.agglomerative",
    "DivisiveClustering": "xpcluster.hierarchy.divisive",
    "Splits": "xpcluster.hierarchy.divisive",
    "Whitening": "xpcluster.distances.transforms",
    "Selection": "xpcluster.workflows.selection.verdict",
    "AutoCluster": "xpcluster.workflows.auto.estimator",
    "Cleaning": "xpcluster.workflows.auto.cleaning",
    "Novelty": "xpcluster.workflows.auto.space",
    "ClusterwiseClassifier": "xpcluster.workflows.clusterwise",
    "Pipeline": "sklearn.pipeline",
}
_NOT_SAVED = {"_view"}  # the fitted table's rows and ids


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
            array = to_host(value)
            if array.dtype.kind == "O":
                return {"objects": self.encode(array.tolist(), where)}
            self._names[id(value)] = f"a{len(self.arrays)}", value  # kept alive, so that its id is not reused
            self.arrays[f"a{len(self.arrays)}"] = np.asarray(array, order="C")
        return {"array": self._names[id(value)][0]}


class Reader:
    def __init__(self, arrays: dict[str, HostArray], distance: Distance | None, backend: str | None) -> None:
        self._arrays, self._own_distance, self._backend = arrays, distance, backend

    def decode(self, content: Any) -> Any:
        match content:
            case list():
                return [self.decode(item) for item in content]
            case {"float": text}:
                return float(text)
            case {"range": ends}:
                return range(*ends)
            case {"tuple": items}:
                return tuple(self.decode(items))
            case {"dict": pairs}:
                return dict(self.decode(pairs))
            case {"array": name}:
                return self._arrays[name]
            case {"objects": items}:
                return np.array(self.decode(items), object)
            case {"frame": parts}:
                values, index, name, columns = self.decode(parts)
                return pd.DataFrame(values, pd.Index(index, name=name), columns)
            case {"distance": name, "learned": learned}:
                distance: Any = distances.get(name)
                return distance if learned is None else distance.with_whitening(self.decode(learned))
            case {"own_distance": shown}:
                if not isinstance(self._own_distance, Distance):
                    raise ValueError(
                        f"This model was fitted with your own {shown}; pass it to load(path, distance=...)."
                    )
                return self._own_distance
            case {"class": name, "state": state}:
                return self._object(
                    getattr(import_module(_HOMES[name]), name), {key: self.decode(item) for key, item in state.items()}
                )
            case dict():
                raise KeyError(list(content))
        return content

    def _object(self, kind: Any, state: dict[str, Any]) -> Any:
        if issubclass(kind, tuple):
            return kind(**state)
        if "backend" in state:
            state["backend"] = self._backend or ("auto" if state["backend"].startswith("cupy") else state["backend"])
        result = object.__new__(kind)
        vars(result).update(state)
        return result
