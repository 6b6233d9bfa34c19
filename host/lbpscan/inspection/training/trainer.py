"""Trains an inspection model: holds frames out, fits the network, then sets the threshold."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from lbpscan.acquisition.flat_field import FlatField
from lbpscan.acquisition.monitor import measure_training_frame
from lbpscan.data.annotations import DetectionDataset, create_detection_dataset
from lbpscan.data.images import ImageLike
from lbpscan.descriptors import Extractor, parse_descriptor
from lbpscan.descriptors.descriptor import Frame
from lbpscan.engines.cpu import CpuEngine
from lbpscan.errors import InputError
from lbpscan.inspection.cell_detector import CellDetector
from lbpscan.inspection.chunks import StripChunker
from lbpscan.inspection.defects import ANOMALY_LABEL, Outputs
from lbpscan.inspection.model import InspectionModel
from lbpscan.inspection.threshold import BOX_MIN_THRESHOLD, validate_fraction
from lbpscan.inspection.training.batches import BatchSampler
from lbpscan.inspection.training.calibration import (
    calibrate_threshold,
    find_outliers,
    select_default_rate,
    summarize_scores,
)
from lbpscan.inspection.training.examples import ExampleCollector
from lbpscan.inspection.training.frames import TrainingFrames
from lbpscan.inspection.training.holdout import compute_signature, select_holdout
from lbpscan.network.architecture import Architecture, ModelSize
from lbpscan.progress import track_progress

# Steps grow with the data up to a limit. Box regression converges the most slowly.
MIN_STEPS, STEPS_PER_MEGAPIXEL = 200, 250
MAX_STEPS = {"good": 2000, "masks": 4000, "boxes": 11_000}
# The threshold without defect-free frames. With boxes, confidence includes the expected IoU.
BOX_MIN_CONFIDENCE, MASK_MIN_CONFIDENCE = 0.3, 0.5


@dataclass(frozen=True)
class InspectionOptions:
    """The options of `train_detector`. `train_inspection` documents each."""

    descriptor: str | None = None
    reject: float | None = None
    model_size: ModelSize = "default"
    flat_field: FlatField | None = None
    seed: int = 0


def train_inspection(
    frames: Iterable[ImageLike],
    masks: Iterable[ArrayLike] | None = None,
    *,
    classes: Sequence[str] | None = None,
    descriptor: str | None = None,
    reject: float | None = None,
    model_size: ModelSize = "default",
    flat_field: FlatField | None = None,
    bit_depth: int | None = None,
    seed: int = 0,
) -> InspectionModel:
    """Train a model that finds defects in whole frames.

    Args:
        frames: The training frames.
        masks: For each frame, 0 on defect-free surface and i + 1 on `classes[i]`. Without masks,
            every frame is defect-free, and whatever differs from them is an `anomaly`.
        classes: The names of the mask values from 1.
        descriptor: `tiles:SIZE` sets the side of the tiles in `FrameResult.scores` (32).
        reject: The fraction of defect-free frames that may be rejected (0.05).
        model_size: `default`, or `small` for a third of the arithmetic.
        flat_field: A correction to apply to every frame, in training and in inspection.
        bit_depth: How many bits of a 16-bit frame the camera fills.
        seed: Seeds all that is random.

    Raises:
        InputError: An option is out of range, or the frames cannot be trained on.
    """
    dataset = create_detection_dataset(frames, masks, classes=classes, bit_depth=bit_depth)
    return train_detector(
        dataset, InspectionOptions(descriptor, reject, model_size, flat_field, seed)
    )


def train_detector(
    dataset: DetectionDataset, options: InspectionOptions | None = None
) -> InspectionModel:
    """Train an inspection model on the training frames of `dataset`; see `train_inspection`."""
    options = options or InspectionOptions()
    tile, dataset = _validate_options(options), dataset.select_training_frames()
    architecture = Architecture.from_size(options.model_size, len(dataset.classes) + 1)
    for entry in dataset.entries:
        if min(entry.shape) < tile:
            raise InputError(f"{entry.name} is smaller than a tile of {tile}x{tile}: leave it out")
    frames, rng = TrainingFrames(dataset, options.flat_field), np.random.default_rng(options.seed)
    measures, signatures = zip(
        *(
            (measure_training_frame(annotated.frame), compute_signature(annotated.frame))
            for annotated in track_progress(frames, "Reading")
        ),
        strict=True,
    )
    holdout = select_holdout(rng, dataset.entries, np.array(signatures))

    from lbpscan.inspection.training.optimizer import fit_network  # imports JAX

    extractor = Extractor(parse_descriptor("cells"))
    indices = sorted(set(range(len(frames))).difference(*holdout))

    sampler = BatchSampler(extractor, frames, indices, rng)
    network = fit_network(architecture, sampler, _count_steps(dataset), rng)
    detector = CellDetector(network, sampler.has_boxes, tile)

    collector, scores = ExampleCollector(dataset.classes), {}
    for index in track_progress(rng.permutation(len(frames)).tolist(), "Calibrating"):
        annotated = frames[index]
        outputs = _compute_outputs(extractor, detector, annotated.frame)
        collector.add_frame(annotated, outputs)
        scores[index] = summarize_scores(dataset.entries[index], annotated.mask, outputs[..., 0])
    frame_scores = [scores[index] for index in range(len(frames))]
    outliers = find_outliers(frame_scores)
    calibration = calibrate_threshold(frame_scores, holdout, outliers)
    if calibration and sampler.has_boxes:
        calibration = calibration._replace(min_threshold=BOX_MIN_THRESHOLD)

    reject = calibration and (options.reject or select_default_rate(frame_scores, calibration))
    min_confidence = BOX_MIN_CONFIDENCE if sampler.has_boxes else MASK_MIN_CONFIDENCE
    return InspectionModel(
        extractor=extractor,
        classes=dataset.classes or (ANOMALY_LABEL,),
        reject=reject,
        min_confidence=None if reject else min_confidence,
        detector=detector,
        calibration=calibration,
        examples=collector.examples,
        measures=np.array(measures),
        bit_depth=dataset.bit_depth,
        is_flat_field_corrected=options.flat_field is not None,
        suspect_frames=tuple(dataset.entries[n].name for n in outliers if frame_scores[n].is_good),
    )


def _validate_options(options: InspectionOptions) -> int:
    """Return the tile size that `options.descriptor` selects."""
    if options.reject is not None:
        validate_fraction("reject", options.reject)
    if options.seed < 0:
        raise InputError(f"seed must be 0 or more, got {options.seed}")
    descriptor = parse_descriptor(options.descriptor or "tiles")
    if descriptor.tile is None:
        raise InputError(
            f"{descriptor.name} describes whole images and cannot locate defects: "
            "leave out --descriptor, or use tiles:SIZE"
        )
    return (
        descriptor.tile if descriptor.family == "tiles" else _validate_options(InspectionOptions())
    )


def _count_steps(dataset: DetectionDataset) -> int:
    megapixels = sum(math.prod(entry.shape) for entry in dataset.entries) / 1e6
    step_count = MIN_STEPS + round(STEPS_PER_MEGAPIXEL * megapixels)
    return min(step_count, MAX_STEPS[dataset.annotation_type])


def _compute_outputs(extractor: Extractor, detector: CellDetector, frame: Frame) -> Outputs:
    chunker = StripChunker(detector.cell_size, frame.shape[1], detector.padding_mode)
    chunks, score_chunk = list(chunker.cut_chunks(frame, is_last=True)), detector.create_scorer()
    records = CpuEngine().compute_counts(extractor, (chunk.pixels for chunk in chunks))
    return np.concatenate(list(map(score_chunk, chunks, records, strict=True)))
