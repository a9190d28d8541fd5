"""Formatting of benchmark results as Markdown tables."""

PROJECT = "autograd-core"  # the key of this project's entry, among those of its peers
COMPARISON_COLUMNS = ("Workload", "Peer", "Time", "Peer's time", "Ratio")


def format_duration(seconds: float) -> str:
    """Return `seconds` formatted to three significant digits, in s, ms or µs."""
    if seconds >= 1:
        scale, unit = 1.0, "s"
    elif seconds >= 1e-3:
        scale, unit = 1e-3, "ms"
    else:
        scale, unit = 1e-6, "µs"
    rounded = float(f"{seconds / scale:.3g}")
    return f"{rounded:g} {unit}"


def format_row_count(row_count: int) -> str:
    return "1 row" if row_count == 1 else f"{row_count:,} rows"


def print_header(title: str, *columns: str) -> None:
    """Print the heading `title` and a table header of `columns`, or of `COMPARISON_COLUMNS`."""
    columns = columns or COMPARISON_COLUMNS
    print(f"\n### {title}\n\n| {' | '.join(columns)} |\n{'|---' * len(columns)}|", flush=True)


def print_row(*cells: object) -> None:
    print(f"| {' | '.join(map(str, cells))} |", flush=True)


def print_comparison(workload_name: str, times: dict[str, float]) -> None:
    """Print a row for each peer in `times`, with the ratio of its time to `times[PROJECT]`."""
    project_time = times[PROJECT]
    for peer, peer_time in times.items():
        if peer != PROJECT:
            durations = format_duration(project_time), format_duration(peer_time)
            print_row(workload_name, peer, *durations, f"{peer_time / project_time:.1f}×")
