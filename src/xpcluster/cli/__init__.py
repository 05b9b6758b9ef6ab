"""The `xpcluster` command. Heavy imports wait until a subcommand runs."""

import argparse
import gc
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module
from typing import NoReturn

from xpcluster.backend.devices import GpuUnavailableError, devices
from xpcluster.cli.options import parser


def run() -> NoReturn:
    """The program. Imports make millions of objects that live to its end; collecting among them takes a second."""
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # a name may have letters that the terminal lacks
    options = parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"xpcluster: warning: {message}", file=sys.stderr)
            if options.command == "check":
                from xpcluster.cli import check

                return check.run(options.backend, options.json)
            _run(options)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        return _fail(f"out of memory. {error}")
    except (ValueError, GpuUnavailableError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return 130
    return 0


def _fail(message: str) -> int:
    print(f"xpcluster: error: {' '.join(message.split())}", file=sys.stderr)
    return 1


def _run(options: argparse.Namespace) -> None:
    if options.command == "devices":
        for device in devices():
            print(f"{device.backend:8} {'works' if device.available else 'unavailable':12} {device.name}")
            if device.note:
                print(f"{'':8} {device.note}")
        return
    if options.command == "quantize":
        from xpcluster.cli import quantize

        quantize.run(options.image, options.colors, options.seed, options.backend, options.out)
        return
    if options.command == "demo":
        from xpcluster.cli import jobs

        jobs.demo(options)
        return
    from xpcluster.cli import reading, resources

    with resources.joined_cluster(options) as client, resources.within_limit(options):
        inputs = [reading.table_to_fit(options), client] if options.command == "fit" else []
        getattr(import_module("xpcluster.cli.jobs"), options.command)(options, *inputs)
