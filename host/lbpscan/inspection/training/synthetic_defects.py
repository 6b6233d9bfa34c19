"""Synthetic defects, painted on training crops, which teach the network the class `anomaly`."""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image, ImageDraw
from scipy import ndimage

from lbpscan.data.annotations import IGNORE_VALUE, AnnotatedFrame
from lbpscan.inspection.training.augmentation import (
    Pixels,
    draw_log_uniform,
    generate_noise,
    generate_smooth_field,
    resize_image,
    round_pixels,
)
from lbpscan.inspection.training.targets import Crop

UNKNOWN_CLASS_INDEX = IGNORE_VALUE - 2  # beyond every class logit
MIN_SIZE = 6  # pixels
BACKGROUND_FRACTION = 0.25  # of a crop's bright grey; anything darker gets no defect
MIN_MEAN_CHANGE = 1.5  # grey levels; a defect that changes less is not painted

PASTE_MARGIN, MAX_PASTE_SIZE = 6, 160
PASTE_TRANSPOSE_PROBABILITY = 0.25
MIN_PASTE_STRENGTH = 0.6

Alteration = Callable[[Generator, Pixels], Pixels]


def paint_gross_defect(rng: Generator, crop: Crop, class_index: int) -> Crop:
    """Return the crop with a backlit or dark hole, or a piece of foreign material."""
    size = draw_log_uniform(rng, 12, 220) * draw_log_uniform(rng, 0.6, 1.6, 2)
    return _paint_defect(rng, crop, class_index, size, _draw_blob, _replace_surface)


def paint_subtle_defect(rng: Generator, crop: Crop) -> Crop:
    """Return the crop with a crack, a spot, a stain or a patch of altered texture.

    It may resemble a real class, so it has `UNKNOWN_CLASS_INDEX` and trains only the score.
    """
    class_index = UNKNOWN_CLASS_INDEX
    choice = rng.random()
    if choice < 0.25:
        size = draw_log_uniform(rng, 20, 160) * rng.permutation([1, rng.uniform(0.1, 1)])
        return _paint_defect(rng, crop, class_index, size, _draw_stroke, _shift_grey)
    if choice < 0.5:
        size = draw_log_uniform(rng, 7, 40) * draw_log_uniform(rng, 0.7, 1.4, 2)
        return _paint_defect(rng, crop, class_index, size, _draw_blob, _shift_grey)
    size = draw_log_uniform(rng, 30, 130) * draw_log_uniform(rng, 0.6, 1.6, 2)
    alter = _PATCH_ALTERATIONS[rng.integers(len(_PATCH_ALTERATIONS))]
    return _paint_defect(rng, crop, class_index, size, _draw_blob, alter)


def paste_defect(rng: Generator, crop: Crop, source: AnnotatedFrame, box: Sequence[int]) -> Crop:
    """Return the crop with a copy of the annotated object `box` of `source` at a random position.

    The copy is flipped, resized, matched to the brightness around it, and blended at its edge.
    """
    class_index, x0, y0, x1, y1 = box
    roi = tuple(slice(max(a - PASTE_MARGIN, 0), b + PASTE_MARGIN) for a, b in ((y0, y1), (x0, x1)))
    pixels, is_object = source.frame[roi], (source.mask[roi] == class_index + 1).view(np.uint8)
    if max(pixels.shape) > MAX_PASTE_SIZE:
        return crop
    if rng.random() < PASTE_TRANSPOSE_PROBABILITY:
        pixels, is_object = pixels.T, is_object.T
    flips = tuple(slice(None, None, step) for step in rng.choice([1, -1], 2))
    height, width = np.ceil(pixels.shape * draw_log_uniform(rng, 0.7, 1.4, 2)).astype(int)
    pixels = resize_image(pixels[flips].astype(np.float32), height, width, Image.Resampling.BICUBIC)
    cover = resize_image(
        is_object[flips].astype(np.float32), height, width, Image.Resampling.BILINEAR
    )
    opacity = (3 * ndimage.uniform_filter(cover, 5)).clip(0, 1)
    surround = pixels[cover < 0.1]
    if not surround.size:
        return crop
    strength = rng.uniform(MIN_PASTE_STRENGTH, 1)

    def match_brightness(_rng: Generator, surface: Pixels) -> Pixels:
        return surface + strength * (pixels * surface.mean() / (surround.mean() + 1) - surface)

    if height > crop.frame.shape[0] or width > crop.frame.shape[1]:
        return crop
    top, left = rng.integers(np.subtract(crop.frame.shape, (height - 1, width - 1)))
    roi = slice(top, top + height), slice(left, left + width)
    return _blend_defect(rng, crop, class_index, roi, opacity, cover > 0.4, match_brightness)


def _paint_defect(
    rng: Generator,
    crop: Crop,
    class_index: int,
    size: np.ndarray,
    draw_opacity: Callable[[Generator, int, int], Pixels],
    alter_surface: Alteration,
) -> Crop:
    height, width = np.maximum(size, MIN_SIZE).astype(int).tolist()
    top, left = (rng.integers(crop.frame.shape) - (height // 2, width // 2)).tolist()
    roi = slice(max(top, 0), top + height), slice(max(left, 0), left + width)
    row_count, column_count = crop.frame[roi].shape
    opacity = draw_opacity(rng, height, width)[max(-top, 0) :, max(-left, 0) :]
    opacity = opacity[:row_count, :column_count]
    return _blend_defect(rng, crop, class_index, roi, opacity, opacity > 0.4, alter_surface)


def _blend_defect(
    rng: Generator,
    crop: Crop,
    class_index: int,
    roi: tuple[slice, ...],
    opacity: Pixels,
    is_defect: NDArray[np.bool_],
    alter_surface: Alteration,
) -> Crop:
    """Return the crop with the defect, unless it would be invisible or overlap another."""
    surface = crop.frame[roi].astype(np.float32)
    if crop.mask[roi].any() or min(surface.shape) < MIN_SIZE:
        return crop
    if np.mean(surface < BACKGROUND_FRACTION * crop.frame[::16, ::16].mean()) > 0.2:
        return crop
    painted = round_pixels(surface + opacity * (alter_surface(rng, surface) - surface))
    if not is_defect.any() or abs(painted - surface)[is_defect].mean() < MIN_MEAN_CHANGE:
        return crop
    crop.frame[roi] = painted
    crop.mask[roi][is_defect] = class_index + 1
    rows, columns = (np.flatnonzero(is_defect.any(axis=1 - n)) + roi[n].start for n in range(2))
    box = class_index, columns[0], rows[0], columns[-1] + 1, rows[-1] + 1
    return crop._replace(boxes=np.vstack((crop.boxes, np.array(box, np.int32))))


def _draw_blob(rng: Generator, height: int, width: int) -> Pixels:
    """Return the opacity of a sheared, ragged ellipse or rounded rectangle."""
    y, x = np.ix_(*(np.linspace(-1, 1, length, dtype=np.float32) for length in (height, width)))
    if rng.random() < 0.15:
        radius = np.maximum(abs(y), abs(x))
    else:
        shear = rng.uniform(-0.85, 0.85)
        radius = np.sqrt((y * y + x * x - 2 * shear * y * x) / (1 - shear**2))
        radius *= 1.05 + rng.uniform(0, 0.2) * abs(generate_smooth_field(rng, radius.shape, (5, 5)))
    return ((1 - radius) / draw_log_uniform(rng, 0.02, 0.6)).clip(0, 1)


def _draw_stroke(rng: Generator, height: int, width: int) -> Pixels:
    """Return the opacity of a jagged line between opposite corners."""
    image = Image.new("F", (width, height))
    points = np.linspace(0, 1, 6)[:, None] + rng.normal(0, rng.uniform(0, 0.08), (6, 2))
    vertices = (points * (width, height)).ravel().tolist()
    ImageDraw.Draw(image).line(vertices, fill=1, width=int(rng.integers(1, 5)))
    opacity = np.asarray(image)[:, :: rng.choice([1, -1])]
    return ndimage.gaussian_filter(opacity, rng.uniform(0.3, 0.8))


def _measure_grain(surface: Pixels) -> float:
    """Return the surface's own contrast, in grey levels, with smooth shading left out."""
    return 1 + max(
        abs(surface[3:] - surface[:-3]).mean(), abs(surface[:, 3:] - surface[:, :-3]).mean()
    )


def _draw_axes(rng: Generator) -> NDArray[np.int64]:
    """Return a flag for each axis: both are set half of the time, and otherwise one."""
    return rng.permutation([1, int(rng.integers(2))])


def _draw_sign(rng: Generator) -> int:
    return -1 if rng.random() < 0.65 else 1


def _shift_grey(rng: Generator, surface: Pixels) -> Pixels:
    amount = _measure_grain(surface) * draw_log_uniform(rng, 2.0, 9)
    return surface + _draw_sign(rng) * amount


def _stain_surface(rng: Generator, surface: Pixels) -> Pixels:
    amount = _measure_grain(surface) * draw_log_uniform(rng, 1, 6)
    mottle = rng.random() * generate_smooth_field(rng, surface.shape, tuple(rng.integers(2, 12, 2)))
    return surface + _draw_sign(rng) * amount * (1 + mottle)


def _blur_surface(rng: Generator, surface: Pixels) -> Pixels:
    sigmas = draw_log_uniform(rng, 1, 4) * _draw_axes(rng)
    return ndimage.gaussian_filter(surface, sigmas)


def _scale_contrast(rng: Generator, surface: Pixels) -> Pixels:
    factor = draw_log_uniform(rng, 1.7, 4) ** _draw_sign(rng)
    return surface.mean() + factor * (surface - surface.mean())


def _warp_surface(rng: Generator, surface: Pixels) -> Pixels:
    """Return the texture enlarged along one axis or both."""
    factors = draw_log_uniform(rng, 1.8, 4) ** _draw_axes(rng)
    height, width = np.ceil(surface.shape / factors).astype(int)
    return resize_image(
        surface[:height, :width], len(surface), surface.shape[1], Image.Resampling.BICUBIC
    )


def _roughen_surface(rng: Generator, surface: Pixels) -> Pixels:
    noise = ndimage.gaussian_filter(generate_noise(rng, surface.shape), rng.uniform(0.3, 2.5, 2))
    return surface + _measure_grain(surface) * draw_log_uniform(rng, 1.2, 4) * noise / noise.std()


def _replace_surface(rng: Generator, surface: Pixels) -> Pixels:
    """Return a nearly flat grey that is far from the surface's."""
    mean = float(surface.mean())
    is_bright = mean < 50 or (mean < 205 and rng.random() < 0.55)
    level = rng.uniform(max(mean + 45, 200), 290) if is_bright else rng.uniform(-8, 0.2 * mean)
    return level + rng.uniform(0, 5) * generate_noise(rng, surface.shape)


_PATCH_ALTERATIONS: tuple[Alteration, ...] = (
    _stain_surface,
    _stain_surface,
    _blur_surface,
    _scale_contrast,
    _warp_surface,
    _roughen_surface,
    _replace_surface,
)
