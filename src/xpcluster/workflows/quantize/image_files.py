"""Reading and writing image files. Pillow does not support 16-bit colour, so the optional imagecodecs handles that."""

import io
import warnings
from pathlib import Path
from types import ModuleType
from typing import IO, Any, NamedTuple

import numpy as np
from PIL import ExifTags, Image, ImageOps

from xpcluster.backend.arrays import HOST, HostArray
from xpcluster.runtime.memory import require_memory

_ORIENTATION, _BITS_PER_SAMPLE, _PLANAR = ExifTags.Base.Orientation, 258, 284
# The formats that store colours exactly, and the transparency that each can store.
_ANY, _CLEAR, _NONE = "any transparency", "only fully clear pixels", "no transparency"
_FORMATS = {"PNG": _ANY, "TIFF": _ANY, "WEBP": _ANY, "BMP": _NONE, "GIF": _CLEAR}
_LONGEST_SIDES = {"WEBP": 16_383, "GIF": 65_535}
_READING_BYTES = 16  # For each pixel: its decoded, rotated and converted copies, and the array.


class Picture(NamedTuple):
    pixels: HostArray
    profile: bytes | None  # The ICC colour profile.


def read_image(path: Path) -> Picture:
    """The file's pixels, turned upright as its EXIF orientation says."""
    with path.open("rb") as file, warnings.catch_warnings(record=True, action="ignore") as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("error", Image.DecompressionBombWarning)
        try:
            picture = _decoded(file)
        except Image.UnidentifiedImageError:
            raise ValueError(f"{path} is not an image of a known format.") from None
        except (Image.DecompressionBombError, Image.DecompressionBombWarning):
            raise ValueError(f"{path} has too many pixels; the limit is {Image.MAX_IMAGE_PIXELS:,}.") from None
        except Exception as error:  # A decoder may raise anything for a damaged file.
            raise ValueError(f"{path} cannot be read: {str(error)[:300] or type(error).__name__}") from None
    for warning in caught[:1]:
        warnings.warn(f"{path}: {warning.message}", stacklevel=2)
    return picture


def _decoded(file: IO[bytes]) -> Picture:
    Image.init()
    image: Any = Image.open(file, formats=[name for name in Image.ID if name != "EPS"])  # EPS would run Ghostscript.
    if getattr(image, "n_frames", 1) > 1 and image.format != "MPO":  # MPO is a camera's JPEG with a preview.
        raise ValueError(f"it has {image.n_frames} frames, and only one can be quantised")
    width, height = image.size
    require_memory(HOST, _READING_BYTES * width * height, f"a picture of {width:,} × {height:,} pixels", "")
    profile = None if image.mode in ("CMYK", "LAB") else image.info.get("icc_profile")
    wide = _pixels_of_16_bits(image)
    pixels = upright_pixels(image) if wide is None else _upright(wide, image)
    return Picture(pixels, profile if isinstance(profile, bytes) else None)


def upright_pixels(image: Any) -> HostArray:
    image = ImageOps.exif_transpose(image)
    if image.mode in ("I", "F") or image.mode.startswith("I;16"):
        values = np.asarray(image)
        if image.mode == "F" or values.min() < 0 or values.max() > 0xFFFF:
            raise ValueError("only whole numbers of 8 or 16 bits can be quantised")
        return values.astype(np.uint16)
    mode = "L" if image.getbands()[0] in "1L" and image.mode != "LAB" else "RGB"
    return np.asarray(image.convert(mode + "A" * image.has_transparency_data))


def _imagecodecs() -> ModuleType:
    """The library for 16-bit colour. It takes 80 MB, so only the `images` extra installs it."""
    try:
        import imagecodecs
    except ModuleNotFoundError:
        raise ValueError(
            "16-bit colour or transparency needs the images extra: "
            "in the xpcluster folder, run `pip install '.[images]'`."
        ) from None
    return imagecodecs


def _pixels_of_16_bits(image: Any) -> HostArray | None:
    """The pixels of a 16-bit file that Pillow would reduce to 8 bits or make opaque; None for any other file."""

    def content(size: int = -1) -> bytes:
        image.fp.seek(0)
        return image.fp.read(size)

    if image.mode == "I;16" and not image.has_transparency_data:  # Pillow reads plain 16-bit grey exactly.
        return None
    if image.format == "PNG" and content(25)[24] == 16:
        return _imagecodecs().png_decode(content())
    if image.format == "TIFF" and image.mode in ("RGB", "RGBA") and max(image.tag_v2.get(_BITS_PER_SAMPLE, [8])) == 16:
        pixels: HostArray = _imagecodecs().tiff_decode(content())
        return np.moveaxis(pixels, 0, -1) if image.tag_v2.get(_PLANAR) == 2 else pixels
    return None


def _upright(pixels: HostArray, image: Any) -> HostArray:
    def turned(channel: HostArray) -> HostArray:
        plane = Image.fromarray(channel)
        plane.getexif()[_ORIENTATION] = image.getexif().get(_ORIENTATION, 1)
        return np.asarray(ImageOps.exif_transpose(plane))

    return turned(pixels) if pixels.ndim == 2 else np.dstack([turned(plane) for plane in np.moveaxis(pixels, -1, 0)])


def format_for(path: Path, pixels: HostArray, n_colors: int) -> str:
    """The format that the name asks for, if it can hold the result exactly."""
    name = Image.registered_extensions().get(path.suffix.lower(), "")
    alpha = pixels[..., -1] if pixels.ndim == 3 and pixels.shape[2] in (2, 4) else np.full(1, 255)
    if name not in _FORMATS:
        problem = "is not a format that keeps colours exactly"
    elif pixels.itemsize > 1 and name not in ("PNG", "TIFF"):
        problem = "cannot hold 16 bits"
    elif max(pixels.shape[:2]) > _LONGEST_SIDES.get(name, np.inf):
        problem = f"holds at most {_LONGEST_SIDES[name]:,} pixels a side"
    elif name == "GIF" and n_colors > 256:
        problem = "holds at most 256 colours"
    elif _FORMATS[name] != _ANY and not np.isin(alpha, [0, 255] if _FORMATS[name] == _CLEAR else [255]).all():
        problem = f"holds {_FORMATS[name]}"
    else:
        return name
    raise ValueError(f"{path}: {path.suffix or 'a name with no suffix'} {problem}; write a .png or .tif file.")


def encoded(palette: HostArray, indices: HostArray, profile: bytes | None, name: str) -> bytes | bytearray:
    """The contents of a file in the format `name`."""
    pixels = palette[indices]
    channels = palette.size // len(palette)
    if palette.itemsize > 1 and channels > 1:
        if name == "PNG":
            return _imagecodecs().png_encode(pixels)
        return _imagecodecs().tiff_encode(
            pixels, photometric="rgb" if channels > 2 else "minisblack", extrasample=2 if channels % 2 == 0 else None,
            compression="deflate",
        )  # fmt: skip
    image, file = Image.fromarray(pixels), io.BytesIO()
    if name == "PNG" and channels > 2 and len(palette) <= 256:
        image = Image.fromarray(indices)
        image.putpalette(palette.tobytes(), "RGBA"[:channels])
    elif name == "GIF":
        table, image = np.asarray(Image.fromarray(palette[None]).convert("RGBA"))[0], Image.fromarray(indices)
        clear = np.flatnonzero(table[:, 3] == 0)
        if len(clear):
            image = Image.fromarray(np.where(table[indices, 3] == 0, clear[0], indices).astype(np.uint8))
            image.info["transparency"] = int(clear[0])
        image.putpalette(table[:, :3].tobytes())
    elif name == "BMP" and channels % 2 == 0:
        image = image.convert("RGB")
    image.save(file, name, lossless=True, exact=True, icc_profile=profile)
    return file.getvalue()
