"""The `xpcluster` command. Heavy imports wait until a subcommand runs."""

import argparse
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from xpcluster import __version__
from xpcluster.backend.devices import GpuUnavailableError, devices

METHODS = (
    "kmeans",
    "ward",
    "single",
    "complete",
    "average",
    "weighted",
    "centroid",
    "median",
    "bhattacharyya",
    "divisive",
)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    try:
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: print(f"xpcluster: warning: {message}", file=sys.stderr)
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
    print(f"xpcluster: error: {message}", file=sys.stderr)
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

        return quantize.run(options.image, options.colors, options.seed, options.backend, options.out)
    from xpcluster.cli import fit

    if options.command == "demo":
        fit.run_demo(options.out, options.backend)
    else:
        settings = fit.Settings(options.k, options.pca, options.backend, options.seed, options.method)
        fit.run_file(options.data, options.array, options.header, settings, options.out)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="xpcluster", description="Cluster sensor data on the CPU or a GPU.")
    parser.add_argument("--version", action="version", version=f"xpcluster {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)

    fit = commands.add_parser("fit", help="standardise, PCA and cluster; writes DIR/labels.csv")
    fit.add_argument("data", metavar="DATA", type=Path, help="numbers in a .npy, .npz, .csv or space-separated file")
    fit.add_argument("-k", type=_at_least(1), required=True, help="number of clusters")
    fit.add_argument("--out", metavar="DIR", type=Path, required=True, help="folder for labels.csv")
    fit.add_argument("--method", metavar="M", choices=METHODS, default="kmeans", help="%(choices)s (default: kmeans)")
    fit.add_argument(
        "--pca",
        metavar="SHARE|COUNT|none",
        type=_components,
        default=0.95,
        help="share of the variance, or number of components, to keep (default: 0.95)",
    )
    fit.add_argument("--seed", metavar="S", type=_at_least(0), default=0, help="seed of the start (default: 0)")
    fit.add_argument("--array", metavar="NAME", help="which array of an .npz file (default: its one 2-D array)")
    fit.add_argument(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether a text file starts with names (default: detected)",
    )

    demo = commands.add_parser("demo", help="the same on generated sensor data")
    demo.add_argument(
        "--out",
        metavar="DIR",
        type=Path,
        default=Path("xpcluster-demo"),
        help="folder for labels.csv (default: xpcluster-demo)",
    )
    quantize = commands.add_parser("quantize", help="reduce an image to a few colours")
    quantize.add_argument("image", metavar="IMAGE", type=Path)
    quantize.add_argument("--colors", metavar="N", type=_at_least(1), required=True, help="most colours to keep")
    quantize.add_argument("--out", metavar="FILE", type=Path, required=True, help=".png, .tif, .webp, .gif or .bmp")
    quantize.add_argument("--seed", metavar="S", type=_at_least(0), default=0, help="seed of the start (default: 0)")
    for command in (fit, demo, quantize):
        command.add_argument(
            "--backend", metavar="B", type=_backend, default="auto", help="auto (default), numpy, cupy or cupy:N"
        )

    commands.add_parser("devices", help="say what works here, and what to install")
    return parser


def _at_least(least: int) -> Callable[[str], int]:
    def whole_number(text: str) -> int:
        if not text.isdecimal() or int(text) < least:
            raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of at least {least}")
        return int(text)

    return whole_number


def _backend(text: str) -> str:
    from xpcluster.backend.choice import Backend

    try:
        Backend.parse(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is not a backend: use auto, numpy, cupy or cupy:N") from None
    return text


def _components(text: str) -> int | float | None:
    if text.lower() == "none":
        return None
    if text.isdecimal() and int(text) > 0:
        return int(text)
    with suppress(ValueError):
        if 0 < float(text) < 1:
            return float(text)
    raise argparse.ArgumentTypeError(f"{text!r} is not a share between 0 and 1, a whole number, or 'none'")
