"""One pool of threads for all serial, GIL-free kernels.

numba's own threading layers either kill forked children or abort under Python threads. A plain pool survives both.
"""

import contextlib
import functools
import itertools
import math
import os
import threading
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from typing import Any, TypeVar

import numpy as np

from rayspace.core.errors import RayspaceError

Item = TypeVar("Item")
Result = TypeVar("Result")

# Waking a thread costs about as much as streaming this many bytes.
_INLINE_BYTES = 3 << 20
_BLOCK = 1 << 17  # elements: a few such arrays stay in a core's own cache

_count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
_state = threading.local()
_blas_users = 0
_blas_limit: Any = None
_pool: ThreadPoolExecutor
_blas_lock: threading.Lock


def _new_pool() -> None:
    global _pool, _blas_lock
    _blas_lock = threading.Lock()
    _pool = ThreadPoolExecutor(max(_count - 1, 1), "rayspace")


_new_pool()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_new_pool)


def set_threads(count: int) -> None:
    """Use `count` threads from now on. The default is one for each available core. Results do not depend on it."""
    global _count
    if not isinstance(count, int) or count < 1:
        raise RayspaceError(f"the thread count must be a whole number, 1 or more, not {count!r}")
    _count = count
    _new_pool()


def get_threads() -> int:
    """The number of threads that kernels use."""
    return _count


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`[function(item) for item in items]`, on the pool and the calling thread. Nested calls run inline."""
    jobs = list(items)
    if _count == 1 or len(jobs) < 2 or getattr(_state, "busy", False):
        return [function(job) for job in jobs]
    results: list[Any] = [None] * len(jobs)
    pending = iter(range(len(jobs)))

    def drain() -> None:
        _state.busy = True
        try:
            for index in pending:
                results[index] = function(jobs[index])
        finally:
            _state.busy = False
            list(pending)  # after a failure or Ctrl-C, leave the other threads nothing to start

    helpers = [_pool.submit(drain) for _ in range(min(_count, len(jobs)) - 1)]
    try:
        drain()
    finally:
        started = [helper for helper in helpers if not helper.cancel()]
        wait(started)
    for helper in started:
        helper.result()
    return results


def split(kernel: Callable[..., None], count: int, *arguments: Any, work_bytes: float) -> None:
    """Call `kernel(start, stop, *arguments)` on parts of `range(count)`, one for each thread.

    Each part must own its output. `work_bytes` is the job's cost, as the bytes that could be streamed in its time.
    """
    parts = max(1, min(_count, count, int(work_bytes // _INLINE_BYTES)))
    map_threads(lambda part: kernel(count * part // parts, count * (part + 1) // parts, *arguments), range(parts))


def in_blocks(function: Callable[..., Result], *arrays: Any) -> list[Result]:
    """`function(*parts)` for matching parts of arrays of one shape, on all threads.

    A NumPy formula then keeps its temporaries in the cache. The parts do not depend on the number of threads.
    """
    shape = arrays[0].shape
    if math.prod(shape) <= _BLOCK:
        return [function(*arrays)]
    axis = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= _BLOCK)
    step = _BLOCK // math.prod(shape[axis + 1 :])
    places = itertools.product(*map(range, shape[:axis]), (slice(n, n + step) for n in range(0, shape[axis], step)))
    return map_threads(lambda place: function(*(array[place] for array in arrays)), places)


def filled(out: Any, formula: Callable[..., Any], *arrays: Any) -> Any:
    """`out`, after `out[...] = formula(*arrays)` `in_blocks`. The formula must treat each element by itself."""

    def fill(target: Any, *parts: Any) -> None:
        target[...] = formula(*parts)

    in_blocks(fill, out, *arrays)
    return out


def copied(array: Any, dtype: Any = None) -> Any:
    """A contiguous copy, made on all threads."""
    return filled(np.empty(array.shape, dtype or array.dtype), np.asarray, array)


@functools.cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@contextlib.contextmanager
def serial_blas() -> Iterator[None]:
    """Hold BLAS to one thread, while our own threads share the work. Nested and concurrent uses are counted."""
    global _blas_users, _blas_limit
    with _blas_lock:
        if not _blas_users:
            _blas_limit = _blas().limit(limits=1)
        _blas_users += 1
    try:
        yield
    finally:
        with _blas_lock:
            _blas_users -= 1
            if not _blas_users:
                _blas_limit.restore_original_limits()
