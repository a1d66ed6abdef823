"""The decorators that compile rayspace's kernels."""

import functools
import hashlib
import sys
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import numba
from numba.extending import register_jitable

from rayspace.core.arrays import Array

# Fused multiply-adds only: full fast-math would drop NaN checks and reorder sums.
_FLAGS: dict[str, Any] = {"error_model": "numpy", "fastmath": {"contract"}}


def helper(function: Callable[..., Any]) -> Callable[..., Any]:
    """A function that kernels may call and inline. From Python it stays a plain function."""
    return register_jitable(forceinline=True, _nrt=False, **_FLAGS)(function)


def kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """A serial function that is compiled once, cached on disk, and runs without the GIL."""
    # numba keys its cache on the kernel's own file. The name carries the rest, so that no edit leaves it stale.
    function.__qualname__ += "_" + _digest(function.__module__)
    return numba.njit(cache=True, nogil=True, **_FLAGS)(function)


def frozen(array: Array) -> Array:
    """A flat, read-only view of a contiguous array, so that writable and read-only input share one compiled kernel."""
    view = array.reshape(-1)
    view.flags.writeable = False
    return view


@functools.cache
def _digest(module_name: str) -> str:
    """A hash of the source of the rayspace modules that a module imports, directly or not."""
    seen, frontier = set(), [module_name]
    while frontier:
        for value in list(vars(sys.modules[frontier.pop()]).values()):
            name = value.__name__ if isinstance(value, ModuleType) else getattr(value, "__module__", None)
            if isinstance(name, str) and name.startswith("rayspace.") and name not in seen:
                seen.add(name)
                frontier.append(name)
    sources = (Path(str(sys.modules[name].__file__)).read_bytes() for name in sorted(seen))
    return hashlib.sha1(b"".join(sources)).hexdigest()[:8]
