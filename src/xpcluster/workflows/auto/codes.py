"""Codes: numbers such as -999 that a logger writes where it has no reading."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable
from itertools import combinations
from typing import NamedTuple

import numpy as np

from xpcluster.backend.arrays import HostArray
from xpcluster.engine.protocols.cleaning import Readings
from xpcluster.workflows.auto.by_column import each_column, present_values, sample_of
from xpcluster.workflows.auto.coincidence import marks_a_state
from xpcluster.workflows.auto.extremes import Extremes
from xpcluster.workflows.auto.isolated import Isolated, isolated_values, may_have_isolated_values

_NINES = re.compile(r"9{2,}|[67]9{3,}|99925")  # Campbell writes 6999 and 7999, and well logs write -999.25
_BYTE_LIMITS = -128, -127, 127, 255
_WIDE_LIMITS = [2**bits - less for bits in (15, 16, 23, 24, 31, 32, 63, 64) for less in (0, 1)]
_LEAST_OVERLOAD = 1e20
_INSTRUMENT_OVERLOADS = 9.9e37, 9.91e37  # SCPI instruments write these, so they need not repeat.
_FULL_SCALES = 1, 100  # Sensors of different kinds can all saturate at these values.
_LEAST_READINGS_OF_A_CONSTANT = 10


class Findings(NamedTuple):
    """All fields list values by the number of their column."""

    codes: dict[int, list[float]]
    far_values: dict[int, list[float]]  # These repeat and lie far out, but are not taken for codes.
    state_codes: dict[int, list[float]]  # These are among the codes, although their rows coincide with a state.


def find_codes(readings: Readings, extremes: Extremes, is_searched: HostArray) -> Findings:
    """Searches the columns marked in `is_searched`. Only those that may hold an isolated value are read in full."""
    is_suspect = is_searched & may_have_isolated_values(readings, extremes)
    isolated = _isolated_in(readings, is_suspect)
    known = {each.value for _, each in isolated if _is_code(each)} | _shared_values(each for _, each in isolated)
    least, greatest = extremes.least[0], extremes.greatest[0]
    ends = np.stack([least, greatest])
    known |= set(ends[np.isclose(np.abs(ends)[..., None], _INSTRUMENT_OVERLOADS, rtol=1e-6).any(axis=-1)].tolist())
    is_unjudged = np.isin(ends, list(known))
    for j, each in isolated:
        is_unjudged[:, j] &= ends[:, j] != each.value
    is_read_again = is_searched & is_unjudged.any(axis=0)
    isolated = [(j, each) for j, each in isolated if not is_read_again[j]]
    isolated += _isolated_in(readings, is_read_again, set(ends[is_unjudged].tolist()))

    suspected = {
        (j, each.value) for j, each in isolated if _is_code(each) or (each.value in known and _is_code_here_too(each))
    }
    in_a_state = _marking_states(readings, suspected)
    codes, far_values, state_codes = defaultdict(list), defaultdict(list), defaultdict(list)
    for j, each in isolated:
        value = _as_written(each.value)
        if (j, each.value) in in_a_state and _is_unmistakable(value):
            codes[j].append(value)
            state_codes[j].append(value)
        elif (j, each.value) in in_a_state:
            far_values[j].append(value)
        elif (j, each.value) in suspected:
            codes[j].append(value)
        elif each.repeats and each.is_far and value != 0 and not each.is_discrete:
            far_values[j].append(value)
    is_constant = is_searched & (least == greatest) & (extremes.counts >= _LEAST_READINGS_OF_A_CONSTANT)
    for j in np.flatnonzero(is_constant).tolist():
        if (value := float(least[j])) in known or _looks_like_a_code(value):
            codes[j].append(_as_written(value))
    return Findings({j: sorted(codes[j]) for j in sorted(codes)}, dict(far_values), dict(state_codes))


def is_code_in_a_flag(value: float) -> bool:
    """Whether the value means "no reading" in a column that otherwise holds only 0 and 1."""
    return value <= -99 or _is_code(Isolated(value, repeats=True, low=0, high=1, is_discrete=True))


def _marking_states(readings: Readings, suspected: set[tuple[int, float]]) -> set[tuple[int, float]]:
    """Those of the pairs of a column's number and a value whose rows coincide with a state."""
    if not suspected:
        return set()
    sample = sample_of(readings)
    rows = {(j, value): sample[:, j] == value for j, value in suspected}
    for (j, _), has_value in rows.items():
        sample[has_value, j] = np.nan
    return {(j, value) for (j, value), has_value in rows.items() if marks_a_state(value, has_value, sample)}


def _isolated_in(readings: Readings, is_wanted: HostArray, known: Collection[float] = ()) -> list[tuple[int, Isolated]]:
    numbers = np.flatnonzero(is_wanted)
    columns = zip(numbers.tolist(), each_column(readings.select(numbers)), strict=True)
    return [(j, each) for j, column in columns for each in isolated_values(present_values(column), known)]


def _is_code(each: Isolated) -> bool:
    """Whether the value is a code on the evidence of its own column."""
    value = each.value
    if not each.repeats or _is_saturation(each):
        return False
    if each.is_discrete:  # 99 or 255 can be one of a few settings
        is_large_code = abs(value) >= _LEAST_OVERLOAD or (abs(value) >= 999 and _is_nines(value))
        is_negative_code = value < 0 and _looks_like_a_code(value)
        return (is_large_code or is_negative_code) and each.gap > max(each.length, abs(value) / 2)
    if _looks_like_a_code(value):
        return each.is_far or _is_below_a_positive_column(each)
    is_round = value == round(value) and len(_digits(value)) <= 2
    return is_round and _is_below_a_positive_column(each) and 4 * each.gap > each.length


def _is_saturation(each: Isolated) -> bool:
    """A percentage that reaches the upper half of its scale may stop just under 100."""
    return 99 < each.value < 100 and each.low >= 0 and 50 <= each.high < each.value


def _is_unmistakable(value: float) -> bool:
    """Whether no sensor is likely to be held at this value. One can be held at 255, 999 or 32767."""
    is_negative_code = value <= -99 and _looks_like_a_code(value)
    return is_negative_code or value >= _LEAST_OVERLOAD or (value >= 6999 and _is_nines(value))


def _is_code_here_too(each: Isolated) -> bool:
    """For a value that is a code in another column. It need not repeat in this one."""
    if each.is_discrete:
        return each.gap > max(10 * each.length, abs(each.value) / 2)
    return each.is_far or _is_below_a_positive_column(each)


def _is_below_a_positive_column(each: Isolated) -> bool:
    """Noise may take such a column a little below zero. A signal that is normalised to ±1 can really reach -1."""
    is_normalised = each.value == -1 and each.high <= 1
    return each.value < 0 and each.low >= each.value / 50 and not is_normalised


def _shared_values(isolated: Iterable[Isolated]) -> set[float]:
    """The values that lie far out in two columns whose ranges are unlike."""
    by_value = defaultdict(list)
    for each in isolated:
        if each.repeats and each.is_far and not each.is_discrete and not _is_an_end_of_scale(each):
            by_value[each.value].append(each)
    return {value for value, found in by_value.items() if any(_are_unlike(*pair) for pair in combinations(found, 2))}


def _is_an_end_of_scale(each: Isolated) -> bool:
    return abs(each.value) in (0, *_FULL_SCALES) or _is_saturation(each)


def _are_unlike(one: Isolated, other: Isolated) -> bool:
    """The ranges are unlike if they do not overlap, or if one is ten times as long."""
    shorter, longer = sorted([one.length, other.length])
    return one.low > other.high or other.low > one.high or longer > 10 * shorter


def _looks_like_a_code(value: float) -> bool:
    return abs(value) >= _LEAST_OVERLOAD or _is_nines(value) or _is_integer_limit(value)


def _is_nines(value: float) -> bool:
    return abs(value) >= 99 and _NINES.fullmatch(_digits(value)) is not None


def _is_integer_limit(value: float) -> bool:
    """A wide integer may count tenths or hundredths, as in -3276.8."""
    scaled = np.abs(value) * np.array([[1], [10], [100]])
    return value in _BYTE_LIMITS or bool(np.isclose(scaled, np.array(_WIDE_LIMITS, float), rtol=1e-7, atol=0).any())


def _digits(value: float) -> str:
    """The significant digits, without sign, point or trailing zeros."""
    return f"{abs(_as_written(value)):.14e}".partition("e")[0].replace(".", "").rstrip("0")


def _as_written(value: float) -> float:
    """Undoes the rounding to float32, which turns -999.9 into -999.9000244140625."""
    with np.errstate(over="ignore"):
        narrow = np.float32(value)
    is_exact = value == round(value) and abs(value) <= 2**53
    return float(str(narrow)) if float(narrow) == value and not is_exact else value
