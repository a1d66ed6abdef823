"""The command that learns dictionaries, filters and decoders."""

from pathlib import Path
from typing import Annotated, Any

import typer

import rayspace as rs
from rayspace.cli.inputs import keep_inputs
from rayspace.cli.options import Loading, Output, Seed, app, loads
from rayspace.cli.printing import resumable, show
from rayspace.core.errors import RayspaceError

_PATTERN = "With --learn-pattern, as in `design`."


@app.command()
@loads
def train(
    output: Output,
    scenes: Annotated[
        list[Path] | None, typer.Argument(help="Ray spaces, or folders of them. For a decoder, by default procedural.")
    ] = None,
    method: Annotated[
        str | None,
        typer.Option(metavar="learned|ksvd|mod|gabor|dct|hadamard|csc", help="Default: learned with --rig, else ksvd."),
    ] = None,
    unit: Annotated[
        str | None, typer.Option(metavar="4d|epipolar|image|cube", help="Default: 4d, for cameras.")
    ] = None,
    atoms: Annotated[int | None, typer.Option(min=1, help="How many atoms or filters.")] = None,
    rig: Annotated[str | None, typer.Option(help="The rig file or preset that a decoder is for.")] = None,
    minutes: Annotated[float | None, typer.Option(help="A decoder's time to train. Default: 10.")] = None,
    steps: Annotated[int | None, typer.Option(help="In place of --minutes, for a result that repeats.")] = None,
    noise: Annotated[float | None, typer.Option(help="In place of the sensor's, as in `design`.")] = None,
    width: Annotated[int | None, typer.Option(help="Of the network. Default: by the time and the device.")] = None,
    device: Annotated[str | None, typer.Option(metavar="cpu|cuda", help="Default: a GPU if there is one.")] = None,
    learn_pattern: Annotated[bool, typer.Option("--learn-pattern", help="Learn the code or the mask too.")] = False,
    part: Annotated[str | None, typer.Option(metavar="code|mask", help=_PATTERN)] = None,
    shots: Annotated[int | None, typer.Option(help=_PATTERN)] = None,
    cells: Annotated[int | None, typer.Option(help=_PATTERN)] = None,
    period_um: Annotated[float | None, typer.Option(help=_PATTERN)] = None,
    levels: Annotated[int | None, typer.Option(help=_PATTERN)] = None,
    least_feature_um: Annotated[float | None, typer.Option(help=_PATTERN)] = None,
    least_transmission: Annotated[float | None, typer.Option(help=_PATTERN)] = None,
    seed: Seed = 0,
    *,
    loading: Loading,
) -> None:
    """Learn a decoder for a rig, or a dictionary, weights or filters from your scenes."""
    from rayspace.core.store import require_suffix

    keep_inputs([output], *scenes or (), *[rig] if rig else ())
    found, method = rs.scenes.load_all(scenes or (), **loading), method or ("learned" if rig else "ksvd")
    sparse = _given(unit=unit, atoms=atoms)
    plan = _given(rig=rig, minutes=minutes, steps=steps, noise=noise, width=width, device=device)
    limits = _given(part=part, shots=shots, cells=cells, period_um=period_um, levels=levels)
    limits |= _given(least_feature_um=least_feature_um, least_transmission=least_transmission)
    if method != "learned":
        _refuse(plan | limits | _given(learn_pattern=learn_pattern or None), "--method learned")
        if not scenes:
            raise RayspaceError(f"{method} learns from your scenes; name them, or train a decoder with --rig")
        require_suffix(output, "dictionary")
        rs.recon.train(found, method, seed=seed, **sparse).save(output)
        return
    _refuse(sparse, "a dictionary's --method")
    _refuse({} if learn_pattern else limits, "--learn-pattern")
    if not rig:
        raise RayspaceError("a decoder serves one rig; name it with --rig")
    with resumable("the last checkpoint"):
        decoder = rs.learn.train(output=output, scenes=found, seed=seed, pattern=learn_pattern and limits, **plan)
    show(decoder.figures | ({"rig": rs.learn.rig_folder(output) / "rig.toml"} if learn_pattern else {}))


def _given(**options: Any) -> dict[str, Any]:
    return {name: value for name, value in options.items() if value is not None}


def _refuse(options: dict[str, Any], needed: str) -> None:
    if options:
        raise RayspaceError(f"--{next(iter(options)).replace('_', '-')} needs {needed}; add that, or leave it out")
