"""Builds the frames for outgoing datagrams, ARP replies and ICMP echo replies."""

from amaranth import Module, Mux, Signal, Value, signed
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from lbpscan_hdl.ethernet import headers
from lbpscan_hdl.ethernet.address import Address
from lbpscan_hdl.ethernet.mac import GMII, MacTransmitter
from lbpscan_hdl.ethernet.queue import make_read_signature
from lbpscan_hdl.lib.primitives import add_register

IP_TTL = 64
MIN_PAYLOAD_BYTES = headers.MIN_FRAME_BYTES - headers.HEADER_BYTES - headers.FCS_BYTES


def fold_checksum(m: Module, total: Value) -> Value:
    """Return `total` folded into a 16-bit ones' complement sum, with a latency of 2 cycles."""
    for _ in range(2):
        total = add_register(m, total[:16] + total[16:])
    return total[:16]


class Transmitter(wiring.Component):
    """Serves two queues round-robin, at one byte per cycle.

    Each header is computed during the `MacTransmitter.MIN_GAP_CYCLES` before its frame.

    Parameters:
        address: the source addresses and port.

    Ports:
        datagrams: UDP payloads, with their destinations as metadata.
        echoes: the ARP and ICMP echo requests to answer.
        gmii: to the PHY.
    """

    datagrams: In(make_read_signature(headers.PEER))
    echoes: In(make_read_signature(headers.ECHO))
    gmii: Out(GMII)

    def __init__(self, address: Address) -> None:
        self.address = address
        super().__init__()

    def elaborate(self, platform: object) -> Module:
        m = Module()
        m.submodules.mac = mac = MacTransmitter()
        datagrams, echoes = self.datagrams, self.echoes
        echo_selected = Signal()
        is_arp = add_register(m, echo_selected & echoes.metadata.arp)
        length = add_register(
            m, Mux(is_arp, 0, Mux(echo_selected, echoes.length, datagrams.length))
        )

        # The offset is relative to the payload, so it is negative in the gap and the header. The
        # flags lag it by 2 cycles, as the queues' data does.
        offset = Signal(signed(12), init=-headers.HEADER_BYTES - mac.MIN_GAP_CYCLES)
        busy, in_frame, in_payload = Signal(), Signal(), Signal()

        def match_offset(target: Value | int) -> Signal:
            return add_register(m, busy & (offset == target))

        padded_length = add_register(
            m, Mux(add_register(m, length < MIN_PAYLOAD_BYTES), MIN_PAYLOAD_BYTES, length)
        )
        finished = match_offset(padded_length)
        for flag, start, stop in (
            (in_frame, match_offset(-headers.HEADER_BYTES), finished),
            (in_payload, match_offset(0), match_offset(length)),
        ):
            m.d.sync += flag.eq((flag | start) & ~stop)

        m.d.sync += offset.eq(Mux(busy, offset + 1, offset.init))
        with m.If(~busy & Mux(echo_selected, echoes.available, datagrams.available)):
            m.d.sync += busy.eq(1)
        with m.Elif(~busy | finished):
            m.d.sync += [busy.eq(0), echo_selected.eq(~echo_selected)]
        for queue, selected in (echoes, echo_selected), (datagrams, ~echo_selected):
            m.d.comb += [queue.offset.eq(offset), queue.release.eq(finished & selected)]

        header_shifter = Signal(8 * headers.HEADER_BYTES, reset_less=True)
        header = self._build_header(m, echo_selected, is_arp, length)
        m.d.sync += header_shifter.eq(Mux(in_frame, header_shifter << 8, header))
        payload = Mux(echo_selected, echoes.data, datagrams.data)
        m.d.sync += [
            mac.data.eq(Mux(in_payload, payload, header_shifter[-8:])),
            mac.valid.eq(in_frame),
        ]
        m.d.comb += self.gmii.eq(mac.gmii)
        return m

    def _build_header(self, m: Module, echo_selected: Value, is_arp: Value, length: Value) -> Value:
        peer, echo = self.datagrams.metadata, self.echoes.metadata
        peer_mac = add_register(m, Mux(echo_selected, echo.mac, peer.mac))
        peer_ip = add_register(m, Mux(echo_selected, echo.ip, peer.ip))
        is_echo_reply = add_register(m, echo_selected)
        protocol = Mux(is_echo_reply, headers.PROTOCOL_ICMP, headers.PROTOCOL_UDP)
        ip_length = add_register(
            m, length + (headers.IP_HEADER_BYTES + headers.TRANSPORT_HEADER_BYTES)
        )

        constant_sum = (
            (headers.IPV4_VERSION_IHL << 8) + (headers.DO_NOT_FRAGMENT << 14) + (IP_TTL << 8)
        )
        constant_sum += sum(divmod(self.address.ip, 1 << 16))
        local_sum = add_register(m, add_register(m, protocol + ip_length) + constant_sum)
        ip_sum = fold_checksum(
            m, add_register(m, local_sum + add_register(m, peer_ip[:16] + peer_ip[16:]))
        )
        ping_checksum = fold_checksum(
            m, add_register(m, echo.checksum + (headers.ECHO_REQUEST - headers.ECHO_REPLY))
        )
        udp_length = add_register(m, length + headers.TRANSPORT_HEADER_BYTES)

        header = Signal(headers.HEADER)
        arp, ip = header.body.arp, header.body.ip
        icmp, udp = ip.transport.icmp, ip.transport.udp
        m.d.comb += [header.destination.eq(peer_mac), header.source.eq(self.address.mac)]
        with m.If(is_arp):
            m.d.comb += [
                header.ethertype.eq(headers.ETHERTYPE_ARP),
                arp.format.eq(headers.ARP_ETHERNET_IPV4),
                arp.operation.eq(headers.ARP_REPLY),
                arp.sender_mac.eq(self.address.mac),
                arp.sender_ip.eq(self.address.ip),
                arp.target_mac.eq(peer_mac),
                arp.target_ip.eq(peer_ip),
            ]
        with m.Else():
            m.d.comb += [
                header.ethertype.eq(headers.ETHERTYPE_IP),
                ip.version.eq(headers.IPV4_VERSION_IHL),
                ip.length.eq(ip_length),
                ip.flags.eq(headers.DO_NOT_FRAGMENT),
                ip.ttl.eq(IP_TTL),
                ip.protocol.eq(protocol),
                ip.checksum.eq(~ip_sum),
                ip.source.eq(self.address.ip),
                ip.destination.eq(peer_ip),
            ]
            with m.If(is_echo_reply):
                m.d.comb += [
                    icmp.type_code.eq(headers.ECHO_REPLY),
                    icmp.checksum.eq(ping_checksum),
                    icmp.identifier.eq(echo.identifier),
                ]
            with m.Else():  # no UDP checksum, as IPv4 allows: the payload has a CRC
                m.d.comb += [
                    udp.source.eq(self.address.port),
                    udp.destination.eq(peer.port),
                    udp.length.eq(udp_length),
                ]
        return header.as_value()
