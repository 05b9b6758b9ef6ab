import sys

import imagecodecs
import numpy as np
import pytest
from oracle import host
from PIL import Image, ImageOps
from scipy.spatial.distance import cdist

import xpcluster as xc
from xpcluster.cli import main


def picture(channels, dtype=np.uint8):
    shape, top = (30, 40) + (channels,) * (channels > 0), np.iinfo(dtype).max
    pixels = np.random.default_rng(0).integers(top + 1, size=shape, dtype=dtype)
    if channels in (2, 4):
        pixels[:10, :, -1], pixels[10:20, :, -1] = 0, top
    return pixels


def n_colors(pixels):
    return len(np.unique(pixels.reshape(pixels.shape[0] * pixels.shape[1], -1), axis=0))


def psnr(pixels, original):
    return 10 * np.log10(255**2 / np.mean((np.asarray(pixels) - original.astype(float)) ** 2))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", range(5))
@pytest.mark.parametrize("count", [5, 200])
def test_every_kind_of_image(channels, dtype, count):
    pixels = picture(channels, dtype)
    result = xc.quantize(pixels, count, random_state=0)
    assert (result.image.shape, result.image.dtype, result.palette.dtype) == (pixels.shape, dtype, dtype)
    np.testing.assert_array_equal(result.palette[result.indices], result.image)
    assert 0.9 * count <= n_colors(result.image) == len(result.palette) <= count
    if channels in (2, 4):
        for alpha in (0, np.iinfo(dtype).max):
            np.testing.assert_array_equal(result.image[..., -1] == alpha, pixels[..., -1] == alpha)
    else:
        distances = cdist(pixels.reshape(1200, -1), result.palette.reshape(len(result.palette), -1))
        np.testing.assert_array_equal(distances[np.arange(1200), result.indices.ravel()], distances.min(axis=1))
    np.testing.assert_array_equal(xc.quantize(pixels, n_colors(pixels)).image, pixels)


@pytest.mark.heavy
def test_counts_are_weights_on_every_device(device):
    result = xc.quantize(device.put([[0, 0, 0, 4, 200]], np.uint8), 2, 0, backend=device.backend)
    assert (host(result.palette).tolist(), host(result.indices).tolist()) == ([1, 200], [[0, 0, 0, 0, 1]])


@pytest.mark.parametrize("count", [16, 64, 256])
def test_the_photograph(data_file, count):
    photo = np.load(data_file("photo_coffee.npz"))["X"]
    theirs = Image.fromarray(photo).quantize(count).convert("RGB")
    assert psnr(xc.quantize(photo, count, random_state=0).image, photo) >= psnr(theirs, photo) + 1.5


@pytest.mark.parametrize(
    ("image", "count", "message"),
    [
        (np.ones((2, 2)), 2, "uint8 or uint16"),
        (picture(5), 2, "1 to 4 channels"),
        (picture(3)[:0], 2, "shape"),
        (picture(3), 0, "n_colors"),
        (picture(4), 2, "at least 3"),
    ],
)
def test_refusals(image, count, message):
    with pytest.raises(ValueError, match=message):
        xc.quantize(image, count)


def run(source, count, out):
    return main(["quantize", str(source), "--colors", str(count), "--out", str(out)])


@pytest.mark.parametrize("suffix", [".png", ".tif"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("channels", [0, 2, 3, 4])
def test_files_keep_depth_and_transparency(tmp_path, channels, dtype, suffix):
    pixels, source, out = picture(channels, dtype), tmp_path / "in.png", tmp_path / f"out{suffix}"
    source.write_bytes(imagecodecs.png_encode(pixels))
    for count in (9, 300):
        assert run(source, count, out) == 0
        np.testing.assert_array_equal(imagecodecs.imread(out), xc.quantize(pixels, count, 0).image)
    if (channels, dtype, suffix) != (2, np.uint16, ".tif"):  # which Pillow cannot open
        assert run(out, 300, tmp_path / "again.png") == 0
        np.testing.assert_array_equal(imagecodecs.imread(tmp_path / "again.png"), imagecodecs.imread(out))


@pytest.mark.parametrize(("channels", "dtype"), [(3, np.uint8), (4, np.uint8), (0, np.uint16)])
def test_ordinary_files_do_not_need_the_images_extra(tmp_path, monkeypatch, channels, dtype):
    pixels, source, out = picture(channels, dtype), tmp_path / "in.png", tmp_path / "out.png"
    source.write_bytes(imagecodecs.png_encode(pixels))
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    assert run(source, 1200, out) == 0
    np.testing.assert_array_equal(Image.open(out), pixels)


@pytest.mark.parametrize("name", ["rgb.png", "rgb.tif", "grey_and_alpha.png", "grey_with_a_clear_value.png"])
def test_16_bit_colour_is_refused_without_the_images_extra(tmp_path, monkeypatch, capsys, name):
    (tmp_path / "rgb.png").write_bytes(imagecodecs.png_encode(picture(3, np.uint16)))
    (tmp_path / "rgb.tif").write_bytes(imagecodecs.tiff_encode(picture(3, np.uint16), photometric="rgb"))
    (tmp_path / "grey_and_alpha.png").write_bytes(imagecodecs.png_encode(picture(2, np.uint16)))
    Image.fromarray(picture(0, np.uint16)).save(tmp_path / "grey_with_a_clear_value.png", transparency=0)
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    assert run(tmp_path / name, 9, tmp_path / "out.png") == 1
    assert "pip install '.[images]'" in capsys.readouterr().err
    assert not (tmp_path / "out.png").exists()


@pytest.mark.parametrize("suffix", [".jpg", ".png", ".tif"])
def test_orientation_survives(tmp_path, suffix):
    exif, source = Image.Exif(), tmp_path / f"in{suffix}"
    exif[0x0112] = 6
    Image.fromarray(picture(3)).save(source, exif=exif)
    assert run(source, 1200, tmp_path / "out.png") == 0
    with Image.open(source) as before, Image.open(tmp_path / "out.png") as after:
        assert ImageOps.exif_transpose(after).size == (30, 40)
        np.testing.assert_array_equal(ImageOps.exif_transpose(after), ImageOps.exif_transpose(before))


@pytest.mark.parametrize("suffix", [".gif", ".webp"])
def test_other_formats(tmp_path, suffix):
    pixels = picture(4)[:20]
    Image.fromarray(pixels).save(tmp_path / "in.png")
    assert run(tmp_path / "in.png", 7, tmp_path / f"out{suffix}") == 0
    with Image.open(tmp_path / f"out{suffix}") as after:
        np.testing.assert_array_equal(after.convert("RGBA"), xc.quantize(pixels, 7, 0).image)


def test_the_command_refuses_what_would_lose_something(tmp_path, capsys):
    source, broken = tmp_path / "in.png", tmp_path / "broken.png"
    Image.fromarray(picture(4)).save(source)
    broken.write_bytes(source.read_bytes()[:900])
    for image, out, message in (
        (source, "out.jpg", "keeps colours exactly"),
        (source, "out.bmp", "no transparency"),
        (source, "in.png", "overwritten"),
        (broken, "out.png", "cannot be read"),
        (__file__, "out.png", "not an image"),
    ):
        assert run(image, 4, tmp_path / out) == 1
        assert message in capsys.readouterr().err
    assert sorted(tmp_path.iterdir()) == [broken, source]
