"""Generated planar tracks that hold the default method to plain cases at many scales.

The labelled sets alone would let its constants drift towards their own sampling rates and habits.
"""

import functools
from collections.abc import Callable

import numpy as np
import pyarrow as pa
from scipy.signal import lfilter

Track = tuple[float, np.ndarray, np.ndarray, np.ndarray, np.ndarray]
"""Seconds a step; and for each point its behaviour, speed, turn and position error (complex)."""


def _behaviours(rng: np.random.Generator, kinds: int, sizes: np.ndarray) -> np.ndarray:
    return ((rng.integers(kinds) + rng.integers(1, kinds, len(sizes)).cumsum()) % kinds).repeat(
        sizes
    )


def _noise(rng: np.random.Generator, count: int, memory: float = 0.0) -> np.ndarray:
    white = rng.normal(size=count) + 1j * rng.normal(size=count)
    return lfilter([np.sqrt(1 - memory**2)], [1, -memory], white)


def _plain(rng: np.random.Generator, sizes: np.ndarray | None = None) -> Track:
    """A few long spells of standing, walking, cycling and driving."""
    sizes = rng.integers(100, 400, rng.integers(2, 7)) if sizes is None else sizes
    kind = _behaviours(rng, 4, sizes)
    noise = _noise(rng, len(kind))
    speed = np.array([0, 1.4, 5, 14])[kind] * (1 + rng.choice([0, 0.05, 0.1]) * noise.real)
    turn = np.array([0, 0.2, 0.08, 0.03])[kind] * rng.choice([0, 0.3, 1]) * noise.imag
    error = rng.choice([0, 0.3, 1, 2]) * _noise(rng, len(kind))
    return rng.choice([1, 2, 5, 10, 60]), kind, speed, turn, error


def _long(rng: np.random.Generator) -> Track:
    """Hours of such spells, each of a few minutes."""
    return 2.0, *_plain(rng, rng.integers(100, 400, 30))[1:]


def _busy(rng: np.random.Generator, sizes: np.ndarray | None = None) -> Track:
    """Many short spells, from video to vessel rates. Some differ only in how they turn."""
    speeds = rng.choice([[1.4, 10, 4.5], [0, 1.4, 12], [1, 4, 12], [4, 1.2, 0], [4, 3.9, 10]])
    speeds = speeds[: rng.integers(2, 4)]
    sizes = rng.integers(40, 250, rng.integers(2, 16)) if sizes is None else sizes
    kind, step = _behaviours(rng, len(speeds), sizes), rng.choice([0.04, 1, 1, 5, 10, 60, 1800])
    wander = np.full(len(speeds), rng.choice([0.02, 0.1]))
    wander[speeds.argmin()] = rng.choice([0.1, 0.3, 0.8]) if np.ptp(speeds[:2]) > 1 else 0.9
    noise = _noise(rng, len(kind))
    speed = speeds[kind] * abs(1 + rng.choice([0.05, 0.1, 0.2]) * noise.real)
    error = rng.choice([0.02, 0.1, 0.4, 1]) * min(step, 5) * _noise(rng, len(kind))
    return step, kind, speed, wander[kind] * noise.imag, error


def _uniform(rng: np.random.Generator) -> Track:
    """One behaviour throughout, so every cut is false."""
    return _busy(rng, np.array([int(np.exp(rng.uniform(3, 7.3)))]))


def _moored(rng: np.random.Generator) -> Track:
    """Long rests under a drifting receiver, and short passages."""
    kind = np.arange(rng.choice([1, 3, 3, 5])) % 2
    kind = kind.repeat(
        np.where(kind, rng.integers(100, 400, len(kind)), rng.integers(300, 2500, len(kind)))
    )
    speed = 6 * kind * (1 + 0.08 * _noise(rng, len(kind), 0.9).real)
    error = rng.choice([0.5, 2, 5]) * _noise(rng, len(kind), rng.choice([0, 0.9, 0.99]))
    error = error.round(rng.choice([0, 2]))
    return rng.choice([1, 10, 60, 180]), kind, speed, 0.03 * rng.normal(size=len(kind)), error


KINDS: dict[str, tuple[Callable[[np.random.Generator], Track], int]] = {
    "plain": (_plain, 80),
    "long": (_long, 8),
    "busy": (_busy, 60),
    "uniform": (_uniform, 100),
    "moored": (_moored, 40),
}


@functools.cache
def generated(name: str, seed: int = 0) -> pa.Table:
    make, count = KINDS[name]
    rng, tables = np.random.default_rng(seed), []
    for track in range(count):
        step, kind, speed, turn, error = make(rng)
        position = 5000 + (step * speed * np.exp(1j * turn.cumsum())).cumsum() + error
        columns = {
            "trajectory_id": np.full(len(kind), track),
            "time": np.rint(np.arange(len(kind)) * step * 1000).astype("datetime64[ms]"),
            "x": position.real.copy(),
            "y": position.imag.copy(),
            "label": kind,
            "true_segment": (np.diff(kind, prepend=kind[0]) != 0).cumsum(),
        }
        tables.append(pa.table(columns))
    return pa.concat_tables(tables).combine_chunks()
