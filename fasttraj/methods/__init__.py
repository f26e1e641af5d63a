"""The segmentation methods, by name."""

from fasttraj.errors import InputError, unknown
from fasttraj.methods.base import Cuts, Method
from fasttraj.methods.cbsmot import CBSMoT
from fasttraj.methods.gap import Gap
from fasttraj.methods.grasp_uts import GraspUTS
from fasttraj.methods.spd import SPD
from fasttraj.methods.sws import SWS
from fasttraj.methods.tsmf import TSMF
from fasttraj.methods.tsmf_paper import TSMFPaper

__all__ = ["DEFAULT", "METHODS", "Cuts", "Method", "as_method"]

_REGISTERED: tuple[type[Method], ...] = (
    TSMF,
    TSMFPaper,
    SPD,
    CBSMoT,
    SWS,
    GraspUTS,
    Gap,
)
METHODS = {method.name: method for method in _REGISTERED}
DEFAULT = TSMF.name


def as_method(method: str | Method | None) -> Method:
    """A method itself, or the one of that name at its defaults."""
    if isinstance(method, Method):
        return method
    if not isinstance(method, str | None):
        raise InputError(f"method must be a name or a method such as TSMF(), not {method!r}.")
    name = DEFAULT if method is None else method.lower()
    if name == "behaviours":
        raise InputError(
            "Behaviours are learnt first, by Behaviours.fit or `fasttraj behaviours`. Give what "
            "that makes in place of the name."
        )
    if name not in METHODS:
        raise unknown("method", method, METHODS)
    return METHODS[name]()
