"""Opening whatever `save` wrote."""

from typing import Any

import fasttraj.atypical
import fasttraj.methods.registry  # noqa: F401  (defining a class claims its name)
from fasttraj.storage.addresses import PathLike
from fasttraj.storage.saveable import open_saved


def load(path: PathLike) -> Any:
    """Open a saved method or detector.

    Args:
        path: A file that `save` wrote, in this release or an earlier one. For a method of your
            own, its class must be defined or imported first: the file holds no code.

    Returns:
        An object equal to the one that was saved.

    Examples:
        >>> ft.Gap(max_gap="10min").save("method.json")
        >>> ft.load("method.json").max_gap
        600.0
    """
    return open_saved(path)
