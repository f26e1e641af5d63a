import os
import signal
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from fasttraj import synthetic

# Seeded, and with no deadline because a first example may wait for the compiler.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.register_profile("quick", settings.get_profile("seeded"), max_examples=15)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real data."""
    folder = os.environ.get("FASTTRAJ_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("needs real data: set FASTTRAJ_DATA")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def points():
    return synthetic.tracks(6, 500, seed=1)


@pytest.fixture(scope="session", autouse=True)
def _ctrl_c_works():
    """A shell starts background jobs with SIGINT ignored, and their children inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)
