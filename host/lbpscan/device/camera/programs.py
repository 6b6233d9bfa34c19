"""The two things that a camera board can do with a stream: detect defects, or count patterns."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from lbpscan.acquisition.camera import CameraSource
from lbpscan.acquisition.flat_field import FlatField
from lbpscan.descriptors.cells import CELL_SIZE
from lbpscan.descriptors.descriptor import Counts
from lbpscan.descriptors.extractor import Extractor
from lbpscan.device.camera.collector import ResultLayout
from lbpscan.device.camera.protocol import DEFAULT_BINNING, SAMPLE_PERIOD
from lbpscan.device.camera.stream import BoardFrame, BoardStream, Program
from lbpscan.device.connection import Connection
from lbpscan.device.core_config import CoreConfig, Settings
from lbpscan.device.counting import decode_words
from lbpscan.device.detector.config import DetectorConfig
from lbpscan.device.detector.registers import Options, Register
from lbpscan.device.detector_driver.transfer import DetectorTransfer
from lbpscan.device.protocol import encode_settings
from lbpscan.device.session import Session
from lbpscan.errors import InputError
from lbpscan.network.network import Network

if TYPE_CHECKING:
    from lbpscan.device.driver import Device

MIN_SAMPLE_GROUPS = 8  # fewer are too few to measure the quality of a frame


@dataclass(frozen=True, eq=False)
class DetectorProgram:
    """Runs `network`. `build_options` takes the frames' shape, and the surface's cells or None."""

    config: DetectorConfig
    network: Network
    build_options: Callable[[tuple[int, int], tuple[int, int] | None], Options]
    is_strip: bool

    def load_core(self, connection: Connection, shape: tuple[int, int]) -> Session:
        self.config.check_size(*shape)
        options = self.build_options(shape, None)
        if self.is_strip and shape[0] % (tile := CELL_SIZE << options.tile_shift):
            raise InputError(
                f"a camera board joins only frames whose height is a multiple of {tile}, got "
                f"{shape[0]}: set the camera's Height"
            )
        session = DetectorTransfer(connection, self.config, self.network).session
        settings = [*options.build_settings(), Settings.from_value(Register.JOIN, self.is_strip)]
        session.queue_data(b"".join(map(encode_settings, settings)))
        return session

    def get_layout(self, shape: tuple[int, int]) -> ResultLayout:
        # The layers reach as far back as ahead, and a cell's features reach into the row above.
        reach = self.config.architecture.lookahead_lines // CELL_SIZE + 1
        return ResultLayout(-(-shape[0] // CELL_SIZE), reach, self.is_strip)

    def get_default_binning(self, shape: tuple[int, int]) -> int:
        return DEFAULT_BINNING

    def build_final_settings(self) -> list[Settings]:
        return [Settings.from_value(Register.JOIN, 0)]


@dataclass(frozen=True, eq=False)
class CountingProgram:
    """Computes the records of `extractor` for every frame."""

    config: CoreConfig
    extractor: Extractor

    def load_core(self, connection: Connection, shape: tuple[int, int]) -> Session:
        self.config.check_size(*shape)
        session = connection.start_session()
        settings = self.config.build_settings(self.extractor)
        session.queue_data(b"".join(map(encode_settings, settings)))
        return session

    def get_layout(self, shape: tuple[int, int]) -> ResultLayout:
        tile = self.config.descriptor.tile
        return ResultLayout(-(-shape[0] // tile) if tile else 1)

    def get_default_binning(self, shape: tuple[int, int]) -> int:
        return DEFAULT_BINNING if shape[0] >= MIN_SAMPLE_GROUPS * SAMPLE_PERIOD else 1

    def build_final_settings(self) -> list[Settings]:
        return []

    def decode_counts(self, frame: BoardFrame) -> Counts | None:
        """Return the records of `frame`, or None if pixels or results were lost."""
        if not all(frame.units):
            return None
        result = np.frombuffer(b"".join(filter(None, frame.units)), np.uint8)
        words = decode_words(result, self.config.word_bytes)
        return words.reshape(*self.config.descriptor.get_grid_shape(*frame.preview.shape), -1)


def redirect_camera(
    source: CameraSource,
    device: Device,
    program: Program,
    flat_field: FlatField | None,
    binning: int | None,
) -> None:
    """Make `source` stream to `device`, and yield a `BoardFrame` in place of each frame."""
    source.redirect(partial(BoardStream, device.connection, program, flat_field, binning))
