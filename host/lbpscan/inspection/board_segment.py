"""Forms results from a camera board's frames, of which the host has only records and a preview."""

from collections import deque
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import cast

import numpy as np
from numpy.typing import NDArray

from lbpscan.descriptors.cells import CELL_SIZE
from lbpscan.device.camera.programs import DetectorProgram
from lbpscan.device.camera.stream import BoardFrame
from lbpscan.device.core_config import Settings
from lbpscan.device.detector.decoder import RecordDecoder, Rows
from lbpscan.device.detector.records import (
    BACKGROUND_SCORE,
    ROW_SUMMARY,
    ROW_TAG,
    SCORE_MASK,
    RowFlag,
)
from lbpscan.device.detector.registers import Register
from lbpscan.inspection.defects import Defect
from lbpscan.inspection.lag import LagMeter
from lbpscan.inspection.preview_monitor import PreviewMonitor
from lbpscan.inspection.record_scanner import RecordScanner
from lbpscan.inspection.results import FrameResult, StripLines
from lbpscan.inspection.scanner import Inspector, Scores
from lbpscan.inspection.segment import Segment
from lbpscan.network.architecture import SCORE_CHANNEL

WANDER_CELLS = 2  # the board's surface extends this far beyond the latest known edges


class BoardScanner(RecordScanner):
    """Removes the background that the board has scored, since it learns of the edges late."""

    def decode_rows(self, rows: Rows) -> tuple[Scores, list[Defect]]:
        shape = rows.row_count, self._column_count
        mask = self._find_background(shape, self._row_count * CELL_SIZE, CELL_SIZE)
        return super().decode_rows(rows if mask is None else self._mask_cells(rows, mask))

    def _mask_cells(self, rows: Rows, mask: NDArray[np.bool_]) -> Rows:
        step, scores = self._cells_per_tile, rows.tile_scores
        tops, lefts = (np.arange(0, length, step) for length in mask.shape)
        is_masked = mask[rows.cell_rows, rows.cell_columns]
        tile_rows, tile_columns = rows.cell_rows // step, rows.cell_columns // step
        is_background = np.logical_and.reduceat(np.logical_and.reduceat(mask, tops), lefts, axis=1)
        is_background[tile_rows[is_masked], tile_columns[is_masked]] = True
        scores[is_background], kept = BACKGROUND_SCORE, ~is_masked
        outputs = rows.cell_outputs[kept]
        np.maximum.at(scores, (tile_rows[kept], tile_columns[kept]), outputs[:, SCORE_CHANNEL])
        rows.summaries["start"] = (~mask).argmax(axis=1)
        rows.summaries["stop"] = rows.summaries["start"] + (~mask).sum(axis=1)
        return Rows(rows.cell_rows[kept], rows.cell_columns[kept], outputs, *rows[3:])


class BoardSegment(Segment[BoardScanner]):
    """A `Segment` whose image is the enlarged preview, and whose records come with its frames."""

    _monitor: PreviewMonitor

    def __init__(
        self,
        model: Inspector,
        monitor: PreviewMonitor,
        lag_meter: LagMeter,
        first_frame: BoardFrame,
        row0: int,
        is_strip: bool,
    ) -> None:
        shape, program = first_frame.preview.shape, cast(DetectorProgram, first_frame.program)

        super().__init__(BoardScanner, model, monitor, lag_meter, shape, row0, is_strip)
        # The board's grid of tiles starts with a frame, wherever an estimated gap has put that.
        self._scanner_row0, self._scores_row0, self._padding_lines = row0, row0, 0
        self._program, self._decoder = program, RecordDecoder(program.config.output_count)
        self._rows_per_tile = model.tile // CELL_SIZE
        self._column_count = -(-self._width // CELL_SIZE)
        self._frames: deque[BoardFrame] = deque()  # one for each pending result
        self._tile_rows: deque[bytes] = deque()  # records that are not yet decoded
        self._decoded_line_count = 0
        self._board_surface: tuple[int, int] | None = None

    def add_board_frame(self, index: int, frame: BoardFrame) -> Iterator[FrameResult]:
        """Take the next frame, and yield the results that are final."""
        is_strip, records, step = self._program.is_strip, list(frame.units), self._rows_per_tile
        for top in range(0, len(records), step):
            rows = records[top : top + step]
            if not all(rows):
                records[top : top + step] = [None] * len(rows)
                self._tile_rows.append(_build_blank_records(len(rows), self._scores.shape[1]))
            else:
                self._tile_rows.append(b"".join(filter(None, rows)))
        self._frames.append(replace(frame, units=records))
        line_count = len(self.add_frame(index, frame.preview.enlarge_bins(), is_last=not is_strip))
        if is_strip and line_count:
            self._move_board_surface(frame)
        return self._decode_records(line_count)

    def finish(self) -> Iterator[FrameResult]:
        """End a strip, and yield its remaining results."""
        return self._decode_records(len(self.flush_lines()))

    def _decode_records(self, line_count: int) -> Iterator[FrameResult]:
        """Decode the rows whose edges are known, given `line_count` more such lines."""
        self.scanner.line_count += line_count
        count = len(self._tile_rows)
        if not self._is_ended:  # one row of tiles is kept, to end the scanner with
            known_line_count = self.scanner.line_count - self._decoded_line_count
            count = min(known_line_count // self._tile, count - 1)
        self._decoded_line_count += count * self._tile
        records = b"".join(self._tile_rows.popleft() for _ in range(count))
        for rows in cast(Iterator[Rows], self._decoder.decode_bytes(records)):
            rows.flags[-1] |= RowFlag.LAST.value * self._is_ended
            yield from self.collect_results(*self.scanner.decode_rows(rows))

    def _find_surface(self, first_row: int, line_count: int) -> tuple[int, int]:
        """Return the half-open range of columns of cells that are surface in any of these lines."""
        shape = -(-line_count // CELL_SIZE), self._column_count
        mask = self._find_background(shape, first_row - self._row0, CELL_SIZE)
        if mask is None or not len(columns := np.flatnonzero(~mask.all(axis=0))):
            return 0, self._column_count
        return int(columns[0]), int(columns[-1]) + 1

    def _move_board_surface(self, frame: BoardFrame) -> None:
        start, stop = self._find_surface(self._end_row - len(frame), len(frame))
        surface = max(start - WANDER_CELLS, 0), min(stop + WANDER_CELLS, self._column_count)
        if surface != self._board_surface:
            self._board_surface = surface
            options = self._program.build_options(frame.preview.shape, surface)
            values = {
                Register.SURFACE_START: options.surface_start,
                Register.SURFACE_STOP: options.surface_stop,
                Register.BLIND_LIMIT: options.blind_limit,
            }
            frame.write_settings([Settings.from_value(*item) for item in values.items()])

    def _create_result(self, index: int, lines: StripLines) -> FrameResult:
        frame = self._frames.popleft()
        if lost_rows := [row for row, record in enumerate(frame.units) if not record]:
            first_line = lines.row0 + lost_rows[0] * CELL_SIZE
            last_line = min(lines.row0 + (lost_rows[-1] + 1) * CELL_SIZE, lines.end_row) - 1
            reason = f"packets were lost, which affects lines {first_line} to {last_line}"
            self._monitor.select_lost_frame(reason)
            return super()._create_result(index, lines)
        summaries = self._monitor.select_frame(frame)
        start, stop = self._find_surface(lines.row0, len(frame))
        if summaries["start"].max() > start or summaries["stop"].min() < stop:
            self._monitor.select_lost_frame("the strip's edge moved faster than the board follows")
        return super()._create_result(index, lines)


@cache
def _build_blank_records(row_count: int, tile_count: int) -> bytes:
    """Return the records of one row of tiles that has no surface."""
    row_end = np.array([ROW_TAG], "<u2").tobytes() + bytes(ROW_SUMMARY.itemsize)
    scores = np.full(tile_count, BACKGROUND_SCORE & SCORE_MASK, "<u2").tobytes()
    return row_end * (row_count - 1) + scores + row_end
