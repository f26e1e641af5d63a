"""The constants of the default method. `python -m bench.constants` shows how they generalise."""

from typing import NamedTuple


class Constants(NamedTuple):
    """Costs are in nats, and speeds in multiples of the run's mean speed."""

    # Fixes within `unit_s` count as one observation, unless the run would hold too few that way.
    unit_s: float = 33.0
    units_per_run: float = 74.0
    # The speed channel is linear below the knee and logarithmic above it.
    speed_knee: float = 7.4
    # Changes of speed below this look alike.
    surge_offset: float = 0.054
    # Variance that a channel has for free, so that steady motion is not infinitely cheap.
    speed_floor: float = 0.0024
    turn_floor: float = 0.21
    surge_floor: float = 2.1
    # How much these channels count beside speed.
    turn_weight: float = 2.8
    surge_weight: float = 8.2
    # A surcharge on the commoner state, which would otherwise swallow short spells of the other.
    balance: float = 0.87
    # Of changing state while decoding; of keeping such a cut; and of keeping any other cut.
    switch_cost: float = 83.0
    shared_cut_cost: float = 49.0
    cut_cost: float = 89.0
    # Costs fall with this power of the run's contrast (`cut_cost` with half of it), up to a limit.
    contrast_power: float = 0.71
    max_contrast: float = 22.0
