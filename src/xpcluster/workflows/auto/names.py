"""The names that a user gives to clusters, and showing them in results."""

from collections import Counter
from collections.abc import Mapping
from numbers import Integral
from typing import Any

import pandas as pd

from xpcluster.tables.table import unique_names

NAME_COLUMN = "cluster_name"
_LONGEST_NAME = 200


def renamed(names: dict[int, str], changes: Any, numbers: list[int]) -> dict[int, str]:
    """`changes` gives a name, or None for no name, for some clusters' numbers or present names."""
    if not isinstance(changes, Mapping):
        raise ValueError(f"names must be a dict such as {{0: 'idle'}}; got {changes!r}.")
    number_of: dict[Any, int] = {name: number for number, name in names.items()}
    number_of |= {number: number for number in numbers}
    result = dict(names)
    for cluster, name in changes.items():
        if not isinstance(cluster, Integral | str) or cluster not in number_of:
            shown = ", ".join(map(repr, [*numbers[:20], *list(names.values())[:20]]))
            raise ValueError(f"There is no cluster {cluster!r}. Give a number or a present name: {shown}.")
        if name is not None and not (isinstance(name, str) and 0 < len(name.strip()) <= _LONGEST_NAME):
            raise ValueError(
                f"The name of cluster {cluster!r} must be text of 1 to {_LONGEST_NAME} characters; got {name!r}."
            )
        result[number_of[cluster]] = " ".join((name or "").split())
    # A cluster without a name is shown by its number, so that cannot be another's name.
    for name, count in Counter(result.get(number) or str(number) for number in numbers).items():
        if count > 1:
            raise ValueError(f"{count} clusters would be called {name!r}. Give each a name of its own.")
    return {number: result[number] for number in numbers if result.get(number)}


def with_name_column(frame: pd.DataFrame, column: str, names: dict[int, str]) -> pd.DataFrame:
    """The frame with each cluster's name after its number, if any cluster has a name."""
    if not names:
        return frame
    codes, numbers = pd.factorize(frame[column].where(frame[column] >= 0).astype("Int64"), sort=True)
    shown = pd.Categorical.from_codes(codes, [names.get(number, str(number)) for number in numbers])
    frame = frame.set_axis(unique_names([NAME_COLUMN, *frame.columns])[1:], axis=1)
    frame.insert(list(frame.columns).index(column) + 1, NAME_COLUMN, shown)
    return frame


def named_summary(summary: dict[str, Any], names: dict[int, str]) -> dict[str, Any]:
    """The summary with a "name" for each cluster, which is None if it has none, and for each alarm's cluster."""
    result = summary | {"clusters": [each | {"name": names.get(each["cluster"])} for each in summary["clusters"]]}
    if "alarms" in summary:
        result["alarms"] = [each | {NAME_COLUMN: names.get(each["cluster"])} for each in summary["alarms"]]
    return result
