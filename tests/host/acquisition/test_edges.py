import numpy as np
import pytest
from PIL import Image

from lbpscan import read_image, synthetic
from lbpscan.acquisition.edges import JUMP_HOLD_BANDS, EdgeTracker
from lbpscan.acquisition.kernels.edges import BAND_LINES
from tests.backgrounds import add_background, get_left_margins

STRIP, _ = synthetic.strip(512, 400, seed=9, defects=0)


def get_margin_widths(frame, first_line=0, end_line=None):
    margins = EdgeTracker.from_frame(frame).get_margins(first_line, end_line or len(frame))
    return [margin.width for margin in margins]


def replace_background(frame):
    return EdgeTracker(frame.shape[1], lambda level: False).process_lines(frame, is_last=True)


@pytest.mark.parametrize(("level", "sigma"), [(0, 0), (12, 6), (90, 10), (190, 3), (255, 0)])
def test_a_wandering_edge_is_tracked_and_no_background_pixel_remains(level, sigma):
    frame = add_background(STRIP, level, sigma, wander=15)
    tracker, expected = EdgeTracker.from_frame(frame), get_left_margins(512, wander=15)
    for line in range(8, 512, BAND_LINES):
        left, right = tracker.get_margins(line, line + 1)
        assert (left.width, 192 - right.width) == pytest.approx([expected[line]] * 2, abs=1)
    replaced = replace_background(frame)
    assert STRIP.min() <= replaced.min() and replaced.max() <= STRIP.max()
    assert np.array_equal(replaced[:, 120:470], frame[:, 120:470])


@pytest.mark.parametrize("level", [10, 80, 245])
def test_background_on_one_side_is_found(level):
    assert get_margin_widths(add_background(STRIP, level)[:, 96:]) == [0, 96]


def test_a_margin_wider_than_the_strip_is_filled():
    assert replace_background(add_background(STRIP[:, :100], 5, margin=250)).min() >= STRIP.min()


def test_a_learned_background_keeps_its_pixels():
    frame = add_background(STRIP, 20)
    assert np.array_equal(EdgeTracker(592, lambda level: True).process_lines(frame, True), frame)


@pytest.mark.parametrize("offset", [-60, 50])
@pytest.mark.parametrize("columns", [(0, 50), (20, 24), (30, 130), (150, 250), (340, 400)])
def test_a_lengthwise_defect_is_not_background(columns, offset):
    frame = STRIP.astype(int)
    frame[:, slice(*columns)] += offset
    assert get_margin_widths(frame.astype(np.uint8)) == [0, 0]


@pytest.mark.parametrize("rows", [(0, 20), (200, 206), (200, 500)])
def test_a_notch_in_the_edge_is_not_replaced(rows):
    frame = add_background(STRIP, 80)
    frame[slice(*rows), 96:140] = 80
    replaced = replace_background(frame)
    assert (replaced[slice(*rows), 104:140] == 80).all()
    assert get_margin_widths(frame, 500) == [96, 96]


def test_a_lasting_change_of_width_is_adopted_after_the_hold():
    narrow = add_background(STRIP[:, 40:-40], 20, margin=136)
    frame = np.vstack([add_background(STRIP, 20), narrow, narrow, narrow])
    adoption_line = 512 + (JUMP_HOLD_BANDS - 1) * BAND_LINES
    assert get_margin_widths(frame, adoption_line - 16, adoption_line) == [96, 96]
    assert get_margin_widths(frame, adoption_line) == [136, 136]


def test_a_sudden_loss_of_one_side_never_becomes_background():
    frame = np.vstack([STRIP] + [add_background(STRIP, 8)[:, :400]] * 3)
    assert get_margin_widths(frame, len(frame) - 16) == [0, 0]


def test_surface_that_covers_the_margin_is_inspected_at_once():
    frame = np.vstack([add_background(STRIP, 20), synthetic.strip(64, 592, defects=0)[0]])
    assert get_margin_widths(frame, 512, 528) == [0, 0]


@pytest.mark.parametrize("exponent", [2, 4])
@pytest.mark.parametrize("scene", [STRIP, np.full((64, 400), 220)], ids=["strip", "target"])
def test_vignetting_is_not_an_edge(scene, exponent):
    gains = 1 - 0.6 * np.linspace(-1, 1, 400) ** exponent
    assert get_margin_widths((scene * gains).astype(np.uint8)) == [0, 0]


def test_an_edge_is_found_under_vignetting():
    gains = 1 - 0.5 * np.linspace(-1, 1, 592) ** 2
    assert get_margin_widths((add_background(STRIP, 30) * gains).astype(np.uint8)) == [96, 96]


@pytest.mark.slow
def test_the_edges_of_real_boards_are_found_and_no_defect_is_masked(data):
    edge_counts = []
    for path in sorted((data / "wood-boards/train/images").iterdir())[::3]:
        frame = read_image(path)
        mask = np.asarray(Image.open(path.parents[1] / "masks" / f"{path.stem}.png")) > 0
        background = EdgeTracker.from_frame(frame).find_background_cells(frame.shape, 0, 1)
        assert background is None or not (background & mask).any()
        edge_counts.append(np.count_nonzero(get_margin_widths(frame)))
    assert np.mean(edge_counts) > 1.9
