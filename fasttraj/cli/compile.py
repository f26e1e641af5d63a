"""Compile every kernel now, so that no later run waits.

examples:
  fasttraj compile
  NUMBA_CACHE_DIR=/opt/kernels fasttraj compile

In a container image, run it on the kind of processor that will run the image, or set
NUMBA_CPU_NAME (such as x86-64-v3) and NUMBA_CPU_FEATURES= for both the build and the runs.
"""

import time
from argparse import ArgumentParser, Namespace
from typing import Any

from fasttraj.cli import console


def add_arguments(parser: ArgumentParser) -> None:
    pass


def every_kernel() -> list[Any]:
    import fasttraj
    from fasttraj.runtime.jit import KERNELS

    for name in dir(fasttraj):
        getattr(fasttraj, name)  # imports its module, which lists its kernels
    return KERNELS


def run(args: Namespace) -> None:
    start, kernels = time.perf_counter(), every_kernel()
    with console.progress(args, "kernels") as progress:
        for done, kernel in enumerate(kernels, 1):
            kernel.compile()
            progress(done, len(kernels))
    seconds = time.perf_counter() - start
    console.result(
        args,
        f"{len(kernels)} kernels are ready, after {seconds:.1f} s.",
        {"kernels": len(kernels), "seconds": seconds},
    )
