"""Image quality and blindness from what a camera board sends in place of a frame's pixels."""

import logging
from collections import deque

import numpy as np
from numpy.typing import NDArray

from lbpscan.acquisition.edges import Margin
from lbpscan.acquisition.kernels.statistics import measure_signal_loss
from lbpscan.acquisition.monitor import Assessment, FrameMonitor, FrameStatistics, measure_frame
from lbpscan.acquisition.quality import NOISE_PER_RESIDUAL
from lbpscan.descriptors.cells import CELL_SIZE
from lbpscan.descriptors.descriptor import Frame
from lbpscan.device.camera.collector import ROW_FLAGS_OFFSET
from lbpscan.device.camera.preview import Preview, Samples, measure_sample_quality
from lbpscan.device.camera.protocol import SAMPLE_LINES
from lbpscan.device.camera.stream import BoardFrame
from lbpscan.device.detector.records import ROW_SUMMARY, RowFlag

# Of sample lines, from the latest frames: enough to tell a faulty column from the texture.
MIN_GROUPS, MAX_GROUPS = 4, 16


class PreviewMonitor(FrameMonitor):
    """Assesses enlarged previews. One of the `select_` methods precedes each `assess_frame`.

    Binning hides noise and single columns, so those come from the records' summaries and from the
    sample lines.
    """

    def __init__(self, measures: NDArray[np.float64], has_learned_edges: bool) -> None:
        super().__init__(measures, has_learned_edges)
        self._groups: deque[Frame] = deque(maxlen=MAX_GROUPS)
        self._loss_reason: str | None = None
        self._has_warned = False

    def select_frame(self, frame: BoardFrame) -> NDArray[np.void]:
        """Prepare to assess `frame`, which has all its records, and return their summaries."""
        records = [record for record in frame.units if record]
        summaries = b"".join(record[-ROW_SUMMARY.itemsize :] for record in records)
        self._summaries, self._preview = np.frombuffer(summaries, ROW_SUMMARY), frame.preview
        self._blind_row_count = sum(
            bool(record[ROW_FLAGS_OFFSET] & RowFlag.BLIND.value) for record in records
        )
        if self._groups and self._groups[0].shape[1] != frame.preview.shape[1]:
            self._groups.clear()
        self._groups.extend(frame.preview.samples)
        self._loss_reason = None
        return self._summaries

    def select_lost_frame(self, reason: str) -> None:
        """Prepare to report a frame as not inspected."""
        self._loss_reason = reason

    def assess_frame(
        self, frame: Frame, surface: tuple[int, int], margins: tuple[Margin, Margin]
    ) -> Assessment:
        if self._loss_reason:
            return Assessment("serious alarm", self._loss_reason)
        self._check_background(margins)
        statistics = measure_frame(frame, surface, margins)
        if self._preview.binning > 1:
            statistics = self._restore_detail(statistics, self._preview, surface)
        assessment = self.assess_statistics(statistics)
        if self._blind_row_count and not (assessment.blind_reason or max(margins).width):
            return Assessment(
                "serious alarm", f"{self._blind_row_count * CELL_SIZE} lines are blank"
            )
        return assessment

    def _check_background(self, margins: tuple[Margin, Margin]) -> None:
        for margin in margins:
            if margin.width and not (self._has_warned or self.is_learned_background(margin.level)):
                self._has_warned = True
                logging.getLogger(__name__).warning(
                    "the model was not trained beside a background of grey level %d, so the "
                    "strip's edge may be reported as a defect: train it again with this release",
                    margin.level,
                )

    def _restore_detail(
        self, statistics: FrameStatistics, preview: Preview, surface: tuple[int, int]
    ) -> FrameStatistics:
        (height, width), (left, right), summaries = preview.shape, surface, self._summaries
        if has_margin := surface != (0, width):  # a bin may straddle the edge
            inset = min(preview.binning, (right - left) // 4)
            left, right = left + inset * (left > 0), right - inset * (right < width)
        samples = np.array(self._groups)
        if has_margin and len(samples):  # the board's sums include the edges
            _, noise, detail = measure_sample_quality(samples, (left, right))
        else:
            cell_count = int((summaries["stop"] - summaries["start"]).sum())
            residual, vertical, horizontal = (
                summaries[name].sum() / (cell_count * CELL_SIZE**2)
                for name in ("residual", "vertical", "horizontal")
            )
            noise, detail = residual * NOISE_PER_RESIDUAL, (vertical + horizontal) / 2
        changes = {"noise": noise, "detail": detail, "stripe_amplitude": 0.0}

        # Both bins and small cells overestimate these fractions.
        surface_cell_count = height * (right - left) / CELL_SIZE**2
        for name in "black", "saturated", "constant":
            fraction = getattr(statistics, field := f"{name}_fraction")
            changes[field] = min(fraction, summaries[name].sum() / surface_cell_count)
        if len(samples) >= MIN_GROUPS:
            dead_count, amplitude = _measure_columns(samples, left, right)
            changes["stripe_amplitude"] = amplitude
            # The bins show a wide run at once, while older sample lines still hide it.
            changes["dead_column_count"] = max(dead_count, statistics.dead_column_count)
        return statistics._replace(**changes)


def _measure_columns(samples: Samples, left: int, right: int) -> tuple[int, float]:
    """Return the number of dead columns, and the amplitude of stripes."""
    # `measure_signal_loss` halves a frame at a multiple of 16 lines, so each half is repeated.
    upper, lower = (
        np.resize(half, (MAX_GROUPS // 2 * SAMPLE_LINES, samples.shape[-1]))
        for half in np.array_split(samples, 2)
    )
    *_, dead_count, amplitude = measure_signal_loss(np.concatenate((upper, lower)), left, right)
    # In so few lines, the halves also agree by chance, and just as often if one is inverted.
    *_, chance_amplitude = measure_signal_loss(np.concatenate((upper, ~lower)), left, right)
    return dead_count, amplitude - chance_amplitude
