"""The default method: its options, and its stages in order."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from fasttraj.methods.base import Cuts, scored_cuts
from fasttraj.methods.cell_method import CellMethod
from fasttraj.methods.space import Log, Scales, Space
from fasttraj.methods.tsmf.channels import SIDE, TURN, measure_channels
from fasttraj.methods.tsmf.constants import LEAST_OBSERVATIONS, MOST_OBSERVATIONS, Constants
from fasttraj.methods.tsmf.long_segments import Stretches, beside_long_segments
from fasttraj.methods.tsmf.merging import merge_pieces
from fasttraj.methods.tsmf.pearson import choose_candidates, pearson_scores
from fasttraj.methods.tsmf.pieces import make_pieces
from fasttraj.methods.tsmf.rests import is_within_a_rest
from fasttraj.methods.tsmf.states import share_states
from fasttraj.methods.tsmf.surroundings import measure_surroundings
from fasttraj.motion.fixes import Fixes
from fasttraj.motion.per_run import for_each_run
from fasttraj.options import NS_PER_SECOND, number, option
from fasttraj.signals.cells import Cells, make_cells
from fasttraj.signals.halts import weigh_silent_halts
from fasttraj.signals.placing import place_cuts
from fasttraj.signals.scale import automatic_scales

SCALE = "scale_s"
_SHORTEST_IN_A_SCALE = 4


@dataclass(frozen=True, kw_only=True)
class TSMF(CellMethod):
    """TS-MF on rolling windows of motion: Pearson candidates, shared states and MDL merging.

    Args:
        scale: About how long a typical segment lasts, such as "10min"; a number is seconds. It is
            the one option that most users need, and `fasttraj.scales` helps to choose it. "auto"
            takes it from each run's sampling rate and duration.
        min_duration: The shortest segment. Without a `scale`, four times this is the scale.
        penalty: Multiplies the cost of every cut.
        turn_weight: How much turning counts, from 0 for not at all.
        channels: Your own numeric columns, to weigh beside the motion.
        max_gap: Cut at steps longer than this. "auto" adapts to the track, and None never cuts.
        repair: Whether to move spikes and stale fixes back onto the path first.

    Examples:
        >>> found = ft.segment(synthetic.tracks(2), ft.TSMF(scale="10min"), details=True)
        >>> found["scale_s"][0].as_py()
        600.0
    """

    name = "tsmf"
    constants: ClassVar[Constants] = Constants()

    turn_weight: float = option(1.0, number(0, 1e3), "How much turning counts, from 0 for not.")

    @classmethod
    def search_space(cls, scales: Scales) -> Space:
        typical = scales.segment_s + scales.step_s
        return {
            "scale": Log(typical / 4, typical * 4),
            "penalty": Log(0.4, 2.5),
            "turn_weight": Log(0.1, 5),
        }

    def scales_s(self, fixes: Fixes) -> NDArray[np.float64]:
        """The scale of each run."""
        if self.scale != "auto":
            return for_each_run(fixes, self.scale)
        if self.shortest_ns:
            return for_each_run(fixes, _SHORTEST_IN_A_SCALE * self.shortest_ns / NS_PER_SECOND)
        return automatic_scales(
            fixes, self.constants.usual_scale_s, MOST_OBSERVATIONS, LEAST_OBSERVATIONS
        )

    def cut(self, fixes: Fixes, details: bool) -> Cuts:
        """What lies beside a very long segment is cut a second time, on its own."""
        cuts, (firsts, ends) = self._cut_once(fixes, details)
        if len(firsts):
            beside, taken = fixes.stretches(firsts, ends)
            again, _ = self._cut_once(beside, details)
            columns = {**cuts.per_segment, **cuts.per_fix}
            for name, values in {**again.per_segment, **again.per_fix}.items():
                # At a stretch's ends, only the first pass has a strength or a score.
                columns[name][taken] = np.where(np.isnan(values), columns[name][taken], values)
            cuts.starts[taken] = again.starts
            cuts.starts[firsts] = True
        return cuts

    def _cut_once(self, fixes: Fixes, details: bool) -> tuple[Cuts, Stretches]:
        """The cuts, and the stretches beside very long segments."""
        k, scale_s = self.constants, self.scales_s(fixes)
        scale_ns = scale_s * NS_PER_SECOND
        unit_ns = scale_ns / MOST_OBSERVATIONS
        cells = make_cells(fixes, unit_ns, cells_per_unit=1)
        around_halts = weigh_silent_halts(cells, unit_ns)
        channels = measure_channels(fixes, cells)
        importance = np.full(len(channels), k.turn_weight, float)
        importance[[TURN, SIDE]] *= self.turn_weight
        near = measure_surroundings(cells, channels, scale_ns, importance, k, self.penalty)

        scores = pearson_scores(cells, channels, near)
        candidates = self.candidates(cells, scores, np.maximum(2 * unit_ns, self.shortest_ns))
        pieces = make_pieces(cells, channels, candidates | around_halts)
        states = share_states(pieces, near, k.speed_tolerance)
        cut_after, savings = merge_pieces(pieces, scores, states, near, k)
        is_real = ~is_within_a_rest(cells, cut_after, fixes.geographic)
        placed, fits = place_cuts(fixes, cells, cut_after[is_real], self.shortest_ns)

        starts = np.zeros(len(fixes), bool)
        starts[placed] = True
        beside = beside_long_segments(cells, cut_after[is_real][fits], placed)
        if not details:
            return Cuts(starts), beside
        strength = np.zeros(len(fixes), np.float32)
        strength[placed] = savings[is_real][fits]
        score = scores.repeat(np.diff(cells.fix, append=len(fixes)))
        cuts = scored_cuts(fixes, starts, strength=strength, score=score)
        scales = {SCALE: scale_s.repeat(np.diff(fixes.offsets))}
        return Cuts(starts, {**cuts.per_segment, **scales}, cuts.per_fix), beside

    def candidates(
        self, cells: Cells, scores: NDArray[np.float32], spacing_ns: NDArray[np.float64]
    ) -> NDArray[np.bool_]:
        """A step of its own, so that the benchmark can put a regular grid in its place."""
        return choose_candidates(cells, scores, spacing_ns)
