"""What a segmentation method is."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from fasttraj.atomic import PathLike
from fasttraj.methods.space import Scales, Space
from fasttraj.model_file import Saved, write_model
from fasttraj.motion.fixes import Fixes
from fasttraj.motion.gaps import check_max_gap
from fasttraj.options import Duration, Options, flag, option


@dataclass(frozen=True)
class Cuts:
    """A method's answer, with one value for each fix. All but `starts` may be left out."""

    starts: NDArray[np.bool_]
    """Whether a segment starts here. The driver adds the start of each run."""
    strength: NDArray[np.floating] | None = None
    """How strong the change is; read only where the method starts a segment."""
    score: NDArray[np.floating] | None = None
    """The signal that the method cuts on; NaN where it has none."""
    is_stop: NDArray[np.bool_] | None = None
    """Read at the start of each segment."""
    behaviour: NDArray[np.integer] | None = None
    """Read at the start of each segment; -1 for none."""


@dataclass(frozen=True, kw_only=True)
class Method(Options):
    """Base of the segmentation methods: their options, and `cut`."""

    name: ClassVar[str]

    max_gap: Duration | Literal["auto"] | None = option(
        "auto", check_max_gap, "Cut at steps longer than this; 'auto' adapts to the track."
    )
    repair: bool = option(True, flag, "Move spikes and stale fixes back onto the path first.")

    def cut(self, fixes: Fixes, details: bool) -> Cuts:
        """Segment each run on its own. This is called from several threads, and with no runs."""
        raise NotImplementedError

    @classmethod
    def search_space(cls, scales: Scales) -> Space:
        """The options that `tune` searches, and their ranges on data of these scales."""
        return {}

    def trained(
        self,
        points: Any,
        *,
        label: str | None,
        truth: str | None,
        threads: int | None,
        **columns: Any,
    ) -> "Method":
        """This method after learning from labelled tracks. `tune` passes training tracks only."""
        return self

    def channel_columns(self) -> tuple[str, ...]:
        """The user's columns that `cut` wants in `Fixes.channels`."""
        return ()

    def behaviour_names(self) -> pa.Array | None:
        """What the numbers in `Cuts.behaviour` stand for, if they have names."""
        return None

    def save(self, path: PathLike) -> None:
        """Write a file that `fasttraj.load` opens."""
        write_model(Saved(self.name, self.options()), path)

    @classmethod
    def restore(cls, saved: Saved) -> Self:
        return cls(**saved.options)
