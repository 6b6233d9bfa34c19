import math
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from lbpscan import synthetic
from lbpscan.data.annotations.dataset import MAX_CLASSES
from lbpscan.descriptors import Extractor, parse_descriptor
from lbpscan.engines import golden
from lbpscan.inspection import chunks, network_kernel
from lbpscan.inspection.cell_detector import CellDetector
from lbpscan.inspection.network_stream import NetworkStream
from lbpscan.network import network
from lbpscan.network.architecture import (
    ACTIVATION_SCALE,
    FEATURE_COUNT,
    MAX_MACS_PER_PIXEL,
    Architecture,
    Layer,
    Operation,
)
from lbpscan.network.network import Network, Parameters, encode_features
from lbpscan.persistence.archive import DamagedModelError


def make_random_architecture(rng):
    """Return any sequence of operations and channel counts, with most of the legal shortcuts."""
    layers, shapes, stride = [], [], 1
    while len(layers) < 3 or stride > 1 or rng.random() < 0.6:
        operation = rng.choice(list(Operation)[: None if layers else 2])  # layer 0 has stride 1
        if not 1 <= stride * operation.stride // operation.upsampling <= 8:
            continue
        stride = stride * operation.stride // operation.upsampling
        # The shortcut is the first layer at this stride, which no later one is smaller than.
        strides = [shape[0] for shape in shapes]
        shortcut = strides.index(stride) if stride in strides and rng.random() < 0.7 else None
        channel_count = int(rng.integers(1, 60)) if shortcut is None else shapes[shortcut][1]
        layers.append(Layer(operation, channel_count, shortcut))
        shapes.append((stride, channel_count))
    return Architecture(tuple(layers))


def make_uniform_network(size, rng, max_weight=40):
    is_random = size == "random"
    architecture = make_random_architecture(rng) if is_random else Architecture.from_size(size, 3)
    parameters = [
        Parameters(
            rng.integers(-max_weight, max_weight, shape, np.int8, endpoint=True),
            rng.integers(-9000, 9000, shape[1], np.int32),
        )
        for shape in architecture.weight_shapes
    ]
    return Network(architecture, parameters)


@pytest.mark.parametrize("size", MAX_MACS_PER_PIXEL)
def test_every_class_count_is_within_mac_budget(size):
    for class_count in range(1, MAX_CLASSES + 2):
        architecture = Architecture.from_size(size, class_count)
        assert architecture.macs <= MAX_MACS_PER_PIXEL[size]
        assert architecture.class_count == class_count


def test_mac_count_equals_products_in_golden_model(monkeypatch):
    model, product_counts = make_uniform_network("default", np.random.default_rng(0)), []
    gather_patches = network.gather_patches

    def record_patches(padded, operation):
        patches = gather_patches(padded, operation)
        product_counts.append(patches.size * len(model.parameters[len(product_counts)].biases))
        return patches

    monkeypatch.setattr(network, "gather_patches", record_patches)
    model.compute_golden_outputs(np.zeros((8, 8, FEATURE_COUNT), int))
    assert sum(product_counts) == model.architecture.macs * 64 * 64


def test_features_approximate_logarithm_and_never_decrease():
    words = np.arange(1 << 16)
    features = encode_features(words)
    assert abs(features - 64 * np.log2(1 + words / 4)).max() < 7
    assert (np.diff(features) >= 0).all() and features[0] == 0
    assert features[-1] <= network.FEATURE_MAX


@pytest.mark.parametrize("size", [*MAX_MACS_PER_PIXEL, "random"])
@given(
    shape=st.tuples(st.integers(1, 70), st.integers(1, 21)),
    cuts=st.lists(st.integers(0, 70), max_size=6).map(sorted),
    max_weight=st.sampled_from([10, 40, 127]),
)
def test_stream_equals_golden_model(size, shape, cuts, max_weight):
    rng = np.random.default_rng([*shape, *cuts])
    model = make_uniform_network(size, rng, max_weight)
    words = (2 ** rng.uniform(0, 16, (*shape, FEATURE_COUNT))).astype(np.int64) - 1
    stream, parts = NetworkStream(model, shape[1]), np.split(words, cuts)
    outputs = [stream.push_rows(part, index == len(cuts)) for index, part in enumerate(parts)]
    assert size == "random" or model.max_sum < network.MAX_EXACT_SUM
    expected = model.compute_golden_outputs(words) / ACTIVATION_SCALE
    assert np.array_equal(np.concatenate(outputs), expected)


def test_compiled_features_equal_golden_model_for_every_word():
    words, features = np.arange(1 << 16), np.empty(1 << 16, np.int16)
    network_kernel._encode_features(words, features)
    assert np.array_equal(features, encode_features(words))


@pytest.mark.parametrize(
    ("layers", "message"),
    [
        ([("1x1", 8, 0)], "shortcut of layer 0"),
        ([("1x1", 8, None), ("1x1", 8, -1)], "shortcut of layer 1"),
        ([("1x1", 1, None), ("3x3", 8, 0)], "shortcut of layer 1"),
        ([("down", 8, None), ("up", 8, 0)], "shortcut of layer 1"),
        ([("down", 8, None)] * 6 + [("up", 8, None)] * 6, "stride is over 32"),
    ],
)
def test_inconsistent_layers_in_model_file_are_rejected(layers, message):
    with pytest.raises(DamagedModelError, match=message):
        CellDetector.list_arrays(SimpleNamespace(fields={"layers": layers}))


@pytest.mark.parametrize(("size", "max_lines"), [("default", 160), ("small", 120)])
def test_outputs_lag_inputs_by_bounded_lines(size, max_lines):
    stream = NetworkStream(make_uniform_network(size, np.random.default_rng(0)), 4)
    row = np.zeros((1, 4, FEATURE_COUNT), int)
    lags = np.cumsum([1 - len(stream.push_rows(row, False)) for _ in range(60)])
    assert 8 * lags.max() <= max_lines


@pytest.mark.parametrize("size", MAX_MACS_PER_PIXEL)
def test_training_graph_equals_exported_network(size):
    from lbpscan.inspection.training import graph

    rng, architecture = np.random.default_rng(0), Architecture.from_size(size, 3)
    parameters = graph.initialize_parameters(architecture, rng)
    words = rng.integers(0, 300, (13, 10, FEATURE_COUNT))
    means = encode_features(words).mean(axis=(0, 1)).round()
    features, is_valid = np.zeros((1, 16, 16, FEATURE_COUNT), "f4"), np.zeros((1, 16, 16), "f4")
    features[0, :13, :10], is_valid[0, :13, :10] = encode_features(words) - means, 1

    outputs = graph.compute_outputs(architecture, parameters, features, is_valid)
    expected = graph.export_network(architecture, parameters, means).compute_golden_outputs(words)
    assert len(np.unique(expected)) > 20 and np.array_equal(outputs[0, :13, :10], expected)


@pytest.mark.parametrize("name", ["cells", "tiles:16", "tiles", "tiles:128"])
def test_chunks_give_records_of_one_long_frame(name, monkeypatch):
    monkeypatch.setattr(chunks, "MAX_CHUNK_LINES", 150)
    extractor, (strip, _) = Extractor(parse_descriptor(name)), synthetic.strip(421, 140, defects=2)
    size = extractor.descriptor.tile
    pieces = list(chunks.StripChunker(size, 140, "edge").cut_chunks(strip, is_last=True))
    records = [golden.counts(extractor, piece.pixels)[not piece.is_first :] for piece in pieces]
    expected = golden.counts(extractor, chunks.pad_to_multiple(strip, size, "edge"))
    assert len(pieces) == math.ceil(421 / 150)
    assert np.array_equal(np.concatenate(records), expected)
