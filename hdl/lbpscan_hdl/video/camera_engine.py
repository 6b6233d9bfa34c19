"""The protocol engine of a camera board, whose core outlives the session that started it."""

from dataclasses import replace

from amaranth import DomainRenamer, Module, Signal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, connect, flipped

from lbpscan.device.camera.protocol import CAMERA_INTERFACE
from lbpscan.device.gateware_config import GatewareConfig
from lbpscan.device.protocol import Identity
from lbpscan_hdl.core import Core
from lbpscan_hdl.ethernet.camera_stack import CAMERA_STREAM
from lbpscan_hdl.link.endpoint import Endpoint, add_reset_domain
from lbpscan_hdl.link.ports import ENGINE_SIGNATURE, UDP
from lbpscan_hdl.video.camera_core import CameraCore

LINK_CONFIG = replace(UDP, buffer_bytes=4096)  # the block RAM is needed elsewhere


class CameraEngine(wiring.Component):
    """A `ProtocolEngine` on UDP that resets its core at a session's first data, not at its start.

    A host that only reads the identity therefore does not disturb a running line.

    Parameters:
        core, config, board, clock_hz: as in `ProtocolEngine`.

    Ports:
        Those of `ENGINE_SIGNATURE`, and `camera`: In(CAMERA_STREAM).
    """

    def __init__(self, core: Core, config: GatewareConfig, *, board: str, clock_hz: int) -> None:
        self._core, self._config = CameraCore(core, config), config
        sizes = LINK_CONFIG.packet_bytes, LINK_CONFIG.buffer_bytes
        identity = Identity.from_core_config(config, board, clock_hz, *sizes)
        self.identity = replace(identity, camera=CAMERA_INTERFACE)
        super().__init__({**ENGINE_SIGNATURE.members, "camera": In(CAMERA_STREAM)})

    def elaborate(self, platform: object) -> Module:
        m = Module()
        endpoint = Endpoint(m, self, self.identity, self._config, LINK_CONFIG)
        receiver = endpoint.receiver

        # The first command takes 8 cycles to decode, so the core's reset can be a slow path.
        is_detached, has_first_data, busy, error = Signal(), Signal(), Signal(), Signal()
        m.d.sync += [
            is_detached.eq(receiver.session.restart | is_detached & ~has_first_data),
            has_first_data.eq(is_detached & receiver.buffer.commit),
            busy.eq(endpoint.buffer.o.valid | self.camera.packets.valid),
            error.eq(receiver.dropped | self.camera.is_congested),
        ]
        add_reset_domain(m, "inspection", has_first_data)
        m.submodules.core = core = DomainRenamer("inspection")(self._core)
        endpoint.connect_requests(core)
        connect(m, flipped(self.camera), core.camera)
        endpoint.connect_replies(core.o, busy=busy, error=error)
        m.d.comb += [
            core.is_blocked.eq(endpoint.transmitter.is_blocked),
            core.is_detached.eq(is_detached),
        ]
        return m
