"""Inference for the inspection models of file versions 1 and 2, which score whole tiles.

Their network embeds each tile, then applies dense layers to its 3x3 neighbourhood. It computes in
fixed point, so that no float32 sum is rounded and scores do not depend on the BLAS.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any, ClassVar, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray
from threadpoolctl import ThreadpoolController

from lbpscan.descriptors import Extractor
from lbpscan.descriptors.descriptor import Counts, Histogram, Sum
from lbpscan.inspection.chunks import Chunk, PaddingMode
from lbpscan.inspection.defects import Cells, Defect, Outputs, classify_defect
from lbpscan.inspection.scanner import Scorer
from lbpscan.network.network import Parameters
from lbpscan.persistence.archive import ArchiveReader, ArraySpec, DamagedModelError, ModelState

Floats = NDArray[np.float32]

ACTIVATION_SCALE, ACTIVATION_MAX = 16, 511
LAYER_WIDTHS = 32, 64, 32
BAND_TILES = 512  # tiles evaluated at once, which keeps the neighbourhoods in cache


@dataclass(frozen=True, eq=False)
class TileDetector:
    """A `Detector`. A tile's outputs are its score, its class logits, and its network inputs."""

    padding_mode: ClassVar[PaddingMode] = "symmetric"
    has_learned_edges: ClassVar[bool] = False

    extractor: Extractor
    tile: int
    feature_means: Floats
    feature_scales: Floats
    layers: Sequence[Parameters]

    @property
    def cell_size(self) -> int:
        return self.tile

    def create_scorer(self) -> Scorer:
        context: Floats | None = None  # the last row that was scored, and the row below it

        def score_chunk(chunk: Chunk, counts: Counts) -> Outputs:
            nonlocal context
            rows = self._compute_inputs(counts, chunk.is_first)
            inputs = np.concatenate((rows[:1] if context is None else context, rows))
            if chunk.is_last:
                inputs = np.concatenate((inputs, inputs[-1:]))
            context = inputs[-2:]
            return np.concatenate((self._compute_logits(inputs), inputs[1:-1]), axis=-1)

        return score_chunk

    def create_decoder(
        self, classes: Sequence[str], threshold: float, level: float, width: int
    ) -> _TileDecoder:
        return _TileDecoder(classes, threshold, level, width, self.tile)

    def serialize_state(self) -> ModelState:
        arrays = {"mean": self.feature_means, "spread": self.feature_scales}
        for index, parameters in enumerate(self.layers):
            arrays[f"weights{index}"], arrays[f"biases{index}"] = parameters
        return ModelState("inspection", {"layers": len(self.layers)}, arrays)

    @staticmethod
    def list_arrays(archive: ArchiveReader) -> list[ArraySpec]:
        word_count = archive.extractor.word_count
        specs = [ArraySpec(name, (word_count,)) for name in ("mean", "spread")]
        specs.append(ArraySpec("example_inputs", ("examples", word_count)))
        widths = word_count, *LAYER_WIDTHS, 1 + len(archive.fields["classes"])
        for index, (input_count, output_count) in enumerate(pairwise(widths)):
            shape = input_count * (9 if index == 1 else 1), output_count
            specs += [ArraySpec(f"weights{index}", shape), ArraySpec(f"biases{index}", shape[1:])]
        return specs

    @classmethod
    def deserialize_state(cls, archive: ArchiveReader, arrays: dict[str, Any]) -> Self:
        if not (tile := archive.extractor.descriptor.tile):
            raise DamagedModelError(f"{archive.extractor.descriptor.name} has no tiles")
        layers = [
            Parameters(arrays[f"weights{index}"], arrays[f"biases{index}"])
            for index in range(len(LAYER_WIDTHS) + 1)
        ]
        return cls(archive.extractor, tile, arrays["mean"], arrays["spread"], layers)

    def _compute_inputs(self, counts: Counts, is_first: bool) -> Floats:
        """Return the standardised square roots of the words, without a chunk's repeated row."""
        words = (counts if is_first else counts[1:]).astype(np.float32)
        row_gains, column_gains = self._border_gains
        words[:, 0] *= column_gains
        if is_first:
            words[0] *= row_gains
        inputs = np.sqrt(words, out=words) - self.feature_means
        inputs *= ACTIVATION_SCALE / self.feature_scales
        return _round_activations(inputs, -ACTIVATION_MAX)

    # The products are small: BLAS threads would gain little, and would spin on the engine's cores.
    @ThreadpoolController().wrap(limits=1, user_api="blas")
    def _compute_logits(self, inputs: Floats) -> Outputs:
        """Return the logits of all rows but the first and last, which serve as neighbours."""
        embedding, *hidden, output = self._fixed_point_layers
        embedded = _round_activations(_apply_layer(embedding, inputs))
        padded = np.concatenate((embedded[:, :1], embedded, embedded[:, -1:]), axis=1)
        logits = np.empty((len(inputs) - 2, inputs.shape[1], len(output.biases)))
        band_rows = max(BAND_TILES // inputs.shape[1], 1)
        for top in range(0, len(logits), band_rows):
            windows = sliding_window_view(
                padded[top : top + band_rows + 2], (3, 3, padded.shape[2])
            )
            activations = windows.reshape(*windows.shape[:2], -1)
            for layer in hidden:
                activations = _round_activations(_apply_layer(layer, activations))
            logits[top : top + band_rows] = _apply_layer(output, activations)
        return (logits / ACTIVATION_SCALE).round(2)

    @cached_property
    def _border_gains(self) -> Floats:
        """Factors that compensate for the centres that the first row and column of tiles lack."""
        margins = [
            (accumulator.margins.rows, accumulator.margins.columns)
            if isinstance(accumulator, Histogram | Sum)
            else (0, 0)
            for accumulator in self.extractor.descriptor.accumulators
        ]
        centre_counts = np.maximum(self.tile - np.repeat(margins, self.extractor.sizes, 0).T, 1)
        return (self.tile / centre_counts).astype(np.float32)

    @cached_property
    def _fixed_point_layers(self) -> list[Parameters]:
        return [_round_layer(weights, ACTIVATION_SCALE * biases) for weights, biases in self.layers]


def _round_layer(weights: Floats, biases: Floats) -> Parameters:
    """Round each unit's weights to a power of two so coarse that its sum fits in 24 bits."""
    max_sums = ACTIVATION_MAX * abs(weights).sum(axis=0, dtype=np.float64) + abs(biases)
    steps = np.ldexp(1.0, np.frexp(1.1 * max_sums)[1] - 24)  # 10 % of headroom for the rounding
    return Parameters(
        *((np.rint(array / steps) * steps).astype(np.float32) for array in (weights, biases))
    )


def _apply_layer(layer: Parameters, inputs: Floats) -> Floats:
    outputs = inputs.reshape(-1, len(layer.weights)) @ layer.weights
    outputs += layer.biases
    return outputs.reshape(*inputs.shape[:-1], len(layer.biases))


def _round_activations(values: Floats, minimum: int = 0) -> Floats:
    return np.clip(np.rint(values, out=values), minimum, ACTIVATION_MAX, out=values)


class _TileDecoder:
    """A defect is a connected region of tiles over `level`, one of them over `threshold`."""

    def __init__(
        self, classes: Sequence[str], threshold: float, level: float, width: int, tile: int
    ) -> None:
        from lbpscan.inspection.regions import RegionLabeler  # imports Numba

        self._classes, self._threshold, self._level = classes, threshold, level
        self._width, self._tile, self._labeler = width, tile, RegionLabeler()

    @property
    def completed_row_count(self) -> int:
        return self._labeler.row_count - 1

    def push_cells(
        self, cells: Cells, row_count: int, line_count: int, is_last: bool
    ) -> list[Defect]:
        return [
            self._describe_region(region, line_count)
            for region in self._labeler.push_cells(cells, row_count, is_last)
            if region.outputs[:, 0].max() > self._threshold
        ]

    def _describe_region(self, region: Cells, line_count: int) -> Defect:
        scores, class_logits, inputs = np.split(region.outputs, [1, 1 + len(self._classes)], axis=1)
        peak, weights = scores.argmax(), scores[:, 0] - self._level
        score = float(scores[peak, 0])
        mean_logits = weights @ class_logits / weights.sum()
        label, confidence = classify_defect(self._classes, mean_logits, score)
        starts = self._tile * np.column_stack((region.columns, region.rows))
        stops = np.minimum(starts + self._tile, (self._width, line_count))
        (x0, y0), (x1, y1) = starts.min(axis=0).tolist(), stops.max(axis=0).tolist()
        x, y = (starts[peak] + self._tile // 2).tolist()
        area = int((stops - starts).prod(axis=1).sum())
        return Defect(label, score, confidence, (x0, y0, x1, y1), area, (y, x), inputs[peak].copy())
