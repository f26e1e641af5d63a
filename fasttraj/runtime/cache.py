"""The on-disk cache of compiled kernels.

numba's own cache watches only the file that defines a kernel, so a changed helper leaves it stale,
and it cannot read a prefilled read-only folder. This one names each entry by a digest of all that
goes into the machine code. An entry is therefore never rewritten with other content, which also
makes it safe for several processes to compile at once.
"""

import contextlib
import functools
import hashlib
import inspect
import logging
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType
from typing import Any

import numba
from numba.core import caching, config
from numba.core.registry import cpu_target
from numba.misc.appdirs import AppDirs

log = logging.getLogger("fasttraj.compile")


@functools.cache
def _source(module: str) -> str:
    return inspect.getsource(sys.modules[module])


def _global_names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _global_names(constant)


def _ingredients(function: Any, seen: set[Any]) -> Iterator[str]:
    """The source of a function and of its helpers, and the constants that they read."""
    seen.add(function)
    yield _source(function.__module__)
    for name in _global_names(function.__code__):
        value = function.__globals__.get(name)
        value = getattr(value, "__wrapped__", value)
        if inspect.isfunction(value):
            if value not in seen and value.__module__.startswith("fasttraj"):
                yield from _ingredients(value, seen)
        elif isinstance(value, int | float | tuple) or hasattr(type(value), "tolist"):
            yield repr(getattr(value, "tolist", lambda value=value: value)())


def fingerprint(function: Callable[..., Any]) -> str:
    toolchain = (
        numba.__version__,
        cpu_target.target_context.codegen().magic_tuple(),
        config.BOUNDSCHECK,
        _source("fasttraj.runtime.jit"),
    )
    parts = (repr(toolchain), *_ingredients(function, set()))
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:20]


class _Locator(caching._CacheLocator):
    def __init__(self, folder: Path, digest: str) -> None:
        self.folder, self.digest = folder, digest

    def get_cache_path(self) -> str:
        return str(self.folder)

    def get_source_stamp(self) -> str:
        return self.digest

    get_disambiguator = get_source_stamp

    def has_entry(self, name: str) -> bool:
        with contextlib.suppress(OSError):
            return any(self.folder.glob(f"*.{name}-{self.digest}.py{_PYTHON}*.nbc"))
        return False

    def is_writable(self) -> bool:
        with contextlib.suppress(OSError):
            self.ensure_cache_path()
            return True
        return False

    @classmethod
    def from_function(cls, function: Any, file: str) -> "_Locator | None":
        """The first folder that holds the kernel, or else the first that could."""
        if config.CACHE_DIR:
            folders = [Path(config.CACHE_DIR, "fasttraj")]
        else:
            folders = [Path(file).parent / "__pycache__"]
        folders.append(Path(AppDirs("fasttraj", appauthor=False).user_cache_dir))
        digest = fingerprint(function)
        places = [cls(folder, digest) for folder in folders]
        filled = next((place for place in places if place.has_entry(function.__name__)), None)
        return filled or next((place for place in places if place.is_writable()), None)


_PYTHON = f"{sys.version_info.major}{sys.version_info.minor}"


class _Entries(caching.CompileResultCacheImpl):
    _locator_classes = (_Locator,)


class KernelCache(caching.FunctionCache):
    _impl_class = _Entries

    def load_overload(self, signature: Any, context: Any) -> Any:
        compiled = super().load_overload(signature, context)
        if compiled is None:
            log.info("compiling %s", self._py_func.__name__)
        return compiled

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(OSError):  # a full disk costs the next start, not this run
            super().save_overload(signature, compiled)
