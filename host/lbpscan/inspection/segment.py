"""The inspection state of one separate frame, or of the part of a strip between two gaps."""

from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from lbpscan.acquisition.edges import EdgeTracker
from lbpscan.acquisition.monitor import FrameMonitor
from lbpscan.descriptors.descriptor import Frame
from lbpscan.inspection.defects import Defect
from lbpscan.inspection.lag import LagMeter
from lbpscan.inspection.results import (
    CROP_LINES_AFTER,
    CROP_LINES_BEFORE,
    FrameResult,
    StripLines,
    join_lines,
)
from lbpscan.inspection.scanner import Inspector, Scores, StripScanner

MIN_ASSESSED_LINES = 32  # a shorter frame is assessed together with its neighbours


class Segment[Scanner: StripScanner]:
    """Holds consecutive frames, from strip line `row0`, until their results are final.

    The scanner starts at the tile boundary at or before `row0`, so that the grid of scores is the
    same on both sides of a gap. The missing lines are a mirror image, and are never reported.
    """

    def __init__(
        self,
        scanner_class: type[Scanner],
        model: Inspector,
        monitor: FrameMonitor,
        lag_meter: LagMeter,
        frame_shape: tuple[int, ...],
        row0: int,
        is_strip: bool,
    ) -> None:
        self._monitor, self._lag_meter, self._tile = monitor, lag_meter, model.tile
        self._width = frame_shape[1]
        self._row0 = self._end_row = row0
        self._scanner_row0 = row0 - row0 % model.tile
        self._padding_lines = row0 % model.tile
        self.scanner = scanner_class(model, frame_shape, is_strip, self._find_background)
        self._tracker = EdgeTracker(self._width, monitor.is_learned_background)
        self._is_ended = False
        self._pending: deque[tuple[int, StripLines]] = deque()
        self._history: deque[StripLines] = deque()
        self._scores = np.empty((0, -(-self._width // model.tile)))
        self._scores_row0 = self._scanner_row0
        self._defects: list[Defect] = []

    def add_frame(self, index: int, frame: Frame, is_last: bool) -> Frame:
        """Take ownership of `frame`, and return the next lines for the scanner, if any."""
        lines = StripLines(self._end_row, frame)
        self._pending.append((index, lines))
        self._history.append(lines)
        self._end_row = lines.end_row
        return self._prepare_lines(frame, is_last)

    def flush_lines(self) -> Frame:
        """End the segment, and return the last lines for the scanner, if any."""
        return self._prepare_lines(np.empty((0, self._width), np.uint8), is_last=True)

    def collect_results(self, scores: Scores, defects: list[Defect]) -> Iterator[FrameResult]:
        """Yield the results that are final, given the scanner's next scores and defects."""
        self._scores = np.concatenate((self._scores, scores))
        self._defects += self._translate_defects(defects) if self._row0 else defects
        final_row = self._scanner_row0 + self.scanner.completed_line_count
        if not self._is_ended:
            final_row = min(final_row, self._end_row - CROP_LINES_AFTER)
        while self._pending and self._pending[0][1].end_row <= final_row:
            yield self._create_result(*self._pending.popleft())

    def _prepare_lines(self, lines: Frame, is_last: bool) -> Frame:
        self._is_ended = is_last
        lines = self._tracker.process_lines(lines, is_last)
        if self._padding_lines and len(lines):
            lines = np.pad(lines, ((self._padding_lines, 0), (0, 0)), "symmetric")
            self._padding_lines = 0
        return lines

    def _find_background(
        self, shape: Sequence[int], first_line: int, cell_size: int
    ) -> NDArray[np.bool_] | None:
        first_line += self._scanner_row0 - self._row0
        # Models of file versions 1 and 2 keep the scores that they give on a dark background.
        include_learned = self._monitor.has_edge_statistics
        return self._tracker.find_background_cells(shape, first_line, cell_size, include_learned)

    def _translate_defects(self, defects: list[Defect]) -> Iterator[Defect]:
        """Convert from the scanner's lines to the strip's, without the mirrored lines."""
        offset = self._scanner_row0
        for defect in defects:
            (x0, y0, x1, y1), (peak_y, peak_x) = defect.box, defect.peak
            if y1 + offset > self._row0:
                box = x0, max(y0 + offset, self._row0), x1, y1 + offset
                yield replace(defect, box=box, peak=(max(peak_y + offset, self._row0), peak_x))

    def _create_result(self, index: int, lines: StripLines) -> FrameResult:
        while self._history[0].end_row <= lines.row0 - CROP_LINES_BEFORE:
            self._history.popleft()
        self._tracker.discard_before(lines.row0 - self._row0 - MIN_ASSESSED_LINES)
        defects = [defect for defect in self._defects if defect.box[3] <= lines.end_row]
        self._defects = [defect for defect in self._defects if defect.box[3] > lines.end_row]
        scores, threshold = self._pop_scores(lines), self.scanner.threshold

        assessed = self._extend_short_frame(lines)
        extent = assessed.row0 - self._row0, assessed.end_row - self._row0
        left, right = margins = self._tracker.get_margins(*extent)
        surface = self._tracker.get_surface(*extent)
        quality, blind_reason = self._monitor.assess_frame(assessed.pixels, surface, margins)
        return FrameResult(
            frame=index,
            row0=lines.row0,
            line_count=len(lines.pixels),
            tile=self._tile,
            scores=scores,
            threshold=threshold,
            defects=defects,
            rejected=bool(defects or blind_reason or (scores > threshold).any()),
            uninspected=blind_reason,
            quality=quality,
            edges=(left.width, self._width - right.width) if left.width or right.width else None,
            lag=self._lag_meter.update_lag(len(lines.pixels)),
            image=lines.pixels,
            context=tuple(self._history) if defects else (),
        )

    def _pop_scores(self, lines: StripLines) -> Scores:
        """Remove and return the rows of tiles that begin in `lines`."""
        start, end = (
            -((self._scores_row0 - row) // self._tile) for row in (lines.row0, lines.end_row)
        )
        scores, self._scores = self._scores[start:end], self._scores[end:]
        self._scores_row0 += end * self._tile
        return scores

    def _extend_short_frame(self, lines: StripLines) -> StripLines:
        if len(lines.pixels) >= MIN_ASSESSED_LINES:
            return lines
        first_row = max(lines.end_row - MIN_ASSESSED_LINES, self._row0)
        pixels = join_lines(self._history, first_row, first_row + MIN_ASSESSED_LINES)
        return StripLines(first_row, pixels)
