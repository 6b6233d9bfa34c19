"""The protocol engine: connects a core to a pair of packet streams, on any link.

rx -> receiver -> buffer -> command decoder -> core -> result serializer -> transmitter -> tx
"""

from amaranth import Module
from amaranth.lib import wiring

from lbpscan.device.gateware_config import GatewareConfig
from lbpscan.device.protocol import CRC, REPLY, Identity
from lbpscan.errors import InputError
from lbpscan_hdl.link.endpoint import Endpoint, in_session
from lbpscan_hdl.link.ports import ENGINE_SIGNATURE, LinkConfig
from lbpscan_hdl.link.results import ResultSerializer


class ProtocolEngine(wiring.Component):
    """Implements the device side of docs/protocol.md, at one byte per cycle in each direction.

    Parameters:
        core: a component with the signature `make_pipeline_signature(core_config)`. Its `sync`
            domain is reset at the start of each session.
        core_config: the configuration of `core`, which the identity reports.
        link_config: the packet, buffer and address sizes.
        board: the board name that the identity reports.
        clock_hz: the frequency of `sync`.

    Ports:
        See `ENGINE_SIGNATURE`.

    Raises:
        InputError: the identity does not fit in one packet.
    """

    def __init__(
        self,
        core: wiring.Component,
        core_config: GatewareConfig,
        link_config: LinkConfig,
        *,
        board: str,
        clock_hz: int,
    ) -> None:
        self._core, self._core_config, self._link_config = core, core_config, link_config
        self.identity = Identity.from_core_config(
            core_config, board, clock_hz, link_config.packet_bytes, link_config.buffer_bytes
        )
        reply_bytes = REPLY.size + len(self.identity.encode()) + CRC.size
        if reply_bytes > link_config.packet_bytes:
            raise InputError(
                "the descriptor's name is too long for this link: the identity reply needs "
                f"{reply_bytes} bytes, and the limit is {link_config.packet_bytes}; use fewer rings"
            )
        super().__init__(ENGINE_SIGNATURE)

    def elaborate(self, platform: object) -> Module:
        m = Module()
        endpoint = Endpoint(m, self, self.identity, self._core_config, self._link_config)
        m.submodules.core = core = in_session(self._core)
        m.submodules.results = results = in_session(ResultSerializer(self._core_config))
        endpoint.connect_requests(core)
        wiring.connect(m, core.results, results.i)
        busy = endpoint.buffer.o.valid | results.o.valid
        endpoint.connect_replies(results.o, busy=busy, error=endpoint.receiver.dropped)
        return m
