"""Small valid files of each kind, and seeded ways to damage them. Each maker returns a file name and the content."""

import gzip
import hashlib
import io
import json
import lzma
import re
import zipfile
from functools import cache, partial
from pathlib import Path

import imagecodecs
import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
from oracle import blobs
from PIL import Image
from pyarrow import feather, parquet

import xpcluster as xc

X = np.round(blobs(24, 3, 2, apart=5), 2)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
LOG = FRAME.assign(time=pd.date_range("2026-01-05", periods=24, freq="h"), id=[f"m{row % 3}" for row in range(24)])
WORDS = [
    *'"\',;\t|#\n\r\0\x1a\ufeff\xa0\u2028\x85 -+.e', "", '""', "\r\n", "\n\n", ",,,", "nan", "inf", "1e999", "1e308",
    "-1e308", "1e-320", "9" * 400, "1,5", "1.234,5", "1 234", "−1", "٣", "²", "1_0", "0x1f", "Total", "#N/A", "=1+1",
    "$x^$", "<b>", "9999-12-31", "0001-01-01", "12:61", "2026-01-05T00:00+25:00", "time", "id", "cluster", "/", "1",
]  # fmt: skip


def pick(rng, choices):
    return choices[rng.integers(len(choices))]


def written(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def zipped(members, compression=zipfile.ZIP_STORED):
    def write(file):
        with zipfile.ZipFile(file, "w", compression) as archive:
            for name, content in members.items():
                archive.writestr(name, content)

    return written(write)


def unzipped(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def damaged(content, rng):
    """Cut short, or with a few bytes changed, lost or repeated; most often near an end, where the structure is."""
    for _ in range(rng.integers(1, 4)):
        near = rng.integers(min(len(content), 200) + 1)
        at, size = pick(rng, [near, len(content) - near, rng.integers(len(content) + 1)]), pick(rng, [1, 1, 2, 4, 30])
        head, part, tail = content[:at], content[at : at + size], content[at + size :]
        fills = [rng.bytes(size), rng.bytes(size), b"\xff" * size, bytes(size), b"", part * 2]
        content = head if rng.random() < 0.1 else head + pick(rng, fills) + tail
    return content


def text(rng, tables=(LOG, LOG, FRAME, FRAME[["a"]], LOG[:2], FRAME[:1])):
    table = pick(rng, tables)
    mark, decimal = pick(rng, [(",", "."), (";", ","), ("\t", "."), (" ", "."), ("|", ".")])
    parts = re.split(r"([;|\t \n,])", table.to_csv(sep=mark, decimal=decimal, index=False, header=rng.random() < 0.8))
    for _ in range(pick(rng, [1, 1, 2, 4, 20])):
        at = rng.integers(pick(rng, [min(len(parts), 12), len(parts)]))
        word = pick(rng, WORDS)
        word = word[:4] * 100_000 + pick(rng, ["", " x"]) if rng.random() < 0.02 else word
        parts[at] = pick(rng, [word, word + parts[at], parts[at] + word])
    content = "".join(parts).encode(pick(rng, ["utf-8"] * 4 + ["utf-16", "cp1252"]), "replace")
    return "a.csv", damaged(content, rng) if rng.random() < 0.2 else content


def long_text(rng):
    lines = LOG.drop(columns="id").melt("time", var_name="tag")
    codes = pick(rng, [[192, 0], ["Good", "Bad"], [True, False], ["0x0", "0x80000000"], [1.5, np.nan]])
    name, content = text(rng, [lines.assign(quality=np.resize([codes[0]] * 6 + codes, len(lines)))])
    return name, content[: len(content) - rng.integers(4)]


def compressed(rng):
    suffix, compress = pick(
        rng, [("gz", gzip.compress), ("xz", lzma.compress), ("zst", partial(pa.compress, codec="zstd"))]
    )
    content = bytes(compress(text(rng)[1]))
    return f"a.csv.{suffix}", damaged(content, rng) if rng.random() < 0.5 else content


def feathers(rng):
    content = written(lambda file: feather.write_feather(LOG, file, pick(rng, ["uncompressed", "lz4", "zstd"])))
    return "a.feather", damaged(content, rng)


def npy(array):
    return written(lambda file: np.save(file, array))


def claiming(shape, descr="<f8", data=bytes(64)):
    header = repr({"descr": descr, "fortran_order": False, "shape": shape}).encode() + b"\n"
    return b"\x93NUMPY\x01\x00" + len(header).to_bytes(2, "little") + header + data


def _odd_array(rng, shapes):
    types = [f"<{code}" for code in ("f8", "f2", "g", "c16", "u8", "U2", "U0", "M8[s]", "M8[Y]", "M8", "m8[s]")]
    types += [">f8", ">f4", ">i4", ">U1", "|b1", "|u1", "|S3", "|V8", "|V0", "|O", "(2,)f8"]
    data = pick(rng, [rng.bytes(1200), bytes(1200), b"\xff" * 1200, b"1\0\0\0" * 300, X.tobytes() * 2])
    return claiming(pick(rng, shapes), pick(rng, [*types, [("a", "<f8")], [], 5, None]), data)


def arrays(rng):
    shapes = [(24, 3)] * 9 + [(), (0, 3), (3, 0), (-1, 3), (2**62, 2**62), (2**70, 0), (True, 2), (24,), (2, 2, 2), 3]
    matrix = pick(rng, [npy(X), damaged(npy(X), rng), _odd_array(rng, shapes)])
    if rng.random() < 0.4:
        return "a.npy", matrix
    members = {"X.npy": matrix, pick(rng, ["y.npy", "time.npy", "x0.npy", ".npy", "y"]): _odd_array(rng, [(24,)])}
    content = zipped(members | {"columns.npy": _odd_array(rng, [(3,)])}, pick(rng, [0] * 4 + [8] * 4 + [12]))
    return "a.npz", damaged(content, rng) if rng.random() < 0.3 else content


def parquets(rng):
    n, numbers = len(X), rng.integers(-(2**63), 2**63, len(X))
    columns = [
        pa.nulls(n), pa.array([[1.0]] * n), pa.array([{"x": 1}] * n), pa.array([rng.bytes(3)] * n),
        pa.array([[("k", 1)]] * n, pa.map_(pa.string(), pa.int8())), pa.array([True, None] * (n // 2)),
        pa.array(numbers), pa.array(numbers.view(np.uint64)), pa.array(numbers.view(float)),
        pa.array(X[:, 0].astype(np.float16)), pa.array(X[:, 0]).cast(pa.decimal128(9, 2)),
        pa.array(numbers, pa.timestamp(pick(rng, ["ms", "ns"]), pick(rng, [None, "UTC", "Nowhere/Land"]))),
        pa.array(numbers, pa.duration("ms")), pa.array(numbers, pa.time64("us")),
        pa.array(numbers.astype(np.int32), pa.date32()), pa.array(["u", None] * (n // 2)).dictionary_encode(),
        pa.array([pick(rng, WORDS) for _ in range(n)]), pa.array([b"\xff"] * n).view(pa.string()),
    ]  # fmt: skip
    table = pa.Table.from_pandas(pick(rng, [FRAME, LOG, LOG.set_index("time")]))
    table = table.append_column(pick(rng, ["d", "d", "date", "date", "serial", "a", ""]), pick(rng, columns))
    if rng.random() < 0.3:
        described = _with_odd_part(json.loads(table.schema.metadata[b"pandas"]), rng, _PLAIN)
        table = table.replace_schema_metadata({"pandas": json.dumps(described)})
    content = written(lambda file: parquet.write_table(table[: pick(rng, [n] * 8 + [0, 1])], file, compression="none"))
    return "a.parquet", damaged(content, rng) if rng.random() < 0.3 else content


@cache
def workbook():
    book = openpyxl.Workbook()
    for row in [list(LOG.columns), *LOG.itertuples(index=False)]:
        book.active.append(list(row))
    return unzipped(written(book.save))


def workbooks(rng):
    members = dict(workbook())
    name = pick(rng, ["xl/worksheets/sheet1.xml"] * 2 + [pick(rng, sorted(members))])
    parts = re.split(rb'((?<=")[^"<>= ]+(?=")|(?<=>)[^<>]+)', members[name])
    odd = b"A0 B900 ZZ1 A1:A1 Z9:A1 1A A -1 0 99999999999 1e308 -1e9 nan s e b d str &#0; #DIV/0!".split()
    for _ in range(pick(rng, [0, 1, 3]) * (len(parts) > 1)):
        parts[1 + 2 * rng.integers(len(parts) // 2)] = pick(rng, odd)
    members[name] = damaged(b"".join(parts), rng) if rng.random() < 0.3 else b"".join(parts)
    if rng.random() < 0.1:
        del members[name]
    content = zipped(members, zipfile.ZIP_DEFLATED)
    return pick(rng, ["a.xlsx"] * 8 + ["a.xls", "a.ods"]), damaged(content, rng) if rng.random() < 0.2 else content


@cache
def _pictures():
    deep = np.random.default_rng(0).integers(1 << 16, size=(6, 5, 4), dtype=np.uint16)
    image, exif = Image.fromarray((deep >> 8).astype(np.uint8)), Image.Exif()
    exif[0x112], exif[0x11A], exif[0x10F] = 6, 72.0, "maker"

    def converted(name, mode):
        return (image.convert("RGB") if name == "BMP" else image).convert(mode)  # A BMP's palette has no alpha.

    kinds = (
        "PNG:RGBA PNG:P PNG:LA PNG:1 JPEG:RGB JPEG:CMYK GIF:P BMP:RGB BMP:P TIFF:RGBA TIFF:I TIFF:F TIFF:L WEBP:RGBA"
    )
    return [
        *(
            written(
                lambda file, name=name, mode=mode: converted(name, mode).save(file, name, exif=exif, icc_profile=b"x")
            )
            for name, mode in (kind.split(":") for kind in f"{kinds} PPM:RGB TGA:RGB DDS:RGBA IM:RGB".split())
        ),
        *(bytes(imagecodecs.png_encode(np.ascontiguousarray(deep[..., :channels]))) for channels in (1, 2, 3, 4)),
        *(bytes(imagecodecs.tiff_encode(deep[..., :3].copy(), photometric="rgb", compression=c)) for c in (1, 8)),
    ]


def images(rng):
    return "a.png", damaged(pick(rng, _pictures()), rng)


_PLAIN = [None, True, -1, 0, 1, 7, 10**400, 0.5, "", "auto", "a", "\ud800", [], [[]], [0], ["a", "a"], {}]
_ENCODED = [
    *_PLAIN, {"float": "nan"}, {"range": [0, 10**12]}, {"range": [0, 10**30]}, {"tuple": []}, {"dict": [[1, 2]]},
    {"tuple": {"range": [10**12]}}, {"objects": [{"range": [10**12]}]}, {"objects": 1}, {"array": "a0"},
    {"array": "a1"}, {"own_distance": "f"}, {"class": "KMeans", "state": {}}, {"class": "Novelty", "state": {}},
    *({"distance": name, "learned": None} for name in ("mahalanobis", "periodic", "kl", "cosine", "huber:nan")),
]  # fmt: skip


def _slots(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)) if isinstance(tree, list) else ():
        yield tree, key
        if key not in ("summary_", "selection_", "spreads_", "contrasts_"):  # large, and only ever shown
            yield from _slots(tree[key])


def _with_odd_part(tree, rng, values):
    slots = list(_slots(tree))
    (owner, key), (other, other_key), draw = pick(rng, slots), pick(rng, slots), rng.random()
    if draw < 0.15:
        del owner[key]
    else:
        owner[key] = json.loads(json.dumps(other[other_key] if draw < 0.3 else pick(rng, values)))
    return tree


def opened_model(name):
    return _opened(Path(__file__).with_name("models") / f"format1_{name}.npz")


def _opened(path):
    with np.load(path) as file:
        arrays = dict(file)
    return json.loads(arrays.pop("xpcluster").tobytes())["model"], arrays


def sealed(model, arrays, version=1):
    """A model file with the right checksum, whatever it holds."""
    digest = hashlib.sha256(json.dumps(model, sort_keys=True).encode())
    for name, array in sorted(arrays.items()):
        digest.update(f"{name} {array.dtype.str} {array.shape}".encode() + array.tobytes())
    entry = json.dumps({"format": version, "sha256": digest.hexdigest(), "model": model}).encode()
    return written(lambda file: np.savez(file, xpcluster=np.frombuffer(entry, np.uint8), **arrays))


def models(rng):
    model, arrays = opened_model(
        pick(rng, ["auto"] * 4 + ["pipeline", "gradient", "huber", "agglomerative", "divisive"])
    )
    return "model.npz", _with_odd_state(model, arrays, rng, 1)


def damaged_copies(estimator, path, seeds):
    """For each seed, the estimator's file with a correct checksum and one odd value or array."""
    xc.save(estimator, path)
    model, arrays = _opened(path)
    for seed in seeds:
        yield _with_odd_state(json.loads(json.dumps(model)), dict(arrays), np.random.default_rng(seed), 3)


def _with_odd_state(model, arrays, rng, version):
    if rng.random() < 0.6:
        return sealed(_with_odd_part(model, rng, _ENCODED), arrays, version)
    array = arrays[name := pick(rng, sorted(arrays))]
    with np.errstate(all="ignore"):
        arrays[name] = pick(rng, [
            array[:1], array[:0], array[..., :1], array.T, array[None], array.ravel(), np.array(array.flat[0]),
            np.concatenate([array, array]), np.concatenate([array, array], axis=-1), np.asfortranarray(array),
            array * -1, array * 0, array + 100, array * 1e300, array * np.nan, array.astype(array.dtype.newbyteorder()),
            *(array.astype(kind) for kind in ("f2", "f4", "i1", "u8", "?", "c16", "U3")),
        ])  # fmt: skip
    return sealed(model, arrays, version)
