"""The `xpcluster` command. Heavy imports wait until a subcommand runs."""

import gc
import sys
import warnings
from collections.abc import Sequence
from typing import NoReturn

from xpcluster.backend.devices import GpuUnavailableError
from xpcluster.cli.options import parser


def run() -> NoReturn:
    """The program's entry point."""
    # Imports create millions of objects that live until the end. Garbage collection among them would take a second.
    gc.set_threshold(200_000)
    status = main()
    gc.freeze()
    sys.exit(status)


def main(arguments: Sequence[str] | None = None) -> int:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may have letters that the terminal lacks.
    options = parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"xpcluster: warning: {message}", file=sys.stderr)
            return options.run(options)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except MemoryError as error:
        return _fail(f"out of memory. {error}")
    except (ValueError, GpuUnavailableError) as error:
        return _fail(str(error))
    except KeyboardInterrupt:
        return 130


def _fail(message: str) -> int:
    print(f"xpcluster: error: {' '.join(message.split())}", file=sys.stderr)
    return 1
