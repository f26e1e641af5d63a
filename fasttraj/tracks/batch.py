"""Some whole trajectories, as flat arrays."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

Rows = slice | NDArray[np.int64]


@dataclass(frozen=True)
class Batch:
    """The usable points of some whole trajectories, each in time order. None is empty."""

    time: NDArray[np.int64]
    """Ticks of `ns_per_tick`; zeros if the input has no time."""
    x: NDArray[np.float64]
    y: NDArray[np.float64]
    offsets: NDArray[np.int64]
    """Trajectory k is the points from offsets[k] up to offsets[k + 1]."""
    tracks: NDArray[np.int64]
    """Each trajectory's position in `Tracks.ids`."""
    rows: Rows
    """Each point's row in the input."""
    geographic: bool
    ns_per_tick: int
    breaks: NDArray[np.int64] | None = None
    """The points, in order, before which the record is known to be broken."""

    def __len__(self) -> int:
        return len(self.time)

    def arrays(
        self,
    ) -> tuple[
        NDArray[np.int64], NDArray[np.float64], NDArray[np.float64], NDArray[np.int64], bool
    ]:
        """What a kernel needs to walk the trajectories."""
        return self.time, self.x, self.y, self.offsets, self.geographic

    def rows_of(self, points: NDArray[np.integer]) -> NDArray[np.int64]:
        if isinstance(self.rows, slice):
            return points.astype(np.int64, copy=False) + self.rows.start
        return self.rows[points]

    def only(self, points: NDArray[np.int64]) -> "Batch":
        """The batch of these points, which are listed trajectory by trajectory."""
        offsets = points.searchsorted(self.offsets)
        occupied = np.flatnonzero(np.diff(offsets))
        return replace(
            self,
            time=self.time.take(points),
            x=self.x.take(points),
            y=self.y.take(points),
            offsets=np.append(offsets[occupied], len(points)),
            tracks=self.tracks[occupied],
            rows=self.rows_of(points),
        )

    def track_of(self, points: NDArray[np.integer]) -> NDArray[np.int64]:
        return self.tracks[self.offsets.searchsorted(points, side="right") - 1]
