"""Converts a false-reject rate into a threshold on scores, for frames of any size."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from lbpscan.errors import InputError

DEFAULT_REJECT_RATE = 0.05
MIN_THRESHOLD = -3.0  # a cell that is defect-free at odds of 20 to 1 rejects no frame
BOX_MIN_THRESHOLD = -1.5  # below it, the cells around an object give boxes of their own
TAIL_SAMPLE_COUNT = 20
TAIL_SAFETY_FACTOR = 1.25  # underestimating the tail costs more than overestimating it


class ThresholdCalibration(NamedTuple):
    """The distribution of the highest score on defect-free surface, from held-out frames.

    Attributes:
        max_scores: Each held-out frame's highest defect-free score, in descending order.
        tail_scale: Beyond the highest, scores become e times rarer with each step of this size.
        frame_area: The pixels in a training frame; None if the threshold ignores frame size.
        coverage: The mean fraction of a held-out frame that is defect-free.
        good_frame_count: How many of those frames have no defect at all; None if not recorded.
        min_threshold: The lowest threshold, whatever the rate.
    """

    max_scores: Sequence[float]
    tail_scale: float
    frame_area: float | None = None
    coverage: float = 1.0
    good_frame_count: int | None = None
    min_threshold: float = MIN_THRESHOLD

    @classmethod
    def from_samples(cls, samples: Sequence[NDArray[np.float64]], **attributes: Any) -> Self:
        """Calibrate on the scores of the defect-free tiles of each held-out frame."""
        tail = np.sort(np.concatenate(samples))[-TAIL_SAMPLE_COUNT:]
        max_scores = sorted((float(scores.max()) for scores in samples), reverse=True)
        return cls(max_scores, TAIL_SAFETY_FACTOR * float(tail.mean() - tail[0]), **attributes)

    def compute_rank(self, reject_rate: float, area: float = 0) -> float:
        """Return the rank among `max_scores` of the threshold for frames of `area` pixels.

        A new sample exceeds the k-th highest of n with probability k / (n + 1). A frame larger
        than a sample counts as several independent ones. A rank under 1 needs extrapolation.
        """
        sample_count = max(area / self.frame_area, 1) / self.coverage if self.frame_area else 1
        if sample_count != 1:
            reject_rate = -math.expm1(math.log1p(-reject_rate) / sample_count)
        return (len(self.max_scores) + 1) * reject_rate

    def compute_threshold(self, reject_rate: float, area: float = 0) -> float:
        """Return the score that `reject_rate` of defect-free frames of `area` pixels exceed."""
        rank = self.compute_rank(reject_rate, area)
        if rank < 1:
            threshold = self.max_scores[0] - self.tail_scale * math.log(rank)
            return round(max(threshold, self.min_threshold), 2)
        return max(self.max_scores[int(rank) - 1], self.min_threshold)

    def serialize(self) -> dict[str, Any]:
        return dict(zip(_SERIALIZED_NAMES, self, strict=True))

    @classmethod
    def deserialize(cls, fields: dict[str, Any]) -> Self:
        return cls(*(fields[name] for name in _SERIALIZED_NAMES if name in fields))


_SERIALIZED_NAMES = "worst", "decay", "frame_area", "coverage", "good_frames", "floor"


def validate_fraction(name: str, value: float) -> float:
    """Return `value`. Raise InputError, naming the parameter, unless it is between 0 and 1."""
    if not 0 < value < 1:
        raise InputError(f"{name} must be between 0 and 1, exclusive, got {value}")
    return value
