"""The constants of the default method. `python -m bench.constants` shows how they generalise."""

from typing import NamedTuple


class Constants(NamedTuple):
    """Costs are in nats, and speeds in multiples of the run's mean speed."""

    # Fixes within `unit_s` count as one observation, unless the run would hold too few that way.
    unit_s: float = 48.0
    units_per_run: float = 80.0
    # The speed channel is linear below the knee and logarithmic above it.
    speed_knee: float = 6.0
    # Changes of speed below this look alike.
    surge_offset: float = 0.006
    # Variance that a channel has for free, so that steady motion is not infinitely cheap.
    speed_floor: float = 0.004
    turn_floor: float = 0.58
    surge_floor: float = 7.0
    # How much these channels count beside speed.
    turn_weight: float = 13.0
    surge_weight: float = 15.0
    # A surcharge on the commoner state, which would otherwise swallow short spells of the other.
    balance: float = 1.1
    # Of changing state while decoding; of keeping such a cut; and of keeping any other cut.
    switch_cost: float = 83.0
    shared_cut_cost: float = 50.0
    cut_cost: float = 100.0
    # Costs fall with this power of the run's contrast (`cut_cost` with half of it), up to a limit.
    contrast_power: float = 0.65
    max_contrast: float = 19.0
