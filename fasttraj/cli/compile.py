"""Compile every kernel now, so that no later run waits.

examples:
  fasttraj compile
  NUMBA_CACHE_DIR=/opt/kernels fasttraj compile

In a container image, run it on the kind of processor that will run the image, or set
NUMBA_CPU_NAME (such as x86-64-v3) and NUMBA_CPU_FEATURES= for both the build and the runs.
"""

import time
from argparse import ArgumentParser, Namespace

from fasttraj.cli import console


def add_arguments(parser: ArgumentParser) -> None:
    pass


def run(args: Namespace) -> None:
    import fasttraj
    from fasttraj.runtime.jit import KERNELS

    start = time.perf_counter()
    for name in dir(fasttraj):
        getattr(fasttraj, name)  # imports its module, which lists its kernels
    with console.progress(args, "kernels") as progress:
        for done, kernel in enumerate(KERNELS, 1):
            kernel.compile()
            progress(done, len(KERNELS))
    seconds = time.perf_counter() - start
    console.result(
        args,
        f"{len(KERNELS)} kernels are ready, after {seconds:.1f} s.",
        {"kernels": len(KERNELS), "seconds": seconds},
    )
