"""Decides whether a frame shows the surface at all, and how its image quality has changed.

Every limit is relative to the training frames, since some surfaces are partly dark or saturated.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lbpscan.acquisition.edges import LEVEL_TOLERANCE, MAX_DARK_LEVEL, EdgeTracker, Margin
from lbpscan.acquisition.kernels.statistics import measure_signal_loss, sum_differences
from lbpscan.acquisition.quality import QualityBaseline, QualityState, measure_quality
from lbpscan.descriptors.descriptor import Frame

MIN_BLIND_LINES, MIN_BLIND_COLUMNS = 8, 16
MAX_BLIND_FRACTION = 0.1  # of the surface, beyond what the training frames showed
MAX_IMBALANCE = 0.3  # of the line width
MAX_CENTRED_MARGINS = 0.45  # background beyond this fraction of a line adds to the imbalance
MIN_STRIPE_LIMIT = 0.5  # grey levels
LIMIT_FACTOR = 1.5  # over the training frames' statistics
MIN_LEVEL_RATIO = 0.2  # a frame this much darker than any in training is black
MIN_LEARNED_FRAMES = 3
NO_BACKGROUND = -255
QUALITY_MEASURE_COUNT = 3


class FrameStatistics(NamedTuple):
    """Measures of the surface in one frame. Models store them by position: only append fields."""

    mean: float
    noise: float
    detail: float
    black_fraction: float  # of cells
    saturated_fraction: float
    constant_fraction: float
    blank_line_count: float  # lines that are wholly black, saturated or constant
    dead_column_count: float
    stripe_amplitude: float  # grey levels
    imbalance: float  # the background that a centred strip does not explain, over the line width
    background_level: float


class Assessment(NamedTuple):
    """A frame's quality state, and the reason why it is blind, or None if it is not."""

    quality: QualityState
    blind_reason: str | None


def measure_training_frame(frame: Frame) -> NDArray[np.float64]:
    """Return the row that an inspection model stores for `frame`: its `FrameStatistics`."""
    frame = np.ascontiguousarray(frame)
    tracker = EdgeTracker.from_frame(frame)
    extent = 0, len(frame)
    return np.array(
        measure_frame(frame, tracker.get_surface(*extent), tracker.get_margins(*extent))
    )


def measure_frame(
    frame: Frame, surface: tuple[int, int], margins: tuple[Margin, Margin]
) -> FrameStatistics:
    """Return the statistics of the half-open range of columns `surface`, between `margins`."""
    left, right = (margin.width / frame.shape[1] for margin in margins)
    imbalance = max(abs(left - right), left + right - MAX_CENTRED_MARGINS)
    background_level = max(margins).level if left or right else NO_BACKGROUND
    quality_measures = _measure_columns(frame, surface).tolist()
    signal_loss = measure_signal_loss(frame, *surface)
    return FrameStatistics._make([*quality_measures, *signal_loss, imbalance, background_level])


class FrameMonitor:
    """Assesses frames against the `measures` of a model's training frames.

    `measures` has a row of `FrameStatistics` for every frame or, in models of file versions 1 and
    2, only its first three fields, measured over whole lines. Unless the detector
    `has_learned_edges`, it knows only the backgrounds that those frames showed.
    """

    def __init__(self, measures: NDArray[np.float64], has_learned_edges: bool = False) -> None:
        self.has_edge_statistics = measures.shape[1] > QUALITY_MEASURE_COUNT
        quality_measures = measures[:, :QUALITY_MEASURE_COUNT]
        self._baseline = QualityBaseline(quality_measures, np.zeros(len(measures), np.intp))
        self._min_mean = measures[:, 0].min()
        if self.has_edge_statistics:
            # The second largest value, so that one faulty training frame disables no check.
            self.peaks = FrameStatistics(*np.sort(measures, axis=0)[-2:][0])
            distances = abs(np.arange(256)[:, None] - measures[:, -1])
            frame_counts = np.count_nonzero(distances <= LEVEL_TOLERANCE, axis=1)
            self._is_learned = frame_counts >= min(MIN_LEARNED_FRAMES, len(measures))
        else:
            self.peaks = _estimate_peaks(measures)
            self._is_learned = np.arange(256) <= MAX_DARK_LEVEL  # part of their augmentation
        self._is_learned |= has_learned_edges

    def is_learned_background(self, level: int) -> bool:
        """Return whether the detector was trained beside a background of this grey level."""
        return bool(self._is_learned[level])

    def assess_frame(
        self, frame: Frame, surface: tuple[int, int], margins: tuple[Margin, Margin]
    ) -> Assessment:
        """Return the assessment of `frame`; see `measure_frame` for the other parameters."""
        assessment = self.assess_statistics(statistics := measure_frame(frame, surface, margins))
        if self.has_edge_statistics or assessment.quality == "normal" or not max(margins).width:
            return assessment
        if assessment.blind_reason or self._has_faulty_columns(statistics):
            return assessment
        whole_state = self._baseline.classify(_measure_columns(frame, None), 0)
        return assessment if whole_state == "serious alarm" else Assessment(whole_state, None)

    def assess_statistics(self, statistics: FrameStatistics) -> Assessment:
        """Return the assessment of a frame that has `statistics`."""
        blind_reason = self._find_blind_reason(statistics)
        if blind_reason or self._has_faulty_columns(statistics):
            return Assessment("serious alarm", blind_reason)
        quality_measures = np.array(statistics[:QUALITY_MEASURE_COUNT])
        return Assessment(self._baseline.classify(quality_measures, 0), None)

    def _has_faulty_columns(self, statistics: FrameStatistics) -> bool:
        stripe_limit = LIMIT_FACTOR * self.peaks.stripe_amplitude + MIN_STRIPE_LIMIT
        return (
            statistics.dead_column_count > LIMIT_FACTOR * self.peaks.dead_column_count
            or statistics.stripe_amplitude > stripe_limit
        )

    def _find_blind_reason(self, statistics: FrameStatistics) -> str | None:
        peaks = self.peaks
        if statistics.mean <= max(1, MIN_LEVEL_RATIO * self._min_mean):
            return "the frame is black"
        if statistics.mean >= 254:
            return "the frame is saturated"
        for adjective, fraction, peak in (
            ("black", statistics.black_fraction, peaks.black_fraction),
            ("saturated", statistics.saturated_fraction, peaks.saturated_fraction),
            ("a constant grey", statistics.constant_fraction, peaks.constant_fraction),
        ):
            if fraction > LIMIT_FACTOR * peak + MAX_BLIND_FRACTION:
                return f"{fraction:.0%} of the frame is {adjective}"
        if statistics.blank_line_count >= LIMIT_FACTOR * peaks.blank_line_count + MIN_BLIND_LINES:
            return f"{statistics.blank_line_count} lines are blank"
        if (
            statistics.dead_column_count
            >= LIMIT_FACTOR * peaks.dead_column_count + MIN_BLIND_COLUMNS
        ):
            return f"{statistics.dead_column_count} columns are dead"
        if statistics.imbalance > max(MAX_IMBALANCE, peaks.imbalance + MAX_BLIND_FRACTION):
            return "more of the frame shows no surface than the strip's edges explain"
        return None


def _estimate_peaks(measures: NDArray[np.float64]) -> FrameStatistics:
    """Return conservative statistics for a model that stores only mean, noise and detail."""
    mean, noise, detail = measures.max(axis=0)
    is_dark, is_bright = bool(measures[:, 0].min() < 60), bool(mean > 190)
    clipped_count = 32 * (is_dark or is_bright)
    fractions = 0.3 * is_dark, 0.5 * is_bright, 0.05 * is_dark
    return FrameStatistics(
        mean, noise, detail, *fractions, clipped_count, clipped_count, detail / 3, 0, NO_BACKGROUND
    )


def _measure_columns(frame: Frame, columns: tuple[int, int] | None) -> NDArray[np.float64]:
    lines = frame if len(frame) >= 3 else frame.repeat(3, axis=0)
    return measure_quality(lines, columns, sum_differences)
