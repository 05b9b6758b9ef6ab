"""Models as JSON and arrays. Only classes that xpcluster marks as saveable, and `Pipeline`, are ever made."""

import math
import reprlib
from concurrent.futures import CancelledError
from typing import Any

import array_api_compat as compat
import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

import xpcluster
from xpcluster import distances
from xpcluster.backend.arrays import HostArray, to_host
from xpcluster.backend.warning import warn
from xpcluster.distances import Distance
from xpcluster.distances.built_in import BuiltIn
from xpcluster.distances.transforms import Whitening
from xpcluster.persistence.migrations import migrate
from xpcluster.persistence.record import Record
from xpcluster.runtime.saved_state import Saveable, StateCheck, saveable_class

_FIRST_DECLARED_FORMAT = 3


class DistanceNeededError(ValueError):
    """The file is valid, but cannot be loaded without the user's own distance."""


class Writer:
    """Turns a model into plain JSON data, and collects its arrays by name."""

    def __init__(self) -> None:
        self.arrays: dict[str, HostArray] = {}
        self._names: dict[int, tuple[str, Any]] = {}

    def encode(self, value: Any, where: str) -> Any:
        """`where` names the value in error messages."""
        if type(value) in (str, int, bool):
            return value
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
        state = {name: self.encode(item, f"{where}.{name}") for name, item in _state_of(value, where).items()}
        return {"class": type(value).__name__, "state": state}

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
            self._names[id(value)] = f"a{len(self.arrays)}", value  # Keeping it stops its id being reused.
            self.arrays[f"a{len(self.arrays)}"] = np.asarray(array, order="C")
        return {"array": self._names[id(value)][0]}


class Reader:
    """Makes a model from what `Writer` gave, in any format up to the current one."""

    def __init__(
        self, arrays: dict[str, HostArray], distance: Distance | None, backend: str | None, version: int
    ) -> None:
        self._arrays, self._own_distance, self._backend, self._version = arrays, distance, backend, version

    def read(self, content: Any) -> Any:
        """The validated model that the JSON describes."""
        return self._build(self.decode(content))

    def decode(self, content: Any) -> Any:
        """Plain values as they were saved, and each object as a record in the current format."""
        match content:
            case str() | float() | int() | None:
                return content
            case list():
                return [self.decode(item) for item in content]
            case {"float": str(text)}:
                return float(text)
            case {"range": list(ends)}:
                return range(*self.decode(ends))
            case {"tuple": list(items)}:
                return tuple(self.decode(items))
            case {"dict": list(pairs)}:
                return {key: item for key, item in self.decode(pairs)}  # noqa: C416 (`dict` would expand a huge range)
            case {"array": str(name)} if name in self._arrays:
                return self._arrays[name]
            case {"objects": items}:
                return np.array(_plain_values(self.decode(items)), object)
            case {"frame": [values, list(index), name, list(columns)]}:
                index, columns = _plain_values(self.decode([index, columns]))
                values = self.decode(values).view()
                return pd.DataFrame(values, pd.Index(index, name=self.decode(name)), columns, copy=False)
            case {"distance": str(name), "learned": None}:
                return distances.get(name)
            case {"distance": "mahalanobis", "learned": {"class": "Whitening"} as learned}:
                return distances.mahalanobis().with_whitening(self.read(learned))
            case {"own_distance": str(shown)}:
                if not isinstance(self._own_distance, Distance):
                    raise DistanceNeededError(f"was fitted with your own {shown}; pass it to load(path, distance=...)")
                return self._own_distance
            case {"class": str(name), "state": dict(state)}:
                record = Record(name, {field: self.decode(item) for field, item in state.items()})
                migrate(record, self._version)
                return record
            case dict():
                raise ValueError(f"{reprlib.repr(content)} has no meaning")
        return content

    def _build(self, value: Any) -> Any:
        """The value with an object in place of each record."""
        if type(value) in (list, tuple):
            return type(value)(map(self._build, value))
        if type(value) is dict:
            return {key: self._build(item) for key, item in value.items()}
        if not isinstance(value, Record):
            return value
        if value.name == "Pipeline":
            return _pipeline(self._build(value.state))
        cls = _class_named(value.name)  # Importing a class also declares the classes of its parts.
        state = self._build(value.state)
        if self._version < _FIRST_DECLARED_FORMAT:
            _drop_added_attributes(cls, state)
        if "backend" in state:
            state["backend"] = self._backend or ("auto" if state["backend"].startswith("cupy") else state["backend"])
        return cls.from_saved_state(state)


def _state_of(value: Any, where: str) -> dict[str, Any]:
    cls = type(value)
    if cls is Pipeline:
        return value.get_params(deep=False)
    if saveable_class(cls.__name__) is not cls:
        raise ValueError(
            f"{where} is a {cls.__module__}.{cls.__qualname__}, which cannot be stored safely: only xpcluster's "
            "own objects can. If you trust whoever will hold the file, use pickle or joblib."
        )
    return value.saved_state()


def _drop_added_attributes(cls: type[Saveable], state: dict[str, Any]) -> None:
    """Older formats held every attribute, also any that the user had added to a model."""
    for name in sorted(state.keys() - cls.field_attributes().keys()):
        if not name.startswith("_") and not hasattr(cls, name):
            del state[name]
            warn(f"{cls.__name__}.{name[:50]} is not part of a model, and was not loaded.", UserWarning)


def _class_named(name: str) -> type[Saveable]:
    """A file never names a module. Public names are imported, its own first, until one declares the class."""
    for public in sorted(xpcluster.__all__, key=lambda public: public != name):
        if saveable_class(name) is None:
            getattr(xpcluster, public)
    if (cls := saveable_class(name)) is None:
        raise ValueError(f"this xpcluster has no class {reprlib.repr(name)} to load")
    return cls


def _pipeline(parameters: dict[str, Any]) -> Pipeline:
    pipeline = Pipeline(**parameters)
    check = StateCheck(pipeline)
    for name, step in check.items("steps", tuple, list):
        is_step = isinstance(step, BaseEstimator | None) or step == "passthrough"
        check.require("steps", isinstance(name, str) and is_step)
    return pipeline


def _fetched(array: Any, where: str) -> HostArray:
    try:
        return to_host(array)
    except (ValueError, KeyError, CancelledError) as error:
        raise ValueError(
            f"{where} lay on a Dask cluster that is gone: `del {where}`, or save before closing."
        ) from error


def _plain_values(value: Any) -> Any:
    """Refuses ranges and arrays among plain values. Expanded, they could take far more memory than in the file."""
    if isinstance(value, range | np.ndarray | pd.DataFrame | Record):
        raise ValueError(f"a list holds a {type(value).__name__} among its plain values")
    for item in value if isinstance(value, list | tuple) else ():
        _plain_values(item)
    return value
