import io
import json
import subprocess
import sys
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest

import lbpscan
from lbpscan import InputError
from lbpscan.classification.classifiers import CLASSIFIERS
from lbpscan.persistence import archive

# Written by released versions from synthetic images, and prefixed with their format version.
# Every later release must open them, so never regenerate them.
MODEL_DIRECTORY = Path(__file__).parents[1] / "models"
IMAGES = list(np.load(MODEL_DIRECTORY / "images.npy"))
CLASSIFICATION_MODELS = [
    *(f"{version}-{classifier}" for version in (1, 2) for classifier in CLASSIFIERS),
    "1-default-2",
]


def load_fixture(name):
    return lbpscan.load(MODEL_DIRECTORY / f"{name}.model")


def rewrite_member(path, member_name, transform, source="1-svm", compression=zipfile.ZIP_STORED):
    """Copy the model `source` to `path` with one member transformed, under a valid CRC."""
    with (
        zipfile.ZipFile(MODEL_DIRECTORY / f"{source}.model") as source_file,
        zipfile.ZipFile(path, "w", compression) as target_file,
    ):
        for name in source_file.namelist():
            content = source_file.read(name)
            target_file.writestr(name, transform(content) if name == member_name else content)
    return path


def encode_npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def measure_refusal_memory(path, message):
    """Assert that loading `path` fails with `message`, and return the peak bytes allocated."""
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            lbpscan.load(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", CLASSIFICATION_MODELS)
def test_released_model_gives_its_recorded_results(name, tmp_path):
    expected = json.loads((MODEL_DIRECTORY / "results.json").read_text())[name]
    model = load_fixture(name)
    model.save(tmp_path / "copy")
    for results in model.classify(IMAGES), lbpscan.load(tmp_path / "copy").classify(IMAGES):
        assert list(map(vars, results)) == [pytest.approx(record, abs=1e-3) for record in expected]


@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_saving_preserves_every_serialized_name_and_value(classifier, tmp_path):
    def read_members(path):
        with zipfile.ZipFile(path) as file:
            members = {name: file.read(name) for name in file.namelist()}
        return members | {"model.json": json.loads(members["model.json"]) | {"version": None}}

    load_fixture(f"2-{classifier}").save(tmp_path / "copy")
    expected = read_members(MODEL_DIRECTORY / f"2-{classifier}.model")
    assert read_members(tmp_path / "copy") == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [("1-default-2", [0.797, 0.869, 0.851, 0.926]), ("2-default", [1.059, 0.937, 0.857, 1.318])],
)
def test_released_default_model_gives_its_recorded_distances(name, expected):
    model = load_fixture(name)
    match = model.classifier.match_features(model.features(IMAGES[4:]))
    assert match.distances == pytest.approx(expected, abs=0.01)


@pytest.mark.parametrize(
    ("name", "results_name", "background_level"),
    [
        ("1-inspection", "inspection", None),
        ("2-inspection", "inspection", None),
        ("3-detector", "detector", None),
        ("3-detector", "3-detector-edges", 80),
        ("4-detector", "4-detector-edges", 80),
    ],
)
def test_released_inspection_model_gives_its_recorded_scores(
    name, results_name, background_level, tmp_path
):
    expected = json.loads((MODEL_DIRECTORY / f"{results_name}.json").read_text())
    frame = np.load(MODEL_DIRECTORY / "frame.npy")
    if background_level:
        frame = np.pad(frame, ((0, 0), (44, 44)), constant_values=background_level)
    load_fixture(name).save(tmp_path / "copy")
    for model in load_fixture(name), lbpscan.load(tmp_path / "copy"):
        (result,) = model.inspect([frame])
        assert result.scores.tolist() == expected["scores"]
        defects = [[defect.label, list(defect.box)] for defect in result.defects]
        assert defects == expected["defects"] != []


@pytest.mark.parametrize("labels", [["07", "裂纹 <b>"], [10, -2]])
@pytest.mark.parametrize("classifier", CLASSIFIERS)
def test_model_round_trips_through_a_file(classifier, labels, tmp_path):
    names = [f"é\udcff{index}" for index in range(4)]
    model = lbpscan.train(IMAGES[:4], labels * 2, classifier=classifier, names=names, bit_depth=12)
    model.save(tmp_path / "model")
    loaded = lbpscan.load(tmp_path / "model")
    assert loaded.classify(IMAGES) == model.classify(IMAGES)
    assert (loaded.predict(IMAGES[:2]).tolist(), loaded.bit_depth) == (labels, 12)


def test_recompressed_model_gives_the_same_results(tmp_path):
    path = rewrite_member(tmp_path / "model", None, None, "2-default", zipfile.ZIP_DEFLATED)
    assert lbpscan.load(path).classify(IMAGES) == load_fixture("2-default").classify(IMAGES)


def test_corruption_is_refused_in_one_line_or_has_no_effect(tmp_path):
    path, content = tmp_path / "model", (MODEL_DIRECTORY / "1-svm.model").read_bytes()
    expected = load_fixture("1-svm").classify(IMAGES)
    bit_flips = [
        content[:offset] + bytes([content[offset] ^ 1 << offset % 8]) + content[offset + 1 :]
        for offset in range(0, len(content), 5)
    ]
    for corrupted in bit_flips + [content[:length] for length in range(0, len(content), 97)]:
        path.write_bytes(corrupted)
        try:
            model = lbpscan.load(path)
        except InputError as error:
            assert str(path) in str(error) and "\n" not in str(error)
        else:
            assert model.classify(IMAGES) == expected


@pytest.mark.parametrize(
    ("member_name", "original", "replacement", "message"),
    [
        ("model.json", b'"version": 1', b'"version": 99', "got 99; upgrade"),
        ("model.json", b"lbp-glcm", b"lbp-glcm:2", "another definition"),
        ("model.json", b'"classes": [', b'"classes": ["x", ', "weights must have length 3"),
        ("model.json", b'"classes": [', b'"classes": [1, ', "all strings or all integers"),
        ("model.json", b'"names": [', b'"names": ["x", ', "gallery must have length 5"),
        ("model.json", b'"bit_depth": null', b'"bit_depth": 3', "bit_depth must be 8 to 16"),
        ("offsets.npy", b"(2,)", b"(1,)", "size of offsets"),
    ],
)
def test_inconsistent_header_is_refused(member_name, original, replacement, message, tmp_path):
    path = rewrite_member(
        tmp_path / "model", member_name, lambda content: content.replace(original, replacement)
    )
    with pytest.raises(InputError, match=message):
        lbpscan.load(path)


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("weights", np.zeros((3, 2)), "weights must have length 18"),
        ("weights", np.zeros(36), "weights must have 2 axes"),
        ("offsets", np.array([0, np.nan]), "offsets contains NaN"),
        ("offsets", np.array([1.0, 2.0], object), "damaged"),
        ("labels", np.zeros(4), "labels must be integer"),
        ("labels", np.array([0, 1, 0, 10**9]), "labels must cover exactly 0 to 1"),
    ],
)
def test_inconsistent_array_is_refused(name, array, message, tmp_path):
    path = rewrite_member(tmp_path / "model", f"{name}.npy", lambda content: encode_npy(array))
    with pytest.raises(InputError, match=message):
        lbpscan.load(path)


@pytest.mark.parametrize(
    ("source", "name", "shape"),
    [
        ("2-svm", "gallery", (50_000, 4, 18)),
        ("2-chi-square", "gallery", (1, 80_000, 50)),
        ("2-default", "landmarks", (6000, 643)),
        ("2-default", "class_axes", (6000, 643)),
        ("2-inspection", "weights1", (288, 14_000)),
        ("2-inspection", "example_inputs", (45_000, 84)),
    ],
)
def test_oversized_array_is_refused_before_it_is_decompressed(source, name, shape, tmp_path):
    content = encode_npy(np.zeros(shape, np.float32))
    path = rewrite_member(
        tmp_path / "model", f"{name}.npy", lambda _: content, source, zipfile.ZIP_DEFLATED
    )
    load_fixture(source)  # Excludes imports from the measurement.
    assert measure_refusal_memory(path, f"of {name} must have length") < len(content) / 10


def test_oversized_header_is_refused_before_it_is_decompressed(tmp_path):
    padding = b" " * (2 * archive.MIN_EXPANSION_LIMIT_BYTES)
    path = rewrite_member(
        tmp_path / "model", "model.json", padding.__add__, compression=zipfile.ZIP_DEFLATED
    )
    assert measure_refusal_memory(path, "expand to") < len(padding) / 10


def test_missing_file_and_directory_are_reported(tmp_path):
    for path in tmp_path, tmp_path / "absent":
        with pytest.raises(InputError, match="cannot open"):
            lbpscan.load(path)


def test_file_over_the_size_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(archive, "MAX_FILE_BYTES", 10_000)
    (tmp_path / "plain").write_bytes(bytes(10_001))
    with zipfile.ZipFile(tmp_path / "compressed", "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("model.json", bytes(10_001))
    for name in "plain", "compressed":
        with pytest.raises(InputError, match="over the limit"):
            lbpscan.load(tmp_path / name)


def test_inference_imports_no_training_library():
    # Numba imports SciPy if it is available, and works without it.
    script = f"""
import sys
sys.modules["sklearn"] = sys.modules["scipy"] = None
import lbpscan, numpy
for name in "default", "svm":
    lbpscan.load(f"{MODEL_DIRECTORY}/1-{{name}}.model").classify(numpy.zeros((1, 32, 32), "uint8"))
"""
    subprocess.run([sys.executable, "-c", script], check=True)
