import copy

import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from autograd_core import Value
from tests.nn.small_models import FormulaModel, X, Y, get_parameter_data

# Each value is (optimizer factory, iterates of the PyTorch optimizer on w², starting from w = 1).
OPTIMIZER_CASES = {
    "SGD": (lambda params: nn.SGD(params, lr=0.1, momentum=0.9), [0.8, 0.46, 0.062]),
    "Rprop": (lambda params: nn.Rprop(params, lr=0.6), [0.4, -0.32, -0.32, 0.04]),
    "Adam": (lambda params: nn.Adam(params, lr=0.1), [0.9000000005, 0.8004122287, 0.7015862729]),
}


def compute_update_mask(optimizer):
    """Step `optimizer` with all gradients set to 1, and return a mask of the changed parameters."""
    previous_weights = [parameter.data for parameter in optimizer.params]
    for parameter in optimizer.params:
        parameter.grad = 1.0
    optimizer.step()
    pairs = zip(optimizer.params, previous_weights, strict=True)
    return [parameter.data != previous_weight for parameter, previous_weight in pairs]


@pytest.mark.parametrize("optimizer_name", OPTIMIZER_CASES)
def test_optimizer_steps_match_pytorch(optimizer_name):
    make_optimizer, expected_iterates = OPTIMIZER_CASES[optimizer_name]
    w = Value(1)
    optimizer = make_optimizer([w])
    iterates = []
    for _ in expected_iterates:
        optimizer.zero_grad()
        (w * w).backward()
        optimizer.step()
        iterates.append(w.data)
    assert iterates == pytest.approx(expected_iterates, abs=1e-9)


@pytest.mark.parametrize("optimizer_name", OPTIMIZER_CASES)
def test_resumed_fit_matches_manual_training_loop(optimizer_name, always_compile):
    make_optimizer, _ = OPTIMIZER_CASES[optimizer_name]
    reference_model = FormulaModel(ag.dot)
    reference_optimizer = make_optimizer(reference_model.parameters())
    for _ in range(7):
        reference_model.zero_grad()
        ag.mean([nn.mse(reference_model(x), t) for x, t in zip(X, Y, strict=True)]).backward()
        reference_optimizer.step()

    model = FormulaModel(ag.dot)
    optimizer = make_optimizer(model.parameters())
    for epoch_count in (3, 4):
        nn.fit(model, X, Y, optimizer=optimizer, epochs=epoch_count)
    assert_allclose(get_parameter_data(model), get_parameter_data(reference_model), rtol=1e-10)


@pytest.mark.parametrize("optimizer_type", [nn.SGD, nn.Adam, nn.Rprop])
def test_existing_optimizer_tracks_frozen_parameters(optimizer_type, tmp_path):
    neuron = nn.Neuron(2, seed=0)
    optimizer = optimizer_type(neuron.parameters())
    neuron.save(tmp_path / "unfrozen.json")
    assert compute_update_mask(optimizer) == [True, True, True]

    neuron.freeze(neuron.w[1])
    neuron_copy, optimizer_copy = copy.deepcopy((neuron, optimizer))
    neuron_copy.freeze(neuron_copy.b)
    assert compute_update_mask(optimizer) == [True, False, True]
    assert compute_update_mask(optimizer_copy) == [True, False, False]

    nn.load(tmp_path / "unfrozen.json", into=neuron)
    assert compute_update_mask(optimizer) == [True, True, True]
    nn.prune(neuron, [[1, 1]], [0], "magnitude", keep=1)
    assert sum(compute_update_mask(optimizer)) == 1


def test_only_new_optimizer_updates_submodule_frozen_by_parent():
    submodule = nn.Neuron(1)
    existing_optimizer = nn.SGD(submodule.parameters())
    nn.Sequential(nn.Neuron(1), submodule).freeze(*submodule.parameters())
    with pytest.raises(ValueError, match="create a new optimizer"):
        existing_optimizer.step()
    assert all(compute_update_mask(nn.SGD(submodule.parameters())))
