"""A script that plots the speed ratios in docs/performance.md as docs/images/speed.png."""

from pathlib import Path
from typing import NamedTuple

from matplotlib.figure import Figure

from autograd_core.view import palette

from .reporting import COMPARISON_COLUMNS

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
RATIO_TICKS = [0.1, 0.3, 1, 2, 5, 10, 30, 100]


class Comparison(NamedTuple):
    ratio: float
    peer: str


def read_comparisons(markdown: str) -> dict[str, Comparison]:
    """Return the comparison with the fastest peer for each workload in the tables of `markdown`."""
    comparisons: dict[str, Comparison] = {}
    for section in markdown.replace("`", "").split("\n### ")[1:]:
        title, *lines = section.splitlines()
        header, _, *rows = (line.strip("| ").split(" | ") for line in lines if line.startswith("|"))
        if tuple(header) != COMPARISON_COLUMNS:
            continue
        suffix = ", first 1,000 steps" if "first 1,000 steps" in title else ""
        for workload, peer, *_, ratio in rows:
            if ratio.endswith("×") and "disabled" not in peer:
                comparison = Comparison(float(ratio.removesuffix("×")), peer)
                label = workload + suffix
                comparisons[label] = min(comparison, comparisons.get(label, comparison))
    return comparisons


def plot_comparisons(comparisons: dict[str, Comparison]) -> Figure:
    figure = Figure(figsize=(10, 1 + 0.24 * len(comparisons)), layout="constrained")
    axes = figure.subplots()
    for label, (ratio, peer) in comparisons.items():
        color = palette.BLUE if ratio >= 1 else palette.VERMILION
        axes.barh(label, ratio - 1, left=1, color=color)
        axes.text(1.05 * max(ratio, 1), label, f"{ratio}× {peer}", va="center", fontsize=9)
    axes.set(xscale="log", xlim=(0.07, 2500), xlabel="speed relative to the fastest peer")
    axes.set_xticks(RATIO_TICKS, [f"{tick}×" for tick in RATIO_TICKS])
    axes.minorticks_off()
    axes.axvline(1, color=palette.INK, linewidth=1)
    axes.set_ylim(len(comparisons) - 0.4, -0.6)
    axes.spines[["top", "right"]].set_visible(False)
    return figure


def main() -> None:
    markdown = (DOCS_DIRECTORY / "performance.md").read_text(encoding="utf-8")
    figure = plot_comparisons(read_comparisons(markdown))
    figure.savefig(DOCS_DIRECTORY / "images" / "speed.png", dpi=110)


if __name__ == "__main__":
    main()
