"""Random crops of training frames, varied as a production line varies them."""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from scipy import ndimage

from lbpscan.data.annotations import AnnotatedFrame
from lbpscan.descriptors.descriptor import Frame
from lbpscan.inspection.training.targets import Crop

Pixels = NDArray[np.float32]

RESIZE_PROBABILITY = 0.7
MAX_LOG_SCALE = 0.25
MAX_LOG_ASPECT = 0.15
MAX_LOG_GAIN, MAX_LOG_GAMMA = 0.35, 0.2
SHADING_PROBABILITY, SHADING_STD = 0.3, 0.12
NOISE_PROBABILITY = 0.3
MAX_NOISE_STD = 5.0
MOTION_BLUR_PROBABILITY, MAX_MOTION_BLUR_PIXELS = 0.12, 5
NOISE_POOL_SIZE = 1 << 20


class Window(NamedTuple):
    """Maps a crop's pixel (y, x) to its frame: `origin + steps * (y, x)`."""

    origin: NDArray[np.float64]
    steps: NDArray[np.float64]


def cut_crop(
    rng: Generator,
    source: AnnotatedFrame,
    max_shape: tuple[int, int],
    target: NDArray[np.integer] | None,
) -> tuple[Crop, Window]:
    """Return a resized and flipped part of `source` that includes the pixel (y, x) `target`.

    Windows that overhang the frame are pushed back inside, so real borders are seen often.
    """
    frame_shape, scales = np.array(source.frame.shape), np.ones(2)
    if rng.random() < RESIZE_PROBABILITY:
        scale, aspect = rng.uniform(-1, 1, 2) * (MAX_LOG_SCALE, MAX_LOG_ASPECT)
        scales = np.exp([scale + aspect, scale - aspect])
    trims = rng.integers(4, size=2)  # moves the grid of cells
    window = np.minimum(np.divide(max_shape, scales).astype(int), frame_shape) - trims
    if target is None:
        centre = rng.integers(frame_shape)
    else:
        centre = target + (rng.uniform(-0.4, 0.4, 2) * window).astype(int)
    corner = (centre - window // 2).clip(0, frame_shape - window)
    roi = tuple(map(slice, corner, corner + window, strict=True))
    height, width = np.clip(np.rint(window * scales), 1, max_shape).astype(int).tolist()
    frame, mask = source.frame[roi], source.mask[roi]
    has_marks = mask.any()
    if (height, width) != frame.shape:
        frame = resize_image(frame, height, width, Image.Resampling.BICUBIC)
    if has_marks:
        mask = resize_image(mask, height, width, Image.Resampling.NEAREST)
    else:
        mask = np.zeros((height, width), np.uint8)

    size = np.array([width, height] * 2)
    boxes = (source.boxes[:, 1:] - np.tile(corner[::-1], 2)) * size / np.tile(window[::-1], 2)
    origin, steps = corner.astype(float), window / (height, width)
    for axis in np.flatnonzero(rng.random(2) < 0.5).tolist():
        frame, mask = np.flip(frame, axis), np.flip(mask, axis)
        boxes[:, 1 - axis :: 2] = size[1 - axis] - boxes[:, 3 - axis :: -2]
        origin[axis], steps[axis] = corner[axis] + window[axis], -steps[axis]
    return _clip_boxes(frame.copy(), mask.copy(), source.boxes[:, 0], boxes), Window(origin, steps)


def _clip_boxes(
    frame: Frame, mask: Frame, class_indices: NDArray[np.int32], boxes: NDArray[np.float64]
) -> Crop:
    clipped = np.rint(boxes).clip(0, frame.shape[::-1] * 2).astype(np.int32)
    is_visible = (clipped[:, 2:] > clipped[:, :2]).all(axis=1)
    return Crop(frame, mask, np.column_stack((class_indices, clipped))[is_visible])


def resize_image[T: np.generic](
    image: NDArray[T], height: int, width: int, resampling: Image.Resampling
) -> NDArray[T]:
    return np.asarray(Image.fromarray(image).resize((width, height), resampling))


def draw_log_uniform(rng: Generator, low: float, high: float, count: int = 1) -> np.ndarray:
    return np.exp(rng.uniform(np.log(low), np.log(high), count)).astype(np.float32)


def generate_smooth_field(
    rng: Generator, shape: tuple[int, ...], grid_shape: tuple[int, ...]
) -> Pixels:
    """Return a smooth surface through a grid of standard normal values."""
    grid = rng.standard_normal(grid_shape, np.float32)
    return resize_image(grid, shape[0], shape[1], Image.Resampling.BICUBIC)


def generate_noise(rng: Generator, shape: tuple[int, ...]) -> Pixels:
    """Return read-only standard normal noise, cut from a pool since sampling it is slow."""
    size = shape[0] * shape[1]
    start = rng.integers(NOISE_POOL_SIZE - size)
    return _get_noise_pool()[start : start + size].reshape(shape)


@cache
def _get_noise_pool() -> Pixels:
    pool = np.random.default_rng(0).standard_normal(NOISE_POOL_SIZE, np.float32)
    pool.flags.writeable = False
    return pool


def round_pixels(pixels: NDArray[np.floating]) -> Frame:
    return (pixels + 0.5).clip(0, 255).astype(np.uint8)


def vary_camera(rng: Generator, frame: Frame) -> Frame:
    """Return the frame with a random gain and gamma, and perhaps shading, motion blur or noise."""
    gain, gamma = np.exp(rng.uniform(-1, 1, 2) * (MAX_LOG_GAIN, MAX_LOG_GAMMA))
    pivot = max(frame[::8, ::8].mean(), 1)
    gain = min(gain, max(220 / pivot, 1))  # a bright surface is not overexposed
    curve = (gain * pivot * (np.arange(256) / pivot) ** gamma).astype(np.float32)
    has_shading, has_blur, has_noise = rng.random(3) < (
        SHADING_PROBABILITY,
        MOTION_BLUR_PROBABILITY,
        NOISE_PROBABILITY,
    )
    pixels = curve.take(frame)
    if has_shading:
        pixels *= 1 + SHADING_STD * generate_smooth_field(rng, frame.shape, (2, 3))
    if has_blur:
        length = int(rng.integers(2, MAX_MOTION_BLUR_PIXELS + 1))
        pixels = ndimage.uniform_filter1d(pixels, length, axis=int(rng.random() < 0.3))
    if has_noise:
        pixels += np.float32(MAX_NOISE_STD * rng.random() ** 2) * generate_noise(rng, frame.shape)
    return round_pixels(pixels)
