"""Finds the edges of a strip against a dark, grey or backlit background, and tracks them.

All decisions are made on bands of lines counted from the start of the strip, so they do not depend
on how the strip is cut into frames.
"""

from collections.abc import Callable, Sequence
from operator import attrgetter
from statistics import median_low
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lbpscan.acquisition.kernels.edges import (
    BAND_LINES,
    MIN_EDGE_CONTRAST,
    find_band_edges,
    mirror_margins,
)
from lbpscan.descriptors.descriptor import Frame

ACQUISITION_BANDS = 12  # the first bands of a strip, which decide whether it has edges
MIN_ACQUISITION_FRACTION = 0.75  # of those bands, that must show the same edge
MAX_EDGE_SLOPE = 2  # columns per band by which an edge follows the strip inwards
MAX_EDGE_JUMP = 8  # columns; a larger step is a crack, a notch or a blind camera, not wander
JUMP_HOLD_BANDS = 64  # a step that lasts this long is a change of width
MAX_ONE_SIDED_STEP = 0.1  # of the line; a larger loss of surface is a blind camera
MAX_EDGE_ROUGHNESS = 1  # columns; the border of a lengthwise defect is rougher
MASK_CLEARANCE = 8  # columns beside an edge that are still scored, for the defects that cross it
GUARD_COLUMNS = 2  # beyond the edge's blur, for its roughness
MAX_DARK_LEVEL, MIN_BACKLIT_LEVEL = 48, 230
LEVEL_TOLERANCE = 24  # backgrounds within this many grey levels count as the same
MAX_BACKGROUND_STRUCTURE = 0.35  # column structure over pixel noise; white noise gives 0.18
MIN_SURFACE_COLUMNS = 16


class Margin(NamedTuple):
    """The background on one side: its columns, its grey level, and the edge's blur in columns."""

    width: int = 0
    level: int = 0
    blur: int = 0

    @property
    def guarded_width(self) -> int:
        """The columns that may hold background pixels."""
        return self.width and self.width + self.blur + GUARD_COLUMNS


NO_MARGIN = Margin()


class EdgeTracker:
    """Takes the lines of one strip of `width` pixels, and records the margins of every band.

    A background for whose grey level `is_learned` returns False is replaced by the strip's mirror
    image, so that a detector sees continuous surface, in which an edge crack stands out.
    """

    def __init__(self, width: int, is_learned: Callable[[int], bool]) -> None:
        self._width, self._is_learned = width, is_learned
        self._held_lines: Frame = np.empty((0, width), np.uint8)
        self._tracked: list[Margin] = []  # left and right; empty until acquired
        self._jump_bands = [0, 0]
        self._bands: list[tuple[Margin, ...]] = []
        self._first_band = 0

    @classmethod
    def from_frame(cls, frame: Frame) -> Self:
        """Return a tracker that has taken `frame` as a whole strip."""
        tracker = cls(frame.shape[1], lambda level: True)
        tracker.process_lines(frame, is_last=True)
        return tracker

    def process_lines(self, lines: Frame, is_last: bool) -> Frame:
        """Take the next `lines`, and return those whose edges are now known, in order.

        The result may share memory with `lines`, which is never modified.
        """
        if len(self._held_lines):
            lines = np.concatenate((self._held_lines, lines))
        line_count = len(lines) if is_last else len(lines) // BAND_LINES * BAND_LINES
        if not (is_last or self._tracked) and line_count < ACQUISITION_BANDS * BAND_LINES:
            line_count = 0
        lines, self._held_lines = lines[:line_count], lines[line_count:]
        if not line_count:
            return lines
        bands = self._track_bands(lines)
        self._bands += bands
        return self._replace_background(lines, bands)

    def get_margins(self, first_line: int, end_line: int) -> tuple[Margin, Margin]:
        """Return the margins at the median strip width, among the lines in this half-open range."""
        bands = self._get_bands(first_line, end_line)
        left, right = sorted(bands, key=lambda band: band[0].width + band[1].width)[len(bands) // 2]
        return left, right

    def get_surface(self, first_line: int, end_line: int) -> tuple[int, int]:
        """Return the half-open range of columns that is strip in all of these lines."""
        left, right = map(max, zip(*self._get_bands(first_line, end_line), strict=True))
        return self._get_inner_columns(left, right)

    def find_background_cells(
        self, shape: Sequence[int], first_line: int, cell_size: int, include_learned: bool = True
    ) -> NDArray[np.bool_] | None:
        """Return which cells of a grid lie wholly beside the strip, or None if it has no margin.

        The grid has `shape` cells of `cell_size` pixels, from strip line `first_line`. Without
        `include_learned`, only a background that was replaced counts.
        """
        bands = self._get_bands(first_line, max(first_line + shape[0] * cell_size, 1))
        is_masked = attrgetter("width") if include_learned else self._needs_replacement
        if not any(is_masked(margin) for band in bands for margin in band):
            return None
        widths = np.array(
            [[margin.width if is_masked(margin) else 0 for margin in band] for band in bands]
        )
        tops = np.arange(shape[0]) * cell_size + min(first_line, first_line % BAND_LINES)
        first, last = (
            widths.take(rows // BAND_LINES, 0, mode="clip") for rows in (tops, tops + cell_size - 1)
        )
        margins = (np.minimum(first, last) - MASK_CLEARANCE).clip(0)
        starts = np.arange(shape[1]) * cell_size
        return (starts + cell_size <= margins[:, :1]) | (starts >= self._width - margins[:, 1:])

    def discard_before(self, line: int) -> None:
        """Forget the margins of the bands that end before `line`."""
        band_count = min(line // BAND_LINES - self._first_band, len(self._bands) - 1)
        if band_count > 0:
            del self._bands[:band_count]
            self._first_band += band_count

    def _get_bands(self, first_line: int, end_line: int) -> list[tuple[Margin, ...]]:
        start = max(first_line // BAND_LINES - self._first_band, 0)
        end = -(-end_line // BAND_LINES) - self._first_band
        return self._bands[start:end] or self._bands[-1:]

    def _get_inner_columns(self, left: Margin, right: Margin) -> tuple[int, int]:
        start, end = left.guarded_width, self._width - right.guarded_width
        return (start, end) if end - start >= MIN_SURFACE_COLUMNS else (0, self._width)

    def _track_bands(self, lines: Frame) -> list[tuple[Margin, ...]]:
        edges = find_band_edges(lines)
        if not (edges.any() or any(margin.width for margin in self._tracked)):
            self._tracked, self._jump_bands = [NO_MARGIN, NO_MARGIN], [0, 0]
            return [(NO_MARGIN, NO_MARGIN)] * -(-len(lines) // BAND_LINES)
        candidates = edges.tolist()
        if not self._tracked:
            first_lines = lines[: ACQUISITION_BANDS * BAND_LINES]
            first_pairs = candidates[:ACQUISITION_BANDS]
            margins = [_select_margin([pair[side] for pair in first_pairs]) for side in range(2)]
            self._tracked = _verify_margins(first_lines, margins)
        bands: list[tuple[Margin, ...]] = []
        for index, pair in enumerate(candidates):
            band = lines[index * BAND_LINES : (index + 1) * BAND_LINES]
            bands.append((self._follow_edge(0, band, pair), self._follow_edge(1, band, pair)))
        if len(lines) % BAND_LINES:
            bands.append((bands or self._bands or [(NO_MARGIN, NO_MARGIN)])[-1])
        return bands

    def _follow_edge(self, side: int, band: Frame, candidates: list[list[int]]) -> Margin:
        """Update the tracked margin of `side` (0 is left), and return the margin of `band`."""
        tracked, (width, level, _) = self._tracked[side], candidates[side]
        if not (tracked.width or width):
            self._jump_bands[side] = 0
            return NO_MARGIN
        if tracked.width and width and abs(width - tracked.width) <= MAX_EDGE_JUMP:
            self._jump_bands[side] = 0
            width = min(width, tracked.width + MAX_EDGE_SLOPE)
            self._tracked[side] = Margin(width, level, tracked.blur)
            return self._tracked[side]
        self._jump_bands[side] += 1
        imbalance = abs(candidates[0][0] - candidates[1][0])
        is_plausible = min(width - tracked.width, imbalance) <= MAX_ONE_SIDED_STEP * self._width
        if self._jump_bands[side] >= JUMP_HOLD_BANDS and is_plausible:
            self._jump_bands[side] = 0
            margins = _verify_margins(band, [Margin(*values) for values in candidates])
            self._tracked[side] = margins[side]
            return self._tracked[side]
        if width:
            return tracked._replace(width=min(width, tracked.width))
        background = _get_margin_pixels(band, side, tracked.width)
        is_unchanged = abs(background.mean() - tracked.level) < MIN_EDGE_CONTRAST
        return tracked if is_unchanged else NO_MARGIN

    def _replace_background(self, lines: Frame, bands: list[tuple[Margin, ...]]) -> Frame:
        if not any(map(self._needs_replacement, {margin for band in bands for margin in band})):
            return lines
        surfaces = [
            self._get_inner_columns(
                *(margin if self._needs_replacement(margin) else NO_MARGIN for margin in band)
            )
            for band in bands
        ]
        lines = lines.copy()
        mirror_margins(lines, np.array(surfaces))
        return lines

    def _needs_replacement(self, margin: Margin) -> bool:
        return margin.width > 0 and not self._is_learned(margin.level)


def _verify_margins(lines: Frame, margins: list[Margin]) -> list[Margin]:
    """Return the left and right margin, or NO_MARGIN for one that does not look like background."""
    left, right = margins
    if left.width and right.width and left.width + right.width > lines.shape[1] - MAX_EDGE_JUMP:
        # One edge, seen from both ends of the line: at most one side of it is background.
        choices = [left, NO_MARGIN], [NO_MARGIN, right]
        verified_choices = [_verify_margins(lines, choice) for choice in choices]
        return min(verified_choices, key=lambda pair: max(pair).width or lines.shape[1])
    surface = lines[:, left.width : lines.shape[1] - right.width]
    if not (left.width or right.width) or surface.shape[1] < MIN_SURFACE_COLUMNS:
        return [NO_MARGIN, NO_MARGIN]
    surface_level = float(surface[:: BAND_LINES // 2].mean())
    is_symmetric = (
        min(left.width, right.width) > 0
        and abs(left.level - right.level) <= LEVEL_TOLERANCE
        and 2 * surface.shape[1] > lines.shape[1]
    )
    pixels = [_get_margin_pixels(lines, side, margins[side].width) for side in range(2)]
    is_constant = [not item.size or not np.ptp(item[:: BAND_LINES // 2]) for item in pixels]
    verified = []
    for side, margin in enumerate(margins):
        # Dead columns, unlike a clipped background, affect one side only.
        is_dead = is_constant[side] and not (is_symmetric and is_constant[1 - side])
        is_background = abs(margin.level - surface_level) >= MIN_EDGE_CONTRAST and (
            is_symmetric
            or margin.level <= min(MAX_DARK_LEVEL, surface_level / 3)
            or margin.level >= MIN_BACKLIT_LEVEL
            or _is_featureless(pixels[side])
        )
        verified.append(margin if is_background and not is_dead else NO_MARGIN)
    return verified


def _select_margin(candidates: list[list[int]]) -> Margin:
    """Return the margin of the first band, if enough bands show one continuous edge."""
    edges = [(index, Margin(*values)) for index, values in enumerate(candidates) if values[0]]
    if not edges:
        return NO_MARGIN
    anchor_index, anchor = sorted(edges[:7], key=lambda edge: edge[1].width)[len(edges[:7]) // 3]
    inliers = [
        margin
        for index, margin in edges
        if abs(margin.width - anchor.width)
        <= MAX_EDGE_JUMP / 2 + MAX_EDGE_SLOPE * abs(index - anchor_index)
    ]
    if len(inliers) < max(MIN_ACQUISITION_FRACTION * len(candidates), 3):
        return NO_MARGIN
    if _compute_roughness(inliers) > MAX_EDGE_ROUGHNESS:
        return NO_MARGIN
    return inliers[0]._replace(blur=median_low(margin.blur for margin in inliers))


def _compute_roughness(margins: list[Margin]) -> float:
    """Return the median second difference of the edge's position, in columns."""
    widths = [margin.width for margin in margins]
    triples = zip(widths, widths[1:], widths[2:], strict=False)
    return median_low(abs(before - 2 * centre + after) for before, centre, after in triples)


def _get_margin_pixels(lines: Frame, side: int, margin_width: int) -> Frame:
    """Return the outer three quarters of a margin, which exclude the edge's blur and wander."""
    return lines[:, :: 1 - 2 * side][:, : -(-3 * margin_width // 4)]


def _is_featureless(pixels: Frame) -> bool:
    """Return whether the columns of `pixels` differ by little more than sensor noise explains."""
    if not pixels.size:
        return False
    bands = pixels[: len(pixels) // BAND_LINES * BAND_LINES].astype(np.float32)
    profiles = bands.reshape(-1, BAND_LINES, pixels.shape[1]).mean(axis=1)
    structure = np.abs(profiles - profiles.mean(axis=1, keepdims=True)).mean()
    noise = np.abs(np.diff(bands, axis=0)).mean()
    return bool(structure <= MAX_BACKGROUND_STRUCTURE * noise)
