"""Opening whatever `save` wrote."""

from typing import Any

from fasttraj.atomic import PathLike
from fasttraj.atypical import AtypicalDetector
from fasttraj.behaviours import Behaviours
from fasttraj.errors import InputError
from fasttraj.methods import METHODS
from fasttraj.model_file import damaged, read_model

_KINDS: dict[str, Any] = {
    **METHODS,
    Behaviours.name: Behaviours,
    AtypicalDetector.name: AtypicalDetector,
}


def load(path: PathLike) -> Any:
    """The method or detector saved at `path`."""
    saved = read_model(path)
    if saved.kind not in _KINDS:
        raise InputError(
            f"{path} holds a {saved.kind!r}, which this fasttraj does not know. Upgrade fasttraj."
        )
    try:
        return _KINDS[saved.kind].restore(saved)
    except (ValueError, TypeError, KeyError, IndexError, OverflowError) as error:
        raise damaged(path, error) from None
