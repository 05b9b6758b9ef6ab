"""Running the families on each device."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from xpcluster.backend.choice import Backend
from xpcluster.backend.devices import devices
from xpcluster.check.families import FAMILIES, Family
from xpcluster.check.trial import Trial, WrongResultError, hard_rows
from xpcluster.engine import gpu_start


class Target(NamedTuple):
    """A device, and the engine that will run on it."""

    backend: str
    name: str
    engine: str
    problem: str  # Why the tuned engine cannot start, or "".


class Result(NamedTuple):
    family: str
    right: bool
    seconds: float | None
    cpu_seconds: float | None
    error: str


def targets(backend: str) -> list[Target]:
    """For "auto", every device that is present. Otherwise the one that is named."""
    choice, present = Backend.parse(backend), {device.backend: device for device in devices() if device.available}
    names = {"auto": list(present), "numpy": ["numpy"]}.get(choice.library) or [choice.gpu().name]

    def target(name: str) -> Target:
        if choice.portable:
            return Target(f"{name}+portable", present[name].name, "portable", "")
        problem = "" if name == "numpy" else gpu_start.obstacle(int(name.removeprefix("cupy:")))
        return Target(name, present[name].name, "portable" if problem else "cpu" if name == "numpy" else "gpu", problem)

    return list(map(target, names))


class Checker:
    """Remembers the CPU's results, whose times stand beside every other device's."""

    def __init__(self) -> None:
        self._on_cpu: dict[str, tuple[float | None, str]] = {}

    def results(self, target: Target) -> Iterator[Result]:
        backend = target.backend + "+portable" * bool(target.problem)  # The problem is reported once, by the caller.
        for family in FAMILIES:
            if family.runs_on_gpu or backend.startswith("numpy"):
                if family.name not in self._on_cpu:
                    self._on_cpu[family.name] = _run(family, "numpy")
                seconds, error = self._on_cpu[family.name] if backend == "numpy" else _run(family, backend)
                yield Result(family.name, not error, seconds, self._on_cpu[family.name][0], error)


def _run(family: Family, backend: str) -> tuple[float | None, str]:
    """The time, or what went wrong. The first two runs compile the kernels of both types; the third is timed."""
    try:
        for dtype in (np.float32, np.float64, np.float32):
            trial = Trial(backend)
            family.run(hard_rows(family.n_rows, dtype), trial)
    except WrongResultError as error:
        return None, str(error)
    except Exception as error:  # One broken family must not hide the others' results.
        return None, f"{type(error).__name__}: {' '.join(str(error).split())}"
    return trial.seconds, ""
