"""What is learnt about behaviours, and how cells are told apart by it."""

from dataclasses import dataclass, fields
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from fasttraj.markov.viterbi import decode
from fasttraj.methods.tsmf.constants import Constants
from fasttraj.runtime.jit import In, In2d, Out, Out2d, kernel, scratch
from fasttraj.signals.cells import Cells
from fasttraj.signals.channels import OWN, Channels, weight_row

MAX_BEHAVIOURS = 32

# Speeds now stand against the whole data set's, and a slow behaviour needs its own resolution.
CHANNEL_CONSTANTS = Constants(speed_knee=0.5, surge_offset=0.03)

# Nats for each unit of time by which "none" leads where no behaviour reaches, and trails elsewhere.
_NONE_MARGIN = 2.0

# One wild cell must not outweigh its neighbours.
_WORST_MISFIT = 12.0

f32 = np.float32


@dataclass(frozen=True, eq=False)
class Mixtures:
    """Each behaviour as a few Gaussians with independent channels; a row for each Gaussian."""

    behaviour: NDArray[np.int64]
    log_share: NDArray[np.float64]
    mean: NDArray[np.float64]
    variance: NDArray[np.float64]

    def costs(self, channels: Channels, count: int, spare: int = 0) -> NDArray[np.float32]:
        """The nats for each cell (columns) under each of `count` behaviours, and spare rows."""
        cells = channels.values.shape[1]
        costs, work = scratch((count + spare, cells), f32), scratch(cells, f32)
        costs.fill(1e30)
        _least_costs(
            channels.values, channels.weights, self.behaviour, self.log_share, self.mean,
            self.variance, work, costs,
        )  # fmt: skip
        return costs


@dataclass(frozen=True, eq=False)
class Model(Mixtures):
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    """By behaviour and channel, the values that it reaches."""
    unit_s: float
    typical_speed: float
    switch_cost: float
    names: list[Any] | None
    description: dict[str, list[float | None]]

    def __post_init__(self) -> None:
        """Kernels trust these shapes, and a model may come from a file."""
        count, width = self.low.shape
        tables = (self.log_share, self.mean, self.variance, self.low, self.high)
        scalars = np.array([self.unit_s, self.typical_speed, self.switch_cost], float)
        name_types = {type(name) for name in self.names or [0]}
        if not (
            0 < count <= MAX_BEHAVIOURS
            and self.high.shape == (count, width)
            and self.mean.shape == self.variance.shape == (len(self.behaviour), width)
            and self.log_share.shape == self.behaviour.shape == (len(self.mean),)
            and set(self.behaviour.tolist()) == set(range(count))
            and all((abs(table) <= 1e60).all() for table in tables)
            and (self.variance > 0).all()
            and ((scalars > 0) & (scalars < 1e30)).all()
            and (self.names is None or len(self.names) == count)
            and name_types in ({str}, {int}, {float}, {bool})
            and all(np.array(c, float).shape == (count,) for c in dict(self.description).values())
        ):
            raise ValueError("its behaviours do not fit together")

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Model) and self.to_json() == other.to_json()

    def __hash__(self) -> int:
        return hash(self.mean.tobytes())

    def to_json(self) -> dict[str, Any]:
        return {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in vars(self).items()}

    @classmethod
    def from_json(cls, learnt: dict[str, Any]) -> Self:
        arrays = [field.name for field in fields(Mixtures)] + ["low", "high"]
        typed: dict[str, Any] = {
            k: np.array(learnt[k], np.int64 if k == "behaviour" else float) for k in arrays
        }
        return cls(**learnt | typed)

    def label_cells(self, cells: Cells, channels: Channels, penalty: float) -> NDArray[np.int8]:
        """Each cell's behaviour; one more than the last stands for none."""
        count = len(self.low)
        costs = self.costs(channels, count, spare=1)
        reached = np.zeros(len(cells), bool)
        for low, high in zip(self.low.astype(f32), self.high.astype(f32), strict=True):
            within = (channels.values >= low[:, None]) & (channels.values <= high[:, None])
            within[OWN:] |= channels.weights[1:] == 0
            reached |= within.all(axis=0)
        margin = cells.weight * np.where(reached, f32(_NONE_MARGIN), f32(-_NONE_MARGIN))
        costs[count] = costs[:count].min(axis=0) + margin
        return cheapest_states(cells, costs, self.switch_cost * penalty)


def cheapest_states(
    cells: Cells, costs: NDArray[np.float32], switch_cost: float
) -> NDArray[np.int8]:
    states = scratch(len(cells), np.int8)
    _decode_runs(cells.offsets, costs.astype(np.float64), switch_cost, states)
    return states


@kernel
def _decode_runs(
    offsets: In[np.int64],
    costs: Out2d[np.float64],
    switch_cost: float,
    states: Out[np.int8],
) -> None:
    for run in range(len(offsets) - 1):
        first, stop = offsets[run], offsets[run + 1]
        decode(costs, switch_cost, first, stop, len(costs), states)
        if stop - first == 1:  # a lone fix shows no motion
            states[first] = len(costs) - 1


@kernel
def _least_costs(
    values: In2d[np.float32],
    weights: In2d[np.float32],
    behaviour: In[np.int64],
    log_share: In[np.float64],
    means: In2d[np.float64],
    variances: In2d[np.float64],
    work: Out[np.float32],
    costs: Out2d[np.float32],
) -> None:
    for gaussian in range(len(behaviour)):
        rarity, least = f32(-log_share[gaussian]), costs[behaviour[gaussian]]
        for i in range(len(work)):
            work[i] = weights[0, i] * rarity
        for channel in range(len(values)):
            value, weight = values[channel], weights[weight_row(channel)]
            mean, variance = f32(means[gaussian, channel]), variances[gaussian, channel]
            spread, precision = f32(0.5 * np.log(variance)), f32(0.5 / variance)
            for i in range(len(work)):
                misfit = min(precision * (value[i] - mean) * (value[i] - mean), f32(_WORST_MISFIT))
                work[i] += weight[i] * (spread + misfit)
        for i in range(len(work)):
            least[i] = min(least[i], work[i])
