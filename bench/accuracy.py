"""Accuracy on the labelled sets, as harmonic mean / segment F1 in percent.

python -m bench.accuracy           every method at its defaults, and the default on damaged data
python -m bench.accuracy --tuned   every method tuned, and scored on trajectories it did not see
"""

import argparse
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

import fasttraj as ft
from bench.data import LABELLED, labelled, markdown
from fasttraj.methods.registry import METHODS
from fasttraj.tuning import Tuner

TRUTH = {"label": "label", "truth": "true_segment"}


def score(table: pa.Table, method: Any = "tsmf") -> ft.Scores:
    return ft.evaluate(ft.segment(table, method), **TRUTH)


def cell(scores: ft.Scores) -> str:
    return f"{100 * scores.harmonic_mean:.1f} / {100 * scores.segment_f1:.1f}"


def row(
    title: str, scores_on: Callable[[str], ft.Scores], also: Sequence[str] = ()
) -> dict[str, str]:
    scores = {name: scores_on(name) for name in LABELLED}
    mean = 100 * np.mean([each.segment_f1 for each in scores.values()])
    cells = {name: cell(each) for name, each in scores.items()}
    return {
        "": title,
        **cells,
        "mean F1": f"{mean:.1f}",
        **{name: cell(scores_on(name)) for name in also},
    }


def spiked(table: pa.Table, share: float = 0.005, metres: float = 1000) -> pa.Table:
    rng = np.random.default_rng(0)
    shift = (
        (rng.random(len(table)) < share)
        * metres
        / 111_195
        * np.exp(2j * np.pi * rng.random(len(table)))
    )
    lon, lat = table["lon"].to_numpy(), table["lat"].to_numpy()
    table = table.set_column(2, "lon", [lon + shift.real / np.cos(np.radians(lat))])
    return table.set_column(3, "lat", [lat + shift.imag])


def defaults() -> None:
    methods = {**METHODS, "no cuts": lambda: ft.Gap(max_gap=None)}
    also = ("geolife_single_mode", "hurricanes")
    rows = [
        row(title, lambda name, m=make: score(labelled(name), m()), also)
        for title, make in methods.items()
    ]
    rows.insert(
        1,
        row(
            "Behaviours.fit(n=2)",
            lambda n: score(labelled(n), ft.Behaviours.fit(labelled(n), n=2)),
            also,
        ),
    )
    print(markdown(rows), end="\n\n")

    modes = labelled("geolife_modes")
    forms = {
        "as recorded": modes,
        "every fifth point": modes[::5],
        "0.5% of fixes 1 km off": spiked(modes),
    }
    print(
        markdown([{"": "geolife_modes", **{k: cell(score(table)) for k, table in forms.items()}}])
    )

    delivery = labelled("delivery")
    found = ft.segment(delivery, ft.Behaviours.fit(delivery, n=2))["behaviour"].to_numpy()
    driving = np.array(delivery["label"]) == "Driving"
    agreement = np.mean(found == driving)
    print(f"\nBehaviours.fit(n=2) agrees with delivery's labels on {agreement:.1%} of points.")


def tuned() -> None:
    tuners = {name: Tuner(labelled(name), **TRUTH) for name in LABELLED}
    methods = {
        "`ft.tune`: tsmf or Behaviours": None,
        **{m: METHODS[m](max_gap="auto") for m in METHODS if m != "gap"},
    }
    print(
        markdown(
            [
                row(title, lambda name, m=method: tuners[name].cross_validated(m))
                for title, method in methods.items()
            ]
        )
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--tuned", action="store_true")
    (tuned if parser.parse_args().tuned else defaults)()
