"""Chooses the default method's constants, and tests that they generalise.

    python -m bench.constants            each set scored with constants chosen without it
    python -m bench.constants --choose   the constants that all sets choose
    python -m bench.constants --grid     Pearson candidates against a grid, each with its own search

Every search starts from the same round numbers, not from the default.
"""

import argparse
import functools
from typing import Any

import cma
import numpy as np
import pyarrow as pa

import fasttraj as ft
from bench.accuracy import row
from bench.data import labelled, markdown
from bench.generated import KINDS, generated
from fasttraj.methods.tsmf.constants import Constants
from fasttraj.tables.encoding import encode

START = Constants(30, 50, 4, 0.025, 0.02, 0.2, 1, 4, 4, 1, 50, 25, 100, 0.5, 10)
GENERATIONS = 180

# Scores, in percent, that the constants should keep, and what each point short of them costs.
FLOORS = {
    "fishing": [("harmonic_mean", 94.0, 3), ("segment_f1", 38, 0.5)],
    "geolife_paper": [("harmonic_mean", 95.4, 3), ("segment_f1", 68, 0.5)],
    "geolife_single_mode": [("segment_f1", 75, 0.5)],
    "plain": [("segment_f1", 99, 0.6)],
    "long": [("segment_f1", 98, 0.25)],
    "busy": [("segment_f1", 98, 0.1)],
    "uniform": [("segment_f1", 98, 0.2)],
    "moored": [("segment_f1", 95, 0.1)],
}
# The large sets count for more, as their scores are less a matter of luck.
WEIGHTS = {"fishing": 1, "geolife_paper": 1, "geolife_modes": 1.5, "delivery": 1.5, "creel": 1}


class Grid(ft.TSMF):
    """As many candidates as the Pearson stage gives each run, but evenly spread."""

    def candidates(self, cells: Any, scores: Any, spacing_ns: Any) -> Any:
        chosen = super().candidates(cells, scores, spacing_ns)
        sizes = np.diff(cells.offsets)
        pieces = np.add.reduceat(chosen, cells.offsets[:-1], dtype=int) + 1
        position = np.arange(len(cells)) - cells.offsets[:-1].repeat(sizes)
        piece = position * pieces.repeat(sizes) // np.maximum(sizes - 1, 1).repeat(sizes)
        return np.diff(piece, prepend=0) > 0


@functools.cache
def training(name: str) -> pa.Table:
    """A set as the search sees it: of geolife_modes, only every third track."""
    table = generated(name) if name in KINDS else labelled(name)
    if name == "geolife_modes":
        table = table.filter(encode(table["trajectory_id"], "id")[0] % 3 == 0)
    codes = {column: encode(table[column], column)[0] for column in ("trajectory_id", "label")}
    return pa.table({column: codes.get(column, table[column]) for column in table.column_names})


def score(table: pa.Table, constants: Constants, base: type = ft.TSMF) -> ft.Scores:
    method = type("Trial", (base,), {"constants": constants})()
    segmented = ft.segment(table, method, threads=1)
    return ft.evaluate(segmented, label="label", truth="true_segment", threads=1)


def loss(constants: Constants, names: list[str], base: type) -> float:
    scores = {name: score(training(name), constants, base) for name in names}
    weights = [WEIGHTS.get(name, 0) for name in names]
    mean = np.average([100 * scores[name].segment_f1 for name in names], weights=weights)
    return -mean + sum(
        price * max(floor - 100 * getattr(scores[name], measure), 0)
        for name in names
        for measure, floor, price in FLOORS.get(name, ())
    )


def choose(without: str | None = None, base: type = ft.TSMF, seed: int = 3) -> Constants:
    """CMA-ES on the constants' logarithms. The result is rounded to two digits."""
    names = [name for name in {**WEIGHTS, **FLOORS} if name != without]

    def constants(steps: np.ndarray) -> Constants:
        return Constants(*(np.array(START) * np.exp(steps)).tolist())

    search = cma.CMAEvolutionStrategy(
        np.zeros(len(START)), 0.4, {"seed": seed, "verbose": -9, "popsize": 16}
    )
    for _ in range(GENERATIONS):
        trials = search.ask()
        # A light pull towards the start keeps constants that hardly matter from wandering.
        search.tell(trials, [loss(constants(t), names, base) + 0.05 * t @ t for t in trials])
    return Constants(*(float(f"{value:.2g}") for value in constants(search.mean)))


def _row(title: str, constants_for: Any, base: type = ft.TSMF) -> dict[str, str]:
    return row(title, lambda name: score(labelled(name), constants_for(name), base))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--choose", action="store_true")
    parser.add_argument("--grid", action="store_true")
    parser.add_argument("--seed", type=int, default=3)
    args = parser.parse_args()
    rows = [_row("the default", lambda name: Constants())]
    if args.choose:
        print(chosen := choose(seed=args.seed))
        rows.append(_row("chosen now", lambda name: chosen))
    elif args.grid:
        chosen = choose(base=Grid, seed=args.seed)
        rows.append(_row("grid, same constants", lambda name: Constants(), Grid))
        rows.append(_row("grid, its own constants", lambda name: chosen, Grid))
    else:
        rows.append(_row("chosen without the set", lambda name: choose(name, seed=args.seed)))
    print(markdown(rows))


if __name__ == "__main__":
    main()
