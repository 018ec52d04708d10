"""Quantise an image to a few colours by k-means, with one row per pixel."""

import argparse

import numpy as np
import polars as pl
from matplotlib.image import imread, imsave

import inducer


def generate_sunset_image(height=120, width=180):
    """Return a synthetic RGB image of shape (height, width, 3), with values from 0 to 1."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1.5 : width * 1j]
    glow = np.exp(-6 * np.hypot(x - 1, y - 0.6))
    sky = np.dstack([0.2 + y + glow, 0.25 + 0.4 * y + glow, 0.7 - 0.6 * y + 0.5 * glow])
    hills = np.dstack([0.1 * x, 0.55 - 0.4 * y, 0.2 - 0.1 * y])
    is_hill = y > 0.72 + 0.07 * np.sin(5 * x)
    return np.where(is_hill[..., None], hills, sky).clip(0, 1)


def read_rgb_image(path):
    """Read the image at `path` as RGB values from 0 to 1, dropping any alpha channel."""
    image = np.atleast_3d(imread(path))
    is_grayscale = image.shape[2] < 3
    image = image[..., [0, 0, 0]] if is_grayscale else image[..., :3]
    return image / 255 if image.dtype == np.uint8 else image


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("output")
    parser.add_argument("--image", help="a PNG or JPEG file; by default, a generated sunset")
    parser.add_argument("--colours", type=int, default=8)
    arguments = parser.parse_args()

    image = generate_sunset_image() if arguments.image is None else read_rgb_image(arguments.image)
    pixels = pl.DataFrame(image.reshape(-1, 3), ["red", "green", "blue"], orient="row")

    # The three channels have the same unit, so they are not scaled.
    model = inducer.learn(pixels, learner="kmeans", k=arguments.colours, scale="none")
    print(model)
    palette = model.centres.to_numpy().clip(0, 1)
    cluster_indices = model.predict(pixels).to_numpy() - 1  # clusters are numbered from 1
    imsave(arguments.output, palette[cluster_indices].reshape(image.shape))


if __name__ == "__main__":
    main()
