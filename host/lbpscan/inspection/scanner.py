"""The state of a detector on one strip: lines in, tile scores and defects out."""

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any, ClassVar, Protocol, Self

import numpy as np
from numpy.typing import NDArray

from lbpscan.descriptors import Extractor
from lbpscan.descriptors.descriptor import Counts, Frame
from lbpscan.inspection.chunks import Chunk, PaddingMode, StripChunker
from lbpscan.inspection.defects import Cells, Defect, DefectDecoder, Outputs
from lbpscan.persistence.archive import ArchiveReader, ArraySpec, ModelState

Scores = NDArray[np.float64]

# Returns the rows of outputs that a chunk completes, given the engine's records for it.
Scorer = Callable[[Chunk, Counts], Outputs]

# Called as (shape, first_line, cell_size). Returns which cells of a grid that begins at a line of
# the strip are background, or None if none is.
BackgroundFinder = Callable[[Sequence[int], int, int], NDArray[np.bool_] | None]

STRIP_FRAME_LINES = 1024  # a strip's threshold is that for frames of at least this height
BACKGROUND_SCORE_MARGIN = 16.0  # background scores this far below the threshold, or below 0


class Detector(Protocol):
    """The trained part of an inspection model, from cell records to defects."""

    padding_mode: ClassVar[PaddingMode]

    @property
    def cell_size(self) -> int:
        """The side of a cell, in pixels."""

    @property
    def tile(self) -> int:
        """The side of a tile of reported scores, in pixels: a multiple of `cell_size`."""

    @property
    def has_learned_edges(self) -> bool:
        """Whether training showed it wandering strip edges beside every background."""

    def create_scorer(self) -> Scorer: ...

    def create_decoder(
        self, classes: Sequence[str], threshold: float, level: float, width: int
    ) -> DefectDecoder:
        """Return a decoder of the cells over `level`, which reports defects over `threshold`."""

    def serialize_state(self) -> ModelState: ...

    @staticmethod
    def list_arrays(archive: ArchiveReader) -> list[ArraySpec]:
        """Return the arrays that a file with this header must have, `example_inputs` included."""

    @classmethod
    def deserialize_state(cls, archive: ArchiveReader, arrays: dict[str, Any]) -> Self: ...


class Inspector(Protocol):
    """What an inspection needs of its model."""

    @property
    def extractor(self) -> Extractor: ...

    @property
    def detector(self) -> Detector: ...

    @property
    def classes(self) -> Sequence[str]: ...

    @property
    def tile(self) -> int: ...

    @property
    def level(self) -> float: ...

    @property
    def measures(self) -> NDArray[np.float64]: ...

    @property
    def bit_depth(self) -> int | None: ...

    @property
    def is_flat_field_corrected(self) -> bool: ...

    def compute_threshold(self, area: float = 0) -> float: ...


class StripScanner:
    """Forms the defects of one frame, or of a strip that begins with a frame of `frame_shape`.

    A subclass prepares the lines for an engine, and converts the engine's results to cells.

    Attributes:
        threshold: The score above which this strip is rejected.
        line_count: The lines of the strip so far.
        completed_line_count: The lines that are final: their tile scores, and every defect that
            ends in them, have been returned.
    """

    def __init__(
        self,
        model: Inspector,
        frame_shape: Sequence[int],
        is_strip: bool = False,
        find_background: BackgroundFinder = lambda *_: None,
    ) -> None:
        height, self._width = frame_shape
        height = max(height, is_strip * STRIP_FRAME_LINES)
        self.threshold = model.compute_threshold(self._width * height)
        self.line_count = self.completed_line_count = 0
        self._detector, self._level, self._find_background = (
            model.detector,
            model.level,
            find_background,
        )
        self._background_score = min(self.threshold, 0) - BACKGROUND_SCORE_MARGIN
        self._cell_size = self._detector.cell_size
        self._cells_per_tile = self._detector.tile // self._cell_size
        self._column_count, self._row_count = -(-self._width // self._cell_size), 0
        self._decoder = self._detector.create_decoder(
            model.classes, self.threshold, self._level, self._width
        )

    def _decode_cells(self, cells: Cells, row_count: int, is_last: bool) -> list[Defect]:
        """Return the new defects, given the cells over the level in the next `row_count` rows."""
        self._row_count += row_count
        defects = self._decoder.push_cells(cells, self._row_count, self.line_count, is_last)
        pooled_row_count = self._row_count - self._row_count % self._cells_per_tile
        final_row_count = min(self._decoder.completed_row_count, pooled_row_count)
        self.completed_line_count = (
            self.line_count if is_last else final_row_count * self._cell_size
        )
        return defects


class CountScanner(StripScanner):
    """Cuts a strip into chunks for an engine that counts, and runs the network on the CPU."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._chunker = StripChunker(self._cell_size, self._width, self._detector.padding_mode)
        self._scorer = self._detector.create_scorer()
        self._partial_tile_row = np.empty((0, self._column_count))

    def cut_chunks(self, lines: Frame, is_last: bool) -> Iterator[Chunk]:
        """Yield the chunks that `lines` complete. With `is_last`, `lines` may be empty."""
        self.line_count += len(lines)
        return self._chunker.cut_chunks(lines, is_last)

    def decode_chunk(self, chunk: Chunk, counts: Counts) -> tuple[Scores, list[Defect]]:
        """Return the new rows of tile scores and the new defects, given the chunk's records."""
        outputs = self._scorer(chunk, counts)
        scores, first_line = outputs[..., 0], self._row_count * self._cell_size
        if len(scores):
            mask = self._find_background(scores.shape, first_line, self._cell_size)
            if mask is not None:
                scores[mask] = self._background_score
        cells = Cells.from_grid(outputs, self._level, self._row_count)
        defects = self._decode_cells(cells, len(outputs), chunk.is_last)
        return self._pool_scores(scores, chunk.is_last), defects

    def _pool_scores(self, cell_scores: Scores, is_last: bool) -> Scores:
        """Return the highest score in each tile of the rows of tiles that are now complete."""
        scores, step = np.concatenate((self._partial_tile_row, cell_scores)), self._cells_per_tile
        end = len(scores) if is_last else len(scores) // step * step
        scores, self._partial_tile_row = scores[:end], scores[end:]
        row_count, column_count = (-(-length // step) for length in scores.shape)
        padded = np.full((row_count * step, column_count * step), -np.inf)
        padded[: len(scores), : scores.shape[1]] = scores
        rows = padded.reshape(row_count, step, column_count * step).max(axis=1)
        return reduce(np.maximum, (rows[:, offset::step] for offset in range(step)))
