"""Lenslet cameras and camera arrays."""

import tracemalloc
import warnings

import cv2
import numpy as np
import scipy.sparse
import torch

import rayspace as rs
from benchmarks.timing import header, race, race_header, row, seconds
from rayspace.core.arrays import Array
from rayspace.core.threads import split
from rayspace.optics.kernels.microimages import MicroImages

rng = np.random.default_rng(0)
RAYS = {"diffraction": False}  # the peers do not blur


def run() -> None:
    race_header()
    sizes = _lenslets()
    _array((5, 5, 512, 512, 3))
    _array((3, 3, 1100, 1500))
    print()
    header("job", "time, s", "memory, MB")
    row("lenslets to 2048²: our tables, with scratch and output", "", f"{sizes[0] / 1e6:.0f}")
    row("the same as a sparse matrix", "", f"{sizes[1] / 1e6:.0f}")
    _illum()


def _as_matrix(operator: MicroImages) -> scipy.sparse.csr_array:
    """The same weights, each stored."""
    (rows, cols, pupil, trim), (_, width), shape = operator.spread, operator.output_shape[1:3], operator.input_shape
    blocks = []
    for scene, stencil, sensor, phase in zip(*operator.lenslets, strict=True):
        down, across, coarse = rows[phase[0]], cols[phase[1]], np.rint(phase * (len(trim) - 1) / len(rows)).astype(int)
        (v, i), (u, j), (m, n) = down.nonzero(), across.nonzero(), stencil.nonzero()
        v, i, u, j = v[:, None, None], i[:, None, None], u[:, None], j[:, None]
        weight = down[v, i] * across[u, j] * pupil[v, u] * trim[*coarse][i, j] * stencil[m, n]
        y, x, h, w = sensor[0] + i, sensor[1] + j, scene[0] + m, scene[1] + n
        keep = (weight > 0) & (y >= 0) & (y < width) & (x >= 0) & (x < width) & (h >= 0) & (h < shape[2])
        keep &= (w >= 0) & (w < shape[3])
        places = np.broadcast_arrays(y * width + x, ((v * shape[1] + u) * shape[2] + h) * shape[3] + w, weight)
        blocks.append([part[keep].astype(kind) for part, kind in zip(places, "iif", strict=True)])
    pixel, ray, weight = map(np.concatenate, zip(*blocks, strict=True))
    return scipy.sparse.csr_array((weight, (pixel, ray)), (width * width, np.prod(shape)))


def _lenslets() -> tuple[int, int]:
    lenslets = {"pitch_um": 34.31, "focal_length_mm": 0.144, "grid": "hex", "rotation_deg": 0.7}
    rig = rs.Rig.preset("lenslet").replace(lenslets=lenslets, sensor={"pixels": 2048}, light=RAYS)
    x = rng.random((9, 9, 206, 206), np.float32)
    rig.camera(x).operator().forward(x)
    tracemalloc.start()
    operator = rig.camera(x).operator()
    tracemalloc.reset_peak()
    y = operator.forward(x)
    ours, out = tracemalloc.get_traced_memory()[1], np.empty_like(x)
    tracemalloc.stop()
    matrix = _as_matrix(operator)
    for name, job, weights, vector in (
        ("forward", lambda: operator.forward(x), matrix, x.ravel()),
        ("adjoint", lambda: operator.adjoint(y, out), matrix.T.tocsr(), y.ravel()),
    ):
        with warnings.catch_warnings(action="ignore"):
            sparse = torch.sparse_csr_tensor(weights.indptr, weights.indices, weights.data, weights.shape)
        peers = {
            "SciPy": lambda m=weights, v=vector: m @ v,
            "torch": lambda m=sparse, v=vector: m @ torch.from_numpy(v),
        }
        race(f"lenslets, hex, rotated, 9×9×206² to 2048²: {name}", job, peers)
    return ours, matrix.data.nbytes + matrix.indices.nbytes + matrix.indptr.nbytes


def _array(shape: tuple[int, ...]) -> None:
    array = {"grid": shape[:2], "converge_mm": 1000}
    camera = rs.Rig.preset("camera-array").replace(array=array, light=RAYS).camera(rs.Geometry(shape))
    x, operator = rng.random(shape, np.float32), camera.operator()
    views, out = x.reshape(-1, *shape[2:]), np.empty(operator.output_shape, np.float32)
    corners = np.array([[0, 0], [0, 1], [1, 0], [1, 1]]) * (np.array(shape[2:4]) - 1)
    middle, maps = corners.mean(0), []
    for station in camera.optics.stations:
        aims = station.aims((corners - middle) * camera.pixels.pitch_mm)
        slopes = station.slopes(aims, np.zeros(2)) + station.position / 1000
        places = camera.geometry.focal_length_px * slopes + middle
        maps.append(cv2.getPerspectiveTransform(*(np.float32(points[:, ::-1]) for points in (corners, places))))

    def with_opencv() -> Array:  # it leaves out the gain and the fall-off, which we apply
        for view, matrix, target in zip(views, maps, out, strict=True):
            cv2.warpPerspective(view, matrix, shape[3:1:-1], target, cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP)
        return out

    def copy(start: int, stop: int) -> None:
        np.copyto(out[start:stop], views[start:stop])

    race(
        f"camera array, toed in, {'×'.join(map(str, shape))}: forward",
        lambda: operator.forward(x, out),
        {"OpenCV": with_opencv},
        lambda: split(copy, len(views), work_bytes=x.nbytes),
        agree=lambda ours, theirs: np.corrcoef(ours.ravel(), theirs.ravel())[0, 1] > 0.999,
    )


def _illum() -> None:
    rig = rs.Rig.preset("lytro-illum")
    scene = rs.RaySpace(rng.random(rig.geometry().shape, np.float32))
    rig.shoot(scene.crop(slice(8), slice(8)), model="operator")
    tracemalloc.start()
    time = seconds(lambda: rig.shoot(scene, model="operator"))
    row(
        "a whole Lytro Illum shot of 15×15×376×541×3, beyond the ray space",
        f"{time:.1f}",
        f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}",
    )
    tracemalloc.stop()
