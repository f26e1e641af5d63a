"""Each public function and class tells its parameters and result, and shows an example.

tests/test_docs.py runs the examples.
"""

import inspect
import pkgutil
import re

import pytest

import fasttraj
from fasttraj import datasets, plot, spark


def public_in(module):
    defined = [
        name
        for name, value in vars(module).items()
        if not name.startswith("_") and getattr(value, "__module__", None) == module.__name__
    ]
    names = getattr(module, "__all__", defined)
    return [f"{module.__name__}:{n}" for n in names if not inspect.ismodule(getattr(module, n))]


PUBLIC = [
    *public_in(fasttraj),
    *public_in(datasets),
    *public_in(plot),
    *public_in(spark),
    "fasttraj.io:scan",
    "fasttraj.synthetic:tracks",
    "fasttraj.tuning:Tuner",
    "fasttraj.tuning:Tuner.best",
    "fasttraj.tuning:Tuner.cross_validated",
    "fasttraj:AtypicalDetector.classify",
    "fasttraj:AtypicalDetector.fit",
    "fasttraj:AtypicalDetector.fit_classify",
    "fasttraj:Behaviours.describe",
    "fasttraj:Behaviours.fit",
    "fasttraj:Method.replace",
    "fasttraj:Method.save",
]


def sections(value):
    """The indented text under each heading of a Google-style docstring. None is inherited."""
    text = inspect.cleandoc(value.__doc__ or "")
    return dict(re.findall(r"^([A-Z][\w ]+):\n((?:(?: .*)?(?:\n|$))+)", text, re.MULTILINE))


def parameters(value):
    if inspect.isclass(value):
        # Callers never make an exception, or a class with another library's constructor.
        if issubclass(value, Exception) or not value.__init__.__module__.startswith("fasttraj"):
            return []
        value = value.__init__
    names = inspect.signature(value).parameters
    return [name for name in names if name != "self" and not name.startswith("_")]


def described(value):
    """The parameters that a docstring lists. A class may leave some to its bases."""
    found = map(sections, getattr(value, "__mro__", [value]))
    text = "\n".join(each.get(heading, "") for each in found for heading in ("Args", "Attributes"))
    return re.findall(r"^    \**(\w+):", text, re.MULTILINE)


@pytest.mark.parametrize("name", PUBLIC)
def test_the_docstring_is_complete(name):
    value = pkgutil.resolve_name(name)
    found, listed = sections(value), described(value)
    missing = [f"the parameter {each}" for each in parameters(value) if each not in listed]
    returns = not inspect.isclass(value) and inspect.signature(value).return_annotation is not None
    if returns and not found.keys() & {"Returns", "Yields"}:
        missing.append("Returns")
    if ">>> " not in found.get("Examples", ""):
        missing.append("Examples")
    assert not missing, f"{name} lacks: {', '.join(missing)}"
