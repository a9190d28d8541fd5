"""Tests of the scikit-learn API and the default hyperparameters of `Classifier` and `Regressor`."""

import pickle
import subprocess
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn import config_context, datasets
from sklearn.metrics import log_loss
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.utils.estimator_checks import check_estimator

import nn


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.SkipTestWarning")
@pytest.mark.parametrize("estimator_class", [nn.Classifier, nn.Regressor])
def test_estimator_passes_scikit_learn_checks(estimator_class):
    assert "failed" not in {check["status"] for check in check_estimator(estimator_class())}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("dataset_name", "estimator_class", "min_score"),
    [
        ("wine", nn.Classifier, 0.96),
        ("breast_cancer", nn.Classifier, 0.96),
        ("diabetes", nn.Regressor, 0.44),
    ],
)
def test_defaults_achieve_min_score_on_unscaled_data(dataset_name, estimator_class, min_score):
    X, y = getattr(datasets, f"load_{dataset_name}")(return_X_y=True)
    folds = KFold(5, shuffle=True, random_state=3)
    assert cross_val_score(estimator_class(random_state=0), X, y, cv=folds).mean() >= min_score


def test_label_noise_increases_decay_and_probabilities_stay_calibrated():
    X, clean_labels = datasets.make_moons(2400, noise=0.05, random_state=5)
    X = np.c_[X, np.random.default_rng(0).normal(size=(2400, 6))]
    noisy_labels = clean_labels ^ (np.random.default_rng(1).random(2400) < 0.25)

    def fit_classifiers(y):
        return [nn.Classifier(random_state=seed).fit(X[:400], y[:400]) for seed in range(5)]

    clean_decays = [classifier.decay_ for classifier in fit_classifiers(clean_labels)]
    noisy_classifiers = fit_classifiers(noisy_labels)
    # Use the median: `decay_` depends on the held-out rows, and is an outlier for one seed in ten.
    assert min(classifier.decay_ for classifier in noisy_classifiers) > 4 * np.median(clean_decays)

    classifier, X_test, y_test = noisy_classifiers[0], X[400:], noisy_labels[400:]
    probabilities = classifier.predict_proba(X_test)
    assert probabilities.max(axis=1).mean() < classifier.score(X_test, y_test) + 0.05
    assert log_loss(y_test, probabilities) < np.log(2)


@pytest.mark.slow
def test_classifier_supports_string_labels_parallel_search_and_serialization(tmp_path):
    iris = datasets.load_iris(as_frame=True)
    species = iris.target_names[iris.target]
    search = GridSearchCV(
        nn.Classifier(random_state=0), {"hidden": [4, (8, 8), ()]}, cv=2, n_jobs=2
    )
    classifier = pickle.loads(pickle.dumps(search.fit(iris.data, species).best_estimator_))
    assert classifier.predict(iris.data[:1]).tolist() == ["setosa"]
    classifier.model_.save(tmp_path / "net.json")
    labels = classifier.classes_[nn.load(tmp_path / "net.json").classify(iris.data)]
    assert labels.tolist() == classifier.predict(iris.data).tolist()


def test_multi_output_regressor_is_invariant_to_units():
    X, y = datasets.make_friedman1(80, random_state=0)
    y = np.c_[y, X[:, 0], np.full(80, 7.0)]
    predictions = nn.Regressor(8, 0, decay=1e-3, epochs=20).fit(X, y).predict(X)
    rescaled_X = X * 1e6 + 1e7
    regressor = nn.Regressor(8, 0, decay=1e-3, epochs=20).fit(rescaled_X, y * 1e-9)
    assert_allclose(regressor.model_.predict(rescaled_X), predictions * 1e-9, rtol=1e-6)
    assert len(regressor.history_.loss) == 20
    assert regressor.decay_ == 1e-3


@pytest.mark.parametrize(
    ("options", "y", "message"),
    [
        ({"hidden": (4, 0)}, [0, 1, 1], "hidden"),
        ({"hidden": "big"}, [0, 1, 1], "hidden"),
        ({"decay": -1}, [0, 1, 1], "decay"),
        ({"decay": "auto"}, [0, 1, 1], "decay"),
        ({"epochs": 0}, [0, 1, 1], "epochs"),
        ({}, ["a", "a", "a"], "one class"),
        ({}, np.ma.masked_equal([0, 1, 9], 9), "masked"),
    ],
)
def test_classifier_rejects_invalid_argument(options, y, message):
    with pytest.raises(ValueError, match=message):
        nn.Classifier(**options).fit([[0], [1], [2]], y)


def test_only_estimators_require_scikit_learn():
    code = "import sys; sys.modules['sklearn'] = None; from nn import *; import nn; nn.Classifier"
    stderr = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr
    assert "need scikit-learn" in stderr.splitlines()[-1]


def test_log_probabilities_stay_finite_where_probabilities_underflow():
    classifier = nn.Classifier((), 0).fit([[0], [1]], ["a", "b"])
    log_probabilities = classifier.predict_log_proba([[0.4], [1e6]])
    assert_allclose(np.exp(log_probabilities), classifier.predict_proba([[0.4], [1e6]]))
    assert_allclose(np.exp(log_probabilities).sum(axis=1), 1)
    assert -np.inf < log_probabilities[1, 0] < -1000


def test_predict_rejects_nan_even_if_scikit_learn_assumes_finite_input():
    estimator = nn.Classifier(epochs=2, random_state=0).fit([[0.0], [1.0]], [0, 1])
    with config_context(assume_finite=True), pytest.raises(ValueError, match="NaN"):
        estimator.predict([[np.nan]])
