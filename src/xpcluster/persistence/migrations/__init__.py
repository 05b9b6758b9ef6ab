"""Bringing the records of an older file up to date, one format at a time.

A migration changes a record in place. The records among its fields have been brought up to date before it. Objects
are made and validated only afterwards, so a migration can also replace a class that no longer exists.
"""

from xpcluster.persistence.migrations import auto_cluster, estimators
from xpcluster.persistence.record import Record

FORMAT = 3

_MIGRATIONS = {
    2: (estimators.to_format_2, auto_cluster.to_format_2),
    3: (estimators.to_format_3, auto_cluster.to_format_3),
}


def migrate(record: Record, version: int) -> None:
    """`version` is the format of the file that the record comes from."""
    for later in range(version + 1, FORMAT + 1):
        for migration in _MIGRATIONS[later]:
            migration(record)
