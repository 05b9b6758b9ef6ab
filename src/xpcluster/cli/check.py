"""The job behind `xpcluster check`."""

import json
from collections.abc import Callable

from xpcluster.backend.devices import devices
from xpcluster.check.running import Checker, Result, targets


def check_devices(backend: str, as_json: bool) -> int:
    """The exit status is 1 if a result is wrong, or if a tuned engine cannot start."""
    show: Callable[[str], None] = (lambda _: None) if as_json else (lambda line: print(line, flush=True))
    checker = Checker()
    reports, failures = [], []
    for target in targets(backend):
        show(f"{target.backend}: {target.name}, {target.engine} engine")
        if target.problem:
            failures.append(f"The tuned engine cannot start on {target.backend}. {target.problem}")
            show(f"  {failures[-1]}")
        results = []
        for result in checker.results(target):
            show(_line(result, beside_cpu=target.backend != "numpy"))
            results.append(result._asdict())
            if not result.right:
                failures.append(f"{result.family} is wrong on {target.backend}.")
        reports.append({**target._asdict(), "results": results})
    notes = [device.note for device in devices() if not device.available and backend.startswith("auto")]
    for note in notes:
        show(f"No GPU was checked. {note}")
    show(f"FAILED. {' '.join(failures)}" if failures else "All results are right.")
    if as_json:
        print(json.dumps({"ok": not failures, "devices": reports, "notes": notes}, indent=1))
    return int(bool(failures))


def _line(result: Result, beside_cpu: bool) -> str:
    if result.seconds is None:
        return f"  {result.family:18} WRONG  {result.error}"
    on_cpu = f"  (CPU: {result.cpu_seconds * 1e3:,.1f} ms)" if beside_cpu and result.cpu_seconds else ""
    return f"  {result.family:18} right  {result.seconds * 1e3:9,.1f} ms{on_cpu}"
