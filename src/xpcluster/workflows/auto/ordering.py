"""Which of a table's columns give its rows an order."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from xpcluster.backend.checks import matching_names
from xpcluster.estimator import Saveable, StateCheck, saveable
from xpcluster.tables.roles import ID, TEXT, TIME
from xpcluster.tables.table import Table
from xpcluster.workflows.auto.columns import columns_named
from xpcluster.workflows.auto.settings import RECORDING, Settings
from xpcluster.workflows.over_time.order import Order, order_of
from xpcluster.workflows.over_time.times import clock_columns


@saveable
@dataclass
class OrderColumns(Saveable):
    clock: list[str]  # The time column, or a date and a time of day, or none.
    recording: list[str]  # The column that names the recordings, or none.
    keys: list[str]  # Other columns of names, which may show that several recordings take turns.

    @staticmethod
    def fit(table: Table, left_out: dict[str, str], settings: Settings) -> "OrderColumns":
        times = columns_named(table.names, settings.not_used[TIME])
        times = times or [name for name, reason in left_out.items() if reason == TIME]
        recording = settings.not_used[RECORDING]
        recording = settings.options.within if recording is None else recording
        keys = [name for name, reason in left_out.items() if reason in (ID, TEXT)]
        return OrderColumns(clock_columns(table, times), columns_named(table.names, recording)[:1], keys)

    def apply(self, table: Table, missing: Sequence[str] = (), extra: Sequence[str] = ()) -> Order:
        """A new table may lack these columns, and have `extra` ones, any of which may name recordings."""
        spellings = matching_names([*self.clock, *self.recording, *self.keys], table.names)
        clock, recording, keys = (
            [spellings[name] for name in names if name in spellings]
            for names in (self.clock, self.recording, self.keys)
        )
        keys += [name for name in extra if name not in {*clock, *recording, *keys}]
        order = order_of(table, clock, next(iter(recording), None), missing, keys)
        if absent := [name for name in [*self.clock, *self.recording] if name not in spellings and name != "source"]:
            order.notes.append(
                f"The table lacks {' and '.join(absent)}, which put the fitted rows in recordings and in order. "
                "Its rows are taken as they come."
            )
        return order

    def if_timed(self, table: Table, missing: Sequence[str]) -> Order | None:
        """The order for a model that does not depend on one, or None if the table lacks the time column.

        Such a model does not fail on bad times. The order's only note says if they could not be used.
        """
        if not self.clock or len(matching_names(self.clock, table.names)) < len(self.clock):
            return None
        try:
            return self.apply(table, missing)._replace(notes=[])
        except ValueError as error:
            order = replace(self, clock=[]).apply(table)
            return order._replace(notes=[f"Episodes and alarms are given in rows, in the table's order. {error}"])

    def validate_state(self, check: StateCheck) -> None:
        for name in ("clock", "recording", "keys"):
            check.names(name)
