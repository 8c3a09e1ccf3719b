"""Times the EIT model, and whole images, beside pyEIT in float64 on the same meshes.

pyEIT has point electrodes and no posterior, so an image is set beside its point estimates: one linear step,
and three of Gauss-Newton. Ours is a whole process. The measured rows need `$EIT_TANK`, a folder with the
training data of the Kuopio Tomography Challenge 2023 as `tests/eit/tank.rs` reads it.
"""

from __future__ import annotations

import json
import os
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from pyeit.eit.fem import EITForward
from pyeit.eit.jac import JAC
from pyeit.eit.protocol import PyEITProtocol
from pyeit.mesh import PyEITMesh
from scipy.spatial import Delaunay, KDTree
from timing import ROOT, Row, build, criterion_seconds, program, run, wanted

PARTS = {"nodes": "x,y", "triangles": "n0,n1,n2", "electrode-edges": "electrode,n0,n1"}
Mesh = tuple[np.ndarray, np.ndarray, np.ndarray]
Truth = Callable[[np.ndarray], np.ndarray]


def disc(electrodes: int, edges: int) -> Mesh:
    """A sunflower of nodes inside a rim on which each electrode and each gap has `edges` edges."""
    rim = 2 * edges * electrodes
    k = np.arange(rim * rim // 11)
    inner = (1 - 5 / rim) * np.sqrt((k + 0.5) / len(k)) * np.exp(1j * np.pi * (3 - 5**0.5) * k)
    points = np.r_[np.exp(2j * np.pi * np.arange(rim) / rim), inner]
    nodes = np.c_[points.real, points.imag]
    first = np.flatnonzero(np.arange(rim) % (2 * edges) < edges)
    return nodes, Delaunay(nodes).simplices, np.c_[first // (2 * edges) + 1, first, first + 1]


def for_pyeit(mesh: Mesh, drives: np.ndarray, senses: np.ndarray) -> tuple[PyEITMesh, PyEITProtocol]:
    nodes, triangles, edges = mesh
    middles = [int(np.median(edges[edges[:, 0] == e, 1:])) for e in np.unique(edges[:, 0])]
    body = PyEITMesh(nodes, triangles, 1.0, np.array(middles), len(nodes) - 1)
    return body, PyEITProtocol(drives, senses, np.ones(senses.size // 2, bool))


def save(mesh: Mesh, folder: Path) -> None:
    for (part, header), values in zip(PARTS.items(), mesh, strict=True):
        np.savetxt(folder / f"mesh-{part}.csv", values, "%.17g", ",", header=header, comments="")


def once(call: Callable[[], object]) -> float:
    started = time.perf_counter()
    call()
    return time.perf_counter() - started


def model_rows(electrodes: int, edges: int) -> Iterator[Row]:
    mesh = disc(electrodes, edges)
    size = f"{len(mesh[0]):,} nodes, {electrodes} electrodes"
    with tempfile.TemporaryDirectory() as folder:
        save(mesh, Path(folder))
        if wanted(job := f"EIT Jacobian, {size}"):
            pairs = np.c_[np.arange(electrodes), np.roll(np.arange(electrodes), -1)]
            forward = EITForward(*for_pyeit(mesh, pairs, np.tile(pairs, (electrodes, 1, 1))))
            ours = criterion_seconds(build("eit"), f"jacobian:{folder}")
            yield Row(job, "Rust", ours, {"pyEIT": once(forward.compute_jac)})


def pyeit_images(mesh: Mesh, table: pd.DataFrame, frames: list[str], steps: int) -> list[np.ndarray]:
    """Each frame's change in each triangle. With no `steps` of Gauss-Newton, the model is linearised."""
    by_drive = table[["source", "sink", "plus", "minus"]].to_numpy() - 1
    by_drive = by_drive.reshape(-1, table["plus"].nunique(), 4)
    body, protocol = for_pyeit(mesh, by_drive[:, 0, :2], by_drive[:, :, 2:])
    # Point electrodes cannot model a reading on a driven one.
    driven = (by_drive[:, :, :2, None] == by_drive[:, :, None, 2:]).any(axis=(2, 3))
    solver = JAC(body, protocol)
    solver.setup(p=0.5, lamb=0.01, method="kotre")
    at_rest, baseline = solver.fwd.solve_eit(), (table["baseline"] / table["current"]).to_numpy()
    kept = ~driven.ravel()
    scale = at_rest[kept] @ baseline[kept] / (baseline[kept] @ baseline[kept])
    changes = [kept * scale * (table[frame] / table["current"] - baseline).to_numpy() for frame in frames]
    if steps == 0:
        return [solver.solve(at_rest + change, at_rest) for change in changes]
    return [solver.gn(at_rest + change, np.ones(len(mesh[1])), maxiter=steps) - 1 for change in changes]


def frame_row(job: str, mesh: Mesh, table: pd.DataFrame, truth: Truth, *options: str) -> Row:
    """The whole of each program's work on the columns after the baseline, and how like the first's truth it is."""
    frames = list(table.columns[list(table.columns).index("baseline") + 1 :])
    with tempfile.TemporaryDirectory() as folder:
        save(mesh, Path(folder))
        table.to_csv(path := Path(folder, "frames.csv"), index=False)
        words = ["--baseline=baseline", "--all-frames", "--mesh", folder, "--json", *options]
        ours = run(program(), "eit", path, *words)
    cells = pd.DataFrame(json.loads(ours.output)["frames"][0]["cells"])
    likeness = {"ours": np.corrcoef(cells["mean"], truth(cells[["x", "y"]].to_numpy()))[0, 1]}
    peers, centroids = {}, mesh[0][mesh[1]].mean(axis=1)
    for name, steps in (("pyEIT, one step", 0), ("pyEIT, Gauss-Newton", 3))[: 2 if len(frames) == 1 else 1]:
        started = time.perf_counter()
        image = pyeit_images(mesh, table, frames, steps)[0]
        peers[name] = time.perf_counter() - started
        nearest = KDTree(centroids).query(cells[["x", "y"]])[1]
        likeness[name] = np.corrcoef(image[nearest], truth(cells[["x", "y"]].to_numpy()))[0, 1]
    note = "; ".join(f"{name} {value:.2f}" for name, value in likeness.items())
    return Row(
        job, "command", ours.seconds, peers, f"pyEIT gives no posterior. Correlation with the truth: {note}"
    )


def example_rows() -> Iterator[Row]:
    table = pd.read_csv(ROOT / "examples/phantom.csv").rename(columns={"water": "baseline"})
    nodes, triangles, edges = disc(16, 3)
    # The example's first electrode is at the top.
    turned = (nodes @ [1, 1j]) * np.exp(1j * (np.pi / 2 - np.pi / 32))
    mesh = np.c_[turned.real, turned.imag], triangles, edges

    def truth(points: np.ndarray) -> np.ndarray:
        return 1.0 * (np.hypot(*(points - [0.4, 0.3]).T) < 0.25) - (np.hypot(*(points + [0.35, 0.4]).T) < 0.3)

    if wanted(job := "EIT image of one simulated frame, 16 electrodes"):
        yield frame_row(job, mesh, table, truth)


def tank_rows(tank: Path) -> Iterator[Row]:
    nodes, triangles, edges = (pd.read_csv(tank / f"mesh-{part}.csv").to_numpy() for part in PARTS)
    columns = ["source", "sink", "plus", "minus", "current", "reference", "target1"]
    table = pd.read_csv(tank / "measurements.csv")[columns].rename(columns={"reference": "baseline"})
    signs = np.array([0, -1, 1])[np.loadtxt(tank / "truth1.csv", int, delimiter=",")]

    def truth(points: np.ndarray) -> np.ndarray:
        column, row = np.clip(128 + 128 * points * [1, -1] / nodes.max(), 0, 255).astype(int).T
        return signs[row, column]

    if wanted(job := "EIT image of one measured frame, 32 electrodes"):
        yield frame_row(job, (nodes, triangles, edges), table, truth)
    if wanted(job := "EIT images of 8 like frames, 32 electrodes, 128 draws"):
        random = np.random.default_rng(0)
        for k in range(1, 8):
            table[f"again{k}"] = table["target1"] + random.normal(0, 2e-4, len(table))
        yield frame_row(job, (nodes, triangles, edges), table, truth, "--draws=128")


def rows() -> Iterator[Row]:
    yield from model_rows(16, 2)
    yield from model_rows(32, 3)
    yield from example_rows()
    if tank := os.environ.get("EIT_TANK"):
        yield from tank_rows(Path(tank))
