"""Tell near from far by what hides what.

Parallax alone cannot: reversing both axes of the grid negates every disparity, and all views still agree. But where two
points of the middle view move onto one place in an outer view, that view shows the nearer of them.
"""

import itertools
import math
from collections.abc import Iterator

import numpy as np

from rayspace.core.arrays import Array
from rayspace.core.jit import kernel
from rayspace.scenes.crosses import BLOCK, CAP, REACH, Cross, cross_offsets, grey, score
from rayspace.scenes.parallax import block_sums, mismatch, rough_sweep

_TILE = 96
_MOST_TILES = 16
_SPREAD_PX = 24  # between the nearest and the farthest point, in an outer view
_STEP_PX = 0.5
_NOISE = 0.003  # about one level in 8 bits


class Relief:
    """A rough disparity map from a small `Cross`, in the ray space's own pixels, and how sure each pixel is."""

    def __init__(self, small: Cross) -> None:
        self.shrink = small.shrink
        self.disparity = small.shrink * rough_sweep(small.views, small.offsets.astype(np.float64))
        # Only texture across the motion shows it.
        self.weights = np.tensordot(small.offsets.any(0), np.abs(np.gradient(small.views[0])), 1) + 1e-9

    def span(self) -> tuple[float, float]:
        """The least and the greatest disparity, but for strays."""
        low, high = np.quantile(self.disparity, (0.02, 0.98), weights=self.weights, method="inverted_cdf")
        return float(low), float(high)

    def edges(self, reach: int) -> Array:
        """Where the picture and the depth both change, as seen from `reach` steps away."""
        return self.weights * np.hypot(*np.gradient(self.disparity * reach / self.shrink)).clip(0, 1)

    def rise(self) -> float:
        """The correlation of the disparity with the row. It is near 1 for a floor, which is nearest at the bottom."""
        rows = np.indices(self.disparity.shape)[0]
        moments = np.cov(rows.ravel(), self.disparity.clip(*self.span()).ravel(), aweights=self.weights.ravel())
        return float(moments[0, 1] / math.sqrt(moments[0, 0] * (moments[1, 1] + 1e-4)))


def nearness_scores(data: Array, relief: Relief) -> Iterator[float]:
    """The `score` of the votes that greater disparities are in front, as it grows with each tile that is looked at.

    Occlusions are a few pixels wide, so tiles keep all their pixels unless the parallax is large. Those with the most
    edges in depth come first.
    """
    low, high = relief.span()
    is_line = min(data.shape[:2]) == 1  # which is no lenslet camera's, so that its far views are sound
    offsets = cross_offsets(data.shape[:2], max(REACH, int(is_line * _SPREAD_PX / max(high, high - low, -low, 0.5))))
    reach = abs(offsets).max()
    shrink = max(1, round((high - low) * reach / _SPREAD_PX))
    middle = round((low + high) / 2)  # each view is cut where this disparity falls in it
    planes = np.arange((low - middle) * reach / shrink - 1.5, (high - middle) * reach / shrink + 2, _STEP_PX) / reach
    # Dust and a sensor's fixed pattern stand still, and nothing hides them.
    noise = np.where(abs(planes + middle / shrink) * reach < _STEP_PX, 3 * _NOISE, _NOISE)
    edges = relief.edges(reach)
    tiles = _tiles(data.shape[2:4], abs(middle * offsets).max(0), _TILE * shrink, 2 * BLOCK * shrink)
    tiles.sort(key=lambda tile: -edges[_window(tile // relief.shrink)].sum())
    places = offsets + np.array(data.shape[:2]) // 2
    light = np.array([np.mean(data[row, col, ::4], dtype=np.float32) for row, col in places])
    gains = 1 / (4 * shrink**2 * math.prod(data.shape[4:]) * np.maximum(light, 1e-30))
    votes = np.empty(0)
    for tile in tiles[:_MOST_TILES]:
        cuts = (data[*place][_window(tile - middle * offset)] for place, offset in zip(places, offsets, strict=True))
        views = np.sqrt(np.array([grey(cut, shrink) for cut in cuts]) * gains[:, None, None])
        votes = np.append(votes, _votes(views, offsets, planes, noise))
        yield float(score(votes))


def _tiles(size: tuple[int, ...], margin: Array, side: int, least: int) -> list[Array]:
    """[[top, left], [bottom, right]] of tiles of about `side` pixels that fill a picture but for its `margin`."""
    room = size - 2 * margin
    if room.min() < least:
        return []
    cuts = (
        edge + np.linspace(0, n, max(round(n / side), 1) + 1, dtype=int) for edge, n in zip(margin, room, strict=True)
    )
    return [np.transpose(spans) for spans in itertools.product(*map(itertools.pairwise, cuts))]


def _window(tile: Array) -> tuple[slice, ...]:
    return tuple(map(slice, *tile))


def _votes(views: Array, offsets: Array, planes: Array, noise: Array) -> Array:
    """The vote of each block of a tile. Its root keeps one strong edge from outvoting all the others."""
    down, across = offsets.T
    arms = np.array([across < 0, across > 0, down < 0, down > 0])
    lengths = arms * abs(offsets).sum(1)
    ends = arms & (lengths == lengths.max(1, keepdims=True))
    pairs = arms.reshape(2, 2, -1)
    pairs = np.where(pairs.any(2, keepdims=True), pairs, pairs[:, ::-1])[pairs.any((1, 2))]  # a lone arm counts twice
    means = (pairs / pairs.sum(2, keepdims=True) / len(pairs)).reshape(-1, len(views))
    mixing = np.concatenate([ends, means])
    costs = np.array([mismatch(views[:, None], offsets, plane, mixing, CAP) for plane in planes])
    best, own, trust = _match(costs, noise)
    if len(pairs) == 1:  # no second axis confirms a match, so the pixels above and below must
        for step in (-2, 2):
            trust *= abs(np.roll(best, step, int(down.any())) - best) <= 1
    errors, votes = np.take_along_axis(costs[:, :4], best[None, None], 0)[0], np.zeros(best.shape)
    disparity = planes[best]
    for error, (dv, du) in zip(errors, ends @ offsets, strict=True):
        maps = np.array([disparity, error, own, trust] if du else [disparity.T, error.T, own.T, trust.T], np.float32)
        votes += _collisions(maps, du) if du else _collisions(maps, dv).T
    blocks = block_sums(votes[..., None], BLOCK).ravel()
    return np.sign(blocks) * np.sqrt(abs(blocks))


@kernel
def _windowed(costs: Array) -> Array:
    """The cost over 3×3 pixels of the better arm on each axis. A wider window would fatten near things, and mislead."""
    planes, groups, height, width = costs.shape
    out, sums = np.zeros((planes, height, width), np.float32), np.empty((2, width), np.float32)
    for plane in range(planes):
        for i in range(1, height - 1):
            for axis in range(4, groups, 2):
                for side in range(2):
                    arm, total = costs[plane, axis + side], sums[side]
                    above, here, below = arm[i - 1], arm[i], arm[i + 1]
                    for j in range(width):
                        total[j] = above[j] + here[j] + below[j]
                one, other, target = sums[0], sums[1], out[plane, i, 1:]
                for j in range(width - 2):
                    least = min(one[j] + one[j + 1] + one[j + 2], other[j] + other[j + 1] + other[j + 2])
                    target[j] += least * np.float32(1 / 9)
    return out


def _match(costs: Array, noise: Array) -> tuple[Array, Array, Array]:
    """Each pixel's best plane; its error there; and from 0 to 1, how clearly that beats the planes not beside it."""
    cost = _windowed(costs)
    best = cost.argmin(0)[None]
    arms = np.take_along_axis(costs[:, 4:], best[None], 0)[0]
    own = np.maximum(np.minimum(arms[::2], arms[1::2]).sum(0), np.take_along_axis(cost, best, 0)[0])
    np.put_along_axis(cost, (best + np.arange(-2, 3)[:, None, None]).clip(0, len(cost) - 1), 1, 0)
    rival = cost.min(0)
    return best[0], own, ((rival - own - noise[best[0]]) / (rival + own + _NOISE)).clip(0, 1)


@kernel
def _collisions(maps: Array, steps: int) -> Array:
    """For pixels of a row that meet in the view `steps` along it: does the one of greater disparity match it better?"""
    disparity, error, own, trust = maps[0], maps[1], maps[2], maps[3]
    height, width = disparity.shape
    votes, widest = np.zeros((height, width)), int((disparity.max() - disparity.min()) * abs(steps)) + 1
    for i in range(height):
        for p in range(width):
            place = p - steps * disparity[i, p]
            if trust[i, p] == 0 or not 0 < place < width - 1:
                continue
            for q in range(p + 2, min(p + widest + 1, width)):
                if abs(q - steps * disparity[i, q] - place) < 0.6:
                    total = error[i, p] + error[i, q] + 2 * (own[i, p] + own[i, q]) + 3 * _NOISE
                    lead = np.sign(steps) * (error[i, p] - error[i, q]) / total
                    votes[i, p] += lead * abs(lead) * (2 * min(trust[i, p], trust[i, q])) ** 2
    return votes
