"""Times the EIT model beside SciPy's sparse solver and pyEIT, in float64 on the same meshes.

pyEIT has point electrodes and no posterior, so a whole frame is set beside its one-step point estimate.
"""

from __future__ import annotations

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from pyeit.eit.fem import EITForward
from pyeit.eit.jac import JAC
from pyeit.eit.protocol import PyEITProtocol
from pyeit.mesh import PyEITMesh
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.spatial import Delaunay
from timing import SHARED, Row, build, criterion_seconds, median_seconds, program, run, wanted

IMAGES = 128
PARTS = {"nodes": "x,y", "triangles": "n0,n1,n2", "electrode-edges": "electrode,n0,n1"}
Mesh = tuple[np.ndarray, np.ndarray, np.ndarray]


def disc(electrodes: int, edges: int) -> Mesh:
    """A sunflower of nodes inside a rim on which each electrode and each gap has `edges` edges."""
    rim = 2 * edges * electrodes
    k = np.arange(rim * rim // 11)
    inner = (1 - 5 / rim) * np.sqrt((k + 0.5) / len(k)) * np.exp(1j * np.pi * (3 - 5**0.5) * k)
    points = np.r_[np.exp(2j * np.pi * np.arange(rim) / rim), inner]
    nodes = np.c_[points.real, points.imag]
    first = np.flatnonzero(np.arange(rim) % (2 * edges) < edges)
    return nodes, Delaunay(nodes).simplices, np.c_[first // (2 * edges) + 1, first, first + 1]


def scipy_gradient(mesh: Mesh) -> Callable[[np.ndarray], np.ndarray]:
    """The gradient of half the squared adjacent readings, by each triangle's log conductivity."""
    nodes, triangles, edges = mesh
    n, count = len(nodes), edges[:, 0].max()
    sides = nodes[np.roll(triangles, 1, 1)] - nodes[np.roll(triangles, 2, 1)]
    areas = np.abs(np.linalg.det(sides[:, :2])) / 2
    stiffness = np.einsum("tia,tja->tij", sides, sides) / (4 * areas[:, None, None])
    lengths = np.linalg.norm(nodes[edges[:, 1]] - nodes[edges[:, 2]], axis=1)
    contact = lengths[:, None, None] / 0.06 * np.array([[2, 1, -3], [1, 2, -3], [-3, -3, 6]])
    corners = np.r_[triangles, np.c_[edges[:, 1:], n + edges[:, 0] - 1]]
    where = np.repeat(corners, 3, 1).ravel(), np.tile(corners, 3).ravel()
    pairs = np.zeros((n + count, count))
    pairs[n:] = np.eye(count) - np.roll(np.eye(count), 1, 0)

    def gradient(x: np.ndarray) -> np.ndarray:
        local = np.exp(x)[:, None, None] * stiffness
        matrix = sparse.csc_matrix((np.r_[local, contact].ravel(), where))[:-1, :-1]
        factor = splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        fields = factor.solve(pairs[:-1])
        adjoints = fields @ (pairs[n:-1].T @ fields[n:])
        return -np.einsum("tik,tik->t", local @ fields[triangles], adjoints[triangles])

    return gradient


def for_pyeit(mesh: Mesh, drives: np.ndarray, senses: np.ndarray) -> tuple[PyEITMesh, PyEITProtocol]:
    nodes, triangles, edges = mesh
    middles = [int(np.median(edges[edges[:, 0] == e, 1:])) for e in np.unique(edges[:, 0])]
    body = PyEITMesh(nodes, triangles, 1.0, np.array(middles), len(nodes) - 1)
    return body, PyEITProtocol(drives, senses, np.ones(senses.size // 2, bool))


def once(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def model_rows(electrodes: int, edges: int) -> Iterator[Row]:
    mesh = disc(electrodes, edges)
    size = f"{len(mesh[0]):,} nodes, {electrodes} electrodes"
    with tempfile.TemporaryDirectory() as folder:
        for (part, header), values in zip(PARTS.items(), mesh, strict=True):
            np.savetxt(Path(folder, f"mesh-{part}.csv"), values, "%.17g", ",", header=header, comments="")
        if wanted(job := f"EIT misfit and gradient, {IMAGES} images, {size}"):
            image = np.random.default_rng(0).normal(size=len(mesh[1]))
            theirs = median_seconds(partial(scipy_gradient(mesh), image)) * IMAGES / (os.cpu_count() or 1)
            ours = criterion_seconds(build("eit"), f"gradients:{folder}")
            yield Row(job, "Rust", ours, {"SciPy": theirs}, "SciPy's time is divided by the cores")
        if wanted(job := f"EIT Jacobian, {size}"):
            pairs = np.c_[np.arange(electrodes), np.roll(np.arange(electrodes), -1)]
            forward = EITForward(*for_pyeit(mesh, pairs, np.tile(pairs, (electrodes, 1, 1))))
            ours = criterion_seconds(build("eit"), f"jacobian:{folder}")
            yield Row(job, "Rust", ours, {"pyEIT": once(forward.compute_jac)})


def pyeit_frame(tank: Path) -> None:
    read = partial(np.loadtxt, delimiter=",", skiprows=1)
    nodes, triangles, edges = (read(tank / f"mesh-{part}.csv") for part in PARTS)
    table = read(tank / "measurements.csv")
    rows = table[:, :6].astype(int).reshape(76, 31, 6) - 1
    mesh = nodes, triangles.astype(int), edges.astype(int)
    solver = JAC(*for_pyeit(mesh, rows[:, 0, 1:3], rows[:, :, 4:6]))
    solver.setup(p=0.5, lamb=0.01, method="kotre")
    solver.solve(table[:, 7] / table[:, 3], table[:, 6] / table[:, 3])


def rows() -> Iterator[Row]:
    yield from model_rows(16, 2)
    yield from model_rows(32, 3)
    tank = SHARED / "data/eit-ktc2023"
    for model, flags in [("linearised", ["--linear"]), ("nonlinear", [])]:
        if wanted(job := f"EIT posterior of one measured frame, {model}"):
            columns = ["--baseline", "reference", "--frame", "target1"]
            ours = run(
                program(), "eit", tank / "measurements.csv", *columns, "--mesh", tank, "--json", *flags
            )
            peers = {"pyEIT, a point estimate": once(partial(pyeit_frame, tank))} if flags else {}
            note = f"{json.loads(ours.output)['evaluations']:,} gradients"
            yield Row(job, "command", ours.seconds, peers, note)
