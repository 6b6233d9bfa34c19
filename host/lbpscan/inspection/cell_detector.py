"""The detector that training produces: a network over 8x8 cells, and a decoder for its outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, Self

import numpy as np

from lbpscan.descriptors.cells import CELL_SIZE
from lbpscan.descriptors.descriptor import Counts
from lbpscan.descriptors.tiles import TILE_SIZES
from lbpscan.inspection.chunks import Chunk, PaddingMode
from lbpscan.inspection.defects import ANOMALY_LABEL, DefectDecoder, Outputs
from lbpscan.inspection.scanner import Scorer, Scores
from lbpscan.network.architecture import (
    FEATURE_COUNT,
    SCORE_CHANNEL,
    Architecture,
    Layer,
    Operation,
)
from lbpscan.network.network import MAX_EXACT_SUM, Network, Parameters
from lbpscan.persistence.archive import ArchiveReader, ArraySpec, DamagedModelError, ModelState

MAX_LAYERS, MAX_CHANNELS, MAX_STRIDE = 32, 256, 32  # in a model file

_SERIALIZED_OPERATIONS = {
    "1x1": Operation.POINTWISE,
    "3x3": Operation.CONVOLUTION,
    "down": Operation.DOWNSAMPLE,
    "up": Operation.UPSAMPLE,
}


@dataclass(frozen=True, eq=False)
class CellDetector:
    """A `Detector`. If `has_boxes`, it was trained on boxes, and scores peak at their centres."""

    padding_mode: ClassVar[PaddingMode] = "edge"
    cell_size: ClassVar[int] = CELL_SIZE

    network: Network
    has_boxes: bool
    tile: int
    has_learned_edges: bool = True

    def create_scorer(self) -> Scorer:
        from lbpscan.inspection.network_stream import NetworkStream  # imports Numba

        get_stream = cache(partial(NetworkStream, self.network))  # a strip has one width

        def score_chunk(chunk: Chunk, counts: Counts) -> Outputs:
            words = counts if chunk.is_first else counts[1:]
            outputs = get_stream(counts.shape[1]).push_rows(words, chunk.is_last)
            round_scores(outputs[..., SCORE_CHANNEL])
            return outputs

        return score_chunk

    def create_decoder(
        self, classes: Sequence[str], threshold: float, level: float, width: int
    ) -> DefectDecoder:
        from lbpscan.inspection.decoders import BoxDecoder, RegionDecoder  # imports Numba

        decoder_class = BoxDecoder if self.has_boxes else RegionDecoder
        return decoder_class((*classes, ANOMALY_LABEL), threshold, width)

    def serialize_state(self) -> ModelState:
        names = {operation: name for name, operation in _SERIALIZED_OPERATIONS.items()}
        layers = [
            (names[layer.operation], layer.channel_count, layer.shortcut)
            for layer in self.network.architecture.layers
        ]
        arrays = {}
        for index, parameters in enumerate(self.network.parameters):
            arrays[f"weights{index}"], arrays[f"biases{index}"] = parameters
        fields = {
            "layers": layers,
            "boxes": self.has_boxes,
            "edges": self.has_learned_edges,
            "tile": self.tile,
        }
        return ModelState("detector", fields, arrays)

    @staticmethod
    def list_arrays(archive: ArchiveReader) -> list[ArraySpec]:
        shapes = _read_architecture(archive).weight_shapes
        specs = [ArraySpec("example_inputs", ("examples", shapes[-1][1]))]
        for index, shape in enumerate(shapes):
            specs.append(ArraySpec(f"weights{index}", shape, np.int8))
            specs.append(ArraySpec(f"biases{index}", shape[1:], np.int32))
        return specs

    @classmethod
    def deserialize_state(cls, archive: ArchiveReader, arrays: dict[str, Any]) -> Self:
        architecture, fields = _read_architecture(archive), archive.fields
        parameters = [
            Parameters(arrays[f"weights{index}"], arrays[f"biases{index}"])
            for index in range(len(architecture.layers))
        ]
        network = Network(architecture, parameters)
        if network.max_sum >= MAX_EXACT_SUM:
            raise DamagedModelError(f"a layer's sum can reach {network.max_sum}, over 24 bits")
        if architecture.class_count - len(fields["classes"]) not in (0, 1):
            raise DamagedModelError(f"the network has {architecture.class_count} class outputs")
        if fields["tile"] not in TILE_SIZES or archive.extractor.descriptor.tile != CELL_SIZE:
            raise DamagedModelError(f"tile must be one of {TILE_SIZES}, got {fields['tile']!r}")
        if (word_count := archive.extractor.word_count) != FEATURE_COUNT:
            raise DamagedModelError(f"a cell must have {FEATURE_COUNT} words, got {word_count}")
        return cls(network, bool(fields["boxes"]), fields["tile"], bool(fields["edges"]))


def round_scores(scores: Scores) -> Scores:
    """Round `scores` in place to the precision at which they are reported and compared."""
    return scores.round(2, out=scores)


def _read_architecture(archive: ArchiveReader) -> Architecture:
    rows = archive.fields["layers"]
    if len(rows) > MAX_LAYERS or not all(0 < row[1] <= MAX_CHANNELS for row in rows):
        raise DamagedModelError(
            f"a network has at most {MAX_LAYERS} layers, of 1 to {MAX_CHANNELS} channels"
        )
    architecture = Architecture(
        tuple(Layer(_SERIALIZED_OPERATIONS[name], *sizes) for name, *sizes in rows)
    )
    if min(architecture.strides) < 1 or architecture.strides[-1] != 1:
        raise DamagedModelError("the network's outputs are not on the grid of cells")
    if max(architecture.strides) > MAX_STRIDE:
        raise DamagedModelError(f"a layer's stride is over {MAX_STRIDE} cells")
    shapes = [(row[1], stride) for row, stride in zip(rows, architecture.strides, strict=True)]
    for index, shortcut in enumerate(layer.shortcut for layer in architecture.layers):
        if not (shortcut is None or (0 <= shortcut < index and shapes[shortcut] == shapes[index])):
            raise DamagedModelError(
                f"the shortcut of layer {index} must be an earlier layer of the same shape, "
                f"got {shortcut!r}"
            )
    return architecture
