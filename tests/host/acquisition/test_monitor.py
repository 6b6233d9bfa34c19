from functools import cache

import numpy as np
import pytest

from lbpscan import read_image, synthetic
from lbpscan.acquisition.edges import EdgeTracker
from lbpscan.acquisition.monitor import FrameMonitor, measure_training_frame
from tests.backgrounds import add_background

FRAME, _ = synthetic.strip(256, 1024, seed=9, defects=0)
DARK_NOISE = np.random.default_rng(0).integers(2, 12, FRAME.shape, np.uint8)


@cache
def measure_training_set():
    return np.array([measure_training_frame(frame) for frame in synthetic.line(9)[0]])


@pytest.fixture(params=["current", "version 2"])
def monitor(request):
    return FrameMonitor(measure_training_set()[:, : 3 if request.param == "version 2" else None])


def assess_frame(monitor, frame):
    tracker, extent = EdgeTracker.from_frame(frame), (0, len(frame))
    return monitor.assess_frame(frame, tracker.get_surface(*extent), tracker.get_margins(*extent))


def overwrite_region(region, value):
    frame = FRAME.copy()
    frame[region] = np.broadcast_to(value, FRAME.shape)[region]
    return frame


@pytest.mark.parametrize("value", [0, DARK_NOISE, 128, 255], ids=["0", "noise", "128", "255"])
@pytest.mark.parametrize(
    "region",
    [np.s_[:], np.s_[128:], np.s_[40:52], np.s_[:, :512], np.s_[:, 400:530], np.s_[20:150, 50:500]],
    ids=["all", "bottom", "lines", "left", "columns", "block"],
)
def test_a_partly_blind_frame_has_a_reason(monitor, region, value):
    quality, reason = assess_frame(monitor, overwrite_region(region, value))
    assert reason and quality == "serious alarm"


@pytest.mark.parametrize("value", [0, 255])
def test_dead_columns_at_one_end_are_not_background(monitor, value):
    assert assess_frame(monitor, overwrite_region(np.s_[:, :130], value)).blind_reason
    frame = add_background(FRAME, 20, margin=40)
    frame[:, :200] = value
    assert assess_frame(monitor, frame).blind_reason


@pytest.mark.parametrize("value", [0, 135, 255])
@pytest.mark.parametrize("columns", [[0], [700], [3, 500, 501]])
def test_single_dead_columns_alarm_without_rejecting(monitor, columns, value):
    frame = overwrite_region(np.s_[:, columns], value)
    assert assess_frame(monitor, frame) == ("serious alarm", None)


@pytest.mark.parametrize(("period", "gain"), [(2, 1.04), (8, 0.88)])
def test_striped_columns_alarm(monitor, period, gain):
    frame = overwrite_region(np.s_[:, ::period], (FRAME * gain).astype(np.uint8))
    assert assess_frame(monitor, frame) == ("serious alarm", None)


@pytest.mark.parametrize("height", [32, 256, 1024])
def test_defects_and_background_neither_blind_nor_alarm(monitor, height):
    for seed, level in enumerate([8, 75, 252]):
        frame = synthetic.strip(max(height, 256), 640, seed, defects=2)[0][:height]
        assert assess_frame(monitor, frame).blind_reason is None
        assert assess_frame(monitor, frame).quality != "serious alarm"
        if height > 32:
            frame = add_background(FRAME[:, :640], level, sigma=8)
            assert assess_frame(monitor, frame) == ("normal", None)


def test_one_blind_training_frame_disables_no_check():
    half_black = overwrite_region(np.s_[128:], 0)
    measures = np.vstack([measure_training_set(), measure_training_frame(half_black)])
    assert assess_frame(FrameMonitor(measures), half_black).blind_reason


def test_a_one_sided_margin_that_training_showed_is_background():
    frame = add_background(FRAME[:, :400], 15, margin=400)[:, 400:]
    assert assess_frame(FrameMonitor(measure_training_set()), frame).blind_reason
    monitor = FrameMonitor(np.array([measure_training_frame(frame)] * 3))
    assert assess_frame(monitor, frame) == ("normal", None)
    assert monitor.is_learned_background(20) and not monitor.is_learned_background(90)


@pytest.mark.slow
@pytest.mark.parametrize("pattern", ["wood-boards/train/images/*", "magnetic-tile/train/**/*.jpg"])
def test_dark_backgrounds_and_exposures_of_real_frames_are_not_blind(data, pattern):
    frames = [read_image(path) for path in sorted(data.glob(pattern))]
    measures = np.array([measure_training_frame(frame) for frame in frames[::2]])
    for monitor in FrameMonitor(measures), FrameMonitor(measures[:, :3]):
        reasons = [assess_frame(monitor, frame).blind_reason for frame in frames[1::2]]
        assert len(reasons) >= 300 and not any(reasons)
