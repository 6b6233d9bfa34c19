"""The part of a protocol engine that does not depend on its core."""

from amaranth import ClockDomain, ClockSignal, DomainRenamer, Module, Signal, Value
from amaranth.lib import stream, wiring

from lbpscan.device.gateware_config import GatewareConfig
from lbpscan.device.protocol import Identity
from lbpscan_hdl.link.buffer import PacketBuffer
from lbpscan_hdl.link.commands import CommandDecoder
from lbpscan_hdl.link.ports import LinkConfig
from lbpscan_hdl.link.receiver import Receiver
from lbpscan_hdl.link.status_leds import StatusLeds
from lbpscan_hdl.link.transmitter import Transmitter

in_session = DomainRenamer("session")  # reset at the start of each session


class Endpoint:
    """Adds its components, and the domain `session`, to the module `m` of an engine.

    Parameters:
        ports: the engine, which has the members of `ENGINE_SIGNATURE`.
        identity, core_config, link_config: see `ProtocolEngine`.
    """

    def __init__(
        self,
        m: Module,
        ports: wiring.Component,
        identity: Identity,
        core_config: GatewareConfig,
        link_config: LinkConfig,
    ) -> None:
        self._m, self._ports = m, ports
        m.submodules.receiver = self.receiver = Receiver(link_config)
        m.submodules.transmitter = self.transmitter = Transmitter(
            link_config, identity.encode(), reports_blocking=bool(identity.camera)
        )
        m.submodules.leds = self._leds = StatusLeds(identity.clock_hz)
        add_reset_domain(m, "session", self.receiver.session.restart)
        m.submodules.buffer = self.buffer = in_session(PacketBuffer(link_config.buffer_bytes))
        m.submodules.commands = self._commands = in_session(CommandDecoder(core_config))

    def connect_requests(self, core: wiring.Component) -> None:
        """Connect `ports.rx` through to the settings, frames and pixels of `core`."""
        receiver, commands = self.receiver, self._commands
        for source, sink in (
            (wiring.flipped(self._ports.rx), receiver.rx),
            (receiver.session, self.transmitter.session),
            (receiver.buffer, self.buffer.i),
            (self.buffer.o, commands.i),
            (commands.settings, core.settings),
            (commands.frames, core.frames),
            (commands.pixels, core.pixels),
        ):
            wiring.connect(self._m, source, sink)

    def connect_replies(self, results: stream.Interface, *, busy: Value, error: Value) -> None:
        """Connect the bytes of `results` through to `ports.tx`, and the two flags to the LEDs."""
        m, transmitter, leds = self._m, self.transmitter, self._leds
        wiring.connect(m, results, transmitter.results)
        wiring.connect(m, transmitter.tx, wiring.flipped(self._ports.tx))
        m.d.comb += [
            transmitter.buffered.eq(self.buffer.level),
            self.receiver.tick.eq(leds.tick),
            leds.force_tick.eq(self._ports.tick),
            leds.busy.eq(busy),
            leds.error.eq(error),
            self._ports.leds.eq(leds.o),
        ]


def add_reset_domain(m: Module, name: str, trigger: Value) -> None:
    """Add the domain `name`: `sync`, but also reset in the cycle after `trigger`.

    One register combines both resets, because a gate in front of this high-fanout net would be the
    critical path.
    """
    restart = Signal(init=1)
    m.d.sync += restart.eq(trigger)
    m.domains += (domain := ClockDomain(name, local=True))
    m.d.comb += [domain.clk.eq(ClockSignal()), domain.rst.eq(restart)]
