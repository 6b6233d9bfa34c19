"""What the network should output at each cell of a training crop."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from lbpscan.data.annotations import IGNORE_VALUE
from lbpscan.descriptors.cells import CELL_SIZE
from lbpscan.descriptors.descriptor import Frame
from lbpscan.network.architecture import FEATURE_COUNT

FULL_COVER = 0.2  # the fraction of a cell that makes it wholly defective
BORDER_WEIGHT = 0.25  # of cells beside a defect, where annotations are imprecise
CENTRE_FRACTION = 0.5  # of each side of a box: the cells that must predict it
MIN_CENTRE_PIXELS = 12
SIZE_BALANCE_EXPONENT = 0.5
REFERENCE_CELL_COUNT = 16  # an object of this many cells has a weight of 1 in each


class Crop(NamedTuple):
    """Pixels, a mask and boxes, with the meanings that `AnnotatedFrame` gives them."""

    frame: Frame
    mask: Frame
    boxes: NDArray[np.int32]
    is_near_edge: NDArray[np.bool_] = np.empty(0, np.bool_)  # by pixel; empty if it has no edges


class Batch(NamedTuple):
    """Arrays by crop, row and column of cells. `distances` has the four sides on an axis before."""

    features: Any
    is_valid: Any  # the cell lies inside the crop
    is_background: Any  # no defect or ignored region touches the cell or its neighbours
    is_edge: Any  # the cell is near a synthetic strip edge
    score_targets: Any
    score_weights: Any
    object_weights: Any  # of the class and box losses
    class_indices: Any
    distances: Any

    @classmethod
    def allocate(cls, crop_count: int, grid_shape: Sequence[int]) -> Batch:
        shape = crop_count, *grid_shape
        return cls(
            features=np.zeros((*shape, FEATURE_COUNT), np.float32),
            is_valid=np.zeros(shape, np.float32),
            is_background=np.zeros(shape, np.bool_),
            is_edge=np.zeros(shape, np.bool_),
            score_targets=np.zeros(shape, np.float32),
            score_weights=np.zeros(shape, np.float32),
            object_weights=np.zeros(shape, np.float32),
            class_indices=np.zeros(shape, np.int32),
            distances=np.ones((4, *shape), np.float32),
        )

    def select_crop(self, index: int, grid_shape: Sequence[int]) -> Batch:
        """Return views of the valid cells of one crop."""
        roi = index, slice(grid_shape[0]), slice(grid_shape[1])
        return Batch._make([*(array[roi] for array in self[:-1]), self.distances[:, *roi]])


def count_cell_pixels(flags: NDArray[np.bool_]) -> NDArray[np.uint8]:
    """Return the number of true pixels in each cell, partial cells included."""
    row_count, column_count = (-(-length // CELL_SIZE) for length in flags.shape)
    padded = np.zeros((row_count * CELL_SIZE, column_count * CELL_SIZE), np.uint8)
    padded[: flags.shape[0], : flags.shape[1]] = flags
    lines = np.bitwise_count(padded.view(np.uint64))
    return lines.reshape(row_count, CELL_SIZE, column_count).sum(axis=1, dtype=np.uint8)


def dilate_cells[T: np.generic](cells: NDArray[T]) -> NDArray[T]:
    """Return the maximum over each cell's 3x3 neighbourhood."""
    for _ in range(2):
        source, cells = cells.T, cells.T.copy()
        np.maximum(cells[1:], source[:-1], out=cells[1:])
        np.maximum(cells[:-1], source[1:], out=cells[:-1])
    return cells


def write_targets(targets: Batch, crop: Crop, has_boxes: bool) -> None:
    """Fill the views of one crop, from `Batch.select_crop`, with all but the features."""
    targets.is_valid[:] = targets.score_weights[:] = targets.is_background[:] = 1
    if crop.is_near_edge.size:
        targets.is_edge[:] = count_cell_pixels(crop.is_near_edge) > 0
    if not crop.mask.any():
        return
    is_ignored = count_cell_pixels(crop.mask == IGNORE_VALUE) > 0
    targets.is_background[:] = ~dilate_cells(count_cell_pixels(crop.mask != 0) > 0)
    targets.score_weights[~targets.is_background] = 1 if has_boxes else BORDER_WEIGHT
    targets.score_weights[is_ignored] = 0
    areas = (crop.boxes[:, 3:] - crop.boxes[:, 1:3]).prod(axis=1)
    for class_index, *box in crop.boxes[np.argsort(-areas)].tolist():  # small objects prevail
        if has_boxes:
            _write_object(targets, _select_centre_cells(box), 1.0, class_index, box)
        else:
            _write_object(targets, *_measure_cover(crop.mask, class_index, box), class_index, box)


def _select_centre_cells(box: Sequence[int]) -> tuple[slice, ...]:
    """Return the cells whose centres lie in the middle of the box: at least one."""

    def select_range(start: int, stop: int) -> slice:
        centre, radius = (
            (start + stop) / 2,
            max(CENTRE_FRACTION * (stop - start), MIN_CENTRE_PIXELS) / 2,
        )
        first, last = max(centre - radius, start), min(centre + radius, stop)
        middle = int(centre // CELL_SIZE)
        return slice(
            min(round(first / CELL_SIZE), middle), max(round(last / CELL_SIZE), middle + 1)
        )

    return select_range(box[1], box[3]), select_range(box[0], box[2])


def _measure_cover(
    mask: Frame, class_index: int, box: Sequence[int]
) -> tuple[tuple[slice, ...], NDArray[np.float32]]:
    """Return the box's cells and their score targets. A pinhole's best cell still gets 1."""
    x0, y0, x1, y1 = box
    roi = tuple(slice(a // CELL_SIZE, -(-b // CELL_SIZE)) for a, b in ((y0, y1), (x0, x1)))
    pixels = mask[tuple(slice(part.start * CELL_SIZE, part.stop * CELL_SIZE) for part in roi)]
    counts = count_cell_pixels(pixels == class_index + 1)
    full_count = np.float32(max(min(FULL_COVER * CELL_SIZE**2, float(counts.max())), 1))
    return roi, np.minimum(counts / full_count, 1)


def _write_object(
    targets: Batch, roi: tuple[slice, ...], scores: Any, class_index: int, box: Sequence[int]
) -> None:
    scores = np.broadcast_to(scores, targets.score_targets[roi].shape)
    is_object = scores > 0
    weight = min((REFERENCE_CELL_COUNT / max(scores.sum(), 1)) ** SIZE_BALANCE_EXPONENT, 3)
    y, x = (CELL_SIZE * np.arange(part.start, part.stop) + CELL_SIZE / 2 for part in roi)
    x0, y0, x1, y1 = box
    for side, distances in enumerate((x - x0, y[:, None] - y0, x1 - x, y1 - y[:, None])):
        np.copyto(targets.distances[side][roi], distances + CELL_SIZE / 2, where=is_object)
    np.copyto(targets.score_targets[roi], scores, where=is_object)
    np.copyto(
        targets.score_weights[roi], np.maximum(weight * scores, BORDER_WEIGHT), where=is_object
    )
    np.copyto(targets.object_weights[roi], weight * scores, where=is_object)
    np.copyto(targets.class_indices[roi], class_index, where=is_object)
