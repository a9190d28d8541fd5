import random

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from tests.counting import count_calls
from tests.nn.small_models import get_parameter_data

TOKEN_PAIRS = np.array([(a, b) for a in range(-1, 4) for b in range(4)])
LABELS = TOKEN_PAIRS.sum(axis=1) % 3


def build_pair_classifier():
    return nn.Sequential(nn.Embedding(4, 2, seed=0), nn.MLP(4, [5, 3], activation="tanh", seed=0))


def test_embedding_concatenates_token_vectors():
    embedding = nn.Embedding(4, 2)
    table = embedding.table
    assert embedding(3) == embedding(np.float64(3)) == embedding([3]) == table[3]
    assert embedding(np.array([2.0, 0.0, 2.0])) == table[2] + table[0] + table[2]
    assert [w.label for w in table[3]] == ["e3.1", "e3.2"]
    assert repr(nn.Sequential(embedding)) == "Sequential(Embedding(4, 2))"


def test_mutating_returned_vector_does_not_modify_table():
    embedding = nn.Embedding(4, 2)
    embedding(1).clear()
    assert len(embedding.parameters()) == 8


def test_table_is_reproducible_from_seed_or_global_generator():
    random.seed(3)
    expected = get_parameter_data(nn.Embedding(4, 2))
    assert get_parameter_data(nn.Embedding(4, 2, seed=3)) == expected
    assert get_parameter_data(nn.Embedding(4, 2, seed=4)) != expected


@pytest.mark.parametrize("token_type", [float, ag.Value])
def test_padding_returns_zeros_and_has_no_gradient(token_type):
    embedding = nn.Embedding(3, 1)
    vectors = embedding([token_type(-1), token_type(1)])
    assert ag.data(vectors) == [0, embedding.table[1][0].data]
    assert ag.gradients(ag.total(vectors), embedding.parameters()) == [0, 1, 0]


@pytest.mark.parametrize("token", [4, -2, 0.5, np.nan, np.inf, "a", None, [[1]]])
def test_embedding_rejects_invalid_token(token):
    message = r"Embedding\(4, 2\): a token must be an integer from 0 to 3"
    with pytest.raises(ValueError, match=message):
        nn.Embedding(4, 2)(token)


@pytest.mark.parametrize("sizes", [(0, 2), (2, 0), (2.5, 2)])
def test_embedding_requires_positive_integer_sizes(sizes):
    with pytest.raises(ValueError, match="integer >= 1"):
        nn.Embedding(*sizes)


@pytest.mark.parametrize("token", [4, -2, 0.5])
def test_fit_and_predict_reject_invalid_token_in_last_row(token):
    X = np.r_[np.tile(TOKEN_PAIRS, (20, 1)), [[0, token]]]
    y = np.r_[np.tile(LABELS, 20), 0]
    with pytest.raises((IndexError, ValueError), match="Embedding|take"):
        build_pair_classifier().predict(X)
    with pytest.raises((IndexError, ValueError), match="Embedding|take"):
        nn.fit(build_pair_classifier(), X, y, "cross_entropy", epochs=2)


@pytest.mark.filterwarnings("error")
def test_compiled_embedding_matches_eager_training():
    compiled_model, eager_model = build_pair_classifier(), build_pair_classifier()
    options = {"loss": "cross_entropy", "epochs": 30, "batch_size": 8, "seed": 0}
    call_count = count_calls(
        nn.Embedding.__call__, lambda: nn.fit(compiled_model, TOKEN_PAIRS, LABELS, **options)
    )
    assert call_count < 5
    nn.fit(eager_model, TOKEN_PAIRS, LABELS, compile=False, **options)
    assert_allclose(get_parameter_data(compiled_model), get_parameter_data(eager_model), rtol=1e-8)
    predictions = compiled_model.predict(np.tile(TOKEN_PAIRS, (20, 1)))
    assert_allclose(predictions[:20], [ag.data(eager_model(x)) for x in TOKEN_PAIRS])


@pytest.mark.parametrize("method", ["magnitude", "obd", "obs"])
def test_prune_removes_embedding_weight(method):
    model = build_pair_classifier()
    model.modules[0].table[2][1].data = 1e-12
    removals = nn.prune(model, TOKEN_PAIRS, LABELS, method, keep=30)
    assert "modules[0].table[2][1]" in [removal.name for removal in removals]


def test_diagrams_of_embedding_model_show_neurons_or_raise():
    model = build_pair_classifier()
    assert len(model.signals([1, -1], 2, "cross_entropy")) == 8
    assert "h1_5" in model.draw([1, -1]).source
    with pytest.raises(ValueError, match=r"call draw\(x\)"):
        model.draw()
    with pytest.raises(ValueError, match="between the examples"):
        nn.plot_boundary(model, TOKEN_PAIRS, LABELS)
