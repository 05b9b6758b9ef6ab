"""Several files, a folder or a workbook's sheets are one table, and a long table becomes a wide one."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from xpcluster.cli import main
from xpcluster.runtime import scratch
from xpcluster.tables.files import read_table
from xpcluster.tables.frames import as_table
from xpcluster.tables.long import pivoted
from xpcluster.tables.options import Reading

NAMES = ["temp", "flow", "load"]
STATES = np.arange(60) // 15 % 2
WIDE = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 3)) + 20 * STATES[:, None], columns=NAMES).round(2)
WIDE.insert(0, "time", pd.date_range("2026-03-01", periods=60, freq="min").astype(str))
LONG = WIDE.melt("time", var_name="tag").sort_values("time", kind="stable")


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("xpcluster.cli.jobs.render", lambda *_: b"")  # it takes thirty times as long as the rest


def saved(frame, name, **options):
    Path(name).parent.mkdir(exist_ok=True)
    frame.to_csv(name, index=False, **options)
    return name


def readings(table):
    values, places = table.matrix(NAMES, ())
    return values[:, places]


@pytest.mark.parametrize("has_memory", [True, False])
def test_files_of_any_kind_are_matched_by_name(monkeypatch, has_memory):
    if not has_memory:
        monkeypatch.setattr(scratch, "free_bytes", lambda place: 0)
    WIDE[40:].reset_index(drop=True).to_feather("c.feather")
    backwards = WIDE[20:40].iloc[:, ::-1].rename(columns=str.upper)
    table = read_table([saved(WIDE[:20], "a.csv"), saved(backwards, "b.csv.gz", sep=";", decimal=","), "c.feather"])
    np.testing.assert_array_equal(readings(table), WIDE[NAMES])
    assert table.column("time").tolist() == WIDE["time"].tolist()
    assert table.column("source").tolist() == ["a.csv"] * 20 + ["b.csv.gz"] * 20 + ["c.feather"] * 20
    assert table.place(21, "flow") == "b.csv.gz, line 3, column 'flow'"
    assert scratch.is_mapped(table.values) != has_memory


def test_a_sensor_that_is_absent_or_empty_in_one_file():
    files = [saved(WIDE[:20].drop(columns="flow"), "a.csv"), saved(WIDE[20:40].assign(flow=None), "b.csv")]
    table = read_table([*files, saved(WIDE[40:], "c.csv")])
    np.testing.assert_array_equal(readings(table), WIDE[NAMES].assign(flow=WIDE["flow"][40:]))
    assert table.notes == ["a.csv: there is no 'flow', so those cells are missing."]


def test_a_change_of_unit_is_refused_and_one_of_spelling_is_not():
    for name, unit in {"a": "°C", "b": "degC", "c": "°F"}.items():
        Path(f"{name}.csv").write_text(f"temp,flow\n{unit},l/s\n1.5,2\n", "utf-8")
    assert read_table(["a.csv", "b.csv"]).notes == []
    with pytest.raises(ValueError, match=r"'temp' is in °F in c\.csv, but in °C in a\.csv"):
        read_table(["a.csv", "c.csv"])


def test_each_file_of_a_folder_is_read_or_listed():
    saved(WIDE[:30], "logs/9.csv"), saved(WIDE[30:], "logs/10.csv"), saved(WIDE[:0], "logs/11.csv")
    for name in ("README.txt", "photo.jpg", ".old.csv"):
        Path("logs", name).write_text("Logs of the pump\n")
    with Path("logs/10.csv").open("a") as file:
        file.write("2026-03-02,1.5")
    table = read_table(["logs", "logs/9.csv"])
    np.testing.assert_array_equal(readings(table), WIDE[NAMES])
    assert table.skipped == [
        "logs/10.csv: line 32: it has 2 fields, not 4",
        "files README.txt, photo.jpg: not named as a table",
        "file .old.csv: hidden by a leading . or _",
        "file logs/9.csv: it was given again, and is read once",
        "file logs/11.csv: no rows of numbers",
    ]


def test_a_folder_of_parquet_files():
    saved(WIDE, "logs/3.csv"), WIDE[:30].to_parquet("logs/1.parquet"), WIDE[30:].to_parquet("logs/2.parq")
    table = read_table("logs")
    np.testing.assert_array_equal(readings(table), WIDE[NAMES])
    assert table.skipped == ["file 3.csv: not Parquet, as the others are"]
    assert table.column(table.source).tolist() == ["1.parquet"] * 30 + ["2.parq"] * 30


@pytest.mark.parametrize(
    ("first", "second", "sources"),
    [
        ("part-0", "part-1", None),
        ("pump=1/part-0", "pump=2/part-0", ["1", "2"]),
        ("site=a/pump=1/part-0", "site=b/pump=2/part-0", ["site=a/pump=1", "site=b/pump=2"]),
    ],
)
def test_the_parts_of_a_parquet_table_are_one_source_unless_subfolders_divide_them(first, second, sources):
    for name, rows in {first: WIDE[:30], second: WIDE[30:]}.items():
        Path("logs", name).parent.mkdir(parents=True, exist_ok=True)
        rows.to_parquet(f"logs/{name}.parquet")
    table = read_table("logs")
    np.testing.assert_array_equal(readings(table), WIDE[NAMES])
    assert (table.source and table.column(table.source)[[29, 30]].tolist()) == sources


def test_the_sheets_of_a_workbook():
    with pd.ExcelWriter("log.xlsx") as book:
        pd.DataFrame({"About": ["The pump in hall 7"]}).to_excel(book, sheet_name="Notes", index=False)
        WIDE[:30].assign(remark="ok").to_excel(book, sheet_name="March", index=False)
        pd.concat([WIDE[30:], WIDE[["time"]]]).to_excel(book, sheet_name="April", index=False)
    table = read_table("log.xlsx")
    np.testing.assert_array_equal(readings(table)[:60], WIDE[NAMES])
    assert table.column("source").tolist() == ["March"] * 30 + ["April"] * 90
    assert table.skipped == ["sheet 'Notes': no rows of numbers"]
    assert read_table("log.xlsx", Reading("March")).skipped == ["sheets 'Notes', 'April': not named by --sheet"]


@pytest.mark.parametrize(
    ("other", "options", "message"),
    [
        (WIDE.set_axis(["time", "x", "y", "z"], axis=1), {}, "b.csv and a.csv differ in their columns: 'flow'"),
        (WIDE, {"header": False}, "a.csv names its columns and b.csv does not"),
        (WIDE.assign(flow=["idle", *WIDE["flow"][1:]]), {}, r"b.csv: line 2, column 3 \('flow'\): 'idle'"),
        (WIDE.assign(flow="idle"), {}, "b.csv, line 2, column 'flow': 'idle'"),
    ],
)
def test_an_error_names_the_file(other, options, message):
    with pytest.raises(ValueError, match=message):
        readings(read_table([saved(WIDE, "a.csv"), saved(other, "b.csv", **options)]))


def test_the_command_carries_the_source_and_predicts_without_it(capsys):
    files = [saved(WIDE[:30], "logs/1.csv"), saved(WIDE[30:], "logs/2.csv")]
    assert main(["fit", *files, "-k2", "--out=out"]) == 0
    fitted = pd.read_csv("out/labels.csv")
    assert fitted["source"].tolist() == ["1.csv"] * 30 + ["2.csv"] * 30
    for data in ("logs", saved(WIDE, "all.csv"), saved(WIDE, "bare.csv", header=False)):
        assert main(["predict", "out", data, "--out=new.csv"]) == 0
        assert pd.read_csv("new.csv")["cluster"].tolist() == fitted["cluster"].tolist()
    assert main(["predict", "out", "logs", "--out=logs/2.csv"]) == 1
    assert "would be overwritten" in capsys.readouterr().err


def test_each_source_can_be_scaled_by_itself():
    files = [saved(WIDE[:30], "a.csv"), saved(WIDE[30:], "b.csv")]
    assert main(["fit", *files, "-k2", "--within=source", "--out=out"]) == 0
    assert main(["predict", "out", "b.csv", "--out=new.csv"]) == 0
    assert pd.read_csv("new.csv")["cluster"].tolist() == pd.read_csv("out/labels.csv")["cluster"][30:].tolist()


@pytest.mark.parametrize(
    "frame",
    [
        LONG,
        LONG.sample(frac=1, random_state=0),
        LONG.set_axis(["Zeit", "Messstelle", "Wert"], axis=1).iloc[:, ::-1],
        LONG.assign(quality=192, site="Bonn"),
        pd.concat([LONG, LONG[:2]]),
        LONG.assign(tag=[*LONG["tag"][:-1], "LOAD"]),
    ],
    ids=["plain", "shuffled", "German", "more columns", "repeated lines", "another case"],
)
def test_a_long_table_is_pivoted(frame):
    for table in (read_table(saved(frame, "long.csv")), pivoted(as_table(frame))):
        np.testing.assert_array_equal(readings(table), WIDE[NAMES])
        assert table.column(table.names[0]).tolist() == WIDE["time"].tolist()


def test_a_pivot_keeps_units_and_lists_what_it_cannot_carry():
    frame = LONG.assign(unit=LONG["tag"].map({"temp": "K", "flow": "l/s"}), status=["Good", "Fair"] * 90)
    table = read_table([saved(part, f"{tag}.csv") for tag, part in frame[1:].groupby("tag")])
    np.testing.assert_array_equal(readings(table), WIDE[NAMES].assign(temp=WIDE["temp"][1:]))
    assert table.units == {"temp": "K", "flow": "l/s"}
    assert [sentence.split(":")[0] for sentence in table.skipped] == ["column 'status'", "column 'source'"]


@pytest.mark.parametrize(
    ("frame", "cause", "n_rows"),
    [
        (pd.concat([LONG.assign(machine="A"), LONG.assign(machine="B", value=1.5)]), "several values", 120),
        (LONG.assign(time=np.arange(180) / 7), "seldom share a time", 180),
        (LONG.set_axis(["time", "machine", "power"], axis=1), "may name machines", 60),
        (LONG.assign(sensor=LONG["tag"].str.upper()), "any of 'tag', 'sensor'", 60),
        (LONG.assign(rssi=np.arange(180) % 7 - 60.5), "'rssi' may hold readings", 60),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_ambiguous_long_table_names_options_that_work(frame, cause, n_rows):
    with pytest.raises(ValueError, match=f"long.csv: .*{cause}.*--no-long") as refusal:
        read_table(saved(frame, "long.csv"))
    columns = re.search(r"--long (\S+)", str(refusal.value))[1].split(",")
    table = read_table("long.csv", Reading(long=columns))
    assert (len(table), list(table.columns)) == (n_rows, NAMES)
    assert len(read_table("long.csv", Reading(long=None))) == len(frame)


def test_two_values_for_one_cell_are_refused():
    with pytest.raises(ValueError, match=r"line 2, column 3 .*temp has another value at the same 'time'"):
        read_table(saved(pd.concat([LONG, LONG[:1].assign(value=7)]), "long.csv"))


def test_a_wide_table_with_labels_is_left_alone():
    labelled = WIDE[["time", "temp"]].assign(state=np.where(STATES, "on", "off"))
    for frame in (
        labelled,
        labelled.assign(time=np.arange(60) // 4),
        WIDE.assign(time=0, sensor=list("ab") * 30),
        WIDE.assign(value=1.5, channel=STATES),
        WIDE[["time"]].assign(value=WIDE["temp"], setpoint=STATES, name=[f"part {row}" for row in range(60)]),
    ):
        assert len(read_table(saved(frame, "wide.csv"))) == 60


@pytest.mark.parametrize(("option", "n_rows"), [("--long=time,machine,power", 60), ("--no-long", 180)])
def test_predict_pivots_as_the_fit_did(option, n_rows):
    saved(LONG.set_axis(["time", "machine", "power"], axis=1), "long.csv")
    assert main(["fit", "long.csv", option, "-k2", "--out=out"]) == 0
    assert main(["predict", "out", "long.csv", "--out=new.csv"]) == 0
    fitted, new = pd.read_csv("out/labels.csv"), pd.read_csv("new.csv")
    assert len(new) == n_rows
    pd.testing.assert_frame_equal(new[["time", "cluster"]], fitted[["time", "cluster"]])
    assert main(["predict", "out", saved(WIDE, "wide.csv"), "--out=new.csv"]) == (option == "--no-long")
