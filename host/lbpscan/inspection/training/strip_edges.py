"""Synthetic strip edges beside any background. A wandering edge is no defect; a crack is one."""

import numpy as np
from numpy.random import Generator

from lbpscan.descriptors.cells import CELL_SIZE
from lbpscan.inspection.training.augmentation import (
    Pixels,
    draw_log_uniform,
    generate_noise,
    round_pixels,
)
from lbpscan.inspection.training.targets import Crop

MAX_MARGIN_FRACTION = 0.25  # of a crop's width
MAX_SLOPE = 0.15  # columns per line; `EdgeTracker` follows 0.125
MAX_ROUGHNESS = 0.8  # columns
MIN_LEVEL, MAX_LEVEL = -25, 300  # beyond 8 bits, so that some backgrounds are clipped
DARK_PROBABILITY, MAX_DARK_LEVEL = 0.3, 35
MAX_NOISE_STD = 12.0
SHARP_PROBABILITY = 0.5
CRACK_PROBABILITY = 0.2
MIN_CRACK_MARGIN = 4  # columns of background, without which no edge shows beside a crack
MIN_CRACK_CONTRAST = 20  # grey levels


def add_strip_edges(rng: Generator, crop: Crop, crack_class_index: int, has_boxes: bool) -> Crop:
    """Return the crop with a background on each side, and perhaps a crack or notch in an edge.

    With `has_boxes`, no edge covers an object, since the box of its visible part is unknown.
    """
    crop = crop._replace(is_near_edge=np.zeros(crop.frame.shape, np.bool_))
    for _ in range(2):
        crop = _flip_crop(_add_left_edge(rng, crop, crack_class_index, has_boxes))
    return crop


def _add_left_edge(rng: Generator, crop: Crop, crack_class_index: int, has_boxes: bool) -> Crop:
    frame, (height, width) = crop.frame, crop.frame.shape
    edges = rng.uniform(0, MAX_MARGIN_FRACTION * width) + _draw_wander(rng, height)
    if has_boxes and (crop.boxes[:, 1] < edges.max() + CELL_SIZE).any():
        return crop
    depths = np.arange(width, dtype=np.float32) - edges[:, None]  # negative in the background
    is_near_edge = crop.is_near_edge | (abs(depths) < CELL_SIZE)
    level = rng.uniform(MIN_LEVEL, MAX_DARK_LEVEL if rng.random() < DARK_PROBABILITY else MAX_LEVEL)

    mask, boxes = crop.mask * (depths >= 0), crop.boxes.copy()
    boxes[:, 1] = np.maximum(boxes[:, 1], edges[boxes[:, 2]])
    boxes = boxes[boxes[:, 1] < boxes[:, 3]]
    if rng.random() < CRACK_PROBABILITY and edges.min() > MIN_CRACK_MARGIN:
        cracked_depths = depths - _draw_crack_profile(rng, height)[:, None]
        rows, columns = crack = np.nonzero((depths >= 0) & (cracked_depths < 0))
        contrast = abs(frame[crack].mean() - np.clip(level, 0, 255))
        if contrast >= MIN_CRACK_CONTRAST and not mask[crack].any():
            mask[crack], depths = crack_class_index + 1, cracked_depths
            box = crack_class_index, columns.min(), rows.min(), columns.max() + 1, rows.max() + 1
            boxes = np.vstack((boxes, np.array(box, np.int32)))

    is_sharp = rng.random() < SHARP_PROBABILITY
    opacity = depths >= 0 if is_sharp else (depths / rng.uniform(0.3, 4)).clip(0, 1)
    background = level + MAX_NOISE_STD * rng.random() ** 2 * generate_noise(rng, frame.shape)
    background = background.clip(0, 255)
    pixels = round_pixels(background + opacity * (frame - background))
    return Crop(pixels, mask, boxes, is_near_edge)


def _draw_wander(rng: Generator, height: int) -> Pixels:
    """Return the offset of the edge in each line, in columns: a parabola, with some roughness."""
    first, last = rng.uniform(-1, 1, 2)
    slopes = np.linspace(first, last, height) * MAX_SLOPE
    offsets = slopes.cumsum() + rng.normal(0, MAX_ROUGHNESS * rng.random() ** 2, height)
    return (offsets - offsets.mean()).astype(np.float32)


def _draw_crack_profile(rng: Generator, height: int) -> Pixels:
    """Return the columns that each line loses: a wedge, a rounded notch or a square one."""
    depth, half_height = draw_log_uniform(rng, 14, 70), draw_log_uniform(rng, 2, 20)
    distances = abs(np.arange(height, dtype=np.float32) - int(rng.integers(height))) / half_height
    return depth * (1 - distances.clip(0, 1) ** int(rng.choice([1, 1, 2, 8])))


def _flip_crop(crop: Crop) -> Crop:
    boxes = crop.boxes.copy()
    boxes[:, 1::2] = crop.frame.shape[1] - crop.boxes[:, 3::-2]
    return Crop(np.fliplr(crop.frame), np.fliplr(crop.mask), boxes, np.fliplr(crop.is_near_edge))
