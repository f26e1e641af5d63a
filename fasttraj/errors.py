"""What fasttraj raises and warns."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something the caller can mend. The message names the cause and the mend."""


class UnusableRowsWarning(UserWarning):
    """Some rows have no id, no time or no valid position, and got null results."""


def unknown(what: str, name: object, choices: Iterable[str]) -> InputError:
    """The error for a name that is not one of `choices`, with the closest as a hint."""
    choices = list(choices)
    close = get_close_matches(str(name), choices, n=1)
    hint = f" Did you mean {close[0]!r}?" if close else ""
    return InputError(f"There is no {what} {name!r}.{hint} Choose from: {', '.join(choices)}.")
