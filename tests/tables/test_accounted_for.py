"""Each line of a text file is a row of the table, its header, or listed as skipped."""

import re

import numpy as np
import pytest

from xpcluster.tables import batches
from xpcluster.tables.files import read_table

TITLES = ["Pump test", "Rate{0}100", "# a remark", "", "{0}{0}", "12.5{0}34.25{0}800{0}m{0}rev{0}2{0}x{0}y{0}z"]


def listed_lines(table):
    """The line numbers that `skipped` shows, and how many more it counts."""
    numbers, n_more = [], 0
    for sentence in table.skipped:
        runs, more = re.fullmatch(r"lines? ([\d, -]+?)(?: and (\d+) more)?: .+", sentence).groups()
        for ends in (run.split("-") for run in runs.split(", ")):
            numbers += range(int(ends[0]), int(ends[-1]) + 1)
        n_more += int(more or 0)
    return numbers, n_more


def spoilt_log(rng):
    """Its lines, the numbers of its header's lines, and the readings by the number of their line."""
    mark, width = rng.choice([",", ";", "\t", " "]), rng.integers(3, 6)
    has_time, has_note = rng.random(2) < 0.5
    header = [["time"] * int(has_time) + [f"v{place}" for place in range(width)] + ["note"] * int(has_note)]
    header = [*header, ["m/s"] * len(header[0])][: rng.integers(3)]
    lines = [title.format(mark) for title in rng.choice(TITLES, rng.integers(4)) if mark != " " or header]
    header_lines = list(range(len(lines) + 1, len(lines) + len(header) + 1))
    lines += map(mark.join, header)
    readings, n_broken = {}, 0
    for row in range(rng.integers(20, 90)):
        values = rng.normal(size=width).round(3)
        note = rng.choice(["ok", '"', '"open', '5"', '"a b"'] if mark != " " else ["ok"], int(has_note))
        cells = [f"2026-03-01T{row // 60:02}:{row % 60:02}"] * int(has_time) + [*map(str, values), *note]
        line, fault = mark.join(cells), rng.integers(40)
        if fault < 4 and n_broken < 4:
            n_broken += 1
            lines.append([mark.join(cells[:2]), line + f"{mark}7", "\0" * 3 + line, line + "\0"][fault])
        elif 4 <= fault < 10:
            lines += [["", "# a remark", *map(mark.join, header)][fault % (2 + len(header))]] * bool(readings)
        else:
            lines.append(line)
            readings[len(lines)] = values
    return lines, header_lines, readings


@pytest.mark.parametrize("batch_size", [200, 1 << 20])
def test_no_line_is_lost_and_no_row_is_skipped(tmp_path, monkeypatch, batch_size):
    monkeypatch.setattr(batches, "_SAMPLE_CHARACTERS", batch_size)
    monkeypatch.setattr(batches, "_BATCH_CHARACTERS", batch_size)
    for seed in range(100):
        rng = np.random.default_rng(seed)
        lines, header, readings = spoilt_log(rng)
        newline = rng.choice(["\n", "\r\n", "\r"])
        (tmp_path / "log.csv").write_text(newline.join(lines) + newline * (not lines[-1] or seed % 2), newline="")
        table = read_table(tmp_path / "log.csv")
        assert table.lines.tolist() == list(readings), seed
        np.testing.assert_array_equal(table.values, list(readings.values()), f"seed {seed}")
        listed, n_more = listed_lines(table)
        known = [*listed, *header, *readings]
        assert len(set(known)) == len(known) == len(lines) - n_more, seed


@pytest.mark.parametrize(("n_rows", "n_allowed"), [(50, 5), (980, 20)])
def test_past_five_lines_and_two_percent_is_an_error(tmp_path, n_rows, n_allowed):
    path = tmp_path / "log.csv"
    path.write_text("1,2,3\n" * n_rows + "1,\0\n" + "1,2\n" * (n_allowed - 1))
    assert len(read_table(path)) == n_rows
    path.write_text(path.read_text() + "1,2\n")
    with pytest.raises(ValueError, match=f"line {n_rows + 1} holds NUL bytes. In all, {n_allowed + 1} of"):
        read_table(path)


def test_the_list_stays_short_and_counts_everything(tmp_path):
    (tmp_path / "log.csv").write_text("".join("1,2\n\n" * 50 + "1," * extra + "1,2\n" for extra in range(1, 60)))
    table = read_table(tmp_path / "log.csv")
    listed, n_more = listed_lines(table)
    assert len("".join(table.skipped)) < 1000
    assert len(listed) + n_more == 59 * 51
