"""Time, peak memory and wrong labels of one call."""

import ctypes
import gc
import re
import sys
import time
from pathlib import Path

import numpy as np

_PAUSE_SECONDS = 0.2  # the last library's threads keep spinning
_REPEAT_SECONDS = 2.0


def _wait(xp):
    if xp is not np:
        xp.cuda.Device().synchronize()


def least_seconds(call, xp) -> float:
    """The best of up to seven calls; fewer when they are slow."""
    times = []
    time.sleep(_PAUSE_SECONDS * (xp is np))
    while len(times) < 7 and sum(times) < _REPEAT_SECONDS:
        _wait(xp)
        start = time.perf_counter()
        call()
        _wait(xp)
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(call, xp) -> int | None:
    """Memory that a call takes beyond what was in use: resident pages, or what the GPU's pools hand out."""
    gc.collect()
    if xp is np:
        if sys.platform != "linux":
            return None
        ctypes.CDLL(None).malloc_trim(0)  # or memory freed earlier would be reused unseen
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        before = _status_bytes("VmRSS")
        call()
        return _status_bytes("VmHWM") - before

    pool, torch = xp.get_default_memory_pool(), sys.modules.get("torch")

    class Peak(xp.cuda.MemoryHook):
        before = highest = pool.used_bytes()

        def malloc_postprocess(self, **_):
            self.highest = max(self.highest, pool.used_bytes())

    if torch:
        torch.cuda.reset_peak_memory_stats()
    torch_before = torch.cuda.memory_allocated() if torch else 0
    with Peak() as peak:
        call()
    return peak.highest - peak.before + (torch.cuda.max_memory_allocated() - torch_before if torch else 0)


def _status_bytes(field: str) -> int:
    return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])


def wrong_labels(X, centers, labels, xp) -> int:
    """Rows whose centre is farther than their nearest by more than a relative 1e-6, in float64."""
    origin, wrong = X[0].astype("float64"), 0
    centers, step = xp.asarray(centers).astype("float64") - origin, 20_000_000 // max(centers.shape)
    for start in range(0, len(X), step):
        rows = X[start : start + step].astype("float64") - origin
        best = ((centers**2).sum(axis=1) - 2 * rows @ centers.T).argmin(axis=1)
        least, own = (((rows - centers[chosen]) ** 2).sum(axis=1) for chosen in (best, labels[start : start + step]))
        wrong += int((own > least * (1 + 1e-6) ** 2).sum())
    return wrong
