"""How long work tells its caller where it has got to."""

from collections.abc import Callable

Progress = Callable[[int, int | None], None]
"""Called with the amount done, and the total once that is known."""
