"""One function for each subcommand. Each returns the exit status.

They import what they need when they run, so that `xpcluster --help` stays quick.
"""

from argparse import Namespace

from xpcluster.backend.devices import devices


def fit(options: Namespace) -> int:
    from xpcluster.cli import reading, resources

    with resources.dask_client(options.scheduler) as client, resources.within_limit(options.memory_limit):
        table = reading.table_to_fit(options)
        from xpcluster.cli import jobs  # It was loaded in the background while the table was read.

        jobs.fit(options, table, client)
    return 0


def predict(options: Namespace) -> int:
    from xpcluster.cli import jobs, resources

    with resources.within_limit(options.memory_limit):
        return jobs.predict(options)


def rename(options: Namespace) -> int:
    from xpcluster.cli import jobs

    jobs.rename(options)
    return 0


def demo(options: Namespace) -> int:
    from xpcluster.cli import jobs

    jobs.demo(options)
    return 0


def quantize(options: Namespace) -> int:
    from xpcluster.cli.quantize import quantize_file

    quantize_file(options.image, options.colors, options.seed, options.backend, options.out)
    return 0


def check(options: Namespace) -> int:
    from xpcluster.cli.check import check_devices

    return check_devices(options.backend, options.json)


def list_devices(options: Namespace) -> int:
    for device in devices():
        print(f"{device.backend:8} {'works' if device.available else 'unavailable':12} {device.name}")
        if device.note:
            print(f"{'':8} {device.note}")
    return 0
