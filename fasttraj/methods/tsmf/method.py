"""The default method: its options, and its stages in order."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.base import Cuts, scored_cuts
from fasttraj.methods.cell_method import CellMethod
from fasttraj.methods.space import Log, Scales, Space
from fasttraj.methods.tsmf.merging import merge_pieces
from fasttraj.methods.tsmf.pearson import choose_candidates, pearson_scores
from fasttraj.methods.tsmf.pieces import make_pieces
from fasttraj.methods.tsmf.states import share_states
from fasttraj.motion.fixes import Fixes
from fasttraj.options import (
    number,
    option,
)
from fasttraj.signals.cells import Cells, make_cells
from fasttraj.signals.channels import TURN, measure_channels
from fasttraj.signals.placing import place_cuts
from fasttraj.signals.standardising import standardise

# How much a user's column counts beside speed.
_OWN_WEIGHT = 3.0


@dataclass(frozen=True, kw_only=True)
class TSMF(CellMethod):
    """TS-MF on rolling windows of motion: Pearson candidates, shared states and MDL merging."""

    name = "tsmf"

    turn_weight: float = option(1.0, number(0, 1e3), "How much turning counts, from 0 for not.")

    @classmethod
    def search_space(cls, scales: Scales) -> Space:
        return {**super().search_space(scales), "turn_weight": Log(0.05, 5)}

    def cut(self, fixes: Fixes, details: bool) -> Cuts:
        k, shortest_ns, unit_ns = self.constants, self.shortest_ns, self.units(fixes)
        cells = make_cells(fixes, unit_ns)
        channels = measure_channels(fixes, cells, k.speed_knee, k.surge_offset)
        floors, contrasts = standardise(
            cells, channels, (k.speed_floor, k.turn_floor, k.surge_floor)
        )
        own = [_OWN_WEIGHT] * len(fixes.channels)

        scores = pearson_scores(channels, np.array([1, min(self.turn_weight, 1) / 2, 1 / 2, *own]))
        candidates = self.candidates(cells, scores, np.maximum(unit_ns, shortest_ns))
        importance = np.array([1, k.turn_weight * self.turn_weight, k.surge_weight, *own])
        pieces = make_pieces(cells, channels, importance, floors, candidates)

        contrasts[TURN] *= self.turn_weight > 0
        leads = contrasts.argmax(axis=0)
        discount = np.minimum(contrasts.max(axis=0, initial=1), k.max_contrast) ** -k.contrast_power
        switch_costs = self.penalty * k.switch_cost * discount
        states = share_states(pieces, leads, switch_costs, k.balance)
        shared_costs = self.penalty * k.shared_cut_cost * discount
        other_costs = self.penalty * k.cut_cost * np.sqrt(discount)
        savings = merge_pieces(pieces, states, shared_costs, other_costs)

        kept = np.flatnonzero(~np.isnan(savings))
        placed, fits = place_cuts(fixes, cells, pieces.cell[kept], shortest_ns)
        starts = np.zeros(len(fixes), bool)
        starts[placed] = True
        if not details:
            return Cuts(starts)
        strength = np.zeros(len(fixes), np.float32)
        strength[placed] = savings[kept[fits]]
        score = scores.repeat(np.diff(cells.fix, append=len(fixes)))
        return scored_cuts(fixes, starts, strength=strength, score=score)

    def candidates(
        self, cells: Cells, scores: NDArray[np.float32], spacing_ns: NDArray[np.float64]
    ) -> NDArray[np.bool_]:
        """A step of its own, so that the benchmark can put a regular grid in its place."""
        return choose_candidates(cells, scores, spacing_ns)
