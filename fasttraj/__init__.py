"""Fast trajectory segmentation and atypical-trajectory detection."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `fasttraj --help` does not wait for numba.
_HOMES = {
    "InputError": "errors",
    "UnusableRowsWarning": "errors",
    "read": "io",
    "write": "io",
    "segment": "segmentation",
    "summarize": "summary",
    "features": "point_features",
    "evaluate": "metrics",
    "Scores": "metrics",
    "tune": "tuning",
    "compare": "comparison",
    "load": "loading",
    "segment_batches": "pipeline",
    "segment_files": "pipeline",
    "classify_files": "pipeline",
    "Method": "methods.base",
    "Cuts": "methods.base",
    "TSMF": "methods.tsmf",
    "TSMFPaper": "methods.tsmf_paper",
    "SPD": "methods.spd",
    "CBSMoT": "methods.cbsmot",
    "SWS": "methods.sws",
    "GraspUTS": "methods.grasp_uts",
    "Gap": "methods.gap",
    "Behaviours": "behaviours",
    "AtypicalDetector": "atypical",
    "bezier_control_points": "atypical",
    "bezier_samples": "atypical",
}
__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fasttraj' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"fasttraj.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
