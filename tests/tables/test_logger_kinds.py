"""Files as loggers write them give the right names, units and rows, or an error whose remedy works."""

import bz2
import gzip
import lzma
import re

import numpy as np
import pyarrow as pa
import pytest

from xpcluster.cli.options import parser
from xpcluster.cli.reading import table_of
from xpcluster.tables import batches
from xpcluster.tables.options import Reading

N = 40
VALUES = (np.random.default_rng(0).normal(size=(N, 3)) + np.array([20, 5, 50])).round(2)
NAMES = ["temp", "flow", "load"]


def rows(template, span=slice(None), mark="."):
    """The template's fields are a, b and c for the readings, i for the row and t for the time."""
    return "".join(
        template.format(
            **{key: f"{value:.2f}".replace(".", mark) for key, value in zip("abc", VALUES[row], strict=True)},
            i=row + 1,
            t=f"2026-03-01 00:{row:02}:00",
        )
        + "\n"
        for row in range(N)[span]
    )


@pytest.fixture
def read(tmp_path):
    def read(content, options="", name="log.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        parsed = parser().parse_args(["fit", str(tmp_path / name), "--out=.", *options.split()])
        return table_of(parsed, Reading(missing=parsed.missing or ()))

    return read


def readings(table, names=NAMES):
    values, places = table.matrix(names, ())
    return values[:, places]


PLAIN, TIMED = rows("{a},{b},{c}"), rows("{t},{a},{b},{c}")
TOA5 = '"TOA5","shed","CR1000","E4668","CR1000.Std.32","CPU:demo.CR1","S5678","TenMin"\n'
LVM = (
    "LabVIEW Measurement\t\nWriter_Version\t2\nSeparator\tTab\nDate\t2026/03/01\nTime\t10:00:00.5\n"
    "***End_of_Header***\t\n\t\n"
)
SEGMENT = (
    "Channels\t3\t\t\t\nSamples\t{0}\t{0}\t{0}\t\nDate\t2026/03/01\t2026/03/01\t2026/03/01\t\n"
    "Time\t10:00:{0}\t10:00:{0}\t10:00:{0}\t\nY_Unit_Label\tVolts\tAmps\tNewton\t\nX_Dimension\tTime\tTime\tTime\t\n"
    "X0\t0.0E+0\t0.0E+0\t0.0E+0\t\nDelta_X\t0.01\t0.01\t0.01\t\n***End_of_Header***\t\t\t\t\n"
    "X_Value\ttemp\tflow\tload\tComment\n"
)
KINDS = {
    "TOA5": (
        TOA5 + '"TIMESTAMP","RECORD","temp","flow","load"\n"TS","RN","Deg C","l/s","%"\n"","","Avg","Smp","Max"\n'
        + rows('"{t}",{i},{a},{b},{c}'),
        "Deg C",
    ),
    "TOA5 as wide as its title, without units": (
        TOA5 + '"TIMESTAMP","RECORD","temp","flow","load","u","v","w"\n"TS","RN","","","","","",""\n'
        + '"","","Avg","Smp","Max","Min","Tot","Std"\n' + rows('"{t}",{i},{a},{b},{c},"NAN",{a},{b}'),
        None,
    ),
    "LabVIEW with a comment": (
        LVM + SEGMENT.format(40) + rows("0.{i}\t{a}\t{b}\t{c}\tfirst run", slice(1))
        + rows("0.{i}\t{a}\t{b}\t{c}", slice(1, None)),
        None,
    ),
    "LabVIEW in segments": (
        LVM + SEGMENT.format(10) + rows("\t{a}\t{b}\t{c}", slice(10), ",") + "\t\n"
        + SEGMENT.format(30) + rows("\t{a}\t{b}\t{c}", slice(10, None), ","),
        None,
    ),
    "NDBC": (
        "#YY  MM DD hh mm temp flow  load  VIS\n#yr  mo dy hr mn degC  m/s     m  nmi\n"
        + rows("2026 03 01 00 {i:02} {a}  {b}  {c}   MM"),
        "degC",
    ),
    "HOBO": (
        '"Plot Title: 1052"\n"#","Date Time, GMT-05:00","temp","flow","load","Coupler Attached","End Of File"\n'
        + rows("{i},03/01/26 12:{i:02}:00 AM,{a},{b},{c},Logged,", slice(1))
        + rows("{i},03/01/26 12:{i:02}:00 AM,{a},{b},{c},,", slice(1, None)),
        None,
    ),
    "HOBO without trailing commas": (
        '"Plot Title: 1052"\n"#","Date Time, GMT-05:00","temp","flow","load","Coupler Attached","End Of File"\n'
        + rows("{i},03/01/26 12:{i:02}:00 AM,{a},{b},{c}", slice(-1))
        + rows("{i},03/01/26 12:{i:02}:00 AM,{a},{b},{c},,Logged", slice(-1, None)),
        None,
    ),
    "air quality": (
        "Date;Time;temp;flow;load;;\n" + rows("10/03/2004;18.{i:02}.00;{a};{b};{c};;", mark=",") + ";;;;;;\n" * 90,
        None,
    ),
    "wearable": (
        '"sep=\t"\nstamp\ttemp\tflow\tload\t\nms\tno_units\tm/(s^2)\tkPa\t\n' + rows("{i}\t{a}\t{b}\t{c}\t"),
        "no_units",
    ),
    "weather service": (
        "latitude,longitude,elevation,timezone\n52.5,13.4,38.0,GMT\n\ntime,temp,flow,load\n" + TIMED, None,
    ),
    "test rig": (
        "Operator;Smith;;\nSpecimen;7;;\nGain;1;1;2\n;;;\nTime;temp;flow;load\n(s);(K);(mm);(kN)\n"
        + rows("{i};{a};{b};{c}", mark=",") + "End of test\n",
        "K",
    ),
    "settings as wide as the data": ("Site,Bonn,north\nRig,A,new\n\ntemp,flow,load\n" + PLAIN, None),
    "a long preamble": ("".join(f"setting {n} = {n}.5\n" for n in range(300)) + "temp,flow,load\n" + PLAIN, None),
    "groups above the names": (",Pump,Pump,Motor\nx,temp,flow,load\n" + rows("{i},{a},{b},{c}"), None),
    "limits below the names": ("time,temp,flow,load\n,K,V,N\nMax,99,10,99\n" + TIMED, "K"),
    "aligned": ("run time  temp  flow  load\n--------  ----  ----  ----\n" + rows("{i}  {a} {b} {c}"), None),
    "a remark below the names": ("temp,flow,load\n# calibrated\nLogging started\n" + PLAIN, None),
    "a first line cut short": ("temp,flow,load\n5,50.1\n" + PLAIN, None),
    "restarts": (
        "".join("temp,flow,load\nK,V,N\n" + rows("{a},{b},{c}", slice(at, at + 4)) for at in range(0, N, 4)), "K",
    ),
    "a row commented out": ("time,temp,flow,load\n" + TIMED + "#" + TIMED[:37], None),
    "one name for a date and a time": ("time temp flow load\n" + rows("{t} {a} {b} {c}"), None),
    "padded signs": ("No.,Time,temp,flow,load\n,,degC,V,% error\n" + rows("{i},{t},+ {a},+  {b},+ {c}"), "degC"),
    "settings padded with NUL bytes": ("Subject,\0\0\0\n" * 9 + "time,temp,flow,load\n" + TIMED, None),
    "a line of odd space": ("temp flow load\n\u2028\n" + rows("{a} {b} {c}") + "\x85\n", None),
    "ditto marks": ("temp,flow,load,note\n" + rows('{a},{b},{c},"'), None),
    "quotes that never close": ("temp,flow,load,note\n" + rows('{a},{b},{c},"see {i}'), None),
    "no last newline": ("temp,flow,load\n" + PLAIN.rstrip(), None),
    "NUL bytes before a time": ("time,temp,flow,load\n" + TIMED + "\0\0\0" + TIMED[:37], None),
}  # fmt: skip


@pytest.mark.parametrize("kind", KINDS)
def test_kinds_with_names(read, kind):
    content, unit = KINDS[kind]
    table = read(content)
    np.testing.assert_array_equal(readings(table), VALUES)
    assert table.units.get("temp") == unit


@pytest.mark.parametrize(
    "content",
    [
        " Bondville\n   40.05  -88.37  213 m version 1\n" + rows(" {a}  {b}  {c}"),
        rows("{a} {b} {c}  "),
        "Pump test\n" + rows("{a} {b} {c}"),
        "Rate,100\nChannels,3\n" + PLAIN,
        "# written by the rig on Monday\n" + rows("{a} {b} {c}"),
    ],
    ids=["SURFRAD", "C-MAPSS", "title", "settings", "comment"],
)
def test_kinds_without_names(read, content):
    table = read(content)
    assert not table.has_names
    np.testing.assert_array_equal(table.values, VALUES)


@pytest.mark.parametrize("first", ["{t}", "{i}", "March {i} 2026"])
def test_numbers_as_names_even_when_repeated(read, first):
    table = read(("time,101,102,103\n" + rows(first + ",{a},{b},{c}")) * 2)
    np.testing.assert_array_equal(readings(table, ["101", "102", "103"]), [*VALUES, *VALUES])
    assert table.skipped == ["line 42: it repeats the header"]


def test_channel_numbers_above_ids_take_an_option(read):
    content = "part,101,102,103\n" + rows("P{i},{a},{b},{c}")
    with pytest.raises(ValueError, match=r"line 1 rises .*--header"):
        read(content)
    np.testing.assert_array_equal(readings(read(content, "--header"), ["101", "102", "103"]), VALUES)


def test_a_name_short_goes_to_row_names_only(read):
    assert read("temp,flow,load\n" + rows('"{i}",{a},{b},{c}')).names == ["Unnamed: 0", *NAMES]
    assert read("time,temp,flow\n" + TIMED).names == ["time", "temp", "flow", "Unnamed: 3"]


@pytest.mark.parametrize(
    ("content", "cause", "remedy"),
    [
        ("1,100,3\ntemp,flow,load\n" + PLAIN, "line 2, column 1: 'temp' is not a number", "--header-line 2"),
        ("temp,flow,load\nBad Input,Comm Fail,Bad\n" + PLAIN, "line 2, column 1", "--header-line 1 --skip-lines 2"),
        ("1,2\n" * 9 + "temp,flow,load\n" + PLAIN, "line 1 has 2 fields, not 3", "--skip-lines 9"),
        ("temp,flow,load\n" + "1,2\n" * 9 + PLAIN, "line 2 has 2 fields, not 3", "--header-line 1 --skip-lines 10"),
    ],
    ids=["numbers above", "status words", "another table above", "short rows"],
)
def test_the_remedy_of_a_refusal_works(read, content, cause, remedy):
    with pytest.raises(ValueError, match=cause) as refusal:
        read(content)
    assert re.search(re.sub(r"\d+$", r"(\g<0>|N)", remedy), str(refusal.value))
    np.testing.assert_array_equal(readings(read(content, remedy)), VALUES)


def test_lines_that_look_like_rows_are_skipped_on_request(read):
    table = read("1770000000.0, 1770000000.0, 1770000000.0\n32.0, 32.0, 32.0\n" + PLAIN, "--skip-lines 2")
    np.testing.assert_array_equal(table.values, VALUES)
    assert table.skipped == ["lines 1-2: each stands above the data"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--header-line 1", "line 1 names 1 of the rows' 3 fields"),
        ("--header-line 2", "line 2, which is empty"),
        ("--header-line 99", "no rows of numbers below line 99"),
        ("--skip-lines 99", "no rows of numbers below line 99"),
    ],
)
def test_options_that_name_the_wrong_line(read, options, cause):
    with pytest.raises(ValueError, match=cause):
        read("Pump\n\ntemp,flow,load\n" + PLAIN, options)


def test_a_header_in_another_order_is_no_repeat(read):
    with pytest.raises(ValueError, match=r"line 42, column 2 .*'flow' is not a number"):
        read("time,temp,flow,load\n" + TIMED + "time,flow,temp,load\n" + TIMED)


def test_a_word_for_no_reading_that_is_also_a_name(read):
    content = "#YY MM temp flow load\n#yr mo degC m/s mm\n2026 03 MM MM 7\n" + rows("2026 03 {a} {b} {c}")
    np.testing.assert_array_equal(readings(read(content)), [[np.nan, np.nan, 7], *VALUES])
    content = content.replace("MM", "MO")
    with pytest.raises(ValueError, match=r"line 3, column 3 .*--missing"):
        read(content)
    np.testing.assert_array_equal(readings(read(content, "--missing MO")), [[np.nan, np.nan, 7], *VALUES])


@pytest.mark.parametrize(("mark", "decimal", "other"), [(".", "comma", "point"), (",", "point", "comma")])
def test_a_mark_of_thousands_takes_an_option(read, mark, decimal, other):
    content = "temp;rpm\n" + f"20;925\n21;931\n20;910\n30;2{mark}910\n" * 9
    with pytest.raises(ValueError, match=r"thousands.*--decimal"):
        read(content)
    assert read(content, f"--decimal {decimal}").values[:4, 1].tolist() == [925, 931, 910, 2910]
    assert read(content, f"--decimal {other}").values[3, 1] == 2.91


@pytest.mark.parametrize("first", ["{t}", "{i}"])
@pytest.mark.parametrize("copies", [1, 30])
def test_a_late_start(read, monkeypatch, first, copies):
    monkeypatch.setattr(batches, "_SAMPLE_CHARACTERS", 2000)
    table = read("time;temp;flow;load\n" + rows(first + ";;;") * copies + rows(first + ";{a};{b};{c}", mark=","))
    assert set(NAMES) <= set(table.columns)
    np.testing.assert_array_equal(readings(table), [[np.nan] * 3] * N * copies + VALUES.tolist())
    assert table.lines.tolist() == list(range(2, N * (copies + 1) + 2))


@pytest.mark.parametrize(
    ("suffix", "pack"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zst", pa.Codec("zstd").compress)],
)
def test_compressed_text(read, suffix, pack):
    packed = bytes(pack(("°C,flow,load\n" + PLAIN).encode("cp1252")))
    np.testing.assert_array_equal(readings(read(packed, name=f"a.csv.{suffix}"), ["°C", "flow", "load"]), VALUES)
    for damaged in (packed[:-9], PLAIN):
        with pytest.raises(ValueError, match=f"a.csv.{suffix}: it cannot be unpacked"):
            read(damaged, name=f"a.csv.{suffix}")
