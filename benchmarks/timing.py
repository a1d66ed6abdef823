"""Interleaved timing, the floor, and the rows of the tables."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from rayspace.core import simd
from rayspace.core.arrays import Array
from rayspace.core.jit import kernel
from rayspace.core.simd import LANES
from rayspace.core.threads import split

Job = Callable[[], Any]


def row(*cells: object) -> None:
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def header(*titles: str) -> None:
    row(*titles)
    row(*["---"] * len(titles))


def real_data(name: str) -> Path | None:
    """A path under the folder that RAYSPACE_DATA names, if it is set."""
    return Path(os.environ["RAYSPACE_DATA"], name) if "RAYSPACE_DATA" in os.environ else None


def seconds(job: Job) -> float:
    start = time.perf_counter()
    job()
    return time.perf_counter() - start


def seconds_and_peak(job: Job) -> tuple[Any, float, float]:
    """A job's result, its seconds, and the GB that it adds to the process at its peak. Only Linux tells that."""

    def gigabytes(name: str) -> float:
        return int(Path("/proc/self/status").read_text().partition(name)[2].split()[0]) * 1024 / 1e9

    Path("/proc/self/clear_refs").write_text("5")
    before, start = gigabytes("VmRSS:"), time.perf_counter()
    result = job()
    return result, time.perf_counter() - start, gigabytes("VmHWM:") - before


def bytes_written() -> int:
    """How much this process has written to files so far."""
    return int(Path("/proc/self/io").read_text().partition("wchar:")[2].split()[0])


def bytes_of(thing: Any) -> int:
    """The size of an array, a file, a folder, or of the arrays in an object or a list."""
    if isinstance(thing, Path):
        return sum(file.stat().st_size for file in (thing, *thing.rglob("*")) if file.is_file())
    if isinstance(thing, list | tuple):
        return sum(map(bytes_of, thing))
    if isinstance(thing, bytes):
        return len(thing)
    return getattr(thing, "nbytes", 0) or sum(
        getattr(part, "nbytes", 0) for part in getattr(thing, "__dict__", {}).values()
    )


def copy_seconds(read: int, written: int) -> float:
    """The floor of any job: to read so many bytes of memory, and to write so many to new memory."""
    source = np.ones(read // 4, np.float32)
    return min(
        seconds(lambda: (read_floor(source)(), write_floor(np.empty(written // 4, np.float32))())) for _ in range(8)
    )


def command(*words: object) -> tuple[float, float]:
    """The seconds and the peak memory, in GB, of a rayspace command in its own process."""
    # A process inherits the peak of the one that starts it, so a small one stands between.
    waiter = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True);"
    waiter += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    start = time.perf_counter()
    output = subprocess.check_output([sys.executable, "-c", waiter, sys.executable, "-m", "rayspace", *map(str, words)])
    return time.perf_counter() - start, int(output.split()[-1]) * 1024 / 1e9


def interleaved(jobs: Mapping[str, Job], rounds: int) -> dict[str, Array]:
    """Each job's time in each round. Taking turns exposes all jobs to the same drift of the machine."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(rounds):
        for name, job in jobs.items():
            time.sleep(0.15)  # the last library's threads spin for a while before they sleep
            first = seconds(job)
            times[name].append(min(first, seconds(job), seconds(job)) if first < 0.1 else first)
    return {name: np.array(values) for name, values in times.items()}


def race_header() -> None:
    header("job", "rayspace, ms", "fastest peer", "its time, ms", "speed-up", "floor, ms", "time over floor")


def race(
    title: str,
    ours: Job,
    peers: Mapping[str, Job],
    floor: Job | None = None,
    *,
    agree: Callable[[Array, Array], bool] = lambda ours, theirs: np.allclose(theirs, ours, atol=2e-4 * ours.max()),
    rounds: int = 7,
) -> None:
    """Check each peer's result against ours, then print medians of the times and of their ratios in each round."""
    expected = np.array(ours())
    for name, peer in peers.items():
        if not agree(expected, np.asarray(peer()).reshape(expected.shape)):
            raise AssertionError(f"{title}: {name} gives another result")
    times = interleaved({"ours": ours, **({"floor": floor} if floor else {}), **peers}, rounds)
    best = min(peers, key=lambda name: np.median(times[name]))
    mine, milliseconds = times["ours"], {name: f"{1000 * np.median(values):.1f}" for name, values in times.items()}
    limit = (milliseconds["floor"], f"{np.median(mine / times['floor']):.2f}") if floor else ("", "")
    row(title, milliseconds["ours"], best, milliseconds[best], f"{np.median(times[best] / mine):.1f}×", *limit)


def read_floor(array: Array) -> Job:
    """Read `array` once, on our threads."""
    return lambda: split(_read, array.size // (4 * LANES), array.reshape(-1), work_bytes=array.nbytes)


def write_floor(array: Array) -> Job:
    """Overwrite `array` once, on our threads. Some processors write zeros twice as fast, so it writes none."""
    values = np.random.default_rng(0).random(LANES, array.dtype)
    return lambda: split(_write, array.size // LANES, array.reshape(-1), values, work_bytes=array.nbytes)


@kernel
def _read(start: int, stop: int, array: Array) -> Array:
    total, result = simd.full(array, 0), np.empty(LANES, array.dtype)
    for j in range(start * LANES, stop * LANES, LANES):
        for quarter in range(4):  # one stream alone does not fill the memory bus
            total = simd.fma(1.0, simd.load(array, j + quarter * (len(array) // 4), LANES), total)
    simd.store(result, 0, LANES, total, False)
    return result


@kernel
def _write(start: int, stop: int, array: Array, values: Array) -> None:
    for j in range(start * LANES, stop * LANES, LANES):
        simd.store(array, j, LANES, simd.load(values, 0, LANES), True)
    simd.fence()
