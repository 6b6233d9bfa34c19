"""Sends a camera's stream to a board, and receives the board's results in its place."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from ipaddress import IPv4Address
from typing import Protocol

import numpy as np

from lbpscan.acquisition.blocks import Block, DirectCamera
from lbpscan.acquisition.flat_field import UNIT_GAIN, FlatField
from lbpscan.device.camera import protocol
from lbpscan.device.camera.collector import FrameCollector, ResultLayout
from lbpscan.device.camera.preview import Preview
from lbpscan.device.camera.protocol import CameraRegister
from lbpscan.device.connection import Connection
from lbpscan.device.core_config import PAGE_BITS, Settings
from lbpscan.device.protocol import SIMULATION, encode_settings
from lbpscan.device.session import RESPONSE_TIMEOUT_SECONDS, Session, SessionLost
from lbpscan.errors import DeviceError, InputError

MAX_PACKET_BYTES, IP_AND_UDP_HEADER_BYTES, MAX_STREAM_HEADER_BYTES = 1500, 28, 20
MAX_PART_COUNT = 0xFFFF  # of a frame: both a packet id and a part index have 16 bits
RESULT_WINDOW_BYTES = 4 << 20  # a third of a second, at the full rate and the default binning
DRAIN_TIMEOUT_SECONDS = 0.5
REGISTER_BASE = protocol.REGISTER_PAGE << PAGE_BITS


class Program(Protocol):
    """What a board's core does with a camera's frames."""

    def load_core(self, connection: Connection, shape: tuple[int, int]) -> Session:
        """Start a session and load the core. Raise InputError if it cannot take this `shape`."""

    def get_layout(self, shape: tuple[int, int]) -> ResultLayout: ...

    def get_default_binning(self, shape: tuple[int, int]) -> int: ...

    def build_final_settings(self) -> list[Settings]:
        """Return the settings that make the core output all of its remaining results."""


@dataclass(frozen=True, eq=False)
class BoardFrame:
    """A frame that a camera board has processed. It takes the position of the frame's pixels.

    Attributes:
        preview: What the host has of the pixels.
        units: The core's results; see `CollectedFrame`.
        program: What computed them.
        write_settings: Queues settings for the board. Any thread may call it.
    """

    preview: Preview
    units: list[bytes | None]
    program: Program
    write_settings: Callable[[list[Settings]], None]

    def __len__(self) -> int:
        return self.preview.shape[0]

    @property
    def nbytes(self) -> int:
        result_bytes = sum(map(len, filter(None, self.units)))
        return self.preview.bins.nbytes + self.preview.samples.nbytes + result_bytes


class BoardStream:
    """A `BlockStream` of `BoardFrame`s, which has the board's `connection` to itself.

    Raises:
        InputError: The board cannot take the camera's frames.
        DeviceError: The board or the camera does not answer.
    """

    def __init__(
        self,
        connection: Connection,
        program: Program,
        flat_field: FlatField | None,
        binning: int | None,
        camera: DirectCamera,
    ) -> None:
        self._connection, self._program, self._camera = connection, program, camera
        shape, packet_bytes = camera.prepare_direct_stream(MAX_PACKET_BYTES)
        binning = binning or program.get_default_binning(shape)
        _check_frame_size(shape, packet_bytes)
        settings = _build_settings(camera.address, shape, packet_bytes, binning, flat_field)
        self._collector = FrameCollector(shape, binning, program.get_layout(shape))
        self.is_receiving = False
        self._frames: deque[Block] = deque()
        self._settings: deque[Settings] = deque()
        link = connection.link
        self._previous_window_bytes = link.result_window_bytes
        try:
            self._session = program.load_core(connection, shape)
            self._write_settings(settings)
            while not self._exchange_packets():
                connection.check_progress(self._session, 0)
        except SessionLost:
            raise DeviceError(f"the board at {link.name} was reset while it was loaded") from None
        host, port = link.peer_address
        camera.start_direct_stream(host, port + protocol.STREAM_PORT_OFFSET)
        link.result_window_bytes = RESULT_WINDOW_BYTES

    def receive_block(self, timeout_seconds: float) -> Block | None:
        link, start_position = self._connection.link, self._session.position
        deadline = link.get_time() + timeout_seconds
        try:
            while not self._frames and link.get_time() < deadline:
                self._exchange_packets()
                self._pop_frames()
        except SessionLost:
            raise DeviceError(f"the board at {link.name} was reset") from None
        self.is_receiving = self._session.position > start_position
        return self._frames.popleft() if self._frames else None

    def finish(self) -> Iterator[Block]:
        """Stop the camera and the board, and yield the frames that were still in progress."""
        collector = self._collector
        self._camera.stop_direct_stream()
        with suppress(SessionLost, DeviceError):
            self._drain_until(lambda: not collector.is_in_frame)
            stop = Settings.from_value(REGISTER_BASE | CameraRegister.RUN, 0)
            self._write_settings([stop, *self._program.build_final_settings()])
            self._drain_until(lambda: collector.is_drained and not collector.is_in_frame)
        self._connection.link.result_window_bytes = self._previous_window_bytes
        self._pop_frames(is_ended=True)
        yield from self._frames

    def _write_settings(self, settings: list[Settings]) -> None:
        self._settings += settings

    def _exchange_packets(self) -> bool:
        """Exchange packets with the board, and return whether it has executed every setting."""
        self._connection.check_open()
        while self._settings:
            self._session.queue_data(encode_settings(self._settings.popleft()))
        for reply in self._session.exchange_packets(more_to_write=False):
            self._collector.add_message(reply.body)
        return self._session.all_executed

    def _drain_until(self, is_done: Callable[[], bool]) -> None:
        is_simulated = self._connection.identity.board == SIMULATION
        timeout_seconds = RESPONSE_TIMEOUT_SECONDS / 2 if is_simulated else DRAIN_TIMEOUT_SECONDS
        link = self._connection.link
        deadline = link.get_time() + 10 * timeout_seconds  # if the camera has not stopped
        while not (self._exchange_packets() and is_done()):
            if self._session.stalled_seconds > timeout_seconds or link.get_time() > deadline:
                return

    def _pop_frames(self, is_ended: bool = False) -> None:
        for block_id, preview, units in self._collector.pop_frames(is_ended):
            frame = BoardFrame(preview, units, self._program, self._write_settings)
            self._frames.append(Block(block_id, len(frame), frame))


def _check_frame_size(shape: tuple[int, int], packet_bytes: int) -> None:
    height, width = shape
    payload_bytes = packet_bytes - IP_AND_UDP_HEADER_BYTES - MAX_STREAM_HEADER_BYTES
    max_pixels = MAX_PART_COUNT * min(payload_bytes, protocol.PART_BYTES)
    if width < protocol.MIN_WIDTH or height < protocol.MIN_HEIGHT or height * width > max_pixels:
        raise InputError(
            f"a camera board takes frames from {protocol.MIN_WIDTH}x{protocol.MIN_HEIGHT} to "
            f"{max_pixels:,} pixels, got {width}x{height}: set the camera's Width and Height"
        )


def _build_settings(
    camera_address: str,
    shape: tuple[int, int],
    packet_bytes: int,
    binning: int,
    flat_field: FlatField | None,
) -> list[Settings]:
    """Return the flat field and the registers. The last setting starts the reception."""
    height, width = shape
    flat_field = flat_field or FlatField(np.full(width, UNIT_GAIN), np.zeros(width, np.uint8))
    flat_field.check_width(width)
    coefficients = (flat_field.gains.astype(int) << 8 | flat_field.offsets).astype(np.uint32)
    registers = {
        CameraRegister.ADDRESS: int(IPv4Address(camera_address)),
        CameraRegister.DATAGRAM_BYTES: packet_bytes - IP_AND_UDP_HEADER_BYTES,
        CameraRegister.WIDTH: width,
        CameraRegister.HEIGHT: height,
        CameraRegister.BINNING: binning,
        CameraRegister.RUN: 1,
    }
    table = Settings(protocol.FLAT_FIELD_PAGE << PAGE_BITS, coefficients)
    writes = (Settings.from_value(REGISTER_BASE | key, value) for key, value in registers.items())
    return [table, *writes]
