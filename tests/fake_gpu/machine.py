"""The state of the imitation GPUs: which is current, what they hold, and what has been asked of them."""

import threading
from collections import Counter


class OutOfMemoryError(MemoryError):
    pass


class _ThisThread(threading.local):
    def __init__(self):
        self.devices, self.streams = [0], []


class Machine:
    n_gpus = 0
    compute_capability = "90"
    driver_version = 13000
    float64_ratio = 2
    processors = 2
    total_bytes = 8 << 30
    # Another program takes this much after `mem_info` has been asked, so that plans turn out too hopeful.
    stolen_bytes = 0

    def __init__(self):
        self.thread, self.used, self._lock = _ThisThread(), Counter(), threading.RLock()
        self.reset_counts()

    @property
    def current(self):
        return self.thread.devices[-1]

    def reset_counts(self):
        """The keys are waits, uploads, calls, launches, addresses, bytes up, bytes down and pinned bytes up."""
        self.counts, self.peak_bytes = Counter(), sum(self.used.values())

    def count(self, name, amount=1):
        with self._lock:
            self.counts[name] += amount

    def allocate(self, device, n_bytes):
        with self._lock:
            if self.used[device] + n_bytes > self.total_bytes - self.stolen_bytes:
                raise OutOfMemoryError(f"Out of memory allocating {n_bytes:,} bytes")
            self.used[device] += n_bytes
            self.peak_bytes = max(self.peak_bytes, sum(self.used.values()))

    def free(self, device, n_bytes):
        with self._lock:
            self.used[device] -= n_bytes


machine = Machine()


class Memory:
    """One allocation, which an array shares with its views."""

    n_bytes = 0

    def __init__(self, device, n_bytes):
        machine.allocate(device, n_bytes)
        self.device, self.n_bytes, self._free = device, n_bytes, machine.free

    def __del__(self):
        if self.n_bytes:
            self._free(self.device, self.n_bytes)
