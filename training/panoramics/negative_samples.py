"""Generated images without teeth, from which the network learns what to refuse."""

import string

import numpy as np
from PIL import Image, ImageDraw, ImageFont
from scipy import ndimage

from orthoteeth.geometry.rigid import Array
from orthoteeth.segmentation.panoramics.network import DETAIL_ZOOM
from orthoteeth.segmentation.panoramics.preprocessing import resize_image
from training.panoramics.samples import CROP_SHAPE, AnnotatedImage, quantize_image


def generate_smooth_noise(rng: np.random.Generator, knots: tuple[int, int], shape: tuple[int, ...]) -> Array:
    """Interpolate normal noise to `shape` from `knots` (rows, columns) independent values."""
    return resize_image(rng.standard_normal(knots, np.float32), (shape[1], shape[0]))


def generate_clutter(rng: np.random.Generator) -> AnnotatedImage:
    """Draw scattered or aligned bright shapes of about a tooth's size, or letters, on a blotchy background."""
    rows, columns = CROP_SHAPE
    layers = [
        generate_smooth_noise(rng, (int(rng.integers(2, 40)), int(rng.integers(4, 90))), CROP_SHAPE) for _ in range(3)
    ]
    background = 0.35 + rng.uniform(0, 0.2) * np.tanh(layers[0] * rng.uniform(0.5, 8))
    canvas = Image.fromarray(background.astype(np.float32))
    draw = ImageDraw.Draw(canvas)
    size = rng.uniform((10, 15), (45, 70))
    font = ImageFont.load_default(int(size[1]))
    layout = rng.choice(["scattered", "rows", "text", "none"], p=(0.4, 0.3, 0.2, 0.1))
    if layout == "scattered":
        corners = rng.uniform(-20, (columns, rows), (int(rng.integers(10, 300)), 2))
    else:
        steps = (size + 2) * rng.uniform(1, 1.5, 2)
        corners = np.mgrid[-10 : columns : steps[0], rng.uniform(-10, 50) : rows : steps[1]].reshape(2, -1).T
    for corner in corners + rng.normal(0, rng.uniform(0, 3), corners.shape):
        extent = size * rng.uniform(0.5 if layout == "scattered" else 0.9, 1.2, 2)
        grey = rng.uniform(0.45, 0.9)
        if layout == "text":
            draw.text(tuple(corner), rng.choice(list(string.ascii_letters)), grey, font)
        elif layout != "none":
            draw.rounded_rectangle([*corner.round(), *(corner + extent).round()], int(rng.integers(20)), grey, 0.2)
    image = ndimage.gaussian_filter(np.asarray(canvas), rng.uniform(0, 1.8))
    image += rng.uniform(0.01, 0.08) * (layers[1] + layers[2])
    return AnnotatedImage(quantize_image(resize_image(image, (columns * DETAIL_ZOOM, rows * DETAIL_ZOOM))))
