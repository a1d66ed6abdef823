"""Train a decoder for one rig, and perhaps the rig's pattern with it."""

import contextlib
import math
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rayspace.core import store
from rayspace.core.errors import RayspaceError
from rayspace.core.files import PathLike
from rayspace.core.progress import track
from rayspace.core.threads import get_threads, map_threads, serial_blas
from rayspace.learn import decoder
from rayspace.learn.decoder import Decoder
from rayspace.learn.muon import Muon
from rayspace.learn.network import Layout, Network
from rayspace.learn.patterns import FIXED, LearnedPatterns
from rayspace.learn.plan import Plan
from rayspace.learn.sights import Sight
from rayspace.learn.stock import USUAL_DISPARITY, Stock, procedural_source, stored_source
from rayspace.learn.studio import PLACES, Studio
from rayspace.recon.limits import supported_disparities
from rayspace.rigs.rig import Rig
from rayspace.rigs.rig_files import with_source
from rayspace.scenes.ray_space import RaySpace, as_ray_spaces
from rayspace.studies.designs import Blueprint, require_room
from rayspace.studies.fingerprints import fingerprint

_KIND = "checkpoint"
_CHECKPOINT_S = 30
_MOST_VIEWS = 17 * 17
_SIDE, _RAYS = 64, 25 * 64 * 64 * 8  # of a crop, and in a batch on the CPU
_MOST_PARTS = 8  # of a batch, each on its own thread
_USES = 40  # crops of each scene
_LEAST_ERROR = 6e-5  # keeps plain crops from ruling the loss
_RATES = (0.008, 0.0015)


def train(
    rig: Rig | PathLike, output: PathLike | None = None, *, scenes: Iterable[RaySpace] = (), **options: Any
) -> Decoder:
    """A decoder for a rig, its file or a preset, from procedural `scenes` or yours. The `options` are those of `Plan`.

    With an `output`, NAME.h5, it keeps NAME.checkpoint.h5 up to date, and the same call resumes from there. A learned
    pattern goes into the folder NAME-rig, with a rig file that names it.
    """
    (given, source), plan = with_source(rig), Plan(**options)
    checkpoint = folder = None
    if output:
        store.require_suffix(output, decoder.KIND)
        checkpoint = Path(output).with_suffix(".checkpoint.h5")
        folder = plan.pattern and require_room(rig_folder(output), source)
    with serial_blas(), _serial_torch(), torch.random.fork_rng([]), torch.enable_grad():
        run = _Run(given, list(as_ray_spaces(scenes)), plan)
        if checkpoint and checkpoint.exists():
            run.resume(checkpoint)
        run.finish(checkpoint)
    result = run.decoder()
    if output and checkpoint:
        if folder and plan.pattern and run.patterns:
            Blueprint(result.rig, given, plan.pattern, run.patterns.changes, source).save(folder)
        result.save(output)
        checkpoint.unlink(missing_ok=True)
    return result


def rig_folder(output: PathLike) -> Path:
    """Where a learned pattern goes."""
    return Path(output).with_name(f"{Path(output).stem}-rig")


class _Run:
    """Step n hangs on the seed, on n and on the share of the budget that is spent, so a run resumes exactly."""

    def __init__(self, rig: Rig, scenes: Sequence[RaySpace], plan: Plan) -> None:
        self._start, self._plan, self._device = time.monotonic(), plan, _device(plan.device)
        self._given, self._step, self._error = rig, 0, torch.zeros(())
        self.patterns = plan.pattern and LearnedPatterns(rig, plan.pattern, np.random.default_rng(plan.seed))
        self._rig = self.patterns.rig if self.patterns else rig
        self._shape = shape = _crop_shape(rig, scenes)
        self._inputs = fingerprint([rig, [scene.data for scene in scenes], plan.noise, plan.pattern, plan.seed])
        stated = rig.scene.depth_range_mm and supported_disparities(rig.camera(), rig.scene.depth_range_mm)
        self._disparity = None if scenes else stated or USUAL_DISPARITY
        source = stored_source(shape, scenes) if scenes else procedural_source(shape, stated)
        self._stock = Stock(source, shape, plan.seed, self._device)
        self._studio, self._is_fixed = self._new_studio(self._rig), not self.patterns
        is_gpu = self._device.type == "cuda"
        self._parts = 1 if is_gpu else min(get_threads(), _MOST_PARTS)
        self._crops = max(round(_RAYS * (8 if is_gpu else 1) / math.prod(shape[:4]) / self._parts), 1)
        self._uses = _USES * (8 if is_gpu else 1)  # else a GPU would wait for the CPU's scenes
        self._restock()
        torch.manual_seed(plan.seed)
        sight = self._studio.sight(0)
        width = plan.width or (128 if is_gpu else 48 if plan.steps else 64 if plan.minutes < 15 else 96)
        self._use(Network.suited(sight, self._pairs(sight, 16, 0)[1], width))

    def _use(self, network: Network) -> None:
        self._network, self._optimiser = network, Muon(*network.split_parameters(), _RATES)

    @property
    def _seconds(self) -> float:
        return time.monotonic() - self._start

    @property
    def _progress(self) -> float:
        return self._step / self._plan.steps if self._plan.steps else self._seconds / 60 / self._plan.minutes

    @property
    def _state(self) -> list[Tensor]:
        learned = self.patterns.state if self.patterns else []
        return [*self._network.parameters(), *self._optimiser.state, *learned, self._error]

    def finish(self, checkpoint: Path | None) -> None:
        """Spend the rest of the budget."""
        saved = self._seconds
        for percent in track(range(min(int(100 * self._progress), 99), 100), "Training"):
            while self._progress < (percent + 1) / 100 or not self._step:
                self._advance(min(self._progress, 0.99999))
                if checkpoint and self._seconds > saved + _CHECKPOINT_S:
                    saved = self._seconds
                    self._save(checkpoint)
        self._fix_patterns()

    def _pairs(self, sight: Sight, count: int, part: int) -> tuple[Tensor, Tensor]:
        """Crops, and their measurements."""
        rng = np.random.default_rng([self._plan.seed, self._step, part + 1])
        rays, generator = self._stock.crops(count, rng), torch.Generator(self._device)
        return rays, self._studio.shoot(sight, rays, generator.manual_seed(int(rng.integers(2**63))))

    def _restock(self) -> None:
        """Scenes come fastest at the start, where few are at hand, and always several at once, to fill the threads."""
        used = self._step * self._parts * self._crops
        self._stock.reach(16 * math.ceil((16 + min(used / 8, 200) + used / self._uses) / 16))

    def _advance(self, progress: float) -> None:
        if progress >= FIXED:
            self._fix_patterns()
        learning = None if self._is_fixed else self.patterns
        if learning and self._step % 50 == 0:
            self._studio = self._new_studio(learning.remember(learning.tensors(progress)))
        place = self._step % PLACES
        fixed = None if learning else self._studio.sight(place)
        values = [*self._network.parameters(), *(learning.values if learning else ())]

        def learn(part: int) -> tuple[Tensor, ...]:
            """The mean logarithm of the error, which is the mean PSNR, and its gradients."""
            # Each thread builds its whole graph. Autograd would sum one that threads share in no fixed order.
            sight = fixed or self._studio.sight(place, **(learning.tensors(progress) if learning else {}))
            rays, measurements = self._pairs(sight, self._crops, part)
            estimate, size = self._network(sight, measurements), rays[0].numel()
            errors = estimate.detach() - rays
            squares = torch.linalg.vector_norm(errors.flatten(1), dim=1).square() + _LEAST_ERROR * size
            errors *= 2 / self._parts / self._crops / squares.view(-1, 1, 1, 1, 1)  # autograd would take five passes
            gradients = torch.autograd.grad(estimate, values, errors)
            return (squares / size).log().mean() / self._parts, *gradients

        self._restock()
        loss, *gradients = (
            sum(parts[1:], parts[0]) for parts in zip(*map_threads(learn, range(self._parts)), strict=True)
        )
        for value, gradient in zip(values, gradients, strict=True):
            value.grad = gradient
        self._step += 1
        self._error.lerp_(loss.cpu(), max(1 / self._step, 0.005))
        self._optimiser.step(min(self._step / 30, 1, 1.25 * (1 - progress)))
        if learning:
            learning.step(progress)

    def _fix_patterns(self) -> None:
        if self.patterns and not self._is_fixed:
            self._rig, self._is_fixed = self._rig.replace(**self.patterns.tiles), True
            self._studio = self._new_studio(self._rig)

    def _new_studio(self, rig: Rig) -> Studio:
        return Studio(rig, self._shape, self._plan.noise, self._device)

    def _save(self, path: Path) -> None:
        about = {"inputs": self._inputs, "layout": self._network.layout, "step": self._step, "seconds": self._seconds}
        store.write(path, _KIND, about | {"state": [tensor.numpy(force=True) for tensor in self._state]})

    def resume(self, path: Path) -> None:
        """Go on from a checkpoint of the same rig, scenes, noise, limits and seed."""
        content = store.read(path, _KIND)
        layout = Layout(*content["layout"])
        if content["inputs"] != self._inputs or self._plan.width not in (None, layout.width):
            raise RayspaceError(
                f"{path} is from a run with another rig, scenes or options; delete it, or choose another output"
            )
        self._use(Network(layout).to(self._device))
        self._step, self._start = content["step"], time.monotonic() - content["seconds"]
        with torch.no_grad():
            for tensor, value in zip(self._state, content["state"], strict=True):
                tensor.copy_(torch.from_numpy(value))
        if self.patterns:
            self._studio = self._new_studio(self.patterns.remember({}))

    def decoder(self) -> Decoder:
        if not self._error.isfinite():
            raise RayspaceError("the training diverged; check that the scenes' values lie near 0 to 1")
        weights = {name: value.numpy(force=True) for name, value in self._network.state_dict().items()}
        figures = {"steps": self._step, "minutes": self._seconds / 60, "device": str(self._device)}
        figures["training_psnr_db"] = -10 / math.log(10) * float(self._error)
        rig = self._given.replace(**self.patterns.changes) if self.patterns else self._given
        return Decoder(rig, self._studio.relative_noise(), self._disparity, self._network.layout, weights, figures)


@contextlib.contextmanager
def _serial_torch() -> Iterator[None]:
    """Our threads share each batch. torch's would meet after each of a thousand small steps, and gain little."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(threads)


def _device(name: str | None) -> torch.device:
    usable = ["cpu", *(f"cuda:{index}" for index in range(torch.cuda.device_count()))]
    name = {None: usable[min(len(usable), 2) - 1], "cuda": "cuda:0"}.get(name, name)
    if name not in usable:
        raise RayspaceError(f"torch has no device {name!r} here; choose from {', '.join(usable)}")
    return torch.device(name)


def _crop_shape(rig: Rig, scenes: Sequence[RaySpace]) -> tuple[int, ...]:
    geometry = rig.geometry()
    if math.prod(geometry.views) > _MOST_VIEWS or rig.lens is None:
        raise RayspaceError("a decoder needs a rig with a [lens] and at most 17×17 views; use the method auto")
    side = min(_SIDE, *geometry.size, *(length for scene in scenes for length in scene.shape[2:4]))
    return (*geometry.views, side, side, geometry.channels)
