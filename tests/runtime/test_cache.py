import os
import shutil
import subprocess
import sys
from pathlib import Path

import fasttraj

SCRIPT = """
import logging, numpy as np
from fasttraj.motion.steps import measure_steps

logging.basicConfig(level="INFO", format="%(message)s")
length, rest = np.empty(2), np.empty((3, 2), "f4")
measure_steps(np.arange(2), np.zeros(2), np.arange(2.0), np.array([0, 2]), True, length, *rest)
print(round(length[1]))
"""


def test_a_changed_helper_or_constant_never_leaves_a_stale_kernel(tmp_path):
    package = Path(fasttraj.__file__).parent
    shutil.copytree(package, tmp_path / "fasttraj", ignore=shutil.ignore_patterns("__pycache__"))
    environment = os.environ | {
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
        "PYTHONDONTWRITEBYTECODE": "1",
    }

    def run():
        done = subprocess.run(
            [sys.executable, "-c", SCRIPT],
            cwd=tmp_path,
            env=environment,
            capture_output=True,
            text=True,
            check=True,
        )
        return int(done.stdout), "compiling" in done.stderr

    assert [run(), run()] == [(111195, True), (111195, False)]
    helpers = tmp_path / "fasttraj/motion/geodesy.py"
    helpers.write_text(helpers.read_text().replace("6_371_008.8", "1_737_400.0"))
    assert run() == (30323, True)
