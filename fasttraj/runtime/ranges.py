"""Many ranges of whole numbers as one array, with no loop."""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def ranges(firsts: NDArray[Any] | int, sizes: NDArray[Any]) -> NDArray[np.int64]:
    """`range(first, first + size)` for each pair, end to end."""
    ends = sizes.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + (firsts + sizes - ends).repeat(sizes)
