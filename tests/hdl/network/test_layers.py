"""Each type of layer against `compute_layer`, in Amaranth's simulator."""

import numpy as np
import pytest
from amaranth import Module, Signal
from amaranth.lib import wiring

from lbpscan.device.core_config import PAGE_BITS
from lbpscan.device.detector.config import DetectorConfig
from lbpscan.device.detector.registers import get_parameter_pages
from lbpscan.network.architecture import ACTIVATION_MAX
from lbpscan.network.network import Network, Parameters, compute_layer
from lbpscan_hdl.lib.primitives import with_local_reset
from lbpscan_hdl.network.layers import LAYER_CLASSES
from tests.hdl.streams import receive_payloads, run_simulation, send_payloads
from tests.networks import make_saturating_network

CONFIG = DetectorConfig("small", lanes=2, max_width=48)
FIRST, DOWNSAMPLE, CONVOLUTION, UPSAMPLE, OUTPUT = 0, 1, 2, 7, 8
STYLES = "random", "extreme"


def make_network(style, rng):
    """Return random parameters or, for `extreme`, weights of -128 and 127 in every pairing."""
    network = make_saturating_network(CONFIG.architecture)
    if style == "random":
        return network
    parameters = []
    for weights, biases in network.parameters:
        extremes = rng.choice(np.array([-128, 127], np.int8), weights.shape)
        extremes[:, :2] = -128, 127
        # These outputs are near 0 for saturated inputs, so an error in a huge sum is not clipped.
        offsets = np.zeros_like(biases)
        offsets[:8] = ACTIVATION_MAX * extremes[:, :8].sum(axis=0)
        parameters.append(Parameters(extremes, biases - offsets))
    return Network(network.architecture, parameters)


def make_tensor(style, rng, shape, maximum=ACTIVATION_MAX):
    tensor = rng.integers(0, maximum + 1, shape)
    if style == "extreme":
        tensor[:, 1:] = maximum
    return tensor


def compute_expected(network, index, inputs, shortcut=None):
    architecture = network.architecture
    operation, shift = architecture.layers[index].operation, architecture.shifts[index]
    values = compute_layer(operation, network.parameters[index], shift, inputs, shortcut)
    return values if index == OUTPUT else values.clip(0, ACTIVATION_MAX)


def list_beats(tensors, beat_size=None):
    return [
        {"value": value, "last_row": index == len(tensor) - 1}
        for tensor in tensors
        for index, row in enumerate(tensor)
        for value in (row.reshape(-1, beat_size) if beat_size else row.ravel()).tolist()
    ]


def check_layers(network, indices, cell_count, inputs, expected, rng):
    """Stream `inputs` through a chain of layers, with gaps and stalls, and expect `expected`."""
    m, reset = Module(), Signal(init=1)
    descriptions = CONFIG.architecture.layers
    layers = [LAYER_CLASSES[descriptions[index].operation](CONFIG, index) for index in indices]
    for layer in layers:
        m.submodules += with_local_reset(layer, reset)
        m.d.comb += layer.last_cell.eq(cell_count - 1)
    if len(layers) == 2:
        wiring.connect(m, layers[0].shortcut, layers[1].shortcut)
    elif indices == [DOWNSAMPLE]:
        m.d.comb += [
            layers[0].shortcut.values.ready.eq(1),
            layers[0].shortcut.odd_heights.ready.eq(1),
        ]
    pages = {block.address >> PAGE_BITS: block.values for block in CONFIG.build_settings(network)}
    received, is_loaded = [], Signal()

    def make_sender(layer, beats):
        async def send_beats(ctx):
            await ctx.tick().until(is_loaded)
            await send_payloads(ctx, layer.i, beats, rng, gap_rate=0.2)

        return send_beats

    async def collect_outputs(ctx):
        for index, layer in zip(indices, layers, strict=True):
            words = [
                {"value": value, "page": page, "is_first": offset == 0}
                for page in get_parameter_pages(index)
                for offset, value in enumerate(pages[page].tolist())
            ]
            await send_payloads(ctx, layer.parameters, words)
        ctx.set(reset, 0)
        await ctx.tick().repeat(4)
        ctx.set(is_loaded, 1)
        ctx.set(layers[0].o.ready, 1)
        count = len(list_beats(expected))
        for beat in await receive_payloads(ctx, layers[-1].o, count, rng, stall_rate=0.3):
            received.append({"value": beat.value, "last_row": beat.last_row})

    run_simulation(m, collect_outputs, *map(make_sender, layers, inputs, strict=True))
    assert received == list_beats(expected)
    assert len({beat["value"] for beat in received}) > 10


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize("index", [FIRST, OUTPUT])
def test_pointwise_layer(index, style):
    rng, plan = np.random.default_rng(0), CONFIG.plans[index]
    network = make_network(style, rng)
    tensor = make_tensor(style, rng, (3, 3, plan.beat_size * plan.beat_count), plan.input_max)
    if index == FIRST:
        tensor[1:] = rng.integers(230, 280, tensor[1:].shape)
    beats = list_beats([tensor], CONFIG.lanes if index == FIRST else None)
    check_layers(network, [index], 3, [beats], [compute_expected(network, index, tensor)], rng)


@pytest.mark.parametrize(("style", "width"), [("random", 1), ("random", 3), ("extreme", 3)])
def test_convolution_layer(style, width):
    rng = np.random.default_rng(0)
    network = make_network(style, rng)
    tensors = [make_tensor(style, rng, (height, width, 16)) for height in (3, 1, 2)]
    if style == "extreme":
        tensors[0][:] = ACTIVATION_MAX
    expected = [compute_expected(network, CONVOLUTION, tensor, tensor) for tensor in tensors]
    check_layers(network, [CONVOLUTION], 2 * width, [list_beats(tensors)], expected, rng)


@pytest.mark.parametrize(("style", "width"), [("random", 5), ("extreme", 4)])
def test_downsample_layer(style, width):
    rng = np.random.default_rng(0)
    network = make_network(style, rng)
    tensors = [make_tensor(style, rng, (height, width, 16)) for height in (3, 1, 2)]
    expected = [compute_expected(network, DOWNSAMPLE, tensor) for tensor in tensors]
    check_layers(network, [DOWNSAMPLE], width, [list_beats(tensors)], expected, rng)


@pytest.mark.parametrize(("style", "width"), [("random", 3), ("extreme", 4)])
def test_upsample_layer_adds_the_input_of_its_downsample_layer(style, width):
    rng = np.random.default_rng(0)
    network = make_network(style, rng)
    shortcuts = [make_tensor("random", rng, (height, width, 16)) for height in (3, 1, 2)]
    tensors = [make_tensor(style, rng, (height, 2, 16)) for height in (2, 1, 1)]
    expected = [
        compute_expected(network, UPSAMPLE, tensor, shortcut)
        for tensor, shortcut in zip(tensors, shortcuts, strict=True)
    ]
    inputs = [list_beats(shortcuts), list_beats(tensors)]
    check_layers(network, [DOWNSAMPLE, UPSAMPLE], width, inputs, expected, rng)
