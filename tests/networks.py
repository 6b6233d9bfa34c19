"""Random integer networks, for tests that need no trained one."""

import numpy as np

from lbpscan.network.network import FEATURE_MAX, Network, Parameters


def make_saturating_network(architecture, seed=0):
    """Return a network whose activations are spread over their range, with some clipped."""
    rng, parameters = np.random.default_rng(seed), []
    for index, (row_count, column_count) in enumerate(architecture.weight_shapes):
        deviation = (128 if index else 48) / np.sqrt(row_count)
        weights = (
            rng.normal(0, deviation, (row_count, column_count)).clip(-128, 127).astype(np.int8)
        )
        mean_input = 40 if index else FEATURE_MAX // 3
        biases = rng.integers(-2000, 6000, column_count) - mean_input * weights.sum(axis=0)
        parameters.append(Parameters(weights, biases.astype(np.int32)))
    return Network(architecture, parameters)
