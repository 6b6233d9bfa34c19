"""A session: an ordered, exactly-once byte stream to the board."""

import math
import secrets
from bisect import bisect_right
from collections import deque
from dataclasses import astuple, dataclass
from typing import NamedTuple

from lbpscan.device import protocol
from lbpscan.device.links.base import Link
from lbpscan.device.pacing import Pacer
from lbpscan.device.protocol import (
    Identity,
    PacketType,
    Reply,
    encode_request,
    parse_reply,
    unwrap_counter,
)
from lbpscan.errors import DeviceError

CONNECT_TIMEOUT_SECONDS = 3.0  # longer than a dead host's lease, and than a probe of all baud rates
RESPONSE_TIMEOUT_SECONDS = 8.0  # long enough to reconnect a cable
PACKETS_PER_BATCH = 64  # large frames are packed incrementally, so that the link never idles


@dataclass
class Retries:
    """Counts of the retransmissions."""

    packets: int = 0  # data packets resent after a loss
    frames: int = 0  # frames resent because their results were incomplete
    sessions: int = 0  # sessions reopened, with their tables reloaded
    overcommitted_packets: int = 0  # of `packets`, those whose loss a full buffer can explain

    def __bool__(self) -> bool:
        return any(astuple(self))

    @property
    def has_faults(self) -> bool:
        """Whether any had another cause than a board that is slower than its link."""
        return bool(self.packets > self.overcommitted_packets or self.frames or self.sessions)

    def __str__(self) -> str:
        return (
            f"packets resent: {self.packets}, frames resent: {self.frames}, "
            f"reconnections: {self.sessions}"
        )


class _Poll(NamedTuple):
    """The session's packet counts when a poll was sent."""

    sent_count: int
    fitting_count: int  # later packets fit the buffer only if the board drains it


class SessionLost(Exception):
    """The board was reset, another host has opened a session, or a detector's result was lost."""


class Session:
    """A go-back-N sender. The board never retransmits, so the host does all error recovery.

    Parameters:
        link: the transport.
        retries: the counters to update.
        previous: a session to close first.

    Raises:
        DeviceError: the board does not answer, or is busy with another host.
    """

    def __init__(self, link: Link, retries: Retries, previous: Session | None = None) -> None:
        self._link, self._retries = link, retries
        self.id = 1 + secrets.randbelow(0xFFFFFFFF)  # 0 is the session of a board after reset
        self.identity = self._connect(previous)
        self._buffer_capacity = self.identity.buffer_bytes - protocol.BUFFER_RESERVE
        self._max_payload_bytes = (
            self.identity.packet_bytes - protocol.REQUEST.size - protocol.CRC.size
        )
        self._pacer = Pacer(link, self.identity)

        self._unpacked: deque[memoryview] = deque()
        self._accepted_count = 0  # packets acknowledged by the board
        self._packets: list[bytes] = []  # unacknowledged packets
        self._offsets = [0]  # the stream offset of each, and of the end of the last
        self._in_flight_count = 0  # the unacknowledged packets that have been sent
        self._buffered = 0
        # bytes sent beyond the buffer's capacity, which assumes that the board drains it
        self._overcommit_bytes = link.window_bytes

        self._polls: dict[int, _Poll] = {}  # the unanswered ones, by serial number
        self._serial = self._limit = 0
        self._polled_at = link.get_time()

        self.position = 0  # result bytes that the board is known to have sent
        self.stalled_seconds = self._silent_seconds = 0.0

    @property
    def all_sent(self) -> bool:
        return not self._unpacked and self._in_flight_count == len(self._packets)

    @property
    def all_executed(self) -> bool:
        """Whether the board has accepted all data, and has at most a poll's CRC in its buffer."""
        return not (self._unpacked or self._packets) and self._buffered <= protocol.CRC.size

    def queue_data(self, data: bytes) -> None:
        """Queue `data` for sending."""
        view, batch = memoryview(data), PACKETS_PER_BATCH * self._max_payload_bytes
        self._unpacked += (view[start : start + batch] for start in range(0, len(view), batch))

    def exchange_packets(self, more_to_write: bool) -> list[Reply]:
        """Send what the window permits, and return the replies with results, positions unwrapped.

        If `more_to_write` is set and the queue is empty, it does not block. Raises SessionLost, or
        DeviceError after `RESPONSE_TIMEOUT_SECONDS` without a reply.
        """
        link, start_time = self._link, self._link.get_time()
        previous_progress = self._accepted_count, self.position
        wait_seconds = min(
            self._send_bursts(), 0 if more_to_write and self.all_sent else link.poll_seconds
        )
        replies = [reply for reply in map(parse_reply, link.receive_packets(wait_seconds)) if reply]
        results = [result for result in map(self._handle_reply, replies) if result]

        # Only time within this method counts towards timeouts, so the caller may be slow.
        seconds = min(link.get_time() - start_time, 2 * link.poll_seconds)
        has_progressed = previous_progress != (self._accepted_count, self.position)
        self.stalled_seconds = 0 if has_progressed else self.stalled_seconds + seconds
        self._silent_seconds = 0 if replies else self._silent_seconds + seconds
        if self._silent_seconds > RESPONSE_TIMEOUT_SECONDS:
            raise _make_timeout_error(link, "has stopped answering")
        return results

    def close(self) -> None:
        self._link.send_packets([encode_request(PacketType.CLOSE, self.id)])

    def _connect(self, previous: Session | None) -> Identity:
        link, refused = self._link, False
        deadline = link.get_time() + (
            RESPONSE_TIMEOUT_SECONDS if previous else CONNECT_TIMEOUT_SECONDS
        )
        close_packets = [encode_request(PacketType.CLOSE, previous.id)] if previous else []
        while link.get_time() < deadline:
            link.send_packets([*close_packets, encode_request(PacketType.OPEN, self.id)])
            retry_time = link.get_time() + 2 * link.poll_seconds
            while link.get_time() < retry_time:
                for reply in filter(
                    None, map(parse_reply, link.receive_packets(link.poll_seconds))
                ):
                    if reply.packet_type == PacketType.IDENTITY and reply.session == self.id:
                        return Identity.decode(reply.body)
                    refused |= (
                        reply.packet_type == PacketType.REFUSAL and link.get_time() > deadline - 1
                    )
        if refused:
            raise DeviceError(f"the board at {link.name} is busy with another host: stop that one")
        raise _make_timeout_error(link, "does not answer", None if previous else link.connect_hint)

    def _send_bursts(self) -> float:
        """Send bursts while the window is open, each followed by a poll.

        Return the seconds until the pacer permits the next burst, or infinity if none is waiting
        for it.
        """
        window_bytes, offsets = self._buffer_capacity + self._overcommit_bytes, self._offsets
        burst = max(min(window_bytes // 4, self._pacer.max_burst_bytes), self._max_payload_bytes)
        while not self.all_sent:
            if self._in_flight_count == len(self._packets):
                self._pack_data(self._unpacked.popleft())
            first = self._in_flight_count
            stop = bisect_right(offsets, offsets[first] + burst) - 1
            window_stop = self._count_fitting_packets(window_bytes)
            # Results acknowledge data too. Filling each opening would shrink bursts to one packet.
            if window_stop < stop and (self._polls or window_stop <= first):
                break
            stop = min(stop, window_stop)
            if wait_seconds := self._pacer.wait_seconds:
                return wait_seconds
            self._in_flight_count = stop
            self._send_with_poll(self._packets[first:stop])
            self._pacer.record_burst(offsets[stop] - offsets[first])
        if self._is_poll_due():
            self._send_with_poll([])
        return math.inf

    def _count_fitting_packets(self, capacity_bytes: int) -> int:
        """Return how many unacknowledged packets fit beside the bytes in the board's buffer."""
        return bisect_right(self._offsets, self._offsets[0] + capacity_bytes - self._buffered) - 1

    def _pack_data(self, data: memoryview) -> None:
        starts, base = range(0, len(data), self._max_payload_bytes), self._offsets[-1]
        self._packets += [
            encode_request(
                PacketType.DATA, self.id, number, data[start : start + self._max_payload_bytes]
            )
            for number, start in enumerate(starts, self._accepted_count + len(self._packets))
        ]
        self._offsets += [
            *range(base + self._max_payload_bytes, base + len(data), self._max_payload_bytes),
            base + len(data),
        ]

    def _is_poll_due(self) -> bool:
        link = self._link
        is_window_blocked = not (self.all_sent or self._polls)
        credit_is_low = self._limit - self.position < link.result_window_bytes * 3 // 4
        overdue = link.get_time() - self._polled_at >= link.poll_seconds
        return is_window_blocked or credit_is_low or overdue

    def _send_with_poll(self, burst: list[bytes]) -> None:
        self._serial += 1
        self._polls[self._serial] = _Poll(
            self._accepted_count + self._in_flight_count,
            self._accepted_count + self._count_fitting_packets(self._buffer_capacity),
        )
        self._limit, self._polled_at = (
            self.position + self._link.result_window_bytes,
            self._link.get_time(),
        )
        self._link.send_packets([*burst, protocol.encode_poll(self.id, self._serial, self._limit)])

    def _handle_reply(self, reply: Reply) -> Reply | None:
        if reply.packet_type == PacketType.REFUSAL and reply.session != self.id:
            raise SessionLost
        if reply.packet_type != PacketType.STATUS or reply.session != self.id:
            return None

        accepted = unwrap_counter(reply.accepted, 32, self._accepted_count)
        if accepted >= self._accepted_count:
            self._acknowledge_packets(accepted - self._accepted_count)
            self._buffered = reply.buffered
        serial = unwrap_counter(reply.poll, 16, self._serial)
        if poll := self._polls.get(serial):
            # the board was reset, then reopened by a stale packet
            if accepted < self._accepted_count:
                raise SessionLost
            if accepted < poll.sent_count:
                self._go_back()
            self._polls = {key: later for key, later in self._polls.items() if key > serial}

        position = unwrap_counter(reply.position, 32, self.position)
        self.position = max(self.position, position + len(reply.body))
        return reply._replace(position=position) if reply.body else None

    def _acknowledge_packets(self, count: int) -> None:
        if count > len(self._packets):
            raise SessionLost
        size = self._offsets[count] - self._offsets[0]
        del self._packets[:count], self._offsets[:count]
        self._accepted_count += count
        self._in_flight_count = max(0, self._in_flight_count - count)
        self._overcommit_bytes = min(self._overcommit_bytes + size // 32, self._link.window_bytes)

    def _go_back(self) -> None:
        """Rewind to the first unacknowledged packet, and halve the overcommitment."""
        lost_index = self._accepted_count
        poll = next(poll for poll in self._polls.values() if poll.sent_count > lost_index)
        self._retries.packets += self._in_flight_count
        if lost_index >= poll.fitting_count:
            self._retries.overcommitted_packets += self._in_flight_count
        self._overcommit_bytes = (
            min(self._overcommit_bytes, self._offsets[self._in_flight_count] - self._offsets[0])
            // 2
        )
        self._in_flight_count = 0
        self._polls.clear()


def _make_timeout_error(link: Link, symptom: str, hint: str | None = None) -> DeviceError:
    cause = f" ({link.last_error})" if link.last_error else ""
    message = (
        f"the board at {link.name} {symptom}{cause}: check its cable and power, and that it has "
        "been flashed"
    )
    return DeviceError(f"{message}. Also, {hint}" if hint else message)
