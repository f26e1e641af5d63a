"""Every use of a name that numba does not document.

Any release of numba may change these. tests/runtime/test_numba_internals.py then says which.
"""

import pickle
from pathlib import Path
from typing import Any, Protocol

import numba
from numba.core import compiler, registry, serialize
from numba.misc import appdirs

NO_REFERENCE_COUNTS = {"_nrt": False}
"""Compiler flags for code that never allocates."""


class Store(Protocol):
    """Where one compiled function is kept."""

    def read(self) -> bytes | None: ...

    def write(self, compiled: bytes) -> None: ...


def target() -> tuple[str, str, str]:
    """The system, the processor and its features that numba compiles for."""
    return registry.cpu_target.target_context.codegen().magic_tuple()


def user_cache_folder(program: str) -> Path:
    return Path(appdirs.AppDirs(program, appauthor=False).user_cache_dir)


def compile_once(function: Any, signature: tuple[Any, ...], store: Store, **flags: Any) -> Any:
    """The function for this one signature, from the store or else compiled and stored."""
    dispatcher = numba.njit(no_cfunc_wrapper=True, **flags)(function)
    dispatcher._cache = _Cache(store)
    dispatcher.compile(signature)
    dispatcher.disable_compile()
    return dispatcher


class _Cache:
    """The two methods of its cache that a dispatcher calls as it compiles."""

    def __init__(self, store: Store) -> None:
        self._store = store

    def load_overload(self, _signature: Any, context: Any) -> Any:
        if (stored := self._store.read()) is None:
            return None
        # numba's own cache would call `context.refresh()` here. That sets up the compiler and the
        # allocator, which takes a third of a short run, and loaded kernels use neither.
        return compiler.CompileResult._rebuild(context, *pickle.loads(stored))

    def save_overload(self, _signature: Any, result: Any) -> None:
        if not result.library.has_dynamic_globals:  # addresses, which hold only in this process
            self._store.write(serialize.dumps(result._reduce()))
