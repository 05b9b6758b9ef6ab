"""`quantize` on the photograph, beside Pillow and scikit-learn's k-means on all pixels."""

import argparse
from functools import partial

import numpy as np
from inputs import add_data_option
from measure import least_seconds
from PIL import Image
from sklearn.cluster import KMeans

import xpcluster as xc


def by_scikit_learn(photo, count):
    model = KMeans(count, random_state=0).fit(photo.reshape(-1, 3).astype(np.float32))
    return np.rint(model.cluster_centers_)[model.labels_].reshape(photo.shape)


LIBRARIES = {
    "xpcluster": lambda photo, count: xc.quantize(photo, count, random_state=0).image,
    "scikit-learn": by_scikit_learn,
    "Pillow": lambda photo, count: np.asarray(Image.fromarray(photo).quantize(count).convert("RGB")),
}

if __name__ == "__main__":
    folder = add_data_option(argparse.ArgumentParser(description=__doc__), required=True).parse_args().data
    photo = np.load(folder / "photo_coffee.npz")["X"]
    print("| Colours | " + " | ".join(LIBRARIES) + " |\n" + "|--:" * 4 + "|")
    for count in (16, 64, 256):
        cells = []
        for library in LIBRARIES.values():
            call = partial(library, photo, count)
            psnr = 10 * np.log10(255**2 / np.mean((call() - photo.astype(float)) ** 2))
            cells.append(f"{psnr:.2f} dB, {least_seconds(call, np) * 1e3:,.0f} ms")
        print(f"| {count} | {' | '.join(cells)} |", flush=True)
