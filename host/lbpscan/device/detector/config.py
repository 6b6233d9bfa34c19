"""The parameters that a detector's bitstream fixes. Weights and thresholds are settings."""

import hashlib
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from lbpscan.descriptors.cells import CELL_SIZE, build_cells
from lbpscan.device.core_config import MAX_SIDE, PAGE_BITS, Settings
from lbpscan.device.detector.plan import LayerPlan, plan_layers
from lbpscan.device.detector.records import OUTPUT_BITS, SCORE_BITS
from lbpscan.device.detector.registers import Register, get_parameter_pages
from lbpscan.errors import InputError
from lbpscan.network.architecture import (
    ACTIVATION_MAX,
    CLASS_CHANNELS,
    FEATURE_COUNT,
    OUTPUT_SHIFT,
    SCORE_CHANNEL,
    TRUNKS,
    Architecture,
    Layer,
    ModelSize,
    Operation,
)
from lbpscan.network.network import Network, Parameters, pad_array

FORMAT_VERSION = 1  # of the settings and the records; part of the digest

# The network's cycles for each cell, by the number of lanes. A pass over 16 outputs takes 17.
CELL_CYCLES = {1: 64, 2: 34, 4: 17}
DEFAULT_MAX_CLASSES = 10  # with the score, the distances and `anomaly`, 16 outputs
MAX_CLASSES = 122
MIN_WIDTH = 16
PIPELINE_LINES = 40  # a row of the coarsest level takes 32 lines, and the layers are staggered


@dataclass(frozen=True)
class DetectorConfig:
    """The build parameters of an on-chip detector.

    Attributes:
        model_size: the size of the models that it runs.
        max_classes: the most trained classes, not counting `anomaly`.
        lanes: pixels per cycle at the input. It also sets the network's rate, by `CELL_CYCLES`.
        max_width: the maximum line width in pixels, which sizes every buffer.

    Raises:
        InputError: a parameter is out of range.
    """

    model_size: ModelSize = "default"
    max_classes: int = DEFAULT_MAX_CLASSES
    lanes: int = 1
    max_width: int = 4096

    word_bytes: ClassVar[int] = OUTPUT_BITS // 8
    max_frame_height: ClassVar[int] = MAX_SIDE  # of one frame; a strip joins any number

    def __post_init__(self) -> None:
        for name, value, is_valid, legal_values in (
            ("model size", self.model_size, self.model_size in TRUNKS, "'default' or 'small'"),
            ("--lanes", self.lanes, self.lanes in CELL_CYCLES, "1, 2 or 4"),
            (
                "--max-classes",
                self.max_classes,
                1 <= self.max_classes <= MAX_CLASSES,
                f"from 1 to {MAX_CLASSES}",
            ),
            (
                "--max-width",
                self.max_width,
                MIN_WIDTH <= self.max_width <= MAX_SIDE,
                f"from {MIN_WIDTH} to {MAX_SIDE}",
            ),
        ):
            if not is_valid:
                raise InputError(f"the detector's {name} must be {legal_values}, got {value!r}")

    @classmethod
    def from_network(cls, network: Network, **overrides: Any) -> Self:
        """Return the default configuration that runs `network`, with the fields in `overrides`."""
        architecture = network.architecture
        max_classes = max(DEFAULT_MAX_CLASSES, architecture.class_count - 1)
        return cls(architecture.model_size, **{"max_classes": max_classes} | overrides)

    @property
    def name(self) -> str:
        return f"detector:{self.model_size}"

    @cached_property
    def architecture(self) -> Architecture:
        """The layers on the chip. Many classes narrow a model's head, but not this one."""
        trunk, class_count = TRUNKS[self.model_size], self.max_classes + 1
        head_length = len(Architecture.from_size(self.model_size, class_count).layers) - len(trunk)
        hidden = Layer(Operation.POINTWISE, trunk[-1].channel_count)
        output = Layer(Operation.POINTWISE, CLASS_CHANNELS.start + class_count)
        return Architecture((*trunk, *[hidden] * (head_length - 1), output))

    @cached_property
    def plans(self) -> list[LayerPlan]:
        return plan_layers(self.architecture, self.lanes, CELL_CYCLES[self.lanes])

    @property
    def output_count(self) -> int:
        """The outputs of each cell. Those beyond a model's own are 0."""
        return self.architecture.layers[-1].channel_count

    @property
    def column_count(self) -> int:
        """The cells in a line of `max_width` pixels."""
        return -(-self.max_width // CELL_SIZE)

    @property
    def reject_delay_lines(self) -> int:
        """The lines from the top of a row of cells to its verdict on the reject pin."""
        return self.architecture.lookahead_lines + PIPELINE_LINES

    @cached_property
    def digest(self) -> str:
        """A hash of all that gives the settings and the results their meaning."""
        layers = [
            (*layer.operation.value, layer.channel_count, layer.shortcut, plan.beats_per_pass)
            for layer, plan in zip(self.architecture.layers, self.plans, strict=True)
        ]
        text = repr((FORMAT_VERSION, build_cells().digest, layers))
        return hashlib.sha256(text.encode()).hexdigest()[:16]

    def find_incompatibility(self, network: Network) -> str | None:
        """Return the reason that the detector cannot run `network`, or None if it can."""
        architecture = network.architecture
        if architecture.model_size != self.model_size:
            return f"its model size is {self.model_size}, and the model's {architecture.model_size}"
        if (class_count := architecture.class_count - 1) > self.max_classes:
            return f"it takes {self.max_classes} classes, and the model has {class_count}"
        if len(architecture.layers) != len(self.architecture.layers) or any(
            (layer.operation, layer.shortcut) != (limit.operation, limit.shortcut)
            or layer.channel_count > limit.channel_count
            for layer, limit in zip(architecture.layers, self.architecture.layers, strict=True)
        ):
            return "its layers differ from the model's"
        weights, biases = (abs(array.astype(np.int64)) for array in network.parameters[-1])
        bounds = ACTIVATION_MAX * weights.sum(axis=0) + biases >> OUTPUT_SHIFT
        if bounds[SCORE_CHANNEL] + 1 >> SCORE_BITS - 1 or bounds.max() >> OUTPUT_BITS - 1:
            return f"the model's outputs can reach {bounds.max()}, which overflows its words"
        return None

    def check_size(self, height: int, width: int) -> None:
        """Raise InputError if a frame of this size is too small or too large for the detector."""
        if not (MIN_WIDTH <= width <= self.max_width and 1 <= height <= MAX_SIDE):
            raise InputError(
                f"the detector takes lines of {MIN_WIDTH} to {self.max_width} pixels, got an "
                f"image of {width}x{height}: crop it, use --device cpu, or build with a larger "
                "--max-width"
            )

    def build_settings(self, network: Network) -> list[Settings]:
        """Return the blocks that load a compatible `network`. The last writes their checksum."""
        blocks = [
            Settings(page << PAGE_BITS, words)
            for index, (plan, parameters) in enumerate(
                zip(self.plans, self._arrange_parameters(network), strict=True)
            )
            for page, words in zip(
                get_parameter_pages(index), plan.encode_parameters(parameters), strict=True
            )
        ]
        checksum = zlib.crc32(np.concatenate([block.values for block in blocks]).astype("<u4").data)
        return [*blocks, Settings.from_value(Register.CHECKSUM, checksum)]

    def _arrange_parameters(self, network: Network) -> Iterator[Parameters]:
        """Yield each layer's parameters with zeros for unused channels, and rows in input order."""
        input_count = FEATURE_COUNT
        for layer, (weights, biases) in zip(
            self.architecture.layers, network.parameters, strict=True
        ):
            area, subpixels = layer.operation.kernel_size**2, layer.operation.upsampling**2
            weights = pad_array(
                weights.reshape(area, len(weights) // area, subpixels, -1),
                (area, input_count, subpixels, layer.channel_count),
            )
            if layer.operation is Operation.CONVOLUTION:  # a beat is one channel's 3x3 window
                weights = weights.swapaxes(0, 1)
            biases = pad_array(biases.reshape(subpixels, -1), weights.shape[2:])
            yield Parameters(weights.reshape(area * input_count, -1), biases.ravel())
            input_count = layer.channel_count
