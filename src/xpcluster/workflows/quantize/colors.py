"""Reducing an image to a few colours."""

import math
import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from xpcluster.backend.arrays import Array, HostArray, Place, count_true, namespace, to_host
from xpcluster.backend.checks import as_generator, positive_count
from xpcluster.backend.choice import Backend
from xpcluster.kmeans.estimator import KMeans
from xpcluster.runtime.memory import require_memory

MOST_COLORS = 1 << 16
_FEW_PIXELS = 1 << 17  # For fewer pixels, allocating a lookup table takes longer than searching.


@dataclass(frozen=True)
class Quantized:
    """`image` is `palette[indices]`, in the shape and type of the original.

    `palette` has a row for each colour, the commonest first, and no colour that no pixel uses.
    """

    palette: Array
    indices: Array
    image: Array


def quantize(
    image: Any, n_colors: int, random_state: Any = None, *, backend: str = "auto", progress: bool | str = "auto"
) -> Quantized:
    """Reduce an image to a small palette of colours.

    The palette comes from k-means on the image's distinct colours, each weighted by its number of pixels. Every pixel
    then gets its nearest colour of the palette, with no dithering. Transparent pixels stay transparent and opaque ones
    stay opaque, and the error of a colour counts in proportion to its opacity.

    Parameters
    ----------
    image : uint8 or uint16 array of shape (H, W) or (H, W, C), or a Pillow image
        A grey, grey with alpha, RGB or RGBA image. Pillow opens 16-bit colour files with only 8 bits, so pass those as
        arrays, or use the command `xpcluster quantize` with the `images` extra installed.
    n_colors : int
        The greatest number of colours in the result. An image that has no more than this comes back unchanged.
        Otherwise the limit is 65,536.
    random_state : int, Generator, RandomState or None, default=None
        The seed of the random draws. Pass an int to get the same result every time.
    backend : str, default="auto"
        Where to compute: "numpy" for the CPU, or "cupy" or "cupy:N" for a GPU. "auto" leaves GPU arrays where they are,
        and moves other data to a GPU only if that should be faster. Append "+portable" for the portable engine.
    progress : bool or "auto", default="auto"
        Whether to show a progress bar. "auto" shows one after two seconds, in a terminal or a notebook.

    Returns
    -------
    Quantized
        An object with these attributes:

        - `image` is the result, with the shape and the type of the original. It equals `palette[indices]`.
        - `palette` has a row for each colour that is used, the most common first.
        - `indices` has the shape (H, W), and gives each pixel's row in the palette.

    See Also
    --------
    KMeans : The clustering that finds the palette.

    Examples
    --------
    >>> import xpcluster as xc
    >>> import numpy as np
    >>> grey = np.array([[10, 12, 14], [12, 200, 210]], dtype=np.uint8)
    >>> result = xc.quantize(grey, n_colors=2, random_state=0)
    >>> result.palette.tolist()
    [12, 205]
    >>> result.image.tolist()
    [[12, 12, 12], [12, 205, 205]]
    """
    pixels = _checked_pixels(image)
    n_colors = positive_count(n_colors, "n_colors")
    rng = as_generator(random_state)
    Backend.parse(backend)
    place = Place.of(pixels)
    height, width, *channels = pixels.shape
    require_memory(
        place, _working_bytes(pixels), f"Quantising {width:,} × {height:,} pixels", "Shrink the image first."
    )
    with place.active():
        xp, brightest = place.xp, int(place.xp.iinfo(pixels.dtype).max)
        colors, numbers, counts = _distinct(xp.reshape(pixels, (height * width, -1)), brightest.bit_length())
        if colors.shape[0] > n_colors:
            if n_colors > MOST_COLORS:
                raise ValueError(f"n_colors is {n_colors:,}; the limit is {MOST_COLORS:,}.")
            model = KMeans(n_colors, random_state=rng, backend=backend, progress=progress)
            colors, entries = _palette(colors, counts, brightest, model)
            counts = np.bincount(entries, counts, colors.shape[0])
        else:
            entries = np.arange(colors.shape[0])
        order = np.argsort(-counts, kind="stable")
        palette = xp.take(colors, place.put(order[: np.count_nonzero(counts)]), axis=0)
        indices = xp.take(place.put(np.argsort(order)[entries], xp.int32), numbers)
        index_type = getattr(xp, np.min_scalar_type(palette.shape[0] - 1).name)
        # PyTorch cannot index its 16-bit unsigned type, so only bytes are narrowed first.
        narrow = xp.astype(palette, pixels.dtype) if brightest == 255 else palette
        return Quantized(
            xp.reshape(xp.astype(palette, pixels.dtype), (-1, *channels)),
            xp.reshape(xp.astype(indices, index_type), (height, width)),
            xp.reshape(xp.astype(xp.take(narrow, indices, axis=0), pixels.dtype, copy=False), tuple(pixels.shape)),
        )


def _checked_pixels(image: Any) -> Array:
    if isinstance(image, str | os.PathLike):
        raise ValueError("image must be an array or a Pillow image. For a file, pass PIL.Image.open(path).")
    if hasattr(image, "getbands"):
        from xpcluster.workflows.quantize.image_files import upright_pixels

        image = upright_pixels(image)
    pixels = np.asarray(image) if Place.of(image).is_host else image
    xp, shape = Place.of(pixels).xp, tuple(pixels.shape)
    if isinstance(pixels, np.ndarray):
        pixels = pixels.astype(pixels.dtype.newbyteorder("="), copy=False)
    if pixels.dtype not in (xp.uint8, xp.uint16):
        raise ValueError(f"image must hold uint8 or uint16 values; got {pixels.dtype}. Scale and convert it first.")
    if 0 in shape or not (len(shape) == 2 or (len(shape) == 3 and shape[2] <= 4)):
        raise ValueError(f"image must have shape (H, W), or (H, W, C) with 1 to 4 channels; got {shape}.")
    return pixels


def _working_bytes(pixels: Array) -> int:
    """The memory for the result, and for each pixel's key, sorted key and number. Keys of over 24 bits need more."""
    n_pixels = pixels.shape[0] * pixels.shape[1]
    n_bytes = math.prod(pixels.shape) * namespace(pixels).iinfo(pixels.dtype).bits // 8
    return n_bytes + n_pixels * (24 if n_bytes <= 3 * n_pixels else 56)


def _distinct(pixels: Array, bits: int) -> tuple[Array, Array, HostArray]:
    """The distinct colours as int32, each pixel's index among them, and how many pixels have each."""
    place = Place.of(pixels)
    n_pixels, n_channels = pixels.shape
    xp, is_short = place.xp, bits * n_channels <= 24
    keys = place.zeros(n_pixels, xp.int32 if is_short else xp.int64)
    for channel in range(n_channels):
        keys |= xp.astype(pixels[:, channel], keys.dtype) << bits * channel
    ordered = xp.sort(keys, stable=False)
    starts = xp.concat([place.zeros(1, xp.int64), xp.nonzero(ordered[1:] != ordered[:-1])[0] + 1])
    distinct = xp.take(ordered, starts)
    if place.is_host and is_short and n_pixels > _FEW_PIXELS:  # On a CPU a table is many times faster than a search.
        table: HostArray = np.empty(int(distinct[-1]) + 1, np.int32)
        table[distinct] = np.arange(len(distinct))
        numbers = table[keys]
    else:
        numbers = xp.unique_inverse(keys).inverse_indices
    colors = [xp.astype(distinct >> bits * channel & 2**bits - 1, xp.int32) for channel in range(n_channels)]
    return xp.stack(colors, axis=1), numbers, np.diff(to_host(starts), append=n_pixels)


def _palette(colors: Array, counts: HostArray, brightest: int, model: KMeans) -> tuple[Array, HostArray]:
    """The palette in whole numbers from 0 to `brightest`, and each colour's nearest entry."""
    place, n_channels = Place.of(colors), colors.shape[1]
    has_alpha = n_channels in (2, 4)
    points = _as_points(colors, brightest, counts.sum())
    if has_alpha:
        if (kinds := place.xp.unique_values(points[:, -1]).shape[0]) > model.n_clusters:
            raise ValueError(
                f"This image needs at least {kinds} colours, to keep clear, opaque and other pixels apart."
            )
        n_visible = count_true(colors[:, -1] > 0)
        # All transparent pixels look alike, so they need only one colour.
        model.n_clusters = min(model.n_clusters, n_visible + (n_visible < len(counts)))
    centers = to_host(model.fit(points, sample_weight=counts).cluster_centers_)[:, :n_channels].astype(np.float64)
    if has_alpha:
        centers[:, :-1] *= brightest / np.maximum(centers[:, -1:], 1)
    palette = place.put(np.clip(np.rint(centers), 0, brightest).astype(np.int32))
    model.cluster_centers_ = _as_points(palette, brightest, counts.sum())
    return palette, to_host(model.predict(points))


def _as_points(colors: Array, brightest: int, n_pixels: int) -> Array:
    """The points that k-means clusters: the colours, multiplied by their opacity if they have one.

    An extra column then sets transparent, opaque and translucent pixels so far apart that no cluster mixes them.
    """
    xp = namespace(colors)
    values = xp.astype(colors, xp.float32)
    if colors.shape[1] not in (2, 4):
        return values
    alpha, apart = values[:, -1:], 2.0 ** (brightest.bit_length() + int(n_pixels).bit_length() // 2 + 8)
    kinds = xp.sign(alpha) + xp.astype(alpha == brightest, xp.float32)
    return xp.concat([values[:, :-1] * (alpha / brightest), alpha, kinds * apart], axis=1)
