"""Every method on every labelled set."""

from fasttraj.benchmarking.results import Benchmark
from fasttraj.benchmarking.running import benchmark

__all__ = ["Benchmark", "benchmark"]
