"""The disparities that the priors support."""

import math

from rayspace.core.errors import RayspaceError
from rayspace.recon.problem import Problem

LARGEST_DISPARITY = 8.0


def require_supported(problem: Problem) -> None:
    """Refuse a range of disparity beyond ±8 pixels a view step, and say what would bring it inside."""
    low, high = problem.disparity_range or (0, 0)
    if max(-low, high) > LARGEST_DISPARITY:
        raise beyond_prior(
            problem, f"the depth range spans disparities of {low:.1f} to {high:.1f} pixels", max(-low, high)
        )


def beyond_prior(problem: Problem, finding: str, disparity: float) -> RayspaceError:
    """The error for a scene that reaches `disparity`."""
    excess = disparity / LARGEST_DISPARITY
    mends = [
        f"{math.ceil(max(problem.geometry.views) * excess)} views a side",
        f"pixels binned {math.ceil(excess)} times",
    ]
    if problem.camera and (lens := problem.camera.optics.lens) and not problem.camera.optics.array:
        mends.insert(0, f"f/{math.ceil(10 * lens.f_number * excess) / 10:g}")
    return RayspaceError(f"{finding}, and the prior supports ±{LARGEST_DISPARITY:g}; use {', or '.join(mends)}")
