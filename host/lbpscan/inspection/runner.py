"""Runs an inspection: frames go to an engine, and come back as results, in order."""

from collections import deque
from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import chain
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from lbpscan.acquisition.flat_field import FlatField
from lbpscan.acquisition.gap import Gap
from lbpscan.data.images import ImageLike, convert_to_frame, validate_image_collection
from lbpscan.descriptors.descriptor import Frame
from lbpscan.device.camera.stream import BoardFrame
from lbpscan.engines import DetectorEngine, Engine
from lbpscan.errors import InputError
from lbpscan.inspection.cell_detector import CellDetector
from lbpscan.inspection.chunks import Chunk
from lbpscan.inspection.lag import LagMeter
from lbpscan.inspection.results import FrameResult
from lbpscan.inspection.scanner import CountScanner, Inspector, StripScanner
from lbpscan.inspection.second_stage import Classifier, classify_defects
from lbpscan.network.network import Network

if TYPE_CHECKING:
    from lbpscan.device.detector_driver.backlog import LineBlock
    from lbpscan.inspection.preview_monitor import PreviewMonitor
    from lbpscan.inspection.segment import Segment

type IndexedFrames = Iterator[tuple[int, Frame]]


def inspect_frames(
    model: Inspector,
    frames: Iterable[ImageLike | Gap],
    engine: Engine,
    *,
    strip: bool = False,
    line_rate: float | None = None,
    flat_field: FlatField | None = None,
    classifier: Classifier | None = None,
) -> Iterator[FrameResult]:
    """Implement `InspectionModel.inspect`, which documents the parameters.

    If `frames` raises an exception, it is raised after the results of the frames before it.
    """
    check_flat_field(model, flat_field)
    validate_image_collection(cast(Iterable[ImageLike], frames))
    if hasattr(frames, "redirect"):  # a camera
        from lbpscan.inspection.camera_board import connect_camera_board

        stages: dict[str, Any] = {"flat_field": flat_field, "needs_pixels": bool(classifier)}
        connect_camera_board(frames, model, engine, strip=strip, **stages)
    results = _Runner(model, engine, strip, flat_field, LagMeter(line_rate)).iter_results(frames)
    return classify_defects(results, classifier) if classifier else results


def check_flat_field(model: Inspector, flat_field: FlatField | None) -> None:
    """Raise InputError unless `flat_field` is given exactly if the model was trained with one."""
    if model.is_flat_field_corrected and flat_field is None:
        raise InputError(
            "the model was trained on flat-field corrected frames: give this camera's --flat-field"
        )
    if flat_field is not None and not model.is_flat_field_corrected:
        raise InputError(
            "the model was trained on uncorrected frames: "
            "leave out --flat-field, or train with --flat-field too"
        )


def check_frame_shape(
    model: Inspector,
    engine: Engine,
    shape: tuple[int, ...],
    strip_width: int | None,
    flat_field: FlatField | None,
) -> None:
    """Raise InputError if a frame of `shape` cannot be inspected.

    `strip_width` is the width of the strip that the frame would join, or None if it starts one.
    """
    height, width = shape
    if not height * width:
        raise InputError(f"a frame of {width}x{height} pixels is empty: leave it out")
    if strip_width is None:
        if width < model.tile:
            raise InputError(f"a frame {width} pixels wide is narrower than a tile of {model.tile}")
        if flat_field:
            flat_field.check_width(width)
        if on_chip := find_on_chip_detector(model, engine):
            on_chip[0].check_line_width(on_chip[1], width)
        else:
            engine.check_size(model.extractor, model.tile, width + -width % model.tile)
    elif width != strip_width:
        raise InputError(
            f"a frame {width} pixels wide cannot join a strip of {strip_width}: "
            "inspect it separately"
        )


def find_on_chip_detector(
    model: Inspector, engine: Engine
) -> tuple[DetectorEngine, Network] | None:
    """Return the engine and the model's network, or None if the network runs on the CPU."""
    detector = model.detector
    if getattr(engine, "has_detector", False) and isinstance(detector, CellDetector):
        return cast(DetectorEngine, engine), detector.network
    return None


class _Runner:
    """Every gap ends a run of the engine, so that no result waits for input that may never come."""

    def __init__(
        self,
        model: Inspector,
        engine: Engine,
        is_strip: bool,
        flat_field: FlatField | None,
        lag_meter: LagMeter,
    ) -> None:
        from lbpscan.acquisition.monitor import FrameMonitor  # imports Numba

        self._model, self._engine, self._is_strip = model, engine, is_strip
        self._flat_field, self._lag_meter = flat_field, lag_meter
        self._monitor = FrameMonitor(model.measures, model.detector.has_learned_edges)
        self._strip_width: int | None = None
        self._row0 = 0  # of the next frame; always 0 for separate frames
        self._gap: tuple[int, Gap] | None = None
        self._source_error: BaseException | None = None

    def iter_results(self, frames: Iterable[ImageLike | Gap]) -> Iterator[FrameResult]:
        items = enumerate(self._lag_meter.exclude_waits(frames))
        on_chip = find_on_chip_detector(self._model, self._engine)
        while True:
            run = self._read_until_gap(items)
            if first := next(run, None):
                run = chain([first], run)
                if isinstance(first[1], BoardFrame):
                    yield from self._scan_board_frames(run)
                elif on_chip:
                    yield from self._scan_records(run, *on_chip)
                else:
                    yield from self._scan_counts(run)
            if self._source_error:
                raise self._source_error
            if not self._gap:
                return
            yield self._create_gap_result(*self._gap)

    def _read_until_gap(self, items: Iterator[tuple[int, Any]]) -> Iterator[tuple[int, Any]]:
        """Yield private, corrected copies of the frames up to a gap, an error or the end."""
        self._gap = None
        try:
            for index, item in items:
                if isinstance(item, BoardFrame) and not self._is_own_frame(item):
                    item = Gap(len(item), "the camera's board was running another model")
                if isinstance(item, Gap):
                    self._gap = index, item
                    return
                if isinstance(item, BoardFrame):
                    self._strip_width = item.preview.shape[1] if self._is_strip else None
                    yield index, item
                    continue
                frame = convert_to_frame(item, self._model.bit_depth)
                check_frame_shape(
                    self._model, self._engine, frame.shape, self._strip_width, self._flat_field
                )
                if self._is_strip:
                    self._strip_width = frame.shape[1]
                # A camera may reuse its buffer.
                yield index, self._flat_field.apply(frame) if self._flat_field else frame.copy()
        except (Exception, KeyboardInterrupt) as error:
            self._source_error = error

    def _is_own_frame(self, frame: BoardFrame) -> bool:
        network = getattr(self._model.detector, "network", None)
        program: Any = frame.program
        return getattr(program, "network", False) is network and program.is_strip == self._is_strip

    def _scan_counts(self, frames: IndexedFrames) -> Iterator[FrameResult]:
        in_flight: deque[tuple[Segment[CountScanner], Chunk]] = deque()

        def iter_chunk_pixels() -> Iterator[Frame]:
            for segment, lines, is_last in self._iter_lines(frames, CountScanner):
                for chunk in segment.scanner.cut_chunks(lines, is_last):
                    in_flight.append((segment, chunk))
                    yield chunk.pixels

        for counts in self._engine.compute_counts(self._model.extractor, iter_chunk_pixels()):
            segment, chunk = in_flight.popleft()
            yield from segment.collect_results(*segment.scanner.decode_chunk(chunk, counts))

    def _scan_records(
        self, frames: IndexedFrames, engine: DetectorEngine, network: Network
    ) -> Iterator[FrameResult]:
        from lbpscan.inspection.record_scanner import OptionsBuilder, RecordScanner  # imports Numba

        in_flight: deque[Segment[RecordScanner]] = deque()
        builder = OptionsBuilder(self._model, engine.clock_hz)

        def iter_blocks() -> Iterator[LineBlock]:
            for segment, lines, is_last in self._iter_lines(frames, RecordScanner):
                if not segment.scanner.line_count:
                    in_flight.append(segment)
                yield from segment.scanner.cut_blocks(lines, is_last, builder)

        for rows in engine.detect_rows(network, iter_blocks()):
            segment = in_flight.popleft() if rows.is_last else in_flight[0]
            yield from segment.collect_results(*segment.scanner.decode_rows(rows))

    def _scan_board_frames(self, frames: Iterator[tuple[int, BoardFrame]]) -> Iterator[FrameResult]:
        from lbpscan.inspection.board_segment import BoardSegment  # imports Numba

        segment, is_strip = None, self._is_strip
        shared = self._model, self._preview_monitor, self._lag_meter
        for index, frame in frames:
            if not (segment and is_strip):
                segment = BoardSegment(*shared, frame, self._row0, is_strip)
            self._row0 += len(frame) * is_strip
            yield from segment.add_board_frame(index, frame)
        if segment and is_strip:
            yield from segment.finish()

    @cached_property
    def _preview_monitor(self) -> PreviewMonitor:
        from lbpscan.inspection.preview_monitor import PreviewMonitor  # imports Numba

        return PreviewMonitor(self._model.measures, self._model.detector.has_learned_edges)

    def _iter_lines[Scanner: StripScanner](
        self, frames: IndexedFrames, scanner_class: type[Scanner]
    ) -> Iterator[tuple[Segment[Scanner], Frame, bool]]:
        """Yield a segment, the next lines for its scanner, and whether they are its last."""
        from lbpscan.inspection.segment import Segment  # imports Numba

        segment, is_strip = None, self._is_strip
        shared = scanner_class, self._model, self._monitor, self._lag_meter
        for index, frame in frames:
            if not (segment and is_strip):
                segment = Segment(*shared, frame.shape, self._row0, is_strip)
            self._row0 += len(frame) * is_strip
            if len(lines := segment.add_frame(index, frame, is_last=not is_strip)):
                yield segment, lines, not is_strip
        if segment and is_strip:
            yield segment, segment.flush_lines(), True

    def _create_gap_result(self, index: int, gap: Gap) -> FrameResult:
        row0, width, tile = self._row0, self._strip_width or 0, self._model.tile
        self._row0 += gap.line_count * self._is_strip
        return FrameResult(
            frame=index,
            row0=row0,
            line_count=gap.line_count,
            tile=tile,
            scores=np.empty((0, -(-width // tile))),
            rejected=True,
            uninspected=gap.reason,
            quality="serious alarm",
            lag=self._lag_meter.update_lag(gap.line_count),
            image=np.empty((0, width), np.uint8),
        )
