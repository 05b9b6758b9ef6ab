"""Exports whose footers, remarks and extra columns must not pass for readings."""

import numpy as np
import pytest

from xpcluster.runtime.progress import Progress
from xpcluster.tables.files import read_table
from xpcluster.tables.options import Reading

VALUES = np.round(np.random.default_rng(0).normal([20, 5], size=(60, 2)), 2)
TIMES = [f"2024-03-05 22:{minute:02}:00" for minute in range(60)]
WIDE = [f"{time},{temp},{flow}" for time, (temp, flow) in zip(TIMES, VALUES, strict=True)]


@pytest.fixture
def read(tmp_path):
    def read(lines, **options):
        (tmp_path / "log.csv").write_text("\n".join(lines) + "\n")
        return read_table(tmp_path / "log.csv", Reading(**options), Progress())

    return read


def assert_readings(table):
    np.testing.assert_array_equal(np.column_stack([table.column(name) for name in ("temp", "flow")]), VALUES)


def long_lines(quality=lambda line: 1):
    cells = [
        (tag, time, value)
        for time, row in zip(TIMES, VALUES, strict=True)
        for tag, value in zip(("temp", "flow"), row, strict=True)
    ]
    return [f"{tag},{time},{value},{quality(line)}" for line, (tag, time, value) in enumerate(cells)]


@pytest.mark.parametrize("last", ["Std Dev,1,1", "Exported by operator,,", "Spread,2,2"])
def test_a_footer_with_an_unknown_label(read, last):
    table = read(["time,temp,flow", *WIDE, "Minimum,18,3", "Average,20,5", last])
    assert_readings(table)
    assert table.skipped == ["lines 62-64: each holds totals or the like"]


@pytest.mark.parametrize("value", ["VarValue", "Messung"])
def test_a_long_table_with_a_validity_column_and_remarks(read, value):
    table = read([f"VarName,TimeString,{value},Validity", *long_lines(), "$RT_OFF$,2024-03-06 00:00:12,0,2"])
    assert list(table.columns) == ["temp", "flow"]
    assert_readings(table)
    assert "'$RT_OFF$'" in table.skipped[0]


@pytest.mark.parametrize(
    ("name", "usual", "rare", "is_bad"),
    [
        ("Quality", 192, 24, True),
        ("Quality", 192, 216, False),
        ("Quality", 192, 68, False),
        ("Quality", 0, 1, True),
        ("Quality", 100, 0, True),
        ("Quality", "Good", "Bad (comm failure)", True),
        ("Quality", "Good", "Uncertain", False),
        ("Validity", 1, 0, True),
        ("IsValid", "TRUE", "FALSE", True),
        ("StatusCode", 0, 2156593152, True),
        ("StatusCode", "0x00000000", "0x40000000", False),
        ("Status", "Good", "BadSensorFailure", True),
        ("Status", "Running", "Fault", False),
        ("Status", 1, 0, False),
    ],
)
def test_values_of_bad_quality_are_missing(read, name, usual, rare, is_bad):
    table = read([f"Tag,Time,Value,{name}", *long_lines(lambda line: rare if line in (0, 1, 5) else usual)])
    expected = np.array(VALUES, float)
    expected.flat[[0, 1, 5] if is_bad else []] = np.nan
    np.testing.assert_array_equal(table.values, expected)
    assert table.notes[-1].startswith(f"3 lines have the {name!r} {rare}, {'so' if is_bad else 'and not'}")


def test_a_line_of_bad_quality_may_hold_a_word_or_repeat_a_time(read):
    bad = [f"temp,{TIMES[30]},I/O Timeout,0", f"flow,{TIMES[30]},-1,0"]
    assert_readings(read(["Tag,Time,Value,Quality", *long_lines(lambda line: 192), *bad]))


def test_a_tag_of_words_is_carried_and_stray_words_are_listed_together(read):
    states = [f"run,{time},{'Running' if minute % 2 else 'Stopped'},1" for minute, time in enumerate(TIMES)]
    lines = ["Tag,Time,Value,Quality", *long_lines()[:60], *states, *long_lines()[60:]]
    table = read(lines)
    assert_readings(table)
    assert table.column("run")[:2].tolist() == ["Stopped", "Running"]
    lines[1:3] = [f"temp,{TIMES[0]},I/O Timeout,1", f"flow,{TIMES[0]},Shutdown,1"]
    with pytest.raises(ValueError, match=r"line 2.*'I/O Timeout', 'Shutdown'"):
        read(lines)
    assert np.isnan(read(lines, missing=["I/O Timeout", "Shutdown"]).values[0, :2]).all()


def test_the_serial_monitors_time_does_not_swallow_a_reading(read):
    assert_readings(read([f"22:00:00.819 -> {line}" for line in ["temp,flow", *(f"{a},{b}" for a, b in VALUES)]]))


def test_a_table_of_events_above_the_header(read):
    events = ["Events", "Type,Event,Time", "1,storing started,0", "2,storing stopped,2.4", "", "Data1"]
    table = read([*events, "t,temp,flow", *(f"{row / 100},{a},{b}" for row, (a, b) in enumerate(VALUES))])
    assert_readings(table)
    assert "1-4" in table.skipped[0]
