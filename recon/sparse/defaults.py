"""Training, and the defaults: learned from procedural scenes at first use, and kept in the user's cache."""

import contextlib
import functools
import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

import platformdirs
from numpy.typing import ArrayLike

from rayspace.core.arrays import Shape
from rayspace.core.errors import RayspaceError, unknown
from rayspace.core.progress import track
from rayspace.optics.sensing import unit_patch
from rayspace.recon.sparse.convolution import Filters
from rayspace.recon.sparse.dictionaries import Dictionary, dct, gabor, hadamard
from rayspace.recon.sparse.filter_learning import learn_filters
from rayspace.recon.sparse.learning import learn_atoms, sample_patches
from rayspace.scenes.random import random_ray_space
from rayspace.scenes.ray_space import RaySpace, as_ray_spaces

KINDS = ("ksvd", "mod", "gabor", "dct", "hadamard")
Model = TypeVar("Model", Dictionary, Filters)

_RECIPE = 1  # raise it when the scenes or the learning change
_LARGEST_PATCH = 6000


def camera_patch(views: Shape) -> Shape:
    """The 4D patch for a camera: all its views, and 8×8 pixels or as many as keep it to 6,000 rays."""
    side = min(8, math.isqrt(_LARGEST_PATCH // math.prod(views[:2])))
    return (*views[:2], max(side, 1), max(side, 1))


def train_dictionary(
    scenes: Iterable[ArrayLike], patch: Shape, kind: str = "ksvd", *, atoms: int | None = None, seed: int = 0
) -> Dictionary:
    """Learn atoms by "ksvd" or "mod", prune the "gabor" ones, or weigh the "dct" or "hadamard" basis, on `scenes`."""
    if kind not in KINDS:
        raise unknown("dictionary", kind, KINDS)
    size = math.prod(patch)
    if size > _LARGEST_PATCH:
        raise RayspaceError(f"a patch of {patch} holds {size} rays, and the limit is {_LARGEST_PATCH}")
    count = atoms or (740 if kind == "gabor" else min(2 * size, 768))
    signals = sample_patches(scenes, patch, max(7200, 16 * count), seed)
    if kind in ("ksvd", "mod"):
        return Dictionary(learn_atoms(signals, count, passes=20 if size <= 256 else 8, method=kind, seed=seed), patch)
    return (
        gabor(patch).pruned(signals, count)
        if kind == "gabor"
        else (dct if kind == "dct" else hadamard)(patch).weighed(signals)
    )


def train(
    scenes: Iterable[RaySpace], method: str, *, unit: str = "4d", atoms: int | None = None, seed: int = 0
) -> Dictionary | Filters:
    """Filters with the `method` "csc", and else a dictionary for "4d" patches or for a `unit` of the ideal sensing."""
    if method == "csc":
        return learn_filters(scenes, atoms or 64, seed=seed)
    if method not in KINDS:
        raise unknown("method", method, (*KINDS, "csc"))
    scenes = as_ray_spaces(scenes)
    if (first := next(scenes, None)) is None:
        raise RayspaceError("there is no scene to learn from")
    patch = (
        camera_patch(first.shape)
        if unit == "4d" and method != "gabor"
        else unit_patch(unit.replace("4d", "epipolar"), 8, first.shape)
    )
    return train_dictionary(itertools.chain([first], scenes), patch, method, atoms=atoms, seed=seed)


def training_scenes(views: Shape, count: int = 12) -> Iterator[RaySpace]:
    """Grey procedural scenes, with disparities up to ±0.5, ±1 and ±2 in turn."""
    for seed in track(range(count), "Learning from procedural scenes"):
        span = 0.5 * 2 ** (seed % 3)
        yield random_ray_space((*views[:2], 96, 96), seed=1000 + seed, disparity=(-span, span))


@functools.lru_cache(maxsize=8)
def default_dictionary(patch: Shape, kind: str = "ksvd") -> Dictionary:
    """`train_dictionary` on the procedural scenes."""
    if kind in ("dct", "hadamard"):  # faster to weigh again than to read
        return train_dictionary(training_scenes(patch), patch, kind)
    return _cached(Dictionary, (kind, *patch), lambda: train_dictionary(training_scenes(patch), patch, kind))


@functools.lru_cache(maxsize=8)
def default_filters(views: Shape) -> Filters:
    """`learn_filters` on the procedural scenes."""
    return _cached(Filters, ("filters", *views), lambda: learn_filters(training_scenes(views), crops=2))


def _cached(kind: type[Model], key: tuple[object, ...], make: Callable[[], Model]) -> Model:
    path = platformdirs.user_cache_path("rayspace") / f"{'-'.join(map(str, key))}-recipe{_RECIPE}.h5"
    with contextlib.suppress(RayspaceError):
        return kind.load(path)
    model = make()
    with contextlib.suppress(RayspaceError):  # a cache that cannot be written costs only time
        model.save(path)
    return model
