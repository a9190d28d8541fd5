"""Tests of training and prediction for models that return a list of logits per position."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import autograd_core as ag
import nn
from tests.counting import count_calls
from tests.nn.small_models import FormulaModel, get_parameter_data

X = np.array([[0, 1, 2], [2, 0, -1], [1, -1, -1], [-1, -1, -1]] * 2)
Y = np.where(X < 0, -1, (X + 1) % 3)


class TokenTagger(nn.Module):
    """A model that computes each position's logits from the numeric value of its token."""

    def __init__(self):
        self.mlp = nn.MLP(1, [4, 3], activation="tanh", seed=0)

    def __call__(self, tokens):
        return [self.mlp(token) for token in tokens]


class BigramModel(nn.Module):
    def __init__(self):
        self.logits = nn.Embedding(3, 3, seed=0)

    def __call__(self, tokens):
        return [self.logits(token) for token in tokens]


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rprop", "steepest", "cg", "bfgs", "newton"])
@pytest.mark.parametrize("model_class", [TokenTagger, BigramModel])
def test_one_trace_matches_eager_training_for_all_lengths(model_class, optimizer):
    results_by_compile_flag = {}

    def run_training(compile):
        model = model_class()
        validation = (X[:0:-1].repeat(2, axis=0), Y[:0:-1].repeat(2, axis=0))
        options = {"epochs": 2, "validation": validation, "penalty": nn.weight_decay(0.01)}
        history = nn.fit(model, X, Y, "cross_entropy", optimizer, compile=compile, **options)
        assert history.loss[-1] < history.loss[0]
        results_by_compile_flag[compile] = [
            *history.loss,
            *history.validation_loss,
            *get_parameter_data(model),
        ]

    assert count_calls(model_class.__call__, lambda: run_training(compile=True)) <= 3
    run_training(compile=False)
    assert_allclose(
        results_by_compile_flag[True], results_by_compile_flag[False], rtol=1e-6, atol=1e-9
    )


def test_loss_is_mean_over_rows_of_mean_over_unpadded_positions():
    model = TokenTagger()
    logits = model.predict(X)
    target_logits = np.take_along_axis(logits, Y[..., None], axis=2)[..., 0]
    position_losses = np.log(np.exp(logits).sum(axis=2)) - target_logits
    row_losses = [
        position_losses[0].mean(),
        position_losses[1, :2].mean(),
        position_losses[2, 0],
        0,
    ]
    history = nn.fit(model, X, Y, "cross_entropy", epochs=1)
    assert history.loss == [pytest.approx(np.mean(row_losses))]


@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize("compile", [True, False])
@pytest.mark.parametrize("non_finite_value", [np.inf, -np.inf, np.nan])
def test_training_ignores_non_finite_logits_at_padded_positions(non_finite_value, compile):
    def run_training(fill_value):
        model = FormulaModel(
            lambda b, x: [[w * ag.where(t < 0, fill_value, t) for w in b] for t in x], 3
        )
        return nn.fit(
            model, X, Y, "cross_entropy", epochs=3, compile=compile
        ).loss + get_parameter_data(model)

    assert_allclose(run_training(non_finite_value), run_training(0.0))


@pytest.mark.filterwarnings("error")
@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize(
    ("row_count", "expected_call_count"), [(2, 2), (8, 0)], ids=["eager", "compiled"]
)
@pytest.mark.parametrize("length", [1, 3])
def test_predict_and_classify_have_position_axis(row_count, expected_call_count, length):
    model = TokenTagger()
    tokens, targets = X[:row_count, :length], Y[:row_count, :length]
    nn.fit(model, tokens, targets, "cross_entropy", "bfgs", epochs=30)
    assert model.predict(tokens).shape == (row_count, length, 3)
    assert_allclose(model.predict(tokens), [ag.data(model(x)) for x in tokens])
    assert np.where(targets < 0, -1, model.classify(tokens)).tolist() == targets.tolist()
    assert count_calls(TokenTagger.__call__, lambda: model.predict(tokens)) == expected_call_count


@pytest.mark.usefixtures("always_compile")
def test_predict_shape_follows_sequence_length():
    model = TokenTagger()
    assert [model.predict(X[:, :length]).shape[1] for length in (3, 2, 3)] == [3, 2, 3]


@pytest.mark.usefixtures("always_compile")
def test_model_can_return_sequence_as_2d_array():
    model = FormulaModel(lambda b, x: np.outer(x, b), 3)
    nn.fit(model, X, Y, "cross_entropy", epochs=2)
    assert_allclose(model.predict(X), X[..., None] * get_parameter_data(model))


@pytest.mark.usefixtures("always_compile")
def test_user_defined_loss_receives_nested_output():
    def compute_loss(output, targets):
        assert type(output) is list
        assert [len(position) for position in output] == [1, 1, 1]
        return ag.total([(y - t) ** 2 for (y,), t in zip(output, targets, strict=True)])

    model = FormulaModel(lambda b, x: [[b[0] * t] for t in x], 1)
    nn.fit(model, X, 2 * X, compute_loss, "bfgs")
    assert_allclose(model.predict(X), 2 * X[..., None])
    with pytest.raises(ValueError, match="one output per class"):
        model.classify(X)


def test_round_trip_preserves_fitted_sequence_model(tmp_path):
    model = BigramModel()
    nn.fit(model, X, Y, "cross_entropy", epochs=3, compile=False)
    model.save(tmp_path / "bigram.json")
    loaded_model = nn.load(tmp_path / "bigram.json", into=BigramModel())
    assert loaded_model.predict(X[:4]).tolist() == model.predict(X[:4]).tolist()
    assert loaded_model.classify(X[:4]).tolist() == model.classify(X[:4]).tolist()


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"y": Y + 1}, r"0 to 2, or -1 for padding, but row 0"),
        ({"y": np.where(Y < 0, -100, Y)}, "-1 for padding, but row 1"),
        ({"y": abs(Y) / 2}, "class numbers"),
        ({"y": Y * 0 - 1}, "all padding"),
        ({"y": Y[:, 0]}, "3 positions, but y has 1"),
        ({"y": np.eye(3)[Y]}, "one number per position"),
        ({"X": [[0, 1, 2], [1]]}, "row 0 has 3 and row 1 has 1.*pad"),
        ({"y": [[0, 1, 2], [1]]}, "y must have rows of equal length"),
        ({"validation": (X, Y + 1)}, "row 0 of validation y"),
        ({"loss": "mse"}, "mse cannot score a sequence.*cross_entropy"),
        ({"loss": "hinge"}, "hinge cannot score a sequence"),
        ({"loss": lambda output, target: nn.bce(output, target)}, "cannot score a sequence"),
        ({"optimizer": "lm"}, "use 'bfgs'"),
        (
            {"model": FormulaModel(lambda b, x: [b, b, b[1:]])},
            "position 0 has 5 and position 2 has 4",
        ),
        ({"model": FormulaModel(lambda b, x: [b[:1]] * 3)}, "a logit for each class"),
        ({"model": FormulaModel(lambda b, x: [ag.softmax(b)] * 3)}, "cannot be negative"),
    ],
)
def test_fit_rejects_invalid_argument_for_sequence(overrides, message):
    with pytest.raises(ValueError, match=message):
        nn.fit(**{"model": TokenTagger(), "X": X, "y": Y, "loss": "cross_entropy", **overrides})


@pytest.mark.filterwarnings("ignore:running eagerly")
@pytest.mark.usefixtures("always_compile")
@pytest.mark.parametrize("row_count", [2, 8], ids=["eager", "compiled"])
def test_model_that_omits_padded_positions_is_rejected(row_count):
    model = FormulaModel(lambda b, x: [b] + [b for token in x[1:] if token >= 0])
    with pytest.raises(ValueError, match="including padded positions"):
        model.predict(X[:row_count])
    with pytest.raises(ValueError, match="2 positions, but 3 targets"):
        nn.fit(model, X[:row_count], Y[:row_count], "cross_entropy", epochs=1)


@pytest.mark.parametrize("make_output", [lambda b: [b, b[0]], lambda b: [[b]], lambda b: [[]]])
def test_predict_rejects_invalid_nesting(make_output):
    with pytest.raises(TypeError, match="such list for each position"):
        FormulaModel(lambda b, x: make_output(b)).predict(X)


def test_pruning_and_diagrams_accept_sequence_or_raise_descriptive_error():
    model = TokenTagger()
    assert len(model.signals(X[1], Y[1], "cross_entropy")) == 3 * 7
    assert "o3" in model.draw(X[1, :1]).source
    assert "δ" in model.draw(X[1, :1], Y[1, :1], "cross_entropy").source
    assert len(nn.prune(model, X, Y, "magnitude", keep=20)) == 3
    with pytest.raises(ValueError, match="use 'magnitude'"):
        nn.prune(model, X, Y, keep=10)
    with pytest.raises(ValueError, match="gives a sequence"):
        nn.plot_boundary(model, X[:, :2], Y[:, :2])
