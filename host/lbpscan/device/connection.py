"""A link to a board, with the board's identity and the current session."""

import logging

from lbpscan.device import protocol
from lbpscan.device.links.base import Link
from lbpscan.device.links.udp_link import UdpLink
from lbpscan.device.session import RESPONSE_TIMEOUT_SECONDS, Retries, Session
from lbpscan.errors import DeviceError

MAX_ATTEMPTS = 25  # at one result
MIN_SIMULATION_HZ = 10_000


class Connection:
    """Owns `link`, and opens the sessions on it. It raises DeviceError as `Session` does."""

    def __init__(self, link: Link) -> None:
        self.link, self.retries = link, Retries()
        try:
            self.session = Session(link, self.retries)
        except BaseException:
            link.close()
            raise
        self.identity = self.session.identity
        self._is_session_unused, self._is_closed = True, False

    def start_session(self) -> Session:
        """Return a session in which nothing has been sent, so that the core is in reset state."""
        self.check_open()
        if not self._is_session_unused:
            self.session = Session(self.link, self.retries, previous=self.session)
            if self.session.identity != self.identity:
                raise DeviceError(f"the board at {self.link.name} has been reflashed: start again")
        self._is_session_unused = False
        return self.session

    def close(self) -> None:
        """End the session and close the link. Log a warning if faults caused retries."""
        if not self._is_closed:
            self._is_closed = True
            self.session.close()
            self.link.close()
            if self.retries.has_faults:
                logging.getLogger(__name__).warning(
                    "%s: retries were needed (%s); check the cable if they grow",
                    self.link.name,
                    self.retries,
                )

    def check_open(self) -> None:
        if self._is_closed:
            raise DeviceError(f"{self.link.name} has been closed: open it again")

    def check_progress(self, session: Session, max_cycles: int) -> None:
        """Raise DeviceError if `session` has stalled for longer than `max_cycles` explain."""
        is_simulated = self.identity.board == protocol.SIMULATION
        clock_hz = MIN_SIMULATION_HZ if is_simulated else self.identity.clock_hz
        if session.stalled_seconds > RESPONSE_TIMEOUT_SECONDS + max_cycles / clock_hz:
            raise DeviceError(
                f"the board at {self.link.name} answers, but has made no progress in "
                f"{session.stalled_seconds:.0f} s ({self.retries}): check its cable, or flash it "
                "again"
            )

    def make_incompatibility_error(self, reason: str, build_options: str) -> DeviceError:
        """Return the error for a model that would run on a core built with `build_options`."""
        if isinstance(self.link, UdpLink):
            build_options += " --link udp"
        if self.identity.camera:
            build_options += f" --camera {self.identity.camera}"
        board = self.identity.board
        remedy = f"run `lbpscan build --board {board} {build_options}`, and flash the result"
        if board == protocol.SIMULATION:
            remedy = f"serve it with `lbpscan virtual-board {build_options}`"
        return DeviceError(
            f"the board at {self.link.name} cannot run this model: {reason}; {remedy}"
        )


def check_attempt_count(attempt_count: int, retries: Retries) -> None:
    """Raise DeviceError if a result needs more than `MAX_ATTEMPTS` attempts."""
    if attempt_count > MAX_ATTEMPTS:
        raise DeviceError(
            f"a frame had no complete result after {MAX_ATTEMPTS} attempts ({retries}): "
            "check the board's cable and power, or build it with a lower --baud"
        )
