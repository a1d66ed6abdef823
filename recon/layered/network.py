"""The small network that turns a sweep into layers. This one definition runs on NumPy arrays and trains in torch.

It treats every plane alike, and planes learn of each other only through their maximum, so any number of them will do.
"""

import functools
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from rayspace.core.threads import map_threads
from rayspace.recon.layered.features import BANDS, CHANGE, COST, SHARPENING
from rayspace.recon.layered.sweep import SHARPNESS

#: `layer(name, x, outputs, side, add, zoom)` is max(x, 0), convolved with a square kernel, plus a bias and `add`.
#: Images are (K, rows, columns, channels). A name that starts with "read" takes x as it is.
#: A zoom of 0.5 reads each 2×2 block of pixels as one pixel, and a zoom of 2 writes each pixel as such a block.
Layer = Callable[..., Any]

OUTPUTS = 4 + BANDS
_WIDTHS = (32, 64, 64)  # at a half, a quarter and an eighth of the size


def layers(
    xp: ModuleType, layer: Layer, features: Callable[[int], Any], batches: int, blend: Any, scale: Any
) -> tuple[Any, list[Any]]:
    """Each plane's opacity, (K, rows, columns); and in batches, its log variance and bands, (k, 1 + bands, …).

    `features(n)` describes batch n of the planes. Threads share the batches, and one plane stays in the cache.
    """

    def enter(batch: int) -> tuple[Any, Any, Any]:
        maps = features(batch)
        return layer("read", maps, 16), SHARPNESS * maps[..., COST], 1 * maps[..., CHANGE:]

    def leave(batch: int) -> tuple[Any, Any]:
        x = layer("spread0", coarse[batch], 16, 1, fine[batch], zoom=2)
        odds, trust, sharpen, spread, *bands = xp.moveaxis(layer("write", layer("last", x, 16, 1, x), OUTPUTS), 3, 0)
        changes = xp.moveaxis(kept[batch], 3, 0)
        colours = [
            base + scale * ((1 + trust) * changes[n] + sharpen * changes[SHARPENING - CHANGE + n] + bands[n])
            for n, base in enumerate(blend)
        ]
        return 4 * odds - costs[batch], xp.stack([4 * spread + level, *colours], 1)

    fine, costs, kept = zip(*map_threads(enter, range(batches)), strict=True)
    coarse, level = _deeper(xp, layer, fine, 0), 2 * xp.log(scale) - 2
    scores, results = zip(*map_threads(leave, range(batches)), strict=True)
    odds = xp.concatenate(scores)
    odds = xp.exp(xp.clip(odds - xp.amax(odds, 0), -40, None))
    # A plane hides those behind it by its share of their odds, so the farthest is opaque.
    return odds / xp.cumsum(odds, 0), list(results)


def _deeper(xp: ModuleType, layer: Layer, finer: Sequence[Any], depth: int) -> list[Any]:
    """The levels of a U-Net from `depth` down, on each batch."""
    width = _WIDTHS[depth]

    def block(name: str, batches: list[Any]) -> list[Any]:
        most = functools.reduce(xp.maximum, (xp.amax(x, 0)[None] if len(x) > 1 else x for x in batches))
        others = layer(f"{name}.others", most, width)

        def convolve(x: Any) -> Any:
            x = x + others
            return layer(f"{name}.second", layer(f"{name}.first", x, width, 3), width, 3, x)

        return map_threads(convolve, batches)

    def rise(pair: tuple[Any, Any]) -> Any:
        x = layer(f"spread{depth + 1}", pair[0], width, 1, pair[1], zoom=2)
        return layer(f"up{depth + 1}", x, width, 3, x) if depth else x

    own = block(f"down{depth}", map_threads(lambda x: layer(f"read{depth}", x, width, zoom=0.5), finer))
    if depth + 1 == len(_WIDTHS):
        return own
    own = map_threads(rise, zip(_deeper(xp, layer, own, depth + 1), own, strict=True))
    return own if depth else block("up1", own)
