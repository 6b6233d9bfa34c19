"""The driver against compiled gateware, in simulated time."""

import itertools
from dataclasses import replace

import numpy as np
import pytest

from bench import faults
from lbpscan import DeviceError, InputError
from lbpscan.descriptors import Extractor, parse_descriptor
from lbpscan.device import protocol
from lbpscan.device.core_config import CoreConfig
from lbpscan.device.driver import Device
from lbpscan.device.protocol import PacketType, parse_reply
from lbpscan.device.selftest import SelfTestConfig
from lbpscan.device.session import RESPONSE_TIMEOUT_SECONDS, Retries
from lbpscan.engines.selftest import verify_self_test
from lbpscan_hdl.link.ports import UDP
from lbpscan_sim.transports.packet import PacketBoard
from lbpscan_sim.transports.uart import UartBoard
from testbench.links import SimulatedUartLink, SimulatedUdpLink
from tests.frames import make_extreme_frames
from tests.links import (
    CORE_CONFIG,
    EXTRACTOR,
    OTHER_EXTRACTOR,
    assert_counts_match_golden,
    assert_device_matches_golden,
    make_random_frames,
)


@pytest.fixture
def link():
    return faults.make_udp_link(CORE_CONFIG)


def drop_packets(link, should_drop):
    link.inject_fault = lambda packet: [] if should_drop(packet) else [(0, packet)]


def has_results(packet):
    reply = parse_reply(packet)
    return reply and reply.packet_type == PacketType.STATUS and reply.body


@pytest.mark.parametrize("baud_error", [-0.02, 0.02])
def test_baud_error_causes_no_retries(baud_error):
    with Device(
        SimulatedUartLink(UartBoard(CORE_CONFIG, baud_error=baud_error), delay=1e-4)
    ) as device:
        assert_device_matches_golden(device, make_random_frames(4) + make_extreme_frames(20, 20))
        assert not device.retries


def test_uart_is_saturated_despite_host_latency():
    link = SimulatedUartLink(UartBoard(CORE_CONFIG), delay=0.016, slowdown=12)
    frames = [np.full((128, 128), grey, np.uint8) for grey in (0, 0x7D, 0x7E, 0xFF)]
    with Device(link) as device:
        start = link.get_time()
        assert_device_matches_golden(device, frames)
        assert np.size(frames) / (link.get_time() - start) > 0.9 * 1e6 / 10


def test_gigabit_link_is_saturated_despite_host_latency():
    link, frames = (
        SimulatedUdpLink(PacketBoard(CORE_CONFIG, UDP), 200e-6),
        make_random_frames(40, (256, 256)),
    )
    with Device(link) as device:
        start = link.get_time()
        assert_device_matches_golden(device, frames)
        assert np.size(frames) / (link.get_time() - start) > 110e6


def test_large_results_apply_back_pressure(link):
    link.result_window_bytes = 4096
    with Device(link) as device:
        assert_device_matches_golden(
            device, make_random_frames(600, sides=(3, 6))
        )  # past the frame counter's wrap
        assert not device.retries


def test_window_adapts_to_a_slow_board():
    frames = make_random_frames(100, sides=(7, 8))
    with Device(SimulatedUartLink(UartBoard(CORE_CONFIG), delay=0.016, slowdown=100)) as device:
        assert_device_matches_golden(device, frames)
        assert device.retries.packets < len(frames)
        assert device.retries.frames == 0


def test_buffer_overflow_is_not_logged_as_a_fault(caplog):
    with Device(SimulatedUdpLink(PacketBoard(CORE_CONFIG, UDP), 200e-6)) as device:
        assert_device_matches_golden(device, make_random_frames(2000, sides=(7, 16)))
    assert device.retries.packets and not caplog.text


def test_lost_data_packet_resends_only_packets_and_is_logged(link, caplog):
    data = itertools.count()
    drop_packets(link, lambda packet: packet[0] == PacketType.DATA and next(data) == 3)
    with Device(link) as device:
        assert_device_matches_golden(device, make_random_frames(2, sides=(80, 80)))
    assert device.retries == Retries(packets=device.retries.packets) != Retries()
    assert "check the cable" in caplog.text


@pytest.mark.parametrize("lost_index", [0, 2])
def test_lost_result_resends_one_frame_and_is_logged(link, lost_index, caplog):
    results = itertools.count()
    drop_packets(link, lambda packet: has_results(packet) and next(results) == lost_index)
    with Device(link) as device:
        assert_device_matches_golden(device)
    assert device.retries == Retries(frames=1)
    assert "frames resent: 1" in caplog.text


def test_results_survive_one_percent_packet_loss(link):
    rng = np.random.default_rng(0)
    drop_packets(link, lambda packet: rng.random() < 0.01)
    with Device(link) as device:
        assert_device_matches_golden(device, make_random_frames(150, sides=(20, 90)))
    assert device.retries.packets and device.retries.frames


def test_tables_are_reloaded_after_a_reset(link):
    with Device(link) as device:
        frames = make_random_frames(20, sides=(60, 90))
        results = device.compute_counts(EXTRACTOR, frames)
        first = next(results)
        link.simulator.power_cycle()
        assert_counts_match_golden([first, *results], frames)
        link.simulator.power_cycle()
        assert_device_matches_golden(device)
    assert device.retries.sessions == 2


@pytest.mark.parametrize(
    ("should_drop", "message"),
    [
        (lambda packet: True, "has stopped answering"),
        (lambda packet: packet[0] == PacketType.DATA, "no progress"),
        (has_results, "no complete result"),
    ],
)
def test_persistent_fault_raises_and_device_stays_usable(link, should_drop, message):
    with Device(link) as device:
        drop_packets(link, should_drop)
        with pytest.raises(DeviceError, match=message):
            assert_device_matches_golden(device)
        assert link.get_time() < 2 * RESPONSE_TIMEOUT_SECONDS
        drop_packets(link, lambda packet: False)
        assert_device_matches_golden(device)


def test_repeated_board_resets_raise(link):
    drop_packets(link, lambda packet: has_results(packet) and not link.simulator.power_cycle())
    with Device(link) as device, pytest.raises(DeviceError, match="no complete result"):
        assert_device_matches_golden(device)


def test_result_with_wrong_frame_count_raises(link):
    def corrupt_frame_count(packet):
        if has_results(packet):
            reply = parse_reply(packet)._replace(frame_count=9)
            packet = protocol.append_crc(protocol.REPLY.pack(*reply[:-1]) + reply.body)
        return [(0, packet)]

    link.inject_fault = corrupt_frame_count
    with Device(link) as device, pytest.raises(DeviceError, match="wrong length"):
        assert_device_matches_golden(device)


def test_changed_identity_raises(link):
    with Device(link) as device:
        assert_device_matches_golden(device)
        device.connection.identity = replace(device.identity, lanes=2)
        link.simulator.power_cycle()
        with pytest.raises(DeviceError, match="reflashed"):
            assert_device_matches_golden(device)


def test_runs_may_be_abandoned_or_interleaved(link):
    frames = make_random_frames(12, sides=(40, 60))
    with Device(link) as device:
        next(device.compute_counts(EXTRACTOR, itertools.cycle(frames)))
        runs = (
            device.compute_counts(EXTRACTOR, frames),
            device.compute_counts(OTHER_EXTRACTOR, frames),
        )
        first_results, second_results = zip(*zip(*runs, strict=True), strict=True)
    assert_counts_match_golden(first_results, frames)
    assert_counts_match_golden(second_results, frames, OTHER_EXTRACTOR)


def test_invalid_frame_keeps_earlier_results(link):
    frames = make_random_frames(3)
    with Device(link) as device:
        results = device.compute_counts(EXTRACTOR, [*frames, np.zeros((9, 257), np.uint8)])
        assert_counts_match_golden(itertools.islice(results, 3), frames)
        with pytest.raises(InputError, match="257x9"):
            next(results)
        assert_device_matches_golden(device)


def test_incompatible_model_error_names_build_command(link):
    with Device(link) as device:
        device.connection.identity = replace(device.identity, board="icebreaker", label_capacity=6)
        with pytest.raises(DeviceError, match=r"--board icebreaker --descriptor clbp:S:8,1`"):
            device.check_size(Extractor(parse_descriptor("clbp:S:8,1")), 9, 9)
        with pytest.raises(DeviceError, match=r"label_capacity is 6.*--label-capacity 7`"):
            assert_device_matches_golden(device)


def test_self_test_survives_lost_response(link):
    results, test_config = itertools.count(), SelfTestConfig(3, 20, 30)
    drop_packets(link, lambda packet: has_results(packet) and next(results) == 0)
    with Device(link) as device:
        response = device.request_self_test(
            EXTRACTOR, test_config.height, test_config.width, test_config.frames
        )
        assert verify_self_test(device.core_config, EXTRACTOR, test_config, response).passed
        assert_device_matches_golden(device)


@pytest.mark.parametrize(
    ("make_link", "core_config", "fault_count"),
    [
        (faults.make_udp_link, CORE_CONFIG, 600),
        (faults.make_uart_link, CORE_CONFIG, 120),
        pytest.param(
            faults.make_udp_link,
            CoreConfig(parse_descriptor("tiles:16")),
            300,
            marks=pytest.mark.slow,
        ),
    ],
    ids=["udp", "uart", "udp-tiles"],
)
def test_fault_campaign_has_no_incorrect_result_or_hang(make_link, core_config, fault_count):
    result = faults.run_campaign(make_link(core_config), core_config, fault_count, seed=1)
    assert (result.incorrect, result.hangs) == (0, 0)
    assert result.correct > 10 * (result.errors + 1)
    assert result.faults["board reset"] and result.faults["host killed"]
