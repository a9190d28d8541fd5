"""`python -m nn`: train a small network on the moons dataset, and plot its decision boundary."""

import argparse
import os
import sys

import nn
from nn.data import Array


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="python -m nn",
        description="Train a 2-16-16-1 network on the moons, and plot its decision boundary.",
    )
    parser.add_argument(
        "-o", "--output", default="moons.png", help="path of the image file (%(default)s)"
    )
    parser.add_argument(
        "--epochs", type=int, default=300, help="number of passes over the data (%(default)s)"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="random seed of the initial weights (%(default)s)"
    )
    return parser.parse_args()


def add_default_extension(path: str) -> str:
    """Return `path` with the extension .png if it has none, as Matplotlib would write it."""
    path = path.rstrip(".")
    return path if os.path.splitext(path)[1] else f"{path}.png"


def train_model(X: Array, y: Array, epoch_count: int, seed: int) -> nn.MLP:
    """Return an MLP, initialized from `seed`, trained on `X` and `y` for `epoch_count` epochs.

    The progress bar appears immediately, without the delay of `fit`'s own bar.
    """
    from tqdm import tqdm

    model = nn.MLP(2, [16, 16, 1], seed=seed)
    with tqdm(total=epoch_count, unit="epoch", disable=sys.stderr is None) as progress_bar:
        nn.fit(
            model,
            X,
            y,
            "bce",
            epochs=epoch_count,
            penalty=nn.weight_decay(1e-4),
            callback=lambda _: progress_bar.update(),
            progress=False,
        )
    return model


def print_accuracy(model: nn.MLP, dataset_name: str, X: Array, y: Array) -> None:
    print(f"Accuracy on {dataset_name} points: {(model.classify(X) == y).mean():.1%}")


def save_boundary_plot(model: nn.MLP, X: Array, y: Array, path: str) -> None:
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained")
    nn.plot_boundary(model, X, y, ax=figure.subplots())
    figure.savefig(path, dpi=120)


def main() -> None:
    arguments = parse_arguments()
    # The plotting libraries are imported after parsing, so that --help starts quickly.
    from autograd_core.view import make_printable

    path = add_default_extension(arguments.output)
    X, y = nn.datasets.moons(200)
    try:
        model = train_model(X, y, arguments.epochs, arguments.seed)
        print_accuracy(model, "training", X, y)
        print_accuracy(model, "new", *nn.datasets.moons(1000, seed=1))
        save_boundary_plot(model, X, y, path)
    except (OSError, ValueError) as error:
        sys.exit(f"error: {error}")
    print(make_printable(f"Saved the decision boundary in {path}"))


if __name__ == "__main__":
    main()
