"""An object of a model file, between reading it and making it."""

from dataclasses import dataclass
from typing import Any


@dataclass
class Record:
    """A class's name and its fields. The objects among the fields are records too, and nothing is validated yet."""

    name: str
    state: dict[str, Any]

    def rename(self, **old_names: str) -> None:
        """Renames fields, given as ``new="old"``. Fields that the record lacks are skipped."""
        for new, old in old_names.items():
            if old in self.state:
                self.state[new] = self.state.pop(old)

    def add(self, *fields: str) -> None:
        """Adds these fields as None, unless the record has them."""
        self.state = dict.fromkeys(fields) | self.state

    @property
    def is_fitted(self) -> bool:
        """Whether the record is of a fitted estimator."""
        return "engine_" in self.state
