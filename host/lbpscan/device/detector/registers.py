"""The detector's settings: registers in page 0, then two pages for each layer's parameters."""

from dataclasses import dataclass
from enum import IntEnum

from lbpscan.device.core_config import MAX_SIDE, Settings


class Register(IntEnum):
    """Addresses in page 0. All but JOIN and CHECKSUM are described in `Options`."""

    # Write 1, and frames of one width are joined into a strip. Writing 0 ends the strip after the
    # latest frame that has started; while it is 0, each frame is a strip of its own.
    JOIN = 0
    # Write the CRC-32 of the parameters after the last of them. The board reports the CRC of what
    # it received, and flags every row as a fault until the two match.
    CHECKSUM = 1
    LEVEL = 2
    TILE_SHIFT = 3
    THRESHOLD = 4
    SURFACE_START = 5
    SURFACE_STOP = 6
    BLIND_LIMIT = 7
    PULSE_CYCLES = 8
    TIMEOUT_CYCLES = 9


@dataclass(frozen=True)
class Options:
    """Register values. Scores are in the network's integer units, and columns are in cells.

    `level` and `tile_shift` may change only while no strip is in flight. The next four are sampled
    when a frame starts, and apply to each row of cells whose last line is in that frame.

    Attributes:
        level: A surface cell whose score is greater is reported.
        tile_shift: The base-2 logarithm of a tile's side in cells, from 1 to 4.
        threshold: A surface cell whose score is greater raises the reject pin.
        surface_start, surface_stop: The half-open range of columns that are not background.
        blind_limit: A row with more black, saturated or constant surface cells is blind.
        pulse_cycles: The minimum length of a pulse on the reject pin.
        timeout_cycles: The ready pin falls after this long without a pixel.
    """

    level: int = 0
    tile_shift: int = 2
    threshold: int = 0
    surface_start: int = 0
    surface_stop: int = MAX_SIDE
    blind_limit: int = MAX_SIDE
    pulse_cycles: int = 1 << 20
    timeout_cycles: int = 1 << 26

    def build_settings(self) -> list[Settings]:
        return [
            Settings.from_value(Register[name.upper()], value) for name, value in vars(self).items()
        ]


def get_parameter_pages(layer_index: int) -> tuple[int, int]:
    """Return the pages of a layer's weights and of its biases. Write each in order, from 0."""
    return 2 * layer_index + 1, 2 * layer_index + 2
