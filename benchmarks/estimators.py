"""Benchmarks of `nn.Classifier` and `nn.Regressor` against scikit-learn, with default settings."""

import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn import datasets
from sklearn.compose import TransformedTargetRegressor
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import KFold
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import nn

from .reporting import format_duration, print_header, print_row
from .timing import COOLDOWN_SECONDS

type Dataset = tuple[Any, Any]  # X and y
type EstimatorFactory = Callable[[int], Any]  # takes a random seed

SEED = 2027


def add_label_noise(dataset: Dataset, fraction: float) -> Dataset:
    """Return `dataset` with `fraction` of its labels replaced at random."""
    X, y = dataset
    rng = np.random.default_rng(SEED)
    return X, np.where(rng.random(len(y)) < fraction, rng.permutation(y), y)


def make_prices(row_count: int) -> Dataset:
    """Return a synthetic regression data set of `row_count` house prices.

    The features range in scale from 1 to 2,000. The target has an interaction term and heavy-tailed
    noise.
    """
    rng = np.random.default_rng(SEED)
    area = rng.lognormal(4.5, 0.4, row_count)
    year = rng.uniform(1900, 2020, row_count)
    is_central = rng.random(row_count) < 0.3
    noise = 3e4 * rng.standard_t(3, row_count)
    y = 2000 * area * (1 + is_central) + 20 * (year - 1960) ** 2 + noise
    return np.c_[area, year, is_central, rng.normal(size=(row_count, 5))], y


def make_classification_datasets() -> dict[str, Dataset]:
    """Return the classification data sets by name. "*" marks those not used to tune defaults."""
    bundled_datasets = {
        name: getattr(datasets, f"load_{name}")(return_X_y=True)
        for name in ("iris", "wine", "breast_cancer", "digits")
    }
    shells = datasets.make_gaussian_quantiles(n_samples=3000, n_features=6, random_state=SEED)
    blobs = datasets.make_blobs(600, 40, centers=4, cluster_std=14, random_state=SEED)
    spirals = nn.datasets.spirals(1200, seed=SEED, classes=3)
    roll_points, roll_positions = datasets.make_swiss_roll(8000, noise=0.8, random_state=SEED)
    roll_labels = (roll_positions // 2.5 - 1).astype(int)
    return bundled_datasets | {
        "circles, noisy*": datasets.make_circles(500, noise=0.25, factor=0.5, random_state=SEED),
        "blobs, overlapping": blobs,
        "spirals, 10% random": add_label_noise(spirals, 0.1),
        "shells, 30% random": add_label_noise(shells, 0.3),
        "digits, 30% random*": add_label_noise(bundled_datasets["digits"], 0.3),
        "Swiss roll, 20% random*": add_label_noise((roll_points, roll_labels), 0.2),
    }


def make_regression_datasets() -> dict[str, Dataset]:
    return {
        "diabetes": datasets.load_diabetes(return_X_y=True),
        "sparse, noisy*": datasets.make_sparse_uncorrelated(250, 25, random_state=SEED),
        "Friedman 2, noisy*": datasets.make_friedman2(1500, noise=125, random_state=SEED),
        "prices*": make_prices(20_000),
    }


def run_cross_validation(
    factories: list[EstimatorFactory], X: Any, y: Any, method: str
) -> tuple[list[Any], list[float]]:
    """Cross-validate the estimator of each of `factories` on `X` and `y`, with 5 folds.

    Return the out-of-fold predictions of each estimator's `method`, and each estimator's median
    time in seconds to fit and predict.
    """
    folds = list(KFold(5, shuffle=True, random_state=SEED).split(X))
    predictions = [[] for _ in factories]
    times = [[] for _ in factories]
    for seed, (train_indices, test_indices) in enumerate(folds):
        for index, factory in enumerate(factories):
            time.sleep(COOLDOWN_SECONDS)
            start_time = time.perf_counter()
            estimator = factory(seed).fit(X[train_indices], y[train_indices])
            predictions[index].append(getattr(estimator, method)(X[test_indices]))
            times[index].append(time.perf_counter() - start_time)
    row_order = np.argsort(np.concatenate([test_indices for _, test_indices in folds]))
    return [np.concatenate(parts)[row_order] for parts in predictions], [*map(np.median, times)]


def add_scaler(estimator: Any) -> Any:
    return make_pipeline(StandardScaler(), estimator)


def print_scores(name: str, X: Any, metrics: list[list[float]], times: list[float]) -> None:
    """Print the table row of the data set `name`: the shape of `X`, `metrics` and `times`.

    `times` and each list in `metrics` have one item per estimator.
    """
    scores = [" / ".join(f"{score:.3f}" for score in metric) for metric in metrics]
    durations = " / ".join(map(format_duration, times))
    ratios = " / ".join(f"{peer_time / times[0]:.1f}×" for peer_time in times[1:])
    print_row(name, f"{len(X):,} × {X.shape[1]}", *scores, durations, ratios)


def compare_classifiers() -> None:
    columns = "Data set", "Size", "Accuracy", "Log loss", "Overconfidence", "Time", "Ratio"
    print_header("Classifier: autograd-core / scikit-learn", *columns)
    factories = [
        lambda seed: nn.Classifier(random_state=seed),
        lambda seed: add_scaler(MLPClassifier(random_state=seed)),
    ]
    for name, (X, y) in make_classification_datasets().items():
        probabilities, times = run_cross_validation(factories, X, y, "predict_proba")
        accuracies = [np.mean(p.argmax(axis=1) == y) for p in probabilities]
        log_losses = [log_loss(y, p) for p in probabilities]
        confidences = [p.max(axis=1).mean() for p in probabilities]
        overconfidences = list(np.subtract(confidences, accuracies))
        print_scores(name, X, [accuracies, log_losses, overconfidences], times)


def compare_regressors() -> None:
    title = "Regressor: autograd-core / scikit-learn / scikit-learn with y scaled"
    print_header(title, "Data set", "Size", "R²", "Time", "Ratio")

    def make_peer(seed: int) -> Any:
        return add_scaler(MLPRegressor(random_state=seed))

    factories = [
        lambda seed: nn.Regressor(random_state=seed),
        make_peer,
        lambda seed: TransformedTargetRegressor(make_peer(seed), transformer=StandardScaler()),
    ]
    for name, (X, y) in make_regression_datasets().items():
        predictions, times = run_cross_validation(factories, X, y, "predict")
        print_scores(name, X, [[r2_score(y, y_pred) for y_pred in predictions]], times)


def main() -> None:
    warnings.simplefilter("ignore", ConvergenceWarning)
    compare_classifiers()
    compare_regressors()


if __name__ == "__main__":
    main()
