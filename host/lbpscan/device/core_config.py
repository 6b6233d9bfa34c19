"""The parameters that a bitstream fixes. The rest of a model is loaded as settings."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lbpscan.descriptors.descriptor import Accumulator, Descriptor, Histogram, Sum
from lbpscan.descriptors.extractor import Extractor
from lbpscan.descriptors.factors import Factor, Label
from lbpscan.errors import InputError

LANES = (1, 2, 4, 8, 16)
MAX_POINTS = 16
MAX_BINS = 1 << 20
MAX_SIDE = 0xFFFF
WORD_BITS = 32
ADDRESS_BITS = 24
# An address is a page and an offset. Page 0 holds registers, and each table has its own page.
PAGE_BITS = 16


class Settings(NamedTuple):
    """Values for consecutive addresses."""

    address: int
    values: NDArray[np.uint32]

    @classmethod
    def from_value(cls, address: int, value: int) -> Settings:
        """Return the setting that writes one `value`, in two's complement."""
        return cls(address, np.array([value]).astype(np.uint32))


@dataclass(frozen=True)
class CoreConfig:
    """The build parameters of a core.

    Attributes:
        descriptor: what the core accumulates.
        lanes: pixels per cycle, one of `LANES`.
        max_width: the maximum frame width in pixels, which sizes the line buffers.
        max_height: the maximum frame height, which sizes the counters and the frame store. Tile
            mode ignores it.
        label_capacity: the maximum label count of one learned table.

    Raises:
        InputError: the gateware does not support this combination.
    """

    descriptor: Descriptor
    lanes: int = 1
    max_width: int = 256
    max_height: int = 256
    label_capacity: int = 512

    def __post_init__(self) -> None:
        if reason := self._find_config_error():
            raise InputError(f"the gateware cannot run {self.descriptor.name}: {reason}")

    @classmethod
    def with_defaults(cls, descriptor: Descriptor, **overrides: int) -> CoreConfig:
        """Return a configuration for 4096x1024 frames, or 256x256 if it needs a frame store."""
        limits = {} if descriptor.means else {"max_width": 4096, "max_height": 1024}
        return cls(descriptor, **limits | overrides)

    @property
    def name(self) -> str:
        return self.descriptor.name

    @property
    def digest(self) -> str:
        return self.descriptor.digest

    @property
    def max_frame_height(self) -> int:
        return MAX_SIDE if self.descriptor.tile else self.max_height

    def count_levels(self, factor: Factor) -> int:
        """Return the number of values of `factor` that the core supports."""
        is_learned = isinstance(factor, Label) and factor.learned
        return min(factor.values.stop, self.label_capacity) if is_learned else factor.values.stop

    def get_capacity(self, accumulator: Accumulator) -> int:
        """Return the maximum number of record words of `accumulator`."""
        if isinstance(accumulator, Histogram):
            return math.prod(map(self.count_levels, accumulator.factors))
        return 1

    def get_region_shape(self, accumulator: Accumulator) -> tuple[int, int]:
        """Return the maximum rows and columns of centre pixels that one record covers."""
        if tile := self.descriptor.tile:
            return tile, tile
        margins = accumulator.margins
        return self.max_height - margins.rows, self.max_width - margins.columns

    def get_max_word(self, accumulator: Accumulator) -> int:
        """Return the maximum value of a word of `accumulator`."""
        centres = math.prod(self.get_region_shape(accumulator))
        if isinstance(accumulator, Histogram):
            return centres
        return accumulator.factors[0].values[-1] * (centres if isinstance(accumulator, Sum) else 1)

    @cached_property
    def word_bytes(self) -> int:
        """The size of a result word: the smallest that no accumulator can overflow."""
        return -(-max(map(self.get_max_word, self.descriptor.accumulators)).bit_length() // 8)

    @cached_property
    def table_pages(self) -> dict[tuple[int, Label], int]:
        """The page of each loaded table, by the index of its accumulator and its label."""
        tables = [
            (index, factor)
            for index, accumulator in enumerate(self.descriptor.accumulators)
            for factor in accumulator.factors
            if isinstance(factor, Label) and factor.learned
        ]
        return {table: page for page, table in enumerate(tables, start=1)}

    def build_settings(self, extractor: Extractor) -> list[Settings]:
        """Return the settings to load before the first frame; empty without learned labels.

        Register i is the last bin in use of accumulator i. A table entry is a label times its
        stride.
        """
        blocks = []
        for (index, label), page in self.table_pages.items():
            histogram = self.descriptor.accumulators[index]
            stride = extractor.get_strides(histogram)[histogram.factors.index(label)]
            blocks.append(Settings(page << PAGE_BITS, extractor.tables[label] * np.uint32(stride)))
        last_bins = Settings(0, np.array(extractor.sizes, np.uint32) - np.uint32(1))
        return [last_bins, *blocks] if blocks else []

    def find_incompatibility(self, extractor: Extractor) -> str | None:
        """Return the reason that the core cannot run `extractor`, or None if it can."""
        if extractor.descriptor.digest != self.descriptor.digest:
            return f"it was built for {self.descriptor.name}, not {extractor.descriptor.name}"
        if (required_labels := count_required_labels(extractor)) > self.label_capacity:
            return f"its label_capacity is {self.label_capacity}; the model needs {required_labels}"
        return None

    def check_size(self, height: int, width: int) -> None:
        """Raise InputError if a frame of this size is too small or too large for the core."""
        self.descriptor.check_size(height, width)
        if width > self.max_width or height > self.max_frame_height:
            raise InputError(
                f"an image of {width}x{height} pixels is over the gateware's limit of "
                f"{self.max_width}x{self.max_frame_height}: crop it, use --device cpu, "
                "or build with a larger --max-width and --max-height"
            )

    def _find_config_error(self) -> str | None:
        descriptor = self.descriptor
        min_height, min_width = descriptor.min_frame_shape
        if self.lanes not in LANES:
            return f"it takes {', '.join(map(str, LANES))} lanes, not {self.lanes}"
        if not (
            min_width <= self.max_width <= MAX_SIDE and min_height <= self.max_height <= MAX_SIDE
        ):
            return f"set a frame limit from {min_width}x{min_height} to {MAX_SIDE}x{MAX_SIDE}"
        for label in descriptor.nodes:
            if isinstance(label, Label) and label.points > MAX_POINTS:
                return (
                    f"a ring of {label.points} neighbours needs a table of 2^{label.points} "
                    f"labels; use at most {MAX_POINTS} neighbours, or --device cpu"
                )
        if any(self.label_capacity < label.points + 2 for label in descriptor.learned_labels):
            return f"{self.label_capacity} labels are fewer than riu2 needs; raise --label-capacity"
        if descriptor.tile and descriptor.means:
            return "a whole-frame mean is not defined on an endless strip; use --device cpu"
        if descriptor.tile and descriptor.tile < self.lanes:
            return f"a tile is narrower than {self.lanes} lanes; use fewer lanes"
        if (bin_count := max(map(self.get_capacity, descriptor.accumulators))) > MAX_BINS:
            return (
                f"{bin_count} bins are more than {MAX_BINS}; use a smaller scheme, or --device cpu"
            )
        if self.word_bytes * 8 > WORD_BITS:
            return f"a sum could overflow {WORD_BITS} bits; lower --max-width or --max-height"
        return None


def count_required_labels(extractor: Extractor) -> int:
    """Return the minimum `label_capacity` for the tables of `extractor`."""
    return max(map(extractor.count_levels, extractor.descriptor.learned_labels), default=0)
