import numpy as np
import pytest

import nn

EDGES = [("a", "h"), ("b", "h"), ("a", "y"), ("b", "y"), ("h", "y")]


def test_threshold_neurons_with_skip_connection_compute_xor():
    network = nn.Network(EDGES, ["a", "b"], ["y"], activation="step")
    for edge, weight in zip(EDGES, [1, 1, 1, 1, -2], strict=True):
        network.weight(*edge).data = weight
    network.bias("h").data = -2
    network.bias("y").data = -1
    X, y = nn.datasets.xor()
    assert network.predict(np.tile(X, (300, 1))).tolist() == y.tolist() * 300


@pytest.mark.parametrize(
    ("extra_edges", "options", "message"),
    [
        ([("y", "h")], {}, "cycle"),
        ([("a", "h")], {}, "twice"),
        ([("z", "h")], {}, "'z' is not an input"),
        ([("a", "b")], {}, "'b' is an input"),
        ([], {"activation": {"q": "relu"}}, "'q'"),
        ([], {"activation": "tanj"}, "tanj"),
    ],
)
def test_network_rejects_invalid_topology_or_activation(extra_edges, options, message):
    with pytest.raises(ValueError, match=message):
        nn.Network(EDGES + extra_edges, ["a", "b"], ["y"], **options)
