"""One session with a detector: its parameters and lines out, and its result bytes back in order."""

import struct
from dataclasses import astuple
from operator import attrgetter

from lbpscan.device import protocol
from lbpscan.device.connection import Connection
from lbpscan.device.core_config import MAX_SIDE, Settings
from lbpscan.device.detector.config import DetectorConfig
from lbpscan.device.detector.records import CHECKSUM_TAG
from lbpscan.device.detector.registers import Options, Register
from lbpscan.device.detector_driver.backlog import LineBlock
from lbpscan.device.selftest import SelfTestConfig
from lbpscan.device.session import SessionLost
from lbpscan.errors import DeviceError
from lbpscan.network.network import Network

CHECKSUM_RECORD = struct.Struct("<HI")
MAX_CYCLES_PER_PIXEL = 4  # an upper bound, for timeouts


class DetectorTransfer:
    """Starts a session, loads `network`, and waits until the board has confirmed its checksum.

    Raises:
        SessionLost: The board was reset, or a result was lost.
        DeviceError: The checksum differs, or a fault outlasts the timeouts.
    """

    def __init__(self, connection: Connection, config: DetectorConfig, network: Network) -> None:
        self.network, self.session = network, connection.start_session()
        self._connection = connection
        self._position = 0  # of the first result byte that has been neither returned nor skipped
        self._max_pixels_per_result = config.max_width * config.reject_delay_lines
        self._registers: dict[int, int] = {}
        self._load_parameters(config.build_settings(network))

    def send_block(self, block: LineBlock) -> None:
        pixels = block.pixels
        commands = [self._encode_options(block.options), self._encode_join(True)]
        for start in range(0, len(pixels), MAX_SIDE):
            frame = pixels[start : start + MAX_SIDE]
            commands += protocol.encode_frame_command(*frame.shape), frame.tobytes()
        commands.append(self._encode_join(not block.is_last))
        self.session.queue_data(b"".join(commands))

    def send_self_test(self, options: Options, test_config: SelfTestConfig) -> None:
        frame_count, height, width = astuple(test_config)
        self._max_pixels_per_result += (frame_count + 1) * height * width
        command = protocol.encode_frame_command(height, width, frame_count)
        self.session.queue_data(self._encode_options(options) + command)

    def skip_bytes(self, count: int) -> None:
        """Discard the next `count` result bytes, which may therefore be lost."""
        self._position += count

    def receive_bytes(self, more_to_send: bool = False) -> bytes:
        """Exchange packets, and return the next result bytes, if any.

        Records have no fixed length, so a missing byte raises SessionLost, once the bytes before
        it have been returned.
        """
        self._connection.check_open()
        if self.session.position > self._position:
            raise SessionLost
        replies, pieces = self.session.exchange_packets(more_to_send), []
        for reply in sorted(replies, key=attrgetter("position")):
            if 0 <= (offset := self._position - reply.position) < len(reply.body):
                pieces.append(reply.body[offset:])
                self._position += len(reply.body) - offset
        max_cycles = MAX_CYCLES_PER_PIXEL * self._max_pixels_per_result
        self._connection.check_progress(self.session, max_cycles)
        return b"".join(pieces)

    def _load_parameters(self, settings: list[Settings]) -> None:
        self.session.queue_data(b"".join(map(protocol.encode_settings, settings)))
        record = b""
        while len(record) < CHECKSUM_RECORD.size:
            record += self.receive_bytes()
        expected = CHECKSUM_RECORD.pack(CHECKSUM_TAG, settings[-1].values.item())
        if record != expected:
            raise DeviceError(
                f"the board at {self._connection.link.name} did not load the model: its checksum "
                f"record is {record.hex()}, expected {expected.hex()}; check its supply, or build "
                "it with a lower --clock"
            )

    def _encode_options(self, options: Options) -> bytes:
        return b"".join(
            self._encode_write(Register[name.upper()], value)
            for name, value in vars(options).items()
        )

    def _encode_join(self, is_joined: bool) -> bytes:
        return self._encode_write(Register.JOIN, is_joined)

    def _encode_write(self, register: Register, value: int) -> bytes:
        """Return the command that sets `register`, or nothing if it already holds `value`."""
        if self._registers.get(register) == value:
            return b""
        self._registers[register] = value
        return protocol.encode_settings(Settings.from_value(register, value))
