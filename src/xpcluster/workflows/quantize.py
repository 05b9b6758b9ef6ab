"""Colour quantisation."""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from xpcluster.backend.arrays import HOST, Array, HostArray, Place, like_input, to_host
from xpcluster.backend.checks import as_generator, positive_count
from xpcluster.backend.choice import Backend
from xpcluster.backend.memory import require_room
from xpcluster.kmeans.estimator import KMeans

MOST_COLORS = 1 << 16
_FEW_PIXELS = 1 << 17  # for which fetching a table's memory takes longer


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
    """Reduce an image to at most `n_colors` colours, by k-means on its distinct colours weighted by their counts.

    Parameters
    ----------
    image : uint8 or uint16 array of shape (H, W) or (H, W, C), or a Pillow image
        Grey, grey with alpha, RGB or RGBA. With no more colours than asked for, it comes back unchanged.
        Clear pixels stay clear and opaque ones opaque, and a colour counts as far as it can be seen.
    n_colors : int
        At most 65,536, unless the image has no more.
    random_state, backend, progress
        As for `KMeans`.
    """
    pixels, n_colors, rng = _checked_pixels(image), positive_count(n_colors, "n_colors"), as_generator(random_state)
    Backend.parse(backend)
    height, width = pixels.shape[:2]
    require_room(HOST, _working_bytes(pixels), f"Quantising {width:,} × {height:,} pixels", "Shrink the image first.")
    colors, numbers, counts = _distinct(pixels.reshape(height * width, -1))
    if len(colors) > n_colors:
        if n_colors > MOST_COLORS:
            raise ValueError(f"n_colors is {n_colors:,}; the limit is {MOST_COLORS:,}.")
        model = KMeans(n_colors, random_state=rng, backend=backend, progress=progress)
        colors, nearest = _palette(colors, counts, model)
        numbers, counts = nearest[numbers], np.bincount(nearest, counts, len(colors))
    order = np.argsort(-counts, kind="stable")
    palette = colors[order[: np.count_nonzero(counts)]].reshape(-1, *pixels.shape[2:])
    indices = np.argsort(order).astype(np.min_scalar_type(len(palette) - 1))[numbers].reshape(pixels.shape[:2])
    return Quantized(*(like_input(array, image) for array in (palette, indices, palette.take(indices, axis=0))))


def _checked_pixels(image: Any) -> HostArray:
    if isinstance(image, str | os.PathLike):
        raise ValueError("image must be an array or a Pillow image. For a file, pass PIL.Image.open(path).")
    if hasattr(image, "getbands"):
        from xpcluster.tables.images import upright_pixels

        image = upright_pixels(image)
    pixels = np.asarray(image) if Place.of(image).is_host else to_host(image)
    if pixels.dtype.kind != "u" or pixels.itemsize > 2:
        raise ValueError(f"image must hold uint8 or uint16 values; got {pixels.dtype}. Scale and convert it first.")
    if not pixels.size or not (pixels.ndim == 2 or (pixels.ndim == 3 and pixels.shape[2] <= 4)):
        raise ValueError(f"image must have shape (H, W), or (H, W, C) with 1 to 4 channels; got {pixels.shape}.")
    return pixels


def _working_bytes(pixels: HostArray) -> int:
    """Keys, their order and each pixel's number; pixels of over 24 bits go through `np.unique`."""
    n_pixels = pixels.shape[0] * pixels.shape[1]
    return pixels.nbytes + n_pixels * (20 if pixels.nbytes <= 3 * n_pixels else 56)


def _distinct(pixels: HostArray) -> tuple[HostArray, HostArray, HostArray]:
    """The colours, each pixel's number among them, and their counts."""
    bits, channels = 8 * pixels.itemsize, pixels.shape[1]
    keys: HostArray = np.zeros(len(pixels), np.uint32 if bits * channels <= 32 else np.uint64)
    for channel in range(channels):
        keys |= pixels[:, channel].astype(keys.dtype) << bits * channel
    ordered = np.sort(keys)
    starts = np.flatnonzero(np.concatenate([[True], ordered[1:] != ordered[:-1]]))
    distinct = ordered[starts]
    if bits * channels <= 24 and len(keys) > _FEW_PIXELS:  # a table is many times faster than a search
        table: HostArray = np.empty(int(distinct[-1]) + 1, np.int32)
        table[distinct] = np.arange(len(distinct))
        numbers = table[keys]
    else:
        numbers = np.unique(keys, return_inverse=True)[1]
    colors = np.stack([distinct >> bits * channel for channel in range(channels)], axis=1).astype(pixels.dtype)
    return colors, numbers, np.diff(starts, append=len(keys))


def _palette(colors: HostArray, counts: HostArray, model: KMeans) -> tuple[HostArray, HostArray]:
    """The palette in whole numbers, and each colour's nearest entry."""
    top, has_alpha = np.iinfo(colors.dtype).max, colors.shape[1] in (2, 4)
    points = _as_seen(colors, counts.sum()) if has_alpha else colors.astype(np.float32)
    if has_alpha:
        if (kinds := len(np.unique(points[:, -1]))) > model.n_clusters:
            raise ValueError(
                f"This image needs at least {kinds} colours, to keep clear, opaque and other pixels apart."
            )
        # Clear pixels all look alike.
        is_shown = (colors[:, -1] > 0) | (np.arange(len(colors)) == colors[:, -1].argmin())
        model.n_clusters = min(model.n_clusters, int(np.count_nonzero(is_shown)))
    centers = model.fit(points, sample_weight=counts).cluster_centers_[:, : colors.shape[1]].astype(np.float64)
    if has_alpha:
        centers[:, :-1] *= top / np.maximum(centers[:, -1:], 1)
    palette = np.clip(np.rint(centers), 0, top).astype(colors.dtype)
    model.cluster_centers_ = _as_seen(palette, counts.sum()) if has_alpha else palette.astype(np.float32)
    return palette, model.predict(points)


def _as_seen(colors: HostArray, n_pixels: int) -> HostArray:
    """Colours times their opacity; then a column so large that no cluster mixes clear, opaque and other pixels."""
    top, alpha = np.iinfo(colors.dtype).max, colors[:, -1:].astype(np.float32)
    apart = 2.0 ** (int(top).bit_length() + int(n_pixels).bit_length() // 2 + 8)
    kinds = np.sign(alpha) + (alpha == top)
    return np.concatenate([colors[:, :-1] * (alpha / top), alpha, kinds * apart], axis=1, dtype=np.float32)
