import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy import ndimage

import lbpscan
from lbpscan import synthetic
from lbpscan.inspection.metrics import compute_iou
from lbpscan.inspection.training import train_detector, train_inspection
from lbpscan.inspection.training.augmentation import cut_crop
from lbpscan.inspection.training.holdout import compute_signature, select_holdout
from lbpscan.inspection.training.strip_edges import add_strip_edges
from lbpscan.inspection.training.targets import Crop
from tests.backgrounds import add_background
from tests.strips import get_inspection_model, join_results

STRIP, MASK = synthetic.strip(640, 1024, seed=77, defects=6)
GOOD = [synthetic.strip(128, 320, seed, defects=0)[0] for seed in range(100, 140)]


def list_objects(mask):
    """Return (label, box) for each class in a mask that has at most one defect of each."""
    return [
        (synthetic.CLASSES[index], (roi[1].start, roi[0].start, roi[1].stop, roi[0].stop))
        for index, roi in enumerate(ndimage.find_objects(mask))
        if roi
    ]


def compute_best_overlaps(defects):
    """Return, for each object in MASK, its highest IoU with a defect of its class."""
    boxes = np.array([defect.box for defect in defects], float)
    labels = np.array([defect.label for defect in defects])
    return [
        (compute_iou(np.array(box, float), boxes) * (labels == label)).max()
        for label, box in list_objects(MASK)
    ]


def test_defects_are_found_with_tight_boxes_and_named():
    model = get_inspection_model()
    _, defects = join_results(model.inspect([STRIP]))
    overlaps = compute_best_overlaps(defects)
    assert len(overlaps) == 6 and min(overlaps) > 0.4 and np.mean(overlaps) > 0.7
    assert len(defects) <= 9


def test_examples_are_real_crops_of_same_class():
    model = get_inspection_model()
    _, defects = join_results(model.inspect([STRIP]))
    assert all(model.nearest(d).label == d.label for d in defects if d.label in model.classes)
    (frames, _), exact_count = synthetic.line(), 0
    for example in model.examples:
        frame = frames[int(example.name.removeprefix("frame "))]
        exact_count += any(
            np.array_equal(frame[top : top + 96, left : left + 96], example.picture)
            for top, left in np.argwhere(frame == example.picture[0, 0])
        )
    assert exact_count  # the crops of small defects are not resized


@pytest.mark.parametrize("grey", [0, 255])
def test_unseen_hole_is_rejected_as_anomaly(grey):
    frame = GOOD[0].copy()
    y, x = np.ogrid[:128, :320]
    frame[np.hypot(y - 60, x - 150) < 30] = grey
    (result,) = get_inspection_model().inspect([frame])
    assert result.rejected and max(result.defects, key=lambda d: d.area).label == "anomaly"


def test_background_absent_from_training_is_no_defect():
    model = get_inspection_model().with_min_confidence(0.5)
    frames = [frame.copy() for frame in GOOD[:32]]
    for index, frame in enumerate(frames):
        frame[:, : 3 + 3 * index] = frame[:, -1 - index :] = index % 3 * 10
    assert not any(result.rejected for result in model.inspect(frames))


def test_threshold_rises_with_frame_size_but_not_with_cutting():
    model = get_inspection_model()
    calibration = model.calibration._replace(max_scores=[2, 1, 0], tail_scale=1)
    model = replace(model, calibration=calibration)

    def get_threshold(frame, strip):
        return next(model.inspect([frame], strip=strip)).threshold

    assert get_threshold(GOOD[0], False) == model.threshold < get_threshold(STRIP, False)
    assert get_threshold(STRIP[:10], True) == get_threshold(STRIP, True)
    assert get_threshold(STRIP, True) > get_threshold(STRIP, False)


def test_good_frames_alone_train_anomaly_detector():
    model = train_inspection(GOOD, reject=0.01, descriptor="tiles:64", model_size="small")
    scores, defects = join_results(model.inspect([STRIP]))
    found = {MASK[y0:y1, x0:x1].max() for x0, y0, x1, y1 in (defect.box for defect in defects)}
    assert found >= set(range(1, 7)) and {defect.label for defect in defects} == {"anomaly"}
    assert scores.shape == (10, 16) and "extrapolation" in model.summary


@pytest.mark.slow
def test_boxes_without_good_frames_train_and_claim_no_rate():
    frames, masks = zip(*(synthetic.strip(256, 640, seed, 3) for seed in range(30)), strict=True)
    dataset = lbpscan.create_detection_dataset(frames, boxes=list(map(list_objects, masks)))
    model = train_detector(dataset)
    _, defects = join_results(model.inspect([STRIP]))
    assert np.median(compute_best_overlaps(defects)) > 0.5
    assert model.reject is None and "% of good" not in model.summary
    assert "false-reject rate is unknown" in model.summary


def test_holdout_leaves_every_class_in_training_and_keeps_exposures_together():
    rng = np.random.default_rng(0)
    parts = [ndimage.zoom(rng.integers(60, 120, (16, 16)), 4).astype("u1") for _ in range(30)]
    frames = [part * np.uint8(gain) for part in parts for gain in (1, 2)] + GOOD[:12]
    boxes = [[]] * 60 + [[("common", (0, 0, 9, 9))]] * 10 + [[("rare", (0, 0, 9, 9))]] * 2
    entries = lbpscan.create_detection_dataset(frames, boxes=boxes).entries
    for _ in range(5):
        groups = select_holdout(rng, entries, np.array(list(map(compute_signature, frames))))
        assert sum(map(len, groups)) == 32 and max(map(max, groups)) < 70
        assert all(group == {min(group), min(group) ^ 1} for group in groups if min(group) < 60)


def test_crop_boxes_and_window_follow_mask():
    rng, mask = np.random.default_rng(0), np.zeros_like(STRIP)
    mask[300:340, 500:520] = 1
    source = lbpscan.create_detection_dataset([STRIP], [mask]).read_frame(0)
    for _ in range(20):
        crop, window = cut_crop(rng, source, (224, 224), np.array([320, 510]))
        ((_, box),) = list_objects(crop.mask)
        assert abs(crop.boxes[0, 1:] - box).max() <= 1
        y, x = window.origin + window.steps * np.argwhere(crop.mask).mean(axis=0)
        assert mask[round(y), round(x)]


def test_strip_edges_hide_part_of_an_object_and_label_their_cracks():
    rng, mask = np.random.default_rng(0), np.zeros((128, 160), np.uint8)
    mask[100:104, 20:140] = 1
    source = Crop(np.full_like(mask, 128), mask, np.array([[0, 20, 100, 140, 104]], np.int32))
    crops = [add_strip_edges(rng, source, 1, has_boxes=False) for _ in range(60)]
    for frame, crop_mask, (box, *crack_boxes), is_near_edge in crops:
        assert abs(box[1:] - list_objects(crop_mask)[0][1]).max() <= 2
        assert np.median(frame[crop_mask == 1]) == 128
        is_in_box = np.zeros_like(is_near_edge)
        for _, x0, y0, x1, y1 in crack_boxes:
            is_in_box[y0:y1, x0:x1] = True
            assert is_near_edge[y0:y1, x0:x1].any()
        assert is_in_box[crop_mask == 2].all()
        assert not crack_boxes or abs(frame[crop_mask == 2] - 128.0).mean() > 15
    assert {1, 2} <= {len(crop.boxes) for crop in crops}
    assert all(any(crop.mask[102, x] == 0 for crop in crops) for x in (20, 139))
    crops = [add_strip_edges(rng, source, 1, has_boxes=True) for _ in range(20)]
    assert all(np.array_equal(crop.mask == 1, mask) for crop in crops)
    assert any(crop.is_near_edge.any() for crop in crops)


@pytest.mark.slow
def test_edge_of_a_directional_texture_is_no_defect_and_a_notch_is_one(data):
    dataset = lbpscan.load_detection_dataset(data / "dagm" / "class2").select_training_frames()
    frames = [annotated.frame for annotated in dataset]
    model = train_inspection(frames)
    for level in 10, 60, 180, 250:
        strips = [add_background(frame[:256, :384], level, wander=4) for frame in frames]
        assert sum(result.rejected for result in model.inspect(strips)) <= 4
        for strip in strips:
            strip[90:110, 80:116] = level
        assert all(result.rejected for result in model.inspect(strips))


def test_saved_model_gives_same_results_without_importing_jax(tmp_path):
    model = get_inspection_model().with_min_confidence(0.3)
    model.save(tmp_path / "model")
    loaded = lbpscan.load(tmp_path / "model")
    scores, defects = join_results(loaded.inspect([STRIP]))
    expected_scores, expected_defects = join_results(model.inspect([STRIP]))
    assert np.array_equal(scores, expected_scores) and defects == expected_defects
    assert loaded.summary == model.summary and loaded.threshold == pytest.approx(-0.8473, abs=1e-4)
    script = (
        "import sys, numpy, lbpscan\n"
        "list(lbpscan.load(sys.argv[1]).inspect([numpy.zeros((64, 64), 'uint8')]))\n"
        "sys.exit(bool({'jax', 'optax', 'sklearn'} & set(sys.modules)))"
    )
    subprocess.run([sys.executable, "-c", script, tmp_path / "model"], check=True)


def test_model_with_wrong_class_count_is_refused(tmp_path):
    model = get_inspection_model()
    replace(model, classes=model.classes[:2]).save(tmp_path / "model")
    with pytest.raises(lbpscan.InputError, match="damaged"):
        lbpscan.load(tmp_path / "model")


@pytest.mark.parametrize(
    ("frames", "masks", "options", "message"),
    [
        (GOOD[:1], None, {}, "no frame can be held out"),
        ([], None, {}, "no training frames"),
        ([STRIP[:20]], None, {}, "smaller than a tile"),
        (GOOD, None, {"reject": 5}, "reject must be between 0 and 1"),
        (GOOD, None, {"seed": -1}, "seed must be 0 or more"),
        (GOOD, None, {"model_size": "huge"}, "model_size must be"),
        (GOOD, None, {"descriptor": "lbp-glcm"}, "cannot locate defects"),
        ([STRIP], [MASK[1:]], {}, "shape"),
        ([STRIP], [0 * MASK], {}, "--good"),
    ],
)
def test_invalid_training_input_is_refused(frames, masks, options, message):
    with pytest.raises(lbpscan.InputError, match=message):
        train_inspection(frames, masks, **options)


@pytest.mark.slow
def test_missing_box_files_do_not_disable_detection_in_wood(data):
    """Uses only the training split, so that design changes never see the test frames."""
    wood = lbpscan.load_detection_dataset(data / "wood-boards", masks=data / "wood-boards")
    wood = wood.select_training_frames()
    entries = list(wood.entries[:30])
    stripped = [index for index, entry in enumerate(entries) if len(entry.objects) > 1][:3]
    for index in stripped:
        entries[index] = replace(entries[index], ground_truth=None, is_annotated=False)
    model = train_detector(replace(wood, entries=entries, annotation_type="boxes"))
    defective = [entry.read_pixels() for entry in wood.entries[300:] if entry.is_defective][:100]
    assert sum(result.rejected for result in model.inspect(defective)) >= 75
    assert {entries[index].name for index in stripped} & set(model.suspect_frames)
