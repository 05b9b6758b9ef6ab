"""How a class declares what a model file holds of it, and validates that state when the file is loaded.

A class derives from `Saveable` and is marked with `@saveable`. The parameters of its constructor are always saved,
so a dataclass need declare nothing more. Any other attribute is saved only if `saved_fields` names it::

    @saveable
    class KMedoids(Clusterer):
        saved_fields = Fields("cost_", medoids="_medoids")

        def validate_state(self, check: StateCheck) -> None:
            super().validate_state(check)
            check.array("_medoids", FLOATS, None, self.n_features_in_)

The class's name and its field names are the file format. Once they are released, changing one needs a migration.
"""

import inspect
from collections.abc import Callable, Iterable
from functools import cache
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

FLOATS = ("float32", "float64")
FLOAT64 = ("float64",)
INTEGERS = ("int32", "int64")

# Reading a signature anew would take a fifth of the time of loading a model.
_signature: Callable[[type], inspect.Signature] = cache(inspect.signature)


class Fields:
    """The attributes that a class saves, besides its parameters and the fields of its base classes.

    A public attribute is saved under its own name. A private one is given as ``field="_attribute"``, so that it can
    be renamed without changing the format. `optional` lists the fields that an object may lack.
    """

    def __init__(self, *public: str, optional: Iterable[str] = (), **private: str) -> None:
        self.attributes = {name: name for name in public} | private
        self.optional = frozenset(optional)


class Saveable:
    """An object that can give its state as named fields, and be made again from them.

    A field holds plain Python data, an array, a data frame, a distance, or another `Saveable`.
    """

    saved_fields: ClassVar[Fields] = Fields()

    def saved_state(self) -> dict[str, Any]:
        """The value of each field that the object has."""
        values = vars(self)
        state = {field: values[name] for field, name in self.field_attributes().items() if name in values}
        self._require_fields(state)
        return state

    @classmethod
    def from_saved_state(cls, state: dict[str, Any]) -> Self:
        """The validated object that has this state. Only declared attributes are set, and `__init__` is not run."""
        attributes = cls.field_attributes()
        for field in state:
            if field not in attributes:
                raise ValueError(f"{cls.__name__} has no field {field!r}")
        result = object.__new__(cls)
        vars(result).update({attributes[field]: value for field, value in state.items()})
        result._require_fields(state)
        result._validate_loaded()
        return result

    def validate_state(self, check: "StateCheck") -> None:
        """Check all that the object's methods rely on. The objects that it holds have been validated already.

        Anyone can write a file with a correct checksum, and kernels trust the shapes of the arrays that they get.
        """

    def _validate_loaded(self) -> None:
        self.validate_state(StateCheck(self))

    def _required_fields(self) -> Iterable[str]:
        optional = {field for fields in self._declarations() for field in fields.optional}
        return [field for field in self.field_attributes() if field not in optional]

    def _require_fields(self, state: dict[str, Any]) -> None:
        for field in self._required_fields():
            if field not in state:
                raise ValueError(f"{type(self).__name__} lacks its field {field!r}")

    @classmethod
    def _declarations(cls) -> list[Fields]:
        return [vars(base)["saved_fields"] for base in reversed(cls.__mro__) if "saved_fields" in vars(base)]

    @classmethod
    @cache
    def field_attributes(cls) -> dict[str, str]:
        """The name of the attribute that holds each field."""
        attributes = {name: name for name in _signature(cls).parameters}
        for fields in cls._declarations():
            attributes |= fields.attributes
        return attributes


SaveableClass = TypeVar("SaveableClass", bound=type[Saveable])

_classes: dict[str, type[Saveable]] = {}


def saveable(cls: SaveableClass) -> SaveableClass:
    """Lets model files hold this class, under its name. Its subclasses do not inherit the permission."""
    if not cls.__module__.startswith("xpcluster."):
        raise TypeError(f"Only xpcluster's own classes can be saved; {cls.__name__} is from {cls.__module__}.")
    if (other := _classes.get(cls.__name__, cls)).__module__ != cls.__module__:
        raise TypeError(f"{other.__module__} already saves a class named {cls.__name__}.")
    _classes[cls.__name__] = cls
    return cls


def saveable_class(name: str) -> type[Saveable] | None:
    """The class that is saved under this name, if its module has been imported."""
    return _classes.get(name)


class StateCheck:
    """Checks of one object's attributes. Each method returns the attribute that it names, or raises `ValueError`."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def require(self, name: str, holds: Any) -> Any:
        if not holds:
            raise ValueError(f"{type(self._owner).__name__}.{name} does not fit the rest of the model")
        return getattr(self._owner, name)

    def of_type(self, name: str, *types: type) -> Any:
        return self.require(name, isinstance(getattr(self._owner, name), types))

    def count(self, name: str) -> int:
        """A whole number above zero."""
        value = getattr(self._owner, name)
        return self.require(name, type(value) is int and value > 0)

    def items(self, name: str, *types: type) -> list[Any]:
        """A list whose items have these types."""
        return self.require(name, all(isinstance(item, types) for item in self.of_type(name, list)))

    def names(self, name: str) -> list[str]:
        """A list of distinct strings."""
        names = self.items(name, str)
        return self.require(name, len(set(names)) == len(names))

    def array(self, name: str, dtypes: tuple[str, ...], *shape: int | None, finite: bool = True) -> Any:
        """An array of this shape, in which None stands for any length but zero."""
        return self.require(name, is_array(getattr(self._owner, name), dtypes, *shape, finite=finite))

    def labels(self, name: str, length: int, k: int) -> Any:
        """An array of whole numbers from 0 to k − 1."""
        labels = self.array(name, INTEGERS, length)
        return self.require(name, labels.min() >= 0 and labels.max() < k)

    def fitted(self, name: str, n_columns: int, attribute: str) -> Any:
        """An estimator that was fitted on so many columns, and that has this method or attribute."""
        estimator = self.of_type(name, Saveable)
        has_columns = getattr(estimator, "n_features_in_", None) == n_columns
        return self.require(name, has_columns and hasattr(estimator, attribute))


def is_array(value: Any, dtypes: tuple[str, ...], *shape: int | None, finite: bool = True) -> bool:
    if not isinstance(value, np.ndarray) or value.dtype.name not in dtypes or value.ndim != len(shape):
        return False
    has_shape = value.size > 0 and all(wanted in (None, size) for wanted, size in zip(shape, value.shape, strict=True))
    return has_shape and (not finite or bool(np.isfinite(value).all()))
