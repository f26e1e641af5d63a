"""The rule that cuts at observation gaps and nowhere else."""

from dataclasses import dataclass

import numpy as np

from fasttraj.methods.base import Cuts, Method
from fasttraj.motion.fixes import Fixes


@dataclass(frozen=True, kw_only=True)
class Gap(Method):
    """A segment for each stretch between gaps, which the driver finds for every method.

    Args:
        max_gap: Cut at steps longer than this. "auto" adapts to the track; None finds no gap.
        repair: Whether to mend spikes and stale fixes, and to break at jumps.

    Examples:
        >>> segmented = ft.segment(synthetic.tracks(1, 30), ft.Gap(max_gap="4s"))
        >>> len(ft.summarize(segmented))
        30
    """

    name = "gap"

    def cut(self, fixes: Fixes, details: bool) -> Cuts:
        return Cuts(np.zeros(len(fixes), bool))
