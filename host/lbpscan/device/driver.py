"""The driver: an `Engine` that runs on gateware, over any link."""

import shlex
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING, Self

from lbpscan.descriptors.descriptor import Counts, Frame
from lbpscan.descriptors.extractor import Extractor
from lbpscan.device.connection import Connection
from lbpscan.device.core_config import CoreConfig, count_required_labels
from lbpscan.device.counting import CountingDriver
from lbpscan.device.detector.config import DetectorConfig
from lbpscan.device.detector.registers import Options
from lbpscan.device.detector_driver.backlog import LineBlock
from lbpscan.device.gateware_config import DETECTOR_SIZES, GatewareConfig
from lbpscan.device.links.base import Link
from lbpscan.device.protocol import Identity
from lbpscan.device.selftest import SelfTestConfig
from lbpscan.network.network import Network

if TYPE_CHECKING:
    from lbpscan.device.detector.decoder import Rows
    from lbpscan.device.detector_driver.driver import DetectorDriver


class Device:
    """A connection to a board with a counting core or a detector. It is not thread-safe.

    Every method raises DeviceError if its model does not fit the board, or if a fault outlasts the
    timeouts.

    Parameters:
        link: the transport, which the device closes when it is closed.

    Attributes:
        connection: the link and its current session.
        retries: the counts of retransmissions. `close` logs a warning if faults caused any.

    Raises:
        DeviceError: the board does not answer, is busy, or uses another protocol version.
    """

    def __init__(self, link: Link) -> None:
        self.connection = Connection(link)
        self.retries = self.connection.retries
        self._counting_driver: CountingDriver | None = None
        self._checked_parameters: Extractor | Network | None = None

    @property
    def identity(self) -> Identity:
        """What the board reported when the connection opened."""
        return self.connection.identity

    @property
    def core_config(self) -> GatewareConfig:
        driver = self._counting_driver
        return driver.config if driver else self.identity.to_core_config()

    @property
    def has_detector(self) -> bool:
        return self.identity.descriptor in DETECTOR_SIZES

    @property
    def clock_hz(self) -> int:
        return self.identity.clock_hz

    def check_compatibility(self, parameters: Extractor | Network) -> None:
        """Raise DeviceError, with the build command for them, unless `parameters` fit the board."""
        if isinstance(parameters, Network):
            self._get_detector_driver(parameters)
        else:
            self._get_counting_driver(parameters)

    def check_size(self, extractor: Extractor, height: int, width: int) -> None:
        """Raise InputError if the counting core does not take frames of this size."""
        self._get_counting_driver(extractor).config.check_size(height, width)

    def compute_counts(self, extractor: Extractor, frames: Iterable[Frame]) -> Iterator[Counts]:
        """Yield the records of each frame, in order, reading up to 256 frames ahead.

        Raises:
            InputError: a frame has an unsupported type or size. Earlier results are yielded first.
        """
        yield from self._get_counting_driver(extractor).compute_counts(extractor, frames)

    def request_self_test(
        self, extractor: Extractor, height: int, width: int, frame_count: int
    ) -> Counts:
        """Run `frame_count` generated frames, and return the core's raw result words."""
        driver = self._get_counting_driver(extractor)
        return driver.request_self_test(extractor, height, width, frame_count)

    def check_line_width(self, network: Network, width: int) -> None:
        """Raise InputError if the detector does not take lines of `width` pixels."""
        self._get_detector_driver(network).config.check_size(1, width)

    def detect_rows(self, network: Network, blocks: Iterable[LineBlock]) -> Iterator[Rows]:
        """See `DetectorEngine.detect_rows`."""
        yield from self._get_detector_driver(network).detect_rows(network, blocks)

    def request_detector_self_test(
        self, network: Network, options: Options, test_config: SelfTestConfig
    ) -> bytes:
        """Run generated frames, and return the last one's records and the trailer."""
        return self._get_detector_driver(network).request_self_test(network, options, test_config)

    def close(self) -> None:
        self.connection.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _get_counting_driver(self, extractor: Extractor) -> CountingDriver:
        if self._counting_driver and extractor is self._checked_parameters:
            return self._counting_driver
        descriptor = extractor.descriptor
        config = self.identity.to_core_config(descriptor)
        reason: str | None = f"it has {config.name}, which runs only current inspection models"
        if isinstance(config, CoreConfig) and not (
            reason := config.find_incompatibility(extractor)
        ):
            if not (self._counting_driver and self._counting_driver.config == config):
                self._counting_driver = CountingDriver(self.connection, config)
            self._checked_parameters = extractor
            return self._counting_driver
        options = f"--descriptor {shlex.quote(descriptor.name)}"
        if label_count := count_required_labels(extractor):
            options += f" --label-capacity {label_count}"
        raise self.connection.make_incompatibility_error(str(reason), options)

    def _get_detector_driver(self, network: Network) -> DetectorDriver:
        if network is not self._checked_parameters:
            config = self.core_config
            reason: str | None = f"it was built for {config.name}, and has no detector"
            if isinstance(config, DetectorConfig):
                reason = config.find_incompatibility(network)
            if reason:
                required = DetectorConfig.from_network(network)
                options = f"--descriptor {required.name} --max-classes {required.max_classes}"
                raise self.connection.make_incompatibility_error(reason, options)
            self._checked_parameters = network
        return self._detector_driver

    @cached_property
    def _detector_driver(self) -> DetectorDriver:
        from lbpscan.device.detector_driver.driver import DetectorDriver  # imports Numba

        config = self.core_config
        assert isinstance(config, DetectorConfig)
        return DetectorDriver(self.connection, config)
