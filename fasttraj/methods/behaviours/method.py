"""The method that segments by learnt behaviours."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.errors import InputError, advice
from fasttraj.methods.base import BEHAVIOUR, Cuts
from fasttraj.methods.behaviours.describing import make_model
from fasttraj.methods.behaviours.learning import fit_labels, fit_without_labels
from fasttraj.methods.behaviours.model import CHANNEL_CONSTANTS, MAX_BEHAVIOURS, Model
from fasttraj.methods.behaviours.sample import sample_tracks
from fasttraj.methods.cell_method import CellMethod
from fasttraj.methods.space import Choice, Scales, Space
from fasttraj.motion.fixes import Fixes, make_fixes
from fasttraj.motion.gaps import split_at_gaps
from fasttraj.motion.per_run import for_each_run
from fasttraj.options import NS_PER_SECOND, either, option, whole
from fasttraj.signals.cells import Cells, make_cells
from fasttraj.signals.channels import OWN, Channels, measure_channels
from fasttraj.signals.placing import place_cuts
from fasttraj.storage.model_file import Saved
from fasttraj.tables.arrays import from_numpy, from_strings, nan_as_null, take
from fasttraj.tables.columns import ColumnKeywords
from fasttraj.tables.encoding import encode
from fasttraj.tracks.tracks import Tracks


@dataclass(frozen=True, kw_only=True)
class Behaviours(CellMethod):
    """Segments by behaviours learnt across many tracks, and names each segment's. See `fit`."""

    name = "behaviours"

    n: int | None = option(
        None, either(whole(1, MAX_BEHAVIOURS), None), "How many to learn without labels."
    )
    seed: int = option(0, whole(0, 2**63 - 1), "Of the sample that is learnt from.")
    model: Model | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model is not None and self.model.low.shape[1] != OWN + len(self.channels):
            raise InputError("channels cannot change once behaviours are learnt. Fit them again.")

    @classmethod
    def fit(
        cls,
        points: Any,
        n: int | None = None,
        *,
        label: str | None = None,
        threads: int | None = None,
        **keywords: Any,
    ) -> Self:
        """Learn `n` behaviours without labels, or one for each value of the `label` column.

        `keywords` are this class's options and the usual column keywords. A seeded sample of a
        million points at most is used. Behaviours are numbered from the slowest.
        """
        columns = {k: keywords.pop(k) for k in ColumnKeywords.__annotations__ if k in keywords}
        if (n is None) == (label is None):
            raise InputError(
                advice("Give either {n}, how many behaviours to find, or {label}, their column.")
            )
        return cls(n=n, **keywords).trained(
            points, label=label, truth=None, threads=threads, **columns
        )

    def trained(
        self,
        points: Any,
        *,
        label: str | None,
        truth: str | None,
        threads: int | None,
        **columns: Any,
    ) -> Self:
        tracks = Tracks(points, columns, threads)
        own = [tracks.numbers(name) for name in self.channels]
        labels = tracks.frame.column(label) if label is not None and self.n is None else None
        batch = sample_tracks(tracks, self.seed)
        runs, own_values = (
            split_at_gaps(batch, self.max_gap),
            [column[batch.rows] for column in own],
        )
        fixes = make_fixes(batch, runs, repair=self.repair, channels=own_values)
        if not fixes.length.any():
            raise InputError("There is no motion to learn behaviours from. Give tracks that move.")

        # One time scale serves every track: that of the median point.
        unit_ns = max(float(np.median(self.units(fixes).repeat(np.diff(fixes.offsets)))), 1.0)
        speed = float(np.quantile(fixes.speed[fixes.speed > 0], 0.75))
        cells, channels = _measure(fixes, unit_ns / NS_PER_SECOND, speed)
        if labels is None:
            names, fit = None, fit_without_labels(cells, channels, self.n or 2, self.penalty)
        else:
            rows = batch.rows_of(fixes.point[cells.fix])
            states, names = _label_states(take(labels, rows), cells.weight > 0, str(label))
            fit = fit_labels(cells, channels, states, len(names))
        model = make_model(
            cells,
            channels,
            fit,
            unit_s=unit_ns / NS_PER_SECOND,
            typical_speed=speed,
            names=names,
            columns=self.channels,
        )
        return self.replace(model=model)

    @classmethod
    def search_space(cls, scales: Scales) -> Space:
        return {**super().search_space(scales), "n": Choice(None, None, None, 2, 3)}

    def describe(self) -> pa.Table:
        """A row for each behaviour, in physical units."""
        model, names = self._learnt(), self.behaviour_names()
        columns = {k: nan_as_null(np.array(v, float)) for k, v in model.description.items()}
        return pa.table({"behaviour": names or from_numpy(np.arange(len(model.low))), **columns})

    def behaviour_names(self) -> pa.Array | None:
        names = self._learnt().names
        if names is None:
            return None
        return from_strings(names) if isinstance(names[0], str) else from_numpy(np.array(names))

    def cut(self, fixes: Fixes, details: bool) -> Cuts:
        model = self._learnt()
        cells, channels = _measure(fixes, model.unit_s, model.typical_speed)
        states = model.label_cells(cells, channels, self.penalty)
        ends = _cells_before_changes(cells, states, self.shortest_ns)
        placed, fits = place_cuts(fixes, cells, ends, self.shortest_ns)

        # Where a cut gave way to `min_duration`, the commonest state names the segment.
        first_fix = np.sort(np.concatenate([fixes.offsets[:-1], placed]))
        first_cell = np.sort(np.concatenate([cells.offsets[:-1], ends[fits] + 1]))
        segment = np.arange(len(first_cell)).repeat(np.diff(first_cell, append=len(cells)))
        kinds = len(model.low) + 1
        votes = np.bincount(segment * kinds + states, cells.weight + 1e-6, len(first_cell) * kinds)
        winner = votes.reshape(-1, kinds).argmax(axis=1)
        starts, behaviour = np.zeros(len(fixes), bool), np.empty(len(fixes), np.int32)
        starts[first_fix] = np.diff(winner, prepend=-1) != 0
        behaviour[first_fix] = np.where(winner < len(model.low), winner, -1)
        return Cuts(starts, {BEHAVIOUR: behaviour})

    def categories(self) -> dict[str, pa.Array]:
        names = self.behaviour_names()
        return {} if names is None else {BEHAVIOUR: names}

    def learnt(self) -> dict[str, Any]:
        return self._learnt().to_json()

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        return cls(**saved.options, model=Model.from_json(saved.learnt))

    def _learnt(self) -> Model:
        if self.model is None:
            raise InputError(
                "Behaviours are learnt first, by Behaviours.fit or `fasttraj behaviours`. Give "
                "what that makes as the method."
            )
        return self.model


def _measure(fixes: Fixes, unit_s: float, typical_speed: float) -> tuple[Cells, Channels]:
    cells = make_cells(fixes, for_each_run(fixes, unit_s * NS_PER_SECOND))
    k = CHANNEL_CONSTANTS
    return cells, measure_channels(fixes, cells, k.speed_knee, k.surge_offset, typical_speed)


def _label_states(
    labels: pa.ChunkedArray, has_cell: NDArray[np.bool_], name: str
) -> tuple[NDArray[np.integer], list[Any]]:
    codes, distinct = encode(labels, name)
    used, states = np.unique(np.append(np.where(has_cell, codes, -1), -1), return_inverse=True)
    if not 0 < len(used) - 1 <= MAX_BEHAVIOURS:
        raise InputError(
            f"Column {name!r} has {len(used) - 1:,} different labels on usable steps, and "
            f"behaviours need from 1 to {MAX_BEHAVIOURS}. ",
            advice("Name a column of behaviours with {label}."),
        )
    names = distinct.take(from_numpy(used[1:])).to_pylist()
    return states[:-1] - 1, [n if isinstance(n, str | int | float) else str(n) for n in names]


def _cells_before_changes(
    cells: Cells, states: NDArray[np.int8], shortest_ns: int
) -> NDArray[np.int64]:
    """Changes into a state that lasts; a shorter spell stays with the segment before it."""
    opens = np.diff(states, prepend=np.int8(-1)) != 0
    opens[cells.offsets[:-1]] = True
    first = np.flatnonzero(opens)
    last = np.append(first[1:], len(cells))[: len(first)] - 1
    inside = cells.weight[first] > 0
    lasts = cells.time[last] - np.where(inside, cells.time[first - 1], 0) >= shortest_ns
    first = first[lasts | ~inside]
    return first[(np.diff(states[first], prepend=np.int8(-1)) != 0) & (cells.weight[first] > 0)] - 1
