"""The constants of the default method. `python -m bench.constants` tests how they generalise."""

from typing import NamedTuple


class Constants(NamedTuple):
    """Costs are in nats, and speeds in multiples of the run's mean speed."""

    unit_s: float = 50.0
    """Fixes within this time count as one observation..."""
    units_per_run: float = 75.0
    """...unless the run would then hold fewer than this."""
    speed_knee: float = 4.0
    """The speed channel is linear below this and logarithmic above."""
    surge_offset: float = 0.02
    """Changes of speed below this look alike."""
    speed_floor: float = 0.02
    turn_floor: float = 0.4
    surge_floor: float = 0.34
    """Variance that a channel has for free, so that steady motion is not infinitely cheap."""
    turn_weight: float = 9.0
    surge_weight: float = 2.0
    """How much each channel counts beside speed."""
    threshold: float = 0.9
    """Candidates have a Pearson coefficient below this."""
    turn_in_split: float = 0.4
    """How much turning counts as slowness when the two states are first told apart."""
    balance: float = 2.0
    """Extra description length that keeps a rare state from being swallowed by a common one."""
    switch_cost: float = 64.0
    """Of changing state while decoding."""
    shared_cut_cost: float = 6.0
    """Of a cut between the two shared states, whose parameters are already paid for."""
    cut_cost: float = 110.0
    """Of any other cut."""
    contrast_power: float = 0.7
    """Costs fall with this power of the run's contrast."""
    max_contrast: float = 100.0
    dropout_credit: float = 2.0
    """What a cut saves for each e-fold by which the signal dropped out there."""
    spacing: float = 0.8
    pearson_weight: float = 0.5
    cut_power: float = 0.6
    lead: float = 0
    turnlead: float = 0
    short_power: float = 0.01
