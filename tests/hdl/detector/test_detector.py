"""The whole compiled detector against the golden model."""

from dataclasses import replace

import numpy as np
import pytest

from lbpscan.device.core_config import Settings
from lbpscan.device.detector.config import CELL_CYCLES, DetectorConfig
from lbpscan.device.detector.records import CHECKSUM_TAG, ROW_SUMMARY, RowFlag
from lbpscan.device.detector.registers import Options, Register
from lbpscan.engines.golden_detector import compute_golden_records
from testbench.detector import FRAME_END, READY, REJECT, DetectorBench, Opcode
from tests.networks import make_saturating_network

pytestmark = pytest.mark.slow

CONFIGS = [
    DetectorConfig("default", lanes=2, max_width=136),
    DetectorConfig("small", max_classes=10, lanes=4, max_width=136),
]
FLAGS_INDEX = -1 - ROW_SUMMARY.itemsize // 2


class Detector:
    """A bench with a random network, and the records that its input so far should give."""

    def __init__(self, config):
        self.config, self.bench = config, DetectorBench(config)
        self.network, self.rng = (
            make_saturating_network(config.architecture),
            np.random.default_rng(0),
        )
        self.options, self.expected = Options(), []
        self.load_parameters()

    def load_parameters(self):
        settings = self.config.build_settings(self.network)
        self.bench.queue_commands(Opcode.STALL, 0)
        self.bench.queue_settings(*settings)
        (checksum,) = settings[-1].values.tolist()
        assert self.bench.run_commands().records == [
            [CHECKSUM_TAG, checksum & 0xFFFF, checksum >> 16]
        ]

    def set_options(self, **changes):
        self.options = replace(self.options, **changes)
        self.bench.queue_settings(*self.options.build_settings())

    def set_join(self, value):
        self.bench.queue_settings(Settings.from_value(Register.JOIN, value))

    def make_frame(self, height, width):
        """Return noise whose mean and contrast change from one patch of 12 pixels to the next."""
        levels = self.rng.random((2, height // 12 + 1, width // 12 + 1)).repeat(12, 1).repeat(12, 2)
        mean, contrast = levels[:, :height, :width]
        noise = self.rng.normal(0, 80, (height, width)) * contrast**3
        return (330 * mean - 40 + noise).clip(0, 255).astype(np.uint8)

    def expect_strip(self, strip):
        records = compute_golden_records(self.config, self.network, self.options, strip)
        self.expected += [record.tolist() for record in records]

    def queue_strip(self, strip, **keywords):
        self.bench.queue_frame(strip, **keywords)
        self.expect_strip(strip)

    def check_records(self):
        trace, expected, self.expected = self.bench.run_commands(), self.expected, []
        assert trace.records == expected
        last_rows = [bool(record[FLAGS_INDEX] & RowFlag.LAST) for record in expected]
        ends = np.cumsum(list(map(len, expected)))[last_rows] - 1
        assert np.flatnonzero(trace.words["flags"] & FRAME_END).tolist() == ends.tolist()
        return trace


@pytest.fixture(params=CONFIGS, ids=lambda config: config.model_size)
def detector(request):
    return Detector(request.param)


@pytest.mark.parametrize(("gap_rate", "stall_rate"), [(0, 0), (0.3, 0.9)])
def test_every_output_of_frames_of_any_size(detector, gap_rate, stall_rate):
    detector.bench.queue_commands(Opcode.STALL, int(256 * stall_rate))
    detector.set_options(level=-16000)
    shapes = (1, 16), (9, 16), (40, 16), (24, 53), (50, 53), (7, 53), (33, 35), (72, 136), (20, 129)
    for shape in shapes:
        detector.queue_strip(detector.make_frame(*shape), gap_rate=gap_rate)
    detector.check_records()


@pytest.mark.parametrize(("tile_shift", "stall_rate"), [(1, 0), (2, 0.97), (4, 0)])
def test_sparse_cells_tile_scores_and_summaries(detector, tile_shift, stall_rate):
    detector.bench.queue_commands(Opcode.STALL, int(256 * stall_rate))
    detector.set_options(level=-50, threshold=100, tile_shift=tile_shift)
    frame = detector.make_frame(44, 136)
    frame[8:16, :60], frame[16:24, 40:], frame[24:32] = 3, 252, 90
    for start, stop, blind_limit in (0, 65535, 16), (3, 12, 4), (5, 5, 0):
        detector.set_options(surface_start=start, surface_stop=stop, blind_limit=blind_limit)
        detector.queue_strip(frame)
    lengths = {len(record) for record in detector.expected}
    flags = {record[FLAGS_INDEX] & (RowFlag.BLIND | RowFlag.DEFECT) for record in detector.expected}
    assert len(lengths) > 4
    assert len(flags) > 2
    detector.check_records()


def test_a_strip_ends_while_every_buffer_is_full(detector):
    detector.bench.queue_commands(Opcode.STALL, 200)
    detector.set_options(level=-16000)
    detector.queue_strip(detector.make_frame(224, 136))
    detector.check_records()


def test_joined_frames_equal_one_strip(detector):
    detector.set_options(level=-16000)
    detector.set_join(1)
    for width, heights in (45, (3, 5, 16, 1, 210, 9)), (24, (8, 8)):  # a new width ends a strip
        strip = detector.make_frame(sum(heights), width)
        for frame in np.split(strip, np.cumsum(heights)[:-1]):
            detector.bench.queue_frame(frame)
        detector.expect_strip(strip)
    detector.set_join(0)
    detector.set_join(1)
    detector.queue_strip(detector.make_frame(11, 24))
    detector.set_join(0)
    detector.check_records()


def test_reset_at_any_time_leaves_no_trace(detector):
    detector.set_options(level=-16000)
    for line_count in 3, 20, 170:
        detector.bench.queue_commands(Opcode.STALL, 250)
        detector.bench.queue_frame(detector.make_frame(line_count, 32), height=0)
        detector.bench.queue_commands(Opcode.RESET)
        detector.bench.run_commands()
        detector.load_parameters()
        detector.set_options()
        detector.queue_strip(detector.make_frame(20, 32))
        detector.check_records()


def test_faults_and_unverified_parameters_are_flagged_and_rejected(detector):
    detector.set_options(threshold=16000, level=16000, pulse_cycles=10)
    frame = detector.make_frame(32, 24)
    detector.queue_strip(frame, faulty_lines=[7, 16])
    for row in 0, 2:
        detector.expected[row][FLAGS_INDEX] |= RowFlag.FAULT
    assert len(detector.check_records().find_edges(REJECT)) == 4

    settings = detector.config.build_settings(detector.network)
    settings[3].values[1] ^= 1
    detector.bench.queue_settings(*settings)
    (report,) = detector.bench.run_commands().records
    assert report[1] | report[2] << 16 != settings[-1].values[0]
    detector.bench.queue_frame(frame)
    trace = detector.bench.run_commands()
    assert [record[FLAGS_INDEX] & RowFlag.FAULT for record in trace.records] == [RowFlag.FAULT] * 4
    assert not (trace.events["pins"] & READY).any()


def test_reject_pin_rises_a_fixed_number_of_lines_after_the_row(detector):
    config, strip = detector.config, detector.make_frame(320, 32)
    detector.set_options(threshold=16000, pulse_cycles=0)
    detector.bench.queue_frame(strip, faulty_lines=[8, 63, 64])
    edges = detector.bench.run_commands().find_edges(REJECT)
    lines = edges["beat_count"] * config.lanes // strip.shape[1] - config.reject_delay_lines
    assert lines.tolist() == [8, 16, 56, 72]
    assert config.reject_delay_lines <= 192


def test_frames_of_one_width_overlap_in_the_pipeline(detector):
    detector.set_options(level=16000)
    for _ in range(12):
        detector.queue_strip(detector.make_frame(64, 136))
    words = detector.check_records().words
    frame_cycles = np.diff(words["cycle"][words["flags"] & FRAME_END > 0])
    assert frame_cycles.mean() < 1.5 * 8 * 17 * CELL_CYCLES[detector.config.lanes]
