"""From a shot to a ray space, and from that to a score."""

from typing import TYPE_CHECKING, Any

from numpy.typing import ArrayLike

from rayspace.core.arrays import require_memory
from rayspace.core.errors import RayspaceError
from rayspace.core.metrics import SSIM_WINDOW, decibels, ssim, view_errors
from rayspace.core.transfer import Transfer
from rayspace.scenes.ray_space import RaySpace, as_ray_space

if TYPE_CHECKING:
    from rayspace.recon.problem import Reconstructor
    from rayspace.rigs.ideal_shot import IdealShot
    from rayspace.rigs.shot import Shot


def reconstruct(shot: "Shot | IdealShot", method: "str | Reconstructor" = "auto") -> RaySpace:
    """The ray space behind a shot, in the scene's units. `method` is a name, or any function of a `Problem`."""
    from rayspace.recon.methods import find, run
    from rayspace.rigs.ideal_shot import IdealShot
    from rayspace.rigs.shot import Shot

    if not isinstance(shot, Shot | IdealShot):
        mend = "read a file with Shot.load, or for arrays use rayspace.recon.solve"
        raise RayspaceError(f"reconstruct takes a Shot, not {type(shot).__name__}; {mend}")
    reconstructor = find(method)
    require_memory(shot.geometry.shape, "float32", "the estimate")
    problem = shot.problem()
    return RaySpace(
        run(problem, reconstructor), shot.geometry, coverage=problem.camera.coverage() if problem.camera else None
    )


def compare(
    estimate: RaySpace | ArrayLike, truth: RaySpace | ArrayLike, *, transfer: Transfer = "linear"
) -> dict[str, Any]:
    """PSNR and SSIM; and, if either ray space knows its coverage, the PSNR of the views that are at least half lit."""
    first, second = as_ray_space(estimate), as_ray_space(truth)
    errors = view_errors(first, second, transfer=transfer)
    similarity = ssim(first, second, transfer=transfer) if min(first.geometry.size) >= SSIM_WINDOW else None
    scores = {"psnr": decibels(errors.mean()), "ssim": similarity, "transfer": transfer}
    coverage = second.coverage if first.coverage is None else first.coverage
    if coverage is not None and (lit := coverage >= 0.5).any():
        scores |= {"psnr_lit": decibels(errors[lit].mean()), "lit_views": int(lit.sum())}
    return scores
