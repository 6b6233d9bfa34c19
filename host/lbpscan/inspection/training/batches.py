"""Draws batches of augmented crops, favouring rare classes and hard defect-free surface."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from lbpscan.descriptors import Extractor
from lbpscan.descriptors.cells import CELL_SIZE
from lbpscan.engines.cpu import CpuEngine
from lbpscan.inspection.cell_detector import CellDetector
from lbpscan.inspection.chunks import pad_to_multiple
from lbpscan.inspection.training import augmentation, synthetic_defects
from lbpscan.inspection.training.frames import TrainingFrames
from lbpscan.inspection.training.strip_edges import add_strip_edges
from lbpscan.inspection.training.targets import Batch, Crop, write_targets
from lbpscan.network.network import encode_features

CROP_SIDE = 224  # a multiple of the network's coarsest stride
CROP_COUNT = 8
MAX_GOOD_FRACTION = 0.5  # of the crops, if there are annotated defects
CLASS_BALANCE_EXPONENT = 0.3  # an object of a class of n is drawn in proportion to n ** -this
OBJECT_CROP_PROBABILITY = 0.8  # otherwise a defective frame is cropped anywhere
HARD_NEGATIVE_PROBABILITY = 0.6
DIFFICULTY_DECAY = 0.6
GROSS_DEFECT_PROBABILITY = 0.06
STRIP_EDGE_PROBABILITY = 0.1
# With boxes, scores rank the annotated classes, and subtle defects would only compete with them.
SUBTLE_DEFECT_PROBABILITIES = {"good": 0.7, "masks": 0.25, "boxes": 0.0}
PASTE_PROBABILITY = 0.3
MAX_SUBTLE_DEFECTS = 3
WHITENED_DEVIATION = 20.0
WHITENING_FLOOR = 16.0  # limits the gain of axes that hardly vary, so weights fit in 8 bits


class CropSource(NamedTuple):
    frame_index: int
    window: augmentation.Window


class BatchSampler:
    """Makes batches from the `frames` at `indices`. Gross defects get the last class index.

    Attributes:
        has_boxes: Whether the annotations are boxes.
        feature_means: Subtracted from the features in a batch.
        whitening: A matrix that roughly decorrelates those features.
    """

    def __init__(
        self, extractor: Extractor, frames: TrainingFrames, indices: Sequence[int], rng: Generator
    ) -> None:
        self._extractor, self._frames, self._rng = extractor, frames, rng
        self._annotation_type = frames.dataset.annotation_type
        self.has_boxes = self._annotation_type == "boxes"
        self._anomaly_index = len(frames.dataset.classes)
        boxes = list(map(frames.get_boxes, indices))
        box_counts = np.array(list(map(len, boxes)))
        self._boxes, self._box_frames = np.concatenate(boxes), np.repeat(indices, box_counts)
        class_sizes = np.bincount(self._boxes[:, 0])[self._boxes[:, 0]]
        weights = class_sizes**-CLASS_BALANCE_EXPONENT / np.sqrt(box_counts.repeat(box_counts))
        self._cumulative_box_weights = np.cumsum(weights)
        self._good_indices = np.compress(box_counts == 0, indices)
        self._good_fraction = min(1.5 * np.mean(box_counts == 0), MAX_GOOD_FRACTION)
        self._difficulties = np.zeros(len(frames))
        self._hard_pixels = np.zeros((len(frames), 2), np.intp)

        self.feature_means = np.zeros(extractor.word_count, np.float32)
        batches = [self.draw_batch()[0] for _ in range(8)]
        cells = np.concatenate([batch.features[batch.is_valid > 0] for batch in batches])
        self.feature_means = cells.mean(axis=0).round()
        variances, axes = np.linalg.eigh(np.cov(cells.T))
        gains = WHITENED_DEVIATION / np.sqrt(variances + WHITENING_FLOOR**2)
        self.whitening = ((axes * gains) @ axes.T).astype(np.float32)

    def draw_batch(self) -> tuple[Batch, Sequence[CropSource]]:
        """Return a batch, and where each of its crops came from."""
        sources, crops = zip(*(self._draw_crop() for _ in range(CROP_COUNT)), strict=True)
        frames = [
            pad_to_multiple(crop.frame, CELL_SIZE, CellDetector.padding_mode) for crop in crops
        ]
        records = CpuEngine(1).compute_counts(self._extractor, frames)
        batch = Batch.allocate(CROP_COUNT, (CROP_SIDE // CELL_SIZE,) * 2)
        for index, (crop, words) in enumerate(zip(crops, records, strict=True)):
            targets = batch.select_crop(index, words.shape)
            np.subtract(encode_features(words, np.float32), self.feature_means, targets.features)
            write_targets(targets, crop, self.has_boxes)
        return batch, sources

    def record_scores(self, sources: Sequence[CropSource], scores: NDArray[np.floating]) -> None:
        """Remember where in each frame the defect-free `scores` of a batch were highest."""
        for (index, window), crop_scores in zip(sources, scores, strict=True):
            cell = np.unravel_index(crop_scores.argmax(), crop_scores.shape)
            probability = (1 + np.tanh(crop_scores[cell] / 2)) / 2
            self._difficulties[index] *= DIFFICULTY_DECAY
            if probability > self._difficulties[index]:
                self._difficulties[index] = probability
                self._hard_pixels[index] = window.origin + window.steps * CELL_SIZE * np.add(
                    cell, 0.5
                )

    def _draw_crop(self) -> tuple[CropSource, Crop]:
        rng, (index, target) = self._rng, self._draw_target()
        crop, window = augmentation.cut_crop(rng, self._frames[index], (CROP_SIDE,) * 2, target)
        if rng.random() < SUBTLE_DEFECT_PROBABILITIES[self._annotation_type]:
            for _ in range(rng.integers(MAX_SUBTLE_DEFECTS) + 1):
                crop = synthetic_defects.paint_subtle_defect(rng, crop)
        if len(self._boxes) and not self.has_boxes and rng.random() < PASTE_PROBABILITY:
            for _ in range(2):
                box_index = _draw_weighted_index(rng, self._cumulative_box_weights)
                source = self._frames[self._box_frames[box_index]]
                crop = synthetic_defects.paste_defect(rng, crop, source, self._boxes[box_index])
        crop = crop._replace(frame=augmentation.vary_camera(rng, crop.frame))
        if rng.random() < GROSS_DEFECT_PROBABILITY:
            crop = synthetic_defects.paint_gross_defect(rng, crop, self._anomaly_index)
        if rng.random() < STRIP_EDGE_PROBABILITY:
            crop = add_strip_edges(rng, crop, self._anomaly_index, self.has_boxes)
        return CropSource(index, window), crop

    def _draw_target(self) -> tuple[int, NDArray[np.integer] | None]:
        """Return a frame's index, and the pixel (y, x) that its crop must include, if any."""
        rng = self._rng
        if len(self._boxes) and rng.random() >= self._good_fraction:
            box_index = _draw_weighted_index(rng, self._cumulative_box_weights)
            _, x0, y0, x1, y1 = self._boxes[box_index]
            is_targeted = rng.random() < OBJECT_CROP_PROBABILITY
            target = rng.integers((y0, x0), (y1, x1)) if is_targeted else None
            return self._box_frames[box_index], target
        weights = np.cumsum(self._difficulties[self._good_indices])
        if weights[-1] and rng.random() < HARD_NEGATIVE_PROBABILITY:
            index = self._good_indices[_draw_weighted_index(rng, weights)]
            return index, self._hard_pixels[index]
        return rng.choice(self._good_indices), None


def _draw_weighted_index(rng: Generator, cumulative_weights: NDArray[np.float64]) -> int:
    return int(cumulative_weights.searchsorted(rng.random() * cumulative_weights[-1]))
