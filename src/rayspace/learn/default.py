"""Train the default reconstructor's network: `python -m rayspace.learn.default FILE.npz`."""

import argparse
import collections
import itertools
import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch

from rayspace.core.arrays import Array
from rayspace.core.files import PathLike, writing
from rayspace.core.grid import centres, cubic_taps
from rayspace.learn.layers import folded, unfolded
from rayspace.learn.lessons import lesson
from rayspace.learn.muon import Muon
from rayspace.recon.layered import network
from rayspace.recon.layered.solver import study

_CROP, _REUSE, _MEMORY, _BATCH = 56, 16, 500, 2


class Example(NamedTuple):
    """The sweep of a lesson, and its truth as bands, (V, U, C, H, W)."""

    features: Array
    blend: Array
    scale: Array
    disparities: Array
    corner: tuple[int, int]
    truth: Array


def example(seed: int) -> Example:
    """One lesson, as the network meets it."""
    problem, truth = lesson(seed)
    reading, mean = study(problem)
    describe, blend, scale, disparities, corner = reading[:5]
    features = np.concatenate([describe(k) for k in range(len(disparities))])
    bands = np.moveaxis((truth - mean) @ reading.prior.axes, 4, 2)
    return Example(
        features.astype(np.float16, order="C"),
        blend,
        scale,
        disparities,
        corner,
        np.ascontiguousarray(bands, np.float16),
    )


class Weights(dict[str, torch.Tensor]):
    """The layers of `network.layers` in torch. Each kernel is a matrix, made when it is first used."""

    def __call__(
        self, name: str, x: torch.Tensor, outputs: int, side: int = 1, add: torch.Tensor | None = None, zoom: float = 1
    ) -> torch.Tensor:
        x, outputs = folded(x) if zoom < 1 else x, outputs * (4 if zoom > 1 else 1)
        if name not in self:
            inputs = side * side * x.shape[3]
            size = 0 if name == "write" else 1 if zoom > 1 or (add is None and "others" not in name) else 0.3
            self[name] = (size * torch.randn(outputs, inputs) / math.sqrt(inputs)).requires_grad_()
            self[f"{name}.bias"] = torch.zeros(outputs, requires_grad=True)
        x, kernel, bias = x if name.startswith("read") else x.relu(), self[name], self[f"{name}.bias"]
        if side == 1:
            y = torch.nn.functional.linear(x, kernel, bias)
        else:
            kernel = kernel.reshape(outputs, side, side, -1).permute(0, 3, 1, 2)
            y = torch.nn.functional.conv2d(x.permute(0, 3, 1, 2), kernel, bias, padding=side // 2).permute(0, 2, 3, 1)
        y = unfolded(y) if zoom > 1 else y
        return y if add is None else y + add


def loss(weights: Weights, sample: Example, rng: np.random.Generator) -> tuple[torch.Tensor, float]:
    """The loss in some views of a random crop; and its main term, the logarithm of the squared error."""
    margin = math.ceil(abs(sample.disparities).max() * (max(sample.truth.shape[:2]) - 1) / 2)
    side = min(max(_CROP, 8 * math.ceil(margin / 2)), *sample.scale.shape)
    first = [int(np.clip(rng.integers(-8, length - side + 9), 0, length - side)) for length in sample.scale.shape]
    crop = tuple(slice(start, start + side) for start in first)
    # Planes with no part in the crop cost time and teach little, but the network must meet some.
    shares = sample.features[:, *crop][..., 2].astype(np.float32).mean((1, 2))
    kept = (shares > 0.03) | (shares == shares.max()) | (rng.random(len(shares)) < 0.3)
    features, blend, scale = (
        torch.from_numpy(np.ascontiguousarray(part)).float()
        for part in (sample.features[:, *crop][kept], sample.blend[:, *crop], sample.scale[crop])
    )
    alpha, (layers,) = network.layers(torch, weights, lambda _: features, 1, blend, scale)

    shifts, index = [], []
    for axis in (0, 1):
        count, length = sample.truth.shape[axis], sample.truth.shape[3 + axis]
        views = rng.permutation(count)[: 2 + axis]
        moves = sample.disparities[kept, None] * centres(count)[views]
        pixels = np.arange(length) + sample.corner[axis] - first[axis]
        low = -moves.min() if first[axis] else -math.inf
        high = side - 1 - moves.max() if first[axis] + side < sample.scale.shape[axis] else math.inf
        inside = np.flatnonzero((pixels >= low) & (pixels <= high))
        taps = cubic_taps(pixels[inside] + moves[..., None])
        matrix = np.zeros((*taps.first.shape, side), np.float32)
        np.add.at(
            matrix, (*np.indices((*taps.first.shape, 1), sparse=True)[:-1], taps.samples.clip(0, side - 1)), taps.weight
        )
        shifts.append(torch.from_numpy(matrix))
        index.append((views, inside))
    stack = torch.cat([alpha[:, None], alpha[:, None] * layers], 1)
    moved = torch.einsum("kvciy,kujy->kvucij", torch.einsum("kvix,kcxy->kvciy", shifts[0], stack), shifts[1])
    seen = moved.new_zeros(())
    for plane in moved:
        seen = plane[:, :, 1:] + (1 - plane[:, :, :1]) * seen
    (rows, down), (cols, across) = index
    truth = sample.truth[np.ix_(rows, cols, np.arange(len(blend)), down, across)]
    errors = (seen[:, :, 1:] - torch.from_numpy(truth).float()).square().mean(2)
    spread, fit = seen[:, :, 0], torch.log(errors.mean() + 6e-5)
    surprise = spread + ((errors.detach() + 1e-7).log() - spread).clamp(max=4).exp()
    return fit + 0.05 * surprise.mean(), fit.item()


def train(
    path: PathLike, steps: int, start: PathLike | None = None, examples: Callable[[int], Example] = example
) -> None:
    """Train on lessons that are each used a few times, and write the weights. `start` goes on from those in a file."""
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    rng, weights, recent = np.random.default_rng(0), Weights(), collections.deque[float](maxlen=1000)
    if start:
        with np.load(start) as file:
            weights.update({name: torch.tensor(value).float().requires_grad_() for name, value in file.items()})
    seeds = itertools.count(10**6 if start else 0)
    memory = collections.deque(map(examples, itertools.islice(seeds, 100)), _MEMORY)
    loss(weights, memory[0], rng)
    hidden = [name for name, value in weights.items() if value.ndim == 2 and name != "write"]
    others = [value for name, value in weights.items() if name not in hidden]
    optimiser = Muon([weights[name] for name in hidden], others, (0.006, 0.0012))
    for step in range(steps):
        if step * _BATCH % _REUSE == 0:
            memory.append(examples(next(seeds)))
        for _ in range(_BATCH):
            total, fit = loss(weights, memory[rng.integers(len(memory))], rng)
            if total.isfinite():  # a crop may hold no pixel of the chosen views
                total.backward()
                recent.append(fit)
        optimiser.step(min((step + 1) / 50, 1, 1.25 * (1 - step / steps)) * (0.6 if start else 1))
        if (step + 1) % 250 == 0 or step + 1 == steps:
            print(f"step {step + 1}: {-10 / math.log(10) * np.mean(recent):.2f} dB", flush=True)
            with writing(path) as draft:
                np.savez(
                    draft,
                    allow_pickle=False,
                    **{name: value.detach().half().numpy() for name, value in weights.items()},
                )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m rayspace.learn.default", description="Train the default network.")
    parser.add_argument("path", metavar="FILE.npz")
    parser.add_argument("--steps", type=int, default=10_000)
    parser.add_argument("--start", metavar="FILE.npz", help="weights to go on from")
    train(**vars(parser.parse_args()))
