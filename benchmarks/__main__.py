"""The entry point that runs each benchmark in its own process and prints Markdown tables."""

import subprocess
import sys

BENCHMARK_NAMES = (
    "training",
    "sequences",
    "functions",
    "loops",
    "special",
    "eager",
    "methods",
    "estimators",
    "diagrams",
    "scaling",
)

for name in BENCHMARK_NAMES:
    subprocess.run([sys.executable, "-m", f"benchmarks.{name}"], check=True)
