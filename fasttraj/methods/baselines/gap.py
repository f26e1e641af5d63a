"""The rule that cuts at observation gaps and nowhere else."""

from dataclasses import dataclass

import numpy as np

from fasttraj.methods.base import Cuts, Method
from fasttraj.motion.fixes import Fixes


@dataclass(frozen=True, kw_only=True)
class Gap(Method):
    """A segment for each stretch between gaps, which the driver finds for every method."""

    name = "gap"

    def cut(self, fixes: Fixes, details: bool) -> Cuts:
        return Cuts(np.zeros(len(fixes), bool))
