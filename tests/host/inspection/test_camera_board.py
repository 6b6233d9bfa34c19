"""The host's side of a camera board, on golden records and a preview that numpy makes."""

from dataclasses import replace

import numpy as np
import pytest

import lbpscan
from lbpscan import synthetic
from lbpscan.descriptors.cells import CELL_SIZE
from lbpscan.device.camera.collector import FrameCollector
from lbpscan.device.camera.programs import DetectorProgram
from lbpscan.device.camera.protocol import FOOTER, PART_BYTES, MessageFlag
from lbpscan.device.camera.stream import BoardFrame
from lbpscan.device.detector.config import DetectorConfig
from lbpscan.device.detector.registers import Register
from lbpscan.engines.golden_detector import compute_golden_records
from lbpscan.inspection.record_scanner import OptionsBuilder, RecordScanner
from tests.backgrounds import add_background
from tests.detectors import MODEL, MODEL_PATH

CONFIG, NETWORK, HEIGHT = DetectorConfig(), MODEL.detector.network, 256
STRIP, _ = synthetic.strip(3 * HEIGHT, 160, seed=5, defects=4)
GOOD_STRIP, _ = synthetic.strip(3 * HEIGHT, 160, seed=0, defects=0)


def build_messages(index, unit, flags=0):
    for part_index, start in enumerate(range(0, len(unit), PART_BYTES)):
        part, is_last = unit[start : start + PART_BYTES], start + PART_BYTES >= len(unit)
        yield part + FOOTER.pack(index, part_index, len(part), index + 1, flags | is_last)


def build_preview(frame):
    bins = frame.reshape(HEIGHT // 4, 4, -1, 4).mean(axis=(1, 3)).astype(np.uint8)
    rows = (frame[4 * y : 4 * y + 4] if y % 32 == 0 else bins[y] for y in range(len(bins)))
    return b"".join(row.tobytes() for row in rows)


def make_board_frames(strip, model=MODEL, columns=None, is_lost=lambda message: False):
    """Return the frames of a board whose surface is `columns`, and the settings that it gets."""
    shape, builder, settings = (HEIGHT, strip.shape[1]), OptionsBuilder(model, 1), []
    threshold = RecordScanner(model, shape, True).threshold

    def build_options(shape, columns):
        return builder.build_options(threshold, columns or (0, shape[1] // CELL_SIZE))

    network = model.detector.network
    program = DetectorProgram(CONFIG, network, build_options, is_strip=True)
    collector = FrameCollector(shape, 4, program.get_layout(shape))
    records = compute_golden_records(CONFIG, network, build_options(shape, columns), strip)
    previews = map(build_preview, np.split(strip, len(strip) // HEIGHT))
    for units, flags in (map(bytes, records), 0), (previews, MessageFlag.PREVIEW):
        for index, unit in enumerate(units):
            for message in build_messages(index, unit, flags):
                if not is_lost(message):
                    collector.add_message(message)
    frames = collector.pop_frames(is_ended=True)
    return [BoardFrame(*frame[1:], program, settings.extend) for frame in frames], settings


def inspect_on_board(strip, model=MODEL, **options):
    return list(model.inspect(make_board_frames(strip, model, **options)[0], strip=True))


def test_results_equal_the_cpus_and_pictures_come_from_the_preview():
    results = inspect_on_board(STRIP)
    expected = list(MODEL.inspect(np.split(STRIP, 3), strip=True))
    for name in "defects", "quality", "uninspected", "row0":
        assert [getattr(item, name) for item in results] == [getattr(e, name) for e in expected]
    result, reference = next(
        pair for pair in zip(results, expected, strict=True) if pair[0].defects
    )
    crop, true_crop = (item.crop_defect(item.defects[0]) for item in (result, reference))
    assert crop.box == true_crop.box
    assert np.abs(crop.pixels.astype(int) - true_crop.pixels).mean() < 6


def test_the_reach_covers_every_row_that_a_row_of_pixels_changes():
    options = replace(OptionsBuilder(MODEL, 1).build_options(0, (0, 4)), level=-16_000)
    strip = STRIP[:, :32]
    records = compute_golden_records(CONFIG, NETWORK, options, strip)
    distances = []
    for row in range(40, 44):  # every phase of the coarsest level
        padded = strip.copy()
        padded[CELL_SIZE * row : CELL_SIZE * (row + 1)] = 0
        changed = compute_golden_records(CONFIG, NETWORK, options, padded)
        distances += [
            abs(index - row)
            for index, pair in enumerate(zip(records, changed, strict=True))
            if not np.array_equal(pair[0][:34], pair[1][:34])  # the outputs of two cells
        ]
    reach = DetectorProgram(CONFIG, NETWORK, None, True).get_layout(strip.shape).reach
    assert reach - 5 <= max(distances) <= reach


def test_a_lost_record_is_flagged_and_a_lost_part_of_the_preview_is_not():
    def is_lost(message):
        index, part_index, *_, flags = FOOTER.unpack(message[-FOOTER.size :])
        return (index, part_index) == ((1, 1) if flags & MessageFlag.PREVIEW else (2, 0))

    first, *others = inspect_on_board(GOOD_STRIP, is_lost=is_lost)
    assert first.rejected and first.uninspected.endswith("affects lines 0 to 191")
    assert not any(result.uninspected for result in others)


@pytest.mark.parametrize("fault", ["none", "dead column", "stripes", "130 dead columns", "noise"])
def test_faults_that_binning_hides_raise_the_alarm(fault):
    strip = GOOD_STRIP.copy()
    if fault == "dead column":
        strip[:, 70] = strip.mean()
    elif fault == "stripes":
        strip[:, ::2] += 4
    elif fault == "130 dead columns":
        strip[-HEIGHT:, 10:140] = 0
    elif fault == "noise":
        strip += np.random.default_rng(0).integers(0, 12, strip.shape, np.uint8)
    expected = list(MODEL.inspect(np.split(strip, 3), strip=True))[-1]
    result = inspect_on_board(strip)[-1]
    assert result.quality == expected.quality and (result.quality == "normal") == (fault == "none")
    assert bool(result.uninspected) == bool(expected.uninspected)


@pytest.mark.parametrize("level", [10, 90, 245])
def test_background_is_found_and_left_out(level, caplog):
    strip = add_background(GOOD_STRIP, level, margin=64)
    model = lbpscan.load(MODEL_PATH.with_stem("4-detector"))
    frames, settings = make_board_frames(strip, model)
    results, expected = (list(model.inspect(x, strip=True)) for x in (frames, np.split(strip, 3)))
    for result, reference in zip(results, expected, strict=True):
        assert (result.edges, result.quality, result.uninspected) == ((64, 224), "normal", None)
        assert result.defects == reference.defects and result.rejected == reference.rejected
    values = {setting.address: setting.values.item() for setting in settings}
    assert (values[Register.SURFACE_START], values[Register.SURFACE_STOP]) == (5, 31)
    assert not caplog.text and not any(result.rejected for result in results)


def test_version_3_model_warns_of_an_unfamiliar_background(caplog):
    inspect_on_board(add_background(GOOD_STRIP, 90, margin=64))
    (record,) = caplog.records
    assert "train it again" in record.message


def test_surface_that_the_board_took_for_background_is_not_inspected():
    results = inspect_on_board(GOOD_STRIP, columns=(1, 20))
    assert all(result.rejected and "edge moved" in result.uninspected for result in results)


def test_frames_that_another_model_computed_are_a_gap():
    frames, _ = make_board_frames(GOOD_STRIP[:HEIGHT])
    (result,) = MODEL.inspect(frames, strip=False)
    assert result.is_gap and result.line_count == HEIGHT
