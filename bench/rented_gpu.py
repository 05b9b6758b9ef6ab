"""Test and time everything on a GPU that is paid for by the minute.

Steps run most important first, each in a process of its own with a time limit, so that one that hangs or crashes costs
only its own share. Every line goes to the terminal and to the log as it comes.
"""

import argparse
import os
import subprocess
import sys
import threading
import time
from contextlib import suppress
from pathlib import Path

import psutil
from inputs import add_data_option

ROOT = Path(__file__).resolve().parent.parent
_MOST_TEST_WORKERS = 12  # Each holds a CUDA context of its own.


def steps() -> list[tuple[str, float, list[str]]]:
    """Each step's title, its greatest share of the time, and its arguments for Python."""

    def timing(pattern: str) -> list[str]:
        return ["bench/run.py", "--device", "gpu", "--only", pattern]

    workers = str(min(len(os.sched_getaffinity(0)), _MOST_TEST_WORKERS))
    tests = ["-m", "pytest", "-m", "gpu", "-n", workers, "-v", "--tb=short"]
    return [
        ("Devices", 0.03, ["-m", "xpcluster", "devices"]),
        ("GPU tests", 0.40, tests),
        ("Lloyd and PCA against FlashLib", 0.25, timing(r"^(Lloyd, HAR(-shaped)? .* × (561|128),|scaler)")),
        ("Linkage against cuhc", 0.25, timing(r"linkage, HAR-shaped (7,352|30,000|100,000|200,000) ")),
        ("xpcluster check", 0.20, ["-m", "xpcluster", "check", "--backend", "cupy"]),
        ("Hard and unseen inputs", 0.20, timing(r"^Lloyd, (noise|HAR-shaped\+1000|.* × 8,)")),
        ("The other jobs", 1.00, timing(r"^(seeding|default|silhouette|divisive|gradient|ward.* 1,000,000)")),
    ]


def run(arguments: list[str], seconds: float, write) -> str:
    deadline = time.monotonic() + seconds
    with psutil.Popen(
        [sys.executable, "-u", *arguments], cwd=ROOT, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
    ) as process:
        timer = threading.Timer(seconds, stop, [process])
        timer.start()
        for line in process.stdout:
            write(line.rstrip())
        status, ran_out = process.wait(), time.monotonic() >= deadline
        timer.cancel()
    return "out of time" if ran_out else f"FAILED with status {status}" if status else "done"


def stop(process) -> None:
    """The tests' workers must go too, or they would slow the next step's timings."""
    for each in [process, *process.children(recursive=True)]:
        with suppress(psutil.NoSuchProcess):
            each.kill()


def main() -> int:
    parser = add_data_option(argparse.ArgumentParser(description=__doc__))
    parser.add_argument("--minutes", type=float, default=9.5, help="for all steps together (default: 9.5)")
    parser.add_argument("--log", type=Path, default=Path("gpu-results.md"), help="default: gpu-results.md")
    options = parser.parse_args()
    if options.data:
        os.environ["XPCLUSTER_DATA"] = str(options.data.resolve())
    total, outcomes = 60 * options.minutes, {}
    deadline = time.monotonic() + total
    with options.log.open("w", buffering=1, encoding="utf-8") as log:

        def write(line: str) -> None:
            print(line, file=log)
            if line and "PASSED" not in line and not line.startswith("tests/"):  # The log alone lists each test.
                print(line, flush=True)

        for title, share, arguments in steps():
            write(f"\n## {title}\n")
            start = time.monotonic()
            seconds = min(share * total, deadline - start)
            outcomes[title] = run(arguments, seconds, write) if seconds > 1 else "out of time"
            write(f"\n{title}: {outcomes[title]}, after {time.monotonic() - start:.0f} s")
        write("\n## Summary\n\n" + "\n".join(f"- {title}: {outcome}" for title, outcome in outcomes.items()))
    return int(any(outcome.startswith("FAILED") for outcome in outcomes.values()))


if __name__ == "__main__":
    sys.exit(main())
